//! A forked session gets files of its own, played from the client's payloads.

use serde_json::{Value, json};

use crate::support::{
    Project,
    agent::{Session, bash, context, denial, message, tool},
};

impl Session {
    fn start(&self, how: &str) -> Value {
        self.send(&format!("SessionStart.{how}"), &json!({}))
    }

    #[track_caller]
    fn fork(&self) -> Project {
        let own = self.project.forks().into_iter().rfind(|fork| fork["session"] == *self.id);
        self.project.at(own.unwrap()["path"].as_str().unwrap())
    }

    /// Calls EnterWorktree as a careless model would, and goes where the client is sent.
    #[track_caller]
    fn enter(&self) -> Session {
        let reply = self.send("PreToolUse.EnterWorktree-name", &json!({}));
        let input = &reply["hookSpecificOutput"]["updatedInput"];
        let asked = self.send("PermissionRequest.EnterWorktree-outside", &json!({"tool_input": input}));
        assert_eq!(asked["hookSpecificOutput"]["decision"]["behavior"], "allow");
        let inside = self.project.at(input["path"].as_str().unwrap()).session(&self.id);
        inside.send("PostToolUse.EnterWorktree", &json!({"tool_input": input}));
        inside
    }

    fn may(&self, call: &Value) -> bool {
        denial(&self.before(call)).is_none()
    }

    fn prompt_in(&self, mode: &str) -> Value {
        self.send("UserPromptSubmit.prompt", &json!({"permission_mode": mode}))
    }
}

fn write(path: impl AsRef<std::path::Path>) -> Value {
    tool("Write", json!({"file_path": path.as_ref(), "content": "x"}))
}

/// A project in which the session `parent` has left work uncommitted.
fn at_work() -> Project {
    let project = Project::basic();
    let project = project.with_env("CLAUDE_PROJECT_DIR", &project.root);
    project.session("parent").runs("echo wip >a; echo KEY >.env");
    project
}

/// The session that `/branch` makes of `parent`.
fn branch(parent: &Session, id: &str) -> Session {
    let child = parent.project.session(id);
    let line = json!({"forkedFrom": {"sessionId": parent.id}});
    child.project.write(child.project.home().join(format!("{id}.jsonl")), line.to_string());
    parent.send("SessionEnd.slash-branch", &json!({}));
    child.start("fork-slash-branch");
    child
}

#[test]
fn every_way_of_forking_and_every_mode_ends_in_a_worktree_of_its_own() {
    let ways = ["fork-continue", "fork-resume", "fork-interactive", "fork-slash-branch", "fork-slash-fork"];
    let modes = ["default", "acceptEdits", "plan", "auto", "bypassPermissions", "dontAsk"];
    for (way, mode) in ways.iter().cycle().zip(modes) {
        let project = at_work();
        let (before, child) = (project.tree(), project.session("child"));
        assert!(message(&child.start(way)).contains("gets its own worktree"));
        let told = child.prompt_in(mode);
        assert!(
            context(&told).contains("EnterWorktree") && context(&told).contains(child.fork().root.to_str().unwrap())
        );
        assert!(!child.may(&bash("echo x >a")) && !child.may(&write(project.path("a"))));
        assert!(child.may(&bash("cat a")) && child.may(&tool("ToolSearch", json!({}))));

        let inside = child.enter();
        assert_eq!(inside.project.tree(), before);
        inside.runs("echo child >a");
        assert_eq!(inside.project.root.starts_with(project.path(".claude/worktrees")), mode == "dontAsk");
        assert_eq!(project.read("a"), "wip\n");
        assert_eq!(project.git("status --porcelain"), " M a");
        let [name] = &project.fork_names()[..] else { panic!("{:?}", project.forks()) };
        project.snapfork(&format!("merge {name}"));
        assert_eq!(project.read("a"), "child\n");
    }
}

#[test]
fn a_mode_in_the_clients_settings_puts_the_fork_in_its_final_place_at_once() {
    let project = at_work();
    project.write(project.home().join(".claude/settings.json"), r#"{"permissions": {"defaultMode": "dontAsk"}}"#);
    let child = project.session("child");
    assert!(message(&child.start("fork-continue")).contains("pass over .claude/worktrees"));
    assert!(child.fork().root.starts_with(project.path(".claude/worktrees")));
}

#[test]
fn only_the_forks_own_path_is_approved() {
    let child = at_work().session("child");
    child.start("fork-continue");
    let reply =
        child.send("PermissionRequest.EnterWorktree-outside", &json!({"tool_input": {"path": child.project.base}}));
    assert_eq!(reply, Value::Null);
    assert_eq!(child.send("PermissionRequest.Bash", &json!({})), Value::Null);
}

#[test]
fn calls_that_evidently_name_the_parent_are_denied_and_the_rest_can_be_undone() {
    let project = at_work();
    let child = project.session("child");
    child.start("fork-continue");
    let (inside, parent) = (child.enter(), project.root.display());
    let own = inside.project.root.display();
    for command in [format!("echo x >{parent}/a"), format!("cd '{parent}' && touch f"), "rm ../../app/a".into()] {
        assert!(!inside.may(&bash(&command)), "{command}");
    }
    assert!(!inside.may(&write(project.path("a"))));
    for command in [format!("touch {own}/f"), format!("cat {parent}/a"), format!("touch {parent}-data ../x")] {
        assert!(inside.may(&bash(&command)), "{command}");
    }
    project.sh("git worktree add -q --detach .claude/worktrees/agent-1");
    let subagent = project.at(".claude/worktrees/agent-1").session("child");
    assert!(subagent.may(&write(subagent.project.path("a"))));

    inside.runs("echo escaped >\"$HOME/../app/a\"");
    project.snapfork(&format!("undo {}", project.snap()));
    assert_eq!(project.read("a"), "wip\n");
}

#[test]
fn a_branch_of_a_fork_starts_from_that_fork_and_may_touch_no_ancestor() {
    let project = at_work();
    let child = branch(&project.session("parent"), "child").enter();
    child.runs("echo child >b");
    let grandchild = branch(&child, "grandchild");
    assert!(!grandchild.may(&bash("touch f")));
    let inside = grandchild.enter();
    assert_eq!(inside.project.sh("cat a b"), "wip\nchild");
    assert!(!inside.may(&write(child.project.path("a"))) && !inside.may(&write(project.path("a"))));
}

#[test]
fn a_command_line_fork_finds_its_parents_worktree_from_the_clients_arguments() {
    let project = at_work();
    branch(&project.session("parent"), "child").enter().runs("echo child >b");
    let mut client = project
        .command("sh")
        .args(["-c", "read line", "--resume", "child"])
        .stdin(std::process::Stdio::piped())
        .spawn()
        .unwrap();
    let grandchild = project.with_env("CLAUDE_PID", client.id().to_string()).session("grandchild");
    grandchild.start("fork-of-session-in-worktree");
    client.wait().unwrap();
    if cfg!(target_os = "linux") {
        assert_eq!(grandchild.fork().read("b"), "child\n");
    }
    assert!(message(&project.session("stranger").start("fork-continue")).contains("launch directory"));
}

#[test]
fn a_resumed_fork_keeps_its_worktree_and_its_port() {
    let project = at_work();
    let child = project.with_env("CLAUDE_ENV_FILE", project.home().join("env")).session("child");
    let variables = || project.sh(". ~/env; rm ~/env; echo $SNAPFORK_FORK $SNAPFORK_PORT");
    child.start("fork-continue");
    child.prompt_in("dontAsk");
    let fork = &project.forks()[0];
    let expected = format!("{} {}", fork["name"].as_str().unwrap(), fork["port"]);
    assert_eq!(variables(), expected);
    child.enter().send("SessionEnd.exit", &json!({}));

    assert!(context(&child.start("resume-of-session-in-worktree")).contains(fork["path"].as_str().unwrap()));
    assert_eq!((variables(), project.forks().len()), (expected, 1));
    assert!(!child.may(&bash("touch f")) && child.fork().session("child").may(&bash("touch f")));
}

#[test]
fn a_session_whose_fork_was_dropped_gets_another() {
    for event in ["SessionStart.resume", "PreToolUse.Write"] {
        let project = at_work();
        let child = project.session("child");
        child.start("fork-continue");
        project.snapfork(&format!("drop --force {}", project.fork_names()[0]));
        assert!(message(&child.send(event, &json!({}))).contains("gets its own worktree"));
        assert!(!child.may(&bash("touch f")));
        assert_eq!(child.enter().project.read("a"), "wip\n");
    }
}

#[test]
fn a_change_of_mode_moves_the_fork_with_its_work_and_loses_nothing() {
    let project = at_work();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    let child = project.session("child");
    child.start("fork-continue");
    child.fork().sh("echo work >b; seq 1000 >large");
    assert!(message(&child.prompt_in("dontAsk")).contains("no snapshot holds: large"));
    child.fork().sh("rm large");
    child.send("PreToolUse.EnterWorktree", &json!({"permission_mode": "dontAsk"}));
    assert!(child.fork().root.starts_with(project.path(".claude/worktrees")));
    project.days_later(8).snapfork("gc");
    assert_eq!(child.fork().read("b"), "work\n");
}

#[test]
fn a_session_launched_in_a_fresh_fork_gets_no_second_one() {
    let project = at_work();
    let fork = project.fork("w");
    let child = fork.with_env("CLAUDE_PROJECT_DIR", &fork.root).session("child");
    child.start("fork-launched-in-worktree");
    child.runs("touch f");
    assert_eq!(project.fork_names(), ["w"]);
}

#[test]
fn two_sets_of_hooks_make_one_fork() {
    let child = at_work().session("child");
    std::thread::scope(|scope| {
        for reply in [(); 3].map(|()| scope.spawn(|| child.start("fork-continue"))) {
            assert!(context(&reply.join().unwrap()).contains("EnterWorktree"));
        }
    });
    assert_eq!(child.project.forks().len(), 1);
}

#[test]
fn a_fork_that_cannot_be_made_is_reported_at_once_and_tried_again() {
    let project = at_work();
    project.write("../app.forks", "in the way");
    let child = project.session("child");
    let reply = child.start("fork-continue");
    assert!(["could NOT", "/cd", "isolate = false"].iter().all(|part| message(&reply).contains(part)), "{reply}");
    assert!(!child.may(&bash("touch f")));
    project.sh("rm ../app.forks");
    child.prompt("again");
    child.enter().runs("touch f");
    assert!(!project.exists("f"));
}

#[test]
fn a_fork_that_is_not_entered_is_reported_with_a_way_in() {
    let child = at_work().session("child");
    child.start("fork-continue");
    let way_in = format!("/cd {}", child.fork().root.display());
    let failed = child.send("PostToolUseFailure.Bash", &tool("EnterWorktree", json!({})));
    for reply in [failed, child.before(&bash("touch f")), child.send("Stop.plain", &json!({}))] {
        assert!(message(&reply).contains(&way_in), "{reply}");
    }
}

#[test]
fn isolation_can_be_turned_off() {
    let project = at_work();
    project.configure("[fork]\nisolate = false");
    let child = project.session("child");
    child.start("fork-continue");
    assert!(child.may(&bash("touch f")) && project.forks().is_empty());
}

#[test]
fn two_sessions_that_write_in_one_worktree_are_both_warned() {
    let project = at_work();
    for id in ["other", "parent"] {
        let reply = project.session(id).before(&bash("touch f"));
        assert!(message(&reply).contains("also writing") && message(&reply).contains("snapfork fork"), "{reply}");
    }
}

#[test]
fn a_session_that_is_open_twice_is_warned_in_both_places() {
    let project = Project::basic();
    let pids = [std::process::id(), std::os::unix::process::parent_id()];
    let [first, second] = pids.map(|pid| project.with_env("CLAUDE_PID", pid.to_string()).session("twice"));
    first.runs("touch f");
    for session in [second, first] {
        assert!(message(&session.before(&bash("touch f"))).contains("open twice"));
    }
}
