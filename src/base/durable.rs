//! Writes that survive a crash or a power cut.

use std::{
    fs::{self, File, OpenOptions},
    io::{Read, Write},
    os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde::{Serialize, de::DeserializeOwned};

use super::{
    error::{Context, IoContext, Result, read_if_exists, remove_if_exists},
    platform, text,
};

/// Flushes a file or a directory to the disk.
pub fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| platform::sync(&file)).cannot("sync", path)
}

pub fn sync_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), sync)
}

/// Creates `dir` and its parents, readable by their owner only.
pub fn create_private_dir(dir: &Path) -> Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(dir).cannot("create", dir)
}

/// Opens a file of our own for reading and writing, creating it if need be.
pub fn open_or_create(path: &Path) -> Result<File> {
    OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path).cannot("write", path)
}

/// A file under a temporary name, removed unless it is committed.
///
/// The name is fixed, and guarded by a lock that the caller holds. What a killed process leaves is
/// therefore replaced by the next one, and leftovers cannot pile up.
pub struct Draft {
    pub file: File,
    path: PathBuf,
    committed: bool,
}

impl Draft {
    pub fn create(path: PathBuf, mode: u32) -> Result<Self> {
        // A leftover may be a link to a file in use, so it is never opened.
        remove_if_exists(&path)?;
        let file = OpenOptions::new().read(true).write(true).create_new(true).mode(mode).open(&path);
        Ok(Draft { file: file.cannot("write", &path)?, path, committed: false })
    }

    /// A draft that holds `bytes` and is on its way to the disk.
    pub fn with(path: PathBuf, mode: u32, bytes: &[u8]) -> Result<Self> {
        let mut draft = Self::create(path, mode)?;
        draft.file.write_all(bytes).cannot("write", &draft.path)?;
        platform::start_sync(&draft.file);
        Ok(draft)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The sync of a directory must follow, before anything relies on the file.
    pub fn sync(&self) -> Result<()> {
        platform::hand_over(&self.file).cannot("write", &self.path)
    }

    /// Gives the file its real name. The caller syncs it before, and its directory after.
    pub fn rename(mut self, to: &Path) -> Result<()> {
        fs::rename(&self.path, to).cannot("write", to)?;
        self.committed = true;
        Ok(())
    }

    pub fn commit(self, to: &Path) -> Result<()> {
        platform::sync(&self.file).cannot("write", &self.path)?;
        self.rename(to)?;
        sync_parent(to)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if !self.committed {
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// Replaces a file so that a reader sees the old bytes or the new ones. A file that exists keeps
/// its permissions, and a new one is private.
pub fn replace(path: &Path, bytes: &[u8]) -> Result<()> {
    let name = format!(".snapfork-tmp-{}", super::random_id());
    let draft = Draft::with(path.with_file_name(name), 0o600, bytes)?;
    if let Ok(old) = fs::metadata(path) {
        draft.file.set_permissions(fs::Permissions::from_mode(old.permissions().mode())).cannot("write", path)?;
    }
    draft.commit(path)
}

/// Durably sets a file of ours that always has the same few bytes. A disk writes a sector whole or
/// not at all, so it is overwritten in place: one sync, where a rename takes two. A new one is made
/// as `draft`. Read it with [`read_sector`].
pub fn write_sector(path: &Path, draft: &Path, bytes: &[u8]) -> Result<()> {
    let file = OpenOptions::new().write(true).open(path).if_exists().cannot("write", path)?;
    let fits = |file: &File| file.metadata().is_ok_and(|file| file.nlink() == 1 && file.len() == bytes.len() as u64);
    let Some(mut file) = file.filter(fits) else { return Draft::with(draft.to_owned(), 0o600, bytes)?.commit(path) };
    let written = file.lock().and_then(|()| file.write_all(bytes)).and_then(|()| file.unlock());
    written.and_then(|()| file.sync_data()).cannot("write", path)
}

/// Reads under a lock, since a read beside a write can see part of each.
pub fn read_sector(path: &Path) -> Result<Option<Vec<u8>>> {
    let Some(mut file) = File::open(path).if_exists().cannot("read", path)? else { return Ok(None) };
    let mut bytes = vec![0; 512];
    let len = file.lock_shared().and_then(|()| file.read(&mut bytes)).cannot("read", path)?;
    bytes.truncate(len);
    Ok(Some(bytes))
}

pub fn write_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, &serde_json::to_vec(value)?)
}

pub fn read_json<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let parse = |bytes: Vec<u8>| serde_json::from_slice(&bytes);
    read_if_exists(path)?.map(parse).transpose().with_context(|| format!("{} is damaged", text::path(path)))
}

/// Removes a directory of our own making, read-only parts included, following no link.
pub fn remove_tree(dir: &Path) -> Result<()> {
    if fs::remove_dir_all(dir).if_exists().is_ok() {
        return Ok(());
    }
    let mut pending = vec![dir.to_owned()];
    while let Some(path) = pending.pop() {
        if fs::symlink_metadata(&path).is_ok_and(|meta| meta.is_dir()) {
            let _ = fs::set_permissions(&path, fs::Permissions::from_mode(0o700));
            pending.extend(fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path()));
        }
    }
    fs::remove_dir_all(dir).if_exists().cannot("remove", dir).map(drop)
}
