use std::path::PathBuf;

use snapfork::base::error::IoContext;

use super::prelude::*;
use crate::cli::manual;

/// Write the man pages into a directory
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork man ~/.local/share/man/man1")]
pub struct Args {
    /// It is created if need be
    #[arg(value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    into: PathBuf,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (dir, pages) = (app.absolute(&self.into), manual::pages::all()?);
        if !app.dry_run {
            std::fs::create_dir_all(&dir).cannot("create", &dir)?;
            for (name, page) in &pages {
                std::fs::write(dir.join(name), page).cannot("write", dir.join(name))?;
            }
        }
        if app.json {
            let names: Vec<_> = pages.keys().collect();
            app.ui.json(&json!({"path": json::path(&dir), "pages": names, "dry_run": app.dry_run}))?;
        } else {
            let count = text::count(pages.len(), "man page");
            app.ui.line(format!("{} {count} to {}", app.verb("Wrote", "Would write"), text::path(&dir)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
