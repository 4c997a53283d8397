//! The differences between two trees of the vault. Equal subtrees are never read.

use std::{cmp::Ordering, ops::ControlFlow};

use gix::{ObjectId, bstr::BString};
use serde::{Deserialize, Serialize};

use super::{
    objects::Objects,
    tree::{Entry, Flags, Reason},
};
use crate::base::{error::Result, path};

/// One path that differs. A directory comes before what is in it.
#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub path: BString,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    pub added: usize,
    pub modified: usize,
    pub deleted: usize,
}

impl Counts {
    pub fn add(&mut self, status: Option<Status>) {
        match status {
            Some(Status::Added) => self.added += 1,
            Some(Status::Modified) => self.modified += 1,
            Some(Status::Deleted) => self.deleted += 1,
            None => {}
        }
    }

    pub fn of<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Self {
        let mut counts = Counts::default();
        changes.into_iter().for_each(|change| counts.add(change.status()));
        counts
    }

    pub fn total(&self) -> usize {
        self.added + self.modified + self.deleted
    }
}

impl Change {
    fn sides(&self) -> impl Iterator<Item = &Entry> {
        self.old.iter().chain(&self.new)
    }

    /// Why one side is not known, if it is not.
    pub fn gap(&self) -> Option<Reason> {
        self.sides().find_map(Entry::reason)
    }

    pub fn is(&self, flags: Flags) -> bool {
        self.sides().any(|entry| entry.is(flags))
    }

    /// What a user would call it. A directory counts only when its files do not speak for it.
    pub fn status(&self) -> Option<Status> {
        let counts = |entry: &Entry| entry.dir().is_none_or(|id| id.is_empty_tree());
        match (&self.old, &self.new) {
            _ if self.gap().is_some() => None,
            (None, Some(new)) => counts(new).then_some(Status::Added),
            (Some(old), None) => counts(old).then_some(Status::Deleted),
            (Some(old), Some(new)) if counts(old) != counts(new) && old.dir().and(new.dir()).is_none() => {
                Some(if counts(new) { Status::Added } else { Status::Deleted })
            }
            _ => Some(Status::Modified),
        }
    }

    pub fn reversed(self) -> Self {
        Change { path: self.path, old: self.new, new: self.old }
    }
}

/// Pairs up two sequences that are sorted by `key`.
pub fn pair_up<A, B>(
    left: impl IntoIterator<Item = A>,
    right: impl IntoIterator<Item = B>,
    order: impl Fn(&A, &B) -> Ordering,
) -> impl Iterator<Item = (Option<A>, Option<B>)> {
    let (mut left, mut right) = (left.into_iter().peekable(), right.into_iter().peekable());
    std::iter::from_fn(move || {
        let order = match (left.peek(), right.peek()) {
            (None, None) => return None,
            (Some(a), Some(b)) => order(a, b),
            (a, _) => {
                if a.is_some() {
                    Ordering::Less
                } else {
                    Ordering::Greater
                }
            }
        };
        Some((order.is_le().then(|| left.next()).flatten(), order.is_ge().then(|| right.next()).flatten()))
    })
}

impl Objects {
    pub fn diff(&self, old: ObjectId, new: ObjectId) -> Result<Vec<Change>> {
        self.diff_within(old, new, &[])
    }

    /// The changes at or below any of `paths`, and to their parents. No paths means everywhere.
    pub fn diff_within(&self, old: ObjectId, new: ObjectId, paths: &[BString]) -> Result<Vec<Change>> {
        let mut changes = Vec::new();
        self.each_change(old, new, paths, |change| {
            changes.push(change);
            ControlFlow::Continue(())
        })?;
        Ok(changes)
    }

    pub fn each_change(
        &self,
        old: ObjectId,
        new: ObjectId,
        paths: &[BString],
        mut visit: impl FnMut(Change) -> ControlFlow<()>,
    ) -> Result<()> {
        self.walk(b"", [old, new], paths, &mut visit).map(drop)
    }

    fn walk(
        &self,
        dir: &[u8],
        [old, new]: [ObjectId; 2],
        paths: &[BString],
        visit: &mut dyn FnMut(Change) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        if old == new {
            return Ok(ControlFlow::Continue(()));
        }
        let [olds, news] = self.to_compare([old, new])?;
        for (old, new) in pair_up(olds.iter(), news.iter(), |a, b| a.0.cmp(&b.0)).filter(|(old, new)| old != new) {
            let path = path::join(dir, &old.or(new).expect("one side has it").0);
            let is_wanted = |wanted: &BString| path::is_within(&path, wanted) || path::is_within(wanted, &path);
            if !paths.is_empty() && !paths.iter().any(is_wanted) {
                continue;
            }
            let change = Change { path: path.clone(), old: old.map(|(_, old)| *old), new: new.map(|(_, new)| *new) };
            // What lies below a path that was left out is unknown, which is not the same as absent.
            let inside = |side: Option<Entry>| side.and_then(|entry| entry.dir()).unwrap_or(self.hash().empty_tree());
            let below = change.gap().is_none().then(|| [inside(change.old), inside(change.new)]);
            let differs = change.old.zip(change.new).is_none_or(|(old, new)| !old.is_like(&new));
            if differs && visit(change).is_break() {
                return Ok(ControlFlow::Break(()));
            }
            if below.map(|ids| self.walk(&path, ids, paths, visit)).transpose()?.is_some_and(|flow| flow.is_break()) {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
