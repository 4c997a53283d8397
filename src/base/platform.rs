//! The calls that differ between Linux and macOS.

use std::{
    ffi::{CStr, OsStr},
    fs::File,
    io,
    os::{
        fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
        unix::process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use rustix::{fs::RenameFlags, io::Errno};

pub use os::*;

/// Flushes a file or directory. On macOS the standard library asks the drive to empty its cache too.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // Some network and FUSE file systems have nothing to sync for a directory.
        Err(error) if matches!(error.kind(), io::ErrorKind::InvalidInput | io::ErrorKind::Unsupported) => Ok(()),
        result => result,
    }
}

/// Renames, failing if something is at `to`.
pub fn rename_new(dir: impl AsFd, from: &Path, to: &Path) -> rustix::io::Result<()> {
    match rustix::fs::renameat_with(&dir, from, &dir, to, RenameFlags::NOREPLACE) {
        // NFS and some FUSE file systems lack the flag.
        Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match super::stamp::Stamp::at(&dir, to) {
            Err(Errno::NOENT) => rustix::fs::renameat(&dir, from, &dir, to),
            found => found.and(Err(Errno::EXIST)),
        },
        result => result,
    }
}

/// Bytes free for an ordinary user, on the file system of `path`.
pub fn free_space(path: &Path) -> Option<u64> {
    rustix::fs::statvfs(path).ok().map(|fs| fs.f_bavail.saturating_mul(fs.f_frsize))
}

pub fn is_alive(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(rustix::process::Pid::from_raw);
    pid.is_some_and(|pid| rustix::process::test_kill_process(pid) != Err(Errno::SRCH))
}

/// Tries to take a shared lock on a range of bytes. It lasts until `file` is closed.
pub fn try_read_lock(file: &File, start: i64, len: i64) -> bool {
    // SAFETY: `flock` is plain data, and the call only reads it.
    unsafe {
        let mut lock: libc::flock = std::mem::zeroed();
        (lock.l_type, lock.l_start, lock.l_len) = (libc::F_RDLCK as _, start as _, len as _);
        libc::fcntl(file.as_raw_fd(), libc::F_OFD_SETLK, &lock) == 0
    }
}

/// Whether another process has the file open. Its locks show even from another container.
pub fn is_open_elsewhere(path: &Path) -> bool {
    let is_locked = File::open(path).is_ok_and(|file| {
        let probe = rustix::process::Flock::from(rustix::process::FlockType::WriteLock);
        rustix::process::fcntl_getlk(&file, &probe).is_ok_and(|holder| holder.is_some())
    });
    is_locked || !processes_using(path).is_empty()
}

/// Starts this program again, apart from the caller: it holds none of its output or directories.
pub fn spawn_self<A: AsRef<OsStr>>(args: impl IntoIterator<Item = A>) -> io::Result<()> {
    let mut command = Command::new(std::env::current_exe()?);
    command.args(args).current_dir("/").process_group(0);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(drop)
}

/// Closes what the caller of the command that started us had open, such as a lock or a pipe that
/// it waits on.
///
/// # Safety
///
/// Nothing in this process may own a descriptor yet, the standard three aside.
pub unsafe fn close_inherited() {
    let listed = std::fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    let open: Vec<i32> = listed.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    for fd in open.into_iter().filter(|&fd| fd > 2) {
        // SAFETY: by the caller's promise. The listing's own descriptor is closed already, which only fails.
        unsafe { libc::close(fd) };
    }
}

/// Lets every other process go first.
pub fn lower_priority() {
    let _ = rustix::process::setpriority_process(None, 19);
}

#[cfg(target_os = "linux")]
mod os {
    use std::{fs, mem::MaybeUninit, os::fd::IntoRawFd};

    use super::*;

    /// Starts writing `file` out, so that several files share one wait for the disk.
    pub fn start_sync(file: &File) {
        // SAFETY: the descriptor is open, and the call touches no memory of ours.
        unsafe { libc::sync_file_range(file.as_raw_fd(), 0, 0, libc::SYNC_FILE_RANGE_WRITE) };
    }

    /// Like [`sync`], for a file that is one of several before a last [`sync`].
    pub fn hand_over(file: &File) -> io::Result<()> {
        sync(file)
    }

    /// Flushes the whole file system of `file`: quicker than syncing thousands of files.
    pub fn sync_file_system(file: &File) -> io::Result<()> {
        Ok(rustix::fs::syncfs(file)?)
    }

    /// Makes `to`, which is empty, share the blocks of `from`, where the file system can.
    pub fn clone_into(from: &File, to: &File) -> bool {
        rustix::fs::ioctl_ficlone(to, from).is_ok()
    }

    /// Copies up to `size` bytes: inside the kernel, unless they are too few to repay setting that up.
    pub fn copy_bytes(from: &File, mut to: &File, mut size: u64) -> io::Result<()> {
        if let Some(buffer) = [MaybeUninit::uninit(); 32 << 10].get_mut(..size as usize) {
            let (bytes, _) = rustix::io::read(from, buffer)?;
            io::Write::write_all(&mut to, bytes)?;
            size -= bytes.len() as u64;
        }
        while size > 0 {
            match rustix::fs::sendfile(to, from, None, size.min(1 << 30) as usize)? {
                0 => break,
                len => size -= len as u64,
            }
        }
        Ok(())
    }

    /// Linux has had the call since 5.9.
    unsafe fn close_range(first: i32, last: i32, flags: u32) -> bool {
        // SAFETY: by the caller's promise that the descriptors are its to close.
        unsafe { libc::syscall(libc::SYS_close_range, first, last, flags) == 0 }
    }

    /// Gives this thread a table of descriptors of its own, if it can. The table holds only the standard
    /// three and `kept`, since a copy of a lock's descriptor would keep the lock from being released.
    ///
    /// # Safety
    ///
    /// The process has other threads. This one must use no other descriptor of theirs, and give them none.
    pub unsafe fn detach_descriptors(kept: &[BorrowedFd]) -> bool {
        let mut kept: Vec<_> = kept.iter().map(AsRawFd::as_raw_fd).chain([0, 1, 2]).collect();
        kept.sort_unstable();
        let mut gaps = kept.windows(2).map(|pair| (pair[0] + 1, pair[1] - 1)).filter(|(first, last)| first <= last);
        // SAFETY: the first call closes only in the new table, and the others run only if there is one.
        unsafe {
            close_range(kept[kept.len() - 1] + 1, i32::MAX, libc::CLOSE_RANGE_UNSHARE)
                && gaps.all(|(first, last)| close_range(first, last, 0))
        }
    }

    /// Closes `files`, with one call for each row of numbers. It is for a thread that could detach its own.
    pub fn close_all(files: &mut Vec<OwnedFd>) {
        let mut numbers: Vec<_> = files.drain(..).map(IntoRawFd::into_raw_fd).collect();
        numbers.sort_unstable();
        for row in numbers.chunk_by(|a, b| a + 1 == *b) {
            // SAFETY: every number in the row was owned.
            unsafe { close_range(row[0], row[row.len() - 1], 0) };
        }
    }

    /// Only macOS clones by name.
    pub fn clone_as(_: &File, _: BorrowedFd<'_>, _: &[u8]) -> bool {
        false
    }

    /// Calls `each` with every name in `dir`, `.` and `..` too.
    pub fn list(dir: BorrowedFd<'_>, mut each: impl FnMut(&CStr)) -> rustix::io::Result<()> {
        let mut buffer = [MaybeUninit::uninit(); 32 << 10];
        let mut entries = rustix::fs::RawDir::new(dir, &mut buffer);
        while let Some(entry) = entries.next() {
            each(entry?.file_name());
        }
        Ok(())
    }

    fn kind(dir: impl AsFd) -> u32 {
        rustix::fs::fstatfs(dir).map_or(0, |fs| fs.f_type as u32)
    }

    /// Whether every new or removed name changes its directory's times: ext4, XFS, Btrfs, tmpfs,
    /// F2FS, ZFS and bcachefs.
    pub fn stamps_directories(dir: impl AsFd) -> bool {
        matches!(kind(dir), 0xef53 | 0x5846_5342 | 0x9123_683e | 0x0102_1994 | 0xf2f5_2010 | 0x2fc1_2fc1 | 0xca45_1a4e)
    }

    /// Whether all ordinary writes pass through this kernel: the local file systems, and overlays.
    pub fn reports_changes(dir: impl AsFd) -> bool {
        stamps_directories(&dir) || kind(&dir) == 0x794c_7630
    }

    /// The other processes that have `path` open, work in it, or hold something below it.
    pub fn processes_using(path: &Path) -> Vec<u32> {
        let entries = |dir: PathBuf| fs::read_dir(dir).into_iter().flatten().flatten();
        let uses = |pid: &u32| {
            let process = PathBuf::from(format!("/proc/{pid}"));
            let mut links = entries(process.join("fd")).map(|entry| entry.path()).chain([process.join("cwd")]);
            links.any(|link| fs::read_link(link).is_ok_and(|target| target.starts_with(path)))
        };
        let pids = entries("/proc".into()).filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        pids.filter(|&pid| pid != std::process::id()).filter(uses).collect()
    }
}

#[cfg(not(target_os = "linux"))]
mod os {
    use super::*;

    pub fn start_sync(_: &File) {}

    /// Gives the file to the drive. The [`sync`] that follows empties the drive's cache for all at once.
    pub fn hand_over(file: &File) -> io::Result<()> {
        Ok(rustix::fs::fsync(file)?)
    }

    pub fn clone_into(_: &File, _: &File) -> bool {
        false
    }

    pub fn copy_bytes(from: &File, mut to: &File, size: u64) -> io::Result<()> {
        io::copy(&mut io::Read::take(from, size), &mut to).map(drop)
    }

    /// # Safety
    ///
    /// It does nothing: only on Linux can a thread have descriptors of its own.
    pub unsafe fn detach_descriptors(_: &[BorrowedFd]) -> bool {
        false
    }

    pub fn close_all(files: &mut Vec<OwnedFd>) {
        files.clear();
    }

    /// Creates `name` in `dir` as a clone of `from`, where the file system can.
    pub fn clone_as(from: &File, dir: BorrowedFd<'_>, name: &[u8]) -> bool {
        rustix::fs::fclonefileat(from, dir, name, rustix::fs::CloneFlags::NOFOLLOW).is_ok()
    }

    pub fn sync_file_system(file: &File) -> io::Result<()> {
        rustix::fs::sync();
        sync(file)
    }

    pub fn list(dir: BorrowedFd<'_>, mut each: impl FnMut(&CStr)) -> rustix::io::Result<()> {
        rustix::fs::Dir::read_from(dir)?.try_for_each(|entry| entry.map(|entry| each(entry.file_name())))
    }

    pub fn stamps_directories(dir: impl AsFd) -> bool {
        rustix::fs::fstatfs(dir).is_ok_and(|fs| fs.f_fstypename[..5] == b"apfs\0".map(|byte| byte as libc::c_char))
    }

    pub fn processes_using(path: &Path) -> Vec<u32> {
        let mut lsof = Command::new("/usr/sbin/lsof");
        lsof.arg("-t").arg(if path.is_dir() { "+D" } else { "--" }).arg(PathBuf::from(path));
        let output = lsof.output().map(|output| output.stdout).unwrap_or_default();
        let text = String::from_utf8_lossy(&output);
        text.lines().filter_map(|line| line.parse().ok()).filter(|&pid| pid != std::process::id()).collect()
    }
}
