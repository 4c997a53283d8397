//! How the disk budget is divided. Steps are never refused and never wait, so maintenance must
//! start early enough to leave room for three things: the steps taken meanwhile, its own repack, and
//! the old packs that the vault is left holding when Git repacks the project.

use super::{compact, usage::Usage};
use crate::project::settings::Retention;

/// In bytes, as is each part of it.
#[derive(Clone, Copy)]
pub struct Budget(pub u64);

impl Budget {
    pub fn of(retention: &Retention) -> Self {
        Budget(retention.budget.as_u64())
    }

    /// Above this, maintenance no longer lets other processes go first.
    pub fn at_stake(self) -> u64 {
        self.0 / 10 * 4
    }

    /// Above this, maintenance thins though it is not due. Any `git gc` can make the linked files
    /// the vault's alone, so they have room kept for them, as far as that leaves some for steps.
    pub fn crowded(self, usage: &Usage) -> u64 {
        self.0 / 10 * 8 - usage.linked.min(self.0 / 10 * 3)
    }

    /// What thinning brings the vault down to.
    pub fn kept(self, usage: &Usage) -> u64 {
        self.crowded(usage) - self.0 / 10
    }

    /// The room that the newest steps have, however much is `pinned`, so that `undo` goes on working.
    pub fn room_beside(self, pinned: u64) -> u64 {
        (self.0.saturating_sub(pinned) / 2).clamp(self.0 / 100, self.0 / 10)
    }

    /// How much a crowded vault must have grown for another collection to be of use.
    pub fn worth_collecting(self) -> u64 {
        self.0 / 20
    }

    /// How much a repack writes before it deletes what that replaces.
    pub fn slice(self) -> u64 {
        (self.0 / 20).max(1 << 20)
    }

    /// A step above this has maintenance look at once. Smaller ones add at most a sixteenth of the
    /// budget before it looks anyway.
    pub fn large_step(self) -> u64 {
        self.0 / 16 / compact::EVERY as u64
    }
}
