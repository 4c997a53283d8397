//! Decides what each changed path is: tracked, ignored, private, left out, or to be read.

use gix::{
    bstr::ByteSlice,
    index::entry::Flags as IndexFlags,
    objs::{Kind, tree::EntryKind},
    validate::path::component,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{
    node::{Dir, GitEntry, Marks, Node},
    policy::{MAX_PUBLIC_SIZE, OUTPUT_DIRS},
    rules::Conversion,
    scan::{Place, Scan},
};
use crate::{
    base::{error::Result, path, work},
    project::index::{Index, Tracked},
    vault::{
        diff::pair_up,
        tree::{self, Body, Entry, Flags, Reason},
    },
};

fn git_entry(entry: &gix::index::Entry) -> Option<GitEntry> {
    Some((entry.mode.to_tree_entry_mode()?.kind(), entry.id))
}

/// Whether Git would refuse this name in a tree.
fn is_refused_by_git(node: &Node) -> bool {
    let options = component::Options { protect_windows: false, protect_hfs: true, protect_ntfs: true };
    let mode = node.stamp.is_link().then_some(component::Mode::Symlink);
    tree::is_suspect(&node.name) && gix::validate::path::component(node.name.as_bstr(), mode, options).is_err()
}

impl<'a> Scan<'a> {
    pub(super) fn index_digest(&self, place: &Place) -> Option<u64> {
        let index = place.scope.index()?;
        let range = index.below(place.scope.own_path(place.path));
        Some(if range.is_empty() { 0 } else { xxh3_64_with_seed(&place.scope.path, index.digest(&range)) })
    }

    /// Takes from the index what is tracked in the directory. Returns whether that had changed.
    pub(super) fn restage(&self, dir: &mut Dir<'a>, place: &Place, is_new: bool) -> bool {
        let Some((index, digest)) = place.scope.index().zip(self.index_digest(place)) else { return false };
        if std::mem::replace(&mut dir.index, digest) == digest && !is_new {
            return false;
        }
        let tracked = index.children(place.scope.own_path(place.path));
        let is_foreign = index.state().object_hash() != self.capture.objects.hash();
        let nodes = std::mem::take(&mut dir.nodes);
        dir.nodes.reserve(nodes.len());
        for (node, tracked) in pair_up(nodes, &tracked, |node, (name, _)| (*node.name).cmp(name)) {
            let mut node = match (node, tracked) {
                (Some(node), _) => node,
                // In a conflict, one name can be both a file and a directory.
                (None, Some((name, _))) if dir.nodes.last().is_some_and(|last| *last.name == ***name) => continue,
                (None, tracked) => Node::named(tracked.expect("one side has it").0),
            };
            node.marks.remove(Marks::TRACKED_BELOW | Marks::SKIPPED);
            node.staged = None;
            match tracked.map(|(_, tracked)| tracked) {
                Some(Tracked::File(entry)) => {
                    let null = self.capture.objects.hash().null();
                    node.staged = git_entry(entry).map(|(kind, id)| (kind, if is_foreign { null } else { id }));
                    node.marks.set(Marks::SKIPPED, entry.flags.contains(IndexFlags::SKIP_WORKTREE));
                    node.marks.set(Marks::VOUCHED, !is_foreign && index.vouches_for(entry, &node.stamp));
                }
                Some(Tracked::Dir(_)) => node.marks |= Marks::TRACKED_BELOW,
                None => {}
            }
            dir.nodes.push(node);
        }
        true
    }

    pub(super) fn classify_all(&self, dir: &mut Dir, place: &Place, all: bool, parallel: bool) -> Result<()> {
        let classify = |nodes: &mut [Node]| {
            let mut due = nodes.iter_mut().filter(|node| (all || node.is(Marks::STALE)) && !node.is(Marks::GIT_DIR));
            due.try_for_each(|node| self.classify(node, place, all))
        };
        work::each(parallel, dir.nodes.chunks_mut(512).collect(), classify)
    }

    fn classify(&self, node: &mut Node, place: &Place, is_recast: bool) -> Result<()> {
        let path = path::join(place.path, &node.name);
        if node.is_captured_dir() && !node.stamp.is_dir() {
            self.scopes.forget(&path);
        }
        if !node.exists() {
            node.vanish();
            return Ok(());
        }
        let is_dir = node.stamp.is_dir();
        let conversion = self.conversion(node, &path, place, is_recast)?;
        let flags = self.flags(node, &path, place, conversion)?;
        self.set_marks(node, &path, place, conversion)?;

        if let Some(reason) = self.reason_to_leave_out(node, &path, place, flags) {
            if node.is_captured_dir() {
                self.scopes.forget(&path);
            }
            node.leave_out(reason);
            node.entry = Some(Entry::left_out(reason, flags));
            return Ok(());
        }
        let old = node
            .entry
            .filter(|old| std::mem::discriminant(&old.body) == std::mem::discriminant(&self.placeholder(&node.stamp)));
        if old.is_none() {
            node.below = Default::default();
            node.marks |= Marks::STALE;
        }
        let kept_flags = old.map(|old| old.flags & (Flags::REPO | Flags::GAPS | Flags::DATABASE)).unwrap_or_default();
        let mut body = old.map_or_else(|| self.placeholder(&node.stamp), |old| old.body);
        if !is_dir && node.is(Marks::STALE) {
            match self.known_content(node, &path, conversion) {
                Some(content) if node.stamp.is_link() => body = Body::Link(content.id),
                Some(content) => body = Body::File(content),
                None => node.marks |= Marks::UNREAD,
            }
        }
        node.entry = Some(Entry::new(body, node.stamp.perm(), flags | kept_flags));
        Ok(())
    }

    /// A path that has had a filter counts as having one for good: with `.gitattributes` emptied,
    /// an encrypted file's plain text would otherwise be published.
    fn conversion(&self, node: &mut Node, path: &[u8], place: &Place, is_recast: bool) -> Result<Conversion> {
        let was_file = node.entry.is_some_and(|entry| matches!(entry.body, Body::File(_)));
        let conversion = match () {
            () if !node.stamp.is_file() => Conversion::None,
            () if node.is(Marks::FILTERED) => Conversion::Filter,
            // Under the same rules it has the same attributes, and none of them is a filter.
            () if was_file && !is_recast => Conversion::None,
            () if self.private.was_filtered(path)? => Conversion::Filter,
            () => place.rules.conversion(place.scope.own_path(path)),
        };
        if conversion == Conversion::Filter && !node.is(Marks::FILTERED) {
            self.private.add_filtered(path)?;
            node.marks |= Marks::FILTERED;
        }
        Ok(conversion)
    }

    /// Whether the path is ignored and whether it is private.
    fn flags(&self, node: &Node, path: &[u8], place: &Place, conversion: Conversion) -> Result<Flags> {
        let is_dir = node.stamp.is_dir();
        let nested = if place.scope.is_nested() { Flags::PRIVATE } else { Flags::empty() };
        if node.is_tracked() && !node.is(Marks::TRACKED_BELOW) {
            return Ok(if conversion == Conversion::Filter { Flags::PRIVATE } else { nested });
        }
        let is_ignored =
            place.flags.contains(Flags::IGNORED) || place.rules.ignores(place.scope.own_path(path), is_dir);
        let flags = if is_ignored { Flags::IGNORED | Flags::PRIVATE } else { Flags::PRIVATE };
        if place.flags.contains(Flags::PRIVATE) || place.marks.contains(Marks::HIDES) {
            return Ok(flags);
        }
        let is_private = is_ignored
            || conversion == Conversion::Filter
            || !is_dir && node.stamp.size > MAX_PUBLIC_SIZE
            || self.policy.secrets.matches(path, is_dir)
            || is_refused_by_git(node);
        if is_private {
            self.private.add(path)?;
        }
        Ok(if is_private || self.private.contains(path)? { flags } else { Flags::empty() })
    }

    fn set_marks(&self, node: &mut Node, path: &[u8], place: &Place, conversion: Conversion) -> Result<()> {
        let is_dir = node.stamp.is_dir();
        node.marks.remove(Marks::HANDED_DOWN);
        let is_included = place.marks.contains(Marks::INCLUDED) || self.policy.include.matches(path, is_dir);
        node.marks.set(Marks::INCLUDED, is_included);
        node.marks.set(Marks::PINNED, conversion == Conversion::Filter || node.is(Marks::SKIPPED));
        let has_staged_kind = |config: &crate::project::config::Config| match node.staged {
            Some((EntryKind::Link, _)) => !config.symlinks,
            Some((EntryKind::Commit | EntryKind::Tree, _)) => false,
            _ => !config.file_mode,
        };
        let has_staged_kind = node.stamp.is_file()
            && place.scope.memo.as_ref().is_some_and(|memo| !memo.trusts_modes)
            && place.scope.config().is_some_and(has_staged_kind);
        node.marks.set(Marks::STAGED_KIND, has_staged_kind);
        if is_dir && !place.flags.contains(Flags::PRIVATE) {
            // The contents of what was once a nested repository.
            let hides = place.marks.contains(Marks::HIDES) || self.private.contains(&[path, b"/"].concat())?;
            node.marks.set(Marks::HIDES, hides);
        }
        Ok(())
    }

    fn reason_to_leave_out(&self, node: &mut Node, path: &[u8], place: &Place, flags: Flags) -> Option<Reason> {
        let (policy, stamp) = (self.policy, node.stamp);
        if !(stamp.is_dir() || stamp.is_file() || stamp.is_link()) {
            return Some(if stamp.inode == 0 { Reason::Unreadable } else { Reason::Special });
        }
        if policy.never.iter().any(|never| never == path) || policy.exclude.matches(path, stamp.is_dir()) {
            return Some(Reason::Excluded);
        }
        if node.is(Marks::INCLUDED) {
            return None;
        }
        let is_output = place.marks.contains(Marks::REGENERABLE)
            || stamp.is_dir() && OUTPUT_DIRS.iter().any(|name| name.as_bytes() == &*node.name)
            || flags.contains(Flags::IGNORED)
                && (place.marks.contains(Marks::BUILT_IN) || policy.ignored_output.matches(path, stamp.is_dir()));
        if is_output && !node.is_tracked() {
            return Some(Reason::Regenerable);
        }
        node.marks.set(Marks::REGENERABLE, is_output && stamp.is_dir());
        let is_too_large = stamp.is_file() && stamp.size > policy.limits.max_file_size.as_u64();
        (is_too_large && !self.has_staged_size(node)).then_some(Reason::TooLarge)
    }

    /// Whether the vault holds the index's blob for this file, and it is as long as the file.
    pub(super) fn has_staged_size(&self, node: &Node) -> bool {
        node.staged.is_some_and(|(_, id)| self.capture.objects.odb.size(&id) == Some(node.stamp.size))
    }

    /// The file's content, if that is certain without reading it.
    fn known_content(
        &self,
        node: &mut Node,
        path: &[u8],
        conversion: Conversion,
    ) -> Option<crate::vault::content::Content> {
        let known = self.capture.known.and_then(|known| known.get(path.as_bstr()));
        if let Some((_, content)) = known.filter(|(stamp, _)| *stamp == node.stamp) {
            // Any later write would move such a modification time, however coarse the clock.
            if node.stamp.mtime < node.stamp.ctime {
                node.marks.remove(Marks::RACY);
            }
            return Some(*content);
        }
        // Converting line endings always changes the length, whatever the settings were at the time.
        let is_raw = node.is(Marks::VOUCHED) && conversion == Conversion::None && self.has_staged_size(node);
        node.staged.filter(|_| is_raw).map(|(_, id)| id.into())
    }

    /// Publishes the index's entries below directories that the scan does not enter.
    pub(super) fn publish_uncaptured(&self, dir: &mut Dir, place: &Place, all: bool) -> Result<()> {
        let is_due = |node: &&mut Node| {
            node.is(Marks::TRACKED_BELOW) && !node.is_captured_dir() && (all || node.is(Marks::STALE))
        };
        let Some(memo) = place.scope.memo.as_ref().filter(|memo| memo.state.hash() == self.capture.objects.hash())
        else {
            return Ok(());
        };
        for node in dir.nodes.iter_mut().filter(is_due).filter(|_| !place.scope.is_nested()) {
            let is_left_out = node.stamp.is_dir();
            let index = (is_left_out || memo.is_sparse && !node.exists()).then(|| place.scope.index()).flatten();
            let path = path::join(place.path, &node.name);
            node.below.public = index.map(|index| self.index_tree(index, &path, is_left_out)).transpose()?.flatten();
        }
        Ok(())
    }

    /// The tree of the index's entries below `dir`: all of them, or those not expected on disk.
    fn index_tree(&self, index: &Index, dir: &[u8], all: bool) -> Result<Option<GitEntry>> {
        let mut entries = Vec::new();
        for (name, tracked) in index.children(dir) {
            let entry = match tracked {
                Tracked::File(entry) => {
                    git_entry(entry).filter(|_| all || entry.flags.contains(IndexFlags::SKIP_WORKTREE))
                }
                Tracked::Dir(_) => self.index_tree(index, &path::join(dir, name), all)?,
            };
            entries.extend(entry.map(|(kind, id)| (name, kind, id)));
        }
        entries.dedup_by_key(|(name, ..)| *name);
        let store =
            |entries| Ok((EntryKind::Tree, self.capture.objects.put(Kind::Tree, &tree::encode_git_tree(entries))?));
        (!entries.is_empty()).then(|| store(entries)).transpose()
    }
}
