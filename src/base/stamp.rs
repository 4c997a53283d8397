//! File metadata as evidence that a file has not changed.

use std::{
    ffi::CStr,
    fs::File,
    os::fd::{AsFd, BorrowedFd},
    path::{Path, PathBuf},
};

use gix::bstr::BString;
use rustix::fs::{AtFlags, FileType, Stat, Timespec, Timestamps, UTIME_NOW};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::Xxh3Default;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::codec;

pub const SECOND: i64 = 1_000_000_000;

/// What `lstat` says of a path. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Stamp {
    pub mtime: i64,
    pub ctime: i64,
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    pub device: u32,
}

impl From<Stat> for Stamp {
    #[allow(clippy::unnecessary_cast, reason = "the fields' widths differ between platforms")]
    fn from(stat: Stat) -> Self {
        let time = |seconds: i64, nanos: i64| seconds.saturating_mul(SECOND).saturating_add(nanos);
        Stamp {
            mtime: time(stat.st_mtime as i64, stat.st_mtime_nsec as i64),
            ctime: time(stat.st_ctime as i64, stat.st_ctime_nsec as i64),
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            mode: stat.st_mode as u32,
            device: stat.st_dev as u32,
        }
    }
}

impl Stamp {
    pub fn at(dir: impl AsFd, path: impl rustix::path::Arg) -> rustix::io::Result<Self> {
        rustix::fs::statat(dir, path, AtFlags::SYMLINK_NOFOLLOW).map(Self::from)
    }

    pub fn of_path(path: &Path) -> rustix::io::Result<Self> {
        Self::at(rustix::fs::CWD, path)
    }

    pub fn of(file: impl AsFd) -> rustix::io::Result<Self> {
        rustix::fs::fstat(file).map(Self::from)
    }

    pub fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode as _)
    }

    pub fn is_dir(&self) -> bool {
        self.kind() == FileType::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind() == FileType::RegularFile
    }

    pub fn is_link(&self) -> bool {
        self.kind() == FileType::Symlink
    }

    pub fn perm(&self) -> u16 {
        (self.mode & 0o7777) as u16
    }

    pub fn is_same_file(&self, other: &Stamp) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }
}

/// A moment by the file system's own clock, taken before a scan.
#[derive(Clone, Copy)]
pub struct FsClock {
    time: i64,
    device: Option<u32>,
}

impl FsClock {
    /// Touches `file` to learn what time its file system gives a write.
    pub fn now(file: &File) -> rustix::io::Result<Self> {
        let now = Timespec { tv_sec: 0, tv_nsec: UTIME_NOW };
        rustix::fs::futimens(file, &Timestamps { last_access: now, last_modification: now })?;
        let stamp = Stamp::of(file)?;
        Ok(FsClock { time: stamp.ctime, device: Some(stamp.device) })
    }

    /// The system's time, for when there is no file to touch.
    pub fn approximate() -> Self {
        FsClock { time: super::system_now() * 1_000_000, device: None }
    }

    /// Whether a later write could leave `stamp` as it is, by falling in the same clock tick.
    pub fn is_racy(&self, stamp: &Stamp) -> bool {
        // Another file system may round its times: FAT does, to two seconds.
        let since = if self.device == Some(stamp.device) { self.time } else { self.time - 2 * SECOND };
        stamp.ctime >= since || (since..since + 10 * SECOND).contains(&stamp.mtime)
    }
}

/// The files that something was read from, so that it is read again only when one of them changes.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sources {
    /// Each ends in a zero byte. Every step reads them all, and one string is quicker than many.
    #[serde(with = "codec")]
    paths: BString,
    /// `None` when a stamp was too recent to be evidence.
    digest: Option<u64>,
}

/// The directory that sources are named from, so that their names are short and outlive a move.
#[derive(Clone, Copy)]
pub struct Base<'a> {
    pub path: &'a Path,
    pub dir: BorrowedFd<'a>,
}

impl Sources {
    /// Call this before reading: a write in between then shows as a change next time.
    pub fn watch(base: Base, paths: impl IntoIterator<Item = PathBuf>, clock: FsClock) -> Self {
        let (mut sources, mut racy) = (Sources::default(), false);
        for path in paths {
            sources.paths.extend(super::path::bytes(path.strip_prefix(base.path).unwrap_or(&path)).iter().chain(b"\0"));
        }
        let digest = sources.digest(base, |stamp| racy |= clock.is_racy(stamp));
        sources.digest = (!racy).then_some(digest);
        sources
    }

    pub fn is_unchanged(&self, base: Base) -> bool {
        self.digest.is_some_and(|digest| digest == self.digest(base, |_| {}))
    }

    fn digest(&self, base: Base, mut inspect: impl FnMut(&Stamp)) -> u64 {
        let mut hasher = Xxh3Default::new();
        for path in self.paths.split_inclusive(|&byte| byte == 0).flat_map(CStr::from_bytes_with_nul) {
            // Through symlinks: configuration often lives in a repository of dotfiles.
            let stamp = rustix::fs::statat(base.dir, if path.is_empty() { c"." } else { path }, AtFlags::empty())
                .map(Stamp::from)
                .unwrap_or_default();
            inspect(&stamp);
            hasher.update(stamp.as_bytes());
        }
        hasher.digest()
    }
}
