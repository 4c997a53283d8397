//! The Git state that an undo or a restore aims for, worked out from states alone.

use std::collections::{BTreeMap, BTreeSet};

use gix::{
    bstr::{BStr, BString},
    index::{Entry, State, entry::Flags as IndexFlags},
};

use super::merge::pick;
use crate::{
    base::{error::Result, path, text},
    project::{
        index::{self, Index},
        refs::{self, LogEntry},
    },
    vault::{
        objects::Objects,
        record::{Record, SharedChanges},
        repo_state::{self, IndexState, RepoState},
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

impl<'a> GitTarget<'a> {
    pub fn new(objects: &'a Objects, now: &[RepoState]) -> Self {
        GitTarget { objects, repos: now.to_vec(), conflicts: Vec::new(), busy: Vec::new() }
    }

    pub fn set(&mut self, path: &[u8], state: Option<RepoState>) {
        self.repos.retain(|repo| repo.path != path);
        self.repos.extend(state);
        self.repos.sort_by(|a, b| a.path.cmp(&b.path));
    }

    /// Takes out what `step` did. `before` is the record that precedes it.
    pub fn reverse(&mut self, before: &Record, step: &Record) -> Result<()> {
        if !step.git_changed {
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
                    let shared = step.shared_refs.iter().find(|changes| changes.repo == *path);
                    let target = self.reverse_within(was, became, now, shared)?;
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
        let is_own_link = repo.is_linked() && repo.path.is_empty();
        Ok(!is_own_link && place.is_none_or(|place| place.reason().is_none() && (is_young || has_moved)))
    }

    fn reverse_within(
        &mut self,
        was: &RepoState,
        became: &RepoState,
        now: RepoState,
        shared: Option<&SharedChanges>,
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
            None => self.conflicts.push(describe("the operation in progress", path)),
        }
        target.index = match pick(became.index.digest, now.index.digest, was.index.digest) {
            Some(digest) => {
                if digest == now.index.digest {
                    now.index
                } else {
                    was.index
                }
            }
            None => self.merge_indexes(became, &now, was)?,
        };
        target.shared.objects_lost &= was.shared.objects_lost;

        let mut refs = self.objects.refs(&now)?;
        for change in shared.iter().flat_map(|shared| &shared.refs) {
            match refs.get(&change.name) {
                current if current == change.old.as_ref() => {}
                _ if now.is_busy_elsewhere(&change.name) => self.busy.push(describe(&describe_ref(&change.name), path)),
                current if current != change.new.as_ref() => {
                    self.conflicts.push(describe(&describe_ref(&change.name), path))
                }
                _ => match &change.old {
                    Some(old) => drop(refs.insert(change.name.clone(), old.clone())),
                    None => drop(refs.remove(&change.name)),
                },
            }
        }
        target.shared.refs = self.objects.put_refs(&refs)?;
        if let Some(shared) = shared {
            let mut stashes = self.objects.stashes(&now)?;
            stashes.retain(|stash| !shared.stashed.iter().any(|made| made.id == stash.id));
            bring_back(&mut stashes, &shared.dropped, &self.objects.stashes(was)?);
            target.shared.stashes = self.objects.put_json(&stashes)?;
        }
        self.keep_head_if_busy(&mut target, &now);
        Ok(target)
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

    /// Merges path by path. A path's entries, one or a conflict's three, go together.
    pub fn merge_indexes(&mut self, base: &RepoState, ours: &RepoState, theirs: &RepoState) -> Result<IndexState> {
        let indexes = [self.objects.index(base)?, self.objects.index(ours)?, self.objects.index(theirs)?];
        let mut by_path = BTreeMap::<&BStr, [Vec<_>; 3]>::new();
        for (side, index) in indexes.iter().enumerate() {
            let key = |entry: &Entry| (entry.id, index::meaningful(entry.flags), entry.mode);
            for entry in index.state().entries() {
                by_path.entry(entry.path(index.state())).or_default()[side].push(key(entry));
            }
        }
        let (mut merged, mut conflicts) = (State::new(ours.hash()), Vec::<BString>::new());
        for (path, [base, ours, theirs]) in &by_path {
            let picked = pick(base, ours, theirs);
            conflicts.extend(picked.is_none().then(|| (*path).into()));
            for &(id, mut flags, mode) in picked.unwrap_or(ours) {
                flags
                    .set(IndexFlags::EXTENDED, flags.intersects(IndexFlags::INTENT_TO_ADD | IndexFlags::SKIP_WORKTREE));
                merged.dangerously_push_entry(Default::default(), id, flags, mode, path);
            }
        }
        if indexes.iter().any(|index| index.state().is_sparse()) {
            self.conflicts.push(describe("the sparse index", &ours.path));
        }
        self.conflicts
            .extend(conflicts.iter().map(|file| format!("the staged {}", text::escape(path::join(&ours.path, file)))));
        self.objects.put_index(&mut Index::from_state(merged))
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
                        let refs = self.objects.refs(&now)?.into_iter().chain(self.objects.refs(then)?).collect();
                        target.shared.refs = self.objects.put_refs(&refs)?;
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
        let mut refs = self.objects.refs(&now)?;
        for (name, old) in self.objects.refs(then)? {
            // What a remote has, and what another worktree was working on, are not ours to turn back.
            let is_anothers = refs::is_remote(&name) || then.is_busy_elsewhere(&name);
            match refs.get(&name) {
                Some(current) if *current == old || is_anothers => {}
                Some(_) if now.is_busy_elsewhere(&name) => self.busy.push(describe(&describe_ref(&name), &now.path)),
                None if is_anothers
                    || refs.keys().any(|other| path::is_within(other, &name) || path::is_within(&name, other)) => {}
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
