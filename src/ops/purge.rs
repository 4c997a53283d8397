//! Erases paths from every step, for a secret that was captured by mistake.

use std::collections::BTreeSet;

use gix::{
    ObjectId,
    bstr::BString,
    hashtable::{HashMap, HashSet},
    objs::{Kind, TreeRefIter},
};

use super::gc::{Chain, Collector};
use crate::{
    base::{
        durable,
        error::{Result, remove_if_exists},
        path,
    },
    capture::{cache, publish::Publisher},
    project::index::Index,
    vault::{
        Lock,
        objects::Objects,
        odb::Odb,
        private::PrivatePaths,
        record::{Record, State},
        tree::{self, Entry, Flags, Reason},
    },
};

#[derive(Default)]
pub struct Purged {
    /// The steps that held any of it.
    pub steps: BTreeSet<u64>,
    /// How many versions of the files there were.
    pub versions: usize,
    /// Of those, how many the project's repository still has, until its own gc removes them.
    pub in_git: usize,
    /// And how many stay in the vault, because a commit or another path has the same bytes.
    pub still_needed: usize,
}

/// Rewrites each distinct tree and Git state once.
struct Eraser<'a> {
    objects: &'a Objects,
    paths: &'a [BString],
    done: HashMap<ObjectId, ObjectId>,
    public_done: HashMap<ObjectId, ObjectId>,
    versions: HashSet<ObjectId>,
    /// The blobs and chunks that held those versions.
    blobs: HashSet<ObjectId>,
}

impl Eraser<'_> {
    /// The path stays known as left out, so that restoring a step does not delete today's file.
    fn files(&mut self, root: ObjectId) -> Result<ObjectId> {
        if let Some(done) = self.done.get(&root) {
            return Ok(*done);
        }
        let (objects, mut edits) = (self.objects, Vec::new());
        for path in self.paths {
            let found = objects.find(root, path)?.filter(|entry| entry.reason().is_none());
            edits.extend(
                found.map(|entry| (path.clone(), Some(Entry::left_out(Reason::Purged, entry.flags | Flags::PRIVATE)))),
            );
        }
        for change in objects.diff_within(objects.hash().empty_tree(), root, self.paths)? {
            if let Some(content) = change.new.and_then(|new| new.content()).filter(|_| self.covers(&change.path)) {
                self.versions.insert(content.id);
                self.blobs.extend(objects.blobs(&content)?.into_iter().chain([content.id]));
            }
        }
        let new = if edits.is_empty() { root } else { objects.edit(root, &edits)? };
        self.done.insert(root, new);
        Ok(new)
    }

    fn covers(&self, file: &[u8]) -> bool {
        self.paths.iter().any(|path| path::is_within(file, path))
    }

    /// A plain Git tree, which lies at `dir`, without the paths.
    fn public(&self, tree: ObjectId, dir: &[u8]) -> Result<ObjectId> {
        if tree.is_empty_tree() {
            return Ok(tree);
        }
        let (bytes, mut entries) = (self.objects.read(&tree)?, Vec::new());
        for entry in TreeRefIter::from_bytes(&bytes, tree.kind()) {
            let entry = entry?;
            let (file, mut id) = (path::join(dir, entry.filename), entry.oid.to_owned());
            if entry.mode.is_tree() && !self.covers(&file) && self.paths.iter().any(|path| path::is_within(path, &file))
            {
                id = self.public(id, &file)?;
            }
            entries.extend((!self.covers(&file) && !id.is_empty_tree()).then_some((
                entry.filename,
                entry.mode.kind(),
                id,
            )));
        }
        self.objects.put(Kind::Tree, &tree::encode_git_tree(entries))
    }

    /// Takes the paths out of the stored indexes, whose blobs would keep them alive.
    fn git(&mut self, state: &State) -> Result<ObjectId> {
        if let Some(done) = self.done.get(&state.git) {
            return Ok(*done);
        }
        let mut repos = self.objects.repos(state)?;
        repos.retain(|repo| repo.path.is_empty() || !self.covers(&repo.path));
        for repo in &mut repos {
            let mut index = self.objects.index(repo)?.into_state();
            let (count, mut removed) = (index.entries().len(), Vec::new());
            index.remove_entries(|_, file, entry| {
                let is_covered = self.covers(&path::join(&repo.path, file));
                removed.extend(is_covered.then_some(entry.id));
                is_covered
            });
            if index.entries().len() != count {
                index.remove_tree();
                repo.index = self.objects.put_index(&mut Index::from_state(index))?;
                self.versions.extend(removed.iter().copied());
                self.blobs.extend(removed);
            }
        }
        let new = self.objects.put_json(&repos)?;
        self.done.insert(state.git, new);
        Ok(new)
    }

    fn record(&mut self, old: &Record) -> Result<Record> {
        let mut new = old.clone();
        (new.state.files, new.state.git) = (self.files(old.state.files)?, self.git(&old.state)?);
        if let Some(public) = old.state.public {
            let erased = self.public_done.get(&public).copied().map_or_else(|| self.public(public, b""), Ok)?;
            self.public_done.insert(public, erased);
            new.state.public = Some(erased);
        }
        if let Some(merged) = &mut new.cause.merged {
            merged.base = self.files(merged.base)?;
        }
        Ok(new)
    }
}

impl Collector<'_> {
    /// The caller has removed the spare checkout.
    pub fn purge(&self, paths: &[BString]) -> Result<Purged> {
        let (objects, is_dry_run) = (&self.objects, self.objects.is_preview());
        let lock = (!is_dry_run).then(|| Lock::exclusive(&self.vault.lock_path())).transpose()?;
        let mut eraser = Eraser {
            objects,
            paths,
            done: HashMap::default(),
            public_done: HashMap::default(),
            versions: HashSet::default(),
            blobs: HashSet::default(),
        };
        let (mut chains, mut purged, mut exposed) = (self.chains()?, Purged::default(), Vec::new());
        let repos = self.repos(&chains)?;
        for Chain { timeline, records } in &mut chains {
            let mut rewritten = Vec::new();
            for old in records.iter() {
                let new = eraser.record(old)?;
                purged.steps.extend((new.state != old.state).then_some(old.step));
                exposed.extend(
                    old.public_id().filter(|id| old.is_step() && Some(*id) != new.public_id()).map(|_| old.step),
                );
                rewritten.push(new);
            }
            // Their commits are about to leave the hidden ref, and only the newest comes back.
            let newest = timeline.last_number();
            rewritten
                .iter_mut()
                .filter(|new| new.step != newest && exposed.contains(&new.step))
                .for_each(|new| new.published = false);
            if rewritten != *records {
                timeline.truncate(0);
                rewritten.iter().try_for_each(|record| timeline.push(record, objects))?;
            }
            *records = rewritten;
        }
        let forks = self.vault.forks()?;
        let bases = forks.iter().map(|fork| eraser.files(fork.base)).collect::<Result<Vec<_>>>()?;
        let theirs: Vec<_> = repos.iter().map(|(repo, _)| Odb::new(self.vault.hash, repo.object_dirs())).collect();
        purged.versions = eraser.versions.len();
        purged.in_git = eraser.versions.iter().filter(|id| theirs.iter().any(|odb| odb.has(id))).count();
        if is_dry_run {
            return Ok(purged);
        }
        durable::replace(&self.vault.purging_flag(), b"")?;
        if purged.steps.is_empty() {
            // A pack can still have the bytes of a step that was thinned, or of a purge that was cut short.
            drop(lock);
            return self.erase(&repos, &HashSet::default()).map(|_| purged);
        }

        let private = PrivatePaths::of(self.vault);
        paths.iter().try_for_each(|path| private.add(path)).and_then(|()| private.save())?;
        // The hidden ref first: if this is cut short, running it again still finds the steps.
        for (project, repo) in self.present(&chains).filter_map(|(project, _)| Some((project, project.repo()?))) {
            let _lock = Lock::exclusive(&Publisher::lock_path(project))?;
            Publisher::new(project, &repo, objects).trim(|step| !exposed.contains(&step))?;
        }
        objects.install(objects.seal()?)?;
        for (fork, base) in forks.into_iter().zip(bases).filter(|(fork, base)| fork.base != *base) {
            self.vault.save_fork(&crate::vault::forks::Fork { base, ..fork })?;
        }
        for chain in &mut chains {
            chain.timeline.commit(objects)?;
            remove_if_exists(cache::file(&self.vault.state_dir(&chain.timeline.worktree)))?;
        }
        durable::remove_tree(&self.vault.trash_dir())?;
        drop(lock);
        let still_needed = self.erase(&repos, &eraser.blobs)?;
        purged.still_needed = eraser.versions.iter().filter(|id| still_needed.contains(*id)).count();
        Ok(purged)
    }
}
