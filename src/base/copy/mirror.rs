//! The walk that copies trees on a crew. A [`Source`] says what there is, and copies single files.
//!
//! Each job opens its directories by their paths from the two roots, since threads share no others.

use std::{
    fs::File,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    sync::Mutex,
};

use gix::bstr::BString;

use super::{RUN, crew, mode, open_below};
use crate::base::{
    error::{IoContext, Result},
    path,
    stamp::Stamp,
    work,
};

/// A directory of the original, unless it cannot be opened, and its copy.
#[derive(Clone, Copy)]
pub struct Pair<'a> {
    /// From the roots.
    pub place: &'a [u8],
    pub from: rustix::io::Result<BorrowedFd<'a>>,
    pub to: BorrowedFd<'a>,
}

impl<'a> Pair<'a> {
    pub fn new(place: &'a [u8], from: &'a rustix::io::Result<OwnedFd>, to: &'a impl AsFd) -> Self {
        Pair { place, from: from.as_ref().map(AsFd::as_fd).map_err(|error| *error), to: to.as_fd() }
    }
}

/// # Safety
///
/// Only [`Source::make_up`] may use a descriptor that it is not given and does not open, the standard
/// three aside. That goes for whatever the other methods call, and none of them may keep one.
pub unsafe trait Source: Sync {
    type Entry: Send;

    /// Its name, and the stamp of its original.
    fn describe(entry: &Self::Entry) -> (&[u8], &Stamp);

    /// The entries to copy from `dir`, which is `at`.
    fn list(&self, at: Pair, dir: &mut Self::Entry) -> Result<Vec<Self::Entry>>;

    /// Copies what is no directory, or gives it back for [`Source::make_up`].
    fn copy(&self, at: Pair, entry: Self::Entry) -> Result<Option<Self::Entry>>;

    /// Creates what could not be copied, after the crew has gone.
    fn make_up(&self, _place: &[u8], _to: BorrowedFd, _entry: Self::Entry) -> Result<()> {
        Ok(())
    }

    /// Gives a directory its permissions and time. It has all of its own entries by now.
    fn finish(&self, made: &File, dir: Self::Entry) -> std::io::Result<()>;
}

/// Work in the directory at a path, whose copy exists.
pub enum Job<E> {
    /// All of it.
    Dir(BString, E),
    /// These entries of it.
    Entries(BString, Vec<E>),
}

struct Mirror<'a, S: Source> {
    source: &'a S,
    from: rustix::io::Result<BorrowedFd<'a>>,
    to: BorrowedFd<'a>,
    lacking: Mutex<Vec<(BString, Vec<S::Entry>)>>,
    /// The directories that must wait until everything is there.
    unfinished: Mutex<Vec<(BString, S::Entry)>>,
}

pub fn run<S: Source>(source: &S, roots: Pair, jobs: Vec<Job<S::Entry>>, is_large: bool) -> Result<()> {
    let Pair { from, to, .. } = roots;
    let mirror = Mirror { source, from, to, lacking: Mutex::default(), unfinished: Mutex::default() };
    let shared = Vec::from_iter(from.into_iter().chain([to]));
    // SAFETY: a job opens what it needs from the roots, and the source promises the rest.
    unsafe { crew::run(&shared, is_large, jobs, |job, hand_on| mirror.work(job, hand_on)) }?;
    mirror.complete()
}

impl<S: Source> Mirror<'_, S> {
    fn open(&self, place: &[u8]) -> Result<File> {
        Ok(open_below(self.to, place).cannot("write in", path::os(place))?.into())
    }

    fn work(&self, job: Job<S::Entry>, hand_on: &mut dyn FnMut(Job<S::Entry>)) -> Result<()> {
        let (place, mut dir, entries) = match job {
            Job::Dir(place, dir) => (place, Some(dir), Vec::new()),
            Job::Entries(place, entries) => (place, None, entries),
        };
        let (from, to) = (self.from.and_then(|root| open_below(root, &place)), self.open(&place)?);
        let at = Pair::new(&place, &from, &to);
        let entries = dir.as_mut().map_or(Ok(entries), |dir| self.source.list(at, dir))?;
        let is_whole = self.fill(at, entries, hand_on)?;
        match dir {
            // The jobs below must be able to pass through it.
            Some(dir) if is_whole && S::describe(&dir).1.perm() & 0o100 != 0 => self.finish(&place, &to, dir)?,
            Some(dir) => self.unfinished.lock().expect("no holder panics").push((place, dir)),
            None => {}
        }
        from.into_iter().chain([to.into()]).for_each(crew::close);
        Ok(())
    }

    /// Returns whether every one of the `entries` is there.
    fn fill(&self, at: Pair, mut entries: Vec<S::Entry>, hand_on: &mut dyn FnMut(Job<S::Entry>)) -> Result<bool> {
        for dir in entries.extract_if(.., |entry| S::describe(entry).1.is_dir()) {
            let (name, stamp) = S::describe(&dir);
            let place = path::join(at.place, name);
            rustix::fs::mkdirat(at.to, name, mode(stamp.perm() | 0o700)).cannot("create", path::os(&place))?;
            hand_on(Job::Dir(place, dir));
        }
        let is_one_run = entries.len() <= RUN;
        while entries.len() > RUN {
            hand_on(Job::Entries(at.place.into(), entries.split_off(entries.len() - RUN)));
        }
        let lacking = entries.into_iter().filter_map(|entry| self.source.copy(at, entry).transpose());
        let lacking = lacking.collect::<Result<Vec<_>>>()?;
        if lacking.is_empty() {
            return Ok(is_one_run);
        }
        self.lacking.lock().expect("no holder panics").push((at.place.into(), lacking));
        Ok(false)
    }

    fn finish(&self, place: &[u8], made: &File, dir: S::Entry) -> Result<()> {
        self.source.finish(made, dir).cannot("write in", path::os(place))
    }

    /// Does what the crew left.
    fn complete(mut self) -> Result<()> {
        let lacking = std::mem::take(self.lacking.get_mut().expect("no holder panics"));
        let parallel = lacking.iter().map(|(_, entries)| entries.len()).sum::<usize>() > 16;
        work::each(parallel, lacking, |(place, entries)| {
            let to = self.open(&place)?;
            work::each(parallel, entries, |entry| self.source.make_up(&place, to.as_fd(), entry))
        })?;
        let mut unfinished = std::mem::take(self.unfinished.get_mut().expect("no holder panics"));
        // A directory's permissions may close the way to those below it.
        unfinished.sort_by_key(|(place, _)| std::cmp::Reverse(place.len()));
        unfinished.into_iter().try_for_each(|(place, dir)| self.finish(&place, &self.open(&place)?, dir))
    }
}
