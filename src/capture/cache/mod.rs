//! The stat cache: what the last scan saw.
//!
//! It is a memory-mapped log of blocks, one for each directory. A step appends the blocks that
//! changed and those above them, then points the header at the new root, so writing costs what
//! changed. Nothing is synced: a block whose checksum fails is simply scanned again.

mod copy;

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    bstr::BString,
    objs::tree::{EntryKind, EntryMode},
};
use memmap2::Mmap;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

pub use self::copy::{CacheCopy, Slot};
use super::{
    git_state::RepoMemo,
    node::{Below, Dir, GitEntry, Marks, Node, Weight},
};
use crate::{
    base::{
        self, codec,
        durable::{self, Draft},
        error::{IoContext, Result},
        stamp::Stamp,
    },
    vault::{
        content::Content,
        record::{Record, State},
        tree::{Body, Entry, Flags, Reason},
    },
};

const MAGIC: [u8; 8] = *b"sfcache1";

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    /// Where the memo's block is. It is the last one.
    memo: u64,
}

#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
struct Frame {
    len: u64,
    checksum: u64,
}

/// The fixed part of a node. Its name and whichever ids it has follow.
#[derive(FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, packed)]
struct Packed {
    stamp: Stamp,
    marks: u16,
    name_len: u16,
    /// Git's mode, or 0.
    staged: u16,
    body: u8,
    flags: u8,
}

const NO_BODY: u8 = 0;
const FILE: u8 = 128;
const CHUNKED: u8 = 129;
const LINK: u8 = 130;
const DIR: u8 = 131;
/// In `staged`: the index has the same id as the file.
const SAME_ID: u16 = 1 << 9;

/// Where the watcher's account of changes had got to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Token {
    pub watcher: u64,
    pub sequence: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Memo {
    /// The state that the blocks describe.
    pub state: State,
    pub(super) policy: u64,
    pub(super) repos: Vec<RepoMemo>,
    /// The timeline's last record, kept here so that a step opens no pack.
    pub head: Option<Head>,
    pub token: Token,
    /// Changes whenever the blocks move.
    pub generation: String,
    root: u64,
    /// The size of the file when it was last written whole.
    compact_len: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Head {
    #[serde(with = "codec")]
    pub commit: ObjectId,
    pub record: Record,
}

impl Memo {
    pub(super) fn new(state: State, policy: u64, repos: Vec<RepoMemo>) -> Self {
        Memo {
            state,
            policy,
            repos,
            head: None,
            token: Token::default(),
            generation: String::new(),
            root: 0,
            compact_len: 0,
        }
    }

    pub fn repos(&self) -> impl Iterator<Item = &crate::vault::repo_state::RepoState> {
        self.repos.iter().map(|memo| &memo.state)
    }
}

pub struct Cache {
    path: PathBuf,
    id_len: usize,
    loaded: Option<(Mmap, Memo)>,
    /// Where the next block goes.
    end: u64,
}

/// New blocks and a new memo.
pub struct Update {
    path: PathBuf,
    /// Where `bytes` go. At 0 they replace the file.
    at: u64,
    bytes: Vec<u8>,
    old: Option<Memo>,
    pub memo: Memo,
}

pub fn file(state_dir: &Path) -> PathBuf {
    state_dir.join("cache")
}

/// Changes with each update of a cache, and is quicker to get than the cache.
pub type Version = (Stamp, [u8; size_of::<Header>()]);

pub fn version(state_dir: &Path) -> Option<Version> {
    let (file, mut header) = (File::open(file(state_dir)).ok()?, [0; _]);
    file.read_exact_at(&mut header, 0).ok().and(Stamp::of(&file).ok()).map(|stamp| (stamp, header))
}

fn block(map: &[u8], at: u64) -> Option<&[u8]> {
    let (frame, rest) = Frame::read_from_prefix(map.get(usize::try_from(at).ok().filter(|&at| at > 0)?..)?).ok()?;
    rest.get(..usize::try_from(frame.len).ok()?).filter(|bytes| xxh3_64(bytes) == frame.checksum)
}

impl Cache {
    pub fn open(state_dir: &Path, hash: gix::hash::Kind) -> Self {
        let mut cache = Cache { path: file(state_dir), id_len: hash.len_in_bytes(), loaded: None, end: 0 };
        let load = || {
            let map = cache.map()?;
            let header = Header::read_from_prefix(&map).ok().filter(|(header, _)| header.magic == MAGIC)?.0;
            let bytes = block(&map, header.memo)?;
            let (memo, end) =
                (serde_json::from_slice(bytes).ok()?, header.memo + (size_of::<Frame>() + bytes.len()) as u64);
            Some((map, memo, end))
        };
        if let Some((map, memo, end)) = load() {
            (cache.loaded, cache.end) = (Some((map, memo)), end);
        }
        cache
    }

    fn map(&self) -> Option<Mmap> {
        // SAFETY: blocks are never rewritten, and the file is replaced by rename, never truncated.
        unsafe { Mmap::map(&File::open(&self.path).ok()?) }.ok()
    }

    /// Writes the update and takes it up. The caller holds the worktree's lock.
    pub fn apply(&mut self, mut update: Update) -> Result<()> {
        update.write()?;
        self.loaded = self.map().map(|map| (map, update.memo));
        self.end = if self.loaded.is_some() { update.at + update.bytes.len() as u64 } else { 0 };
        Ok(())
    }

    pub fn memo(&self) -> Option<&Memo> {
        self.loaded.as_ref().map(|(_, memo)| memo)
    }

    /// Forgets everything, unless the cache describes `state`. Only then are its ids sure to be
    /// in the vault.
    pub fn expect(&mut self, state: Option<State>) {
        if self.memo().map(|memo| memo.state) != state {
            (self.loaded, self.end) = (None, 0);
        }
    }

    /// Whether the tree is large enough for threads to pay, as far as is known.
    pub fn is_large(&self) -> bool {
        self.memo().is_none_or(|memo| memo.compact_len > 100_000 || self.end > 4 * memo.compact_len + (1 << 20))
    }

    pub fn root(&self) -> Node<'_> {
        self.memo().and_then(|memo| self.dir(memo.root)?.nodes.pop()).unwrap_or_default()
    }

    /// The digests of a directory, without its nodes.
    pub(super) fn digests(&self, at: u64) -> Option<[u64; 3]> {
        let start = usize::try_from(at).ok().filter(|&at| at > 0)? + size_of::<Frame>();
        Some(<[u64; 3]>::read_from_prefix(self.loaded.as_ref()?.0.get(start..)?).ok()?.0)
    }

    pub fn dir(&self, at: u64) -> Option<Dir<'_>> {
        let (mut dir, count, nodes) = self.open_dir(at)?;
        dir.nodes.reserve_exact(count);
        dir.nodes.extend(nodes);
        Some(dir).filter(|dir| dir.nodes.len() == count)
    }

    /// A directory without its nodes, how many they are, and the nodes one by one.
    pub(super) fn open_dir(&self, at: u64) -> Option<(Dir<'_>, usize, impl Iterator<Item = Node<'_>>)> {
        let ([context, own_rules, index, count], mut rest) =
            <[u64; 4]>::read_from_prefix(block(&self.loaded.as_ref()?.0, at)?).ok()?;
        let nodes = std::iter::from_fn(move || self.decode(&mut rest));
        Some((Dir { context, own_rules, index, nodes: Vec::new() }, count as usize, nodes))
    }

    fn decode<'c>(&self, input: &mut &'c [u8]) -> Option<Node<'c>> {
        fn take<T: FromBytes>(input: &mut &[u8]) -> Option<T> {
            T::read_from_bytes(input.split_off(..size_of::<T>())?).ok()
        }
        let id = |input: &mut &[u8]| input.split_off(..self.id_len).map(ObjectId::from_bytes_or_panic);
        let kind = |mode: u16| EntryMode::try_from(u32::from(mode & !SAME_ID)).ok().map(EntryKind::from);
        let Packed { stamp, marks, name_len, staged, body, flags } = take(input)?;
        let (name, marks) = (input.split_off(..usize::from(name_len))?.into(), Marks::from_bits_retain(marks));
        let body = match body {
            NO_BODY => None,
            FILE => Some(Body::File(id(input)?.into())),
            CHUNKED => Some(Body::File(Content { id: id(input)?, chunks: Some(id(input)?) })),
            LINK => Some(Body::Link(id(input)?)),
            DIR => Some(Body::Dir(id(input)?)),
            code => Some(Body::LeftOut(Reason::from_code(code)?)),
        };
        let entry = body.map(|body| Entry::new(body, stamp.perm(), Flags::from_bits_retain(flags)));
        let staged = match staged {
            0 => None,
            mode if mode & SAME_ID != 0 => Some((kind(mode)?, entry?.content()?.id)),
            mode => Some((kind(mode)?, id(input)?)),
        };
        let mut below = Below::default();
        if stamp.is_dir() || marks.contains(Marks::TRACKED_BELOW) {
            let [cached, files, bytes] = take(input)?;
            (below.cached, below.weight) = (cached, Weight { files, bytes });
            below.public = match take(input)? {
                0 => None,
                mode => Some((kind(mode)?, id(input)?)),
            };
        }
        Some(Node { name, stamp, entry, marks, staged, below })
    }

    /// Prepares to record a scan, which ended with `root`.
    pub(super) fn update(&self, root: Node, mut memo: Memo) -> Update {
        let old = self.memo().cloned();
        if let Some(old) = &old {
            (memo.token, memo.root, memo.compact_len) = (old.token, old.root, old.compact_len);
            memo.generation.clone_from(&old.generation);
        }
        let mut update = if self.end == 0 || self.end > 2 * memo.compact_len + (2 << 20) {
            // It is new, or mostly garbage.
            Update::whole(self.path.clone(), old, memo)
        } else {
            Update { path: self.path.clone(), at: self.end, bytes: Vec::new(), old, memo }
        };
        if root.below.fresh.is_some() || update.at == 0 {
            update.memo.root = self.encode(Dir { nodes: vec![root], ..Dir::default() }, &mut update);
        }
        update
    }

    /// An update of the memo alone.
    pub fn amend(&self) -> Option<Update> {
        let memo = self.memo()?;
        Some(Update {
            path: self.path.clone(),
            at: self.end,
            bytes: Vec::new(),
            old: Some(memo.clone()),
            memo: memo.clone(),
        })
    }

    fn encode(&self, mut dir: Dir, update: &mut Update) -> u64 {
        dir.nodes.iter_mut().for_each(|node| self.encode_below(node, update));
        update.add_block(|out| encode_dir(&dir, out, drop))
    }

    /// Adds the blocks below `node` that the updated file would otherwise lack.
    fn encode_below(&self, node: &mut Node, update: &mut Update) {
        let moved = (update.at == 0 && node.below.fresh.is_none()).then(|| self.dir(node.below.cached));
        if let Some(below) = node.below.fresh.take().map(|fresh| Some(*fresh)).or(moved) {
            node.below.cached = below.map_or(0, |below| self.encode(below, update));
        }
    }

    /// The block of the root directory, or 0.
    pub fn root_block(&self) -> u64 {
        self.root().below.cached
    }

    /// The directories that a scan enters from the one in `block`, each with its own block.
    pub fn subdirs(&self, block: u64) -> Option<Vec<(BString, u64)>> {
        let entered = self.open_dir(block)?.2.filter(|node| node.below.cached != 0 || node.is_captured_dir());
        Some(entered.map(|node| (node.name.as_ref().into(), node.below.cached)).collect())
    }

    /// The files below `node`, an empty directory counting as one, and the disk that they take.
    pub fn weigh(&self, node: &Node) -> Weight {
        let mut sum = Weight::default();
        let mut add = |node: &Node| {
            let weight = match node.entry.map(|entry| entry.body) {
                None | Some(Body::LeftOut(_)) => return,
                Some(Body::Dir(id)) if !id.is_empty_tree() => self.weigh(node),
                Some(_) => Weight { files: 1, bytes: node.stamp.size.next_multiple_of(4096) },
            };
            sum = Weight { files: sum.files + weight.files, bytes: sum.bytes + weight.bytes };
        };
        match &node.below.fresh {
            Some(dir) => dir.nodes.iter().for_each(add),
            None => self.open_dir(node.below.cached).into_iter().flat_map(|dir| dir.2).for_each(|node| add(&node)),
        }
        sum
    }
}

/// `note` is told where each node begins.
fn encode_dir(dir: &Dir, out: &mut Vec<u8>, mut note: impl FnMut(usize)) {
    out.extend([dir.context, dir.own_rules, dir.index, dir.nodes.len() as u64].as_bytes());
    for node in &dir.nodes {
        note(out.len());
        encode_node(node, out);
    }
}

fn encode_node(node: &Node, out: &mut Vec<u8>) {
    let (body, ids) = match node.entry.map(|entry| entry.body) {
        None => (NO_BODY, [None, None]),
        Some(Body::File(Content { id, chunks })) => (if chunks.is_some() { CHUNKED } else { FILE }, [Some(id), chunks]),
        Some(Body::Link(id)) => (LINK, [Some(id), None]),
        Some(Body::Dir(id)) => (DIR, [Some(id), None]),
        Some(Body::LeftOut(reason)) => (reason as u8, [None, None]),
    };
    let mode = |entry: Option<GitEntry>| entry.map_or(0, |(kind, _)| kind as u16);
    let is_same = body != DIR && node.staged.is_some_and(|(_, id)| ids[0] == Some(id));
    let packed = Packed {
        stamp: node.stamp,
        marks: (node.marks & Marks::CACHED).bits(),
        name_len: node.name.len() as u16,
        staged: mode(node.staged) | if is_same { SAME_ID } else { 0 },
        body,
        flags: node.flags().bits(),
    };
    out.extend_from_slice(packed.as_bytes());
    out.extend_from_slice(&node.name);
    for id in ids.into_iter().chain([node.staged.filter(|_| !is_same).map(|(_, id)| id)]).flatten() {
        out.extend_from_slice(id.as_slice());
    }
    if node.stamp.is_dir() || node.is(Marks::TRACKED_BELOW) {
        let Below { cached, weight, public, .. } = node.below;
        out.extend([cached, weight.files, weight.bytes].as_bytes());
        out.extend(mode(public).as_bytes());
        public.iter().for_each(|(_, id)| out.extend(id.as_slice()));
    }
}

/// Fills in the frame with which `block` begins.
fn seal(block: &mut [u8]) {
    let (frame, body) = block.split_at_mut(size_of::<Frame>());
    frame.copy_from_slice(Frame { len: body.len() as u64, checksum: xxh3_64(body) }.as_bytes());
}

impl Update {
    /// One that replaces the file.
    fn whole(path: PathBuf, old: Option<Memo>, memo: Memo) -> Self {
        let memo = Memo { generation: base::random_id(), ..memo };
        Update { path, at: 0, bytes: vec![0; size_of::<Header>()], old, memo }
    }

    fn add_block(&mut self, fill: impl FnOnce(&mut Vec<u8>)) -> u64 {
        let start = self.bytes.len();
        self.bytes.extend([0; size_of::<Frame>()]);
        fill(&mut self.bytes);
        seal(&mut self.bytes[start..]);
        self.at + start as u64
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty() && self.old.as_ref() == Some(&self.memo)
    }

    fn write(&mut self) -> Result<()> {
        if self.at == 0 {
            self.memo.compact_len = self.bytes.len() as u64;
        }
        let memo = serde_json::to_vec(&self.memo)?;
        let header = Header { magic: MAGIC, memo: self.add_block(|out| out.extend(memo)) };
        let write = |file: &File| {
            file.write_all_at(&self.bytes, self.at)
                .and_then(|()| file.write_all_at(header.as_bytes(), 0))
                .cannot("write", &self.path)
        };
        if self.at > 0 {
            return write(&durable::open_or_create(&self.path)?);
        }
        let draft = Draft::create(self.path.with_extension("draft"), 0o600)?;
        write(&draft.file)?;
        draft.rename(&self.path)
    }
}
