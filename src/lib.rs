//! The library behind the `snapfork` command. It never prints, and its API is not stable.
//!
//! Each module depends only on those after it here: `upkeep`, `agent`, `task`, `fork`, `watch`,
//! `ops`, `apply`, `capture`, `vault`, `project`, `base`. `docs/architecture.md` has the tour.

pub mod agent;
pub mod apply;
pub mod base;
pub mod capture;
pub mod fork;
pub mod ops;
pub mod project;
pub mod task;
pub mod upkeep;
pub mod vault;
pub mod watch;
