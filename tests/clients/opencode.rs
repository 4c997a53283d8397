//! opencode.

use serde_json::json;

use crate::{
    harness::{Agent, assert_has_the_work, labels, offline, tool_steps},
    model::{DONE, call},
    support::{BINARY, tree},
    wire::Call,
};

fn opencode() -> Agent {
    let mut agent = Agent::new("opencode", "OPENCODE_BIN");
    agent.set(&[("OPENCODE_DISABLE_MODELS_FETCH", "1"), ("OPENCODE_DISABLE_AUTOUPDATE", "1")]);
    // It would otherwise wait for a package that only plugins with imports need.
    agent.set(&[("npm_config_offline", "true")]);
    let provider = json!({
        "options": {"baseURL": format!("{}/v1", agent.model.url), "apiKey": "no-key-is-needed"},
        "models": {"scripted": {"tool_call": true}},
    });
    let settings = json!({"model": "anthropic/scripted", "provider": {"anthropic": provider}});
    agent.write_settings(".config/opencode/opencode.json", &settings);
    agent.init();
    agent
}

fn shell(command: &str) -> Call {
    call("bash", json!({"command": command, "description": "a command"}))
}

fn write(path: &str) -> Call {
    call("write", json!({"filePath": path, "content": "new\n"}))
}

#[test]
#[ignore = "needs opencode"]
fn a_session_is_recorded_and_undone() {
    offline(|| {
        let agent = opencode();
        let steps = agent.assert_protects("opencode run", write("written"), shell);
        assert_eq!((&steps[1]["outcome"], &steps[2]["outcome"]), (&json!("failed"), &json!(null)));

        // An edit that throws is over, and has no share in the next step.
        let edit = call("edit", json!({"filePath": "a", "oldString": "absent", "newString": "x"}));
        agent.run("opencode run --continue", "again", [edit, shell("touch later")]);
        agent.model.assert_heard("snapfork changed this working tree");
        assert_eq!(agent.project.log()[0]["label"], "bash: touch later");
        assert_eq!(agent.project.log()[0]["shared"], false);
    });
}

#[test]
#[ignore = "needs opencode"]
fn a_subagents_call_belongs_to_the_session() {
    offline(|| {
        let agent = opencode();
        let task = call("task", json!({"description": "a part", "prompt": "delegate", "subagent_type": "general"}));
        agent.run("opencode run", "delegate", [shell("touch own"), task, shell("touch other")]);
        let steps = tool_steps(&agent.project);
        assert_eq!(steps[0]["session"], steps[1]["session"]);
        assert!(steps[0]["subagent"].is_null() && steps[1]["subagent"].is_string(), "{steps:?}");
    });
}

#[test]
#[ignore = "needs opencode"]
fn a_forked_session_is_stopped_and_goes_on_in_its_fork() {
    offline(|| {
        let agent = opencode();
        agent.run("opencode run", "albatross", [shell("echo 1 > first")]);
        let before = agent.project.tree();
        agent.run("opencode run --continue --fork", "diverge", [shell("echo 2 > a"), write("early")]);
        tree::assert_same(&agent.project.tree(), &before);

        let terminal = agent.terminal(&agent.continuation());
        terminal.wait_for(DONE);
        terminal.run("now go on", "now go on", [shell("echo $SNAPFORK_FORK > identity")]);
        agent.model.assert_heard("albatross");
        let fork = agent.fork();
        assert_has_the_work(&fork);
        assert_eq!(labels(&fork).len(), 1);
        assert!(fork.root.ends_with(fork.read("identity").trim_end()) && fork.read("identity") != "\n");
        tree::assert_same(&agent.project.tree(), &before);
    });
}

#[test]
#[ignore = "needs opencode"]
fn the_agent_goes_on_and_the_user_is_told_when_snapfork_is_gone() {
    offline(|| {
        let agent = opencode();
        let plugin = agent.project.home().join(".config/opencode/plugins/snapfork.js");
        agent.project.write(&plugin, agent.project.read(&plugin).replace(BINARY, "/gone/snapfork"));
        agent.run("opencode run", "start", [write("written")]).says("this step is not protected");
        assert_eq!(agent.project.read("written"), "new\n");
    });
}
