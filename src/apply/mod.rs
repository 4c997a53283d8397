//! The one place that writes the user's files and refs.
//!
//! `restore`, `merge` and `git_target` work out what is wanted, from trees and states alone. `plan`
//! drops what cannot be done safely. `files`, `git` and `rebuild` then do it, under a `journal`.

pub mod checkpoint;
pub mod files;
pub mod git;
mod git_index;
pub mod git_setup;
pub mod git_target;
pub mod journal;
pub mod merge;
pub mod object_files;
pub mod plan;
pub mod rebuild;
mod renames;
pub mod replica;
pub mod restore;
pub mod transfer;
pub mod write;
