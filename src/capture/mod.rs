//! Turns a worktree into a state in the vault.
//!
//! A capture reads the Git state of each repository, walks the tree comparing metadata with the
//! cache (`scan`, `classify`), and then reads and stores what differs (`store`).

pub mod cache;
mod classify;
pub mod dirty;
mod git_state;
mod loss;
pub mod node;
pub mod policy;
pub mod publish;
mod read;
mod rules;
mod scan;
mod scope;
pub mod sqlite;
pub mod stamps;
mod store;

use std::{
    collections::HashMap,
    os::fd::{AsFd, OwnedFd},
};

use gix::bstr::BString;

use self::{
    cache::{Cache, Memo, Token, Update},
    dirty::Dirty,
    policy::Policy,
    scan::Scan,
    scope::Scopes,
};
pub use self::{
    git_state::{OPERATION_FILES, read_git_files},
    scan::TEMPORARY_PREFIX,
};
use crate::{
    base::{
        copy,
        error::{IoContext, Result, refuse},
        progress::Progress,
        stamp::{Base, FsClock, Stamp},
        text,
    },
    project::{Project, index::Index, settings::Settings},
    vault::{Vault, content::Content, objects::Objects, private::PrivatePaths, record::State, repo_state::RepoState},
};

/// Files that the caller has just written, and so need not be read.
pub type Known = HashMap<BString, (Stamp, Content)>;

/// Waits for the watcher, and adds the paths that it reports. Returns how far its account goes.
pub type News<'a> = Box<dyn FnOnce(&mut Dirty) -> Option<Token> + 'a>;

/// How hard to look.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Effort {
    /// Trusts that a directory which was too large still is, unless its own metadata changed.
    Quick,
    Full,
    /// Lists every directory, as is right before anything is overwritten.
    Thorough,
}

pub struct Capture<'a> {
    pub project: &'a Project,
    /// The project's root, from [`open_root`].
    pub root: OwnedFd,
    pub settings: &'a Settings,
    pub vault: &'a Vault,
    pub objects: &'a Objects,
    pub progress: &'a dyn Progress,
    /// Taken before the capture: a file written during it then counts as racy and is read again.
    pub clock: FsClock,
    pub effort: Effort,
    pub known: Option<&'a Known>,
}

pub struct Captured {
    pub state: State,
    pub repos: Vec<RepoState>,
    pub warnings: Vec<String>,
    /// How many files it holds. They are counted only if the cache knows of no step.
    pub files: Option<usize>,
    /// To be written once the state is durable.
    pub update: Update,
}

pub fn open_root(project: &Project) -> Result<OwnedFd> {
    let dir = &project.root;
    Ok(copy::open_dir(rustix::fs::CWD, dir).if_exists().cannot("read", dir)?.ok_or_else(|| {
        refuse(format!("{} is gone", text::path(dir)))
            .hint(format!("`snapfork recover {}` rebuilds it", text::path_word(dir)))
    })?)
}

impl Capture<'_> {
    fn base(&self) -> Base<'_> {
        Base { path: &self.project.root, dir: self.root.as_fd() }
    }

    /// Looks at the `dirty` paths, and takes the rest from `cache`. `index` stands in for Git's file.
    pub fn run(&self, cache: &Cache, mut dirty: Dirty, news: Option<News>, index: Option<Index>) -> Result<Captured> {
        let policy = Policy::new(self);
        let private = PrivatePaths::of(self.vault);
        let scopes = Scopes::refresh(self, cache.memo(), index, &mut dirty)?;
        // As late as can be, so that the watcher has worked meanwhile.
        let token = news.and_then(|news| news(&mut dirty));
        let scan = Scan::new(self, cache, &policy, &private, &scopes, &dirty);
        let mut root = scan.walk(&dirty)?;
        scan.store(&mut root)?;
        self.progress.finish();
        if !self.objects.is_preview() {
            private.save()?;
        }

        let (memos, warnings) = scopes.finish();
        let repos: Vec<_> = memos.iter().map(|memo| memo.state.clone()).collect();
        let own = repos.first().filter(|repo| repo.path.is_empty() && repo.hash() == self.objects.hash());
        let unchanged = cache.memo().filter(|memo| memo.repos.iter().map(|memo| &memo.state).eq(&repos));
        let state = State {
            files: root.entry.and_then(|entry| entry.dir()).expect("the root is a directory"),
            git: unchanged.map_or_else(|| self.objects.put_json(&repos), |memo| Ok(memo.state.git))?,
            public: own.map(|_| root.below.public.map_or(self.objects.hash().empty_tree(), |(_, id)| id)),
            head: own.and_then(|repo| repo.shared.head),
        };
        let files = cache.memo().is_none_or(|memo| memo.head.is_none()).then(|| cache.weigh(&root).files as usize);
        let mut update = cache.update(root, Memo::new(state, policy.digest, memos));
        update.memo.token = token.unwrap_or(update.memo.token);
        Ok(Captured { state, repos, warnings, files, update })
    }
}
