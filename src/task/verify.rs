//! Runs a check, and records its result against the exact step that it tested.

use std::{
    ffi::OsString,
    os::unix::process::ExitStatusExt,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use gix::bstr::BString;

use super::Task;
use crate::{
    base::{
        error::{Context, Result, refuse},
        text,
    },
    ops::{
        Workspace, mask,
        run::{self, Running},
    },
    project::Project,
    vault::record::{Cause, Kind, Outcome},
};

/// What to run.
pub enum Check {
    /// The user's command, in a directory of the worktree.
    Command(Vec<OsString>, PathBuf),
    /// A task's acceptance commands, each through the shell at the root.
    Acceptance(Vec<String>),
}

pub struct Verified {
    pub step: u64,
    pub label: String,
    /// The command that failed, and how.
    pub failure: Option<(String, ExitStatus)>,
    /// Files changed that the task does not allow.
    pub trespasses: Vec<BString>,
    pub warnings: Vec<String>,
}

impl Verified {
    pub fn has_passed(&self) -> bool {
        self.failure.is_none() && self.trespasses.is_empty()
    }
}

impl Check {
    /// `command` if there is one, and else the acceptance commands of the worktree's task.
    pub fn choose(project: &Project, command: Vec<OsString>, cwd: &Path) -> Result<Self> {
        if !command.is_empty() {
            return Ok(Check::Command(command, cwd.strip_prefix(&project.root).unwrap_or("".as_ref()).to_owned()));
        }
        let handoff = Task::of(project)?.and_then(|task| task.handoff);
        let missing = || {
            refuse("there is no command to run")
                .hint("give one after `--`, or set a handoff with `snapfork task set FILE`")
        };
        Ok(Check::Acceptance(handoff.ok_or_else(missing)?.acceptance.commands))
    }

    pub fn label(&self) -> String {
        match self {
            Check::Command(words, _) => run::command_line(words),
            Check::Acceptance(lines) => lines.join(" && "),
        }
    }

    /// Runs it in the worktree at `root`, up to the first failure. What it prints is narration.
    pub fn run(&self, root: &Path, prepare: impl Fn(&mut Command)) -> Result<Option<(String, ExitStatus)>> {
        let commands = match self {
            Check::Command(words, dir) => vec![(words.clone(), root.join(dir), self.label())],
            Check::Acceptance(lines) => lines
                .iter()
                .map(|line| (["/bin/sh", "-c", line].map(OsString::from).into(), root.to_owned(), line.clone()))
                .collect(),
        };
        for (words, dir, shown) in commands {
            let mut command = Command::new(&words[0]);
            prepare(command.args(&words[1..]).stdout(std::io::stderr()));
            let status = run::supervise(command.current_dir(&dir).env("PWD", &dir))
                .with_context(|| format!("cannot run `{}`", text::escape(&shown)))?;
            if !status.success() {
                return Ok(Some((shown, status)));
            }
        }
        Ok(None)
    }
}

pub fn verify(workspace: Workspace, check: &Check, session: Option<String>) -> Result<Verified> {
    let (project, label) = (workspace.project.clone(), check.label());
    let fork = workspace.vault.fork(&workspace.timeline.worktree)?;
    let fork =
        fork.map(|fork| crate::fork::parent_of(&workspace, &fork).map(|parent| (fork, parent.root))).transpose()?;
    let (mut running, _) = Running::begin(workspace, &format!("verify: {label}"), session.clone())?;
    let (step, mut warnings) = (running.step, std::mem::take(&mut running.warnings));
    let outcome = check.run(&project.root, |command| {
        fork.iter().for_each(|(fork, parent)| _ = crate::fork::commands::enter(command, fork, parent))
    });
    let (mut workspace, taken) = running.finish(None)?;
    let failure = outcome?;
    let trespasses = Task::of(&project)?.map(|task| task.trespasses(&workspace)).transpose()?.unwrap_or_default();
    if let Some(later) = taken.step.filter(|_| workspace.has_changed_since(step).unwrap_or(false)) {
        warnings.push(format!(
            "files changed while the check ran (step {}); the result is that of step {step}",
            later.step
        ));
    }
    warnings.append(&mut workspace.warnings);
    let verified = Verified { step, label, failure, trespasses, warnings };
    let is_interrupted = verified.failure.as_ref().is_some_and(|(_, status)| status.signal() == Some(libc::SIGINT));
    let outcome = if verified.has_passed() {
        Outcome::Passed
    } else if is_interrupted {
        Outcome::Interrupted
    } else {
        Outcome::Failed
    };
    workspace.mark(
        Cause { outcome: Some(outcome), session, ..Cause::new(Kind::Verify, mask::for_record(&verified.label)) },
        step,
    )?;
    Ok(verified)
}
