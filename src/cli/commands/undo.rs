use snapfork::ops::{history, undo::Which};

use super::prelude::*;

/// Take out one step's changes, or one session's, and keep the rest
///
/// It reverses the step whole: files, ignored files, what it created, and Git's branches, stashes
/// and index. Later changes are kept by a three-way merge, and a conflict changes nothing. Without
/// a REV it takes the newest step not yet undone, so repeating it walks back.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork undo\n  snapfork undo 42 --dry-run\n  snapfork undo --session 3c56")]
pub struct Args {
    /// The step to take out
    rev: Option<String>,
    /// Take out all of this session's steps, except shared ones. The start of its id is enough
    #[arg(long, conflicts_with = "rev")]
    session: Option<String>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        match (&self.rev, &self.session) {
            (Some(rev), _) => run(app, Which::Rev(rev)),
            (_, Some(session)) => run(app, Which::Session(session)),
            (None, None) => run(app, Which::Latest),
        }
    }
}

pub fn run(app: &App, which: Which) -> Result<ExitCode> {
    let (project, is_redo) = (app.protected()?, matches!(which, Which::Redo));
    if matches!(which, Which::Latest) && !project.root.exists() {
        return super::recover::recover(app, &project.root);
    }
    let mut workspace = app.open(project, app.access())?;
    if let Which::Rev(rev) = which {
        app.resolve(&workspace, rev, "restore REV -- ")?;
    }
    let undone = workspace.undo(which, app.session())?;
    let numbers = if is_redo {
        undone.steps[0].cause.reverses.clone()
    } else {
        undone.steps.iter().map(|step| step.step).collect()
    };
    let what = match numbers.as_slice() {
        [number] => format!(
            "step {number} ({})",
            workspace.resolve(&number.to_string()).map_or("no longer kept".into(), |rev| history::describe(&rev.step))
        ),
        _ => format!("steps {}", text::some_of(numbers.iter().map(u64::to_string), 10)),
    };
    let verb = if is_redo { app.verb("Redid", "Would redo") } else { app.verb("Undid", "Would undo") };
    let shared: Vec<_> = undone.shared.iter().map(|step| step.step).collect();
    let undo_again = format!("undo {}", numbers[0]);
    let code = report::Rewrite {
        project: &workspace.project,
        done: &undone.done,
        headline: format!("{verb} {what}"),
        reverse: Some(if !is_redo {
            "redo"
        } else if numbers.len() == 1 {
            &undo_again
        } else {
            "undo"
        }),
        json: json!({"steps": numbers, "shared": shared}),
    }
    .print(app)?;
    for step in &undone.shared {
        app.ui.warn(format!("skipped the shared step {0} ({1}): something else may have written in it too; `snapfork undo {0}` takes it out", step.step, history::describe(step)));
    }
    app.ui.warn_all(&mut workspace.warnings);
    Ok(code)
}
