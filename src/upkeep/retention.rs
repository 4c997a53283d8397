//! The retention that maintenance goes by: the longest that any worktree asks for.
//!
//! A project's file is as easily lost to `git clean`, `rm` or a checkout as any other, and steps
//! must not be thinned for that. Nor may a branch that was checked out once lift the budget for
//! good. So a version that is gone still counts for a while, and `status` says so.

use std::{fs, path::PathBuf};

use gix::hashtable::HashSet;
use jiff::SignedDuration;
use serde::{Deserialize, Serialize};

use crate::{
    base::{self, durable, error::Result},
    ops::Workspace,
    project::settings::{PROJECT_FILE, Retention},
    vault::{content::MAX_WHOLE, forks::Phase, timeline::Timeline},
};

/// How long a version counts after maintenance has found it gone.
const GRACE: i64 = 30 * base::DAY;

pub struct InForce {
    pub retention: Retention,
    /// Until when a file that is gone has a part in it, in milliseconds since the Unix epoch.
    pub lingers_until: Option<i64>,
}

/// What a worktree's file last asked for. It is kept apart, since the steps that held it are thinned.
#[derive(Serialize, Deserialize)]
struct Lost {
    /// The last step that held it.
    step: u64,
    until: i64,
    every_step: SignedDuration,
    prompts: SignedDuration,
    budget: u64,
}

/// How far to go in search of a file that is gone.
#[derive(Clone, Copy, PartialEq)]
pub enum Search {
    /// Only to what an earlier search has noted, which is quick.
    Notes,
    Timeline,
    /// The caller holds the maintenance lock.
    TimelineAndNote,
}

fn note(here: &Workspace, worktree: &str) -> PathBuf {
    here.vault.state_dir(worktree).join("retention.json")
}

pub fn in_force(here: &Workspace, search: Search) -> Result<InForce> {
    let (mut present, mut gone) = (here.settings.retention.clone(), Vec::new());
    for worktree in here.vault.worktrees()? {
        if here.vault.fork(&worktree)?.is_some_and(|fork| fork.phase == Phase::Dropped) {
            continue;
        }
        if let Some(asked) = on_disk(here, &worktree)? {
            present = present.raised_to(&asked);
            continue;
        }
        let mut lost = durable::read_json::<Lost>(&note(here, &worktree))?;
        let after = lost.as_ref().map_or(0, |lost| lost.step);
        match (search != Search::Notes).then(|| last_saved(here, &worktree, after)).transpose()?.flatten() {
            // The worktree may only be on a disk that is unplugged.
            Some((asked, None)) => {
                (present, lost) = (present.raised_to(&asked), None);
            }
            Some((Retention { every_step, prompts, budget, .. }, Some(step))) => {
                let new = Lost { step, until: base::now() + GRACE, every_step, prompts, budget: budget.as_u64() };
                if search == Search::TimelineAndNote {
                    durable::write_json(&note(here, &worktree), &new)?;
                }
                lost = Some(new);
            }
            None => {}
        }
        gone.extend(lost.filter(|lost| lost.until > base::now()));
    }
    let mut in_force = InForce { retention: present.clone(), lingers_until: None };
    for Lost { until, every_step, prompts, budget, .. } in gone {
        let asked = Retention { every_step, prompts, budget: bytesize::ByteSize(budget), ..present };
        if present.raised_to(&asked) != present {
            in_force.retention = in_force.retention.raised_to(&asked);
            in_force.lingers_until = in_force.lingers_until.max(Some(until));
        }
    }
    Ok(in_force)
}

fn on_disk(here: &Workspace, worktree: &str) -> Result<Option<Retention>> {
    let is_readable = |file: fs::Metadata| file.is_file() && file.len() <= MAX_WHOLE;
    let path = here.sibling(worktree)?.map(|project| project.root.join(PROJECT_FILE));
    let path = path.filter(|path| fs::metadata(path).is_ok_and(is_readable));
    Ok(path.and_then(|path| Retention::asked_in(&fs::read(path).ok()?)))
}

/// What the newest saved version since the step `after` asks for, and the last step that held it,
/// unless the newest still does.
fn last_saved(here: &Workspace, worktree: &str, after: u64) -> Result<Option<(Retention, Option<u64>)>> {
    let (objects, mut seen) = (&here.objects, HashSet::default());
    let timeline = Timeline::open(&here.vault, worktree, objects)?;
    let rows = timeline.rows().rev().take_while(|(_, row)| row.step > after).filter(|(_, row)| row.is_observation());
    for (age, (at, row)) in rows.enumerate() {
        // A damaged step must still be able to grow old and go.
        let file = objects.find(timeline.record(at, objects)?.state.files, PROJECT_FILE.as_bytes()).ok().flatten();
        let Some(content) = file.and_then(|file| file.content()).filter(|content| seen.insert(content.id)) else {
            continue;
        };
        if content.chunks.is_none()
            && objects.size(&content.id).is_ok_and(|size| size <= MAX_WHOLE)
            && let Some(asked) = Retention::asked_in(&objects.read_content(&content)?)
        {
            return Ok(Some((asked, (age > 0).then_some(row.step))));
        }
    }
    Ok(None)
}
