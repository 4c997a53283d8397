//! Three-way merge of the vault's trees, line by line and across renames. Undo is one too: it
//! merges the state before a step into the present, with the state after it as the base.

use std::collections::BTreeMap;

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    diff::blob::{Algorithm, InternedInput},
    merge::blob::{Resolution, builtin_driver},
};

use super::{
    plan::{self, Kept, Why},
    renames::{self, Renames},
};
use crate::{
    base::{error::Result, path},
    vault::{
        content::Content,
        diff::Change,
        objects::Objects,
        tree::{Body, Entry, Flags},
    },
};

pub struct Merge<'a> {
    pub objects: &'a Objects,
    pub base: ObjectId,
    pub ours: ObjectId,
    pub theirs: ObjectId,
    /// Only their changes to these, if there are any.
    pub paths: &'a [BString],
    pub skip_ignored: bool,
    /// Names for the two sides in conflict markers.
    pub labels: [&'a str; 2],
}

pub struct Merged {
    /// With markers in the text files that conflict, a changed file that the other side deleted, and
    /// our side of any other conflict.
    pub tree: ObjectId,
    pub conflicts: Vec<BString>,
    pub kept: Vec<Kept>,
}

struct Merger<'a> {
    merge: &'a Merge<'a>,
    edits: BTreeMap<BString, Option<Entry>>,
    conflicts: Vec<BString>,
    kept: Vec<Kept>,
    /// Ours and theirs, found on first use.
    renames: [Option<Renames<'a>>; 2],
    /// Their changes to files that one side moved. They are settled after the rest.
    moved: Vec<(BString, [Entry; 3])>,
    moved_by_both: Vec<BString>,
}

#[derive(Clone, Copy)]
enum Side {
    Ours,
    Theirs,
}

fn alike(a: Option<Entry>, b: Option<Entry>) -> bool {
    a.zip(b).map_or(a.is_none() && b.is_none(), |(a, b)| a.is_like(&b))
}

fn is_dir(side: Option<Entry>) -> bool {
    side.is_some_and(|entry| entry.dir().is_some())
}

/// The side that changed, if at most one did, or both in the same way.
pub fn pick<T: PartialEq>(base: T, ours: T, theirs: T) -> Option<T> {
    if ours == base { Some(theirs) } else { (theirs == base || theirs == ours).then_some(ours) }
}

impl Merge<'_> {
    /// As in Git, a file added to a directory that the other side renamed goes along, and counts as
    /// a conflict: it may belong in either place.
    pub fn run_following_directories(&self) -> Result<Merged> {
        let (ours, our_files) = renames::follow_directories(self.objects, self.base, self.ours, self.theirs)?;
        let (theirs, their_files) = renames::follow_directories(self.objects, self.base, self.theirs, self.ours)?;
        let mut merged = Merge { ours, theirs, ..*self }.run()?;
        merged.conflicts.extend(our_files.into_iter().chain(their_files));
        merged.conflicts.sort();
        merged.conflicts.dedup();
        Ok(merged)
    }

    pub fn run(&self) -> Result<Merged> {
        let mut merger = Merger {
            merge: self,
            edits: BTreeMap::new(),
            conflicts: Vec::new(),
            kept: Vec::new(),
            renames: [None, None],
            moved: Vec::new(),
            moved_by_both: Vec::new(),
        };
        let mut removed_dirs = Vec::new();
        for change in self.objects.diff_within(self.base, self.theirs, self.paths)? {
            let ours = self.objects.find(self.ours, &change.path)?;
            let is_ignored = change.is(Flags::IGNORED) || ours.is_some_and(|ours| ours.is(Flags::IGNORED));
            if self.skip_ignored && is_ignored && !(change.status().is_none() && change.gap().is_none()) {
                merger.kept.extend(change.status().map(|_| Kept { path: change.path, why: Why::Ignored }));
            } else if change.gap().is_some() || ours.is_some_and(|ours| ours.reason().is_some()) {
                merger.note_gap(change, ours);
            } else if is_dir(change.old) && !is_dir(change.new) {
                removed_dirs.push((change, ours));
            } else if !(self.skip_ignored && is_ignored) {
                merger.merge_path(change, ours)?;
            }
        }
        merger.conflicts.retain(|conflict| !merger.moved_by_both.contains(conflict));
        for (path, [base, ours, theirs]) in std::mem::take(&mut merger.moved) {
            merger.merge_files(path, Some(base), ours, theirs)?;
        }
        for (change, ours) in removed_dirs.into_iter().rev() {
            merger.remove_dir(change, ours)?;
        }
        let Merger { edits, mut conflicts, kept, .. } = merger;
        conflicts.sort();
        conflicts.dedup();
        Ok(Merged { tree: self.objects.edit(self.ours, &Vec::from_iter(edits))?, conflicts, kept })
    }
}

impl Merger<'_> {
    fn note_gap(&mut self, change: Change, ours: Option<Entry>) {
        let why = match (change.old.map(|base| base.reason()), change.new.map(|theirs| theirs.reason())) {
            (Some(Some(reason)), Some(None)) => Some(Why::NotSavedNow(reason)),
            (Some(None), Some(Some(reason))) if reason.is_a_risk() => Some(Why::NotSavedThen(reason)),
            _ => Kept::of_gap(&Change { old: ours, ..change.clone() }).map(|kept| kept.why),
        };
        self.kept.extend(why.map(|why| Kept { path: change.path, why }));
    }

    /// What is at `path` with the edits so far.
    fn current(&self, path: &[u8]) -> Result<Option<Entry>> {
        self.edits.get(path.as_bstr()).map_or_else(|| self.merge.objects.find(self.merge.ours, path), |edit| Ok(*edit))
    }

    /// Sets `path`, bringing back any directories above it that we removed.
    fn put(&mut self, path: BString, entry: Option<Entry>) -> Result<()> {
        for end in path.find_iter("/").filter(|_| entry.is_some()) {
            match self.current(&path[..end])? {
                None => {
                    let theirs = self
                        .merge
                        .objects
                        .find(self.merge.theirs, &path[..end])?
                        .filter(|theirs| theirs.dir().is_some());
                    self.edits.extend(theirs.map(|dir| (path[..end].into(), Some(self.emptied(dir)))));
                }
                Some(above) if above.dir().is_none() => {
                    self.conflicts.push(path[..end].into());
                    return Ok(());
                }
                Some(_) => {}
            }
        }
        self.edits.insert(path, entry);
        Ok(())
    }

    fn conflict(&mut self, path: BString) -> Result<()> {
        self.conflicts.push(path);
        Ok(())
    }

    fn emptied(&self, dir: Entry) -> Entry {
        Entry { body: Body::Dir(self.merge.objects.hash().empty_tree()), ..dir }
    }

    fn merge_path(&mut self, change: Change, ours: Option<Entry>) -> Result<()> {
        let (base, theirs) = (change.old, change.new);
        if let Some(dir) = theirs.filter(|theirs| theirs.dir().is_some()) {
            if let Some(file) = base.filter(|base| base.dir().is_none() && !alike(ours, Some(*base))) {
                self.follow_renames(change.path.clone(), file, ours.filter(|ours| ours.dir().is_none()), None)?;
            }
            return match self.current(&change.path)? {
                Some(ours) if is_dir(base) && alike(Some(ours), base) => {
                    self.put(change.path, Some(Entry { perm: dir.perm, ..ours }))
                }
                ours if is_dir(ours) || is_dir(base) => Ok(()),
                ours if ours.is_none() || alike(ours, base) => self.put(change.path, Some(self.emptied(dir))),
                _ => self.conflict(change.path),
            };
        }
        if self.splits_a_database(&change)? {
            self.conflicts.extend(plan::database(&change).map(BString::from));
            return Ok(());
        }
        if alike(ours, base) {
            return self.put(change.path, theirs);
        }
        match (base, ours.filter(|ours| ours.dir().is_none()), theirs) {
            (_, Some(ours), Some(theirs)) => self.merge_files(change.path, base, ours, theirs),
            (Some(base), ours, theirs) => self.follow_renames(change.path, base, ours, theirs),
            _ => self.conflict(change.path),
        }
    }

    /// Whether we changed another of the files that make up the database they changed.
    fn splits_a_database(&self, change: &Change) -> Result<bool> {
        let Merge { objects, base, ours, theirs, .. } = *self.merge;
        let Some(database) = plan::database(change) else { return Ok(false) };
        let (mut is_database, mut is_untouched, mut is_done) = (false, true, true);
        for file in plan::database_files(database) {
            let [base, ours, theirs] =
                [objects.find(base, &file)?, objects.find(ours, &file)?, objects.find(theirs, &file)?];
            is_database |= [base, theirs].iter().flatten().any(|entry| entry.is(Flags::DATABASE));
            is_untouched &= alike(ours, base);
            is_done &= alike(ours, theirs);
        }
        Ok(is_database && !is_untouched && !is_done)
    }

    /// At least one side no longer has the file at `path`, and we did not leave it as it was.
    fn follow_renames(&mut self, path: BString, base: Entry, ours: Option<Entry>, theirs: Option<Entry>) -> Result<()> {
        match (self.locate(Side::Ours, &path, base, ours)?, self.locate(Side::Theirs, &path, base, theirs)?) {
            (None, None) => {}
            (Some((our_path, ours)), Some((their_path, theirs))) => {
                let Some(to) = pick(&path, &our_path, &their_path).cloned() else { return self.conflict(path) };
                if our_path == their_path {
                    // Both moved it here, which looked like two different new files.
                    self.moved_by_both.push(to.clone());
                } else {
                    // The side that did not move it may have something else in its new place.
                    let unmoved = if to == our_path { self.merge.theirs } else { self.merge.ours };
                    if self.merge.objects.find(unmoved, &to)?.is_some() {
                        return self.conflict(path);
                    }
                }
                if to != our_path {
                    self.edits.insert(our_path, None);
                }
                self.moved.push((to, [base, ours, theirs]));
            }
            (None, Some(_)) if theirs.is_some() && self.current(&path)?.is_none() => {
                self.put(path.clone(), theirs)?;
                self.conflicts.push(path);
            }
            _ => self.conflicts.push(path),
        }
        Ok(())
    }

    /// Where `side` has the file that was `base` at `path`, given that it has `there` at that path.
    fn locate(
        &mut self,
        side: Side,
        path: &BString,
        base: Entry,
        there: Option<Entry>,
    ) -> Result<Option<(BString, Entry)>> {
        let (None, Body::File(was)) = (there, base.body) else { return Ok(there.map(|entry| (path.clone(), entry))) };
        let tree = [self.merge.ours, self.merge.theirs][side as usize];
        let renames = match &mut self.renames[side as usize] {
            Some(renames) => renames,
            unset => unset.insert(Renames::between(self.merge.objects, self.merge.base, tree)?),
        };
        renames.find(path, was)
    }

    fn merge_files(&mut self, path: BString, base: Option<Entry>, ours: Entry, theirs: Entry) -> Result<()> {
        let (Body::File(our_content), Body::File(their_content)) = (ours.body, theirs.body) else {
            if !ours.is_like(&theirs) {
                self.conflicts.push(path);
            }
            return Ok(());
        };
        let base = base.filter(|base| matches!(base.body, Body::File(_)));
        let base_content = base.and_then(|base| base.content());
        let (content, is_clean) =
            match pick(base_content.map(|base| base.id), Some(our_content.id), Some(their_content.id)) {
                Some(id) => (if id == Some(our_content.id) { our_content } else { their_content }, true),
                None => self.merge_text(base_content, our_content, their_content)?,
            };
        let perm = pick(base.map(|base| base.perm), Some(ours.perm), Some(theirs.perm)).flatten();
        if !is_clean || perm.is_none() {
            self.conflicts.push(path.clone());
        }
        self.put(path, Some(Entry { body: Body::File(content), perm: perm.unwrap_or(ours.perm), flags: ours.flags }))
    }

    fn merge_text(&self, base: Option<Content>, ours: Content, theirs: Content) -> Result<(Content, bool)> {
        let objects = self.merge.objects;
        let text =
            |content: Option<Content>| content.map_or(Ok(Some(Vec::new())), |content| objects.read_text(&content));
        let (Some(base_text), Some(our_text), Some(their_text)) = (text(base)?, text(Some(ours))?, text(Some(theirs))?)
        else {
            return Ok((ours, false));
        };
        let [current, other] = self.merge.labels.map(|label| Some(label.into()));
        let labels = builtin_driver::text::Labels { ancestor: None, current, other };
        let options = builtin_driver::text::Options { diff_algorithm: Algorithm::Histogram, ..Default::default() };
        let (mut merged, mut input) = (Vec::new(), InternedInput::default());
        let resolution =
            builtin_driver::text(&mut merged, &mut input, labels, &our_text, &base_text, &their_text, options);
        Ok((objects.put_bytes(&merged)?, resolution != Resolution::Conflict))
    }

    /// They removed a directory, or put a file in its place. What we added to it keeps it.
    fn remove_dir(&mut self, change: Change, ours: Option<Entry>) -> Result<()> {
        let is_gone = |name: &BString| self.edits.get(&path::join(&change.path, name)) == Some(&None);
        let first_inside = BString::from([change.path.as_slice(), b"/"].concat());
        let has_new = self
            .edits
            .range(first_inside.clone()..)
            .take_while(|(path, _)| path.starts_with(&first_inside))
            .any(|(_, edit)| edit.is_some());
        let is_free = match ours.map(|ours| ours.dir()) {
            None => true,
            Some(Some(id)) => !has_new && self.merge.objects.dir(&id)?.iter().all(|(name, _)| is_gone(name)),
            Some(None) => false,
        };
        if is_free {
            self.put(change.path, change.new)?;
        } else if change.new.is_some() && !alike(ours, change.new) {
            self.conflicts.push(change.path);
        }
        Ok(())
    }
}
