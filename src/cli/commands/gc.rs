use snapfork::{ops::Access, upkeep::maintenance};

use super::prelude::*;

/// Thin old steps and free their disk now
///
/// This happens by itself in the background. It keeps every step for 48 hours, then the state at
/// each prompt for 30 days, and pinned steps whatever their age.
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let maintenance::Maintained { collected, dropped } =
            maintenance::collect(&app.open(app.protected()?, Access::Read)?, app.dry_run)?;
        if app.json {
            let (before, after) = (collected.before, collected.after);
            app.ui.json(&json!({"dry_run": app.dry_run, "thinned": collected.thinned, "kept": collected.kept, "dropped": dropped, "before": before, "after": after, "over_budget": collected.over_budget}))?;
        } else {
            let runs = collected
                .thinned
                .chunk_by(|a, b| a + 1 == *b)
                .map(|run| if let [first, .., last] = run { format!("{first}-{last}") } else { run[0].to_string() });
            let which =
                if collected.thinned.is_empty() { String::new() } else { format!(" ({})", text::some_of(runs, 12)) };
            app.ui.line(format!(
                "{} {}{which} and {} {}.",
                app.verb("Thinned", "Would thin"),
                text::count(collected.thinned.len(), "step"),
                app.verb("kept", "keep"),
                collected.kept
            ))?;
            dropped.iter().try_for_each(|name| {
                app.ui.line(format!("{} the unused fork {name}.", app.verb("Dropped", "Would drop")))
            })?;
            app.ui.line(format!(
                "Disk: {} before, {}{} after.",
                report::size(collected.before),
                app.verb("", "about "),
                report::size(collected.after)
            ))?;
        }
        if collected.over_budget {
            app.ui.warn(
                "the pinned steps alone exceed the budget; `snapfork name` and `snapfork forks` list what pins them",
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}
