//! Builds a Git directory from a state in the vault: for a repository that lost its own, and for a fork.

use std::{fs, path::Path};

use gix::bstr::BString;

use super::{
    git::{GitWriter, logged_roots},
    git_target::with_later_work,
    transfer::{Transfer, Trust},
};
use crate::{
    base::{
        durable,
        error::{IoContext, Result, list_if_exists, remove_if_exists},
        path,
    },
    capture::{OPERATION_FILES, TEMPORARY_PREFIX, stamps::Stamps},
    project::{
        Locker,
        index::Index,
        refs::{self, Refs},
        repo::Repo,
    },
    vault::{
        closure::{self, Root},
        repo_state::RepoState,
    },
};

/// Why a linked worktree is locked until it is whole.
const HALF_MADE: &[u8] = b"snapfork is making it\n";

/// Where a `.git` file is drafted: beside it, since the Git directory may be on another file system.
pub(super) fn pointer_draft(state: &RepoState) -> BString {
    path::join(&state.path, format!("{TEMPORARY_PREFIX}git").as_bytes())
}

impl GitWriter<'_> {
    /// Makes the Git directory that `state` describes, and points the working directory at it.
    pub fn rebuild(&self, state: &RepoState, known: Stamps) -> Result<()> {
        self.rebuild_over(state, known, false)
    }

    /// `is_sound` says that the objects already in the Git directory lead to no missing ones.
    pub fn rebuild_over(&self, state: &RepoState, known: Stamps, is_sound: bool) -> Result<()> {
        let repo = self.repo(state);
        let dot_git = repo.work_dir.join(".git");
        fs::create_dir_all(&repo.work_dir).cannot("create", &repo.work_dir)?;
        // A submodule's Git directory usually outlives its files.
        let is_half_made = || fs::read(repo.git_dir.join("locked")).is_ok_and(|reason| reason == HALF_MADE);
        let is_sound_dir = || repo.is_whole() && repo.config().is_ok() && repo.head().is_ok() && !is_half_made();
        let is_intact = repo.git_dir != dot_git && is_sound_dir();
        if repo.git_dir != dot_git || !dot_git.is_dir() {
            self.trash(&dot_git, &self.new_trash())?;
        }
        match (is_intact, state.is_linked()) {
            // It may name another place for its files by now, or have been reset before they went.
            (true, false) if !state.path.is_empty() && repo.git_dir.starts_with(self.root) => {
                let state = with_later_work(self.objects, state, repo.shared_refs()?, repo.stashes()?)?;
                self.build(&repo, &state, known, is_sound)?;
            }
            (true, _) => {}
            (false, true) => {
                self.finish_linked(state, self.give_index(state, self.begin_linked(state, None)?, known)?)?;
            }
            (false, false) => self.build(&repo, state, known, is_sound)?,
        }
        self.point_at(state)
    }

    /// Writes the `.git` file that names a Git directory which lies elsewhere.
    pub fn point_at(&self, state: &RepoState) -> Result<()> {
        let repo = self.repo(state);
        let dot_git = repo.work_dir.join(".git");
        if repo.git_dir != dot_git {
            // Relative within the project, as for a submodule, so that the project can move.
            let is_inside = repo.git_dir.starts_with(self.root) && !state.is_linked();
            let target = if is_inside { path::relative(&repo.work_dir, &repo.git_dir) } else { repo.git_dir.clone() };
            let draft = path::on_disk(self.root, &pointer_draft(state));
            durable::Draft::with(draft, 0o666, &[b"gitdir: ", path::bytes(&target), b"\n"].concat())?
                .commit(&dot_git)?;
        }
        Ok(())
    }

    /// Builds aside and then moves into place with HEAD last, so that Git never sees half a repository.
    /// Objects and reflogs that a damaged directory still has are kept, and the rest goes to the trash.
    fn build(&self, repo: &Repo, state: &RepoState, known: Stamps, is_sound: bool) -> Result<()> {
        let dir = repo.git_dir.join(format!("{TEMPORARY_PREFIX}build"));
        durable::remove_tree(&dir)?;
        for dir in [&dir, &repo.objects_dir().join("pack"), &repo.objects_dir().join("info")] {
            fs::create_dir_all(dir).cannot("create", dir)?;
        }
        std::os::unix::fs::symlink("../objects", dir.join("objects")).cannot("write in", &dir)?;
        let draft = Repo::at(repo.work_dir.clone(), dir.clone(), dir.clone());
        let locker = Locker::new(&draft, self.worktree);
        let mut setup = self.objects.setup_files(state)?;
        setup.extend(state.setup.own_files.clone().into_iter().chain(state.own.operation.clone()));
        self.write_files(&locker, &dir, &setup)?;

        // Git must accept the directory before it can pack for it, and a reftable takes no ref
        // whose object is missing.
        let unborn = Refs::from([("HEAD".into(), refs::Target::Symbolic("refs/heads/main".into()))]);
        locker.create_refs(&unborn, state.setup.reftable)?;
        let index = self.objects.index(state)?;
        let roots = [self.objects.history_roots(state)?, closure::index_roots(&index), logged_roots(repo)].concat();
        self.give_objects(&draft, state, roots, if is_sound { Trust::Packs } else { Trust::Nothing })?;
        let transfer = Transfer::new(self, &draft, state.hash());
        let mut all = self.objects.refs(state)?;
        all.extend(state.own.refs.clone());
        all.retain(|_, target| target.id().is_none_or(|id| transfer.is_available(&id)));
        locker.create_refs(&all, state.setup.reftable)?;
        let stashes = self.objects.stashes(state)?;
        locker.rewrite_log(refs::STASH, |log| {
            log.extend(stashes.iter().filter(|stash| transfer.is_available(&stash.id)).cloned())
        })?;
        locker.replace(&draft.index_path(), &self.index_bytes(state, index, known)?)?;

        let head = fs::read(dir.join("HEAD")).cannot("read", &dir)?;
        ["objects", "HEAD"].iter().try_for_each(|name| remove_if_exists(dir.join(name)))?;
        let trash = self.new_trash();
        for name in ["HEAD", "HEAD.lock", "packed-refs"].iter().chain(&OPERATION_FILES) {
            self.trash(&repo.git_dir.join(name), &trash)?;
        }
        self.move_in(&dir, &repo.git_dir, &trash)?;
        durable::remove_tree(&dir)?;
        durable::sync(&repo.git_dir)?;
        Locker::new(repo, self.worktree).replace(&repo.git_dir.join("HEAD"), &head)
    }

    fn move_in(&self, from: &Path, to: &Path, trash: &Path) -> Result<()> {
        for name in list_if_exists(from)?.iter().map(fs::DirEntry::file_name) {
            let (from, to) = (from.join(&name), to.join(&name));
            if name != "refs" && name != "reftable" && from.is_dir() && to.is_dir() && !to.is_symlink() {
                self.move_in_merging(&from, &to, &trash.join(&name))?;
            } else {
                self.trash(&to, trash)?;
                fs::rename(&from, &to).cannot("write", &to)?;
            }
        }
        Ok(())
    }

    /// Moves each file, so that what else `to` holds stays.
    fn move_in_merging(&self, from: &Path, to: &Path, trash: &Path) -> Result<()> {
        for file in walkdir::WalkDir::new(from).into_iter().flatten().filter(|file| !file.file_type().is_dir()) {
            let (target, within) =
                (to.join(file.relative_path()), file.relative_path().parent().unwrap_or("".as_ref()));
            self.trash(&target, &trash.join(within))?;
            fs::create_dir_all(to.join(within))
                .and_then(|()| fs::rename(file.path(), &target))
                .cannot("write", &target)?;
        }
        Ok(())
    }

    /// Registers a linked worktree, whose files need not be there yet, and returns its index for
    /// [`Self::give_index`] to write. Its branch is made if the repository lacks it. `live` is
    /// that index, if another worktree is in this very state, so that the repository has all that it needs.
    pub fn begin_linked(&self, state: &RepoState, live: Option<Index>) -> Result<Index> {
        let repo = &self.repo(state);
        self.trash(&repo.git_dir, &self.new_trash())?;
        fs::create_dir_all(&repo.git_dir).cannot("create", &repo.git_dir)?;
        let locker = Locker::new(repo, self.worktree);
        let write = |name: &str, text: &[u8]| locker.replace(&repo.git_dir.join(name), &[text, b"\n"].concat());
        // As Git does, so that a `git worktree prune` passes over it meanwhile.
        fs::write(repo.git_dir.join("locked"), HALF_MADE).cannot("write in", &repo.git_dir)?;
        write("commondir", b"../..")?;
        self.write_files(&locker, &repo.git_dir, &state.setup.own_files)?;
        self.write_files(&locker, &repo.git_dir, &state.own.operation)?;

        let main = Repo::at(repo.work_dir.clone(), repo.common_dir.clone(), repo.common_dir.clone());
        let index = live.map_or_else(|| self.provide_for(&main, state), Ok)?;
        if let Some((branch, head)) = state.branch().zip(state.shared.head)
            && main.find_ref(branch)?.is_none()
        {
            Locker::new(&main, self.worktree).set_ref(
                branch,
                None,
                Some(&refs::Target::Id(head)),
                "snapfork: created",
            )?;
        }
        locker.create_refs(&state.own.refs, state.setup.reftable)?;
        write("gitdir", path::bytes(&repo.work_dir.join(".git")))?;
        Ok(index)
    }

    /// Gives `main` the objects that a worktree in `state` needs, and returns that worktree's index.
    fn provide_for(&self, main: &Repo, state: &RepoState) -> Result<Index> {
        let index = self.objects.index(state)?;
        let mut roots = closure::index_roots(&index);
        roots.extend(closure::target_roots(state.own.refs.values()).chain(state.shared.head.map(Root::Any)));
        roots.extend(self.objects.operation_roots(&state.own.operation, state.hash())?);
        self.give_objects(main, state, roots, Trust::Refs).map(|()| index)
    }

    /// Writes the index of a worktree that was begun, with the stamps of the files that match it.
    /// Returns its objects for [`Self::finish_linked`], unless HEAD has them all.
    pub fn give_index(&self, state: &RepoState, index: Index, known: Stamps) -> Result<Vec<Root>> {
        let repo = self.repo(state);
        let tree_of = |commit| self.objects.tree_of(&commit).ok();
        let is_clean = index.tree().is_some_and(|tree| state.shared.head.and_then(tree_of) == Some(tree));
        let staged = if is_clean { Vec::new() } else { closure::index_roots(&index) };
        Locker::new(&repo, self.worktree).replace(&repo.index_path(), &self.index_bytes(state, index, known)?)?;
        Ok(staged)
    }

    /// Unlocks the worktree. Until it had its index, nothing kept Git from pruning the `staged` objects.
    pub fn finish_linked(&self, state: &RepoState, staged: Vec<Root>) -> Result<()> {
        let repo = self.repo(state);
        if !staged.is_empty() {
            self.give_objects(&repo, state, staged, Trust::Refs)?;
        }
        remove_if_exists(repo.git_dir.join("locked"))
    }
}
