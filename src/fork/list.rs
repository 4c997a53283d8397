//! Where each fork stands, found without changing anything.

use gix::{ObjectId, bstr::BString};

use super::merge::{base_of, unsettled};
use crate::{
    apply::merge::Merge,
    base::{error::Result, progress::Silent, work},
    ops::{Access, Workspace},
    project::repo::Repo,
    vault::{diff::Counts, forks::Fork, record::Outcome, tree::Flags},
};

pub struct Standing {
    pub fork: Fork,
    /// The session that last worked in it, and whether that is still running.
    pub session: Option<(String, bool)>,
    pub health: Health,
    /// What it has changed since it was made or last merged, ignored files aside.
    pub changes: Counts,
    /// Commits that it has and its parent lacks, and the other way round.
    pub commits: Option<(usize, usize)>,
    pub conflicts: Vec<BString>,
    /// Whether merging would change nothing: judged by content, so a squash merge counts.
    pub is_merged: bool,
    /// The result of its last verification, and whether its files are still those.
    pub verified: Option<(Outcome, bool)>,
}

#[derive(PartialEq)]
pub enum Health {
    Fine,
    /// Its directory is gone.
    Missing,
    /// Git no longer knows it as a worktree.
    Orphaned,
    Unreadable(String),
}

/// A worktree as it is now, in memory.
pub fn preview(project: crate::project::Project) -> Result<Workspace<'static>> {
    let mut workspace = Workspace::open(project, Access::Read, &Silent)?;
    crate::watch::glance(&mut workspace)?;
    Ok(workspace)
}

pub fn files_of(workspace: &Workspace) -> ObjectId {
    workspace.head.as_ref().expect("a snapshot was just taken").state.files
}

pub fn standings(here: &Workspace, forks: Vec<Fork>) -> Result<Vec<Standing>> {
    let mut parents = std::collections::BTreeMap::new();
    for fork in &forks {
        let parent = super::parent_of(here, fork)?;
        parents.entry(parent.identity.worktree.clone()).or_insert_with(|| preview(parent).ok());
    }
    work::map(true, forks, |fork| {
        let parent = parents[&super::parent_of(here, &fork)?.identity.worktree].as_ref();
        let mut standing = Standing {
            fork,
            session: None,
            health: Health::Fine,
            changes: Counts::default(),
            commits: None,
            conflicts: Vec::new(),
            is_merged: false,
            verified: None,
        };
        if !standing.fork.path.is_dir() {
            standing.health = Health::Missing;
        } else if let Err(error) = standing.fill(here, parent) {
            standing.health = Health::Unreadable(format!("{error:#}"));
        }
        Ok(standing)
    })
}

impl Standing {
    fn fill(&mut self, here: &Workspace, parent: Option<&Workspace>) -> Result<()> {
        let workspace = preview(super::project_of(here, &self.fork))?;
        let latest =
            workspace.activity.sessions.iter().max_by_key(|(_, session)| (session.is_live(), session.last_seen));
        self.session = latest.map(|(id, session)| (id.clone(), session.is_live())).or(self
            .fork
            .session
            .clone()
            .map(|id| (id, false)));
        if self.fork.branch.is_some() && workspace.project.repo().is_none() {
            self.health = Health::Orphaned;
        }
        let (objects, base, theirs) = (&workspace.objects, base_of(&workspace, &self.fork)?, files_of(&workspace));
        self.changes = Counts::of(objects.diff(base, theirs)?.iter().filter(|change| !change.is(Flags::IGNORED)));
        self.verified = workspace.last_verification()?.and_then(|(mark, applies)| Some((mark.cause.outcome?, applies)));
        let Some(parent) = parent else { return Ok(()) };
        objects.borrow_from(&parent.objects)?;
        let ours = files_of(parent);
        let merge = Merge { objects, base, ours, theirs, paths: &[], skip_ignored: true, labels: ["parent", "fork"] };
        let merged = merge.run_following_directories()?;
        let has_shortfall = merged.kept.iter().any(|kept| kept.why.is_a_shortfall());
        self.is_merged = merged.conflicts.is_empty() && objects.diff(ours, merged.tree)?.is_empty() && !has_shortfall;
        self.conflicts = [merged.conflicts, unsettled(&workspace, &self.fork)?].concat();
        self.conflicts.sort();
        self.conflicts.dedup();
        let head = |workspace: &Workspace| workspace.head.as_ref().and_then(|head| head.state.head);
        if let Some(((ours, theirs), repo)) = head(parent).zip(head(&workspace)).zip(parent.project.repo()) {
            self.commits = if ours == theirs { Some((0, 0)) } else { count_commits(&repo, theirs, ours).ok() };
        }
        Ok(())
    }
}

fn count_commits(repo: &Repo, fork: ObjectId, parent: ObjectId) -> Result<(usize, usize)> {
    let repo = repo.open()?;
    let only =
        |tip, hidden| Ok::<_, crate::base::error::Error>(repo.rev_walk([tip]).with_hidden([hidden]).all()?.count());
    Ok((only(fork, parent)?, only(parent, fork)?))
}
