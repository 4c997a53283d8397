//! Coding agents. Each client has an adapter that turns its hook input into one [`Event`] and one
//! [`Reply`] into its output. All the rest is the same for every client.

mod alerts;
mod claude;
mod codex;
mod cursor;
mod engine;
mod event;
mod gemini;
mod guards;
pub mod install;
mod isolation;
mod lineage;
mod locate;
mod opencode;
mod patch;
mod payload;
mod read_only;
pub mod shell;

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use self::{
    event::{Event, Reply, Source, What},
    install::Installer,
    payload::Object,
};
use crate::base::error::{Context, Result, ensure};

/// Far above any real call, which carries at most the files that it writes.
const MAX_INPUT: u64 = 256 << 20;

pub trait Client: Sync {
    /// As in `snapfork hook claude`.
    fn name(&self) -> &'static str;
    fn title(&self) -> &'static str;
    /// `None` for an event that is no concern of ours.
    fn parse(&self, input: &[u8]) -> Result<Option<Event>>;
    /// What the hook prints. There is no event if the input could not be read.
    fn render(&self, event: Option<&Event>, reply: &Reply) -> String;
    fn installer(&self) -> Result<Box<dyn Installer>>;
    /// The command that continues `session` in the fork at `path`.
    fn continuation(&self, session: &str, path: &Path) -> String;
    /// Whether its model can move the session to another directory, with the tool named here.
    fn entry_tool(&self) -> Option<&'static str> {
        None
    }
}

pub const CLIENTS: &[&dyn Client] =
    &[&claude::Claude, &codex::Codex, &cursor::Cursor, &gemini::Gemini, &opencode::Opencode];

pub fn client(name: &str) -> Option<&'static dyn Client> {
    CLIENTS.iter().copied().find(|client| client.name() == name)
}

pub use self::{
    claude::{carry_conversation, current_session},
    isolation::sessions_dir,
};

/// What a hook has to say.
pub struct Output {
    pub stdout: String,
    /// What the user is told, for a client that shows standard error.
    pub alerts: Vec<String>,
}

/// Handles one hook. It cannot fail: trouble is something to tell the user, while the agent goes on.
pub fn hook(mut client: &dyn Client, input: impl Read) -> Output {
    let parsed = read(input).and_then(|bytes| {
        let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes);
        // Cursor also runs the hooks in Claude Code's settings, but speaks its own language to them.
        if cursor::is_sender(json) {
            client = &cursor::Cursor;
        }
        client.parse(json)
    });
    let reply = match &parsed {
        Ok(Some(event)) => engine::handle(client, event),
        Ok(None) => Reply::default(),
        Err(error) => Reply::alert(format!("this step is not protected: the hook's input cannot be read: {error:#}")),
    };
    Output { stdout: client.render(parsed.ok().flatten().as_ref(), &reply), alerts: reply.alerts }
}

fn read(input: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(8192);
    input.take(MAX_INPUT + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_INPUT, "it is over 256 MiB");
    Ok(bytes)
}

/// How a session began, in the words that Claude Code coined and others have adopted.
fn source(fields: &Object) -> Source {
    match fields.text("source").as_deref() {
        Some("resume") => Source::Resumed,
        Some("fork") => Source::Forked,
        Some("clear") => Source::Cleared,
        Some("compact") => Source::Compacted,
        _ => Source::New,
    }
}

/// An event of a client whose sessions stay in the directory that they were started in.
fn stationary(what: What, name: String, session: String, dir: Option<PathBuf>) -> Result<Event> {
    let dir = dir.filter(|dir| dir.is_absolute()).context("it names no absolute directory")?;
    Ok(Event { launch_dir: Some(dir.clone()), ..Event::new(what, name, session, dir) })
}
