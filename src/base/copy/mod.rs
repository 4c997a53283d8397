//! Copies of files and trees: by reflink where the file system can, never by a link that two
//! writers would share.

mod crew;
pub mod mirror;
mod tree;

use std::{
    fs::File,
    io,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use gix::bstr::ByteSlice;
use rustix::fs::{AtFlags, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT};

pub use self::{
    crew::close,
    tree::{move_tree, trees},
};
use super::{
    platform,
    stamp::{SECOND, Stamp},
};

/// Two threads that copy into one directory mostly wait for each other, so each takes this many files.
pub const RUN: usize = 128;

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

/// Like [`open_dir`], for a path from `root` that may be empty, or longer than one call takes.
pub fn open_below(root: impl AsFd, path: &[u8]) -> rustix::io::Result<OwnedFd> {
    match path.get(..libc::PATH_MAX as usize).and_then(|start| start.rfind_byte(b'/')) {
        Some(end) => open_below(open_dir(root, &path[..end])?, &path[end + 1..]),
        None => open_dir(root, if path.is_empty() { b"." } else { path }),
    }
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
}
