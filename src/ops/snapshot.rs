//! Takes a snapshot, and decides whether it is a step.

use std::ops::ControlFlow;

use gix::bstr::BString;

use super::{Workspace, ownership::Owned};
use crate::{
    apply::journal::Journal,
    base::{self, error::Result},
    capture::{
        self, Capture, Captured, Effort, Known, News,
        cache::{Head, Update},
        dirty::Dirty,
        sqlite,
    },
    project::{Locker, index::Index},
    vault::{
        budget::Budget,
        compact,
        diff::{Change, Counts},
        record::{Cause, Kind, Outcome, Record, State},
        tree::Reason,
    },
};

/// Where to look for changes, and how hard.
pub struct Look<'a> {
    pub effort: Effort,
    pub dirty: Dirty,
    pub news: Option<News<'a>>,
    pub known: Option<&'a Known>,
    /// Git's index, while the caller is still writing its file.
    pub index: Option<Index>,
    /// Make a step even if nothing has changed.
    pub insist: bool,
    /// Publish the step while it is committed, so that the two wait for the disk together.
    pub publish: bool,
}

impl Look<'_> {
    pub fn everywhere(effort: Effort) -> Self {
        Self::at(Dirty::everything(), effort)
    }

    pub fn at(dirty: Dirty, effort: Effort) -> Self {
        Look { effort, dirty, news: None, known: None, index: None, insist: false, publish: false }
    }

    pub fn insisting(self, insist: bool) -> Self {
        Look { insist, ..self }
    }
}

/// What a snapshot found.
#[derive(Default)]
pub struct Taken {
    /// The step it made, if it made one.
    pub step: Option<Record>,
    /// The state before it.
    pub before: Option<State>,
    /// Paths that are newly left out, and that the user would be sorry to lose.
    pub unprotected: Vec<(BString, Reason)>,
}

/// Whether a user would say that something happened. A build directory that appears is no step,
/// but one that a call deletes is: `undo` must then say so, and not take the step before.
fn is_an_event(change: &Change, kind: Kind) -> bool {
    match (change.old.map(|old| old.reason()), change.new.map(|new| new.reason())) {
        (None | Some(Some(_)), Some(Some(_))) => false,
        (Some(Some(Reason::Regenerable)), None) => kind.is_call() && sqlite::database_of(&change.path).is_none(),
        (Some(Some(reason)), None) => reason.is_a_risk(),
        _ => true,
    }
}

impl Workspace<'_> {
    /// Snapshots the whole worktree, for whoever may have been writing.
    pub fn snapshot_pending(&mut self, effort: Effort) -> Result<Taken> {
        self.snapshot(self.activity.suspect(), Look::everywhere(effort))
    }

    /// Records the worktree as it is now. The result is durable when this returns.
    pub fn snapshot(&mut self, cause: Cause, look: Look) -> Result<Taken> {
        let Some(journal) = Journal::read(&self.project.state_dir()).filter(|_| !self.is_dry_run()) else {
            return self.record(cause, look);
        };
        let interrupted = self.close_journal(journal)?;
        if interrupted.step.is_some() && !look.insist { Ok(interrupted) } else { self.record(cause, look) }
    }

    /// Tidies up after a rewrite that was killed, and records how far it got.
    fn close_journal(&mut self, journal: Journal) -> Result<Taken> {
        journal.tidy(&self.project.root)?;
        for state in self.repos()? {
            let repo = self.git_writer().repo(&state);
            Locker::new(&repo, &self.timeline.worktree).sweep()?;
        }
        let mut taken = Taken::default();
        if journal.after == self.timeline.last_number() {
            taken = self.record(
                Cause { outcome: Some(Outcome::Interrupted), ..journal.cause },
                Look::everywhere(Effort::Full),
            )?;
        }
        if let Some(step) = &taken.step {
            let kind = step.cause.kind.name();
            self.warnings.push(format!(
                "a {kind} was interrupted; what it had done is step {}, and running it again finishes it",
                step.step
            ));
        }
        Journal::remove(&self.project.state_dir())?;
        Ok(taken)
    }

    pub(super) fn record(&mut self, cause: Cause, look: Look) -> Result<Taken> {
        let capture = Capture {
            project: &self.project,
            root: capture::open_root(&self.project)?,
            settings: &self.settings,
            vault: &self.vault,
            objects: &self.objects,
            progress: self.progress,
            clock: self.clock()?,
            effort: look.effort,
            known: look.known,
        };
        let Captured { state, repos, warnings, files, update } =
            capture.run(&self.cache, look.dirty, look.news, look.index)?;
        self.warnings.extend(warnings);
        let mut taken = Taken { before: self.head.as_ref().map(|head| head.state), ..Taken::default() };
        if taken.before == Some(state) && !look.insist {
            self.save_cache(update);
            return Ok(taken);
        }

        let (mut counts, mut is_event) = (Counts::default(), false);
        if let Some(before) = taken.before {
            self.objects.each_change(before.files, state.files, &[], |change| {
                counts.add(change.status());
                is_event |= is_an_event(&change, cause.kind);
                taken.unprotected.extend(change.new.and_then(|new| new.reason()).map(|reason| (change.path, reason)));
                ControlFlow::Continue(())
            })?;
        } else {
            counts.added = files.unwrap_or_default();
            let left_out = self.objects.left_out(state.files)?.into_iter();
            taken.unprotected.extend(left_out.filter_map(|(path, entry)| Some((path, entry.reason()?))));
        }
        taken.unprotected.retain(|(_, reason)| reason.is_a_risk());
        let owned = match &self.head {
            Some(head) if head.state.git != state.git => self.owned_changes(&repos, head.time)?,
            _ => Owned::default(),
        };
        is_event |= owned.any || self.head.is_none();
        let record = if is_event || look.insist {
            let is_trusted = || self.project.repo().is_some_and(|repo| repo.is_trusted().unwrap_or(false));
            let is_whole = repos.first().is_some_and(|repo| !repo.shared.objects_lost);
            let published = self.settings.publish && state.public.is_some() && is_whole && is_trusted();
            Record {
                counts,
                shared_refs: owned.shared,
                git_changed: owned.any,
                empty: !is_event,
                published,
                ..self.new_record(cause, state)
            }
        } else {
            self.new_record(Cause::new(Kind::Quiet, ""), state)
        };
        taken.step = Some(self.append(record, Some(update), look.publish)?).filter(Record::is_step);
        Ok(taken)
    }

    fn new_record(&self, cause: Cause, state: State) -> Record {
        let step = self.timeline.last_number();
        // The table is searched by time, so time must not run backwards in it.
        let time = base::now().max(self.head.as_ref().map_or(0, |head| head.time));
        let follows = if cause.kind.is_step() { step } else { 0 };
        Record {
            step,
            follows,
            time,
            cause,
            state,
            counts: Counts::default(),
            shared_refs: Vec::new(),
            git_changed: false,
            empty: false,
            published: false,
        }
    }

    /// Notes an event that changes no file. `about` is the step that it concerns, if any.
    pub fn mark(&mut self, cause: Cause, about: u64) -> Result<()> {
        let Some(head) = &self.head else { return Ok(()) };
        self.append(Record { follows: about, ..self.new_record(cause, head.state) }, self.cache.amend(), false)
            .map(drop)
    }

    fn append(&mut self, mut record: Record, update: Option<Update>, publish: bool) -> Result<Record> {
        let mut counter = None;
        if record.is_step() && self.is_dry_run() {
            record.step = self.vault.peek_number(&self.objects)?.max(record.follows + 1);
        } else if record.is_step() {
            (record.step, counter) = self.vault.take_number(&self.objects, record.follows)?;
        }
        self.timeline.push(&record, &self.objects)?;
        // So that it need not be linked when it turns up in the project.
        record
            .public_commit()
            .map(|(id, bytes)| self.objects.put_hashed(id, gix::objs::Kind::Commit, &bytes))
            .transpose()?;
        if !self.is_dry_run() {
            let is_large = self.objects.pending_bytes() > Budget::of(&self.settings.retention).large_step();
            self.commit(counter.as_ref(), publish && record.is_step())?;
            let is_due = self.vault.maintenance_due().unwrap_or(i64::MAX) < record.time;
            self.wants_maintenance |= is_large || is_due || self.timeline.len().is_multiple_of(compact::EVERY);
        }
        self.head = Some(record.clone());
        update.into_iter().for_each(|update| self.save_cache(update));
        Ok(record)
    }

    /// A cache that cannot be written costs the next step time, and nothing else.
    fn save_cache(&mut self, mut update: Update) {
        update.memo.head =
            self.timeline.last().zip(self.head.clone()).map(|(row, record)| Head { commit: row.commit(), record });
        if !self.is_dry_run() && !update.is_empty() {
            let _ = self.cache.apply(update);
            self.cache.expect(self.head.as_ref().map(|head| head.state));
        }
    }
}
