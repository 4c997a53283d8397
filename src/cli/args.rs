//! The commands, and the options that all of them take.

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use snapfork::base::error::Result;

use super::{app::App, commands::*};

/// Undo for coding agents: a snapshot of the whole working tree at every step, and a worktree for
/// each forked session
#[derive(Parser)]
#[command(name = "snapfork", version, arg_required_else_help = true, max_term_width = 100)]
pub struct Cli {
    #[command(flatten)]
    pub global: Global,
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// Run as if started in DIR
    #[arg(short = 'C', global = true, value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub dir: Option<PathBuf>,
    /// Answer in JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Say what would change, and change nothing
    #[arg(long, global = true)]
    pub dry_run: bool,
}

macro_rules! commands {
    ($($(#[$attribute:meta])* $variant:ident($module:ident),)*) => {
        #[derive(Subcommand)]
        pub enum Command {
            $($(#[$attribute])* $variant($module::Args),)*
        }

        impl Command {
            pub fn run(self, app: &App) -> Result<ExitCode> {
                match self {
                    $(Command::$variant(args) => args.run(app),)*
                }
            }
        }
    };
}

commands! {
    Init(init),
    Uninstall(uninstall),
    Snap(snap),
    Run(run),
    Name(name),
    Status(status),
    Log(log),
    Show(show),
    Diff(diff),
    Undo(undo),
    Redo(redo),
    Restore(restore),
    Recover(recover),
    Export(export),
    Fork(fork),
    Forks(forks),
    Cd(cd),
    Sync(sync),
    Merge(merge),
    Drop(drop),
    Approve(approve),
    Task(task),
    Verify(verify),
    Bisect(bisect),
    Brief(brief),
    Gc(gc),
    Purge(purge),
    Doctor(doctor),
    Hook(hook),
    ShellInit(shell_init),
    #[command(hide = true)]
    Background(background),
}

impl Command {
    /// Whether a user would fear that a refusal left things half done.
    pub fn changes_files(&self) -> bool {
        use Command::*;
        matches!(
            self,
            Undo(_) | Redo(_) | Restore(_) | Recover(_) | Merge(_) | Sync(_) | Fork(_) | Purge(_) | Export(_)
        )
    }
}
