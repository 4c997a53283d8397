//! The spare: one checkout made in the background, so that the next fork is a rename and a diff.
//! Creating files is what bounds a cold fork. Git does not know of the spare.

use std::{fs, path::Path, time::Duration};

use gix::ObjectId;

use super::{
    build::{self, Checkout},
    naming,
};
use crate::{
    apply::{files, journal::Journal, plan::Plan, replica, write::Writer},
    base::{
        durable,
        error::{Context, IoContext, Result, ensure, remove_if_exists},
        platform,
        progress::Silent,
    },
    capture::cache::{self, Cache},
    ops::{Access, Workspace},
    project::Project,
    vault::{
        Lock, Vault,
        budget::Budget,
        forks::Spare,
        record::{Cause, Kind},
        usage::Usage,
    },
};

const NAME: &str = ".snapfork-tmp-spare";

/// `SNAPFORK_SPARE`: 0 for never, 1 for always.
fn switch() -> Option<bool> {
    crate::base::switch("SNAPFORK_SPARE")
}

/// Whether a cold fork of `files` files, which took `elapsed`, is slow enough to want a spare.
pub fn is_worthwhile(files: usize, elapsed: Duration) -> bool {
    switch().unwrap_or(files >= 4000 || files >= 200 && elapsed > Duration::from_millis(250))
}

/// Has a spare of the worktree at `root` made in the background.
pub fn order(root: &Path) {
    let _ = platform::spawn_self(["background".as_ref(), "spare".as_ref(), root.as_os_str()]);
}

fn lock(vault: &Vault) -> Result<Option<Lock>> {
    durable::create_private_dir(&vault.spare_dir())?;
    Lock::try_exclusive(&vault.spare_dir().join("lock"))
}

/// Makes a spare of the worktree's last state, unless there is one or no room for one.
pub fn prepare(project: Project) -> Result<()> {
    let workspace = Workspace::open(project, Access::Read, &Silent)?;
    let (vault, cache) = (&workspace.vault, workspace.cache());
    let (Some(_lock), Some(_)) = (lock(vault)?, cache.memo()) else { return Ok(()) };
    let (dir, retention) = (naming::forks_dir(&workspace)?.join(NAME), &workspace.settings.retention);
    let bytes = cache.weigh(&cache.root()).bytes;
    let has_room = platform::free_space(dir.parent().unwrap_or(&dir))
        .is_some_and(|free| free > retention.min_free.as_u64() + 2 * bytes);
    let is_affordable = Usage::of(vault).map(|usage| usage.total() + bytes <= Budget::of(retention).kept(&usage))?;
    if vault.spare().is_some_and(|spare| spare.dir.is_dir()) || !has_room || !is_affordable {
        return Ok(());
    }
    durable::remove_tree(&dir)?;
    let make = || {
        fs::create_dir(&dir).cannot("create", &dir)?;
        let mtime = build::source_time();
        let writer = Writer::new(&workspace.objects, &Silent).dated(mtime);
        writer.replicate(cache, &workspace.project.root, &dir, &vault.spare_dir())?;
        // After a power cut its files must not turn out empty under stamps that vouch for them.
        fs::File::open(&dir).and_then(|dir| platform::sync_file_system(&dir)).cannot("sync", &dir)?;
        let spare = Spare { dir: dir.clone(), record: workspace.head.clone(), mtime, bytes };
        durable::write_json(&vault.spare_dir().join("spare.json"), &spare)
    };
    make().inspect_err(|_| drop(durable::remove_tree(&dir)))
}

/// Turns the spare into `draft`, holding `files`, and moves its cache to `state_dir`. `None` if there
/// is no spare or it is not as it was left.
pub(super) fn take(workspace: &Workspace, files: ObjectId, draft: &Path, state_dir: &Path) -> Result<Option<Checkout>> {
    let vault = &workspace.vault;
    if switch() == Some(false) || vault.spare().is_none_or(|spare| spare.dir.parent() != draft.parent()) {
        return Ok(None);
    }
    let Some((_lock, spare)) = lock(vault)?.zip(vault.spare()) else { return Ok(None) };
    remove_if_exists(vault.spare_dir().join("spare.json"))?;
    // A cold fork meets the same error, if it was not the spare's.
    let Ok(checkout) = update(workspace, &spare, files) else { return durable::remove_tree(&spare.dir).map(|()| None) };
    fs::rename(&spare.dir, draft).cannot("create", draft)?;
    fs::rename(cache::file(&vault.spare_dir()), cache::file(state_dir)).cannot("write in", state_dir)?;
    Ok(Some(checkout))
}

fn update(workspace: &Workspace, spare: &Spare, files: ObjectId) -> Result<Checkout> {
    let (objects, spare_dir) = (&workspace.objects, workspace.vault.spare_dir());
    let mut cache = Cache::open(&spare_dir, objects.hash());
    cache.expect(spare.record.as_ref().map(|record| record.state));
    let state = cache.memo().context("the spare has no cache")?.state;
    [state.files, state.git].iter().try_for_each(|id| objects.require(id))?;
    ensure!(replica::is_intact(&cache, &spare.dir), "the spare has changed");

    // What a snapshot left out is not in the spare, and is not wanted in it.
    let on_disk = |files| {
        let gaps: Vec<_> = objects.left_out(files)?.into_iter().map(|(path, _)| (path, None)).collect();
        objects.edit(files, &gaps)
    };
    let plan = Plan::new(&spare.dir, objects.diff(on_disk(state.files)?, on_disk(files)?)?, Vec::new(), Vec::new());
    let verified = files::verify(&spare.dir, &plan)?.ok().context("the spare has changed")?;
    let mut journal = Journal::new(Cause::new(Kind::Fork, ""), 0, &[]);
    let writer = Writer::new(objects, workspace.progress).dated(build::source_time());
    let mut staged = files::stage(&spare.dir, &plan, verified, &writer, (&mut journal, &spare_dir))?;
    ensure!(staged.commit(&mut journal)?.is_empty() && plan.kept.is_empty(), "the spare cannot be brought up to date");
    let changed = plan.changes.iter().map(|change| change.path.clone()).collect();
    Ok(Checkout { written: staged.written, changed: Some(changed), mtime: spare.mtime, was_spare: true })
}

/// Removes the spare, unless it is being made or taken.
pub fn remove(vault: &Vault) -> Result<()> {
    let Some((spare, _lock)) = vault
        .spare()
        .map(|spare| Ok::<_, crate::base::error::Error>(Some(spare).zip(lock(vault)?)))
        .transpose()?
        .flatten()
    else {
        return Ok(());
    };
    remove_if_exists(vault.spare_dir().join("spare.json"))?;
    remove_if_exists(cache::file(&vault.spare_dir()))?;
    durable::remove_tree(&spare.dir)?;
    let _ = spare.dir.parent().map(fs::remove_dir);
    Ok(())
}
