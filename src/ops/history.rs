//! Reads the timeline for `log` and its kin, newest first and no further than is asked for.

use std::ops::ControlFlow;

use gix::bstr::BString;

use super::Workspace;
use crate::{
    apply::git_target::{describe as in_repo, describe_ref},
    base::{error::Result, path, text},
    vault::{
        diff::Change,
        objects::Objects,
        record::{Kind, Outcome, Record},
        repo_state,
        timeline::Timeline,
        tree::Flags,
    },
};

#[derive(Default)]
pub struct Filter {
    /// A session's id, or the start of it.
    pub session: Option<String>,
    /// Only the steps that changed something at or below one of these.
    pub paths: Vec<BString>,
    /// Only records of these kinds, marks or steps. Empty for every step.
    pub kinds: &'static [Kind],
}

/// A record, and where it is.
pub struct Logged<'a> {
    pub timeline: &'a Timeline,
    pub position: usize,
    pub record: Record,
    /// The result of the step's newest verification.
    pub verified: Option<Outcome>,
}

pub fn short_session(session: &str) -> String {
    text::escape(session.chars().take(8).collect::<String>())
}

pub fn is_of_session(record: &Record, session: &str) -> bool {
    record.cause.session.as_ref().is_some_and(|id| !session.is_empty() && id.starts_with(session))
}

/// What a step was, on one line and safe for a terminal.
pub fn describe(record: &Record) -> String {
    let what = match (record.cause.kind, record.cause.label.as_str()) {
        (Kind::Outside | Kind::Snap, "") if record.follows == 0 => "first snapshot".into(),
        (Kind::Outside, "") => "changes from outside".into(),
        (Kind::Snap, "") => "snapshot".into(),
        (_, label) => text::escape(text::shorten(label, 100)),
    };
    match record.cause.outcome {
        Some(Outcome::Failed) if record.cause.kind.is_rewrite() => what + " (partly done)",
        Some(Outcome::Failed) => what + " (failed)",
        Some(Outcome::Interrupted) => what + " (interrupted)",
        Some(Outcome::Passed) | None => what,
    }
}

/// The trees before and after the step at `at`. After thinning, that is since the last kept step.
fn trees(objects: &Objects, timeline: &Timeline, at: usize) -> Result<[gix::ObjectId; 2]> {
    let before = at.checked_sub(1).map(|at| timeline.record(at, objects)).transpose()?;
    Ok([
        before.map_or(objects.hash().empty_tree(), |before| before.state.files),
        timeline.record(at, objects)?.state.files,
    ])
}

/// The first `limit` paths that the step at `at` changed.
pub fn sample(objects: &Objects, timeline: &Timeline, at: usize, limit: usize) -> Result<Vec<BString>> {
    if limit == 0 {
        return Ok(Vec::new());
    }
    let ([old, new], mut paths) = (trees(objects, timeline, at)?, Vec::new());
    objects.each_change(old, new, &[], |change| {
        paths.extend(change.status().map(|_| change.path));
        if paths.len() < limit { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    Ok(paths)
}

/// Whether the step at `at` changed anything at or below one of `paths`.
pub fn touches(objects: &Objects, timeline: &Timeline, at: usize, paths: &[BString]) -> Result<bool> {
    let ([old, new], mut found) = (trees(objects, timeline, at)?, false);
    objects.each_change(old, new, paths, |change: Change| {
        found = change.gap().is_none() && paths.iter().any(|wanted| path::is_within(&change.path, wanted));
        if found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    })?;
    Ok(found)
}

/// The parts of Git's state that `step` changed, in the user's words.
pub fn git_changes(objects: &Objects, before: &crate::vault::record::State, step: &Record) -> Result<Vec<String>> {
    if !step.git_changed {
        return Ok(Vec::new());
    }
    let (olds, news, mut parts) = (objects.repos(before)?, objects.repos(&step.state)?, Vec::new());
    let dot_git = |repo: &[u8]| text::escape(path::join(repo, b".git"));
    parts.extend(
        olds.iter()
            .filter(|old| repo_state::find(&news, &old.path).is_none())
            .map(|old| dot_git(&old.path) + " deleted"),
    );
    for new in &news {
        let Some(old) = repo_state::find(&olds, &new.path) else {
            parts.push(dot_git(&new.path) + " created");
            continue;
        };
        let shared = step.shared_refs.iter().find(|changes| changes.repo == new.path).cloned().unwrap_or_default();
        let refs = shared
            .refs
            .iter()
            .map(|change| describe_ref(&change.name) + if change.new.is_none() { " deleted" } else { "" });
        let others = [
            (old.head() != new.head(), "HEAD"),
            (old.index.digest != new.index.digest, "the index"),
            (old.own.operation != new.own.operation, "the operation in progress"),
            (!shared.stashed.is_empty() || !shared.dropped.is_empty(), "the stash"),
            (old.shared.objects_lost != new.shared.objects_lost, "the objects"),
        ];
        let others = others.into_iter().filter(|(differs, _)| *differs).map(|(_, what)| what.to_owned());
        parts.extend(refs.chain(others).map(|what| in_repo(&what, &new.path)));
    }
    Ok(parts)
}

impl Workspace<'_> {
    /// Whether any file but an ignored one differs between `step` and the last snapshot.
    pub fn has_changed_since(&self, step: u64) -> Result<bool> {
        let Some((at, now)) = self.timeline.position_of(step).zip(self.head.as_ref()) else { return Ok(true) };
        let changes = self.objects.diff(self.timeline.record(at, &self.objects)?.state.files, now.state.files)?;
        Ok(changes.iter().any(|change| change.status().is_some() && !change.is(Flags::IGNORED)))
    }

    /// The newest verification, whose `follows` is the step it tested, and whether the files are still those.
    pub fn last_verification(&self) -> Result<Option<(Record, bool)>> {
        let Some((at, row)) = self.timeline.rows().rfind(|(_, row)| row.is(Kind::Verify)) else { return Ok(None) };
        Ok(Some((self.timeline.record(at, &self.objects)?, !self.has_changed_since(row.follows)?)))
    }

    /// The timelines of the project's other worktrees.
    pub fn other_timelines(&self) -> Result<Vec<Timeline>> {
        let others = self.vault.worktrees()?.into_iter().filter(|worktree| *worktree != self.timeline.worktree);
        others.map(|worktree| Timeline::open(&self.vault, &worktree, &self.objects)).collect()
    }

    /// The records of this worktree and of `others` that pass `filter`, newest first.
    pub fn log<'a>(&'a self, others: &'a [Timeline], filter: &'a Filter) -> impl Iterator<Item = Result<Logged<'a>>> {
        let rows = |timeline: &'a Timeline| {
            let wanted = timeline.rows().rev().filter(|(_, row)| match filter.kinds {
                [] => row.is_step() || row.is(Kind::Verify),
                kinds => kinds.iter().any(|kind| row.is(*kind)),
            });
            (timeline, wanted.peekable())
        };
        let mut cursors: Vec<_> = [&self.timeline].into_iter().chain(others).map(rows).collect();
        let merged = std::iter::from_fn(move || {
            let keys = cursors
                .iter_mut()
                .enumerate()
                .filter_map(|(at, (_, rows))| rows.peek().map(|(_, row)| ((row.time, row.step), at)));
            let (_, newest) = keys.max()?;
            let (timeline, rows) = &mut cursors[newest];
            Some((*timeline, rows.next()?.0))
        });
        // A verification comes after the step that it tested, and so is met first.
        let mut verdicts = std::collections::HashMap::new();
        let read = move |(timeline, position): (&'a Timeline, usize)| {
            let record = timeline.record(position, &self.objects)?;
            if record.cause.kind == Kind::Verify {
                verdicts.entry(record.follows).or_insert(record.cause.outcome);
            }
            let verified = record.is_step().then(|| verdicts.remove(&record.step)).flatten().flatten();
            let is_wanted = (record.is_step() || !filter.kinds.is_empty())
                && filter.session.as_ref().is_none_or(|session| is_of_session(&record, session))
                && (filter.paths.is_empty() || touches(&self.objects, timeline, position, &filter.paths)?);
            Ok(is_wanted.then_some(Logged { timeline, position, record, verified }))
        };
        merged.map(read).filter_map(Result::transpose)
    }
}
