//! Builds a reserved fork: its files, its repositories and its first step.
//!
//! Until the fork is marked live, a failure or a kill has all of it discarded. So the parts may be
//! made in any order, and those that wait for the disk are made side by side.

use std::{fs, path::Path, time::Instant};

use gix::bstr::BString;

use super::{carry::Carry, from_commit, naming, repos, spare, unsaved};
use crate::{
    apply::{files, git::GitWriter, write::Writer},
    base::{
        self, durable,
        error::{Error, IoContext, Result},
        path, platform,
        stamp::SECOND,
        work,
    },
    capture::{
        Effort, Known,
        cache::Cache,
        dirty::{Dirty, Doubt},
        stamps::Stamps,
    },
    ops::{Access, Workspace, lockfiles, snapshot::Look},
    project::{Project, registry::Place},
    vault::{
        forks::{Fork, Phase},
        private::PrivatePaths,
        record::{Cause, Kind, State},
        repo_state::RepoState,
    },
};

/// What a fork begins with.
pub struct Origin {
    /// `None` for a clean checkout of `repos`.
    pub state: Option<State>,
    pub repos: Vec<RepoState>,
    /// The worktree that the state is from.
    pub source: Project,
}

/// The files of a new fork.
pub struct Checkout {
    /// Those that its cache does not know.
    pub written: Known,
    /// The paths that differ from its cache, if it has one.
    pub changed: Option<Vec<BString>>,
    /// The time of the oldest.
    pub mtime: i64,
    pub was_spare: bool,
}

/// A whole second that is past. Git trusts its index only for files older than the index's own
/// second, so with any later time the first `git status` would read every file.
pub fn source_time() -> i64 {
    (base::system_now() / 1000 - 1) * SECOND
}

/// Returns what it carried, and what the user should know.
pub fn build(
    parent: &Workspace,
    fork: &mut Fork,
    origin: &Origin,
    is_scratch: bool,
) -> Result<(Vec<BString>, Vec<String>)> {
    let (draft, dir) = (fork.draft(), fork.path.parent().expect("it is in the directory of forks").to_owned());
    // Before the fork is registered, or `discard` could take another's directory for it.
    fs::create_dir_all(&dir).cannot("create", &dir)?;
    durable::create_private_dir(&draft)?;
    let (project, started) = (super::project_of(parent, fork), Instant::now());
    let writer = GitWriter { root: &fork.path, worktree: &fork.worktree, ..parent.git_writer() };
    let (checkout, own) = work::join(
        || check_out(parent, origin, &draft, &project.state_dir()),
        || {
            project.home.register(&project.identity, &Place { path: fork.path.clone(), linked: true })?;
            let (own, index) = repos::begin(parent, &writer, fork, &origin.repos)?.unzip();
            // With a copy, the first step need not wait for the index to be written. But a damaged one is only
            // a file, and Git's filters may have changed a clean checkout, so that only stamps in it can vouch.
            let can_lend = origin.state.is_some() && own.as_ref().is_some_and(|own| !own.index.damaged);
            Ok::<_, Error>((own, index.as_ref().filter(|_| can_lend).cloned(), index))
        },
    );
    let (checkout, (own, lent, index), elapsed) = (checkout?, own?, started.elapsed());

    let carry = Carry { parent, state: origin.state, draft: &draft, path: &fork.path, newest: checkout.mtime - SECOND };
    let (carried, mut notes) = carry.run()?;
    platform::rename_new(rustix::fs::CWD, &draft, &fork.path).cannot("create", &fork.path)?;

    let mut workspace = Workspace::with_settings(project, parent.settings.clone(), Access::Write, parent.progress)?;
    workspace.adopt_cache();
    let cache = Cache::open(&workspace.project.state_dir(), workspace.vault.hash);
    let stamps = Stamps { cache: Some(&cache), written: Some(&checkout.written) };
    let give_index = || own.as_ref().zip(index).map(|(own, index)| writer.give_index(own, index, stamps)).transpose();
    let mut first_step = |index| {
        let work_dirs = origin.repos.iter().map(|repo| repo.path.as_slice());
        let attach = || repos::attach(&writer, own.as_ref(), &origin.source, &origin.repos, stamps);
        files::while_writable(&fork.path, work_dirs, attach)?;
        if let Ok(root) = fs::metadata(&parent.project.root) {
            fs::set_permissions(&fork.path, root.permissions()).cannot("write", &fork.path)?;
        }
        let (dirty, known) =
            (unknown(parent, &workspace, origin, &checkout, &carried)?, origin.state.map(|_| &checkout.written));
        workspace.snapshot(cause(fork), Look { known, index, publish: true, ..Look::at(dirty, Effort::Thorough) })
    };
    let staged = if lent.is_some() {
        let (stepped, staged) = work::join(|| first_step(lent), give_index);
        stepped.and(staged)?
    } else {
        give_index().and_then(|staged| first_step(None).map(|_| staged))?
    };
    own.zip(staged).map(|(own, staged)| writer.finish_linked(&own, staged)).transpose()?;

    let (first, now) = (workspace.head.clone().expect("it has a step"), super::list::files_of(parent));
    if origin.state.is_none() {
        fork.base = first.state.files;
    }
    if origin.state.is_none_or(|state| state.files != now) && !carried.is_empty() {
        let changes = workspace.objects.diff(now, first.state.files)?;
        notes.extend(lockfiles::advice(changes.iter().map(|change| &change.path)));
    }
    unsaved::note_copies(&parent.objects, &workspace)?;
    (fork.phase, fork.created) = (Phase::Live, base::system_now());
    parent.vault.save_fork(fork)?;
    notes.append(&mut workspace.warnings);
    let wants_spare = checkout.was_spare || !is_scratch && spare::is_worthwhile(first.counts.added, elapsed);
    if wants_spare && dir == naming::forks_dir(parent)? {
        spare::order(&parent.project.root);
    }
    Ok((carried, notes))
}

fn cause(fork: &Fork) -> Cause {
    let label = match (fork.step, fork.head) {
        (0, Some(commit)) => format!("fork {} of commit {}", fork.name, commit.to_hex_with_len(7)),
        (step, _) => format!("fork {} of step {step}", fork.name),
    };
    Cause { session: fork.session.clone(), ..Cause::new(Kind::Fork, label) }
}

/// Writes the files into the empty directory `draft`, by the quickest way there is. Their cache, if
/// they have one, goes in `state_dir`.
fn check_out(parent: &Workspace, origin: &Origin, draft: &Path, state_dir: &Path) -> Result<Checkout> {
    let (mtime, root, cache) = (source_time(), &parent.project.root, parent.cache());
    let cold = |written, changed| Checkout { written, changed, mtime, was_spare: false };
    let Some(state) = origin.state else {
        return Ok(cold(from_commit::check_out(parent, &origin.repos, draft)?, None));
    };
    if let Some(checkout) = spare::take(parent, state.files, draft, state_dir)? {
        return Ok(checkout);
    }
    let writer = Writer::new(&parent.objects, parent.progress).dated(mtime);
    if cache.memo().is_some_and(|memo| memo.state.files == state.files) {
        writer.replicate(cache, root, draft, state_dir).map(|()| cold(Known::new(), Some(Vec::new())))
    } else {
        Ok(cold(writer.copying_from(root, cache).check_out(draft, state.files, &[])?, None))
    }
}

/// The paths at which the new fork may differ from the cache that came with its files.
fn unknown(
    parent: &Workspace,
    fork: &Workspace,
    origin: &Origin,
    checkout: &Checkout,
    carried: &[BString],
) -> Result<Dirty> {
    let Some((memo, changed)) = fork.cache().memo().zip(checkout.changed.as_ref()) else {
        return Ok(Dirty::everything());
    };
    let gaps = parent.objects.left_out(memo.state.files)?.into_iter().map(|(path, _)| path);
    let git_dirs = memo.repos().chain(&origin.repos).map(|repo| path::join(&repo.path, b".git"));
    let mut dirty = Dirty::default();
    gaps.chain(git_dirs).chain(changed.iter().chain(carried).cloned()).for_each(|path| dirty.add(&path, Doubt::Tree));
    // The cache may be from before a path became private, and the fork must not publish it.
    PrivatePaths::of(&fork.vault).dirs()?.iter().for_each(|dir| dirty.recast(dir));
    Ok(dirty)
}
