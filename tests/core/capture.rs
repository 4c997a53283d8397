//! What a snapshot holds, what it leaves out, and that it says so.

use std::{fs::File, os::unix::net::UnixListener};

use serde_json::json;

use crate::{
    helpers::stamps,
    support::{Project, agent::message, noise},
};

#[test]
fn regenerable_output_is_left_out_unless_git_tracks_it() {
    let project =
        Project::with_files(&[(".gitignore", "dist\n*.o\n*.tsbuildinfo\ndata\n"), ("node_modules/patched", "t")]);
    let output = [
        "__pycache__/m",
        "c/CACHEDIR.TAG",
        "cm/CMakeCache.txt",
        "dist/x",
        "m.o",
        "node_modules/m",
        "t.tsbuildinfo",
        "v/pyvenv.cfg",
    ];
    let source = ["build/script", "data/set", "node_modules/patched", "run.log"];
    output.iter().chain(&source).for_each(|path| project.write(path, "x"));
    assert_eq!(project.skipped(), ["__pycache__", "c", "cm", "dist", "m.o", "node_modules/m", "t.tsbuildinfo", "v"]);
    source.iter().for_each(|path| assert_eq!(project.shown(&format!("1:{path}")), "x"));
    project.try_snapfork("show 1:dist/x").exits(1).says("left out (regenerable output)");
    project.write("t.tsbuildinfo", "newer");
    project.snapfork("restore 1 --ignored");
    assert_eq!(project.read("t.tsbuildinfo"), "newer");
}

#[test]
fn a_huge_file_is_named_and_costs_nothing() {
    let project = Project::basic();
    let model = File::create(project.path("model.bin")).unwrap();
    model.set_len(12 << 30).unwrap();
    assert_eq!(
        project.json("snap")["skipped"],
        json!([{"path": "model.bin", "reason": "over the size limit for a file"}])
    );
    project.sh("echo x >>model.bin");
    project.snapfork("snap").says("warning: not protected: model.bin");
    project.snapfork("status").says("Not protected: model.bin");
    let before = stamps(&project.path("model.bin"));
    project.snapfork("restore 1").says("model.bin: not protected");
    assert_eq!(stamps(&project.path("model.bin")), before);
    assert!(project.json("status")["disk"]["total"].as_u64().unwrap() < 1 << 20);
}

#[test]
fn a_file_over_the_limit_is_held_while_git_has_its_bytes() {
    let project = Project::with_files(&[("big", &"x".repeat(2000))]);
    project.configure("[capture]\nmax_file_size = 1000");
    assert_eq!(project.skipped(), [""; 0]);
    project.sh("rm big; snapfork restore 1");
    assert_eq!(project.read("big").len(), 2000);
    project.write("big", "y".repeat(3000));
    assert_eq!(project.skipped(), ["big"]);
}

#[test]
fn an_untracked_directory_over_a_limit_is_one_entry_and_a_tracked_one_has_no_limit() {
    let project = Project::basic();
    project.configure("[capture]\nmax_dir_files = 20\nmax_dir_size = '10 KiB'");
    project.sh("mkdir -p many/lib tracked; touch many/lib/{1..30} tracked/{1..30}; git add tracked");
    (0..3).for_each(|file| project.write(format!("heavy/{file}"), noise(file, 5000)));
    let skipped = project.skipped();
    assert!(skipped.len() == 2 && skipped[0] == "heavy" && skipped[1].starts_with("many"), "{skipped:?}");
    project.sh("rm many/lib/{5..30} heavy/0");
    assert_eq!(project.skipped(), [""; 0]);
}

#[test]
fn a_directory_that_grows_past_the_limit_is_reported_to_the_user_once() {
    let project = Project::basic();
    project.configure("[capture]\nmax_dir_files = 20");
    project.agent_runs("mkdir many; touch many/{1..15}");
    let reply = project.agent_runs("touch many/{16..30}");
    assert!(message(&reply).contains("not protected: many"), "{reply}");
    assert_eq!(message(&project.agent_runs("touch many/31")), "");
    project.try_snapfork("restore 1");
    assert_eq!(project.sh("ls many").lines().count(), 31);
}

#[test]
fn pipes_and_sockets_are_listed_and_never_opened() {
    let project = Project::basic();
    let _listener = UnixListener::bind(project.path("socket")).unwrap();
    project.sh("mkfifo pipe");
    assert_eq!(project.skipped(), ["pipe", "socket"]);
    project.sh("rm a; mkfifo a");
    project.try_snapfork("restore 1").says("a: left as it is");
}

#[test]
fn a_nested_repository_follows_its_own_ignore_rules() {
    let project = Project::basic();
    project.sh("echo dist >>.gitignore; git init -q sub; cd sub; echo build >.gitignore; mkdir build dist; touch build/x dist/x");
    assert_eq!(project.skipped(), ["sub/build"]);
}

#[test]
fn another_worktree_inside_the_project_is_never_captured_or_removed() {
    let project = Project::basic();
    project.sh("snapfork snap; git worktree add -q trees/inner");
    assert_eq!(project.json("snap")["skipped"], json!([{"path": "trees/inner", "reason": "another worktree"}]));
    project.snapfork("restore 1");
    assert_eq!(project.read("trees/inner/a"), "v1\n");
}

#[test]
fn a_vault_inside_the_project_does_not_snapshot_itself() {
    let project = Project::basic();
    let project = project.with_env("SNAPFORK_HOME", project.path("store"));
    assert_eq!(project.skipped(), ["store"]);
    assert_eq!(project.json("snap")["changed"], false);
}

#[test]
fn the_home_directory_is_refused() {
    let project = Project::basic();
    let home = project.at(project.home());
    home.git("init -q");
    home.try_snapfork("snap").exits(1).says("home directory");
    assert!(!home.exists(".local"));
}

#[test]
fn a_small_change_to_a_large_file_costs_little() {
    let (project, mut bytes) = (Project::basic(), noise(1, 8 << 20));
    let disk_after = |bytes: &[u8]| {
        project.write("x.db", bytes);
        project.snap();
        project.json("status")["disk"]["total"].as_u64().unwrap()
    };
    let first = disk_after(&bytes);
    bytes.insert(4 << 20, 7);
    assert!(disk_after(&bytes) - first < 1 << 20);
    assert!(project.snapfork("show 2:x.db").bytes == bytes);
}
