//! Copies of files and trees: by reflink where the file system can, never by a link that two
//! writers would share.

use std::{
    fs::{self, File},
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};

use super::{
    error::{IoContext, Result},
    path, platform,
    progress::Progress,
    stamp::{SECOND, Stamp},
    work,
};

#[cfg_attr(target_os = "macos", expect(clippy::useless_conversion, reason = "a mode has 16 bits there"))]
pub fn mode(perm: u16) -> Mode {
    Mode::from_raw_mode(perm.into())
}

/// Opens a directory, unless its last name is a symlink.
pub fn open_dir(dir: impl AsFd, path: impl rustix::path::Arg) -> rustix::io::Result<OwnedFd> {
    rustix::fs::openat(
        dir,
        path,
        OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC,
        Mode::empty(),
    )
}

/// Like [`open_dir`], for a path from `root` that may be empty.
pub fn open_below(root: impl AsFd, path: &[u8]) -> rustix::io::Result<OwnedFd> {
    open_dir(root, if path.is_empty() { b"." } else { path })
}

/// Opens a file to read, unless its last name is a symlink, and without waiting if it is a pipe.
pub fn open_file(dir: impl AsFd, path: impl rustix::path::Arg) -> rustix::io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::openat(dir, path, flags, Mode::empty()).map(File::from)
}

/// Creates a file that did not exist. [`finish`] gives it any bits that the umask withheld.
pub fn create(dir: BorrowedFd, name: &[u8], perm: u16) -> io::Result<File> {
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(dir, name, flags, mode(perm & 0o777))?.into())
}

/// Creates a symlink, and returns its stamp.
pub fn create_link(dir: BorrowedFd, name: &[u8], target: &[u8], mtime: Option<i64>) -> rustix::io::Result<Stamp> {
    rustix::fs::symlinkat(target, dir, name)?;
    mtime.map(|mtime| rustix::fs::utimensat(dir, name, &times(mtime), AtFlags::SYMLINK_NOFOLLOW)).transpose()?;
    Stamp::at(dir, name)
}

pub fn times(mtime: i64) -> Timestamps {
    let last_modification = Timespec { tv_sec: mtime.div_euclid(SECOND), tv_nsec: mtime.rem_euclid(SECOND) as _ };
    Timestamps { last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT }, last_modification }
}

/// Sets a written file's permissions and time, and returns its stamp.
pub fn finish(file: &File, perm: u16, mtime: Option<i64>) -> io::Result<Stamp> {
    mtime.map(|mtime| rustix::fs::futimens(file, &times(mtime))).transpose()?;
    let stamp = Stamp::of(file)?;
    // Some file systems have no permissions to set.
    Ok(if stamp.perm() != perm && rustix::fs::fchmod(file, mode(perm)).is_ok() { Stamp::of(file)? } else { stamp })
}

/// Remembers that reflinks do not work, so that they are tried once.
#[derive(Default)]
pub struct Copier {
    cannot_clone: AtomicBool,
}

impl Copier {
    /// Creates `name` in `dir` with the `size` bytes of `from`.
    pub fn file(&self, from: &File, size: u64, dir: BorrowedFd, name: &[u8], perm: u16) -> io::Result<File> {
        let may_clone = size > 0 && !self.cannot_clone.load(Relaxed);
        if may_clone && platform::clone_as(from, dir, name) {
            return Ok(open_file(dir, name)?);
        }
        let to = create(dir, name, perm)?;
        if size > 0 && !(may_clone && platform::clone_into(from, &to)) {
            self.cannot_clone.store(true, Relaxed);
            platform::copy_bytes(from, &to, size)?;
        }
        Ok(to)
    }

    /// Copies a file, symlink or directory with its permissions and times, no time later than
    /// `newest`. Sockets and devices are passed over, and so is what vanishes meanwhile.
    pub fn tree(&self, from: &Path, to: &Path, newest: i64, progress: &dyn Progress) -> Result<()> {
        let parent = |path: &Path| open_dir(rustix::fs::CWD, path.parent().unwrap_or(path)).cannot("open", path);
        let name = |path: &'_ Path| path::bytes(path.file_name().unwrap_or_default().as_ref()).to_owned();
        let job = Job { copier: self, newest, progress };
        job.copy(parent(from)?.as_fd(), &name(from), parent(to)?.as_fd(), &name(to), from)
    }
}

struct Job<'a> {
    copier: &'a Copier,
    newest: i64,
    progress: &'a dyn Progress,
}

impl Job<'_> {
    fn copy(&self, from: BorrowedFd, name: &[u8], to: BorrowedFd, new_name: &[u8], shown: &Path) -> Result<()> {
        let Some(stamp) = Stamp::at(from, name).if_exists().cannot("read", shown)? else { return Ok(()) };
        let mtime = stamp.mtime.min(self.newest);
        self.progress.advance(1);
        if stamp.is_file() {
            let Some(input) = open_file(from, name).if_exists().cannot("read", shown)? else { return Ok(()) };
            let copy = self.copier.file(&input, stamp.size, to, new_name, stamp.perm());
            return copy.and_then(|file| finish(&file, stamp.perm(), Some(mtime))).cannot("copy", shown).map(drop);
        }
        if stamp.is_link() {
            let target = rustix::fs::readlinkat(from, name, Vec::new()).cannot("read", shown)?;
            rustix::fs::symlinkat(target, to, new_name).cannot("copy", shown)?;
        } else if stamp.is_dir() {
            rustix::fs::mkdirat(to, new_name, mode(0o700)).cannot("copy", shown)?;
            let (source, copy) =
                (open_dir(from, name).cannot("read", shown)?, open_dir(to, new_name).cannot("copy", shown)?);
            let mut names = Vec::new();
            platform::list(source.as_fd(), |name| names.push(name.to_bytes().to_owned())).cannot("list", shown)?;
            names.retain(|name| name != b"." && name != b"..");
            work::each(true, names, |name| {
                self.copy(source.as_fd(), &name, copy.as_fd(), &name, &shown.join(path::os(&name)))
            })?;
            rustix::fs::fchmod(&copy, mode(stamp.perm())).cannot("copy", shown)?;
        } else {
            return Ok(());
        }
        rustix::fs::utimensat(to, new_name, &times(mtime), AtFlags::SYMLINK_NOFOLLOW).cannot("copy", shown)
    }
}

/// Moves a file or directory, by copying if `to` is on another file system.
pub fn move_tree(from: &Path, to: &Path) -> Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {
            Copier::default().tree(from, to, i64::MAX, &super::progress::Silent)?;
            File::open(to.parent().unwrap_or(to))
                .and_then(|dir| platform::sync_file_system(&dir))
                .cannot("sync", to)?;
            if fs::remove_file(from).is_ok() { Ok(()) } else { super::durable::remove_tree(from) }
        }
        result => result.cannot("move", from),
    }
}
