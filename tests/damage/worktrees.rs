//! What belongs to another worktree is never touched.

use crate::support::Project;

fn with_worktree(project: Project) -> (Project, Project) {
    project.git("worktree add -q ../other side");
    let other = project.at(project.base.join("other"));
    other.sh("echo staged >b; git add b; echo dirty >a");
    (project, other)
}

#[test]
fn its_commits_and_stashes_during_the_step_stay() {
    let (project, other) = with_worktree(Project::busy());
    project.agent_runs("git reset -q --hard HEAD~; cd ../other; git commit -qm theirs; git stash push -qm theirs");
    project.snapfork("undo");
    assert_eq!(project.git("log -1 --format=%s"), "two");
    assert_eq!(
        other.git("log -1 --format=%s; git status --porcelain; git stash list -1 --format=%gs"),
        "theirs\nOn side: theirs"
    );
}

#[test]
fn its_commit_is_no_step_here() {
    let (project, other) = with_worktree(Project::busy());
    let step = project.snap();
    other.agent_runs("git commit -qam theirs; git tag theirs");
    assert_eq!(project.snap(), step);
}

#[test]
fn restore_leaves_its_branch() {
    let (project, other) = with_worktree(Project::busy());
    let step = project.snap();
    other.git("commit -qam theirs");
    project.agent_runs("git commit -qam mine");
    project.snapfork(&format!("restore {step} --git"));
    assert_eq!(project.git("log -1 --format=%s; git log -1 --format=%s side"), "two\ntheirs");
}

#[test]
fn a_branch_that_it_has_checked_out_since_stays() {
    let project = Project::busy();
    project.agent_runs("git branch -f side main; rm a");
    let step = project.newest();
    let (project, other) = with_worktree(project);
    project.snapfork(&format!("undo {step}")).says("checked out in another worktree");
    assert_eq!(other.git("log -1 --format=%s"), "two");
    assert!(project.exists("a"));
}

#[test]
fn damage_in_a_linked_worktree_is_undone_there() {
    for options in ["", "--ref-format=reftable"] {
        let Some((project, other)) = Project::busy_with(options).map(with_worktree) else { continue };
        let before = project.state();
        for damage in
            ["git commit -qa --amend -m other", "rm .git", "rm -rf ../app/.git/worktrees", "rm .git; git init -q"]
        {
            other.survives(damage);
        }
        project.assert_whole(&before);
    }
}

#[test]
fn worktrees_are_registered_again_with_their_repository() {
    let (project, other) = with_worktree(Project::busy());
    other.snap();
    project.git("worktree add -q --detach ../never-seen v1");
    let never_seen = project.at(project.base.join("never-seen"));
    let before = [other.state(), never_seen.state()];
    let pruned = "mv ../other ../away; git worktree prune; mv ../away ../other";
    for damage in ["rm -rf .git", "rm -rf .git; git init -q", "rm -rf .git/worktrees", pruned] {
        project.survives(damage);
        other.assert_whole(&before[0]);
        never_seen.assert_whole(&before[1]);
    }
}

#[test]
fn a_worktree_inside_the_project_keeps_its_files() {
    let project = Project::busy();
    project.git("worktree add -q inner side");
    project.agent_runs("rm a; echo theirs >inner/a");
    project.snapfork("undo");
    assert_eq!([project.read("a"), project.read("inner/a")], ["v2\n", "theirs\n"]);
}
