//! Turns a step into an ordinary commit on a new branch.

use std::io::Read;

use gix::{ObjectId, bstr::BString};

use super::{Workspace, history};
use crate::{
    base::{
        self,
        error::{Context, Result, refuse},
        path, text,
    },
    project::{
        Locker,
        refs::{self, Target},
    },
    vault::{
        diff::Change,
        record::{self, Record},
        rev::Rev,
        tree::Flags,
    },
};

pub struct Exported {
    /// `None` in a dry run.
    pub commit: Option<ObjectId>,
    /// What the step has and the commit lacks, and why.
    pub left_out: Vec<(BString, &'static str)>,
}

impl Workspace<'_> {
    pub fn export(&self, rev: &Rev, branch: &str, message: Option<&str>) -> Result<Exported> {
        let (step, name) = (Record { state: rev.state, ..rev.step.clone() }, format!("refs/heads/{branch}"));
        let (Some(repo), Some(public)) = (self.project.repo(), step.state.public) else {
            return Err(refuse(format!("step {} is not of a Git repository", step.step))
                .hint("`snapfork restore REV --to DIR` writes its files out")
                .into());
        };
        if gix::validate::reference::name(name.as_str().into()).is_err() || branch.starts_with('-') || branch == "HEAD"
        {
            return Err(refuse(format!("`{}` cannot name a branch", text::escape(branch))).into());
        }
        if repo.find_ref(&name)?.is_some() {
            return Err(refuse(format!("the branch {} already exists", text::escape(branch)))
                .hint("choose another name")
                .into());
        }

        // What is private and published all the same has a filter, and is published as the index has it.
        let (mut left_out, mut filtered) = (Vec::<(BString, _)>::new(), Vec::new());
        for change in self.objects.diff(public, step.state.files)? {
            let Some(entry) =
                change.new.filter(|_| left_out.last().is_none_or(|(dir, _)| !path::is_within(&change.path, dir)))
            else {
                continue;
            };
            let why = match entry.reason() {
                Some(reason) => reason.text(),
                None if entry.is(Flags::REPO) => "the files of a nested repository",
                None if !entry.is(Flags::PRIVATE) => continue,
                None if change.old.is_some() => {
                    filtered.extend(entry.content().map(|_| change));
                    continue;
                }
                None if entry.is(Flags::IGNORED) => "ignored",
                None => "private: large, named like a secret, or once ignored",
            };
            left_out.push((change.path, why));
        }
        if self.is_dry_run() {
            return Ok(Exported { commit: None, left_out });
        }

        let head_roots = step.state.head.map(crate::vault::closure::Root::Any).into_iter().collect();
        crate::apply::transfer::Transfer::new(&self.git_writer(), &repo, self.vault.hash).run(
            head_roots,
            false,
            &self.timeline.worktree,
        )?;
        self.with_publisher(|publisher| publisher.give(&step))?.context("the repository belongs to another user")?;
        let git = repo.open()?;
        let base = step
            .state
            .head
            .map_or(Ok(self.vault.hash.empty_tree()), |head| git.find_commit(head)?.tree_id().map(|id| id.detach()))?;
        let changed = self
            .objects
            .diff(base, public)?
            .into_iter()
            .filter(|change| change.new.is_some_and(|new| new.content().is_some()));
        let changed = changed
            .map(|change| Ok(Change { new: self.objects.find(step.state.files, &change.path)?, ..change }))
            .collect::<Result<Vec<_>>>()?;

        // A step has raw bytes. A commit has them as `git add` would take them.
        let ((mut pipeline, index), mut editor) = (git.filter_pipeline(None)?, git.edit_tree(public)?);
        for (change, entry) in changed.iter().chain(&filtered).filter_map(|change| Some((change, change.new?))) {
            let Some((content, kind)) =
                entry.content().zip(entry.git_kind()).filter(|(_, kind)| *kind != gix::objs::tree::EntryKind::Link)
            else {
                continue;
            };
            let (raw, mut clean) = (self.objects.read_content(&content)?, Vec::new());
            pipeline.convert_to_git(raw.as_slice(), path::os(&change.path), &index)?.read_to_end(&mut clean)?;
            if clean != raw {
                editor.upsert(&change.path, kind, git.write_blob(clean)?)?;
            } else if entry.is(Flags::PRIVATE) && filtered.contains(change) {
                left_out.push((change.path.clone(), "its changes, since its filter is not set up"));
            }
        }
        let message = message.map_or_else(|| format!("Step {}", step.step) + &note(&step), str::to_owned);
        let bytes = record::commit(
            editor.write()?.detach(),
            step.state.head,
            &author(&git),
            format!("{}\n", message.trim_end()).as_bytes(),
        );
        let commit = gix::objs::Write::write_buf(&git.objects, gix::objs::Kind::Commit, &bytes)?;
        Locker::new(&repo, &self.timeline.worktree).set_ref(
            name.as_bytes(),
            None,
            Some(&Target::Id(commit)),
            "snapfork: exported",
        )?;
        Ok(Exported { commit: Some(commit), left_out })
    }
}

/// Only the user's own note: prompts and command lines never enter the project's repository.
fn note(step: &Record) -> String {
    let is_note = step.cause.kind == record::Kind::Snap && !step.cause.label.is_empty();
    if is_note { format!(": {}", history::describe(step)) } else { String::new() }
}

/// The user, if Git knows who that is, for a commit that they asked for.
pub fn author(repo: &gix::Repository) -> String {
    let user = repo.committer().and_then(Result::ok).map(|who| format!("{} <{}> {}", who.name, who.email, who.time));
    user.unwrap_or_else(|| refs::signature(base::now()))
}
