//! The command line: arguments in, library calls, and words out.

#[cfg(static_glibc)]
mod accounts;
mod app;
mod args;
mod browse;
mod commands;
pub mod json;
mod manual;
pub mod report;
mod ui;

use std::{ffi::OsString, io::ErrorKind, process::ExitCode};

use snapfork::base::error::{Error, Refusal};

use self::{app::App, args::Cli, commands::hook, ui::Ui};

pub fn main(args: Vec<OsString>) -> ExitCode {
    // A hook runs twice for each call, so it does not wait for the parser to be built.
    let is_help = |word: &OsString| word == "-h" || word == "--help";
    if args.get(1).is_some_and(|word| word == "hook") && !args.get(2).is_some_and(is_help) {
        return hook::run(&args[2..]);
    }
    let cli = match Cli::read(&args) {
        Ok(cli) => cli,
        Err(error) => {
            let _ = error.print();
            // To an agent, 2 means "block this call".
            let is_hook = args.get(1).is_some_and(|word| word.as_encoded_bytes().starts_with(b"-"))
                && args.iter().any(|word| word == "hook");
            return ExitCode::from(if is_hook { error.exit_code().min(1) } else { error.exit_code() } as u8);
        }
    };
    let (ui, is_writing) = (Ui::new(), cli.command.changes_files());
    let outcome = App::new(&ui, &cli.global).and_then(|app| cli.command.run(&app));
    match (outcome, ui.flush()) {
        (Ok(code), Ok(())) => code,
        (Ok(code), Err(_)) if ui.is_unread() => code,
        // A broken pipe to anything but our own reader is a failure like any other.
        (Err(error), _) if ui.is_unread() && is_broken_pipe(&error) => ExitCode::SUCCESS,
        (Err(error), _) => fail(&ui, &error, cli.global.json, is_writing),
        (Ok(_), Err(error)) => fail(&ui, &Error::new(error).context("cannot print the answer"), false, false),
    }
}

fn is_broken_pipe(error: &Error) -> bool {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe)
}

fn fail(ui: &Ui, error: &Error, json: bool, is_writing: bool) -> ExitCode {
    let refusal = error.downcast_ref::<Refusal>();
    let (message, hints) = (format!("{error:#}"), refusal.map_or(&[][..], |refusal| &refusal.hints));
    if json {
        let _ = ui.json(&serde_json::json!({"error": message, "hints": hints}));
    }
    let _ = ui.flush();
    ui.error(&message);
    if refusal.is_some() && is_writing {
        ui.say("Nothing was changed.");
    }
    hints.iter().for_each(|hint| ui.hint(hint));
    ExitCode::FAILURE
}
