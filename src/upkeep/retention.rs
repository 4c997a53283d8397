//! The retention that maintenance goes by.
//!
//! A project's file is as easily lost to `git clean`, `rm` or a checkout as any other, and steps
//! must not be thinned for that. So in each worktree the newest version of the file that says
//! anything of retention still counts, and the longest of those holds for the whole vault.

use std::fs;

use gix::hashtable::HashSet;

use crate::{
    base::error::Result,
    ops::Workspace,
    project::settings::{PROJECT_FILE, Retention},
    vault::{content::MAX_WHOLE, forks::Phase, timeline::Timeline},
};

pub fn in_force(here: &Workspace) -> Result<Retention> {
    let mut retention = here.settings.retention.clone();
    for worktree in here.vault.worktrees()? {
        if here.vault.fork(&worktree)?.is_none_or(|fork| fork.phase != Phase::Dropped)
            && let Some(asked) = last_asked(here, &worktree)?
        {
            retention = retention.raised_to(&asked);
        }
    }
    Ok(retention)
}

fn last_asked(here: &Workspace, worktree: &str) -> Result<Option<Retention>> {
    let is_readable = |file: fs::Metadata| file.is_file() && file.len() <= MAX_WHOLE;
    let on_disk = here.sibling(worktree)?.map(|project| project.root.join(PROJECT_FILE));
    let on_disk = on_disk.filter(|path| fs::metadata(path).is_ok_and(is_readable));
    if let Some(asked) = on_disk.and_then(|path| Retention::asked_in(&fs::read(path).ok()?)) {
        return Ok(Some(asked));
    }
    let (objects, mut seen) = (&here.objects, HashSet::default());
    let timeline = Timeline::open(&here.vault, worktree, objects)?;
    for (at, _) in timeline.rows().rev().filter(|(_, row)| row.is_observation()) {
        // A damaged step must still be able to grow old and go.
        let file = objects.find(timeline.record(at, objects)?.state.files, PROJECT_FILE.as_bytes()).ok().flatten();
        let Some(content) = file.and_then(|file| file.content()).filter(|content| seen.insert(content.id)) else {
            continue;
        };
        if content.chunks.is_none()
            && objects.size(&content.id).is_ok_and(|size| size <= MAX_WHOLE)
            && let Some(asked) = Retention::asked_in(&objects.read_content(&content)?)
        {
            return Ok(Some(asked));
        }
    }
    Ok(None)
}
