//! Finds the first step that fails a check. The steps are tried in a scratch fork, so the user's
//! own files are never touched.

use std::os::unix::process::ExitStatusExt;

use super::verify::Check;
use crate::{
    apply::plan::Plan,
    base::{
        self,
        error::{Result, refuse},
    },
    capture::Effort,
    fork::{self, commands::Commands, create},
    ops::{Access, Workspace, rewrite::Wanted},
    vault::{
        forks::Fork,
        record::{Cause, Kind, Record},
    },
};

/// As for `git bisect run`: this step cannot be tested.
const SKIP: i32 = 125;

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

/// `report` hears of each step tried, and whether it passed.
pub fn bisect(
    workspace: Workspace,
    steps: &[usize],
    check: &Check,
    report: impl Fn(&Record, Option<bool>),
) -> Result<Culprit> {
    let (project, progress) = (workspace.project.clone(), workspace.progress);
    let name = format!("bisect-{}", &base::random_id()[..6]);
    let scratch =
        create::create(workspace, &create::Request { name: Some(&name), is_scratch: true, ..Default::default() })?.fork;
    let reader = Workspace::open(project, Access::Read, progress)?;
    let commands = Commands { project: &reader.project, settings: &reader.settings };
    commands.set_up(&scratch);
    let found = Search { reader: &reader, scratch: &scratch, check, report: &report }.run(steps.to_vec());
    commands.tear_down(&scratch);
    fork::drop::discard(&reader, &scratch, false)?;
    found
}

struct Search<'a> {
    reader: &'a Workspace<'a>,
    scratch: &'a Fork,
    check: &'a Check,
    report: &'a dyn Fn(&Record, Option<bool>),
}

impl Search<'_> {
    fn record(&self, at: usize) -> Result<Record> {
        self.reader.timeline.record(at, &self.reader.objects)
    }

    /// Whether the step at `at` passes, if it can be tested.
    fn test(&self, at: usize) -> Result<Option<bool>> {
        let step = self.record(at)?;
        let mut settings = self.reader.settings.clone();
        settings.publish = false;
        Workspace::with_settings(
            fork::project_of(self.reader, self.scratch),
            settings,
            Access::Write,
            self.reader.progress,
        )?
        .rewrite(|scratch| {
            let changes = scratch.objects.diff(fork::list::files_of(scratch), step.state.files)?;
            Ok(Wanted::new(
                Cause::new(Kind::Restore, ""),
                Plan::new(&scratch.project.root, changes, Vec::new(), Vec::new()),
            ))
        })?;
        let enter = |command: &mut std::process::Command| {
            _ = fork::commands::enter(command, self.scratch, &self.reader.project.root)
        };
        let verdict = match self.check.run(&self.scratch.path, enter) {
            Ok(None) => Some(true),
            Ok(Some((_, status))) if matches!(status.signal(), Some(libc::SIGINT | libc::SIGTERM | libc::SIGHUP)) => {
                return Err(refuse("the bisection was interrupted").into());
            }
            Ok(Some((_, status))) => (status.code() != Some(SKIP)).then_some(false),
            // The script may not have been written yet at that step.
            Err(_) if self.reader.timeline.row(at).step < self.reader.timeline.last_number() => None,
            Err(error) => return Err(error),
        };
        (self.report)(&step, verdict);
        Ok(verdict)
    }

    fn run(&self, mut steps: Vec<usize>) -> Result<Culprit> {
        let mut bad = steps.len() - 1;
        match self.test(steps[bad])? {
            Some(false) => {}
            Some(true) => return Err(refuse("the check passes on the latest step, so there is nothing to find").into()),
            None => return Err(refuse("the latest step cannot be tested").into()),
        }
        // The last green step is the likeliest to pass. The oldest may fail only because the test is
        // newer, so after it the search works back from the present in growing strides.
        let green = self.reader.resolve("green").ok().and_then(|green| steps.binary_search(&green.position).ok());
        let strides =
            std::iter::successors(Some(1), |stride| Some(stride * 2)).map_while(|stride| bad.checked_sub(stride));
        let (mut tried, mut good) = (std::collections::HashSet::new(), None);
        for at in green.into_iter().chain([0]).chain(strides.collect::<Vec<_>>()).filter(|at| *at < steps.len() - 1) {
            if tried.insert(at) && self.test(steps[at])? == Some(true) {
                good = Some(at);
                break;
            }
        }
        let mut good = good.ok_or_else(|| {
            refuse("the check fails on every step that was tried, the oldest too")
                .hint("`--good REV` names one that passes")
        })?;

        let mut untested = Vec::new();
        while bad - good > 1 {
            let middle = usize::midpoint(good, bad);
            match self.test(steps[middle])? {
                Some(true) => good = middle,
                Some(false) => bad = middle,
                None => {
                    untested.push(steps.remove(middle));
                    bad -= 1;
                }
            }
        }
        let number = |at: usize| self.reader.timeline.row(at).step;
        let untested = untested.into_iter().filter(|at| (steps[good]..steps[bad]).contains(at)).map(number).collect();
        Ok(Culprit { step: self.record(steps[bad])?, good: number(steps[good]), untested })
    }
}
