//! Damage to what other programs keep: SQLite databases and Git LFS. Run with `--ignored`.

#[path = "../damage/state.rs"]
#[allow(dead_code, reason = "the damage tests use the rest")]
mod state;
#[path = "../support/mod.rs"]
mod support;

mod lfs;
mod sqlite;
