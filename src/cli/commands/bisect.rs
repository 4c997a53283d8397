use std::ffi::OsString;

use snapfork::{
    ops::history::{self, Filter},
    task::{
        bisect::{self, News, Verdict},
        verify::Check,
    },
};

use super::prelude::*;

/// Find the first step that fails a check
///
/// The steps are tried in a scratch fork, so your files are never touched. Without a command it
/// runs the task's acceptance commands. Exit status 125 means that a step cannot be tested.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork bisect -- npm test\n  snapfork bisect --good prompt~3 -- cargo check")]
pub struct Args {
    /// Search no further back than this step
    #[arg(long, value_name = "REV")]
    good: Option<String>,
    /// The check. It passes by exiting 0
    #[arg(trailing_var_arg = true, value_name = "CMD", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let mut workspace = app.open(app.protected()?, app.access())?;
        let (check, names) = (Check::choose(&workspace.project, self.command, &app.cwd)?, workspace.vault.names()?);
        let steps = bisect::candidates(&mut workspace, self.good.as_deref())?;
        if app.dry_run {
            let line =
                format!("Would search {} with `{}`", text::count(steps.len(), "step"), text::escape(check.label()));
            if app.json {
                app.ui.json(&json!({"dry_run": true, "steps": steps.len(), "command": check.label()}))
            } else {
                app.ui.line(line)
            }?;
            return Ok(ExitCode::SUCCESS);
        }
        let tell = |news: News| match news {
            News::Tried(step, Verdict::Passes) => app.ui.say(format!("Step {step} passes")),
            News::Tried(step, Verdict::Fails) => app.ui.say(format!("Step {step} fails")),
            News::Tried(step, Verdict::Untestable) => app.ui.say(format!("Step {step} cannot be tested")),
            News::Warning(trouble) => app.ui.warn(trouble),
        };
        let found = bisect::bisect(workspace, &steps, &check, &tell)?;
        let step = &found.step;
        if app.json {
            let (reader, filter) = (app.reader()?, Filter::default());
            let logged = reader.log(&[], &filter).flatten().find(|logged| logged.record.step <= step.step);
            app.ui.json(&json::step(step, &names, logged.and_then(|logged| logged.verified)))?;
        } else {
            app.ui.line(format!("Step {} is the first that fails: {}", step.step, history::describe(step)))?;
            step.cause.prompt.iter().try_for_each(|prompt| app.ui.line(format!("Prompt: {}", text::escape(prompt))))?;
            app.ui.line(format!(
                "`snapfork show {0}` shows its change, and `snapfork undo {0}` takes it out. Step {1} passes.",
                step.step, found.good
            ))?;
        }
        if !found.untested.is_empty() {
            app.ui.warn(format!(
                "steps {} could not be tested, and one of them may be at fault instead",
                text::some_of(found.untested.iter().map(u64::to_string), 10)
            ));
        } else if step.follows != found.good {
            app.ui.warn(format!(
                "the steps after {} and before it are no longer kept, and one of them may be at fault instead",
                found.good
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}
