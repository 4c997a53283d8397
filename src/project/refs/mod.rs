//! Refs and reflogs, whichever way the repository stores them.

mod files;
mod reftable;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    bstr::{BStr, BString, ByteSlice},
};
use serde::{Deserialize, Serialize};

use super::{Locker, repo::Repo};
use crate::base::{
    codec::{self, Coded},
    error::{Context, Result, ensure},
};

pub const STASH: &str = "refs/stash";

/// The refs outside `refs/` that an operation in progress keeps.
const OPERATION_REFS: [&str; 7] = [
    "AUTO_MERGE",
    "BISECT_EXPECTED_REV",
    "BISECT_HEAD",
    "CHERRY_PICK_HEAD",
    "MERGE_AUTOSTASH",
    "REBASE_HEAD",
    "REVERT_HEAD",
];
const WORKTREE_PREFIXES: [&str; 3] = ["refs/bisect/", "refs/rewritten/", "refs/worktree/"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Id(ObjectId),
    Symbolic(BString),
}

pub type Refs = BTreeMap<BString, Target>;

/// One entry of a reflog.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LogEntry {
    #[serde(with = "codec")]
    pub id: ObjectId,
    /// `Name <email> seconds zone`
    #[serde(with = "codec")]
    pub signature: BString,
    #[serde(with = "codec")]
    pub message: BString,
}

impl Target {
    pub fn id(&self) -> Option<ObjectId> {
        if let Target::Id(id) = self { Some(*id) } else { None }
    }

    pub fn branch(&self) -> Option<&BStr> {
        if let Target::Symbolic(name) = self { Some(name.as_ref()) } else { None }
    }

    /// Reads the form that a loose ref has.
    pub fn parse(text: &[u8]) -> Option<Self> {
        match text.trim_ascii_end().strip_prefix(b"ref: ") {
            Some(name) => Some(Target::Symbolic(name.into())),
            None => ObjectId::from_hex(text.trim_ascii_end()).ok().map(Target::Id),
        }
    }

    pub fn write_line(&self, out: &mut Vec<u8>) {
        match self {
            Target::Id(id) => id.write_hex_to(out).expect("writing to memory cannot fail"),
            Target::Symbolic(name) => out.extend(b"ref: ".iter().chain(name.iter())),
        }
        out.push(b'\n');
    }

    pub fn line(&self) -> BString {
        let mut line = BString::default();
        self.write_line(&mut line);
        line
    }
}

impl Coded for Target {
    type Form = String;
    fn encode(&self) -> String {
        BString::from(self.line().trim_ascii_end()).encode()
    }
    fn decode(form: String) -> Option<Self> {
        Self::parse(&BString::decode(form)?)
    }
}

/// Who we are in commits and reflogs, at `time` in milliseconds.
pub fn signature(time: i64) -> String {
    format!("snapfork <snapfork@localhost> {} +0000", time / 1000)
}

impl LogEntry {
    pub fn ours(id: ObjectId, time: i64, message: &str) -> Self {
        LogEntry { id, signature: signature(time).into(), message: message.into() }
    }
}

/// Whether each worktree has a ref of this name to itself.
pub fn is_per_worktree(name: &[u8]) -> bool {
    !name.starts_with(b"refs/") || WORKTREE_PREFIXES.iter().any(|prefix| name.starts_with(prefix.as_bytes()))
}

fn dir_of<'a>(repo: &'a Repo, name: &[u8]) -> &'a Path {
    if is_per_worktree(name) { &repo.git_dir } else { &repo.common_dir }
}

/// Whether the ref only mirrors another repository's.
pub fn is_remote(name: &[u8]) -> bool {
    name.starts_with(b"refs/remotes/") || name.starts_with(b"refs/prefetch/")
}

/// `main` for `refs/heads/main`, and likewise for tags and remotes.
pub fn short_name(name: &[u8]) -> &BStr {
    let known = ["refs/heads/", "refs/tags/", "refs/remotes/"];
    known.iter().find_map(|prefix| name.strip_prefix(prefix.as_bytes())).unwrap_or(name).as_bstr()
}

/// What must be done before a ref moves.
type First<'a> = Box<dyn FnOnce() -> Result<()> + 'a>;

trait Backend {
    fn get(&self, repo: &Repo, name: &[u8]) -> Result<Option<Target>>;
    /// The refs whose names begin with `prefix`, which ends in a slash. Broken ones are left out.
    fn list(&self, repo: &Repo, prefix: &str) -> Result<Refs>;
    /// The refs that an operation in progress keeps for this worktree.
    fn list_own(&self, repo: &Repo) -> Result<Refs>;
    /// Oldest first.
    fn log(&self, repo: &Repo, name: &str) -> Result<Vec<LogEntry>>;
    fn set(&self, locker: &Locker, name: &[u8], old: Option<&Target>, new: Option<&Target>, why: &str) -> Result<()>;
    fn add_many(&self, locker: &Locker, refs: &mut BTreeMap<&BStr, ObjectId>) -> Result<()>;
    fn append(&self, locker: &Locker, name: &str, entries: &[LogEntry], first: First) -> Result<()>;
    fn rewrite_log(&self, locker: &Locker, name: &str, edit: &mut dyn FnMut(&mut Vec<LogEntry>)) -> Result<()>;
    /// Makes the files that hold refs in a new Git directory, and sets `refs`, HEAD among them.
    fn create(&self, locker: &Locker, refs: &Refs) -> Result<()>;
    /// The files that must be locked to change the ref.
    fn guarded_by(&self, repo: &Repo, name: &[u8]) -> Vec<PathBuf>;
    fn own_sources(&self, repo: &Repo) -> Vec<PathBuf>;
    fn shared_sources(&self, repo: &Repo) -> Vec<PathBuf>;
}

impl Repo {
    fn backend(&self) -> &'static dyn Backend {
        // The directory says as much as `extensions.refStorage`, without reading any configuration.
        if self.is_reftable() { &reftable::Reftable } else { &files::Files }
    }

    pub fn is_reftable(&self) -> bool {
        self.common_dir.join("reftable").is_dir()
    }

    pub fn find_ref(&self, name: impl AsRef<[u8]>) -> Result<Option<Target>> {
        self.backend().get(self, name.as_ref())
    }

    pub fn head(&self) -> Result<Target> {
        self.find_ref("HEAD")?.context("HEAD is damaged")
    }

    /// The object that `name` leads to, through symbolic refs.
    pub fn resolve_ref(&self, name: impl AsRef<[u8]>) -> Result<Option<ObjectId>> {
        let mut target = self.find_ref(name)?;
        for _ in 0..5 {
            if let Some(Target::Symbolic(name)) = &target {
                target = self.find_ref(name)?;
            }
        }
        Ok(target.and_then(|target| target.id()))
    }

    /// The refs that all worktrees share, except the stash, which is read through its log.
    pub fn shared_refs(&self) -> Result<Refs> {
        let mut refs = self.backend().list(self, "refs/")?;
        refs.retain(|name, _| !is_per_worktree(name) && name != STASH);
        Ok(refs)
    }

    /// HEAD, and the refs of an operation in progress.
    pub fn own_refs(&self) -> Result<Refs> {
        // Either loss would have us misread the refs that are left.
        ensure!(self.common_dir.join("config").exists(), "its configuration is gone");
        ensure!(self.config()?.reftable == self.is_reftable(), "its refs are not where its configuration says");
        let mut refs = self.backend().list_own(self)?;
        refs.insert("HEAD".into(), self.head()?);
        Ok(refs)
    }

    pub fn reflog(&self, name: &str) -> Result<Vec<LogEntry>> {
        self.backend().log(self, name)
    }

    /// Oldest first.
    pub fn stashes(&self) -> Result<Vec<LogEntry>> {
        let Some(tip) = self.resolve_ref(STASH)? else { return Ok(Vec::new()) };
        let mut stashes = self.reflog(STASH)?;
        // `git reflog expire --all` empties the list and leaves the ref.
        if stashes.is_empty() {
            stashes.push(LogEntry::ours(tip, 0, ""));
        }
        Ok(stashes)
    }

    /// The files that change when [`Self::own_refs`] does.
    pub fn own_ref_sources(&self) -> Vec<PathBuf> {
        [self.backend().own_sources(self), vec![self.common_dir.join("config")]].concat()
    }

    /// The files whose locks keep the ref from being changed.
    pub fn ref_guards(&self, name: &[u8]) -> Vec<PathBuf> {
        self.backend().guarded_by(self, name)
    }

    /// The files that change when [`Self::shared_refs`] or [`Self::stashes`] does.
    pub fn shared_ref_sources(&self) -> Vec<PathBuf> {
        self.backend().shared_sources(self)
    }

    /// The file that changes when this worktree's HEAD does.
    pub fn head_source(&self) -> PathBuf {
        self.git_dir.join(if self.is_reftable() { "reftable/tables.list" } else { "HEAD" })
    }
}

impl Locker<'_> {
    /// Sets up the refs of a new repository or linked worktree.
    pub fn create_refs(&self, refs: &Refs, reftable: bool) -> Result<()> {
        if reftable { reftable::Reftable.create(self, refs) } else { files::Files.create(self, refs) }
    }

    /// Moves, creates or deletes a ref, unless it has moved from `old` meanwhile.
    pub fn set_ref(&self, name: &[u8], old: Option<&Target>, new: Option<&Target>, why: &str) -> Result<()> {
        self.repo().backend().set(self, name, old, new, why)
    }

    /// Creates shared refs in one write, without reflogs. Those that it could not create are taken
    /// out of `refs`.
    pub fn add_refs(&self, refs: &mut BTreeMap<&BStr, ObjectId>) -> Result<()> {
        self.repo().backend().add_many(self, refs)
    }

    /// Adds the entries to the log of `name` and points the ref at the last, once `first` has written
    /// their objects. A power cut may take that back.
    pub fn append_log(&self, name: &str, entries: &[LogEntry], first: impl FnOnce() -> Result<()>) -> Result<()> {
        self.repo().backend().append(self, name, entries, Box::new(first))
    }

    /// Edits the log of `name` and points the ref at the last entry. With none left, both go.
    pub fn rewrite_log(&self, name: &str, mut edit: impl FnMut(&mut Vec<LogEntry>)) -> Result<()> {
        self.repo().backend().rewrite_log(self, name, &mut edit)
    }
}
