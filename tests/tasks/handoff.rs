use serde_json::json;

use crate::{
    set_task,
    support::{
        Project,
        agent::{context, denial, tool},
    },
    write_call,
};

const HANDOFF: &str = r#"{
  "symptom": "a is stale",
  "evidence": ["it says v1"],
  "allowed_files": ["a", "tests/**"],
  "acceptance": {"commands": ["grep -q v2 a"]},
  "risks": ["b reads it"]
}
"#;

fn is_denied(project: &Project, path: &str) -> bool {
    denial(&project.session("s").before(&write_call(project, path, "x"))).is_some()
}

#[test]
fn a_goal_belongs_to_its_worktree_until_it_is_cleared() {
    let project = Project::basic();
    project.snapfork("task set --goal 'ship it' --dry-run");
    assert!(project.json("task show").is_null());
    project.snapfork("task set --goal 'ship it'");
    project.snapfork("task show").says("Goal: ship it");
    assert!(project.fork("other").json("task show").is_null());
    project.snapfork("task clear");
    assert!(project.json("task show").is_null());
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn a_handoff_that_cannot_work_is_refused_with_the_reason() {
    let project = Project::basic();
    let stop = r#""acceptance": {"commands": ["true"]}"#;
    let cases = [
        (r#"{"symptom": "x"}"#.to_owned(), "acceptance.commands"),
        (r#"{"acceptance": {"commands": []}}"#.into(), "acceptance.commands"),
        (r#"{"acceptance": {"commands": [" "]}}"#.into(), "acceptance.commands"),
        (r#"{"acceptance": {"commands": "true"}}"#.into(), "acceptance.commands"),
        (format!(r#"{{"allowed_files": "a", {stop}}}"#), "allowed_files"),
        (format!(r#"{{"allowedFiles": ["a"], {stop}}}"#), "should be `allowed_files`"),
        (format!(r#"{{"allowed_files": ["../x"], {stop}}}"#), "../x"),
        ("[]".into(), "JSON object"),
        (String::new(), "JSON object"),
        ("{\n\"symptom\": ".into(), "line 2"),
    ];
    for (text, reason) in cases {
        project.write("../h.json", text);
        project.try_snapfork("task set ../h.json").exits(1).says(reason);
        project.try_snapfork("fork --handoff ../h.json").exits(1).says(reason);
    }
    assert!(project.json("task show").is_null());
    assert_eq!(project.git("worktree list | wc -l").trim(), "1");
}

#[test]
fn files_saved_on_windows_mean_the_same() {
    let project = Project::basic();
    let windows = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    project.write("../h.json", HANDOFF);
    let plain = project.snapfork("task set ../h.json").stdout;
    project.write("../h.json", windows(HANDOFF));
    assert_eq!(project.snapfork("task set ../h.json").stdout, plain);
    assert_eq!(project.sh("snapfork task set - < ../h.json"), plain.trim_end());

    project.configure(&windows("[guards]\nmax_edit_bytes = 3\n"));
    assert!(denial(&project.session("s").before(&write_call(&project, "a", "four"))).is_some());
}

#[test]
fn a_later_edit_of_the_file_changes_nothing() {
    let project = Project::basic();
    project.write("handoff.json", HANDOFF);
    project.snapfork("task set handoff.json");
    project.write("handoff.json", r#"{"allowed_files": ["*"], "acceptance": {"commands": ["true"]}}"#);
    assert!(is_denied(&project, "b"));
    project.try_snapfork("verify").exits(1);
    project.write("a", "v2\n");
    project.snapfork("verify");
}

#[test]
fn editing_tools_are_denied_outside_the_allowed_files() {
    let project = Project::basic();
    project.sh("mkdir tests; ln -s ../b tests/link");
    set_task(&project, &["a", "./docs/", "tests/**", "src/*.py", "app/[id]/**", "!tests/golden"], "true");
    for path in ["a", "docs/x/y.md", "tests/new/deep.rs", "src/m.py", "app/[id]/page.tsx"] {
        assert!(!is_denied(&project, path), "{path}");
    }
    for path in
        ["b", "sub/a", "ab", "src/x/m.py", "tests/../b", "tests/link", "tests/golden", "../elsewhere", ".git/config"]
    {
        assert!(is_denied(&project, path), "{path}");
    }
    let reply = project.session("s").before(&tool("Edit", json!({"file_path": "b", "new_string": "x"})));
    assert!(denial(&reply).unwrap().contains("b is outside the task's allowed_files"));

    let from_elsewhere = project.at("../home").session("t").before(&write_call(&project, "b", "x"));
    assert!(denial(&from_elsewhere).is_some());
    project.snapfork("task clear");
    assert!(!is_denied(&project, "b"));
}

#[test]
fn an_empty_list_only_reads_and_no_list_allows_everything() {
    let project = Project::basic();
    set_task(&project, &[], "true");
    assert!(is_denied(&project, "a"));
    assert_eq!(denial(&project.session("s").before(&tool("Read", json!({"file_path": project.path("a")})))), None);
    project.sh(r#"echo '{"acceptance": {"commands": ["true"]}}' | snapfork task set -"#);
    assert!(!is_denied(&project, "a"));
}

#[test]
fn shell_changes_outside_are_reported_and_fail_verification_until_they_are_reversed() {
    let project = Project::basic();
    project.sh("echo 'earlier work' > b; echo KEY=1 > .env");
    set_task(&project, &["a"], "true");
    assert_eq!(context(&project.agent_runs("echo v2 > a; touch test.db; git add b")), "");
    project.snapfork("verify");

    let reply =
        project.agent_runs("rm b; mkdir new; echo x > new/c; echo KEY=2 > .env; git add -A; git commit -qm hide");
    assert!(context(&reply).contains(".env, b, new/c"), "{reply}");
    project.snapfork("task set --goal 'a new goal keeps the handoff'");
    assert_eq!(project.try_snapfork("--json verify").exits(1).json()["outside"], json!([".env", "b", "new/c"]));
    project.try_snapfork("verify -- true").exits(1).says("new/c");
    project.snapfork("undo");
    project.snapfork("verify");
}

#[test]
fn what_the_acceptance_commands_create_is_not_held_against_the_task() {
    let project = Project::basic();
    set_task(&project, &["a"], "echo run >> report.xml");
    project.snapfork("verify");
    project.snapfork("verify");
    project.snapfork("verify -- touch smuggled");
    assert_eq!(project.try_snapfork("--json verify").exits(1).json()["outside"], json!(["smuggled"]));
}

#[test]
fn a_fork_with_a_handoff_is_verified_before_it_is_merged() {
    let project = Project::basic();
    project.write("../h.json", HANDOFF);
    let forked = project.snapfork("fork fix --handoff ../h.json").says("fails, as it should");
    let fork = project.at(forked.stdout.trim_end());
    assert!(is_denied(&fork, "b") && !is_denied(&project, "b"));

    project.try_snapfork("merge fix").exits(1).says("grep -q v2 a");
    fork.sh("echo v2 > a; echo v2 > b");
    project.try_snapfork("merge fix").exits(1).says("allowed_files changed: b");
    assert_eq!(project.read("a"), "v1\n");
    fork.write("b", "v1\n");
    project.write("c", "the parent's newer work");
    project.snapfork("sync fix");
    project.snapfork("merge fix");
    assert_eq!(project.read("a"), "v2\n");

    project.snapfork("fork again --handoff ../h.json -- snapfork task show").says("already pass").says("a is stale");
}

#[test]
fn the_task_is_still_judged_after_old_steps_are_thinned() {
    let project = Project::basic();
    project.configure("[retention]\nevery_step = \"0s\"\nprompts = \"0s\"\n");
    set_task(&project, &["a"], "true");
    for script in ["echo 2 > b", "echo 2 > a", "echo 3 > a"] {
        project.agent_runs(script);
    }
    project.snapfork("gc");
    assert_eq!(project.try_snapfork("--json verify").exits(1).json()["outside"], json!(["b"]));
}
