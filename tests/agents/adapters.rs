//! Each client's payloads become steps, and the replies are in its language.

use serde_json::{Value, json};

use crate::support::{
    BINARY, Project, Ran,
    agent::{context, denial, fixture},
};

/// A fixture as it would be sent in this project, with `command` for its shell command.
fn payload(project: &Project, name: &str, command: &str) -> Value {
    let text = fixture(name).to_string().replace("/home/dev/app", project.root.to_str().unwrap());
    let text = ["echo hi > b.txt", "exit 3"].iter().fold(text, |text, old| text.replace(old, command));
    serde_json::from_str(&text).unwrap()
}

#[track_caller]
fn send(project: &Project, hook: &str, input: impl ToString) -> Value {
    let ran = Ran::of(project.command(BINARY).args(["hook", hook]), input.to_string().as_bytes()).exits(0);
    assert!(!ran.stderr.contains("not protected"), "{}", ran.stderr);
    if ran.stdout.is_empty() { Value::Null } else { ran.json() }
}

fn labels(project: &Project) -> Vec<Value> {
    project.log().iter().filter(|step| step["kind"] == "tool").map(|step| step["label"].clone()).collect()
}

/// Each hook's name, and the fixtures before and after a shell call.
const SHELL_CALLS: [[&str; 3]; 4] = [
    ["codex", "codex/PreToolUse.Bash", "codex/PostToolUse.Bash"],
    ["gemini", "gemini-cli/BeforeTool.run_shell_command", "gemini-cli/AfterTool.run_shell_command"],
    ["opencode", "opencode/tool.execute.before", "opencode/tool.execute.after"],
    ["cursor", "cursor/preToolUse", "cursor/postToolUse"],
];

#[test]
fn a_shell_call_is_a_step_that_can_be_undone_and_the_model_hears_of_it() {
    for [hook, before, after] in SHELL_CALLS {
        let project = Project::basic();
        let runs = |command| {
            let first = send(&project, hook, payload(&project, before, command));
            project.sh(command);
            (first, send(&project, hook, payload(&project, after, command)))
        };
        project.write(".env", "KEY=1");
        runs("rm a .env");
        let step = &project.log()[0];
        assert!(step["label"].as_str().unwrap().ends_with(": rm a .env"), "{step}");
        assert!(step["session"].is_string() && step["deleted"] == 2 && step["shared"] == false, "{step}");
        project.snapfork("undo");
        assert_eq!(project.sh("cat a .env"), "v1\nKEY=1");

        let (first, second) = runs("ls");
        // These two drop what is said before a call.
        let reply = if matches!(hook, "gemini" | "cursor") { second } else { first };
        assert!(reply.to_string().contains(".env"), "{hook}: {reply}");
    }
}

#[test]
fn every_captured_payload_is_understood() {
    for (hook, dir) in [("codex", "codex"), ("gemini", "gemini-cli"), ("opencode", "opencode"), ("cursor", "cursor")] {
        let project = Project::basic().with_env("SNAPFORK_ISOLATE", "0");
        for file in std::fs::read_dir(format!("{}/fixtures/payloads/{dir}", env!("CARGO_MANIFEST_DIR"))).unwrap() {
            let name = format!("{dir}/{}", file.unwrap().path().file_stem().unwrap().display());
            if !name.ends_with("worktree-flag") {
                send(&project, hook, payload(&project, &name, "true"));
            }
        }
        project.snapfork("log --notes").says("started (new)");
    }
}

#[test]
fn bad_input_is_reported_and_blocks_nothing() {
    let project = Project::basic();
    for [hook, ..] in SHELL_CALLS {
        for input in ["", "[1]", "{", "{}", r#"{"hook": "chat.message", "hook_event_name": 3}"#] {
            let ran = Ran::of(project.command(BINARY).args(["hook", hook]), input.as_bytes());
            let ran = ran.exits(0).says("not protected");
            assert!(ran.stdout.is_empty() || !ran.json().to_string().contains("deny"));
        }
    }
}

#[test]
fn a_patch_is_labelled_with_all_its_files() {
    let project = Project::basic();
    let patch = "*** Begin Patch\n*** Update File: a\n*** Move to: c d\n@@\n-v1\n+*** Add File: no\n \
        *** Add File: nor this\n*** Delete File: b\n*** End Patch\n";
    for (event, script) in [("PreToolUse", "mv a 'c d'; rm b"), ("PostToolUse", "")] {
        let mut input = payload(&project, &format!("codex/{event}.apply_patch"), "");
        input["tool_input"]["command"] = patch.into();
        send(&project, "codex", input);
        project.sh(script);
    }
    assert_eq!(labels(&project), ["apply_patch: a, c d, b"]);
}

#[test]
fn a_forked_codex_session_is_stopped_and_given_the_command_to_go_on() {
    let project = Project::basic();
    project.write("a", "uncommitted");
    send(&project, "codex", payload(&project, "codex/SessionStart", ""));
    let start = payload(&project, "codex/SessionStart.fork", "");
    let (reply, session) = (send(&project, "codex", &start), start["session_id"].as_str().unwrap());
    let fork = project.at(project.json("forks")[0]["path"].as_str().unwrap());
    let command = format!("codex -C {} resume {session}", fork.root.display());
    assert!(context(&reply).contains(&command) && reply["systemMessage"].to_string().contains(&command), "{reply}");
    assert_eq!(fork.read("a"), "uncommitted");

    let calls = |place: &Project, command| {
        let mut call = payload(place, "codex/PreToolUse.Bash", command);
        call["session_id"] = session.into();
        send(place, "codex", call)
    };
    assert!(denial(&calls(&project, "rm a")).unwrap().contains(&command));
    assert_eq!(denial(&calls(&project, "cat a")), None);
    assert_eq!(denial(&calls(&fork, "rm a")), None);
}

#[test]
fn a_forked_opencode_session_is_stopped_and_so_is_its_subagent() {
    let project = Project::basic();
    send(&project, "opencode", payload(&project, "opencode/session.created", ""));
    let start = payload(&project, "opencode/session.created.fork", "");
    send(&project, "opencode", &start);
    let mut call = payload(&project, "opencode/tool.execute.before", "rm a");
    assert_eq!(send(&project, "opencode", &call)["denial"], Value::Null);
    call["session"] = start["input"]["properties"]["sessionID"].clone();
    assert!(send(&project, "opencode", &call)["denial"].as_str().unwrap().contains("can run: "));
}

#[test]
fn a_cursor_step_is_recorded_once_though_claudes_hooks_run_too() {
    for hooks in [&["claude"][..], &["cursor", "claude"]] {
        let project = Project::basic();
        // Cursor starts a user's hooks outside the project, and can put a byte-order mark first.
        let home = &project.at(project.home());
        let tell = |event: &str| {
            let input = &format!("\u{feff}{}", payload(&project, &format!("cursor/{event}"), "rm a"));
            std::thread::scope(|scope| {
                let twins: Vec<_> = hooks.iter().map(|hook| scope.spawn(move || send(home, hook, input))).collect();
                twins.into_iter().map(|twin| twin.join().unwrap()).collect::<Vec<_>>()
            })
        };
        assert!(tell("sessionStart").iter().any(|reply| reply["additional_context"].is_string()));
        tell("beforeSubmitPrompt");
        assert!(tell("preToolUse").iter().all(Value::is_null));
        project.sh("rm a");
        tell("postToolUseFailure");
        tell("stop");
        assert_eq!(labels(&project), ["Shell: rm a"]);
        let step = &project.log()[0];
        assert!(step["prompt"] == "GO" && step["outcome"] == "failed" && step["shared"] == false, "{step}");
    }
}

#[test]
fn a_write_outside_the_task_is_denied_in_each_clients_language() {
    let project = Project::basic();
    let handoff = json!({
        "symptom": "it is slow", "evidence": ["a profile"], "allowed_files": ["a"],
        "acceptance": {"commands": ["true"]}, "risks": ["none"],
    });
    project.write("../handoff.json", handoff.to_string());
    project.snapfork("task set ../handoff.json");

    assert!(denial(&send(&project, "codex", payload(&project, "codex/PreToolUse.apply_patch", ""))).is_some());
    let reply = send(&project, "gemini", payload(&project, "gemini-cli/BeforeTool.write_file", ""));
    assert!(reply["decision"] == "deny" && reply["reason"].to_string().contains("w.txt"), "{reply}");
    let mut write = payload(&project, "cursor/preToolUse", "");
    (write["tool_name"], write["tool_input"]) = (json!("Write"), json!({"file_path": "w.txt"}));
    let reply = send(&project, "cursor", write);
    assert!(reply["permission"] == "deny" && reply["agent_message"].to_string().contains("w.txt"), "{reply}");
}
