use std::collections::BTreeSet;

use snapfork::{
    base::error::Refusal,
    fork::{self, drop::Dropped, list},
    vault::forks::Fork,
};

use super::prelude::*;

/// Remove forks
///
/// A last step is taken first, so `snapfork fork --at` brings a fork back, commits included.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork drop brave-otter\n  snapfork drop --merged")]
pub struct Args {
    #[arg(value_name = "NAME", required_unless_present = "merged")]
    names: Vec<String>,
    /// Every fork whose changes its parent has, however they got there. Those in use are passed over
    #[arg(long, conflicts_with = "names")]
    merged: bool,
    /// Even if it is in use, or has changes that no snapshot holds
    #[arg(long, short)]
    force: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let here = app.reader()?;
        let forks = if self.merged {
            list::standings(&here, fork::live(&here)?)?
                .into_iter()
                .filter(|standing| standing.is_merged)
                .map(|standing| standing.fork)
                .collect()
        } else {
            let names: BTreeSet<_> = self.names.iter().collect();
            names.into_iter().map(|name| fork::find(&here, name)).collect::<Result<Vec<_>>>()?
        };
        let (mut answers, mut is_done) = (Vec::new(), true);
        for fork in &forks {
            let dropped = fork::drop::drop_fork(&here, fork, self.force, app.access());
            let error = dropped.as_ref().err().map(|error| format!("{error:#}"));
            answers.push(json!({"name": fork.name, "dropped": dropped.is_ok(), "id": dropped.as_ref().ok().map(|dropped| dropped.step), "error": error}));
            match &dropped {
                Err(error) if self.merged && error.is::<Refusal>() => app.ui.note(format!("kept: {error}")),
                dropped => is_done &= tell(app, fork, dropped),
            }
        }
        if app.json {
            app.ui.json(&answers.into())?;
        } else if forks.is_empty() {
            app.ui.line("No fork is merged.")?;
        }
        Ok(report::exit(is_done))
    }
}

/// Returns whether the fork was dropped.
pub fn tell(app: &App, fork: &Fork, dropped: &Result<Dropped>) -> bool {
    match dropped {
        Ok(Dropped { step, notes }) => {
            let name = &fork.name;
            let line = if app.dry_run {
                format!("Would drop fork {name}.")
            } else {
                format!("Dropped fork {name}. `snapfork fork {name} --at {step}` brings it back.")
            };
            let _ = (!app.json).then(|| app.ui.line(line));
            notes.iter().for_each(|note| app.ui.note(note));
        }
        Err(error) => {
            app.ui.error(format!("{error:#}"));
            error
                .downcast_ref::<Refusal>()
                .into_iter()
                .flat_map(|refusal| &refusal.hints)
                .for_each(|hint| app.ui.hint(hint));
        }
    }
    dropped.is_ok()
}
