//! Runs a check, and records its result against the exact step that it tested.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, ExitStatus},
};

use gix::bstr::BString;

use super::{Task, interrupt::Interrupt};
use crate::{
    base::{
        error::{Context, Result, refuse},
        text,
    },
    capture::Effort,
    fork,
    ops::{
        Workspace, mask,
        run::{self, Running},
    },
    project::Project,
    vault::{
        forks::Fork,
        record::{Cause, Kind, Outcome},
    },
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
    /// The user stopped it, so it says nothing of the step.
    pub is_interrupted: bool,
    pub warnings: Vec<String>,
}

impl Verified {
    pub fn has_passed(&self) -> bool {
        self.failure.is_none() && self.trespasses.is_empty() && !self.is_interrupted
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
    /// If that is a fork, `fork` has it and its parent's directory.
    pub fn run(&self, root: &Path, fork: Option<(&Fork, &Path)>) -> Result<Option<(String, ExitStatus)>> {
        let commands = match self {
            Check::Command(words, dir) => vec![(words.clone(), root.join(dir), self.label())],
            Check::Acceptance(lines) => lines
                .iter()
                .map(|line| (["/bin/sh", "-c", line].map(OsString::from).into(), root.to_owned(), line.clone()))
                .collect(),
        };
        for (words, dir, shown) in commands {
            let mut command = Command::new(&words[0]);
            command.args(&words[1..]).stdout(std::io::stderr());
            if let Some((fork, parent)) = fork {
                fork::commands::enter(&mut command, fork, parent);
            }
            let status = run::supervise(command.current_dir(&dir).env("PWD", &dir))
                .with_context(|| format!("cannot run `{}`", text::escape(&shown)))?;
            if !status.success() {
                return Ok(Some((shown, status)));
            }
        }
        Ok(None)
    }
}

pub fn verify(mut workspace: Workspace, check: &Check, session: Option<String>) -> Result<Verified> {
    let (project, label) = (workspace.project.clone(), check.label());
    let fork = workspace.vault.fork(&workspace.timeline.worktree)?;
    let parent = fork.as_ref().map(|fork| fork::parent_of(&workspace, fork)).transpose()?.map(|parent| parent.root);
    // Judged before the check runs, since the result is that of this step.
    let mut trespasses = Vec::new();
    if let Some(task) = Task::of(&project)?.filter(Task::limits_files) {
        workspace.snapshot_pending(Effort::Full)?;
        trespasses = task.trespasses(&workspace)?;
    }

    let (mut running, _) = Running::begin(workspace, &format!("verify: {label}"), session.clone())?;
    let (step, mut warnings) = (running.step, std::mem::take(&mut running.warnings));
    let interrupt = Interrupt::watch()?;
    let outcome = check.run(&project.root, fork.as_ref().zip(parent.as_deref()));
    let (mut workspace, taken) = running.finish(None)?;
    let failure = outcome?;
    let is_interrupted = interrupt.has_come(failure.as_ref().map(|(_, status)| *status));
    if let Some(later) = taken.step.filter(|_| workspace.has_changed_since(step).unwrap_or(false)) {
        let later = later.step;
        warnings.push(format!("files changed while the check ran (step {later}); the result is that of step {step}"));
        if let Check::Acceptance(_) = check {
            Task::allow_output(&workspace, step)?;
        }
    }
    warnings.append(&mut workspace.warnings);

    let verified = Verified { step, label, failure, trespasses, is_interrupted, warnings };
    let outcome = match (is_interrupted, verified.has_passed()) {
        (true, _) => Outcome::Interrupted,
        (false, true) => Outcome::Passed,
        (false, false) => Outcome::Failed,
    };
    let cause = Cause::new(Kind::Verify, mask::for_record(&verified.label));
    workspace.mark(Cause { outcome: Some(outcome), session, ..cause }, step)?;
    Ok(verified)
}
