//! The walk: compares metadata with the cache, and marks what must be read. It reads no file.
//!
//! There is one walk. A watcher only narrows it, by saying which paths are dirty.

use std::{
    os::fd::{AsFd, OwnedFd},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use gix::objs::tree::EntryKind;
use rustix::io::Errno;
use xxhash_rust::xxh3::xxh3_64_with_seed;
use zerocopy::IntoBytes;

use super::{
    Capture, Effort,
    cache::Cache,
    dirty::{self, Dirty},
    node::{Dir, Marks, Node, Weight},
    policy::{OUTPUT_MARKERS, Policy},
    rules::{self, Rules},
    scope::{Found, Scope, Scopes},
};
use crate::{
    base::{
        copy,
        error::{IoContext, Result},
        path, platform,
        stamp::Stamp,
        work,
    },
    vault::{
        diff::pair_up,
        private::PrivatePaths,
        tree::{Body, Entry, Flags, Reason},
    },
};

/// The temporary files of a restore begin with this.
pub const TEMPORARY_PREFIX: &str = ".snapfork-tmp-";
const MAX_DEPTH: usize = 512;
/// Leaves room for a name within the kernel's 4,096 bytes.
const MAX_DIR_LEN: usize = 3800;
/// Directories with more entries than this are shared between threads.
const WIDE: usize = 1024;

pub(super) struct Scan<'a> {
    pub capture: &'a Capture<'a>,
    pub cache: &'a Cache,
    pub policy: &'a Policy<'a>,
    pub private: &'a PrivatePaths,
    pub scopes: &'a Scopes<'a>,
    pub root: &'a OwnedFd,
    parallel: bool,
    /// The device on which an unchanged directory needs no listing.
    trusted_device: Option<u32>,
}

/// Where a directory's entries are, and what they inherit.
#[derive(Clone, Copy)]
pub(super) struct Place<'a> {
    pub path: &'a [u8],
    pub scope: &'a Scope,
    pub rules: &'a Rules<'a>,
    pub flags: Flags,
    pub marks: Marks,
    /// Digests the rules in force.
    rules_digest: u64,
    depth: usize,
    budget: Option<&'a Budget<'a>>,
}

impl Place<'_> {
    fn context(&self) -> u64 {
        mix(self.rules_digest, &[self.flags.bits().into(), self.marks.bits().into()])
    }
}

/// What an untracked directory weighs so far, so that a walk of a huge one can stop early.
#[derive(Default)]
struct Budget<'a> {
    files: AtomicU64,
    bytes: AtomicU64,
    above: Option<&'a Budget<'a>>,
}

impl Budget<'_> {
    fn add(&self, weight: Weight) {
        self.files.fetch_add(weight.files, Relaxed);
        self.bytes.fetch_add(weight.bytes, Relaxed);
    }

    fn is_spent(&self, policy: &Policy) -> bool {
        self.files.load(Relaxed) > policy.limits.max_dir_files
            || self.bytes.load(Relaxed) > policy.limits.max_dir_size.as_u64()
            || self.above.is_some_and(|above| above.is_spent(policy))
    }
}

/// What became of a directory.
enum Visited<'c> {
    Unchanged,
    Changed(Dir<'c>),
    LeftOut(Reason),
    Vanished,
}

fn mix(seed: u64, values: &[u64]) -> u64 {
    xxh3_64_with_seed(values.as_bytes(), seed)
}

impl<'a> Scan<'a> {
    pub fn new(
        capture: &'a Capture<'a>,
        cache: &'a Cache,
        policy: &'a Policy<'a>,
        private: &'a PrivatePaths,
        scopes: &'a Scopes<'a>,
        dirty: &Dirty,
    ) -> Self {
        let root = &capture.root;
        let may_skip_listings = capture.effort < Effort::Thorough && platform::stamps_directories(root);
        let trusted_device = may_skip_listings.then(|| Stamp::of(root).ok()).flatten().map(|root| root.device);
        let parallel = cache.is_large() && dirty.size().is_none_or(|size| size > 200 || cache.memo().is_none());
        Scan { capture, cache, policy, private, scopes, root, parallel, trusted_device }
    }

    pub fn walk(&self, dirty: &Dirty) -> Result<Node<'a>> {
        let (mut root, scope) = (self.cache.root(), &self.scopes.root);
        self.note_stamp(&mut root, Stamp::of(self.root)?);
        let empty = Entry::from_git(EntryKind::Tree, self.capture.objects.hash().empty_tree());
        root.entry.get_or_insert(empty);
        let place = Place {
            path: b"",
            scope,
            rules: &Rules::of_configuration(scope),
            flags: Flags::empty(),
            marks: Marks::empty(),
            rules_digest: self.first_digest(scope),
            depth: 0,
            budget: None,
        };
        match self.visit(&mut root, place, dirty)? {
            Visited::Unchanged => {}
            Visited::Changed(dir) => root.below.fresh = Some(Box::new(dir)),
            Visited::LeftOut(_) | Visited::Vanished => Err(Errno::ACCESS).cannot("read", &self.capture.project.root)?,
        }
        Ok(root)
    }

    fn first_digest(&self, scope: &Scope) -> u64 {
        mix(xxh3_64_with_seed(&scope.path, self.policy.digest), &[scope.memo.as_ref().map_or(0, |memo| memo.rules)])
    }

    pub fn note_stamp(&self, node: &mut Node, stamp: Stamp) {
        if stamp != node.stamp || node.is(Marks::RACY) {
            node.marks.set(Marks::SAME_SIZE, stamp.size == node.stamp.size);
            node.marks.set(Marks::RACY, self.capture.clock.is_racy(&stamp));
            node.marks.insert(Marks::STALE);
            node.stamp = stamp;
        }
    }

    fn open(&self, path: &[u8], expected: &Stamp) -> rustix::io::Result<OwnedFd> {
        let dir = copy::open_below(self.root, path)?;
        // Or a directory above it was swapped meanwhile, perhaps for a link out of the project.
        if Stamp::of(&dir)?.is_same_file(expected) { Ok(dir) } else { Err(Errno::STALE) }
    }

    /// Visits the directory `node`, whose stamp is current and whose entries are in `place`.
    fn visit(&self, node: &mut Node<'a>, place: Place, dirty: &Dirty) -> Result<Visited<'a>> {
        let mut place = place;
        let cached = node.reason().is_none().then(|| self.cache.dir(node.below.cached)).flatten();
        let (is_new, mut dir) = (cached.is_none(), cached.unwrap_or_default());
        let dirty = if is_new { &dirty::ALL } else { dirty };
        let is_limited = place.depth > 0 && !node.is_tracked() && !node.is(Marks::INCLUDED);

        let must_list = is_new || node.is(Marks::STALE) || self.trusted_device != Some(node.stamp.device);
        let looked = self.open(place.path, &node.stamp).and_then(|fd| {
            let mut changed = is_new || node.is(Marks::STALE);
            if must_list && (is_new || !std::ptr::eq(dirty, &dirty::CLEAN)) {
                changed |= list(&fd, &mut dir, place.depth == 0)?;
            }
            Ok((fd, changed))
        });
        let (fd, mut changed) = match looked {
            Ok(looked) => looked,
            Err(Errno::NOENT) => return Ok(Visited::Vanished),
            Err(Errno::STALE | Errno::NOTDIR | Errno::LOOP) => return Ok(Visited::LeftOut(Reason::Changing)),
            Err(error @ (Errno::MFILE | Errno::NFILE | Errno::NOMEM)) => {
                Err(error).cannot("read", path::os(place.path))?
            }
            Err(_) => return Ok(Visited::LeftOut(Reason::Unreadable)),
        };

        let found =
            if dir.find(b".git").is_some_and(Node::is_listed) { self.scopes.enter(place.path)? } else { Found::Plain };
        let nested = match found {
            Found::Worktree => return Ok(Visited::LeftOut(Reason::Worktree)),
            Found::Repo(scope) => Some(scope),
            Found::Plain => None,
        };
        changed |= note_git_dir(node, &mut dir, nested.is_some());
        // A directory that the outer repository tracks files in stays under its rules.
        let nested = nested.filter(|_| !node.is(Marks::TRACKED_BELOW));
        let is_limited = is_limited && nested.is_none();
        let has_marker = || OUTPUT_MARKERS.iter().any(|name| dir.find(name.as_bytes()).is_some_and(Node::is_listed));
        if place.depth > 0 && nested.is_none() && !node.is(Marks::INCLUDED) && has_marker() {
            if is_limited {
                return Ok(Visited::LeftOut(Reason::Regenerable));
            }
            place.marks |= Marks::BUILT_IN;
        }
        if is_limited && dir.nodes.len() as u64 > self.policy.limits.max_dir_files.saturating_mul(5) {
            return Ok(Visited::LeftOut(Reason::DirTooLarge));
        }
        changed |= self.stat(fd, &mut dir, dirty)?;

        let nested_rules = nested.as_deref().map(Rules::of_configuration);
        if let Some((scope, rules)) = nested.as_deref().zip(nested_rules.as_ref()) {
            let is_public = node.staged.is_some() || !node.flags().contains(Flags::PRIVATE);
            let is_ours = |id: &gix::ObjectId| id.kind() == self.capture.objects.hash();
            let gitlink = scope.head().filter(|id| is_public && is_ours(id)).map(|id| (EntryKind::Commit, id));
            changed |= std::mem::replace(&mut node.below.public, gitlink) != gitlink;
            self.private.add(&[place.path, b"/"].concat())?;
            let (flags, marks) = (Flags::PRIVATE, place.marks & Marks::INCLUDED);
            place = Place { scope, rules, flags, marks, rules_digest: self.first_digest(scope), ..place };
        }

        // The index can hold rules, and new rules can mean that another index is in force.
        let may_be_tracked = !is_new || place.path == place.scope.path || node.is(Marks::TRACKED_BELOW);
        let mut is_restaged =
            (is_new || place.scope.index_changed) && may_be_tracked && self.restage(&mut dir, &place, is_new);
        let staged_attributes = self.staged_attributes(&dir);
        let own_rules = self.own_rules(&dir, place.path, staged_attributes.as_deref(), is_restaged);
        let rules = place.rules.below(place.scope.own_path(place.path), staged_attributes);
        if own_rules != 0 {
            place = Place { rules: &rules, rules_digest: mix(place.rules_digest, &[own_rules]), ..place };
        }
        let context = place.context();
        let is_recast = is_new || context != dir.context || dirty.wants_recast();
        (dir.context, dir.own_rules) = (context, own_rules);
        is_restaged |= is_recast && !is_new && self.restage(&mut dir, &place, false);
        let recast_all = is_recast || is_restaged;
        changed |= recast_all;
        if changed {
            self.classify_all(&mut dir, &place, recast_all, self.parallel)?;
        }

        let budget = Budget { above: place.budget, ..Budget::default() };
        place.budget = is_limited.then_some(&budget).or(place.budget);
        changed |= self.descend(&mut dir, &place, dirty, recast_all, &budget)?;
        if is_limited && budget.is_spent(self.policy) {
            return Ok(Visited::LeftOut(Reason::DirTooLarge));
        }
        let weight = Weight { files: budget.files.load(Relaxed), bytes: budget.bytes.load(Relaxed) };
        node.below.weight = if nested.is_some() { Weight::default() } else { weight };
        if !changed {
            return Ok(Visited::Unchanged);
        }
        self.publish_uncaptured(&mut dir, &place, recast_all)?;
        dir.nodes.retain(Node::matters);
        Ok(Visited::Changed(dir))
    }

    /// Brings the stamps of the dirty and the new entries up to date. Returns whether any differ.
    fn stat(&self, fd: OwnedFd, dir: &mut Dir, dirty: &Dirty) -> Result<bool> {
        let stat = |nodes: &mut [Node]| {
            let mut changed = false;
            for node in nodes {
                let dirty = dirty.child(&node.name);
                // What is not there is found by the listing, should it come back.
                let is_due = node.is(Marks::STALE) || node.exists() && dirty.is_some();
                if is_due && !node.is(Marks::GIT_DIR | Marks::UNLISTED) {
                    match Stamp::at(&fd, &*node.name) {
                        Ok(stamp) => self.note_stamp(node, stamp),
                        Err(Errno::NOENT) => (node.stamp, node.marks) = (Stamp::default(), node.marks | Marks::STALE),
                        Err(_) => return Ok(None),
                    }
                    if dirty.is_some_and(Dirty::wants_reread) || self.is_worth_retrying(node) {
                        node.marks |= Marks::STALE;
                    }
                }
                changed |= node.is(Marks::STALE);
            }
            Ok(Some(changed))
        };
        let outcomes = work::map(self.parallel, dir.nodes.chunks_mut(WIDE).collect(), stat)?;
        if outcomes.contains(&None) {
            // Names can be listed but not looked up: the directory lacks its search permission.
            for node in dir.nodes.iter_mut().filter(|node| !node.is(Marks::GIT_DIR)) {
                node.stamp = Stamp { mode: 1, ..Stamp::default() };
                node.marks |= Marks::STALE | Marks::RACY;
            }
        }
        Ok(outcomes.iter().any(|outcome| *outcome != Some(false)))
    }

    /// Whether what kept it out may have passed without a trace in its stamp.
    fn is_worth_retrying(&self, node: &Node) -> bool {
        match node.reason() {
            Some(Reason::DirTooLarge | Reason::Worktree) => self.capture.effort > Effort::Quick,
            Some(Reason::Unreadable | Reason::Changing | Reason::NoSpace) => true,
            _ => false,
        }
    }

    fn staged_attributes(&self, dir: &Dir) -> Option<Vec<u8>> {
        let (_, id) = dir.find(rules::FILES[0]).filter(|node| !node.exists())?.staged?;
        self.capture.objects.read(&id).ok()
    }

    /// Digests the directory's own rule files, or is 0 if it has none.
    fn own_rules(&self, dir: &Dir, path: &[u8], staged_attributes: Option<&[u8]>, is_restaged: bool) -> u64 {
        let files = rules::FILES.map(|name| dir.find(name));
        if !files.iter().flatten().any(|node| node.is(Marks::STALE) || is_restaged && !node.exists()) {
            return dir.own_rules;
        }
        let on_disk = path::on_disk(&self.capture.project.root, path);
        let [attributes, ignore] = rules::FILES.map(|name| rules::read_in_tree(&on_disk.join(path::os(name))));
        match (staged_attributes.unwrap_or(&attributes), ignore.as_slice()) {
            ([], []) => 0,
            (attributes, ignore) => xxh3_64_with_seed(ignore, xxh3_64_with_seed(attributes, 1)),
        }
    }

    /// Visits the subdirectories that need it, and adds up the weights. Returns whether any changed.
    fn descend(&self, dir: &mut Dir<'a>, place: &Place, dirty: &Dirty, recast: bool, budget: &Budget) -> Result<bool> {
        let (mut due, mut rest) = (Vec::new(), Weight::default());
        for node in &mut dir.nodes {
            let dirty =
                node.is_captured_dir().then(|| dirty.child(&node.name).or(recast.then_some(&dirty::CLEAN))).flatten();
            match dirty.or((node.is_captured_dir() && node.is(Marks::STALE)).then_some(&dirty::ALL)) {
                Some(dirty) => due.push((node, dirty)),
                None => {
                    rest = Weight { files: rest.files + node.weight().files, bytes: rest.bytes + node.weight().bytes }
                }
            }
        }
        budget.add(rest);
        let enter = |(node, dirty): (&mut Node<'a>, &Dirty)| {
            if place.budget.is_some_and(|budget| budget.is_spent(self.policy)) {
                return Ok(true);
            }
            let changed = self.enter(node, place, dirty)?;
            budget.add(node.weight());
            Ok(changed)
        };
        Ok(work::map(self.parallel, due, enter)?.contains(&true))
    }

    fn enter(&self, node: &mut Node<'a>, above: &Place, dirty: &Dirty) -> Result<bool> {
        let path = path::join(above.path, &node.name);
        let flags = node.flags() & (Flags::IGNORED | Flags::PRIVATE);
        let marks = node.marks & Marks::HANDED_DOWN | above.marks & Marks::BUILT_IN;
        let place = Place { path: &path, flags, marks, depth: above.depth + 1, ..*above };
        if std::ptr::eq(dirty, &dirty::CLEAN) && self.is_settled(node, &place) {
            return Ok(false);
        }
        let is_too_deep = place.depth > MAX_DEPTH || path.len() > MAX_DIR_LEN;
        match if is_too_deep { Visited::LeftOut(Reason::TooDeep) } else { self.visit(node, place, dirty)? } {
            Visited::Unchanged => return Ok(false),
            Visited::Changed(dir) => node.below.fresh = Some(Box::new(dir)),
            Visited::Vanished => {
                self.scopes.forget(&path);
                node.vanish();
            }
            Visited::LeftOut(reason) => {
                self.scopes.forget(&path);
                node.leave_out(reason);
                node.marks |= Marks::STALE;
                // An empty block has the watcher look out for the marker's removal.
                if matches!(reason, Reason::Regenerable | Reason::Worktree) {
                    node.below.fresh = Some(Box::default());
                }
            }
        }
        Ok(true)
    }

    /// Whether a directory with nothing dirty in it is under the same rules and index as before.
    fn is_settled(&self, node: &Node, place: &Place) -> bool {
        let Some([context, own_rules, index]) = self.cache.digests(node.below.cached) else { return false };
        let rules_digest = if own_rules == 0 { place.rules_digest } else { mix(place.rules_digest, &[own_rules]) };
        context == Place { rules_digest, ..*place }.context()
            && self.index_digest(place).is_none_or(|digest| digest == index)
    }

    pub fn placeholder(&self, stamp: &Stamp) -> Body {
        let null = self.capture.objects.hash().null();
        match () {
            () if stamp.is_dir() => Body::Dir(null),
            () if stamp.is_link() => Body::Link(null),
            () => Body::File(null.into()),
        }
    }
}

/// Merges the names on disk into the cached ones. Those that came or went are marked stale.
fn list(fd: &OwnedFd, dir: &mut Dir, is_root: bool) -> rustix::io::Result<bool> {
    let (mut arena, mut ranges) = (Vec::new(), Vec::with_capacity(dir.nodes.len()));
    platform::list(fd.as_fd(), |name| {
        let name = name.to_bytes();
        if !(matches!(name, b"." | b"..")
            || is_root && name == b".git"
            || name.starts_with(TEMPORARY_PREFIX.as_bytes()))
        {
            ranges.push(arena.len()..arena.len() + name.len());
            arena.extend_from_slice(name);
        }
    })?;
    let mut names: Vec<&[u8]> = ranges.into_iter().map(|range| &arena[range]).collect();
    names.sort_unstable();
    names.dedup();
    if dir.nodes.iter().filter(|node| node.is_listed()).map(|node| &*node.name).eq(names.iter().copied()) {
        return Ok(false);
    }
    let mut merged = Vec::with_capacity(names.len());
    for (node, name) in pair_up(std::mem::take(&mut dir.nodes), names, |node, name| (*node.name).cmp(name)) {
        let mut node = node.unwrap_or_else(|| Node::named(name.expect("one side has it")));
        if node.is_listed() != name.is_some() {
            node.marks |= Marks::STALE;
        }
        if name.is_none() {
            // Without a lookup: where case is ignored, that would find the file under its new name.
            node.stamp = Stamp::default();
            node.marks.remove(Marks::GIT_DIR);
            node.marks.set(Marks::UNLISTED, node.is(Marks::STALE));
        }
        merged.push(node);
    }
    dir.nodes = merged;
    Ok(true)
}

/// Records whether the directory's `.git` is a repository. Returns whether that is news.
fn note_git_dir(node: &mut Node, dir: &mut Dir, is_repo: bool) -> bool {
    if let Ok(at) = dir.position(b".git")
        && dir.nodes[at].is(Marks::GIT_DIR) != is_repo
    {
        dir.nodes[at] = Node { marks: if is_repo { Marks::GIT_DIR } else { Marks::STALE }, ..Node::named(b".git") };
    }
    let was_repo = node.flags().contains(Flags::REPO);
    node.entry.iter_mut().for_each(|entry| entry.flags.set(Flags::REPO, is_repo));
    was_repo != is_repo
}
