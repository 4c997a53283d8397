use snapfork::{
    capture::Effort,
    ops::{mask, snapshot::Look},
    project::Seek,
    vault::{
        names,
        record::{Cause, Kind},
    },
};

use super::prelude::*;

/// Take a snapshot now
///
/// An unchanged tree adds no step, unless the step has a note or a name. In a plain folder, this
/// starts protecting it.
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  snapfork snap\n  snapfork snap --name before-refactor -m 'tests pass, parser untouched'"
)]
pub struct Args {
    /// A note, shown in the log and in the brief
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    message: Option<String>,
    /// A name to use as a REV. A named step is never thinned
    #[arg(long)]
    name: Option<String>,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        self.name.as_deref().map(names::check).transpose()?;
        let mut workspace = app.open(app.project(Seek::OrFolder)?, app.access())?;
        let (label, suspect) =
            (mask::for_record(self.message.as_deref().unwrap_or_default()), workspace.activity.suspect());
        let cause = Cause {
            kind: Kind::Snap,
            session: suspect.session.clone().or(app.session()),
            label,
            outcome: None,
            ..suspect
        };
        let look = Look::everywhere(Effort::Full).insisting(self.message.is_some() || self.name.is_some());
        let taken = workspace.snapshot(cause, look)?;
        let step = workspace.last_step()?.expect("a snapshot was just taken");
        let renamed = self
            .name
            .as_deref()
            .filter(|_| !app.dry_run)
            .map(|name| workspace.vault.set_name(name, Some(step.step)))
            .transpose()?;
        let is_published = workspace.publish() && workspace.settings.publish && !app.dry_run;
        let commit = step.public_id().filter(|_| is_published);

        let files = workspace.head.as_ref().map_or(step.state.files, |head| head.state.files);
        let skipped: Vec<_> = workspace
            .objects
            .left_out(files)?
            .into_iter()
            .filter_map(|(path, entry)| Some((path, entry.reason()?)))
            .collect();
        let is_changed = taken.step.as_ref().is_some_and(|step| !step.empty);
        if app.json {
            app.ui.json(&json!({"id": step.step, "commit": commit.map(|id| id.to_string()), "changed": is_changed, "skipped": json::skipped(&skipped)}))?;
        } else if taken.step.is_some() {
            let name = self.name.as_ref().map(|name| format!(" as {}", text::escape(name))).unwrap_or_default();
            let what = match (step.follows, step.counts.total()) {
                (0, files) => text::count(files, "file"),
                (_, 0) if step.git_changed => "Git state".into(),
                (_, 0) if step.empty => "no changes".into(),
                (_, 0) => "a change to what snapshots leave out".into(),
                _ => report::counts(app.ui, step.counts),
            };
            app.ui.line(format!("{} step {}{name}: {what}", app.verb("Saved", "Would save"), step.step))?;
        } else {
            app.ui.line(format!("Nothing has changed since step {}", step.step))?;
        }
        if let Some(previous) = renamed.flatten() {
            app.ui.note(format!("that name was step {previous}'s"));
        }
        if !app.json {
            report::unprotected(app.ui, &skipped);
        }
        app.ui.warn_all(&mut workspace.warnings);
        Ok(ExitCode::SUCCESS)
    }
}
