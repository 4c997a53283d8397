//! Long tasks: export, verify, bisect, handoffs, the brief, guards and alerts.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod bisect;
mod brief;
mod export;
mod guards;
mod handoff;
mod verify;

use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use support::{BINARY, Project, agent::tool, eventually};

/// Sets a handoff from a file outside the project.
#[track_caller]
fn set_task(project: &Project, allowed: &[&str], command: &str) {
    let handoff = json!({"symptom": "it is broken", "allowed_files": allowed, "acceptance": {"commands": [command]}});
    project.write(project.base.join("handoff.json"), handoff.to_string());
    project.snapfork(&format!("task set {}/handoff.json", project.base.display()));
}

fn write_call(project: &Project, path: &str, content: &str) -> Value {
    tool("Write", json!({"file_path": project.path(path), "content": content}))
}

/// Starts `snapfork COMMAND -- CHECK` with a check that waits, and that fails politely on a signal as
/// test runners do. Returns once the check runs.
fn start_slow_check(project: &Project, command: &str) -> Child {
    let check = r#"trap 'exit 2' TERM; touch "$HOME/started"; while [ -e "$HOME/started" ]; do sleep 0.05; done"#;
    let mut snapfork = project.command(BINARY);
    snapfork.args([command, "--", "sh", "-c", check]).stdout(Stdio::piped()).stderr(Stdio::piped());
    let child = snapfork.spawn().unwrap();
    eventually("the check runs", || project.home().join("started").exists());
    child
}

/// Ends it as a supervisor would, and returns all that it said.
fn terminate(child: Child) -> String {
    kill_process(Pid::from_child(&child), Signal::TERM).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[test]
fn without_a_terminal_browse_says_so() {
    let project = Project::basic();
    project.snap();
    let ran = project.try_snapfork("browse").exits(1).says("needs a terminal").says("snapfork log");
    assert_eq!(ran.stdout, "");
    project.try_snapfork("restore").exits(2).says("<REV>");
}
