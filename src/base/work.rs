//! Loops: over threads when the work repays starting them, and over time when something must be waited for.

use std::{
    panic::resume_unwind,
    sync::{LazyLock, Mutex, OnceLock},
    time::{Duration, Instant},
};

use rayon::prelude::*;

use super::error::Result;

static POOL: LazyLock<Option<rayon::ThreadPool>> = LazyLock::new(|| pool(cores()));

pub fn cores() -> usize {
    static CORES: OnceLock<usize> = OnceLock::new();
    // File-system calls stop scaling well before a large machine runs out of cores.
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from).min(12))
}

fn pool(threads: usize) -> Option<rayon::ThreadPool> {
    // Walks recurse once per directory level, and stolen work stacks on top of that.
    rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(128 << 20).build().ok()
}

/// A thread that was started before the priority was lowered, which cannot be taken back.
static URGENT: OnceLock<Option<rayon::ThreadPool>> = OnceLock::new();

/// Lets every other process go first from now on, except in what is done [`urgently`].
pub fn step_back() {
    URGENT.get_or_init(|| pool(1));
    super::platform::lower_priority();
}

/// Runs `work` at the priority that the process began with. It is for whatever holds a lock that a
/// hook may wait for. On macOS a priority is the whole process's, so this changes nothing.
pub fn urgently<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    match URGENT.get().and_then(Option::as_ref) {
        Some(thread) => thread.install(work),
        None => work(),
    }
}

/// Maps `items` in order, stopping at the first error.
pub fn map<T: Send, R: Send>(parallel: bool, items: Vec<T>, work: impl Fn(T) -> Result<R> + Sync) -> Result<Vec<R>> {
    let parallel = parallel && items.len() > 1;
    // Items differ much in cost, so an idle thread may take any one of them.
    let spread = |items: Vec<T>| items.into_par_iter().with_max_len(1).map(&work).collect();
    // Work stays in the pool that it is in: urgent work must not wait for threads of the lowest priority.
    if parallel && rayon::current_thread_index().is_some() {
        return spread(items);
    }
    match parallel.then(|| POOL.as_ref()).flatten() {
        Some(pool) => pool.install(|| spread(items)),
        None => items.into_iter().map(&work).collect(),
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

/// Does two things at once, for when the second mostly waits for the disk.
pub fn join<A, B: Send>(first: impl FnOnce() -> A, second: impl FnOnce() -> B + Send) -> (A, B) {
    let second = Mutex::new(Some(second));
    let run = || second.lock().expect("no holder panics").take().map(|second| second());
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(8 << 20).spawn_scoped(scope, run);
        let first = first();
        // Without a thread to be had, one follows the other.
        let second = thread.map_or_else(|_| run(), |thread| thread.join().unwrap_or_else(|panic| resume_unwind(panic)));
        (first, second.expect("it runs once"))
    })
}
