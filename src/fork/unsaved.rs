//! Tells which of a fork's files exist nowhere else: those that snapshots leave out, that nothing
//! regenerates, and that are no longer as the fork began with them.

use std::{collections::BTreeSet, path::PathBuf};

use gix::bstr::BString;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::IntoBytes;

use super::list;
use crate::{
    base::{
        durable,
        error::{Result, refuse},
        path,
        stamp::Stamp,
        text, work,
    },
    ops::Workspace,
    project::Project,
    vault::{
        forks::Fork,
        objects::Objects,
        tree::{Entry, Reason},
    },
};

/// Holds a digest of each left-out path as the fork began with it. Without it, all count as changed.
pub(super) fn file(fork: &Project) -> PathBuf {
    fork.state_dir().join("copies.json")
}

/// The left-out paths that nothing regenerates, each with a digest if all of it can be seen.
fn at_risk(objects: &Objects, fork: &Workspace) -> Result<Vec<(BString, Entry, Option<u64>)>> {
    let root = &fork.project.root;
    // A fork's files are dated in the past, so a write shows however coarse or wrong the clock is.
    let digest = |top: &BString| {
        let mut all = walkdir::WalkDir::new(path::on_disk(root, top)).follow_root_links(false).into_iter();
        all.try_fold(0u64, |sum, entry| {
            let file = entry.ok()?.into_path();
            // A device can have another number after a restart.
            let stamp = Stamp { device: 0, ..Stamp::of_path(&file).ok()? };
            let name = xxh3_64_with_seed(path::bytes(file.strip_prefix(root).ok()?), 0);
            Some(sum.wrapping_add(xxh3_64_with_seed(stamp.as_bytes(), name)))
        })
    };
    let mut left_out = objects.left_out(list::files_of(fork))?;
    left_out.retain(|(_, entry)| !matches!(entry.reason(), Some(Reason::Regenerable | Reason::Special)));
    work::map(true, left_out, |(path, entry)| Ok((path.clone(), entry, digest(&path))))
}

/// Notes what a fork begins with, once it has its first step. The parent's `objects` have its trees at hand.
pub(super) fn note_copies(objects: &Objects, fork: &Workspace) -> Result<()> {
    let digests: BTreeSet<u64> = at_risk(objects, fork)?.into_iter().filter_map(|(.., digest)| digest).collect();
    if digests.is_empty() { Ok(()) } else { durable::write_json(&file(&fork.project), &digests) }
}

pub(super) fn changes(fork: &Workspace) -> Result<Vec<(BString, Entry)>> {
    let copies: BTreeSet<u64> = durable::read_json(&file(&fork.project)).ok().flatten().unwrap_or_default();
    let changed = at_risk(&fork.objects, fork)?
        .into_iter()
        .filter(|(.., digest)| digest.is_none_or(|now| !copies.contains(&now)));
    Ok(changed.map(|(path, entry, _)| (path, entry)).collect())
}

pub fn ensure_nothing_is_lost(workspace: &Workspace, fork: &Fork) -> Result<()> {
    let lost: Vec<_> = changes(workspace)?.into_iter().map(|(path, _)| path).collect();
    if lost.is_empty() {
        return Ok(());
    }
    Err(refuse(format!("fork {} has changes that no snapshot holds: {}", fork.name, text::some_of(lost, 10)))
        .hint("move them elsewhere, or add `--force` to lose them")
        .into())
}
