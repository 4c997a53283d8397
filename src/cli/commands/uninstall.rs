use snapfork::{
    agent::{
        self,
        install::{self, Changed, Health},
    },
    upkeep::{maintenance, status},
};

use super::{init::Agents, prelude::*};

/// Take the hooks out of your agents' settings
///
/// Once no agent has them, the hidden ref goes from every project too. The snapshots stay;
/// `snapfork purge --project` forgets a project's.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    agents: Agents,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (home, mut answers, mut is_done) = (app.home()?, Vec::new(), true);
        for client in self.agents.named().unwrap_or_else(|| agent::CLIENTS.to_vec()) {
            let installer = client.installer()?;
            match install::uninstall(&home, &*installer, app.dry_run) {
                Ok(Changed::Nothing) => {}
                Ok(changed) => {
                    answers.push(
                        json!({"agent": client.name(), "file": json::path(installer.file()), "changed": changed}),
                    );
                    if !app.json {
                        app.ui.line(format!(
                            "{}: {} the hooks from {}",
                            client.title(),
                            app.verb("removed", "would remove"),
                            text::path(installer.file())
                        ))?;
                    }
                }
                Err(error) => {
                    app.ui.error(format!("{error:#}"));
                    is_done = false;
                }
            }
        }
        if !app.dry_run && status::hooks().iter().all(|(_, health)| *health == Health::Absent) {
            maintenance::withdraw_everywhere(&home)?;
        }
        if app.json {
            app.ui.json(&json!({"agents": answers}))?;
        } else if answers.is_empty() && is_done {
            app.ui.line("No agent has the hooks.")?;
        }
        if home.vaults().exists() {
            app.ui.note(format!("the snapshots are kept in {}", text::path(home.dir())));
        }
        Ok(report::exit(is_done))
    }
}
