//! A copy of a worktree's saved files, made from its stat cache. The copy gets a cache of its own,
//! so that its first snapshot need look only at what was added afterwards.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    path::Path,
};

use rustix::fs::CWD;

use super::write::{RUN, Writer};
use crate::{
    base::{
        copy,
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

/// The nodes that are on disk in a replica, in runs that are each one directory or only files.
fn runs<'n, 'c>(nodes: &'n mut [Node<'c>]) -> Vec<Vec<&'n mut Node<'c>>> {
    let (mut runs, mut files) = (Vec::new(), Vec::new());
    for node in nodes.iter_mut().filter(|node| node.entry.is_some() && node.reason().is_none()) {
        if node.is_captured_dir() {
            runs.push(vec![node]);
        } else {
            files.push(node);
            runs.extend((files.len() == RUN).then(|| std::mem::take(&mut files)));
        }
    }
    runs.extend((!files.is_empty()).then_some(files));
    runs
}

impl Writer<'_> {
    /// Fills the empty directory `to` with what `cache` says is in `from`, and writes the cache of
    /// that copy in `state_dir`. The writer must be dated in the past, so that any later change shows.
    pub fn replicate(&self, cache: &Cache, from: &Path, to: &Path, state_dir: &Path) -> Result<()> {
        let (mut root, source) = (cache.root(), copy::open_dir(CWD, from).ok());
        let dir = File::from(copy::open_dir(CWD, to).cannot("write in", to)?);
        self.progress.start("Writing files", 0);
        let mut fill = || self.replicate_dir(cache, &mut root, b"", source.as_ref().map(AsFd::as_fd), &dir);
        if cache.is_large() { work::widely(fill) } else { fill() }?;
        self.progress.finish();
        cache.write_copy(root, state_dir)
    }

    fn replicate_dir<'c>(
        &self,
        cache: &'c Cache,
        node: &mut Node<'c>,
        place: &[u8],
        from: Option<BorrowedFd>,
        to: &File,
    ) -> Result<()> {
        let mut dir = cache.dir(node.below.cached).context("the stat cache is damaged")?;
        let create = |node: &mut Node<'c>, source: Option<&OwnedFd>| {
            let (entry, name) = (node.entry.expect("it is saved"), &*node.name);
            let failed = || format!("cannot write {}", text::escape(path::join(place, name)));
            self.progress.advance(1);
            if entry.dir().is_none() {
                let source = source.zip(node.evidence()).map(|(dir, (stamp, _))| (dir.as_fd(), name, stamp));
                node.stamp = self.create_file(to.as_fd(), name, entry, source).with_context(failed)?;
                node.marks.remove(Marks::RACY);
                return Ok(());
            }
            rustix::fs::mkdirat(to, name, copy::mode(entry.perm | 0o700)).with_context(failed)?;
            let (made, place) = (copy::open_dir(to, name).with_context(failed)?, path::join(place, name));
            self.replicate_dir(cache, node, &place, from, &made.into())
        };
        work::each(true, runs(&mut dir.nodes), |run| {
            // Opened for each run, so that a deep tree holds one descriptor for each level and not two.
            let from = from.filter(|_| !run[0].is_captured_dir());
            let source = from.and_then(|root| copy::open_dir(root, [b"./", place].concat()).ok());
            run.into_iter().try_for_each(|node| create(node, source.as_ref()))
        })?;
        // The root stays writable for what is yet to be added.
        let perm = node.stamp.perm() | if place.is_empty() { 0o700 } else { 0 };
        node.stamp = copy::finish(to, perm, self.mtime).cannot("write in", path::os(place))?;
        node.marks.remove(Marks::RACY);
        node.below.fresh = Some(Box::new(dir));
        Ok(())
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
        let check_run = |run: Vec<&mut Node>| {
            run.iter().try_for_each(|node| check(cache, made.as_fd(), path::os(&node.name), node))
        };
        work::each(true, runs(&mut dir.nodes), check_run)
    }
    cache.memo().is_some() && check(cache, CWD, root, &cache.root()).is_ok()
}
