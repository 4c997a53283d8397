//! Gemini CLI.

use serde_json::json;

use crate::{
    harness::{Agent, assert_has_the_work, offline},
    model::call,
    support::BINARY,
    wire::Call,
};

const PRINT: &str = "gemini --model gemini-2.5-pro --approval-mode yolo";

fn gemini() -> Agent {
    let mut agent = Agent::new("gemini", "GEMINI_BIN");
    let url = agent.model.url.clone();
    agent.set(&[("GEMINI_API_KEY", "no-key-is-needed"), ("GOOGLE_GEMINI_BASE_URL", &url)]);
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        "privacy": {"usageStatisticsEnabled": false},
        "general": {"enableAutoUpdate": false},
    });
    agent.write_settings(".gemini/settings.json", &settings);
    let trusted = json!({agent.project.root.to_str().unwrap(): "TRUST_FOLDER"});
    agent.write_settings(".gemini/trustedFolders.json", &trusted);
    agent.init();
    agent
}

fn shell(command: &str) -> Call {
    call("run_shell_command", json!({"command": command}))
}

fn write(path: &str) -> Call {
    call("write_file", json!({"file_path": path, "content": "new\n"}))
}

#[test]
#[ignore = "needs Gemini CLI"]
fn a_session_is_recorded_and_undone() {
    offline(|| {
        let steps = gemini().assert_protects(&format!("{PRINT} -p"), write("written"), shell);
        assert_eq!((&steps[1]["outcome"], &steps[2]["outcome"]), (&json!("failed"), &json!(null)));
    });
}

#[test]
#[ignore = "needs Gemini CLI"]
fn the_model_is_kept_to_its_task_and_hears_of_an_undo_within_a_turn() {
    offline(|| {
        let agent = gemini();
        let handoff = json!({
            "symptom": "it is slow", "evidence": ["a profile"], "allowed_files": ["a", "qmarker"],
            "acceptance": {"commands": ["true"]}, "risks": ["none"],
        });
        agent.write_settings("handoff.json", &handoff);
        agent.project.snapfork("task set ../home/handoff.json");
        let calls =
            [write("b"), shell("touch qmarker"), shell(&format!("{BINARY} undo > /dev/null 2>&1")), shell("ls")];
        agent.run(&format!("{PRINT} -p"), "start", calls);
        assert_has_the_work(&agent.project);
        assert!(!agent.project.exists("qmarker"));
        agent.model.assert_heard("snapfork changed this working tree");
    });
}
