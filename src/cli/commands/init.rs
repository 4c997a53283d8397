use clap::builder::PossibleValuesParser;
use snapfork::{
    agent::{
        self, Client,
        install::{self, Changed, Health},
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
        let found = || agent::CLIENTS.iter().copied().filter(|client| install::is_present(*client)).collect();
        let agents = add_hooks(app, &self.agents.named().unwrap_or_else(found))?;
        let project = Project::find(&app.home()?, &app.cwd, Seek::OrFolder)?;
        let root = project.as_ref().map(|project| json::path(&project.root));
        let step = match project {
            Some(project) => protect(app, project)?,
            None => None,
        };
        if app.json {
            app.ui.json(&json!({"agents": agents, "project": root, "id": step}))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn add_hooks(app: &App, clients: &[&dyn Client]) -> Result<Vec<serde_json::Value>> {
    if clients.is_empty() {
        app.ui.warn("no agent was found, so no hooks were added; `snapfork init --agent AGENT` adds them anyway");
    }
    let home = app.home()?;
    // All are tried first, so that one file that cannot be read leaves every file as it was.
    for client in clients {
        install::install(&home, &*client.installer()?, true)?;
    }
    let mut answers = Vec::new();
    for client in clients {
        let installer = client.installer()?;
        let changed = install::install(&home, &*installer, app.dry_run)?;
        let (file, todo) = (installer.file(), installer.reminder());
        answers.push(json!({"agent": client.name(), "file": json::path(file), "changed": changed, "todo": todo}));
        if !app.json {
            let what = match changed {
                Changed::Added => app.verb("added the hooks to", "would add the hooks to"),
                Changed::Updated => app.verb("updated the hooks in", "would update the hooks in"),
                Changed::Removed | Changed::Nothing => "the hooks are already in",
            };
            app.ui.line(format!("{}: {what} {}", client.title(), text::path(file)))?;
            if let Some(todo) = todo {
                app.ui.line(format!("  They run only once you {todo}."))?;
            }
        }
        if let (Health::Broken(why), false) = (install::health(&*installer), app.dry_run) {
            app.ui.warn(format!("the hooks of {} will not run: {why}", client.title()));
        }
    }
    Ok(answers)
}

/// Takes a snapshot and returns its step, unless the project's settings turn snapfork off.
fn protect(app: &App, project: Project) -> Result<Option<u64>> {
    let mut workspace = app.open(project, app.access())?;
    let root = text::path(&workspace.project.root);
    if !workspace.settings.enabled {
        app.ui.warn(format!("{root} is not protected: its settings have `enabled = false`"));
        return Ok(None);
    }
    let taken = workspace.snapshot_pending(Effort::Full)?;
    workspace.publish();
    let step = workspace.timeline.last_number();
    if !app.json {
        app.ui.line(format!("{root} {} protected, as of step {step}", app.verb("is", "would be")))?;
    }
    report::unprotected(app.ui, &taken.unprotected);
    app.ui.warn_all(&mut workspace.warnings);
    Ok(Some(step))
}
