//! Reads what the walk marked, and writes the trees above it.

use std::sync::Arc;

use gix::objs::{Kind, tree::EntryKind};

use super::{
    node::{Dir, Marks, Node},
    scan::Scan,
    sqlite,
};
use crate::{
    base::{error::Result, path, work},
    vault::tree::{self, Body, Entry, Flags, Listing},
};

/// The work that a walk has left.
#[derive(Default)]
struct Load {
    dirs: usize,
    files: usize,
    bytes: u64,
}

impl Load {
    fn add(&mut self, node: &Node) {
        if node.is(Marks::UNREAD) {
            (self.files, self.bytes) = (self.files + 1, self.bytes + node.stamp.size);
        }
        if let Some(dir) = &node.below.fresh {
            self.dirs += 1;
            dir.nodes.iter().for_each(|node| self.add(node));
        }
    }
}

fn entries<'d>(dir: &'d Dir) -> impl Iterator<Item = (&'d [u8], Entry)> {
    dir.nodes.iter().filter_map(|node| Some((&*node.name, node.entry?)))
}

fn public_entries<'d>(dir: &'d Dir) -> impl Iterator<Item = (&'d [u8], EntryKind, gix::ObjectId)> {
    dir.nodes.iter().filter_map(|node| node.public().map(|(kind, id)| (&*node.name, kind, id)))
}

fn listing(dir: &Dir) -> Arc<Listing> {
    Arc::new(entries(dir).map(|(name, entry)| (name.into(), entry)).collect())
}

impl<'a> Scan<'a> {
    pub fn store(&self, root: &mut Node<'a>) -> Result<()> {
        let mut load = Load::default();
        load.add(root);
        if load.files > 16 {
            // With this many, it pays to look for each among the objects already there.
            self.capture.objects.odb.packs();
        }
        self.capture.progress.start("Saving files", load.bytes);
        self.store_dir(root, b"", true, load.files + load.dirs > 48 || load.bytes > 4 << 20)
    }

    fn store_dir(&self, node: &mut Node<'a>, path: &[u8], is_published: bool, parallel: bool) -> Result<()> {
        let (objects, is_repo) =
            (self.capture.objects, node.flags().contains(Flags::REPO) && !node.is(Marks::TRACKED_BELOW));
        let is_published = is_published && !is_repo;
        let Some(old_id) = node.entry.and_then(|entry| entry.dir()) else { return Ok(()) };
        let Some(dir) = node.below.fresh.as_deref_mut() else { return Ok(()) };

        let is_due = |node: &&mut Node| {
            node.below.fresh.is_some() || node.is(Marks::UNREAD) && sqlite::database_of(&node.name).is_none()
        };
        work::each(parallel, dir.nodes.iter_mut().filter(is_due).collect(), |node| {
            let path = path::join(path, &node.name);
            if node.is(Marks::UNREAD) {
                self.read(node, &path)
            } else {
                self.store_dir(node, &path, is_published, parallel)
            }
        })?;
        self.read_databases(dir, path)?;
        dir.nodes.retain(Node::matters);

        let old = self.cache.dir(node.below.cached).filter(|_| !old_id.is_null());
        if old.as_ref().is_none_or(|old| !entries(old).eq(entries(dir))) {
            let id = objects.put_dir(entries(dir))?;
            if let Some(old) = &old {
                // The step's diff then needs no pack.
                objects.remember(old_id, listing(old));
                objects.remember(id, listing(dir));
            }
            let mut flags = node.entry.map(|entry| entry.flags).unwrap_or_default();
            flags.set(Flags::GAPS, tree::has_gaps(dir.nodes.iter().filter_map(|node| node.entry.as_ref())));
            node.entry = Some(Entry::new(Body::Dir(id), node.stamp.perm(), flags));
        }
        let was_published = |old: &Dir| old.context == dir.context && public_entries(old).eq(public_entries(dir));
        if is_published && !old.as_ref().is_some_and(was_published) {
            let public: Vec<_> = public_entries(dir).collect();
            let is_wanted = !public.is_empty() || path.is_empty();
            let id = is_wanted.then(|| objects.put(Kind::Tree, &tree::encode_git_tree(public))).transpose()?;
            node.below.public = id.map(|id| (EntryKind::Tree, id));
        }
        Ok(())
    }
}
