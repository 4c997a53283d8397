//! The Git state that an undo or a restore aims for, worked out from states alone.

use std::collections::BTreeSet;

use gix::bstr::{BString, ByteSlice};

use super::{git_index, git_setup::Setup, merge::pick};
use crate::{
    base::{error::Result, path, text},
    project::{
        refs::{self, LogEntry, Refs},
        repo::{Repo, Sibling},
    },
    vault::{
        objects::Objects,
        record::{Record, RefChange},
        repo_state::{self, GitFiles, IndexState, RepoState},
    },
};

/// The repositories as they should be, and what stands in the way.
pub struct GitTarget<'a> {
    objects: &'a Objects,
    pub repos: Vec<RepoState>,
    /// Things that were changed again later.
    pub conflicts: Vec<String>,
    /// Branches that another worktree has checked out, which stay as they are.
    pub busy: Vec<String>,
    /// Whether a reversed step edited configuration or hooks, and those edits stay.
    pub keeps_setup: bool,
}

/// `the index`, or `the index of vendor/lib`.
pub fn describe(what: &str, repo: &[u8]) -> String {
    if repo.is_empty() { what.to_owned() } else { format!("{what} of {}", text::escape(repo)) }
}

pub fn describe_ref(name: &[u8]) -> String {
    let kind = [("refs/heads/", "branch "), ("refs/tags/", "tag ")]
        .into_iter()
        .find(|(prefix, _)| name.starts_with(prefix.as_bytes()));
    format!("{}{}", kind.map_or("", |(_, kind)| kind), text::escape(refs::short_name(name)))
}

/// Whether nothing that a step owns differs between the two.
fn is_same(a: &RepoState, b: &RepoState) -> bool {
    a.own == b.own
        && a.index.digest == b.index.digest
        && (a.shared.refs, a.shared.stashes) == (b.shared.refs, b.shared.stashes)
}

/// Whether `new` is another repository, made in the place of `old`.
fn is_replacement(old: &RepoState, new: &RepoState, has_old_history: impl FnOnce() -> bool) -> bool {
    let has_other_format = (old.setup.sha256, old.setup.reftable) != (new.setup.sha256, new.setup.reftable);
    old.shared.birth != new.shared.birth && !old.is_linked() && (has_other_format || !has_old_history())
}

/// Whether the worktree is still there, and its repository no longer knows it.
pub fn is_orphan(worktree: &std::path::Path) -> bool {
    let is_linked = |repo: &Repo| repo.git_dir.parent().is_some_and(|dir| dir.ends_with("worktrees"));
    Repo::locate(worktree).is_some_and(|repo| is_linked(&repo) && !repo.is_whole())
}

/// The worktrees that `was` had and that `now` has forgotten, though they exist.
pub fn orphans<'r>(was: &'r RepoState, now: &RepoState) -> Vec<&'r Sibling> {
    let is_lost = |sibling: &&Sibling| !now.shared.siblings.iter().any(|known| known.path == sibling.path);
    was.shared.siblings.iter().filter(is_lost).filter(|sibling| is_orphan(&sibling.path)).collect()
}

/// Git cannot have both `a` and `a/b`.
fn is_in_the_way(refs: &Refs, name: &[u8]) -> bool {
    let dir = BString::from([name, b"/"].concat());
    name.find_iter("/").any(|end| refs.contains_key(name[..end].as_bstr()))
        || refs.range(dir.clone()..).next().is_some_and(|(next, _)| next.starts_with(&dir))
}

/// Whether `now` is on the way from one to the other, as an interrupted undo leaves it.
fn is_between(now: &GitFiles, ends: [&GitFiles; 2]) -> bool {
    let names = now.keys().chain(ends[0].keys().filter(|name| ends[1].contains_key(*name)));
    names.into_iter().all(|name| ends.iter().any(|end| end.get(name) == now.get(name)))
}

impl<'a> GitTarget<'a> {
    pub fn new(objects: &'a Objects, now: &[RepoState]) -> Self {
        GitTarget { objects, repos: now.to_vec(), conflicts: Vec::new(), busy: Vec::new(), keeps_setup: false }
    }

    pub fn set(&mut self, path: &[u8], state: Option<RepoState>) {
        self.repos.retain(|repo| repo.path != path);
        self.repos.extend(state);
        self.repos.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// Takes out what `step` did. `before` is the record that precedes it.
    pub fn reverse(&mut self, before: &Record, step: &Record) -> Result<()> {
        // An undo that only gave something back, such as a remote, owns no change.
        if !step.git_changed && !step.cause.kind.is_rewrite() {
            return Ok(());
        }
        let (befores, afters) = (self.objects.repos(&before.state)?, self.objects.repos(&step.state)?);
        for path in befores.iter().chain(&afters).map(|repo| &repo.path).collect::<BTreeSet<_>>() {
            let (was, became) = (repo_state::find(&befores, path), repo_state::find(&afters, path));
            let now = repo_state::find(&self.repos, path).cloned();
            let is_replaced = |was: &RepoState, became: &RepoState| {
                is_replacement(was, became, || {
                    was.setup.files == became.setup.files && was.shared.head == became.shared.head
                })
            };
            match (was, became, now) {
                (Some(was), Some(became), Some(now)) if !is_replaced(was, became) => {
                    let target = self.reverse_within(was, became, now, step)?;
                    self.set(path, Some(target));
                }
                (Some(was), Some(became), None) if is_same(was, became) => {}
                (None, Some(became), Some(_)) if !self.is_made_by_step(became, &befores, before)? => {}
                (_, Some(became), Some(now)) if is_same(became, &now) => self.set(path, was.cloned()),
                // A rebuild that was interrupted, or one that has been done.
                (Some(was), _, Some(now)) if was.shared.birth == now.shared.birth || is_same(was, &now) => {
                    self.restore_within(was, now)?
                }
                (Some(was), _, None)
                    if self.objects.find(step.state.files, path)?.is_none_or(|dir| dir.reason().is_none()) =>
                {
                    self.set(path, Some(was.clone()));
                }
                (.., None) => {}
                _ => self.conflicts.push(describe("the repository", path)),
            }
        }
        Ok(())
    }

    /// A repository also shows up when it is repaired, or its directory stops being left out.
    fn is_made_by_step(&self, repo: &RepoState, befores: &[RepoState], before: &Record) -> Result<bool> {
        let place = self.objects.find(before.state.files, &repo.path)?;
        let is_young = repo.shared.birth / 1_000_000 + 50 > before.time as u64;
        let has_moved = befores.iter().any(|other| other.shared.birth == repo.shared.birth);
        // A submodule is checked out into an empty directory, from a Git directory of any age.
        let is_checked_out = place.and_then(|place| place.dir()).is_some_and(|dir| dir.is_empty_tree())
            && !repo.setup.git_dir.ends_with(".git")
            && !repo.path.is_empty();
        let is_own_link = repo.is_linked() && repo.path.is_empty();
        Ok(!is_own_link
            && place.is_none_or(|place| place.reason().is_none() && (is_young || has_moved || is_checked_out)))
    }

    fn reverse_within(
        &mut self,
        was: &RepoState,
        became: &RepoState,
        now: RepoState,
        step: &Record,
    ) -> Result<RepoState> {
        let (mut target, path) = (now.clone(), &now.path);
        for name in was.own.refs.keys().chain(became.own.refs.keys()).collect::<BTreeSet<_>>() {
            match pick(became.own.refs.get(name), now.own.refs.get(name), was.own.refs.get(name)) {
                Some(Some(wanted)) => drop(target.own.refs.insert(name.clone(), wanted.clone())),
                Some(None) => drop(target.own.refs.remove(name)),
                None => self.conflicts.push(describe(&text::escape(name), path)),
            }
        }
        match pick(&became.own.operation, &now.own.operation, &was.own.operation) {
            Some(operation) => target.own.operation = operation.clone(),
            None if is_between(&now.own.operation, [&became.own.operation, &was.own.operation]) => {
                target.own.operation = was.own.operation.clone();
            }
            None => self.conflicts.push(describe("the operation in progress", path)),
        }
        target.index = match pick(became.index.digest, now.index.digest, was.index.digest) {
            Some(digest) if digest == now.index.digest => now.index,
            Some(_) => was.index,
            None => self.merge_indexes(became, &now, was)?,
        };
        // The patterns of a sparse checkout say the same as the index, so they go with it.
        if was.index.digest != became.index.digest && was.setup.own_files != became.setup.own_files {
            target.setup.own_files = was.setup.own_files.clone();
            if ![was, became].iter().any(|end| end.setup.own_files == now.setup.own_files) {
                self.conflicts.push(describe("the sparse checkout", path));
            }
        }
        target.shared.objects_lost &= was.shared.objects_lost;
        if !orphans(was, became).is_empty() {
            target.shared.siblings.extend(orphans(was, &now).into_iter().cloned());
        }
        if was.setup.files != became.setup.files {
            target.setup.files = self.reverse_setup([was, became, &now], step)?;
        }

        let shared = step.shared_refs.iter().find(|changes| changes.repo == *path);
        let mut changes = shared.map(|shared| shared.refs.clone()).unwrap_or_default();
        if step.cause.kind.is_rewrite() {
            // No fetch made these: the undo did.
            let made = self.objects.ref_changes(was, became)?.into_iter();
            changes.extend(made.filter(|change| refs::is_remote(&change.name) && change.old.is_none()));
        }
        let refs = self.reverse_refs(&now, changes)?;
        target.shared.refs = self.objects.put_refs(&refs)?;
        if let Some(shared) = shared {
            let mut stashes = self.objects.stashes(&now)?;
            stashes.retain(|stash| !shared.stashed.iter().any(|made| made.id == stash.id));
            bring_back(&mut stashes, &shared.dropped, &self.objects.stashes(was)?);
            target.shared.stashes = self.objects.put_json(&stashes)?;
        }
        self.keep_head_if_busy(&mut target, &now);
        // Or HEAD would be left on a branch that does not exist.
        let is_unborn = |state: &RepoState| state.head() == target.head() && state.shared.head.is_none();
        if let Some(branch) = target.branch().filter(|branch| !refs.contains_key(*branch))
            && !is_unborn(was)
            && !is_unborn(&now)
        {
            self.conflicts.push(describe(&describe_ref(branch), path));
        }
        Ok(target)
    }

    fn reverse_refs(&mut self, now: &RepoState, mut changes: Vec<RefChange>) -> Result<Refs> {
        let mut refs = self.objects.refs(now)?;
        // Deletions first, since they may make room.
        changes.sort_by_key(|change| change.old.is_some());
        for RefChange { name, old, new } in changes {
            let (current, shown) = (refs.get(&name), || describe(&describe_ref(&name), &now.path));
            if current == old.as_ref() {
                continue;
            } else if now.is_busy_elsewhere(&name) && current.is_some() {
                self.busy.push(shown());
            } else if current != new.as_ref() || current.is_none() && is_in_the_way(&refs, &name) {
                // What a later fetch brought is newer, and nobody's work.
                self.conflicts.extend((!refs::is_remote(&name)).then(shown));
            } else if let Some(old) = old {
                refs.insert(name, old);
            } else {
                refs.remove(&name);
            }
        }
        Ok(refs)
    }

    fn reverse_setup(&mut self, [was, became, now]: [&RepoState; 3], step: &Record) -> Result<gix::ObjectId> {
        let read = |state| Setup::of(self.objects, state);
        let (was, mut became, mut now) = (read(was)?, read(became)?, read(now)?);
        now.regain(&was, &became)?;
        if step.cause.kind.is_rewrite() {
            now.give_up(&was, &became)?;
        } else {
            let lacking = became.clone();
            became.regain(&was, &lacking)?;
            self.keeps_setup |= became.lines()? != was.lines()?;
        }
        now.store()
    }

    /// Git lets only one worktree check a branch out.
    fn keep_head_if_busy(&mut self, target: &mut RepoState, now: &RepoState) {
        if let Some(branch) =
            target.branch().filter(|branch| target.head() != now.head() && now.is_busy_elsewhere(branch))
        {
            self.busy.push(describe(&describe_ref(branch), &now.path));
            target.own.refs.extend(now.head().map(|head| ("HEAD".into(), head.clone())));
        }
    }

    pub fn merge_indexes(&mut self, base: &RepoState, ours: &RepoState, theirs: &RepoState) -> Result<IndexState> {
        let index = |state| self.objects.index(state);
        let (mut merged, conflicts) = git_index::merge(&index(base)?, &index(ours)?, &index(theirs)?);
        let staged = |file: &BString| format!("the staged {}", text::escape(path::join(&ours.path, file)));
        self.conflicts.extend(conflicts.iter().map(staged));
        self.objects.put_index(&mut merged)
    }

    /// Goes back to `thens`, deleting no ref or repository made since. `has` tells whether the
    /// repository at a path still has a commit.
    pub fn restore(&mut self, thens: &[RepoState], has: impl Fn(&RepoState, &gix::ObjectId) -> bool) -> Result<()> {
        for then in thens {
            match repo_state::find(&self.repos, &then.path).cloned() {
                None => self.set(&then.path, Some(then.clone())),
                Some(now) if is_replacement(then, &now, || then.shared.head.is_none_or(|head| has(&now, &head))) => {
                    let mut target = then.clone();
                    if now.hash() == then.hash() {
                        target =
                            with_later_work(self.objects, then, self.objects.refs(&now)?, self.objects.stashes(&now)?)?;
                    }
                    self.set(&then.path, Some(target));
                }
                Some(now) => self.restore_within(then, now)?,
            }
        }
        Ok(())
    }

    /// Brings back the repositories of `thens` that are gone and for which `wanted` holds.
    pub fn revive(&mut self, thens: &[RepoState], wanted: impl Fn(&RepoState) -> bool) {
        for then in thens.iter().filter(|then| wanted(then)) {
            if repo_state::find(&self.repos, &then.path).is_none() {
                self.set(&then.path, Some(then.clone()));
            }
        }
    }

    fn restore_within(&mut self, then: &RepoState, now: RepoState) -> Result<()> {
        let mut target = RepoState { own: then.own.clone(), index: then.index, ..now.clone() };
        target.shared.objects_lost = false;
        target.shared.siblings.extend(orphans(then, &now).into_iter().cloned());
        if then.index.digest != now.index.digest {
            target.setup.own_files = then.setup.own_files.clone();
        }
        if then.setup.files != now.setup.files {
            let mut setup = Setup::of(self.objects, &now)?;
            setup.regain(&Setup::of(self.objects, then)?, &setup.clone())?;
            target.setup.files = setup.store()?;
        }
        let mut refs = self.objects.refs(&now)?;
        for (name, old) in self.objects.refs(then)? {
            // What a remote has, and what another worktree was working on, are not ours to turn back.
            let is_anothers = refs::is_remote(&name) || then.is_busy_elsewhere(&name);
            match refs.get(&name) {
                Some(current) if *current == old || is_anothers => {}
                Some(_) if now.is_busy_elsewhere(&name) => self.busy.push(describe(&describe_ref(&name), &now.path)),
                None if is_anothers || is_in_the_way(&refs, &name) => {}
                _ => drop(refs.insert(name, old)),
            }
        }
        target.shared.refs = self.objects.put_refs(&refs)?;
        let (mut stashes, olds) = (self.objects.stashes(&now)?, self.objects.stashes(then)?);
        bring_back(&mut stashes, &olds, &olds);
        target.shared.stashes = self.objects.put_json(&stashes)?;
        self.keep_head_if_busy(&mut target, &now);
        self.set(&now.path, Some(target));
        Ok(())
    }
}

/// `state`, with those of the refs and stashes that it lacks and has room for.
pub(super) fn with_later_work(
    objects: &Objects,
    state: &RepoState,
    refs: Refs,
    stashes: Vec<LogEntry>,
) -> Result<RepoState> {
    let (mut state, mut all_refs, mut all_stashes) = (state.clone(), objects.refs(state)?, objects.stashes(state)?);
    for (name, target) in refs {
        if !is_in_the_way(&all_refs, &name) {
            all_refs.entry(name).or_insert(target);
        }
    }
    for stash in stashes {
        if !all_stashes.iter().any(|known| known.id == stash.id) {
            all_stashes.push(stash);
        }
    }
    (state.shared.refs, state.shared.stashes) = (objects.put_refs(&all_refs)?, objects.put_json(&all_stashes)?);
    Ok(state)
}

/// Adds the `lost` stashes, each after the nearest one that preceded it in `order`.
fn bring_back(stashes: &mut Vec<LogEntry>, lost: &[LogEntry], order: &[LogEntry]) {
    for stash in lost {
        let position = |stashes: &[LogEntry], of: &LogEntry| stashes.iter().position(|stash| stash.id == of.id);
        match position(stashes, stash) {
            // Expiring the log leaves the newest stash without its message.
            Some(at) => stashes[at] = stash.clone(),
            None => {
                let earlier = &order[..position(order, stash).unwrap_or(order.len())];
                let at = earlier.iter().rev().find_map(|earlier| position(stashes, earlier)).map_or(0, |at| at + 1);
                stashes.insert(at, stash.clone());
            }
        }
    }
}
