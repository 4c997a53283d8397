//! A note of a rewrite in progress. If the process dies, the next snapshot tidies up and records
//! what was done as an interrupted step, which can be undone, or finished by running it again.

use std::{
    fs,
    path::{Path, PathBuf},
};

use gix::bstr::BString;
use serde::{Deserialize, Serialize};

use crate::{
    base::{
        codec, copy, durable,
        error::{IoContext, Result, remove_if_exists},
        path,
    },
    capture::TEMPORARY_PREFIX,
    vault::record::Cause,
};

#[derive(Serialize, Deserialize)]
pub struct Journal {
    pub cause: Cause,
    /// The step that holds everything as it was before.
    pub after: u64,
    #[serde(with = "codec")]
    pub(super) temporaries: Vec<BString>,
    /// Read-only directories that were made writable, and the permissions they had.
    pub(super) unlocked: Vec<Unlocked>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Unlocked {
    #[serde(with = "codec")]
    pub dir: BString,
    pub perm: u16,
}

fn file(state_dir: &Path) -> PathBuf {
    state_dir.join("journal.json")
}

impl Journal {
    pub fn new(cause: Cause, after: u64) -> Self {
        Journal { cause, after, temporaries: Vec::new(), unlocked: Vec::new() }
    }

    /// A journal that is cut short was being written, so nothing had been touched yet.
    pub fn read(state_dir: &Path) -> Option<Self> {
        serde_json::from_slice(&fs::read(file(state_dir)).ok()?).ok()
    }

    /// Not synced: without it, an interrupted rewrite merely shows as an outside step.
    pub fn write(&self, state_dir: &Path) -> Result<()> {
        fs::write(file(state_dir), serde_json::to_vec(self)?).cannot("write", file(state_dir))
    }

    pub fn remove(state_dir: &Path) -> Result<()> {
        remove_if_exists(file(state_dir))
    }

    /// Removes the temporary files, and locks again what was unlocked.
    pub fn tidy(&self, root: &Path) -> Result<()> {
        let is_ours = |temporary: &&BString| path::split(temporary).1.starts_with(TEMPORARY_PREFIX.as_bytes());
        for temporary in self.temporaries.iter().filter(is_ours).map(|temporary| path::on_disk(root, temporary)) {
            if fs::remove_file(&temporary).if_exists().is_err() {
                durable::remove_tree(&temporary)?;
            }
        }
        for Unlocked { dir, perm } in self.unlocked.iter().rev() {
            let _ = super::files::open_dir(root, dir).and_then(|dir| rustix::fs::fchmod(dir, copy::mode(*perm)));
        }
        Ok(())
    }
}
