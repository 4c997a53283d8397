use std::collections::BTreeMap;

use super::prelude::*;

/// Turn a step into an ordinary commit on a new branch
///
/// Its parent is the commit that was checked out then. Private files are left out, and listed.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork export green --branch review/parser")]
pub struct Args {
    /// The step whose files the commit has
    rev: String,
    /// The branch to create
    #[arg(long)]
    branch: String,
    /// The commit's message
    #[arg(short, long, value_name = "TEXT")]
    message: Option<String>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let workspace = app.open(app.protected()?, app.access())?;
        let rev = workspace.resolve(&self.rev)?;
        let exported = workspace.export(&rev, &self.branch, self.message.as_deref())?;
        if app.json {
            let skipped: Vec<_> = exported
                .left_out
                .iter()
                .map(|(path, why)| json!({"path": json::text(path), "reason": why.text()}))
                .collect();
            let commit = exported.commit.map(|id| id.to_string());
            let about = json!({"id": rev.step.step, "branch": self.branch, "commit": commit, "dry_run": app.dry_run});
            app.ui.json(&json::with(about, json!({"skipped": skipped})))?;
            return Ok(ExitCode::SUCCESS);
        }
        let commit = exported.commit.map(|id| format!(" as {}", id.to_hex_with_len(7))).unwrap_or_default();
        app.ui.line(format!(
            "{} step {} to the branch {}{commit}",
            app.verb("Exported", "Would export"),
            rev.step.step,
            text::escape(&self.branch)
        ))?;
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        exported.left_out.iter().for_each(|(path, why)| by_reason.entry(why).or_default().push(path));
        for (why, paths) in by_reason {
            app.ui.line(format!("  left out ({}): {}", why.text(), text::some_of(paths, usize::MAX)))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
