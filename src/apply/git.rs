//! Takes the repositories of a project from one state to another.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
};

use gix::bstr::{BStr, ByteSlice};

use super::{
    git_target::{describe, describe_ref, orphans},
    transfer::{Transfer, Trust},
};
use crate::{
    base::{
        self, copy, durable,
        error::{IoContext, Result, ensure, read_if_exists, refuse, remove_if_exists},
        path, text,
    },
    capture::{OPERATION_FILES, stamps::Stamps},
    project::{
        Locker,
        index::Index,
        refs::{self, LogEntry, Target},
        repo::Repo,
    },
    vault::{
        Vault,
        closure::{self, Root},
        objects::Objects,
        record::RefChange,
        repo_state::{self, GitFile, GitFiles, RepoState},
    },
};

const REFLOG_MESSAGE: &str = "snapfork: restored";
/// Each ref made by itself costs a sync, or in a reftable several processes.
const MAX_ONE_BY_ONE: usize = 32;

pub enum Action {
    /// Moves the repository's `.git` to the vault's trash.
    Remove(RepoState),
    Rebuild(RepoState),
    Update(Box<Update>),
}

pub struct Update {
    now: RepoState,
    target: RepoState,
    refs: Vec<RefChange>,
    /// The stashes as they are and as they should be, if those differ.
    stashes: Option<[Vec<LogEntry>; 2]>,
}

/// What it takes to get from `now` to `targets`. A target born at another time is another repository.
pub fn plan(objects: &Objects, now: &[RepoState], targets: &[RepoState]) -> Result<Vec<Action>> {
    let same = |repos: &'_ [RepoState], repo: &RepoState| {
        repo_state::find(repos, &repo.path).filter(|found| found.shared.birth == repo.shared.birth).cloned()
    };
    let mut actions: Vec<_> =
        now.iter().rev().filter(|repo| same(targets, repo).is_none()).cloned().map(Action::Remove).collect();
    for target in targets.iter().cloned() {
        match same(now, &target) {
            // A submodule whose Git directory goes with the repository around it.
            Some(now) if actions.iter().any(|action| matches!(action, Action::Remove(outer) if now.setup.git_dir.starts_with(&outer.setup.git_dir))) => {
                actions.push(Action::Rebuild(target));
            }
            None => actions.push(Action::Rebuild(target)),
            Some(now) if now == target => {}
            Some(now) => {
                let mut refs = objects.ref_changes(&now, &target)?;
                // Deletions first: `a` must be gone before `a/b` can be made.
                refs.sort_by_key(|change| change.new.is_some());
                refs.extend(RefChange::between(&now.own.refs, &target.own.refs));
                let stashes = Some([objects.stashes(&now)?, objects.stashes(&target)?]).filter(|[now, target]| now != target);
                actions.push(Action::Update(Box::new(Update { now, target, refs, stashes })));
            }
        }
    }
    actions.retain(|action| !action.describe().is_empty());
    Ok(actions)
}

impl Action {
    pub fn state(&self) -> &RepoState {
        match self {
            Action::Remove(state) | Action::Rebuild(state) => state,
            Action::Update(update) => &update.target,
        }
    }

    /// What it changes, in the user's words.
    pub fn describe(&self) -> Vec<String> {
        let dot_git = || text::escape(path::join(&self.state().path, b".git"));
        let Update { now, target, refs, stashes } = match self {
            Action::Remove(_) => return vec![format!("{} (removed)", dot_git())],
            Action::Rebuild(_) => return vec![dot_git()],
            Action::Update(update) => &**update,
        };
        let (named, internal): (Vec<_>, Vec<_>) =
            refs.iter().partition(|change| change.name == "HEAD" || !refs::is_per_worktree(&change.name));
        let mut parts: Vec<_> = named
            .iter()
            .map(|change| describe_ref(&change.name) + if change.new.is_none() { " (removed)" } else { "" })
            .collect();
        let others = [
            (stashes.is_some(), "the stash"),
            (now.index.digest != target.index.digest, "the index"),
            (
                now.own.operation != target.own.operation || parts.is_empty() && !internal.is_empty(),
                "the operation in progress",
            ),
            (now.setup != target.setup, "the configuration"),
            (!orphans(target, now).is_empty(), "the other worktrees"),
            (now.shared.objects_lost && !target.shared.objects_lost, "the lost objects"),
        ];
        parts.extend(others.into_iter().filter(|(differs, _)| *differs).map(|(_, what)| what.to_owned()));
        parts.iter().map(|what| describe(what, &now.path)).collect()
    }

    fn writes_index(&self) -> bool {
        !matches!(self, Action::Update(update) if update.now.index.digest == update.target.index.digest)
    }
}

/// Writes Git state for one worktree of a project.
#[derive(Clone, Copy)]
pub struct GitWriter<'a> {
    pub vault: &'a Vault,
    pub objects: &'a Objects,
    pub root: &'a Path,
    /// The worktree whose lock is held.
    pub worktree: &'a str,
}

impl GitWriter<'_> {
    pub fn repo(&self, state: &RepoState) -> Repo {
        let [git_dir, common_dir] = [&state.setup.git_dir, &state.setup.common_dir].map(|dir| self.root.join(dir));
        Repo::at(path::on_disk(self.root, &state.path), git_dir, common_dir)
    }

    /// Refuses, before anything is changed, what could only be done in part.
    pub fn check(&self, action: &Action) -> Result<()> {
        let (state, repo) = (action.state(), self.repo(action.state()));
        let transfer = Transfer::new(self, &repo, state.hash());
        let tips: Vec<_> = match action {
            Action::Remove(_) => return Ok(()),
            Action::Rebuild(state) => {
                let is_orphan = state.is_linked() && state.path.is_empty() && !repo.objects_dir().is_dir();
                if is_orphan {
                    return Err(refuse(format!(
                        "this worktree's repository, {}, is gone",
                        text::path(&repo.common_dir)
                    ))
                    .hint(format!(
                        "`snapfork recover {}` rebuilds it, with its worktrees",
                        text::path_word(repo.main_dir())
                    ))
                    .into());
                }
                state.shared.head.filter(|_| !state.shared.objects_lost).into_iter().collect()
            }
            Action::Update(update) => {
                let stash = update.stashes.as_ref().map(|_| refs::STASH.as_bytes());
                let names = update.refs.iter().map(|change| change.name.as_slice()).chain(stash);
                let mut written: Vec<_> = names.flat_map(|name| repo.ref_guards(name)).collect();
                written.extend(action.writes_index().then(|| repo.index_path()));
                let locker = Locker::new(&repo, self.worktree);
                if !self.objects.is_preview() {
                    locker.sweep()?;
                }
                locker.await_free(&written)?;
                update.refs.iter().filter_map(|change| change.new.as_ref()?.id()).collect()
            }
        };
        if action.writes_index() {
            self.objects.read_content(&state.index.content)?;
        }
        tips.iter().try_for_each(|tip| {
            if transfer.is_available(tip) || self.objects.has(tip) {
                Ok(())
            } else {
                Err(crate::vault::objects::missing(tip))
            }
        })
    }

    /// `known` has the files whose content is known, by their paths in the project.
    pub fn apply(&self, action: &Action, known: Stamps) -> Result<()> {
        match action {
            Action::Remove(state) => self.trash(&self.repo(state).work_dir.join(".git"), &self.new_trash()),
            Action::Rebuild(state) => self.rebuild(state, known),
            Action::Update(update) => self.update(update, known),
        }
    }

    /// A place for what has to make way and is in no snapshot. Maintenance empties it after a week.
    pub fn new_trash(&self) -> PathBuf {
        self.vault.trash_dir().join(format!("{}-{}", base::now(), base::random_id()))
    }

    pub(super) fn trash(&self, path: &Path, trash: &Path) -> Result<()> {
        if fs::symlink_metadata(path).is_err() {
            return Ok(());
        }
        durable::create_private_dir(trash)?;
        copy::move_tree(path, &trash.join(path.file_name().unwrap_or_default()))
    }

    fn update(&self, Update { now, target, refs, stashes }: &Update, known: Stamps) -> Result<()> {
        let repo = self.repo(target);
        let locker = Locker::new(&repo, self.worktree);
        let (writes_index, is_damaged) = (now.index.digest != target.index.digest, now.shared.objects_lost);
        let index = (writes_index || is_damaged).then(|| self.objects.index(target)).transpose()?;

        let mut roots: Vec<_> = closure::target_roots(refs.iter().filter_map(|change| change.new.as_ref())).collect();
        roots.extend(stashes.iter().flat_map(|[_, wanted]| wanted).map(|stash| Root::Any(stash.id)));
        roots.extend(self.objects.operation_roots(&target.own.operation, target.hash())?);
        roots.extend(index.iter().flat_map(closure::index_roots));
        if is_damaged {
            roots.extend(self.objects.history_roots(target)?.into_iter().chain(logged_roots(&repo)));
        }
        self.give_objects(&repo, target, roots, if is_damaged { Trust::Nothing } else { Trust::Refs })?;

        set_refs(&locker, refs)?;
        if let Some([was, wanted]) = stashes {
            locker.rewrite_log(refs::STASH, |stashes| {
                let is_known = |stash: &LogEntry| was.iter().chain(wanted).any(|known| known.id == stash.id);
                *stashes = wanted.iter().chain(stashes.iter().filter(|stash| !is_known(stash))).cloned().collect();
            })?;
        }
        if now.own.operation != target.own.operation {
            self.replace_operation(&locker, &target.own.operation)?;
        }
        if now.setup != target.setup {
            let [old, new] = [self.objects.setup_files(now)?, self.objects.setup_files(target)?];
            self.update_files(&locker, &repo.common_dir, &old, &new)?;
            self.update_files(&locker, &repo.git_dir, &now.setup.own_files, &target.setup.own_files)?;
        }
        if let Some(index) = index.filter(|_| writes_index) {
            let lock = locker.lock(&repo.index_path(), &self.index_bytes(target, index, known)?)?;
            let is_as_saved =
                Index::load(&repo).map_or(now.index.damaged, |index| index.digest(&index.all()) == now.index.digest);
            ensure!(is_as_saved, "the index has just been changed by something else");
            lock.commit()?;
        }
        Ok(())
    }

    /// Gives the repository whatever it lacks of `ids` and of all that they lead to.
    pub fn mend(&self, repo: &Repo, ids: &[gix::ObjectId]) -> Result<()> {
        let Some(first) = ids.first() else { return Ok(()) };
        let roots = ids.iter().copied().map(Root::Any).collect();
        Transfer::new(self, repo, first.kind()).run(roots, Trust::Nothing, self.worktree).map(drop)
    }

    pub(super) fn give_objects(&self, repo: &Repo, state: &RepoState, roots: Vec<Root>, trust: Trust) -> Result<()> {
        let given = Transfer::new(self, repo, state.hash()).run(roots, trust, self.worktree)?;
        self.vault.return_lfs(repo, &state.path)?;
        // Git forgets where a shallow history ends once it has pruned that commit.
        let Some(GitFile::File(shallow, _)) = self.objects.setup_files(state)?.remove(b"shallow".as_bstr()) else {
            return Ok(());
        };
        let (path, then) = (repo.common_dir.join("shallow"), self.objects.read_content(&shallow)?);
        let now = read_if_exists(&path)?.unwrap_or_default();
        let is_back = |line: &&[u8]| {
            !now.contains_str(line) && gix::ObjectId::from_hex(line.trim()).is_ok_and(|id| given.contains(&id))
        };
        let back: Vec<_> = then.lines_with_terminator().filter(is_back).collect();
        if back.is_empty() {
            Ok(())
        } else {
            Locker::new(repo, self.worktree).replace(&path, &[now.clone(), back.concat()].concat())
        }
    }

    pub(super) fn index_bytes(&self, state: &RepoState, index: Index, known: Stamps) -> Result<Vec<u8>> {
        if state.index.damaged {
            return self.objects.read_content(&state.index.content);
        }
        let mut find = known.finder();
        let stamp_of = |path: &BStr, entry: &gix::index::Entry| {
            let found = if state.path.is_empty() { find(path) } else { find(&path::join(&state.path, path)) };
            found.filter(|(_, content)| content.id == entry.id).map(|(stamp, _)| stamp)
        };
        index.refreshed(stamp_of)
    }

    fn replace_operation(&self, locker: &Locker, files: &GitFiles) -> Result<()> {
        let git_dir = &locker.repo().git_dir;
        for path in OPERATION_FILES.map(|name| git_dir.join(name)) {
            if path.is_dir() { durable::remove_tree(&path)? } else { remove_if_exists(path)? }
        }
        self.write_files(locker, git_dir, files)
    }

    /// Writes into a Git directory, where none of the files exists.
    pub(super) fn write_files(&self, locker: &Locker, dir: &Path, files: &GitFiles) -> Result<()> {
        self.update_files(locker, dir, &GitFiles::new(), files)
    }

    /// Takes files of the Git directory `dir` from `old`, as they must still be, to `new`.
    fn update_files(&self, locker: &Locker, dir: &Path, old: &GitFiles, new: &GitFiles) -> Result<()> {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).filter(|name| old.get(*name) != new.get(*name)).collect();
        for name in names {
            let path = dir.join(path::os(name));
            let mut lock = locker.lock(&path, b"")?;
            if let Some(GitFile::File(saved, _)) = old.get(name) {
                let is_as_saved = read_if_exists(&path)? == Some(self.objects.read_content(saved)?);
                ensure!(is_as_saved, "{} has just been changed by something else", text::path(&path));
            }
            match new.get(name) {
                None => remove_if_exists(&path)?,
                Some(GitFile::Link(target)) => {
                    remove_if_exists(&path)?;
                    std::os::unix::fs::symlink(path::os(target), &path).cannot("write", &path)?;
                }
                Some(GitFile::File(content, perm)) => {
                    // First, since it may hold a key.
                    lock.set_permissions(*perm)?;
                    lock.write(&self.objects.read_content(content)?)?;
                    lock.commit()?;
                }
            }
        }
        Ok(())
    }
}

/// `changes` has the deletions first.
fn set_refs(locker: &Locker, changes: &[RefChange]) -> Result<()> {
    let set = |RefChange { name, old, new }: &RefChange| {
        // A repository and a worktree of it can both lie in the project, and share the change.
        if locker.repo().find_ref(name)? == *new {
            return Ok(());
        }
        locker.set_ref(name, old.as_ref(), new.as_ref(), REFLOG_MESSAGE)
    };
    let (deletions, rest) = changes.split_at(changes.iter().take_while(|change| change.new.is_none()).count());
    deletions.iter().try_for_each(set)?;
    let created = rest.iter().filter(|change| change.old.is_none() && !refs::is_per_worktree(&change.name));
    let mut added: BTreeMap<_, _> =
        created.filter_map(|change| Some((change.name.as_bstr(), change.new.as_ref()?.id()?))).collect();
    if added.len() > MAX_ONE_BY_ONE {
        locker.add_refs(&mut added)?;
    } else {
        added.clear();
    }
    rest.iter().filter(|change| !added.contains_key(change.name.as_bstr())).try_for_each(set)
}

/// The objects that the reflogs and the other worktrees of a damaged repository still name.
pub(super) fn logged_roots(repo: &Repo) -> Vec<Root> {
    let mut roots = Vec::new();
    for dir in [repo.common_dir.join("logs"), repo.common_dir.join("worktrees")] {
        for file in walkdir::WalkDir::new(dir).into_iter().flatten().filter(|file| file.file_name() != "index") {
            let text = fs::read(file.path()).unwrap_or_default();
            let ids = text.lines().flat_map(|line| line.split_str(" ").take(2)).filter_map(Target::parse);
            roots.extend(ids.filter_map(|target| target.id()).map(Root::Any));
        }
    }
    let indexes = repo.siblings().into_iter().flatten().filter_map(|sibling| Index::load(&sibling).ok());
    roots.extend(indexes.flat_map(|index| closure::index_roots(&index)));
    roots
}
