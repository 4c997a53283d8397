//! The ways in which a snapshot could be silently missing or stale.

use std::{fs::File, process::Stdio, time::Duration};

use crate::support::{BINARY, Project, agent::bash, noise};

#[test]
fn changes_made_through_a_shell_come_back() {
    let project = Project::basic();
    project.agent_runs("echo v2 | tee a >/dev/null; rm b");
    project.snapfork("restore 1");
    assert_eq!(project.sh("cat a b"), "v1\nv1");
}

#[test]
fn first_snapshots_that_race_all_succeed_in_one_vault() {
    let project = Project::basic();
    project.sh(
        "for i in 1 2 3 4 5 6; do snapfork snap --name P$i & pids+=($!); done; for p in ${pids[@]}; do wait $p; done",
    );
    let ids: Vec<_> = project.log().iter().map(|step| step["id"].as_u64().unwrap()).collect();
    assert_eq!(ids, [6, 5, 4, 3, 2, 1]);
    assert_eq!(project.json("name").as_array().unwrap().len(), 6);
    project.fsck();
}

#[test]
fn a_killed_snapshot_needs_no_cleaning_up() {
    let project = Project::basic();
    for round in 0..12 {
        (0..40).for_each(|file| project.write(format!("d/{file}"), noise(round * 100 + file, 5000)));
        let mut snap = project.command(BINARY).arg("snap").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_millis(round * 4));
        snap.kill().unwrap();
        snap.wait().unwrap();
        project.snap();
        assert_eq!(project.snapfork("show @:d/7").bytes, noise(round * 100 + 7, 5000));
    }
    project.fsck();
}

#[test]
fn a_snapshot_that_cannot_be_written_fails_and_the_next_one_works() {
    let project = Project::basic();
    project.snap();
    project.write("data", noise(1, 100_000));
    project.try_sh("trap '' XFSZ; ulimit -f 8; snapfork --json snap").exits(1).says("error");
    assert_eq!(project.log().len(), 1);
    project.snap();
    assert_eq!(project.snapfork("show @:data").bytes, noise(1, 100_000));
    project.fsck();
}

#[test]
fn a_plain_folder_keeps_its_steps_when_it_becomes_an_unborn_repository() {
    let project = Project::folder();
    project.write("f", "x");
    project.try_snapfork("log").exits(1).says("`snapfork snap` starts protecting");
    assert!(project.json("snap")["commit"].is_null());
    project.sh("git init -q; echo y >f; snapfork snap");
    assert_eq!(project.git("rev-list --count SNAPFORK_HEAD"), "1");
    project.snapfork("restore 1");
    assert_eq!(project.read("f"), "x");
    assert_eq!(project.git("status --porcelain"), "?? f");
}

#[test]
fn an_edit_with_the_same_size_and_time_is_found_whatever_the_index_claims() {
    let project = Project::basic();
    project.sh(
        "git config core.ignorestat true; git update-index --assume-unchanged a; git update-index --skip-worktree b",
    );
    let edit = |text: &str| format!("for f in a b; do cp -p $f ../t; echo {text} >$f; touch -r ../t $f; done");
    project.sh(&edit("v8"));
    project.snap();
    project.agent_runs(&edit("v9"));
    assert_eq!(["1:a", "1:b", "2:a", "2:b"].map(|what| project.shown(what)), ["v8\n", "v8\n", "v9\n", "v9\n"]);
}

#[test]
fn new_ignore_rules_apply_to_files_that_did_not_change() {
    let project = Project::basic();
    project.agent_runs("mkdir -p d/build; echo x >d/build/out; echo x >d/notes; echo build >>.gitignore");
    assert_eq!(project.skipped(), ["d/build"]);
    project.agent_runs(": >.gitignore");
    assert_eq!(project.shown("@:d/build/out"), "x\n");
    for rules in [".git/info/exclude", "~/.config/git/ignore"] {
        project.agent_runs(&format!("mkdir -p ~/.config/git; echo notes >{rules}"));
        project.sh("echo more >>d/notes");
        project.snapfork("diff --stat").says("d/notes (ignored)");
        project.agent_runs(&format!("rm {rules}"));
    }
}

#[test]
fn with_no_hook_after_a_call_the_next_one_before_holds_its_changes() {
    let project = Project::basic();
    let session = project.session("s");
    session.before(&bash("rm a; exit 1"));
    project.sh("rm a; echo late >b");
    session.before(&bash("make"));
    let step = &project.log()[0];
    assert_eq!(
        (&step["label"], &step["deleted"], &step["modified"]),
        (&"Bash: rm a; exit 1".into(), &1.into(), &1.into())
    );
    project.snapfork("restore 1 -- a");
    assert_eq!(project.read("a"), "v1\n");
}

#[test]
fn directories_that_are_made_moved_in_or_swapped_are_seen_whole() {
    let project = Project::basic();
    project.agent_runs("mkdir -p x/1/2 y/1/2 ../in/deep; echo x >x/1/2/f; echo y >y/1/2/f; echo in >../in/deep/f");
    project.agent_runs("mv x t; mv y x; mv t y; mv ../in x/1/in");
    assert_eq!(["@:x/1/2/f", "@:y/1/2/f", "@:x/1/in/deep/f"].map(|what| project.shown(what)), ["y\n", "x\n", "in\n"]);
}

#[test]
fn a_write_through_a_hard_link_outside_is_seen() {
    let project = Project::basic();
    project.agent_runs("ln a ../link; echo v2 >../link; rm ../link");
    assert_eq!(project.shown("@:a"), "v2\n");
}

#[test]
fn bytes_written_through_a_mapping_are_saved_before_a_restore_overwrites_them() {
    let project = Project::basic();
    project.snap();
    let file = File::options().read(true).write(true).open(project.path("a")).unwrap();
    // SAFETY: nothing truncates the file.
    let mut mapped = unsafe { memmap2::MmapMut::map_mut(&file) }.unwrap();
    mapped[1] = b'2';
    std::thread::sleep(Duration::from_millis(50));
    project.snap();
    // The page is dirty already, so this changes no timestamp.
    mapped[1] = b'3';
    let safety = project.json("restore 1")["safety"].clone();
    assert_eq!([project.read("a"), project.shown(&format!("{safety}:a"))], ["v1\n", "v3\n"]);
}

#[test]
fn an_unchanged_tree_or_a_refreshed_index_adds_no_step() {
    let project = Project::basic();
    assert_eq!(project.json("snap")["changed"], true);
    project.sh("touch a; git status; git update-index --refresh");
    let again = project.json("snap");
    assert_eq!((&again["id"], &again["changed"]), (&1.into(), &false.into()));
    assert_eq!(project.json("snap -m note")["id"], 2);
}
