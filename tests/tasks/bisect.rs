use crate::{set_task, start_slow_check, support::Project, terminate};

/// A timeline in which step N has the Nth of `states` in the file `state`.
fn timeline(states: &str) -> Project {
    let project = Project::basic();
    for (at, state) in states.split(' ').enumerate() {
        project.write("state", format!("{state} {at}\n"));
        project.snap();
    }
    project
}

const CHECK: &str = "-- sh -c 'grep -q skip state && exit 125; grep -q ok state'";

fn leftovers(project: &Project) -> String {
    project.sh("git for-each-ref; git worktree list; git stash list; ls -A ..; snapfork --json forks")
}

#[test]
fn it_names_the_prompt_and_command_at_fault_and_touches_nothing() {
    let project = Project::basic();
    project.sh("mkdir node_modules; echo 'grep -q v1 a && test -e .env' > node_modules/check; echo x > .env");
    let session = project.session("s");
    session.prompt("add a file");
    session.runs("echo 1 > c");
    session.prompt("tidy up");
    for script in ["echo 2 > c", "echo broken > a", "echo 3 > c", "git add c; git commit -qm c"] {
        session.runs(script);
    }
    let stamps = || project.sh("ls -lRi --time-style=full-iso 2>/dev/null || ls -lRiT; git status --porcelain");
    let (before, log, others) = (stamps(), project.log(), leftovers(&project));

    project
        .snapfork("bisect -- sh node_modules/check")
        .says("Step 4 is the first that fails: Bash: echo broken > a")
        .says("Prompt: tidy up");
    assert_eq!((stamps(), project.log(), leftovers(&project)), (before, log, others));
    project.fsck();
}

#[test]
fn json_is_the_step_as_log_has_it() {
    let project = timeline("ok ok bad");
    project.try_snapfork("verify -- false").exits(1);
    project.write("later", "not yet in a step");
    set_task(&project, &["*"], "echo noise; grep -q ok state");
    assert_eq!(project.json("bisect"), project.log()[1]);
}

#[test]
fn it_finds_the_break_wherever_it_is() {
    for first_bad in 2..=6 {
        let states: Vec<_> = (1..=6).map(|step| if step < first_bad { "ok" } else { "bad" }).collect();
        assert_eq!(timeline(&states.join(" ")).json(&format!("bisect {CHECK}"))["id"], first_bad);
    }
}

#[test]
fn old_steps_that_fail_for_want_of_the_test_do_not_hide_the_break() {
    let project = timeline("none none none ok bad bad bad bad bad bad");
    assert_eq!(project.json(&format!("bisect {CHECK}"))["id"], 5);
}

#[test]
fn steps_that_cannot_be_tested_are_named() {
    timeline("ok ok skip skip bad bad")
        .snapfork(&format!("bisect {CHECK}"))
        .says("Step 5 is the first")
        .says("steps 3, 4 could not be tested");
}

#[test]
fn with_nothing_to_find_it_fails_and_tidies_up() {
    let project = timeline("bad ok bad");
    let others = leftovers(&project);
    project.try_snapfork("bisect -- true").exits(1).says("passes on the latest step");
    project.try_snapfork("bisect -- false").exits(1).says("fails on every step");
    project.try_snapfork("bisect -- ./missing").exits(1).says("cannot run");
    project.snapfork("bisect --good 2 --dry-run -- false").says("Would search 2 steps");
    assert_eq!(leftovers(&project), others);
}

#[test]
fn what_one_trial_writes_does_not_reach_the_next() {
    let project = timeline("ok ok ok bad bad");
    let check = "-- sh -c 'test ! -e out.db && test ! -e out || exit 125; touch out.db out; grep -q ok state'";
    assert_eq!(project.json(&format!("bisect {check}"))["id"], 4);
    assert!(!project.exists("out"));
}

#[test]
fn python_is_not_left_the_bytecode_of_another_step() {
    let project = Project::basic();
    for value in [1, 1, 2, 2] {
        project.sh(&format!("echo x={value} > m.py; echo . >> a"));
        project.snap();
    }
    // Python's own rule, for sources of one size that are written within a second.
    let check =
        "-- sh -c 'mkdir -p __pycache__; test -e __pycache__/m || cp m.py __pycache__/m; grep -q 1 __pycache__/m'";
    assert_eq!(project.json(&format!("bisect {check}"))["id"], 3);
}

#[test]
fn stopping_it_blames_no_step_and_leaves_nothing() {
    let project = timeline("ok bad");
    let others = leftovers(&project);
    let said = terminate(start_slow_check(&project, "bisect"));
    assert!(said.contains("interrupted") && !said.contains("fails"), "{said}");
    assert_eq!(leftovers(&project), others);
}

#[test]
fn the_scratch_fork_of_a_killed_search_is_swept_away() {
    let project = timeline("ok bad");
    let others = leftovers(&project);
    let mut child = start_slow_check(&project, "bisect");
    child.kill().and_then(|()| child.wait()).unwrap();
    std::fs::remove_file(project.home().join("started")).unwrap();
    project.snapfork(&format!("bisect {CHECK}"));
    assert_eq!(leftovers(&project), others);
}

#[test]
fn it_works_in_a_fork_and_in_a_plain_folder() {
    for project in [Project::basic().fork("work"), Project::folder()] {
        let steps = ["ok", "ok too", "bad", "bad too"].map(|state| {
            project.write("state", state);
            project.snap()
        });
        assert_eq!(project.json(&format!("bisect {CHECK}"))["id"], steps[2]);
    }
}
