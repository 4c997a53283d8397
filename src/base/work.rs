//! Loops: over threads when the work repays starting them, and over time when something must be waited for.

use std::{
    sync::LazyLock,
    time::{Duration, Instant},
};

use rayon::prelude::*;

use super::error::Result;

static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| {
    // File-system calls stop scaling well before a large machine runs out of cores.
    let threads = std::thread::available_parallelism().map_or(1, usize::from).min(12);
    // Walks recurse once per directory level, and stolen work stacks on top of that.
    rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(128 << 20).build().ok()
});

/// Maps `items` in order, stopping at the first error.
pub fn map<T: Send, R: Send>(parallel: bool, items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    match (parallel && items.len() > 1).then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| items.into_par_iter().map(&work).collect()),
        None => items.into_iter().map(work).collect(),
    }
}

/// Tries `attempt` every `pause` until it gives something, for about `patience` at most.
pub fn retry<T>(patience: Duration, pause: Duration, mut attempt: impl FnMut() -> Option<T>) -> Option<T> {
    let deadline = Instant::now() + patience;
    loop {
        let outcome = attempt();
        if outcome.is_some() || Instant::now() > deadline {
            return outcome;
        }
        std::thread::sleep(pause);
    }
}

pub fn each<T: Send>(parallel: bool, items: Vec<T>, work: impl Fn(T) -> Result<()> + Sync) -> Result<()> {
    map(parallel, items, work).map(drop)
}
