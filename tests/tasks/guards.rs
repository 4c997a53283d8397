use serde_json::{Value, json};

use crate::{
    support::{
        Project,
        agent::{bash, denial, tool},
    },
    write_call,
};

fn denied(project: &Project, call: &Value) -> Option<String> {
    denial(&project.session("s").before(call)).map(str::to_owned)
}

#[test]
fn the_size_of_an_edit_is_limited_only_when_the_user_asks() {
    let project = Project::basic();
    let edit = |project: &Project, text: String| denied(project, &write_call(project, "a", &text));
    assert_eq!(edit(&project, "x".repeat(100_000)), None);

    project.configure("[guards]\nmax_edit_bytes = true");
    assert_eq!(edit(&project, "x".repeat(4000)), None);
    let why = edit(&project, "é".repeat(2000) + "\n").unwrap();
    for part in ["4001 bytes", "4000", "max_edit_bytes", "config.toml", "SNAPFORK_MAX_EDIT_BYTES=0"] {
        assert!(why.contains(part), "{why}");
    }
    let parts = json!({"file_path": project.path("a"), "edits": vec![json!({"new_string": "x".repeat(2500)}); 2]});
    assert!(denied(&project, &tool("MultiEdit", parts)).is_some());
    assert_eq!(edit(&project.with_env("SNAPFORK_MAX_EDIT_BYTES", "0"), "x".repeat(5000)), None);

    project.write(".snapfork.toml", "[guards]\nmax_edit_bytes = false");
    assert!(edit(&project, "x".repeat(5000)).is_some(), "a project cannot lift the user's guard");
}

#[test]
fn calls_are_counted_across_the_machine_for_a_day() {
    let project = Project::basic();
    project.configure("[guards]\nmax_calls_per_day = 3");
    project.sh("git init -q ../second");
    let second = project.at("../second");
    assert_eq!(denied(&project, &bash("make")), None);
    assert_eq!(denied(&second, &bash("make")), None);
    assert_eq!(denied(&project, &tool("Read", json!({}))), None);
    let why = denied(&second, &bash("make")).unwrap();
    for part in ["3 tool calls", "24 hours", "max_calls_per_day", "SNAPFORK_MAX_CALLS_PER_DAY=0"] {
        assert!(why.contains(part), "{why}");
    }
    assert_eq!(denied(&project.with_env("SNAPFORK_MAX_CALLS_PER_DAY", "0"), &bash("make")), None);

    let after = |hours: i64| project.with_env("SNAPFORK_CLOCK_OFFSET", (hours * 3600).to_string());
    assert!(denied(&after(23), &bash("make")).is_some());
    assert_eq!(denied(&after(25), &bash("make")), None);
}

#[test]
fn sessions_that_race_cannot_pass_the_ceiling() {
    let project = Project::basic();
    project.configure("[guards]\nmax_calls_per_day = 7");
    let allowed = std::thread::scope(|scope| {
        let calls: Vec<_> = (0..16).map(|_| scope.spawn(|| denied(&project, &tool("Read", json!({}))))).collect();
        calls.into_iter().map(|call| call.join().unwrap()).filter(Option::is_none).count()
    });
    assert_eq!(allowed, 7);
}
