//! Restore: make the files as they were at a step.

use std::{
    collections::{BTreeMap, BTreeSet, HashSet},
    ops::ControlFlow,
    path::Path,
};

use gix::bstr::{BString, ByteSlice};

use super::{
    Workspace,
    rewrite::{Rewritten, Wanted},
};
use crate::{
    apply::{git_target::GitTarget, plan::Plan, restore::Restore, write::Writer},
    base::{
        durable,
        error::{IoContext, Result, list_if_exists, refuse},
        path, text,
    },
    vault::{
        diff::Change,
        odb::Odb,
        record::{Cause, Kind},
        repo_state::{self, RepoState},
        rev::Rev,
        tree::{Entry, Reason},
    },
};

/// How many later steps are searched for changes of others that a restore removes.
const MAX_SEARCHED: usize = 300;

#[derive(Default)]
pub struct Request {
    /// Only these, if there are any.
    pub paths: Vec<BString>,
    pub git: bool,
    pub ignored: bool,
    /// The session that asks.
    pub session: Option<String>,
}

impl Workspace<'_> {
    pub fn restore(&mut self, rev: &Rev, request: &Request) -> Result<Rewritten> {
        self.rewrite(|workspace| workspace.plan_restore(rev, request))
    }

    fn plan_restore(&self, rev: &Rev, request: &Request) -> Result<Wanted> {
        let (objects, now) = (&self.objects, self.head.as_ref().expect("a snapshot was just taken").state.files);
        self.require_paths(rev, &request.paths, Some(now))?;
        let restore = Restore {
            objects,
            now,
            then: rev.state.files,
            paths: &request.paths,
            ignored: request.ignored,
            repositories: false,
        };
        let plan = restore.plan(&self.project.root)?;

        let (repos, thens) = (self.repos()?, objects.repos(&rev.state)?);
        let (mut git, mut notes) = (GitTarget::new(objects, &repos), self.others_changes(rev, &plan, request)?);
        notes.extend(self.beyond_reach(now, &plan, &request.paths)?);
        if request.git && rev.worktree != self.timeline.worktree {
            return Err(refuse(format!(
                "step {} belongs to another worktree, whose Git state is not this one's",
                rev.step.step
            ))
            .hint("leave out `--git`, or use `snapfork fork --at` to get that state whole")
            .into());
        } else if request.git {
            let has = |repo: &RepoState, id: &gix::ObjectId| {
                Odb::new(repo.hash(), self.git_writer().repo(repo).object_dirs()).has(id)
            };
            git.restore(&thens, has)?;
            notes.extend(
                git.busy
                    .iter()
                    .map(|branch| format!("{branch} is checked out in another worktree, and was left alone")),
            );
        } else if rev.worktree == self.timeline.worktree {
            // A nested repository's files are little use without it.
            let is_recreated =
                |repo: &RepoState| plan.changes.iter().any(|change| change.path == repo.path && change.old.is_none());
            git.revive(&thens, |repo| {
                is_recreated(repo)
                    && (request.paths.is_empty()
                        || request.paths.iter().any(|wanted| path::is_within(&repo.path, wanted)))
            });
            if repo_state::find(&thens, b"").is_some() && repo_state::find(&repos, b"").is_none() {
                notes.push(format!("the repository is gone: `snapfork restore {} --git` rebuilds it", rev.step.step));
            }
        }
        let only = if request.paths.is_empty() {
            String::new()
        } else {
            format!(" ({})", text::count(request.paths.len(), "path"))
        };
        let cause = Cause {
            session: request.session.clone(),
            ..Cause::new(Kind::Restore, format!("restore step {}{only}", rev.step.step))
        };
        Ok(Wanted { repos: Some(git.repos), as_of: rev.step.time, notes, ..Wanted::new(cause, plan) })
    }

    /// What the step holds at `path`, or why it holds nothing.
    pub fn entry_at(&self, rev: &Rev, path: &[u8]) -> Result<Entry> {
        let (shown, step) = (text::escape(path), rev.step.step);
        // What lies below a directory that was left out is unknown, not absent.
        for end in path.find_iter("/").chain([path.len()]) {
            if let Some(reason) = self.objects.find(rev.state.files, &path[..end])?.and_then(|entry| entry.reason()) {
                let why = reason.text();
                return Err(refuse(format!("step {step} does not hold {shown}: it was left out ({why})")).into());
            }
        }
        self.objects.find(rev.state.files, path)?.ok_or_else(|| {
            let on_disk = text::path_word(&path::on_disk(&self.project.root, path));
            refuse(format!("{shown} is not in step {step}"))
                .hint(format!("`snapfork log {on_disk}` lists the steps that changed it"))
                .into()
        })
    }

    /// Refuses a path that is neither in the step nor in the tree `now`: it is probably a typing error.
    fn require_paths(&self, rev: &Rev, paths: &[BString], now: Option<gix::ObjectId>) -> Result<()> {
        for path in paths {
            let exists_now = now.map(|now| self.objects.find(now, path)).transpose()?.flatten().is_some();
            if !exists_now || self.objects.find(rev.state.files, path)?.is_some() {
                self.entry_at(rev, path)?;
            }
        }
        Ok(())
    }

    /// Names what no snapshot holds: the plan cannot tell whether it changed, and leaves it.
    fn beyond_reach(&self, now: gix::ObjectId, plan: &Plan, paths: &[BString]) -> Result<Option<String>> {
        let mut unknown = self.objects.left_out(now)?;
        unknown.retain(|(path, entry)| {
            entry.reason().is_some_and(Reason::is_a_risk)
                && (paths.is_empty() || paths.iter().any(|wanted| path::is_within(path, wanted)))
                && !plan.kept.iter().any(|kept| kept.path == *path)
        });
        let shown = text::some_of(unknown.iter().map(|(path, _)| path), 8);
        Ok((!unknown.is_empty()).then(|| format!("{shown}: not protected by snapshots, so left as it is")))
    }

    /// Names the changes that `plan` removes and that came from outside or from another session.
    fn others_changes(&self, rev: &Rev, plan: &Plan, request: &Request) -> Result<Vec<String>> {
        let planned: HashSet<_> = plan.changes.iter().map(|change| &change.path).collect();
        let start = self.timeline.count_while(|row| row.step <= rev.step.step);
        let mut ours = request.session.clone().or(rev.step.cause.session.clone());
        let mut found = BTreeMap::<String, BTreeSet<BString>>::new();
        let mut previous = None;
        let from = start.max(self.timeline.len().saturating_sub(MAX_SEARCHED));
        for (at, _) in
            self.timeline.rows_in(from..self.timeline.len()).filter(|(_, row)| row.is_step() && !planned.is_empty())
        {
            let step = self.timeline.record(at, &self.objects)?;
            let previous = previous.replace((at, step.state));
            let who = match &step.cause.session {
                Some(session) if session == ours.get_or_insert(session.clone()) => continue,
                Some(session) => format!("by session {}", super::history::short_session(session)),
                None if step.cause.kind == Kind::Outside => "from outside".to_owned(),
                // To an agent, what a person saved or ran by hand is from outside too.
                None if request.session.is_some() && !step.cause.kind.is_rewrite() => "from outside".to_owned(),
                None => continue,
            };
            let Ok(Some(before)) = self.timeline.before(at) else { continue };
            let just_read = previous.filter(|(at, _)| *at == before).map(|(_, state)| state);
            let Some(before) = just_read.or_else(|| Some(self.timeline.record(before, &self.objects).ok()?.state))
            else {
                continue;
            };
            self.objects.each_change(before.files, step.state.files, &request.paths, |change| {
                if change.status().is_some() && planned.contains(&change.path) {
                    found.entry(who.clone()).or_default().insert(change.path);
                }
                ControlFlow::Continue(())
            })?;
        }
        Ok(found
            .into_iter()
            .map(|(who, paths)| format!("this takes back changes made {who}: {}", text::some_of(paths, 8)))
            .collect())
    }

    /// Writes the files of a step into a new or empty directory, whole or not at all.
    pub fn restore_to(&self, rev: &Rev, paths: &[BString], dir: &Path, dry_run: bool) -> Result<Vec<Change>> {
        self.require_paths(rev, paths, None)?;
        if dir.exists() && (!dir.is_dir() || !list_if_exists(dir)?.is_empty()) {
            return Err(refuse(format!("{} is not an empty directory", text::path(dir)))
                .hint("name a new or empty directory")
                .into());
        }
        let changes = self.objects.diff_within(self.vault.hash.empty_tree(), rev.state.files, paths)?;
        if dry_run {
            return Ok(changes);
        }
        let is_new = !dir.exists();
        std::fs::create_dir_all(dir).cannot("create", dir)?;
        let outcome = Writer::new(&self.objects, self.progress).check_out(dir, rev.state.files, paths);
        if outcome.is_err() {
            for change in changes.iter().filter(|change| !change.path.contains(&b'/')) {
                let written = path::on_disk(dir, &change.path);
                let _ = std::fs::remove_file(&written).or_else(|_| durable::remove_tree(&written));
            }
        }
        if outcome.is_err() && is_new {
            let _ = std::fs::remove_dir(dir);
        }
        outcome.map(|_| changes)
    }
}
