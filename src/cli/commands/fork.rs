use std::{ffi::OsString, os::unix::process::CommandExt, path::PathBuf, process::Command};

use snapfork::{
    agent,
    base::path,
    fork::{
        self,
        commands::{self, Commands},
        create::{self, Request, Start},
    },
    ops::{Access, run},
    project::Seek,
    task::{
        Task,
        handoff::Handoff,
        verify::{self, Check},
    },
    vault::forks::Fork,
};

use super::prelude::*;

/// Make a worktree that holds everything this one does, uncommitted work included
///
/// It has this worktree's HEAD, index, untracked and ignored files, and a copy of its dependencies.
/// Only its path is printed on standard output. With a command, that runs in it; Claude Code takes
/// the latest conversation along.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  snapfork fork -- claude\n  snapfork fork experiment --at prompt\n  cd \"$(snapfork fork hotfix --from main)\""
)]
pub struct Args {
    /// Its name, in place of a generated one
    name: Option<String>,
    /// Start from this step
    #[arg(long, value_name = "REV")]
    at: Option<String>,
    /// Start clean from this commit
    #[arg(long, value_name = "COMMIT", conflicts_with = "at")]
    from: Option<String>,
    /// Its branch, in place of snapfork/NAME
    #[arg(long)]
    branch: Option<String>,
    /// Give it this task, run the task's acceptance commands, and start no old conversation
    #[arg(long, value_name = "FILE", value_hint = clap::ValueHint::FilePath)]
    handoff: Option<PathBuf>,
    /// Run this in it
    #[arg(last = true, value_name = "CMD")]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(mut self, app: &App) -> Result<ExitCode> {
        let handoff = self.handoff.as_ref().map(|file| super::task::read(app, file)).transpose()?;
        let parent = app.open(app.project(Seek::Nearest)?, app.access())?;
        let (project, settings) = (parent.project.clone(), parent.settings.clone());
        let spoken = parent
            .activity
            .sessions
            .iter()
            .filter(|(_, session)| session.prompt.is_some() && session.client == "claude")
            .max_by_key(|(_, session)| session.last_seen);
        let session =
            app.session().or(spoken.map(|(id, _)| id.clone())).filter(|_| handoff.is_none() && self.from.is_none());
        let start = self.at.as_deref().map(Start::Rev).or(self.from.as_deref().map(Start::Commit)).unwrap_or_default();
        let created = create::create(
            parent,
            &Request { name: self.name.as_deref(), start, branch: self.branch.as_deref(), ..Default::default() },
        )?;

        let (fork, ui) = (&created.fork, app.ui);
        let commit = fork.head.map(|head| format!("commit {}", head.to_hex_with_len(7)));
        let origin = [(fork.step != 0).then(|| format!("step {}", fork.step)), commit]
            .into_iter()
            .flatten()
            .collect::<Vec<_>>()
            .join(", on ");
        let branch = fork
            .branch
            .as_ref()
            .map(|branch| format!(", with the branch {}", text::escape(branch)))
            .unwrap_or_default();
        ui.say(format!(
            "{} {} from {origin}{branch}. `snapfork merge {1}` brings its work back.",
            app.verb("Forked", "Would fork"),
            fork.name
        ));
        if !created.carried.is_empty() {
            ui.say(format!("Copied {}.", text::some_of(&created.carried, 6)));
        }
        created.notes.iter().for_each(|note| ui.note(note));
        let mut is_ready = true;
        if !app.dry_run {
            let commands = Commands { project: &project, settings: &settings };
            super::approve::ask(app, &commands)?;
            is_ready = commands.set_up(fork).inspect(|trouble| ui.warn(trouble)).is_none() || commands.need_approval();
            handoff.map(|handoff| hand_over(app, fork, handoff)).transpose()?;
        }
        if app.json {
            ui.json(&json::with(
                json::fork(fork),
                json!({"dry_run": app.dry_run, "carried": json::paths(&created.carried), "notes": created.notes}),
            ))?;
        } else if self.command.is_empty() || app.dry_run {
            super::cd::print_path(app, &fork.path)?;
        }
        if self.command.is_empty() || app.dry_run || !is_ready {
            return Ok(report::exit(is_ready));
        }

        session.iter().for_each(|session| agent::carry_conversation(&mut self.command, session));
        ui.flush()?;
        let mut command = Command::new(&self.command[0]);
        commands::enter(command.args(&self.command[1..]), fork, &project.root);
        if let Some(dir) =
            project.path_of(&app.cwd).map(|dir| path::on_disk(&fork.path, &dir)).filter(|dir| dir.is_dir())
        {
            command.env("PWD", &dir).current_dir(dir);
        }
        Ok(super::run::not_started(app, &run::command_line(&self.command), &command.exec()))
    }
}

/// The acceptance commands run first, so that what they write is not held against the task.
fn hand_over(app: &App, fork: &Fork, handoff: Handoff) -> Result<()> {
    let here = app.open(app.project(Seek::Nearest)?, Access::Read)?;
    let verified = verify::verify(
        fork::open(&here, fork, Access::Write)?,
        &Check::Acceptance(handoff.acceptance.commands.clone()),
        None,
    )?;
    Task::set(&mut fork::open(&here, fork, Access::Write)?, None, Some(handoff))?;
    match verified.failure {
        None => app.ui.warn("the acceptance commands already pass, so they cannot tell when this task is done"),
        Some((command, _)) => {
            app.ui.say(format!("`{}` fails, as it should before the work is done.", text::escape(command)))
        }
    }
    Ok(())
}
