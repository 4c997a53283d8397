//! Adds our hooks to a client's user-level settings, and takes them out again. A project's own
//! settings would not do: `git clean -fdx` deletes them just when they are needed.

use std::{
    fs,
    path::{Path, PathBuf},
};

use jsonc_parser::cst::{CstInputValue, CstNode, CstObject, CstRootNode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    base::{
        self, durable,
        error::{Context, IoContext, Result, refuse, remove_if_exists},
        path, text,
    },
    project::home::Home,
};

/// How one client's file holds our hooks. It works on text, and touches no file.
pub trait Installer {
    fn file(&self) -> &Path;
    /// The text with hooks that run `program`, in place of any of ours that it had.
    fn add(&self, text: Option<&str>, program: &str) -> Result<String>;
    /// The text without our hooks, or `None` if nothing would be left of the file.
    fn remove(&self, text: &str) -> Result<Option<String>>;
    /// The program that our hooks in `text` run, if it has any.
    fn program(&self, text: &str) -> Result<Option<String>>;
    /// What the user must still do.
    fn reminder(&self) -> Option<&'static str>;
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Changed {
    Added,
    Updated,
    Removed,
    Nothing,
}

#[derive(PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "state", content = "detail")]
pub enum Health {
    Absent,
    Installed,
    /// Some are missing, or they run a program that is gone.
    Broken(String),
}

/// The file as it was before our hooks, so that removing them gives back its very bytes.
#[derive(Serialize, Deserialize)]
struct Original {
    text: Option<String>,
    installed: String,
}

fn original_path(home: &Home, installer: &dyn Installer) -> PathBuf {
    home.dir().join("installed").join(base::key(path::bytes(installer.file())))
}

/// This program's absolute path, since the agent's `PATH` may not have it.
pub fn program() -> Result<String> {
    let own = std::env::current_exe()?.canonicalize()?;
    // A package manager's link stays put when an upgrade moves the file that it leads to.
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    let stable = std::env::split_paths(&search_path)
        .map(|dir| dir.join("snapfork"))
        .find(|link| link.is_absolute() && link.canonicalize().is_ok_and(|target| target == own));
    stable
        .unwrap_or(own)
        .into_os_string()
        .into_string()
        .ok()
        .context("snapfork's own path is not UTF-8, so no settings file can name it")
}

/// Whether the client seems to be installed: its program is on the `PATH`, or it has a directory of settings.
pub fn is_present(client: &dyn super::Client) -> bool {
    let has_settings = client.installer().is_ok_and(|installer| installer.file().parent().is_some_and(Path::is_dir));
    has_settings
        || std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
            .any(|dir| dir.join(client.name()).is_file())
}

fn read(installer: &dyn Installer) -> Result<Option<String>> {
    fs::read_to_string(installer.file()).if_exists().cannot("read", installer.file())
}

/// Through any symlink, which stays one.
fn write(installer: &dyn Installer, text: Option<&str>) -> Result<()> {
    let link = fs::read_link(installer.file()).ok().and_then(|target| Some(installer.file().parent()?.join(target)));
    let file = path::resolve(link.as_deref().unwrap_or(installer.file()));
    let Some(text) = text else { return remove_if_exists(file) };
    let dir = file.parent().context("the settings file has no directory")?;
    fs::create_dir_all(dir).cannot("create", dir)?;
    durable::replace(&file, text.as_bytes())
}

pub fn install(home: &Home, installer: &dyn Installer, dry_run: bool) -> Result<Changed> {
    let old = read(installer)?;
    let had_hooks = old.as_deref().map(|old| installer.program(old)).transpose()?.flatten().is_some();
    let new = installer.add(old.as_deref(), &program()?)?;
    if old.as_ref() == Some(&new) {
        return Ok(Changed::Nothing);
    }
    if !dry_run {
        let note = original_path(home, installer);
        let text = match (durable::read_json::<Original>(&note)?, &old) {
            (Some(original), Some(old)) if original.installed == *old => original.text,
            (_, Some(old)) if had_hooks => installer.remove(old)?,
            _ => old,
        };
        durable::create_private_dir(&home.dir().join("installed"))?;
        durable::write_json(&note, &Original { text, installed: new.clone() })?;
        write(installer, Some(&new))?;
    }
    Ok(if had_hooks { Changed::Updated } else { Changed::Added })
}

pub fn uninstall(home: &Home, installer: &dyn Installer, dry_run: bool) -> Result<Changed> {
    let Some(old) = read(installer)? else { return Ok(Changed::Nothing) };
    if installer.program(&old)?.is_none() {
        return Ok(Changed::Nothing);
    }
    let note = original_path(home, installer);
    let original = durable::read_json::<Original>(&note)?.filter(|original| original.installed == old);
    let new = original.map_or_else(|| installer.remove(&old), |original| Ok(original.text))?;
    if !dry_run {
        write(installer, new.as_deref())?;
        remove_if_exists(note)?;
    }
    Ok(Changed::Removed)
}

pub fn health(installer: &dyn Installer) -> Health {
    let check = || {
        let text = read(installer)?.unwrap_or_default();
        Ok::<_, base::error::Error>(match installer.program(&text)? {
            None => Health::Absent,
            Some(program) if program.contains('/') && !Path::new(&program).is_file() => {
                Health::Broken(format!("they run {}, which is gone", text::escape(program)))
            }
            Some(program) if installer.add(Some(&text), &program)? != text => {
                Health::Broken("some are missing or out of date".into())
            }
            Some(_) if text.split_whitespace().collect::<String>().contains("\"disableAllHooks\":true") => {
                Health::Broken("`disableAllHooks` turns them off".into())
            }
            Some(_) => Health::Installed,
        })
    };
    check().unwrap_or_else(|error| Health::Broken(format!("{error:#}")))
}

/// A JSON file with a list for each event under `hooks`. An item is a hook, or a group with hooks
/// of its own. Comments and layout are kept.
pub struct JsonHooks {
    pub client: &'static str,
    pub file: PathBuf,
    /// Our item for each event, given the program's path.
    pub groups: fn(&str) -> Vec<(&'static str, Value)>,
    /// Numbers that the file must have at its top level.
    pub preamble: &'static [(&'static str, u32)],
    pub reminder: Option<&'static str>,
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
    fn refusal(&self, why: impl std::fmt::Display) -> base::error::Error {
        refuse(format!("{} cannot be read as settings: {}", text::path(&self.file), text::escape(why.to_string())))
            .hint("fix that file, and try again")
            .into()
    }

    fn parse(&self, text: &str) -> Result<(CstRootNode, CstObject)> {
        // Comments and trailing commas only: what no client would read is no file to add to.
        let options = jsonc_parser::ParseOptions {
            allow_loose_object_property_names: false,
            allow_missing_commas: false,
            allow_single_quoted_strings: false,
            ..Default::default()
        };
        let root = CstRootNode::parse(text::without_bom(text), &options).map_err(|error| self.refusal(error))?;
        let top = root.object_value_or_create().ok_or_else(|| self.refusal("it is not a JSON object"))?;
        Ok((root, top))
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
        (Path::new(&program).file_name()?.to_str()?.starts_with("snapfork") && hook == "hook" && client == self.client)
            .then_some(program)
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
        if has_others { hook } else { item }.remove();
        let list = top.object_value("hooks").and_then(|hooks| hooks.get(&event));
        list.filter(|list| list.array_value().is_some_and(|list| list.elements().is_empty()))
            .into_iter()
            .for_each(|list| list.remove());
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
        top.get("hooks")
            .filter(|hooks| hooks.object_value().is_some_and(|hooks| hooks.properties().is_empty()))
            .into_iter()
            .for_each(|hooks| hooks.remove());
        Ok(Some(like(text, &root)))
    }

    fn program(&self, text: &str) -> Result<Option<String>> {
        let (_root, top) = self.parse(text)?;
        Ok(self.find(&top).into_iter().next().map(|found| found.program))
    }

    fn reminder(&self) -> Option<&'static str> {
        self.reminder
    }
}
