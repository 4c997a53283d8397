//! `forks` and `diff --fork`.

use serde_json::json;

use crate::support::Project;

#[test]
fn forks_says_where_each_stands() {
    let project = Project::basic();
    let (busy, clashing) = (project.fork("busy"), project.fork("clashing"));
    project.fork("idle");
    busy.session("session-1").runs("echo 2 >b; git commit -qam one; echo 1 >new; rm .gitignore");
    clashing.sh("echo theirs >a; echo 1 >.env");
    project.sh("echo ours >a; git commit -qam one; git commit -qm two --allow-empty");

    let summary = |name| {
        let keys = ["session", "live", "added", "modified", "deleted", "ahead", "behind", "merge", "conflicts"];
        let standing = project.standing(name);
        json!(keys.map(|key| &standing[key]))
    };
    assert_eq!(summary("busy"), json!(["session-1", true, 1, 1, 1, 1, 2, "clean", []]));
    assert_eq!(summary("clashing"), json!([null, false, 0, 1, 0, 0, 2, "conflicts", ["a"]]));
    assert_eq!(summary("idle"), json!([null, false, 0, 0, 0, 0, 2, "merged", []]));
    busy.days_later(3).snapfork("forks").says("+1 ~1 -1").says("1 ahead, 2 behind").says("3d");
    project.snapfork("forks").says("(live)");
    busy.session("session-1").send("SessionEnd.exit", &json!({}));
    assert_eq!(project.standing("busy")["live"], false);
}

#[test]
fn diff_shows_the_forks_own_work_as_a_patch() {
    let project = Project::basic();
    project.sh("echo inherited >a");
    project.fork("w").sh("echo 2 >b; git commit -qam work; echo 1 >new; echo KEY >.env");
    let patch = project.snapfork("diff --fork w").stdout;
    assert!(!patch.contains("inherited") && !patch.contains("KEY"), "{patch}");
    project.sh("snapfork diff --fork w | git apply");
    assert_eq!((project.read("b"), project.read("new")), ("2\n".into(), "1\n".into()));
    project.try_snapfork("diff --fork nowhere").exits(1).says("no fork called");
}

#[test]
fn a_fork_that_git_moved_is_still_found() {
    let project = Project::basic();
    project.fork("w");
    project.sh("git worktree move ../app.forks/w ../moved; echo 2 >../moved/a");
    assert_eq!(project.standing("w")["path"], json!(project.base.join("moved")));
    project.snapfork("merge w --drop");
    assert!(project.read("a") == "2\n" && !project.exists("../moved"));
}

#[test]
fn the_forks_of_a_moved_project_can_be_merged_and_dropped() {
    for repair in ["git worktree repair", "snapfork forks 2>&1 | grep 'git worktree repair'"] {
        let old = Project::basic();
        old.fork("w").sh("echo 2 >a; snapfork snap");
        old.fork("idle");
        old.sh("mv ../app ../renamed");
        let project = old.at(old.base.join("renamed"));
        project.sh(repair);
        project.snapfork("drop idle");
        project.snapfork("merge w --drop");
        assert_eq!(project.sh("cat a; git worktree list | wc -l | xargs"), "2\n1");
    }
}
