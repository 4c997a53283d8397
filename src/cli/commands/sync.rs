use snapfork::fork::{
    self,
    merge::{self, Request},
};

use super::prelude::*;

/// Bring the parent's newer work into a fork's files
///
/// Like `merge`, the other way round. The fork's HEAD and index stay as they are.
#[derive(clap::Args)]
pub struct Args {
    /// The fork, unless you are in it
    name: Option<String>,
    /// Write conflicts into the files, with markers
    #[arg(long)]
    markers: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let here = app.reader()?;
        let fork = match &self.name {
            Some(name) => fork::find(&here, name)?,
            None => here
                .vault
                .fork(&here.timeline.worktree)?
                .ok_or_else(|| refuse("this worktree is no fork").hint("name one: `snapfork forks` lists them"))?,
        };
        let outcome = merge::sync(
            &here,
            &fork,
            &Request { markers: self.markers, session: app.session(), ..Default::default() },
            app.access(),
        )?;
        super::merge::print(
            app,
            &outcome,
            format!("{} fork {} with its parent", app.verb("Synced", "Would sync"), fork.name),
            json!({"fork": fork.name}),
        )
    }
}
