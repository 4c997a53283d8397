//! What can be done with a step. Each is a command of ours, run as the user would run it, so that
//! a preview and the real thing cannot differ from the command line's.

use std::{
    ffi::OsString,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Command, Stdio},
};

use snapfork::{
    base::error::{Context, Error, Result},
    ops::run::command_line,
};

use crate::cli::app::App;

#[derive(Clone)]
pub enum Action {
    Restore(u64),
    RestoreBefore(u64),
    Undo(u64),
    /// With no name, one is generated.
    Fork(u64, String),
    Name(u64, String),
}

/// What a command printed.
pub struct Said {
    pub lines: Vec<String>,
    /// It did nothing, or would do nothing.
    pub is_refusal: bool,
}

pub struct Runner {
    program: PathBuf,
    /// What `-C` chose.
    dir: Option<PathBuf>,
    restore_options: Vec<OsString>,
    dry_run: bool,
    json: bool,
}

impl Runner {
    pub fn new(app: &App, restore_options: Vec<OsString>) -> Result<Self> {
        let program = std::env::current_exe().context("cannot find snapfork's own program")?;
        let is_here = std::env::current_dir().is_ok_and(|here| here == app.cwd);
        let dir = (!is_here).then(|| app.cwd.clone());
        Ok(Runner { program, dir, restore_options, dry_run: app.dry_run, json: app.json })
    }

    fn words(&self, action: &Action) -> Vec<OsString> {
        let words = |words: &[&str]| words.iter().map(OsString::from).collect::<Vec<_>>();
        let restore = |rev: String| [words(&["restore", &rev]), self.restore_options.clone()].concat();
        match action {
            Action::Restore(step) => restore(step.to_string()),
            Action::RestoreBefore(step) => restore(format!("{step}~1")),
            Action::Undo(step) => words(&["undo", &step.to_string()]),
            Action::Fork(step, name) if name.is_empty() => words(&["fork", "--at", &step.to_string()]),
            Action::Fork(step, name) => words(&["fork", name, "--at", &step.to_string()]),
            Action::Name(step, name) => words(&["name", name, &step.to_string()]),
        }
    }

    /// The command as the user would type it.
    pub fn label(&self, action: &Action) -> String {
        format!("snapfork {}", command_line(&self.words(action)))
    }

    fn command(&self, action: &Action, dry_run: bool, json: bool) -> Command {
        let mut command = Command::new(&self.program);
        if let Some(dir) = &self.dir {
            command.arg("-C").arg(dir);
        }
        command.args(dry_run.then_some("--dry-run")).args(json.then_some("--json")).args(self.words(action));
        command
    }

    pub fn rehearse(&self, action: &Action) -> Result<Said> {
        capture(self.command(action, true, false))
    }

    /// Does it while the browser stays open.
    pub fn perform(&self, action: &Action) -> Result<Said> {
        capture(self.command(action, self.dry_run, false))
    }

    /// Becomes the command, so that what it says, and how to reverse it, stays on the screen.
    pub fn hand_over(&self, action: &Action) -> Error {
        Error::from(self.command(action, self.dry_run, self.json).exec()).context("cannot run snapfork")
    }
}

fn capture(mut command: Command) -> Result<Said> {
    let output = command.env("NO_COLOR", "1").stdin(Stdio::null()).output().context("cannot run snapfork")?;
    let [answer, narration] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    // Warnings go under the headline, where a long list of files cannot push them out of sight.
    let lines = answer.lines().take(1).chain(narration.lines()).chain(answer.lines().skip(1));
    Ok(Said { lines: lines.map(str::to_owned).collect(), is_refusal: !output.status.success() && answer.is_empty() })
}
