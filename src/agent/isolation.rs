//! Gives a forked session a worktree of its own.
//!
//! No hook can move a session. So we make the fork, tell the model to enter it (or the user how to
//! continue there), and deny every call that can write until the session is out of its parent's tree.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{
    Client,
    event::{Action, Call, Event, Reply, Source, What},
    lineage,
};
use crate::{
    base::{
        self, codec, durable,
        error::{IoContext, Result, read_if_exists, remove_if_exists},
        path,
        progress::Silent,
        text,
    },
    fork::{
        self,
        commands::{self, Commands},
        create::{self, Start},
    },
    ops::{Access, Workspace, activity::Activity},
    project::{Project, Seek, home::Home, settings::Settings},
    vault::Lock,
};

/// Ties a forked session to its fork.
#[derive(Serialize, Deserialize)]
struct Binding {
    /// `None` if it could not be made.
    #[serde(with = "codec")]
    fork: Option<PathBuf>,
    /// The worktrees that are others': the parent's, and the one that the session started in.
    #[serde(with = "codec")]
    forbidden: Vec<PathBuf>,
}

struct Isolation<'a> {
    client: &'a dyn Client,
    event: &'a Event,
    home: &'a Home,
    reply: &'a mut Reply,
}

pub fn sessions_dir(home: &Home) -> PathBuf {
    home.dir().join("sessions")
}

/// Returns the session's fork, for an event that concerns it though the session is not there yet.
pub fn handle(
    client: &dyn Client,
    event: &Event,
    home: &Home,
    here: Option<&Project>,
    settings: &Settings,
    reply: &mut Reply,
) -> Result<Option<Project>> {
    if !base::switch("SNAPFORK_ISOLATE").unwrap_or(settings.enabled && settings.fork.isolate) {
        return Ok(None);
    }
    let mut isolation = Isolation { client, event, home, reply };
    let mut binding = durable::read_json::<Binding>(&isolation.file())?;
    let is_gone = binding.as_ref().is_some_and(|binding| binding.fork.as_ref().is_some_and(|fork| !fork.is_dir()));
    match (&event.what, here) {
        (What::SessionStart(Source::Forked), Some(here)) if binding.is_none() => binding = isolation.isolate(here)?,
        (What::SessionStart(Source::Forked), None) => isolation.reply.alerts.push("this forked session shares its parent's files: it is in no protected project, so it cannot have a worktree".into()),
        // It would carry on in the directory that it was started in.
        (What::SessionStart(_), Some(here)) if is_gone => {
            remove_if_exists(isolation.file())?;
            binding = Some(isolation.bind(here, here, None)?);
        }
        // The user dropped the fork.
        _ if is_gone => return Ok(None),
        _ => {}
    }
    let Some(mut binding) = binding else { return Ok(None) };
    let is_outside = here.is_some_and(|here| binding.forbidden.contains(&here.root));
    if let Some((dir, here)) =
        event.confined_to.zip(here).filter(|_| is_outside && matches!(event.what, What::Prompt(_)))
    {
        binding = isolation.confine(binding, here, dir)?;
    }
    isolation.answer(&binding, is_outside);
    let is_about_the_fork = is_outside && event.call().is_none_or(|call| !call.can_write());
    binding
        .fork
        .filter(|_| is_about_the_fork)
        .map(|fork| Project::find(home, &fork, Seek::Nearest))
        .transpose()
        .map(Option::flatten)
}

impl Isolation<'_> {
    fn file(&self) -> PathBuf {
        sessions_dir(self.home).join(base::key(self.event.session.as_bytes()))
    }

    /// `None` if the session already has a worktree to itself.
    fn isolate(&mut self, here: &Project) -> Result<Option<Binding>> {
        let lineage = lineage::trace(self.event, here).unwrap_or_default();
        let is_unshared = Activity::read(&here.state_dir()).sessions.keys().all(|id| *id == self.event.session);
        if here.is_linked() && is_unshared && !lineage.is_in_process {
            return Ok(None);
        }
        if lineage.worktree.is_none() && !lineage.is_in_process {
            self.reply.alerts.push(format!(
                "the parent session's worktree is not known, so this fork is of the launch directory, {}",
                text::path(&here.root)
            ));
        }
        // The mode is in no event until the first prompt, but it is often on the command line.
        let is_confined =
            lineage::arguments(self.event).windows(2).any(|pair| pair == ["--permission-mode", "dontAsk"]);
        let dir = self.event.confined_to.or(is_confined.then_some(super::claude::WORKTREES));
        self.bind(lineage.worktree.as_ref().unwrap_or(here), here, dir.map(|dir| (dir, None))).map(Some)
    }

    /// Forks `parent`. `inside` names a directory of the project to hold the fork, and perhaps a
    /// fork elsewhere that it replaces.
    fn bind(
        &mut self,
        parent: &Project,
        here: &Project,
        inside: Option<(&str, Option<(&str, u64)>)>,
    ) -> Result<Binding> {
        durable::create_private_dir(&sessions_dir(self.home))?;
        // Two sets of hooks can report the same start.
        let _lock = Lock::exclusive(&self.file().with_extension("lock"))?;
        if let Some(binding) = durable::read_json(&self.file())? {
            return Ok(binding);
        }
        // Written first, so that the parent is safe even if this process is killed.
        let mut binding = Binding { fork: None, forbidden: vec![parent.root.clone(), here.root.clone()] };
        durable::write_json(&self.file(), &binding)?;
        let mut make = || {
            let step = inside.and_then(|(_, old)| old).map(|(_, step)| step.to_string());
            let request = create::Request {
                name: inside.and_then(|(_, old)| old).map(|(name, _)| name),
                start: step.as_deref().map_or(Start::Now, Start::Rev),
                session: Some(self.event.session.clone()),
                dir: inside.map(|(dir, _)| exclude(here, dir)).transpose()?,
                ..Default::default()
            };
            let workspace = Workspace::open(parent.clone(), Access::Write, &Silent)?;
            let (project, settings) = (workspace.project.clone(), workspace.settings.clone());
            let created = create::create(workspace, &request)?;
            let (name, shown) = (&created.fork.name, text::path(&created.fork.path));
            self.reply.alerts.push(format!(
                "this forked session gets its own worktree, {shown}. `snapfork merge {name}` brings its work back."
            ));
            self.reply.alerts.extend(inside.map(|(dir, _)| {
                format!("the fork lies inside the project, so have test runners and linters there pass over {dir}")
            }));
            self.reply.alerts.extend(
                created
                    .notes
                    .into_iter()
                    .chain(Commands { project: &project, settings: &settings }.set_up(&created.fork)),
            );
            Ok::<_, base::error::Error>(created.fork.path)
        };
        match make() {
            Ok(fork) => binding.fork = Some(fork),
            Err(error) => self.reply.alerts.push(format!(
                "this forked session could NOT be given its own worktree: {error:#}. {}",
                self.way_out(None)
            )),
        }
        durable::write_json(&self.file(), &binding)?;
        remove_if_exists(self.file().with_extension("lock"))?;
        Ok(binding)
    }

    /// Replaces a fork that the client will not enter with one in `dir`, which it will.
    fn confine(&mut self, binding: Binding, here: &Project, dir: &str) -> Result<Binding> {
        let outside = binding.fork.as_ref().filter(|fork| !fork.parent().is_some_and(|parent| parent.ends_with(dir)));
        let Some(project) = outside.map(|fork| Project::find(self.home, fork, Seek::Nearest)).transpose()?.flatten()
        else {
            return Ok(binding);
        };
        let reader = Workspace::open(project, Access::Read, &Silent)?;
        let Some(old) = reader.vault.fork(&reader.timeline.worktree)? else { return Ok(binding) };
        // Whatever it holds by now comes along, since the new fork is made from its last step.
        let (parent, dropped) =
            (fork::parent_of(&reader, &old)?, fork::drop::drop_fork(&reader, &old, true, Access::Write)?);
        remove_if_exists(self.file())?;
        self.bind(&parent, here, Some((dir, Some((&old.name, dropped.step)))))
    }

    fn way_out(&self, fork: Option<&Path>) -> String {
        let go_on = match fork {
            Some(fork) => format!(
                "To continue in the fork, the user can run: {}",
                self.client.continuation(&self.event.session, fork)
            ),
            None => format!(
                "To continue, the user can make one with `snapfork fork` and run: {}",
                self.client.continuation(&self.event.session, "PATH".as_ref())
            ),
        };
        format!(
            "{go_on}\nTo share the parent's files instead, set `isolate = false` under `[fork]` in snapfork's settings."
        )
    }

    fn instruction(&self, fork: Option<&Path>) -> String {
        let what = match fork.zip(self.client.entry_tool()) {
            Some((fork, tool)) => format!(
                "The user's snapfork set-up asks that it work in its own worktree, which is ready and holds all the uncommitted work. Call the {tool} tool with {} (load the tool with ToolSearch if need be), and use paths below that directory from then on. If you cannot, tell the user.",
                serde_json::json!({"path": fork.to_string_lossy()})
            ),
            None => "Do not try another way to write here. Stop, and pass this on to the user.".into(),
        };
        format!(
            "snapfork: this is a forked session, so it may not change its parent's files. {what} {}",
            self.way_out(fork)
        )
    }

    fn answer(&mut self, binding: &Binding, is_outside: bool) {
        let fork = binding.fork.as_deref();
        match &self.event.what {
            What::SessionStart(Source::Resumed)
                if is_outside && fork.is_some() && self.client.entry_tool().is_some() =>
            {
                // The client reports the old directory even when it has gone back into the fork.
                self.reply.context.push(format!(
                    "If this session is not in {} already: {}",
                    text::path(fork.unwrap_or("".as_ref())),
                    self.instruction(fork)
                ));
            }
            What::SessionStart(_) | What::Prompt(_) if is_outside => {
                self.reply.context.push(self.instruction(fork));
                if self.client.entry_tool().is_none()
                    && fork.is_some()
                    && matches!(self.event.what, What::SessionStart(_))
                {
                    self.reply.alerts.push(self.way_out(fork));
                }
            }
            What::Before(Call { action: Action::Enter(_), .. }) if is_outside => {
                self.reply.enter = fork.map(Path::to_owned)
            }
            What::Permission(Call { action: Action::Enter(Some(asked)), .. }) => {
                self.reply.approve = fork == Some(&path::resolve(asked))
            }
            What::After { call: Call { action: Action::Enter(_), .. }, outcome: Some(_), .. }
            | What::Stop { interrupted: false, .. }
                if is_outside && fork.is_some() =>
            {
                self.reply.alerts.push(format!(
                    "this forked session has not entered its worktree, and cannot write until it does. {}",
                    self.way_out(fork)
                ));
            }
            What::Before(call) if call.can_write() && is_outside => {
                self.reply.denial = Some(self.instruction(fork));
                self.reply.alerts.push(format!(
                    "stopped this forked session from writing in its parent's files. {}",
                    self.way_out(fork)
                ));
            }
            What::Before(call) if call.can_write() => {
                self.reply.denial = self.trespass(call, binding).map(|parent| {
                    let own = text::path(fork.unwrap_or(&self.event.cwd));
                    format!("snapfork: {} is the parent session's worktree, which this forked session may not change. Use the same path below {own}.", text::path(parent))
                });
            }
            _ => {}
        }
    }

    /// The forbidden worktree that a call from inside the fork evidently names.
    fn trespass<'b>(&self, call: &Call, binding: &'b Binding) -> Option<&'b PathBuf> {
        let own = binding.fork.as_deref().unwrap_or(&self.event.cwd);
        binding.forbidden.iter().find(|root| match &call.action {
            Action::Shell(command) => {
                let is_own =
                    |at: usize| commands::mentions(&command.as_bytes()[at..], path::bytes(own)).next() == Some(0);
                commands::mentions(command.as_bytes(), path::bytes(root)).any(|at| !is_own(at))
            }
            _ => self.event.edited().iter().any(|file| file.starts_with(root) && !file.starts_with(own)),
        })
    }
}

/// The directory `dir` of the project's main worktree, which Git is told to pass over.
fn exclude(here: &Project, dir: &str) -> Result<PathBuf> {
    let Some(repo) = here.repo() else { return Ok(here.root.join(dir)) };
    let (file, line) = (repo.common_dir.join("info/exclude"), format!("/{dir}/"));
    let old = read_if_exists(&file)?.unwrap_or_default();
    if !old.split(|&byte| byte == b'\n').any(|found| found.trim_ascii() == line.as_bytes()) {
        let start = if old.last().is_none_or(|&last| last == b'\n') { "" } else { "\n" };
        std::fs::create_dir_all(repo.common_dir.join("info")).cannot("write", &file)?;
        std::fs::OpenOptions::new()
            .append(true)
            .create(true)
            .open(&file)
            .and_then(|mut file| writeln!(file, "{start}{line}"))
            .cannot("write", &file)?;
    }
    Ok(if repo.config()?.bare { &here.root } else { repo.main_dir() }.join(dir))
}
