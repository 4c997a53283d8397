//! Words that several commands share: what changed, what did not and why, and how to reverse it.

use std::{collections::BTreeMap, io, process::ExitCode};

use gix::bstr::BString;
use serde_json::Value;
use snapfork::{
    apply::plan::{Kept, Why},
    base::{self, error::Result, text},
    ops::rewrite::Rewritten,
    project::{Project, Seek},
    task::brief::local_time,
    vault::{
        diff::{Change, Counts, Status},
        tree::{Flags, Reason},
    },
};

use super::{
    app::App,
    json,
    ui::{GREEN, RED, Ui, YELLOW},
};

/// More paths than this are summed up, except in a dry run, whose answer they are.
pub const MAX_LISTED: usize = 40;

pub fn exit(is_done: bool) -> ExitCode {
    if is_done { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).to_string()
}

/// `14:30` for today, and with the date for any other day.
pub fn clock(time: i64) -> String {
    let is_today = local_time(time, "%F") == local_time(base::now(), "%F");
    local_time(time, if is_today { "%H:%M" } else { "%F %H:%M" })
}

/// `5m`, `3h`, `2d`.
pub fn age(time: i64) -> String {
    match (base::now() - time).max(0) / 1000 {
        seconds @ ..60 => format!("{seconds}s"),
        seconds @ ..3600 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// `+2 ~1 -3`, without the zeros.
pub fn counts(ui: &Ui, counts: Counts) -> String {
    let parts = [('+', counts.added, GREEN), ('~', counts.modified, YELLOW), ('-', counts.deleted, RED)];
    parts
        .iter()
        .filter(|(_, count, _)| *count > 0)
        .map(|(sign, count, style)| ui.paint(*style, format!("{sign}{count}")))
        .collect::<Vec<_>>()
        .join(" ")
}

/// `a`, `a and b`, `a, b and c`.
pub fn and(parts: &[String]) -> String {
    match parts {
        [] => String::new(),
        [only] => only.clone(),
        [..] if parts.len() > 8 => text::some_of(parts, 7),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

pub fn changes(ui: &Ui, changes: &[Change], limit: usize) -> io::Result<()> {
    let mut listed = changes.iter().filter_map(|change| Some((change, change.status()?)));
    for (change, status) in listed.by_ref().take(limit) {
        let word = match status {
            Status::Added => ui.paint(GREEN, "added   "),
            Status::Modified => ui.paint(YELLOW, "modified"),
            Status::Deleted => ui.paint(RED, "deleted "),
        };
        let is_dir = change.new.or(change.old).is_some_and(|entry| entry.dir().is_some());
        let modes = change.old.zip(change.new).filter(|(old, new)| old.perm != new.perm && old.perm.min(new.perm) != 0);
        let modes = modes.map(|(old, new)| format!(" (mode {:o} to {:o})", old.perm, new.perm)).unwrap_or_default();
        let ignored = if change.is(Flags::IGNORED) { " (ignored)" } else { "" };
        ui.line(format!("  {word} {}{}{modes}{ignored}", text::escape(&change.path), if is_dir { "/" } else { "" }))?;
    }
    match listed.count() {
        0 => Ok(()),
        more => ui.line(format!("  and {more} more")),
    }
}

/// One line for each reason.
pub fn left_out(paths: &[(BString, Reason)]) -> Vec<(Reason, String)> {
    let mut by_reason = BTreeMap::<Reason, Vec<_>>::new();
    paths.iter().for_each(|(path, reason)| by_reason.entry(*reason).or_default().push(path));
    by_reason
        .into_iter()
        .rev()
        .map(|(reason, paths)| (reason, format!("{} ({})", text::some_of(paths, 8), reason.text())))
        .collect()
}

pub fn unprotected(ui: &Ui, paths: &[(BString, Reason)]) {
    for (reason, line) in left_out(paths) {
        if reason.is_a_risk() {
            ui.warn(format!("not protected: {line}"))
        } else {
            ui.note(format!("left out: {line}"))
        }
    }
}

pub fn why(why: &Why) -> String {
    match why {
        Why::Ignored => "ignored, so left as it is".into(),
        Why::IgnoredAndNew => "ignored and made since, so not deleted".into(),
        Why::Repository => "a repository that did not exist then, so left as it is".into(),
        Why::NotSavedThen(Reason::Regenerable) => {
            "not brought back: regenerable output is never saved, so install or build it again".into()
        }
        Why::NotSavedThen(reason) => format!("not brought back, since no snapshot held it ({})", reason.text()),
        Why::NotSavedNow(reason) => format!(
            "left as it is, since what is there now cannot be saved first ({}); move it away and try again",
            reason.text()
        ),
        Why::DatabaseInUse => "not replaced, since a process has this database open; stop it and try again".into(),
        Why::Blocked => "not written, since a directory with files that must stay is in its place".into(),
        Why::Failed(error) => format!("could not be changed: {error}"),
    }
}

pub fn kept(ui: &Ui, kept: &[Kept]) {
    let mut by_why = BTreeMap::<&Why, Vec<_>>::new();
    kept.iter().for_each(|kept| by_why.entry(&kept.why).or_default().push(&kept.path));
    for (reason, paths) in by_why {
        let line = format!("{}: {}", text::some_of(paths, 10), why(reason));
        if reason.is_a_shortfall() { ui.warn(line) } else { ui.note(line) }
    }
}

/// How a command that rewrote files is reported.
pub struct Rewrite<'a> {
    pub project: &'a Project,
    pub done: &'a Rewritten,
    /// Such as `Undid step 42`.
    pub headline: String,
    /// The command that reverses it, if that is not `undo` of its step.
    pub reverse: Option<&'a str>,
    pub json: Value,
}

impl Rewrite<'_> {
    pub fn print(self, app: &App) -> Result<ExitCode> {
        let (ui, done) = (app.ui, self.done);
        let files = match (Counts::of(&done.changes).total(), done.changes.len()) {
            (0, 0) => None,
            // Directories that hold nothing but what snapshots leave out.
            (0, dirs) => Some(text::count(dirs, "folder")),
            (files, _) => Some(text::count(files, "file")),
        };
        let parts: Vec<_> = files.into_iter().chain(done.git.iter().cloned()).collect();
        if app.json {
            ui.json(&json::with(json::rewritten(done, app.dry_run), self.json))?;
        } else if parts.is_empty() {
            ui.line(format!(
                "{}: {}.",
                self.headline,
                if done.is_complete() { "nothing needed to change" } else { "nothing could be changed" }
            ))?;
        } else {
            let extent = if done.is_complete() { "" } else { ", but only in part" };
            ui.line(format!("{}{extent}: {}.", self.headline, and(&parts)))?;
            changes(ui, &done.changes, if app.dry_run { usize::MAX } else { MAX_LISTED })?;
        }
        let is_inner = |here: Project| {
            here.root.parent().is_some_and(|above| above.starts_with(&self.project.root)) && !here.has_timeline()
        };
        if app.cwd != self.project.root && app.project(Seek::Nearest).is_ok_and(is_inner) {
            let root = text::path(&self.project.root);
            ui.note(format!("this repository has no steps of its own, so these are the steps of all of {root}"));
        }
        kept(ui, &done.kept);
        done.notes.iter().for_each(|note| ui.note(note));
        if let Some(step) = done.step.as_ref().filter(|_| !parts.is_empty() && !app.json) {
            let reverse = self.reverse.map_or_else(|| format!("undo {}", step.step), str::to_owned);
            ui.line(format!(
                "The state before this is saved as step {}. `{} {reverse}` reverses this.",
                done.saved_as,
                app.program(self.project)
            ))?;
        }
        Ok(exit(done.is_complete()))
    }
}
