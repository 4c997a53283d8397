//! Which step an undo takes, and what it keeps.

use crate::support::{Project, agent};

fn numbered() -> Project {
    Project::with_files(&[("f", "1\n2\n3\n4\n5\n6\n7\n8\n9\n"), (".gitignore", "*.state\n")])
}

fn step(project: &Project, script: &str) -> u64 {
    project.agent_runs(script);
    project.newest()
}

#[test]
fn one_step_comes_out_line_by_line() {
    let project = numbered();
    let first = step(&project, "sed -i s/1/one/ f; echo x >made");
    project.agent_runs("sed -i s/9/nine/ f");
    project.snapfork(&format!("undo {first}"));
    assert_eq!(project.read("f"), "1\n2\n3\n4\n5\n6\n7\n8\nnine\n");
    assert!(!project.exists("made"));
}

#[test]
fn a_conflict_changes_nothing_and_names_the_way_forward() {
    let project = numbered();
    let first = step(&project, "sed -i s/1/one/ f; git branch made");
    let second = step(&project, "sed -i s/one/uno/ f");
    project.agent_runs("echo 10 >>f");
    project.snapfork("undo");
    let before = project.state();
    project.try_snapfork(&format!("undo {first}")).exits(1).says(&format!("snapfork undo {second}"));
    project.assert_state(&before);
}

#[test]
fn later_git_work_that_depends_on_the_step_is_a_conflict() {
    let cases = [
        ("git commit -qm mine", "git commit -qam later", "branch main"),
        ("git branch new", "git checkout -q new", "branch new"),
        ("git checkout -qb new", "git branch -qD main", "branch main"),
        ("git branch -qD side", "git branch side/one", "branch side"),
        ("git add b", "echo x >b; git add b", "the staged b"),
    ];
    for (first, later, named) in cases {
        let project = Project::busy();
        let first = step(&project, first);
        project.agent_runs(later);
        let before = project.state();
        project.try_snapfork(&format!("undo {first}")).exits(1).says(named);
        project.assert_state(&before);
    }
}

#[test]
fn later_git_work_that_does_not_is_kept() {
    let project = Project::busy();
    let first = step(&project, "git branch -qD side; git stash drop -q; git rm -q --cached run.sh");
    project.agent_runs("echo v3 >a; git stash store -m second $(git stash create); git add untracked; git tag v2");
    project.snapfork(&format!("undo {first}"));
    assert_eq!(project.git("stash list --format=%gs"), "second\nOn main: first");
    assert_eq!(project.git("status --porcelain"), " M a\nMM b\nA  untracked");
    project.git("rev-parse side v2");
}

#[test]
fn repeating_it_walks_back_and_redo_walks_forward() {
    let project = Project::busy();
    let mut states = vec![project.state()];
    for damage in ["git commit -qam three", "rm -rf .git", "git init -q; git add .", "rm -r src"] {
        project.agent_runs(damage);
        states.push(project.state());
    }
    for state in states.iter().rev().skip(1) {
        project.snapfork("undo");
        project.assert_state(state);
    }
    project.try_snapfork("undo").exits(1).says("nothing to undo");
    for state in &states[1..] {
        project.snapfork("redo");
        project.assert_state(state);
    }
    project.try_snapfork("redo").exits(1).says("nothing to redo");
}

#[test]
fn a_session_comes_out_and_the_others_stay() {
    let project = numbered();
    let (one, two) = (project.session("aaa-1"), project.session("aab-2"));
    one.runs("sed -i s/1/one/ f; git branch mine");
    two.runs("sed -i s/5/five/ f; git branch theirs");
    project.sh("echo me >by-hand");
    one.runs("sed -i 's/one/uno/; s/9/nine/' f");
    let before = project.state();
    project.try_snapfork("undo --session aa").exits(1).says("more than one session");
    project.snapfork("undo --session aaa");
    assert_eq!(project.read("f"), "1\n2\n3\n4\nfive\n6\n7\n8\n9\n");
    assert_eq!(project.sh("cat by-hand; git branch --format='%(refname:short)'"), "me\nmain\ntheirs");
    project.snapfork("redo");
    project.assert_state(&before);
}

#[test]
fn a_sessions_shared_steps_are_listed_and_skipped() {
    let project = numbered();
    let (one, two) = (project.session("one"), project.session("two"));
    one.runs("echo x >alone");
    let (mine, theirs) = (agent::bash("make mine"), agent::bash("make theirs"));
    two.before(&theirs);
    one.before(&mine);
    project.sh("echo x >together");
    one.after(&mine);
    let shared = project.newest();
    two.after(&theirs);
    assert_eq!(project.json("undo --session one")["shared"], serde_json::json!([shared]));
    assert!(project.exists("together") && !project.exists("alone"));
    project.try_snapfork("undo --session one").exits(1).says("only shared steps");
    project.snapfork(&format!("undo {shared}"));
    assert!(!project.exists("together"));
}

#[test]
fn after_an_edit_from_outside_it_does_not_guess() {
    let project = numbered();
    let agents = step(&project, "rm f");
    project.write("mine", "by hand");
    let refusal = project.try_snapfork("undo").exits(1);
    refusal.says(&format!("snapfork undo {agents}")).says(&format!("snapfork undo {}", agents + 1));
    project.snapfork(&format!("undo {agents}"));
    assert!(project.exists("f") && project.exists("mine"));
}

#[test]
fn what_a_running_server_wrote_is_passed_over_and_kept() {
    let project = numbered();
    project.write("server.state", "1");
    project.agent_runs("rm f");
    project.write("server.state", "2");
    project.snapfork("undo").says("only changed ignored files");
    assert!(project.exists("f"));
    assert_eq!(project.read("server.state"), "2");
}

#[test]
fn with_no_agent_the_newest_change_is_taken() {
    let project = Project::busy();
    let before = project.state();
    project.snap();
    project.sh("git reset -q --hard HEAD~; git clean -qfdx");
    project.snapfork("undo --dry-run").says("Would undo");
    assert!(!project.exists(".env"));
    project.snapfork("undo");
    project.assert_whole(&before);
}

#[test]
fn the_agents_next_hook_says_what_changed() {
    let project = Project::busy();
    let session = project.session("one");
    session.runs("rm untracked; git branch -qD side");
    project.snapfork("undo");
    let reply = session.prompt("go on");
    assert!(["untracked", "branch side"].iter().all(|what| agent::context(&reply).contains(what)), "{reply}");
    assert!(!agent::context(&session.prompt("and on")).contains("untracked"));
}

#[test]
fn it_says_what_it_cannot_reverse() {
    let project = Project::busy();
    project.git("init -q --bare ../origin");
    project.agent_runs("git commit -qm three; git config user.name Other; git push -q origin main");
    project.snapfork("undo").says("pushed to a remote").says("configuration");
    assert_eq!(project.git("log -1 --format=%s; git log -1 --format=%s origin/main"), "two\nthree");
}

#[test]
fn deleted_hooks_come_back() {
    let project = Project::busy();
    project.sh("mkdir -p .git/hooks; echo 'echo hook ran' >.git/hooks/pre-commit; chmod +x .git/hooks/pre-commit");
    project.survives("rm -r .git/hooks");
    project.try_sh("git commit -qm next").exits(0).says("hook ran");
}

#[test]
fn a_lock_of_gits_stops_it_before_any_change() {
    for lock in ["index.lock", "refs/heads/main.lock"] {
        let project = Project::busy();
        let before = project.state();
        project.agent_runs(&format!("git reset -q --hard HEAD~; touch .git/{lock}"));
        let damaged = project.state();
        project.try_snapfork("undo").exits(1).says(lock);
        project.assert_state(&damaged);
        project.sh(&format!("rm .git/{lock}; snapfork undo"));
        project.assert_whole(&before);
    }
}
