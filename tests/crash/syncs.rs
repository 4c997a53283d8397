//! A power cut keeps only what was synced. Replays the system calls, and checks that no ref is put in
//! place while it, or an object that it may name, could still be lost.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use crate::{
    state::PRUNE,
    support::Project,
    tracer::{Call, trace},
};

/// What a power cut could take.
#[derive(Default)]
struct Unsynced {
    contents: BTreeSet<PathBuf>,
    names: BTreeSet<PathBuf>,
    /// Pairs of names for one file.
    links: Vec<(PathBuf, PathBuf)>,
    /// Files that were written and then synced.
    safe: BTreeSet<PathBuf>,
}

impl Unsynced {
    fn apply(&mut self, call: &Call) {
        match call {
            Call::Write(file) => drop(self.contents.insert(file.clone())),
            Call::Link(from, to) => {
                // Git does not sync its loose objects.
                if self.contents.contains(from) || !self.safe.contains(from) {
                    self.contents.insert(to.clone());
                }
                self.names.insert(to.clone());
                self.links.push((from.clone(), to.clone()));
            }
            Call::Rename(from, to) => {
                if self.contents.remove(from) {
                    self.contents.insert(to.clone());
                }
                self.names.remove(from);
                self.names.insert(to.clone());
            }
            Call::Sync(path) => {
                self.safe.extend(self.contents.take(path));
                for (_, link) in self.links.iter().filter(|(from, _)| from == path) {
                    self.contents.remove(link);
                }
                self.names.retain(|name| name.parent() != Some(path));
            }
            Call::SyncFileSystem => *self = Self::default(),
            Call::Create(_) | Call::Remove(_) | Call::SetMode(_) => {}
        }
    }

    fn below(&self, dir: &Path) -> Vec<&PathBuf> {
        self.contents.union(&self.names).filter(|path| path.starts_with(dir) && path.exists()).collect()
    }
}

/// Returns the refs that were checked.
fn check(project: &Project, args: &str) -> Option<BTreeSet<String>> {
    let calls = trace(project, args, usize::MAX)?.calls;
    let (vault, git_dir) = (project.vault(), project.path(".git"));
    let (mut unsynced, mut checked, mut is_saved) = (Unsynced::default(), BTreeSet::new(), false);
    for call in &calls {
        // The vault's refs are written in place.
        let placed = match call {
            Call::Rename(from, to) => Some((Some(from), to)),
            Call::Write(to) if to.starts_with(vault.join("refs")) => Some((None, to)),
            _ => None,
        };
        if let Some((from, to)) = placed {
            let is_ref = |name: &Path| {
                name.starts_with("refs")
                    || name.ends_with("SNAPFORK_HEAD") && !name.starts_with("logs")
                    || name == "index"
            };
            for dir in [&vault, &git_dir] {
                let Some(name) = to.strip_prefix(dir).ok().filter(|name| is_ref(name)) else { continue };
                assert!(
                    from.is_none_or(|from| !unsynced.contents.contains(from)),
                    "{to:?} could be empty after a power cut"
                );
                assert_eq!(unsynced.below(&dir.join("objects")), [] as [&PathBuf; 0], "{to:?} comes too early");
                assert!(*dir != vault || !checked.contains("SNAPFORK_HEAD"), "a step is published before it is saved");
                assert!(
                    name != "SNAPFORK_HEAD" || unsynced.below(&vault.join("refs")).is_empty(),
                    "it is not yet safe"
                );
                checked.insert(name.to_string_lossy().into_owned());
                is_saved |= *dir == vault;
            }
            if to.starts_with(&project.root) && !to.starts_with(&git_dir) {
                assert!(
                    is_saved && unsynced.below(&vault.join("refs")).is_empty(),
                    "{to:?} is replaced before it is safe"
                );
            }
        }
        unsynced.apply(call);
    }
    assert!(unsynced.below(&vault.join("refs")).is_empty(), "it returned before its step was safe");
    Some(checked)
}

#[test]
fn a_snapshot() {
    let project = Project::basic();
    for work in ["", "echo v2 >a", "git commit -qam two; mkdir d; for n in $(seq 150); do echo $n >d/$n; done"] {
        project.sh(work);
        let Some(refs) = check(&project, "snap") else { return };
        assert_eq!(refs, ["SNAPFORK_HEAD", "refs/snapfork/main"].map(String::from).into());
    }
}

#[test]
fn an_undo() {
    let project = Project::busy();
    project.snap();
    project.sh(&format!("git reset -q --hard HEAD~; git stash clear; {PRUNE}"));
    let Some(refs) = check(&project, "undo") else { return };
    let expected = ["SNAPFORK_HEAD", "index", "refs/heads/main", "refs/snapfork/main", "refs/stash"];
    assert_eq!(refs, expected.map(String::from).into());
}

#[test]
fn a_fork_never_has_an_index_that_could_be_empty() {
    let project = Project::basic();
    let Some(trace) = trace(&project, "fork one", usize::MAX) else { return };
    let (mut unsynced, mut indexes, mut registrations) = (Unsynced::default(), 0, 0);
    for call in &trace.calls {
        unsynced.apply(call);
        let Call::Rename(_, to) = call else { continue };
        if to.ends_with("index") || to.ends_with("gitdir") {
            assert!(!unsynced.contents.contains(&to.with_file_name("index")), "it could be empty at {to:?}");
            *if to.ends_with("index") { &mut indexes } else { &mut registrations } += 1;
        }
    }
    assert_eq!((indexes, registrations), (1, 1));
}

#[test]
fn a_counter_that_a_power_cut_set_back_gives_no_number_twice() {
    let project = Project::basic();
    let set_back = || project.write(project.vault().join("counter"), "1\n");
    (1..=3).for_each(|step| assert_eq!(project.json("snap -m note")["id"], step));
    set_back();
    assert_eq!(project.json("snap -m note")["id"], 4);
    set_back();
    project.git("worktree add -q ../second");
    assert_eq!(project.at(project.base.join("second")).snap(), 5);

    // With two worktrees it is synced, and so is never set back.
    let Some(traced) = trace(&project, "snap -m note", usize::MAX) else { return };
    assert!(traced.calls.contains(&Call::Sync(project.vault().join("counter"))));
}
