//! Codex CLI.

use serde_json::json;

use crate::{
    harness::{Agent, assert_has_the_work, labels, offline, tool_steps},
    model::{DONE, call},
    support::tree,
    wire::Call,
};

/// With the hooks installed, and trusted as a user would.
fn codex() -> Agent {
    let agent = Agent::new("codex", "CODEX_BIN");
    let (url, root) = (&agent.model.url, agent.project.root.display());
    let settings = format!(
        r#"model = "gpt-5.5"
        model_provider = "scripted"
        sandbox_mode = "workspace-write"
        notice.model_migrations."gpt-5.5" = "gpt-6-sol"
        check_for_update_on_startup = false
        model_providers.scripted = {{ name = "scripted", base_url = "{url}/v1", wire_api = "responses" }}
        projects."{root}".trust_level = "trusted""#
    );
    agent.project.write(agent.project.home().join(".codex/config.toml"), settings);
    agent.init().says("trust them");
    let terminal = agent.terminal("codex");
    let trusted =
        || agent.project.read(agent.project.home().join(".codex/config.toml")).matches("trusted_hash").count();
    // The dialog can miss a key while it opens.
    terminal.wait_until("the hooks to be trusted", |screen| {
        if screen.contains("2. Trust all") {
            terminal.press(if screen.contains("› 2.") { "Enter" } else { "2" });
        }
        trusted() == 7
    });
    terminal.close();
    agent
}

fn shell(command: &str) -> Call {
    call("exec_command", json!({"cmd": command}))
}

fn add_file(path: &str) -> Call {
    call("apply_patch", json!(format!("*** Begin Patch\n*** Add File: {path}\n+new\n*** End Patch\n")))
}

#[test]
#[ignore = "needs Codex"]
fn a_session_is_recorded_and_undone() {
    offline(|| {
        let agent = codex();
        agent.assert_protects("codex exec", add_file("written"), shell);
        agent.run("codex exec resume --last", "go on", []);
        agent.model.assert_heard("snapfork changed this working tree");
    });
}

#[test]
#[ignore = "needs Codex"]
fn a_forked_session_is_stopped_and_goes_on_in_its_fork() {
    offline(|| {
        let agent = codex();
        agent.run("codex exec", "remember the albatross", [shell("echo 1 > first")]);
        let (before, parent) = (agent.project.tree(), tool_steps(&agent.project)[0]["session"].clone());
        agent.run(&format!("codex exec fork {parent}"), "try another way", [shell("echo 2 > a"), add_file("early")]);
        tree::assert_same(&agent.project.tree(), &before);

        let terminal = agent.terminal(&agent.continuation());
        terminal.wait_for(DONE);
        terminal.run("now go on", "now go on", [add_file("written")]);
        agent.model.assert_heard("remember the albatross");
        assert_has_the_work(&agent.fork());
        assert_eq!(labels(&agent.fork()), ["apply_patch: written"]);
        tree::assert_same(&agent.project.tree(), &before);
    });
}
