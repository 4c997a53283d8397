use snapfork::fork::commands::Commands;

use super::prelude::*;

/// Allow the set-up and tear-down commands in this project's .snapfork.toml to run in its forks
///
/// The file may be somebody else's, so its commands run only once you have seen them. If they
/// change, they need approval again. --dry-run only shows them.
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let workspace = app.writer()?;
        let commands = Commands { project: &workspace.project, settings: &workspace.settings };
        let was_needed = commands.need_approval();
        if was_needed && !app.dry_run {
            commands.approve()?;
        }
        if app.json {
            app.ui.json(
                &json!({"commands": commands.all().collect::<Vec<_>>(), "approved": !commands.need_approval()}),
            )?;
        } else if was_needed {
            app.ui.line(app.verb("Approved:", "Would approve:"))?;
            commands.all().try_for_each(|command| app.ui.line(format!("  {}", text::escape(command))))?;
        } else {
            app.ui.line("No command needs approval.")?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// On a terminal, asks whether commands that need approval may run.
pub fn ask(app: &App, commands: &Commands) -> Result<()> {
    let listed = || commands.all().map(|command| format!("  {}\n", text::escape(command))).collect::<String>();
    if commands.need_approval()
        && app
            .ui
            .confirm(&format!("This project's .snapfork.toml wants to run, in each fork:\n{}Allow that?", listed()))
    {
        commands.approve()?;
    }
    Ok(())
}
