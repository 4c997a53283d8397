//! The inotify watches, and the paths that they have reported.
//!
//! The watches follow the directories in the stat cache. A directory counts as dirty from when its
//! watch is added until a scan has seen it again, so nothing falls between a listing and a watch.

use std::{
    collections::HashMap,
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::PathBuf,
};

use gix::bstr::BString;
use rustix::{
    fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags},
    io::Errno,
};

use super::protocol::Touched;
use crate::{
    base::{copy, path, platform, stamp::Stamp},
    capture::{
        cache::{Cache, Token},
        dirty::Doubt,
    },
};

/// Beyond this many paths a full scan is as quick, and needs no memory.
const MAX_DIRTY: usize = 50_000;

struct Dir {
    parent: Option<i32>,
    name: BString,
    /// The block of the cache whose subdirectories all have watches, or 0.
    block: u64,
    children: HashMap<BString, i32>,
}

pub struct Watches {
    root: PathBuf,
    device: u32,
    inotify: OwnedFd,
    dirs: HashMap<i32, Dir>,
    top: Option<i32>,
    generation: String,
    /// Each path with its doubt and the sequence number of its last event.
    dirty: HashMap<BString, (Doubt, u64)>,
    id: u64,
    sequence: u64,
    /// Nothing is known of the events up to this sequence number.
    forgotten: u64,
}

impl Watches {
    pub fn new(root: PathBuf) -> rustix::io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        let (device, id) = (Stamp::of_path(&root)?.device, fastrand::u64(1..) ^ u64::from(std::process::id()));
        let (dirs, dirty, generation) = Default::default();
        Ok(Watches { root, device, inotify, dirs, top: None, generation, dirty, id, sequence: 1, forgotten: 0 })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    pub fn len(&self) -> usize {
        self.dirs.len()
    }

    pub fn mark(&mut self, path: BString, doubt: Doubt) {
        if self.dirty.len() >= MAX_DIRTY {
            self.dirty = HashMap::from([(BString::default(), (Doubt::Tree, self.sequence))]);
        }
        let known = self.dirty.entry(path).or_insert((doubt, 0));
        *known = (known.0.max(doubt), self.sequence);
    }

    fn path(&self, wd: i32) -> BString {
        let mut names: Vec<_> =
            std::iter::successors(self.dirs.get(&wd), |dir| self.dirs.get(&dir.parent?)).map(|dir| &dir.name).collect();
        names.pop();
        names.reverse();
        gix::bstr::join("/", names).into()
    }

    /// Drops every watch. All is then dirty, until a scan has run with new ones in place.
    pub fn reset(&mut self) {
        self.top.into_iter().for_each(|top| self.unwatch(top));
        self.mark(BString::default(), Doubt::Tree);
    }

    /// Drops the watches at and below `wd`, and has the next [`Self::follow`] look there again.
    fn unwatch(&mut self, wd: i32) {
        let Some(Dir { parent, name, .. }) = self.dirs.get(&wd) else { return };
        let (mut above, name) = (*parent, name.clone());
        match above.and_then(|parent| self.dirs.get_mut(&parent)) {
            Some(parent) => drop(parent.children.remove(&name)),
            None => self.top = None,
        }
        while let Some(dir) = above.and_then(|wd| self.dirs.get_mut(&wd)) {
            (dir.block, above) = (0, dir.parent);
        }
        let mut pending = vec![wd];
        while let Some(wd) = pending.pop() {
            let _ = inotify::remove_watch(&self.inotify, wd);
            pending.extend(self.dirs.remove(&wd).into_iter().flat_map(|dir| dir.children.into_values()));
        }
    }

    /// Reads all queued events. The kernel queues each within the call that caused it, so after
    /// this every finished write has been seen.
    pub fn drain(&mut self) -> rustix::io::Result<()> {
        let (fd, mut buffer) = (self.inotify.try_clone().map_err(|_| Errno::MFILE)?, [MaybeUninit::uninit(); 32 << 10]);
        let mut reader = inotify::Reader::new(&fd, &mut buffer);
        // Under a steady stream of events, reading must still come to an end.
        for _ in 0..1_000_000 {
            match reader.next() {
                Ok(event) => self.note(event.wd(), event.events(), event.file_name().map(|name| name.to_bytes())),
                Err(Errno::AGAIN) => return Ok(()),
                Err(Errno::INTR) => {}
                Err(error) => return Err(error),
            }
        }
        self.reset();
        Ok(())
    }

    fn note(&mut self, wd: i32, events: ReadFlags, name: Option<&[u8]>) {
        if events.intersects(ReadFlags::QUEUE_OVERFLOW | ReadFlags::UNMOUNT) {
            return self.reset();
        }
        let Some(dir) = self.dirs.get(&wd) else { return };
        let path = self.path(wd);
        match name {
            None if events.intersects(ReadFlags::DELETE_SELF | ReadFlags::MOVE_SELF | ReadFlags::IGNORED) => {
                self.unwatch(wd);
                self.mark(path, Doubt::Tree);
            }
            None => self.mark(path, Doubt::Path),
            // A directory that is made or moved in reports nothing of what is in it, and one that
            // is moved out goes on reporting.
            Some(name) if events.contains(ReadFlags::ISDIR) => {
                let child = dir.children.get(gix::bstr::BStr::new(name)).copied();
                child.filter(|_| !events.contains(ReadFlags::ATTRIB)).into_iter().for_each(|child| self.unwatch(child));
                self.mark(path::join(&path, name), Doubt::Tree);
            }
            // A file made with `O_TMPFILE` is reported as `#<inode>`, whatever it is linked as.
            Some([b'#', digits @ ..]) if digits.iter().all(u8::is_ascii_digit) => self.mark(path, Doubt::Tree),
            Some(name) => self.mark(
                path::join(&path, name),
                if events.contains(ReadFlags::CLOSE_WRITE) { Doubt::Content } else { Doubt::Path },
            ),
        }
    }

    /// Whether every directory of the cache that was last followed still has its watch.
    pub fn is_complete(&self) -> bool {
        self.top.is_some_and(|top| self.dirs[&top].block != 0)
    }

    /// Makes the watches match the directories in `cache`. It costs what changed there.
    pub fn follow(&mut self, cache: &Cache) -> rustix::io::Result<()> {
        let Some(memo) = cache.memo() else {
            self.mark(BString::default(), Doubt::Tree);
            return Ok(());
        };
        if memo.generation != self.generation {
            self.generation.clone_from(&memo.generation);
            self.dirs.values_mut().for_each(|dir| dir.block = 0);
        }
        if self.top.is_none() {
            self.top = self.watch(None, b"", false)?;
            self.top
                .into_iter()
                .try_for_each(|top| self.follow_dir(cache, top, b"", cache.root_block(), true).map(drop))?;
        }
        self.top.into_iter().try_for_each(|top| self.follow_dir(cache, top, b"", cache.root_block(), false).map(drop))
    }

    /// Returns whether all below is watched. `is_dirty` says that all below is marked already.
    fn follow_dir(
        &mut self,
        cache: &Cache,
        wd: i32,
        dir: &[u8],
        block: u64,
        is_dirty: bool,
    ) -> rustix::io::Result<bool> {
        if block != 0 && self.dirs[&wd].block == block {
            return Ok(true);
        }
        let Some(subdirs) = cache.subdirs(block) else {
            self.mark(dir.into(), Doubt::Tree);
            return Ok(false);
        };
        let is_gone = |name: &BString| subdirs.binary_search_by(|(found, _)| found.cmp(name)).is_err();
        let gone: Vec<_> =
            self.dirs[&wd].children.iter().filter(|(name, _)| is_gone(name)).map(|(_, wd)| *wd).collect();
        gone.into_iter().for_each(|wd| self.unwatch(wd));
        let mut is_complete = true;
        for (name, block) in subdirs {
            let (path, known) = (path::join(dir, &name), self.dirs[&wd].children.get(&name).copied());
            match known.map_or_else(|| self.watch(Some(wd), &path, is_dirty), |child| Ok(Some(child)))? {
                Some(child) => {
                    is_complete &= self.follow_dir(cache, child, &path, block, is_dirty || known.is_none())?
                }
                None => is_complete = false,
            }
        }
        self.dirs.get_mut(&wd).expect("it is being followed").block = if is_complete { block } else { 0 };
        Ok(is_complete)
    }

    /// `None` if the directory cannot be watched. It is then dirty each time it is tried.
    fn watch(&mut self, parent: Option<i32>, dir: &[u8], is_dirty: bool) -> rustix::io::Result<Option<i32>> {
        if !is_dirty {
            self.mark(dir.into(), Doubt::Tree);
        }
        let on_disk = path::on_disk(&self.root, dir);
        let is_local = Stamp::of_path(&on_disk).is_ok_and(|stamp| {
            stamp.device == self.device
                || copy::open_dir(rustix::fs::CWD, &on_disk).is_ok_and(platform::reports_changes)
        });
        let changes =
            WatchFlags::MODIFY | WatchFlags::ATTRIB | WatchFlags::CLOSE_WRITE | WatchFlags::CREATE | WatchFlags::DELETE;
        let moves = WatchFlags::MOVE | WatchFlags::DELETE_SELF | WatchFlags::MOVE_SELF;
        let wd = match is_local.then(|| {
            inotify::add_watch(&self.inotify, &on_disk, changes | moves | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW)
        }) {
            // A known one means that two paths lead to this directory.
            Some(Ok(wd)) if !self.dirs.contains_key(&wd) => wd,
            Some(Err(error @ (Errno::NOSPC | Errno::NOMEM))) => return Err(error),
            _ => return Ok(None),
        };
        let name = BString::from(path::split(dir).1);
        parent.and_then(|parent| self.dirs.get_mut(&parent)).map(|parent| parent.children.insert(name.clone(), wd));
        self.dirs.insert(wd, Dir { parent, name, block: 0, children: HashMap::new() });
        Ok(Some(wd))
    }

    /// What was touched after `since`, and the token to ask with next time.
    pub fn changes(&mut self, since: Token) -> (Token, Vec<Touched>) {
        let is_known = since.watcher == self.id && since.sequence >= self.forgotten;
        if is_known {
            self.forgotten = since.sequence;
            self.dirty.retain(|_, (_, sequence)| *sequence > since.sequence);
            if self.dirty.is_empty() {
                self.dirty.shrink_to(64);
                // The same token, so that the cache need not be written.
                return (since, Vec::new());
            }
        }
        let mut paths: Vec<_> = self.dirty.iter().map(|(path, (doubt, _))| Touched(path.clone(), *doubt)).collect();
        paths.extend((!is_known).then(|| Touched(BString::default(), Doubt::Tree)));
        self.sequence += 1;
        (Token { watcher: self.id, sequence: self.sequence - 1 }, paths)
    }
}
