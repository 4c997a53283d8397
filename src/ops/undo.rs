//! Undo and redo: take out what some steps did, and keep the rest.

use std::collections::HashSet;

use gix::bstr::BString;

use super::{
    Workspace,
    history::{self, describe},
    rewrite::{Rewritten, Wanted},
};
use crate::{
    apply::{
        checkpoint,
        git_target::GitTarget,
        merge::Merge,
        plan::{Kept, Plan, Why},
    },
    base::{
        error::{Error, Result, refuse},
        text,
    },
    capture::sqlite,
    project::refs,
    vault::{
        diff::Status,
        objects::Objects,
        record::{Cause, Kind, Record},
        timeline::{Row, Timeline},
        tree::Flags,
    },
};

pub enum Which<'a> {
    /// The newest step not yet undone.
    Latest,
    Rev(&'a str),
    /// A session's id, or the start of it.
    Session(&'a str),
    Redo,
}

pub struct Undone {
    /// Newest first.
    pub steps: Vec<Record>,
    /// The session's steps that something else may have had a hand in, which stay.
    pub shared: Vec<Record>,
    pub done: Rewritten,
}

/// A step and its position in the timeline.
type Placed = (usize, Record);

/// The steps that are in effect, newest first: neither undone nor redone. Of those that are no undo
/// or redo, only the ones whose row is `wanted` are read.
pub fn in_effect<'a>(
    timeline: &'a Timeline,
    objects: &'a Objects,
    wanted: impl Fn(&Row) -> bool + 'a,
) -> impl Iterator<Item = Result<Placed>> + 'a {
    let mut reversed = HashSet::new();
    let rows = timeline
        .rows()
        .rev()
        .filter(move |(_, row)| row.is_step() && (row.is(Kind::Undo) || row.is(Kind::Redo) || wanted(row)));
    rows.filter_map(move |(at, row)| {
        let step = (!reversed.contains(&row.step)).then(|| timeline.record(at, objects))?;
        if let Ok(step) = &step
            && step.cause.outcome.is_none()
        {
            reversed.extend(step.cause.reverses.iter().copied());
        }
        Some(step.map(|step| (at, step)))
    })
}

fn is_a_target(step: &Record) -> bool {
    !matches!(step.cause.kind, Kind::Undo | Kind::Redo) && !step.empty && step.follows != 0
}

impl Workspace<'_> {
    pub fn undo(&mut self, which: Which, by: Option<String>) -> Result<Undone> {
        // Before the safety snapshot, which would change what `@` means.
        let named = if let Which::Rev(rev) = which { Some(self.named_target(rev)?) } else { None };
        let (mut steps, mut shared) = (Vec::new(), Vec::new());
        let done = self.rewrite(|workspace| {
            let (targets, notes) = match &which {
                Which::Rev(_) => (Vec::from_iter(named.clone()), Vec::new()),
                Which::Latest => workspace.latest_target()?,
                Which::Session(session) => (workspace.session_targets(session, &mut shared)?, Vec::new()),
                Which::Redo => (workspace.redo_targets()?, Vec::new()),
            };
            let mut wanted = workspace.reverse(&targets)?;
            wanted.notes.extend(notes);
            wanted.cause.session.clone_from(&by);
            steps = targets.into_iter().map(|(_, step)| step).collect();
            Ok(wanted)
        })?;
        let mut undone = Undone { steps, shared, done };
        self.drop_false_alarms(&mut undone)?;
        Ok(undone)
    }

    fn targets(&self) -> impl Iterator<Item = Result<Placed>> {
        in_effect(&self.timeline, &self.objects, |_| true)
            .filter(|step| step.as_ref().map_or(true, |(_, step)| is_a_target(step)))
    }

    fn named_target(&self, rev: &str) -> Result<Placed> {
        let rev = self.resolve(rev)?;
        let number = rev.step.step;
        let refusal = match rev.step.cause.kind {
            _ if rev.worktree != self.timeline.worktree => {
                let root =
                    self.sibling(&rev.worktree)?.map(|project| text::path_word(&project.root)).unwrap_or_default();
                refuse(format!("step {number} belongs to another worktree"))
                    .hint(format!("`snapfork -C {root} undo {number}`"))
            }
            Kind::Undo => refuse(format!("step {number} is an undo")).hint("`snapfork redo` reverses the newest undo"),
            Kind::Redo => {
                refuse(format!("step {number} is a redo")).hint("`snapfork undo` takes the redone step out again")
            }
            _ if rev.step.follows == 0 => {
                refuse(format!("step {number} is the first here, so there is nothing before it"))
            }
            _ => return Ok((rev.position, rev.step)),
        };
        Err(refusal.into())
    }

    /// The newest step, unless it may not be the one the user means.
    fn latest_target(&self) -> Result<(Vec<Placed>, Vec<String>)> {
        let (mut outside, mut before) = (Vec::new(), None);
        for step in self.targets().take(200) {
            match step? {
                step if step.1.cause.kind == Kind::Outside => outside.push(step),
                step => {
                    before = Some(step);
                    break;
                }
            }
        }
        let Some(call) = before.clone().filter(|(_, step)| step.cause.kind.is_call()) else {
            let newest = outside.into_iter().chain(before).next();
            return Ok((
                vec![newest.ok_or_else(|| refuse("there is nothing to undo").hint("`snapfork log` lists the steps"))?],
                Vec::new(),
            ));
        };
        let mut notes = Vec::new();
        for (at, step) in &outside {
            if !self.only_touched_ignored(*at, step)? {
                let (agents, yours) = (call.1.step, step.step);
                let files = text::some_of(history::sample(&self.objects, &self.timeline, *at, 4)?, 3);
                return Err(refuse(format!(
                    "step {yours} changed files from outside after step {agents}, so it is not clear which to undo"
                ))
                .hint(format!("`snapfork undo {agents}` undoes {}, and keeps the later changes", describe(&call.1)))
                .hint(format!(
                    "`snapfork undo {yours}` undoes the later changes: {}",
                    if files.is_empty() { "Git state" } else { &files }
                ))
                .into());
            }
            notes.push(format!("step {} only changed ignored files, and is kept", step.step));
        }
        Ok((vec![call], notes))
    }

    /// As a running server does.
    fn only_touched_ignored(&self, at: usize, step: &Record) -> Result<bool> {
        let Some(before) = self.timeline.state_before(at, &self.objects)? else { return Ok(false) };
        let (objects, after) = (&self.objects, step.state.files);
        let changes = objects.diff(before.files, checkpoint::rewind(objects, after, before.files, after)?)?;
        for change in changes.iter().filter(|change| change.status().is_some()) {
            // A journal comes and goes, and counts as ignored if its database does.
            let is_harmless = match sqlite::database_of(&change.path) {
                Some(database) => objects.find(after, database)?.is_some_and(|entry| entry.is(Flags::IGNORED)),
                None => change.is(Flags::IGNORED) && change.status() != Some(Status::Deleted),
            };
            if !is_harmless {
                return Ok(false);
            }
        }
        Ok(!step.git_changed)
    }

    fn session_targets(&self, session: &str, shared: &mut Vec<Record>) -> Result<Vec<Placed>> {
        let mut steps = Vec::new();
        for step in self.targets() {
            steps.extend(Some(step?).filter(|(_, step)| history::is_of_session(step, session)));
        }
        if steps.iter().any(|(_, step)| step.cause.session.as_deref() == Some(session)) {
            steps.retain(|(_, step)| step.cause.session.as_deref() == Some(session));
        }
        let shown = text::escape(session);
        if steps.iter().any(|(_, step)| step.cause.session != steps[0].1.cause.session) {
            return Err(refuse(format!("more than one session begins with `{shown}`"))
                .hint("give more of its id")
                .into());
        }
        *shared = steps.extract_if(.., |(_, step)| step.cause.shared).map(|(_, step)| step).collect();
        match (steps.is_empty(), shared.is_empty()) {
            (true, true) => Err(refuse(format!("session `{shown}` has no step to undo here"))
                .hint("`snapfork log` shows the sessions")
                .into()),
            (true, false) => {
                let numbers = text::some_of(shared.iter().map(|step| step.step.to_string()), 10);
                Err(refuse(format!(
                    "session `{shown}` has only shared steps, in which something else may have written too: {numbers}"
                ))
                .hint("`snapfork show REV` shows one, and `snapfork undo REV` takes it out")
                .into())
            }
            (false, _) => Ok(steps),
        }
    }

    /// The newest undo, with any earlier attempts at the same that were cut short.
    fn redo_targets(&self) -> Result<Vec<Placed>> {
        let mut undos = Vec::<Placed>::new();
        for step in in_effect(&self.timeline, &self.objects, |_| false) {
            match step? {
                (_, step) if step.cause.kind != Kind::Undo => {}
                (_, step)
                    if undos.first().is_some_and(|(_, first)| {
                        first.cause.reverses != step.cause.reverses || step.cause.outcome.is_none()
                    }) =>
                {
                    break;
                }
                step => undos.push(step),
            }
        }
        if undos.is_empty() { Err(refuse("there is nothing to redo").into()) } else { Ok(undos) }
    }

    /// Merges the state before each of `steps` into the present, newest first.
    fn reverse(&self, steps: &[Placed]) -> Result<Wanted> {
        let now = self.head.as_ref().expect("a snapshot was just taken").state;
        let (mut tree, mut git) = (now.files, GitTarget::new(&self.objects, &self.repos()?));
        let (mut kept, mut notes, mut as_of) = (Vec::new(), Vec::new(), i64::MAX);
        for (at, step) in steps {
            let before =
                self.timeline.record(self.timeline.before(*at)?.expect("it is not the first"), &self.objects)?;
            let (base, theirs) = (step.state.files, before.state.files);
            let (objects, labels) = (&self.objects, ["now", "before"]);
            let merge = |ours| Merge { objects, base, ours, theirs, paths: &[], skip_ignored: false, labels }.run();
            let merged = merge(checkpoint::rewind(objects, tree, base, theirs)?)?;
            git.reverse(&before, step)?;
            if !merged.conflicts.is_empty() || !git.conflicts.is_empty() {
                return Err(self.conflict(*at, step, &merged.conflicts, &git.conflicts)?);
            }
            notes.extend(
                self.has_pushed(&before, step)?
                    .then(|| format!("step {} pushed to a remote, which an undo cannot take back", step.step)),
            );
            kept.extend(merged.kept);
            (tree, as_of) = (merged.tree, before.time);
        }
        notes.extend(
            git.busy.iter().map(|branch| format!("{branch} is checked out in another worktree, and was left alone")),
        );
        if git.keeps_setup {
            notes.push("edits to Git's configuration and hooks stay as they are".into());
        }

        let is_redo = steps[0].1.cause.kind == Kind::Undo;
        let named: Vec<_> =
            if is_redo { steps[0].1.cause.reverses.clone() } else { steps.iter().map(|(_, step)| step.step).collect() };
        let (kind, plural) = (if is_redo { Kind::Redo } else { Kind::Undo }, if named.len() == 1 { "" } else { "s" });
        let label = format!("{} step{plural} {}", kind.name(), text::some_of(named.iter().map(u64::to_string), 8));
        let cause = Cause { reverses: steps.iter().map(|(_, step)| step.step).collect(), ..Cause::new(kind, label) };
        let plan = Plan::new(&self.project.root, self.objects.diff(now.files, tree)?, kept, Vec::new());
        Ok(Wanted { cause, plan, repos: Some(git.repos), as_of, notes, insist: true })
    }

    fn has_pushed(&self, before: &Record, step: &Record) -> Result<bool> {
        let label = &step.cause.label;
        if !(step.cause.kind.is_call() && label.contains("git") && label.contains(" push")) {
            return Ok(false);
        }
        let remotes = |record: &Record| -> Result<refs::Refs> {
            let refs = self.objects.repos(&record.state)?.first().map(|repo| self.objects.refs(repo)).transpose()?;
            Ok(refs.into_iter().flatten().filter(|(name, _)| refs::is_remote(name)).collect())
        };
        Ok(label.contains("git push") || remotes(before)? != remotes(step)?)
    }

    fn conflict(&self, at: usize, step: &Record, files: &[BString], git: &[String]) -> Result<Error> {
        let (number, verb) = (step.step, if step.cause.kind == Kind::Undo { "redone" } else { "undone" });
        let mut later = None;
        for found in self.targets().take(500) {
            let (later_at, record) = found?;
            if later_at <= at {
                break;
            }
            let touches =
                |file: &BString| history::touches(&self.objects, &self.timeline, later_at, std::slice::from_ref(file));
            if files.first().map_or(Ok(record.git_changed), touches)? {
                later = Some(record.step);
                break;
            }
        }
        let all = files.iter().map(|file| file.as_slice()).chain(git.iter().map(String::as_bytes));
        let (what, when) = (text::some_of(all, 8), later.map_or("later".into(), |later| format!("in step {later}")));
        let mut refusal = refuse(format!("step {number} cannot be {verb} cleanly: {what} changed again {when}"));
        if let Some(later) = later {
            refusal = refusal.hint(format!("`snapfork undo {later}` first"));
        }
        let from_root = std::env::current_dir().is_ok_and(|dir| dir == self.project.root);
        let word = |file: &BString| {
            if from_root {
                text::word(file)
            } else {
                text::path_word(&crate::base::path::on_disk(&self.project.root, file))
            }
        };
        Ok(match files.len() {
            1..=8 if git.is_empty() => refusal.hint(format!(
                "`snapfork restore {number}~1 -- {}` drops the later edits too",
                files.iter().map(word).collect::<Vec<_>>().join(" ")
            )),
            _ => refusal.hint(format!("`snapfork restore {number}~1 --git` takes everything back to before the step")),
        }
        .into())
    }

    /// A path can be left out only because of the step itself, as when it emptied the index. If the
    /// undo has brought it back into view unchanged, there is nothing to report.
    fn drop_false_alarms(&self, undone: &mut Undone) -> Result<()> {
        let oldest = undone.steps.last().and_then(|step| self.timeline.position_of(step.step));
        let before = oldest.map(|at| self.timeline.state_before(at, &self.objects)).transpose()?.flatten();
        let Some((before, now)) = before.zip(self.head.as_ref()) else { return Ok(()) };
        let is_back = |kept: &Kept| {
            let differences =
                || self.objects.diff_within(now.state.files, before.files, std::slice::from_ref(&kept.path));
            matches!(kept.why, Why::NotSavedNow(_)) && differences().is_ok_and(|changes| changes.is_empty())
        };
        undone.done.kept.retain(|kept| !is_back(kept));
        Ok(())
    }
}
