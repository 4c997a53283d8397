//! Gives a forked session a worktree of its own.
//!
//! No hook can move a session. So we make the fork, tell the model to enter it (or the user how to
//! continue there), and deny every call that can write until the session is out of its parent's tree.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{
    Client,
    event::{Action, Call, Event, Reply, Source, What},
    lineage,
};
use crate::{
    base::{
        self, codec, durable,
        error::{Context, Result, remove_if_exists},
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
    /// The worktrees that are others': the parent's first, then its ancestors and the one that the
    /// session started in.
    #[serde(with = "codec")]
    forbidden: Vec<PathBuf>,
}

impl Binding {
    /// The fork, unless it could not be made or has since been removed.
    fn live_fork(&self) -> Option<&Path> {
        self.fork.as_deref().filter(|fork| fork.is_dir())
    }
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
    let is_forked = matches!(event.what, What::SessionStart(Source::Forked));
    let binding = match (durable::read_json::<Binding>(&isolation.file())?, here) {
        (None, Some(here)) if is_forked => {
            isolation.isolate(here).context("this forked session shares its parent's files")?
        }
        (None, None) if is_forked => {
            let why = "it is in no protected project, so it cannot have a worktree";
            isolation.reply.alerts.push(format!("this forked session shares its parent's files: {why}"));
            None
        }
        (Some(binding), Some(here)) if binding.forbidden.contains(&here.root) => Some(isolation.mend(binding, here)?),
        (binding, _) => binding,
    };
    let Some(binding) = binding else { return Ok(None) };
    let is_outside = here.is_some_and(|here| binding.forbidden.contains(&here.root));
    isolation.answer(&binding, here, is_outside);
    match binding.live_fork() {
        Some(fork) if is_outside && event.call().is_none_or(|call| !call.can_write()) => {
            Project::find(home, fork, Seek::Nearest)
        }
        _ => Ok(None),
    }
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
        // Only a session that can enter a worktree can be anywhere but in its launch directory.
        if lineage.worktree.is_none() && !lineage.is_in_process && self.client.entry_tool().is_some() {
            self.reply.alerts.push(format!(
                "the parent session's worktree is not known, so this fork is of the launch directory, {}",
                text::path(&here.root)
            ));
        }
        let will_not_ask = || lineage::permission_mode(self.event, here).is_some_and(|mode| mode == "dontAsk");
        let dir = self.event.confined_to.or_else(|| will_not_ask().then_some(super::claude::WORKTREES));
        let request = create::Request { inside: dir, ..Default::default() };
        self.bind(lineage.worktree.as_ref().unwrap_or(here), here, request).map(Some)
    }

    /// Sees to it that a session that is still among its parent's files has a fork that it can enter.
    fn mend(&mut self, binding: Binding, here: &Project) -> Result<Binding> {
        let begins_turn = matches!(self.event.what, What::SessionStart(_) | What::Prompt(_));
        let call = if let What::Before(call) = &self.event.what { Some(call) } else { None };
        let Some(fork) = &binding.live_fork().map(Path::to_owned) else {
            // A failure is tried again once a turn, and a fork that was removed is replaced when it is needed.
            let is_due = begins_turn || binding.fork.is_some() && call.is_some_and(Call::can_write);
            if !is_due {
                return Ok(binding);
            }
            let first = binding.forbidden.first().filter(|parent| parent.is_dir());
            let parent = Project::find(self.home, first.unwrap_or(&here.root), Seek::Nearest)?;
            let request = create::Request { inside: self.event.confined_to, ..Default::default() };
            return self.bind(parent.as_ref().unwrap_or(here), here, request);
        };
        let is_entering = call.is_some_and(|call| matches!(call.action, Action::Enter(_)));
        let is_elsewhere = |dir: &&str| !fork.parent().is_some_and(|parent| parent.ends_with(dir));
        let Some(dir) = self.event.confined_to.filter(is_elsewhere).filter(|_| begins_turn || is_entering) else {
            return Ok(binding);
        };
        self.confine(fork, here, dir).or_else(|error| {
            let way_out = self.way_out(Some(fork));
            self.reply
                .alerts
                .push(format!("cannot move the fork to where this mode can enter it: {error:#}. {way_out}"));
            Ok(binding)
        })
    }

    /// Forks `parent` for this session, unless another hook has just done so.
    fn bind(&mut self, parent: &Project, here: &Project, request: create::Request) -> Result<Binding> {
        durable::create_private_dir(&sessions_dir(self.home))?;
        // Two sets of hooks can report the same start.
        let _lock = Lock::exclusive(&self.file().with_extension("lock"))?;
        let earlier = durable::read_json::<Binding>(&self.file())?;
        let mut forbidden = ancestry(parent);
        match earlier {
            Some(binding) if binding.live_fork().is_some() => return Ok(binding),
            Some(binding) => forbidden.extend(binding.forbidden),
            None => forbidden.push(here.root.clone()),
        }
        let mut seen = std::collections::HashSet::new();
        forbidden.retain(|root| seen.insert(root.clone()));
        // Written first, so that the parent is safe even if this process is killed.
        let mut binding = Binding { fork: None, forbidden };
        durable::write_json(&self.file(), &binding)?;
        match self.make(parent, request) {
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

    fn make(&mut self, parent: &Project, request: create::Request) -> Result<PathBuf> {
        let workspace = Workspace::open(parent.clone(), Access::Write, &Silent)?;
        let (project, settings) = (workspace.project.clone(), workspace.settings.clone());
        let request = create::Request { session: Some(self.event.session.clone()), ..request };
        let create::Created { fork, notes, .. } = create::create(workspace, &request)?;
        self.reply.alerts.push(format!(
            "this forked session gets its own worktree, {}. `snapfork merge {}` brings its work back.",
            text::path(&fork.path),
            fork.name
        ));
        self.reply.alerts.extend(notes);
        self.reply.alerts.extend(Commands { project: &project, settings: &settings }.set_up(&fork));
        Ok(fork.path)
    }

    /// Replaces the fork at `path`, which the client will not enter, with one in `dir`, which it will.
    fn confine(&mut self, path: &Path, here: &Project, dir: &str) -> Result<Binding> {
        let reader = fork::list::preview(Project::require(self.home, path, Seek::Nearest)?)?;
        let old = reader.vault.fork(&reader.timeline.worktree)?.context("it is no fork")?;
        // All else that it holds by now comes along, since the new fork is made from its last step.
        fork::unsaved::ensure_nothing_is_lost(&reader, &old)?;
        let parent = fork::parent_of(&reader, &old)?;
        let step = fork::drop::drop_fork(&reader, &old, true, Access::Write)?.step.to_string();
        let (name, start) = (Some(old.name.as_str()), Start::Rev(&step));
        self.bind(&parent, here, create::Request { name, start, inside: Some(dir), ..Default::default() })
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

    fn answer(&mut self, binding: &Binding, here: Option<&Project>, is_outside: bool) {
        let fork = binding.live_fork();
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
                if is_outside && fork.is_some() && self.client.entry_tool().is_some() =>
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
                // A subagent may have a worktree of its own, inside the parent's.
                let own: Vec<&Path> = fork.into_iter().chain(here.map(|here| here.root.as_path())).collect();
                let is_named = |root: &&PathBuf| self.names(call, root, &own);
                self.reply.denial = binding.forbidden.iter().find(is_named).map(|parent| {
                    format!(
                        "snapfork: {} is the parent session's worktree, which this forked session may not change. \
                         Use the same path below {}.",
                        text::path(parent),
                        text::path(fork.unwrap_or(&self.event.cwd))
                    )
                });
            }
            _ => {}
        }
    }

    /// Whether `call` evidently names something in `root` that is in none of the worktrees `own`.
    fn names(&self, call: &Call, root: &Path, own: &[&Path]) -> bool {
        let is_theirs = |file: &PathBuf| file.starts_with(root) && !own.iter().any(|own| file.starts_with(own));
        let Action::Shell(command) = &call.action else { return self.event.edited().iter().any(is_theirs) };
        let is_own = |at: usize| {
            own.iter().any(|own| commands::mentions(&command.as_bytes()[at..], path::bytes(own)).next() == Some(0))
        };
        let mut relative = command
            .split(|c: char| c.is_whitespace() || "\"'<>|;&()=".contains(c))
            .filter(|word| word.starts_with("../"))
            .map(|word| path::normalize(&self.event.cwd.join(word)));
        // From a fork inside the parent every `../` may lead there, and a `cd` may come before it.
        let is_beside = !self.event.cwd.starts_with(root);
        commands::mentions(command.as_bytes(), path::bytes(root)).any(|at| !is_own(at))
            || is_beside && relative.any(|file| is_theirs(&file))
    }
}

/// The roots of `project` and of the worktrees that it descends from, whose paths a forked
/// conversation may still hold.
fn ancestry(project: &Project) -> Vec<PathBuf> {
    let parent_of = |project: &Project| {
        let workspace = Workspace::with_settings(project.clone(), Settings::default(), Access::Read, &Silent).ok()?;
        fork::parent_of(&workspace, &workspace.vault.fork(&project.identity.worktree).ok()??).ok()
    };
    std::iter::successors(Some(project.clone()), parent_of).map(|project| project.root).collect()
}
