//! What the vault knows of each fork.

use std::path::PathBuf;

use gix::ObjectId;
use serde::{Deserialize, Serialize};

use super::{Vault, record::Record};
use crate::{
    base::{
        codec, durable,
        error::{Result, list_if_exists},
    },
    project::registry::Place,
};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Creating,
    Live,
    /// Its last step is saved, and its directory is on its way out.
    Dropping,
    Dropped,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Fork {
    pub name: String,
    pub worktree: String,
    #[serde(with = "codec")]
    pub path: PathBuf,
    pub phase: Phase,
    /// The worktree that its work goes back to.
    pub parent: String,
    /// Without `refs/heads/`. A fork of a plain folder has none.
    pub branch: Option<String>,
    /// The step it was made from, or 0 if it was made from a commit.
    pub step: u64,
    /// The files that its first merge starts from.
    #[serde(with = "codec")]
    pub base: ObjectId,
    /// The commit that it began on.
    #[serde(with = "codec")]
    pub head: Option<ObjectId>,
    /// When it was ready for use, in milliseconds since the Unix epoch.
    pub created: i64,
    pub port: u16,
    /// The forked session that it was made for, unasked.
    pub session: Option<String>,
    /// Where its branch was, if dropping it deleted that.
    #[serde(with = "codec")]
    pub deleted_tip: Option<ObjectId>,
}

/// A checkout that waits to become the next fork.
#[derive(Serialize, Deserialize)]
pub struct Spare {
    #[serde(with = "codec")]
    pub dir: PathBuf,
    /// The record whose state it holds. Without one, it is only fit to be removed.
    pub record: Option<Record>,
    /// Of every file in it, in nanoseconds.
    pub mtime: i64,
    pub bytes: u64,
}

impl Fork {
    pub fn branch_ref(&self) -> Option<String> {
        self.branch.as_ref().map(|branch| format!("refs/heads/{branch}"))
    }

    /// Where its files are while they are being written or deleted.
    pub fn draft(&self) -> PathBuf {
        self.path.with_file_name(format!(".snapfork-tmp-{}", self.worktree))
    }
}

impl Vault {
    /// The fork that `worktree` is, if it is one.
    pub fn fork(&self, worktree: &str) -> Result<Option<Fork>> {
        let dir = self.state_dir(worktree);
        let Some(fork) = durable::read_json::<Fork>(&dir.join("fork.json"))? else { return Ok(None) };
        // It may have been moved since.
        let place = durable::read_json::<Place>(&dir.join("place.json"))?;
        Ok(Some(Fork { path: place.map_or(fork.path.clone(), |place| place.path), ..fork }))
    }

    /// Every fork in every phase, oldest first.
    pub fn forks(&self) -> Result<Vec<Fork>> {
        let mut forks = Vec::new();
        for dir in list_if_exists(self.dir().join("timelines"))? {
            forks.extend(self.fork(&dir.file_name().to_string_lossy())?);
        }
        forks.sort_by_key(|fork| fork.created);
        Ok(forks)
    }

    pub fn live_forks(&self) -> Result<Vec<Fork>> {
        Ok(self.forks()?.into_iter().filter(|fork| fork.phase == Phase::Live).collect())
    }

    pub fn save_fork(&self, fork: &Fork) -> Result<()> {
        durable::write_json(&self.state_dir(&fork.worktree).join("fork.json"), fork)
    }

    /// Holds the spare's note, its lock and its stat cache.
    pub fn spare_dir(&self) -> PathBuf {
        self.dir().join("spare")
    }

    pub fn spare(&self) -> Option<Spare> {
        durable::read_json(&self.spare_dir().join("spare.json")).ok()?
    }
}
