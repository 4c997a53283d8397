//! opencode, whose hooks are functions in a JavaScript plugin. Ours passes each on as
//! `{"hook", "input", "output"}`, and adds the directory, its process and the top-level session.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::{
    Client,
    event::{Action, Call, Event, Reply, Source, What},
    install::Installer,
    patch,
    payload::Object,
};
use crate::{
    base::{
        self,
        error::{Context, Result, refuse},
        text,
    },
    project::home::{self, Home},
    vault::record::Outcome,
};

pub struct Opencode;

const PLUGIN: &str = include_str!("opencode.js");
/// Starts the one line of the plugin that differs between machines.
const PROGRAM: &str = "const PROGRAM = ";

/// A subagent's own calls are reported one by one, so starting it changes nothing.
const READING_TOOLS: &str =
    "read grep glob list lsp webfetch websearch codesearch todowrite todoread task skill question invalid plan_exit";

fn call(input: &Object, args: &Object) -> Result<Call> {
    let tool = input.require("tool")?;
    let action = match tool.as_str() {
        "bash" => args.text("command").map_or(Action::Unknown, Action::Shell),
        "write" | "edit" | "multiedit" => Action::Edit {
            paths: args.path("filePath").into_iter().collect(),
            bytes: args.size("content") + args.size("newString"),
        },
        "apply_patch" => args.text("patchText").map_or(Action::Unknown, |text| patch::action(&text)),
        tool if READING_TOOLS.split(' ').any(|name| name == tool) => Action::Read,
        _ => Action::Unknown,
    };
    Ok(Call { id: input.text("callID").unwrap_or_default(), tool, action })
}

/// A title that ends like `(fork #1)` is the only sign of one.
fn is_fork(title: &str) -> bool {
    let number = title.rsplit_once("(fork #").and_then(|(_, rest)| rest.strip_suffix(')'));
    number.is_some_and(|number| number.parse::<u32>().is_ok())
}

impl Client for Opencode {
    fn name(&self) -> &'static str {
        "opencode"
    }

    fn title(&self) -> &'static str {
        "opencode"
    }

    fn parse(&self, bytes: &[u8]) -> Result<Option<Event>> {
        let fields = Object::parse(bytes)?;
        let (name, input, output) = (fields.require("hook")?, fields.object("input"), fields.object("output"));
        let properties = input.object("properties");
        let number = |pointer| serde_json::from_slice::<Value>(bytes).ok()?.pointer(pointer)?.as_i64();
        let own_session = input.text("sessionID").or_else(|| properties.text("sessionID"));
        let session = fields.text("session").or_else(|| own_session.clone());
        let subagent = own_session.filter(|own| Some(own) != session.as_ref());
        let what = match name.as_str() {
            "session.created" if properties.object("info").text("title").is_some_and(|title| is_fork(&title)) => {
                What::SessionStart(Source::Forked)
            }
            "session.created" => What::SessionStart(Source::New),
            "session.resumed" => What::SessionStart(Source::Resumed),
            "chat.message" if subagent.is_none() => {
                let texts: Vec<_> = output.objects("parts").iter().filter_map(|part| part.text("text")).collect();
                What::Prompt(texts.join("\n"))
            }
            "tool.execute.before" => What::Before(call(&input, &output.object("args"))?),
            "tool.execute.after" => {
                let outcome = number("/output/metadata/exit").filter(|status| *status != 0).map(|_| Outcome::Failed);
                What::After { call: call(&input, &input.object("args"))?, outcome, has_job: false }
            }
            "tool.error" => What::Settled(input.text("callID").into_iter().collect()),
            "session.idle" => What::Stop { interrupted: false, has_jobs: None },
            _ => return Ok(None),
        };
        let dir = fields.path("directory").or_else(|| std::env::current_dir().ok());
        Ok(Some(Event {
            subagent,
            pid: number("/pid").and_then(|pid| pid.try_into().ok()),
            ..super::stationary(what, name, session.context("it has no `sessionID`")?, dir)?
        }))
    }

    fn render(&self, _: Option<&Event>, reply: &Reply) -> String {
        let environment: Map<_, _> =
            reply.environment.iter().map(|(name, value)| (name.to_string(), value.to_string_lossy().into())).collect();
        let (context, denial, message) = (reply.context.join("\n\n"), &reply.denial, reply.message());
        format!("{}\n", json!({"context": context, "denial": denial, "message": message, "environment": environment}))
    }

    fn installer(&self) -> Result<Box<dyn Installer>> {
        let dir = home::xdg("XDG_CONFIG_HOME", ".config").context("HOME is not set")?;
        Ok(Box::new(Plugin(dir.join("opencode/plugins/snapfork.js"))))
    }

    /// A session keeps its directory wherever it is opened. Importing it again moves it.
    fn continuation(&self, session: &str, path: &Path) -> String {
        // The conversation is private, so it stays out of the worktree.
        let private = Home::find().map(|home| home.dir().to_owned()).unwrap_or_default();
        let file = text::path_word(&private.join(format!("{}.json", &base::key(session.as_bytes())[..8])));
        let (dir, session) = (text::path_word(path), text::word(session));
        format!(
            "cd {dir} && opencode export {session} > {file} && opencode import {file} && rm {file} \
            && opencode --session {session}"
        )
    }
}

/// A file that is all ours.
struct Plugin(PathBuf);

impl Installer for Plugin {
    fn file(&self) -> &Path {
        &self.0
    }

    fn client_dir(&self) -> Option<&Path> {
        self.0.ancestors().nth(2)
    }

    fn add(&self, text: Option<&str>, program: &str) -> Result<String> {
        if let Some(text) = text
            && self.program(text)?.is_none()
        {
            let message = format!("{} is a plugin that snapfork did not write", text::path(&self.0));
            return Err(refuse(message).hint("rename that file, and try again").into());
        }
        Ok(PLUGIN.replacen(&format!("{PROGRAM}\"snapfork\""), &format!("{PROGRAM}{}", json!(program)), 1))
    }

    fn remove(&self, _: &str) -> Result<Option<String>> {
        Ok(None)
    }

    fn program(&self, text: &str) -> Result<Option<String>> {
        let quoted = text.lines().find_map(|line| line.strip_prefix(PROGRAM)?.strip_suffix(';'));
        Ok(quoted.filter(|_| text.contains("`snapfork init`")).and_then(|quoted| serde_json::from_str(quoted).ok()))
    }

    fn reminder(&self) -> Option<&'static str> {
        None
    }
}
