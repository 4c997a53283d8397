//! The real agent clients, cut off from the network, with a scripted stand-in for the model.
//!
//! `.ci/clients` installs them and runs these tests. They need Linux, `unshare`, `ip` and `tmux`.

#[path = "../support/mod.rs"]
mod support;

mod claude;
mod claude_forks;
mod codex;
mod gemini;
mod harness;
mod model;
mod opencode;
mod plugin;
mod wire;
