//! Thins a vault's timelines and deletes what no kept step needs.
//!
//! The slow parts take no lock. Each change is then made under the vault's exclusive lock, held for
//! a moment, after catching up with the steps taken meanwhile. Nothing is deleted until all that is
//! wanted has been read, so a state that cannot be read stops everything.

use std::{collections::BTreeMap, fs, path::PathBuf};

use gix::{ObjectId, bstr::BString, hashtable::HashSet};

use crate::{
    base::{
        self, durable,
        error::{IoContext, Result, list_if_exists, read_if_exists, remove_if_exists},
        path, work,
    },
    project::{Project, repo::Repo, settings::Retention},
    vault::{
        Lock, MAINTENANCE_INTERVAL, Vault,
        budget::Budget,
        closure::{Reached, Root},
        forks::Phase,
        objects::Objects,
        record::Record,
        retention::{Keep, Policy},
        stock::{Shared, Stock},
        sweep::{self, Doomed},
        timeline::Timeline,
        usage::Usage,
        wanted::{self, Wanted},
    },
};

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
    retention: &'a Retention,
    pub projects: Vec<Project>,
    pub(super) objects: Objects,
}

pub(super) struct Chain {
    pub timeline: Timeline,
    pub records: Vec<Record>,
}

/// Which steps stay.
struct Choice {
    keep: BTreeMap<u64, Keep>,
    /// The bytes of objects that they need.
    cost: u64,
    over_budget: bool,
}

/// The objects found to be needed so far.
struct Marks<'a> {
    wanted: Wanted<'a>,
    /// The records whose needs are among them.
    records: HashSet<ObjectId>,
    reached: Vec<Reached>,
}

pub fn lock_path(vault: &Vault) -> PathBuf {
    vault.dir().join("maintenance.lock")
}

fn copied(stocks: &[Stock; 2]) -> u64 {
    stocks.iter().map(|stock| stock.shared.copied).sum()
}

/// Names the repositories, unless there are none or one lacks by design some of what its objects lead to.
fn self_contained(repos: &[(Repo, BString)]) -> Option<Vec<u8>> {
    let is_partial = |(repo, _): &(Repo, _)| {
        repo.common_dir.join("shallow").exists()
            || list_if_exists(repo.objects_dir().join("pack"))
                .is_ok_and(|files| files.iter().any(|file| file.path().extension() == Some("promisor".as_ref())))
    };
    let dirs = repos.iter().map(|(repo, _)| path::bytes(&repo.common_dir));
    (!repos.is_empty() && !repos.iter().any(is_partial)).then(|| gix::bstr::join("\0", dirs))
}

impl<'a> Collector<'a> {
    pub fn new(project: &Project, vault: &'a Vault, retention: &'a Retention, dry_run: bool) -> Result<Self> {
        let projects = project.worktrees()?;
        let objects =
            if dry_run { Objects::for_reading(vault, Vec::new()) } else { Objects::for_writing(vault, "maintenance") };
        Ok(Collector { vault, retention, projects, objects })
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
    pub(super) fn repos(&self, chains: &[Chain]) -> Result<Vec<(Repo, BString)>> {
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
        let (before, budget) = (Usage::of(self.vault)?, Budget::of(self.retention));
        if self.objects.is_preview() {
            return self.pass(&before, budget.kept(&before)).map(|(collected, _)| collected);
        }
        // What new steps cost is known only once they are packed, so at first none goes to make room.
        let (mut collected, usage) = self.pass(&before, budget.0)?;
        if collected.after > budget.kept(&usage) && !collected.over_budget {
            let (again, _) = self.pass(&usage, budget.kept(&usage))?;
            let mut thinned = [collected.thinned, again.thinned].concat();
            thinned.sort_unstable();
            collected = Collected { thinned, before: collected.before, ..again };
        }
        self.vault.note_settled_size(collected.after)?;
        let flag = self.vault.over_budget_flag();
        if collected.over_budget {
            fs::write(&flag, "").cannot("write", flag)?
        } else {
            remove_if_exists(flag)?
        }
        Ok(collected)
    }

    /// Thins by age, and then until the vault holds no more than `limit`. Also returns what it then holds.
    fn pass(&self, before: &Usage, limit: u64) -> Result<(Collected, Usage)> {
        let mut chains = self.chains()?;
        let repos = self.repos(&chains)?;
        let (shared, mut stocks) = self.take_stock(&repos, before)?;
        let is_shared = |id: &ObjectId| shared.iter().any(|shared| shared.has(id));
        let mut marks = self.marks(&is_shared);
        let fixed = before.caches + before.spare + before.trash + copied(&stocks);
        let Choice { keep, cost, over_budget } = self.choose(&chains, &stocks, &mut marks, fixed, limit)?;
        let steps = chains.iter().flat_map(|chain| &chain.records).filter(|record| record.is_step());
        let mut thinned: Vec<_> = steps.map(|record| record.step).filter(|step| !keep.contains_key(step)).collect();
        thinned.sort_unstable();

        let after = if self.objects.is_preview() {
            let freed = stocks.iter().map(Stock::bytes).sum::<u64>().saturating_sub(cost);
            Usage { steps: (before.steps + before.history).saturating_sub(freed), history: 0, ..*before }
        } else {
            self.ensure_open(&stocks, &marks)?;
            chains.iter_mut().try_for_each(|chain| self.thin(chain, &keep))?;
            stocks[0].add_new_steps()?;
            self.sweep(&repos, stocks, marks, &HashSet::default())?;
            self.tidy(&chains)?;
            Usage::of(self.vault)?
        };
        Ok((Collected { thinned, kept: keep.len(), before: before.total(), after: after.total(), over_budget }, after))
    }

    /// Links all of the project's objects. Returns what was shared before that, and the stock after.
    ///
    /// A step does not link what the vault has, so only after linking is all that a shared object
    /// leads to sure to be shared too. A walk may therefore stop only at the former.
    fn take_stock(&self, repos: &[(Repo, BString)], usage: &Usage) -> Result<([Shared; 2], [Stock; 2])> {
        let theirs: Vec<_> = repos.iter().flat_map(|(repo, _)| repo.object_dirs()).collect();
        let stock = |hash| Stock::take(self.vault.objects_dir(hash), hash, &theirs);
        let stocks =
            || Ok::<_, base::error::Error>([stock(self.vault.hash)?, stock(wanted::other_hash(self.vault.hash))?]);
        let earlier = stocks()?;
        if !self.objects.is_preview() {
            // Where links are impossible, copies take half of the free room, and half of the budget in all.
            let budget = Budget::of(self.retention).0;
            let mut room =
                (budget.saturating_sub(usage.total()) / 2).min((budget / 2).saturating_sub(copied(&earlier)));
            for (repo, path) in repos {
                let _lock = Lock::shared(&self.vault.lock_path())?;
                room = self.vault.link_all(repo, path, room)?;
            }
            self.vault.schedule_maintenance(base::now() + MAINTENANCE_INTERVAL);
            self.objects.odb.refresh();
        }
        Ok((earlier.map(|stock| stock.shared), stocks()?))
    }

    fn ensure_open(&self, [ours, other]: &[Stock; 2], marks: &Marks) -> Result<()> {
        ours.ensure_open_in(&self.objects.odb).and_then(|()| other.ensure_open_in(&marks.wanted.other))
    }

    fn marks<'m>(&'m self, stop: &'m (dyn Fn(&ObjectId) -> bool + Sync)) -> Marks<'m> {
        Marks { wanted: Wanted::new(self.vault, &self.objects, stop), records: HashSet::default(), reached: Vec::new() }
    }

    /// Keeps the pins, and of the other steps that are young enough, the newest that fit in `limit`
    /// beside `fixed` bytes, or in the room that they always have. It leaves in `marks` nothing that they do not need.
    fn choose<'m>(
        &'m self,
        chains: &[Chain],
        stocks: &[Stock; 2],
        marks: &mut Marks<'m>,
        fixed: u64,
        limit: u64,
    ) -> Result<Choice> {
        let (names, forks) = (self.vault.names()?, self.vault.forks()?);
        let has_vanished = self.present(chains).next().is_none();
        let policy = Policy { retention: self.retention, names: &names, forks: &forks, now: base::now(), has_vanished };
        let mut keep: BTreeMap<_, _> =
            chains.iter().flat_map(|chain| policy.select(&chain.timeline.worktree, &chain.records)).collect();

        let mut records: Vec<_> = chains
            .iter()
            .flat_map(|chain| chain.records.iter().zip(chain.timeline.rows()))
            .filter_map(|(record, (_, row))| Some((*keep.get(&record.step)?, record, row.commit())))
            .collect();
        records.sort_by_key(|(keep, record, _)| std::cmp::Reverse((*keep, record.step)));
        let cost_of = |id: &ObjectId| stocks.iter().filter_map(|stock| stock.cost(id)).sum::<u64>();
        let (budget, mut cost, mut pinned) = (Budget::of(self.retention), 0, fixed);
        for step in records.chunk_by(|(_, a, _), (_, b, _)| a.step == b.step) {
            let (need, number, start) = (step[0].0, step[0].1.step, marks.reached.len());
            for (_, record, _) in step {
                marks.reached.extend(marks.wanted.add(record)?);
            }
            let added: u64 = marks.reached[start..].iter().map(|(id, _)| cost_of(id)).sum();
            if need == Keep::Wanted
                && added > 0
                && fixed + cost + added > limit.max(pinned + budget.room_beside(pinned))
            {
                keep.retain(|step, need| *need == Keep::Pinned || *step > number);
                *marks = self.marks(marks.wanted.is_shared);
                break;
            }
            cost += added + step.iter().map(|(.., commit)| cost_of(commit)).sum::<u64>();
            pinned = if need == Keep::Pinned { fixed + cost } else { pinned };
        }
        Ok(Choice { keep, cost, over_budget: pinned > budget.0 })
    }

    /// Runs `work` with every writer kept out. A hook may be waiting, so it is not put off.
    pub(super) fn without_writers<T: Send>(&self, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
        work::urgently(|| Lock::exclusive(&self.vault.lock_path()).and_then(|_lock| work()))
    }

    /// Rewrites the chain without the steps that are not in `keep`.
    fn thin(&self, Chain { timeline, records }: &mut Chain, keep: &BTreeMap<u64, Keep>) -> Result<()> {
        let is_kept = |record: &Record| keep.contains_key(&record.step);
        let Some(first) = records.iter().position(|record| !is_kept(record)) else { return Ok(()) };
        timeline.truncate(first);
        records[first..]
            .iter()
            .filter(|record| is_kept(record))
            .try_for_each(|record| timeline.push(record, &self.objects))?;
        self.objects.install(self.objects.seal()?)?;

        self.without_writers(|| {
            let now = Timeline::open(self.vault, &timeline.worktree, &self.objects)?;
            // A step named or forked meanwhile is pinned, and this plan is then out of date.
            let forks = self.vault.forks()?.into_iter().filter(|fork| fork.phase != Phase::Dropped);
            let pins: Vec<_> = self.vault.names()?.into_values().chain(forks.map(|fork| fork.step)).collect();
            if now.len() < records.len() || records.iter().any(|record| !is_kept(record) && pins.contains(&record.step))
            {
                return Ok(());
            }
            let news = now.rows_in(records.len()..now.len()).map(|(at, _)| now.record(at, &self.objects));
            let news = news.collect::<Result<Vec<_>>>()?;
            news.iter().try_for_each(|record| timeline.push(record, &self.objects))?;
            timeline.commit(&self.objects)?;
            records.retain(is_kept);
            records.extend(news);
            if timeline.is_empty() { durable::remove_tree(&self.vault.state_dir(&timeline.worktree)) } else { Ok(()) }
        })
    }

    /// Marks what the timelines and forks need, and returns where in `marks` the news begin.
    fn mark(&self, Marks { wanted, records, reached }: &mut Marks) -> Result<usize> {
        let start = reached.len();
        self.objects.odb.refresh();
        wanted.other.refresh();
        for worktree in self.vault.worktrees()? {
            let timeline = Timeline::open(self.vault, &worktree, &self.objects)?;
            for (at, row) in timeline.rows().rev().take_while(|(_, row)| records.insert(row.commit())) {
                reached.push((row.commit(), 0));
                reached.extend(wanted.add(&timeline.record(at, &self.objects)?)?);
            }
        }
        if let Some(record) = self.vault.spare().and_then(|spare| spare.record) {
            reached.extend(wanted.add(&record)?);
        }
        reached.extend(wanted.add_ours(self.vault.forks()?.into_iter().map(|fork| Root::Any(fork.base)))?);
        Ok(start)
    }

    /// Leaves no copy of the `purged` objects and no link to one. Returns those that are still needed.
    pub(super) fn erase(&self, repos: &[(Repo, BString)], purged: &HashSet<ObjectId>) -> Result<HashSet<ObjectId>> {
        let (shared, stocks) = self.take_stock(repos, &Usage::of(self.vault)?)?;
        self.sweep(repos, stocks, self.marks(&|id| shared.iter().any(|shared| shared.has(id))), purged)
    }

    /// Deletes the objects that nothing needs.
    fn sweep<'m>(
        &'m self,
        repos: &[(Repo, BString)],
        mut stocks: [Stock; 2],
        mut marks: Marks<'m>,
        purged: &HashSet<ObjectId>,
    ) -> Result<HashSet<ObjectId>> {
        // The walk stops at shared objects, which spares reading the project's whole history. That is
        // right only if they lead to nothing that the vault alone has. A full walk proves that, and the
        // proof lasts until the project lets go of a file.
        let (proof, of) = (self.vault.dir().join("self-contained"), self_contained(repos));
        let is_proven = of.is_some() && read_if_exists(&proof)? == of && !stocks.iter().any(Stock::has_cast_offs);
        let is_exact = self.vault.purging_flag().exists();
        if !is_proven || is_exact || self.vault.unlinked_bytes() > 0 {
            let is_shared = |id: &ObjectId| stocks.iter().any(|stock| stock.shared.has(id));
            let mut quick = self.marks(&is_shared);
            marks = self.marks(&|_| false);
            self.mark(&mut quick).and_then(|_| self.mark(&mut marks))?;
            let own = |marks: &Marks| {
                let ids = marks.reached.iter().map(|(id, _)| *id);
                ids.filter(|id| stocks.iter().any(|stock| stock.cost(id).is_some())).collect::<HashSet<_>>()
            };
            let holds = own(&marks).is_subset(&own(&quick));
            durable::replace(&proof, &of.filter(|_| holds).unwrap_or_default())?;
        } else {
            self.mark(&mut marks)?;
        }
        self.ensure_open(&stocks, &marks)?;
        let still_needed: HashSet<_> =
            marks.reached.iter().map(|(id, _)| *id).filter(|id| purged.contains(id)).collect();
        purged.difference(&still_needed).for_each(|id| stocks[0].disown(*id));

        for stock in stocks {
            let doomed = Doomed::among(stock, &marks.reached, Budget::of(self.retention).slice(), is_exact);
            self.delete(doomed, &mut marks)?;
        }
        remove_if_exists(self.vault.purging_flag()).map(|()| still_needed)
    }

    fn delete(&self, mut doomed: Doomed, marks: &mut Marks) -> Result<()> {
        // The slice at hand has been rescued for the marks before this one.
        let mut rescued = 0;
        while !doomed.is_empty() {
            doomed.rescue(self.vault, &marks.reached[rescued..])?;
            let leftovers = self.without_writers(|| {
                rescued = self.mark(marks)?;
                if doomed.endangers(&marks.reached[rescued..]) {
                    return Ok(Vec::new());
                }
                let (batch, is_last) = doomed.next_batch();
                rescued = if is_last { 0 } else { marks.reached.len() };
                batch.iter().map(|file| sweep::retire(file)).collect()
            })?;
            self.objects.odb.refresh();
            leftovers.into_iter().flatten().try_for_each(remove_if_exists)?;
        }
        Ok(())
    }
}
