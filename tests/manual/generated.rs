//! `man/` and `completions/` are what the binary writes. `UPDATE_MANUAL=1` rewrites them.

use std::{collections::BTreeMap, ffi::OsString, fs, path::Path};

use crate::{source, support::Project};

fn files(dir: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(dir).into_iter().flatten().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[track_caller]
fn assert_current(project: &Project, dir: &str) {
    let (written, committed) = (files(&project.path(dir)), source(dir));
    if std::env::var_os("UPDATE_MANUAL").is_some() {
        fs::create_dir_all(&committed).unwrap();
        files(&committed).keys().for_each(|name| fs::remove_file(committed.join(name)).unwrap());
        written.iter().for_each(|(name, bytes)| fs::write(committed.join(name), bytes).unwrap());
    }
    let committed = files(&committed);
    let differs = |name: &&OsString| written.get(*name) != committed.get(*name);
    let stale: std::collections::BTreeSet<_> = written.keys().chain(committed.keys()).filter(differs).collect();
    assert!(stale.is_empty(), "{dir}/ is stale: run `UPDATE_MANUAL=1 cargo test --test manual generated`\n{stale:?}");
}

#[test]
fn the_man_pages_are_current() {
    let project = Project::folder();
    project.snapfork("man man --dry-run");
    assert!(!project.exists("man"));
    project.snapfork("man man");
    assert!(project.read("man/snapfork.1").contains("NAMING A STEP"));
    assert!(project.exists("man/snapfork-task-set.1") && !project.exists("man/snapfork-background.1"));
    assert_current(&project, "man");
}

#[test]
fn the_completions_are_current() {
    let project = Project::folder();
    for (shell, name) in [("bash", "snapfork.bash"), ("zsh", "_snapfork"), ("fish", "snapfork.fish")] {
        project.write(format!("completions/{name}"), project.snapfork(&format!("completions {shell}")).bytes);
    }
    assert_current(&project, "completions");
}
