//! Changes the user's files: a safety snapshot, a plan, a check that all it overwrites is saved,
//! the change itself, and a step that records it.

use super::{Workspace, lockfiles, snapshot::Look};
use crate::{
    apply::{
        files,
        git::{self, Action, GitWriter},
        journal::Journal,
        object_files::Spoiled,
        plan::{Kept, Plan, Why},
        write::Writer,
    },
    base::{
        error::{Result, refuse},
        path, text,
    },
    capture::{
        Effort, Known,
        dirty::{Dirty, Doubt},
        stamps::Stamps,
    },
    vault::{
        diff::Change,
        record::{Cause, Kind, Outcome, Record},
        repo_state::RepoState,
    },
};

const ATTEMPTS: usize = 3;

/// What an operation wants, given the worktree as it is.
pub struct Wanted {
    pub cause: Cause,
    pub plan: Plan,
    /// The repositories as they should be, unless they are to stay as they are.
    pub repos: Option<Vec<RepoState>>,
    /// When that state of the repositories was seen.
    pub as_of: i64,
    pub notes: Vec<String>,
    /// Record a step even if nothing needs changing.
    pub insist: bool,
}

impl Wanted {
    pub fn new(cause: Cause, plan: Plan) -> Self {
        Wanted { cause, plan, repos: None, as_of: i64::MAX, notes: Vec::new(), insist: false }
    }
}

pub struct Rewritten {
    /// The step that holds everything as it was.
    pub saved_as: u64,
    /// The step that records the change. `None` in a dry run, or if nothing changed.
    pub step: Option<Record>,
    pub changes: Vec<Change>,
    /// The parts of Git's state that changed.
    pub git: Vec<String>,
    pub kept: Vec<Kept>,
    pub notes: Vec<String>,
}

impl Rewritten {
    /// Whether all that was asked for was done.
    pub fn is_complete(&self) -> bool {
        !self.kept.iter().any(|kept| kept.why.is_a_shortfall())
    }
}

impl Workspace<'_> {
    pub fn git_writer(&self) -> GitWriter<'_> {
        GitWriter {
            vault: &self.vault,
            objects: &self.objects,
            root: &self.project.root,
            worktree: &self.timeline.worktree,
        }
    }

    /// `decide` sees the workspace just after the safety snapshot. It may be called again, if a
    /// file turns out to have changed since.
    pub fn rewrite(&mut self, mut decide: impl FnMut(&Workspace) -> Result<Wanted>) -> Result<Rewritten> {
        let (mut look, mut unsteady) = (Look::everywhere(Effort::Thorough), Vec::new());
        for _ in 0..ATTEMPTS {
            self.snapshot(self.activity.suspect(), look)?;
            let wanted = decide(self)?;
            match files::verify(&self.project.root, &wanted.plan)? {
                Ok(verified) => return self.carry_out(wanted, verified),
                Err(paths) => unsteady = paths,
            }
            look = Look::everywhere(Effort::Full);
            unsteady.iter().for_each(|path| look.dirty.add(path, Doubt::Content));
        }
        Err(refuse(format!("{} kept changing, so it cannot be replaced safely", text::some_of(&unsteady, 5)))
            .hint("stop whatever is writing there, and try again")
            .into())
    }

    fn carry_out(&mut self, wanted: Wanted, verified: files::Verified) -> Result<Rewritten> {
        let Wanted { mut cause, mut plan, repos, as_of, mut notes, insist } = wanted;
        let mut spoiled = Vec::new();
        for state in repos.iter().flatten().filter(|_| cause.kind == Kind::Undo) {
            spoiled.extend(self.git_writer().spoiled(state, as_of)?);
        }
        let mut actions =
            repos.map(|targets| git::plan(&self.objects, &self.repos()?, &targets)).transpose()?.unwrap_or_default();
        // What was merged in memory may have to be given to the repository.
        if !actions.is_empty() && !self.is_dry_run() {
            self.objects.install(self.objects.seal()?)?;
        }
        for action in &mut actions {
            self.freshen(action, as_of)?;
            self.git_writer().check(action)?;
        }
        notes.extend(lockfiles::advice(
            plan.changes.iter().filter(|change| change.new.is_some()).map(|change| &change.path),
        ));
        let (saved_as, kept) = (self.timeline.last_number(), std::mem::take(&mut plan.kept));
        let mut git: Vec<_> = actions.iter().flat_map(Action::describe).collect();
        if !spoiled.is_empty() {
            git.push("Git's damaged object files".into());
        }
        let mut done = Rewritten { saved_as, step: None, changes: Vec::new(), git, kept, notes };
        if self.is_dry_run() {
            let mut contents = plan.changes.iter().filter_map(|change| change.new?.content());
            contents.try_for_each(|content| {
                self.objects.blobs(&content)?.iter().try_for_each(|blob| self.objects.require(blob))
            })?;
        } else if insist || !plan.changes.is_empty() || !actions.is_empty() {
            self.replace_spoiled(&spoiled)?;
            let (failed, known) = self.apply(&cause, &plan, verified, &actions)?;
            plan.changes.retain(|change| !failed.iter().any(|kept| path::is_within(&change.path, &kept.path)));
            let mut dirty = Dirty::default();
            for change in &plan.changes {
                dirty.add(&change.path, Doubt::Tree);
            }
            failed
                .iter()
                .map(|kept| &kept.path)
                .chain(plan.stale_indexes())
                .for_each(|path| dirty.add(path, Doubt::Tree));
            actions.iter().for_each(|action| dirty.add(&path::join(&action.state().path, b".git"), Doubt::Tree));
            done.kept.extend(failed);
            // Unfinished work stays to be done: the next `undo` must not go on to the step before.
            let may_yet_work = |kept: &Kept| matches!(kept.why, Why::DatabaseInUse | Why::Failed(_));
            cause.outcome = done.kept.iter().any(may_yet_work).then_some(Outcome::Failed);
            done.step = self
                .record(cause, Look { known: Some(&known), insist, publish: true, ..Look::at(dirty, Effort::Full) })?
                .step;
            Journal::remove(&self.project.state_dir())?;
        }
        done.changes = plan.changes;
        self.announce(&done)?;
        if done.step.is_none() {
            self.publish();
        }
        Ok(done)
    }

    fn replace_spoiled(&self, spoiled: &[Spoiled]) -> Result<()> {
        for spoiled in spoiled {
            self.git_writer().replace_spoiled(spoiled)?;
            // The vault does not hold the commits that were published.
            self.with_publisher(|publisher| publisher.trim(|_| true))?;
        }
        Ok(())
    }

    /// Returns what could not be done after all, and the files that need no reading. An error
    /// means that nothing was changed.
    fn apply(
        &self,
        cause: &Cause,
        plan: &Plan,
        verified: files::Verified,
        actions: &[Action],
    ) -> Result<(Vec<Kept>, Known)> {
        let (root, state_dir) = (&self.project.root, self.project.state_dir());
        let mut journal = Journal::new(cause.clone(), self.timeline.last_number(), actions);
        let writer = Writer::new(&self.objects, self.progress);
        let mut staged = files::stage(root, plan, verified, &writer, (&mut journal, &state_dir)).inspect_err(|_| {
            self.progress.finish();
            let _ = journal.tidy(root).and_then(|()| Journal::remove(&state_dir));
        })?;

        let mut failed = Vec::new();
        let mut run = |actions: &[Action], known: Stamps| {
            for action in actions {
                if let Err(error) = self.git_writer().apply(action, known).and_then(|()| self.reconnect(action)) {
                    failed.push(Kept {
                        path: path::join(&action.state().path, b".git"),
                        why: Why::Failed(format!("{error:#}")),
                    });
                }
            }
        };
        // A directory can only go once its repository has, and a repository needs its directory.
        let (removals, others) =
            actions.split_at(actions.partition_point(|action| matches!(action, Action::Remove(_))));
        run(removals, Stamps::default());
        let unwritten = staged.commit(&mut journal)?;
        run(others, Stamps { cache: Some(&self.cache), written: Some(&staged.written) });
        failed.extend(unwritten);
        Ok((failed, staged.written))
    }

    /// Has each session's next hook tell its agent what changed under it.
    fn announce(&mut self, done: &Rewritten) -> Result<()> {
        let Some(step) = done.step.as_ref().filter(|step| !step.empty && !self.activity.sessions.is_empty()) else {
            return Ok(());
        };
        let files = done.changes.iter().filter(|change| change.status().is_some()).map(|change| change.path.as_slice());
        let what = text::some_of(files.chain(done.git.iter().map(String::as_bytes)), 30);
        self.activity.tell_all(&format!(
            "snapfork changed this working tree (step {}: {}). These differ from what you last saw, so read them again before relying on them: {}",
            step.step,
            step.cause.label,
            text::shorten(&what, 1200)
        ));
        self.save_activity()
    }
}
