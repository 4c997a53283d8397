//! The values that only the project can complete: steps, names, forks and sessions.

use std::{collections::BTreeSet, path::PathBuf};

use clap::{Arg, Command};
use snapfork::{
    base::{error::Result, progress::Silent, text},
    ops::{Access, Workspace, history},
    project::{Project, Seek},
};

use crate::cli::app::App;

/// Stands for the word at the cursor, so that the parser itself finds which argument that is.
const CURSOR: &str = "\0";
const MAX_STEPS: usize = 30;

#[derive(Clone, Copy)]
enum Sort {
    Rev,
    Name,
    Fork,
    Session,
}

fn is_rev(arg: &Arg) -> bool {
    let names = arg.get_value_names().unwrap_or_default();
    names.iter().any(|name| name.starts_with("REV"))
}

fn sort_of(command: &Command, arg: &Arg) -> Option<Sort> {
    match (command.get_name(), arg.get_id().as_str()) {
        _ if is_rev(arg) => Some(Sort::Rev),
        ("name", "name") => Some(Sort::Name),
        ("cd" | "sync" | "merge" | "drop", "name" | "names") | (_, "fork") => Some(Sort::Fork),
        (_, "session") => Some(Sort::Session),
        _ => None,
    }
}

/// The long options whose values [`complete`] knows.
pub fn options(root: &Command) -> BTreeSet<&str> {
    let mut options = BTreeSet::new();
    for command in root.get_subcommands() {
        options.extend(command.get_arguments().filter(|arg| sort_of(command, arg).is_some()).filter_map(Arg::get_long));
    }
    options
}

/// The values that could end `words`, each with a description, if the last word is one of ours.
pub fn complete(app: &App, words: &[String]) -> Option<Vec<(String, String)>> {
    let (typed, before) = words.split_last().filter(|(typed, _)| !typed.starts_with('-'))?;
    let mut root = super::public().ignore_errors(true).no_binary_name(true);
    let matches = root.try_get_matches_from_mut(before.iter().map(String::as_str).chain([CURSOR])).ok()?;
    let (name, given) = matches.subcommand()?;
    let command = root.find_subcommand(name)?;
    let is_at_cursor = |arg: &&Arg| given.get_raw(arg.get_id().as_str()).into_iter().flatten().any(|raw| raw == CURSOR);
    let sort = sort_of(command, command.get_arguments().find(is_at_cursor)?)?;

    let dir = matches.get_one::<PathBuf>("dir").map_or(app.cwd.clone(), |dir| app.absolute(dir));
    let open = || Workspace::open(Project::require(&app.home()?, &dir, Seek::Enclosing)?, Access::Read, &Silent);
    // Outside a project there is nothing to offer, and nobody to tell.
    let mut found = open().and_then(|workspace| values(&workspace, sort, typed)).unwrap_or_default();
    found.retain(|(value, _)| value.starts_with(typed) && text::escape(value) == *value);
    Some(found)
}

fn values(workspace: &Workspace, sort: Sort, typed: &str) -> Result<Vec<(String, String)>> {
    Ok(match sort {
        Sort::Rev => [steps(workspace, typed)?, values(workspace, Sort::Name, typed)?, words(workspace)].concat(),
        Sort::Name => workspace.vault.names()?.into_iter().map(|(name, step)| (name, format!("step {step}"))).collect(),
        Sort::Fork => {
            let forks = workspace.vault.live_forks()?;
            forks.into_iter().map(|fork| (fork.name, text::path(&fork.path))).collect()
        }
        Sort::Session => {
            let sessions = workspace.activity.sessions.iter();
            let about = |(id, session): (&String, &snapfork::ops::activity::Session)| {
                let about = session.title.as_ref().or(session.prompt.as_ref()).map_or("session", String::as_str);
                (id.clone(), text::escape(text::shorten(about, 60)))
            };
            sessions.map(about).collect()
        }
    })
}

/// The newest steps whose numbers start with `typed`.
fn steps(workspace: &Workspace, typed: &str) -> Result<Vec<(String, String)>> {
    let timeline = &workspace.timeline;
    let rows = timeline.rows().rev().filter(|(_, row)| row.is_step() && row.step.to_string().starts_with(typed));
    let describe = |at| Ok(history::describe(&timeline.record(at, &workspace.objects)?));
    rows.take(MAX_STEPS).map(|(at, row)| describe(at).map(|what| (row.step.to_string(), what))).collect()
}

/// The words that name a step here.
fn words(workspace: &Workspace) -> Vec<(String, String)> {
    let words =
        [("@", "the latest step"), ("prompt", "when the latest prompt was sent"), ("green", "the last to pass")];
    let known = words.into_iter().filter(|(word, _)| workspace.resolve(word).is_ok());
    known.map(|(word, meaning)| (word.into(), meaning.into())).collect()
}
