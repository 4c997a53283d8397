//! Cursor. This follows its documentation, and has not been run against the client.

use std::path::{Path, PathBuf};

use gix::bstr::ByteSlice;
use serde::Deserialize;
use serde_json::json;

use super::{
    Client,
    event::{Action, Call, Event, Reply, Source, What},
    install::{self, Installer, JsonHooks},
    payload::Object,
};
use crate::{
    base::{
        error::{Context, Result},
        text,
    },
    project::home,
    vault::record::Outcome,
};

pub struct Cursor;

/// The tool events cover the shell, edits and MCP, which also have older events of their own.
const EVENTS: [&str; 7] =
    ["sessionStart", "beforeSubmitPrompt", "preToolUse", "postToolUse", "postToolUseFailure", "stop", "sessionEnd"];

const READING_TOOLS: &str = "Read Grep Glob List LS SemanticSearch ReadLints WebFetch WebSearch TodoWrite Task";

#[derive(Default, Deserialize)]
struct Window {
    workspace_roots: Vec<PathBuf>,
}

/// Whether this input is Cursor's, whichever hook it was sent to.
pub fn is_sender(input: &[u8]) -> bool {
    input.contains_str("\"cursor_version\"") && Object::parse(input).is_ok_and(|fields| fields.has("cursor_version"))
}

fn call(fields: &Object) -> Result<Call> {
    let (tool, input) = (fields.require("tool_name")?, fields.object("tool_input"));
    let action = match tool.as_str() {
        "Shell" => input.text("command").map_or(Action::Unknown, Action::Shell),
        "Write" | "Edit" | "StrReplace" | "Delete" => Action::Edit {
            paths: ["file_path", "path"].iter().filter_map(|key| input.path(key)).take(1).collect(),
            bytes: ["content", "contents", "new_string"].iter().map(|key| input.size(key)).sum(),
        },
        tool if READING_TOOLS.split(' ').any(|name| name == tool) => Action::Read,
        _ => Action::Unknown,
    };
    Ok(Call { id: fields.text("tool_use_id").unwrap_or_default(), tool, action })
}

/// The call of an older event, which has no id.
fn older_call(fields: &Object) -> Result<Call> {
    let (tool, action) = match fields.path("file_path") {
        Some(file) => ("Write", Action::Edit { paths: vec![file], bytes: 0 }),
        None => ("Shell", Action::Shell(fields.require("command")?)),
    };
    Ok(Call { id: tool.into(), tool: tool.into(), action })
}

impl Client for Cursor {
    fn name(&self) -> &'static str {
        "cursor"
    }

    fn title(&self) -> &'static str {
        "Cursor"
    }

    fn parse(&self, input: &[u8]) -> Result<Option<Event>> {
        let fields = Object::parse(input)?;
        let name = fields.require("hook_event_name")?;
        let after = |call, outcome| What::After { call, outcome, has_job: false };
        let what = match name.as_str() {
            "sessionStart" => What::SessionStart(Source::New),
            "sessionEnd" => What::SessionEnd,
            "beforeSubmitPrompt" => What::Prompt(fields.text("prompt").unwrap_or_default()),
            "preToolUse" => What::Before(call(&fields)?),
            "postToolUse" => after(call(&fields)?, None),
            "postToolUseFailure" if fields.has("is_interrupt") => after(call(&fields)?, Some(Outcome::Interrupted)),
            "postToolUseFailure" => after(call(&fields)?, Some(Outcome::Failed)),
            "beforeShellExecution" => What::Before(older_call(&fields)?),
            "afterShellExecution" | "afterFileEdit" => after(older_call(&fields)?, None),
            "stop" => {
                let interrupted = fields.text("status").is_some_and(|status| status != "completed");
                What::Stop { interrupted, has_jobs: None }
            }
            _ => return Ok(None),
        };
        // Only a call has a directory of its own, and even that can be empty.
        let cwd = fields.path("cwd").filter(|cwd| cwd.is_absolute());
        let roots = serde_json::from_slice::<Window>(input).unwrap_or_default().workspace_roots;
        let root = roots.iter().find(|root| cwd.as_ref().is_some_and(|cwd| cwd.starts_with(root))).or(roots.first());
        let session = fields.require("conversation_id").or_else(|_| fields.require("session_id"))?;
        let event = super::stationary(what, name, session, root.or(cwd.as_ref()).cloned())?;
        Ok(Some(Event { cwd: cwd.unwrap_or_else(|| event.cwd.clone()), hears_before_calls: false, ..event }))
    }

    /// It never says "allow", which could skip a question to the user.
    fn render(&self, event: Option<&Event>, reply: &Reply) -> String {
        if let Some(reason) = &reply.denial {
            let message = reply.message().unwrap_or_else(|| reason.clone());
            return format!("{}\n", json!({"permission": "deny", "agent_message": reason, "user_message": message}));
        }
        // The client shows the user a hook's message only when it blocks something.
        let alert = reply.message().map(|message| format!("Pass this on to the user: {message}"));
        let context: Vec<_> = reply.context.iter().cloned().chain(alert).collect();
        let Some(event) = event.filter(|event| event.takes_context() && !context.is_empty()) else {
            return String::new();
        };
        let mut output = json!({"additional_context": context.join("\n\n")});
        if matches!(event.what, What::Prompt(_)) {
            output["continue"] = true.into();
        }
        format!("{output}\n")
    }

    fn installer(&self) -> Result<Box<dyn Installer>> {
        let groups = |program: &str| {
            let hook = json!({"command": install::command_line(program, "cursor"), "timeout": 600});
            EVENTS.map(|event| (event, hook.clone())).into()
        };
        Ok(Box::new(JsonHooks {
            client: self.name(),
            file: home::user_home().context("HOME is not set")?.join(".cursor/hooks.json"),
            groups,
            preamble: &[("version", 1)],
            reminder: None,
        }))
    }

    fn continuation(&self, _: &str, path: &Path) -> String {
        format!("cursor {}", text::path_word(path))
    }
}
