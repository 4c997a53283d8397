//! A copy of a worktree's saved files, made from its stat cache. The copy gets a cache of its own,
//! so that its first snapshot need look only at what was added afterwards.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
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
        cache::Cache,
        node::{Marks, Node},
    },
};

type Nodes<'n, 'c> = Vec<&'n mut Node<'c>>;

/// The directories and the files among `nodes` that are on disk in a replica.
fn on_disk<'n, 'c>(nodes: &'n mut [Node<'c>]) -> (Nodes<'n, 'c>, Nodes<'n, 'c>) {
    nodes
        .iter_mut()
        .filter(|node| node.entry.is_some() && node.reason().is_none())
        .partition(|node| node.is_captured_dir())
}

fn cannot_write(place: &[u8], node: &Node) -> String {
    format!("cannot write {}", text::escape(path::join(place, &node.name)))
}

/// A directory that was just made, or some of the files in one, with its path.
enum Job<'n, 'c> {
    Dir(BString, &'n mut Node<'c>),
    Files(BString, Nodes<'n, 'c>),
}

/// A replica in the making. It gives each node the stamp of its copy.
struct Replica<'a, 'n, 'c> {
    writer: &'a Writer<'a>,
    cache: &'c Cache,
    from: Option<BorrowedFd<'a>>,
    to: BorrowedFd<'a>,
    /// The files that only the vault has as they should be, by directory.
    lacking: Mutex<Vec<(BString, Nodes<'n, 'c>)>>,
    /// The directories that get their time and permissions once everything is there.
    unfinished: Mutex<Vec<(BString, &'n mut Stamp)>>,
}

impl Writer<'_> {
    /// Fills the empty directory `to` with what `cache` says is in `from`, and writes the cache of
    /// that copy in `state_dir`. The writer must be dated in the past, so that any later change shows.
    pub fn replicate(&self, cache: &Cache, from: &Path, to: &Path, state_dir: &Path) -> Result<()> {
        let (mut root, from) = (cache.root(), copy::open_dir(CWD, from).ok());
        let (from, dir) = (from.as_ref().map(AsFd::as_fd), copy::open_dir(CWD, to).cannot("write in", to)?);
        // The root stays writable for what is yet to be added.
        root.stamp.mode |= 0o700;
        let (lacking, unfinished) = Default::default();
        let replica = Replica { writer: self, cache, from, to: dir.as_fd(), lacking, unfinished };
        let (roots, first) = (Vec::from_iter(from.into_iter().chain([replica.to])), Job::Dir("".into(), &mut root));
        self.progress.start("Writing files", 0);
        // SAFETY: a job opens what it needs from the roots, and leaves the vault to `complete`.
        unsafe { crew::run(&roots, cache.is_large(), first, |job, hand_on| replica.copy(job, hand_on)) }?;
        replica.complete()?;
        self.progress.finish();
        cache.write_copy(root, state_dir)
    }
}

impl<'n, 'c> Replica<'_, 'n, 'c> {
    fn open(&self, place: &[u8]) -> Result<File> {
        Ok(copy::open_below(self.to, place).cannot("write in", path::os(place))?.into())
    }

    fn copy(&self, job: Job<'n, 'c>, hand_on: &mut dyn FnMut(Job<'n, 'c>)) -> Result<()> {
        let (place, node) = match job {
            Job::Dir(place, node) => (place, node),
            Job::Files(place, files) => return self.copy_files(&place, &self.open(&place)?, files).map(drop),
        };
        node.marks.remove(Marks::RACY);
        let dir = self.cache.dir(node.below.cached).context("the stat cache is damaged")?;
        let (to, (dirs, mut files)) = (self.open(&place)?, on_disk(&mut node.below.fresh.insert(Box::new(dir)).nodes));
        for dir in dirs {
            let mode = copy::mode(dir.stamp.perm() | 0o700);
            rustix::fs::mkdirat(&to, &*dir.name, mode).with_context(|| cannot_write(&place, dir))?;
            hand_on(Job::Dir(path::join(&place, &dir.name), dir));
        }
        // The jobs below must be able to pass through it.
        let can_finish = files.len() <= RUN && node.stamp.perm() & 0o100 != 0;
        while files.len() > RUN {
            hand_on(Job::Files(place.clone(), files.split_off(files.len() - RUN)));
        }
        if self.copy_files(&place, &to, files)? && can_finish {
            self.finish(&place, &to, &mut node.stamp)?;
        } else {
            self.unfinished.lock().expect("no holder panics").push((place, &mut node.stamp));
        }
        crew::close(to);
        Ok(())
    }

    /// Returns whether it could copy them all.
    fn copy_files(&self, place: &BString, to: &File, files: Nodes<'n, 'c>) -> Result<bool> {
        let from: Option<OwnedFd> =
            self.from.filter(|_| !files.is_empty()).and_then(|root| copy::open_below(root, place).ok());
        let mut lacking = Vec::new();
        for node in files {
            self.writer.progress.advance(1);
            let twin = from.as_ref().zip(node.evidence()).map(|(dir, (stamp, _))| (dir.as_fd(), &*node.name, stamp));
            let copy = twin.map_or(Ok(None), |twin| self.writer.copy(twin, to.as_fd(), &node.name, node.stamp.perm()));
            node.marks.remove(Marks::RACY);
            match copy.with_context(|| cannot_write(place, node))? {
                Some(stamp) => node.stamp = stamp,
                None => lacking.push(node),
            }
        }
        from.into_iter().for_each(crew::close);
        let is_whole = lacking.is_empty();
        if !is_whole {
            self.lacking.lock().expect("no holder panics").push((place.clone(), lacking));
        }
        Ok(is_whole)
    }

    fn finish(&self, place: &[u8], dir: &File, stamp: &mut Stamp) -> Result<()> {
        *stamp = copy::finish(dir, stamp.perm(), self.writer.mtime).cannot("write in", path::os(place))?;
        Ok(())
    }

    /// Does what the copying left.
    fn complete(mut self) -> Result<()> {
        let lacking = std::mem::take(self.lacking.get_mut().expect("no holder panics"));
        let parallel = lacking.iter().map(|(_, files)| files.len()).sum::<usize>() > 16;
        work::each(parallel, lacking, |(place, files)| {
            let to = self.open(&place)?;
            work::each(parallel, files, |node| {
                let made = self.writer.unpack(to.as_fd(), &node.name, node.entry.expect("it is saved"));
                node.stamp = made.with_context(|| cannot_write(&place, node))?;
                Ok(())
            })
        })?;
        let mut unfinished = std::mem::take(self.unfinished.get_mut().expect("no holder panics"));
        // A directory's permissions may close the way to those below it.
        unfinished.sort_by_key(|(place, _)| std::cmp::Reverse(place.len()));
        unfinished.into_iter().try_for_each(|(place, stamp)| self.finish(&place, &self.open(&place)?, stamp))
    }
}

/// Whether the replica at `root` is still as its `cache` describes it.
pub fn is_intact(cache: &Cache, root: &Path) -> bool {
    fn check(cache: &Cache, above: BorrowedFd, name: &Path, node: &Node) -> Result<()> {
        let made = node.is_captured_dir().then(|| copy::open_dir(above, name)).transpose()?;
        let stamp = made.as_ref().map_or_else(|| Stamp::at(above, name), Stamp::of)?;
        crate::base::error::ensure!(stamp == node.stamp, "it has changed");
        let Some(made) = made else { return Ok(()) };
        let mut dir = cache.dir(node.below.cached).context("the stat cache is damaged")?;
        let (dirs, files) = on_disk(&mut dir.nodes);
        work::each(true, dirs.chunks(1).chain(files.chunks(RUN)).collect(), |run| {
            run.iter().try_for_each(|node| check(cache, made.as_fd(), path::os(&node.name), node))
        })
    }
    cache.memo().is_some() && check(cache, CWD, root, &cache.root()).is_ok()
}
