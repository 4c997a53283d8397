//! Long tasks: a goal or handoff for each worktree, checked results, the step that broke them, and
//! an account of where things stand.

pub mod bisect;
pub mod brief;
pub mod handoff;
mod interrupt;
pub mod verify;

use std::path::PathBuf;

use gix::bstr::{BString, ByteSlice};
use serde::{Deserialize, Serialize};

use self::handoff::Handoff;
use crate::{
    base::{
        self, durable,
        error::{Result, remove_if_exists},
    },
    capture::{Effort, policy::Patterns},
    fork,
    ops::{Workspace, mask},
    project::Project,
    vault::{
        record::{Cause, Kind},
        tree::{Entry, Flags},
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
    /// Files that the acceptance commands created, such as a report or a lockfile. They may change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    output: Vec<String>,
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
            None => {
                Task { goal, handoff, step: workspace.timeline.last_number(), time: base::now(), output: Vec::new() }
            }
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

    pub fn limits_files(&self) -> bool {
        self.handoff.as_ref().is_some_and(|handoff| handoff.allowed_files.is_some())
    }

    /// The files changed since the task was set that it does not allow, as of the last snapshot.
    pub fn trespasses(&self, workspace: &Workspace) -> Result<Vec<BString>> {
        let (Some(handoff), Some(now)) = (&self.handoff, &workspace.head) else { return Ok(Vec::new()) };
        let Some(allowed) = handoff.allowed() else { return Ok(Vec::new()) };
        let (objects, start) = (&workspace.objects, workspace.resolve(&self.step.to_string())?.state.files);
        let fork = workspace.vault.fork(&workspace.timeline.worktree)?;
        let synced = fork.map(|fork| fork::merge::base_of(workspace, &fork)).transpose()?;
        let secrets = Patterns::secrets(&workspace.settings.capture);
        let is_exempt = |path: &BString| self.output.iter().chain(&handoff.file).any(|exempt| path == exempt);
        let content = |entry: Option<Entry>| Some((entry?.content()?.id, entry?.perm));

        let mut paths = Vec::new();
        for change in objects.diff(start, now.state.files)? {
            let (path, new) = (&change.path, content(change.new));
            // Ignored files are what builds and tests write, but none of those writes `.env`.
            let is_output = change.is(Flags::IGNORED) && !secrets.covers(path, false);
            let is_same = change.gap().is_some() || content(change.old) == new;
            if is_same || is_output || allowed.allows(path) || is_exempt(path) {
                continue;
            }
            // What a sync brought from the parent is not the task's doing.
            let theirs = synced.map(|synced| objects.find(synced, path)).transpose()?;
            if theirs.is_none_or(|theirs| content(theirs) != new) {
                paths.push(change.path);
            }
        }
        Ok(paths)
    }

    /// Has the task allow the files that its own acceptance commands created, running on `step`.
    fn allow_output(workspace: &Workspace, step: u64) -> Result<()> {
        let (Some(mut task), Some(now)) = (Self::of(&workspace.project)?, &workspace.head) else { return Ok(()) };
        let start = workspace.resolve(&task.step.to_string())?.state.files;
        let tested = workspace.resolve(&step.to_string())?.state.files;
        for change in workspace.objects.diff(tested, now.state.files)? {
            let is_new = change.old.is_none() && workspace.objects.find(start, &change.path)?.is_none();
            if is_new && change.status().is_some() && !change.is(Flags::IGNORED) {
                task.output.push(change.path.to_str_lossy().into_owned());
            }
        }
        durable::write_json(&file(&workspace.project), &task)
    }
}
