//! Merge brings a fork's work to its parent, and sync the parent's to the fork. Both are three-way,
//! from the state that the two last had in common.

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
};

pub use super::common::base_of;
use super::{commits, unsaved};
use crate::{
    apply::{
        git_target::GitTarget,
        merge::Merge,
        plan::{Kept, Plan, Why},
    },
    base::{
        error::{Result, refuse},
        path, text,
    },
    capture::Effort,
    ops::{
        Access, Workspace,
        rewrite::{Rewritten, Wanted},
    },
    project::Project,
    vault::{
        forks::Fork,
        objects::Objects,
        record::{Cause, Kind, Merged, Record},
        tree::{Flags, Reason},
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

impl Request {
    fn covers(&self, path: &[u8]) -> bool {
        self.paths.is_empty() || self.paths.iter().any(|asked| path::is_within(path, asked))
    }
}

pub struct Outcome {
    /// The worktree that was changed.
    pub into: Project,
    pub done: Rewritten,
    pub conflicts: Vec<BString>,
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
    let mut marked = if request.markers { Vec::new() } else { unsettled(&source, fork)? };
    marked.retain(|path| request.covers(path));
    if !marked.is_empty() {
        return Err(refuse(format!("fork {} still has conflict markers in {}", fork.name, text::some_of(marked, 50)))
            .hint("settle them there, or add `--markers` to merge them as they are")
            .into());
    }
    let mut outcome = transfer(Kind::Merge, fork, &source, super::parent_of(here, fork)?, request)?;
    // No comparison of steps shows a change to what all of them leave out.
    for (path, entry) in unsaved::changes(&source)? {
        let reason = entry.reason().expect("it was left out");
        if request.covers(&path) && outcome.done.kept.iter().all(|kept| kept.path != path) {
            let why = if entry.is(Flags::IGNORED) { Why::Ignored } else { Why::NotSavedThen(reason) };
            outcome.done.kept.push(Kept { path, why });
        }
    }
    Ok(outcome)
}

/// The files of the fork's `workspace` that still have the markers that a sync wrote.
pub(super) fn unsettled(workspace: &Workspace, fork: &Fork) -> Result<Vec<BString>> {
    let mut found = Vec::new();
    if workspace.timeline.rows().any(|(_, row)| row.is(Kind::Sync)) {
        let (objects, marker) = (&workspace.objects, format!("<<<<<<< {}", fork.name));
        for change in objects.diff(base_of(workspace, fork)?, super::list::files_of(workspace))? {
            let content = change.new.filter(|new| !new.is(Flags::IGNORED)).and_then(|new| new.content());
            let text = content.map(|content| objects.read_text(&content)).transpose()?.flatten();
            if text.is_some_and(|text| text.lines().any(|line| line == marker.as_bytes())) {
                found.push(change.path);
            }
        }
    }
    Ok(found)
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
    for path in &request.paths {
        if objects.find(theirs.state.files, path)?.is_none() && objects.find(base, path)?.is_none() {
            return Err(refuse(format!("{} is not in fork {name}", text::escape(path))).into());
        }
    }
    let is_whole = request.paths.is_empty() || request.paths.iter().any(|path| path.is_empty());

    let labels = if kind == Kind::Merge { ["parent", name] } else { [name, "parent"] };
    let merge =
        Merge { objects, base, ours, theirs: theirs.state.files, paths: &request.paths, skip_ignored: true, labels };
    let merged = if is_whole { merge.run_following_directories()? } else { merge.run()? };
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
        notes = commits::Bring { workspace, fork, theirs: &their_repos, files: theirs.state.files, base }
            .run(&mut git, request.commit)?;
    }
    let label =
        if kind == Kind::Merge { format!("merge fork {name}") } else { format!("sync fork {name} with its parent") };
    let mut plan = Plan::new(&workspace.project.root, objects.diff(ours, merged.tree)?, merged.kept, Vec::new());
    plan.kept.retain(|kept| kept.why != Why::NotSavedThen(Reason::Regenerable));
    // What was not brought over stays to be merged another time.
    let brought =
        if is_whole { theirs.state.files } else { with_paths(objects, base, &request.paths, theirs.state.files)? };
    let common = with_paths(objects, brought, plan.kept.iter().map(|kept| &kept.path), base)?;
    let cause = Cause {
        merged: Some(Merged { fork: fork.worktree.clone(), base: common }),
        session: request.session.clone(),
        ..Cause::new(kind, label)
    };
    // Even if both made the same changes, the next merge must start from here.
    let insist = objects.diff(base, common)?.iter().any(|change| change.status().is_some());
    Ok((Wanted { repos: Some(git.repos), notes, insist, ..Wanted::new(cause, plan) }, merged.conflicts))
}

/// The tree `files` with each of `paths` as the tree `from` has it.
fn with_paths<'a>(
    objects: &Objects,
    files: ObjectId,
    paths: impl IntoIterator<Item = &'a BString>,
    from: ObjectId,
) -> Result<ObjectId> {
    let edits = paths.into_iter().map(|path| Ok((path.clone(), objects.find(from, path)?)));
    objects.edit(files, &edits.collect::<Result<Vec<_>>>()?)
}
