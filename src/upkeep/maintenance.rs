//! Keeps the disk bounded with no chore for the user. It starts by itself, apart from the command
//! that called for it, and at the lowest priority unless the budget is at stake.

use gix::bstr::BString;

use super::{
    published,
    retention::{self, Search},
};
use crate::{
    base::{
        self, durable,
        error::{Result, list_if_exists, refuse, remove_if_exists},
        platform,
        progress::Silent,
        stamp::Stamp,
        work,
    },
    fork::{self, spare},
    ops::{
        Access, Workspace,
        gc::{self, Collected, Collector},
        purge::Purged,
    },
    project::{
        Project,
        home::Home,
        registry,
        settings::{Retention, Settings},
    },
    vault::{Lock, MAINTENANCE_INTERVAL, Vault, budget::Budget, compact, retention::SAFETY_DAYS, usage::Usage},
    watch::Watcher,
};

/// While the pins exceed the budget, a collection is not repeated sooner than this.
const MIN_INTERVAL: i64 = 60_000;
/// After this long, a forked session is no longer tied to its fork.
const SESSION_DAYS: i64 = 90;

pub struct Maintained {
    pub collected: Collected,
    /// The automatic forks that were dropped.
    pub dropped: Vec<String>,
}

/// Does now all that maintenance does for one project. `here` was opened for reading.
pub fn collect(here: &Workspace, dry_run: bool) -> Result<Maintained> {
    let _lock = (!dry_run).then(|| Lock::exclusive(&gc::lock_path(&here.vault))).transpose()?;
    collect_locked(here, dry_run)
}

fn collect_locked(here: &Workspace, dry_run: bool) -> Result<Maintained> {
    let retention =
        retention::in_force(here, if dry_run { Search::Timeline } else { Search::TimelineAndNote })?.retention;
    let (vault, mut dropped) = (&here.vault, Vec::new());
    let mut packed = Ok(());
    for abandoned in fork::drop::abandoned(here)? {
        dropped.extend(
            fork::drop::drop_fork(here, &abandoned, false, Access::unless(dry_run)).ok().map(|_| abandoned.name),
        );
    }
    if !dry_run {
        fork::drop::sweep(here)?;
        let is_stale =
            vault.spare().is_some_and(|spare| spare.mtime / 1_000_000 < base::now() - SAFETY_DAYS * base::DAY);
        if is_stale || is_pressed(vault, &retention)? {
            spare::remove(vault)?;
        }
        packed = here.project.worktrees()?.iter().try_for_each(|project| published::pack(project, published::SOME));
    }
    // The disk of a deleted pack is not free while it is open.
    here.objects.odb.refresh();
    let collected = Collector::new(&here.project, vault, &retention, dry_run)?.run()?;
    // Trouble in the project's repository is no reason to let the vault grow.
    packed.map(|()| Maintained { collected, dropped })
}

/// Whether the vault holds more than thinning leaves, or its disk is nearly full.
fn is_pressed(vault: &Vault, retention: &Retention) -> Result<bool> {
    let is_full = platform::free_space(vault.dir()).is_some_and(|free| free < retention.min_free.as_u64());
    Usage::of(vault).map(|usage| is_full || usage.total() > Budget::of(retention).kept(&usage))
}

/// What is due for `project`, and for the vaults of projects that nobody works in any more.
pub fn run_in_background(project: Project) -> Result<()> {
    let home = project.home.clone();
    if maintain(project, 0)? {
        for (identity, place) in home.all_worktrees()?.into_iter().filter(|(_, place)| !place.linked) {
            // One vault's trouble is no reason to neglect the others.
            let _ = maintain(Project::known(&home, identity, place), base::DAY);
        }
        let is_old = |entry: &std::fs::DirEntry| {
            Stamp::of_path(&entry.path())
                .is_ok_and(|file| file.mtime / 1_000_000 < base::now() - SESSION_DAYS * base::DAY)
        };
        list_if_exists(crate::agent::sessions_dir(&home))?
            .into_iter()
            .filter(is_old)
            .try_for_each(|entry| remove_if_exists(entry.path()))?;
    }
    Ok(())
}

/// Collects if that has been due for `overdue` milliseconds, or the vault is crowded. Returns whether it did.
fn maintain(project: Project, overdue: i64) -> Result<bool> {
    let vault = Vault::open(&project)?;
    let is_wanted = overdue == 0 || vault.maintenance_due().unwrap_or(0) + overdue < base::now();
    let Some(_lock) = is_wanted.then(|| Lock::try_exclusive(&gc::lock_path(&vault))).transpose()?.flatten() else {
        return Ok(false);
    };
    let (mut has_collected, mut is_first) = (false, true);
    loop {
        let here = Workspace::open(project.clone(), Access::Read, &Silent)?;
        let (next, usage) = (vault.peek_number(&here.objects)?, Usage::of(&vault)?);
        let collects = is_called_for(&here, &usage);
        // It goes round again only for a step that called for it meanwhile, and found the lock taken.
        if !std::mem::take(&mut is_first) && !collects {
            return Ok(has_collected);
        }
        let budget = Budget::of(&here.settings.retention);
        let round = || {
            let outcome = if collects { collect_and_report(&here) } else { Ok(()) };
            outcome
                .and(compact::join_packs(&vault, budget))
                .and_then(|()| published::pack(&here.project, published::MANY))
        };
        // A busy machine would starve it just when steps come fastest.
        if usage.total() > budget.at_stake() { work::urgently(round) } else { round() }?;
        has_collected |= collects;
        if vault.peek_number(&here.objects)? == next {
            return Ok(has_collected);
        }
    }
}

/// Whether a collection is due, or the vault is crowded.
fn is_called_for(here: &Workspace, usage: &Usage) -> bool {
    let (vault, due) = (&here.vault, here.vault.maintenance_due().unwrap_or(0));
    let is_crowded = |retention: &Retention| usage.total() > Budget::of(retention).crowded(usage);
    let may_repeat = if vault.over_budget_flag().exists() || last_error(vault).is_some() {
        base::now() > due - MAINTENANCE_INTERVAL + MIN_INTERVAL
    } else {
        // What is pinned can leave it crowded, and then only what has come since can go.
        usage.total() > vault.settled_size() + Budget::of(&here.settings.retention).worth_collecting()
    };
    // The retention in force is slower to find, and never has the smaller budget.
    due < base::now()
        || may_repeat
            && is_crowded(&here.settings.retention)
            && retention::in_force(here, Search::Notes).map_or(true, |in_force| is_crowded(&in_force.retention))
}

/// Leaves a failure for `status` and `doctor` to report.
fn collect_and_report(here: &Workspace) -> Result<()> {
    // So that a vault which cannot be collected is not tried at every step.
    here.vault.schedule_maintenance(base::now() + MAINTENANCE_INTERVAL);
    let report = here.vault.dir().join("maintenance-error");
    match collect_locked(here, false) {
        Ok(_) => remove_if_exists(report),
        Err(error) => durable::replace(&report, format!("{error:#}").as_bytes()).and(Err(error)),
    }
}

/// Why the last maintenance in the background failed, if it did.
pub fn last_error(vault: &Vault) -> Option<String> {
    std::fs::read_to_string(vault.dir().join("maintenance-error")).ok()
}

/// Erases `paths` from every step of the project. `here` was opened for reading.
pub fn purge(here: &Workspace, paths: &[BString], dry_run: bool) -> Result<Purged> {
    if paths.iter().any(|path| path.is_empty()) {
        return Err(refuse("that is the whole project").hint("`snapfork purge --project` forgets it").into());
    }
    let _lock = (!dry_run).then(|| Lock::exclusive(&gc::lock_path(&here.vault))).transpose()?;
    if !dry_run {
        // A step that is still to be published would bring the path back.
        here.project.worktrees()?.iter().for_each(|project| Watcher::of(project).stop());
        spare::remove(&here.vault)?;
    }
    Collector::new(&here.project, &here.vault, &here.settings.retention, dry_run)?.purge(paths)
}

/// Stops the worktree's watcher and takes the hidden ref out of its repository. Returns the
/// repository, if it is still this worktree's.
fn withdraw(project: &Project) -> Result<Option<crate::project::repo::Repo>> {
    Watcher::of(project).stop();
    let Some(repo) =
        project.repo().filter(|repo| registry::marked_as(&repo.git_dir).as_ref() == Some(&project.identity))
    else {
        return Ok(None);
    };
    Workspace::with_settings(project.clone(), Settings::default(), Access::Read, &Silent)?
        .with_publisher(|publisher| publisher.withdraw())?;
    Ok(Some(repo))
}

/// With no hooks left, nothing would keep the hidden refs from dangling once Git expires their logs.
pub fn withdraw_everywhere(home: &Home) -> Result<()> {
    for (identity, place) in home.all_worktrees()? {
        let _ = withdraw(&Project::known(home, identity, place));
    }
    Ok(())
}

/// Forgets a whole project: its vault, its hidden refs and its markers. No working file is touched.
pub fn forget(project: &Project) -> Result<()> {
    let vault = Vault::open(project)?;
    let _maintenance = Lock::exclusive(&gc::lock_path(&vault))?;
    spare::remove(&vault)?;
    for worktree in project.worktrees()? {
        withdraw(&worktree)?.map(|repo| remove_if_exists(repo.git_dir.join(registry::MARKER))).transpose()?;
        project.home.unregister(&worktree.identity, &worktree.root)?;
    }
    let _writers = Lock::exclusive(&vault.lock_path())?;
    durable::remove_tree(vault.dir())
}
