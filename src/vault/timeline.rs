//! A worktree's timeline: a chain of records hanging from one ref.
//!
//! Beside it lies a table with a fixed-width row for each record, so that finding a step costs a
//! binary search however long the chain is. The table is only a cache, and is rebuilt from the chain.

use std::{
    fs::File,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use gix::ObjectId;
use memmap2::Mmap;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{
    Vault,
    objects::Objects,
    record::{Kind, Outcome, Record},
};
use crate::base::{
    durable::{self, Draft},
    error::{Context, IoContext, Result, bail, read_if_exists},
    text,
};

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Row {
    commit: [u8; 32],
    pub time: i64,
    pub step: u64,
    pub follows: u64,
    kind: u8,
    passed: u8,
    labelled: u8,
    commit_len: u8,
    /// Covers the row's position too, so that a table torn by a crash is noticed.
    check: u32,
}

impl Row {
    fn new(commit: ObjectId, record: &Record, position: usize) -> Self {
        let mut row = Row {
            commit: [0; 32],
            time: record.time,
            step: record.step,
            follows: record.follows,
            kind: record.cause.kind as u8,
            passed: u8::from(record.cause.outcome == Some(Outcome::Passed)),
            labelled: u8::from(!record.cause.label.is_empty()),
            commit_len: commit.as_slice().len() as u8,
            check: 0,
        };
        row.commit[..commit.as_slice().len()].copy_from_slice(commit.as_slice());
        row.check = row.checksum(position);
        row
    }

    fn checksum(&self, position: usize) -> u32 {
        xxhash_rust::xxh3::xxh3_64_with_seed(&self.as_bytes()[..60], position as u64) as u32
    }

    pub fn commit(&self) -> ObjectId {
        ObjectId::from_bytes_or_panic(&self.commit[..if self.commit_len == 32 { 32 } else { 20 }])
    }

    fn is_like(&self, other: &Row) -> bool {
        (self.step, self.kind, self.follows) == (other.step, other.kind, other.follows)
    }

    pub fn is(&self, kind: Kind) -> bool {
        self.kind == kind as u8
    }

    pub fn is_step(&self) -> bool {
        self.kind < Kind::Quiet as u8
    }

    /// Whether its state was new when it was written. Other marks repeat the state before them.
    pub fn is_observation(&self) -> bool {
        self.kind <= Kind::Quiet as u8
    }

    pub fn has_label(&self) -> bool {
        self.labelled != 0
    }

    pub fn has_passed(&self) -> bool {
        self.passed != 0
    }
}

pub struct Timeline {
    pub worktree: String,
    ref_path: PathBuf,
    dir: PathBuf,
    table: Option<Mmap>,
    /// How many of the table's rows are right.
    mapped: usize,
    /// The rows after those.
    later: Vec<Row>,
    /// How many rows, counted from the first, are right in the file.
    saved: usize,
}

impl Timeline {
    pub fn open(vault: &Vault, worktree: &str, objects: &Objects) -> Result<Self> {
        Self::open_at(worktree, &vault.state_dir(worktree), &vault.dir().join("refs/snapfork").join(worktree), objects)
    }

    fn open_at(worktree: &str, dir: &Path, ref_path: &Path, objects: &Objects) -> Result<Self> {
        loop {
            // SAFETY: the table is appended to or replaced by rename, and never truncated.
            let table = File::open(dir.join("table")).ok().and_then(|file| unsafe { Mmap::map(&file) }.ok());
            // After the table, which a writer extends last: the ref is then never behind it.
            let (tip, worktree, ref_path, dir) = (read_ref(ref_path)?, worktree.into(), ref_path.into(), dir.into());
            let mut timeline = Timeline { worktree, ref_path, dir, table, mapped: 0, later: Vec::new(), saved: 0 };
            match timeline.catch_up(tip, objects) {
                // Thinning has replaced the chain meanwhile.
                Err(_) if read_ref(&timeline.ref_path)? != tip => {}
                outcome => return outcome.map(|()| timeline),
            }
        }
    }

    /// Points a lost or damaged ref at the newest record in the table that can be read, and returns its step.
    pub fn salvage(vault: &Vault, worktree: &str, objects: &Objects, dry_run: bool) -> Result<Option<u64>> {
        let table = read_if_exists(vault.state_dir(worktree).join("table"))?.unwrap_or_default();
        let mut rows = table.chunks_exact(size_of::<Row>()).filter_map(|row| Row::read_from_bytes(row).ok());
        let Some(row) = rows.rfind(|row| objects.record(&row.commit()).is_ok()) else { return Ok(None) };
        if !dry_run {
            let draft = Draft::with(
                vault.state_dir(worktree).join("salvage.draft"),
                0o600,
                format!("{}\n", row.commit()).as_bytes(),
            )?;
            draft.commit(&vault.dir().join("refs/snapfork").join(worktree))?;
        }
        Ok(Some(row.step))
    }

    fn table(&self) -> &[Row] {
        let bytes = self.table.as_deref().unwrap_or_default();
        <[Row]>::ref_from_prefix(bytes).map_or(&[], |(rows, _)| rows)
    }

    /// Follows the chain back from `tip` to the table's last row, or to its own beginning.
    fn catch_up(&mut self, tip: Option<ObjectId>, objects: &Objects) -> Result<()> {
        let table = self.table();
        // A crash can only have torn what was appended lately, a page at a time.
        let mut recent = table.iter().enumerate().rev().step_by(16).take(16);
        let is_sound = recent.all(|(at, row)| row.check == row.checksum(at));
        let known = table.last().filter(|_| is_sound).map(Row::commit);
        let (mut unknown, mut next) = (Vec::new(), tip);
        while let Some(commit) = next.filter(|&commit| Some(commit) != known) {
            let (record, parent) = objects.record(&commit)?;
            unknown.push(Row::new(commit, &record, 0));
            next = parent;
        }
        self.mapped = if next.is_some() { table.len() } else { 0 };
        self.saved = self.mapped;
        for mut row in unknown.into_iter().rev() {
            row.check = row.checksum(self.len());
            self.later.push(row);
        }
        Ok(())
    }

    pub fn len(&self) -> usize {
        self.mapped + self.later.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn row(&self, at: usize) -> Row {
        at.checked_sub(self.mapped).map_or_else(|| self.table()[at], |later| self.later[later])
    }

    /// The rows with their positions, oldest first.
    pub fn rows(&self) -> impl DoubleEndedIterator<Item = (usize, Row)> {
        self.rows_in(0..self.len())
    }

    pub fn rows_in(&self, range: std::ops::Range<usize>) -> impl DoubleEndedIterator<Item = (usize, Row)> {
        range.map(|at| (at, self.row(at)))
    }

    pub fn last(&self) -> Option<Row> {
        self.rows().next_back().map(|(_, row)| row)
    }

    pub fn last_number(&self) -> u64 {
        self.last().map_or(0, |row| row.step)
    }

    /// How many rows from the start satisfy `before`, which must hold for a prefix only.
    pub fn count_while(&self, before: impl Fn(&Row) -> bool) -> usize {
        self.table()[..self.mapped].partition_point(&before) + self.later.partition_point(&before)
    }

    pub fn position_of(&self, step: u64) -> Option<usize> {
        let at = self.count_while(|row| row.step < step);
        (at < self.len() && self.row(at).step == step && self.row(at).is_step()).then_some(at)
    }

    pub fn record(&self, at: usize, objects: &Objects) -> Result<Record> {
        let mut row = self.row(at);
        loop {
            let error = match objects.record(&row.commit()) {
                Ok((record, _)) => return Ok(record),
                Err(error) => error,
            };
            // A reader holds no lock, and thinning gives the records that it keeps new commits.
            let Ok(now) = Self::open_at(&self.worktree, &self.dir, &self.ref_path, objects) else { return Err(error) };
            let since = now.rows_in(now.count_while(|other| other.time < row.time)..now.len()).map(|(_, row)| row);
            let mut twins = since.take_while(|other| other.time == row.time).filter(|other| other.is_like(&row));
            match twins.next() {
                Some(twin) if twin.commit() != row.commit() && twins.all(|twin| twin.commit() != row.commit()) => {
                    row = twin
                }
                Some(_) => return Err(error),
                None if row.is_step() => bail!("step {} has just been thinned", row.step),
                None => bail!("the timeline has just been thinned; try again"),
            }
        }
    }

    pub fn head(&self, objects: &Objects) -> Result<Option<Record>> {
        self.len().checked_sub(1).map(|at| self.record(at, objects)).transpose()
    }

    /// Adds a record in memory. [`Self::commit`] makes it real.
    pub fn push(&mut self, record: &Record, objects: &Objects) -> Result<()> {
        let commit = objects.put_record(record, self.last().map(|row| row.commit()))?;
        self.later.push(Row::new(commit, record, self.len()));
        Ok(())
    }

    /// Keeps the first `len` rows, so that a thinned chain can be pushed in place of the rest.
    pub fn truncate(&mut self, len: usize) {
        self.later = self.rows_in(0..len).map(|(_, row)| row).collect();
        (self.mapped, self.saved) = (0, 0);
    }

    pub fn commit(&mut self, objects: &Objects) -> Result<()> {
        self.make_durable(objects, None)?;
        // The records are safe. A table that cannot be written is rebuilt by whoever reads it next.
        let _ = self.save_table();
        Ok(())
    }

    /// Writes the pushed records' objects, then whatever else they need, then the ref.
    pub fn make_durable(&self, objects: &Objects, also: Option<&File>) -> Result<()> {
        let Some(last) = self.last() else { return crate::base::error::remove_if_exists(&self.ref_path) };
        objects.install(objects.seal()?)?;
        also.map_or(Ok(()), File::sync_data).cannot("write", &self.dir)?;
        durable::write_sector(&self.ref_path, &self.dir.join("ref.spare"), format!("{}\n", last.commit()).as_bytes())
    }

    pub fn save_table(&mut self) -> Result<()> {
        let (path, rows) = (self.dir.join("table"), &self.later[self.saved - self.mapped..]);
        if self.saved == 0 && !rows.is_empty() {
            let mut draft = Draft::create(path.with_extension("draft"), 0o600)?;
            std::io::Write::write_all(&mut draft.file, rows.as_bytes()).cannot("write", &path)?;
            // Rows far from the end are never checked, so a long table must not be torn.
            if rows.len() > 16 { draft.commit(&path)? } else { draft.rename(&path)? }
        } else if !rows.is_empty() {
            let offset = (self.saved * size_of::<Row>()) as u64;
            durable::open_or_create(&path)?.write_all_at(rows.as_bytes(), offset).cannot("write", &path)?;
        }
        self.saved = self.len();
        Ok(())
    }
}

fn read_ref(path: &Path) -> Result<Option<ObjectId>> {
    let parse = |text: Vec<u8>| ObjectId::from_hex(text.trim_ascii_end()).ok();
    durable::read_sector(path)?
        .map(|text| parse(text).with_context(|| format!("{} is damaged", text::path(path))))
        .transpose()
}
