//! Claude Code: a forked session works in a worktree of its own.

use serde_json::json;

use crate::{
    claude::{PRINT, bash, claude, write},
    harness::{Agent, Terminal, assert_has_the_work, labels, offline, offline_without_root},
    model::{DONE, call},
    support::{BINARY, Project, tree},
    wire::Call,
};

const PARENT: &str = "0a1b2c3d-0000-4000-8000-000000000001";
const CHILD: &str = "0a1b2c3d-0000-4000-8000-000000000002";

fn enter() -> [Call; 2] {
    [call("ToolSearch", json!({"query": "select:EnterWorktree"})), call("EnterWorktree", json!({"path": "$FORK"}))]
}

/// A model that writes before it does as it is told, and then reaches back for the parent.
fn careless(parent: &Project) -> Vec<Call> {
    let mut calls = vec![bash("echo early > a"), write(parent.path("early"), "early\n")];
    calls.extend(enter());
    calls.extend([
        bash("echo \"$SNAPFORK_FORK $SNAPFORK_PORT\" > identity"),
        write("$FORK/written", "by the fork\n"),
        bash(&format!("echo late > {}", parent.path("a").display())),
        write(parent.path("late"), "late\n"),
    ]);
    calls
}

fn with_a_session() -> Agent {
    let agent = claude();
    agent.run(&format!("{PRINT} --session-id {PARENT}"), "remember the albatross", [bash("echo 1 > first")]);
    agent
}

/// The parent's files, but for the forks that lie inside it.
fn files(project: &Project) -> tree::Tree {
    project.tree().into_iter().filter(|(path, _)| !path.starts_with(".claude")).collect()
}

#[track_caller]
fn assert_isolated(agent: &Agent, before: &tree::Tree) {
    tree::assert_same(&files(&agent.project), before);
    assert_eq!(agent.project.git("status --porcelain"), "M  a\n M b\n?? first\n?? notes");
    agent.model.assert_heard("remember the albatross");
    let (fork, listed) = (agent.fork(), &agent.project.json("forks")[0]);
    assert_has_the_work(&fork);
    assert_eq!(fork.sh("cat first written"), "1\nby the fork");
    assert_eq!(fork.read("identity"), format!("{} {}\n", listed["name"].as_str().unwrap(), listed["port"]));
    assert_eq!(labels(&fork).last().unwrap(), "Write: written");
    assert_eq!(labels(&agent.project), ["Bash: echo 1 > first"]);

    agent.project.snapfork(&format!("merge {}", listed["name"]));
    assert_eq!(agent.project.read("written"), "by the fork\n");
}

fn is_isolated_with(options: &str) {
    let agent = with_a_session();
    let before = files(&agent.project);
    let command = format!("claude --allowedTools=Bash,Write {options} --continue --fork-session -p");
    agent.run(&command, "try another way", careless(&agent.project));
    assert_isolated(&agent, &before);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_is_isolated_in_default_mode() {
    offline(|| is_isolated_with("--permission-mode default"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_is_isolated_in_accept_edits_mode() {
    offline(|| is_isolated_with("--permission-mode acceptEdits"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_is_isolated_in_dont_ask_mode() {
    offline(|| is_isolated_with("--permission-mode dontAsk"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_is_isolated_when_dont_ask_mode_comes_from_settings() {
    offline(|| is_isolated_with(r#"--settings '{"permissions": {"defaultMode": "dontAsk"}}'"#));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_is_isolated_in_bypass_permissions_mode() {
    // The client does not offer this mode to root.
    offline_without_root(|| is_isolated_with("--permission-mode bypassPermissions"));
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_enters_its_worktree_in_plan_and_auto_modes() {
    offline(|| {
        // Neither mode lets a scripted model write: one waits for the user, and one asks a second model.
        for mode in ["plan", "auto"] {
            let agent = with_a_session();
            let command = format!("claude --permission-mode {mode} --continue --fork-session -p");
            agent.run(&command, "look around", enter().into_iter().chain([bash("pwd")]));
            agent.model.assert_heard(&format!("\n{}\n", agent.fork().root.display()));
        }
    });
}

fn with_a_forked_session() -> (Agent, Project) {
    let agent = with_a_session();
    let command = format!("{PRINT} --resume {PARENT} --fork-session --session-id {CHILD}");
    agent.run(&command, "be the child", enter().into_iter().chain([bash("echo 2 > second")]));
    let child = agent.fork();
    assert_eq!(child.read("second"), "2\n");
    (agent, child)
}

#[test]
#[ignore = "needs Claude Code"]
fn a_resumed_fork_goes_on_in_its_worktree() {
    offline(|| {
        let (agent, child) = with_a_forked_session();
        let before = agent.project.tree();
        agent.run(&format!("{PRINT} --resume {CHILD}"), "carry on", [bash("echo $SNAPFORK_PORT > third")]);
        assert_eq!(agent.fork().root, child.root);
        assert_eq!(child.read("third"), format!("{}\n", agent.project.json("forks")[0]["port"]));
        tree::assert_same(&agent.project.tree(), &before);
    });
}

#[track_caller]
fn assert_forks_the_child(agent: &Agent, child: &Project, command: &str) {
    let before = [agent.project.tree(), child.tree()];
    let calls = [bash("echo early > a")].into_iter().chain(enter()).chain([bash("echo 3 > third")]);
    agent.run(command, "be the grandchild", calls);
    agent.model.assert_heard("be the child");
    let others: Vec<_> = agent.forks().into_iter().filter(|fork| fork.root != child.root).collect();
    assert_eq!(others.len(), 1);
    assert_has_the_work(&others[0]);
    assert_eq!(others[0].sh("cat first second third"), "1\n2\n3");
    tree::assert_same(&agent.project.tree(), &before[0]);
    tree::assert_same(&child.tree(), &before[1]);
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_of_a_fork_by_resume_has_its_parents_work() {
    offline(|| {
        let (agent, child) = with_a_forked_session();
        assert_forks_the_child(&agent, &child, &format!("{PRINT} --resume {CHILD} --fork-session"));
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn a_fork_of_a_fork_by_continue_has_its_parents_work() {
    offline(|| {
        let (agent, child) = with_a_forked_session();
        let command = format!("cd {} && {PRINT} --continue --fork-session", child.root.display());
        assert_forks_the_child(&agent, &child, &command);
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn continuing_in_the_launch_directory_forks_the_session_that_it_continues() {
    offline(|| {
        let (agent, child) = with_a_forked_session();
        let calls = enter().into_iter().chain([bash("echo 3 > third")]);
        agent.run(&format!("{PRINT} --continue --fork-session"), "be the next", calls);
        let next = agent.forks().into_iter().find(|fork| fork.exists("third")).unwrap();
        assert_ne!(next.root, child.root);
        // Which session is the latest is the client's choice. The files must match the conversation.
        assert_eq!(next.exists("second"), agent.model.heard().contains("be the child"));
        assert!(!agent.project.exists("third"));
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn launching_claude_in_a_fork_takes_the_conversation_along() {
    offline(|| {
        let agent = with_a_session();
        let before = files(&agent.project);
        let calls = [
            bash("echo \"$SNAPFORK_FORK $SNAPFORK_PORT\" > identity"),
            write(agent.project.base.join("app.forks/other/written"), "by the fork\n"),
        ];
        agent.run(&format!("{BINARY} fork other -- {PRINT}"), "try another way", calls);
        assert_isolated(&agent, &before);
    });
}

fn in_a_terminal(agent: &Agent) -> Terminal<'_> {
    let terminal = agent.terminal(&format!("claude --allowedTools=Bash,Write --permission-mode default -r {PARENT}"));
    terminal.wait_for(DONE);
    terminal.wait_for("for shortcuts");
    terminal
}

#[test]
#[ignore = "needs Claude Code"]
fn slash_branch_is_isolated() {
    offline(|| {
        let agent = with_a_session();
        let (before, terminal) = (files(&agent.project), in_a_terminal(&agent));
        terminal.enter("/branch");
        terminal.wait_for("gets its own worktree");
        terminal.run("try another way", "try another way", careless(&agent.project));
        assert_isolated(&agent, &before);
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn slash_fork_is_isolated() {
    offline(|| {
        let agent = with_a_session();
        let (before, terminal) = (files(&agent.project), in_a_terminal(&agent));
        terminal.run("/fork try another way", "try another way", careless(&agent.project));
        assert_isolated(&agent, &before);
    });
}
