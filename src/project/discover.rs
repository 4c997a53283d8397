//! Finds the project that a directory belongs to.

use std::path::{Path, PathBuf};

use gix::bstr::BString;

use super::{
    home::{self, Home},
    registry::{self, Identity, Place},
    repo::Repo,
};
use crate::base::{
    durable,
    error::{IoContext, Refusal, Result, refuse},
    path, text,
};

/// A worktree or a plain folder, and the timeline it has or would get.
#[derive(Clone)]
pub struct Project {
    pub home: Home,
    pub root: PathBuf,
    pub identity: Identity,
    /// Whether the registry and the marker already say so.
    enrolled: bool,
}

/// What to make of a place that has no timeline yet.
#[derive(Clone, Copy, PartialEq)]
pub enum Seek {
    /// A repository nested in a protected project is part of that project.
    Enclosing,
    /// The nearest repository is a project of its own.
    Nearest,
    /// Like `Nearest`, and a plain folder becomes a project too.
    OrFolder,
}

impl Project {
    /// The project at or above the absolute `dir`, which need not exist any more.
    pub fn find(home: &Home, dir: &Path, seek: Seek) -> Result<Option<Self>> {
        let dir = path::resolve(dir);
        let mut unprotected = None;
        for root in dir.ancestors().take_while(|root| !is_too_wide(root)) {
            let Some(project) = Self::at(home, root)? else { continue };
            if project.has_timeline() {
                return Ok(Some(project));
            }
            if seek != Seek::Enclosing || project.is_linked() {
                return Ok(Some(project));
            }
            unprotected.get_or_insert(project);
        }
        let is_folder = seek == Seek::OrFolder && !is_too_wide(&dir) && dir.is_dir();
        Ok(unprotected.or_else(|| is_folder.then(|| Self::new(home, &dir, Identity::new_project(&dir)))))
    }

    pub fn require(home: &Home, dir: &Path, seek: Seek) -> Result<Self> {
        Self::find(home, dir, seek)?.ok_or_else(|| {
            let shown = text::path(dir);
            if is_too_wide(&path::resolve(dir)) {
                refuse(format!("{shown} is a home directory or lies above one, so it is not protected"))
                    .hint("run snapfork inside a project")
            } else {
                refuse(format!("{shown} is not in a Git repository or a protected folder"))
                    .hint("`snapfork snap` starts protecting this folder")
                    .hint("`snapfork recover` lists the projects that can be rebuilt")
            }
            .into()
        })
    }

    pub fn new(home: &Home, root: &Path, identity: Identity) -> Self {
        Project { home: home.clone(), root: root.to_owned(), identity, enrolled: false }
    }

    /// Another worktree of this project, as the vault knows it.
    pub fn known(home: &Home, identity: Identity, place: Place) -> Self {
        Project { home: home.clone(), root: place.path, identity, enrolled: true }
    }

    /// Every worktree that the vault knows of, this one included.
    pub fn worktrees(&self) -> Result<Vec<Self>> {
        let all = self.home.worktrees(&self.identity.vault)?.into_iter();
        Ok(all.map(|(identity, place)| Self::known(&self.home, identity, place)).collect())
    }

    /// The project whose root is exactly `root`.
    fn at(home: &Home, root: &Path) -> Result<Option<Self>> {
        let registered = home.registered(root)?;
        let Some(repo) = Repo::locate(root) else {
            return Ok(registered.map(|(identity, place)| Self::known(home, identity, place)));
        };
        let is_registered = |identity: &Identity| registered.as_ref().is_some_and(|(found, _)| found == identity);
        let marked = home.marked(root, &repo.git_dir, is_registered)?;
        if registered.is_none() && marked.is_none() && !repo.is_whole() {
            return Ok(None);
        }
        let enrolled = marked.as_ref().is_some_and(is_registered);
        let identity = match (marked, registered) {
            (Some(identity), _) => identity,
            // The Git directory was deleted, and perhaps made anew.
            (None, Some((identity, _))) if !repo.is_linked() || !repo.is_whole() => identity,
            _ if repo.is_linked() => Self::main_identity(home, &repo)?.new_worktree(),
            _ => Identity::new_project(root),
        };
        Ok(Some(Project { home: home.clone(), root: root.to_owned(), identity, enrolled }))
    }

    /// The identity of the main worktree, whose vault the linked worktrees of `repo` share.
    fn main_identity(home: &Home, repo: &Repo) -> Result<Identity> {
        let main = repo.main_dir();
        let known =
            home.marked(main, &repo.common_dir, |_| false)?.or(home.registered(main)?.map(|(identity, _)| identity));
        Ok(known.unwrap_or_else(|| Identity::new_project(main)))
    }

    /// Ties the directory to its timeline for good. `create_vault` runs once the identity is settled.
    pub fn enrol(&mut self, create_vault: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if self.enrolled {
            return Ok(());
        }
        // A format that we do not know is refused before anything is written.
        if let Some(error) = self.repo().and_then(|repo| repo.config().err()).filter(|error| error.is::<Refusal>()) {
            return Err(error);
        }
        durable::create_private_dir(self.home.dir())?;
        // First snapshots that race must agree on one vault, so look again under the lock.
        let lock_path = self.home.dir().join("lock");
        let lock = durable::open_or_create(&lock_path)?;
        lock.lock().cannot("lock", &lock_path)?;
        if let Some(found) = Self::at(&self.home, &self.root)? {
            self.identity = found.identity;
        }
        if !self.vault_dir().exists() && !self.is_linked() {
            self.identity = self.home.reserve(&self.root, &self.identity)?;
        }
        create_vault(self)?;
        self.register()?;
        self.enrolled = true;
        Ok(())
    }

    /// Writes the registry's entry and the markers, for the identity as it stands.
    pub fn register(&self) -> Result<()> {
        let place = Place { path: self.root.clone(), linked: self.is_linked() };
        if self.home.registered(&self.root)?.is_none_or(|(identity, _)| identity != self.identity) {
            self.home.register(&self.identity, &place)?;
        }
        if let Some(repo) = self.repo() {
            registry::mark(&self.root, &repo.git_dir, &self.identity);
            if repo.is_linked() && registry::marked_as(&repo.common_dir).is_none() {
                registry::mark(repo.main_dir(), &repo.common_dir, &self.identity.sibling("main"));
            }
        }
        Ok(())
    }

    pub fn has_timeline(&self) -> bool {
        self.enrolled || self.state_dir().exists()
    }

    /// The project's own repository, unless it has none or it is damaged.
    pub fn repo(&self) -> Option<Repo> {
        Repo::locate(&self.root).filter(Repo::is_whole)
    }

    pub fn is_linked(&self) -> bool {
        self.identity.worktree != "main"
    }

    pub fn vault_dir(&self) -> PathBuf {
        self.home.vault_dir(&self.identity)
    }

    pub fn state_dir(&self) -> PathBuf {
        self.home.state_dir(&self.identity)
    }

    /// The path in the worktree that the absolute `file` names, if it is inside.
    pub fn path_of(&self, file: &Path) -> Option<BString> {
        let inside = |file: PathBuf| file.strip_prefix(&self.root).ok().map(|path| path::bytes(path).into());
        inside(path::resolve_parent(file)).or_else(|| inside(path::resolve(file)))
    }
}

/// The home directory and everything above it hold far more than a project.
fn is_too_wide(dir: &Path) -> bool {
    static HOME: std::sync::LazyLock<Option<PathBuf>> =
        std::sync::LazyLock::new(|| home::user_home().map(|home| path::resolve(&home)));
    dir.parent().is_none() || HOME.as_ref().is_some_and(|home| home.starts_with(dir))
}
