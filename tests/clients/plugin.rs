//! The Claude Code plugin.

use std::os::unix::fs::symlink;

use crate::{
    claude::{PRINT, bare_claude, bash},
    harness::{Agent, assert_has_the_work, labels, offline},
    support::BINARY,
};

const MARKETPLACE: &str = env!("CARGO_MANIFEST_DIR");

/// Snapfork is where `cargo install` puts it, which is not on the client's `PATH`.
fn with_the_plugin() -> Agent {
    let agent = bare_claude();
    let bin = agent.project.home().join(".cargo/bin");
    std::fs::create_dir_all(&bin).unwrap();
    symlink(BINARY, bin.join("snapfork")).unwrap();
    agent.inside.sh(&format!("claude plugin marketplace add '{MARKETPLACE}'; claude plugin install snapfork@snapfork"));
    agent
}

#[test]
#[ignore = "needs Claude Code"]
fn the_plugin_is_valid() {
    offline(|| {
        for dir in [".", "plugin"] {
            bare_claude().inside.try_sh(&format!("claude plugin validate --strict '{MARKETPLACE}/{dir}'")).exits(0);
        }
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn the_plugin_alone_protects_and_its_commands_work() {
    offline(|| {
        let agent = with_the_plugin();
        agent.run(PRINT, "clean", [bash("rm notes")]);
        assert_eq!(labels(&agent.project), ["Bash: rm notes"]);
        agent.model.assert_heard("snapfork:lost-work");
        assert!(!agent.project.snapfork("status").stdout.contains("snapfork init"));

        // These have no leave to run a command but the plugin's own.
        let print = "claude --permission-mode default -p";
        agent.run(print, "/snapfork:log", []);
        agent.model.assert_heard("Bash: rm notes");
        agent.run(print, "/snapfork:undo", [bash("snapfork undo")]);
        assert_has_the_work(&agent.project);
        agent.run(print, "/snapfork:checkpoint", [bash("snapfork snap --name safe")]);
        assert_eq!(agent.project.snapfork("show safe:notes").stdout, "draft\n");
    });
}

#[test]
#[ignore = "needs Claude Code"]
fn a_step_is_recorded_once_with_the_plugin_and_the_settings_hooks() {
    offline(|| {
        let agent = with_the_plugin();
        agent.init();
        agent.run(PRINT, "first", [bash("rm notes")]);
        agent.run(&format!("{PRINT} --continue"), "second", [bash("rm a"), bash("rm b; false")]);
        assert_eq!(labels(&agent.project), ["Bash: rm notes", "Bash: rm a", "Bash: rm b; false"]);
        assert!(agent.project.log().iter().all(|step| step["shared"] == false));
        assert_eq!(agent.project.snapfork("show prompt~1:notes").stdout, "draft\n");
    });
}
