//! A list of changes to the files that is safe to carry out, and what had to be dropped from it.

use std::{collections::HashSet, path::Path};

use gix::bstr::{BString, ByteSlice};

use crate::{
    base::{path, platform},
    capture::sqlite,
    vault::{
        diff::Change,
        tree::{Flags, Reason},
    },
};

#[derive(Default)]
pub struct Plan {
    /// From what is there now to what is wanted. A directory comes before what is in it.
    pub changes: Vec<Change>,
    pub kept: Vec<Kept>,
    /// The `-shm` files of the databases that change.
    stale_indexes: Vec<BString>,
}

/// A path that stays as it is, though it differs from what is wanted.
#[derive(Clone)]
pub struct Kept {
    pub path: BString,
    pub why: Why,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    /// An ignored file that exists is today's, and stays unless the user asks.
    Ignored,
    /// An ignored file that did not exist then, which a restore never deletes.
    IgnoredAndNew,
    /// A nested repository that did not exist then.
    Repository,
    /// It was left out then, so there is nothing to bring back.
    NotSavedThen(Reason),
    /// It is left out now, so overwriting it could not be undone.
    NotSavedNow(Reason),
    DatabaseInUse,
    /// A directory that must stay is in its place.
    Blocked,
    Failed(String),
}

impl Why {
    /// Whether the user asked for something that was not done.
    pub fn is_a_shortfall(&self) -> bool {
        match self {
            Why::Ignored | Why::IgnoredAndNew | Why::Repository => false,
            Why::NotSavedThen(reason) | Why::NotSavedNow(reason) => reason.is_a_risk(),
            Why::DatabaseInUse | Why::Blocked | Why::Failed(_) => true,
        }
    }
}

impl Kept {
    /// Why a change with a side that was left out cannot be made, if that is worth saying.
    pub fn of_gap(change: &Change) -> Option<Self> {
        let why = match (change.old.and_then(|old| old.reason()), change.new.and_then(|new| new.reason())) {
            (Some(reason), None) if change.new.is_some() => Why::NotSavedNow(reason),
            (None, Some(reason)) if reason.is_a_risk() => Why::NotSavedThen(reason),
            // A database makes its `-shm` again by itself.
            (None, Some(reason)) if change.old.is_none() && sqlite::database_of(&change.path).is_none() => {
                Why::NotSavedThen(reason)
            }
            _ => return None,
        };
        Some(Kept { path: change.path.clone(), why })
    }
}

/// The path of the database that `change` is part of, if it is one or is named like a journal.
pub fn database(change: &Change) -> Option<&[u8]> {
    if change.is(Flags::DATABASE) { Some(&change.path) } else { sqlite::database_of(&change.path) }
}

/// A database's own path and those of its journals.
pub fn database_files(database: &[u8]) -> [BString; 3] {
    ["", sqlite::JOURNALS[0], sqlite::JOURNALS[1]].map(|suffix| [database, suffix.as_bytes()].concat().into())
}

fn is_in_use(root: &Path, database: &[u8]) -> bool {
    let files = database_files(database).map(|file| path::on_disk(root, &file));
    files.iter().any(|file| file.is_file() && platform::is_open_elsewhere(file))
}

impl Plan {
    pub fn stale_indexes(&self) -> &[BString] {
        &self.stale_indexes
    }

    /// `stays` names paths that the caller left out of `changes`, so their directories stay too.
    pub fn new(root: &Path, changes: Vec<Change>, mut kept: Vec<Kept>, stays: Vec<BString>) -> Self {
        let databases: HashSet<BString> = changes.iter().filter_map(database).map(BString::from).collect();
        // Half a database is worse than none, so one part that cannot be written keeps them all.
        let is_a_gap = |change: &&Change| change.gap().is_some_and(Reason::is_a_risk);
        let torn: HashSet<BString> = changes
            .iter()
            .filter(is_a_gap)
            .flat_map(|change| [Some(change.path.as_slice()), database(change)])
            .flatten()
            .map(BString::from)
            .collect();
        let in_use: HashSet<_> = databases.iter().filter(|database| is_in_use(root, database)).collect();
        kept.extend(in_use.iter().map(|&path| Kept { path: path.clone(), why: Why::DatabaseInUse }));

        let (mut possible, mut occupied) = (Vec::new(), HashSet::<BString>::new());
        let mut stay = |path: &[u8]| occupied.extend(path.find_iter("/").map(|end| BString::from(&path[..end])));
        stays.iter().for_each(|path| stay(path));
        let mut written = HashSet::new();
        for change in changes {
            let database = database(&change).map(BString::from);
            let is_held =
                database.as_ref().is_some_and(|database| in_use.contains(database) || torn.contains(database));
            if change.gap().is_none() && !is_held {
                written.extend(database);
                possible.push(change);
                continue;
            }
            kept.extend(Kept::of_gap(&change));
            if change.old.is_some() {
                stay(&change.path);
            }
        }

        let (mut changes, mut blocked) = (Vec::new(), None::<BString>);
        for change in possible {
            let removes_dir =
                change.old.is_some_and(|old| old.dir().is_some()) && change.new.is_none_or(|new| new.dir().is_none());
            if blocked.as_ref().is_some_and(|blocked| path::is_within(&change.path, blocked)) {
                continue;
            } else if !(removes_dir && occupied.contains(&change.path)) {
                changes.push(change);
            } else if change.new.is_some() {
                kept.push(Kept { path: change.path.clone(), why: Why::Blocked });
                blocked = Some(change.path);
            }
        }
        let is_database = |database: &BString| {
            changes.iter().any(|change| change.path == *database && change.is(Flags::DATABASE))
                || std::fs::File::open(path::on_disk(root, database)).is_ok_and(|file| sqlite::is_database(&file))
        };
        let shm = |database: BString| [database.as_slice(), sqlite::SHARED_MEMORY.as_bytes()].concat().into();
        let stale_indexes = written.into_iter().filter(is_database).map(shm).collect();
        Plan { changes, kept, stale_indexes }
    }
}
