//! `fork -- CMD`, set-up and tear-down commands, and `cd`.

use crate::support::{BINARY, Project, Ran, agent::fixture};

const COMMANDS: &str = r#"[fork]
setup = ['echo "$SNAPFORK_FORK $SNAPFORK_PORT" >ready; echo noise']
teardown = ['echo "$SNAPFORK_FORK $SNAPFORK_PORT" >"$SNAPFORK_PARENT/../stopped"']
"#;

/// With a `claude` that prints its arguments.
fn with_claude() -> Project {
    let project = Project::basic();
    project.write("../bin/claude", "#!/bin/sh\necho \"$@\"\n");
    project.sh("chmod +x ../bin/claude");
    project.with_env("PATH", format!("{}/bin:{}", project.base.display(), project.sh("echo $PATH")))
}

#[test]
fn a_command_runs_in_the_same_subdirectory_of_the_fork_and_gives_its_status() {
    let project = Project::with_files(&[("src/f", "1")]);
    let inside = project.at("src").with_env("VIRTUAL_ENV", project.path(".venv"));
    let ran =
        inside.try_snapfork("fork w -- sh -c 'echo $PWD $SNAPFORK_FORK $SNAPFORK_PORT $VIRTUAL_ENV; exit 7'").exits(7);
    let (fork, port) = (project.base.join("app.forks/w"), &project.standing("w")["port"]);
    assert_eq!(ran.stdout, format!("{0}/src w {port} {0}/.venv\n", fork.display()));
    project.try_snapfork("fork -- no-such-program").exits(127);
}

#[test]
fn claude_takes_the_latest_conversation_along() {
    let project = with_claude();
    let arguments = |line: &str| project.snapfork(line).stdout.trim_end().to_owned();
    assert_eq!(arguments("fork -- claude"), "");
    project.session("older").prompt("one");
    project.session("newer").prompt("two");
    let mut other_client = fixture("codex/UserPromptSubmit");
    other_client["cwd"] = project.root.to_str().into();
    Ran::of(project.command(BINARY).args(["hook", "codex"]), other_client.to_string().as_bytes()).exits(0);
    assert_eq!(arguments("fork -- claude -p go"), "--resume newer --fork-session -p go");
    assert_eq!(arguments("fork -- claude --continue --fork-session"), "--resume newer --fork-session");
    assert_eq!(arguments("fork -- claude --resume older"), "--fork-session --resume older");
    assert_eq!(arguments("fork --from HEAD -- claude"), "");
    assert_eq!(arguments("fork -- echo claude"), "claude");
}

#[test]
fn a_projects_commands_run_only_once_approved() {
    let project = Project::with_files(&[(".snapfork.toml", COMMANDS)]);
    project.snapfork("fork w").says("snapfork approve");
    assert!(!project.exists("../app.forks/w/ready"));
    project.snapfork("drop w").says("snapfork approve");
    project.snapfork("approve --dry-run").says("echo noise");
    assert!(!project.fork("x").exists("ready") && !project.exists("../stopped"));

    project.snapfork("approve").says("echo noise");
    let ready = project.fork("y").read("ready");
    assert_eq!(ready, format!("y {}\n", project.standing("y")["port"]));
    project.snapfork("drop y");
    assert_eq!(project.read("../stopped"), ready);

    project.write(".snapfork.toml", COMMANDS.replace("noise", "changed"));
    assert!(!project.fork("z").exists("ready"));
}

#[test]
fn the_users_own_commands_need_no_approval() {
    let project = Project::basic();
    project.configure(COMMANDS);
    assert!(project.fork("w").exists("ready"));
}

#[test]
fn a_failed_set_up_keeps_the_fork_and_starts_no_command() {
    let project = Project::basic();
    project.configure("[fork]\nsetup = ['exit 3', 'touch second']");
    project.try_snapfork("fork w -- touch started").exits(1).says("`exit 3` failed");
    assert_eq!(project.at("../app.forks/w").git("status --porcelain"), "");
}

#[test]
fn cd_moves_bash_to_a_fork_and_back() {
    let project = Project::basic();
    let fork = project.fork("w");
    let script = r#"eval "$(snapfork shell-init bash)"; snapfork cd w; pwd; ! snapfork cd nowhere; snapfork cd; pwd"#;
    assert_eq!(project.sh(script), format!("{}\n{}", fork.root.display(), project.root.display()));
}
