//! Rebuilds a deleted project or fork, and reconnects the worktrees of a rebuilt repository.

use std::path::Path;

use gix::index::State;

use super::{
    Access, Workspace,
    rewrite::{Rewritten, Wanted},
};
use crate::{
    apply::{
        git::{Action, GitWriter},
        git_target::GitTarget,
        plan::{Kept, Plan},
    },
    base::{
        error::{IoContext, Result, list_if_exists, refuse},
        path,
        progress::Progress,
        text,
    },
    capture::Known,
    project::{
        Project,
        home::Home,
        index::Index,
        refs::{Refs, Target},
        registry,
        repo::{Repo, Sibling},
    },
    vault::{
        Vault,
        objects::Objects,
        record::{Cause, Kind, Record},
        repo_state::{Own, RepoState},
        timeline::Timeline,
    },
};

/// A worktree that some vault has steps of.
pub struct Listed {
    pub project: Project,
    pub last: Record,
    /// Whether there is something for `recover` to do.
    pub is_lost: bool,
}

/// The newest record in which the worktree was whole, and its repository then.
fn last_whole(timeline: &Timeline, objects: &Objects) -> Result<Option<(Record, Option<RepoState>)>> {
    let (mut with_files, mut seen) = (None, None);
    for (at, _) in timeline.rows().rev().take(2000) {
        let record = timeline.record(at, objects)?;
        if seen.replace(record.state.git) != Some(record.state.git)
            && let Some(repo) = objects.repos(&record.state)?.into_iter().next().filter(|repo| repo.path.is_empty())
        {
            return Ok(Some((record, Some(repo))));
        }
        if with_files.is_none() && !record.state.files.is_empty_tree() {
            with_files = Some((record, None));
        }
    }
    Ok(with_files)
}

fn is_lost(project: &Project, had_repo: bool) -> bool {
    if had_repo {
        project.repo().is_none()
    } else {
        list_if_exists(&project.root).is_ok_and(|entries| entries.is_empty())
    }
}

/// Every worktree with a timeline. A vault that cannot be read is passed over.
pub fn list(home: &Home) -> Result<Vec<Listed>> {
    let describe = |project: Project| -> Result<Option<Listed>> {
        let vault = Vault::open(&project)?;
        let objects = Objects::for_reading(&vault, Vec::new());
        let found = last_whole(&Timeline::open(&vault, &project.identity.worktree, &objects)?, &objects)?;
        Ok(found.map(|(last, repo)| Listed { is_lost: is_lost(&project, repo.is_some()), project, last }))
    };
    let is_registered = |(identity, place): &(registry::Identity, registry::Place)| {
        home.registered(&place.path).ok().flatten().is_some_and(|(found, _)| found == *identity)
    };
    let all = home.all_worktrees()?.into_iter().filter(is_registered);
    Ok(all.filter_map(|(identity, place)| describe(Project::known(home, identity, place)).ok()?).collect())
}

/// Brings back whatever the worktree at `dir` lacks of its last whole state. It overwrites nothing.
pub fn recover(home: &Home, dir: &Path, dry_run: bool, progress: &dyn Progress) -> Result<(Record, Rewritten)> {
    let (dir, shown) = (path::resolve(dir), text::path(dir));
    let unknown = || {
        refuse(format!("there are no snapshots of {shown}"))
            .hint("`snapfork recover` lists the projects that have some")
    };
    let (identity, place) = home.registered(&dir)?.ok_or_else(unknown)?;
    let project = Project::known(home, identity, place);
    let reader = Workspace::open(project.clone(), Access::Read, progress)?;
    let (then, repo) = last_whole(&reader.timeline, &reader.objects)?.ok_or_else(unknown)?;
    if !is_lost(&project, repo.is_some()) {
        return Err(refuse(format!("{shown} is still there"))
            .hint("in it, `snapfork undo` reverses the last step and `snapfork restore REV --git` goes back to any")
            .into());
    }
    if let Some(repo) = repo {
        reader.git_writer().check(&Action::Rebuild(repo))?;
    }
    let decide = |workspace: &Workspace| {
        let objects = &workspace.objects;
        let now = workspace
            .head
            .as_ref()
            .filter(|_| dir.exists())
            .map_or(objects.hash().empty_tree(), |head| head.state.files);
        let mut changes = objects.diff(now, then.state.files)?;
        let mut in_the_way = None::<gix::bstr::BString>;
        changes.retain(|change| {
            if change.old.is_some_and(|old| old.dir().is_none()) {
                in_the_way = Some(change.path.clone());
            }
            change.old.is_none() && in_the_way.as_ref().is_none_or(|file| !path::is_within(&change.path, file))
        });
        let mut git = GitTarget::new(objects, &if dir.exists() { workspace.repos()? } else { Vec::new() });
        git.revive(&objects.repos(&then.state)?, |_| true);
        let (cause, plan) = (
            Cause::new(Kind::Recover, format!("recover step {}", then.step)),
            Plan::new(&dir, changes, Vec::new(), Vec::new()),
        );
        Ok(Wanted { repos: Some(git.repos), as_of: then.time, ..Wanted::new(cause, plan) })
    };
    if dry_run && !dir.exists() {
        let Wanted { plan, repos, .. } = decide(&reader)?;
        let git = repos.into_iter().flatten().flat_map(|repo| Action::Rebuild(repo).describe()).collect();
        let (changes, kept): (_, Vec<Kept>) = (plan.changes, plan.kept);
        return Ok((
            then.clone(),
            Rewritten { saved_as: then.step, step: None, changes, git, kept, notes: Vec::new() },
        ));
    }
    if !dry_run {
        std::fs::create_dir_all(&dir).cannot("create", &dir)?;
    }
    let mut workspace = Workspace::open(project, Access::unless(dry_run), progress)?;
    let done = workspace.rewrite(decide)?;
    // The call that deleted the project had nowhere to report its end.
    workspace.activity.abandon(|_| true);
    workspace.save_activity()?;
    Ok((then, done))
}

impl Workspace<'_> {
    /// A repository is rebuilt with the newest branches and stashes that any of its worktrees saw.
    pub(super) fn freshen(&self, action: &mut Action, as_of: i64) -> Result<()> {
        if let Action::Rebuild(state) = action
            && let Some(newer) = self.newer_view(state, as_of)?
        {
            (state.shared.refs, state.shared.stashes) = (newer.shared.refs, newer.shared.stashes);
        }
        Ok(())
    }

    /// After the project's repository was rebuilt, marks it as ours and registers its worktrees again.
    pub(super) fn reconnect(&self, action: &Action) -> Result<()> {
        let Action::Rebuild(main) = action else { return Ok(()) };
        let repo = self.git_writer().repo(main);
        let is_orphan = |root: &Path| {
            Repo::locate(root).is_some_and(|found| {
                !found.is_whole() && found.git_dir.parent() == Some(&repo.common_dir.join("worktrees"))
            })
        };
        let attach =
            |root: &Path, state: &RepoState| GitWriter { root, ..self.git_writer() }.rebuild(state, &Known::new());
        if main.path.is_empty() {
            self.project.register()?;
            for (identity, place) in self
                .project
                .home
                .worktrees(&self.project.identity.vault)?
                .into_iter()
                .filter(|(_, place)| is_orphan(&place.path))
            {
                let timeline = Timeline::open(&self.vault, &identity.worktree, &self.objects)?;
                let Some((record, Some(_))) = last_whole(&timeline, &self.objects)? else { continue };
                // Its submodules' Git directories were inside the lost one too.
                let is_gone =
                    |state: &&RepoState| !GitWriter { root: &place.path, ..self.git_writer() }.repo(state).is_whole();
                for state in self.objects.repos(&record.state)?.iter().filter(is_gone) {
                    if path::on_disk(&place.path, &state.path).join(".git").is_file() {
                        attach(&place.path, state)?;
                    }
                }
                Project::known(&self.project.home, identity, place).register()?;
            }
        }
        for sibling in main.shared.siblings.iter().filter(|sibling| is_orphan(&sibling.path)) {
            attach(&sibling.path, &self.unrecorded_worktree(main, &repo, sibling)?)?;
        }
        Ok(())
    }

    /// A worktree that was never snapshotted gets its HEAD back, with nothing staged.
    fn unrecorded_worktree(&self, main: &RepoState, repo: &Repo, sibling: &Sibling) -> Result<RepoState> {
        let head = match &sibling.head {
            Some(Target::Symbolic(branch)) => repo.resolve_ref(branch)?,
            head => head.as_ref().and_then(Target::id),
        };
        let store = gix::odb::at(self.vault.objects_dir(main.hash()), main.hash())?;
        let tree = head
            .map(|head| gix::objs::FindExt::find_commit(&store, &head, &mut Vec::new()).map(|commit| commit.tree()))
            .transpose()?;
        let index = tree.map(|tree| State::from_tree(&tree, &store, Default::default())).transpose()?;
        let mut state = main.clone();
        state.path.clear();
        state.index =
            self.objects.put_index(&mut index.map_or_else(|| Index::empty(main.hash()), Index::from_state))?;
        state.own = Own {
            refs: Refs::from_iter(sibling.head.clone().map(|head| ("HEAD".into(), head))),
            operation: Default::default(),
        };
        state.shared.head = head;
        state.setup.own_files.clear();
        state.setup.common_dir.clone_from(&repo.common_dir);
        state.setup.git_dir = repo.common_dir.join("worktrees").join(path::os(&sibling.name));
        Ok(state)
    }
}
