//! What happened in a worktree while a session was away.

use std::collections::BTreeSet;

use gix::ObjectId;

use super::{Brief, files, line};
use crate::{
    base::{error::Result, text},
    ops::{activity::Session, history},
    vault::diff::Counts,
};

/// How far back steps and commits are read.
const MAX_READ: usize = 200;

impl Brief<'_> {
    /// `session` is the one called `id`, as it was last seen.
    pub(super) fn since(&self, id: &str, session: &Session) -> Result<Vec<String>> {
        let unfinished =
            |call: &String| format!("This call began and never finished, so check what it did: {}", line(call, 200));
        let mut lines = Vec::from_iter(session.unfinished.as_ref().map(unfinished));
        lines.extend(self.changes(id, session.step)?);
        if lines.is_empty() {
            lines.push("Nothing has changed.".into());
        }
        Ok(lines)
    }

    fn changes(&self, id: &str, seen: u64) -> Result<Vec<String>> {
        let (timeline, objects) = (&self.workspace.timeline, &self.workspace.objects);
        let later = timeline.count_while(|row| row.step <= seen);
        if later == timeline.len() {
            return Ok(Vec::new());
        }
        // The last kept record by then, should the very one have been thinned.
        let Some(at) = later.checked_sub(1) else {
            return Ok(vec!["The steps of that time are no longer kept, so any file may have changed.".into()]);
        };
        let (then, mut lines) = (timeline.record(at, objects)?.state, Vec::new());
        if let Some((was, is)) = self.branch(&then)?.zip(self.branch(&self.now)?).filter(|(was, is)| was != is) {
            lines.push(format!("Branch: was {was}, is {is}"));
        }
        let changes = objects.diff(then.files, self.now.files)?;
        if Counts::of(&changes).total() > 0 {
            lines.push(format!("Files: {}", files(&changes, 12)));
        }
        lines.extend(self.commits(then.head));
        if !lines.is_empty() {
            lines.push(format!("By: {}", text::some_of(self.authors(id, later)?, 6)));
        }
        Ok(lines)
    }

    /// Who made the steps from the position `from` on.
    fn authors(&self, id: &str, from: usize) -> Result<BTreeSet<String>> {
        let timeline = &self.workspace.timeline;
        let mut authors = BTreeSet::new();
        for (at, _) in timeline.rows_in(from..timeline.len()).rev().filter(|(_, row)| row.is_step()).take(MAX_READ) {
            let cause = timeline.record(at, &self.workspace.objects)?.cause;
            authors.insert(match cause.session.as_deref() {
                _ if cause.kind.is_rewrite() => format!("snapfork {}", cause.kind.name()),
                Some(session) if session == id => "this session's last call".into(),
                Some(session) => format!("session {}", history::short_session(session)),
                None => "the user or a program outside any session".into(),
            });
        }
        Ok(authors)
    }

    fn commits(&self, then: Option<ObjectId>) -> Option<String> {
        let (mut new, mut next) = (Vec::new(), self.now.head);
        while next != then && new.len() < MAX_READ {
            let Some(commit) = next.and_then(|id| self.commit(id)) else { break };
            new.push(format!("{} ({})", commit.summary, commit.author));
            next = commit.parent;
        }
        let newest = new.first()?;
        Some(match then.filter(|_| next != then).and_then(|then| self.commit(then)) {
            Some(was) => format!("HEAD: moved from {} to {newest}", was.summary),
            None => format!("New commits: {}", text::some_of(&new, 5)),
        })
    }
}
