//! Directories in the vault.
//!
//! A directory is a Git tree, and an ordinary one is the very tree that Git would write. What Git
//! cannot say goes in one extra blob, `%meta`: permissions, whether a path is ignored or private,
//! chunked files, and what was left out. Names that `git fsck` objects to are percent-encoded.

use std::{borrow::Cow, collections::BTreeMap, io::Write, sync::Arc};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    objs::{Kind, TreeRefIter, tree::EntryKind},
};

use super::{content::Content, objects::Objects};
use crate::base::{
    error::{Context, Result},
    path,
};

const META: &[u8] = b"%meta";

/// A directory's entries, sorted by name.
pub type Listing = Vec<(BString, Entry)>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    pub body: Body,
    /// Zero for a symlink and for what was left out.
    pub perm: u16,
    pub flags: Flags,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Body {
    File(Content),
    Link(ObjectId),
    Dir(ObjectId),
    /// Something was there, and the snapshot does not hold it.
    LeftOut(Reason),
}

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct Flags: u8 {
        const IGNORED = 1;
        /// Never enters the project's repository.
        const PRIVATE = 2;
        /// A directory that is a repository of its own.
        const REPO = 4;
        /// A directory with something left out below it.
        const GAPS = 8;
        /// A SQLite database.
        const DATABASE = 16;
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Regenerable = 1,
    Worktree,
    Excluded,
    Purged,
    Special,
    TooLarge,
    DirTooLarge,
    TooDeep,
    Unreadable,
    Changing,
    NoSpace,
}

impl Reason {
    const ALL: [(Reason, &str); 11] = [
        (Reason::Regenerable, "regenerable output"),
        (Reason::Worktree, "another worktree"),
        (Reason::Excluded, "excluded by settings"),
        (Reason::Purged, "purged"),
        (Reason::Special, "a socket, pipe or device"),
        (Reason::TooLarge, "over the size limit for a file"),
        (Reason::DirTooLarge, "over the size limit for an untracked directory"),
        (Reason::TooDeep, "nested too deeply"),
        (Reason::Unreadable, "unreadable"),
        (Reason::Changing, "kept changing while it was read"),
        (Reason::NoSpace, "large, and disk space is short"),
    ];

    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code).checked_sub(1)?).map(|(reason, _)| *reason)
    }

    pub fn text(self) -> &'static str {
        Self::ALL[self as usize - 1].1
    }

    /// Whether the user would be sorry to lose it, and should hear that it is not protected.
    pub fn is_a_risk(self) -> bool {
        self > Reason::Special
    }
}

impl Entry {
    pub fn new(body: Body, perm: u16, flags: Flags) -> Self {
        Entry { body, perm: if matches!(body, Body::File(_) | Body::Dir(_)) { perm } else { 0 }, flags }
    }

    pub fn left_out(reason: Reason, flags: Flags) -> Self {
        Self::new(Body::LeftOut(reason), 0, flags & (Flags::IGNORED | Flags::PRIVATE))
    }

    /// What Git would check out for a tree entry of this kind.
    pub fn from_git(kind: EntryKind, id: ObjectId) -> Self {
        let (body, perm) = match kind {
            EntryKind::Blob => (Body::File(id.into()), 0o644),
            EntryKind::BlobExecutable => (Body::File(id.into()), 0o755),
            EntryKind::Link => (Body::Link(id), 0),
            EntryKind::Tree => (Body::Dir(id), 0o755),
            EntryKind::Commit => (Body::Dir(id.kind().empty_tree()), 0o755),
        };
        Entry { body, perm, flags: Flags::empty() }
    }

    /// How Git would record it, if at all.
    pub fn git_kind(&self) -> Option<EntryKind> {
        match self.body {
            Body::File(_) if self.perm & 0o100 != 0 => Some(EntryKind::BlobExecutable),
            Body::File(_) => Some(EntryKind::Blob),
            Body::Link(_) => Some(EntryKind::Link),
            Body::Dir(_) => Some(EntryKind::Tree),
            Body::LeftOut(_) => None,
        }
    }

    pub fn dir(&self) -> Option<ObjectId> {
        if let Body::Dir(id) = self.body { Some(id) } else { None }
    }

    /// A file's bytes, or a symlink's target.
    pub fn content(&self) -> Option<Content> {
        match self.body {
            Body::File(content) => Some(content),
            Body::Link(id) => Some(id.into()),
            Body::Dir(_) | Body::LeftOut(_) => None,
        }
    }

    pub fn reason(&self) -> Option<Reason> {
        if let Body::LeftOut(reason) = self.body { Some(reason) } else { None }
    }

    pub fn is(&self, flags: Flags) -> bool {
        self.flags.intersects(flags)
    }

    /// Whether the two are the same on disk, leaving aside what is inside a directory.
    pub fn is_like(&self, other: &Entry) -> bool {
        let same_body = match (self.body, other.body) {
            (Body::File(a), Body::File(b)) => a.id == b.id,
            (Body::Dir(_), Body::Dir(_)) => true,
            (a, b) => a == b,
        };
        same_body && self.perm == other.perm
    }
}

/// Whether some file system or Git itself could take `name` for `.git` or one of its companions.
pub fn is_suspect(name: &[u8]) -> bool {
    matches!(name.first(), Some(b'.' | 0x80..)) || name.find_byteset(b"~\\").is_some()
}

fn escape<'a>(name: &'a [u8], entry: &Entry) -> Cow<'a, [u8]> {
    let is_plain_gitignore = name == b".gitignore" && matches!(entry.body, Body::File(_));
    if is_plain_gitignore || !is_suspect(name) && !name.starts_with(b"%") {
        return name.into();
    }
    let is_gits =
        name.get(..4).is_some_and(|start| [&b".git"[..], b".mai"].iter().any(|s| s.eq_ignore_ascii_case(start)));
    // HFS+ ignores some code points, all of which begin with one of the last two bytes.
    let is_odd = |byte: u8| matches!(byte, b'~' | b'\\' | 0xe2 | 0xef);
    if !is_gits && !name.starts_with(b"%") && !name.iter().copied().any(is_odd) {
        return name.into();
    }
    let mut out = Vec::new();
    for (at, &byte) in name.iter().enumerate() {
        if at == 0 || byte == b'%' || is_odd(byte) {
            out.extend(percent_encoding::percent_encode_byte(byte).bytes())
        } else {
            out.push(byte)
        }
    }
    out.into()
}

fn unescape(name: &[u8]) -> BString {
    if name.starts_with(b"%") {
        percent_encoding::percent_decode(name).collect::<Vec<u8>>().into()
    } else {
        name.into()
    }
}

/// Whether the vault stores `entry` just as Git would store `git`, with nothing to add.
pub fn is_as_in_git(name: &[u8], entry: Entry, (kind, id): (EntryKind, ObjectId)) -> bool {
    kind != EntryKind::Commit && Entry::from_git(kind, id) == entry && matches!(escape(name, &entry), Cow::Borrowed(_))
}

/// The bytes of a Git tree with these entries.
pub fn encode_git_tree<N: AsRef<[u8]>>(mut entries: Vec<(N, EntryKind, ObjectId)>) -> Vec<u8> {
    // Git sorts a directory as if its name ended in a slash.
    entries.sort_by(|(a, a_kind, _), (b, b_kind, _)| {
        let (a, b) = (a.as_ref(), b.as_ref());
        let shared = a.len().min(b.len());
        let next = |name: &[u8], kind| name.get(shared).copied().or((kind == EntryKind::Tree).then_some(b'/'));
        a[..shared].cmp(&b[..shared]).then_with(|| next(a, *a_kind).cmp(&next(b, *b_kind)))
    });
    let mut out = Vec::with_capacity(entries.len() * 48);
    for (name, kind, id) in entries {
        for part in [kind.as_octal_str().as_bytes(), b" ", name.as_ref(), b"\0", id.as_slice()] {
            out.extend_from_slice(part);
        }
    }
    out
}

impl Objects {
    /// Stores a directory, given in order of name.
    pub fn put_dir<'a>(&self, entries: impl IntoIterator<Item = (&'a [u8], Entry)>) -> Result<ObjectId> {
        let entries = entries.into_iter();
        let (mut tree, mut meta) = (Vec::with_capacity(entries.size_hint().1.unwrap_or(0) + 1), Vec::new());
        for (name, entry) in entries {
            let stored = match entry.body {
                Body::File(Content { chunks: Some(chunks), .. }) => Some((EntryKind::Tree, chunks)),
                Body::File(Content { id, .. }) | Body::Link(id) | Body::Dir(id) => entry.git_kind().zip(Some(id)),
                Body::LeftOut(_) => None,
            };
            if stored.is_none_or(|(kind, id)| Entry::from_git(kind, id) != entry) {
                write!(meta, "{:o} {} ", entry.perm, entry.flags.bits())?;
                match entry.body {
                    Body::File(Content { id, chunks: Some(_) }) => write!(meta, "={id} ")?,
                    Body::LeftOut(reason) => write!(meta, "!{} ", reason as u8)?,
                    _ => write!(meta, "- ")?,
                }
                meta.extend(name.iter().chain(b"\0"));
            }
            tree.extend(stored.map(|(kind, id)| (escape(name, &entry), kind, id)));
        }
        if !meta.is_empty() {
            tree.push((META.into(), EntryKind::Blob, self.put(Kind::Blob, &meta)?));
        }
        self.put(Kind::Tree, &encode_git_tree(tree))
    }

    fn put_listing(&self, listing: &Listing) -> Result<ObjectId> {
        self.put_dir(listing.iter().map(|(name, entry)| (name.as_slice(), *entry)))
    }

    pub fn dir(&self, id: &ObjectId) -> Result<Arc<Listing>> {
        if let Some(listing) = self.remembered(id) {
            return Ok(listing);
        }
        let bytes = if id.is_empty_tree() { Vec::new() } else { self.read(id)? };
        let listing = Arc::new(self.decode(&bytes).with_context(|| format!("cannot read the directory {id}"))?);
        self.remember(*id, listing.clone());
        Ok(listing)
    }

    fn decode(&self, tree: &[u8]) -> Result<Listing> {
        let (mut listing, mut meta) = (Listing::new(), Vec::new());
        for entry in TreeRefIter::from_bytes(tree, self.hash()) {
            let entry = entry?;
            if entry.filename == META {
                meta = self.read(&entry.oid.to_owned())?;
            } else {
                listing.push((unescape(entry.filename), Entry::from_git(entry.mode.kind(), entry.oid.to_owned())));
            }
        }
        listing.sort_by(|(a, _), (b, _)| a.cmp(b));
        let stored = listing.len();
        for line in meta.split(|&byte| byte == 0).filter(|line| !line.is_empty()) {
            let (name, entry) = decode_meta(line, &listing[..stored]).context("its metadata is damaged")?;
            match listing[..stored].binary_search_by(|(found, _)| found.as_slice().cmp(name)) {
                Ok(at) => listing[at].1 = entry,
                Err(_) => listing.push((name.into(), entry)),
            }
        }
        listing.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(listing)
    }

    /// What is at `path` in the tree `root`. Below something that was left out, so is everything.
    pub fn find(&self, root: ObjectId, path: &[u8]) -> Result<Option<Entry>> {
        let mut entry = Entry::from_git(EntryKind::Tree, root);
        for name in path::names(path) {
            match entry.body {
                Body::Dir(id) => match find_in(&self.dir(&id)?, name) {
                    Some(found) => entry = found,
                    None => return Ok(None),
                },
                Body::LeftOut(_) => break,
                Body::File(_) | Body::Link(_) => return Ok(None),
            }
        }
        Ok(Some(entry))
    }

    /// Everything that the tree `root` left out, and why.
    pub fn left_out(&self, root: ObjectId) -> Result<Vec<(BString, Entry)>> {
        let (mut found, mut pending) = (Vec::new(), vec![(BString::default(), root)]);
        while let Some((dir, id)) = pending.pop() {
            for (name, entry) in self.dir(&id)?.iter() {
                match entry.body {
                    Body::LeftOut(_) => found.push((path::join(&dir, name), *entry)),
                    Body::Dir(id) if entry.is(Flags::GAPS) => pending.push((path::join(&dir, name), id)),
                    _ => {}
                }
            }
        }
        found.sort_by(|(a, _), (b, _)| a.cmp(b));
        Ok(found)
    }

    /// The tree `root` with each path set or removed. Missing parents are created.
    pub fn edit(&self, root: ObjectId, edits: &[(BString, Option<Entry>)]) -> Result<ObjectId> {
        let edits = edits.iter().map(|(path, entry)| (path.as_slice(), *entry)).collect();
        Ok(self.edit_dir(root, edits)?.0)
    }

    fn edit_dir(&self, id: ObjectId, edits: Vec<(&[u8], Option<Entry>)>) -> Result<(ObjectId, bool)> {
        let mut entries: BTreeMap<_, _> = self.dir(&id)?.iter().cloned().collect();
        let mut below = BTreeMap::<_, Vec<_>>::new();
        for (path, entry) in edits {
            match (path.split_once_str("/"), entry) {
                (Some((name, rest)), _) => below.entry(name).or_default().push((rest, entry)),
                (None, Some(entry)) => drop(entries.insert(path.into(), entry)),
                (None, None) => drop(entries.remove(path.as_bstr())),
            }
        }
        for (name, edits) in below {
            let mut dir = match entries.get(name.as_bstr()) {
                Some(entry) if entry.dir().is_some() => *entry,
                _ if edits.iter().all(|(_, entry)| entry.is_none()) => continue,
                _ => Entry::from_git(EntryKind::Tree, self.hash().empty_tree()),
            };
            let (id, has_gaps) = self.edit_dir(dir.dir().expect("it is a directory"), edits)?;
            dir.body = Body::Dir(id);
            dir.flags.set(Flags::GAPS, has_gaps);
            entries.insert(name.into(), dir);
        }
        let listing: Listing = entries.into_iter().collect();
        Ok((self.put_listing(&listing)?, has_gaps(listing.iter().map(|(_, entry)| entry))))
    }
}

pub fn has_gaps<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> bool {
    entries.into_iter().any(|entry| entry.is(Flags::GAPS) || entry.reason().is_some())
}

fn find_in(listing: &[(BString, Entry)], name: &[u8]) -> Option<Entry> {
    listing.binary_search_by(|(found, _)| found.as_slice().cmp(name)).ok().map(|at| listing[at].1)
}

fn decode_meta<'a>(line: &'a [u8], stored: &[(BString, Entry)]) -> Option<(&'a [u8], Entry)> {
    let mut fields = line.splitn_str(4, " ");
    let perm = u16::from_str_radix(fields.next()?.to_str().ok()?, 8).ok()?;
    let flags = Flags::from_bits_retain(fields.next()?.to_str().ok()?.parse().ok()?);
    let (extra, name) = (fields.next()?.split_first()?, fields.next()?);
    let body = match extra {
        (b'!', code) => Body::LeftOut(Reason::from_code(code.to_str().ok()?.parse().ok()?)?),
        (b'=', id) => {
            Body::File(Content { id: ObjectId::from_hex(id).ok()?, chunks: Some(find_in(stored, name)?.dir()?) })
        }
        _ => find_in(stored, name)?.body,
    };
    Some((name, Entry { body, perm, flags }))
}
