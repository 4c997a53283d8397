use std::{ffi::OsString, io::Write};

use snapfork::{
    base::path,
    capture::Effort,
    fork::{self, list},
    ops::{Access, patch::Patch},
    vault::tree::Flags,
};

use super::prelude::*;

/// Print a patch that `git apply` takes
///
/// With two REVs, from the first to the second. With one, from it to the files now. With none, from
/// the last step to the files now.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  snapfork diff prompt\n  snapfork diff 41 44 -- src\n  snapfork diff --fork brave-otter"
)]
pub struct Args {
    #[arg(value_name = "REV", num_args = 0..=2)]
    revs: Vec<String>,
    /// What this fork has changed since it was made or last merged
    #[arg(long, value_name = "NAME", conflicts_with = "revs")]
    fork: Option<String>,
    /// List the files in place of the patch
    #[arg(long)]
    stat: bool,
    /// Only these
    #[arg(last = true, value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<OsString>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let mut workspace = app.reader()?;
        let paths = app.paths(&workspace.project, &self.paths)?;
        let old = match &self.fork {
            Some(name) => {
                let fork = fork::find(&workspace, name)?;
                workspace = fork::open(&workspace, &fork, Access::Read)?;
                fork::merge::base_of(&workspace, &fork)?
            }
            None => app.resolve(&workspace, self.revs.first().map_or("@", String::as_str), "diff -- ")?.state.files,
        };
        let new = match self.revs.get(1) {
            Some(rev) => app.resolve(&workspace, rev, &format!("diff {} -- ", text::word(&self.revs[0])))?.state.files,
            None => workspace.snapshot_pending(Effort::Full).map(|_| list::files_of(&workspace))?,
        };
        let mut changes = workspace.objects.diff_within(old, new, &paths)?;
        // A merge would not bring a fork's ignored files.
        changes.retain(|change| {
            (paths.is_empty() || paths.iter().any(|wanted| path::is_within(&change.path, wanted)))
                && !(self.fork.is_some() && change.is(Flags::IGNORED))
        });
        let patch = Patch { objects: &workspace.objects, binary: app.json || !app.ui.is_terminal };
        if app.json {
            let mut bytes = Vec::new();
            patch.write(if self.stat { &[] } else { &changes }, &mut bytes)?;
            app.ui.json(&json::with(json!({"changes": json::changes(&changes)}), json::bytes("patch", &bytes)))?;
        } else if changes.iter().all(|change| change.status().is_none()) {
            app.ui.say("No file differs.");
        } else if self.stat {
            report::changes(app.ui, &changes, usize::MAX)?;
        } else {
            let mut out = app.ui.content(true);
            patch.write(&changes, &mut out)?;
            out.flush()?;
        }
        let unknown: Vec<_> = changes
            .iter()
            .filter_map(|change| Some((change.path.clone(), change.gap().filter(|reason| reason.is_a_risk())?)))
            .collect();
        report::left_out(&unknown).into_iter().for_each(|(_, line)| app.ui.warn(format!("not compared: {line}")));
        app.ui.warn_all(&mut workspace.warnings);
        Ok(ExitCode::SUCCESS)
    }
}
