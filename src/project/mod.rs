//! The user's project: finding it, its settings, and its Git repositories.

pub mod config;
mod discover;
pub mod git;
pub mod home;
pub mod index;
mod lockfile;
pub mod refs;
pub mod registry;
pub mod repo;
pub mod settings;

pub use discover::{Project, Seek};
pub use lockfile::Locker;
