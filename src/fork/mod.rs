//! Forks: real linked worktrees that begin as an exact copy of a step, uncommitted work included.

mod build;
mod carry;
pub mod commands;
mod commits;
mod common;
pub mod create;
pub mod drop;
mod from_commit;
mod inherited;
pub mod list;
pub mod merge;
mod naming;
mod relocate;
mod repos;
pub mod spare;
pub mod unsaved;

use crate::{
    base::{
        error::{Result, refuse},
        text,
    },
    ops::{Access, Workspace},
    project::Project,
    vault::forks::{Fork, Phase},
};

/// The live fork called `name`.
pub fn find(workspace: &Workspace, name: &str) -> Result<Fork> {
    let forks = workspace.vault.forks()?;
    let named = || forks.iter().rev().filter(|fork| fork.name == name);
    if let Some(fork) = named().find(|fork| fork.phase == Phase::Live) {
        return Ok(located(workspace, fork.clone()));
    }
    let mut refusal =
        refuse(format!("there is no fork called `{}`", text::escape(name))).hint("`snapfork forks` lists them");
    if let Some(dropped) = named().find(|fork| fork.phase == Phase::Dropped) {
        let last = crate::vault::timeline::Timeline::open(&workspace.vault, &dropped.worktree, &workspace.objects)?
            .last_number();
        refusal =
            refusal.hint(format!("it was dropped; `snapfork fork {} --at {last}` brings it back", text::word(name)));
    }
    Err(refusal.into())
}

/// Oldest first.
pub fn live(workspace: &Workspace) -> Result<Vec<Fork>> {
    Ok(workspace.vault.live_forks()?.into_iter().map(|fork| located(workspace, fork)).collect())
}

/// Follows a `git worktree move`, which the vault learns of only with the next step in the fork.
fn located(workspace: &Workspace, fork: Fork) -> Fork {
    let moved = || {
        let repo = workspace.project.repo()?;
        let admin = repos::admin_dir(&repo, &fork);
        let sibling = repo.siblings().ok()?.into_iter().chain([repo]).find(|sibling| sibling.git_dir == admin)?;
        Some(sibling.work_dir).filter(|dir| dir.is_dir())
    };
    if fork.path.exists() { fork } else { Fork { path: moved().unwrap_or(fork.path.clone()), ..fork } }
}

pub fn project_of(workspace: &Workspace, fork: &Fork) -> Project {
    let place = crate::project::registry::Place { path: fork.path.clone(), linked: true };
    Project::known(&workspace.project.home, workspace.project.identity.sibling(&fork.worktree), place)
}

pub fn open<'p>(workspace: &Workspace<'p>, fork: &Fork, access: Access) -> Result<Workspace<'p>> {
    Workspace::open(project_of(workspace, fork), access, workspace.progress)
}

/// The worktree that the fork's work goes back to: its parent, or the nearest ancestor that is left.
pub fn parent_of(workspace: &Workspace, fork: &Fork) -> Result<Project> {
    match workspace.vault.fork(&fork.parent)? {
        Some(parent) if parent.phase != Phase::Live => parent_of(workspace, &parent),
        // If it was moved, the vault may not know yet.
        _ if fork.parent == workspace.project.identity.worktree => Ok(workspace.project.clone()),
        _ => Ok(workspace
            .sibling(&fork.parent)?
            .ok_or_else(|| refuse(format!("the parent of fork {} is unknown", fork.name)))?),
    }
}
