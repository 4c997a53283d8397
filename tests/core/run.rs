//! `run`: a command between two snapshots.

use std::{os::unix::process::ExitStatusExt, process::Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::{
    helpers::column,
    support::{BINARY, Project, Ran, agent::bash, eventually},
};

#[test]
fn earlier_changes_and_the_commands_own_are_separate_steps() {
    let project = Project::basic();
    project.sh("snapfork snap; echo k >.env; echo u >u");
    let ran = project.snapfork("run -- git clean -fdxq").says("Step 3 changed 2 files. `snapfork undo 3` reverses it.");
    assert_eq!(ran.stdout, "");
    let log = project.json("log");
    assert_eq!((column(&log, "kind"), column(&log, "label")[0]), (vec!["run", "outside", "snap"], "git clean -fdxq"));
    project.snapfork("undo 3");
    assert_eq!(project.sh("cat .env u"), "k\nu");
}

#[test]
fn streams_directory_and_status_are_the_commands() {
    let project = Project::basic();
    project.write("d/f", "");
    let args = ["-C", "d", "run", "sh", "-c", "cat; ls; echo v2 >../a; exit 7"];
    assert_eq!(Ran::of(project.command(BINARY).args(args), b"input\n").exits(7).stdout, "input\nf\n");
    assert_eq!(project.log()[0]["outcome"], "failed");
    project.try_snapfork("run -- no-such-program").exits(127).says("cannot run");
    project.try_snapfork("run -- ./a").exits(126);
    project.try_snapfork("run -- sh -c 'kill -9 $$'").exits(137);
    assert_eq!(project.snapfork("run echo --json --dry-run -C x").stdout, "--json --dry-run -C x\n");
}

#[test]
fn with_json_the_commands_output_goes_to_standard_error() {
    let ran = Project::basic().try_snapfork("--json run -- sh -c 'echo noise; rm a; exit 3'").exits(3).says("noise");
    assert_eq!(ran.json(), json!({"before": 1, "id": 2, "changed": true, "status": 3}));
}

#[test]
fn a_signal_reaches_the_command_and_what_it_did_is_saved() {
    let project = Project::basic();
    for (script, ending) in [("exec sleep 60", (None, Some(15))), ("while :; do sleep 0.05; done", (Some(5), None))] {
        project.sh("rm -f ready");
        let script = format!("trap 'exit 5' TERM; touch ready; {script}");
        let mut run = project.command(BINARY).args(["run", "sh", "-c", &script]).stderr(Stdio::null()).spawn().unwrap();
        eventually("the command runs", || project.exists("ready"));
        if ending.0.is_none() {
            // The shell must have given way to `sleep`, which has no trap.
            eventually("it sleeps", || {
                project.sh(&format!("ps -A -o ppid= -o comm= | grep '^ *{} ' || true", run.id())).contains("sleep")
            });
        }
        kill_process(Pid::from_child(&run), Signal::TERM).unwrap();
        let status = run.wait().unwrap();
        assert_eq!((status.code(), status.signal()), ending);
        assert_eq!((&project.log()[0]["kind"], &project.log()[0]["added"]), (&json!("run"), &json!(1)));
    }
}

#[test]
fn the_command_may_use_snapfork_and_break_the_settings() {
    let project = Project::basic();
    project.snapfork("run -- sh -c 'echo v2 >a; snapfork snap -m half; echo [ >.snapfork.toml; rm b'");
    project.sh("rm .snapfork.toml");
    assert_eq!(column(&project.json("log"), "kind"), ["run", "snap", "outside"]);
}

#[test]
fn inside_an_agents_call_it_belongs_to_that_call_and_is_not_shared() {
    let project = Project::basic();
    let (session, call) = (project.session("s"), bash("snapfork run -- rm a; rm b"));
    session.before(&call);
    project.with_env("CLAUDE_CODE_SESSION_ID", "s").sh("snapfork run -- rm a; rm b");
    session.after(&call);
    let log = project.log();
    for (step, kind) in log.iter().zip(["tool", "run"]) {
        assert_eq!([&step["kind"], &step["session"], &step["shared"]], [&json!(kind), &json!("s"), &json!(false)]);
    }
}

#[test]
fn the_command_does_not_run_if_the_first_snapshot_fails() {
    let project = Project::basic();
    project.with_env("SNAPFORK_HOME", project.path("a/store")).try_snapfork("run -- rm b").exits(1);
    assert!(project.exists("b"));
}
