//! What a scan knows of one path.

use std::borrow::Cow;

use gix::{ObjectId, objs::tree::EntryKind};

use crate::{
    base::stamp::Stamp,
    vault::{
        content::Content,
        tree::{Body, Entry, Flags, Reason},
    },
};

/// An entry of one of Git's trees, or of its index.
pub type GitEntry = (EntryKind, ObjectId);

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Marks: u16 {
        /// The index has entries below this path.
        const TRACKED_BELOW = 1;
        /// The index's entry is published in place of the file: it has a filter, or is skipped.
        const PINNED = 1 << 1;
        /// Git does not expect the file to be there, as in a sparse checkout.
        const SKIPPED = 1 << 2;
        /// The file system's modes mean nothing here, so the index's is published.
        const STAGED_KIND = 1 << 3;
        /// The stamp is no evidence, and the path is read again next time.
        const RACY = 1 << 4;
        /// A nested repository's `.git`, which is recorded as Git state and not as files.
        const GIT_DIR = 1 << 5;

        /// Its bytes pass through a filter on their way into Git, or once did.
        const FILTERED = 1 << 10;

        // Directories hand these down.
        /// Only tracked files are captured below.
        const REGENERABLE = 1 << 6;
        /// A build ran in this source directory: ignored files below are its output.
        const BUILT_IN = 1 << 7;
        /// Settings ask for it, whatever its kind and size.
        const INCLUDED = 1 << 8;
        /// Untracked files below are private.
        const HIDES = 1 << 9;

        // These last for one scan.
        /// The listing no longer has it.
        const UNLISTED = 1 << 11;
        /// The stamp differs from the cached one, or that was racy.
        const STALE = 1 << 12;
        const UNREAD = 1 << 13;
        const SAME_SIZE = 1 << 14;
        /// The index's stat data shows that Git hashed this very file.
        const VOUCHED = 1 << 15;

        const HANDED_DOWN = Self::REGENERABLE.bits() | Self::BUILT_IN.bits() | Self::INCLUDED.bits() | Self::HIDES.bits();
        const CACHED = (1 << 11) - 1;
    }
}

#[derive(Default)]
pub struct Node<'c> {
    pub name: Cow<'c, [u8]>,
    /// All zero if nothing is there.
    pub stamp: Stamp,
    /// `None` for a tracked path that is not there.
    pub entry: Option<Entry>,
    pub marks: Marks,
    pub staged: Option<GitEntry>,
    pub below: Below<'c>,
}

/// What a directory's node knows of its contents.
#[derive(Default)]
pub struct Below<'c> {
    /// Where the cache has them, or 0.
    pub cached: u64,
    /// Set if anything in them differs from the cache.
    pub fresh: Option<Box<Dir<'c>>>,
    pub public: Option<GitEntry>,
    pub weight: Weight,
}

/// What counts against the limits on an untracked directory.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Weight {
    pub files: u64,
    pub bytes: u64,
}

#[derive(Default)]
pub struct Dir<'c> {
    /// Digests everything outside the nodes themselves that decided how they were classified.
    pub context: u64,
    /// Digests this directory's `.gitignore` and `.gitattributes`.
    pub own_rules: u64,
    /// Digests the index's entries below this directory.
    pub index: u64,
    /// Sorted by name.
    pub nodes: Vec<Node<'c>>,
}

impl<'c> Dir<'c> {
    pub fn position(&self, name: &[u8]) -> Result<usize, usize> {
        self.nodes.binary_search_by(|node| (*node.name).cmp(name))
    }

    pub fn find(&self, name: &[u8]) -> Option<&Node<'c>> {
        self.position(name).ok().map(|at| &self.nodes[at])
    }
}

impl Node<'_> {
    pub fn named(name: &[u8]) -> Self {
        Node { name: name.to_owned().into(), ..Node::default() }
    }

    pub fn is(&self, marks: Marks) -> bool {
        self.marks.intersects(marks)
    }

    pub fn flags(&self) -> Flags {
        self.entry.map(|entry| entry.flags).unwrap_or_default()
    }

    pub fn exists(&self) -> bool {
        self.stamp.mode != 0
    }

    /// Like [`Self::exists`], but true already for a new name that has not been looked up.
    pub fn is_listed(&self) -> bool {
        self.exists() || self.is(Marks::STALE | Marks::GIT_DIR) && !self.is(Marks::UNLISTED)
    }

    pub fn is_tracked(&self) -> bool {
        if self.stamp.is_dir() {
            self.is(Marks::TRACKED_BELOW) || matches!(self.staged, Some((EntryKind::Commit | EntryKind::Tree, _)))
        } else {
            self.staged.is_some()
        }
    }

    /// Whether there is any reason to remember it.
    pub fn matters(&self) -> bool {
        self.exists() || self.staged.is_some() || self.is(Marks::TRACKED_BELOW | Marks::GIT_DIR)
    }

    pub fn reason(&self) -> Option<Reason> {
        self.entry.and_then(|entry| entry.reason())
    }

    /// Its content, with the stamp that proves it, if the stamp does.
    pub fn evidence(&self) -> Option<(Stamp, Content)> {
        Some((self.stamp, self.entry?.content()?)).filter(|_| !self.is(Marks::RACY))
    }

    pub fn is_captured_dir(&self) -> bool {
        self.entry.is_some_and(|entry| entry.dir().is_some())
    }

    pub fn leave_out(&mut self, reason: Reason) {
        self.entry = Some(Entry::left_out(reason, self.flags()));
        self.marks.remove(Marks::UNREAD);
        self.below = Below::default();
    }

    pub fn vanish(&mut self) {
        (self.stamp, self.entry, self.below) = Default::default();
        self.marks.remove(Marks::UNREAD | Marks::RACY | Marks::GIT_DIR);
    }

    pub fn weight(&self) -> Weight {
        match self.entry.map(|entry| entry.body) {
            Some(Body::Dir(_)) => self.below.weight,
            Some(Body::File(_) | Body::Link(_)) if self.staged.is_none() => Weight { files: 1, bytes: self.stamp.size },
            _ => Weight::default(),
        }
    }

    /// What the published tree has for it: what `git add -A` would take, unless that is private.
    pub fn public(&self) -> Option<GitEntry> {
        let Some(entry) = self.entry else {
            return self.below.public.or(self.staged.filter(|_| self.is(Marks::SKIPPED)));
        };
        let staged = self.staged.filter(|_| self.is_tracked());
        match (entry.body, staged) {
            (Body::Dir(_), Some((EntryKind::Tree, _))) => staged,
            // A submodule that is not checked out is an empty directory.
            (Body::Dir(_), Some((EntryKind::Commit, _))) if !entry.is(Flags::REPO) => staged,
            (Body::Dir(_) | Body::LeftOut(_), _) => self.below.public.or(staged),
            (_, Some(_)) if self.is(Marks::PINNED) => staged,
            _ if entry.is(Flags::PRIVATE) => None,
            _ if self.is(Marks::STAGED_KIND) => {
                Some((staged.map_or(EntryKind::Blob, |(kind, _)| kind), entry.content()?.id))
            }
            _ => Some((entry.git_kind()?, entry.content()?.id)),
        }
    }
}
