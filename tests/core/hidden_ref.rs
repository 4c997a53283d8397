//! `SNAPFORK_HEAD`: plain Git reads it, and no state of it harms the repository.

use crate::support::{Project, eventually};

fn with_three_steps() -> Project {
    let project = Project::basic();
    project.sh("for i in 1 2 3; do echo step $i >a; snapfork snap; done");
    project
}

/// Takes one more step, which must be published in a repository that Git finds sound.
#[track_caller]
fn assert_goes_on(project: &Project) {
    project.write("b", "next");
    let commit = project.json("snap")["commit"].clone();
    assert_eq!(commit, project.git("rev-parse SNAPFORK_HEAD"));
    assert_eq!(commit, project.git("rev-parse SNAPFORK_HEAD@{0}"));
    project.fsck();
    assert_eq!(project.try_sh("git gc -q --prune=now").exits(0).stderr, "");
    assert_eq!(project.git("show SNAPFORK_HEAD:b"), "next");
}

#[test]
fn each_step_is_a_commit_on_the_head_of_its_moment() {
    let project = with_three_steps();
    let head = project.git("rev-parse HEAD");
    assert_eq!(project.git("log -g --format=%P/%B SNAPFORK_HEAD"), format!("{head}/3\n\n{head}/2\n\n{head}/1"));
    assert!(project.git("diff SNAPFORK_HEAD@{1} SNAPFORK_HEAD").ends_with("-step 2\n+step 3"));
}

#[test]
fn it_survives_gc_and_repacking() {
    let project = with_three_steps();
    project
        .sh("git gc -q --prune=now --aggressive; git repack -adq; git prune; git pack-refs --all; git worktree prune");
    assert_eq!(project.git("show SNAPFORK_HEAD@{2}:a"), "step 1");
    assert_goes_on(&project);
}

#[test]
fn a_ref_that_dangles_after_its_log_expired_is_started_afresh() {
    let project = with_three_steps();
    project.sh("git reflog expire --expire=now --all; git prune --expire=now");
    assert_goes_on(&project);
    assert_eq!(project.shown("1:a"), "step 1\n");
}

#[test]
fn a_blob_that_the_project_lost_is_published_again() {
    let project = with_three_steps();
    project.sh("rm .git/SNAPFORK_HEAD .git/logs/SNAPFORK_HEAD; git prune --expire=now");
    assert_goes_on(&project);
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "step 3");
}

#[test]
fn an_empty_ref_is_repaired() {
    let project = with_three_steps();
    project.sh(": >.git/SNAPFORK_HEAD");
    assert_goes_on(&project);
}

#[test]
fn publishing_goes_on_after_a_power_cut_took_back_the_ref_or_its_log() {
    for (file, steps) in [("SNAPFORK_HEAD", "5 4 4 3 2 1"), ("logs/SNAPFORK_HEAD", "5 3 2 1")] {
        let project = with_three_steps();
        project.sh(&format!("cp .git/{file} ../old; echo step 4 >a; snapfork snap; cp ../old .git/{file}"));
        assert_goes_on(&project);
        assert_eq!(project.sh("git log -g --format=%s SNAPFORK_HEAD | xargs"), steps);
        assert_eq!(project.shown("4:a"), "step 4\n");
    }
}

#[test]
fn a_restore_that_cannot_be_published_is_a_step_all_the_same() {
    let (project, obstacle) = (with_three_steps(), ".git/objects/tmp_obj_publish_main_0");
    let restored = project.try_sh(&format!("mkdir {obstacle}; snapfork restore 1")).exits(0);
    assert!(restored.stderr.contains("the step is saved, but not published"), "{}", restored.stderr);
    assert_eq!(project.shown("4:a"), "step 1\n");
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "step 3");
    project.sh(&format!("rmdir {obstacle}"));
    assert_goes_on(&project);
    assert_eq!(project.git("show SNAPFORK_HEAD@{1}:a"), "step 1");
}

#[test]
fn a_restore_is_saved_while_another_publisher_keeps_it_waiting() {
    let project = with_three_steps();
    let lock = std::fs::File::open(project.vault().join("timelines/main/publish.lock")).unwrap();
    lock.lock().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| project.snapfork("restore 1"));
        let _lock = lock;
        eventually("the step is saved", || project.json("log -n 1")[0]["id"] == 4);
        assert_eq!(project.git("show SNAPFORK_HEAD:a"), "step 3");
    });
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "step 1");
}

#[test]
fn the_locks_that_a_killed_gc_left_go_with_the_next_step() {
    let project = with_three_steps();
    for lock in ["SNAPFORK_HEAD.lock", "logs/SNAPFORK_HEAD.lock"].map(|name| project.path(".git").join(name)) {
        let key = snapfork::base::key(lock.as_os_str().as_encoded_bytes());
        std::fs::write(&lock, "").unwrap();
        std::fs::hard_link(&lock, project.path(".git").join(format!("snapfork-draft-publish_main-{key}"))).unwrap();
    }
    project.try_sh("git gc -q").exits(128);
    assert_goes_on(&project);
    assert_eq!(project.sh("find .git -name '*.lock'"), "");
}

#[test]
fn a_torn_line_in_the_log_does_not_lose_the_tip() {
    let project = with_three_steps();
    project.sh("printf 0123abc >>.git/logs/SNAPFORK_HEAD");
    assert_goes_on(&project);
}

#[test]
fn many_steps_leave_few_loose_objects() {
    let project = Project::basic();
    for round in 0..3 {
        (0..1000).for_each(|file| project.write(format!("d/{file}"), format!("{round} {file}")));
        project.snap();
    }
    assert!(project.sh("find .git/objects/?? -type f").lines().count() < 1000);
    assert_goes_on(&project);
}

#[test]
fn each_worktree_has_its_own_and_gc_elsewhere_keeps_it() {
    let project = with_three_steps();
    project.git("worktree add -q ../linked");
    let linked = project.at("../linked");
    linked.sh("echo linked >a");
    assert_eq!(linked.snap(), 4);
    project.git("gc -q --prune=now");
    assert_eq!([&project, &linked].map(|place| place.git("show SNAPFORK_HEAD:a")), ["step 3", "linked"]);
    project.fsck();
}

#[test]
fn publishing_can_be_turned_off() {
    let project = Project::basic();
    project.configure("publish = false");
    project.write("u", "kept out");
    assert!(project.json("snap")["commit"].is_null());
    project.agent_runs("echo kept out too >u");
    assert!(!project.exists(".git/SNAPFORK_HEAD") && !project.repository_has("kept out"));
}
