use snapfork::vault::names;

use super::prelude::*;

/// Name a step, remove a name, or list the names
///
/// A name works as a REV, and a named step is never thinned.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork name before-refactor 42\n  snapfork name --remove before-refactor")]
pub struct Args {
    name: Option<String>,
    /// The step to name
    #[arg(default_value = "@")]
    rev: String,
    /// Remove the name. The step stays until it is thinned
    #[arg(long, short = 'd', requires = "name", conflicts_with = "rev")]
    remove: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let workspace = app.open(app.protected()?, app.access())?;
        let known = workspace.vault.names()?;
        let Some(name) = self.name else {
            if app.json {
                app.ui.json(&known.iter().map(|(name, id)| json!({"name": name, "id": id})).collect())?;
            } else if known.is_empty() {
                app.ui.say("No step has a name.");
            } else {
                known.iter().try_for_each(|(name, step)| app.ui.line(format!("{step:>5}  {}", text::escape(name))))?;
            }
            return Ok(ExitCode::SUCCESS);
        };
        let shown = text::escape(&name);
        let (step, line) = if self.remove {
            let step = known
                .get(&name)
                .ok_or_else(|| refuse(format!("no step is named `{shown}`")).hint("`snapfork name` lists the names"))?;
            (None, format!("{} the name {shown} from step {step}", app.verb("Removed", "Would remove")))
        } else {
            names::check(&name)?;
            let step = workspace.resolve(&self.rev)?.step.step;
            (Some(step), format!("{} step {step} {shown}", app.verb("Named", "Would name")))
        };
        if !app.dry_run {
            workspace.vault.set_name(&name, step)?;
        }
        if app.json { app.ui.json(&json!({"name": name, "id": step})) } else { app.ui.line(line) }?;
        if let Some(previous) = known.get(&name).filter(|previous| step.is_some_and(|step| step != **previous)) {
            app.ui.note(format!("that name was step {previous}'s"));
        }
        Ok(ExitCode::SUCCESS)
    }
}
