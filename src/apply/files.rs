//! Carries out a plan on the files.
//!
//! Everything new is first written under a temporary name, so a missing object or a full disk
//! changes nothing. What follows is only removals and renames. No symlink is ever followed.

use std::{collections::HashMap, os::fd::OwnedFd, path::Path};

use gix::{
    bstr::BString,
    objs::{self, Kind},
};
use rustix::{fs::AtFlags, io::Errno};

use super::{
    journal::{Journal, Unlocked},
    plan::{Kept, Plan, Why},
    write::{Item, Writer},
};
use crate::{
    base::{
        self, copy,
        error::{Result, ensure, refuse},
        path, platform,
        stamp::Stamp,
        work,
    },
    capture::{Known, TEMPORARY_PREFIX},
    vault::{content, diff::Change, tree::Entry},
};

/// Opens a directory of the worktree, name by name, so that no symlink can lead out of it.
pub fn open_dir(root: &Path, dir: &[u8]) -> rustix::io::Result<OwnedFd> {
    path::names(dir).try_fold(copy::open_dir(rustix::fs::CWD, root)?, copy::open_dir)
}

/// Runs `work` while those of `dirs` that are read-only can be written in. It keeps no journal, so
/// it is only for a tree that is discarded if the process dies.
pub fn while_writable<'a, T>(root: &Path, dirs: impl Iterator<Item = &'a [u8]>, work: impl FnOnce() -> T) -> T {
    let unlocked = Unlocked::among(root, dirs);
    unlocked.iter().for_each(|dir| dir.set(root, 0o200));
    let outcome = work();
    unlocked.iter().for_each(|dir| dir.set(root, 0));
    outcome
}

/// The stamps of the files that a plan overwrites or deletes, whose bytes are known to be saved.
pub struct Verified(HashMap<BString, Stamp>);

/// Reads each file that `plan` would overwrite or delete, since a write through `mmap` can leave
/// no trace in its metadata. Returns the paths that differ from the snapshot, if any do.
pub fn verify(root: &Path, plan: &Plan) -> Result<Result<Verified, Vec<BString>>> {
    let check = |change: &Change, old: Entry| {
        let ((dir, name), id) = (path::split(&change.path), old.content()?.id);
        let dir = open_dir(root, dir).ok()?;
        let stamp = Stamp::at(&dir, name).ok()?;
        let found = if stamp.is_link() {
            objs::compute_hash(id.kind(), Kind::Blob, rustix::fs::readlinkat(&dir, name, Vec::new()).ok()?.as_bytes())
                .ok()
        } else {
            content::hash_stream(id.kind(), copy::open_file(&dir, name).ok()?, stamp.size).ok()?
        };
        (found == Some(id)).then_some(stamp)
    };
    let olds: Vec<_> = plan
        .changes
        .iter()
        .filter_map(|change| Some((change, change.old.filter(|old| old.content().is_some())?)))
        .collect();
    let checked = work::map(olds.len() > 64, olds, |(change, old)| Ok((change.path.clone(), check(change, old))))?;
    let differing: Vec<_> = checked.iter().filter(|(_, stamp)| stamp.is_none()).map(|(path, _)| path.clone()).collect();
    let stamps = checked.into_iter().filter_map(|(path, stamp)| Some((path, stamp?)));
    Ok(if differing.is_empty() { Ok(Verified(stamps.collect())) } else { Err(differing) })
}

/// A plan whose new files are ready beside the old ones.
pub struct Staged<'a> {
    root: &'a Path,
    plan: &'a Plan,
    verified: Verified,
    /// For each change that is not inside a new directory, the temporary name of what it creates.
    tops: Vec<(&'a Change, Option<BString>)>,
    pub written: Known,
}

pub(super) fn is_dir(side: Option<Entry>) -> bool {
    side.is_some_and(|entry| entry.dir().is_some())
}

/// Writes the plan's new files, having noted their names in the journal at `state_dir`.
pub fn stage<'a>(
    root: &'a Path,
    plan: &'a Plan,
    verified: Verified,
    writer: &Writer,
    (journal, state_dir): (&mut Journal, &Path),
) -> Result<Staged<'a>> {
    let (token, mut tops, mut items) = (base::random_id(), Vec::new(), Vec::new());
    // A new directory is built whole under its temporary name.
    let mut new_dir = None::<(&BString, BString)>;
    for change in &plan.changes {
        let inside =
            new_dir.as_ref().and_then(|(dir, temporary)| Some(path::join(temporary, path::below(&change.path, dir)?)));
        if let Some(place) = inside {
            items.extend(change.new.map(|entry| Item { place, path: &change.path, entry }));
            continue;
        }
        let created = change.new.filter(|_| !(is_dir(change.old) && is_dir(change.new)));
        let name = format!("{TEMPORARY_PREFIX}{token}-{}", tops.len());
        let temporary = created.map(|_| path::join(path::split(&change.path).0, name.as_bytes()));
        if let Some((entry, place)) = created.zip(temporary.clone()) {
            new_dir = entry.dir().map(|_| (&change.path, place.clone()));
            items.push(Item { place, path: &change.path, entry });
        }
        tops.push((change, temporary));
    }

    journal.temporaries.extend(tops.iter().filter_map(|(_, temporary)| temporary.clone()));
    journal.unlocked = Unlocked::among(root, tops.iter().map(|(change, _)| path::split(&change.path).0));
    journal.write(state_dir)?;
    journal.unlocked.iter().for_each(|dir| dir.set(root, 0o200));
    let written = writer.create(root, &items).map_err(|error| {
        let refusal = refuse(format!("{error:#}"));
        let is_the_systems = error.chain().any(|cause| cause.is::<std::io::Error>() || cause.is::<Errno>());
        if is_the_systems { refusal } else { refusal.hint("`snapfork doctor` checks the vault") }
    })?;
    Ok(Staged { written, root, plan, verified, tops })
}

/// Keeps the last directory open, since neighbours in a plan mostly share one.
struct Parent<'a>(&'a Path, Option<(Vec<u8>, OwnedFd)>);

impl Parent<'_> {
    fn of<'p>(&mut self, path: &'p [u8]) -> rustix::io::Result<(&OwnedFd, &'p [u8])> {
        let (dir, name) = path::split(path);
        if self.1.as_ref().is_none_or(|(open, _)| open != dir) {
            self.1 = Some((dir.to_owned(), open_dir(self.0, dir)?));
        }
        Ok((&self.1.as_ref().expect("it was just opened").1, name))
    }
}

impl Staged<'_> {
    /// Puts everything in place, and returns the paths that could not be changed after all.
    pub fn commit(&mut self, journal: &mut Journal) -> Result<Vec<Kept>> {
        let (mut failed, mut parent) = (HashMap::new(), Parent(self.root, None));
        let mut note = |change: &Change, outcome: Result<()>| {
            if let Err(error) = outcome {
                failed.entry(change.path.clone()).or_insert(Why::Failed(error.to_string()));
            }
        };
        for index in self.plan.stale_indexes() {
            let _ = parent.of(index).and_then(|(dir, name)| rustix::fs::unlinkat(dir, name, AtFlags::empty()));
        }
        // Removals first, deepest first: where case is ignored, a new name may be an old one.
        for (change, _) in
            self.tops.iter().rev().filter(|(change, _)| change.old.is_some() && !is_replaced_by_rename(change))
        {
            note(change, self.remove(change, &mut parent));
        }
        parent.1 = None;
        let mut placed = Vec::new();
        for (change, temporary) in &self.tops {
            let outcome = temporary.as_ref().map(|temporary| self.place(change, temporary, &mut parent)).transpose();
            match outcome {
                Ok(stamp) => placed.push((*change, stamp)),
                Err(error) => {
                    self.written.retain(|path, _| !path::is_within(path, &change.path));
                    note(change, Err(error));
                }
            }
        }
        for (change, stamp) in placed {
            // The rename moved its ctime. Any other difference is someone else's write.
            if let Some(((known, _), stamp)) = self.written.get_mut(&change.path).zip(stamp)
                && (Stamp { ctime: known.ctime, ..stamp }) == *known
            {
                *known = stamp;
            }
        }
        if failed.is_empty() {
            journal.temporaries.clear();
        }
        journal.tidy(self.root)?;
        for (change, _) in self.tops.iter().rev().filter(|(change, _)| is_dir(change.old) && is_dir(change.new)) {
            let perm = copy::mode(change.new.expect("it is a directory").perm);
            if let Err(error) = open_dir(self.root, &change.path).and_then(|dir| rustix::fs::fchmod(dir, perm)) {
                failed.insert(change.path.clone(), Why::Failed(error.to_string()));
            }
        }
        Ok(failed.into_iter().map(|(path, why)| Kept { path, why }).collect())
    }

    fn ensure_unchanged(&self, change: &Change, dir: &OwnedFd, name: &[u8]) -> Result<()> {
        let (now, then) = (Stamp::at(dir, name)?, self.verified.0.get(&change.path));
        // Replacing another hard link to the same file moves its ctime.
        let is_relinked = |then: &Stamp| {
            Stamp { ctime: then.ctime, ..now } == *then
                && self.verified.0.values().filter(|other| other.is_same_file(then)).nth(1).is_some()
        };
        ensure!(then.is_some_and(|then| *then == now || is_relinked(then)), "it changed just now");
        Ok(())
    }

    fn remove(&self, change: &Change, parent: &mut Parent) -> Result<()> {
        let (dir, name) = parent.of(&change.path)?;
        if !is_dir(change.old) {
            self.ensure_unchanged(change, dir, name)?;
            return Ok(rustix::fs::unlinkat(dir, name, AtFlags::empty())?);
        }
        match rustix::fs::unlinkat(dir, name, AtFlags::REMOVEDIR) {
            // Whatever is still in it was not ours to remove.
            Err(Errno::NOTEMPTY | Errno::EXIST) if change.new.is_none() => Ok(()),
            outcome => Ok(outcome?),
        }
    }

    fn place(&self, change: &Change, temporary: &[u8], parent: &mut Parent) -> Result<Stamp> {
        let ((dir, name), from) = (parent.of(&change.path)?, path::split(temporary).1);
        if is_replaced_by_rename(change) {
            self.ensure_unchanged(change, dir, name)?;
            rustix::fs::renameat(dir, from, dir, name)?;
        } else {
            platform::rename_new(dir, path::os(from), path::os(name))?;
        }
        Ok(Stamp::at(dir, name)?)
    }
}

/// Whether what is there needs no removal of its own.
fn is_replaced_by_rename(change: &Change) -> bool {
    change.old.is_some() && change.new.is_some() && is_dir(change.old) == is_dir(change.new)
}
