//! What each event does: snapshots before and after every call that can write, and who gets the credit.

use super::{
    Client, alerts,
    event::{Action, Call, Event, Reply, Source, What},
    guards, isolation, locate, read_only,
};
use crate::{
    base::{
        self,
        error::{Refusal, Result},
        path, platform,
        progress::Silent,
        text,
    },
    capture::Effort,
    ops::{
        Access, Workspace,
        activity::{Activity, Session},
        mask,
        snapshot::Taken,
    },
    project::{Project, home::Home, settings::Settings},
    task::{Task, brief},
    vault::record::{Cause, Kind, Outcome},
    watch::Watcher,
};

pub fn handle(client: &dyn Client, event: &Event) -> Reply {
    let mut reply = Reply::default();
    if let Err(error) = run(client, event, &mut reply) {
        let hint =
            error.downcast_ref::<Refusal>().and_then(|refusal| refusal.hints.first()).map(|hint| format!("; {hint}"));
        reply.alerts.push(format!("this step is not protected: {error:#}{}", hint.unwrap_or_default()));
    }
    reply
}

fn run(client: &dyn Client, event: &Event, reply: &mut Reply) -> Result<()> {
    let home = Home::find()?;
    let here = locate::of_session(&home, event)?;
    let settings = here.as_ref().map_or_else(Settings::of_user, |project| Settings::load(&project.root));
    // A broken settings file must not open the parent's files to a fork.
    let fallback = Settings::default();
    let moved = isolation::handle(client, event, &home, here.as_ref(), settings.as_ref().unwrap_or(&fallback), reply)?;
    let settings = settings?;
    if let (What::Before(call), None) = (&event.what, &reply.denial) {
        reply.denial = guards::check(&home, here.as_ref(), &settings, event, call)?;
    }
    if reply.denial.is_some() || matches!(event.what, What::Permission(_)) {
        return Ok(());
    }

    let Some(project) = moved.map_or_else(|| locate::of_change(&home, event, here.as_ref()), |fork| Ok(Some(fork)))?
    else {
        if settings.enabled && matches!(event.what, What::SessionStart(source) if source != Source::Compacted) {
            reply.alerts.push(format!(
                "{} is not protected: it is in no Git repository (`snapfork snap` protects a plain folder)",
                text::path(&event.cwd)
            ));
        }
        return Ok(());
    };
    let settings =
        if here.is_some_and(|here| here.root == project.root) { settings } else { Settings::load(&project.root)? };
    let left = locate::left_behind(&home, event, &project)?;
    record(client, event, project, settings, reply)?;
    if let Some(left) = left {
        let settings = Settings::load(&left.root)?;
        record(client, event, left, settings, reply)?;
    }
    Ok(())
}

fn record(client: &dyn Client, event: &Event, project: Project, settings: Settings, reply: &mut Reply) -> Result<()> {
    if !settings.enabled || is_idle(event, || Activity::read(&project.state_dir())) {
        return Ok(());
    }
    let (began, watcher) = (base::now(), Watcher::of(&project));
    let workspace = Workspace::with_settings(project, settings, Access::Write, &Silent)?;
    Hook { client, event, began, workspace, watcher, reply, has_step: false }.run()
}

/// Whether the event needs neither a snapshot nor a word, as with most calls that only read.
fn is_idle(event: &Event, activity: impl Fn() -> Activity) -> bool {
    let has_news = |session: &Session| !session.alerts.is_empty() || !session.news.is_empty() && event.takes_context();
    match &event.what {
        What::Before(call) | What::After { call, .. } => {
            !call.can_write() && !activity().sessions.get(&event.session).is_some_and(has_news)
        }
        What::Settled(ids) => {
            !activity().calls.iter().any(|call| call.cause.call.as_ref().is_some_and(|id| ids.contains(id)))
        }
        // The session may have ended because its directory was removed.
        What::SessionEnd => !activity().sessions.contains_key(&event.session),
        _ => false,
    }
}

struct Hook<'a> {
    client: &'a dyn Client,
    event: &'a Event,
    /// Before it waited for the lock.
    began: i64,
    workspace: Workspace<'static>,
    watcher: Watcher,
    reply: &'a mut Reply,
    has_step: bool,
}

impl Hook<'_> {
    fn run(mut self) -> Result<()> {
        let event = self.event;
        let earlier = self.workspace.activity.sessions.get(&event.session).cloned();
        // A process in another container cannot be asked after.
        let pid = event.pid.filter(|&pid| platform::is_alive(pid));
        let mut settle = false;
        match &event.what {
            What::Before(call) if call.can_write() => {
                self.begin(call, pid)?;
                settle = matches!(&call.action, Action::Shell(command) if read_only::may_remove_repository(command));
            }
            What::After { call, outcome, has_job } if call.can_write() => self.end(call, *outcome, *has_job)?,
            What::Before(_) | What::After { .. } | What::Permission(_) => {}
            What::Settled(ids) => {
                self.close(Effort::Quick, None, |cause| cause.call.as_ref().is_some_and(|id| ids.contains(id)))?
            }
            What::JobEnded(id) => {
                self.close(Effort::Quick, None, |_| false)?;
                self.session().jobs.retain(|job| job != id);
            }
            What::Prompt(prompt) => {
                self.close_own(Effort::Full, None)?;
                self.session().prompt = Some(mask::for_record(prompt));
                self.mark(Kind::Prompt, prompt)?;
            }
            What::Stop { interrupted, has_jobs } => {
                self.close_own(Effort::Quick, interrupted.then_some(Outcome::Interrupted))?;
                self.session().jobs.retain(|_| *has_jobs != Some(false));
            }
            What::SessionStart(source) => self.start(*source, earlier.as_ref())?,
            What::SessionEnd => {
                self.note_unfinished();
                self.close(Effort::Quick, Some(Outcome::Interrupted), |cause| {
                    cause.session.as_ref() == Some(&event.session)
                })?;
                self.mark(Kind::SessionEnd, "")?;
                settle = true;
            }
        }
        self.keep_up(pid, earlier.as_ref())?;

        let Hook { mut workspace, watcher, reply, has_step, .. } = self;
        watcher.finish(&mut workspace, has_step, settle);
        reply.alerts.append(&mut workspace.warnings);
        Ok(())
    }

    fn session(&mut self) -> &mut Session {
        self.workspace.activity.sessions.entry(self.event.session.clone()).or_default()
    }

    fn cause(&mut self, call: &Call) -> Cause {
        let (event, root) = (self.event, &self.workspace.project.root);
        let label = match &call.action {
            Action::Shell(command) => format!("{}: {}", call.tool, text::shorten(command, 4000)),
            Action::Edit { paths, .. } if !paths.is_empty() => {
                let shown = |file: &std::path::PathBuf| {
                    String::from_utf8_lossy(path::bytes(file.strip_prefix(root).unwrap_or(file))).into_owned()
                };
                format!("{}: {}", call.tool, event.edited().iter().map(shown).collect::<Vec<_>>().join(", "))
            }
            _ => call.tool.clone(),
        };
        let (session, subagent, call) = (Some(event.session.clone()), event.subagent.clone(), Some(call.id.clone()));
        Cause {
            session,
            subagent,
            call,
            prompt: self.session().prompt.clone(),
            ..Cause::new(Kind::Tool, mask::for_record(&label))
        }
    }

    fn snapshot(&mut self, cause: Cause, effort: Effort) -> Result<Taken> {
        let look = self.watcher.look(&self.workspace, effort);
        let taken = self.workspace.snapshot(cause, look)?;
        self.has_step |= taken.step.is_some();
        for (key, alert) in alerts::after(&self.workspace, &taken) {
            if key.is_none_or(|key| self.session().is_first(&key)) {
                self.reply.alerts.push(alert);
            }
        }
        Ok(taken)
    }

    /// Snapshots for whoever was writing, and then gives up on the calls for which `is_over` holds.
    fn close(&mut self, effort: Effort, outcome: Option<Outcome>, is_over: impl Fn(&Cause) -> bool) -> Result<()> {
        let mut cause = self.workspace.activity.suspect();
        if is_over(&cause) {
            cause.outcome = outcome.or(cause.outcome);
        }
        self.snapshot(cause, effort)?;
        self.workspace.activity.abandon(is_over);
        Ok(())
    }

    /// A subagent can outlive the turn that started it, and its calls with it.
    fn close_own(&mut self, effort: Effort, outcome: Option<Outcome>) -> Result<()> {
        let event = self.event;
        self.close(effort, outcome, |cause| {
            cause.session.as_ref() == Some(&event.session) && (cause.subagent == event.subagent || outcome.is_some())
        })
    }

    fn begin(&mut self, call: &Call, pid: Option<u32>) -> Result<()> {
        let cause = self.cause(call);
        // Two sets of hooks can report the same call.
        self.close(Effort::Quick, None, |open| (&open.call, &open.session) == (&cause.call, &cause.session))?;
        self.workspace.activity.begin(cause, pid);
        self.session().last_write = base::now();
        self.reply.alerts.extend(alerts::company(&mut self.workspace.activity, &self.event.session));
        Ok(())
    }

    fn end(&mut self, call: &Call, outcome: Option<Outcome>, has_job: bool) -> Result<()> {
        let cause = Cause { outcome, ..self.cause(call) };
        // With no snapshot from when it began, earlier changes cannot be told from its own.
        let has_no_start = !self.workspace.activity.is_open(&self.event.session, &call.id);
        let mut cause = self.workspace.activity.close(cause);
        cause.shared |= has_no_start;
        let taken = self.snapshot(cause, Effort::Quick)?;
        if has_job && !self.session().jobs.contains(&call.id) {
            self.session().jobs.push(call.id.clone());
        }
        taken.step.map_or(Ok(()), |step| self.warn_of_trespasses(step.step))
    }

    /// A shell command cannot be held to a task's `allowed_files` beforehand.
    fn warn_of_trespasses(&mut self, step: u64) -> Result<()> {
        let Some(task) = Task::of(&self.workspace.project)? else { return Ok(()) };
        let paths = text::some_of(task.trespasses(&self.workspace)?, 20);
        if !paths.is_empty() && self.session().is_first(&paths) {
            self.reply.context.push(format!(
                "snapfork: these files have changed and are outside the task's allowed_files, so `snapfork verify` fails until they are as they were (`snapfork undo {step}` reverses this call): {paths}"
            ));
        }
        Ok(())
    }

    fn note_unfinished(&mut self) {
        let is_own = |call: &&crate::ops::activity::Call| call.cause.session.as_ref() == Some(&self.event.session);
        if let Some(label) = self.workspace.activity.calls.iter().rfind(is_own).map(|call| call.cause.label.clone()) {
            self.session().unfinished = Some(label);
        }
    }

    fn start(&mut self, source: Source, earlier: Option<&Session>) -> Result<()> {
        let event = self.event;
        if source == Source::Compacted {
            self.close(Effort::Quick, None, |_| false)?;
        } else {
            self.note_unfinished();
            self.close(Effort::Full, Some(Outcome::Interrupted), |cause| {
                cause.session.as_ref() == Some(&event.session)
            })?;
            self.session().jobs.clear();
        }
        let how = match source {
            Source::New => "new",
            Source::Resumed => "resumed",
            Source::Cleared => "cleared",
            Source::Compacted => "compacted",
            Source::Forked => "forked",
        };
        if self.was_just_marked(Kind::SessionStart, how) {
            return Ok(());
        }
        self.mark(Kind::SessionStart, how)?;
        let unfinished = self.session().unfinished.take();
        let resumed =
            earlier.filter(|_| source == Source::Resumed).map(|earlier| Session { unfinished, ..earlier.clone() });
        if self.workspace.settings.brief.enabled {
            self.reply.context.push(brief::brief(
                &self.workspace,
                self.workspace.timeline.last_number(),
                resumed.as_ref().map(|session| (event.session.as_str(), session)),
            )?);
        }
        if let Some(fork) = self.workspace.vault.fork(&self.workspace.timeline.worktree)? {
            self.reply.environment =
                crate::fork::commands::environment(&fork, &crate::fork::parent_of(&self.workspace, &fork)?.root);
        }
        Ok(())
    }

    /// Whether a second set of hooks has reported this same event already.
    fn was_just_marked(&self, kind: Kind, label: &str) -> bool {
        self.workspace.head.as_ref().is_some_and(|head| {
            let is_own = head.cause.session.as_ref() == Some(&self.event.session);
            is_own && head.cause.kind == kind && head.cause.label == label && self.began - head.time < 1000
        })
    }

    fn mark(&mut self, kind: Kind, label: &str) -> Result<()> {
        let label = mask::for_record(label);
        if self.was_just_marked(kind, &label) {
            return Ok(());
        }
        let title = self.event.title.as_deref().map(mask::for_record).or(self.session().title.clone());
        self.workspace.mark(Cause { session: Some(self.event.session.clone()), title, ..Cause::new(kind, label) }, 0)
    }

    /// Notes that the session was seen, and passes on what was left for it.
    fn keep_up(&mut self, pid: Option<u32>, earlier: Option<&Session>) -> Result<()> {
        let (event, step) = (self.event, self.workspace.timeline.last_number());
        let is_twice = earlier
            .is_some_and(|earlier| earlier.pid.is_some() && pid.is_some() && earlier.pid != pid && earlier.is_live());
        let session = self.workspace.activity.sessions.entry(event.session.clone()).or_default();
        if is_twice && session.is_first(&format!("twice {pid:?}")) {
            self.reply.alerts.push(alerts::sharing("this session is open twice, and both write"));
        }
        (session.last_seen, session.step, session.pid) = (base::now(), step, pid);
        session.client = self.client.name().into();
        session.ended = matches!(event.what, What::SessionEnd);
        session.title = event.title.as_deref().map(mask::for_record).or(session.title.take());
        self.reply.alerts.append(&mut session.alerts);
        // A client drops context that is too long, and the brief takes most of the room.
        if matches!(event.what, What::SessionStart(_)) && !self.reply.context.is_empty() {
            session.news.drain(..session.news.len().saturating_sub(1));
        }
        if event.takes_context() {
            self.reply.context.append(&mut session.news);
        }
        self.workspace.save_activity()
    }
}
