use clap::builder::PossibleValuesParser;
use snapfork::{
    agent::{
        self, Client,
        install::{self, Changed},
    },
    capture::Effort,
    project::{Project, Seek},
};

use super::prelude::*;

/// Add the hooks to your agents, and take a first snapshot here
///
/// The hooks go in each agent's user-level settings, and protect every Git repository that it works
/// in. Running this again changes nothing.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork init\n  snapfork init --agent claude")]
pub struct Args {
    #[command(flatten)]
    agents: Agents,
}

#[derive(clap::Args)]
pub struct Agents {
    /// Only this agent, in place of all that are found
    #[arg(long, value_name = "AGENT", value_parser = PossibleValuesParser::new(agent::CLIENTS.iter().map(|client| client.name())))]
    agent: Vec<String>,
}

impl Agents {
    pub fn named(&self) -> Option<Vec<&'static dyn Client>> {
        (!self.agent.is_empty()).then(|| self.agent.iter().filter_map(|name| agent::client(name)).collect())
    }
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let home = app.home()?;
        let clients = self
            .agents
            .named()
            .unwrap_or_else(|| agent::CLIENTS.iter().copied().filter(|client| install::is_present(*client)).collect());
        // All are tried first, so that one file that cannot be read leaves every file as it was.
        let installers = clients.iter().map(|client| client.installer()).collect::<Result<Vec<_>>>()?;
        installers.iter().try_for_each(|installer| install::install(&home, &**installer, true).map(drop))?;
        let mut answers = Vec::new();
        for (client, installer) in clients.iter().zip(&installers) {
            let (changed, file) = (install::install(&home, &**installer, app.dry_run)?, text::path(installer.file()));
            answers.push(json!({"agent": client.name(), "file": json::path(installer.file()), "changed": changed, "todo": installer.reminder()}));
            if !app.json {
                app.ui.line(match changed {
                    Changed::Added => {
                        format!("{}: {} the hooks to {file}", client.title(), app.verb("added", "would add"))
                    }
                    Changed::Updated => {
                        format!("{}: {} the hooks in {file}", client.title(), app.verb("updated", "would update"))
                    }
                    _ => format!("{}: the hooks are already in {file}", client.title()),
                })?;
                installer
                    .reminder()
                    .into_iter()
                    .try_for_each(|reminder| app.ui.line(format!("  You must still {reminder}")))?;
            }
        }
        if clients.is_empty() {
            app.ui.warn("no agent was found, so no hooks were added; `snapfork init --agent AGENT` adds them anyway");
        }

        let project = Project::find(&home, &app.cwd, Seek::OrFolder)?;
        let mut step = None;
        if let Some(mut workspace) = project
            .clone()
            .map(|project| app.open(project, app.access()))
            .transpose()?
            .filter(|workspace| workspace.settings.enabled)
        {
            let taken = workspace.snapshot_pending(Effort::Full)?;
            workspace.publish();
            step = Some(workspace.timeline.last_number());
            if !app.json {
                let (root, number) = (text::path(&workspace.project.root), workspace.timeline.last_number());
                app.ui.line(format!("{root} {} protected, as of step {number}", app.verb("is", "would be")))?;
            }
            report::unprotected(app.ui, &taken.unprotected);
            app.ui.warn_all(&mut workspace.warnings);
        }
        if app.json {
            app.ui.json(
                &json!({"agents": answers, "project": project.map(|project| json::path(&project.root)), "id": step}),
            )?;
        }
        Ok(ExitCode::SUCCESS)
    }
}
