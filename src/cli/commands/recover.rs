use std::path::{Path, PathBuf};

use snapfork::{ops::recover, project::Seek};

use super::prelude::*;
use crate::cli::ui::RED;

/// Rebuild a deleted project or fork, with its .git
///
/// History, branches, stashes, remotes and ignored files come back, and its forks are registered
/// again. No file that exists is overwritten. Without DIR, it lists the projects that have snapshots.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork recover\n  snapfork recover ~/code/app")]
pub struct Args {
    /// Where the project was
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    project: Option<PathBuf>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        if let Some(dir) = self.project {
            return recover(app, &app.absolute(&dir));
        }
        let known = recover::list(&app.home()?)?;
        if app.json {
            let entry = |found: &recover::Listed| json!({"path": json::path(&found.project.root), "lost": found.is_lost, "id": found.last.step, "time": json::time(found.last.time)});
            app.ui.json(&known.iter().map(entry).collect())?;
            return Ok(ExitCode::SUCCESS);
        }
        for found in &known {
            let loss = if found.project.root.exists() { "damaged" } else { "deleted" };
            let state = if found.is_lost { app.ui.paint(RED, loss) } else { "present".into() };
            app.ui.line(format!(
                "{state}  {}  (step {}, {} ago)",
                text::path(&found.project.root),
                found.last.step,
                report::age(found.last.time)
            ))?;
        }
        match known.iter().find(|found| found.is_lost) {
            Some(lost) => {
                app.ui.hint(format!("`snapfork recover {}` rebuilds that one", text::path_word(&lost.project.root)))
            }
            None if known.is_empty() => app.ui.say("No project has snapshots."),
            None => {}
        }
        Ok(ExitCode::SUCCESS)
    }
}

pub fn recover(app: &App, dir: &Path) -> Result<ExitCode> {
    let (home, is_inside) = (app.home()?, app.cwd.starts_with(dir) && !dir.exists());
    let (then, done) = recover::recover(&home, dir, app.dry_run, app.ui)?;
    let project = snapfork::project::Project::require(&home, dir, Seek::Nearest)?;
    let headline = format!(
        "{} {} as of step {} ({} ago)",
        app.verb("Recovered", "Would recover"),
        text::path(dir),
        then.step,
        report::age(then.time)
    );
    let code = report::Rewrite {
        project: &project,
        done: &done,
        headline,
        reverse: None,
        json: json!({"path": json::path(dir), "recovered": then.step}),
    }
    .print(app)?;
    if is_inside && !app.dry_run {
        app.ui.hint(format!("a shell that was in the deleted directory needs `cd {}`", text::path_word(&app.cwd)));
    }
    Ok(code)
}
