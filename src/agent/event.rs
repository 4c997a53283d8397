//! What happened in an agent's session, and our answer, in no client's terms.

use std::{ffi::OsString, path::PathBuf};

use crate::vault::record::Outcome;

pub struct Event {
    pub what: What,
    /// The client's own name for it.
    pub name: String,
    pub session: String,
    pub subagent: Option<String>,
    pub title: Option<String>,
    /// Where the session is now. It may have been deleted.
    pub cwd: PathBuf,
    /// Where the session was started.
    pub launch_dir: Option<PathBuf>,
    /// The client's process.
    pub pid: Option<u32>,
    pub transcript: Option<PathBuf>,
    /// The client will enter a worktree only in this directory of the project, if the event says.
    pub confined_to: Option<&'static str>,
    /// The client passes on to the model what we say before a call, and not only what we say after.
    pub hears_before_calls: bool,
}

pub enum What {
    SessionStart(Source),
    SessionEnd,
    Prompt(String),
    /// Something that the call with this id left running has ended.
    JobEnded(String),
    Before(Call),
    /// The client is about to ask the user whether the call may run.
    Permission(Call),
    After {
        call: Call,
        outcome: Option<Outcome>,
        /// It left something running.
        has_job: bool,
    },
    /// The calls with these ids are over, whether or not they ran.
    Settled(Vec<String>),
    /// The turn is over.
    Stop {
        interrupted: bool,
        /// Whether anything still runs in the background, if the client says.
        has_jobs: Option<bool>,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub enum Source {
    New,
    Resumed,
    Cleared,
    Compacted,
    Forked,
}

pub struct Call {
    /// The same before and after.
    pub id: String,
    pub tool: String,
    pub action: Action,
}

pub enum Action {
    /// It cannot change a file.
    Read,
    Shell(String),
    Edit {
        /// Absolute, or relative to the session's directory.
        paths: Vec<PathBuf>,
        /// The size of the text that it writes.
        bytes: u64,
    },
    /// Moves the session to a worktree.
    Enter(Option<PathBuf>),
    /// A tool that we do not know, and that may do anything.
    Unknown,
}

impl Call {
    pub fn can_write(&self) -> bool {
        match &self.action {
            Action::Read | Action::Enter(_) => false,
            Action::Shell(command) => !super::read_only::only_reads(command),
            Action::Edit { .. } | Action::Unknown => true,
        }
    }
}

impl Event {
    pub fn new(what: What, name: String, session: String, cwd: PathBuf) -> Self {
        Event {
            what,
            name,
            session,
            subagent: None,
            title: None,
            cwd,
            launch_dir: None,
            pid: None,
            transcript: None,
            confined_to: None,
            hears_before_calls: true,
        }
    }

    pub fn call(&self) -> Option<&Call> {
        match &self.what {
            What::Before(call) | What::Permission(call) | What::After { call, .. } => Some(call),
            _ => None,
        }
    }

    /// The files that its call edits, with symlinks resolved.
    pub fn edited(&self) -> Vec<PathBuf> {
        match self.call().map(|call| &call.action) {
            Some(Action::Edit { paths, .. }) => {
                paths.iter().map(|path| crate::base::path::resolve(&self.cwd.join(path))).collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether what we answer can reach the model.
    pub fn takes_context(&self) -> bool {
        let is_heard = match self.what {
            What::SessionStart(_) | What::Prompt(_) | What::After { .. } => true,
            What::Before(_) => self.hears_before_calls,
            _ => false,
        };
        is_heard && self.subagent.is_none()
    }
}

#[derive(Default)]
pub struct Reply {
    /// For the model.
    pub context: Vec<String>,
    /// For the user.
    pub alerts: Vec<String>,
    /// Blocks the call, for this reason.
    pub denial: Option<String>,
    /// Answers the client's question to the user with a yes.
    pub approve: bool,
    /// Has a call that enters a worktree enter this one.
    pub enter: Option<PathBuf>,
    /// For the session's shell.
    pub environment: Vec<(&'static str, OsString)>,
}

impl Reply {
    pub fn alert(alert: String) -> Self {
        Reply { alerts: vec![alert], ..Reply::default() }
    }

    /// All that the user is told, as one message.
    pub fn message(&self) -> Option<String> {
        (!self.alerts.is_empty())
            .then(|| self.alerts.iter().map(|alert| format!("snapfork: {alert}")).collect::<Vec<_>>().join("\n"))
    }
}
