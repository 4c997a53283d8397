//! Whatever a step destroys inside the project, one `undo` puts back.

#[path = "../support/mod.rs"]
mod support;

mod doctor;
mod formats;
mod places;
mod recover;
mod restore;
mod selective;
mod state;
mod table;
mod worktrees;
