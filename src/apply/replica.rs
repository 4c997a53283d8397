//! A copy of a worktree's saved files, made from its stat cache. The copy gets a cache of its own,
//! so that its first snapshot need look only at what was added afterwards.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
    sync::Mutex,
};

use gix::bstr::BString;
use rustix::fs::CWD;

use super::write::Writer;
use crate::{
    base::{
        copy,
        crew::{self, RUN},
        error::{Context, IoContext, Result},
        path,
        stamp::Stamp,
        text, work,
    },
    capture::{
        cache::{Cache, CacheCopy, Slot},
        node::Node,
    },
};

/// Whether a replica has it on disk.
fn is_copied(node: &Node) -> bool {
    node.entry.is_some() && node.reason().is_none()
}

fn cannot_write(place: &[u8], node: &Node) -> String {
    format!("cannot write {}", text::escape(path::join(place, &node.name)))
}

/// A directory that was just made, or some of the files in one, with its path.
enum Job<'c> {
    Dir(BString, Box<Slot<'c>>),
    Files(BString, Vec<Slot<'c>>),
}

/// A replica in the making.
struct Replica<'a> {
    writer: &'a Writer<'a>,
    cache: CacheCopy<'a>,
    from: Option<BorrowedFd<'a>>,
    to: BorrowedFd<'a>,
    /// The files that only the vault has as they should be, by directory.
    lacking: Mutex<Vec<(BString, Vec<Slot<'a>>)>>,
    /// The directories that get their time and permissions once everything is there.
    unfinished: Mutex<Vec<(BString, Slot<'a>)>>,
}

impl Writer<'_> {
    /// Fills the empty directory `to` with what `cache` says is in `from`, and writes the cache of
    /// that copy in `state_dir`. The writer must be dated in the past, so that any later change shows.
    pub fn replicate(&self, cache: &Cache, from: &Path, to: &Path, state_dir: &Path) -> Result<()> {
        let (from, to) = (copy::open_dir(CWD, from).ok(), copy::open_dir(CWD, to).cannot("write in", to)?);
        let (from, to, is_large) = (from.as_ref().map(AsFd::as_fd), to.as_fd(), cache.is_large());
        let (cache, mut root) = CacheCopy::new(cache, state_dir)?;
        // The root stays writable for what is yet to be added.
        root.node.stamp.mode |= 0o700;
        let replica =
            Replica { writer: self, cache, from, to, lacking: Mutex::default(), unfinished: Mutex::default() };
        let (roots, first) = (Vec::from_iter(from.into_iter().chain([to])), Job::Dir("".into(), root.into()));
        self.progress.start("Writing files", 0);
        // SAFETY: a job opens what it needs from the roots, and leaves the vault to `complete`.
        unsafe { crew::run(&roots, is_large, first, |job, hand_on| replica.copy(job, hand_on)) }?;
        replica.complete()?;
        self.progress.finish();
        Ok(())
    }
}

impl<'a> Replica<'a> {
    fn open(&self, place: &[u8]) -> Result<File> {
        Ok(copy::open_below(self.to, place).cannot("write in", path::os(place))?.into())
    }

    fn copy(&self, job: Job<'a>, hand_on: &mut dyn FnMut(Job<'a>)) -> Result<()> {
        let (place, mut dir) = match job {
            Job::Dir(place, dir) => (place, *dir),
            Job::Files(place, files) => return self.copy_files(&place, &self.open(&place)?, files).map(drop),
        };
        let (to, mut files) = (self.open(&place)?, self.cache.open(&mut dir)?);
        files.retain(|slot| is_copied(&slot.node));
        for below in files.extract_if(.., |slot| slot.node.is_captured_dir()) {
            let (node, mode) = (&below.node, copy::mode(below.node.stamp.perm() | 0o700));
            rustix::fs::mkdirat(&to, &*node.name, mode).with_context(|| cannot_write(&place, node))?;
            hand_on(Job::Dir(path::join(&place, &node.name), below.into()));
        }
        // The jobs below must be able to pass through it.
        let can_finish = files.len() <= RUN && dir.node.stamp.perm() & 0o100 != 0;
        while files.len() > RUN {
            hand_on(Job::Files(place.clone(), files.split_off(files.len() - RUN)));
        }
        if self.copy_files(&place, &to, files)? && can_finish {
            self.finish(&place, &to, dir)?;
        } else {
            self.unfinished.lock().expect("no holder panics").push((place, dir));
        }
        crew::close(to);
        Ok(())
    }

    /// Returns whether it could copy them all.
    fn copy_files(&self, place: &BString, to: &File, files: Vec<Slot<'a>>) -> Result<bool> {
        let from = self.from.filter(|_| !files.is_empty()).and_then(|root| copy::open_below(root, place).ok());
        let mut lacking = Vec::new();
        for file in files {
            self.writer.progress.advance(1);
            let node = &file.node;
            let twin = from.as_ref().zip(node.evidence()).map(|(dir, (stamp, _))| (dir.as_fd(), &*node.name, stamp));
            let copy = twin.map_or(Ok(None), |twin| self.writer.copy(twin, to.as_fd(), &node.name, node.stamp.perm()));
            match copy.with_context(|| cannot_write(place, node))? {
                Some(stamp) => self.cache.settle(file, stamp),
                None => lacking.push(file),
            }
        }
        from.into_iter().for_each(crew::close);
        let is_whole = lacking.is_empty();
        if !is_whole {
            self.lacking.lock().expect("no holder panics").push((place.clone(), lacking));
        }
        Ok(is_whole)
    }

    fn finish(&self, place: &[u8], made: &File, dir: Slot) -> Result<()> {
        let stamp = copy::finish(made, dir.node.stamp.perm(), self.writer.mtime).cannot("write in", path::os(place))?;
        self.cache.settle(dir, stamp);
        Ok(())
    }

    /// Does what the copying left, and writes the cache.
    fn complete(mut self) -> Result<()> {
        let lacking = std::mem::take(self.lacking.get_mut().expect("no holder panics"));
        let parallel = lacking.iter().map(|(_, files)| files.len()).sum::<usize>() > 16;
        work::each(parallel, lacking, |(place, files)| {
            let to = self.open(&place)?;
            work::each(parallel, files, |file| {
                let made = self.writer.unpack(to.as_fd(), &file.node.name, file.node.entry.expect("it is saved"));
                made.with_context(|| cannot_write(&place, &file.node)).map(|stamp| self.cache.settle(file, stamp))
            })
        })?;
        let mut unfinished = std::mem::take(self.unfinished.get_mut().expect("no holder panics"));
        // A directory's permissions may close the way to those below it.
        unfinished.sort_by_key(|(place, _)| std::cmp::Reverse(place.len()));
        unfinished.into_iter().try_for_each(|(place, dir)| self.finish(&place, &self.open(&place)?, dir))?;
        self.cache.write()
    }
}

/// Whether the replica at `root` is still as its `cache` describes it.
pub fn is_intact(cache: &Cache, root: &Path) -> bool {
    fn check(cache: &Cache, above: BorrowedFd, name: &Path, node: &Node) -> Result<()> {
        let made = node.is_captured_dir().then(|| copy::open_dir(above, name)).transpose()?;
        let stamp = made.as_ref().map_or_else(|| Stamp::at(above, name), Stamp::of)?;
        crate::base::error::ensure!(stamp == node.stamp, "it has changed");
        let Some(made) = made else { return Ok(()) };
        let dir = cache.dir(node.below.cached).context("the stat cache is damaged")?;
        let (dirs, files): (Vec<_>, Vec<_>) =
            dir.nodes.iter().filter(|node| is_copied(node)).partition(|node| node.is_captured_dir());
        work::each(true, dirs.chunks(1).chain(files.chunks(RUN)).collect(), |run| {
            run.iter().try_for_each(|node| check(cache, made.as_fd(), path::os(&node.name), node))
        })
    }
    cache.memo().is_some() && check(cache, CWD, root, &cache.root()).is_ok()
}
