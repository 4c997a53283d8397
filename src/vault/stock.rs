//! Takes stock of an object directory: which files the project has too, and what the others cost.

use std::{
    collections::HashSet as Set,
    ffi::OsString,
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId, hash,
    hashtable::{HashMap, HashSet},
};

use super::odb::{self, Odb, Pack};
use crate::base::{
    error::{IoContext, Result, ensure},
    text,
};

/// The files that the project has too. They stay.
pub struct Shared {
    pub(super) hash: hash::Kind,
    packs: Vec<Pack>,
    loose: HashSet<ObjectId>,
    /// The disk that they take, where they could not be linked.
    pub copied: u64,
}

/// The files of one object directory, as they were at one moment.
pub struct Stock {
    pub(super) dir: PathBuf,
    pub shared: Shared,
    /// Those that only the vault holds, and what each object in them takes on disk.
    pub(super) packs: Vec<Pack>,
    pub(super) loose: Vec<ObjectId>,
    sizes: HashMap<ObjectId, u64>,
}

impl Shared {
    pub fn has(&self, id: &ObjectId) -> bool {
        id.kind() == self.hash && (self.loose.contains(id) || self.packs.iter().any(|pack| pack.offset(id).is_some()))
    }
}

impl Stock {
    /// `theirs` are the object directories of the project's repositories. A copy of one of their
    /// files counts as shared too, or it would only be copied again.
    pub fn take(dir: PathBuf, hash: hash::Kind, theirs: &[PathBuf]) -> Result<Self> {
        let their_packs: Set<OsString> = theirs
            .iter()
            .flat_map(|dir| odb::packs_in(dir).unwrap_or_default())
            .filter_map(|pack| pack.file_name().map(Into::into))
            .collect();
        let is_linked = |file: &Path| fs::metadata(file).is_ok_and(|file| file.nlink() > 1);
        let shared = Shared { hash, packs: Vec::new(), loose: HashSet::default(), copied: 0 };
        let mut stock = Stock { dir, shared, packs: Vec::new(), loose: Vec::new(), sizes: HashMap::default() };
        for path in odb::packs_in(&stock.dir)? {
            let pack = Pack::open(path, hash)?;
            let is_linked = pack.kind() == "pack" && is_linked(&pack.path);
            if is_linked
                || pack.path.file_name().is_some_and(|name| pack.kind() == "pack" && their_packs.contains(name))
            {
                stock.shared.copied += if is_linked { 0 } else { pack.size() };
                stock.shared.packs.push(pack);
            } else {
                stock.add(pack);
            }
        }
        for fan in odb::fan_out(&stock.dir)? {
            for (id, path) in odb::loose_in(&fan)? {
                let file = fs::metadata(&path).cannot("read", &path)?;
                if file.len() > 0 && (file.nlink() > 1 || theirs.iter().any(|dir| odb::loose_path(dir, &id).exists())) {
                    stock.shared.copied += if file.nlink() > 1 { 0 } else { file.blocks() * 512 };
                    stock.shared.loose.insert(id);
                } else {
                    stock.sizes.insert(id, file.len());
                    stock.loose.push(id);
                }
            }
        }
        Ok(stock)
    }

    fn add(&mut self, pack: Pack) {
        // Its id, checksum and offset in the index.
        let row = self.shared.hash.len_in_bytes() as u64 + 8;
        for (id, extent) in pack.extents() {
            let size = extent.end - extent.start + row;
            self.sizes.entry(id).and_modify(|other| *other = size.min(*other)).or_insert(size);
        }
        self.packs.push(pack);
    }

    /// Takes in the packs that steps, and thinning, have written since.
    pub fn add_new_steps(&mut self) -> Result<()> {
        let known: Set<_> = self.packs.iter().chain(&self.shared.packs).map(|pack| pack.path.clone()).collect();
        for path in odb::packs_in(&self.dir)?.into_iter().filter(|path| !known.contains(path)) {
            let pack = Pack::open(path, self.shared.hash)?;
            if pack.kind() != "pack" {
                self.add(pack);
            }
        }
        Ok(())
    }

    /// Whether it has a pack or loose object that was the project's and no longer is.
    pub fn has_cast_offs(&self) -> bool {
        !self.loose.is_empty() || self.packs.iter().any(|pack| pack.kind() == "pack")
    }

    /// A reader passes over a pack that it cannot open, and what is in it would then seem unneeded.
    pub fn ensure_open_in(&self, odb: &Odb) -> Result<()> {
        let open: Set<_> = odb.packs().iter().map(|pack| pack.path.clone()).collect();
        for pack in self.packs.iter().chain(&self.shared.packs) {
            ensure!(open.contains(&pack.path), "cannot open {}, so nothing was deleted", text::path(&pack.path));
        }
        Ok(())
    }

    /// What keeping the object costs, if only the vault has it.
    pub fn cost(&self, id: &ObjectId) -> Option<u64> {
        self.sizes.get(id).copied().filter(|_| !self.shared.has(id))
    }

    /// What the files that only the vault holds take now.
    pub fn bytes(&self) -> u64 {
        let packs = self.packs.iter().flat_map(|pack| [pack.path.clone(), pack.path.with_extension("idx")]);
        let files = packs.chain(self.loose.iter().map(|id| odb::loose_path(&self.dir, id)));
        files.filter_map(|file| fs::metadata(file).ok()).map(|file| file.blocks() * 512).sum()
    }

    /// Gives up the link to a loose object of the project's.
    pub fn disown(&mut self, id: ObjectId) {
        if self.shared.loose.remove(&id) {
            self.loose.push(id);
            self.sizes.insert(id, 0);
        }
    }

    /// Our own copy gives way to the project's only if that is sound.
    pub(super) fn disown_spoiled(&mut self) {
        let loose = Odb::of_loose(self.shared.hash, self.dir.clone());
        let is_spoiled = |id: &ObjectId| self.sizes.contains_key(id) && !loose.is_intact(id).unwrap_or(false);
        let spoiled: Vec<_> = self.shared.loose.iter().copied().filter(is_spoiled).collect();
        spoiled.into_iter().for_each(|id| self.disown(id));
    }
}
