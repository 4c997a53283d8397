//! Running things in a fork: its environment, and the set-up and tear-down commands of settings.

use std::{
    ffi::OsString,
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use super::relocate::Relocation;
pub use super::relocate::mentions;
use crate::{
    base::{
        self, durable,
        error::{Context, Result, ensure},
        text,
    },
    project::{Project, git, settings::Settings},
    vault::forks::Fork,
};

/// Variables through which a program started in the fork would run the parent's code.
const SEARCH_PATHS: [&str; 7] = [
    "PATH",
    "VIRTUAL_ENV",
    "PYTHONPATH",
    "NODE_PATH",
    "UV_PROJECT_ENVIRONMENT",
    "CARGO_TARGET_DIR",
    "CLAUDE_PROJECT_DIR",
];

/// What to set for a program that works in `fork`, whose parent is at `parent`.
pub fn environment(fork: &Fork, parent: &Path) -> Vec<(&'static str, OsString)> {
    let relocation = Relocation::new(parent, &fork.path);
    let remap = |name| Some((name, OsString::from_vec(relocation.rewrite(std::env::var_os(name)?.as_bytes())?)));
    let own = [("SNAPFORK_FORK", fork.name.clone().into()), ("SNAPFORK_PORT", fork.port.to_string().into())];
    own.into_iter().chain(SEARCH_PATHS.into_iter().filter_map(remap)).collect()
}

/// Makes `command` run in the fork.
pub fn enter<'c>(command: &'c mut Command, fork: &Fork, parent: &Path) -> &'c mut Command {
    for name in git::LOCATION_VARIABLES {
        command.env_remove(name);
    }
    command
        .current_dir(&fork.path)
        .env("PWD", &fork.path)
        .env("SNAPFORK_PARENT", parent)
        .envs(environment(fork, parent))
}

/// The commands that a worktree's settings give for its forks.
pub struct Commands<'a> {
    pub project: &'a Project,
    pub settings: &'a Settings,
}

impl Commands<'_> {
    pub fn all(&self) -> impl Iterator<Item = &String> {
        self.settings.fork.setup.iter().chain(&self.settings.fork.teardown)
    }

    /// Named by a hash of the project and the commands, so that any change needs approval again.
    fn approval(&self) -> PathBuf {
        let approved =
            serde_json::json!([self.project.identity.vault, self.settings.fork.setup, self.settings.fork.teardown]);
        self.project.home.dir().join("approved").join(base::key(approved.to_string().as_bytes()))
    }

    /// The user's own commands need no approval. A project's may be somebody else's.
    pub fn need_approval(&self) -> bool {
        self.settings.commands_from_project && self.all().next().is_some() && !self.approval().exists()
    }

    pub fn approve(&self) -> Result<()> {
        durable::create_private_dir(&self.project.home.dir().join("approved"))?;
        durable::replace(&self.approval(), b"")
    }

    /// Returns what the user should know, unless all went well.
    pub fn set_up(&self, fork: &Fork) -> Option<String> {
        self.run("set-up", &self.settings.fork.setup, fork)
    }

    pub fn tear_down(&self, fork: &Fork) -> Option<String> {
        self.run("tear-down", &self.settings.fork.teardown, fork)
    }

    fn run(&self, what: &str, commands: &[String], fork: &Fork) -> Option<String> {
        if !commands.is_empty() && self.need_approval() {
            return Some(format!(
                "the project's {what} commands were not run: `snapfork approve` shows and approves them"
            ));
        }
        let run = |line: &String| {
            let mut shell = Command::new("/bin/sh");
            // Standard output carries the answer, or a hook's reply.
            shell.args(["-c", line]).stdin(Stdio::null()).stdout(std::io::stderr());
            let status = enter(&mut shell, fork, &self.project.root).status().context("cannot run /bin/sh")?;
            ensure!(status.success(), "the {what} command `{}` failed ({status})", text::escape(line));
            Ok(())
        };
        commands.iter().try_for_each(run).err().map(|error: crate::base::error::Error| format!("{error:#}"))
    }
}
