use super::prelude::*;
use crate::cli::browse;

/// Pick a step in a terminal UI, see its diff, and restore, undo, fork or name it
///
/// Each action shows what it would do, and waits for `y`. A search looks at commands, prompts,
/// sessions, names and the paths that a step changed.
#[derive(clap::Args)]
#[command(after_help = "Keys:
  Up Down j k    select a step; Home and End, or g and G, go to the ends
  PgUp PgDn J K  scroll the diff; Left and Right move it sideways
  /              search; Esc shows all steps again
  r Enter        restore the files as they were after the step
  b              restore the files as they were before it
  u              undo the step, and keep later ones
  f              fork from it
  n              name it
  q              quit")]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        browse::run(app, Vec::new())
    }
}
