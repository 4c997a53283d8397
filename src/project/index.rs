//! Git's index: what it tracks in each directory, and a form of it that a refresh does not change.

use std::ops::Range;

use gix::{
    bstr::{BStr, ByteSlice},
    hash::Kind,
    index::{
        Entry, File, State,
        entry::{Flags, Stat, stat::Time},
        write::{Extensions, Options},
    },
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::repo::Repo;
use crate::base::{
    error::Result,
    stamp::{SECOND, Stamp},
};

#[derive(Clone)]
pub struct Index {
    file: File,
    /// `sums[n]` digests the first `n` entries, so any run of them has a digest by subtraction.
    sums: Vec<u64>,
}

/// What the index has under one name of a directory.
pub enum Tracked<'a> {
    File(&'a Entry),
    /// The entries below a subdirectory.
    Dir(Range<usize>),
}

impl Index {
    /// The repository's index, empty if it has none.
    pub fn load(repo: &Repo) -> Result<Self> {
        // Git replaces the file whole, so its checksum would only catch a failing disk.
        Ok(Self::new(File::at_or_default(repo.index_path(), repo.config()?.hash, true, Default::default())?))
    }

    pub fn empty(hash: Kind) -> Self {
        Self::from_state(State::new(hash))
    }

    pub fn from_bytes(bytes: &[u8], hash: Kind) -> Result<Self> {
        let epoch = State::new(hash).timestamp();
        Ok(Self::from_state(State::from_bytes(bytes, epoch, hash, Default::default())?.0))
    }

    pub fn from_state(state: State) -> Self {
        Self::new(File::from_state(state, "index"))
    }

    fn new(file: File) -> Self {
        let mut sums = Vec::with_capacity(file.entries().len() + 1);
        sums.push(0u64);
        for (at, entry) in file.entries().iter().enumerate() {
            let seed = u64::from(meaningful(entry.flags).bits()) << 32 | u64::from(entry.mode.bits());
            let digest = xxh3_64_with_seed(entry.path(&file), xxh3_64_with_seed(entry.id.as_slice(), seed));
            sums.push(sums[at].wrapping_add(digest));
        }
        Index { file, sums }
    }

    pub fn state(&self) -> &State {
        &self.file
    }

    pub fn into_state(self) -> State {
        self.file.into_parts().0
    }

    /// The tree that it would commit, if Git has noted that.
    pub fn tree(&self) -> Option<gix::ObjectId> {
        self.file.tree().filter(|tree| tree.num_entries.is_some()).map(|tree| tree.id)
    }

    pub fn all(&self) -> Range<usize> {
        0..self.file.entries().len()
    }

    /// Changes with the paths, ids, modes and flags in `range`, and not with their stat data.
    pub fn digest(&self, range: &Range<usize>) -> u64 {
        self.sums[range.end].wrapping_sub(self.sums[range.start])
    }

    /// The entries below the directory `dir`.
    pub fn below(&self, dir: &[u8]) -> Range<usize> {
        if dir.is_empty() {
            return self.all();
        }
        let entries = self.file.entries();
        let before = |end: u8| {
            let bound = [dir, &[end]].concat();
            entries.partition_point(|entry| **entry.path(&self.file) < *bound)
        };
        before(b'/')..before(b'/' + 1)
    }

    /// The names that the index has directly in `dir`. Of a conflict's stages, ours is preferred.
    pub fn children(&self, dir: &[u8]) -> Vec<(&BStr, Tracked<'_>)> {
        let (entries, range) = (self.file.entries(), self.below(dir));
        let skip = if dir.is_empty() { 0 } else { dir.len() + 1 };
        let (mut found, mut at) = (Vec::<(&BStr, Tracked)>::new(), range.start);
        while at < range.end {
            let path = entries[at].path(&self.file);
            // A sparse index names a whole directory with a trailing slash.
            let rest = &path[skip..];
            match rest.find_byte(b'/').filter(|&slash| slash + 1 < rest.len()) {
                Some(slash) => {
                    let prefix = &path[..=skip + slash];
                    let len =
                        entries[at..range.end].partition_point(|entry| entry.path(&self.file).starts_with(prefix));
                    found.push((&rest[..slash], Tracked::Dir(at..at + len)));
                    at += len;
                }
                None => {
                    let name = rest.strip_suffix(b"/").unwrap_or(rest).as_bstr();
                    if entries[at].stage_raw() == 2 && found.last().is_some_and(|(last, _)| *last == name) {
                        found.pop();
                    }
                    if !name.is_empty() && found.last().is_none_or(|(last, _)| *last != name) {
                        found.push((name, Tracked::File(&entries[at])));
                    }
                    at += 1;
                }
            }
        }
        found.sort_by_key(|(name, _)| *name);
        found
    }

    /// Whether Git hashed exactly the file that `stamp` describes, and no write can have hidden
    /// in the same clock tick.
    pub fn vouches_for(&self, entry: &Entry, stamp: &Stamp) -> bool {
        let (written, now) = (self.file.timestamp(), stat_of(stamp));
        let written = written.unix_seconds() * SECOND + i64::from(written.nanoseconds());
        let key = |stat: &Stat| (stat.mtime, stat.ctime, stat.ino, stat.size);
        meaningful(entry.flags).is_empty() && key(&entry.stat) == key(&now) && stamp.ctime.max(stamp.mtime) < written
    }

    /// The index as one file with no stat data, which belongs to a moment and not to the state.
    pub fn portable(&mut self) -> Result<Vec<u8>> {
        let stats: Vec<Stat> =
            self.file.entries_mut().iter_mut().map(|entry| std::mem::take(&mut entry.stat)).collect();
        let bytes = encode(&self.file);
        self.file.entries_mut().iter_mut().zip(stats).for_each(|(entry, stat)| entry.stat = stat);
        bytes
    }

    /// The index for Git to read. `stamp_of` gives the stamp of each file known to match its entry,
    /// so that Git need not read those again.
    pub fn refreshed(mut self, mut stamp_of: impl FnMut(&BStr, &Entry) -> Option<Stamp>) -> Result<Vec<u8>> {
        for (entry, path) in self.file.entries_mut_with_paths() {
            let is_plain = entry.stage_raw() == 0 && !entry.flags.contains(Flags::INTENT_TO_ADD);
            entry.stat = is_plain.then(|| stamp_of(path, entry)).flatten().as_ref().map(stat_of).unwrap_or_default();
        }
        // gix would hash it a few bytes at a time.
        let (mut bytes, mut hasher) = (encode(&self.file)?, gix::hash::hasher(self.file.object_hash()));
        bytes.truncate(bytes.len() - self.file.object_hash().len_in_bytes());
        hasher.update(&bytes);
        bytes.extend(hasher.try_finalize()?.as_slice());
        Ok(bytes)
    }
}

/// The flags that say something of the entry, as opposed to how it is stored.
pub fn meaningful(flags: Flags) -> Flags {
    flags & (Flags::STAGE_MASK | Flags::ASSUME_VALID | Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE)
}

/// With a checksum of zeroes.
fn encode(file: &File) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(file.entries().len() * 84 + file.path_backing().len());
    let extensions = Extensions::Given { tree_cache: true, untracked_cache: false, end_of_index_entry: false };
    file.write_to(&mut bytes, Options { extensions, skip_hash: true })?;
    Ok(bytes)
}

fn stat_of(stamp: &Stamp) -> Stat {
    let time = |time: i64| Time { secs: time.div_euclid(SECOND) as u32, nsecs: time.rem_euclid(SECOND) as u32 };
    static OWNER: std::sync::LazyLock<(u32, u32)> =
        std::sync::LazyLock::new(|| (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()));
    Stat {
        mtime: time(stamp.mtime),
        ctime: time(stamp.ctime),
        dev: stamp.device,
        ino: stamp.inode as u32,
        uid: OWNER.0,
        gid: OWNER.1,
        size: stamp.size as u32,
    }
}
