//! Deletes the files of an object directory that nothing needs, once what is needed of them is
//! safely in a new pack.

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

use super::{
    Vault,
    closure::Reached,
    odb::{self, Odb, Pack},
    pack,
};
use crate::{
    base::{
        durable,
        error::{IoContext, Result, ensure, remove_if_exists},
        text,
    },
    project::git,
};

const KEPT_PACK: &str = "kept";
/// A pack this large that is nearly all needed is not worth rewriting.
const LARGE: u64 = 32 << 20;

/// The files of one object directory, as they were at one moment.
pub struct Stock {
    dir: PathBuf,
    hash: hash::Kind,
    /// Those that the project has too. They cost nothing, and stay.
    shared_packs: Vec<Pack>,
    shared_loose: HashSet<ObjectId>,
    /// Those that only the vault holds, and what each object in them takes on disk.
    packs: Vec<Pack>,
    loose: Vec<(ObjectId, PathBuf)>,
    sizes: HashMap<ObjectId, u64>,
}

/// Files that can go, and the objects that are safe without them.
pub struct Doomed {
    stock: Stock,
    pub files: Vec<PathBuf>,
    staying: Vec<Pack>,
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
        let mut stock = Stock {
            hash,
            shared_packs: Vec::new(),
            shared_loose: HashSet::default(),
            packs: Vec::new(),
            loose: Vec::new(),
            sizes: HashMap::default(),
            dir,
        };
        for path in odb::packs_in(&stock.dir)? {
            let pack = Pack::open(path, hash)?;
            if pack.kind() == "pack"
                && (is_linked(&pack.path) || pack.path.file_name().is_some_and(|name| their_packs.contains(name)))
            {
                stock.shared_packs.push(pack);
            } else {
                stock.sizes.extend(pack.extents().into_iter().map(|(id, extent)| (id, extent.end - extent.start)));
                stock.packs.push(pack);
            }
        }
        for fan in odb::fan_out(&stock.dir)? {
            for (id, path) in odb::loose_in(&fan)? {
                let file = fs::metadata(&path).cannot("read", &path)?;
                if file.len() > 0 && (file.nlink() > 1 || theirs.iter().any(|dir| odb::loose_path(dir, &id).exists())) {
                    stock.shared_loose.insert(id);
                } else {
                    stock.sizes.insert(id, file.len());
                    stock.loose.push((id, path));
                }
            }
        }
        Ok(stock)
    }

    pub fn is_shared(&self, id: &ObjectId) -> bool {
        id.kind() == self.hash
            && (self.shared_loose.contains(id) || self.shared_packs.iter().any(|pack| pack.offset(id).is_some()))
    }

    /// Whether it has a pack or loose object that was the project's and no longer is.
    pub fn has_cast_offs(&self) -> bool {
        !self.loose.is_empty() || self.packs.iter().any(|pack| pack.kind() == "pack")
    }

    /// A reader passes over a pack that it cannot open, and what is in it would then seem unneeded.
    pub fn ensure_open_in(&self, odb: &Odb) -> Result<()> {
        let open: Set<_> = odb.packs().iter().map(|pack| pack.path.clone()).collect();
        for pack in self.packs.iter().chain(&self.shared_packs) {
            ensure!(open.contains(&pack.path), "cannot open {}, so nothing was deleted", text::path(&pack.path));
        }
        Ok(())
    }

    /// What keeping the object costs.
    pub fn cost(&self, id: &ObjectId) -> u64 {
        self.sizes.get(id).copied().filter(|_| !self.is_shared(id)).unwrap_or(0)
    }

    /// What the files that only the vault holds take now.
    pub fn bytes(&self) -> u64 {
        let packs = self.packs.iter().map(|pack| pack.bundle.pack.data_len() as u64);
        packs.chain(self.loose.iter().map(|(id, _)| self.sizes[id])).sum()
    }

    /// Gives up the link to a loose object of the project's.
    pub fn disown(&mut self, id: ObjectId) {
        if self.shared_loose.remove(&id) {
            self.loose.push((id, odb::loose_path(&self.dir, &id)));
            self.sizes.insert(id, 0);
        }
    }

    /// Packs what is `wanted` of the vault's own files, and checks it. With `exact`, no unwanted
    /// object is left over.
    pub fn repack(mut self, vault: &Vault, wanted: &[Reached], exact: bool) -> Result<Doomed> {
        // Our own copy gives way to the project's only if that is sound.
        let loose = Odb::of_loose(self.hash, self.dir.clone());
        let is_spoiled = |id: &ObjectId| self.sizes.contains_key(id) && !loose.is_intact(id).unwrap_or(false);
        let spoiled: Vec<_> = self.shared_loose.iter().copied().filter(is_spoiled).collect();
        spoiled.into_iter().for_each(|id| self.disown(id));
        let needed: HashSet<_> =
            wanted.iter().map(|(id, _)| *id).filter(|id| self.sizes.contains_key(id) && !self.is_shared(id)).collect();
        let mut staying = Vec::<Pack>::new();
        for pack in std::mem::take(&mut self.packs) {
            let is_needed =
                |id: &ObjectId| needed.contains(id) && staying.iter().all(|other| other.offset(id).is_none());
            let used: u64 = pack
                .extents()
                .into_iter()
                .filter(|(id, _)| is_needed(id))
                .map(|(_, extent)| extent.end - extent.start)
                .sum();
            let size = pack.bundle.pack.data_len() as u64;
            let is_good = !exact && size > LARGE && used > size / 10 * 9;
            if is_good { staying.push(pack) } else { self.packs.push(pack) }
        }
        let files = self
            .packs
            .iter()
            .map(|pack| pack.path.clone())
            .chain(self.loose.iter().map(|(_, path)| path.clone()))
            .collect();
        let mut doomed = Doomed { stock: self, files, staying };
        doomed.rescue(vault, wanted)?;
        Ok(doomed)
    }
}

impl Doomed {
    fn is_at_risk(&self, id: &ObjectId) -> bool {
        self.stock.sizes.contains_key(id)
            && !self.stock.is_shared(id)
            && self.staying.iter().all(|pack| pack.offset(id).is_none())
    }

    pub fn endangers(&self, wanted: &[Reached]) -> bool {
        wanted.iter().any(|(id, _)| self.is_at_risk(id))
    }

    /// As many files as can be removed without keeping a step waiting.
    pub fn next_batch(&mut self) -> Vec<PathBuf> {
        self.files.split_off(self.files.len().saturating_sub(100))
    }

    /// Writes those of `wanted` that only the doomed files hold into a pack that stays.
    pub fn rescue(&mut self, vault: &Vault, wanted: &[Reached]) -> Result<()> {
        let at_risk: Vec<_> = wanted.iter().copied().filter(|(id, _)| self.is_at_risk(id)).collect();
        if at_risk.is_empty() {
            return Ok(());
        }
        let (dir, hash) = (&self.stock.dir, self.stock.hash);
        durable::create_private_dir(&dir.join("pack"))?;
        let mut git = git::command(&vault.git_dir_for(hash)?);
        git.env("GIT_OBJECT_DIRECTORY", dir);

        let path = git::pack_objects(git, &dir.join("pack").join(KEPT_PACK), at_risk.iter().copied(), 10)?;
        [&path, &path.with_extension("idx"), &dir.join("pack")].into_iter().try_for_each(|path| durable::sync(path))?;
        // The same objects give the same name, and that pack must then stay.
        self.files.retain(|file| *file != path);
        let pack = Pack::open(path, hash)?;
        let only_it = Odb::of_pack(Pack::open(pack.path.clone(), hash)?);
        crate::base::work::each(false, at_risk, |(id, _)| {
            ensure!(only_it.is_intact(&id)?, "object {id} did not arrive in the new pack, so nothing was deleted");
            Ok(())
        })?;
        self.staying.push(pack);
        Ok(())
    }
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
