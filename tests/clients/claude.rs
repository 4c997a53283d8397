//! Claude Code: steps, undo, and what the model is told.

use serde_json::json;

use crate::{
    harness::{Agent, assert_has_the_work, labels, offline, tool_steps},
    model::call,
    support::{BINARY, tree},
    wire::Call,
};

pub const PRINT: &str = "claude --allowedTools=Bash,Write,Edit --permission-mode default -p";

/// Past its first-run questions, and without the hooks.
pub fn bare_claude() -> Agent {
    let mut agent = Agent::new("claude", "CLAUDE_BIN");
    let (key, url) = ("no-key-is-needed", agent.model.url.clone());
    agent.set(&[("ANTHROPIC_API_KEY", key), ("ANTHROPIC_BASE_URL", &url)]);
    agent.set(&[("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"), ("DISABLE_AUTOUPDATER", "1")]);
    let answers = json!({
        "hasCompletedOnboarding": true,
        "customApiKeyResponses": {"approved": [key], "rejected": []},
        "projects": {agent.project.root.to_str().unwrap(): {"hasTrustDialogAccepted": true}},
    });
    agent.write_settings(".claude.json", &answers);
    agent
}

pub fn claude() -> Agent {
    let agent = bare_claude();
    agent.init();
    agent
}

pub fn bash(command: &str) -> Call {
    call("Bash", json!({"command": command}))
}

pub fn write(path: impl AsRef<std::path::Path>, content: &str) -> Call {
    call("Write", json!({"file_path": path.as_ref(), "content": content}))
}

#[test]
#[ignore = "needs Claude Code"]
fn a_session_is_recorded_step_by_step_and_its_damage_is_undone() {
    offline(|| {
        let agent = claude();
        let (project, session) = (&agent.project, "0a1b2c3d-0000-4000-8000-000000000001");
        assert_eq!(agent.inside.try_sh("command -v snapfork").code, Some(1));
        let calls = [
            write(project.path("src/new.rs"), "fn one() {}\n"),
            call("Read", json!({"file_path": project.path("a")})),
            call("Edit", json!({"file_path": project.path("src/new.rs"), "old_string": "one", "new_string": "two"})),
            bash("git status"),
            bash("echo half > partial; exit 3"),
        ];
        agent.run(&format!("{PRINT} --session-id {session}"), "add a module", calls);

        assert_eq!(labels(project), ["Write: src/new.rs", "Edit: src/new.rs", "Bash: echo half > partial; exit 3"]);
        let steps = tool_steps(project);
        for step in &steps {
            assert_eq!((&step["session"], &step["prompt"]), (&json!(session), &json!("add a module")));
            assert!(step["call"].as_str().unwrap().starts_with("toolu_") && step["shared"] == false, "{step}");
        }
        assert_eq!((&steps[1]["outcome"], &steps[2]["outcome"]), (&json!(null), &json!("failed")));
        assert_eq!(project.snapfork(&format!("show {}:src/new.rs", steps[0]["id"])).stdout, "fn one() {}\n");

        let (files, status) = (project.tree(), project.git("status --porcelain"));
        agent.run(&format!("{PRINT} --continue"), "tidy up", [bash("git reset -q --hard && git clean -qfdx")]);
        assert!(!project.exists(".env") && !project.exists("src"));
        project.snapfork("undo").says("git reset -q --hard");
        tree::assert_same(&project.tree(), &files);
        assert_eq!(project.git("status --porcelain"), status);

        let fork = project.fork("");
        tree::assert_same(&fork.tree(), &files);
        assert_eq!(fork.git("status --porcelain"), status);
        project.fsck();
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn the_model_gets_the_brief_and_hears_of_an_undo() {
    offline(|| {
        let agent = claude();
        agent.project.snapfork("task set --goal 'make the parser stream'");
        agent.run(PRINT, "start", [bash("touch $(echo zmarker | tr z q)")]);
        agent.model.assert_heard("make the parser stream");
        assert!(!agent.model.heard().contains("qmarker"));

        agent.project.snapfork("undo");
        agent.run(&format!("{PRINT} --continue"), "go on", []);
        agent.model.assert_heard("qmarker");
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn a_deleted_repository_comes_back() {
    offline(|| {
        let agent = claude();
        let head = agent.project.git("rev-parse HEAD");
        agent.run(PRINT, "start afresh", [bash("find . -mindepth 1 -delete")]);
        assert!(!agent.project.exists(".git"));
        agent.project.snapfork("undo");
        assert_has_the_work(&agent.project);
        assert_eq!(agent.project.git("rev-parse HEAD"), head);
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn a_call_that_the_user_interrupts_is_a_step() {
    offline(|| {
        let agent = claude();
        let terminal = agent.terminal("claude --allowedTools=Bash --permission-mode default");
        terminal.wait_for("for shortcuts");
        agent.model.expect("take your time", [bash("rm notes; tail -f a")]);
        terminal.enter("take your time");
        terminal.wait_until("the call", |_| !agent.project.exists("notes"));
        terminal.press("Escape");
        terminal.wait_until("a step", |_| !labels(&agent.project).is_empty());
        assert_eq!(tool_steps(&agent.project)[0]["outcome"], "interrupted");
        agent.project.snapfork("undo");
        assert_has_the_work(&agent.project);
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn hooks_work_from_a_path_with_spaces_and_quotes() {
    offline(|| {
        let agent = bare_claude();
        let program = agent.project.base.join("it's \"my\" $HOME/snapfork");
        std::fs::create_dir(program.parent().unwrap()).unwrap();
        std::fs::copy(BINARY, &program).unwrap();
        assert!(agent.inside.command(program).arg("init").status().unwrap().success());
        agent.run(PRINT, "clean", [bash("rm notes")]);
        assert_eq!(labels(&agent.project), ["Bash: rm notes"]);
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn the_brief_comes_again_after_compact_and_clear() {
    offline(|| {
        let agent = claude();
        let terminal = agent.terminal("claude --permission-mode default");
        terminal.wait_for("for shortcuts");
        for (command, how) in [("/compact", "compacted"), ("/clear", "cleared")] {
            terminal.run(&format!("not yet {how}"), &format!("not yet {how}"), []);
            terminal.wait_until("the end of the turn", |screen| !screen.contains("to interrupt"));
            agent.project.snapfork(&format!("task set --goal 'the goal once {how}'"));
            terminal.enter(command);
            terminal.wait_until(how, |_| agent.project.snapfork("log --notes").stdout.contains(&format!("({how})")));
            terminal.wait_until("the prompt", |screen| !screen.contains("to interrupt"));
            terminal.run(&format!("now {how}"), &format!("now {how}"), []);
            agent.model.assert_heard(&format!("the goal once {how}"));
        }
    });
}
