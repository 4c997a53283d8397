//! Thins a vault's timelines and deletes what no kept step needs.
//!
//! The slow parts take no lock. Each change is then made under the vault's exclusive lock, held for
//! a moment, after catching up with the steps taken meanwhile. Nothing is deleted until all that is
//! wanted has been read, so a state that cannot be read stops everything.

use std::{collections::BTreeMap, fs, path::PathBuf};

use gix::{ObjectId, hashtable::HashSet};

use crate::{
    base::{
        self, DAY, durable,
        error::{IoContext, Result, list_if_exists, read_if_exists, remove_if_exists},
        path,
        stamp::Stamp,
    },
    capture::{TEMPORARY_PREFIX, publish::Publisher},
    project::{Project, repo::Repo, settings::Settings},
    vault::{
        Lock, MAINTENANCE_INTERVAL, Vault,
        closure::{Reached, Root},
        forks::Phase,
        objects::Objects,
        private::PrivatePaths,
        record::Record,
        retention::{Keep, Policy, SAFETY_DAYS},
        sweep::{self, Stock},
        timeline::Timeline,
        usage::Usage,
        wanted::{self, Wanted},
    },
};

/// Git's own gc drops reflog entries at 30 days, the newest too, and leaves the ref dangling.
const WITHDRAW_AFTER: i64 = 25 * DAY;

#[derive(Default)]
pub struct Collected {
    pub thinned: Vec<u64>,
    pub kept: usize,
    /// The disk that only we hold, in bytes. After a dry run, an estimate.
    pub before: u64,
    pub after: u64,
    /// What is pinned alone exceeds the budget.
    pub over_budget: bool,
}

/// A vault and its worktrees. The caller holds the maintenance lock, unless this is a dry run.
pub struct Collector<'a> {
    pub vault: &'a Vault,
    pub settings: &'a Settings,
    pub projects: Vec<Project>,
    pub(super) objects: Objects,
}

pub(super) struct Chain {
    pub timeline: Timeline,
    pub records: Vec<Record>,
}

pub fn lock_path(vault: &Vault) -> PathBuf {
    vault.dir().join("maintenance.lock")
}

/// Names the repositories, unless there are none or one lacks by design some of what its objects lead to.
fn self_contained(repos: &[(Repo, gix::bstr::BString)]) -> Option<Vec<u8>> {
    let is_partial = |(repo, _): &(Repo, _)| {
        repo.common_dir.join("shallow").exists()
            || list_if_exists(repo.objects_dir().join("pack"))
                .is_ok_and(|files| files.iter().any(|file| file.path().extension() == Some("promisor".as_ref())))
    };
    let dirs = repos.iter().map(|(repo, _)| path::bytes(&repo.common_dir));
    (!repos.is_empty() && !repos.iter().any(is_partial)).then(|| gix::bstr::join("\0", dirs))
}

impl<'a> Collector<'a> {
    pub fn new(project: &Project, vault: &'a Vault, settings: &'a Settings, dry_run: bool) -> Result<Self> {
        let projects = project.worktrees()?;
        let objects =
            if dry_run { Objects::for_reading(vault, Vec::new()) } else { Objects::for_writing(vault, "maintenance") };
        Ok(Collector { vault, settings, projects, objects })
    }

    pub(super) fn chains(&self) -> Result<Vec<Chain>> {
        let read = |worktree: &String| {
            let timeline = Timeline::open(self.vault, worktree, &self.objects)?;
            let records = timeline.rows().map(|(at, _)| timeline.record(at, &self.objects)).collect::<Result<_>>()?;
            Ok(Chain { timeline, records })
        };
        self.vault.worktrees()?.iter().map(read).collect()
    }

    /// The worktrees that exist and are still ours, each with its timeline.
    pub(super) fn present<'c>(&self, chains: &'c [Chain]) -> impl Iterator<Item = (&Project, &'c Chain)> {
        let is_present = |project: &&Project| {
            project.root.is_dir()
                && project
                    .home
                    .registered(&project.root)
                    .ok()
                    .flatten()
                    .is_some_and(|(identity, _)| identity == project.identity)
        };
        let chain =
            |project: &Project| chains.iter().find(|chain| chain.timeline.worktree == project.identity.worktree);
        self.projects.iter().filter(is_present).filter_map(move |project| Some((project, chain(project)?)))
    }

    /// Every repository of those worktrees, with its path in its worktree.
    pub(super) fn repos(&self, chains: &[Chain]) -> Result<Vec<(Repo, gix::bstr::BString)>> {
        let mut repos = Vec::<(Repo, _)>::new();
        for (project, head) in
            self.present(chains).filter_map(|(project, chain)| Some((project, chain.records.last()?)))
        {
            for state in self.objects.repos(&head.state)? {
                let repo = Repo::locate(&path::on_disk(&project.root, &state.path))
                    .filter(|repo| repo.is_whole() && repo.config().is_ok());
                repos.extend(
                    repo.filter(|repo| repos.iter().all(|(other, _)| other.common_dir != repo.common_dir))
                        .map(|repo| (repo, state.path)),
                );
            }
        }
        Ok(repos)
    }

    pub fn run(&self) -> Result<Collected> {
        let (before, budget) = (Usage::of(self.vault)?, self.settings.retention.budget.as_u64());
        let chains = self.chains()?;
        let repos = self.repos(&chains)?;
        if !self.objects.is_preview() {
            self.link(&repos)?;
        }
        let stocks = self.stocks(&repos)?;
        let (keep, cost, over_budget) =
            self.choose(&chains, &stocks, budget.saturating_sub(before.caches + before.spare))?;
        let steps = || {
            chains.iter().flat_map(|chain| &chain.records).filter(|record| record.is_step()).map(|record| record.step)
        };
        let mut thinned: Vec<_> = steps().filter(|step| !keep.contains_key(step)).collect();
        thinned.sort_unstable();
        let freed = stocks.iter().map(Stock::bytes).sum::<u64>().saturating_sub(cost);
        let mut collected = Collected {
            kept: keep.len(),
            thinned,
            before: before.total(),
            after: before.total().saturating_sub(freed),
            over_budget,
        };
        if self.objects.is_preview() {
            return Ok(collected);
        }

        for chain in chains {
            self.thin(chain, &keep)?;
        }
        self.sweep(&repos, &HashSet::default())?;
        let flag = self.vault.over_budget_flag();
        if over_budget {
            fs::write(&flag, "").cannot("write", flag)?
        } else {
            remove_if_exists(flag)?
        }
        self.tidy()?;
        collected.after = Usage::of(self.vault)?.total();
        Ok(collected)
    }

    fn link(&self, repos: &[(Repo, gix::bstr::BString)]) -> Result<()> {
        for (repo, path) in repos {
            let _lock = Lock::shared(&self.vault.lock_path())?;
            let room = self.settings.retention.budget.as_u64().saturating_sub(Usage::of(self.vault)?.total());
            self.vault.link_all(repo, path, room / 2)?;
        }
        self.vault.schedule_maintenance(base::now() + MAINTENANCE_INTERVAL);
        self.objects.odb.refresh();
        Ok(())
    }

    fn stocks(&self, repos: &[(Repo, gix::bstr::BString)]) -> Result<[Stock; 2]> {
        let theirs: Vec<_> = repos.iter().flat_map(|(repo, _)| repo.object_dirs()).collect();
        let stock = |hash| Stock::take(self.vault.objects_dir(hash), hash, &theirs);
        Ok([stock(self.vault.hash)?, stock(wanted::other_hash(self.vault.hash))?])
    }

    /// The steps to keep, what they cost, and whether the pins alone exceed `budget`.
    fn choose(&self, chains: &[Chain], stocks: &[Stock; 2], budget: u64) -> Result<(BTreeMap<u64, Keep>, u64, bool)> {
        let (names, forks) = (self.vault.names()?, self.vault.forks()?);
        let has_vanished = self.present(chains).next().is_none();
        let policy = Policy {
            retention: &self.settings.retention,
            names: &names,
            forks: &forks,
            now: base::now(),
            has_vanished,
        };
        let mut keep: BTreeMap<_, _> =
            chains.iter().flat_map(|chain| policy.select(&chain.timeline.worktree, &chain.records)).collect();

        let mut records: Vec<_> = chains
            .iter()
            .flat_map(|chain| &chain.records)
            .filter_map(|record| Some((*keep.get(&record.step)?, record)))
            .collect();
        records.sort_by_key(|(keep, record)| std::cmp::Reverse((*keep, record.step)));
        let is_shared = |id: &ObjectId| stocks.iter().any(|stock| stock.is_shared(id));
        let (mut wanted, mut cost, mut over_budget) = (Wanted::new(self.vault, &self.objects, &is_shared), 0, false);
        for step in records.chunk_by(|(_, a), (_, b)| a.step == b.step) {
            let (need, number, mut added) = (step[0].0, step[0].1.step, 0);
            for (_, record) in step {
                added += wanted
                    .add(record)?
                    .iter()
                    .map(|(id, _)| stocks.iter().map(|stock| stock.cost(id)).sum::<u64>())
                    .sum::<u64>();
            }
            // A tenth stays free, so that the next few steps do not call for all this again.
            if need == Keep::Wanted && added > 0 && cost + added > budget / 10 * 9 {
                keep.retain(|step, need| *need == Keep::Pinned || *step > number);
                break;
            }
            cost += added;
            over_budget |= cost > budget;
        }
        Ok((keep, cost, over_budget))
    }

    /// Rewrites the chain without the steps that are not in `keep`.
    fn thin(&self, Chain { mut timeline, records }: Chain, keep: &BTreeMap<u64, Keep>) -> Result<()> {
        let Some(first) = records.iter().position(|record| !keep.contains_key(&record.step)) else { return Ok(()) };
        timeline.truncate(first);
        records[first..]
            .iter()
            .filter(|record| keep.contains_key(&record.step))
            .try_for_each(|record| timeline.push(record, &self.objects))?;
        self.objects.install(self.objects.seal()?)?;

        let _lock = Lock::exclusive(&self.vault.lock_path())?;
        let now = Timeline::open(self.vault, &timeline.worktree, &self.objects)?;
        // A step named or forked meanwhile is pinned, and this plan is then out of date.
        let forks = self.vault.forks()?.into_iter().filter(|fork| fork.phase != Phase::Dropped);
        let pins: Vec<_> = self.vault.names()?.into_values().chain(forks.map(|fork| fork.step)).collect();
        if now.len() < records.len()
            || records.iter().any(|record| !keep.contains_key(&record.step) && pins.contains(&record.step))
        {
            return Ok(());
        }
        now.rows_in(records.len()..now.len())
            .try_for_each(|(at, _)| timeline.push(&now.record(at, &self.objects)?, &self.objects))?;
        timeline.commit(&self.objects, None)?;
        if timeline.is_empty() { durable::remove_tree(&self.vault.state_dir(&timeline.worktree)) } else { Ok(()) }
    }

    /// Marks what the timelines and forks need, as far as `wanted` has not seen it.
    fn mark(&self, wanted: &mut Wanted, marked: &mut HashSet<ObjectId>) -> Result<Vec<Reached>> {
        let mut reached = Vec::new();
        self.objects.odb.refresh();
        wanted.other.refresh();
        for worktree in self.vault.worktrees()? {
            let timeline = Timeline::open(self.vault, &worktree, &self.objects)?;
            for (at, row) in timeline.rows().rev().take_while(|(_, row)| marked.insert(row.commit())) {
                reached.push((row.commit(), 0));
                reached.extend(wanted.add(&timeline.record(at, &self.objects)?)?);
            }
        }
        let bases =
            self.vault.forks()?.into_iter().map(|fork| fork.base).chain(self.vault.spare().map(|spare| spare.files));
        reached.extend(wanted.add_ours(bases.map(Root::Any))?);
        Ok(reached)
    }

    /// Deletes the objects that nothing needs. Of the `purged` ones, no copy or link is left.
    pub(super) fn sweep(
        &self,
        repos: &[(Repo, gix::bstr::BString)],
        purged: &HashSet<ObjectId>,
    ) -> Result<HashSet<ObjectId>> {
        // In this order: a step does not link what the vault has, so only after linking is all that
        // a shared object leads to sure to be shared too.
        let shared = self.stocks(repos)?;
        self.link(repos)?;
        let mut stocks = self.stocks(repos)?;
        let is_shared = |id: &ObjectId| shared.iter().any(|stock| stock.is_shared(id));
        let (mut wanted, mut marked) = (Wanted::new(self.vault, &self.objects, &is_shared), HashSet::default());
        let mut reached = self.mark(&mut wanted, &mut marked)?;
        // That walk stopped at shared objects, which spares reading the project's whole history. It is
        // right only if they lead to nothing that the vault alone has. A full walk proves that, and the
        // proof lasts until the project lets go of a file.
        let (proof, of) = (self.vault.dir().join("self-contained"), self_contained(repos));
        let is_proven = of.is_some() && read_if_exists(&proof)? == of && !stocks.iter().any(Stock::has_cast_offs);
        if !is_proven || !purged.is_empty() || self.vault.unlinked_bytes() > 0 {
            let count_own = |reached: &[Reached]| reached.iter().filter(|(id, _)| !is_shared(id)).count();
            let found_quickly = count_own(&reached);
            (wanted, marked) = (Wanted::new(self.vault, &self.objects, &|_| false), HashSet::default());
            reached = self.mark(&mut wanted, &mut marked)?;
            let holds = count_own(&reached) == found_quickly;
            durable::replace(&proof, &of.filter(|_| holds).unwrap_or_default())?;
        }
        stocks[0].ensure_open_in(&self.objects.odb)?;
        stocks[1].ensure_open_in(&wanted.other)?;
        let still_needed: HashSet<_> = reached.iter().map(|(id, _)| *id).filter(|id| purged.contains(id)).collect();
        purged.difference(&still_needed).for_each(|id| stocks[0].disown(*id));

        let mut doomed = stocks
            .into_iter()
            .map(|stock| stock.repack(self.vault, &reached, !purged.is_empty()))
            .collect::<Result<Vec<_>>>()?;
        while doomed.iter().any(|doomed| !doomed.files.is_empty()) {
            let lock = Lock::exclusive(&self.vault.lock_path())?;
            let news = self.mark(&mut wanted, &mut marked)?;
            if doomed.iter().any(|doomed| doomed.endangers(&news)) {
                drop(lock);
                doomed.iter_mut().try_for_each(|doomed| doomed.rescue(self.vault, &news))?;
                continue;
            }
            let batch = doomed.iter_mut().flat_map(|doomed| doomed.next_batch());
            let leftovers = batch.map(|file| sweep::retire(&file)).collect::<Result<Vec<_>>>()?;
            drop(lock);
            leftovers.into_iter().flatten().try_for_each(remove_if_exists)?;
        }
        Ok(still_needed)
    }

    /// Trims the hidden ref's log, and removes old trash and what killed commands left.
    fn tidy(&self) -> Result<()> {
        let chains = self.chains()?;
        for (project, chain) in self.present(&chains) {
            let Some(repo) = project.repo().filter(|repo| repo.is_trusted().unwrap_or(false)) else { continue };
            let _lock = Lock::exclusive(&Publisher::lock_path(project))?;
            let publisher = Publisher::new(project, &repo, &self.objects);
            let newest = chain.timeline.last_number();
            let is_kept = |step: u64| {
                step > newest
                    || chain
                        .timeline
                        .position_of(step)
                        .is_some_and(|at| chain.records[at].time > base::now() - WITHDRAW_AFTER)
            };
            publisher.trim(is_kept)?;
            if Publisher::has_many_loose(project) {
                publisher.pack_loose()?;
            }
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
                && self.is_on_project_device(&chains)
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
        let _lock = Lock::exclusive(&self.vault.lock_path())?;
        let dirs = [self.vault.hash, wanted::other_hash(self.vault.hash)]
            .map(|hash| self.vault.objects_dir(hash).join("pack"));
        dirs.into_iter().flat_map(drafts).filter(is_draft).try_for_each(remove_if_exists)?;
        PrivatePaths::of(self.vault).trim()
    }

    /// Whether the vault's files are links, so that being the last one means the project has let go.
    fn is_on_project_device(&self, chains: &[Chain]) -> bool {
        let device = |path: &std::path::Path| Stamp::of_path(path).ok().map(|stamp| stamp.device);
        self.present(chains).next().is_some_and(|(project, _)| device(&project.root) == device(self.vault.dir()))
    }
}
