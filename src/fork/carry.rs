//! Copies into a new fork what snapshots leave out, so that it builds and runs at once.

use std::{collections::BTreeMap, path::Path};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
};

use super::relocate::Relocation;
use crate::{
    apply::files,
    base::{
        copy,
        error::{IoContext, Result, read_if_exists},
        path,
        stamp::Stamp,
        text, work,
    },
    capture::{policy::Patterns, sqlite},
    ops::Workspace,
    vault::{
        record::State,
        tree::{Flags, Reason},
    },
};

const INCLUDE_FILE: &str = ".worktreeinclude";

pub struct Carry<'a> {
    pub parent: &'a Workspace<'a>,
    /// What the fork holds, unless it is a clean checkout.
    pub state: Option<State>,
    /// Where the fork is now, and where it will be.
    pub draft: &'a Path,
    pub path: &'a Path,
    /// No copy is dated later, so that every source file is newer than what was built from the
    /// parent's. Dependencies keep their order in time, and are not rebuilt.
    pub newest: i64,
}

impl Carry<'_> {
    /// Returns what it copied, and what the user should know.
    pub fn run(&self) -> Result<(Vec<BString>, Vec<String>)> {
        let (root, mut notes) = (&self.parent.project.root, Vec::new());
        let include = read_if_exists(root.join(INCLUDE_FILE))?
            .map(|text| Patterns::new([text::without_bom(&text.to_str_lossy())]));
        let mut wanted = self.left_out(include.as_ref(), &mut notes)?;
        if let (Some(include), None) = (&include, self.state) {
            wanted.extend(self.ignored(include)?.into_iter().map(|path| (path, Reason::Excluded)));
        }
        wanted.retain(|path, _| self.has_room(path));
        notes.extend(self.gaps_of_an_earlier_step(&wanted)?);

        let (paths, relocation) = (Vec::from_iter(wanted.keys().cloned()), Relocation::new(root, self.path));
        self.parent.progress.start("Copying dependencies", 0);
        let copy = || {
            copy::trees(root, self.draft, &paths, self.newest, self.parent.progress)?;
            let built = wanted.iter().filter(|(_, reason)| **reason == Reason::Regenerable).collect();
            work::map(true, built, |(path, _)| relocation.fix(self.draft, &path::on_disk(self.draft, path)))
        };
        let unfixed = files::while_writable(self.draft, paths.iter().map(|path| path::split(path).0), copy)?.concat();
        self.parent.progress.finish();
        if !unfixed.is_empty() {
            notes
                .push(format!("these still name the parent, and may need reinstalling: {}", text::some_of(unfixed, 5)));
        }
        notes.extend(self.shared_target_dir());
        Ok((paths, notes))
    }

    /// The parent's files now.
    fn now(&self) -> ObjectId {
        super::list::files_of(self.parent)
    }

    /// Those of the paths that snapshots leave out that the fork should have.
    fn left_out(&self, include: Option<&Patterns>, notes: &mut Vec<String>) -> Result<BTreeMap<BString, Reason>> {
        let (project, objects) = (&self.parent.project, &self.parent.objects);
        // Either may lie inside the project, and the fork uses the same one.
        let stores = Vec::from_iter(
            project.repo().map(|repo| repo.common_dir).into_iter().chain([project.home.dir().to_owned()]),
        );
        let mut wanted = BTreeMap::new();
        for (path, entry) in objects.left_out(self.now())? {
            let (on_disk, reason) = (path::on_disk(&project.root, &path), entry.reason().expect("it was left out"));
            if matches!(reason, Reason::Worktree | Reason::Special)
                || stores.iter().any(|dir| dir.starts_with(&on_disk))
            {
                continue;
            }
            let asked = include.and_then(|include| include.decide(&path, on_disk.is_dir()));
            let is_wanted = match (reason, asked) {
                (Reason::Unreadable, _) => {
                    notes.push(format!("{} is unreadable, so the fork lacks it", text::escape(&path)));
                    false
                }
                (_, Some(asked)) => asked,
                (Reason::Regenerable, None) if on_disk.join("CMakeCache.txt").exists() => {
                    notes.push(format!(
                        "{} was not copied, since CMake would build the parent's source with it: configure it afresh",
                        text::escape(&path)
                    ));
                    false
                }
                (Reason::Regenerable, None) => !is_only_the_parents(&path),
                (_, None) => match self.state {
                    Some(state) => objects.find(state.files, &path)?.is_some(),
                    None => false,
                },
            };
            if is_wanted {
                wanted.insert(path, reason);
            }
        }
        Ok(wanted)
    }

    /// The ignored files that the project asks for even in a clean checkout. Makes their directories.
    fn ignored(&self, include: &Patterns) -> Result<Vec<BString>> {
        let objects = &self.parent.objects;
        let mut found = Vec::new();
        for change in objects.diff(objects.hash().empty_tree(), self.now())? {
            if !change.is(Flags::IGNORED) || change.status().is_none() || !include.covers(&change.path, false) {
                continue;
            }
            // One at a time, since the commit may have a symlink where the parent has a directory.
            for dir in change.path.find_iter("/").map(|end| &change.path[..end]).filter(|dir| self.has_room(dir)) {
                let dir = path::on_disk(self.draft, dir);
                std::fs::create_dir(&dir).cannot("create", dir)?;
            }
            found.push(change.path);
        }
        Ok(found)
    }

    /// Whether `path` is free, and in a real directory of the fork.
    fn has_room(&self, path: &[u8]) -> bool {
        let (dir, name) = path::split(path);
        files::open_dir(self.draft, dir).is_ok_and(|dir| Stamp::at(dir, name).is_err())
    }

    /// What the step left out can be had only as it is today, if at all.
    fn gaps_of_an_earlier_step(&self, carried: &BTreeMap<BString, Reason>) -> Result<Vec<String>> {
        let Some(state) = self.state.filter(|state| state.files != self.now()) else { return Ok(Vec::new()) };
        let gaps = self.parent.objects.left_out(state.files)?.into_iter();
        let at_risk = gaps.filter(|(_, entry)| entry.reason().is_some_and(Reason::is_a_risk)).map(|(path, _)| path);
        let (todays, lacking): (Vec<_>, Vec<_>) = at_risk.partition(|path| carried.contains_key(path));
        let groups =
            [(todays, "has today's"), (lacking, "lacks them")].into_iter().filter(|(paths, _)| !paths.is_empty());
        let note = |(paths, outcome)| {
            format!("that step does not hold these, so the fork {outcome}: {}", text::some_of::<BString>(paths, 10))
        };
        Ok(groups.map(note).collect())
    }

    /// Cargo takes one checkout's output for another's when they share a target directory.
    fn shared_target_dir(&self) -> Option<String> {
        let configured = || {
            let config: toml::Table =
                std::fs::read_to_string(self.draft.join(".cargo/config.toml")).ok()?.parse().ok()?;
            Some(config.get("build")?.get("target-dir")?.as_str()?.into())
        };
        let dir = crate::project::home::env_path("CARGO_TARGET_DIR")
            .or_else(configured)
            .filter(|_| self.draft.join("Cargo.toml").exists())?;
        let is_shared =
            !path::resolve(&self.path.join(&dir)).starts_with(self.path) && !dir.starts_with(&self.parent.project.root);
        is_shared.then(|| {
            format!(
                "Cargo builds in {}, outside the fork, where it can mistake the parent's output for the fork's",
                text::path(&dir)
            )
        })
    }
}

/// Logs, and caches that are tied to the parent's files and are remade in a moment.
fn is_only_the_parents(path: &[u8]) -> bool {
    let name = path::split(path).1;
    name == b"__pycache__"
        || name.ends_with(b".log")
        || name.ends_with(b".tsbuildinfo")
        || sqlite::database_of(name).is_some()
}
