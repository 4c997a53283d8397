//! What needs a real terminal, driven through tmux: `browse`, and Tab and the hook in each shell.

#[path = "../support/mod.rs"]
mod support;

mod browse;
mod completion;
mod protect;
mod tmux;
