//! Rebuilds a deleted project or fork, and reconnects the worktrees of a rebuilt repository.

use std::{
    collections::{BTreeMap, HashSet},
    path::Path,
};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    index::State,
};

use super::{
    Access, Workspace,
    rewrite::{Rewritten, Wanted},
};
use crate::{
    apply::{
        git::{Action, GitWriter},
        git_target::GitTarget,
        journal::Journal,
        plan::Plan,
    },
    base::{
        error::{IoContext, Refusal, Result, list_if_exists, refuse},
        path,
        progress::Progress,
        text,
    },
    capture::stamps::Stamps,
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
        diff::Change,
        objects::Objects,
        record::{Cause, Kind, Record},
        repo_state::{Own, RepoState},
        timeline::Timeline,
    },
};

/// How far back a state with a repository is looked for.
const MAX_SEARCHED: usize = 2000;

/// A worktree that some vault has steps of.
pub struct Listed {
    pub project: Project,
    pub last: Record,
    /// Whether there is something for `recover` to do.
    pub is_lost: bool,
}

/// What there is to go back to.
struct Past {
    /// The newest record that has any files.
    newest: Record,
    /// The newest record with a repository, and that repository. A plain folder has none.
    whole: Option<(Record, RepoState)>,
    /// Whether a recovery was cut short. What it had done by then is no state to go back to.
    is_unfinished: bool,
}

impl Past {
    fn of(timeline: &Timeline, objects: &Objects) -> Result<Option<Self>> {
        let (mut newest, mut whole, mut is_unfinished) = (None, None, false);
        let mut end = timeline.len();
        for (at, _) in timeline.rows().rev().filter(|(_, row)| row.is_step()) {
            let cause = timeline.record(at, objects)?.cause;
            if cause.kind != Kind::Recover || cause.outcome.is_none() {
                break;
            }
            (end, is_unfinished) = (at, true);
        }
        let mut seen = None;
        for (at, _) in timeline.rows_in(0..end).rev().take(MAX_SEARCHED) {
            let record = timeline.record(at, objects)?;
            if newest.is_none() && !record.state.files.is_empty_tree() {
                newest = Some(record.clone());
            }
            if seen.replace(record.state.git) != Some(record.state.git)
                && let Some(repo) = objects.repos(&record.state)?.into_iter().find(|repo| repo.path.is_empty())
            {
                whole = Some((record, repo));
                break;
            }
        }
        let newest = newest.or_else(|| whole.as_ref().map(|(record, _)| record.clone()));
        Ok(newest.map(|newest| Past { newest, whole, is_unfinished }))
    }

    /// Newest first. Work may have gone on after the repository was lost, or the newest record may
    /// have caught the deletion halfway, so both count.
    fn records(&self) -> impl Iterator<Item = &Record> {
        [&self.newest].into_iter().chain(self.whole.as_ref().map(|(record, _)| record))
    }

    fn is_lost(&self, project: &Project) -> bool {
        let is_gone = match self.whole {
            Some(_) => project.repo().is_none_or(|repo| repo.own_refs().is_err_and(|error| !error.is::<Refusal>())),
            None => list_if_exists(&project.root).is_ok_and(|entries| entries.is_empty()),
        };
        let was_killed = Journal::read(&project.state_dir()).is_some_and(|journal| journal.cause.kind == Kind::Recover);
        is_gone || was_killed || self.is_unfinished
    }

    /// What the tree `now` lacks and has room for, each directory before what is in it.
    fn missing_from(&self, now: ObjectId, objects: &Objects) -> Result<Vec<Change>> {
        let (mut missing, mut files) = (BTreeMap::<Vec<BString>, Change>::new(), HashSet::<BString>::new());
        for record in self.records() {
            for change in objects.diff(now, record.state.files)? {
                if change.path.find_iter("/").any(|end| files.contains(change.path[..end].as_bstr())) {
                    continue;
                }
                let names: Vec<_> = path::names(&change.path).map(BString::from).collect();
                match change.old.or_else(|| missing.get(&names)?.new) {
                    Some(there) => files.extend(there.dir().is_none().then_some(change.path)),
                    None => missing.extend([(names, change)]),
                }
            }
        }
        Ok(missing.into_values().collect())
    }
}

/// Whether `recover` has something to do in the workspace.
pub fn is_lost(workspace: &Workspace) -> Result<bool> {
    Ok(Past::of(&workspace.timeline, &workspace.objects)?.is_some_and(|past| past.is_lost(&workspace.project)))
}

/// Every worktree with a timeline. A vault that cannot be read is passed over.
pub fn list(home: &Home) -> Result<Vec<Listed>> {
    let describe = |project: Project| -> Result<Option<Listed>> {
        let vault = Vault::open(&project)?;
        let objects = Objects::for_reading(&vault, Vec::new());
        let past = Past::of(&Timeline::open(&vault, &project.identity.worktree, &objects)?, &objects)?;
        Ok(past.map(|past| Listed { is_lost: past.is_lost(&project), project, last: past.newest }))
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
    let past = Past::of(&reader.timeline, &reader.objects)?.ok_or_else(unknown)?;
    if !past.is_lost(&project) {
        return Err(refuse(format!("{shown} is still there"))
            .hint("in it, `snapfork undo` reverses the last step and `snapfork restore REV --git` goes back to any")
            .into());
    }
    if let Some((_, repo)) = &past.whole {
        reader.git_writer().check(&Action::Rebuild(repo.clone()))?;
    }
    let then = past.newest.clone();
    let decide = |workspace: &Workspace| {
        let objects = &workspace.objects;
        let now = workspace
            .head
            .as_ref()
            .filter(|_| dir.exists())
            .map_or(objects.hash().empty_tree(), |head| head.state.files);
        let changes = past.missing_from(now, objects)?;
        let mut git = GitTarget::new(objects, &if dir.exists() { workspace.repos()? } else { Vec::new() });
        for record in past.records() {
            git.revive(&objects.repos(&record.state)?, |_| true);
        }
        let as_of = past.records().last().map_or(then.time, |record| record.time);
        let (cause, plan) = (
            Cause::new(Kind::Recover, format!("recover step {}", then.step)),
            Plan::new(&dir, changes, Vec::new(), Vec::new()),
        );
        Ok(Wanted { repos: Some(git.repos), as_of, ..Wanted::new(cause, plan) })
    };
    if dry_run && !dir.exists() {
        let Wanted { plan, repos, .. } = decide(&reader)?;
        let git = repos.into_iter().flatten().flat_map(|repo| Action::Rebuild(repo).describe()).collect();
        let Plan { changes, kept, .. } = plan;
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

    /// Marks a repository as ours again, and registers the worktrees that it had lost.
    pub(super) fn reconnect(&self, action: &Action) -> Result<()> {
        if matches!(action, Action::Remove(_)) {
            return Ok(());
        }
        let main = action.state();
        let repo = self.git_writer().repo(main);
        // After a mere update, only those that the undone step cut off.
        let is_wanted = |root: &Path| {
            matches!(action, Action::Rebuild(_)) || main.shared.siblings.iter().any(|sibling| sibling.path == root)
        };
        let is_orphan = |root: &Path| {
            is_wanted(root)
                && Repo::locate(root).is_some_and(|found| {
                    !found.is_whole() && found.git_dir.parent() == Some(&repo.common_dir.join("worktrees"))
                })
        };
        let attach =
            |root: &Path, state: &RepoState| GitWriter { root, ..self.git_writer() }.rebuild(state, Stamps::default());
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
                let Some((record, _)) = Past::of(&timeline, &self.objects)?.and_then(|past| past.whole) else {
                    continue;
                };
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
