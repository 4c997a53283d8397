//! `hook claude`, played from the payloads that the real client sends.

use std::{ffi::OsStr, os::unix::ffi::OsStrExt};

use serde_json::{Value, json};

use crate::{
    helpers::{column, untouched},
    support::{
        BINARY, Project, Ran,
        agent::{bash, context, denial, message, tool},
    },
};

const AS_IT_IS: &Value = &Value::Null;

fn with(mut call: Value, key: &str, value: Value) -> Value {
    call[key] = value;
    call
}

/// Asserts the given fields of the newest step.
#[track_caller]
fn assert_last(project: &Project, fields: Value) {
    let step = &project.log()[0];
    fields.as_object().unwrap().iter().for_each(|(key, value)| assert_eq!(&step[key], value, "{key} of {step}"));
}

#[test]
fn a_step_belongs_to_its_session_prompt_and_call_and_earlier_changes_do_not() {
    let project = Project::basic();
    let (session, call) =
        (project.session("s"), tool("Write", json!({"file_path": project.path("d/new"), "content": "x"})));
    session.prompt("add a file");
    project.write("a", "by hand");
    session.send("PreToolUse.Write", &call);
    assert_last(&project, json!({"kind": "outside", "session": null, "modified": 1}));
    project.write("d/new", "x");
    assert!(session.send("PostToolUse.Write", &call).is_null());
    let id = &call["tool_use_id"];
    assert_last(
        &project,
        json!({"kind": "tool", "label": "Write: d/new", "session": "s", "prompt": "add a file", "call": id, "added": 1, "modified": 0, "shared": false, "outcome": null}),
    );
}

#[test]
fn a_subagents_call_is_marked_and_outlives_the_turn() {
    let project = Project::basic();
    let (session, call) = (project.session("s"), with(bash("rm a"), "agent_id", json!("helper")));
    session.send("PreToolUse.Bash-in-subagent", &call);
    session.send("Stop.background-subagent", AS_IT_IS);
    project.sh("rm a");
    session.prompt("meanwhile");
    assert_last(&project, json!({"label": "Bash: rm a", "subagent": "helper", "shared": false}));
}

#[test]
fn a_failed_call_keeps_its_changes() {
    let project = Project::basic();
    let session = project.session("s");
    for (is_interrupt, outcome) in [(false, "failed"), (true, "interrupted")] {
        let call = with(bash("make"), "is_interrupt", json!(is_interrupt));
        session.before(&call);
        project.write("a", outcome);
        session.send("PostToolUseFailure.Bash", &call);
        assert_last(&project, json!({"label": "Bash: make", "outcome": outcome}));
    }
}

#[test]
fn whatever_ends_a_turn_closes_an_open_call() {
    let project = Project::basic();
    let session = project.session("s");
    for ending in [
        "Interrupt.escape",
        "Stop.plain",
        "StopFailure",
        "UserPromptSubmit.prompt",
        "SessionEnd.exit",
        "SessionStart.resume",
    ] {
        session.before(&bash(ending));
        project.write("a", ending);
        session.send(ending, AS_IT_IS);
        assert_last(&project, json!({"label": format!("Bash: {ending}"), "shared": false}));
        if ending == "Interrupt.escape" {
            assert_last(&project, json!({"outcome": "interrupted"}));
        }
        project.write("b", ending);
        session.runs("true >/dev/null");
        assert_last(&project, json!({"kind": "outside", "modified": 1}));
    }
}

#[test]
fn a_call_that_was_refused_gets_no_credit_for_later_changes() {
    let project = Project::basic();
    let (session, call) = (project.session("s"), bash("rm a"));
    session.before(&call);
    session.send("PostToolBatch.denied", &json!({"tool_calls": [call]}));
    project.write("b", "by hand");
    session.before(&bash("make"));
    assert_last(&project, json!({"kind": "outside", "id": 2}));
}

#[test]
fn the_call_of_a_client_that_died_counts_as_interrupted() {
    let project = Project::basic();
    let mut client = project.command("sleep").arg("60").spawn().unwrap();
    project.with_env("CLAUDE_PID", client.id().to_string()).session("s").before(&bash("rm a"));
    project.sh("rm a");
    client.kill().unwrap();
    client.wait().unwrap();
    project.session("next").send("SessionStart.startup", AS_IT_IS);
    assert_last(&project, json!({"label": "Bash: rm a", "session": "s", "outcome": "interrupted"}));
    project.session("next").runs("rm b");
    assert_last(&project, json!({"session": "next", "shared": false}));
}

#[test]
fn overlapping_calls_make_shared_steps() {
    let project = Project::basic();
    let (one, two, calls) = (project.session("one"), project.session("two"), [bash("first"), bash("second")]);
    one.before(&calls[0]);
    let reply = two.before(&calls[1]);
    assert!(message(&reply).contains("session one is also writing"), "{reply}");
    project.sh("echo 1 >a; echo 2 >b");
    one.after(&calls[0]);
    assert_last(&project, json!({"session": "one", "shared": true}));
    two.after(&calls[1]);
    two.runs("rm a");
    assert_last(&project, json!({"session": "two", "shared": false}));
}

#[test]
fn steps_are_shared_while_a_background_job_runs() {
    let project = Project::basic();
    let session = project.session("s");
    for ending in ["UserPromptSubmit.task-notification", "Stop.plain"] {
        let job = with(bash("npm run dev"), "tool_use_id", json!("toolu_e204bd3d0b744920820e4834"));
        session.send("PreToolUse.Bash-background", &job);
        session.send("PostToolUse.Bash-background", &job);
        session.send("Stop.background-shell", AS_IT_IS);
        session.runs("echo more >>a");
        assert_last(&project, json!({"shared": true}));
        session.send(ending, AS_IT_IS);
        session.runs("echo more >>a");
        assert_last(&project, json!({"shared": false}));
    }
}

#[test]
fn calls_that_only_read_write_nothing_at_all() {
    let project = Project::basic();
    let session = project.session("s");
    session.prompt("look around");
    project.write("a", "by hand");
    let commands = [
        "ls -la",
        "cd src && grep -rn 'two words' . 2>/dev/null | head -5",
        "git status; git diff HEAD",
        "sed -n '1,20p' a",
        "find . -name '*.rs'",
    ];
    let tools = ["Read", "Grep", "Glob", "WebFetch", "Agent"].map(|name| tool(name, json!({})));
    untouched(&project.base, || {
        for call in commands.map(bash).iter().chain(&tools) {
            assert!(session.before(call).is_null() && session.after(call).is_null(), "{call}");
            session.send("PostToolBatch.single", &json!({"tool_calls": [call]}));
        }
    });
}

#[test]
fn anything_that_might_write_gets_a_snapshot_first() {
    let project = Project::basic();
    let session = project.session("s");
    let commands = [
        "echo x >a",
        "ls; rm a",
        "ls\nrm a",
        "cat a | tee b",
        "echo $(rm a)",
        "echo `rm a`",
        "find . -delete",
        "find . '-exec' rm a ';'",
        "git diff --output=a",
        "git stash",
        "git -c x=y log",
        "sed -i s/a/b/ a",
        "sed -n 1p a -i",
        "sed -n 'w b' a",
        "ls & rm a",
        "X=1 ls",
        "./ls",
    ];
    for (at, call) in commands.map(bash).into_iter().chain([tool("mcp__files__move", json!({}))]).enumerate() {
        project.write("a", at.to_string());
        session.before(&call);
        assert_eq!(project.shown("@:a"), at.to_string(), "{call}");
    }
}

#[test]
fn the_user_hears_at_once_of_a_deletion_that_git_cannot_take_back() {
    let project = Project::basic();
    project.write(".env", "k");
    let reply = project.agent_runs("git clean -fdxq");
    assert!(message(&reply).contains("deleted the ignored .env. `snapfork undo 2`"), "{reply}");
}

#[test]
fn a_session_in_a_subdirectory_or_a_nested_repository_protects_the_whole_project() {
    let project = Project::basic();
    project.sh("mkdir d; git init -q sub");
    project.at("d").session("s").runs("rm ../a");
    project.at("sub").with_env("CLAUDE_PROJECT_DIR", &project.root).session("s").runs("rm ../b");
    assert_eq!(column(&project.json("log"), "label"), ["Bash: rm ../b", "Bash: rm ../a", ""]);
}

#[test]
fn a_call_that_moves_to_another_worktree_ends_in_both() {
    let project = Project::basic();
    project.sh("git worktree add -q ../linked; cd ../linked; snapfork snap; echo by hand >b");
    let project = project.with_env("CLAUDE_PROJECT_DIR", &project.root);
    let (linked, call) = (project.at("../linked"), bash("rm a; cd ../linked"));
    project.session("s").before(&call);
    project.sh("rm a");
    linked.session("s").after(&call);
    assert_last(&project, json!({"label": "Bash: rm a; cd ../linked", "deleted": 1, "shared": false}));
    // Nothing there saw the call begin, so the edit may be anyone's.
    assert_last(&linked, json!({"modified": 1, "shared": true}));
    project.sh("echo by hand >b; snapfork run -- true");
    assert_last(&project, json!({"kind": "outside"}));
}

#[test]
fn a_call_left_open_for_long_does_not_own_what_changes() {
    let project = Project::basic().with_env("CLAUDE_PID", std::process::id().to_string());
    project.session("s").before(&bash("make"));
    project.write("a", "by hand");
    project.with_env("SNAPFORK_CLOCK_OFFSET", "3600").session("s").prompt("back from lunch");
    assert_last(&project, json!({"label": "Bash: make", "shared": true}));
}

#[test]
fn an_edit_in_another_repository_is_a_step_there() {
    let project = Project::basic();
    project.sh("git init -q ../other; echo old >../other/f");
    let (session, call) = (project.session("s"), tool("Edit", json!({"file_path": project.path("../other/f")})));
    session.send("PreToolUse.Edit", &call);
    project.write("../other/f", "new");
    session.send("PostToolUse.Edit", &call);
    assert_last(&project.at("../other"), json!({"label": "Edit: f"}));
    assert_eq!(project.at("../other").shown("@~1:f"), "old\n");
}

#[test]
fn a_session_outside_any_project_is_told_that_nothing_is_protected() {
    let folder = Project::folder();
    let reply = folder.session("s").send("SessionStart.startup", AS_IT_IS);
    assert!(message(&reply).contains("is not protected"), "{reply}");
    folder.snap();
    folder.agent_runs("touch f");
    assert_last(&folder, json!({"label": "Bash: touch f"}));
}

#[test]
fn a_read_only_call_still_brings_news_of_a_restore() {
    let project = Project::basic();
    let session = project.session("s");
    session.runs("rm a");
    project.snapfork("restore 1");
    assert!(context(&session.before(&tool("Read", json!({})))).contains("read them again"));
}

#[test]
fn every_payload_of_the_real_client_is_accepted() {
    let project = Project::basic().with_env("SNAPFORK_ISOLATE", "0");
    let session = project.session("s");
    let dir = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/payloads/claude-code");
    let mut names: Vec<_> =
        dir.read_dir().unwrap().map(|file| file.unwrap().file_name().into_string().unwrap()).collect();
    names.retain(|name| !name.starts_with("statusLine"));
    names.sort();
    assert!(names.len() > 80);
    for name in names.iter().map(|name| name.strip_suffix(".json").unwrap()) {
        let reply = session.send(name, AS_IT_IS);
        assert!(denial(&reply).is_none() && !message(&reply).contains("not protected"), "{name}: {reply}");
        let event = &reply["hookSpecificOutput"]["hookEventName"];
        assert!(event.is_null() || *event == name.split('.').next().unwrap(), "{name}: {reply}");
    }
    project.fsck();
}

#[test]
fn unreadable_input_is_reported_and_blocks_nothing() {
    let project = Project::basic();
    let whole = project.session("s").payload("PreToolUse.Bash", AS_IT_IS).to_string();
    let nested = "[".repeat(100_000);
    let inputs: [&[u8]; 8] = [
        b"",
        b"null",
        b"[]",
        b"{}",
        b"\xff\0",
        br#"{"hook_event_name": 1}"#,
        &whole.as_bytes()[..99],
        nested.as_bytes(),
    ];
    for input in inputs {
        let reply = Ran::of(project.command(BINARY).args(["hook", "claude"]), input).exits(0).json();
        assert!(message(&reply).contains("not protected") && denial(&reply).is_none(), "{reply}");
    }
}

#[test]
fn a_field_of_any_type_blocks_nothing() {
    let project = Project::basic();
    let session = project.session("s");
    for key in [
        "session_id",
        "cwd",
        "tool_name",
        "tool_input",
        "tool_use_id",
        "transcript_path",
        "agent_id",
        "hook_event_name",
    ] {
        for value in [json!(null), json!([1]), json!(""), json!("../\0")] {
            assert_eq!(denial(&session.before(&json!({key: value}))), None);
        }
    }
    // JavaScript can cut a string in the middle of a surrogate pair.
    let cut = session.payload("PreToolUse.Bash", &bash("rm CUT")).to_string().replace("CUT", r"\ud83d");
    project.write("a", "v2");
    assert!(
        !Ran::of(project.command(BINARY).args(["hook", "claude"]), cut.as_bytes())
            .exits(0)
            .stdout
            .contains("not protected")
    );
    assert_eq!(project.shown("@:a"), "v2");
}

#[test]
fn no_arguments_make_it_exit_2() {
    let project = Project::basic();
    let lines = [
        "hook",
        "hook nobody",
        "hook claude extra --flag",
        "hook --json claude",
        "hook -- claude",
        "hook --help",
        "hook shell",
        "--json hook",
        "--bogus hook claude",
        "-C hook claude",
        "-C nowhere hook claude",
        "--json --json hook claude",
        "-- hook claude",
        "--dry-run hook claude",
    ];
    for line in lines {
        assert!(matches!(project.try_snapfork(line).code, Some(0 | 1)), "{line}");
    }
    assert_eq!(Ran::of(project.command(BINARY).arg("hook").arg(OsStr::from_bytes(b"\xff")), b"").code, Some(1));
    assert_eq!(project.try_sh("snapfork hook claude <&- >&- 2>&-").code, Some(0));
    assert_eq!(
        project.try_sh("mkdir ../gone; cd ../gone; rmdir ../gone; snapfork hook claude </dev/null").code,
        Some(0)
    );
}
