//! Settings: the project's `.snapfork.toml` over the user's `config.toml` over the defaults.

use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::{Deserialize, Deserializer, de::Error as _};
use toml::{Table, Value};

use super::home;
use crate::base::{
    error::{Context, IoContext, Result, refuse},
    text,
};

pub const PROJECT_FILE: &str = ".snapfork.toml";
const MAX_FILE_SIZE: u64 = 1 << 20;

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    /// Whether hooks take snapshots here.
    pub enabled: bool,
    /// Whether steps are published under the hidden ref.
    pub publish: bool,
    pub capture: Capture,
    pub retention: Retention,
    pub fork: Fork,
    pub brief: Brief,
    pub guards: Guards,
    /// Whether the fork commands come from the project's file, and so need approval.
    #[serde(skip)]
    pub commands_from_project: bool,
}

#[derive(Clone, Hash, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    pub max_file_size: ByteSize,
    pub max_dir_files: u64,
    pub max_dir_size: ByteSize,
    pub exclude: Vec<String>,
    pub include: Vec<String>,
    pub private: Vec<String>,
}

#[derive(Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    #[serde(deserialize_with = "duration")]
    pub every_step: SignedDuration,
    #[serde(deserialize_with = "duration")]
    pub prompts: SignedDuration,
    pub budget: ByteSize,
    pub min_free: ByteSize,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Fork {
    /// Whether a forked session is moved into a fork.
    pub isolate: bool,
    /// Holds each project's `<name>.forks`, in place of the project's parent directory.
    pub dir: Option<PathBuf>,
    pub setup: Vec<String>,
    pub teardown: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Brief {
    pub enabled: bool,
    pub state_file: Option<PathBuf>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Guards {
    max_calls_per_day: Limit,
    max_edit_bytes: Limit,
}

/// A number, or `true` for the usual one.
#[derive(Clone, Copy, Deserialize)]
#[serde(untagged, expecting = "expected true, false or a number")]
enum Limit {
    Switch(bool),
    At(u64),
}

impl Default for Limit {
    fn default() -> Self {
        Limit::Switch(false)
    }
}

impl Guards {
    pub fn calls_per_day(&self) -> Option<u64> {
        self.max_calls_per_day.or_usual(5000)
    }

    pub fn edit_bytes(&self) -> Option<u64> {
        self.max_edit_bytes.or_usual(4000)
    }
}

impl Limit {
    fn or_usual(self, usual: u64) -> Option<u64> {
        match self {
            Limit::Switch(on) => on.then_some(usual),
            Limit::At(limit) => (limit > 0).then_some(limit),
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Settings {
            enabled: true,
            publish: true,
            capture: Capture::default(),
            retention: Retention::default(),
            fork: Fork::default(),
            brief: Brief::default(),
            guards: Guards::default(),
            commands_from_project: false,
        }
    }
}

impl Default for Capture {
    fn default() -> Self {
        Capture {
            max_file_size: ByteSize::mib(256),
            max_dir_files: 20_000,
            max_dir_size: ByteSize::gib(1),
            exclude: Vec::new(),
            include: Vec::new(),
            private: Vec::new(),
        }
    }
}

impl Default for Retention {
    fn default() -> Self {
        Retention {
            every_step: SignedDuration::from_hours(48),
            prompts: SignedDuration::from_hours(30 * 24),
            budget: ByteSize::gib(5),
            min_free: ByteSize::gib(1),
        }
    }
}

impl Default for Fork {
    fn default() -> Self {
        Fork { isolate: true, dir: None, setup: Vec::new(), teardown: Vec::new() }
    }
}

impl Default for Brief {
    fn default() -> Self {
        Brief { enabled: true, state_file: None }
    }
}

/// `90s`, `10m`, `2h`, `30d` and the like.
pub fn parse_duration(text: &str) -> Option<SignedDuration> {
    let duration = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?;
    (!duration.is_negative()).then_some(duration)
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<SignedDuration, D::Error> {
    let text = String::deserialize(input)?;
    parse_duration(&text).ok_or_else(|| D::Error::custom("expected a duration such as \"48h\" or \"30d\""))
}

impl Retention {
    /// Keeps whatever either keeps.
    pub fn raised_to(&self, other: &Retention) -> Self {
        Retention {
            every_step: self.every_step.max(other.every_step),
            prompts: self.prompts.max(other.prompts),
            budget: self.budget.max(other.budget),
            min_free: self.min_free,
        }
    }

    /// What the text of a project's file asks for, if it has the section. A missing key asks for nothing.
    pub fn asked_in(file: &[u8]) -> Option<Self> {
        let mut file: Table = text::without_bom(std::str::from_utf8(file).ok()?).parse().ok()?;
        let mut table: Table = "every_step = '0s'\nprompts = '0s'\nbudget = 0".parse().ok()?;
        overlay(&mut table, file.remove("retention")?.try_into().ok()?);
        table.try_into().ok()
    }
}

impl Settings {
    /// The user's settings alone.
    pub fn of_user() -> Result<Self> {
        Ok(user_table()?.try_into()?)
    }

    pub fn load(root: &Path) -> Result<Self> {
        let (mut table, project) = (user_table()?, read(&root.join(PROJECT_FILE))?);
        let user: Settings = table.clone().try_into()?;
        if project.is_empty() {
            return Ok(user);
        }
        let own: Settings = project.clone().try_into()?;
        overlay(&mut table, project);
        let mut settings: Settings = table.try_into()?;
        settings.limit_to(user, own.capture);
        Ok(settings)
    }

    /// The project's file may be somebody else's: it cannot cost the user data, reach outside the
    /// project, take or publish what the user keeps out, or lift the user's guards.
    fn limit_to(&mut self, user: Settings, project: Capture) {
        self.retention = user.retention.raised_to(&self.retention);
        self.publish &= user.publish;
        // The last pattern that matches decides, and one string can hold several.
        let added = project.private.iter().flat_map(|pattern| pattern.lines()).filter(|line| !line.starts_with('!'));
        self.capture.private = user.capture.private.into_iter().chain(added.map(str::to_owned)).collect();
        self.capture.exclude = [project.exclude, user.capture.exclude].concat();
        self.commands_from_project = (&self.fork.setup, &self.fork.teardown) != (&user.fork.setup, &user.fork.teardown);
        self.fork.dir = user.fork.dir;
        let strictest = |a: Option<u64>, b: Option<u64>| Limit::At(a.into_iter().chain(b).min().unwrap_or(0));
        self.guards = Guards {
            max_calls_per_day: strictest(self.guards.calls_per_day(), user.guards.calls_per_day()),
            max_edit_bytes: strictest(self.guards.edit_bytes(), user.guards.edit_bytes()),
        };
    }
}

fn user_table() -> Result<Table> {
    home::user_settings().map_or(Ok(Table::new()), |path| read(&path))
}

fn read(path: &Path) -> Result<Table> {
    let Some(file) = std::fs::metadata(path).if_exists().cannot("read", path)? else { return Ok(Table::new()) };
    let broken = |why: String| refuse(format!("{} {why}", text::path(path))).hint("fix or remove that file");
    if !file.is_file() || file.len() > MAX_FILE_SIZE {
        return Err(broken("is not a settings file of at most 1 MiB".into()).into());
    }
    let text = std::fs::read_to_string(path).cannot("read", path)?;
    let text = text::without_bom(&text);
    // Checked alone and from its text, so that the message can give the line.
    if let Err(error) = toml::from_str::<Settings>(text) {
        let line = error.span().map_or(1, |span| text[..span.start].matches('\n').count() + 1);
        return Err(broken(format!("is not valid, at line {line}: {}", text::escape(error.message()))).into());
    }
    text.parse().with_context(|| text::path(path))
}

fn overlay(base: &mut Table, top: Table) {
    for (key, value) in top {
        match (base.get_mut(&key), value) {
            (Some(Value::Table(base)), Value::Table(top)) => overlay(base, top),
            (_, value) => drop(base.insert(key, value)),
        }
    }
}
