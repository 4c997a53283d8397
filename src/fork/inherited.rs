//! A fork gets its parent's uncommitted work, at the start and with each sync, and `git commit -a`
//! there takes that along. Bringing such a commit would commit, in the fork's name, what the parent has not.

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
};

use crate::{
    base::{
        error::{Result, refuse},
        path, text,
    },
    ops::{Workspace, undo::in_effect},
    vault::{
        forks::Fork,
        objects::Objects,
        record::{Kind, Record},
        timeline::Timeline,
    },
};

/// The trees of the two HEADs, and of the commit where they parted.
pub struct Trees {
    pub ancestor: ObjectId,
    pub fork: ObjectId,
    pub parent: ObjectId,
}

/// What the fork got from its parent: if it was dropped and brought back, in its first life.
pub fn first_step(workspace: &Workspace, fork: &Fork) -> Result<Record> {
    let made_from = workspace.resolve(&fork.step.to_string()).ok().filter(|rev| rev.worktree != fork.parent);
    match made_from.map(|rev| workspace.vault.fork(&rev.worktree)).transpose()?.flatten() {
        Some(earlier) => first_step(workspace, &earlier),
        None => Timeline::open(&workspace.vault, &fork.worktree, &workspace.objects)?.record(0, &workspace.objects),
    }
}

/// `began` is the tree of HEAD in the step `first`.
pub fn refuse_any(workspace: &Workspace, fork: &Fork, trees: &Trees, first: &Record, began: ObjectId) -> Result<()> {
    let objects = &workspace.objects;
    let (syncs, mut inherited) = (syncs(workspace, fork)?, Vec::<BString>::new());
    for change in objects.diff(trees.ancestor, trees.fork)? {
        let file = File { objects, path: &change.path };
        let is_a_file = change.old.iter().chain(&change.new).any(|side| side.content().is_some());
        if !is_a_file || file.is_in_submodule(began)? {
            continue;
        }
        let mut is_inherited = file.was_uncommitted(first, began)? && file.id(trees.parent)? == file.id(began)?;
        for [before, after] in &syncs {
            is_inherited |=
                file.id(*before)? != file.id(*after)? && file.id(trees.parent)? == file.id(trees.ancestor)?;
        }
        if is_inherited {
            inherited.push(change.path);
        }
    }
    if inherited.is_empty() {
        return Ok(());
    }
    let (name, paths) = (&fork.name, text::some_of(inherited, 50));
    Err(refuse(format!(
        "the commits of fork {name} include work that it inherited and the parent has not committed: {paths}"
    ))
    .hint("commit that in the parent first, or leave out `--commit` to bring the files alone")
    .into())
}

/// The fork's files before and after each sync.
fn syncs(workspace: &Workspace, fork: &Fork) -> Result<Vec<[ObjectId; 2]>> {
    let objects = &workspace.objects;
    let (timeline, mut syncs) = (Timeline::open(&workspace.vault, &fork.worktree, objects)?, Vec::new());
    for placed in in_effect(&timeline, objects, |row| row.is(Kind::Sync)) {
        let (at, step) = placed?;
        // The step before it may have been thinned away.
        if let (Kind::Sync, Ok(Some(before))) = (step.cause.kind, timeline.before(at)) {
            syncs.push([timeline.record(before, objects)?.state.files, step.state.files]);
        }
    }
    Ok(syncs)
}

struct File<'a> {
    objects: &'a Objects,
    path: &'a [u8],
}

impl File<'_> {
    fn id(&self, tree: ObjectId) -> Result<Option<ObjectId>> {
        Ok(self.objects.find(tree, self.path)?.and_then(|entry| entry.content()).map(|content| content.id))
    }

    /// A step holds raw bytes, and a commit may have other line endings.
    fn text(&self, tree: ObjectId) -> Result<Option<Vec<u8>>> {
        let Some(content) = self.objects.find(tree, self.path)?.and_then(|entry| entry.content()) else {
            return Ok(None);
        };
        Ok(Some(self.objects.read_content(&content)?.replace("\r\n", "\n")))
    }

    fn was_uncommitted(&self, step: &Record, head: ObjectId) -> Result<bool> {
        let committed = self.id(head)?;
        // For a filtered file, only the published tree has Git's form.
        let published = step.state.public.map(|public| self.id(public)).transpose()?.flatten();
        let is_committed = committed.is_some() && published == committed || self.id(step.state.files)? == committed;
        Ok(!is_committed && self.text(step.state.files)? != self.text(head)?)
    }

    /// In a commit's tree, a submodule reads as an empty directory.
    fn is_in_submodule(&self, commit_tree: ObjectId) -> Result<bool> {
        let dir = path::split(self.path).0;
        let found = self.objects.find(commit_tree, dir)?.and_then(|entry| entry.dir());
        Ok(!dir.is_empty() && found.is_some_and(|id| id.is_empty_tree()))
    }
}
