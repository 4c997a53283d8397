//! One file for each command. Its `Args` has the help text, and runs it.

pub mod approve;
pub mod background;
pub mod bisect;
pub mod brief;
pub mod browse;
pub mod cd;
pub mod complete;
pub mod completions;
pub mod diff;
pub mod doctor;
pub mod drop;
pub mod export;
pub mod fork;
pub mod forks;
pub mod gc;
pub mod hook;
pub mod init;
pub mod log;
pub mod man;
pub mod merge;
pub mod name;
pub mod purge;
pub mod recover;
pub mod redo;
pub mod restore;
pub mod run;
pub mod shell_init;
pub mod show;
pub mod snap;
pub mod status;
pub mod sync;
pub mod task;
pub mod undo;
pub mod uninstall;
pub mod verify;

/// What nearly every command needs.
mod prelude {
    pub use std::process::ExitCode;

    pub use serde_json::json;
    pub use snapfork::base::{
        error::{Result, refuse},
        text,
    };

    pub use crate::cli::{app::App, json, report};
}
