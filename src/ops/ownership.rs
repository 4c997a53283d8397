//! Which changes to Git state are a worktree's own. A fork's commit makes no step in its parent.

use gix::bstr::ByteSlice;

use super::Workspace;
use crate::{
    apply::{git_setup::Setup, git_target::orphans},
    base::error::Result,
    project::refs::{self, LogEntry, Target},
    vault::{
        record::{RefChange, SharedChanges},
        repo_state::{self, RepoState},
        timeline::Timeline,
    },
};

#[derive(Default)]
pub(super) struct Owned {
    pub any: bool,
    pub shared: Vec<SharedChanges>,
}

/// The branch that a stash was made on, from Git's `WIP on main: ...` or `On main: ...`.
fn branch_of(stash: &LogEntry) -> Vec<u8> {
    let start = stash.message.split_str(":").next().unwrap_or_default();
    [b"refs/heads/", start.rsplit_str(" ").next().unwrap_or_default()].concat()
}

impl Workspace<'_> {
    pub(super) fn owned_changes(&self, news: &[RepoState], since: i64) -> Result<Owned> {
        let olds = self.repos()?;
        let mut owned = Owned {
            any: !olds.iter().map(|repo| &repo.path).eq(news.iter().map(|repo| &repo.path)),
            shared: Vec::new(),
        };
        for (old, new) in news.iter().filter_map(|new| Some((repo_state::find(&olds, &new.path)?, new))) {
            let mut is_changed = old.own != new.own || old.index.digest != new.index.digest;
            is_changed |= new.shared.objects_lost != old.shared.objects_lost;
            if old.setup.files != new.setup.files {
                is_changed |= old.shared.birth != new.shared.birth || self.has_lost_setup(old, new, since)?;
            }
            is_changed |= !orphans(old, new).is_empty();
            if (old.shared.refs, old.shared.stashes) != (new.shared.refs, new.shared.stashes) {
                let mut changes = self.shared_changes(old, new, since)?;
                // A fetch is no step. Remote branches come back only with something else that was lost.
                let is_owned = is_changed || changes.refs.iter().any(|change| !refs::is_remote(&change.name));
                changes.refs.retain(|change| !refs::is_remote(&change.name) || is_owned && change.new.is_none());
                is_changed |= !changes.is_empty();
                owned.shared.extend((!changes.is_empty()).then_some(changes));
            }
            owned.any |= is_changed;
        }
        Ok(owned)
    }

    /// Unless another worktree has recorded that loss as its own.
    fn has_lost_setup(&self, old: &RepoState, new: &RepoState, since: i64) -> Result<bool> {
        let seen = self.newer_view(old, since)?;
        Ok(Setup::of(&self.objects, seen.as_ref().unwrap_or(old))?.has_more_than(&Setup::of(&self.objects, new)?))
    }

    fn shared_changes(&self, old: &RepoState, new: &RepoState, since: i64) -> Result<SharedChanges> {
        // What another worktree has recorded since is that worktree's doing, or was before ours.
        let seen = self.newer_view(old, since)?;
        let seen = seen.as_ref().unwrap_or(old);
        let is_here = |name: &[u8]| [old, new].iter().any(|repo| repo.branch().is_some_and(|branch| branch == name));
        let is_anothers = |change: &RefChange| {
            new.is_busy_elsewhere(&change.name) || seen.is_busy_elsewhere(&change.name) && change.new.is_some()
        };
        let mut changes = self.objects.ref_changes(old, new)?;
        if !std::ptr::eq(seen, old) {
            changes.retain(|change| is_here(&change.name));
            changes.extend(self.objects.ref_changes(seen, new)?.into_iter().filter(|change| !is_here(&change.name)));
        }
        let forks = if changes.iter().any(|change| change.new.is_none()) { self.vault.forks()? } else { Vec::new() };
        let went_with_its_fork = |change: &RefChange| {
            let fork = forks.iter().rfind(|fork| fork.branch_ref().is_some_and(|branch| change.name == branch));
            change.new.is_none()
                && fork.and_then(|fork| fork.deleted_tip).is_some_and(|tip| change.old == Some(Target::Id(tip)))
        };
        changes.retain(|change| is_here(&change.name) || !(is_anothers(change) || went_with_its_fork(change)));

        let [olds, seens, news] = [self.objects.stashes(old)?, self.objects.stashes(seen)?, self.objects.stashes(new)?];
        let is_made_here = |stash: &&LogEntry| match branch_of(stash) {
            _ if olds.iter().chain(&seens).any(|known| known.id == stash.id) && !is_here(&branch_of(stash)) => false,
            branch => !olds.iter().any(|known| known.id == stash.id) && !new.is_busy_elsewhere(&branch),
        };
        let stashed = news.iter().filter(is_made_here).cloned().collect();
        // An entry that lost its message, when the log expired, counts as dropped too.
        let is_dropped = |stash: &&LogEntry| {
            !news.iter().any(|kept| kept.id == stash.id && kept.message.len() >= stash.message.len())
        };
        Ok(SharedChanges {
            repo: new.path.clone(),
            refs: changes,
            stashed,
            dropped: seens.iter().filter(is_dropped).cloned().collect(),
        })
    }

    /// The same repository as some other worktree last saw it, if that was after `since`.
    pub(super) fn newer_view(&self, repo: &RepoState, since: i64) -> Result<Option<RepoState>> {
        let mut newest = None::<(i64, RepoState)>;
        for worktree in self
            .vault
            .worktrees()?
            .iter()
            .filter(|worktree| repo.path.is_empty() && **worktree != self.timeline.worktree)
        {
            let timeline = Timeline::open(&self.vault, worktree, &self.objects)?;
            let after = newest.as_ref().map_or(since, |(time, _)| *time);
            // A mark repeats the state before it, so its time says nothing of when that was seen.
            let Some((at, row)) =
                timeline.rows().rev().take_while(|(_, row)| row.time > after).find(|(_, row)| row.is_observation())
            else {
                continue;
            };
            let theirs = self.objects.repos(&timeline.record(at, &self.objects)?.state)?.into_iter().next();
            newest = theirs
                .filter(|theirs| theirs.path.is_empty() && theirs.shared.birth == repo.shared.birth)
                .map(|theirs| (row.time, theirs))
                .or(newest);
        }
        // Their siblings are not ours.
        Ok(newest.map(|(_, mut theirs)| {
            theirs.shared.siblings.retain(|sibling| sibling.path != self.project.root);
            theirs
        }))
    }
}
