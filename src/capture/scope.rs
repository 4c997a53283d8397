//! The repositories that a scan passes through. Each path is judged by the nearest one above it.

use std::{
    collections::BTreeMap,
    io::ErrorKind,
    path::PathBuf,
    sync::{Arc, Mutex, OnceLock},
};

use gix::{ObjectId, bstr::BString};

use super::{
    Capture,
    cache::Memo,
    dirty::{Dirty, Doubt},
    git_state::{Reader, RepoMemo},
};
use crate::{
    base::{
        error::{Error, Refusal, Result},
        path, text,
    },
    project::{config::Config, index::Index, repo::Repo},
};

pub struct Scope {
    /// In the project.
    pub path: BString,
    pub dir: PathBuf,
    /// `None` at the root of a plain folder, or of a project whose repository is gone.
    pub repo: Option<Repo>,
    pub memo: Option<RepoMemo>,
    /// Whether the index means something else than when the cache was written.
    pub index_changed: bool,
    index: OnceLock<Option<Index>>,
}

impl Scope {
    pub fn config(&self) -> Option<&Config> {
        self.repo.as_ref()?.config().ok()
    }

    /// Without one, what the cache says is tracked stands.
    pub fn index(&self) -> Option<&Index> {
        self.index.get_or_init(|| Index::load(self.repo.as_ref()?).ok()).as_ref()
    }

    pub fn head(&self) -> Option<ObjectId> {
        self.memo.as_ref()?.state.shared.head
    }

    pub fn is_nested(&self) -> bool {
        !self.path.is_empty()
    }

    /// A path of the project, as this repository knows it.
    pub fn own_path<'p>(&self, path: &'p [u8]) -> &'p [u8] {
        path::below(path, &self.path).expect("the scope lies above the path")
    }
}

/// What a directory with a `.git` turned out to be.
pub enum Found {
    Repo(Arc<Scope>),
    Worktree,
    /// Its `.git` is no repository that we can read, and is captured as files.
    Plain,
}

pub struct Scopes<'a> {
    capture: &'a Capture<'a>,
    pub root: Scope,
    nested: Mutex<BTreeMap<BString, Arc<Scope>>>,
    warnings: Mutex<Vec<String>>,
}

impl<'a> Scopes<'a> {
    /// Reads the repositories that the cache knows, and marks those that the scan must visit.
    /// `index` is the root's, if its file is not to be read.
    pub fn refresh(
        capture: &'a Capture<'a>,
        memo: Option<&Memo>,
        index: Option<Index>,
        dirty: &mut Dirty,
    ) -> Result<Self> {
        let olds = memo.map_or(&[][..], |memo| &memo.repos);
        let dir = capture.project.root.clone();
        let root = Scope { path: "".into(), dir, repo: None, memo: None, index_changed: false, index: OnceLock::new() };
        let mut scopes = Scopes { capture, root, nested: Mutex::default(), warnings: Mutex::default() };
        if let Some(root) = scopes.read(b"", olds.first().filter(|old| old.state.path.is_empty()), index)? {
            scopes.root = root;
        }
        for old in olds.iter().filter(|old| !old.state.path.is_empty()) {
            let (path, scope) = (&old.state.path, scopes.read(&old.state.path, Some(old), None)?);
            let summary = |memo: &RepoMemo| (memo.rules, memo.state.index.digest, memo.state.shared.head);
            if scope.as_ref().and_then(|scope| scope.memo.as_ref()).map(summary) != Some(summary(old)) {
                dirty.add(&path::join(path, b".git"), Doubt::Path);
            }
            scopes
                .nested
                .get_mut()
                .expect("no holder panics")
                .extend(scope.map(|scope| (path.clone(), Arc::new(scope))));
        }
        Ok(scopes)
    }

    fn read(&self, path: &[u8], old: Option<&RepoMemo>, index: Option<Index>) -> Result<Option<Scope>> {
        let dir = path::on_disk(&self.capture.project.root, path);
        let Some(repo) = Repo::locate(&dir).filter(Repo::is_whole) else { return Ok(None) };
        let (memo, index) = match (Reader { capture: self.capture, repo: &repo, path }).read(old, index) {
            Ok(read) => read,
            Err(error) if path.is_empty() && error.is::<Refusal>() || self.is_ours(&error) => return Err(error),
            // The files are worth saving all the more.
            Err(error) => {
                let warning = format!("the Git state of {} is not saved: {error:#}", text::path(&dir));
                self.warnings.lock().expect("no holder panics").push(warning);
                return Ok(None);
            }
        };
        let index_changed = old.is_none_or(|old| old.state.index != memo.state.index);
        let index = if index.is_some() || memo.state.index.damaged { OnceLock::from(index) } else { OnceLock::new() };
        Ok(Some(Scope { path: path.into(), dir, repo: Some(repo), memo: Some(memo), index_changed, index }))
    }

    /// Whether the failure lies with the vault and not with the repository.
    fn is_ours(&self, error: &Error) -> bool {
        let is_full =
            |error: &std::io::Error| matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded);
        error.downcast_ref().is_some_and(is_full) || error.to_string().contains(&text::path(self.capture.vault.dir()))
    }

    pub fn enter(&self, path: &[u8]) -> Result<Found> {
        if let Some(scope) = self.nested.lock().expect("no holder panics").get(&BString::from(path)) {
            return Ok(Found::Repo(scope.clone()));
        }
        let root = &self.capture.project.root;
        let common_dir = self.root.repo.as_ref().map_or_else(|| root.join(".git"), |repo| repo.common_dir.clone());
        let is_worktree =
            |repo: Repo| repo.common_dir == common_dir || repo.git_dir.parent() == Some(&common_dir.join("worktrees"));
        if Repo::locate(&path::on_disk(root, path)).is_some_and(is_worktree) {
            return Ok(Found::Worktree);
        }
        let Some(scope) = self.read(path, None, None)?.map(Arc::new) else { return Ok(Found::Plain) };
        self.nested.lock().expect("no holder panics").insert(path.into(), scope.clone());
        Ok(Found::Repo(scope))
    }

    /// Forgets the repositories at or below a directory that is no longer captured.
    pub fn forget(&self, dir: &[u8]) {
        self.nested.lock().expect("no holder panics").retain(|path, _| !path::is_within(path, dir));
    }

    /// Each repository's memo, in order of path, and what the user should be told.
    pub fn finish(&self) -> (Vec<RepoMemo>, Vec<String>) {
        let nested = self.nested.lock().expect("no holder panics");
        let scopes = [&self.root].into_iter().chain(nested.values().map(Arc::as_ref));
        let mut warnings = std::mem::take(&mut *self.warnings.lock().expect("no holder panics"));
        warnings.dedup();
        (scopes.filter_map(|scope| scope.memo.clone()).collect(), warnings)
    }
}
