//! Removes forks. A last step is taken first, so that `fork --at` can bring one back.

use std::{fs, path::Path};

use super::{commands::Commands, list, repos, unsaved};
use crate::{
    base::{
        self, copy, durable,
        error::{IoContext, Result, refuse},
        platform, text,
    },
    capture::{Effort, cache, publish::Publisher},
    ops::{Access, Workspace, snapshot::Look},
    project::{Locker, refs::Target, registry, repo::Repo, settings::Settings},
    vault::{
        Lock,
        forks::{Fork, Phase},
        record::{Cause, Kind},
    },
};

/// How long an automatic fork may lie unused and unchanged.
const IDLE_DAYS: i64 = 7;

pub struct Dropped {
    /// The step that brings it back.
    pub step: u64,
    pub notes: Vec<String>,
}

/// `here` is any worktree of the project, opened for reading.
pub fn drop_fork(here: &Workspace, fork: &Fork, force: bool, access: Access) -> Result<Dropped> {
    let parent = super::parent_of(here, fork)?;
    // The rest is done from the fork, which must be able to find a parent that was moved.
    if access == Access::Write
        && here.sibling(&parent.identity.worktree)?.is_some_and(|known| known.root != parent.root)
    {
        parent.register()?;
    }
    let settings = Settings::load(&parent.root)?;
    let mut workspace = Workspace::with_settings(
        super::project_of(here, fork),
        Settings::load(&fork.path).unwrap_or(settings.clone()),
        Access::Read,
        here.progress,
    )?;
    let (exists, mut notes) = (fs::symlink_metadata(&fork.path).is_ok(), Vec::new());
    if exists {
        ensure_ours(&workspace, fork)?;
        workspace.snapshot_pending(Effort::Full)?;
        if !force {
            unsaved::ensure_nothing_is_lost(&workspace, fork)?;
            ensure_unused(fork, holder(&workspace))?;
        }
        // Before looking for processes, since stopping the fork's servers is what these are for.
        if access == Access::Write {
            notes.extend(Commands { project: &parent, settings: &settings }.tear_down(fork));
        }
        if !force {
            ensure_unused(fork, platform::processes_using(&fork.path).first().map(|pid| format!("process {pid}")))?;
        }
    }
    let mut workspace =
        Workspace::with_settings(workspace.project.clone(), workspace.settings.clone(), access, here.progress)?;
    if exists {
        workspace.snapshot_pending(Effort::Thorough)?;
        workspace.snapshot(
            Cause::new(Kind::Drop, format!("drop fork {}", fork.name)),
            Look::everywhere(Effort::Full).insisting(true),
        )?;
    }
    let step = workspace.timeline.last_number();
    if access == Access::Write {
        let fork = Fork { phase: Phase::Dropping, ..fork.clone() };
        let _dropping = Lock::exclusive(&workspace.project.state_dir().join("making.lock"))?;
        workspace.vault.save_fork(&fork)?;
        notes.extend(finish_drop(&workspace, &fork)?);
    }
    Ok(Dropped { step, notes })
}

fn ensure_ours(workspace: &Workspace, fork: &Fork) -> Result<()> {
    let is_our_repo = |repo: Repo| {
        let is_marked = || registry::marked_as(&repo.git_dir).as_ref() == Some(&workspace.project.identity);
        // An orphan's Git directory is gone, and a plain folder may have been given a repository.
        fork.branch.is_none() || !repo.git_dir.starts_with(&fork.path) && (!repo.is_whole() || is_marked())
    };
    let is_a_dir = fs::symlink_metadata(&fork.path).is_ok_and(|dir| dir.is_dir());
    let is_ours = is_a_dir && Repo::locate(&fork.path).is_none_or(is_our_repo);
    if is_ours {
        return Ok(());
    }
    Err(refuse(format!("{} is no longer the worktree that snapfork made", text::path(&fork.path)))
        .hint("move it away, and the fork can be dropped")
        .into())
}

/// Who has said that they are using the worktree.
fn holder(workspace: &Workspace) -> Option<String> {
    let session = workspace.activity.sessions.iter().find(|(_, session)| session.is_live());
    let is_locked = workspace.project.repo().is_some_and(|repo| repo.git_dir.join("locked").exists());
    let session = session.map(|(id, _)| format!("session {}", crate::ops::history::short_session(id)));
    session.or_else(|| is_locked.then(|| "whoever ran `git worktree lock`".into()))
}

fn ensure_unused(fork: &Fork, user: Option<String>) -> Result<()> {
    let Some(user) = user else { return Ok(()) };
    Err(refuse(format!("fork {} is in use by {user}", fork.name)).hint("leave it first, or add `--force`").into())
}

/// Takes the fork out of sight and out of Git. Deleting its files is left to the background.
fn finish_drop(workspace: &Workspace, fork: &Fork) -> Result<Option<String>> {
    let project = super::project_of(workspace, fork);
    let admin = Repo::locate(&fork.path)
        .or_else(|| Repo::locate(&fork.draft()))
        .filter(Repo::is_linked)
        .map(|repo| repo.git_dir);
    fs::rename(&fork.path, fork.draft()).if_exists().cannot("remove", &fork.path)?;
    let timeline = crate::vault::timeline::Timeline::open(&workspace.vault, &fork.worktree, &workspace.objects)?;
    let last = timeline.head(&workspace.objects)?.map(|head| workspace.objects.repos(&head.state)).transpose()?;
    let saved = last.iter().flatten().next().filter(|repo| {
        repo.path.is_empty() && repo.branch().zip(fork.branch_ref()).is_some_and(|(on, ours)| on == ours)
    });
    // Only a branch that we named, and only if the last step can bring its commits back.
    let suffix = fork.branch.as_ref().and_then(|branch| branch.strip_prefix("snapfork/")?.strip_prefix(&fork.name));
    let is_ours = suffix.is_some_and(|suffix| suffix.is_empty() || suffix == format!("-{}", fork.step));
    let is_disposable =
        |tip| is_ours && (Some(tip) == fork.head || saved.is_some_and(|repo| repo.shared.head == Some(tip)));
    let branch = unregister(workspace, fork, admin.as_deref(), is_disposable)?;
    let deleted_tip = if let Branch::Deleted(tip) = branch { Some(tip) } else { None };
    project.home.unregister(&project.identity, &fork.path)?;
    [cache::file(&project.state_dir()), unsaved::file(&project)].iter().try_for_each(base::error::remove_if_exists)?;
    workspace.vault.save_fork(&Fork { phase: Phase::Dropped, deleted_tip, ..fork.clone() })?;
    if platform::spawn_self(["background".as_ref(), "delete".as_ref(), fork.draft().as_os_str()]).is_err() {
        delete_draft(&fork.draft())?;
    }
    let kept = fork.branch.as_ref().filter(|_| matches!(branch, Branch::Kept));
    Ok(kept.map(|branch| format!("the branch {} is kept", text::escape(branch))))
}

/// What became of a fork's branch.
enum Branch {
    Absent,
    Kept,
    Deleted(gix::ObjectId),
}

/// Removes the fork's Git directory, and its branch if `is_disposable` holds for the tip.
fn unregister(
    workspace: &Workspace,
    fork: &Fork,
    admin: Option<&Path>,
    is_disposable: impl Fn(gix::ObjectId) -> bool,
) -> Result<Branch> {
    let Some(repo) = super::parent_of(workspace, fork)?.repo() else { return Ok(Branch::Absent) };
    let worktrees = repo.common_dir.join("worktrees");
    durable::remove_tree(
        admin.filter(|admin| admin.parent() == Some(&worktrees)).unwrap_or(&repos::admin_dir(&repo, fork)),
    )?;
    let locker = Locker::new(&repo, &fork.worktree);
    locker.sweep()?;
    Locker::new(&repo, &Publisher::owner_for(&fork.worktree)).sweep()?;
    let Some(branch) = fork.branch_ref() else { return Ok(Branch::Absent) };
    let Some(tip) = repo.resolve_ref(&branch)? else { return Ok(Branch::Absent) };
    let is_busy = repo
        .siblings()?
        .iter()
        .chain([&repo])
        .any(|other| other.as_sibling().branch.is_some_and(|busy| busy == branch));
    if is_busy || !is_disposable(tip) {
        return Ok(Branch::Kept);
    }
    locker.set_ref(branch.as_bytes(), Some(&Target::Id(tip)), None, "snapfork: dropped").map(|()| Branch::Deleted(tip))
}

/// Deletes a fork's renamed directory, following no link.
pub fn delete_draft(draft: &Path) -> Result<()> {
    if draft
        .file_name()
        .is_some_and(|name| name.as_encoded_bytes().starts_with(crate::capture::TEMPORARY_PREFIX.as_bytes()))
    {
        durable::remove_tree(draft)?;
    }
    Ok(())
}

/// Removes every trace of a fork that was never finished. If it `may_be_used`, because its maker
/// died some time ago, files that were already in place go to the trash.
pub fn discard(workspace: &Workspace, fork: &Fork, may_be_used: bool) -> Result<()> {
    let project = super::project_of(workspace, fork);
    let is_in_place = project.home.place(&project.identity)?.is_some() && fork.path.exists() && !fork.draft().exists();
    if is_in_place && may_be_used {
        durable::create_private_dir(&workspace.vault.trash_dir())?;
        copy::move_tree(&fork.path, &workspace.git_writer().new_trash())?;
    } else if is_in_place {
        fs::rename(&fork.path, fork.draft()).cannot("remove", &fork.path)?;
    }
    delete_draft(&fork.draft())?;
    unregister(workspace, fork, None, |tip| !may_be_used || Some(tip) == fork.head)?;
    project.home.unregister(&project.identity, &fork.path)?;
    base::error::remove_if_exists(workspace.vault.dir().join("refs/snapfork").join(&fork.worktree))?;
    durable::remove_tree(&project.state_dir())
}

/// The forks that are being made or dropped, or were when their command was killed.
pub fn unfinished(workspace: &Workspace) -> Result<Vec<Fork>> {
    Ok(workspace
        .vault
        .forks()?
        .into_iter()
        .filter(|fork| matches!(fork.phase, Phase::Creating | Phase::Dropping))
        .collect())
}

/// Finishes what killed commands left half done. Returns the forks that it dealt with.
pub fn sweep(workspace: &Workspace) -> Result<Vec<Fork>> {
    let mut swept = Vec::new();
    for fork in unfinished(workspace)? {
        let Some(_lock) = Lock::try_exclusive(&workspace.vault.state_dir(&fork.worktree).join("making.lock"))? else {
            continue;
        };
        // It may have been finished between the listing and the lock.
        match workspace.vault.fork(&fork.worktree)?.map(|fork| fork.phase) {
            Some(Phase::Creating) => discard(workspace, &fork, true)?,
            // Still in place, it may have been worked in since its last step.
            Some(Phase::Dropping) if fork.path.exists() => {
                workspace.vault.save_fork(&Fork { phase: Phase::Live, ..fork.clone() })?
            }
            Some(Phase::Dropping) => drop(finish_drop(workspace, &fork)?),
            _ => continue,
        }
        swept.push(fork);
    }
    Ok(swept)
}

/// The automatic forks in which nothing was ever changed, and that have long been unused.
pub fn abandoned(here: &Workspace) -> Result<Vec<Fork>> {
    let (cutoff, mut found) = (base::now() - IDLE_DAYS * base::DAY, Vec::new());
    for fork in super::live(here)?.into_iter().filter(|fork| fork.session.is_some() && fork.created < cutoff) {
        let Ok(workspace) = list::preview(super::project_of(here, &fork)) else { continue };
        let has_one_step = workspace.timeline.rows().filter(|(_, row)| row.is_step()).count() == 1;
        // A fork that was dropped and brought back has work in its very first step.
        let changes = workspace.objects.diff(fork.base, list::files_of(&workspace))?;
        let has_work = changes.iter().any(|change| change.status().is_some())
            || workspace.head.as_ref().and_then(|head| head.state.head) != fork.head;
        let is_idle = workspace.activity.sessions.values().all(|session| session.last_seen < cutoff);
        if has_one_step && !has_work && is_idle {
            found.push(fork);
        }
    }
    Ok(found)
}
