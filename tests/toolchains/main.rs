//! Forks of projects built with real toolchains. Run with `cargo test --test toolchains -- --ignored`.

#[path = "../support/mod.rs"]
mod support;

mod compiled;
mod node;
mod python;
mod shells;
mod storage;

use support::{Project, tree::assert_same};

/// Makes a fork of `parent` and works in it, which must leave every file of the parent as it was.
#[track_caller]
fn in_a_fork(parent: &Project, name: &str, work: impl FnOnce(&Project)) -> Project {
    let before = parent.tree();
    let fork = parent.fork(name);
    work(&fork);
    assert_same(&parent.tree(), &before);
    fork
}
