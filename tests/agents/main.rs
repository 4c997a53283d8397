//! Installing the hooks, and the adapters of the clients other than Claude Code, played from their payloads.

#[path = "../support/mod.rs"]
mod support;

mod adapters;
mod install;
mod plugin;
