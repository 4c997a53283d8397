//! Finds where one side of a merge moved a file. Only paths that would otherwise conflict are
//! looked for, so the cost follows the conflicts and not the size of the change.

use std::collections::{BTreeMap, HashMap};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
};

use crate::{
    base::{error::Result, path},
    vault::{
        content::{Content, MAX_WHOLE},
        objects::Objects,
        tree::{Body, Entry, Flags},
    },
};

/// As Git's `diff.renameLimit`.
const MAX_CANDIDATES: usize = 1000;

/// How many bytes a file has of each distinct line.
type Lines = HashMap<u64, usize>;

/// Pairs each file that a side deleted with at most one that it added, and the other way round.
pub struct Renames<'a> {
    objects: &'a Objects,
    /// The new files that have no partner yet.
    added: BTreeMap<BString, Entry>,
    found: HashMap<BString, (BString, Entry)>,
    lines: HashMap<ObjectId, Lines>,
}

fn file_of(side: Option<Entry>) -> Option<Content> {
    side.filter(|entry| matches!(entry.body, Body::File(_))).and_then(|entry| entry.content())
}

/// How many bytes two paths have in common at their ends, which tells one `mod.rs` from another.
fn common_end(a: &[u8], b: &[u8]) -> usize {
    a.iter().rev().zip(b.iter().rev()).take_while(|(a, b)| a == b).count()
}

fn has_same_name(a: &[u8], b: &[u8]) -> bool {
    path::split(a).1 == path::split(b).1
}

impl<'a> Renames<'a> {
    pub fn between(objects: &'a Objects, base: ObjectId, side: ObjectId) -> Result<Self> {
        let mut renames = Renames { objects, added: BTreeMap::new(), found: HashMap::new(), lines: HashMap::new() };
        let mut by_id = HashMap::<ObjectId, (Vec<BString>, Vec<BString>)>::new();
        for change in objects.diff(base, side)?.into_iter().filter(|change| change.gap().is_none()) {
            match (file_of(change.old), file_of(change.new).zip(change.new)) {
                (Some(old), None) => by_id.entry(old.id).or_default().0.push(change.path),
                (None, Some((new, entry))) => {
                    by_id.entry(new.id).or_default().1.push(change.path.clone());
                    renames.added.insert(change.path, entry);
                }
                _ => {}
            }
        }
        for (_, (deleted, added)) in by_id.into_iter().filter(|(id, _)| !id.is_empty_blob()) {
            renames.pair_identical(&deleted, &added);
        }
        Ok(renames)
    }

    /// Pairs files that all have the same bytes, those with the most alike paths first.
    fn pair_identical(&mut self, deleted: &[BString], added: &[BString]) {
        if deleted.len() * added.len() > MAX_CANDIDATES * MAX_CANDIDATES {
            return deleted.iter().zip(added).for_each(|(from, to)| self.pair(from, to));
        }
        let mut pairs: Vec<_> = deleted.iter().flat_map(|from| added.iter().map(move |to| (from, to))).collect();
        pairs.sort_by_cached_key(|(from, to)| std::cmp::Reverse(common_end(from, to)));
        pairs.into_iter().for_each(|(from, to)| self.pair(from, to));
    }

    /// Does nothing if either has a partner.
    fn pair(&mut self, from: &[u8], to: &BString) {
        if !self.found.contains_key(from.as_bstr())
            && let Some(partner) = self.added.remove_entry(to)
        {
            self.found.insert(from.into(), partner);
        }
    }

    /// Where the file that was at `from` is now: a new file with at least half of its bytes.
    pub fn find(&mut self, from: &[u8], was: Content) -> Result<Option<(BString, Entry)>> {
        if !self.found.contains_key(from.as_bstr())
            && let Some(to) = self.most_similar(from, was)?
        {
            self.pair(from, &to);
        }
        Ok(self.found.get(from.as_bstr()).cloned())
    }

    fn most_similar(&mut self, from: &[u8], was: Content) -> Result<Option<BString>> {
        let is_candidate = |path: &[u8]| self.added.len() <= MAX_CANDIDATES || has_same_name(path, from);
        let added = self.added.iter().filter(|(path, _)| is_candidate(path));
        let candidates: Vec<_> = added.filter_map(|(path, entry)| Some((path, entry.content()?))).collect();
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
        let scored =
            candidates.iter().map(|&(path, content)| (score(&self.lines[&content.id]), common_end(path, from), path));
        Ok(scored.max().filter(|(score, ..)| *score >= 50).map(|(.., path)| path.clone()))
    }

    /// Where most files of the directory `dir`, whose tree was `was`, are now.
    fn find_dir(&mut self, dir: &[u8], was: ObjectId) -> Result<Option<BString>> {
        let mut votes = BTreeMap::<BString, usize>::new();
        for inside in self.objects.diff(self.objects.hash().empty_tree(), was)? {
            let Some(content) = file_of(inside.new) else { continue };
            let Some((to, _)) = self.find(&path::join(dir, &inside.path), content)? else { continue };
            let (to_dir, below) = (path::split(&to).0, path::split(&inside.path).0);
            let top = if below.is_empty() { Some(to_dir) } else { to_dir.strip_suffix(&[b"/", below].concat()[..]) };
            if let Some(top) = top {
                *votes.entry(top.into()).or_default() += 1;
            }
        }
        let most = votes.values().copied().max();
        votes.retain(|_, count| Some(*count) == most);
        Ok(votes.pop_first().filter(|_| votes.is_empty()).map(|(to, _)| to))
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

/// Moves what `side` added to directories that `mover` has renamed. Returns its tree, and the new paths.
pub fn follow_directories(
    objects: &Objects,
    base: ObjectId,
    side: ObjectId,
    mover: ObjectId,
) -> Result<(ObjectId, Vec<BString>)> {
    let dir_at = |tree, path: &[u8]| objects.find(tree, path).map(|found| found.and_then(|entry| entry.dir()));
    let (mut renames, mut destinations) = (None, HashMap::<BString, Option<BString>>::new());
    let (mut edits, mut moved) = (Vec::new(), Vec::new());
    for change in objects.diff(base, side)? {
        let (dir, name) = path::split(&change.path);
        let is_new = change.old.is_none_or(|old| old.dir().is_some() && file_of(change.new).is_some());
        if !is_new || change.gap().is_some() || change.is(Flags::IGNORED) {
            continue;
        }
        let (Some(was), None) = (dir_at(base, dir)?, objects.find(mover, dir)?) else { continue };
        if !destinations.contains_key(dir.as_bstr()) {
            let renames = match &mut renames {
                Some(renames) => renames,
                None => renames.insert(Renames::between(objects, base, mover)?),
            };
            destinations.insert(dir.into(), renames.find_dir(dir, was)?);
        }
        let Some(to_dir) = &destinations[dir.as_bstr()] else { continue };
        let to = path::join(to_dir, name);
        let has_removed_it = dir_at(base, to_dir)?.is_some() && dir_at(side, to_dir)?.is_none();
        if has_removed_it {
            continue;
        }
        let mut is_free = objects.find(side, &to)?.is_none() && !moved.contains(&to);
        for end in to.find_iter("/") {
            is_free &= objects.find(side, &to[..end])?.is_none_or(|above| above.dir().is_some());
        }
        if is_free {
            edits.extend([(change.path.clone(), None), (to.clone(), change.new)]);
        }
        moved.push(to);
    }
    Ok((if edits.is_empty() { side } else { objects.edit(side, &edits)? }, moved))
}
