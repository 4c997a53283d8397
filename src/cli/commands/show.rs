use std::{
    ffi::{OsStr, OsString},
    io::Write,
    os::unix::ffi::OsStrExt,
};

use gix::bstr::ByteSlice;
use snapfork::{
    ops::{Workspace, history, patch::Patch},
    task::brief::local_time,
    vault::{
        names,
        rev::{self, Rev},
        tree::Body,
    },
};

use super::prelude::*;
use crate::cli::ui::YELLOW;

/// Show what a step changed, or a file as it was then
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork show 42\n  snapfork show 42~1:src/api.rs\n  snapfork show 10m:.env")]
pub struct Args {
    #[arg(value_name = "REV[:PATH]", default_value = "@")]
    what: OsString,
}

/// Splits at the first colon that is not part of a time such as `14:30`.
fn split(what: &[u8]) -> (&[u8], Option<&[u8]>) {
    let is_time = |end: &usize| {
        what[..*end]
            .split_str("~")
            .next()
            .is_some_and(|base| base.contains(&b':') && rev::is_reserved(&base.to_str_lossy()))
    };
    let ends = || what.find_iter(":").take(5).chain([what.len()]);
    let end = ends().filter(is_time).last().or(ends().next()).unwrap_or(what.len());
    (&what[..end], what.get(end + 1..))
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let (workspace, (rev, path)) = (app.reader()?, split(self.what.as_bytes()));
        let rev = app.resolve(&workspace, &rev.to_str_lossy(), "show @:")?;
        match path {
            Some(path) => {
                let path = if path.is_empty() { b"." } else { path };
                file(app, &workspace, &rev, &app.paths(&workspace.project, &[OsStr::from_bytes(path).into()])?[0])?
            }
            None => step(app, &workspace, &rev)?,
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn file(app: &App, workspace: &Workspace, rev: &Rev, path: &[u8]) -> Result<()> {
    let (objects, entry) = (&workspace.objects, workspace.entry_at(rev, path)?);
    let about = json!({"id": rev.step.step, "path": json::text(path), "mode": format!("{:04o}", entry.perm)});
    match (entry.body, entry.content()) {
        (Body::Dir(dir), _) => {
            let names: Vec<_> = objects
                .dir(&dir)?
                .iter()
                .map(|(name, entry)| {
                    [name.as_slice(), if entry.dir().is_some() { &b"/"[..] } else { b"" }].concat().into()
                })
                .collect();
            if app.json {
                app.ui.json(&json::with(about, json!({"type": "directory", "entries": json::paths(&names)})))?;
            } else {
                names.iter().try_for_each(|name| app.ui.line(text::escape(name)))?;
            }
        }
        (body, content) if app.json => {
            let bytes = objects.read_content(&content.expect("it is a file or a link"))?;
            let kind = if let Body::Link(_) = body { "symlink" } else { "file" };
            app.ui.json(&json::with(json::with(about, json!({"type": kind})), json::bytes("content", &bytes)))?;
        }
        (_, content) => {
            let mut out = app.ui.content(false);
            objects.copy_content(&content.expect("it is a file or a link"), &mut out)?;
            out.flush()?;
        }
    }
    Ok(())
}

fn step(app: &App, workspace: &Workspace, rev: &Rev) -> Result<()> {
    let (ui, objects, step, names) = (app.ui, &workspace.objects, &rev.step, workspace.vault.names()?);
    // The first step, or one whose predecessor was thinned, has no change of its own to show.
    let before = workspace
        .resolver()
        .before(rev)
        .inspect_err(|error| ui.note(format!("{error}, so this step's own change is not known")))
        .unwrap_or_default();
    let is_first = step.follows == 0 && step.cause.kind != snapfork::vault::record::Kind::Fork;
    let old = before.map(|before| before.files).or(is_first.then(|| objects.hash().empty_tree()));
    let changes = old.map(|old| objects.diff(old, step.state.files)).transpose()?.unwrap_or_default();
    let git = before.map(|before| history::git_changes(objects, &before, step)).transpose()?.unwrap_or_default();
    if app.json {
        return Ok(ui.json(&json::with(
            json::step(step, &names, None),
            json!({"changes": json::changes(&changes), "git_changes": git}),
        ))?);
    }
    let name = names::name_of(&names, step.step).map(|name| format!(" ({})", text::escape(name))).unwrap_or_default();
    ui.line(format!("{}{name}: {}", ui.paint(YELLOW, format!("Step {}", step.step)), history::describe(step)))?;
    let cause = &step.cause;
    let fields = [
        ("Time", Some(local_time(step.time, "%F %T"))),
        ("In full", (cause.label.chars().count() > 100).then(|| cause.label.clone())),
        ("Session", cause.session.clone()),
        ("Subagent", cause.subagent.clone()),
        ("Prompt", cause.prompt.clone()),
        ("Shared", cause.shared.then(|| "something else may have been writing at the same time".into())),
    ];
    for (name, value) in fields
        .into_iter()
        .filter_map(|(name, value)| Some((name, text::escape(value?))))
        .chain((!git.is_empty()).then(|| ("Git", report::and(&git))))
    {
        ui.line(format!("{:<9} {value}", format!("{name}:")))?;
    }
    report::changes(ui, &changes, usize::MAX)?;
    ui.line("")?;
    let mut out = ui.content(true);
    Patch { objects, binary: false }.write(&changes, &mut out)?;
    Ok(out.flush()?)
}
