//! `merge --commit`.

use crate::support::Project;

#[test]
fn commits_fast_forward_beside_uncommitted_work_and_can_be_undone() {
    let project = Project::basic();
    let fork = project.fork("w");
    fork.sh("echo 2 >a; git commit -qam work; echo 1 >loose");
    project.sh("echo staged >b; git add b");
    let before = (project.tree(), project.status(), project.git("rev-parse HEAD"));
    project.snapfork("merge w --commit");
    assert_eq!(project.git("rev-parse main"), fork.git("rev-parse HEAD"));
    assert_eq!(project.git("status --porcelain"), "M  b\n?? loose");
    project.snapfork("undo");
    assert_eq!((project.tree(), project.status(), project.git("rev-parse HEAD")), before);
}

#[test]
fn diverged_commits_get_the_merge_commit_that_git_would_make() {
    let project = Project::with_files(&[("f", &crate::lines("f"))]);
    project.fork("w").sh("git mv f g; git commit -qm move");
    project.sh("echo more >>f; git commit -qam more");
    let (tree, parents) =
        (project.git("merge-tree --write-tree main snapfork/w"), project.git("rev-parse main snapfork/w"));
    project.snapfork("merge w --commit --dry-run");
    project.snapfork("merge w --commit");
    assert_eq!((project.git("rev-parse HEAD^{tree}"), project.git("rev-parse HEAD^1 HEAD^2")), (tree, parents));
    assert_eq!(project.git("status --porcelain"), "");
    project.fsck();
}

#[test]
fn commits_can_follow_their_files() {
    let project = Project::basic();
    project.fork("w").sh("echo 2 >a; git commit -qam work");
    project.snapfork("merge w");
    project.snapfork("merge w --commit");
    assert_eq!(project.sh("git log --format=%s; git status --porcelain"), "work\nbase");
}

#[test]
fn commits_with_inherited_work_are_refused_until_the_parent_commits_it() {
    let project = Project::basic();
    project.sh("echo wip >a; echo wip >notes");
    project.fork("w").sh("echo 2 >b; git add -A; git commit -qm everything");
    project.try_snapfork("merge w --commit").exits(1).says("has not committed: a, notes");
    assert_eq!(project.sh("cat b; git log --format=%s"), "v1\nbase");
    project.sh("git add -A; git commit -qm wip");
    project.snapfork("merge w --commit");
    assert_eq!(project.sh("git show HEAD:b; git status --porcelain"), "2");
}

#[test]
fn work_that_came_by_sync_is_inherited_too() {
    let project = Project::basic();
    let fork = project.fork("w");
    project.sh("echo wip >a; snapfork sync w");
    fork.sh("echo 2 >b; git commit -qam everything");
    project.try_snapfork("merge w --commit").exits(1).says("has not committed: a");
    project.git("commit -qam wip");
    project.snapfork("merge w --commit");
}

#[test]
fn a_revived_forks_own_work_is_not_inherited() {
    let project = Project::basic();
    project.fork("w").sh("echo 2 >a");
    let step = &project.json("drop w")[0]["id"];
    project.fork(&format!("w --at {step}")).git("commit -qam work");
    project.snapfork("merge w --commit");
    assert_eq!(project.sh("git show HEAD:a; git status --porcelain"), "2");
}

#[test]
fn commits_that_conflict_with_what_is_staged_change_nothing() {
    let project = Project::basic();
    project.fork("w").sh("echo 2 >a; git commit -qam work");
    project.sh("echo staged >a; git add a; echo v1 >a");
    let before = project.status();
    project.try_snapfork("merge w --commit").exits(1).says("the staged a");
    assert_eq!(project.status(), before);
}

#[test]
fn commits_come_into_a_sparse_checkout() {
    let project = Project::with_files(&[("in/f", "1\n"), ("out/f", "1\n")]);
    project.git("sparse-checkout set --cone in");
    project.fork("w").sh("echo 2 >in/f; git commit -qam work");
    project.snapfork("merge w --commit");
    assert_eq!(project.sh("git show HEAD:in/f; git status --porcelain; git ls-files -t"), "2\nH in/f\nS out/f");
}

#[test]
fn a_forks_commits_can_be_the_parents_first() {
    let project = Project::unborn();
    project.fork("w").sh("echo 1 >f; git add f; git commit -qm first");
    project.snapfork("merge w --commit");
    assert_eq!(project.sh("git log --format=%s main; git status --porcelain"), "first");
}
