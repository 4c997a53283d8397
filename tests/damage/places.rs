//! Plain folders, projects that are moved or copied, and a vault on another file system.

use crate::{state::PRUNE, support::Project};

#[test]
fn a_plain_folder() {
    let folder = Project::folder();
    folder.sh("mkdir -p notes/old; echo text >notes/a; echo key >id_rsa; chmod 600 id_rsa; snapfork snap");
    folder.survives("rm -rf ./*");
    folder.survives("git init -q; git add .; git commit -qm first");
    assert!(!folder.exists(".git"));
}

#[test]
fn a_folder_of_repositories() {
    let folder = Project::folder();
    folder.sh(
        "for name in api web; do git init -q $name; (cd $name; echo 1 >f; git add f; git commit -qm one; echo 2 >f) done
         echo plan >todo; snapfork snap",
    );
    folder.survives("rm -rf api web todo");
    folder.survives(&format!("cd api; git commit -qa --amend -m other; {PRUNE}"));
    let before = folder.state();
    folder.at("web").agent_runs("rm -rf .git f");
    folder.at("web").snapfork("undo");
    folder.assert_whole(&before);
    folder.sh("rm -rf \"$PWD\"");
    folder.snapfork("recover app");
    folder.assert_whole(&before);
}

#[test]
fn a_repository_that_lost_its_git_is_not_taken_for_the_one_around_it() {
    let outer = Project::basic();
    outer.sh("git init -q inner; cd inner; echo 1 >f; git add f; git commit -qm one; snapfork snap");
    outer.at("inner").survives("rm -rf .git");
}

#[test]
fn a_moved_project_keeps_its_timeline() {
    let project = Project::busy();
    let before = project.state();
    project.agent_runs("git reset -q --hard HEAD~; git clean -qfdx");
    project.sh("mv ../app ../moved");
    let moved = project.at(project.base.join("moved"));
    moved.snapfork("undo");
    moved.assert_whole(&before);
    moved.survives("rm -rf .git");

    project.sh("git init -q app");
    project.snap();
    assert_eq!(project.log().len(), 1, "a new project in the old place starts its own");
}

#[test]
fn a_project_moved_by_copying_keeps_its_timeline() {
    let project = Project::busy();
    let before = project.state();
    project.agent_runs("git reset -q --hard HEAD~");
    project.sh("cp -a ../app ../moved; rm -rf ../app");
    let moved = project.at(project.base.join("moved"));
    moved.snapfork("undo");
    moved.assert_whole(&before);
}

#[test]
fn a_project_moved_by_copying_can_be_restored_to_before_the_move() {
    let project = Project::busy();
    let (before, step) = (project.state(), project.snap());
    project.sh("cp -a ../app ../moved; rm -rf ../app");
    let moved = project.at(project.base.join("moved"));
    moved.sh("git config my.setting kept; git commit -qam later");
    moved.snapfork(&format!("restore {step} --git"));
    moved.assert_whole(&before);
    assert_eq!(moved.git("config my.setting"), "kept");
}

#[test]
fn a_copy_starts_its_own_timeline() {
    let project = Project::busy();
    project.agent_runs("rm a");
    project.sh("cp -a ../app ../copy");
    let copy = project.at(project.base.join("copy"));
    copy.survives("rm -rf .git b");
    assert_eq!((project.log().len(), copy.log().len()), (2, 3));
    project.snapfork("undo");
    assert!(project.exists("a") && !copy.exists("a"));
}

#[test]
fn a_vault_on_another_file_system() {
    let project = Project::busy();
    let Some(other) = project.other_file_system() else { return };
    let project = project.with_env("SNAPFORK_HOME", other.path().join("store"));
    project.git("gc -q");
    project.survives(&format!("git reset -q --hard HEAD~; git stash clear; {PRUNE}"));
    project.survives("rm -rf .git; git init -q");
    let before = project.state();
    project.sh("rm -rf \"$PWD\"");
    project.snapfork("recover app");
    project.assert_whole(&before);
}
