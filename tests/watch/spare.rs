//! The spare checkout.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf};

use crate::support::{Project, eventually, tree};

fn spare_bytes(project: &Project) -> u64 {
    project.json("status")["disk"]["spare"].as_u64().unwrap()
}

/// A project that has been forked once, and its spare.
fn with_spare() -> (Project, PathBuf) {
    let project = Project::with_files(&[
        ("a", "v1\n"),
        ("dir/b", "v1\n"),
        ("dir/c", "v1\n"),
        (".gitignore", ".env\nnode_modules\n"),
    ]);
    let project = project.with_env("SNAPFORK_SPARE", "1");
    project.sh("echo KEY=1 >.env; mkdir node_modules; echo m >node_modules/m");
    project.fork("first");
    eventually("there is a spare", || spare_bytes(&project) > 0);
    let spare = project.base.join("app.forks/.snapfork-tmp-spare");
    (project, spare)
}

/// Forks, and waits for the next spare, so that nothing is still being written when the test ends.
fn fork(project: &Project) -> Project {
    let fork = project.fork("next");
    eventually("there is a spare again", || spare_bytes(project) > 0);
    fork
}

#[test]
fn a_fork_from_the_spare_has_everything_that_changed_since() {
    let (project, spare) = with_spare();
    let inode = fs::metadata(spare.join("dir/c")).unwrap().ino();
    project.sh("echo v2 >a; git add a; echo v3 >a; rm dir/b; mkdir -p new/er; echo 1 >new/er/f; echo KEY=2 >.env; chmod 600 .env; ln -s a link");
    let fork = fork(&project);
    assert_eq!(fs::metadata(fork.path("dir/c")).unwrap().ino(), inode, "the spare was not used");
    tree::assert_same(&fork.tree(), &project.tree());
    assert_eq!(fork.git("status --porcelain"), project.git("status --porcelain"));
    assert_eq!(fork.json("snap")["changed"], false);
    assert_eq!(fork.sh("find . -type f ! -path './node_modules/*' ! -name .git ! -newer node_modules/m"), "");
    project.fsck();
}

#[test]
fn git_does_not_know_of_it() {
    let (project, spare) = with_spare();
    assert!(spare.is_dir());
    assert_eq!(project.git("worktree list").lines().count(), 2);
    assert_eq!(project.json("forks").as_array().unwrap().len(), 1);
}

#[test]
fn one_that_was_tampered_with_is_not_used() {
    for tampering in [
        "cp -p dir/c ../t; echo v9 >dir/c; touch -r ../t dir/c; rm ../t",
        "rm dir/c",
        "echo x >dir/extra",
        "chmod 700 dir",
        "rm -rf \"$PWD\"",
    ] {
        let (project, spare) = with_spare();
        project.at(spare).sh(tampering);
        tree::assert_same(&fork(&project).tree(), &project.tree());
    }
}

#[test]
fn it_stays_within_the_budget_and_goes_when_it_is_stale() {
    let (project, spare) = with_spare();
    project.snapfork("gc");
    assert!(spare.is_dir());
    project.with_env("SNAPFORK_CLOCK_OFFSET", (8 * 86_400).to_string()).snapfork("gc");
    assert!(!spare.exists());

    project.configure("[retention]\nbudget = 1000");
    project.snapfork(&format!("background spare {}", project.root.display()));
    assert!(!spare.exists());
}

#[test]
fn a_small_project_gets_none_unless_it_asks() {
    let project = Project::basic().with_env("SNAPFORK_SPARE", "");
    project.fork("first");
    project.fork("second");
    assert!(!project.vault().join("spare").exists());
}

#[test]
fn purge_takes_the_secret_out_of_it_too() {
    let (project, spare) = with_spare();
    project.snapfork("purge .env");
    assert!(!spare.exists());
}
