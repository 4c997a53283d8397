use snapfork::ops::undo::Which;

use super::prelude::*;

/// Reverse the newest undo
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        super::undo::run(app, Which::Redo)
    }
}
