//! Kills, races, full disks and unreadable files: the next command works, and nothing is lost.

#[path = "../damage/state.rs"]
#[allow(dead_code, reason = "the damage tests use the rest")]
mod state;
#[path = "../support/mod.rs"]
mod support;

mod concurrency;
#[cfg(target_os = "linux")]
mod every_write;
mod hardship;
mod random_kills;
#[cfg(target_os = "linux")]
mod syncs;
#[cfg(target_os = "linux")]
mod tracer;
