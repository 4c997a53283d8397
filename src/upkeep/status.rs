//! Everything that `status` says, gathered without writing anything.

use gix::bstr::BString;

use super::retention::{self, InForce, Search};
use crate::{
    agent::{self, install},
    base::error::Result,
    capture::Effort,
    ops::{Workspace, history},
    project::registry::Place,
    vault::{diff::Change, forks::Fork, record::Record, tree::Reason, usage::Usage},
    watch::{self, Watcher},
};

pub struct Status {
    pub last: Option<Record>,
    /// Since that step.
    pub changes: Vec<Change>,
    pub git_changes: Vec<String>,
    pub left_out: Vec<(BString, Reason)>,
    pub hooks: Vec<(&'static dyn agent::Client, install::Health)>,
    pub watcher: Option<watch::Status>,
    /// The fork that this worktree is.
    pub fork: Option<Fork>,
    pub forks: Vec<Fork>,
    pub usage: Usage,
    /// Bytes of history that only the project holds, because the vault is on another file system.
    pub unlinked: u64,
    pub over_budget: bool,
    pub retention: InForce,
    pub maintenance_error: Option<String>,
    /// Other projects whose directory is gone.
    pub vanished: Vec<Place>,
}

pub fn hooks() -> Vec<(&'static dyn agent::Client, install::Health)> {
    let health = |client: &dyn agent::Client| {
        client.installer().map_or(install::Health::Absent, |installer| install::health(&*installer))
    };
    agent::CLIENTS.iter().map(|&client| (client, health(client))).collect()
}

/// `workspace` was opened for reading.
pub fn status(workspace: &mut Workspace) -> Result<Status> {
    let last = workspace.last_step()?;
    let taken = workspace.snapshot_pending(Effort::Full)?;
    let (objects, vault, now) = (&workspace.objects, &workspace.vault, crate::fork::list::files_of(workspace));
    let changes = taken.before.map(|before| objects.diff(before.files, now)).transpose()?.unwrap_or_default();
    let git_changes =
        taken.before.zip(taken.step).map(|(before, step)| history::git_changes(objects, &before, &step)).transpose()?;
    let places = workspace.project.home.all_worktrees()?.into_iter().map(|(_, place)| place);
    Ok(Status {
        last,
        changes,
        git_changes: git_changes.unwrap_or_default(),
        left_out: objects
            .left_out(now)?
            .into_iter()
            .filter_map(|(path, entry)| Some((path, entry.reason()?)))
            .collect(),
        hooks: hooks(),
        watcher: Watcher::of(&workspace.project).status(),
        fork: vault.fork(&workspace.timeline.worktree)?,
        forks: vault.live_forks()?,
        usage: Usage::of(vault)?,
        unlinked: vault.unlinked_bytes(),
        over_budget: vault.over_budget_flag().exists(),
        retention: retention::in_force(workspace, Search::Notes)?,
        maintenance_error: super::maintenance::last_error(vault),
        vanished: places.filter(|place| !place.linked && !place.path.exists()).collect(),
    })
}
