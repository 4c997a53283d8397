//! SQLite databases, which are only whole together with their `-wal` or `-journal`.
//!
//! Copying the two one after the other under a busy writer usually gives a corrupt pair, so we take
//! the locks that SQLite's own readers take (<https://sqlite.org/walformat.html>, `os_unix.c`). In
//! WAL mode they freeze the database and keep the log append-only, and block no writer. In rollback
//! mode they do block writers, so they are taken only after a copy without them has failed.

use std::{fs::File, io::Read, os::unix::fs::FileExt, time::Duration};

use super::{
    node::{Dir, Marks, Node},
    read::{Failure, settle},
    scan::Scan,
};
use crate::{
    base::{error::Result, path, platform, stamp::Stamp, work},
    vault::tree::{Body, Entry, Flags, Reason},
};

pub const JOURNALS: [&str; 2] = ["-journal", "-wal"];
/// An index of the log, which SQLite rebuilds. A stale one corrupts.
pub const SHARED_MEMORY: &str = "-shm";

/// The bytes of the database whose lock is SQLite's `SHARED`.
const SHARED_RANGE: (i64, i64) = (0x4000_0002, 510);
/// The first two read locks in the `-shm`. A checkpoint needs one, and restarting the log the other.
const READ_MARKS: (i64, i64) = (123, 2);
const ATTEMPTS: usize = 5;
/// Twice the size at which SQLite normally starts its log over.
const LONG_LOG: u64 = 8 << 20;

pub fn is_database(file: &File) -> bool {
    let mut magic = [0; 16];
    file.read_exact_at(&mut magic, 0).is_ok() && magic == *b"SQLite format 3\0"
}

/// The database that `name` would belong to, if it is named like a journal or a `-shm`.
pub fn database_of(name: &[u8]) -> Option<&[u8]> {
    JOURNALS.iter().chain(&[SHARED_MEMORY]).find_map(|suffix| name.strip_suffix(suffix.as_bytes()))
}

/// Waits up to half a second for a gap between a writer's transactions.
fn lock(file: &File, (start, len): (i64, i64)) -> bool {
    let attempt = || platform::try_read_lock(file, start, len).then_some(());
    work::retry(Duration::from_millis(500), Duration::from_micros(200), attempt).is_some()
}

/// How much of the log is in use, by the `-shm`, which begins with two copies of one header.
fn live_length(shm: &File) -> Option<u64> {
    let mut headers = [0; 96];
    shm.read_exact_at(&mut headers, 0).ok()?;
    let (header, copy) = headers.split_at(48);
    let page_size = match u16::from_ne_bytes([header[14], header[15]]) {
        1 => 1 << 16,
        size => u64::from(size),
    };
    let frames = u64::from(u32::from_ne_bytes(header[16..20].try_into().ok()?));
    let is_set_up = header[12] == 1;
    (header == copy && is_set_up).then_some(32 + frames * (24 + page_size))
}

impl<'a> Scan<'a> {
    /// Reads what is still unread in the directory: databases, and files named like their companions.
    pub(super) fn read_databases(&self, dir: &mut Dir<'a>, path: &[u8]) -> Result<()> {
        let unread = |dir: &Dir| -> Vec<Vec<u8>> {
            dir.nodes.iter().filter(|node| node.is(Marks::UNREAD)).map(|node| node.name.to_vec()).collect()
        };
        for name in unread(dir) {
            let Some(at) = dir.position(&name).ok().filter(|&at| dir.nodes[at].is(Marks::UNREAD)) else { continue };
            let is_open_database = |name: &&[u8]| {
                dir.find(name).is_some() && self.open_file(&path::join(path, name)).is_ok_and(|file| is_database(&file))
            };
            let database = database_of(&name).filter(is_open_database);
            if database.is_none() && !dir.nodes[at].flags().contains(Flags::DATABASE) {
                self.read(&mut dir.nodes[at], &path::join(path, &name))?;
            }
            if dir.nodes[at].is(Marks::UNREAD) {
                self.read_database(dir, path, database.unwrap_or(&name))?;
            }
        }
        Ok(())
    }

    fn read_database(&self, dir: &mut Dir<'a>, path: &[u8], name: &[u8]) -> Result<()> {
        let at = dir.position(name).expect("it was listed");
        let flags = dir.nodes[at].flags() & (Flags::IGNORED | Flags::PRIVATE);
        let names = ["", JOURNALS[0], JOURNALS[1], SHARED_MEMORY].map(|suffix| [name, suffix.as_bytes()].concat());
        // A journal can appear between the listing and now.
        let mut nodes = names.map(|name| match dir.position(&name) {
            Ok(at) => dir.nodes.remove(at),
            Err(_) => Node::named(&name),
        });
        let [database, journal, wal, shm] = &mut nodes;
        let mut failure = database.reason().map(Some);
        for attempt in (0..ATTEMPTS).filter(|_| failure.is_none()).collect::<Vec<_>>() {
            for node in [&mut *journal, &mut *wal]
                .into_iter()
                .filter(|node| node.entry.is_none_or(|entry| entry.content().is_none()))
            {
                node.entry =
                    Some(Entry::new(self.placeholder(&database.stamp), 0, node.flags() | flags | Flags::PRIVATE));
            }
            failure = self.read_together([database, journal, wal], path, attempt > 0)?.err();
            if failure != Some(Some(Reason::Changing)) {
                break;
            }
        }
        database
            .entry
            .iter_mut()
            .filter(|entry| entry.reason().is_none())
            .for_each(|entry| entry.flags |= Flags::DATABASE);
        if shm.exists() {
            shm.leave_out(Reason::Regenerable);
        }
        for node in [database, journal, wal] {
            if let Some(failure) = failure {
                settle(node, Err(failure.filter(|_| node.exists())));
            }
        }
        for node in nodes.into_iter().filter(Node::matters) {
            dir.nodes.insert(dir.position(&node.name).expect_err("it was taken out"), node);
        }
        Ok(())
    }

    fn read_start(&self, log: &File, node: &mut Node, length: u64) -> Result<Result<Body, Failure>> {
        if length > self.policy.limits.max_file_size.as_u64() && !node.is(Marks::INCLUDED) {
            return Ok(Err(Some(Reason::TooLarge)));
        }
        self.note_stamp(node, Stamp::of(log)?);
        // These are not all of its bytes, so its stamp must not vouch for them.
        node.marks |= Marks::RACY;
        let content = self.capture.objects.put_stream(&mut log.take(length), length)?;
        Ok(content.map(Body::File).ok_or(Some(Reason::Changing)))
    }

    fn read_together(&self, nodes: [&mut Node; 3], dir: &[u8], insist: bool) -> Result<Result<(), Failure>> {
        let paths = nodes.each_ref().map(|node| path::join(dir, &node.name));
        let database = match self.open_file(&paths[0]) {
            Ok(file) => file,
            Err(failure) => return Ok(Err(failure)),
        };
        let open_shm = || self.open_file(&[paths[0].as_slice(), SHARED_MEMORY.as_bytes()].concat()).ok();
        let mut version = [0];
        let is_wal = database.read_exact_at(&mut version, 18).is_ok() && version == [2];
        // An open log never shrinks, and grows while we hold the locks. Reading all of it each time
        // would hold them ever longer. Only a process that has it open keeps the `-shm` true.
        let log = path::on_disk(&self.capture.project.root, &paths[2]);
        let is_long = Stamp::of_path(&log).is_ok_and(|log| log.size > LONG_LOG) && platform::is_open_elsewhere(&log);
        let is_shared = (insist || is_wal && open_shm().is_some()) && lock(&database, SHARED_RANGE);
        let shm = (is_wal && is_shared).then(open_shm).flatten();
        let is_locked = if is_wal { shm.as_ref().is_some_and(|shm| lock(shm, READ_MARKS)) } else { is_shared };

        let live =
            shm.as_ref().filter(|_| is_locked && is_long && !self.capture.objects.is_preview()).and_then(live_length);

        let mut read = Vec::new();
        for (node, path) in nodes.into_iter().zip(&paths) {
            let file = match self.open_file(path) {
                Err(None) if !read.is_empty() => None,
                Err(failure) => return Ok(Err(failure)),
                Ok(file) => Some(file),
            };
            let is_current =
                |file: &File| !node.is(Marks::UNREAD) && Stamp::of(file).is_ok_and(|stamp| stamp == node.stamp);
            let known =
                node.entry.map(|entry| entry.body).filter(|_| read.is_empty() && file.as_ref().is_some_and(is_current));
            let body = match (&file, known) {
                (None, _) => Err(None),
                (_, Some(body)) => Ok(body),
                (Some(file), None) => match live.filter(|_| *path == paths[2]) {
                    Some(length) => self.read_start(file, node, length)?,
                    None => self.read_once(file, node, path)?,
                },
            };
            match body {
                // Under the lock the database is whole, and a rollback journal only repeats it.
                Err(Some(Reason::Changing)) if is_locked && !is_wal && !read.is_empty() => {
                    read.push((node, path, None, Err(None)))
                }
                Err(Some(reason)) => return Ok(Err(Some(reason))),
                body => read.push((node, path, file, body)),
            }
        }
        for (node, path, file, body) in read.iter().filter(|_| !is_locked) {
            let is_unchanged = Stamp::at(self.root, path.as_slice()).ok() == file.as_ref().map(|_| node.stamp);
            let holds = match (file, body) {
                (Some(file), Ok(Body::File(content))) if node.is(Marks::RACY) => {
                    self.still_holds(file, node, *content)?
                }
                _ => true,
            };
            if !(is_unchanged && holds) {
                return Ok(Err(Some(Reason::Changing)));
            }
        }
        for (node, _, _, body) in read {
            self.capture.progress.advance(node.stamp.size);
            settle(node, body);
        }
        Ok(Ok(()))
    }
}
