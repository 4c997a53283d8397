//! Threads for copying trees, which is mostly opening and closing files.
//!
//! Threads that share a table of descriptors contend for it in every call. On Linux each of these has
//! a table of its own, where files also get numbers in a row, so that one call closes many.

use std::{
    cell::RefCell,
    os::fd::{BorrowedFd, OwnedFd},
    sync::OnceLock,
};

use crate::base::{
    error::{Error, Result},
    platform, work,
};

/// Keeps a table within the 64 descriptors that it starts with.
const MAX_SPENT: usize = 32;

thread_local! {
    /// What waits to be closed, on a thread with a table of its own.
    static SPENT: RefCell<Option<Vec<OwnedFd>>> = const { RefCell::new(None) };
}

/// Closes `file`: at once, or on a thread of a crew by the time that [`run`] returns.
pub fn close(file: impl Into<OwnedFd>) {
    SPENT.with_borrow_mut(|spent| {
        let Some(spent) = spent else { return };
        spent.push(file.into());
        if spent.len() == MAX_SPENT {
            platform::close_all(spent);
        }
    });
}

/// Does the `jobs`, and each one that a job hands on, until one fails.
///
/// # Safety
///
/// A job may use the standard three descriptors, the `shared` ones and those that it opens. It must use
/// no other, and none that it opens may outlive it.
pub unsafe fn run<J: Send>(
    shared: &[BorrowedFd],
    is_large: bool,
    mut jobs: Vec<J>,
    work: impl Fn(J, &mut dyn FnMut(J)) -> Result<()> + Sync,
) -> Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    let serve = |thread: rayon::ThreadBuilder| {
        // SAFETY: the thread runs only jobs, for which the caller vouches.
        SPENT.set(unsafe { platform::detach_descriptors(shared) }.then(Vec::new));
        thread.run();
        // The kernel would close them only after the thread is joined, and a file open for writing cannot be run.
        SPENT.take();
    };
    let failure = OnceLock::new();
    // In a large tree each thread waits now and then for the file system to read its bitmaps.
    let threads = rayon::ThreadPoolBuilder::new().num_threads(work::cores() + if is_large { 2 } else { 0 });
    let _ = threads.build_scoped(serve, |pool| {
        pool.in_place_scope(|scope| jobs.drain(..).for_each(|job| spawn(scope, job, &work, &failure)))
    });
    // Without threads to be had, one follows the other.
    while let Some(job) = jobs.pop() {
        work(job, &mut |next| jobs.push(next))?;
    }
    failure.into_inner().map_or(Ok(()), Err)
}

fn spawn<'s, J: Send + 's>(
    scope: &rayon::Scope<'s>,
    job: J,
    work: &'s (impl Fn(J, &mut dyn FnMut(J)) -> Result<()> + Sync),
    failure: &'s OnceLock<Error>,
) {
    scope.spawn(move |scope| {
        if failure.get().is_none()
            && let Err(error) = work(job, &mut |next| spawn(scope, next, work, failure))
        {
            failure.get_or_init(|| error);
        }
    });
}
