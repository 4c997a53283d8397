//! A command between two snapshots. No lock is held while it runs.

use std::{
    ffi::OsString,
    os::unix::ffi::OsStrExt,
    process::{Command, ExitStatus},
};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions};
use signal_hook::{
    consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::{SignalsInfo, exfiltrator::WithRawSiginfo},
};

use super::{
    Access, Workspace, mask,
    snapshot::{Look, Taken},
};
use crate::{
    base::{self, error::Result, progress::Progress, text},
    capture::Effort,
    project::{Project, settings::Settings},
    vault::record::{Cause, Kind, Outcome},
};

/// A call that has begun. If it is never finished, the next snapshot still gives it its changes.
pub struct Running<'p> {
    project: Project,
    /// As they were: the command may break or delete the settings file.
    settings: Settings,
    progress: &'p dyn Progress,
    cause: Cause,
    /// The step that the command begins on.
    pub step: u64,
    pub warnings: Vec<String>,
}

/// A command as the user would type it.
pub fn command_line(words: &[OsString]) -> String {
    words.iter().map(|word| text::word(word.as_bytes())).collect::<Vec<_>>().join(" ")
}

impl<'p> Running<'p> {
    pub fn begin(mut workspace: Workspace<'p>, label: &str, session: Option<String>) -> Result<(Self, Taken)> {
        let taken = workspace.snapshot_pending(Effort::Full)?;
        workspace.publish();
        // An agent's call that runs this command is not something else writing at the same time.
        let outer = workspace.activity.calls.iter().rfind(|call| session.is_some() && call.cause.session == session);
        let caller = match outer {
            Some(outer) => outer.cause.clone(),
            None => Cause { call: Some(base::random_id()), ..Cause::default() },
        };
        let cause = Cause { kind: Kind::Run, label: mask::for_record(label), session, ..caller };
        if outer.is_none() {
            workspace.activity.abandon(|_| false);
            workspace.activity.begin(cause.clone(), Some(std::process::id()));
            workspace.save_activity()?;
        }
        let (project, settings, step) =
            (workspace.project.clone(), workspace.settings.clone(), workspace.timeline.last_number());
        Ok((
            Running {
                project,
                settings,
                progress: workspace.progress,
                cause,
                step,
                warnings: std::mem::take(&mut workspace.warnings),
            },
            taken,
        ))
    }

    pub fn finish(self, outcome: Option<Outcome>) -> Result<(Workspace<'p>, Taken)> {
        // It may have replaced the repository, which then needs its marker again.
        let found = Project::find(&self.project.home, &self.project.root, crate::project::Seek::Nearest)?;
        let project = found.filter(|found| found.root == self.project.root).unwrap_or(self.project);
        let mut workspace = Workspace::with_settings(project, self.settings, Access::Write, self.progress)?;
        let outer = workspace
            .activity
            .calls
            .iter()
            .find(|call| call.cause.call == self.cause.call && call.cause.kind == Kind::Tool)
            .cloned();
        let cause = workspace.activity.close(Cause { outcome, ..self.cause });
        workspace.activity.calls.extend(outer);
        let taken = workspace.snapshot(cause, Look::everywhere(Effort::Full))?;
        workspace.save_activity()?;
        workspace.publish();
        Ok((workspace, taken))
    }
}

pub fn outcome_of(status: ExitStatus) -> Option<Outcome> {
    match status.code() {
        Some(0) => None,
        Some(_) => Some(Outcome::Failed),
        None => Some(Outcome::Interrupted),
    }
}

/// Runs `command` to its end. Signals go to it and do not end us, so the snapshot after it is taken.
pub fn supervise(command: &mut Command) -> std::io::Result<ExitStatus> {
    // One that we were started ignoring, as under `nohup`, stays ignored for the command too.
    let is_handled = |signal: &i32| {
        // SAFETY: with no new action, the call only fills in the old one.
        unsafe {
            let mut old: libc::sigaction = std::mem::zeroed();
            libc::sigaction(*signal, std::ptr::null(), &mut old) == 0 && old.sa_sigaction != libc::SIG_IGN
        }
    };
    let mut signals = SignalsInfo::<WithRawSiginfo>::new(
        [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2].into_iter().filter(is_handled),
    )?;
    let (mut child, handle) = (command.spawn()?, signals.handle());
    let pid = Pid::from_child(&child);
    std::thread::scope(|scope| {
        scope.spawn(move || {
            // The terminal sends its keys to the command too. No sender is also what a signal from
            // outside a container has, so any other must still be passed on.
            // SAFETY: the field is plain data.
            let is_from_keyboard =
                |info: &libc::siginfo_t| matches!(info.si_signo, SIGINT | SIGQUIT) && unsafe { info.si_pid() } == 0;
            for info in signals.forever().filter(|info| !is_from_keyboard(info)) {
                let _ = Signal::from_named_raw(info.si_signo).map(|signal| rustix::process::kill_process(pid, signal));
            }
        });
        // Without reaping it, so that its id cannot be another process's while signals are passed on.
        while let Err(rustix::io::Errno::INTR) =
            rustix::process::waitid(WaitId::Pid(pid), WaitIdOptions::EXITED | WaitIdOptions::NOWAIT)
        {}
        handle.close();
    });
    child.wait()
}
