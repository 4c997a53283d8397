//! Copies into a new fork what snapshots leave out, so that it builds and runs at once.

use std::{collections::BTreeMap, path::Path};

use gix::bstr::{BString, ByteSlice};

use super::relocate::Relocation;
use crate::{
    base::{
        copy::Copier,
        error::{IoContext, Result, read_if_exists},
        path, text,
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
        let (root, objects) = (&self.parent.project.root, &self.parent.objects);
        let now = self.parent.head.as_ref().expect("a snapshot was just taken").state.files;
        let include = read_if_exists(root.join(INCLUDE_FILE))?
            .map(|text| Patterns::new([text::without_bom(&text.to_str_lossy())]));
        let (mut wanted, mut notes) = (BTreeMap::new(), Vec::new());
        for (path, entry) in objects.left_out(now)? {
            let (on_disk, reason) = (path::on_disk(root, &path), entry.reason().expect("it was left out"));
            let was_there = self.state.map(|state| objects.find(state.files, &path)).transpose()?.flatten().is_some();
            let asked = include.as_ref().and_then(|include| include.decide(&path, on_disk.is_dir()));
            let is_wanted = match reason {
                Reason::Worktree | Reason::Special => continue,
                _ if self.parent.project.home.dir().starts_with(&on_disk)
                    || on_disk.join("HEAD").exists() && on_disk.join("objects").exists() =>
                {
                    continue;
                }
                Reason::Unreadable => {
                    notes.push(format!("{} is unreadable, so the fork lacks it", text::escape(&path)));
                    continue;
                }
                Reason::Regenerable if asked.is_none() && on_disk.join("CMakeCache.txt").exists() => {
                    notes.push(format!(
                        "{} was not copied, since CMake would build the parent's source with it: configure it afresh",
                        text::escape(&path)
                    ));
                    continue;
                }
                Reason::Regenerable => !is_only_the_parents(&path),
                _ => was_there,
            };
            wanted.extend(asked.unwrap_or(is_wanted).then_some((path, reason)));
        }
        // A clean checkout has no ignored files but those that the project asks for.
        for change in include
            .iter()
            .filter(|_| self.state.is_none())
            .map(|_| objects.diff(objects.hash().empty_tree(), now))
            .next()
            .transpose()?
            .into_iter()
            .flatten()
        {
            if change.is(Flags::IGNORED)
                && change.status().is_some()
                && include.as_ref().is_some_and(|include| include.covers(&change.path, false))
            {
                let dir = path::on_disk(self.draft, path::split(&change.path).0);
                std::fs::create_dir_all(&dir).cannot("create", dir)?;
                wanted.insert(change.path, Reason::Excluded);
            }
        }

        // Only into real directories that the fork has, and never over something of its own.
        let has_room = |path: &[u8]| {
            let (dir, name) = path::split(path);
            crate::apply::files::open_dir(self.draft, dir)
                .is_ok_and(|dir| crate::base::stamp::Stamp::at(dir, name).is_err())
        };
        wanted.retain(|path, _| has_room(path));
        let (copier, relocation) = (Copier::default(), Relocation::new(root, self.path));
        self.parent.progress.start("Copying dependencies", 0);
        let copy = |(path, reason): (&BString, &Reason)| {
            let to = path::on_disk(self.draft, path);
            copier.tree(&path::on_disk(root, path), &to, self.newest, self.parent.progress)?;
            if *reason == Reason::Regenerable { relocation.fix(self.draft, &to) } else { Ok(Vec::new()) }
        };
        let unfixed = crate::base::work::map(wanted.len() > 16, wanted.iter().collect(), copy)?.concat();
        self.parent.progress.finish();
        if !unfixed.is_empty() {
            notes
                .push(format!("these still name the parent, and may need reinstalling: {}", text::some_of(unfixed, 5)));
        }
        notes.extend(self.shared_target_dir());
        Ok((wanted.into_keys().collect(), notes))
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
