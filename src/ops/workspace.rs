//! One worktree with its settings, vault and timeline, opened to read or locked to write.

use std::{fs::File, sync::OnceLock};

use super::activity::Activity;
use crate::{
    base::{
        self,
        error::{IoContext, Result, anyhow},
        platform,
        progress::Progress,
        stamp::{FsClock, Stamp},
    },
    capture::{cache::Cache, publish::Publisher},
    project::{Project, registry, settings::Settings},
    vault::{
        Lock, Vault,
        objects::Objects,
        record::Record,
        repo_state::RepoState,
        rev::{Resolver, Rev},
        timeline::Timeline,
    },
};

const PUBLISH_ERROR: &str = "publish-error";

fn unpublished(error: &base::error::Error) -> String {
    format!("the step is saved, but not published as SNAPFORK_HEAD: {error:#}")
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    /// Takes no lock and writes nothing. Snapshots and rewrites are rehearsed in memory.
    Read,
    Write,
}

impl Access {
    pub fn unless(dry_run: bool) -> Self {
        if dry_run { Access::Read } else { Access::Write }
    }
}

pub struct Workspace<'p> {
    pub project: Project,
    pub settings: Settings,
    pub vault: Vault,
    pub objects: Objects,
    pub timeline: Timeline,
    pub activity: Activity,
    pub progress: &'p dyn Progress,
    /// The timeline's last record, step or mark.
    pub head: Option<Record>,
    /// What the user should be told, though the operation went on.
    pub warnings: Vec<String>,
    pub(super) wants_maintenance: bool,
    pub(super) cache: Cache,
    worktree_lock: Option<Lock>,
    /// Keeps maintenance from deleting what this command relies on.
    vault_lock: Option<Lock>,
}

/// Maintenance starts by itself, apart from the command that called for it.
impl Drop for Workspace<'_> {
    fn drop(&mut self) {
        if self.wants_maintenance {
            self.start_in_background("maintain");
        }
    }
}

impl<'p> Workspace<'p> {
    pub fn open(project: Project, access: Access, progress: &'p dyn Progress) -> Result<Self> {
        let settings = Settings::load(&project.root)?;
        Self::with_settings(project, settings, access, progress)
    }

    pub fn with_settings(
        mut project: Project,
        settings: Settings,
        access: Access,
        progress: &'p dyn Progress,
    ) -> Result<Self> {
        if access == Access::Write {
            project.enrol(Vault::create)?;
        }
        let vault = Vault::open(&project)?;
        let (state_dir, worktree) = (project.state_dir(), &project.identity.worktree);
        let (worktree_lock, vault_lock, objects) = match access {
            Access::Write => {
                let worktree_lock = Lock::exclusive(&state_dir.join("lock"))?;
                (Some(worktree_lock), Some(Lock::shared(&vault.lock_path())?), Objects::for_writing(&vault, worktree))
            }
            Access::Read => (
                None,
                None,
                Objects::for_reading(&vault, project.repo().map(|repo| repo.object_dirs()).unwrap_or_default()),
            ),
        };
        let mut timeline = Timeline::open(&vault, worktree, &objects)?;
        if access == Access::Write {
            let _ = timeline.save_table();
        }
        let mut cache = Cache::open(&state_dir, vault.hash);
        let remembered = cache
            .memo()
            .and_then(|memo| memo.head.as_ref())
            .filter(|head| Some(head.commit) == timeline.last().map(|row| row.commit()));
        let head = remembered.map_or_else(|| timeline.head(&objects), |head| Ok(Some(head.record.clone())))?;
        cache.expect(head.as_ref().map(|head| head.state));
        let activity = Activity::read(&state_dir);
        Ok(Workspace {
            project,
            settings,
            vault,
            objects,
            timeline,
            activity,
            progress,
            head,
            warnings: Vec::new(),
            wants_maintenance: false,
            cache,
            worktree_lock,
            vault_lock,
        })
    }

    /// Another worktree of the same project.
    pub fn sibling(&self, worktree: &str) -> Result<Option<Project>> {
        let (home, identity) = (&self.project.home, self.project.identity.sibling(worktree));
        Ok(home.place(&identity)?.map(|place| Project::known(home, identity, place)))
    }

    pub fn is_dry_run(&self) -> bool {
        self.vault_lock.is_none()
    }

    /// Lets other commands work on the worktree. This one may go on reading, but takes no more steps.
    pub fn release_worktree(&mut self) {
        self.objects.stop_writing();
        self.worktree_lock = None;
    }

    pub fn access(&self) -> Access {
        Access::unless(self.is_dry_run())
    }

    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// Before the first step, takes up the cache that came with a replica of saved files.
    pub fn adopt_cache(&mut self) {
        self.cache = Cache::open(&self.project.state_dir(), self.vault.hash);
    }

    /// Has the next snapshot read every file.
    pub fn forget_cache(&mut self) {
        self.cache.expect(None);
    }

    pub fn resolver(&self) -> Resolver<'_> {
        Resolver { vault: &self.vault, timeline: &self.timeline, objects: &self.objects }
    }

    pub fn resolve(&self, rev: &str) -> Result<Rev> {
        self.resolver().resolve(rev)
    }

    /// The newest step.
    pub fn last_step(&self) -> Result<Option<Record>> {
        match &self.head {
            Some(head) if !head.is_step() => {
                self.timeline.position_of(head.step).map(|at| self.timeline.record(at, &self.objects)).transpose()
            }
            head => Ok(head.clone()),
        }
    }

    /// The repositories as the last record has them.
    pub fn repos(&self) -> Result<Vec<RepoState>> {
        match (self.cache.memo(), &self.head) {
            (Some(memo), Some(head)) if memo.state.git == head.state.git => Ok(memo.repos().cloned().collect()),
            (_, Some(head)) => self.objects.repos(&head.state),
            (_, None) => Ok(Vec::new()),
        }
    }

    /// The time by the project's file system, from a file of ours on it if there is one.
    pub(super) fn clock(&self) -> Result<FsClock> {
        let Some(Lock(lock)) = &self.worktree_lock else { return Ok(FsClock::approximate()) };
        let is_elsewhere = Stamp::of_path(&self.project.root)
            .is_ok_and(|root| Stamp::of(lock).is_ok_and(|lock| lock.device != root.device));
        let marker = || FsClock::now(&File::open(self.project.repo()?.git_dir.join(registry::MARKER)).ok()?).ok();
        is_elsewhere
            .then(marker)
            .flatten()
            .map_or_else(|| FsClock::now(lock).cannot("write in", self.project.state_dir()), Ok)
    }

    pub fn save_activity(&mut self) -> Result<()> {
        if self.is_dry_run() { Ok(()) } else { self.activity.write(&self.project.state_dir()) }
    }

    /// Brings the hidden ref up to date. A failure is a warning: the steps are safe in the vault.
    pub fn publish(&mut self) -> bool {
        let outcome = if self.is_dry_run() || !self.settings.publish { Ok(()) } else { self.publish_now() };
        let warn = |error| self.warnings.push(unpublished(&error));
        outcome.map_err(warn).is_ok()
    }

    /// Makes what was pushed on the timeline durable, with the `counter` that numbered it. Whatever
    /// becomes of publishing, that is done once, and its outcome is the one returned.
    pub(super) fn commit(&mut self, counter: Option<&File>, publish: bool) -> Result<()> {
        let (outcome, timeline, objects) = (OnceLock::new(), &self.timeline, &self.objects);
        let save = || match outcome.get_or_init(|| timeline.make_durable(objects, counter)) {
            Ok(()) => Ok(()),
            Err(_) => Err(anyhow!("the step is not saved")),
        };
        let published = (publish && self.settings.publish).then(|| {
            // The step must not wait for another publisher.
            if Lock::try_exclusive(&Publisher::lock_path(&self.project))?.is_none() {
                save()?;
            }
            self.with_publisher(|publisher| publisher.catch_up(timeline, &save))
        });
        outcome.into_inner().unwrap_or_else(|| timeline.make_durable(objects, counter))?;
        self.warnings.extend(published.and_then(Result::err).as_ref().map(unpublished));
        // The step is safe. A table that cannot be written is rebuilt by whoever reads it next.
        let _ = self.timeline.save_table();
        Ok(())
    }

    /// Has another process publish, so that a hook can return.
    pub fn publish_later(&mut self) {
        if self.settings.publish && !self.start_in_background("publish") {
            self.publish();
        }
    }

    fn start_in_background(&self, job: &str) -> bool {
        base::switch("SNAPFORK_MAINTENANCE") != Some(false)
            && platform::spawn_self(["background".as_ref(), job.as_ref(), self.project.root.as_os_str()]).is_ok()
    }

    /// Publishes on behalf of a hook that has returned. A failure is left for the next hook to report.
    pub fn publish_for_hook(project: Project) {
        // One that is still waiting will see this step too, so they never pile up.
        let Ok(Some(waiting)) = Lock::try_exclusive(&project.state_dir().join("publish-queue.lock")) else { return };
        drop((Lock::exclusive(&Publisher::lock_path(&project)), waiting));
        let report = project.state_dir().join(PUBLISH_ERROR);
        let workspace = Workspace::open(project, Access::Read, &base::progress::Silent);
        if let Some(warning) = workspace
            .ok()
            .filter(|workspace| workspace.settings.publish)
            .and_then(|workspace| workspace.publish_now().err())
        {
            let _ = std::fs::write(report, unpublished(&warning));
        }
    }

    /// Takes up what [`Self::publish_for_hook`] left.
    pub fn collect_publish_error(&mut self) {
        let report = self.project.state_dir().join(PUBLISH_ERROR);
        self.warnings.extend(std::fs::read_to_string(&report).ok().filter(|_| std::fs::remove_file(&report).is_ok()));
    }

    /// Like [`Self::publish`], and needs no write access to the workspace.
    pub fn publish_now(&self) -> Result<()> {
        // Read under the lock, or an older step could be published over a newer one.
        let timeline = || Timeline::open(&self.vault, &self.timeline.worktree, &self.objects);
        self.with_publisher(|publisher| publisher.catch_up(&timeline()?, &|| Ok(()))).map(drop)
    }

    /// Runs `work` with the publishing lock held, unless there is no repository that we may write to.
    pub fn with_publisher<T>(&self, work: impl FnOnce(&Publisher) -> Result<T>) -> Result<Option<T>> {
        let Some(repo) = self.project.repo() else { return Ok(None) };
        if !repo.is_trusted()? {
            return Ok(None);
        }
        let _lock = Lock::exclusive(&Publisher::lock_path(&self.project))?;
        work(&Publisher::new(&self.project, &repo, &self.objects)).map(Some)
    }
}
