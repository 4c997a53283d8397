//! The files that a fork and its parent last had in common, from which the next merge or sync starts.

use gix::ObjectId;

use crate::{
    base::error::Result,
    ops::{Workspace, undo::in_effect},
    vault::{
        forks::{Fork, Phase},
        objects::Objects,
        record::{Kind, Record},
        timeline::Timeline,
    },
};

/// The making of a fork, a merge or a sync.
#[derive(Clone, Copy)]
struct Meeting {
    step: u64,
    kind: Kind,
    files: ObjectId,
}

pub fn base_of(workspace: &Workspace, fork: &Fork) -> Result<ObjectId> {
    let mut last = meetings(workspace, fork)?.pop().expect("it was made");
    // What it shares with a parent that was dropped, the next ancestor has only if that was merged since.
    for dropped in dropped_ancestors(workspace, fork)? {
        if last.step > Timeline::open(&workspace.vault, &dropped.worktree, &workspace.objects)?.last_number() {
            continue;
        }
        let theirs = meetings(workspace, &dropped)?;
        last = match theirs.iter().find(|meeting| meeting.kind == Kind::Merge && meeting.step > last.step) {
            Some(merge) => Meeting { step: merge.step, ..last },
            // A clean checkout of a commit has nothing from its parent.
            None if last.step == 0 => last,
            None => *theirs.iter().rfind(|meeting| meeting.step <= last.step).unwrap_or(&theirs[0]),
        };
    }
    Ok(last.files)
}

/// Its parent, that one's parent and so on, as far as they are no longer there.
fn dropped_ancestors(workspace: &Workspace, fork: &Fork) -> Result<Vec<Fork>> {
    let mut dropped = Vec::<Fork>::new();
    while let Some(parent) = workspace.vault.fork(&dropped.last().unwrap_or(fork).parent)?
        && parent.phase != Phase::Live
    {
        dropped.push(parent);
    }
    Ok(dropped)
}

/// Oldest first. One that was undone, or restored away, does not count.
fn meetings(workspace: &Workspace, fork: &Fork) -> Result<Vec<Meeting>> {
    let (objects, dropped) = (&workspace.objects, dropped_ancestors(workspace, fork)?);
    let mut meetings = vec![Meeting { step: fork.step, kind: Kind::Fork, files: fork.base }];
    for worktree in [&fork.worktree, &fork.parent].into_iter().chain(dropped.iter().map(|ancestor| &ancestor.parent)) {
        let (timeline, mut restores) = (Timeline::open(&workspace.vault, worktree, objects)?, Vec::new());
        let kinds = [Kind::Merge, Kind::Sync, Kind::Restore];
        for placed in in_effect(&timeline, objects, move |row| kinds.iter().any(|&kind| row.is(kind))) {
            let (at, step) = placed?;
            if step.step < fork.step {
                break;
            }
            if step.cause.kind == Kind::Restore {
                restores.push(step.state.files);
            } else if let Some(merged) = step.cause.merged.as_ref().filter(|merged| merged.fork == fork.worktree)
                && step.cause.outcome.is_none()
                && !is_restored_away(objects, &timeline, (at, &step), &restores)?
            {
                meetings.push(Meeting { step: step.step, kind: step.cause.kind, files: merged.base });
            }
        }
    }
    meetings.sort_by_key(|meeting| meeting.step);
    Ok(meetings)
}

/// Whether in one of the trees `restored` all that `step` changed is as it was before.
fn is_restored_away(
    objects: &Objects,
    timeline: &Timeline,
    (at, step): (usize, &Record),
    restored: &[ObjectId],
) -> Result<bool> {
    // The step before it may have been thinned away.
    let (Ok(Some(before)), false) = (timeline.before(at), restored.is_empty()) else { return Ok(false) };
    let before = timeline.record(before, objects)?.state.files;
    let changes = objects.diff(before, step.state.files)?.into_iter().filter(|change| change.status().is_some());
    let paths: std::collections::HashSet<_> = changes.map(|change| change.path).collect();
    for &files in restored.iter().filter(|_| !paths.is_empty()) {
        if !objects.diff(before, files)?.iter().any(|change| paths.contains(&change.path)) {
            return Ok(true);
        }
    }
    Ok(false)
}
