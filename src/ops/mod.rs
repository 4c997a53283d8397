//! The operations on one worktree. A [`Workspace`] is the one owner of the sequence lock, snapshot,
//! plan, apply, record.

pub mod activity;
pub mod export;
pub mod gc;
pub mod history;
pub mod lockfiles;
pub mod mask;
mod ownership;
pub mod patch;
pub mod purge;
pub mod recover;
pub mod restore;
pub mod rewrite;
pub mod run;
pub mod snapshot;
mod tidy;
pub mod undo;
mod workspace;

pub use workspace::{Access, Workspace};
