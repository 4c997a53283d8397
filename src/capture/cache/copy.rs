//! The cache of a copy of a worktree, filled in by the threads that make the copy.

use std::{
    path::Path,
    sync::{Mutex, MutexGuard},
};

use zerocopy::FromBytes;

use super::{Cache, Frame, Header, Memo, Update, encode_dir, encode_node, file, seal};
use crate::{
    base::{
        error::{Context, Result},
        stamp::Stamp,
    },
    capture::{
        git_state::RepoMemo,
        node::{Dir, Marks, Node},
    },
};

pub struct CacheCopy<'c> {
    original: &'c Cache,
    update: Mutex<Update>,
}

/// One of the original's nodes, and where the copy has it.
pub struct Slot<'c> {
    pub node: Node<'c>,
    at: usize,
}

impl<'c> CacheCopy<'c> {
    /// Begins the cache that will be in `state_dir`, and returns its root too.
    pub fn new(original: &'c Cache, state_dir: &Path) -> Result<(Self, Slot<'c>)> {
        let old = original.memo().context("there is no stat cache")?;
        let memo = Memo::new(old.state, old.policy, old.repos.iter().map(RepoMemo::without_sources).collect());
        let mut update = Update::whole(file(state_dir), None, memo);
        update.bytes.reserve(old.compact_len as usize + (8 << 10));
        let copy = CacheCopy { original, update: Mutex::new(update) };
        let (block, mut root) = copy.add(Dir { nodes: vec![original.root()], ..Dir::default() });
        copy.update().memo.root = block;
        Ok((copy, root.remove(0)))
    }

    fn update(&self) -> MutexGuard<'_, Update> {
        self.update.lock().expect("no holder panics")
    }

    fn add(&self, mut dir: Dir<'c>) -> (u64, Vec<Slot<'c>>) {
        let (mut update, mut places) = (self.update(), Vec::with_capacity(dir.nodes.len()));
        // No copy enters these, so their blocks come along as they are.
        for node in dir.nodes.iter_mut().filter(|node| !node.is_captured_dir()) {
            self.original.encode_below(node, &mut update);
        }
        let block = update.add_block(|out| encode_dir(&dir, out, |at| places.push(at)));
        (block, dir.nodes.into_iter().zip(places).map(|(node, at)| Slot { node, at }).collect())
    }

    /// The entries of the directory `dir`. Each that is copied must be [settled](Self::settle), as must `dir`.
    pub fn open(&self, dir: &mut Slot<'c>) -> Result<Vec<Slot<'c>>> {
        let (block, slots) = self.add(self.original.dir(dir.node.below.cached).context("the stat cache is damaged")?);
        dir.node.below.cached = block;
        Ok(slots)
    }

    /// Gives a node the stamp of its copy, which must be dated in the past so that any later change shows.
    pub fn settle(&self, Slot { mut node, at }: Slot, stamp: Stamp) {
        node.stamp = stamp;
        node.marks.remove(Marks::RACY);
        // It is as long as it was, so it can be encoded at the end and moved to its place.
        let bytes = &mut self.update().bytes;
        let end = bytes.len();
        encode_node(&node, bytes);
        bytes.copy_within(end.., at);
        bytes.truncate(end);
    }

    pub fn write(self) -> Result<()> {
        let mut update = self.update.into_inner().expect("no holder panics");
        let mut rest = &mut update.bytes[size_of::<Header>()..];
        while let Ok((frame, _)) = Frame::read_from_prefix(rest) {
            seal(rest.split_off_mut(..size_of::<Frame>() + frame.len as usize).expect("the block is whole"));
        }
        update.write()
    }
}
