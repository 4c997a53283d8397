//! Makes a fork, whole or not at all.

use std::{
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use super::{
    carry::Carry,
    drop::{discard, sweep},
    from_commit,
    merge::base_of,
    naming::{self, Naming},
    repos, spare,
};
use crate::{
    apply::{git::GitWriter, write::Writer},
    base::{
        self, durable,
        error::{IoContext, Result, refuse},
        platform,
        stamp::SECOND,
    },
    capture::{Effort, Known},
    ops::{Access, Workspace, lockfiles, snapshot::Look},
    project::{Project, registry::Place},
    vault::{
        Lock,
        forks::{Fork, Phase},
        record::{Cause, Kind, State},
        repo_state::RepoState,
    },
};

#[derive(Default)]
pub struct Request<'a> {
    pub name: Option<&'a str>,
    pub start: Start<'a>,
    pub branch: Option<&'a str>,
    /// The forked session that gets it without having asked.
    pub session: Option<String>,
    /// Names a directory of the project to hold it, in place of the usual one.
    pub inside: Option<&'a str>,
    /// It is for one command's use, and is no reason to prepare a spare.
    pub is_scratch: bool,
}

#[derive(Default, Clone, Copy)]
pub enum Start<'a> {
    #[default]
    Now,
    Rev(&'a str),
    Commit(&'a str),
}

pub struct Created {
    pub fork: Fork,
    /// What was copied because snapshots leave it out.
    pub carried: Vec<gix::bstr::BString>,
    pub notes: Vec<String>,
}

/// What a fork begins with.
struct Origin {
    /// `None` for a clean checkout of `repos`.
    state: Option<State>,
    repos: Vec<RepoState>,
    /// The worktree that the state is from.
    source: Project,
}

/// Makes a fork of `parent`, whose lock is held only for the snapshot.
pub fn create(mut parent: Workspace, request: &Request) -> Result<Created> {
    let rev = if let Start::Rev(rev) = request.start { Some(parent.resolve(rev)?) } else { None };
    parent.snapshot_pending(Effort::Full)?;
    parent.publish();
    let is_dry_run = parent.is_dry_run();
    parent.release_worktree();

    let head = parent.head.clone().expect("a snapshot was just taken");
    let (state, step, worktree) = rev.map_or((head.state, head.step, parent.timeline.worktree.clone()), |rev| {
        (rev.state, rev.step.step, rev.worktree)
    });
    let source = parent.sibling(&worktree)?.unwrap_or_else(|| parent.project.clone());
    let origin = match request.start {
        Start::Commit(commit) => Origin { state: None, repos: from_commit::repos(&parent, commit)?, source },
        _ => Origin { state: Some(state), repos: parent.objects.repos(&state)?, source },
    };
    let own = origin.repos.first().filter(|repo| repo.path.is_empty());
    let repo = own
        .map(|_| {
            parent.project.repo().ok_or_else(|| {
                refuse("the repository is gone").hint("`snapfork undo` or `snapfork recover .` rebuilds it")
            })
        })
        .transpose()?;
    if repo.is_none() && request.branch.is_some() {
        return Err(refuse("a fork of a plain folder has no branch").into());
    }

    let reservation = (!is_dry_run).then(|| Lock::exclusive(&parent.vault.dir().join("forks.lock"))).transpose()?;
    if !is_dry_run {
        sweep(&parent)?;
    }
    let others: Vec<_> = parent.vault.forks()?.into_iter().filter(|fork| fork.phase != Phase::Dropped).collect();
    let (dir, note) = choose_dir(&parent, request)?;
    parent.warnings.extend(note);
    let revived = parent.vault.fork(&worktree)?.filter(|old| old.phase == Phase::Dropped);
    // Dropping keeps a branch that the fork had left, and that must not keep the fork from coming back.
    let mut branch = request.branch.map(str::to_owned);
    if let (Some(repo), Some(name), Some(_), None) = (&repo, request.name, &revived, &branch)
        && repo.find_ref(format!("refs/heads/snapfork/{name}")).is_ok_and(|found| found.is_some())
    {
        branch = Some(format!("snapfork/{name}-{step}"));
    }
    let naming = Naming { others: &others, repo: repo.as_ref(), dir, branch: branch.as_deref() };
    let name = naming.choose(request.name)?;
    let mut fork = Fork {
        worktree: parent.project.identity.new_worktree().worktree,
        path: naming.dir.join(&name),
        phase: Phase::Creating,
        parent: worktree,
        branch: naming.branch_for(&name),
        step: origin.state.map_or(0, |_| step),
        base: state.files,
        head: own.and_then(|repo| repo.shared.head),
        created: base::system_now(),
        port: naming.port(&name),
        session: request.session.clone(),
        deleted_tip: None,
        name,
    };
    // A dropped fork that comes back still has all of its work to merge.
    if let Some(dropped) = revived {
        if others.iter().all(|other| other.port != dropped.port) {
            fork.port = dropped.port;
        }
        (fork.base, fork.head, fork.parent) = (base_of(&parent, &dropped)?, dropped.head, dropped.parent);
    }
    if is_dry_run {
        return Ok(Created { fork, carried: Vec::new(), notes: parent.warnings.clone() });
    }

    let state_dir = parent.vault.state_dir(&fork.worktree);
    durable::create_private_dir(&state_dir)?;
    // Tells a fork that is being made from one whose maker was killed.
    let _making = Lock::exclusive(&state_dir.join("making.lock"))?;
    parent.vault.save_fork(&fork)?;
    drop(reservation);
    match build(&parent, &mut fork, &origin, request.is_scratch) {
        Ok((carried, notes)) => Ok(Created { fork, carried, notes: [parent.warnings.clone(), notes].concat() }),
        Err(error) => {
            parent.progress.finish();
            discard(&parent, &fork, false)?;
            // Under the lock, so that no other fork is about to be made in it.
            let _reservation = Lock::exclusive(&parent.vault.dir().join("forks.lock"))?;
            if parent.vault.forks()?.iter().all(|other| other.phase == Phase::Dropped) {
                let _ = fs::remove_dir(&naming.dir);
            }
            Err(error)
        }
    }
}

/// The directory to hold the fork, and what the user should know of it.
fn choose_dir(parent: &Workspace, request: &Request) -> Result<(PathBuf, Option<String>)> {
    let usual = naming::forks_dir(parent)?;
    let has_no_room = parent.settings.fork.dir.is_none() && !naming::is_writable(&usual);
    let Some(inside) = request.inside.or(has_no_room.then_some(naming::FALLBACK_DIR)) else { return Ok((usual, None)) };
    let note = format!("the fork lies inside the project, so have test runners and linters there pass over {inside}");
    Ok((naming::dir_inside(parent, inside)?, Some(note)))
}

/// Returns what it carried, and what the user should know.
fn build(
    parent: &Workspace,
    fork: &mut Fork,
    origin: &Origin,
    is_scratch: bool,
) -> Result<(Vec<gix::bstr::BString>, Vec<String>)> {
    let (draft, dir) = (fork.draft(), fork.path.parent().expect("it is in the directory of forks").to_owned());
    fs::create_dir_all(&dir).cannot("create", &dir)?;
    let started = Instant::now();
    let (known, mtime, was_spare) = match origin.state {
        Some(state) => write_files(parent, state, &draft)?,
        None => (from_commit::check_out(parent, &origin.repos, &draft)?, source_time(), false),
    };
    let is_slow = was_spare || spare::is_worthwhile(known.len(), started.elapsed());
    if let Ok(root) = fs::metadata(&parent.project.root) {
        fs::set_permissions(&draft, root.permissions()).cannot("write", &draft)?;
    }
    let carry = Carry { parent, state: origin.state, draft: &draft, path: &fork.path, newest: mtime - SECOND };
    let (carried, mut notes) = carry.run()?;
    let project = super::project_of(parent, fork);
    project.home.register(&project.identity, &Place { path: fork.path.clone(), linked: true })?;
    platform::rename_new(rustix::fs::CWD, &draft, &fork.path).cannot("create", &fork.path)?;

    let writer = GitWriter { root: &fork.path, worktree: &fork.worktree, ..parent.git_writer() };
    repos::attach(parent, &writer, fork, &origin.source, &origin.repos, &known)?;
    project.register()?;

    let mut workspace = Workspace::with_settings(project, parent.settings.clone(), Access::Write, parent.progress)?;
    let label = match (fork.step, fork.head) {
        (0, Some(commit)) => format!("fork {} of commit {}", fork.name, commit.to_hex_with_len(7)),
        (step, _) => format!("fork {} of step {step}", fork.name),
    };
    let cause = Cause { session: fork.session.clone(), ..Cause::new(Kind::Fork, label) };
    // Git's filters may have changed what a clean checkout holds.
    let known = if origin.state.is_some() { known } else { Known::new() };
    workspace.snapshot(cause, Look { known, ..Look::everywhere(Effort::Full) })?;
    let (first, now) = (
        workspace.head.as_ref().expect("it has a step").state.files,
        parent.head.as_ref().expect("it has a step").state.files,
    );
    if origin.state.is_none() {
        fork.base = first;
    }
    if origin.state.is_none_or(|state| state.files != now) && !carried.is_empty() {
        notes.extend(lockfiles::advice(workspace.objects.diff(now, first)?.iter().map(|change| &change.path)));
    }
    workspace.publish();
    notes.append(&mut workspace.warnings);
    (fork.phase, fork.created) = (Phase::Live, base::system_now());
    parent.vault.save_fork(fork)?;
    if is_slow && (was_spare || !is_scratch) && dir == naming::forks_dir(parent)? {
        spare::order(&parent.project.root);
    }
    Ok((carried, notes))
}

/// A whole second that is past. Git trusts its index only for files older than the index's own
/// second, so with any later time the first `git status` would read every file.
pub(super) fn source_time() -> i64 {
    (base::system_now() / 1000 - 1) * SECOND
}

/// Returns the files, the time of the oldest, and whether the spare was used.
fn write_files(parent: &Workspace, state: State, draft: &Path) -> Result<(Known, i64, bool)> {
    if let Some((known, mtime)) = spare::take(parent, state.files, draft)? {
        return Ok((known, mtime, true));
    }
    let mtime = source_time();
    Ok((check_out(parent, state.files, draft, mtime)?, mtime, false))
}

/// Writes `files` into the new directory `dir`, copying from the worktree what it has unchanged.
pub(super) fn check_out(workspace: &Workspace, files: gix::ObjectId, dir: &Path, mtime: i64) -> Result<Known> {
    fs::create_dir(dir).cannot("create", dir)?;
    let sources = workspace.known_files();
    Writer::new(&workspace.objects, workspace.progress)
        .copying_from(&workspace.project.root, &sources)
        .dated(mtime)
        .check_out(dir, files, &[])
}
