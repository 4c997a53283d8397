//! Which of the differences between now and a step a restore takes back.

use std::path::Path;

use gix::{ObjectId, bstr::BString};

use super::{
    files::is_dir,
    plan::{self, Kept, Plan, Why},
};
use crate::{
    base::{error::Result, path},
    vault::{diff::Change, objects::Objects, tree::Flags},
};

pub struct Restore<'a> {
    pub objects: &'a Objects,
    pub now: ObjectId,
    pub then: ObjectId,
    /// Only these, if there are any.
    pub paths: &'a [BString],
    /// Overwrite ignored files that exist.
    pub ignored: bool,
    /// Nested repositories that did not exist then go too.
    pub repositories: bool,
}

impl Restore<'_> {
    pub fn plan(&self, root: &Path) -> Result<Plan> {
        let (mut wanted, mut named) = (self.paths.to_vec(), Vec::new());
        for path in self.paths {
            let entries = [self.objects.find(self.now, path)?, self.objects.find(self.then, path)?];
            let is = |flags| entries.iter().flatten().any(|entry| entry.is(flags));
            if is(Flags::DATABASE) {
                wanted.extend(plan::database_files(path));
            }
            // Naming `.` or `src` is not naming the ignored files in it.
            if is(Flags::IGNORED) {
                named.push(path);
            }
        }

        let (mut changes, mut kept, mut stays) = (Vec::new(), Vec::new(), Vec::<BString>::new());
        let mut passed = None::<BString>;
        for change in self.objects.diff_within(self.now, self.then, &wanted)? {
            if passed.as_ref().is_some_and(|passed| path::is_within(&change.path, passed)) {
                continue;
            }
            let is_parent = !wanted.is_empty() && !wanted.iter().any(|path| path::is_within(&change.path, path));
            if is_parent && (is_dir(change.old) || !is_dir(change.new)) && change.gap().is_none() {
                continue;
            }
            match self.why_keep(&change, &named)? {
                None => changes.push(change),
                Some(why) => {
                    stays.push(change.path.clone());
                    if !(is_dir(change.old) && is_dir(change.new)) {
                        passed = Some(change.path.clone());
                    }
                    if change.is(Flags::DATABASE) || plan::database(&change).is_none() {
                        kept.push(Kept { path: change.path, why });
                    }
                }
            }
        }
        Ok(Plan::new(root, changes, kept, stays))
    }

    fn why_keep(&self, change: &Change, named: &[&BString]) -> Result<Option<Why>> {
        if change.gap().is_some() {
            return Ok(None);
        }
        // A journal goes or stays with its database.
        let (mut path, mut now, mut then) = (change.path.as_slice(), change.old, change.new);
        if let Some(database) = plan::database(change) {
            let found = [self.objects.find(self.now, database)?, self.objects.find(self.then, database)?];
            if found.iter().flatten().any(|entry| entry.is(Flags::DATABASE)) {
                (path, now, then) = (database, found[0], found[1]);
            }
        }
        let Some(now) = now else { return Ok(None) };
        if now.is(Flags::REPO) && then.is_none_or(|then| then.dir().is_none()) && !self.repositories {
            return Ok(Some(Why::Repository));
        }
        // An ignored directory can hold tracked files, so what is in it decides.
        let is_plain_dir = now.dir().is_some_and(|id| !id.is_empty_tree()) && !now.is(Flags::REPO);
        if is_plain_dir && then.is_none_or(|then| then.dir().is_some()) {
            return Ok(None);
        }
        let is_ignored =
            now.is(Flags::IGNORED) || now.is(Flags::PRIVATE) && then.is_some_and(|then| then.is(Flags::IGNORED));
        let may_overwrite = self.ignored || named.iter().any(|named| path::is_within(path, named));
        let would_delete = then.is_none_or(|then| now.dir().is_some() && then.dir().is_none());
        Ok(match (is_ignored, would_delete) {
            (true, true) => Some(Why::IgnoredAndNew),
            (true, false) if !may_overwrite => Some(Why::Ignored),
            _ => None,
        })
    }
}
