//! Which project an event concerns.

use super::event::{Event, What};
use crate::{
    base::{error::Result, path},
    ops::activity::Activity,
    project::{Project, Seek, home::Home},
};

/// The worktree that the session is in. A `cd` into a submodule does not change that.
pub fn of_session(home: &Home, event: &Event) -> Result<Option<Project>> {
    let launch_dir = event.launch_dir.as_ref().or(matches!(event.what, What::SessionStart(_)).then_some(&event.cwd));
    let Some(launch_dir) = launch_dir else { return Project::find(home, &event.cwd, Seek::Enclosing) };
    let nearest = Project::find(home, &event.cwd, Seek::Nearest)?;
    match &nearest {
        Some(nearest) if nearest.is_linked() || path::resolve(launch_dir).starts_with(&nearest.root) => {}
        Some(nearest) => {
            if let Some(outer) =
                Project::find(home, launch_dir, Seek::Nearest)?.filter(|outer| nearest.root.starts_with(&outer.root))
            {
                return Ok(Some(outer));
            }
        }
        // A command run from elsewhere can still reach the project that the session began in.
        None => return Project::find(home, launch_dir, Seek::Nearest),
    }
    Ok(nearest)
}

/// The worktree that the event changes: that of the file it edits, or else `session`'s.
pub fn of_change(home: &Home, event: &Event, session: Option<&Project>) -> Result<Option<Project>> {
    let Some(dir) = event.edited().first().and_then(|file| Some(file.parent()?.to_owned())) else {
        return Ok(session.cloned());
    };
    let inside = session.and_then(|project| Some((project, dir.strip_prefix(&project.root).ok()?)));
    // A fork can lie inside its parent.
    if inside.is_some_and(|(project, inside)| {
        !inside.ancestors().any(|dir| dir != "" && project.root.join(dir).join(".git").is_file())
    }) {
        return Ok(session.cloned());
    }
    let found = Project::find(home, &dir, Seek::Enclosing)?;
    Ok(found.filter(|found| inside.is_none() || found.is_linked()).or(session.cloned()))
}

/// The session's first worktree, if the call that ends in `here` began there and then ran `cd`.
pub fn left_behind(home: &Home, event: &Event, here: &Project) -> Result<Option<Project>> {
    let (What::After { call, .. }, Some(launch_dir)) = (&event.what, &event.launch_dir) else { return Ok(None) };
    if *launch_dir == here.root || !call.can_write() {
        return Ok(None);
    }
    let began_in = |first: &Project| Activity::read(&first.state_dir()).is_open(&event.session, &call.id);
    Ok(Project::find(home, launch_dir, Seek::Nearest)?.filter(|first| first.root != here.root && began_in(first)))
}
