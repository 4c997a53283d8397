//! A copy of a worktree's saved files, made from its stat cache. The copy gets a cache of its own,
//! so that its first snapshot need look only at what was added afterwards.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd},
    path::Path,
};

use rustix::fs::CWD;

use super::write::Writer;
use crate::{
    base::{
        copy::{
            self, RUN,
            mirror::{self, Job, Pair, Source},
        },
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

/// Gives each node the stamp of its copy.
struct Replica<'a> {
    writer: &'a Writer<'a>,
    cache: CacheCopy<'a>,
}

impl Writer<'_> {
    /// Fills the empty directory `to` with what `cache` says is in `from`, and writes the cache of
    /// that copy in `state_dir`. The writer must be dated in the past, so that any later change shows.
    pub fn replicate(&self, cache: &Cache, from: &Path, to: &Path, state_dir: &Path) -> Result<()> {
        let (from, to) = (copy::open_dir(CWD, from), copy::open_dir(CWD, to).cannot("write in", to)?);
        let (copy, mut root) = CacheCopy::new(cache, state_dir)?;
        // The root stays writable for what is yet to be added.
        root.node.stamp.mode |= 0o700;
        let replica = Replica { writer: self, cache: copy };
        self.progress.start("Writing files", 0);
        mirror::run(&replica, Pair::new(b"", &from, &to), vec![Job::Dir("".into(), root)], cache.is_large())?;
        self.progress.finish();
        replica.cache.write()
    }
}

fn cannot_write(place: &[u8], node: &Node) -> String {
    format!("cannot write {}", text::escape(path::join(place, &node.name)))
}

// SAFETY: the cache is in memory, progress goes to standard error, and only `make_up` reads the vault.
unsafe impl<'a> Source for Replica<'a> {
    type Entry = Slot<'a>;

    fn describe<'e>(entry: &'e Slot<'a>) -> (&'e [u8], &'e Stamp) {
        (&entry.node.name, &entry.node.stamp)
    }

    fn list(&self, _: Pair, dir: &mut Slot<'a>) -> Result<Vec<Slot<'a>>> {
        let mut entries = self.cache.open(dir)?;
        entries.retain(|entry| is_copied(&entry.node));
        Ok(entries)
    }

    fn copy(&self, at: Pair, file: Slot<'a>) -> Result<Option<Slot<'a>>> {
        self.writer.progress.advance(1);
        let node = &file.node;
        let twin = at.from.ok().zip(node.evidence()).map(|(dir, (stamp, _))| (dir, &*node.name, stamp));
        let copy = twin.map_or(Ok(None), |twin| self.writer.copy(twin, at.to, &node.name, node.stamp.perm()));
        let Some(stamp) = copy.with_context(|| cannot_write(at.place, node))? else { return Ok(Some(file)) };
        self.cache.settle(file, stamp);
        Ok(None)
    }

    fn make_up(&self, place: &[u8], to: BorrowedFd, file: Slot<'a>) -> Result<()> {
        let made = self.writer.unpack(to, &file.node.name, file.node.entry.expect("it is saved"));
        made.with_context(|| cannot_write(place, &file.node)).map(|stamp| self.cache.settle(file, stamp))
    }

    fn finish(&self, made: &File, dir: Slot<'a>) -> std::io::Result<()> {
        copy::finish(made, dir.node.stamp.perm(), self.writer.mtime).map(|stamp| self.cache.settle(dir, stamp))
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
