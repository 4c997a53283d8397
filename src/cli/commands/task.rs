use std::path::{Path, PathBuf};

use snapfork::{
    project::Seek,
    task::{Task, brief, handoff::Handoff},
};

use super::prelude::*;

/// Set, show or clear this worktree's goal or handoff
///
/// The agent is told of it at the start of each session. A handoff is JSON with `symptom`,
/// `evidence`, `allowed_files`, `acceptance.commands` and `risks`. It is frozen when it is set.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  snapfork task set --goal 'move the parser to the new AST'\n  snapfork task set handoff.json"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Set a goal, a handoff, or both
    Set {
        /// A handoff, or - for standard input
        #[arg(required_unless_present = "goal", value_hint = clap::ValueHint::FilePath)]
        file: Option<PathBuf>,
        /// What the work is for
        #[arg(long, value_name = "TEXT", allow_hyphen_values = true, value_parser = clap::builder::NonEmptyStringValueParser::new())]
        goal: Option<String>,
    },
    /// Show the task
    Show,
    /// End the task
    Clear,
}

pub fn read(app: &App, file: &Path) -> Result<Handoff> {
    if file == "-" {
        return Handoff::read(file);
    }
    let (file, project) = (app.cwd.join(file), app.project(Seek::Enclosing)?);
    Ok(Handoff { file: project.path_of(&file).map(|path| path.to_string()), ..Handoff::read(&file)? })
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (task, none) = match self.action.unwrap_or(Action::Show) {
            Action::Show => (Task::of(&app.project(Seek::Enclosing)?)?, "There is no task here."),
            Action::Set { file, goal } => {
                let handoff = file.map(|file| read(app, &file)).transpose()?;
                let task = Task::set(&mut app.writer()?, goal, handoff)?;
                app.ui.say(format!("{} the task, from step {}:", app.verb("Set", "Would set"), task.step));
                (Some(task), "")
            }
            Action::Clear if Task::clear(&mut app.writer()?)? => {
                (None, app.verb("Cleared the task.", "Would clear the task."))
            }
            Action::Clear => (None, "There was no task here."),
        };
        match task {
            Some(task) if app.json => app.ui.json(&json::with(
                json!(task.handoff.as_ref().map_or(json!({}), |handoff| json!(handoff))),
                json!({"goal": task.goal, "id": task.step, "time": json::time(task.time)}),
            )),
            Some(task) => app.ui.line(brief::describe(&task).trim_end()),
            None if app.json => app.ui.json(&json!(null)),
            None => app.ui.line(none),
        }?;
        Ok(ExitCode::SUCCESS)
    }
}
