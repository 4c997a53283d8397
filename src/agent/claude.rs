//! Claude Code.

use std::{ffi::OsString, io::Write, os::unix::ffi::OsStrExt, path::Path};

use serde_json::{Map, Value, json};

use super::{
    Client,
    event::{Action, Call, Event, Reply, What},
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

pub struct Claude;

/// With the seconds that each may take, where the client's default is too short for a first snapshot.
const EVENTS: [(&str, Option<u32>); 12] = [
    ("SessionStart", None),
    ("UserPromptSubmit", Some(600)),
    ("PreToolUse", None),
    ("PreSkillShellCommand", None),
    ("PermissionRequest", None),
    ("PostToolUse", None),
    ("PostToolUseFailure", None),
    ("PostToolBatch", None),
    ("Interrupt", Some(60)),
    ("Stop", None),
    ("StopFailure", None),
    ("SessionEnd", Some(30)),
];

/// A subagent's own calls are reported one by one, so starting it changes nothing.
const READING_TOOLS: &str = "Read Grep Glob LS LSP NotebookRead WebFetch WebSearch ToolSearch Skill Agent Task SendMessage \
    TodoWrite TaskCreate TaskGet TaskList TaskUpdate TaskOutput TaskStop BashOutput KillShell AskUserQuestion \
    EnterPlanMode ExitPlanMode ListMcpResourcesTool ReadMcpResourceTool CronCreate CronDelete CronList ScheduleWakeup";

/// In `dontAsk` mode the client enters no worktree outside this directory.
pub(super) const WORKTREES: &str = ".claude/worktrees";

/// The session whose shell we were started from.
pub fn current_session() -> Option<String> {
    std::env::var("CLAUDE_CODE_SESSION_ID").ok().filter(|id| !id.is_empty())
}

/// Makes a command that starts Claude Code in a fork take `session`'s conversation along, unless it
/// names one of its own. `--continue` would find nothing in a new directory.
pub fn carry_conversation(command: &mut Vec<OsString>, session: &str) {
    let has = |command: &[OsString], flags: &[&str]| {
        command
            .iter()
            .any(|word| flags.iter().any(|flag| word.as_bytes().split(|&b| b == b'=').next() == Some(flag.as_bytes())))
    };
    if command.first().is_none_or(|program| Path::new(program).file_name() != Some("claude".as_ref())) {
        return;
    }
    let is_subcommand = command.get(1).is_some_and(|word| {
        ["mcp", "plugin", "doctor", "update", "install", "auth", "agents"].iter().any(|name| word == name)
    });
    if is_subcommand || has(command, &["--version", "-v", "--help", "-h"]) {
        return;
    }
    let mut extra = Vec::new();
    if !has(command, &["--resume", "-r"]) {
        command.retain(|word| word != "--continue" && word != "-c");
        extra.extend(["--resume", session]);
    }
    extra.extend((!has(command, &["--fork-session"])).then_some("--fork-session"));
    command.splice(1..1, extra.into_iter().map(OsString::from));
}

fn call(fields: &Object) -> Result<Call> {
    let (tool, input) = (fields.require("tool_name")?, fields.object("tool_input"));
    let action = match tool.as_str() {
        "Bash" | "PowerShell" | "Monitor" => input.text("command").map_or(Action::Unknown, Action::Shell),
        "Write" | "Edit" | "MultiEdit" | "NotebookEdit" => {
            let own = ["content", "new_string", "new_source"].map(|key| input.size(key));
            let bytes = input.objects("edits").iter().map(|edit| edit.size("new_string")).chain(own).sum();
            Action::Edit {
                paths: ["file_path", "notebook_path"].iter().filter_map(|key| input.path(key)).collect(),
                bytes,
            }
        }
        "EnterWorktree" => Action::Enter(input.path("path")),
        tool if READING_TOOLS.split(' ').any(|name| name == tool) => Action::Read,
        _ => Action::Unknown,
    };
    Ok(Call { id: fields.text("tool_use_id").unwrap_or_default(), tool, action })
}

fn between<'a>(text: &'a str, open: &str, close: &str) -> Option<&'a str> {
    Some(text.split_once(open)?.1.split_once(close)?.0)
}

impl Client for Claude {
    fn name(&self) -> &'static str {
        "claude"
    }

    fn title(&self) -> &'static str {
        "Claude Code"
    }

    fn parse(&self, input: &[u8]) -> Result<Option<Event>> {
        let fields = Object::parse(input)?;
        let name = fields.require("hook_event_name")?;
        let what = match name.as_str() {
            "SessionStart" => What::SessionStart(super::source(&fields)),
            "SessionEnd" => What::SessionEnd,
            "UserPromptSubmit" => match fields.text("prompt").unwrap_or_default() {
                note if note.starts_with("<task-notification>") => {
                    What::JobEnded(between(&note, "<tool-use-id>", "<").unwrap_or_default().into())
                }
                prompt => What::Prompt(prompt),
            },
            "PreToolUse" | "PreSkillShellCommand" => What::Before(call(&fields)?),
            "PermissionRequest" => What::Permission(call(&fields)?),
            "PostToolUse" => {
                let call = call(&fields)?;
                let has_job = call.tool == "Monitor"
                    || matches!(call.action, Action::Shell(_))
                        && fields.object("tool_response").has("backgroundTaskId");
                What::After { call, outcome: None, has_job }
            }
            "PostToolUseFailure" => {
                let outcome = if fields.has("is_interrupt") { Outcome::Interrupted } else { Outcome::Failed };
                What::After { call: call(&fields)?, outcome: Some(outcome), has_job: false }
            }
            "PostToolBatch" => {
                What::Settled(fields.objects("tool_calls").iter().filter_map(|call| call.text("tool_use_id")).collect())
            }
            "Stop" => {
                let is_shell = |task: &Object| task.text("type").is_none_or(|kind| kind != "subagent");
                What::Stop {
                    interrupted: false,
                    has_jobs: fields
                        .has("background_tasks")
                        .then(|| fields.objects("background_tasks").iter().any(is_shell)),
                }
            }
            "StopFailure" | "Interrupt" => What::Stop { interrupted: true, has_jobs: None },
            _ => return Ok(None),
        };
        let cwd = fields.path("cwd").filter(|cwd| cwd.is_absolute()).context("it has no absolute `cwd`")?;
        Ok(Some(Event {
            subagent: fields.text("agent_id"),
            title: fields.text("session_title"),
            launch_dir: home::env_path("CLAUDE_PROJECT_DIR").filter(|dir| dir.is_absolute()),
            pid: std::env::var("CLAUDE_PID").ok().and_then(|pid| pid.parse().ok()),
            transcript: fields.path("transcript_path"),
            confined_to: fields.text("permission_mode").filter(|mode| mode == "dontAsk").map(|_| WORKTREES),
            ..Event::new(what, name, fields.require("session_id")?, cwd)
        }))
    }

    fn render(&self, event: Option<&Event>, reply: &Reply) -> String {
        if let Some(file) = home::env_path("CLAUDE_ENV_FILE").filter(|_| !reply.environment.is_empty()) {
            let lines: String = reply
                .environment
                .iter()
                .map(|(name, value)| format!("export {name}={}\n", text::word(value.as_bytes())))
                .collect();
            let _ = std::fs::OpenOptions::new()
                .append(true)
                .create(true)
                .open(file)
                .and_then(|mut file| file.write_all(lines.as_bytes()));
        }
        render(event, reply)
    }

    fn installer(&self) -> Result<Box<dyn Installer>> {
        let dir = install::settings_dir("CLAUDE_CONFIG_DIR", ".claude")?;
        // Not `args`: a client that reads these settings and lacks it would run a bare `snapfork`,
        // whose usage error blocks the call.
        let groups = |program: &str| {
            let group = |(event, timeout): (&'static str, Option<u32>)| {
                let mut hook = json!({"type": "command", "command": install::command_line(program, "claude")});
                timeout.into_iter().for_each(|seconds| hook["timeout"] = seconds.into());
                (event, json!({"hooks": [hook]}))
            };
            EVENTS.map(group).into()
        };
        Ok(Box::new(JsonHooks {
            client: self.name(),
            file: dir.join("settings.json"),
            groups,
            preamble: &[],
            reminder: None,
        }))
    }

    fn continuation(&self, _: &str, path: &Path) -> String {
        format!("/cd {}", text::path(path))
    }

    fn entry_tool(&self) -> Option<&'static str> {
        Some("EnterWorktree")
    }
}

/// The reply in Claude Code's shape, which other clients have adopted.
pub(super) fn render(event: Option<&Event>, reply: &Reply) -> String {
    let mut specific = Map::new();
    if !reply.context.is_empty() {
        specific.insert("additionalContext".into(), reply.context.join("\n\n").into());
    }
    if let Some(reason) = &reply.denial {
        specific.extend([
            ("permissionDecision".into(), "deny".into()),
            ("permissionDecisionReason".into(), reason.as_str().into()),
        ]);
    }
    specific.extend(reply.enter.as_ref().map(|path| ("updatedInput".into(), json!({"path": path.to_string_lossy()}))));
    specific.extend(reply.approve.then(|| ("decision".into(), json!({"behavior": "allow"}))));
    let mut output = Map::from_iter(reply.message().map(|message| ("systemMessage".to_owned(), message.into())));
    if let Some(event) = event.filter(|_| !specific.is_empty()) {
        specific.insert("hookEventName".into(), event.name.as_str().into());
        output.insert("hookSpecificOutput".into(), specific.into());
    }
    if output.is_empty() { String::new() } else { format!("{}\n", Value::Object(output)) }
}
