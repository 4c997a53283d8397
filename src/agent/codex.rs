//! Codex CLI, whose hooks follow Claude Code's.

use std::path::Path;

use serde_json::json;

use super::{
    Client, claude,
    event::{Action, Call, Event, Reply, What},
    install::{self, Installer, JsonHooks},
    patch,
    payload::Object,
};
use crate::base::{error::Result, text};

pub struct Codex;

/// With the seconds that each may take. The client allows the last two no more.
const EVENTS: [(&str, u32); 7] = [
    ("SessionStart", 600),
    ("UserPromptSubmit", 600),
    ("PreToolUse", 600),
    ("PostToolUse", 600),
    ("Stop", 600),
    ("Interrupt", 3),
    ("SessionEnd", 3),
];

/// A subagent's own calls are reported one by one, so starting it changes nothing.
const READING_TOOLS: &str = "update_plan view_image web_search tool_search request_user_input list_mcp_resources \
    list_mcp_resource_templates read_mcp_resource spawn_agent send_input wait_agent resume_agent close_agent";

fn call(fields: &Object) -> Result<Call> {
    let tool = fields.require("tool_name")?;
    let action = match (tool.as_str(), fields.object("tool_input").text("command")) {
        ("Bash", Some(command)) => Action::Shell(command),
        ("apply_patch", Some(patch)) => patch::action(&patch),
        (tool, _) if READING_TOOLS.split(' ').any(|name| name == tool) => Action::Read,
        _ => Action::Unknown,
    };
    Ok(Call { id: fields.text("tool_use_id").unwrap_or_default(), tool, action })
}

impl Client for Codex {
    fn name(&self) -> &'static str {
        "codex"
    }

    fn title(&self) -> &'static str {
        "Codex"
    }

    fn parse(&self, input: &[u8]) -> Result<Option<Event>> {
        let fields = Object::parse(input)?;
        let name = fields.require("hook_event_name")?;
        let what = match name.as_str() {
            "SessionStart" => What::SessionStart(super::source(&fields)),
            "SessionEnd" => What::SessionEnd,
            "UserPromptSubmit" => What::Prompt(fields.text("prompt").unwrap_or_default()),
            "PreToolUse" => What::Before(call(&fields)?),
            // The event has a command's output, but not its exit status.
            "PostToolUse" => What::After { call: call(&fields)?, outcome: None, has_job: false },
            "Stop" | "Interrupt" => What::Stop { interrupted: name == "Interrupt", has_jobs: None },
            _ => return Ok(None),
        };
        Ok(Some(Event {
            subagent: fields.text("agent_id"),
            transcript: fields.path("transcript_path"),
            ..super::stationary(what, name, fields.require("session_id")?, fields.path("cwd"))?
        }))
    }

    fn render(&self, event: Option<&Event>, reply: &Reply) -> String {
        claude::render(event, reply)
    }

    fn installer(&self) -> Result<Box<dyn Installer>> {
        let groups = |program: &str| {
            let command = install::command_line(program, "codex");
            let group = |timeout| json!({"hooks": [{"type": "command", "command": command, "timeout": timeout}]});
            EVENTS.map(|(event, timeout)| (event, group(timeout))).into()
        };
        Ok(Box::new(JsonHooks {
            client: self.name(),
            file: install::settings_dir("CODEX_HOME", ".codex")?.join("hooks.json"),
            groups,
            preamble: &[],
            reminder: Some("start `codex` and trust them when it asks"),
        }))
    }

    fn continuation(&self, session: &str, path: &Path) -> String {
        format!("codex -C {} resume {}", text::path_word(path), text::word(session))
    }
}
