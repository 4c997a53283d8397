//! The vault: one bare Git repository per project, which holds every step. `docs/vault-format.md`
//! describes what is on disk.

pub mod budget;
pub mod closure;
pub mod compact;
pub mod content;
pub mod diff;
pub mod forks;
pub mod links;
pub mod names;
pub mod objects;
pub mod odb;
pub mod pack;
pub mod private;
pub mod record;
pub mod repo_state;
pub mod retention;
pub mod rev;
pub mod stock;
pub mod sweep;
pub mod timeline;
pub mod tree;
pub mod usage;
pub mod wanted;

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use gix::hash::Kind;
use serde::{Deserialize, Serialize};

use self::timeline::Timeline;
use crate::{
    base::{
        durable,
        error::{IoContext, Result, list_if_exists, refuse},
        platform, text,
    },
    project::Project,
};

const VERSION: u32 = 1;
pub const MAINTENANCE_INTERVAL: i64 = 6 * crate::base::HOUR;

#[derive(Serialize, Deserialize)]
struct Format {
    version: u32,
    #[serde(default)]
    sha256: bool,
}

#[derive(Clone)]
pub struct Vault {
    dir: PathBuf,
    pub hash: Kind,
}

/// A lock that the operating system releases when it is dropped or the process dies.
pub struct Lock(pub File);

impl Lock {
    pub fn exclusive(path: &Path) -> Result<Self> {
        let file = durable::open_or_create(path)?;
        file.lock().cannot("lock", path)?;
        Ok(Lock(file))
    }

    pub fn shared(path: &Path) -> Result<Self> {
        let file = durable::open_or_create(path)?;
        file.lock_shared().cannot("lock", path)?;
        Ok(Lock(file))
    }

    pub fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = durable::open_or_create(path)?;
        Ok(file.try_lock().is_ok().then_some(Lock(file)))
    }
}

impl Vault {
    /// The project's vault. One that does not exist yet reads as empty.
    pub fn open(project: &Project) -> Result<Self> {
        let dir = project.vault_dir();
        let hash = match durable::read_json::<Format>(&dir.join("format.json"))? {
            Some(Format { version: VERSION, sha256 }) => {
                if sha256 {
                    Kind::Sha256
                } else {
                    Kind::Sha1
                }
            }
            Some(Format { version, .. }) => {
                let path = text::path(&dir);
                return Err(refuse(format!(
                    "the vault {path} has format {version}, and this snapfork reads format {VERSION}"
                ))
                .hint("upgrade snapfork to the version that wrote it, or a later one")
                .into());
            }
            None => {
                project.repo().map(|repo| repo.config().map(|config| config.hash)).transpose()?.unwrap_or(Kind::Sha1)
            }
        };
        Ok(Vault { dir, hash })
    }

    /// Creates the vault unless it exists. The format file comes last, and marks it as complete.
    pub fn create(project: &Project) -> Result<()> {
        let Vault { dir, hash } = Self::open(project)?;
        if dir.join("format.json").exists() {
            return Ok(());
        }
        for part in ["objects/pack", "refs/snapfork", "timelines"] {
            durable::create_private_dir(&dir.join(part))?;
        }
        write_skeleton(&dir, hash)?;
        Vault { dir: dir.clone(), hash }.schedule_maintenance(crate::base::now() + MAINTENANCE_INTERVAL);
        for part in [&dir.join("objects"), &dir.join("refs"), &project.home.vaults(), project.home.dir()] {
            durable::sync(part)?;
        }
        durable::write_json(&dir.join("format.json"), &Format { version: VERSION, sha256: hash == Kind::Sha256 })
    }

    /// A Git directory in which Git can work on objects of the kind `hash`.
    pub fn git_dir_for(&self, hash: Kind) -> Result<PathBuf> {
        if hash == self.hash {
            return Ok(self.dir.clone());
        }
        let dir = self.dir.join("other-git");
        durable::create_private_dir(&dir.join("refs"))?;
        write_skeleton(&dir, hash).map(|()| dir)
    }

    pub fn dir(&self) -> &Path {
        &self.dir
    }

    /// Where objects of the kind `hash` go. A nested repository's may not be the vault's own kind.
    pub fn objects_dir(&self, hash: Kind) -> PathBuf {
        self.dir.join(if hash == self.hash { "objects" } else { "other-objects" })
    }

    /// Held shared by whatever adds to the vault, and exclusively while maintenance deletes.
    pub fn lock_path(&self) -> PathBuf {
        self.dir.join("lock")
    }

    pub fn state_dir(&self, worktree: &str) -> PathBuf {
        self.dir.join("timelines").join(worktree)
    }

    /// The worktrees that have a timeline.
    pub fn worktrees(&self) -> Result<Vec<String>> {
        let refs = list_if_exists(self.dir.join("refs/snapfork"))?;
        let mut names: Vec<String> = refs.iter().map(|entry| entry.file_name().to_string_lossy().into()).collect();
        names.sort();
        Ok(names)
    }

    /// The number that the next step would get.
    pub fn peek_number(&self, objects: &objects::Objects) -> Result<u64> {
        let counted =
            fs::read_to_string(self.dir.join("counter")).ok().and_then(|text| text.trim().parse::<u64>().ok());
        counted.map_or_else(|| self.highest_number(objects), Ok).map(|last| last + 1)
    }

    fn highest_number(&self, objects: &objects::Objects) -> Result<u64> {
        let last = |worktree: &String| Ok(Timeline::open(self, worktree, objects)?.last_number());
        self.worktrees()?.iter().map(last).try_fold(0, |highest, number: Result<u64>| Ok(number?.max(highest)))
    }

    /// Takes a number for a step, higher than `after`, the worktree's last. The caller syncs the
    /// returned file, if there is one, before it commits the step.
    ///
    /// A worktree that is alone knows the last number itself, so its counter is not synced. A power
    /// cut can therefore leave it behind, and the first step of a second worktree does not trust it.
    pub fn take_number(&self, objects: &objects::Objects, mut after: u64) -> Result<(u64, Option<File>)> {
        let path = self.dir.join("counter");
        let Lock(file) = Lock::exclusive(&path)?;
        if after == 0 && self.worktrees()?.len() == 1 {
            after = self.highest_number(objects).unwrap_or(0);
        }
        let number = self.peek_number(objects)?.max(after + 1);
        file.write_all_at(format!("{number:20}\n").as_bytes(), 0)
            .and_then(|()| file.unlock())
            .cannot("write", &path)?;
        let is_alone = list_if_exists(self.dir.join("timelines"))?.len() == 1;
        Ok((number, (!is_alone).then_some(file).inspect(platform::start_sync)))
    }

    /// When maintenance is next due, in milliseconds since the Unix epoch.
    pub fn maintenance_due(&self) -> Option<i64> {
        fs::read_to_string(self.dir.join("due")).ok()?.trim().parse().ok()
    }

    /// A hint, so a failure to write it is none.
    pub fn schedule_maintenance(&self, time: i64) {
        let _ = durable::open_or_create(&self.dir.join("due"))
            .map(|file| file.write_all_at(format!("{time:20}\n").as_bytes(), 0));
    }

    /// The bytes that the last collection left.
    pub fn settled_size(&self) -> u64 {
        durable::read_json(&self.dir.join("settled")).ok().flatten().unwrap_or(0)
    }

    pub fn note_settled_size(&self, bytes: u64) -> Result<()> {
        fs::write(self.dir.join("settled"), bytes.to_string()).cannot("write in", &self.dir)
    }

    /// Present from when a purge begins until no object that nothing needs is left.
    pub fn purging_flag(&self) -> PathBuf {
        self.dir.join("purging")
    }

    pub fn trash_dir(&self) -> PathBuf {
        self.dir.join("trash")
    }

    /// Present while what is pinned exceeds the disk budget.
    pub fn over_budget_flag(&self) -> PathBuf {
        self.dir.join("over-budget")
    }
}

fn write_skeleton(dir: &Path, hash: Kind) -> Result<()> {
    // Steps name much that Git cannot see them name, so Git must never prune here.
    let config = format!(
        "[core]\n\trepositoryformatversion = 1\n\tbare = true\n[extensions]\n\tpreciousObjects = true\n{}",
        if hash == Kind::Sha256 { "\tobjectFormat = sha256\n" } else { "" }
    );
    durable::replace(&dir.join("config"), config.as_bytes())?;
    durable::replace(&dir.join("HEAD"), b"ref: refs/heads/none\n")
}
