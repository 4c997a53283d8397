use std::{ffi::OsString, path::PathBuf};

use snapfork::{
    apply::plan::Why,
    ops::{Access, history, restore::Request},
    project::Project,
    vault::diff::Counts,
};

use super::prelude::*;

const USAGE_WITH_PATH: &str = "restore REV -- ";

/// Make the files as they were after a step
///
/// HEAD, branches and the index stay as they are, unless you add --git. Ignored files that are
/// missing come back. Those that exist are today's: they are overwritten only when named or with
/// --ignored, and never deleted.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  snapfork restore prompt\n  snapfork restore 42~1 -- src/api.rs\n  snapfork restore 10m --git\n  snapfork restore 42 --to /tmp/then"
)]
pub struct Args {
    /// The step whose state to restore. Without it, pick one on a terminal
    #[arg(required = !crate::cli::browse::has_terminal())]
    rev: Option<String>,
    /// Restore HEAD, branches, tags, stashes and the index too. No ref made since is deleted
    #[arg(long, conflicts_with_all = ["paths", "to"])]
    git: bool,
    /// Overwrite ignored files that exist
    #[arg(long)]
    ignored: bool,
    /// Write the files into this new or empty directory, and leave the project alone
    #[arg(long, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    to: Option<PathBuf>,
    /// Only these
    #[arg(value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<OsString>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let Some(rev) = &self.rev else {
            let flags = [(self.git, "--git"), (self.ignored, "--ignored")];
            let mut options: Vec<OsString> = flags.iter().filter(|(on, _)| *on).map(|(_, flag)| flag.into()).collect();
            options.extend(self.to.into_iter().flat_map(|dir| ["--to".into(), app.absolute(&dir).into()]));
            return crate::cli::browse::run(app, options);
        };
        let project = app.protected()?;
        let request = Request {
            paths: app.paths(&project, &self.paths)?,
            git: self.git,
            ignored: self.ignored,
            session: app.session(),
        };
        match &self.to {
            Some(dir) => copy_out(app, project, rev, &request, app.absolute(dir)),
            None => run(app, project, rev, &request),
        }
    }
}

fn run(app: &App, project: Project, rev: &str, request: &Request) -> Result<ExitCode> {
    let mut workspace = app.open(project, app.access())?;
    let rev = app.resolve(&workspace, rev, USAGE_WITH_PATH)?;
    let done = workspace.restore(&rev, request)?;
    let headline =
        format!("{} step {} ({})", app.verb("Restored", "Would restore"), rev.step.step, history::describe(&rev.step));
    let code = report::Rewrite {
        project: &workspace.project,
        done: &done,
        headline,
        reverse: None,
        json: json!({"restored": rev.step.step}),
    }
    .print(app)?;
    if !request.ignored && done.kept.iter().any(|kept| kept.why == Why::Ignored) {
        app.ui.hint("to restore ignored files that exist too, name them or add `--ignored`");
    }
    app.ui.warn_all(&mut workspace.warnings);
    Ok(code)
}

fn copy_out(app: &App, project: Project, rev: &str, request: &Request, dir: PathBuf) -> Result<ExitCode> {
    let workspace = app.open(project, Access::Read)?;
    let rev = app.resolve(&workspace, rev, USAGE_WITH_PATH)?;
    let changes = workspace.restore_to(&rev, &request.paths, &dir, app.dry_run)?;
    let skipped: Vec<_> = changes.iter().filter_map(|change| Some((change.path.clone(), change.gap()?))).collect();
    if app.json {
        app.ui.json(&json!({"restored": rev.step.step, "to": json::path(&dir), "dry_run": app.dry_run, "changes": json::changes(&changes), "skipped": json::skipped(&skipped)}))?;
    } else {
        let files = text::count(Counts::of(&changes).total(), "file");
        app.ui.line(format!(
            "{} {files} of step {} to {}",
            app.verb("Wrote", "Would write"),
            rev.step.step,
            text::path(&dir)
        ))?;
        report::unprotected(app.ui, &skipped);
    }
    Ok(ExitCode::SUCCESS)
}
