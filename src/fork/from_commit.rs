//! A fork that starts clean from a commit. Unlike a step, a commit holds Git's form of each file,
//! so this is the one place where filters run: without them LFS files would be pointers.

use std::{path::Path, sync::atomic::AtomicBool};

use gix::{
    ObjectId,
    index::{State, entry::Mode},
    worktree::{stack::state::attributes::Source, state::checkout},
};

use crate::{
    base::{
        copy,
        error::{Context, IoContext, Result, bail, refuse},
        path, text,
    },
    capture::Known,
    ops::Workspace,
    project::{
        git,
        index::Index,
        refs::{Refs, Target},
        repo::Repo,
    },
    vault::repo_state::{self, Own, RepoState},
};

/// The commit that the user's `text` names.
pub fn resolve(repo: &Repo, text: &str) -> Result<ObjectId> {
    let spec = format!("{text}^{{commit}}");
    let found = if repo.is_reftable() {
        let output =
            git::run(git::command(&repo.git_dir).args(["rev-parse", "--verify", "--end-of-options", &spec]), b"");
        output.ok().and_then(|id| Target::parse(&id)?.id())
    } else {
        repo.open()?.rev_parse_single(spec.as_str()).ok().map(|id| id.detach())
    };
    Ok(found.ok_or_else(|| refuse(format!("`{}` names no commit", text::escape(text))))?)
}

/// The states of a clean checkout of `commit`, with each submodule whose commit the parent has.
pub fn repos(parent: &Workspace, commit: &str) -> Result<Vec<RepoState>> {
    let now = parent.repos()?;
    let own = repo_state::find(&now, b"").ok_or_else(|| refuse("a plain folder has no commits to start from"))?;
    let (mut states, mut pending) = (Vec::new(), vec![(own, resolve(&parent.git_writer().repo(own), commit)?)]);
    while let Some((current, commit)) = pending.pop() {
        let repo = parent.git_writer().repo(current).open()?;
        let Ok(tree) = repo.find_commit(commit).and_then(|commit| commit.tree_id()) else { continue };
        let mut index = Index::from_state(State::from_tree(&tree, &repo.objects, Default::default())?);
        for entry in index.state().entries().iter().filter(|entry| entry.mode == Mode::COMMIT) {
            pending.extend(
                repo_state::find(&now, &path::join(&current.path, entry.path(index.state())))
                    .map(|nested| (nested, entry.id)),
            );
        }
        let own = Own { refs: Refs::from([("HEAD".into(), Target::Id(commit))]), operation: Default::default() };
        let mut state = RepoState { own, index: parent.objects.put_index(&mut index)?, ..current.clone() };
        state.shared.head = Some(commit);
        state.setup.own_files.clear();
        states.push(state);
    }
    states.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(states)
}

pub fn check_out(parent: &Workspace, states: &[RepoState], draft: &Path) -> Result<Known> {
    let (mut known, mtime) = (Known::new(), super::build::source_time());
    for state in states {
        let (repo, dir) = (parent.git_writer().repo(state).open()?, path::on_disk(draft, &state.path));
        std::fs::create_dir_all(&dir).cannot("create", &dir)?;
        let mut index = parent.objects.index(state)?.into_state();
        let options =
            checkout::Options { destination_is_initially_empty: true, ..repo.checkout_options(Source::IdMapping)? };
        let (objects, quiet) = (repo.objects.clone().into_arc()?, gix::progress::Discard);
        let outcome = checkout(&mut index, &dir, objects, &quiet, &quiet, &AtomicBool::new(false), options)
            .context("cannot check the commit out")?;
        if let Some(path) = outcome
            .collisions
            .iter()
            .map(|found| &found.path)
            .chain(outcome.errors.iter().map(|found| &found.path))
            .next()
        {
            bail!("cannot check {} out", text::escape(path));
        }
        let root = copy::open_dir(rustix::fs::CWD, &dir).cannot("open", &dir)?;
        for entry in index.entries().iter().filter(|entry| entry.mode != Mode::COMMIT) {
            let file = entry.path(&index);
            rustix::fs::utimensat(&root, &**file, &copy::times(mtime), rustix::fs::AtFlags::SYMLINK_NOFOLLOW)?;
            let stamp = crate::base::stamp::Stamp::at(&root, &**file)?;
            known.insert(path::join(&state.path, file), (stamp, entry.id.into()));
        }
    }
    Ok(known)
}
