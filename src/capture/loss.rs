//! Notices that a repository has lost objects, without walking its history.

use std::collections::HashSet;

use gix::{ObjectId, objs::CommitRefIter};

use crate::{
    project::{refs::Refs, repo::Repo},
    vault::odb::Odb,
};

/// How many loose commits are followed in search of the packs below them.
const MAX_FOLLOWED: usize = 64;

/// Objects go a pack or a directory at a time, so a few witnesses do: the tips of the refs, and
/// HEAD's history as far as its first packed commit. `vault` tells a loss from what never was there.
pub fn has_lost_objects(repo: &Repo, head: Option<ObjectId>, refs: &Refs, vault: &Odb) -> bool {
    let own = Odb::new(head.map_or(vault.hash, |head| head.kind()), repo.object_dirs());
    let lacks = |id: &ObjectId| own.find_loose(id).is_none() && !own.has_by_now(id);
    let was_there = |id: &ObjectId| id.kind() == vault.hash && vault.has_by_now(id);
    let parent_if_loose = |id: &ObjectId| {
        own.find_loose(id)?;
        let (_, commit) = own.read(id).ok()??;
        CommitRefIter::from_bytes(&commit, own.hash).parent_ids().next()
    };
    // A shallow history ends where the vault's may go on.
    let depth = if repo.common_dir.join("shallow").exists() { 1 } else { MAX_FOLLOWED };
    let oldest = std::iter::successors(head, parent_if_loose).take(depth).last();
    let tips: HashSet<_> = refs.values().filter_map(|target| target.id()).chain(oldest).collect();
    head.as_ref().is_some_and(lacks)
        || tips.iter().any(|tip| tip.kind() == own.hash && !own.has(tip) && lacks(tip) && was_there(tip))
}
