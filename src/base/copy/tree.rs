//! Copies of whatever is on disk, with its permissions and times. Sockets and devices are passed over,
//! and so is what vanishes meanwhile.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    os::fd::BorrowedFd,
    path::Path,
};

use gix::bstr::BString;
use rustix::fs::CWD;

use super::{
    Copier, create_link, crew, finish,
    mirror::{self, Job, Pair, Source},
    open_dir, open_file,
};
use crate::base::{
    durable,
    error::{IoContext, Result},
    path, platform,
    progress::{Progress, Silent},
    stamp::Stamp,
};

type Entry = (BString, Stamp);

struct Tree<'a> {
    root: &'a Path,
    copier: Copier,
    /// No copy is dated later.
    newest: i64,
    progress: &'a dyn Progress,
}

/// Copies the `paths` below `from` to the same places below `to`, where their directories must be.
/// No copy is dated later than `newest`.
pub fn trees(from: &Path, to: &Path, paths: &[BString], newest: i64, progress: &dyn Progress) -> Result<()> {
    let mut by_dir = BTreeMap::<_, Vec<Entry>>::new();
    for top in paths {
        let ((dir, name), on_disk) = (path::split(top), path::on_disk(from, top));
        let stamp = Stamp::of_path(&on_disk).if_exists().cannot("read", on_disk)?;
        stamp.into_iter().for_each(|stamp| by_dir.entry(dir).or_default().push((name.into(), stamp)));
    }
    let jobs = by_dir.into_iter().map(|(dir, entries)| Job::Entries(dir.into(), entries)).collect();
    Tree { root: from, copier: Copier::default(), newest, progress }.run(to, jobs)
}

/// Moves a file or directory, by copying if `to` is on another file system.
pub fn move_tree(from: &Path, to: &Path) -> Result<()> {
    match fs::rename(from, to) {
        Err(error) if error.kind() == io::ErrorKind::CrossesDevices => {}
        result => return result.cannot("move", from),
    }
    let tree = Tree { root: from, copier: Copier::default(), newest: i64::MAX, progress: &Silent };
    let stamp = Stamp::of_path(from).cannot("read", from)?;
    if stamp.is_dir() {
        rustix::fs::mkdir(to, super::mode(0o700)).cannot("create", to)?;
        tree.run(to, vec![Job::Dir("".into(), ("".into(), stamp))])?;
    } else {
        tree.copy_one((CWD, path::bytes(from)), &stamp, CWD, path::bytes(to)).cannot("copy", from)?;
    }
    File::open(to.parent().unwrap_or(to)).and_then(|dir| platform::sync_file_system(&dir)).cannot("sync", to)?;
    if stamp.is_dir() { durable::remove_tree(from) } else { fs::remove_file(from).cannot("remove", from) }
}

impl Tree<'_> {
    fn run(&self, to: &Path, jobs: Vec<Job<Entry>>) -> Result<()> {
        let (from, to) = (open_dir(CWD, self.root), open_dir(CWD, to).cannot("write in", to)?);
        mirror::run(self, Pair::new(b"", &from, &to), jobs, true)
    }

    fn copy_one(&self, from: (BorrowedFd, &[u8]), stamp: &Stamp, to: BorrowedFd, name: &[u8]) -> io::Result<()> {
        let mtime = Some(stamp.mtime.min(self.newest));
        if stamp.is_link() {
            let Some(target) = rustix::fs::readlinkat(from.0, from.1, Vec::new()).if_exists()? else { return Ok(()) };
            create_link(to, name, target.as_bytes(), mtime)?;
        } else if stamp.is_file() {
            let Some(input) = open_file(from.0, from.1).if_exists()? else { return Ok(()) };
            // It may have been written or replaced since it was listed.
            let made = self.copier.file(&input, Stamp::of(&input)?.size, to, name, stamp.perm())?;
            finish(&made, stamp.perm(), mtime)?;
            [input, made].into_iter().for_each(crew::close);
        }
        Ok(())
    }

    /// The original of the directory `at`, unless it has gone.
    fn original<'p>(&self, at: Pair<'p>) -> Result<Option<BorrowedFd<'p>>> {
        at.from.if_exists().or_else(|error| Err(error).cannot("read", path::on_disk(self.root, at.place)))
    }

    fn shown(&self, at: Pair, name: &[u8]) -> std::path::PathBuf {
        path::on_disk(self.root, &path::join(at.place, name))
    }
}

// SAFETY: it uses only the descriptors that it is given, and progress goes to standard error.
unsafe impl Source for Tree<'_> {
    type Entry = Entry;

    fn describe((name, stamp): &Entry) -> (&[u8], &Stamp) {
        (name, stamp)
    }

    fn list(&self, at: Pair, _: &mut Entry) -> Result<Vec<Entry>> {
        let (Some(from), mut names) = (self.original(at)?, Vec::<BString>::new()) else { return Ok(Vec::new()) };
        platform::list(from, |name| names.push(name.to_bytes().into())).cannot("list", self.shown(at, b""))?;
        let look_up = |name: BString| match Stamp::at(from, name.as_slice()).if_exists() {
            Ok(stamp) => stamp.map(|stamp| Ok((name, stamp))),
            Err(error) => Some(Err(error).cannot("read", self.shown(at, &name))),
        };
        names.into_iter().filter(|name| name != "." && name != "..").filter_map(look_up).collect()
    }

    fn copy(&self, at: Pair, (name, stamp): Entry) -> Result<Option<Entry>> {
        self.progress.advance(1);
        let copied = self.original(at)?.map_or(Ok(()), |from| self.copy_one((from, &name), &stamp, at.to, &name));
        copied.or_else(|error| Err(error).cannot("copy", self.shown(at, &name))).map(|()| None)
    }

    fn finish(&self, made: &File, (_, stamp): Entry) -> io::Result<()> {
        finish(made, stamp.perm(), Some(stamp.mtime.min(self.newest))).map(drop)
    }
}
