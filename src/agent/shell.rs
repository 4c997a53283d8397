//! A person's shell as one more client: its hook snapshots before each command typed in a
//! protected project, and again at the next prompt.

use std::path::Path;

use super::read_only;
use crate::{
    base::{error::Result, progress::Silent, text},
    capture::Effort,
    ops::{Access, Workspace, activity::Activity, mask},
    project::{Project, Seek, home::Home, settings::Settings},
    vault::record::{Cause, Kind},
    watch::Watcher,
};

/// Programs whose changes are recorded step by step by hooks of their own, or that are ourselves.
const SELF_REPORTING: [&str; 6] = ["snapfork", "claude", "codex", "gemini", "opencode", "cursor-agent"];

/// The shell with the process id `pid` is about to run `command` in `dir`, or with no command has
/// finished the last one. Returns what the user should be told.
pub fn hook(dir: &Path, pid: u32, command: Option<&str>) -> Result<Vec<String>> {
    let Some(project) = Project::find(&Home::find()?, dir, Seek::Enclosing)?.filter(Project::has_timeline) else {
        return Ok(Vec::new());
    };
    let id = Some(format!("shell {pid}"));
    let is_open = Activity::read(&project.state_dir()).calls.iter().any(|call| call.cause.call == id);
    let command = command.filter(|command| !read_only::only_reads(command));
    let settings = Settings::load(&project.root)?;
    if command.is_none() && !is_open || !settings.enabled {
        return Ok(Vec::new());
    }

    let (mut watcher, mut workspace) =
        (Watcher::of(&project), Workspace::with_settings(project, settings, Access::Write, &Silent)?);
    let look = watcher.look(&workspace, Effort::Quick);
    let taken = workspace.snapshot(workspace.activity.suspect(), look)?;
    workspace.activity.abandon(|cause| cause.call == id);
    let program = |command: &str| {
        Path::new(command.split_whitespace().next().unwrap_or_default()).file_name().map(ToOwned::to_owned)
    };
    if let Some(command) = command
        .filter(|command| !SELF_REPORTING.iter().any(|name| program(command).is_some_and(|program| program == *name)))
    {
        workspace.activity.begin(
            Cause { call: id, ..Cause::new(Kind::Run, mask::for_record(&text::shorten(command, 4000))) },
            Some(pid),
        );
    }
    workspace.save_activity()?;
    watcher.finish(&mut workspace, taken.step.is_some(), command.is_some_and(read_only::may_remove_repository));
    let alerts = super::alerts::after(&workspace, &taken).into_iter().map(|(_, alert)| alert);
    Ok(alerts.chain(std::mem::take(&mut workspace.warnings)).collect())
}
