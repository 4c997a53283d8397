//! A deleted project comes back whole.

use crate::support::{Project, agent};

const SUBMODULE: &str = "git init -q ../lib; git -C ../lib commit -q --allow-empty -m one
    git submodule -q add ../lib sub; git commit -qm sub
    cd sub; echo 1 >f; git add f; git commit -qm unpushed; echo dirty >f";

#[test]
fn with_its_history_configuration_and_other_repositories() {
    let project = Project::busy();
    project.sh(SUBMODULE);
    project.sh("git init -q data/x; git -C data/x commit -q --allow-empty -m nested
         mkdir -p .git/hooks .git/info; echo 'echo hook ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit
         echo untracked >.git/info/exclude");
    let before = project.state();
    project.agent_runs("rm -rf \"$PWD\"");

    assert_eq!(project.json("recover")[0]["lost"], true);
    project.snapfork("recover app --dry-run").says("Would recover");
    assert!(!project.root.exists());
    project.snapfork("recover app").says("Recovered");
    project.assert_whole(&before);
    assert_eq!(project.json("recover")[0]["lost"], false);
    assert_eq!(project.git("config remote.origin.url"), "../origin");
    project.try_sh("git commit -qam next").exits(0).says("hook ran");
    project.survives("git reset -q --hard HEAD~");
}

#[test]
fn with_its_forks_registered_again() {
    let project = Project::busy();
    project.sh(SUBMODULE);
    let fork = project.fork("one");
    fork.agent_runs("git commit -qam forked; echo more >a; git add a; git -C sub commit -qam deeper");
    let before = [project.state(), fork.state()];
    project.sh("rm -rf \"$PWD\"");
    fork.try_snapfork(&format!("recover {}", fork.root.display())).exits(1).says("rebuilds it, with its worktrees");

    project.snapfork("recover app");
    project.assert_whole(&before[0]);
    fork.assert_whole(&before[1]);
    assert_eq!(project.json("forks")[0]["name"], "one");
    fork.survives("git reset -q --hard HEAD~");
}

#[test]
fn a_deleted_fork() {
    let project = Project::busy();
    let fork = project.fork("one");
    fork.agent_runs("git commit -qam forked; echo more >a; git add a");
    let before = fork.state();
    for cleanup in ["", "git worktree prune; git branch -qD snapfork/one; git gc -q --prune=now"] {
        project.sh(&format!("rm -rf ../app.forks; {cleanup}"));
        project.snapfork("recover ../app.forks/one");
        fork.assert_whole(&before);
    }
}

#[test]
fn a_project_deleted_together_with_its_fork() {
    let project = Project::busy();
    let fork = project.fork("one");
    fork.agent_runs("git commit -qam forked; echo more >a");
    let before = fork.state();
    project.sh("rm -rf ../app.forks ../app");
    project.snapfork("recover app");
    project.snapfork("recover ../app.forks/one");
    fork.assert_whole(&before);
}

#[test]
fn work_that_went_on_without_a_repository_comes_back_too() {
    let project = Project::busy();
    project.agent_runs("rm -rf .git");
    project.agent_runs("echo later >a; echo new >src/deep/g");
    project.sh("rm -rf \"$PWD\"");
    project.snapfork("recover app");
    assert_eq!(project.sh("cat a src/deep/g; git log -1 --format=%s"), "later\nnew\ntwo");
}

#[test]
fn no_file_that_exists_is_overwritten() {
    let project = Project::busy();
    project.snap();
    project.sh("rm -rf ../app; mkdir ../app; echo new >../app/a; echo file >../app/src");
    project.snapfork("recover .");
    assert_eq!([project.read("a"), project.read("src"), project.read(".env")], ["new\n", "file\n", "KEY=1\n"]);
    project.fsck();
}

#[test]
fn a_project_that_was_cloned_afresh_gets_its_lost_work_back_by_undo() {
    let project = Project::busy();
    project.git("clone -q . ../origin -b side");
    project.survives("cd ..; rm -rf app; git clone -q origin app");
}

#[test]
fn undo_in_a_deleted_project_recovers_it() {
    let project = Project::busy();
    let before = project.state();
    project.session("s").before(&agent::bash("rm -rf ../app"));
    project.sh("rm -rf \"$PWD\"");
    project.snapfork("-C app undo");
    project.assert_whole(&before);
}

#[test]
fn what_is_there_or_unknown_is_refused() {
    let project = Project::basic();
    project.snap();
    project.try_snapfork("recover .").exits(1).says("is still there");
    project.try_snapfork("recover ../never").exits(1).says("no snapshots");
    assert!(!project.exists("../never"));
}
