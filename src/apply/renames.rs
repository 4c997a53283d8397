//! Finds where one side of a merge moved a file. Only paths that would otherwise conflict are
//! looked for, so the cost follows the conflicts and not the size of the change.

use std::collections::{HashMap, HashSet};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
};

use crate::{
    base::{error::Result, path},
    vault::{
        content::{Content, MAX_WHOLE},
        objects::Objects,
        tree::{Body, Entry},
    },
};

/// As Git's `diff.renameLimit`.
const MAX_CANDIDATES: usize = 1000;

/// How many bytes a file has of each distinct line.
type Lines = HashMap<u64, usize>;

pub struct Renames<'a> {
    objects: &'a Objects,
    added: Vec<(BString, Entry)>,
    by_id: HashMap<ObjectId, Vec<usize>>,
    deleted: HashSet<ObjectId>,
    lines: HashMap<ObjectId, Lines>,
}

impl<'a> Renames<'a> {
    pub fn between(objects: &'a Objects, base: ObjectId, side: ObjectId) -> Result<Self> {
        let mut renames = Renames {
            objects,
            added: Vec::new(),
            by_id: HashMap::new(),
            deleted: HashSet::new(),
            lines: HashMap::new(),
        };
        let file = |side: Option<Entry>| {
            side.filter(|entry| matches!(entry.body, Body::File(_))).and_then(|entry| entry.content())
        };
        for change in objects.diff(base, side)?.into_iter().filter(|change| change.gap().is_none()) {
            match (file(change.old), file(change.new), change.new) {
                (Some(old), None, _) => drop(renames.deleted.insert(old.id)),
                (None, Some(new), Some(entry)) => {
                    renames.by_id.entry(new.id).or_default().push(renames.added.len());
                    renames.added.push((change.path, entry));
                }
                _ => {}
            }
        }
        Ok(renames)
    }

    /// Where the file that was at `from` is now: a new file with at least half of its bytes.
    pub fn find(&mut self, from: &[u8], was: Content) -> Result<Option<(BString, Entry)>> {
        if was.id.is_empty_blob() {
            return Ok(None);
        }
        let has_its_name = |path: &[u8]| path::split(path).1 == path::split(from).1;
        if let Some(same) = self.by_id.get(&was.id) {
            return Ok(same.iter().map(|&at| &self.added[at]).min_by_key(|(path, _)| !has_its_name(path)).cloned());
        }
        let is_free = |content: &Content| !self.deleted.contains(&content.id);
        let free =
            self.added.iter().enumerate().filter_map(|(at, (_, entry))| Some((at, entry.content().filter(is_free)?)));
        let mut candidates: Vec<_> = free.collect();
        if candidates.len() > MAX_CANDIDATES {
            candidates.retain(|&(at, _)| has_its_name(&self.added[at].0));
        }
        for content in candidates.iter().map(|(_, content)| content).chain([&was]) {
            if !self.lines.contains_key(&content.id) {
                self.lines.insert(content.id, self.read(content)?);
            }
        }
        let (old, size) = (&self.lines[&was.id], |lines: &Lines| lines.values().sum::<usize>());
        let score = |new: &Lines| {
            let shared: usize =
                old.iter().map(|(line, bytes)| new.get(line).map_or(0, |other| *other.min(bytes))).sum();
            shared * 100 / size(old).max(size(new)).max(1)
        };
        let scored = candidates
            .iter()
            .map(|(at, content)| (score(&self.lines[&content.id]), has_its_name(&self.added[*at].0), *at));
        Ok(scored.max().filter(|(score, ..)| *score >= 50).map(|(.., at)| self.added[at].clone()))
    }

    fn read(&self, content: &Content) -> Result<Lines> {
        let mut lines = Lines::new();
        if content.chunks.is_none() && self.objects.content_size(content)? <= MAX_WHOLE {
            for piece in self.objects.read_content(content)?.lines_with_terminator().flat_map(|line| line.chunks(64)) {
                *lines.entry(xxhash_rust::xxh3::xxh3_64(piece)).or_default() += piece.len();
            }
        }
        Ok(lines)
    }
}
