//! Reads a repository's state. Each part is read again only when one of its files has changed.

use std::{
    fs,
    hash::{Hash, Hasher},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use gix::index::entry::Flags;
use serde::{Deserialize, Serialize};

use super::{Capture, loss};
use crate::{
    base::{
        codec::Coded,
        error::{IoContext, Result, read_if_exists},
        path,
        stamp::Sources,
    },
    project::{index::Index, repo::Repo},
    vault::{
        objects::Objects,
        odb,
        repo_state::{GitFile, GitFiles, IndexState, Own, RepoState, Setup, Shared},
    },
};

/// What a merge, rebase, cherry-pick or bisection keeps in the Git directory, besides refs.
pub const OPERATION_FILES: [&str; 15] = [
    "BISECT_ANCESTORS_OK",
    "BISECT_FIRST_PARENT",
    "BISECT_LOG",
    "BISECT_NAMES",
    "BISECT_RUN",
    "BISECT_START",
    "BISECT_TERMS",
    "MERGE_HEAD",
    "MERGE_MODE",
    "MERGE_MSG",
    "MERGE_RR",
    "SQUASH_MSG",
    "rebase-apply",
    "rebase-merge",
    "sequencer",
];
/// `git-crypt` holds the key without which a rebuilt repository could not be read.
const SETUP_FILES: [&str; 7] =
    ["config", "description", "git-crypt", "hooks", "info/attributes", "info/exclude", "shallow"];
const OWN_SETUP_FILES: [&str; 2] = ["config.worktree", "info/sparse-checkout"];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RepoMemo {
    pub state: RepoState,
    /// Digests the configuration and the rule files outside the tree.
    pub rules: u64,
    /// Whether the index has entries that Git does not expect on disk.
    pub is_sparse: bool,
    /// Whether the file system's executable bits and symlinks count.
    pub trusts_modes: bool,
    /// In the order: rules, setup, own, shared, index.
    sources: [Sources; 5],
}

impl RepoMemo {
    /// For a copy of the repository, whose own files must all be read.
    pub fn without_sources(&self) -> Self {
        RepoMemo { sources: Default::default(), ..self.clone() }
    }
}

/// The files that `names` are or hold in `dir`, and every path whose change would alter that list.
fn list(dir: &Path, names: &[&str]) -> Vec<PathBuf> {
    let below =
        |top: &PathBuf| walkdir::WalkDir::new(top).min_depth(1).into_iter().flatten().map(|entry| entry.into_path());
    let tops: Vec<_> = names.iter().map(|name| dir.join(name)).collect();
    let is_real_dir = |top: &&PathBuf| fs::symlink_metadata(top).is_ok_and(|found| found.is_dir());
    let inside =
        tops.iter().filter(is_real_dir).flat_map(below).filter(|path| path.extension() != Some("sample".as_ref()));
    inside.collect::<Vec<_>>().into_iter().chain(tops).collect()
}

/// Stores the files that `names` are or hold in the Git directory `dir`.
pub fn read_git_files(objects: &Objects, dir: &Path, names: &[&str]) -> Result<GitFiles> {
    let mut files = GitFiles::new();
    for file in list(dir, names) {
        let Some(found) = fs::symlink_metadata(&file).if_exists().cannot("read", &file)? else { continue };
        let stored = if found.is_symlink() {
            GitFile::Link(path::bytes(&fs::read_link(&file).cannot("read", &file)?).into())
        } else if let Some(bytes) = found.is_file().then(|| read_if_exists(&file)).transpose()?.flatten() {
            GitFile::File(objects.put_bytes(&bytes)?, found.permissions().mode() as u16 & 0o777)
        } else {
            continue;
        };
        files.insert(path::bytes(file.strip_prefix(dir)?).into(), stored);
    }
    Ok(files)
}

/// Reads one repository of a project.
pub struct Reader<'a> {
    pub capture: &'a Capture<'a>,
    pub repo: &'a Repo,
    pub path: &'a [u8],
}

impl Reader<'_> {
    fn watch(&self, paths: impl IntoIterator<Item = PathBuf>) -> Sources {
        Sources::watch(self.capture.base(), paths, self.capture.clock)
    }

    fn portable(&self, dir: &Path) -> PathBuf {
        dir.strip_prefix(&self.capture.project.root).unwrap_or(dir).to_owned()
    }

    /// Returns the index too, if it had to be loaded. A `given` one stands in for the file.
    pub fn read(&self, old: Option<&RepoMemo>, given: Option<Index>) -> Result<(RepoMemo, Option<Index>)> {
        let old_index = old.map(|old| old.state.index);
        let old = old.filter(|old| old.state.setup.git_dir == self.portable(&self.repo.git_dir));
        let kept = |part: usize| {
            let old = old.filter(|old| old.sources[part].is_unchanged(self.capture.base()))?;
            Some((old, old.sources[part].clone()))
        };
        let (rules, trusts_modes, rule_sources) =
            kept(0).map_or_else(|| self.rules(), |(old, sources)| Ok((old.rules, old.trusts_modes, sources)))?;
        let (setup, setup_sources) =
            kept(1).map_or_else(|| self.setup(), |(old, sources)| Ok((old.state.setup.clone(), sources)))?;
        let (kept_own, kept_index) = (kept(2), kept(4).filter(|_| given.is_none()));
        // Which commit is checked out depends on HEAD as well.
        let kept_shared = kept(3).filter(|_| kept_own.is_some());
        let has_news = kept_shared.is_none() || kept_index.is_none();
        let (own, own_sources) =
            kept_own.map_or_else(|| self.own(), |(old, sources)| Ok((old.state.own.clone(), sources)))?;
        let (shared, shared_sources) =
            kept_shared.map_or_else(|| self.shared(), |(old, sources)| Ok((old.state.shared.clone(), sources)))?;
        let (index, is_sparse, index_sources, loaded) = match kept_index {
            Some((old, sources)) => (old.state.index, old.is_sparse, sources, None),
            None => {
                let sources = self.watch([self.repo.index_path()]);
                let (state, loaded) = self.index(old_index, given)?;
                let entries = loaded.iter().flat_map(|index| index.state().entries());
                (state, { entries }.any(|entry| entry.flags.contains(Flags::SKIP_WORKTREE)), sources, loaded)
            }
        };
        // After reading, so that whatever the state names already exists.
        if has_news && !self.capture.objects.is_preview() {
            self.capture.vault.link_new(self.repo, self.path, self.capture.clock, &self.capture.objects.odb)?;
            self.capture.objects.odb.refresh();
        }
        let state = RepoState { path: self.path.into(), setup, own, shared, index };
        let sources = [rule_sources, setup_sources, own_sources, shared_sources, index_sources];
        Ok((RepoMemo { state, rules, is_sparse, trusts_modes, sources }, loaded))
    }

    fn rules(&self) -> Result<(u64, bool, Sources)> {
        let config = self.repo.config()?;
        let mut files = config.ignore_files.clone();
        files.extend(config.attributes_file.iter().cloned().chain([self.repo.common_dir.join("info/attributes")]));
        let sources = self.watch(files.iter().chain(&config.sources).cloned());
        let mut digest = xxhash_rust::xxh3::Xxh3Default::new();
        (config.ignore_case, config.file_mode, config.symlinks).hash(&mut digest);
        files.iter().for_each(|file| fs::read(file).unwrap_or_default().hash(&mut digest));
        Ok((digest.finish(), config.file_mode && config.symlinks, sources))
    }

    fn setup(&self) -> Result<(Setup, Sources)> {
        let (repo, objects) = (self.repo, self.capture.objects);
        let sources =
            self.watch([list(&repo.common_dir, &SETUP_FILES), list(&repo.git_dir, &OWN_SETUP_FILES)].concat());
        let setup = Setup {
            git_dir: self.portable(&repo.git_dir),
            common_dir: self.portable(&repo.common_dir),
            sha256: repo.config()?.hash == gix::hash::Kind::Sha256,
            reftable: repo.config()?.reftable,
            files: objects.put_json(&read_git_files(objects, &repo.common_dir, &SETUP_FILES)?.encode())?,
            own_files: read_git_files(objects, &repo.git_dir, &OWN_SETUP_FILES)?,
        };
        Ok((setup, sources))
    }

    fn own(&self) -> Result<(Own, Sources)> {
        let repo = self.repo;
        let sources = self.watch([repo.own_ref_sources(), list(&repo.git_dir, &OPERATION_FILES)].concat());
        let operation = read_git_files(self.capture.objects, &repo.git_dir, &OPERATION_FILES)?;
        Ok((Own { refs: repo.own_refs()?, operation }, sources))
    }

    fn shared(&self) -> Result<(Shared, Sources)> {
        let (repo, objects) = (self.repo, self.capture.objects);
        let siblings = repo.siblings()?;
        let mut paths = repo.shared_ref_sources();
        paths.extend(siblings.iter().map(Repo::head_source));
        paths.push(repo.common_dir.join("worktrees"));
        paths.extend(repo.object_dirs().iter().map(|dir| dir.join("pack")));
        paths.extend(repo.resolve_ref("HEAD")?.map(|head| odb::loose_path(&repo.objects_dir(), &head)));
        let sources = self.watch(paths);
        let head = repo.resolve_ref("HEAD")?;
        let refs = repo.shared_refs()?;
        let shared = Shared {
            refs: objects.put_refs(&refs)?,
            stashes: objects.put_json(&repo.stashes()?)?,
            head,
            objects_lost: loss::has_lost_objects(repo, head, &refs, &objects.odb),
            siblings: siblings.iter().map(Repo::as_sibling).collect(),
            birth: repo.birth(),
        };
        Ok((shared, sources))
    }

    fn index(&self, old: Option<IndexState>, given: Option<Index>) -> Result<(IndexState, Option<Index>)> {
        let objects = self.capture.objects;
        let Ok(mut index) = given.map_or_else(|| Index::load(self.repo), Ok) else {
            let path = self.repo.index_path();
            let bytes = fs::read(&path).cannot("read", &path)?;
            let digest = xxhash_rust::xxh3::xxh3_64(&bytes);
            return Ok((IndexState { content: objects.put_bytes(&bytes)?, digest, damaged: true }, None));
        };
        let digest = index.digest(&index.all());
        let state = match old.filter(|old| old.digest == digest) {
            Some(old) => old,
            None => objects.put_index(&mut index)?,
        };
        Ok((state, Some(index)))
    }
}
