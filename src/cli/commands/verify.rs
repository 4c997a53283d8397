use std::ffi::OsString;

use snapfork::task::verify::{self, Check, Verified};

use super::prelude::*;

/// Run a check, and record its result against the step that it tested
///
/// Without a command it runs the task's acceptance commands. It also fails if files outside the
/// task's allowed_files have changed. The REV `green` names the last step that passed.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork verify -- cargo test\n  snapfork verify\n  snapfork restore green")]
pub struct Args {
    /// The check. It passes by exiting 0
    #[arg(trailing_var_arg = true, value_name = "CMD", value_hint = clap::ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let workspace = app.writer()?;
        let check = Check::choose(&workspace.project, self.command, &app.cwd)?;
        if app.dry_run {
            let label = check.label();
            if app.json {
                app.ui.json(&json!({"dry_run": true, "command": label}))
            } else {
                app.ui.line(format!("Would run `{}`", text::escape(label)))
            }?;
            return Ok(ExitCode::SUCCESS);
        }
        let mut verified = verify::verify(workspace, &check, app.session())?;
        if app.json {
            let failed = verified.failure.as_ref().map(|(command, _)| command);
            app.ui.json(&json!({
                "id": verified.step,
                "passed": verified.has_passed(),
                "command": verified.label,
                "failed": failed,
                "outside": json::paths(&verified.trespasses),
            }))?;
        } else {
            app.ui.line(verdict(&verified))?;
        }
        app.ui.warn_all(&mut verified.warnings);
        Ok(report::exit(verified.has_passed()))
    }
}

pub fn verdict(verified: &Verified) -> String {
    if verified.is_interrupted {
        return format!("The check of step {} was interrupted", verified.step);
    }
    let failure =
        verified.failure.as_ref().map(|(command, status)| format!("`{}` ended with {status}", text::escape(command)));
    let trespass = (!verified.trespasses.is_empty()).then(|| {
        format!("files outside the task's allowed_files changed: {}", text::some_of(&verified.trespasses, 50))
    });
    match failure.into_iter().chain(trespass).collect::<Vec<_>>().as_slice() {
        [] => format!("Step {} passed `{}`", verified.step, text::escape(&verified.label)),
        reasons => format!("Step {} failed: {}", verified.step, reasons.join("; ")),
    }
}
