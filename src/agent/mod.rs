//! Coding agents. Each client has an adapter that turns its hook input into one [`Event`] and one
//! [`Reply`] into its output. All the rest is the same for every client.

mod alerts;
mod claude;
mod engine;
mod event;
mod guards;
pub mod install;
mod isolation;
mod lineage;
mod locate;
mod payload;
mod read_only;
pub mod shell;

use std::{io::Read, path::Path};

use self::{
    event::{Event, Reply},
    install::Installer,
};
use crate::base::error::{Result, ensure};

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

pub const CLIENTS: &[&dyn Client] = &[&claude::Claude];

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
pub fn hook(client: &dyn Client, input: impl Read) -> Output {
    let read = || {
        let mut bytes = Vec::with_capacity(8192);
        input.take(MAX_INPUT + 1).read_to_end(&mut bytes)?;
        ensure!(bytes.len() as u64 <= MAX_INPUT, "it is over 256 MiB");
        client.parse(&bytes)
    };
    let (event, reply) = match read() {
        Ok(Some(event)) => {
            let reply = engine::handle(client, &event);
            (Some(event), reply)
        }
        Ok(None) => (None, Reply::default()),
        Err(error) => {
            (None, Reply::alert(format!("this step is not protected: the hook's input cannot be read: {error:#}")))
        }
    };
    Output { stdout: client.render(event.as_ref(), &reply), alerts: reply.alerts }
}
