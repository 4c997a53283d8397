//! The objects that records need. Much of that is named in JSON or in an index, where Git cannot see it.

use gix::{ObjectId, hash, hashtable::HashSet};

use super::{
    Vault,
    closure::{self, Reached, Root},
    content::Content,
    objects::{Objects, missing},
    odb::Odb,
    record::Record,
    repo_state::{GitFile, RepoState},
};
use crate::base::error::Result;

/// Marks objects, record by record.
pub struct Wanted<'a> {
    objects: &'a Objects,
    /// The objects of nested repositories that use the other hash.
    pub other: Odb,
    /// Whether the project's own files hold an object, and so all that it leads to.
    pub is_shared: &'a (dyn Fn(&ObjectId) -> bool + Sync),
    ours: HashSet<ObjectId>,
    history: HashSet<ObjectId>,
    /// The parts of Git states that have been read.
    parsed: HashSet<ObjectId>,
}

pub fn other_hash(hash: hash::Kind) -> hash::Kind {
    if hash == hash::Kind::Sha1 { hash::Kind::Sha256 } else { hash::Kind::Sha1 }
}

fn root_of(content: &Content) -> Root {
    content.chunks.map_or(Root::Blob(content.id), Root::Any)
}

impl<'a> Wanted<'a> {
    pub fn new(vault: &Vault, objects: &'a Objects, is_shared: &'a (dyn Fn(&ObjectId) -> bool + Sync)) -> Self {
        let other = Odb::new(other_hash(vault.hash), vec![vault.objects_dir(other_hash(vault.hash))]);
        Wanted {
            objects,
            other,
            is_shared,
            ours: HashSet::default(),
            history: HashSet::default(),
            parsed: HashSet::default(),
        }
    }

    /// Marks what must be there, and returns what was new. Fails if any of it is missing.
    pub fn add_ours(&mut self, roots: impl IntoIterator<Item = Root>) -> Result<Vec<Reached>> {
        let lacking = std::sync::OnceLock::new();
        let note = |id: &ObjectId| {
            if !id.is_empty_tree() && !self.objects.odb.has_by_now(id) {
                lacking.get_or_init(|| *id);
            }
            lacking.get().is_some()
        };
        let reached = closure::walk(&self.objects.odb, roots, &mut self.ours, note)?;
        lacking.into_inner().map_or(Ok(reached), |id| Err(missing(&id)))
    }

    /// Marks all that `record` needs but its own commit, and returns what was new.
    pub fn add(&mut self, record: &Record) -> Result<Vec<Reached>> {
        let state = record.state;
        let merged = record.cause.merged.as_ref().map(|merged| merged.base);
        let mut reached =
            self.add_ours([state.files].into_iter().chain(merged).map(Root::Any).chain([Root::Blob(state.git)]))?;
        let mut history: Vec<_> = state.public.map(Root::Any).into_iter().collect();
        for shared in &record.shared_refs {
            history.extend(closure::target_roots(shared.refs.iter().filter_map(|change| change.old.as_ref())));
            history.extend(shared.dropped.iter().map(|stash| Root::Any(stash.id)));
        }
        for repo in if self.parsed.insert(state.git) { self.objects.repos(&state)? } else { Vec::new() } {
            reached.extend(self.add_repo(&repo, &mut history)?);
        }
        let (own, other): (Vec<_>, Vec<_>) =
            history.into_iter().partition(|root| root.id().kind() == self.objects.hash());
        reached.extend(closure::walk(&self.objects.odb, own, &mut self.history, self.is_shared)?);
        reached.extend(closure::walk(&self.other, other, &mut self.history, self.is_shared)?);
        Ok(reached)
    }

    fn add_repo(&mut self, repo: &RepoState, history: &mut Vec<Root>) -> Result<Vec<Reached>> {
        let objects = self.objects;
        let setup = if self.parsed.insert(repo.setup.files) { objects.setup_files(repo)? } else { Default::default() };
        let files = setup.values().chain(repo.setup.own_files.values()).chain(repo.own.operation.values());
        let contents = files.filter_map(|file| if let GitFile::File(content, _) = file { Some(content) } else { None });
        let roots = contents.chain([&repo.shared.refs, &repo.index.content]).map(root_of);
        let reached =
            self.add_ours(roots.chain([repo.setup.files, repo.shared.stashes].map(Root::Blob)).collect::<Vec<_>>())?;

        history.extend(closure::target_roots(
            repo.own.refs.values().chain(repo.shared.siblings.iter().filter_map(|sibling| sibling.head.as_ref())),
        ));
        history.extend(objects.operation_roots(&repo.own.operation, repo.hash())?);
        if self.parsed.insert(repo.shared.refs.id) | self.parsed.insert(repo.shared.stashes) {
            history.extend(objects.history_roots(repo)?);
        }
        if self.parsed.insert(repo.index.content.id) {
            // Most of them are the step's own files, which have just been looked up.
            let is_new = |root: &Root| !matches!(root, Root::Blob(id) if self.ours.contains(id));
            history.extend(closure::index_roots(&objects.index(repo)?).into_iter().filter(is_new));
        }
        Ok(reached)
    }
}
