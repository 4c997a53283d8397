//! SQLite moves its log into the database when the last connection closes. That changes both files
//! and no row, so it must not stand in the way of an undo: closing the database is what we ask for.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::{self, Write},
};

use gix::ObjectId;
use xxhash_rust::xxh3::xxh3_128;

use super::plan;
use crate::{
    base::error::Result,
    vault::{content::Content, objects::Objects, tree::Flags},
};

/// The sizes of the headers in <https://sqlite.org/fileformat.html#the_write_ahead_log>.
const LOG_HEADER: usize = 32;
const FRAME_HEADER: usize = 24;
/// The smallest page. Any other is a multiple of it.
const SECTOR: usize = 512;

/// The tree `now`, with each database that differs between `then` and `earlier` as it is in `then`,
/// if only a checkpoint has touched it since.
pub fn rewind(objects: &Objects, now: ObjectId, then: ObjectId, earlier: ObjectId) -> Result<ObjectId> {
    let (changes, mut edits) = (objects.diff(then, earlier)?, BTreeMap::new());
    for database in changes.iter().filter_map(plan::database).collect::<BTreeSet<_>>() {
        if objects.diff_within(then, now, &plan::database_files(database))?.is_empty() {
            continue;
        }
        let sectors_now = sectors(objects, now, database)?;
        if sectors_now.is_some() && sectors_now == sectors(objects, then, database)? {
            for file in plan::database_files(database) {
                edits.insert(file.clone(), objects.find(then, &file)?);
            }
        }
    }
    objects.edit(now, &Vec::from_iter(edits))
}

/// A digest of each sector, as a reader would find it. `None` if it is no database.
fn sectors(objects: &Objects, tree: ObjectId, path: &[u8]) -> Result<Option<Vec<u128>>> {
    let database = objects.find(tree, path)?.filter(|entry| entry.is(Flags::DATABASE));
    let Some(database) = database.and_then(|entry| entry.content()) else { return Ok(None) };
    let mut sectors = Vec::new();
    read_in_parts(objects, &database, SECTOR, |sector| {
        sectors.push(xxh3_128(sector));
        SECTOR
    })?;
    if let Some(log) = objects.find(tree, &[path, b"-wal"].concat())?.and_then(|entry| entry.content()) {
        replay(objects, &log, &mut sectors)?;
    }
    Ok(Some(sectors))
}

/// Applies the transactions that the log has whole.
fn replay(objects: &Objects, log: &Content, sectors: &mut Vec<u128>) -> Result<()> {
    let number = |bytes: &[u8], at: usize| u32::from_be_bytes([0, 1, 2, 3].map(|byte| bytes[at + byte])) as usize;
    let (mut header, mut uncommitted) = (None::<(usize, Vec<u8>)>, Vec::new());
    read_in_parts(objects, log, LOG_HEADER, |part| {
        let Some((page_size, salt)) = &header else {
            let page_size = number(part, 8).clamp(SECTOR, 1 << 16);
            header = Some((page_size, part[16..24].to_vec()));
            return FRAME_HEADER + page_size;
        };
        // A frame with another salt is left from before the log was restarted.
        if part[8..16] == **salt {
            let (per_page, page, pages_after_commit) = (page_size / SECTOR, number(part, 0), number(part, 4));
            let digests = part[FRAME_HEADER..].chunks(SECTOR).map(xxh3_128);
            uncommitted.extend((page.saturating_sub(1) * per_page..).zip(digests));
            if pages_after_commit > 0 {
                sectors.resize((pages_after_commit * per_page).min(sectors.len() + uncommitted.len()), 0);
                for (at, digest) in uncommitted.drain(..) {
                    sectors.get_mut(at).into_iter().for_each(|sector| *sector = digest);
                }
            }
        }
        part.len()
    })
}

/// Hands `each` the content a part at a time. It returns the size of the next part.
fn read_in_parts(objects: &Objects, content: &Content, first: usize, each: impl FnMut(&[u8]) -> usize) -> Result<()> {
    struct Parts<F> {
        part: Vec<u8>,
        size: usize,
        each: F,
    }
    impl<F: FnMut(&[u8]) -> usize> Write for Parts<F> {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            let taken = bytes.len().min(self.size - self.part.len());
            self.part.extend(&bytes[..taken]);
            if self.part.len() == self.size {
                self.size = (self.each)(&self.part);
                self.part.clear();
            }
            Ok(taken)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    objects.copy_content(content, &mut Parts { part: Vec::new(), size: first, each })
}
