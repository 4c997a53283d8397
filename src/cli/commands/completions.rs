use super::{prelude::*, shell_init::Shell};
use crate::cli::manual;

/// Print the tab completion for a shell
///
/// It completes commands and options, and this project's steps, names, forks and sessions.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  snapfork completions bash > ~/.local/share/bash-completion/completions/snapfork
  snapfork completions zsh > ~/.zfunc/_snapfork
  snapfork completions fish > ~/.config/fish/completions/snapfork.fish")]
pub struct Args {
    /// The shell that will read it
    shell: Shell,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let script = manual::scripts::completion(self.shell)?;
        if app.json { app.ui.json(&json!({"script": script})) } else { app.ui.line(script.trim_end()) }?;
        Ok(ExitCode::SUCCESS)
    }
}
