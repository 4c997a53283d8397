//! Hooks in a JSON file with a list for each event under `hooks`. An item is a hook, or a group with
//! hooks of its own. Comments and layout are kept.

use std::path::{Path, PathBuf};

use jsonc_parser::{
    ParseOptions,
    cst::{CstInputValue, CstNode, CstObject, CstRootNode},
};
use serde_json::Value;

use super::Installer;
use crate::base::{
    error::{Error, Result, refuse},
    text,
};

pub struct JsonHooks {
    pub client: &'static str,
    pub file: PathBuf,
    /// Our item for each event, given the program's path.
    pub groups: fn(&str) -> Vec<(&'static str, Value)>,
    /// Numbers that the file must have at its top level.
    pub preamble: &'static [(&'static str, u32)],
    pub reminder: Option<&'static str>,
}

/// A hook's command, for a shell to run.
pub fn command_line(program: &str, client: &str) -> String {
    format!("{} hook {client}", text::word(program))
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(fields) => {
            CstInputValue::Object(fields.iter().map(|(key, value)| (key.clone(), input(value))).collect())
        }
    }
}

/// One of our hooks in a file.
struct Found {
    event: String,
    /// The item of the event's list that is it or holds it.
    item: CstNode,
    hook: CstNode,
    program: String,
}

impl JsonHooks {
    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        refuse(format!("{} cannot be read as settings: {}", text::path(&self.file), text::escape(why.to_string())))
            .hint("fix that file, and try again")
            .into()
    }

    fn parse(&self, text: &str) -> Result<(CstRootNode, CstObject)> {
        // Comments and trailing commas only: what no client would read is no file to add to.
        let options = ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            allow_hexadecimal_numbers: false,
            allow_unary_plus_numbers: false,
            ..Default::default()
        };
        let root = CstRootNode::parse(text::without_bom(text), &options).map_err(|error| self.refusal(error))?;
        let top = root.object_value_or_create().ok_or_else(|| self.refusal("it is not a JSON object"))?;
        // A client reads the last of them, and an edit would go to the first.
        if top.properties().iter().filter(|field| field.decoded_name().as_deref() == Some("hooks")).count() > 1 {
            return Err(self.refusal("it has `hooks` twice"));
        }
        Ok((root, top))
    }

    /// What `text` has beyond plain JSON that we can edit, but that its client was seen to reject.
    fn unreadable_form(&self, text: &str) -> Option<&'static str> {
        let (takes_bom, takes_comments) = match self.client {
            "claude" => (true, false),
            "codex" => (false, false),
            "gemini" => (false, true),
            _ => return None,
        };
        let json = text::without_bom(text);
        let rejects = |allow_comments, allow_trailing_commas| {
            let options = ParseOptions { allow_comments, allow_trailing_commas, ..Default::default() };
            CstRootNode::parse(json, &options).is_err()
        };
        let forms = [
            ("a byte-order mark", !takes_bom && json != text),
            ("comments", rejects(takes_comments, true)),
            ("a trailing comma", rejects(true, false)),
        ];
        forms.into_iter().find(|(_, is_rejected)| *is_rejected).map(|(form, _)| form)
    }

    fn settings(&self, text: &str) -> Value {
        self.parse(text).ok().and_then(|(root, _)| root.to_serde_value()).unwrap_or_default()
    }

    /// The program of a hook that is ours, whether it is given as a command line or with arguments.
    fn program_of(&self, hook: &CstNode) -> Option<String> {
        let hook = hook.to_serde_value()?;
        let command = hook.get("command")?.as_str()?;
        let words = match hook.get("args").and_then(Value::as_array) {
            Some(args) => {
                [command].into_iter().chain(args.iter().filter_map(Value::as_str)).map(str::to_owned).collect()
            }
            None => shlex::split(command)?,
        };
        let [program, hook, client] = <[String; 3]>::try_from(words).ok()?;
        let is_snapfork = || {
            Path::new(&program).file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"snapfork"))
                || super::program().is_ok_and(|own| own == program)
        };
        (hook == "hook" && client == self.client && is_snapfork()).then_some(program)
    }

    fn find(&self, top: &CstObject) -> Vec<Found> {
        let mut found = Vec::new();
        for event in top.object_value("hooks").iter().flat_map(CstObject::properties) {
            for item in event.array_value().iter().flat_map(|list| list.elements()) {
                let hooks = item
                    .as_object()
                    .and_then(|group| group.array_value("hooks"))
                    .map_or_else(|| vec![item.clone()], |hooks| hooks.elements());
                let ours = hooks.into_iter().filter_map(|hook| Some((self.program_of(&hook)?, hook)));
                found.extend(ours.map(|(program, hook)| Found {
                    event: event.decoded_name().unwrap_or_default(),
                    item: item.clone(),
                    hook,
                    program,
                }));
            }
        }
        found
    }

    /// Removes the hook, and the group and the list that it leaves empty.
    fn take_out(&self, top: &CstObject, Found { event, item, hook, .. }: Found) {
        let has_others = item
            .as_object()
            .and_then(|group| group.array_value("hooks"))
            .is_some_and(|hooks| hooks.elements().len() > 1);
        if has_others {
            hook.remove();
        } else {
            item.remove();
        }
        if let Some(list) = top.object_value("hooks").and_then(|hooks| hooks.get(&event))
            && list.array_value().is_some_and(|list| list.elements().is_empty())
        {
            list.remove();
        }
    }
}

/// `new` with the byte-order mark that `old` had.
fn like(old: &str, new: &CstRootNode) -> String {
    format!("{}{new}", &old[..old.len() - text::without_bom(old).len()])
}

impl Installer for JsonHooks {
    fn file(&self) -> &Path {
        &self.file
    }

    fn add(&self, text: Option<&str>, program: &str) -> Result<String> {
        let text = text.unwrap_or("{}\n");
        let ((root, top), mut wanted) = (self.parse(text)?, (self.groups)(program));
        for found in self.find(&top) {
            match wanted
                .iter()
                .position(|(event, group)| *event == found.event && found.item.to_serde_value().as_ref() == Some(group))
            {
                Some(at) => drop(wanted.remove(at)),
                None => self.take_out(&top, found),
            }
        }
        for (key, number) in self.preamble.iter().filter(|(key, _)| top.get(key).is_none()) {
            top.append(key, CstInputValue::Number(number.to_string()));
        }
        let hooks = top.object_value_or_create("hooks").ok_or_else(|| self.refusal("`hooks` is not an object"))?;
        for (event, group) in wanted {
            hooks
                .array_value_or_create(event)
                .ok_or_else(|| self.refusal(format!("`hooks.{event}` is not a list")))?
                .append(input(&group));
        }
        Ok(like(text, &root))
    }

    fn remove(&self, text: &str) -> Result<Option<String>> {
        let (root, top) = self.parse(text)?;
        self.find(&top).into_iter().for_each(|found| self.take_out(&top, found));
        if let Some(hooks) = top.get("hooks")
            && hooks.object_value().is_some_and(|hooks| hooks.properties().is_empty())
        {
            hooks.remove();
        }
        Ok(Some(like(text, &root)))
    }

    fn program(&self, text: &str) -> Result<Option<String>> {
        let (_root, top) = self.parse(text)?;
        Ok(self.find(&top).into_iter().next().map(|found| found.program))
    }

    fn has_plugin(&self, text: &str) -> bool {
        let settings = self.settings(text);
        let mut plugins = settings["enabledPlugins"].as_object().into_iter().flatten();
        plugins.any(|(name, is_on)| name.starts_with("snapfork@") && is_on == true)
    }

    fn obstacle(&self, text: &str) -> Option<String> {
        if let Some(form) = self.unreadable_form(text) {
            return Some(format!("the agent cannot read {} as long as it has {form}", text::path(&self.file)));
        }
        let settings = self.settings(text);
        let switches = [
            ("disableAllHooks", settings["disableAllHooks"] == true),
            ("hooksConfig.enabled", settings["hooksConfig"]["enabled"] == false),
        ];
        switches.into_iter().find(|(_, is_off)| *is_off).map(|(name, _)| format!("`{name}` turns them off"))
    }

    fn reminder(&self) -> Option<&'static str> {
        self.reminder
    }
}
