//! Which session a forked one came from. No client says, so this is best effort, and isolation
//! never depends on it.

use std::io::Read;

use gix::bstr::ByteSlice;

use super::event::Event;
use crate::{
    base::{self, error::Result},
    ops::activity::{Activity, Session},
    project::{Project, home},
};

/// What is known of where a forked session came from.
#[derive(Default)]
pub struct Lineage {
    /// The worktree in which its parent was last seen.
    pub worktree: Option<Project>,
    /// It was forked inside a running client, and so is wherever its parent was.
    pub is_in_process: bool,
}

/// The client's command line.
fn arguments(event: &Event) -> Vec<String> {
    let line = event.pid.and_then(|pid| std::fs::read(format!("/proc/{pid}/cmdline")).ok()).unwrap_or_default();
    line.split_str("\0")
        .flat_map(|word| word.splitn_str(if word.starts_with(b"--") { 2 } else { 1 }, "="))
        .map(|word| word.to_str_lossy().into_owned())
        .collect()
}

/// Claude Code's permission mode, which is in no event until the first prompt.
pub fn permission_mode(event: &Event, here: &Project) -> Option<String> {
    let given = arguments(event).into_iter().skip_while(|word| word != "--permission-mode").nth(1);
    let user = home::env_path("CLAUDE_CONFIG_DIR").or_else(|| Some(home::user_home()?.join(".claude")));
    let project = ["settings.local.json", "settings.json"].map(|name| here.root.join(".claude").join(name));
    let configured = |file: std::path::PathBuf| {
        let text = file.is_file().then(|| std::fs::read(file).ok())??;
        let settings: serde_json::Value = serde_json::from_slice(&text).ok()?;
        Some(settings.pointer("/permissions/defaultMode")?.as_str()?.to_owned())
    };
    given.or_else(|| project.into_iter().chain(user.map(|dir| dir.join("settings.json"))).find_map(configured))
}

/// The parent's id as the transcript has it, and whether the fork was made inside a running client.
fn from_transcript(event: &Event) -> Option<(String, bool)> {
    let mut start = Vec::new();
    std::fs::File::open(event.transcript.as_ref()?).ok()?.take(1 << 20).read_to_end(&mut start).ok()?;
    start.lines().take(50).filter_map(|line| serde_json::from_slice::<serde_json::Value>(line).ok()).find_map(|line| {
        let id = |pointer| line.pointer(pointer)?.as_str().map(str::to_owned);
        id("/forkedFrom/sessionId").map(|id| (id, true)).or_else(|| Some((id("/payload/forked_from_id")?, false)))
    })
}

pub fn trace(event: &Event, here: &Project) -> Result<Lineage> {
    let mut seen = Vec::<(Project, String, Session)>::new();
    for project in here.worktrees()?.into_iter().filter(|project| project.root.is_dir()) {
        let others = Activity::read(&project.state_dir()).sessions.into_iter().filter(|(id, _)| *id != event.session);
        seen.extend(others.map(|(id, session)| (project.clone(), id, session)));
    }
    seen.sort_by_key(|(.., session)| std::cmp::Reverse(session.last_seen));

    let arguments = arguments(event);
    let has_just_ended = |session: &Session| {
        session.ended && event.pid.is_some() && session.pid == event.pid && base::now() - session.last_seen < 5000
    };
    let ended = || {
        seen.iter().find(|(project, _, session)| {
            project.root == here.root
                && has_just_ended(session)
                && !arguments.iter().any(|word| word == "--fork-session")
        })
    };
    let resumed = || {
        let named = arguments.iter().skip_while(|word| !matches!(word.as_str(), "--resume" | "-r")).nth(1)?;
        // A transcript's path can stand for the id.
        Some((std::path::Path::new(named).file_stem()?.to_str()?.to_owned(), false))
    };
    let Some((parent, is_in_process)) =
        from_transcript(event).or_else(|| ended().map(|(_, id, _)| (id.clone(), true))).or_else(resumed)
    else {
        return Ok(Lineage::default());
    };
    Ok(Lineage {
        worktree: seen.into_iter().find(|(_, id, _)| *id == parent).map(|(project, ..)| project),
        is_in_process,
    })
}
