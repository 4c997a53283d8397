//! The manual is true: help, man pages, completion, and the examples in the docs.

#[path = "../support/mod.rs"]
mod support;

mod completion;
mod examples;
mod generated;
mod help;

use std::path::{Path, PathBuf};

/// A path in the source tree.
fn source(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}
