//! A Claude Code session, played from the payloads that the real client sends.

use std::{
    path::Path,
    sync::atomic::{AtomicU64, Ordering},
};

use serde_json::{Value, json};

use super::{BINARY, Project, Ran};

pub struct Session {
    pub project: Project,
    pub id: String,
}

/// `name` is a file of `fixtures/payloads`, without its extension.
pub fn fixture(name: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("fixtures/payloads/{name}.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// The fields of a Bash call, with an id of its own.
pub fn bash(command: &str) -> Value {
    tool("Bash", json!({"command": command}))
}

pub fn tool(name: &str, input: Value) -> Value {
    static CALLS: AtomicU64 = AtomicU64::new(0);
    json!({"tool_name": name, "tool_input": input, "tool_use_id": format!("toolu_{}", CALLS.fetch_add(1, Ordering::Relaxed))})
}

impl Project {
    pub fn session(&self, id: &str) -> Session {
        Session { project: self.clone(), id: id.into() }
    }

    /// Runs a script as an agent's Bash call would, between its hooks.
    #[track_caller]
    pub fn agent_runs(&self, script: &str) -> Value {
        self.session("session-1").runs(script)
    }
}

impl Session {
    /// A Claude Code fixture, as this session would send it, with `fields` in place of its own.
    pub fn payload(&self, name: &str, fields: &Value) -> Value {
        let mut payload = fixture(&format!("claude-code/{name}"));
        (payload["session_id"], payload["cwd"]) = (json!(self.id), json!(self.project.root));
        payload["transcript_path"] = json!(self.project.home().join(format!("{}.jsonl", self.id)));
        fields.as_object().into_iter().flatten().for_each(|(key, value)| payload[key] = value.clone());
        payload
    }

    /// Sends an event, and returns the reply: null if the hook printed nothing.
    #[track_caller]
    pub fn send(&self, name: &str, fields: &Value) -> Value {
        let input = self.payload(name, fields).to_string();
        let ran = Ran::of(self.project.command(BINARY).args(["hook", "claude"]), input.as_bytes()).exits(0);
        if ran.stdout.is_empty() { Value::Null } else { ran.json() }
    }

    #[track_caller]
    pub fn prompt(&self, text: &str) -> Value {
        self.send("UserPromptSubmit.prompt", &json!({"prompt": text}))
    }

    #[track_caller]
    pub fn before(&self, call: &Value) -> Value {
        self.send("PreToolUse.Bash", call)
    }

    #[track_caller]
    pub fn after(&self, call: &Value) -> Value {
        self.send("PostToolUse.Bash", call)
    }

    /// Runs a script that must succeed between its hooks, and returns the reply to the second.
    #[track_caller]
    pub fn runs(&self, script: &str) -> Value {
        let call = bash(script);
        let reply = self.before(&call);
        assert_eq!(denial(&reply), None);
        assert!(!message(&reply).contains("this step is not protected"), "{reply}");
        self.project.sh(script);
        self.after(&call)
    }
}

/// What the model is told.
pub fn context(reply: &Value) -> &str {
    reply["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default()
}

/// What the user is told.
pub fn message(reply: &Value) -> &str {
    reply["systemMessage"].as_str().unwrap_or_default()
}

/// Why the call is blocked, if it is.
pub fn denial(reply: &Value) -> Option<&str> {
    let output = &reply["hookSpecificOutput"];
    output["permissionDecisionReason"].as_str().filter(|_| output["permissionDecision"] == "deny")
}
