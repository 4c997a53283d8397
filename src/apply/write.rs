//! Creates files from the vault, in places where nothing is yet.

use std::{
    collections::{HashMap, HashSet},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
};

use gix::bstr::{BString, ByteSlice};
use rustix::fs::AtFlags;

use crate::{
    base::{
        copy::{self, Copier, RUN},
        error::{Context, IoContext, Result, ensure},
        path,
        progress::Progress,
        stamp::Stamp,
        text, work,
    },
    capture::{Known, cache::Cache, stamps::Stamps},
    vault::{
        content::Content,
        objects::Objects,
        tree::{Body, Entry, Flags},
    },
};

pub struct Writer<'a> {
    objects: &'a Objects,
    pub(super) progress: &'a dyn Progress,
    /// A worktree to copy from where it has the same bytes, which beats unpacking them.
    source: Option<(OwnedFd, &'a Cache)>,
    /// The files' time, if not now.
    pub(super) mtime: Option<i64>,
    copier: Copier,
}

/// One thing to create: where it goes now, and the path it will have in the worktree.
pub struct Item<'a> {
    pub place: BString,
    pub path: &'a BString,
    pub entry: Entry,
}

impl<'a> Writer<'a> {
    pub fn new(objects: &'a Objects, progress: &'a dyn Progress) -> Self {
        Writer { objects, progress, source: None, mtime: None, copier: Copier::default() }
    }

    pub fn copying_from(self, root: &std::path::Path, cache: &'a Cache) -> Self {
        Writer { source: copy::open_dir(rustix::fs::CWD, root).ok().map(|root| (root, cache)), ..self }
    }

    pub fn dated(self, mtime: i64) -> Self {
        Writer { mtime: Some(mtime), ..self }
    }

    /// Creates the items below `root`, directories before what is in them, and returns the files.
    pub fn create(&self, root: &std::path::Path, items: &[Item]) -> Result<Known> {
        let open = |dir: &[u8]| super::files::open_dir(root, dir).cannot("write in", path::on_disk(root, dir));
        let mut by_dir = ByDir::new();
        let mut find = Stamps { cache: self.source.as_ref().map(|(_, cache)| *cache), written: None }.finder();
        for item in items.iter().filter(|item| item.entry.reason().is_none()) {
            let is_safe = |name: &[u8]| !matches!(name, b"" | b"." | b"..");
            ensure!(
                item.place.split_str("/").all(is_safe),
                "the vault names an unsafe path: {}",
                text::escape(item.path)
            );
            // A link has the same id as a file that holds its target.
            let twin = find(item.path).filter(|(stamp, has)| {
                item.entry.content().is_some_and(|wanted| wanted.id == has.id)
                    && stamp.is_link() == matches!(item.entry.body, Body::Link(_))
            });
            by_dir.entry(path::split(&item.place).0).or_default().push((item, twin.map(|(stamp, _)| stamp)));
        }
        self.progress.start("Writing files", items.len() as u64);
        let made: HashSet<_> =
            items.iter().filter(|item| item.entry.dir().is_some()).map(|item| item.place.as_slice()).collect();
        let tops = by_dir.keys().copied().filter(|dir| !made.contains(dir)).collect();
        let parallel = items.len() > 16;
        let fill = |dir: &[u8]| self.fill(&open(dir)?, dir, &by_dir, parallel);
        let known = work::map(parallel, tops, fill)?.into_iter().flatten().collect();
        self.progress.finish();
        Ok(known)
    }

    fn fill(
        &self,
        dir: &OwnedFd,
        place: &[u8],
        by_dir: &ByDir,
        parallel: bool,
    ) -> Result<Vec<(BString, (Stamp, Content))>> {
        let items = by_dir.get(place).map_or(&[][..], Vec::as_slice);
        let (dirs, files): (Vec<Job>, Vec<Job>) = items.iter().partition(|(item, _)| item.entry.dir().is_some());
        // Unpacking takes longer than creating, and so is worth sharing out even within a directory.
        let jobs = files.chunks(if self.source.is_some() { RUN } else { 1 }).chain(dirs.chunks(1)).collect();
        let run = |items: &[Job]| {
            let mut known = Vec::new();
            for (item, twin) in items {
                let (name, failed) =
                    (path::split(&item.place).1, || format!("cannot write {}", text::escape(item.path)));
                self.progress.advance(1);
                match item.entry.content() {
                    Some(content) => {
                        let source = self.source.as_ref().zip(*twin);
                        let source = source.map(|((root, _), stamp)| (root.as_fd(), item.path.as_slice(), stamp));
                        let copy =
                            source.and_then(|twin| self.copy(twin, dir.as_fd(), name, item.entry.perm).transpose());
                        let stamp =
                            copy.unwrap_or_else(|| self.unpack(dir.as_fd(), name, item.entry)).with_context(failed)?;
                        // Only reading it tells the next snapshot that it is a database.
                        known.extend((!item.entry.is(Flags::DATABASE)).then(|| (item.path.clone(), (stamp, content))));
                    }
                    None => {
                        rustix::fs::mkdirat(dir, name, copy::mode(0o700)).with_context(failed)?;
                        let made = copy::open_dir(dir, name).with_context(failed)?;
                        known.extend(self.fill(&made, &item.place, by_dir, parallel)?);
                        let _ = rustix::fs::fchmod(made, copy::mode(item.entry.perm));
                    }
                }
            }
            Ok(known)
        };
        Ok(work::map(parallel, jobs, run)?.into_iter().flatten().collect())
    }

    /// Creates a file or link from the vault.
    pub(super) fn unpack(&self, dir: BorrowedFd, name: &[u8], entry: Entry) -> Result<Stamp> {
        let content = entry.content().expect("it is a file or a link");
        if let Body::Link(_) = entry.body {
            return Ok(copy::create_link(dir, name, &self.objects.read_content(&content)?, self.mtime)?);
        }
        let mut file = copy::create(dir, name, entry.perm)?;
        self.objects.copy_content(&content, &mut file)?;
        Ok(copy::finish(&file, entry.perm, self.mtime)?)
    }

    /// Creates a file or link from its twin, unless that has changed. It does not use the vault.
    pub(super) fn copy(&self, twin: Twin, dir: BorrowedFd, name: &[u8], perm: u16) -> Result<Option<Stamp>> {
        let (above, path, stamp) = twin;
        if stamp.is_link() {
            let target = rustix::fs::readlinkat(above, path, Vec::new()).ok();
            let target = target.filter(|_| Stamp::at(above, path) == Ok(stamp));
            return Ok(target.map(|target| copy::create_link(dir, name, target.as_bytes(), self.mtime)).transpose()?);
        }
        let Ok(from) = copy::open_file(above, path) else { return Ok(None) };
        let made = self.copier.file(&from, stamp.size, dir, name, perm);
        // Any write since the snapshot, during the copy too, has changed the stamp.
        if Stamp::of(&from)? != stamp {
            rustix::fs::unlinkat(dir, name, AtFlags::empty())?;
            return Ok(None);
        }
        let made = made?;
        let stamp = copy::finish(&made, perm, self.mtime)?;
        [from, made].into_iter().for_each(copy::close);
        Ok(Some(stamp))
    }

    /// Fills the empty directory `root` with the tree `files`, or with the part of it at `paths`.
    pub fn check_out(&self, root: &std::path::Path, files: gix::ObjectId, paths: &[BString]) -> Result<Known> {
        let changes = self.objects.diff_within(self.objects.hash().empty_tree(), files, paths)?;
        let items = changes
            .iter()
            .filter_map(|change| Some(Item { place: change.path.clone(), path: &change.path, entry: change.new? }));
        self.create(root, &items.collect::<Vec<_>>())
    }
}

/// An item, and the stamp of the file in the source worktree that has its bytes.
type Job<'i> = (&'i Item<'i>, Option<Stamp>);
type ByDir<'i> = HashMap<&'i [u8], Vec<Job<'i>>>;

/// A file that holds the wanted bytes while it has this stamp: a directory, a path from there, and the stamp.
type Twin<'s> = (BorrowedFd<'s>, &'s [u8], Stamp);
