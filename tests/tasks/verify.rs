use serde_json::json;

use crate::{set_task, start_slow_check, support::Project, terminate};

#[test]
fn green_is_the_last_step_that_passed() {
    let project = Project::basic();
    project.snap();
    project.try_snapfork("show green").exits(1).says("none has passed");
    project.write("a", "good\n");
    let passed = project.json("verify -- grep -q good a");
    assert_eq!((&passed["id"], &passed["passed"]), (&json!(2), &json!(true)));
    project.write("a", "bad\n");
    project.try_snapfork("verify -- sh -c 'exit 7'").exits(1).says("Step 3 failed");

    let verdicts: Vec<_> = project.log().iter().map(|step| step["verified"].clone()).collect();
    assert_eq!(verdicts, [json!("failed"), json!("passed"), json!(null)]);
    project.snapfork("log").says("[verified]").says("[failed verification]");
    project.snapfork("restore green");
    assert_eq!(project.read("a"), "good\n");
}

#[test]
fn the_result_is_of_the_step_that_was_tested_and_not_of_what_the_check_wrote() {
    let project = Project::basic();
    project.snapfork("verify -- sh -c 'echo formatted > a'").says("the result is that of step 1");
    assert_eq!(project.snapfork("show green:a").stdout, "v1\n");
    project.snapfork("brief").says("no longer applies");
}

#[test]
fn the_check_runs_where_the_user_is_and_leaves_the_answer_alone() {
    let project = Project::with_files(&[("sub/here", "noise\n")]);
    let ran = project.at("sub").snapfork("--json verify -- cat here");
    assert_eq!(ran.json()["passed"], true);
    assert!(ran.stderr.contains("noise"));
}

#[test]
fn acceptance_commands_run_at_the_root_up_to_the_first_failure() {
    let project = Project::with_files(&[("sub/x", ""), ("top", "")]);
    let commands = ["test -e top", "exit 3", "touch \"$HOME/ran\""];
    project.write("../h.json", json!({"acceptance": {"commands": commands}}).to_string());
    project.snapfork("task set ../h.json");
    project.at("sub").try_snapfork("verify").exits(1).says("`exit 3` ended with");
    assert!(!project.home().join("ran").exists());
}

#[test]
fn nothing_is_recorded_without_a_check_that_ran() {
    let project = Project::basic();
    project.try_snapfork("verify").exits(1).says("no command to run");
    project.try_snapfork("verify -- ./missing").exits(1).says("cannot run");
    project.snapfork("verify --dry-run -- touch ran").says("Would run");
    assert!(!project.exists("ran"));
    assert!(project.log().iter().all(|step| step["verified"].is_null()));
}

#[test]
fn a_check_that_was_stopped_has_not_failed() {
    let project = Project::basic();
    assert!(terminate(start_slow_check(&project, "verify")).contains("interrupted"));
    assert_eq!(project.log()[0]["verified"], "interrupted");
}

#[test]
fn forks_shows_results() {
    let project = Project::basic();
    let fork = project.fork("one");
    set_task(&fork, &["a"], "test \"$SNAPFORK_FORK\" = one");
    fork.snapfork("verify");
    assert_eq!(project.json("forks")[0]["verified"], "passed");
    project.snapfork("forks").says("passed");
}
