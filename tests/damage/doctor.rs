//! `doctor` finds what is wrong, and repairs what it safely can.

use crate::support::Project;

fn with_steps() -> Project {
    let project = Project::basic();
    project.snap();
    project.write("a", "v2\n");
    project.snap();
    project
}

#[track_caller]
fn repairs(project: &Project, what: &str) {
    project.snapfork("doctor --dry-run").says("to repair").says(what);
    project.snapfork("doctor").says("repaired").says(what);
    assert!(!project.snapfork("doctor").stdout.contains("repaired"));
    project.fsck();
}

#[test]
fn a_sound_project_needs_nothing() {
    let report = with_steps().json("doctor");
    let findings = report["findings"].as_array().unwrap();
    for check in ["vault", "hidden ref", "interrupted work"] {
        assert!(findings.iter().any(|found| found["check"] == check && found["verdict"] == "fine"), "{report}");
    }
}

#[test]
fn a_damaged_hidden_ref() {
    let tip = "rm .git/objects/$(git rev-parse SNAPFORK_HEAD | sed 's|..|&/|')";
    let blob = "rm .git/objects/$(git rev-parse SNAPFORK_HEAD:a | sed 's|..|&/|')";
    for damage in [": >.git/SNAPFORK_HEAD", tip, blob] {
        let project = with_steps();
        project.sh(damage);
        repairs(&project, "SNAPFORK_HEAD");
        assert_eq!(project.git("show SNAPFORK_HEAD:a"), "v2");
    }
}

#[test]
fn a_damaged_timeline_ref() {
    for damage in [": >refs/snapfork/main", "rm refs/snapfork/main"] {
        let project = with_steps();
        project.at(project.vault()).sh(damage);
        repairs(&project, "timeline");
        assert_eq!(project.log().len(), 2);
    }
}

#[test]
fn an_empty_ref_that_a_crash_left() {
    let project = with_steps();
    project.write(".git/refs/heads/torn", "");
    repairs(&project, "refs/heads/torn");
}

#[test]
fn hooks_that_name_a_program_which_is_gone() {
    let project = with_steps();
    project.sh(
        "mkdir ../old; cp \"$(command -v snapfork)\" ../old; PATH=$(dirname $PWD)/old snapfork init --agent claude",
    );
    project.sh("rm -r ../old; sed -i 's|\"snapfork hook|\"/gone/snapfork hook|' ~/.claude/settings.json");
    repairs(&project, "hooks");
}

#[test]
fn lost_content_is_a_problem() {
    let project = with_steps();
    project
        .at(project.vault())
        .sh(&format!("rm objects/$(git -C {} rev-parse HEAD:b | sed 's|..|&/|')", project.root.display()));
    project.sh("rm -rf .git");
    project.try_snapfork("doctor").exits(1).says("cannot be restored whole");
    let step = project.snap();
    project.sh("rm b");
    project.snapfork(&format!("restore {step}"));
    assert_eq!(project.read("b"), "v1\n");
}

#[test]
fn a_lost_repository_is_a_problem() {
    let project = with_steps();
    project.sh("rm .git/HEAD");
    project.try_snapfork("doctor").exits(1).says("snapfork recover");
}

#[test]
fn a_newer_vault_is_refused_with_the_upgrade_to_make() {
    let project = with_steps();
    project.write(project.vault().join("format.json"), r#"{"version": 99}"#);
    project.write("a", "v3\n");
    for command in ["snap", "undo", "log", "gc", "doctor"] {
        project.try_snapfork(command).exits(1).says("format 99").says("upgrade snapfork");
    }
    assert_eq!(project.read("a"), "v3\n");
}
