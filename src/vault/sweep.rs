//! Deletes the files of an object directory that nothing needs, once what is needed of them is
//! safely in a new pack.
//!
//! It goes a slice at a time, so it needs little room. The slices follow the files' ages, so the
//! objects of a pack are thinned at about the same time, and until then it is left alone.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use gix::{ObjectId, hash, hashtable::HashSet};

use super::{
    Vault,
    closure::Reached,
    compact,
    odb::{self, Odb, Pack},
    pack,
    stock::{Shared, Stock},
};
use crate::{
    base::{
        durable,
        error::{IoContext, Result, ensure, remove_if_exists},
        work,
    },
    project::git,
};

const KEPT_PACK: &str = "kept";
/// A pack this large that is nearly all needed is not worth rewriting.
const LARGE: u64 = 32 << 20;

/// Files that go together, and the objects in them.
#[derive(Default)]
struct Slice {
    files: Vec<PathBuf>,
    ids: HashSet<ObjectId>,
    /// The bytes of them that are needed.
    used: u64,
}

/// Files that can go, and the objects that are safe without them.
pub struct Doomed {
    dir: PathBuf,
    shared: Shared,
    /// The last is the one at hand.
    slices: Vec<Slice>,
    staying: Vec<Odb>,
}

impl Doomed {
    /// Picks the files to replace, in slices that have about `slice` bytes of what is `wanted`.
    /// With `exact`, no unwanted object is left over.
    pub fn among(mut stock: Stock, wanted: &[Reached], slice: u64, exact: bool) -> Self {
        stock.disown_spoiled();
        let mut needed: HashSet<_> = wanted.iter().map(|(id, _)| *id).filter(|id| stock.cost(id).is_some()).collect();
        let mut packs = std::mem::take(&mut stock.packs);
        // Of two copies, the one that is already well packed is the needed one.
        packs.sort_by_key(|pack| std::cmp::Reverse((pack.kind() == KEPT_PACK, pack.size())));
        let (mut staying, mut small, mut going) = (Vec::new(), Vec::new(), Vec::new());
        for pack in packs {
            let (mut used, mut unused) = (0, 0);
            for (id, extent) in pack.extents() {
                *if needed.remove(&id) { &mut used } else { &mut unused } += extent.end - extent.start;
            }
            match (unused <= if exact { 0 } else { used / 20 }, pack.kind() == KEPT_PACK) {
                (true, is_kept) if used > LARGE || is_kept && used > slice / 2 => staying.push(pack),
                (true, true) => small.push((pack, used)),
                _ => going.push((pack, used)),
            }
        }
        let loose = |id: &ObjectId| {
            let used = stock.cost(id).filter(|_| needed.contains(id)).unwrap_or(0);
            (odb::loose_path(&stock.dir, id), vec![*id], used)
        };
        let mut files: Vec<_> = stock.loose.iter().map(loose).collect();
        let fresh = going.iter().map(|(_, used)| used).chain(files.iter().map(|(.., used)| used)).sum();
        small.reverse();
        going.extend(small.drain(..compact::worth_joining(small.iter().map(|(_, used)| *used), fresh)));
        staying.extend(small.into_iter().map(|(pack, _)| pack));
        // These packs are closed here: the disk of a deleted file is not free while it is mapped.
        files.extend(going.into_iter().map(|(pack, used)| (pack.path.clone(), pack.ids().collect(), used)));

        let slices = cut(files, slice);
        Doomed {
            dir: stock.dir,
            shared: stock.shared,
            slices,
            staying: staying.into_iter().map(Odb::of_pack).collect(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.slices.is_empty()
    }

    fn is_at_risk(&self, id: &ObjectId) -> bool {
        self.slices.last().is_some_and(|slice| slice.ids.contains(id))
            && !self.shared.has(id)
            && !self.staying.iter().any(|pack| pack.is_intact(id).unwrap_or(false))
    }

    /// Whether the slice at hand has the only copy of any of `wanted`.
    pub fn endangers(&self, wanted: &[Reached]) -> bool {
        wanted.iter().any(|(id, _)| self.is_at_risk(id))
    }

    /// As many files of the slice at hand as can be removed without keeping a step waiting, and
    /// whether they are its last. The next slice is then at hand, and is still to be rescued.
    pub fn next_batch(&mut self) -> (Vec<PathBuf>, bool) {
        let Some(Slice { files, .. }) = self.slices.last_mut() else { return (Vec::new(), true) };
        let batch = files.split_off(files.len().saturating_sub(100));
        (batch, self.slices.pop_if(|slice| slice.files.is_empty()).is_some())
    }

    /// Writes those of `wanted` that only the slice at hand holds into a pack that stays.
    pub fn rescue(&mut self, vault: &Vault, wanted: &[Reached]) -> Result<()> {
        let at_risk: Vec<_> = wanted.iter().copied().filter(|(id, _)| self.is_at_risk(id)).collect();
        if at_risk.is_empty() {
            return Ok(());
        }
        durable::create_private_dir(&self.dir.join("pack"))?;
        let mut git = git::command(&vault.git_dir_for(self.shared.hash)?);
        git.env("GIT_OBJECT_DIRECTORY", &self.dir);
        let pack = pack_checked(git, &self.dir.join("pack").join(KEPT_PACK), self.shared.hash, at_risk)?;
        // The same objects give the same name, and that pack must then stay.
        let path = &pack.packs()[0].path;
        self.slices.iter_mut().for_each(|slice| slice.files.retain(|file| file != path));
        self.staying.push(pack);
        Ok(())
    }
}

/// Groups files, each given with its objects and its needed bytes, into slices. The last slice is
/// the files of which nothing is needed, since deleting those first makes room.
fn cut(mut files: Vec<(PathBuf, Vec<ObjectId>, u64)>, size: u64) -> Vec<Slice> {
    files.sort_by_cached_key(|(path, _, used)| (*used > 0, fs::metadata(path).and_then(|file| file.modified()).ok()));
    let mut slices = Vec::<Slice>::new();
    for (path, ids, used) in files {
        if slices.last().is_none_or(|slice| used > 0 && (slice.used == 0 || slice.used + used > size)) {
            slices.push(Slice::default());
        }
        let slice = slices.last_mut().expect("there is one");
        slice.files.push(path);
        slice.ids.extend(ids);
        slice.used += used;
    }
    slices.reverse();
    slices
}

/// Has `git` pack the objects with deltas, syncs the pack, and reads each of them back from it.
pub fn pack_checked(git: Command, base: &Path, hash: hash::Kind, objects: Vec<Reached>) -> Result<Odb> {
    let path = git::pack_objects(git, base, objects.iter().copied(), 10)?;
    [&path, &path.with_extension("idx")].into_iter().try_for_each(|path| durable::sync(path))?;
    durable::sync_parent(&path)?;
    let only_it = Odb::of_pack(Pack::open(path, hash)?);
    work::each(false, objects, |(id, _)| {
        ensure!(only_it.is_intact(&id)?, "object {id} did not arrive in the new pack, so its old copy stays");
        Ok(())
    })?;
    Ok(only_it)
}

/// Takes a doomed file out of readers' sight. Returns what is left to delete, which can take a while.
pub fn retire(file: &Path) -> Result<Option<PathBuf>> {
    if file.extension().is_none() {
        return remove_if_exists(file).map(|()| None);
    }
    let leftover = file.with_file_name(format!("tmp_old_{}", crate::base::random_id()));
    remove_if_exists(file.with_extension("idx"))?;
    fs::rename(file, &leftover).if_exists().cannot("remove", file)?;
    pack::remove(file).map(|()| Some(leftover))
}
