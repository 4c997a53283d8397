use std::{
    ffi::OsString,
    io,
    os::unix::process::ExitStatusExt,
    process::{Command, ExitStatus},
};

use snapfork::ops::run::{self, Running};

use super::prelude::*;

/// Run a command between two snapshots
///
/// The command's exit status and signals are passed on. If the first snapshot fails, it is not run.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork run -- git clean -fdx\n  snapfork run -- sh -c 'codemod src/*.ts'")]
pub struct Args {
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

/// Says why a command could not be started, and gives the status that a shell would.
pub fn not_started(app: &App, line: &str, error: &io::Error) -> ExitCode {
    app.ui.error(format!("cannot run `{line}`: {error}"));
    ExitCode::from(if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 })
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (line, workspace) = (run::command_line(&self.command), app.writer()?);
        if app.dry_run {
            if app.json {
                app.ui.json(&json!({"dry_run": true, "command": line}))
            } else {
                app.ui.line(format!("Would snapshot, run `{line}`, and snapshot again"))
            }?;
            return Ok(ExitCode::SUCCESS);
        }
        let (mut running, before) = Running::begin(workspace, &line, app.session())?;
        report::unprotected(app.ui, &before.unprotected);
        app.ui.warn_all(&mut running.warnings);
        let mut command = Command::new(&self.command[0]);
        command.args(&self.command[1..]).current_dir(&app.cwd).env("PWD", &app.cwd);
        if app.json {
            command.stdout(io::stderr());
        }
        let (status, began) = (run::supervise(&mut command), running.step);
        let (mut workspace, taken) = running.finish(status.as_ref().ok().copied().and_then(run::outcome_of))?;

        if app.json {
            let (id, code) = (workspace.timeline.last_number(), status.as_ref().ok().and_then(ExitStatus::code));
            app.ui.json(&json!({"before": began, "id": id, "changed": taken.step.is_some(), "status": code}))?;
        } else if let Some(step) = &taken.step {
            let parts = [
                (step.counts.total() > 0).then(|| text::count(step.counts.total(), "file")),
                step.git_changed.then(|| "Git state".into()),
            ];
            let what = report::and(&parts.into_iter().flatten().collect::<Vec<_>>());
            let what = if what.is_empty() { "what snapshots leave out" } else { &what };
            app.ui.say(format!(
                "Step {0} changed {what}. `{1} undo {0}` reverses it.",
                step.step,
                app.program(&workspace.project)
            ));
        }
        report::unprotected(app.ui, &taken.unprotected);
        app.ui.warn_all(&mut workspace.warnings);
        drop(workspace);
        // The status is the command's, whether or not anyone reads our answer.
        let _ = app.ui.flush();
        Ok(status.map_or_else(|error| not_started(app, &line, &error), pass_on))
    }
}

/// Ends as the command did, so that a shell's loop stops on Ctrl-C as it would have.
fn pass_on(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else { return ExitCode::from(status.code().unwrap_or(1) as u8) };
    // One that dumps core would dump ours.
    if matches!(signal, libc::SIGINT | libc::SIGTERM | libc::SIGHUP) {
        let _ = signal_hook::low_level::emulate_default_handler(signal);
    }
    ExitCode::from(128 + signal as u8)
}
