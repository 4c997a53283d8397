//! Everything that some Git objects lead to.

use gix::{
    ObjectId,
    hashtable::HashSet,
    index::entry::Mode,
    objs::{CommitRefIter, Kind, TagRefIter, TreeRefIter, tree::EntryRef},
};

use super::{
    objects::Objects,
    odb::Odb,
    repo_state::{GitFile, GitFiles, RepoState},
};
use crate::{
    base::{error::Result, work},
    project::{index::Index, refs::Target},
};

/// An object to start from. A blob need not be read to learn that it leads nowhere.
#[derive(Clone, Copy)]
pub enum Root {
    Blob(ObjectId),
    Any(ObjectId),
}

impl Root {
    pub fn id(self) -> ObjectId {
        let (Root::Blob(id) | Root::Any(id)) = self;
        id
    }
}

/// An object that a walk reached, and a digest of its file name. Versions of one file make good deltas.
pub type Reached = (ObjectId, u32);

/// The objects that this one names.
fn children(kind: Kind, data: &[u8], hash: gix::hash::Kind) -> Vec<(Root, u32)> {
    match kind {
        Kind::Blob => Vec::new(),
        Kind::Tag => TagRefIter::from_bytes(data, hash).target_id().into_iter().map(|id| (Root::Any(id), 0)).collect(),
        Kind::Commit => {
            let commit = || CommitRefIter::from_bytes(data, hash);
            commit().tree_id().into_iter().chain(commit().parent_ids()).map(|id| (Root::Any(id), 0)).collect()
        }
        Kind::Tree => {
            let entries =
                TreeRefIter::from_bytes(data, hash).map_while(Result::ok).filter(|entry| !entry.mode.is_commit());
            let root =
                |entry: &EntryRef| if entry.mode.is_tree() { Root::Any } else { Root::Blob }(entry.oid.to_owned());
            entries.map(|entry| (root(&entry), crc32fast::hash(entry.filename))).collect()
        }
    }
}

/// Adds to `seen` what `roots` lead to in `odb`, not passing through objects for which `stop` holds,
/// and returns what it added.
///
/// A missing object is left out and ends the path: shallow and partial clones lack some by design.
pub fn walk(
    odb: &Odb,
    roots: impl IntoIterator<Item = Root>,
    seen: &mut HashSet<ObjectId>,
    stop: impl Fn(&ObjectId) -> bool + Sync,
) -> Result<Vec<Reached>> {
    let mut pending: Vec<_> = roots.into_iter().filter(|root| seen.insert(root.id())).map(|root| (root, 0)).collect();
    let mut found = Vec::new();
    while !pending.is_empty() {
        let batch = pending.split_off(pending.len().saturating_sub(2048));
        let visit = |(root, name): (Root, u32)| {
            let id = root.id();
            Ok(match root {
                _ if stop(&id) || !odb.has(&id) => None,
                Root::Blob(_) => Some(((id, name), Vec::new())),
                Root::Any(_) => odb.read(&id)?.map(|(kind, data)| ((id, name), children(kind, &data, odb.hash))),
            })
        };
        for (reached, children) in work::map(batch.len() > 256, batch, visit)?.into_iter().flatten() {
            found.push(reached);
            pending.extend(children.into_iter().filter(|(child, _)| seen.insert(child.id())));
        }
    }
    Ok(found)
}

/// The objects that an index names, its cached trees among them. Those need not be read, any more
/// than a blob: all that they hold is in the list already.
pub fn index_roots(index: &Index) -> Vec<Root> {
    let entries = index.state().entries().iter().filter(|entry| entry.mode != Mode::COMMIT);
    let mut roots: Vec<_> =
        entries.map(|entry| if entry.mode == Mode::DIR { Root::Any } else { Root::Blob }(entry.id)).collect();
    let mut trees = Vec::from_iter(index.state().tree());
    while let Some(tree) = trees.pop() {
        roots.extend(tree.num_entries.map(|_| Root::Blob(tree.id)));
        trees.extend(&tree.children);
    }
    roots
}

pub fn target_roots<'a>(targets: impl IntoIterator<Item = &'a Target>) -> impl Iterator<Item = Root> {
    targets.into_iter().filter_map(Target::id).map(Root::Any)
}

impl Objects {
    /// The commits that the files of an operation in progress name, such as `MERGE_HEAD` and a
    /// rebase's list of picks.
    pub fn operation_roots(&self, operation: &GitFiles, hash: gix::hash::Kind) -> Result<Vec<Root>> {
        let mut roots = Vec::new();
        for file in operation.values() {
            let GitFile::File(content, _) = file else { continue };
            let text = self.read_content(content)?;
            let words = text.split(u8::is_ascii_whitespace).filter(|word| word.len() == hash.len_in_hex());
            roots.extend(words.filter_map(|word| ObjectId::from_hex(word).ok()).map(Root::Any));
        }
        Ok(roots)
    }

    /// The objects that a repository's refs, stashes and operation in progress name.
    pub fn history_roots(&self, repo: &RepoState) -> Result<Vec<Root>> {
        let mut roots: Vec<_> = target_roots(self.refs(repo)?.values().chain(repo.own.refs.values())).collect();
        roots.extend(self.stashes(repo)?.iter().map(|stash| Root::Any(stash.id)));
        roots.extend(self.operation_roots(&repo.own.operation, repo.hash())?);
        Ok(roots)
    }
}
