use std::ffi::OsString;

use snapfork::{
    base::path,
    ops::Access,
    project::{Project, Seek},
    upkeep::maintenance,
    vault::{Vault, usage::Usage},
};

use super::prelude::*;

/// Erase a path from every step, or forget a whole project
///
/// This cannot be undone, and it asks no question: try --dry-run first. No working file is touched.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  snapfork purge notes/token.txt --dry-run\n  snapfork purge --project")]
pub struct Args {
    /// The files or directories to erase
    #[arg(value_name = "PATH", required_unless_present = "project", value_hint = clap::ValueHint::AnyPath)]
    paths: Vec<OsString>,
    /// Forget every step of every worktree of this project
    #[arg(long, conflicts_with = "paths")]
    project: bool,
}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let project = app.protected()?;
        if self.project {
            return forget(app, &project);
        }
        let paths = app.paths(&project, &self.paths)?;
        let purged = maintenance::purge(&app.open(project.clone(), Access::Read)?, &paths, app.dry_run)?;
        let was_elsewhere = purge_enclosing(app, &project, &self.paths)?;
        let shown = text::some_of(&paths, 10);
        if purged.steps.is_empty() && !was_elsewhere {
            return Err(refuse(format!("no step holds {shown}")).into());
        }
        if app.json {
            app.ui.json(&json!({"dry_run": app.dry_run, "steps": purged.steps, "versions": purged.versions, "in_git": purged.in_git, "still_needed": purged.still_needed}))?;
        } else {
            let (versions, steps) = (text::count(purged.versions, "version"), text::count(purged.steps.len(), "step"));
            app.ui.line(format!("{} {shown} ({versions}) from {steps}.", app.verb("Erased", "Would erase")))?;
        }
        if purged.in_git > 0 {
            let versions = text::count(purged.in_git, "version");
            app.ui.warn(format!("the project's own .git still has {versions}: `git gc --prune=now` removes what no commit or index holds, and `snapfork gc` after it frees the vault's link to Git's old files"));
        }
        if purged.still_needed > 0 {
            app.ui.warn(format!(
                "the vault keeps {}, since a commit or another path has the same bytes",
                text::count(purged.still_needed, "version")
            ));
        }
        if paths.iter().any(|path| path::on_disk(&project.root, path).symlink_metadata().is_ok()) {
            app.ui.warn("it is still on disk, so the next snapshot saves it again, privately; delete it, or add it to `exclude` under `[capture]` in the settings");
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// A protected folder around the project has the same files in steps of its own. Returns whether any did.
fn purge_enclosing(app: &App, project: &Project, typed: &[OsString]) -> Result<bool> {
    let above = project.root.parent().map(|dir| Project::find(&project.home, dir, Seek::Enclosing)).transpose()?;
    let Some(outer) = above.flatten().filter(|outer| outer.has_timeline() && outer.vault_dir() != project.vault_dir())
    else {
        return Ok(false);
    };
    let purged = maintenance::purge(&app.open(outer.clone(), Access::Read)?, &app.paths(&outer, typed)?, app.dry_run)?;
    if !purged.steps.is_empty() {
        let (verb, steps) = (app.verb("erased", "would erase"), text::count(purged.steps.len(), "step"));
        app.ui.note(format!("{verb} it from {steps} of the enclosing {} too", text::path(&outer.root)));
    }
    Ok(purge_enclosing(app, &outer, typed)? || !purged.steps.is_empty())
}

fn forget(app: &App, project: &Project) -> Result<ExitCode> {
    let vault = Vault::open(project)?;
    let (bytes, forks) = (Usage::of(&vault)?.total(), vault.live_forks()?);
    if !app.dry_run {
        maintenance::forget(project)?;
    }
    if app.json {
        app.ui.json(&json!({"dry_run": app.dry_run, "path": json::path(&project.root), "freed": bytes}))?;
    } else {
        app.ui.line(format!(
            "{} every step of {} ({}).",
            app.verb("Forgot", "Would forget"),
            text::path(&project.root),
            report::size(bytes)
        ))?;
    }
    if !forks.is_empty() {
        app.ui.note(format!(
            "its forks stay, as ordinary worktrees: {}",
            text::some_of(forks.iter().map(|fork| &fork.name), 10)
        ));
    }
    if project.root.exists() {
        app.ui.note("an agent's next hook here starts a new timeline, unless `.snapfork.toml` says `enabled = false`");
    }
    Ok(ExitCode::SUCCESS)
}
