use snapfork::{
    project::{Project, Seek},
    upkeep::doctor::{Doctor, Verdict},
};

use super::prelude::*;
use crate::cli::ui::{CYAN, GREEN, RED, YELLOW};

/// Check the hooks, the vault, the hidden ref and interrupted work, and repair what is safe to
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (home, mut doctor) = (app.home()?, Doctor { dry_run: app.dry_run, progress: app.ui, findings: Vec::new() });
        doctor.run(&home, Project::find(&home, &app.cwd, Seek::Enclosing)?);
        let is_sound = doctor.findings.iter().all(|finding| finding.verdict != Verdict::Problem);
        if app.json {
            app.ui.json(&json!({"ok": is_sound, "dry_run": app.dry_run, "findings": doctor.findings}))?;
            return Ok(report::exit(is_sound));
        }
        for finding in &doctor.findings {
            let (style, word) = match finding.verdict {
                Verdict::Fine => (GREEN, "ok"),
                Verdict::Note => (CYAN, "note"),
                Verdict::Repaired => (YELLOW, app.verb("repaired", "to repair")),
                Verdict::Problem => (RED, "problem"),
            };
            app.ui.line(format!(
                "{} {}: {}",
                app.ui.paint(style, format!("{word:<9}")),
                finding.check,
                text::escape(&finding.detail)
            ))?;
        }
        Ok(report::exit(is_sound))
    }
}
