//! One step's change as coloured lines, cut short where a step is too large to read anyway.

use std::ops::ControlFlow;

use gix::bstr::ByteSlice;
use ratatui::{
    style::{Style, Stylize},
    text::Line,
};
use snapfork::{
    base::{error::Result, text},
    ops::{
        Workspace,
        history::{self, Logged},
        patch::Patch,
    },
    vault::{
        diff::{Change, Status},
        objects::Objects,
        record::Kind,
    },
};

/// The list comes first, and a long one would bury the diff.
const MAX_LISTED: usize = 12;
const MAX_FILES: usize = 200;
const MAX_LINES: usize = 5000;
const MAX_LINE_BYTES: usize = 2000;
const MAX_FILE_SIZE: u64 = 1 << 20;
/// Of all the files compared.
const MAX_TOTAL_SIZE: u64 = 8 << 20;

/// A line that is safe for the screen, whatever is in it.
pub fn plain(bytes: &[u8]) -> Line<'static> {
    let bytes = bytes.strip_suffix(b"\r").unwrap_or(bytes);
    let shown = text::escape(bytes[..bytes.len().min(MAX_LINE_BYTES)].replace("\t", "    "));
    Line::from(if bytes.len() > MAX_LINE_BYTES { shown + "…" } else { shown })
}

pub fn of(workspace: &Workspace, logged: &Logged) -> Vec<Line<'static>> {
    let mut lines = Vec::new();
    if let Err(error) = fill(&mut lines, &workspace.objects, logged) {
        lines.push(plain(format!("This step's own change is not known: {error:#}").as_bytes()).red());
    }
    lines
}

fn fill(lines: &mut Vec<Line<'static>>, objects: &Objects, logged: &Logged) -> Result<()> {
    let step = &logged.record;
    let before = logged.timeline.state_before(logged.position, objects)?;
    if before.is_none() && step.cause.kind == Kind::Fork {
        lines.push(Line::from("The fork starts here.").dim());
        return Ok(());
    }
    let git = before.map(|before| history::git_changes(objects, &before, step)).transpose()?.unwrap_or_default();
    if !git.is_empty() {
        lines.push(Line::from(format!("Git: {}", text::some_of(git, 8))).magenta());
    }

    let mut changes = Vec::new();
    let old = before.map_or(objects.hash().empty_tree(), |before| before.files);
    objects.each_change(old, step.state.files, &[], |change| {
        changes.extend(change.status().is_some().then_some(change));
        if changes.len() < MAX_FILES { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    })?;
    lines.extend(changes.iter().take(MAX_LISTED).map(summary));
    let unlisted = step.counts.total().saturating_sub(MAX_LISTED);
    if unlisted > 0 {
        lines.push(Line::from(format!("and {unlisted} more")).dim());
    }
    lines.push(if lines.is_empty() { Line::from("No file changed.").dim() } else { Line::default() });

    if !patches(lines, objects, &changes)? || step.counts.total() > MAX_FILES {
        lines.push(Line::from(format!("Cut short. `snapfork show {}` prints all of it.", step.step)).yellow());
    }
    Ok(())
}

fn summary(change: &Change) -> Line<'static> {
    let line = |word: &str| Line::from(format!("{word:<8} {}", text::escape(&change.path)));
    match change.status() {
        Some(Status::Added) => line("added").green(),
        Some(Status::Deleted) => line("deleted").red(),
        _ => line("modified").yellow(),
    }
}

/// Returns whether all of them fitted.
fn patches(lines: &mut Vec<Line<'static>>, objects: &Objects, changes: &[Change]) -> Result<bool> {
    let (mut total, mut is_whole) = (0, true);
    for change in changes {
        let contents = change.old.iter().chain(&change.new).filter_map(|entry| entry.content());
        let size = contents.map(|content| objects.content_size(&content)).sum::<Result<u64>>()?;
        if size > MAX_FILE_SIZE {
            lines.push(Line::from(format!("{} is too large to compare here", text::escape(&change.path))).bold());
            is_whole = false;
            continue;
        }
        total += size;
        let mut patch = Vec::new();
        Patch { objects, binary: false }.write(std::slice::from_ref(change), &mut patch)?;
        let mut in_header = true;
        for line in patch.lines().take(MAX_LINES - lines.len().min(MAX_LINES)) {
            in_header = line.starts_with(b"diff --git") || in_header && !line.starts_with(b"@@");
            lines.push(plain(line).style(match line.first() {
                _ if in_header => Style::new().bold(),
                Some(b'@') => Style::new().cyan(),
                Some(b'+') => Style::new().green(),
                Some(b'-') => Style::new().red(),
                _ => Style::new(),
            }));
        }
        if lines.len() >= MAX_LINES || total > MAX_TOTAL_SIZE {
            return Ok(false);
        }
    }
    Ok(is_whole)
}
