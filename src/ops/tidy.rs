//! The end of a collection: everything that it removes besides steps and their objects.

use std::{fs, path::PathBuf};

use super::gc::{Chain, Collector};
use crate::{
    base::{
        self, DAY, durable,
        error::{Result, list_if_exists, remove_if_exists},
        stamp::Stamp,
        work,
    },
    capture::{TEMPORARY_PREFIX, publish::Publisher},
    vault::{Lock, forks::Phase, private::PrivatePaths, retention::SAFETY_DAYS, wanted},
};

/// Git's own gc drops reflog entries at 30 days, the newest too, and leaves the ref dangling.
const WITHDRAW_AFTER: i64 = 25 * DAY;

impl Collector<'_> {
    /// Trims the hidden ref's log, and removes old trash and what killed commands left.
    pub(super) fn tidy(&self, chains: &[Chain]) -> Result<()> {
        for (project, chain) in self.present(chains) {
            let Some(repo) = project.repo().filter(|repo| repo.is_trusted().unwrap_or(false)) else { continue };
            let is_kept = |step: u64| {
                let at = chain.records.partition_point(|record| record.step < step);
                let record = chain.records.get(at).filter(|record| record.step == step && record.is_step());
                step > chain.timeline.last_number()
                    || record.is_some_and(|record| record.time > base::now() - WITHDRAW_AFTER)
            };
            work::urgently(|| {
                let _lock = Lock::exclusive(&Publisher::lock_path(project))?;
                Publisher::new(project, &repo, &self.objects).trim(is_kept)
            })?;
        }

        let is_old = |entry: &fs::DirEntry| {
            entry
                .file_name()
                .to_str()
                .and_then(|name| name.split('-').next()?.parse().ok())
                .is_some_and(|time: i64| time < base::now() - SAFETY_DAYS * DAY)
        };
        for entry in list_if_exists(self.vault.trash_dir())?.into_iter().filter(is_old) {
            durable::remove_tree(&entry.path())?;
        }
        // The project's removal of its own link is the last thing to have touched these.
        let oldest =
            chains.iter().filter_map(|chain| chain.records.first()).map(|record| record.time).min().unwrap_or(0);
        for file in walkdir::WalkDir::new(self.vault.dir().join("lfs"))
            .into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file())
        {
            let is_stale =
                fs::metadata(file.path()).is_ok_and(|file| std::os::unix::fs::MetadataExt::nlink(&file) == 1);
            if is_stale
                && self.is_on_project_device(chains)
                && Stamp::of_path(file.path()).is_ok_and(|file| file.ctime / 1_000_000 < oldest)
            {
                remove_if_exists(file.path())?;
            }
        }
        for fork in self.vault.forks()?.into_iter().filter(|fork| fork.phase == Phase::Dropped) {
            durable::remove_tree(&fork.draft())?;
        }

        // With writers kept out, no draft is in use.
        let drafts = |dir: PathBuf| list_if_exists(dir).unwrap_or_default().into_iter().map(|entry| entry.path());
        let is_draft = |path: &PathBuf| {
            let name = path.file_name().unwrap_or_default().as_encoded_bytes();
            name.starts_with(b"tmp_")
                || name.starts_with(b".tmp-")
                || name.starts_with(TEMPORARY_PREFIX.as_bytes())
                || name.ends_with(b".pack") && !path.with_extension("idx").exists()
        };
        let dirs = [self.vault.hash, wanted::other_hash(self.vault.hash)]
            .map(|hash| self.vault.objects_dir(hash).join("pack"));
        self.without_writers(|| {
            dirs.into_iter().flat_map(drafts).filter(is_draft).try_for_each(remove_if_exists)?;
            PrivatePaths::of(self.vault).trim()
        })
    }

    /// Whether the vault's files are links, so that being the last one means the project has let go.
    fn is_on_project_device(&self, chains: &[Chain]) -> bool {
        let device = |path: &std::path::Path| Stamp::of_path(path).ok().map(|stamp| stamp.device);
        self.present(chains).next().is_some_and(|(project, _)| device(&project.root) == device(self.vault.dir()))
    }
}
