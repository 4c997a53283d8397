use std::{io::Write, path::Path};

use snapfork::{base::path, fork};

use super::prelude::*;

/// Go to a fork, or with no name back to the main worktree
///
/// A program cannot move its shell, so this needs the function that `snapfork shell-init` prints.
/// Without it, the path is only printed.
#[derive(clap::Args)]
pub struct Args {
    name: Option<String>,
}

/// For `$(...)`, which needs the very bytes.
pub fn print_path(app: &App, dir: &Path) -> Result<()> {
    Ok(if app.ui.is_terminal {
        app.ui.line(text::path(dir))
    } else {
        app.ui.raw().write_all(&[path::bytes(dir), b"\n"].concat())
    }?)
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let here = app.reader()?;
        let dir = match &self.name {
            Some(name) => fork::find(&here, name)?.path,
            None => here
                .sibling("main")?
                .map(|main| main.root)
                .or(here.project.repo().map(|repo| repo.main_dir().to_owned()))
                .unwrap_or(here.project.root.clone()),
        };
        if app.json {
            app.ui.json(&json!({"name": self.name, "path": json::path(&dir)}))?;
        } else {
            print_path(app, &dir)?;
        }
        if app.ui.is_terminal && !app.json {
            app.ui.hint("to have this change directory, add `eval \"$(snapfork shell-init bash)\"` (or zsh, or fish) to your shell's start-up file");
        }
        Ok(ExitCode::SUCCESS)
    }
}
