//! Names and reserves a fork, and has it built whole or not at all.

use std::{fs, path::PathBuf};

use super::{
    build::{Origin, build},
    drop::{discard, sweep},
    from_commit,
    merge::base_of,
    naming::{self, Naming},
};
use crate::{
    base::{
        self, durable,
        error::{Result, refuse},
        work,
    },
    capture::Effort,
    ops::{Workspace, snapshot::Look},
    vault::{
        Lock,
        forks::{Fork, Phase},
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

/// Makes a fork of `parent`, whose lock is held only for the snapshot.
pub fn create(mut parent: Workspace, request: &Request) -> Result<Created> {
    let rev = if let Start::Rev(rev) = request.start { Some(parent.resolve(rev)?) } else { None };
    let (is_dry_run, vault) = (parent.is_dry_run(), parent.vault.clone());
    // A sync also waits for all else that the disk has yet to store. This gets that over during the scan.
    let settle_disk = || is_dry_run || durable::sync(vault.dir()).is_ok();
    let (cause, look) = (parent.activity.suspect(), Look { publish: true, ..Look::everywhere(Effort::Full) });
    if work::join(|| parent.snapshot(cause, look), settle_disk).0?.step.is_none() {
        parent.publish();
    }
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
