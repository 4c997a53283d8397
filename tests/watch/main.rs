//! The work that makes a step cost what changed: the watcher, the spare checkout, and the shell hook.

#[path = "../support/mod.rs"]
mod support;

#[cfg(target_os = "linux")]
mod equivalence;
#[cfg(target_os = "linux")]
mod lifetime;
mod operations;
mod shell;
mod spare;
#[cfg(target_os = "linux")]
mod watched;
