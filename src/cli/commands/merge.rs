use std::ffi::OsString;

use snapfork::{
    fork::{
        self,
        merge::{self, Outcome, Request},
    },
    ops::{Access, Workspace},
    task::{
        Task,
        verify::{self, Check},
    },
    vault::forks::Fork,
};

use super::prelude::*;

/// Bring a fork's work into its parent's files
///
/// The merge is three-way, from the fork point or the last merge. HEAD and the index stay as they
/// are, ignored files are skipped, and a conflict changes nothing. A fork with a handoff is
/// verified first.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  snapfork merge brave-otter\n  snapfork merge brave-otter --commit --drop\n  snapfork merge brave-otter -- docs"
)]
pub struct Args {
    name: String,
    /// Bring the fork's commits as they are: fast-forward, or add a merge commit
    #[arg(long, conflicts_with_all = ["paths", "markers"])]
    commit: bool,
    /// Write conflicts into the files, with markers
    #[arg(long)]
    markers: bool,
    /// Drop the fork afterwards
    #[arg(long, conflicts_with = "paths")]
    drop: bool,
    /// Merge without running the task's acceptance commands
    #[arg(long)]
    no_verify: bool,
    /// Only the changes to these
    #[arg(value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<OsString>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let here = app.reader()?;
        let fork = fork::find(&here, &self.name)?;
        let request = Request {
            paths: app.paths(&here.project, &self.paths)?,
            commit: self.commit,
            markers: self.markers,
            session: app.session(),
        };
        if !self.no_verify {
            verify_first(app, &here, &fork)?;
        }
        let outcome = merge::merge(&here, &fork, &request, app.access())?;
        let is_whole = outcome.conflicts.is_empty() && outcome.done.is_complete();
        let dropped = (self.drop && is_whole).then(|| fork::drop::drop_fork(&here, &fork, false, app.access()));
        let json = json!({"fork": fork.name, "dropped": dropped.as_ref().is_some_and(Result::is_ok)});
        let code = print(app, &outcome, format!("{} fork {}", app.verb("Merged", "Would merge"), fork.name), json)?;
        Ok(if dropped.is_none_or(|dropped| super::drop::tell(app, &fork, &dropped)) { code } else { ExitCode::FAILURE })
    }
}

fn verify_first(app: &App, here: &Workspace, fork: &Fork) -> Result<()> {
    let Some(handoff) = Task::of(&fork::project_of(here, fork))?.and_then(|task| task.handoff) else { return Ok(()) };
    if app.dry_run {
        app.ui.note("the fork's acceptance commands would be run first");
        return Ok(());
    }
    let verified = verify::verify(
        fork::open(here, fork, Access::Write)?,
        &Check::Acceptance(handoff.acceptance.commands),
        app.session(),
    )?;
    if verified.has_passed() {
        app.ui.say(super::verify::verdict(&verified));
        return Ok(());
    }
    Err(refuse(format!("fork {} is not done. {}", fork.name, super::verify::verdict(&verified)))
        .hint("`--no-verify` merges it anyway")
        .into())
}

pub fn print(app: &App, outcome: &Outcome, headline: String, json: serde_json::Value) -> Result<ExitCode> {
    let json = json::with(json, json!({"conflicts": json::paths(&outcome.conflicts)}));
    let code =
        report::Rewrite { project: &outcome.into, done: &outcome.done, headline, reverse: None, json }.print(app)?;
    if outcome.conflicts.is_empty() {
        return Ok(code);
    }
    app.ui.warn(format!("conflicts to settle: {}", text::some_of(&outcome.conflicts, 50)));
    app.ui.note("text files have markers; where that is impossible, the file stays as it was");
    Ok(ExitCode::FAILURE)
}
