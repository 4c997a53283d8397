//! Adds our hooks to a client's user-level settings, and takes them out again. A project's own
//! settings would not do: `git clean -fdx` deletes them just when they are needed.

mod json;

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

pub use self::json::{JsonHooks, command_line};
use crate::{
    base::{
        self, durable,
        error::{Context, IoContext, Result, remove_if_exists},
        path, text,
    },
    project::home::{self, Home},
};

/// How one client's file holds our hooks. It works on text, and touches no file.
pub trait Installer {
    fn file(&self) -> &Path;
    /// The directory that the client makes for its settings when it is first run.
    fn client_dir(&self) -> Option<&Path> {
        self.file().parent()
    }
    /// The text with hooks that run `program`, in place of any of ours that it had.
    fn add(&self, text: Option<&str>, program: &str) -> Result<String>;
    /// The text without our hooks, or `None` if nothing would be left of the file.
    fn remove(&self, text: &str) -> Result<Option<String>>;
    /// The program that our hooks in `text` run, if it has any.
    fn program(&self, text: &str) -> Result<Option<String>>;
    /// Whether `text` turns on our plugin, which has the same hooks.
    fn has_plugin(&self, _text: &str) -> bool {
        false
    }
    /// What in `text` keeps the client from running any hook.
    fn obstacle(&self, _text: &str) -> Option<String> {
        None
    }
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
    /// Some are missing, or something keeps them from running.
    Broken(String),
}

/// The file as it was before our hooks, so that removing them gives back its very bytes.
#[derive(Serialize, Deserialize)]
struct Original {
    text: Option<String>,
    installed: String,
    /// How many of the directories above the file were made for it.
    #[serde(default)]
    new_dirs: usize,
}

/// A client's directory of settings: the one that `variable` names, or else `default` in the user's home.
pub fn settings_dir(variable: &str, default: &str) -> Result<PathBuf> {
    home::env_path(variable).or_else(|| Some(home::user_home()?.join(default))).context("HOME is not set")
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
    let has_settings = client.installer().is_ok_and(|installer| installer.client_dir().is_some_and(Path::is_dir));
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    has_settings || std::env::split_paths(&search_path).any(|dir| dir.join(client.name()).is_file())
}

fn read(installer: &dyn Installer) -> Result<Option<String>> {
    fs::read_to_string(installer.file()).if_exists().cannot("read", installer.file())
}

/// Through any symlinks, which stay as they are, even if they lead to no file yet.
fn write(installer: &dyn Installer, text: Option<&str>) -> Result<()> {
    let mut file = std::path::absolute(installer.file())?;
    // A loop of links has already failed to be read.
    while let Ok(target) = fs::read_link(&file) {
        file = path::resolve_parent(&file).with_file_name(target);
    }
    let Some(text) = text else { return remove_if_exists(file) };
    let dir = file.parent().context("the settings file has no directory")?;
    fs::create_dir_all(dir).cannot("create", dir)?;
    durable::replace(&file, text.as_bytes()).with_context(|| format!("cannot change {}", text::path(installer.file())))
}

fn dirs_above(installer: &dyn Installer) -> impl Iterator<Item = &Path> {
    installer.file().ancestors().skip(1)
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
        let earlier = durable::read_json::<Original>(&note).unwrap_or_default();
        let missing = dirs_above(installer).take_while(|dir| !dir.exists()).count();
        let new_dirs = earlier.as_ref().map_or(missing, |earlier| earlier.new_dirs.max(missing));
        let text = match (earlier, &old) {
            (Some(original), Some(old)) if original.installed == *old => original.text,
            (_, Some(old)) if had_hooks => installer.remove(old)?,
            _ => old,
        };
        durable::create_private_dir(&home.dir().join("installed"))?;
        durable::write_json(&note, &Original { text, installed: new.clone(), new_dirs })?;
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
    let (new, new_dirs) = match durable::read_json::<Original>(&note).unwrap_or_default() {
        Some(original) if original.installed == old => (original.text, original.new_dirs),
        _ => (installer.remove(&old)?, 0),
    };
    if !dry_run {
        write(installer, new.as_deref())?;
        // One that has been put to use since is not empty, and stays.
        let _ = dirs_above(installer).take(new_dirs).try_for_each(fs::remove_dir);
        remove_if_exists(note)?;
    }
    Ok(Changed::Removed)
}

pub fn health(installer: &dyn Installer) -> Health {
    check(installer).unwrap_or_else(|error| Health::Broken(format!("{error:#}")))
}

fn check(installer: &dyn Installer) -> Result<Health> {
    let Some(text) = read(installer)? else { return Ok(Health::Absent) };
    let fault = match installer.program(&text)? {
        None if !installer.has_plugin(&text) => return Ok(Health::Absent),
        Some(program) if program.contains('/') && !Path::new(&program).is_file() => {
            Some(format!("they run {}, which is gone", text::escape(program)))
        }
        Some(program) if installer.add(Some(&text), &program)? != text => {
            Some("some are missing or out of date".into())
        }
        _ => installer.obstacle(&text),
    };
    Ok(fault.map_or(Health::Installed, Health::Broken))
}
