//! The spare checkout.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{
    operations::random_script,
    support::{Project, eventually, tree},
};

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

/// A fork's first snapshot trusts the cache that came with its files, and looks at little else.
#[test]
fn whichever_way_it_is_made_a_fork_begins_with_the_step_that_a_full_scan_would_take() {
    for seed in 0..3 {
        let (mut rng, (project, _)) = (fastrand::Rng::with_seed(seed), with_spare());
        let mut story = format!("seed {seed}");
        for round in 0..9 {
            let nested = ["true", "git init -q p/sub && echo 1 >p/sub/f", "rm -rf p/sub", "mkdir -p q/__pycache__"];
            let script = format!(
                "{}{}({}) 2>/dev/null || true",
                random_script(&mut rng),
                random_script(&mut rng),
                nested[rng.usize(..4)]
            );
            story = format!("{story}\n--\n{script}");
            project.sh(&script);
            let parent = project.with_env("SNAPFORK_SPARE", if round % 3 == 0 { "0" } else { "1" });
            let fork = parent.fork(&format!("f{round}"));
            eventually("there is a spare", || spare_bytes(&project) > 0);

            let without_caches = |project: &Project| {
                let mut tree = project.tree();
                tree.retain(|path, _| !path.ends_with("__pycache__"));
                tree
            };
            tree::assert_same(&without_caches(&fork), &without_caches(&project));
            assert_eq!(fork.git("status --porcelain"), project.git("status --porcelain"), "{story}");
            let marker = fs::read(fork.git("rev-parse --path-format=absolute --git-path snapfork").trim_end()).unwrap();
            let worktree = serde_json::from_slice::<serde_json::Value>(&marker).unwrap()["worktree"].take();
            let (vault, worktree) = (project.at(project.vault()), worktree.as_str().unwrap());
            let newest = || {
                let record = vault.git(&format!("--git-dir=. log -1 --format=%B refs/snapfork/{worktree}"));
                serde_json::from_str::<serde_json::Value>(&record).unwrap()
            };
            let first = newest();
            fork.snapfork(&format!("restore @ --to ../copy{round}"));
            let copy = tree::read(&fork.path(format!("../copy{round}")));
            let is_counted = |path: &&PathBuf| !copy.keys().any(|other| other.parent() == Some(path));
            let gaps = fork.json("status")["skipped"].take();
            let has_gap = |path: &&PathBuf| {
                gaps.as_array()
                    .unwrap()
                    .iter()
                    .any(|gap| Path::new(gap["path"].as_str().unwrap()).parent() == Some(path))
            };
            assert_eq!(first["added"], copy.keys().filter(is_counted).filter(|path| !has_gap(path)).count(), "{story}");

            fs::remove_file(vault.path(format!("timelines/{worktree}/cache"))).unwrap();
            fork.snapfork("snap -m afresh");
            let afresh = newest();
            assert_eq!([&first["files"], &first["public"]], [&afresh["files"], &afresh["public"]], "{story}");
        }
        project.fsck();
    }
}

#[test]
fn what_became_private_since_it_was_made_is_not_published() {
    for hiding in [
        "echo dir >>.gitignore; snapfork snap; git checkout -q .gitignore",
        "git init -q dir; snapfork snap; rm -rf dir/.git",
        "echo 'dir/deep/token filter=x' >.gitattributes; snapfork snap; rm .gitattributes",
    ] {
        let project = Project::basic().with_env("SNAPFORK_SPARE", "1");
        project.sh("echo .env >.gitignore; git add .; git commit -qm rules; mkdir -p dir/deep; echo 1 >dir/deep/token");
        project.fork("first");
        eventually("there is a spare", || spare_bytes(&project) > 0);
        project.sh(&format!("echo secret >dir/deep/token; {hiding}"));
        assert_eq!(fork(&project).read("dir/deep/token"), "secret\n");
        project.try_sh("git cat-file -e $(git hash-object dir/deep/token)").exits(1);
    }
}

#[test]
fn a_database_made_since_is_known_for_one() {
    let (project, _) = with_spare();
    project.write("data", [&b"SQLite format 3\0"[..], &[0; 1008]].concat());
    let fork = fork(&project);
    let trees = fork.at(project.vault()).git("--git-dir=. for-each-ref --sort=-committerdate --format='%(tree)'");
    let with_data = |tree: &&str| {
        project.at(project.vault()).try_sh(&format!("git --git-dir=. cat-file -e {tree}:data")).code == Some(0)
    };
    let trees: Vec<_> = trees.lines().filter(with_data).collect();
    assert!(trees.len() == 2 && trees[0] == trees[1], "{trees:?}");
}

#[test]
fn one_whose_note_names_no_record_is_cleared_away() {
    let (project, spare) = with_spare();
    let note = project.vault().join("spare/spare.json");
    let mut fields: serde_json::Value = serde_json::from_slice(&fs::read(&note).unwrap()).unwrap();
    fields["files"] = fields.as_object_mut().unwrap().remove("record").unwrap()["files"].take();
    fs::write(note, fields.to_string()).unwrap();
    let fork = project.fork("next");
    tree::assert_same(&fork.tree(), &project.tree());
    eventually("there is a new spare", || spare_bytes(&project) > 0 && spare.is_dir());
    project.snapfork("gc");
}

#[test]
fn one_whose_step_was_thinned_still_makes_a_whole_fork() {
    let (project, spare) = with_spare();
    let inode = fs::metadata(spare.join("dir/c")).unwrap().ino();
    project.snapfork("drop first");
    project.sh("echo v2 >a; git add a");
    let later = project.with_env("SNAPFORK_CLOCK_OFFSET", (5 * 86_400).to_string());
    later.snap();
    later.snapfork("gc");
    let fork = fork(&later);
    assert_eq!(fs::metadata(fork.path("dir/c")).unwrap().ino(), inode, "the spare was not used");
    tree::assert_same(&fork.tree(), &project.tree());
    later.snapfork("doctor");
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
