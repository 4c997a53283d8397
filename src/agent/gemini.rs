//! Gemini CLI.

use std::path::Path;

use serde_json::json;

use super::{
    Client, claude,
    event::{Action, Call, Event, Reply, What},
    install::{self, Installer, JsonHooks},
    payload::Object,
};
use crate::{
    base::{self, error::Result, text},
    vault::record::Outcome,
};

pub struct Gemini;

const EVENTS: [&str; 6] = ["SessionStart", "BeforeAgent", "BeforeTool", "AfterTool", "AfterAgent", "SessionEnd"];

/// The client's default of a minute is too short for some first snapshots.
const TIMEOUT_MILLISECONDS: u32 = 600_000;

const READING_TOOLS: &str = "read_file read_many_files list_directory glob grep_search search_file_content web_fetch \
    google_web_search write_todos ask_user activate_skill get_internal_docs enter_plan_mode exit_plan_mode \
    list_mcp_resources read_mcp_resource update_topic complete_task";

fn call(fields: &Object) -> Result<Call> {
    let (tool, input) = (fields.require("tool_name")?, fields.object("tool_input"));
    let (command, file) = (input.text("command"), input.path("file_path"));
    // The client gives a call no id. It may make a file's path absolute between the two events.
    let file_name = file.as_deref().and_then(Path::file_name);
    let id = base::key(format!("{tool} {command:?} {file_name:?}").as_bytes());
    let action = match tool.as_str() {
        "run_shell_command" => command.map_or(Action::Unknown, Action::Shell),
        "write_file" | "replace" => {
            Action::Edit { paths: file.into_iter().collect(), bytes: input.size("content") + input.size("new_string") }
        }
        tool if READING_TOOLS.split(' ').any(|name| name == tool) => Action::Read,
        _ => Action::Unknown,
    };
    Ok(Call { id, tool, action })
}

fn after(fields: &Object) -> Result<What> {
    let (call, response) = (call(fields)?, fields.object("tool_response"));
    let is_shell = matches!(call.action, Action::Shell(_));
    // The status follows the output, and only if it is not zero.
    let has_status = |output: String| output.lines().rev().take(4).any(|line| line.starts_with("Exit Code: "));
    let has_failed = response.has("error") || is_shell && response.text("llmContent").is_some_and(has_status);
    let has_job = is_shell && fields.object("tool_input").has("is_background");
    Ok(What::After { call, outcome: has_failed.then_some(Outcome::Failed), has_job })
}

impl Client for Gemini {
    fn name(&self) -> &'static str {
        "gemini"
    }

    fn title(&self) -> &'static str {
        "Gemini CLI"
    }

    fn parse(&self, input: &[u8]) -> Result<Option<Event>> {
        let fields = Object::parse(input)?;
        let name = fields.require("hook_event_name")?;
        let what = match name.as_str() {
            "SessionStart" => What::SessionStart(super::source(&fields)),
            "SessionEnd" => What::SessionEnd,
            "BeforeAgent" => {
                let prompt = fields.text("prompt").unwrap_or_default();
                // Without a terminal, what a hook said at the start comes back in front of the prompt.
                let typed = prompt.strip_prefix("<hook_context>").and_then(|rest| rest.split_once("</hook_context>"));
                What::Prompt(typed.map_or(prompt.as_str(), |(_, typed)| typed.trim_start()).into())
            }
            "BeforeTool" => What::Before(call(&fields)?),
            "AfterTool" => after(&fields)?,
            "AfterAgent" => What::Stop { interrupted: false, has_jobs: None },
            _ => return Ok(None),
        };
        let event = super::stationary(what, name, fields.require("session_id")?, fields.path("cwd"))?;
        Ok(Some(Event { hears_before_calls: false, ..event }))
    }

    fn render(&self, event: Option<&Event>, reply: &Reply) -> String {
        match &reply.denial {
            Some(reason) => {
                format!("{}\n", json!({"decision": "deny", "reason": reason, "systemMessage": reply.message()}))
            }
            None => claude::render(event, reply),
        }
    }

    fn installer(&self) -> Result<Box<dyn Installer>> {
        let groups = |program: &str| {
            let command = install::command_line(program, "gemini");
            let hook =
                json!({"name": "snapfork", "type": "command", "command": command, "timeout": TIMEOUT_MILLISECONDS});
            EVENTS.map(|event| (event, json!({"hooks": [hook]}))).into()
        };
        Ok(Box::new(JsonHooks {
            client: self.name(),
            file: install::settings_dir("GEMINI_CLI_HOME", "")?.join(".gemini/settings.json"),
            groups,
            preamble: &[],
            reminder: Some("trust the project's folder when `gemini` asks"),
        }))
    }

    /// Its sessions belong to one directory, so a fork starts a new one.
    fn continuation(&self, _: &str, path: &Path) -> String {
        format!("cd {} && gemini", text::path_word(path))
    }
}
