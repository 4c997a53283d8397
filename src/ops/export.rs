//! Turns a step into an ordinary commit on a new branch.

use std::{collections::BTreeSet, io::Read};

use gix::{ObjectId, bstr::BString, objs::tree::EntryKind};

use super::{Workspace, history};
use crate::{
    apply::transfer::{Transfer, Trust},
    base::{
        self,
        error::{Context, Result, refuse},
        path, text,
    },
    capture::policy::Patterns,
    project::{
        Locker,
        refs::{self, Target},
        repo::Repo,
    },
    vault::{
        closure::Root,
        diff::Change,
        record::{self, Record, State},
        rev::Rev,
        tree::{Flags, Reason},
    },
};

pub struct Exported {
    /// `None` in a dry run.
    pub commit: Option<ObjectId>,
    /// What the step has and the commit lacks.
    pub left_out: Vec<(BString, Omission)>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Omission {
    Private,
    Ignored,
    Repository,
    Unfiltered,
    NotSaved(Reason),
}

impl Omission {
    pub fn text(self) -> &'static str {
        match self {
            Omission::Private => "private: named like a secret, large, filtered or once ignored",
            Omission::Ignored => "ignored",
            Omission::Repository => "the files of a nested repository",
            Omission::Unfiltered => "its changes, since its filter is not set up",
            Omission::NotSaved(reason) => reason.text(),
        }
    }
}

/// How a step's files differ from the tree that is published for it.
#[derive(Default)]
pub struct Unpublished {
    pub left_out: Vec<(BString, Omission)>,
    /// Private, and published all the same: these have a filter, and are published as the index has them.
    filtered: Vec<Change>,
}

impl Workspace<'_> {
    pub fn export(&self, rev: &Rev, branch: &str, message: Option<&str>) -> Result<Exported> {
        let step = Record { state: rev.state, ..rev.step.clone() };
        let (Some(repo), Some(public)) = (self.project.repo(), step.state.public) else {
            return Err(refuse(format!("step {} is not of a Git repository", step.step))
                .hint("`snapfork restore REV --to DIR` writes its files out")
                .into());
        };
        let name = new_branch(&repo, branch)?;
        let Unpublished { mut left_out, filtered } = self.unpublished(&step.state)?;
        let (secrets, changed) = self.uncommitted(&step.state, public)?;
        left_out.extend(secrets.iter().map(|secret| (secret.path.clone(), Omission::Private)));
        if self.is_dry_run() {
            return Ok(Exported { commit: None, left_out });
        }

        let history = step.state.head.map(Root::Any).into_iter().collect();
        Transfer::new(&self.git_writer(), &repo, self.vault.hash).run(history, Trust::Refs, &self.timeline.worktree)?;
        self.with_publisher(|publisher| publisher.give(&step))?.context("the repository belongs to another user")?;
        let git = repo.open()?;
        let ((mut pipeline, index), mut editor) = (git.filter_pipeline(None)?, git.edit_tree(public)?);
        for secret in &secrets {
            editor.remove(&secret.path)?;
        }
        // A step has raw bytes. A commit has them as `git add` would take them.
        let with_filter: BTreeSet<_> = filtered.iter().map(|change| &change.path).collect();
        for path in changed.iter().map(|change| &change.path).chain(with_filter.clone()).collect::<BTreeSet<_>>() {
            let entry = self.objects.find(step.state.files, path)?;
            let file = entry.and_then(|entry| entry.content().zip(entry.git_kind()));
            let Some((content, kind)) = file.filter(|(_, kind)| *kind != EntryKind::Link) else { continue };
            if secrets.iter().any(|secret| secret.path == *path) {
                continue;
            }
            let (raw, mut clean) = (self.objects.read_content(&content)?, Vec::new());
            pipeline.convert_to_git(raw.as_slice(), path::os(path), &index)?.read_to_end(&mut clean)?;
            if clean != raw {
                editor.upsert(path, kind, git.write_blob(clean)?)?;
            } else if with_filter.contains(path) {
                left_out.push((path.clone(), Omission::Unfiltered));
            }
        }

        let message = message.map_or_else(|| format!("Step {}{}", step.step, note(&step)), str::to_owned);
        let message = format!("{}\n", message.trim_end());
        let bytes = record::commit(editor.write()?.detach(), step.state.head, &author(&git), message.as_bytes());
        let commit = gix::objs::Write::write_buf(&git.objects, gix::objs::Kind::Commit, &bytes)?;
        let locker = Locker::new(&repo, &self.timeline.worktree);
        locker.set_ref(name.as_bytes(), None, Some(&Target::Id(commit)), "snapfork: exported")?;
        Ok(Exported { commit: Some(commit), left_out })
    }

    pub fn unpublished(&self, state: &State) -> Result<Unpublished> {
        let mut found = Unpublished::default();
        let Some(public) = state.public else { return Ok(found) };
        for change in self.objects.diff(public, state.files)? {
            let is_listed = found.left_out.last().is_some_and(|(dir, _)| path::is_within(&change.path, dir));
            let Some(entry) = change.new.filter(|_| !is_listed) else { continue };
            let omission = match entry.reason() {
                Some(reason) => Omission::NotSaved(reason),
                None if entry.is(Flags::REPO) => Omission::Repository,
                None if !entry.is(Flags::PRIVATE) => continue,
                None if change.old.is_some() => {
                    found.filtered.extend(entry.content().map(|_| change));
                    continue;
                }
                None if entry.is(Flags::IGNORED) => Omission::Ignored,
                None => Omission::Private,
            };
            found.left_out.push((change.path, omission));
        }
        Ok(found)
    }

    /// The published files that HEAD did not have as they are: first the new ones that are named
    /// like secrets, which one `git add -A` is enough to publish, and then the rest.
    fn uncommitted(&self, state: &State, public: ObjectId) -> Result<(Vec<Change>, Vec<Change>)> {
        let mut base = self.vault.hash.empty_tree();
        if let Some(head) = state.head {
            base = self.objects.tree_of(&head)?;
        }
        let secrets = Patterns::secrets(&self.settings.capture);
        let files = self.objects.diff(base, public)?.into_iter();
        let files = files.filter(|change| change.new.is_some_and(|new| new.content().is_some()));
        Ok(files.partition(|change| change.old.is_none() && secrets.covers(&change.path, false)))
    }
}

/// The ref for `branch`, if it can be created.
fn new_branch(repo: &Repo, branch: &str) -> Result<String> {
    let (name, shown) = (format!("refs/heads/{branch}"), text::escape(branch));
    if gix::validate::reference::name(name.as_str().into()).is_err() || branch.starts_with('-') || branch == "HEAD" {
        return Err(refuse(format!("`{shown}` cannot name a branch")).into());
    }
    // Git keeps branches as files, so `a` and `a/b` cannot both exist. An unborn branch is taken too.
    let (refs, head) = (repo.shared_refs()?, repo.head()?);
    let collides = |other: &&[u8]| path::is_within(other, name.as_bytes()) || path::is_within(name.as_bytes(), other);
    let mut taken = refs.keys().map(|name| name.as_slice()).chain(head.branch().map(|name| &**name));
    match taken.find(collides) {
        Some(other) => Err(refuse(format!("the branch {} already exists", text::escape(refs::short_name(other))))
            .hint(format!("choose another name than {shown}"))
            .into()),
        None => Ok(name),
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
