//! Reads what the walk marked, and writes the trees above it.

use gix::objs::{Kind, tree::EntryKind};

use super::{
    node::{Dir, Marks, Node},
    scan::Scan,
    sqlite,
};
use crate::{
    base::{error::Result, path, work},
    vault::{
        diff::pair_up,
        tree::{self, Body, Entry, Flags, Listing},
    },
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

/// How a directory differs from the one in the cache.
#[derive(Default)]
struct Comparison {
    /// The entries that differ, as they were and as they are.
    sides: [Listing; 2],
    is_public_same: bool,
}

impl Comparison {
    fn of<'c>(old: &Dir, old_nodes: impl Iterator<Item = Node<'c>>, new: &Dir) -> Self {
        let mut found = Comparison { is_public_same: old.context == new.context, ..Self::default() };
        for (old, new) in pair_up(old_nodes, &new.nodes, |old, new| old.name.cmp(&new.name)) {
            let pair = [old.as_ref(), new];
            found.is_public_same =
                found.is_public_same && pair[0].and_then(Node::public) == pair[1].and_then(Node::public);
            if pair[0].and_then(|node| node.entry) != pair[1].and_then(|node| node.entry) {
                for (side, node) in found.sides.iter_mut().zip(pair) {
                    side.extend(node.and_then(|node| Some((node.name.as_ref().into(), node.entry?))));
                }
            }
        }
        found
    }
}

/// Whether the vault's tree and the published one have the same for this node.
fn is_plain(node: &Node) -> bool {
    match (node.entry, node.public()) {
        (Some(entry), Some(public)) => tree::is_as_in_git(&node.name, entry, public),
        (entry, public) => entry.is_none() && public.is_none(),
    }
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

        let old = self.cache.open_dir(node.below.cached).filter(|_| !old_id.is_null());
        let compared = old.map(|(old, _, nodes)| Comparison::of(&old, nodes, dir));
        let was_published = compared.as_ref().is_some_and(|compared| compared.is_public_same);
        let mut id = old_id;
        if compared.as_ref().is_none_or(|compared| compared.sides.iter().any(|side| !side.is_empty())) {
            id = objects.put_dir(entries(dir))?;
            // The step's diff then needs no pack.
            compared.into_iter().for_each(|compared| objects.remember_difference([old_id, id], compared.sides));
            let mut flags = node.entry.map(|entry| entry.flags).unwrap_or_default();
            flags.set(Flags::GAPS, tree::has_gaps(dir.nodes.iter().filter_map(|node| node.entry.as_ref())));
            node.entry = Some(Entry::new(Body::Dir(id), node.stamp.perm(), flags));
        }
        if is_published && !was_published {
            let store = || {
                let is_same = dir.nodes.iter().all(is_plain);
                if is_same {
                    Ok(id)
                } else {
                    objects.put(Kind::Tree, &tree::encode_git_tree(public_entries(dir).collect()))
                }
            };
            let is_wanted = path.is_empty() || public_entries(dir).next().is_some();
            node.below.public = is_wanted.then(store).transpose()?.map(|id| (EntryKind::Tree, id));
        }
        Ok(())
    }
}
