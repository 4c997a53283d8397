//! Forks: real linked worktrees that begin as an exact copy of a step, uncommitted work included.

mod carry;
pub mod commands;
mod commits;
pub mod create;
pub mod drop;
mod from_commit;
pub mod list;
pub mod merge;
mod naming;
mod relocate;
mod repos;
pub mod spare;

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
        return Ok(fork.clone());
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
        _ => Ok(workspace
            .sibling(&fork.parent)?
            .ok_or_else(|| refuse(format!("the parent of fork {} is unknown", fork.name)))?),
    }
}
