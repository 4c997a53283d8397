//! Merge brings a fork's work to its parent, and sync the parent's to the fork. Both are three-way,
//! from the state that the two last had in common.

use gix::{ObjectId, bstr::BString};

use super::commits;
use crate::{
    apply::{git_target::GitTarget, merge::Merge, plan::Plan},
    base::{
        error::{Result, refuse},
        text,
    },
    capture::Effort,
    ops::{
        Access, Workspace,
        rewrite::{Rewritten, Wanted},
        undo::in_effect,
    },
    project::Project,
    vault::{
        forks::Fork,
        record::{Cause, Kind, Merged, Record},
        timeline::Timeline,
    },
};

#[derive(Default)]
pub struct Request {
    /// Only the changes to these, if there are any.
    pub paths: Vec<BString>,
    /// Bring the fork's commits too.
    pub commit: bool,
    /// Write conflicts into the files in place of refusing.
    pub markers: bool,
    pub session: Option<String>,
}

pub struct Outcome {
    /// The worktree that was changed.
    pub into: Project,
    pub done: Rewritten,
    pub conflicts: Vec<BString>,
}

/// The files that the fork and its parent last had in common. A merge that was undone does not count.
pub fn base_of(workspace: &Workspace, fork: &Fork) -> Result<ObjectId> {
    let mut newest = (0, fork.base);
    let parent = super::parent_of(workspace, fork)?.identity.worktree;
    for worktree in [&parent, &fork.worktree] {
        let timeline = Timeline::open(&workspace.vault, worktree, &workspace.objects)?;
        for step in in_effect(&timeline, &workspace.objects, |row| row.is(Kind::Merge) || row.is(Kind::Sync)) {
            let (_, step) = step?;
            if step.step < newest.0.max(fork.step) {
                break;
            }
            if let Some(merged) =
                step.cause.merged.filter(|merged| merged.fork == fork.worktree && step.cause.outcome.is_none())
            {
                newest = (step.step, merged.base);
            }
        }
    }
    Ok(newest.1)
}

/// The worktree as it is now, saved unless this is a dry run.
fn snapshot<'p>(project: Project, like: &Workspace<'p>, access: Access) -> Result<Workspace<'p>> {
    let mut workspace = Workspace::open(project, access, like.progress)?;
    workspace.snapshot_pending(Effort::Full)?;
    workspace.publish();
    // Or a merge and a sync at the same time would each wait for the other.
    workspace.release_worktree();
    Ok(workspace)
}

/// `here` is any worktree of the project, opened for reading.
pub fn merge(here: &Workspace, fork: &Fork, request: &Request, access: Access) -> Result<Outcome> {
    let source = snapshot(super::project_of(here, fork), here, access)?;
    transfer(Kind::Merge, fork, &source, super::parent_of(here, fork)?, request)
}

pub fn sync(here: &Workspace, fork: &Fork, request: &Request, access: Access) -> Result<Outcome> {
    let source = snapshot(super::parent_of(here, fork)?, here, access)?;
    transfer(Kind::Sync, fork, &source, super::project_of(here, fork), request)
}

fn transfer(kind: Kind, fork: &Fork, source: &Workspace, into: Project, request: &Request) -> Result<Outcome> {
    let theirs = source.head.as_ref().expect("a snapshot was just taken");
    let mut workspace = Workspace::open(into.clone(), source.access(), source.progress)?;
    workspace.objects.borrow_from(&source.objects)?;
    let mut conflicts = Vec::new();
    let mut done = workspace.rewrite(|workspace| {
        let (wanted, found) = decide(kind, fork, workspace, theirs, request)?;
        conflicts = found;
        Ok(wanted)
    })?;
    done.notes.append(&mut workspace.warnings);
    Ok(Outcome { into, done, conflicts })
}

fn decide(
    kind: Kind,
    fork: &Fork,
    workspace: &Workspace,
    theirs: &Record,
    request: &Request,
) -> Result<(Wanted, Vec<BString>)> {
    let (objects, name) = (&workspace.objects, &fork.name);
    let (base, ours) =
        (base_of(workspace, fork)?, workspace.head.as_ref().expect("a snapshot was just taken").state.files);
    let mut common = Vec::new();
    for path in &request.paths {
        let found = objects.find(theirs.state.files, path)?;
        if found.is_none() && objects.find(base, path)?.is_none() {
            return Err(refuse(format!("{} is not in fork {name}", text::escape(path))).into());
        }
        common.push((path.clone(), found));
    }
    let is_whole = common.iter().all(|(path, _)| path.is_empty()) || common.iter().any(|(path, _)| path.is_empty());
    let common = if is_whole { theirs.state.files } else { objects.edit(base, &common)? };

    let labels = if kind == Kind::Merge { ["parent", name] } else { [name, "parent"] };
    let merged =
        Merge { objects, base, ours, theirs: theirs.state.files, paths: &request.paths, skip_ignored: true, labels }
            .run()?;
    if !merged.conflicts.is_empty() && !request.markers {
        let (verb, word) = (kind.name(), text::word(name));
        let mut refusal =
            refuse(format!("fork {name} and its parent both changed {}", text::some_of(&merged.conflicts, 50)))
                .hint(format!("`snapfork {verb} {word} --markers` writes the conflicts into the files"));
        if kind == Kind::Merge {
            refusal =
                refusal.hint(format!("`snapfork sync {word} --markers` writes them in the fork, to settle them there"));
        }
        return Err(refusal.into());
    }

    let (mut git, their_repos) = (GitTarget::new(objects, &workspace.repos()?), objects.repos(&theirs.state)?);
    let mut notes = Vec::new();
    if kind == Kind::Merge && is_whole {
        notes = commits::Bring { workspace, fork, theirs: &their_repos, base }.run(&mut git, request.commit)?;
    }
    let label =
        if kind == Kind::Merge { format!("merge fork {name}") } else { format!("sync fork {name} with its parent") };
    let cause = Cause {
        merged: Some(Merged { fork: fork.worktree.clone(), base: common }),
        session: request.session.clone(),
        ..Cause::new(kind, label)
    };
    let plan = Plan::new(&workspace.project.root, objects.diff(ours, merged.tree)?, merged.kept, Vec::new());
    // Even if both made the same changes, the next merge must start from here.
    let insist = objects.diff(base, common)?.iter().any(|change| change.status().is_some());
    Ok((Wanted { repos: Some(git.repos), notes, insist, ..Wanted::new(cause, plan) }, merged.conflicts))
}
