//! What may block a call besides isolation: a handoff's `allowed_files`, and guards that the user
//! turned on.

use std::os::unix::fs::FileExt;

use super::{
    event::{Action, Call, Event},
    locate,
};
use crate::{
    base::{
        self, durable,
        error::{IoContext, Result},
        text,
    },
    project::{
        Project,
        home::{self, Home},
        settings::Settings,
    },
    task::Task,
    vault::Lock,
};

/// The reason to deny the call, if there is one.
pub fn check(
    home: &Home,
    project: Option<&Project>,
    settings: &Settings,
    event: &Event,
    call: &Call,
) -> Result<Option<String>> {
    if let Action::Edit { bytes, .. } = call.action {
        // The session's own task binds it anywhere, and a worktree's task binds whoever edits there.
        let target = locate::of_change(home, event, project)?;
        let other = target.as_ref().filter(|target| project.is_none_or(|own| own.root != target.root));
        for project in project.into_iter().chain(other) {
            if let Some(denial) = outside_task(project, event)? {
                return Ok(Some(denial));
            }
        }
        let guard = Guard { setting: "max_edit_bytes", variable: "SNAPFORK_MAX_EDIT_BYTES" };
        if let Some(limit) = guard.limit(settings.guards.edit_bytes()).filter(|limit| bytes > *limit) {
            return Ok(Some(guard.denial(&format!(
                "this edit writes {bytes} bytes, and the limit for one is {limit}. Make it in smaller parts."
            ))));
        }
    }
    let guard = Guard { setting: "max_calls_per_day", variable: "SNAPFORK_MAX_CALLS_PER_DAY" };
    match guard.limit(settings.guards.calls_per_day()) {
        Some(limit) if !count_call(home, limit, call)? => Ok(Some(guard.denial(&format!(
            "agents on this machine have made {limit} tool calls in the last 24 hours, which is the limit. \
             Stop, and tell the user."
        )))),
        _ => Ok(None),
    }
}

struct Guard {
    setting: &'static str,
    variable: &'static str,
}

impl Guard {
    /// The session's environment outranks settings, and there 0 lifts the guard.
    fn limit(&self, configured: Option<u64>) -> Option<u64> {
        std::env::var(self.variable)
            .ok()
            .and_then(|value| value.trim().parse().ok())
            .or(configured)
            .filter(|limit| *limit > 0)
    }

    fn denial(&self, why: &str) -> String {
        let Guard { setting, variable } = self;
        let file = home::user_settings().map_or("snapfork's settings".into(), |file| text::path(&file));
        format!(
            "snapfork: {why} The user can lift this by changing `{setting}` under `[guards]` in {file} or the \
             project's .snapfork.toml, or for one session by starting it with {variable}=0."
        )
    }
}

fn outside_task(project: &Project, event: &Event) -> Result<Option<String>> {
    let Some(handoff) = Task::of(project)?.and_then(|task| task.handoff) else { return Ok(None) };
    let Some((allowed, patterns)) = handoff.allowed().zip(handoff.allowed_files) else { return Ok(None) };
    // Claude Code's plan mode keeps its plan outside the project, and an exploring stage needs it.
    let is_plan = |file: &std::path::Path| {
        !file.starts_with(&project.root) && file.parent().is_some_and(|dir| dir.ends_with(".claude/plans"))
    };
    let is_allowed =
        |file: &std::path::PathBuf| is_plan(file) || project.path_of(file).is_some_and(|path| allowed.allows(&path));
    let Some(file) = event.edited().into_iter().find(|file| !is_allowed(file)) else { return Ok(None) };
    let scope = if patterns.is_empty() { "none: this stage only reads".into() } else { text::some_of(patterns, 20) };
    Ok(Some(format!(
        "snapfork: {} is outside the task's allowed_files ({scope}). If the task needs it, ask the user, who can \
         widen it with `snapfork task set FILE` or end it with `snapfork task clear`.",
        text::path(file.strip_prefix(&project.root).unwrap_or(&file))
    )))
}

/// Counts the call unless `limit` were made in the last 24 hours. The file has the time of each
/// call and a digest of its id, so one read finds the time of the call `limit` back.
fn count_call(home: &Home, limit: u64, call: &Call) -> Result<bool> {
    const ROW: u64 = 16;
    durable::create_private_dir(home.dir())?;
    let path = home.dir().join("calls");
    let (Lock(file), now) = (Lock::exclusive(&path)?, base::now());
    let id = xxhash_rust::xxh3::xxh3_64(call.id.as_bytes()) as i64;
    let count = || {
        let mut rows = file.metadata()?.len() / ROW;
        let row = |at: u64| {
            let mut row = [0i64; 2];
            file.read_exact_at(zerocopy::IntoBytes::as_mut_bytes(&mut row), at * ROW).map(|()| row)
        };
        // Two sets of hooks can report the same call.
        if rows > 0 && row(rows - 1).is_ok_and(|[time, last]| last == id && now - time < 100) {
            return Ok(true);
        }
        if rows >= limit && row(rows - limit)?[0] > now - base::DAY {
            return Ok(false);
        }
        if rows > 20_000 && row(rows / 2)?[0] < now - base::DAY {
            let mut recent = vec![0; ((rows - rows / 2) * ROW) as usize];
            file.read_exact_at(&mut recent, rows / 2 * ROW)?;
            file.write_all_at(&recent, 0).and_then(|()| file.set_len(recent.len() as u64))?;
            rows -= rows / 2;
        }
        file.write_all_at(zerocopy::IntoBytes::as_bytes(&[now, id]), rows * ROW).map(|()| true)
    };
    count().cannot("write", path)
}
