//! The spare: one checkout made in the background, so that the next fork is a rename and a diff.
//! Creating files is what bounds a cold fork. Git does not know of the spare.

use std::{fs, path::Path, time::Duration};

use super::{create, naming};
use crate::{
    apply::{files, journal::Journal, plan::Plan, write::Writer},
    base::{
        durable,
        error::{IoContext, Result, remove_if_exists},
        platform,
        progress::Silent,
        stamp::FsClock,
    },
    capture::{Capture, Captured, Effort, Known, cache::Cache, dirty::Dirty},
    ops::{Access, Workspace},
    project::{Project, settings::Settings},
    vault::{
        Lock, Vault,
        budget::Budget,
        forks::Spare,
        objects::Objects,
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

/// Scans the spare as a plain folder from which nothing is left out.
fn scan(workspace: &Workspace, dir: &Path, cache: &Cache, known: &Known) -> Result<Captured> {
    let (vault, mut settings) = (&workspace.vault, Settings::default());
    settings.capture.include.push("*".into());
    let project = Project::new(&workspace.project.home, dir, workspace.project.identity.sibling("spare"));
    let (objects, clock) = (
        Objects::for_reading(vault, Vec::new()),
        FsClock::now(&durable::open_or_create(&vault.spare_dir().join("lock"))?)?,
    );
    Capture {
        project: &project,
        settings: &settings,
        vault,
        objects: &objects,
        progress: &Silent,
        clock,
        effort: Effort::Full,
        known,
    }
    .run(cache, Dirty::everything())
}

/// Makes a spare of the worktree's last state, unless there is one or no room for one.
pub fn prepare(project: Project) -> Result<()> {
    let workspace = Workspace::open(project, Access::Read, &Silent)?;
    let vault = &workspace.vault;
    let (Some(_lock), Some(head)) = (lock(vault)?, &workspace.head) else { return Ok(()) };
    let (dir, retention) = (naming::forks_dir(&workspace)?.join(NAME), &workspace.settings.retention);
    let bytes: u64 = workspace.known_files().values().map(|(stamp, _)| stamp.size.next_multiple_of(4096)).sum();
    let has_room = platform::free_space(dir.parent().unwrap_or(&dir))
        .is_some_and(|free| free > retention.min_free.as_u64() + 2 * bytes);
    let is_affordable = Usage::of(vault)?.total() + bytes <= Budget::of(retention).kept();
    if vault.spare().is_some_and(|spare| spare.dir.is_dir()) || !has_room || !is_affordable {
        return Ok(());
    }
    durable::remove_tree(&dir)?;
    let (mtime, files) = (create::source_time(), head.state.files);
    let made = create::check_out(&workspace, files, &dir, mtime).and_then(|known| {
        let mut cache = Cache::open(&vault.spare_dir(), vault.hash);
        cache.expect(None);
        scan(&workspace, &dir, &cache, &known)?.update.write()?;
        // After a power cut its files must not turn out empty under stamps that vouch for them.
        fs::File::open(&dir).and_then(|dir| platform::sync_file_system(&dir)).cannot("sync", &dir)?;
        durable::write_json(&vault.spare_dir().join("spare.json"), &Spare { dir: dir.clone(), files, mtime, bytes })
    });
    made.inspect_err(|_| drop(durable::remove_tree(&dir)))
}

/// Turns the spare into `draft`, holding `files`. Returns its files and the time of the oldest,
/// or `None` if there is no spare or it is not as it was left.
pub fn take(workspace: &Workspace, files: gix::ObjectId, draft: &Path) -> Result<Option<(Known, i64)>> {
    let vault = &workspace.vault;
    if switch() == Some(false) || vault.spare().is_none_or(|spare| spare.dir.parent() != draft.parent()) {
        return Ok(None);
    }
    let Some((_lock, spare)) = lock(vault)?.zip(vault.spare()) else { return Ok(None) };
    remove_if_exists(vault.spare_dir().join("spare.json"))?;
    let cache = Cache::open(&vault.spare_dir(), vault.hash);
    let is_intact = |scanned: Captured| cache.memo().is_some_and(|memo| memo.state.files == scanned.state.files);
    let update = || -> Result<Option<Known>> {
        if !scan(workspace, &spare.dir, &cache, &Known::new()).is_ok_and(is_intact) {
            return Ok(None);
        }
        // What a snapshot left out is not in the spare, and is not wanted in it.
        let on_disk = |side: Option<crate::vault::tree::Entry>| side.filter(|entry| entry.reason().is_none());
        let mut changes = Vec::new();
        for change in workspace.objects.diff(spare.files, files)? {
            if change.gap().is_some() && on_disk(change.old).or(on_disk(change.new)).is_some() {
                return Ok(None);
            }
            changes.extend(change.gap().is_none().then_some(change));
        }
        let plan = Plan::new(&spare.dir, changes, Vec::new(), Vec::new());
        let Ok(verified) = files::verify(&spare.dir, &plan)? else { return Ok(None) };
        let mut journal = Journal::new(Cause::new(Kind::Fork, ""), 0);
        let writer = Writer::new(&workspace.objects, workspace.progress).dated(create::source_time());
        let mut staged = files::stage(&spare.dir, &plan, verified, &writer, (&mut journal, &vault.spare_dir()))?;
        let is_done = staged.commit(&mut journal)?.is_empty() && plan.kept.is_empty();
        let mut known = cache.known();
        for change in &plan.changes {
            known.remove(&change.path);
        }
        known.extend(staged.written);
        Ok(is_done.then_some(known))
    };
    match update() {
        Ok(Some(known)) => fs::rename(&spare.dir, draft).cannot("create", draft).map(|()| Some((known, spare.mtime))),
        // A cold fork meets the same error, if it was not the spare's.
        Ok(None) | Err(_) => durable::remove_tree(&spare.dir).map(|()| None),
    }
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
    remove_if_exists(vault.spare_dir().join("cache"))?;
    durable::remove_tree(&spare.dir)?;
    let _ = spare.dir.parent().map(fs::remove_dir);
    Ok(())
}
