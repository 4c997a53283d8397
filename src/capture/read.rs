//! Reads one file into the vault, making sure that the bytes are ones it really held together.

use std::{
    fs::File,
    io::{self, Read},
    os::unix::fs::FileExt,
};

use gix::objs::{self, Kind};
use rustix::io::Errno;

use super::{
    node::{Marks, Node},
    scan::Scan,
    sqlite,
};
use crate::{
    base::{copy, error::Result, path, stamp::Stamp},
    vault::{
        content::{self, Content, MAX_WHOLE},
        tree::{Body, Entry, Flags, Reason},
    },
};

const ATTEMPTS: usize = 4;

/// Why there is no content. `None` means that the file is gone.
pub(super) type Failure = Option<Reason>;

/// Reads a file from its start, and tells its errors from those of whatever consumes it.
struct Input<'a> {
    file: &'a File,
    at: u64,
    failed: bool,
}

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.file.read_at(buffer, self.at).unwrap_or_else(|_| {
            self.failed = true;
            0
        });
        self.at += len as u64;
        Ok(len)
    }
}

fn failure(error: Errno) -> Failure {
    match error {
        Errno::NOENT | Errno::NOTDIR => None,
        Errno::LOOP | Errno::INVAL => Some(Reason::Changing),
        _ => Some(Reason::Unreadable),
    }
}

pub(super) fn settle(node: &mut Node, outcome: Result<Body, Failure>) {
    node.marks.remove(Marks::UNREAD);
    match outcome {
        Ok(body) => node.entry = Some(Entry::new(body, node.stamp.perm(), node.flags())),
        Err(Some(reason)) => node.leave_out(reason),
        Err(None) => node.vanish(),
    }
}

impl Scan<'_> {
    /// Reads an unread file or link. A database stays unread, to be read with its journal.
    pub(super) fn read(&self, node: &mut Node, path: &[u8]) -> Result<()> {
        let (objects, size) = (self.capture.objects, node.stamp.size);
        let outcome = if node.stamp.is_link() {
            match rustix::fs::readlinkat(self.root, path, Vec::new()) {
                Ok(target) => Ok(Body::Link(objects.put(Kind::Blob, target.as_bytes())?)),
                Err(error) => Err(failure(error)),
            }
        } else {
            match self.open_file(path) {
                Ok(file) => {
                    let is_database = size >= 512 && sqlite::is_database(&file);
                    node.entry.iter_mut().for_each(|entry| entry.flags.set(Flags::DATABASE, is_database));
                    if is_database {
                        return Ok(());
                    }
                    self.read_steady(&file, node, path)?
                }
                Err(failure) => Err(failure),
            }
        };
        settle(node, outcome);
        self.capture.progress.advance(size);
        Ok(())
    }

    pub(super) fn open_file(&self, path: &[u8]) -> Result<File, Failure> {
        // It may have been swapped for a link or a pipe since it was looked at.
        copy::open_file(self.root, path).map_err(failure)
    }

    fn read_steady(&self, file: &File, node: &mut Node, path: &[u8]) -> Result<Result<Body, Failure>> {
        for _ in 0..ATTEMPTS {
            let outcome = self.read_once(file, node, path)?;
            match outcome {
                Ok(Body::File(content)) if !self.is_steady(file, node, content)? => {}
                Err(Some(Reason::Changing)) => {}
                outcome => return Ok(outcome),
            }
        }
        Ok(Err(Some(Reason::Changing)))
    }

    /// Whether the file really held `content`: nothing wrote to it meanwhile, or it only grew.
    fn is_steady(&self, file: &File, node: &Node, content: Content) -> Result<bool> {
        Ok(Stamp::of(file)? == node.stamp || self.still_holds(file, node, content)?)
    }

    pub(super) fn still_holds(&self, file: &File, node: &Node, content: Content) -> Result<bool> {
        let input = Input { file, at: 0, failed: false };
        Ok(content::hash_stream(self.capture.objects.hash(), input, node.stamp.size)? == Some(content.id))
    }

    /// Stores as many bytes as the file has now, and updates the node's stamp.
    pub(super) fn read_once(&self, file: &File, node: &mut Node, path: &[u8]) -> Result<Result<Body, Failure>> {
        let (objects, stamp) = (self.capture.objects, Stamp::of(file)?);
        if stamp != node.stamp {
            self.note_stamp(node, stamp);
        }
        if !stamp.is_file() {
            return Ok(Err(Some(Reason::Changing)));
        }
        if stamp.size > super::policy::MAX_PUBLIC_SIZE && node.staged.is_none() {
            node.entry.iter_mut().for_each(|entry| entry.flags |= Flags::PRIVATE);
        }
        let old = node.entry.and_then(|entry| entry.content());
        let mut input = Input { file, at: 0, failed: false };
        let content = if stamp.size <= MAX_WHOLE && !objects.is_preview() {
            let mut bytes = vec![0; stamp.size as usize];
            let id = input.read_exact(&mut bytes).ok().map(|()| objs::compute_hash(objects.hash(), Kind::Blob, &bytes));
            match id.transpose()? {
                Some(id) if old.is_none_or(|old| old.id != id) => {
                    Some(objects.put_hashed(id, Kind::Blob, &bytes)?.into())
                }
                id => id.and(old),
            }
        } else {
            match self.read_large(&mut input, node, path)? {
                Ok(content) => content,
                Err(reason) => return Ok(Err(Some(reason))),
            }
        };
        Ok(content.map(Body::File).ok_or(Some(if input.failed { Reason::Unreadable } else { Reason::Changing })))
    }

    fn read_large(&self, input: &mut Input, node: &Node, path: &[u8]) -> Result<Result<Option<Content>, Reason>> {
        let (objects, size) = (self.capture.objects, node.stamp.size);
        let mut id = None;
        // Hashing alone is several times quicker, and enough if the vault has these bytes.
        if objects.is_preview() || node.is(Marks::SAME_SIZE) || self.has_staged_size(node) {
            id = content::hash_stream(objects.hash(), &mut *input, size)?;
            let old = node.entry.and_then(|entry| entry.content()).filter(|old| Some(old.id) == id);
            if id.is_none() || old.is_some() {
                return Ok(Ok(old));
            }
            if let Some(id) = id.filter(|id| objects.odb.has(id)) {
                return Ok(Ok(Some(id.into())));
            }
            input.at = 0;
        }
        if size > self.policy.limits.max_file_size.as_u64() && !node.is(Marks::INCLUDED) {
            return Ok(Err(Reason::TooLarge));
        }
        if node.staged.is_none() && self.policy.cannot_afford(size) {
            return Ok(Err(Reason::NoSpace));
        }
        match id.filter(|_| objects.is_preview()) {
            Some(id) => {
                objects.note_on_disk(id, &path::on_disk(&self.capture.project.root, path));
                Ok(Ok(Some(id.into())))
            }
            None => objects.put_stream(input, size).map(Ok),
        }
    }
}
