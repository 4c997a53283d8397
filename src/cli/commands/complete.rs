use super::prelude::*;
use crate::cli::manual::values;

/// Print the steps, names, forks or sessions that could end a command line
///
/// The completion scripts call this. Each line is a value, a tab and a description. It exits 1 if
/// the last word is none of those.
#[derive(clap::Args)]
pub struct Args {
    /// The words after `snapfork`, up to the cursor
    #[arg(last = true, required = true)]
    words: Vec<String>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let Some(found) = values::complete(app, &self.words) else { return Ok(ExitCode::FAILURE) };
        for (value, description) in found {
            app.ui.line(format!("{value}\t{description}"))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
