//! The few things that the user is told unasked. None of them blocks anything.

use std::ops::ControlFlow;

use crate::{
    base::{self, error::Result, platform, text},
    capture::{policy::Patterns, sqlite},
    ops::{Workspace, activity::Activity, history, snapshot::Taken},
    project::refs::{self, Target},
    vault::{
        diff::Status,
        record::{Kind, Record, State},
        retention::MASS_DELETION,
        tree::Flags,
    },
};

/// A session that has not written for this long is not in anyone's way.
const ACTIVE: i64 = base::HOUR / 2;

/// What to say after a snapshot. An alert with a key is given to each session once.
pub fn after(workspace: &Workspace, taken: &Taken) -> Vec<(Option<String>, String)> {
    let mut alerts = Vec::new();
    if !taken.unprotected.is_empty() {
        let paths =
            taken.unprotected.iter().map(|(path, reason)| format!("{} ({})", text::escape(path), reason.text()));
        let alert = format!("not protected: {}", text::some_of(paths, 5));
        alerts.push((Some(alert.clone()), alert));
    }
    let Some(step) = &taken.step else { return alerts };
    if let Some(lost) = taken
        .before
        .filter(|_| step.cause.kind.is_call() || step.cause.kind == Kind::Outside)
        .and_then(|before| losses(workspace, &before, step).ok())
        .filter(|lost| !lost.is_empty())
    {
        alerts.push((
            None,
            format!("step {0} deleted {1}. `snapfork undo {0}` brings that back.", step.step, lost.join(", ")),
        ));
    }
    let floor = workspace.settings.retention.min_free;
    if platform::free_space(workspace.vault.dir()).is_some_and(|free| free < floor.as_u64()) {
        alerts.push((
            Some("disk".into()),
            format!(
                "the disk has under {floor} free, so large untracked files are no longer saved; source files still are"
            ),
        ));
    } else if workspace.vault.over_budget_flag().exists() {
        let alert = "pinned steps exceed the disk budget, so large untracked files are no longer saved; \
            `snapfork status` shows what takes the room";
        alerts.push((Some("budget".into()), alert.into()));
    }
    alerts
}

/// What the step deleted that Git could not give back: many files, ignored ones, or commits.
fn losses(workspace: &Workspace, before: &State, step: &Record) -> Result<Vec<String>> {
    let mut lost = Vec::new();
    if step.counts.deleted >= MASS_DELETION {
        lost.push(text::count(step.counts.deleted, "file"));
    } else if step.counts.deleted > 0 {
        // Editors and servers delete their own ignored files all day.
        let secrets = Patterns::secrets(&workspace.settings.capture);
        let matters = |path: &[u8]| step.cause.kind.is_call() || secrets.covers(path, false);
        let mut ignored = Vec::new();
        workspace.objects.each_change(before.files, step.state.files, &[], |change| {
            let is_lost = change.status() == Some(Status::Deleted)
                && change.is(Flags::IGNORED)
                && sqlite::database_of(&change.path).is_none()
                && matters(&change.path);
            ignored.extend(is_lost.then_some(change.path));
            ControlFlow::Continue(())
        })?;
        lost.extend((!ignored.is_empty()).then(|| format!("the ignored {}", text::some_of(ignored, 3))));
    }
    if before.public.is_some() && step.state.public.is_none() {
        lost.push("the repository".into());
    } else if let Some(count @ 1..) = orphaned_commits(workspace, before, step)? {
        lost.push(text::count(count, "unpushed commit"));
    }
    Ok(lost)
}

/// How many commits no ref leads to any more, because a branch was deleted or moved back. An amend
/// or a rebase replaces commits, and is no cause for alarm.
fn orphaned_commits(workspace: &Workspace, before: &State, step: &Record) -> Result<Option<usize>> {
    let changes = step.shared_refs.iter().filter(|shared| shared.repo.is_empty()).flat_map(|shared| &shared.refs);
    let moves = changes
        .filter(|change| !refs::is_remote(&change.name))
        .filter_map(|change| Some((change.old.as_ref()?.id()?, change.new.as_ref().and_then(Target::id))));
    // A detached HEAD leaves commits behind as well.
    let head = before.head.filter(|old| Some(*old) != step.state.head).map(|old| (old, step.state.head));
    let (objects, moves) = (&workspace.objects, moves.chain(head));
    let is_child = |old, new| {
        objects.read(&new).is_ok_and(|commit| {
            gix::objs::CommitRefIter::from_bytes(&commit, objects.hash()).parent_ids().any(|parent| parent == old)
        })
    };
    let moves: Vec<_> = moves.filter(|(old, new)| new.is_none_or(|new| !is_child(*old, new))).collect();
    let Some(repo) = workspace.repos()?.into_iter().next().filter(|_| !moves.is_empty()) else { return Ok(None) };

    let vault = gix::open_opts(workspace.vault.dir(), gix::open::Options::isolated().open_path_as_is(true))?;
    let commit = |id| Some(vault.find_object(id).ok()?.peel_to_commit().ok()?.id);
    let only_in = |tips: Vec<gix::ObjectId>, hidden: Vec<gix::ObjectId>| {
        Ok::<_, base::error::Error>(vault.rev_walk(tips).with_hidden(hidden).all()?.take(10_000).count())
    };
    let is_back = |(old, new): &(_, Option<_>)| {
        new.is_none_or(|new| only_in(vec![new], vec![*old]).is_ok_and(|count| count == 0))
    };
    let olds: Vec<_> = moves.into_iter().filter(is_back).filter_map(|(old, _)| commit(old)).collect();
    if olds.is_empty() {
        return Ok(None);
    }
    let tips = objects.refs(&repo)?.into_values().filter_map(|target| target.id()).chain(step.state.head);
    only_in(olds, tips.filter_map(commit).collect()).map(Some)
}

pub fn sharing(who: &str) -> String {
    format!(
        "{who} in this worktree, so each can overwrite the other's work. \
         `snapfork fork` makes a worktree of its own for one of them."
    )
}

/// Warns both, once, when `session` begins to write where another live session is writing.
pub fn company(activity: &mut Activity, session: &str) -> Option<String> {
    let pid = activity.sessions.get(session)?.pid;
    // One process has one session at a time.
    let is_active = |other: &crate::ops::activity::Session| {
        other.is_live() && base::now() - other.last_write < ACTIVE && (pid.is_none() || other.pid != pid)
    };
    let other = activity.sessions.iter().find(|(id, other)| *id != session && is_active(other))?.0.clone();
    let warning = |about: &str| sharing(&format!("session {} is also writing", history::short_session(about)));
    let theirs = activity.sessions.get_mut(&other)?;
    if theirs.is_first(session) {
        theirs.alerts.push(warning(session));
    }
    activity.sessions.get_mut(session)?.is_first(&other).then(|| warning(&other))
}
