//! The commands, and the options that all of them take.

use std::{ffi::OsString, path::PathBuf, process::ExitCode};

use clap::{Args, CommandFactory, Parser, Subcommand, builder::Styles};
use snapfork::base::error::Result;

use super::{app::App, commands::*};

/// Undo for coding agents: a snapshot of the whole working tree at every step, and a worktree for
/// each forked session
#[derive(Parser)]
#[command(name = "snapfork", version, arg_required_else_help = true, max_term_width = WIDTH)]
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

const WIDTH: usize = 100;
const CLOSING: &str = "\
Naming a step (REV):
  42               the state after step 42
  42~1             the state before it; ~N counts back from any REV
  @                the latest step
  before-refactor  a name given with `snap --name` or `name`
  10m, 2h, 14:30   the last step by then
  prompt           when the latest prompt was sent; prompt~1 is the one before
  green            the last step that passed `verify`

Examples:
  snapfork init                    have your agents take a snapshot at every step
  snapfork undo                    take out the last step, even `rm -rf` or `git reset --hard`
  snapfork restore prompt          go back to when you sent the latest prompt
  snapfork fork -- claude          run a second agent in a worktree of its own
  snapfork bisect -- npm test      find the step that broke the tests
  snapfork help restore            read more about a command

Exit status:
  0 done, 1 failed, conflicted or only partly done, 2 wrong usage";

impl Cli {
    /// Only the command that is named is set up, unless there is help or an error to print.
    pub fn read(args: &[OsString]) -> Result<Self, clap::Error> {
        Self::try_parse_from(args).map_err(|error| Self::described().try_get_matches_from(args).err().unwrap_or(error))
    }

    /// Every command, with all of its help.
    pub fn described() -> clap::Command {
        let mut set_ups = SET_UPS.iter();
        let all = Self::command()
            .mut_subcommands(|command| set_ups.next().expect("each has one")(command.defer(std::convert::identity)));
        let template = overview(&all);
        all.help_template(template).after_help(CLOSING)
    }
}

/// The layout of the top help, since clap can only list commands under one heading.
fn overview(all: &clap::Command) -> String {
    let styles = Styles::default();
    let (header, literal) = (styles.get_header(), styles.get_literal());
    let mut template = String::from("{about}\n\n{usage-heading} {usage}\n");
    let mut commands = all.get_subcommands();
    for (heading, variants) in GROUPS {
        template += &format!("\n{header}{heading}:{header:#}\n");
        for command in commands.by_ref().take(variants.len()) {
            let about = command.get_about().map(ToString::to_string).unwrap_or_default();
            template += &format!("  {literal}{:<12}{literal:#} {}\n", command.get_name(), fold(&about));
        }
    }
    template + &format!("\n{header}Options:{header:#}\n{{options}}{{after-help}}")
}

/// Breaks a command's summary into lines that fit beside the names.
fn fold(about: &str) -> String {
    const INDENT: usize = 15;
    let mut lines: Vec<String> = Vec::new();
    for word in about.split(' ') {
        match lines.last_mut().filter(|line| INDENT + line.len() + word.len() < WIDTH) {
            Some(line) => line.extend([" ", word]),
            None => lines.push(word.into()),
        }
    }
    lines.join(&format!("\n{:INDENT$}", ""))
}

macro_rules! commands {
    ($($heading:literal: $($variant:ident($module:ident)),*;)* hidden: $($hidden:ident($internal:ident)),*;) => {
        #[derive(Subcommand)]
        #[command(defer = true)]
        pub enum Command {
            $($($variant($module::Args),)*)*
            $(#[command(hide = true)] $hidden($internal::Args),)*
        }

        /// The commands in the order of [`Command`], under their headings.
        const GROUPS: &[(&str, &[&str])] = &[$(($heading, &[$(stringify!($variant)),*])),*];

        /// What adds each command's arguments and help, in the same order.
        const SET_UPS: &[fn(clap::Command) -> clap::Command] =
            &[$($($module::Args::augment_args,)*)* $($internal::Args::augment_args,)*];

        impl Command {
            pub fn run(self, app: &App) -> Result<ExitCode> {
                match self {
                    $($(Command::$variant(args) => args.run(app),)*)*
                    $(Command::$hidden(args) => args.run(app),)*
                }
            }
        }
    };
}

commands! {
    "Set up": Init(init), Uninstall(uninstall), ShellInit(shell_init), Completions(completions), Man(man);
    "Save": Snap(snap), Run(run), Name(name);
    "Look": Status(status), Log(log), Show(show), Diff(diff), Browse(browse);
    "Go back": Undo(undo), Redo(redo), Restore(restore), Recover(recover), Export(export);
    "Work side by side": Fork(fork), Forks(forks), Cd(cd), Sync(sync), Merge(merge), Drop(drop), Approve(approve);
    "Long tasks": Task(task), Verify(verify), Bisect(bisect), Brief(brief);
    "Upkeep": Gc(gc), Purge(purge), Doctor(doctor), Hook(hook);
    hidden: Background(background), Complete(complete);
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
