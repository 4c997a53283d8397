//! A Git repository's directories.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use gix::bstr::BString;
use serde::{Deserialize, Serialize};

use super::{config::Config, refs::Target};
use crate::base::{
    codec,
    error::{Result, list_if_exists},
    path,
};

#[derive(Clone)]
pub struct Repo {
    pub work_dir: PathBuf,
    /// Holds what belongs to this worktree alone: HEAD, the index, an operation in progress.
    pub git_dir: PathBuf,
    /// Holds what all worktrees share: objects, refs, configuration.
    pub common_dir: PathBuf,
    config: OnceLock<Config>,
}

/// Another worktree of the same repository.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Sibling {
    /// Its directory under `worktrees/`, or empty for the main worktree.
    #[serde(with = "codec")]
    pub name: BString,
    #[serde(with = "codec")]
    pub path: PathBuf,
    /// The branch it has checked out or is rebasing.
    #[serde(with = "codec")]
    pub branch: Option<BString>,
    #[serde(with = "codec")]
    pub head: Option<Target>,
}

impl Repo {
    /// The repository that `work_dir/.git` is or names, whole or not.
    pub fn locate(work_dir: &Path) -> Option<Self> {
        let dot_git = work_dir.join(".git");
        let git_dir = if fs::metadata(&dot_git).ok()?.is_dir() {
            dot_git
        } else {
            let text = fs::read(&dot_git).ok()?;
            path::resolve(&work_dir.join(path::os(text.strip_prefix(b"gitdir: ")?.trim_ascii_end())))
        };
        let common_dir = pointer(&git_dir, "commondir").unwrap_or_else(|| git_dir.clone());
        Some(Self::at(work_dir.to_owned(), git_dir, common_dir))
    }

    pub fn at(work_dir: PathBuf, git_dir: PathBuf, common_dir: PathBuf) -> Self {
        Repo { work_dir, git_dir, common_dir, config: OnceLock::new() }
    }

    /// Whether Git would take it for a repository.
    pub fn is_whole(&self) -> bool {
        self.git_dir.join("HEAD").is_file() && self.objects_dir().is_dir() && self.common_dir.join("refs").is_dir()
    }

    pub fn is_linked(&self) -> bool {
        self.git_dir != self.common_dir
    }

    /// The main worktree, or the repository itself if it is bare.
    pub fn main_dir(&self) -> &Path {
        self.common_dir.parent().filter(|_| self.common_dir.ends_with(".git")).unwrap_or(&self.common_dir)
    }

    pub fn objects_dir(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// Its object directory and those it borrows from.
    pub fn object_dirs(&self) -> Vec<PathBuf> {
        let alternates = gix::odb::alternate::resolve(self.objects_dir(), &self.work_dir).unwrap_or_default();
        [self.objects_dir()].into_iter().chain(alternates).collect()
    }

    pub fn index_path(&self) -> PathBuf {
        self.git_dir.join("index")
    }

    pub fn config(&self) -> Result<&Config> {
        if let Some(config) = self.config.get() {
            return Ok(config);
        }
        let config = Config::load(self)?;
        Ok(self.config.get_or_init(|| config))
    }

    /// The whole of gix's repository, for the rare work that needs it. The environment cannot redirect it.
    pub fn open(&self) -> Result<gix::Repository> {
        let mut permissions = gix::open::Permissions::default();
        permissions.env.objects = gix::sec::Permission::Deny;
        let options = gix::open::Options::default().permissions(permissions).open_path_as_is(true);
        let index = [b"gitoxide.core.indexFile=", path::bytes(&self.index_path())].concat();
        let mut repo = gix::open_opts(&self.git_dir, options.config_overrides([BString::from(index)]))?;
        repo.set_workdir(Some(self.work_dir.clone()))?;
        Ok(repo)
    }

    /// Whether Git itself would work here for this user.
    pub fn is_trusted(&self) -> Result<bool> {
        let is_owner = fs::metadata(&self.git_dir).is_ok_and(|dir| dir.uid() == rustix::process::geteuid().as_raw());
        Ok(is_owner || self.config()?.is_safe_directory(&self.work_dir))
    }

    /// Tells this repository from one made in its place. Inodes alone are reused at once.
    pub fn birth(&self) -> u64 {
        let Ok(dir) = fs::metadata(&self.common_dir) else { return 0 };
        let created = dir.created().ok().and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
        created.map_or(dir.ino(), |time| time.as_nanos() as u64)
    }

    /// The same repository, as each of its other worktrees sees it.
    pub fn siblings(&self) -> Result<Vec<Repo>> {
        let view = |work_dir: &Path, git_dir| Repo::at(work_dir.to_owned(), git_dir, self.common_dir.clone());
        let mut all = Vec::new();
        if self.is_linked() && !self.config()?.bare {
            all.push(view(self.main_dir(), self.common_dir.clone()));
        }
        for entry in list_if_exists(self.common_dir.join("worktrees"))? {
            let dot_git = pointer(&entry.path(), "gitdir").filter(|_| entry.path() != self.git_dir);
            all.extend(dot_git.as_deref().and_then(Path::parent).map(|work_dir| view(work_dir, entry.path())));
        }
        all.sort_by(|a, b| a.git_dir.cmp(&b.git_dir));
        Ok(all)
    }

    pub fn as_sibling(&self) -> Sibling {
        let name = self.git_dir.file_name().filter(|_| self.is_linked()).unwrap_or_default();
        let head = self.head().ok();
        let rebasing =
            |dir: &str| Some(fs::read(self.git_dir.join(dir).join("head-name")).ok()?.trim_ascii_end().into());
        let checked_out = head.as_ref().and_then(Target::branch).map(ToOwned::to_owned);
        let branch = checked_out.or_else(|| rebasing("rebase-merge")).or_else(|| rebasing("rebase-apply"));
        Sibling { name: path::bytes(name.as_ref()).into(), path: self.work_dir.clone(), branch, head }
    }
}

/// The path written in the file `name` of `dir`.
fn pointer(dir: &Path, name: &str) -> Option<PathBuf> {
    Some(path::resolve(&dir.join(path::os(fs::read(dir.join(name)).ok()?.trim_ascii_end()))))
}
