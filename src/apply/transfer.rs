//! Gives a repository back objects that the vault has kept for it.

use std::{collections::BinaryHeap, ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use gix::{
    ObjectId,
    bstr::ByteSlice,
    hashtable::HashSet,
    objs::{CommitRefIter, Kind, TagRefIter},
};

use super::git::GitWriter;
use crate::{
    base::{
        error::{Context, IoContext, Result, read_if_exists},
        path,
    },
    capture::publish::pack_writer,
    project::{git, refs::Target, repo::Repo},
    vault::{
        closure::{self, Root},
        content::MAX_WHOLE,
        odb::Odb,
        pack::Encoded,
    },
};

/// Above this many objects, their deltas are worth keeping, and only Git can do that.
const MAX_PLAIN: usize = 2000;

/// Which of a repository's objects are taken to come with all that they lead to.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// It has lost some.
    Nothing,
    /// Those that its refs lead to. Having any other proves nothing: Git spares a loose object, or
    /// a whole pack that is marked as kept, and still drops the unreachable commits before it.
    Refs,
    /// The packed ones. For a repository that has just been given another's objects, and has no refs yet.
    Packs,
}

pub struct Transfer<'a> {
    repo: &'a Repo,
    /// The vault's objects, and those of the repository that it may not have linked.
    source: Odb,
    theirs: Odb,
}

impl<'a> Transfer<'a> {
    pub fn new(writer: &GitWriter, repo: &'a Repo, hash: gix::hash::Kind) -> Self {
        let source = Odb::new(hash, [writer.vault.objects_dir(hash)].into_iter().chain(repo.object_dirs()).collect());
        Transfer { repo, source, theirs: Odb::new(hash, repo.object_dirs()) }
    }

    pub fn is_available(&self, id: &ObjectId) -> bool {
        self.source.has(id)
    }

    /// Copies what `roots` lead to and the repository lacks, and returns it.
    pub fn run(&self, mut roots: Vec<Root>, trust: Trust, owner: &str) -> Result<Vec<ObjectId>> {
        roots.retain(|root| !matches!(root, Root::Blob(id) if self.theirs.has_packed(id)));
        let mut whole = if trust == Trust::Refs { self.under_refs(&roots) } else { HashSet::default() };
        let is_packed = |id: &ObjectId| trust == Trust::Packs && self.theirs.has_packed(id);
        let reached = closure::walk(&self.source, roots, &mut whole, is_packed)?;
        let ids: Vec<_> = reached.into_iter().map(|(id, _)| id).filter(|id| !self.theirs.has(id)).collect();
        let mut writer = pack_writer(self.repo, self.source.hash, owner)?;
        let pack = if ids.len() > MAX_PLAIN {
            Some(self.pack_with_git(&ids)?)
        } else {
            for id in &ids {
                let gone = || format!("object {id} is missing from the vault");
                match self.source.size(id).with_context(gone)? {
                    size if size > 16 * MAX_WHOLE => writer.add_stream(*id, size, |out| {
                        crate::base::error::ensure!(
                            self.source.copy_to(id, out)? == Some(Kind::Blob),
                            "object {id} is too large"
                        );
                        Ok(())
                    })?,
                    _ => {
                        let (kind, bytes) = self.source.read(id)?.with_context(gone)?;
                        writer.add(*id, &Encoded::new(kind, &bytes))?;
                    }
                }
            }
            writer.seal()?.map(|sealed| sealed.install("pack")).transpose()?
        };
        // In a partial clone, only a pack so marked may lead to objects that are not there.
        let config = read_if_exists(self.repo.common_dir.join("config"))?.unwrap_or_default().to_ascii_lowercase();
        if let Some(marker) =
            pack.filter(|_| config.contains_str("promisor = true")).map(|pack| pack.with_extension("promisor"))
        {
            fs::write(&marker, "").cannot("write", marker)?;
        }
        Ok(ids)
    }

    /// Commits that the repository's refs lead to, among them those where the history of `roots`
    /// joins theirs. Both are followed newest first, so only what lies between is read.
    fn under_refs(&self, roots: &[Root]) -> HashSet<ObjectId> {
        let starts = roots.iter().filter_map(|root| if let Root::Any(id) = root { Some(*id) } else { None });
        let (mut pending, mut seen) = (Vec::from_iter(starts), HashSet::default());
        let mut whole: HashSet<_> = self.repo.resolve_ref("HEAD").ok().flatten().into_iter().collect();
        // HEAD is usually enough, and there may be thousands of others.
        if pending.iter().any(|id| !whole.contains(id)) {
            whole.extend(self.repo.shared_refs().unwrap_or_default().values().filter_map(Target::id));
        }
        whole.retain(|id| self.theirs.has(id));
        let mut frontier = None::<BinaryHeap<_>>;
        while let Some(id) = pending.pop() {
            if whole.contains(&id) || !seen.insert(id) {
                continue;
            }
            let Some((time, parents)) = commit(&self.source, &id) else { continue };
            if self.theirs.has(&id) {
                let frontier =
                    frontier.get_or_insert_with(|| whole.iter().filter_map(|tip| commit(&self.theirs, tip)).collect());
                while !whole.contains(&id) && frontier.peek().is_some_and(|(newest, _)| *newest >= time) {
                    let found = frontier.pop().into_iter().flat_map(|(_, parents)| parents);
                    let found: Vec<_> =
                        found.filter(|parent| self.theirs.has(parent) && whole.insert(*parent)).collect();
                    frontier.extend(found.iter().filter_map(|parent| commit(&self.theirs, parent)));
                }
            }
            pending.extend(parents.into_iter().filter(|_| !whole.contains(&id)));
        }
        whole
    }

    fn pack_with_git(&self, ids: &[ObjectId]) -> Result<std::path::PathBuf> {
        // Quoted, since the variable is a list separated by colons.
        let vault = path::bytes(&self.source.dirs()[0]).replace("\\", "\\\\").replace("\"", "\\\"");
        let mut git = git::command(&self.repo.git_dir);
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsStr::from_bytes(&[b"\"", vault.as_slice(), b"\""].concat()));
        git::pack_objects(git, &self.repo.objects_dir().join("pack/pack"), ids.iter().map(|&id| (id, 0)), 0)
    }
}

/// A commit's time and parents. A tag counts as the newest of commits, with its target for a parent.
fn commit(odb: &Odb, id: &ObjectId) -> Option<(i64, Vec<ObjectId>)> {
    match odb.read(id).ok()?? {
        (Kind::Commit, data) => {
            let commit = || CommitRefIter::from_bytes(&data, odb.hash);
            Some((commit().committer().ok()?.seconds(), commit().parent_ids().collect()))
        }
        (Kind::Tag, data) => Some((i64::MAX, vec![TagRefIter::from_bytes(&data, odb.hash).target_id().ok()?])),
        _ => None,
    }
}
