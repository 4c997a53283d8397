//! Snapshots, restore, the reading commands and Claude Code's hook, through the real binary.

#[path = "../support/mod.rs"]
mod support;

mod capture;
mod commands;
mod errors;
mod helpers;
mod hidden_ref;
mod hook;
mod invisible;
mod missed_changes;
mod privacy;
mod property;
mod restore;
mod revs;
mod run;
mod settings;
