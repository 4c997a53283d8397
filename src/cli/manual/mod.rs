//! All that is generated from the definitions of the commands: man pages and completion.

pub mod pages;
pub mod scripts;
pub mod values;

use clap::Command;

use super::args::Cli;

/// The command line without the commands that only snapfork itself calls.
fn public() -> Command {
    let all = Cli::described();
    Command::new("snapfork")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .after_help(all.get_after_help().cloned().unwrap_or_default())
        .args(all.get_arguments())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()))
        .subcommand_required(true)
        // Its REV is required only without a terminal, and what is generated must not depend on that.
        .mut_subcommands(|command| match command.get_name() {
            "restore" => command.mut_args(|arg| arg.required(false)),
            _ => command,
        })
        .disable_help_subcommand(true)
}
