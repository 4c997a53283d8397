//! What can be checked of the Claude Code plugin without the client.

use std::path::Path;

use serde_json::Value;

use crate::support::{Project, Ran};

fn plugin() -> std::path::PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("plugin")
}

fn read(path: impl AsRef<Path>) -> Value {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

#[test]
fn the_plugin_has_the_hooks_that_init_adds_and_the_crates_version() {
    let project = Project::basic();
    project.snapfork("init --agent claude");
    let events = |settings: Value| -> Vec<_> {
        let events = settings["hooks"].as_object().unwrap().iter();
        events.map(|(event, groups)| (event.clone(), groups[0]["hooks"][0]["timeout"].clone())).collect()
    };
    let installed = events(read(project.home().join(".claude/settings.json")));
    assert_eq!(events(read(plugin().join("hooks/hooks.json"))), installed);
    assert_eq!(read(plugin().join(".claude-plugin/plugin.json"))["version"], env!("CARGO_PKG_VERSION"));
}

#[test]
fn the_launcher_passes_over_itself_and_over_the_project() {
    let project = Project::basic();
    project.sh("printf '#!/bin/sh\\necho planted' > snapfork; chmod +x snapfork");
    let path = format!(".::{}:{}", plugin().join("bin").display(), project.sh("echo $PATH"));
    let mut launcher = project.with_env("PATH", path).command(plugin().join("bin/snapfork"));
    Ran::of(launcher.arg("--version"), b"").exits(0).says(env!("CARGO_PKG_VERSION"));
}
