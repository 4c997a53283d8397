//! Finds the first step that fails a check. The steps are tried in a scratch fork, so the user's
//! own files are never touched.

use std::collections::HashMap;

use super::{interrupt::Interrupt, verify::Check};
use crate::{
    apply::plan::{Plan, Why},
    base::{
        self, durable,
        error::{Result, refuse},
        path,
    },
    capture::Effort,
    fork::{self, commands::Commands, create},
    ops::{Access, Workspace, rewrite::Wanted},
    vault::{
        Lock,
        forks::{Fork, Phase},
        record::{Cause, Kind, Record},
    },
};

/// As for `git bisect run`: this step cannot be tested.
const SKIP: i32 = 125;
/// How many evenly spread steps are tried before giving up on finding one that passes.
const GAP_PROBES: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Passes,
    Fails,
    Untestable,
}

/// What the user hears while the search goes on.
pub enum News<'a> {
    Tried(u64, Verdict),
    Warning(&'a str),
}

pub struct Culprit {
    pub step: Record,
    /// The last step before it that passes.
    pub good: u64,
    /// Steps between the two that could not be tested, and may be at fault instead.
    pub untested: Vec<u64>,
}

/// The positions of the steps to search, oldest first. `good` is a REV that is believed to pass.
pub fn candidates(workspace: &mut Workspace, good: Option<&str>) -> Result<Vec<usize>> {
    let good = good.map(|rev| workspace.resolve(rev)).transpose()?;
    if good.as_ref().is_some_and(|good| good.worktree != workspace.timeline.worktree) {
        return Err(refuse("the good step belongs to another worktree").into());
    }
    workspace.snapshot_pending(Effort::Full)?;
    workspace.publish();
    let rows = workspace.timeline.rows_in(good.map_or(0, |good| good.position)..workspace.timeline.len());
    Ok(rows.filter(|(_, row)| row.is_step()).map(|(at, _)| at).collect())
}

pub fn bisect(workspace: Workspace, steps: &[usize], check: &Check, tell: &dyn Fn(News)) -> Result<Culprit> {
    // Opened while the worktree is locked, so that `steps` are positions in this very timeline.
    let reader = Workspace::open(workspace.project.clone(), Access::Read, workspace.progress)?;
    // Maintenance would thin the steps, and move their objects, under a long search.
    let _maintenance = Lock::try_exclusive(&crate::ops::gc::lock_path(&reader.vault))?;
    let (name, interrupt) = (format!("bisect-{}", &base::random_id()[..6]), Interrupt::watch()?);
    let request = create::Request { name: Some(&name), is_scratch: true, ..Default::default() };
    let scratch = Fork { phase: Phase::Creating, ..create::create(workspace, &request)?.fork };
    // As a fork that is still being made, it is not listed, and is swept away should we be killed.
    let _making = Lock::exclusive(&reader.vault.state_dir(&scratch.worktree).join("making.lock"))?;
    reader.vault.save_fork(&scratch)?;

    let commands = Commands { project: &reader.project, settings: &reader.settings };
    commands.set_up(&scratch).inspect(|trouble| tell(News::Warning(trouble)));
    let trial = Trial { reader: &reader, scratch: &scratch, check, interrupt, tell };
    let found = trial.search(steps);
    commands.tear_down(&scratch).inspect(|trouble| tell(News::Warning(trouble)));
    fork::drop::discard(&reader, &scratch, false)?;
    remove_empty_dir(&reader, &scratch)?;
    found
}

/// Takes away the directory of forks as well, unless another fork is in it or on its way there.
fn remove_empty_dir(reader: &Workspace, scratch: &Fork) -> Result<()> {
    let _reservation = Lock::exclusive(&reader.vault.dir().join("forks.lock"))?;
    if fork::drop::unfinished(reader)?.is_empty() {
        let _ = scratch.path.parent().map(std::fs::remove_dir);
    }
    Ok(())
}

struct Trial<'a> {
    reader: &'a Workspace<'a>,
    scratch: &'a Fork,
    check: &'a Check,
    interrupt: Interrupt,
    tell: &'a dyn Fn(News),
}

impl Trial<'_> {
    fn search(&self, steps: &[usize]) -> Result<Culprit> {
        let timeline = &self.reader.timeline;
        let record = |index: usize| timeline.record(steps[index], &self.reader.objects);
        let green = self.reader.resolve("green").ok().and_then(|green| steps.binary_search(&green.position).ok());
        let (good, bad) = boundary(steps.len(), green, |index| self.test(&record(index)?, index + 1 == steps.len()))?;
        let number = |index: usize| timeline.row(steps[index]).step;
        Ok(Culprit { step: record(bad)?, good: number(good), untested: (good + 1..bad).map(number).collect() })
    }

    /// Makes the scratch fork's files those of `step`, and returns whether it could.
    fn check_out(&self, step: &Record) -> Result<bool> {
        let (project, mut settings) = (fork::project_of(self.reader, self.scratch), self.reader.settings.clone());
        settings.publish = false;
        let mut scratch = Workspace::with_settings(project, settings, Access::Write, self.reader.progress)?;
        let done = scratch.rewrite(|scratch| {
            let changes = scratch.objects.diff(fork::list::files_of(scratch), step.state.files)?;
            let plan = Plan::new(&scratch.project.root, changes, Vec::new(), Vec::new());
            Ok(Wanted::new(Cause::new(Kind::Restore, ""), plan))
        })?;
        if done.kept.iter().any(|kept| matches!(kept.why, Why::Failed(_) | Why::Blocked | Why::DatabaseInUse)) {
            return Ok(false);
        }
        // Python trusts its bytecode for a source of the same size written in the same second.
        for change in done.changes.iter().filter(|change| change.new.is_some() && change.path.ends_with(b".py")) {
            let cache = path::on_disk(&self.scratch.path, &change.path).with_file_name("__pycache__");
            if cache.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                durable::remove_tree(&cache)?;
            }
        }
        Ok(true)
    }

    fn test(&self, step: &Record, is_latest: bool) -> Result<Verdict> {
        let go_on = |status| match self.interrupt.has_come(status) {
            true => Err(refuse("the bisection was interrupted")),
            false => Ok(()),
        };
        let mut verdict = Verdict::Untestable;
        if self.check_out(step)? {
            go_on(None)?;
            match self.check.run(&self.scratch.path, Some((self.scratch, &self.reader.project.root))) {
                Ok(failure) => {
                    let status = failure.map(|(_, status)| status);
                    go_on(status)?;
                    verdict = match status {
                        None => Verdict::Passes,
                        Some(status) if status.code() == Some(SKIP) => Verdict::Untestable,
                        Some(_) => Verdict::Fails,
                    };
                }
                Err(error) if is_latest => return Err(error),
                // The script may not have been written yet at that step.
                Err(_) => {}
            }
        }
        (self.tell)(News::Tried(step.step, verdict));
        Ok(verdict)
    }
}

/// Among `len` steps, one that passes and a later one that fails, with only untestable ones between.
/// `likely_good` is tried before the others.
fn boundary(
    len: usize,
    likely_good: Option<usize>,
    mut test: impl FnMut(usize) -> Result<Verdict>,
) -> Result<(usize, usize)> {
    let mut known = HashMap::new();
    let mut verdict = |index| match known.get(&index) {
        Some(verdict) => Ok(*verdict),
        None => test(index).inspect(|verdict| _ = known.insert(index, *verdict)),
    };
    let latest = len - 1;
    match verdict(latest)? {
        Verdict::Fails => {}
        Verdict::Passes => {
            return Err(refuse("the check passes on the latest step, so there is nothing to find").into());
        }
        Verdict::Untestable => return Err(refuse("the latest step cannot be tested").into()),
    }

    // The oldest step may fail only because the test is newer. The steps that pass then lie somewhere
    // in between, so the search works back from the present in growing strides, and then fills the gaps.
    let strides = (0..usize::BITS).map_while(|power| latest.checked_sub(1 << power));
    let spread = (1..GAP_PROBES).rev().map(|part| latest * part / GAP_PROBES);
    let mut good = None;
    for index in likely_good.into_iter().chain([0]).chain(strides).chain(spread) {
        if verdict(index)? == Verdict::Passes {
            good = Some(index);
            break;
        }
    }
    let mut good = good.ok_or_else(|| {
        refuse("the check fails on every step that was tried, the oldest too")
            .hint("`--good REV` names one that passes")
    })?;

    let (mut bad, mut open) = (latest, Vec::from_iter(good + 1..latest));
    while !open.is_empty() {
        let middle = open.remove(open.len() / 2);
        match verdict(middle)? {
            Verdict::Passes => good = middle,
            Verdict::Fails => bad = middle,
            Verdict::Untestable => {}
        }
        open.retain(|index| (good..bad).contains(index));
    }
    Ok((good, bad))
}
