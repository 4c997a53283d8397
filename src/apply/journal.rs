//! A note of a rewrite in progress. If the process dies, the next snapshot tidies up and records
//! what was done as an interrupted step, which can be undone, or finished by running it again.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use gix::bstr::BString;
use serde::{Deserialize, Serialize};

use super::{git::Action, rebuild::pointer_draft};
use crate::{
    base::{
        codec, copy, durable,
        error::{IoContext, Result, remove_if_exists},
        path,
        stamp::Stamp,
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
    dir: BString,
    perm: u16,
}

impl Unlocked {
    /// Those of `dirs` that are read-only.
    pub fn among<'a>(root: &Path, dirs: impl Iterator<Item = &'a [u8]>) -> Vec<Self> {
        let read_only = |dir: &[u8]| {
            let perm = Stamp::of_path(&path::on_disk(root, dir)).ok().filter(Stamp::is_dir)?.perm();
            (perm & 0o200 == 0).then(|| Unlocked { dir: dir.into(), perm })
        };
        BTreeSet::from_iter(dirs).into_iter().filter_map(read_only).collect()
    }

    /// Gives it the permissions that it had, and `more`.
    pub fn set(&self, root: &Path, more: u16) {
        let _ = super::files::open_dir(root, &self.dir)
            .and_then(|dir| rustix::fs::fchmod(dir, copy::mode(self.perm | more)));
    }
}

fn file(state_dir: &Path) -> PathBuf {
    state_dir.join("journal.json")
}

impl Journal {
    pub fn new(cause: Cause, after: u64, actions: &[Action]) -> Self {
        let rebuilt = actions.iter().filter(|action| matches!(action, Action::Rebuild(_)));
        let temporaries = rebuilt.map(|action| pointer_draft(action.state())).collect();
        Journal { cause, after, temporaries, unlocked: Vec::new() }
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
        self.unlocked.iter().rev().for_each(|dir| dir.set(root, 0));
        Ok(())
    }
}
