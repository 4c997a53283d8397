//! `restore --git` takes the repository back to a chosen step.

use crate::{state::PRUNE, support::Project};

#[test]
fn across_several_steps_and_a_gc() {
    let project = Project::busy();
    let (before, step) = (project.state(), project.snap());
    for damage in ["git reset -q --hard HEAD~", "git branch -qD side; git tag -d v1", "git stash clear", PRUNE] {
        project.agent_runs(damage);
    }
    project.agent_runs("git clean -qfdx");
    let damaged = project.state();
    project.snapfork(&format!("restore {step} --git --dry-run")).says("branch side");
    project.assert_state(&damaged);
    project.snapfork(&format!("restore {step} --git"));
    project.assert_whole(&before);
    project.snapfork("undo");
    project.assert_whole(&damaged);
}

#[test]
fn into_a_merge_that_can_then_be_finished() {
    let project = Project::basic();
    project.sh("git checkout -qb side; echo side >a; git commit -qam side; git checkout -q main; echo main >a");
    project.agent_runs("git commit -qam main; ! git merge side");
    let (merging, step) = (project.state(), project.newest());
    project.agent_runs(&format!("git merge --abort; git branch -qD side; {PRUNE}"));
    project.snapfork(&format!("restore {step} --git"));
    project.assert_whole(&merging);
    project.sh("git checkout -q --theirs a; git commit -qa --no-edit");
    assert_eq!(project.git("log -1 --format=%s HEAD^2"), "side");
}

#[test]
fn no_ref_or_stash_made_since_is_deleted() {
    let project = Project::busy();
    let step = project.snap();
    project.agent_runs(
        "git stash push -qm second; git checkout -qb later; git commit -q --allow-empty -m later; git tag v2",
    );
    project.snapfork(&format!("restore {step} --git"));
    assert_eq!(project.git("branch --show-current"), "main");
    assert_eq!(
        project.git("log -1 --format=%s later; git tag; git stash list --format=%gs"),
        "later\nv1\nv2\nOn main: second\nOn main: first"
    );
}

#[test]
fn without_the_option_git_is_left_alone() {
    let project = Project::busy();
    let step = project.snap();
    project.agent_runs("git reset -q --hard HEAD~");
    let git = || project.git("rev-parse HEAD; git ls-files -s");
    let before = git();
    project.snapfork(&format!("restore {step}"));
    assert_eq!((git(), project.read("a")), (before, "v2\n".into()));
}

#[test]
fn a_lost_repository_is_rebuilt() {
    let project = Project::busy();
    let (before, step) = (project.state(), project.snap());
    project.agent_runs("rm -rf .git");
    project.agent_runs("echo later >a");
    project.snapfork(&format!("restore {step}")).says("--git");
    project.snapfork(&format!("restore {step} --git"));
    project.assert_whole(&before);
}

#[test]
fn a_branch_of_the_repository_made_in_its_place_is_kept() {
    let project = Project::busy();
    let step = project.snap();
    project.agent_runs(
        "rm -rf .git; git init -q -b anew; git add .; git commit -qm anew; echo x >a; git stash push -qm new",
    );
    project.snapfork(&format!("restore {step} --git"));
    assert_eq!(project.git("log --format=%s; git log --format=%s anew"), "two\none\nanew");
    assert_eq!(project.git("stash list --format=%gs"), "On anew: new\nOn main: first");
    project.fsck();
}
