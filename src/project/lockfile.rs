//! Git's `.lock` files, taken so that one left by a killed snapfork is known to be ours.
//!
//! The lock is a hard link to a draft with a fixed name. A lock that shares the inode of a leftover
//! draft is ours and stale; any other lock is somebody else's and is never touched.

use std::{
    fs::{self, OpenOptions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use super::repo::Repo;
use crate::base::{
    durable::{self, Draft},
    error::{Error, IoContext, Result, list_if_exists, refuse, remove_if_exists},
    platform,
    stamp::Stamp,
    text, work,
};

const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(5);

/// Takes locks in one repository for one worktree, whose own lock the caller holds.
pub struct Locker<'a> {
    repo: &'a Repo,
    prefix: String,
}

/// A held lock. Dropping it gives up the change.
pub struct LockedFile {
    target: PathBuf,
    lock: PathBuf,
    draft: Draft,
    held: bool,
}

impl<'a> Locker<'a> {
    pub fn new(repo: &'a Repo, worktree: &str) -> Self {
        Locker { repo, prefix: format!("snapfork-draft-{worktree}-") }
    }

    pub fn repo(&self) -> &'a Repo {
        self.repo
    }

    fn draft_path(&self, lock: &Path) -> PathBuf {
        self.repo.common_dir.join(format!("{}{}", self.prefix, crate::base::key(crate::base::path::bytes(lock))))
    }

    /// Locks `target`, to replace it with `content`.
    pub fn lock(&self, target: &Path, content: &[u8]) -> Result<LockedFile> {
        self.take(target, self.draft(target, content)?)
    }

    /// Does `first`, and only then locks `target`. The new content reaches the disk meanwhile.
    pub fn lock_after(&self, first: impl FnOnce() -> Result<()>, target: &Path, content: &[u8]) -> Result<LockedFile> {
        let synced = || {
            let draft = self.draft(target, content)?;
            platform::sync(&draft.file).cannot("write", draft.path()).map(|()| draft)
        };
        let (done, draft) = work::join(first, synced);
        self.take(target, done.and(draft)?)
    }

    /// Removes the lock on `target`, if a killed run of ours left it.
    pub fn clear_stale(&self, target: &Path) -> Result<()> {
        let lock = lock_path(target);
        if is_same_file(&self.draft_path(&lock), &lock) { remove_if_exists(&lock) } else { Ok(()) }
    }

    fn draft(&self, target: &Path, content: &[u8]) -> Result<Draft> {
        self.clear_stale(target)?;
        let draft = Draft::with(self.draft_path(&lock_path(target)), 0o666, content)?;
        share_like(&self.repo.common_dir, draft.path());
        Ok(draft)
    }

    fn take(&self, target: &Path, draft: Draft) -> Result<LockedFile> {
        let (lock, deadline) = (lock_path(target), Instant::now() + PATIENCE);
        loop {
            let taken = fs::hard_link(draft.path(), &lock).or_else(|error| match error.kind() {
                ErrorKind::AlreadyExists | ErrorKind::NotFound => Err(error),
                // No hard links here: the lock works, but a stale one will need `doctor`.
                _ => OpenOptions::new().write(true).create_new(true).open(&lock).map(drop),
            });
            match taken {
                Ok(()) => return Ok(LockedFile { target: target.to_owned(), lock, draft, held: true }),
                Err(error) if Instant::now() > deadline && error.kind() == ErrorKind::AlreadyExists => {
                    return Err(held_by_another(&lock));
                }
                Err(error) if error.kind() == ErrorKind::AlreadyExists => std::thread::sleep(POLL),
                Err(error) if error.kind() == ErrorKind::NotFound && Instant::now() < deadline => {
                    let dir = lock.parent().expect("a lock is in a directory");
                    fs::create_dir_all(dir).cannot("create", dir)?;
                }
                Err(error) => return Err(error).cannot("create", &lock),
            }
        }
    }

    pub fn replace(&self, target: &Path, content: &[u8]) -> Result<()> {
        self.lock(target, content)?.commit()
    }

    /// Waits a moment for others to release `targets`, so that a change of several can be refused whole.
    pub fn await_free(&self, targets: &[PathBuf]) -> Result<()> {
        let deadline = Instant::now() + PATIENCE;
        while let Some(lock) = targets.iter().map(|target| lock_path(target)).find(|lock| lock.exists()) {
            if Instant::now() > deadline {
                return Err(held_by_another(&lock));
            }
            std::thread::sleep(POLL);
        }
        Ok(())
    }

    /// Removes the locks and drafts that a killed run left.
    pub fn sweep(&self) -> Result<()> {
        let is_draft = |entry: &fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(self.prefix.as_bytes());
        for draft in list_if_exists(&self.repo.common_dir)?.into_iter().filter(is_draft) {
            let all = walkdir::WalkDir::new(&self.repo.common_dir).into_iter();
            for entry in all.filter_entry(|entry| entry.depth() != 1 || entry.file_name() != "objects").flatten() {
                if entry.path().extension() == Some("lock".as_ref()) && is_same_file(&draft.path(), entry.path()) {
                    remove_if_exists(entry.path())?;
                }
            }
            remove_if_exists(draft.path())?;
        }
        Ok(())
    }
}

fn held_by_another(lock: &Path) -> Error {
    let refusal = refuse(format!("another Git process holds {}", text::path(lock)));
    refusal.hint("if none is running, remove that file and try again").into()
}

fn lock_path(target: &Path) -> PathBuf {
    target.with_added_extension("lock")
}

/// Gives a new file the group access of `dir`, as a shared repository needs.
fn share_like(dir: &Path, file: &Path) {
    if let Some(dir) = Stamp::of_path(dir).ok().filter(|dir| dir.perm() & 0o020 != 0) {
        let _ = fs::set_permissions(file, fs::Permissions::from_mode(dir.mode & 0o666));
    }
}

fn is_same_file(a: &Path, b: &Path) -> bool {
    Stamp::of_path(a).is_ok_and(|a| Stamp::of_path(b).is_ok_and(|b| a.is_same_file(&b)))
}

impl LockedFile {
    /// Adds to the new content, for when it depends on what was read under the lock.
    pub fn write(&mut self, content: &[u8]) -> Result<()> {
        self.draft.file.write_all(content).cannot("write", &self.lock)
    }

    pub fn set_permissions(&self, perm: u16) -> Result<()> {
        self.draft.file.set_permissions(fs::Permissions::from_mode(perm.into())).cannot("write", &self.lock)
    }

    pub fn commit(self) -> Result<()> {
        let target = self.target.clone();
        platform::sync(&self.draft.file).cannot("write", &self.lock)?;
        self.rename().and_then(|()| durable::sync_parent(&target))
    }

    /// Commits what [`Locker::lock_after`] has synced. A power cut may bring back the old content.
    pub fn rename(mut self) -> Result<()> {
        if is_same_file(self.draft.path(), &self.lock) {
            fs::rename(&self.lock, &self.target).cannot("write", &self.target)?;
            self.held = false;
        } else {
            fs::rename(self.draft.path(), &self.target).cannot("write", &self.target)?;
        }
        Ok(())
    }
}

impl Drop for LockedFile {
    fn drop(&mut self) {
        if self.held {
            let _ = fs::remove_file(&self.lock);
        }
    }
}
