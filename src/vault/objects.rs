//! The vault's objects as one command sees them: those on disk, and those it has yet to commit.

use std::{
    collections::BTreeMap,
    io::Write,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, MutexGuard},
};

use gix::{ObjectId, hash, hashtable::HashMap, objs::Kind};

use super::{
    Vault,
    odb::{self, Odb},
    pack::{Encoded, PackWriter, Sealed},
    tree::Listing,
};
use crate::base::error::{Error, IoContext, Result, anyhow};

/// Enough for the directories of a step, or for the parents of whatever a command is working on.
const MAX_REMEMBERED_ENTRIES: usize = 120_000;

/// A step this small is written as it is: maintenance compresses it later, when nobody is waiting.
const MAX_UNCOMPRESSED: u64 = 192 << 10;

/// Up to this size, a second copy of what a step holds costs less than opening the packs to look for the first.
const MAX_UNCHECKED: u64 = 1 << 20;

pub struct Objects {
    pub odb: Odb,
    preview: bool,
    pending: Mutex<PackWriter>,
    listings: Mutex<(HashMap<ObjectId, Arc<Listing>>, usize)>,
    /// For two trees, the entries of each that differ from the other's.
    differences: Mutex<BTreeMap<[ObjectId; 2], [Arc<Listing>; 2]>>,
    /// A preview stores no file. It notes where the file is.
    on_disk: Mutex<HashMap<ObjectId, PathBuf>>,
}

pub fn missing(id: &ObjectId) -> Error {
    anyhow!("object {id} is missing from the vault")
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}

impl Objects {
    /// For adding to the vault. `owner` names the lock that the caller holds.
    pub fn for_writing(vault: &Vault, owner: &str) -> Self {
        let dir = vault.objects_dir(vault.hash);
        let draft = dir.join("pack").join(format!("tmp_{owner}"));
        Self::new(Odb::new(vault.hash, vec![dir]), Some(draft))
    }

    /// For reading. Objects can be added, but are never kept. `borrowed` directories stand in for
    /// the links that a real snapshot would make.
    pub fn for_reading(vault: &Vault, borrowed: Vec<PathBuf>) -> Self {
        Self::new(Odb::new(vault.hash, [vault.objects_dir(vault.hash)].into_iter().chain(borrowed).collect()), None)
    }

    fn new(odb: Odb, draft: Option<PathBuf>) -> Self {
        let (preview, pending) = (draft.is_none(), Mutex::new(PackWriter::new(odb.hash, draft)));
        Objects {
            odb,
            preview,
            pending,
            listings: Mutex::default(),
            differences: Mutex::default(),
            on_disk: Mutex::default(),
        }
    }

    pub fn hash(&self) -> hash::Kind {
        self.odb.hash
    }

    pub fn is_preview(&self) -> bool {
        self.preview
    }

    pub fn has(&self, id: &ObjectId) -> bool {
        self.is_pending(id) || self.odb.has(id)
    }

    fn is_pending(&self, id: &ObjectId) -> bool {
        locked(&self.pending).contains(id) || self.preview && locked(&self.on_disk).contains_key(id)
    }

    /// Fails unless the object is here.
    pub fn require(&self, id: &ObjectId) -> Result<()> {
        if self.is_pending(id) || self.odb.has_by_now(id) { Ok(()) } else { Err(missing(id)) }
    }

    pub fn put(&self, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        self.put_hashed(gix::objs::compute_hash(self.hash(), kind, data)?, kind, data)
    }

    pub fn put_hashed(&self, id: ObjectId, kind: Kind, data: &[u8]) -> Result<ObjectId> {
        let total = self.pending_bytes() + data.len() as u64;
        let is_worth_a_look = total > MAX_UNCHECKED || self.odb.is_open();
        if self.is_pending(&id) || is_worth_a_look && self.odb.has(&id) {
            return Ok(id);
        }
        if self.preview || total < MAX_UNCOMPRESSED || kind == Kind::Tree {
            locked(&self.pending).add_stored(id, kind, data)?;
        } else {
            let entry = Encoded::new(kind, data);
            locked(&self.pending).add(id, &entry)?;
        }
        Ok(id)
    }

    /// From now on, what is put is never kept. The draft's name belongs to whoever takes the lock next.
    pub fn stop_writing(&self) {
        if !self.preview {
            *locked(&self.pending) = PackWriter::new(self.hash(), None);
        }
    }

    /// Makes readable here what the preview `other` holds only in memory.
    pub fn borrow_from(&self, other: &Objects) -> Result<()> {
        let pending = locked(&other.pending);
        for id in pending.ids().filter(|_| self.preview) {
            locked(&self.pending).add(id, &pending.entry(&id)?.expect("it is listed"))?;
        }
        locked(&self.on_disk).extend(locked(&other.on_disk).clone());
        Ok(())
    }

    pub fn note_on_disk(&self, id: ObjectId, path: &Path) {
        locked(&self.on_disk).insert(id, path.to_owned());
    }

    pub fn copy_to(&self, id: &ObjectId, out: &mut dyn Write) -> Result<Kind> {
        let pending = locked(&self.pending).entry(id)?;
        if let Some(Encoded(entry)) = pending {
            return odb::copy_entry(&entry, self.hash(), out);
        }
        let on_disk = self.preview.then(|| locked(&self.on_disk).get(id).cloned()).flatten();
        if let Some(path) = on_disk.filter(|_| !self.odb.has(id)) {
            std::io::copy(&mut std::fs::File::open(&path).cannot("read", &path)?, out)?;
            return Ok(Kind::Blob);
        }
        self.odb.copy_to(id, out)?.ok_or_else(|| missing(id))
    }

    pub fn read(&self, id: &ObjectId) -> Result<Vec<u8>> {
        let mut data = Vec::new();
        self.copy_to(id, &mut data).map(|_| data)
    }

    pub fn tree_of(&self, commit: &ObjectId) -> Result<ObjectId> {
        Ok(gix::objs::CommitRefIter::from_bytes(&self.read(commit)?, commit.kind()).tree_id()?)
    }

    pub fn size(&self, id: &ObjectId) -> Result<u64> {
        let on_disk = || locked(&self.on_disk).get(id).and_then(|path| path.metadata().ok()).map(|file| file.len());
        self.odb.size(id).or_else(on_disk).map_or_else(|| self.read(id).map(|data| data.len() as u64), Ok)
    }

    pub(super) fn remembered(&self, id: &ObjectId) -> Option<Arc<Listing>> {
        locked(&self.listings).0.get(id).cloned()
    }

    /// Keeps a decoded directory at hand.
    pub(super) fn remember(&self, id: ObjectId, listing: Arc<Listing>) {
        let (listings, entries) = &mut *locked(&self.listings);
        if *entries > MAX_REMEMBERED_ENTRIES {
            (*listings, *entries) = Default::default();
        }
        *entries += listing.len().max(20_000.min(listing.len() * 8));
        listings.insert(id, listing);
    }

    pub fn remember_difference(&self, trees: [ObjectId; 2], sides: [Listing; 2]) {
        locked(&self.differences).insert(trees, sides.map(Arc::new));
    }

    /// The entries of two trees, perhaps without those that are the same in both.
    pub(super) fn to_compare(&self, trees: [ObjectId; 2]) -> Result<[Arc<Listing>; 2]> {
        let known = locked(&self.differences).get(&trees).cloned();
        known.map_or_else(|| Ok([self.dir(&trees[0])?, self.dir(&trees[1])?]), Ok)
    }

    pub fn pending_bytes(&self) -> u64 {
        locked(&self.pending).len()
    }

    /// Finishes the pack of everything put so far. Nothing in it can be read until it is installed.
    pub fn seal(&self) -> Result<Option<Sealed>> {
        locked(&self.pending).seal()
    }

    /// Makes everything put so far durable.
    pub fn install(&self, sealed: Option<Sealed>) -> Result<()> {
        sealed.map(|pack| pack.install(STEP_PACK)).transpose()?;
        self.odb.refresh();
        Ok(())
    }
}

/// How the packs that steps write are named. Links to the project's keep Git's `pack`.
pub const STEP_PACK: &str = "step";
