//! Which steps are kept: all recent ones, then the ones at prompts, and pinned ones whatever their age.

use std::collections::{BTreeMap, HashSet};

use super::{
    forks::{Fork, Phase},
    names::Names,
    record::{Kind, Outcome, Record},
};
use crate::{base::DAY, project::settings::Retention};

/// How long the state before a restore, a drop or a mass deletion stays pinned.
pub const SAFETY_DAYS: i64 = 7;
/// A step that deletes this many files is a mass deletion.
pub const MASS_DELETION: usize = 10;
const PINNED_NOTES: usize = 5;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Keep {
    /// While the budget allows.
    Wanted,
    Pinned,
}

pub struct Policy<'a> {
    pub retention: &'a Retention,
    pub names: &'a Names,
    pub forks: &'a [Fork],
    pub now: i64,
    /// The project is gone, so of the older steps only the pins stay.
    pub has_vanished: bool,
}

impl Policy<'_> {
    /// The steps of one worktree to keep, by number. A mark goes with the step before it.
    pub fn select(&self, worktree: &str, records: &[Record]) -> BTreeMap<u64, Keep> {
        let is_within = |record: &Record, millis: i128| i128::from(self.now - record.time) <= millis;
        let is_dropped = self.forks.iter().any(|fork| fork.worktree == worktree && fork.phase == Phase::Dropped);
        let is_live =
            |worktree: &str| self.forks.iter().any(|fork| fork.worktree == worktree && fork.phase != Phase::Dropped);
        let bases = self.forks.iter().filter(|fork| is_live(&fork.worktree)).map(|fork| fork.step);
        let asked: HashSet<u64> = self.names.values().copied().chain(bases).collect();

        let mut keep = BTreeMap::new();
        let mut raise = |step: u64, to: Keep| keep.extend([(step, keep.get(&step).copied().unwrap_or(to).max(to))]);
        let (mut seen, mut notes, mut later) = (HashSet::new(), 0, None::<&Record>);
        for record in records.iter().rev() {
            let (cause, is_safety) = (&record.cause, is_within(record, (SAFETY_DAYS * DAY).into()));
            let mut is_newest = |what: &str| !is_dropped && seen.insert(what.to_owned());
            let is_pinned = is_newest("record")
                || asked.contains(&record.step)
                || match cause.kind {
                    Kind::Fork => is_live(worktree),
                    Kind::Drop => is_safety,
                    Kind::Snap if !cause.label.is_empty() => {
                        notes += 1;
                        notes <= PINNED_NOTES && is_within(record, self.retention.prompts.as_millis())
                    }
                    // Later merges start from it, and it may yet be undone.
                    _ => cause.merged.as_ref().is_some_and(|merged| is_live(&merged.fork)),
                };
            let is_boundary = matches!(cause.kind, Kind::Prompt | Kind::Snap | Kind::Drop);
            let is_recent = is_within(record, self.retention.every_step.as_millis());
            if is_pinned {
                raise(record.step, Keep::Pinned);
            } else if is_recent
                || !self.has_vanished && is_boundary && is_within(record, self.retention.prompts.as_millis())
            {
                raise(record.step, Keep::Wanted);
            }
            if cause.kind == Kind::Verify && cause.outcome == Some(Outcome::Passed) && is_newest("green") {
                raise(record.follows, Keep::Pinned);
                raise(record.step, Keep::Pinned);
            }
            // A task's changes are judged from the step that it was set on.
            if cause.kind == Kind::Goal && is_newest("goal") && record.follows != 0 {
                raise(record.follows, Keep::Pinned);
                raise(record.step, Keep::Pinned);
            }
            let loses_repo = |later: &Record| record.state.public.is_some() && later.state.public.is_none();
            let is_drastic = |later: &&Record| {
                later.cause.kind.is_rewrite() || later.counts.deleted >= MASS_DELETION || loses_repo(later)
            };
            if later.filter(is_drastic).is_some_and(|later| is_within(later, (SAFETY_DAYS * DAY).into())) {
                raise(record.step, Keep::Pinned);
            }
            // The oldest recent step can only be undone if the state before it is there.
            if later.is_some_and(|later| is_within(later, self.retention.every_step.as_millis())) {
                raise(record.step, Keep::Wanted);
            }
            later = record.is_step().then_some(record);
        }
        let known: HashSet<u64> = records.iter().map(|record| record.step).collect();
        keep.retain(|step, _| known.contains(step));
        // An undo stays with what it undid, or that would count as in effect again.
        for record in records {
            if let Some(need) = record.cause.reverses.iter().filter_map(|step| keep.get(step).copied()).max() {
                keep.entry(record.step).and_modify(|now| *now = need.max(*now)).or_insert(need);
            }
        }
        keep
    }
}
