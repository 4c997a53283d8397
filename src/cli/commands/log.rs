use std::ffi::OsString;

use snapfork::{
    ops::{
        Workspace,
        history::{self, Filter, Logged},
    },
    task::brief::local_time,
    vault::{
        names::{self, Names},
        record::{Kind, Outcome, Record},
    },
};

use super::prelude::*;
use crate::cli::ui::{BOLD, CYAN, DIM, GREEN, RED, YELLOW};

const PAGE: usize = 40;
const LEDGER: &[Kind] = &[Kind::Snap, Kind::Goal, Kind::Verify, Kind::SessionStart, Kind::SessionEnd];

/// List the steps, newest first and grouped by prompt
///
/// A step's number names the state after it, so `42~1` is the state before step 42.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork log\n  snapfork log src/api.rs\n  snapfork log --all --session 3c56")]
pub struct Args {
    /// Only the steps that changed these
    #[arg(value_name = "PATH", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<OsString>,
    /// Only this session's steps. The start of its id is enough
    #[arg(long)]
    session: Option<String>,
    /// Every worktree of the project
    #[arg(long)]
    all: bool,
    /// Print the ledger as Markdown: goals, notes, verifications, and sessions' starts and ends
    #[arg(long, conflicts_with = "paths")]
    notes: bool,
    /// At most this many, or 0 for all [default: 40, and all with --json or --notes]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let workspace = app.reader()?;
        let others = if self.all { workspace.other_timelines()? } else { Vec::new() };
        let kinds = if self.notes { LEDGER } else { &[] };
        let filter = Filter { session: self.session, paths: app.paths(&workspace.project, &self.paths)?, kinds };
        let limit =
            self.limit.or((!app.json && !self.notes).then_some(PAGE)).filter(|limit| *limit > 0).unwrap_or(usize::MAX);
        let printer = Printer { app, workspace: &workspace, names: workspace.vault.names()?, all: self.all };
        let mut records = workspace.log(&others, &filter);
        if self.notes {
            let notes = records.filter(|logged| logged.as_ref().map_or(true, |logged| note(&logged.record).is_some()));
            printer.ledger(notes.take(limit).map(|logged| Ok(logged?.record)).collect::<Result<_>>()?)?;
        } else if app.json {
            app.ui.json(&records.take(limit).map(|logged| printer.as_json(&logged?)).collect::<Result<_>>()?)?;
        } else {
            let newest = printer.steps(records.by_ref().take(limit))?;
            match newest {
                None => app.ui.say(if workspace.timeline.is_empty() {
                    "There are no steps yet. `snapfork snap` takes the first."
                } else {
                    "No step matches."
                }),
                Some(step) => {
                    let more = if records.next().is_some() { " `-n 0` lists the older steps too." } else { "" };
                    let before = if step.follows == 0 {
                        String::new()
                    } else {
                        format!(", and `{0}~1` the state before step {0}", step.step)
                    };
                    app.ui.line(
                        app.ui.paint(DIM, format!("\nA number names the state after that step{before}.{more}")),
                    )?;
                }
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

struct Printer<'a> {
    app: &'a App<'a>,
    workspace: &'a Workspace<'a>,
    names: Names,
    all: bool,
}

impl Printer<'_> {
    /// A fork's name, or a worktree's directory.
    fn worktree(&self, logged: &Logged) -> Result<String> {
        let root = self.workspace.sibling(&logged.timeline.worktree)?.map(|project| project.root).unwrap_or_default();
        Ok(text::path(root.file_name().unwrap_or_default().as_ref()))
    }

    fn as_json(&self, logged: &Logged) -> Result<serde_json::Value> {
        let step = json::step(&logged.record, &self.names, logged.verified);
        Ok(if self.all { json::with(step, json!({"worktree": self.worktree(logged)?})) } else { step })
    }

    /// Returns the newest.
    fn steps<'l>(&self, steps: impl Iterator<Item = Result<Logged<'l>>>) -> Result<Option<Record>> {
        let (ui, mut group, mut newest) = (self.app.ui, None, None);
        for logged in steps {
            let logged = logged?;
            let (step, cause) = (&logged.record, &logged.record.cause);
            let key = Some((cause.session.clone(), cause.prompt.clone()));
            if group != key && group.is_some() {
                ui.line("")?;
            }
            if let Some(session) = cause.session.as_ref().filter(|_| group != key) {
                let title = self.workspace.activity.sessions.get(session).and_then(|session| session.title.as_ref());
                let title =
                    title.map(|title| format!(", {}", text::escape(text::shorten(title, 40)))).unwrap_or_default();
                let prompt = cause
                    .prompt
                    .as_ref()
                    .map(|prompt| ui.paint(BOLD, format!("> {}  ", text::escape(text::shorten(prompt, 80)))));
                ui.line(
                    prompt.unwrap_or_default()
                        + &ui.paint(DIM, format!("(session {}{title})", history::short_session(session))),
                )?;
            }
            group = key;

            let sample = history::sample(
                &self.workspace.objects,
                logged.timeline,
                logged.position,
                if step.follows == 0 { 0 } else { 3 },
            )
            .unwrap_or_default();
            let more = if step.counts.total() > sample.len() && !sample.is_empty() { ", …" } else { "" };
            let tags = [
                self.all.then(|| self.worktree(&logged)).transpose()?.map(|name| (CYAN, name)),
                names::name_of(&self.names, step.step).map(|name| (CYAN, text::escape(name))),
                step.git_changed.then(|| (DIM, "git".into())),
                cause.subagent.as_ref().map(|_| (DIM, "subagent".into())),
                cause.shared.then(|| (YELLOW, "shared".into())),
                logged.verified.map(|outcome| match outcome {
                    Outcome::Passed => (GREEN, "verified".into()),
                    Outcome::Failed => (RED, "failed verification".into()),
                    Outcome::Interrupted => (YELLOW, "verification interrupted".into()),
                }),
            ];
            let tags = tags.into_iter().flatten().map(|(style, tag)| ui.paint(style, format!("[{tag}]")));
            let paths =
                (!sample.is_empty()).then(|| ui.paint(DIM, text::shorten(&text::some_of(&sample, 3), 70) + more));
            let parts = [history::describe(step), report::counts(ui, step.counts)]
                .into_iter()
                .chain(paths)
                .chain(tags)
                .filter(|part| !part.is_empty());
            ui.line(format!(
                "{}  {}  {}",
                ui.paint(YELLOW, format!("{:>5}", step.step)),
                ui.paint(DIM, report::clock(step.time)),
                parts.collect::<Vec<_>>().join("  ")
            ))?;
            newest.get_or_insert(logged.record);
        }
        Ok(newest)
    }

    /// Oldest first, as a ledger is read.
    fn ledger(&self, records: Vec<Record>) -> Result<()> {
        let (ui, mut day) = (self.app.ui, String::new());
        if self.app.json {
            let entry = |record: &Record| {
                let (cause, time) = (&record.cause, json::time(record.time));
                json!({"time": time, "kind": cause.kind, "id": record.step, "label": cause.label, "session": cause.session, "outcome": cause.outcome, "text": note(record)})
            };
            return Ok(ui.json(&records.iter().map(entry).collect())?);
        }
        ui.line("# Ledger")?;
        for record in records.iter().rev() {
            if std::mem::replace(&mut day, local_time(record.time, "%F")) != day {
                ui.line(format!("\n## {day}\n"))?;
            }
            ui.line(format!("- {} {}", local_time(record.time, "%H:%M"), note(record).unwrap_or_default()))?;
        }
        Ok(())
    }
}

/// A record's line in the ledger, if it has one.
fn note(record: &Record) -> Option<String> {
    let (cause, label) = (&record.cause, text::escape(&record.cause.label));
    let title = cause.title.as_ref().map(|title| format!(" \"{}\"", text::escape(title))).unwrap_or_default();
    let session = format!("Session {}{title}", history::short_session(cause.session.as_deref().unwrap_or_default()));
    Some(match cause.kind {
        Kind::Snap if !label.is_empty() => format!("Note (step {}): {label}", record.step),
        Kind::Goal if label.is_empty() => "Task cleared".into(),
        Kind::Goal => format!("Goal: {label}"),
        Kind::Verify => format!(
            "Verification {} on step {}: `{label}`",
            match cause.outcome {
                Some(Outcome::Passed) => "passed",
                Some(Outcome::Interrupted) => "was interrupted",
                Some(Outcome::Failed) | None => "failed",
            },
            record.follows
        ),
        Kind::SessionStart => format!("{session} started ({label})"),
        Kind::SessionEnd => format!("{session} ended"),
        _ => return None,
    })
}
