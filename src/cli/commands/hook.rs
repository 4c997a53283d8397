use std::{
    ffi::OsString,
    io::{self, Write},
};

use snapfork::agent;

use super::prelude::*;

/// The entry point for an agent's hooks, which reads the event on standard input
///
/// `snapfork init` has the agents call it. It never exits with 2, which would block the agent.
#[derive(clap::Args)]
pub struct Args {
    #[arg(value_name = "AGENT", required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Args {
    pub fn run(self, _: &App) -> Result<ExitCode> {
        Ok(run(&self.words))
    }
}

fn tell(alerts: &[String]) {
    for alert in alerts {
        let _ = writeln!(io::stderr(), "snapfork: {}", text::escape_lines(alert));
    }
}

pub fn run(words: &[OsString]) -> ExitCode {
    let name = words.first().map(|name| name.to_string_lossy()).unwrap_or_default();
    if let ("shell", [_, pid, dir, command @ ..]) = (&*name, words) {
        let (pid, command) =
            (pid.to_string_lossy().parse().unwrap_or(0), command.first().map(|command| command.to_string_lossy()));
        tell(
            &agent::shell::hook(dir.as_ref(), pid, command.as_deref())
                .unwrap_or_else(|error| vec![format!("this command is not protected: {error:#}")]),
        );
        return ExitCode::SUCCESS;
    }
    let Some(client) = agent::client(&name) else {
        let known = text::some_of(agent::CLIENTS.iter().map(|client| client.name()), usize::MAX);
        tell(&[format!("this step is not protected: `hook` needs one of {known}")]);
        return ExitCode::FAILURE;
    };
    let output = agent::hook(client, io::stdin().lock());
    let _ = io::stdout().write_all(output.stdout.as_bytes());
    tell(&output.alerts);
    ExitCode::SUCCESS
}
