//! Long tasks: a goal or handoff for each worktree, checked results, the step that broke them, and
//! an account of where things stand.

pub mod bisect;
pub mod brief;
pub mod handoff;
pub mod verify;

use std::path::PathBuf;

use gix::bstr::BString;
use serde::{Deserialize, Serialize};

use self::handoff::Handoff;
use crate::{
    base::{
        self, durable,
        error::{Result, remove_if_exists},
    },
    capture::Effort,
    ops::{Workspace, mask},
    project::Project,
    vault::{
        record::{Cause, Kind},
        tree::Flags,
    },
};

/// Kept in the vault, so that neither a later edit of the handoff's file nor the agent can change it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Task {
    pub goal: Option<String>,
    pub handoff: Option<Handoff>,
    /// The step on which it was set. Changes are judged from there.
    pub step: u64,
    pub time: i64,
}

fn file(project: &Project) -> PathBuf {
    project.state_dir().join("task.json")
}

impl Task {
    pub fn of(project: &Project) -> Result<Option<Self>> {
        durable::read_json(&file(project))
    }

    /// A new goal keeps the handoff in force. A new handoff replaces the task.
    pub fn set(workspace: &mut Workspace, goal: Option<String>, handoff: Option<Handoff>) -> Result<Self> {
        workspace.snapshot_pending(Effort::Full)?;
        let kept = Self::of(&workspace.project)?.filter(|old| handoff.is_none() && old.handoff.is_some());
        let task = match kept {
            Some(old) => Task { goal, ..old },
            None => Task { goal, handoff, step: workspace.timeline.last_number(), time: base::now() },
        };
        workspace.mark(Cause::new(Kind::Goal, mask::for_record(task.summary())), task.step)?;
        if !workspace.is_dry_run() {
            durable::write_json(&file(&workspace.project), &task)?;
        }
        workspace.publish();
        Ok(task)
    }

    /// Returns whether there was one.
    pub fn clear(workspace: &mut Workspace) -> Result<bool> {
        let exists = file(&workspace.project).exists();
        if exists && !workspace.is_dry_run() {
            workspace.mark(Cause::new(Kind::Goal, ""), 0)?;
            remove_if_exists(file(&workspace.project))?;
        }
        Ok(exists)
    }

    pub fn summary(&self) -> &str {
        self.goal
            .as_deref()
            .or(self.handoff.as_ref().and_then(|handoff| handoff.symptom.as_deref()))
            .unwrap_or("a handoff")
    }

    /// The files changed since the task was set that it does not allow, as of the last snapshot.
    /// Ignored files are what builds and tests write, and do not count.
    pub fn trespasses(&self, workspace: &Workspace) -> Result<Vec<BString>> {
        let Some((allowed, now)) = self.handoff.as_ref().and_then(Handoff::allowed).zip(workspace.head.as_ref()) else {
            return Ok(Vec::new());
        };
        let (objects, start) = (&workspace.objects, workspace.resolve(&self.step.to_string())?.state.files);
        // What a sync brought from the parent is not the task's doing.
        let synced = workspace
            .vault
            .fork(&workspace.timeline.worktree)?
            .map(|fork| crate::fork::merge::base_of(workspace, &fork))
            .transpose()?;
        let mut paths = Vec::new();
        for change in objects.diff(start, now.state.files)? {
            let is_dir = change.old.iter().chain(&change.new).all(|side| side.dir().is_some());
            if change.status().is_none() || is_dir || change.is(Flags::IGNORED) || allowed.allows(&change.path) {
                continue;
            }
            let content = |entry: Option<crate::vault::tree::Entry>| {
                entry.and_then(|entry| Some((entry.content()?.id, entry.perm)))
            };
            let theirs = synced.map(|synced| objects.find(synced, &change.path)).transpose()?;
            paths.extend(theirs.is_none_or(|theirs| content(theirs) != content(change.new)).then_some(change.path));
        }
        Ok(paths)
    }
}
