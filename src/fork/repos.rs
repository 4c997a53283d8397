//! Gives a new fork its Git directories: a linked worktree's for itself, and a private one for each
//! submodule and nested repository, since a shared one would have two checkouts fight over it.

use std::path::{Path, PathBuf};

use gix::bstr::{BString, ByteSlice};

use crate::{
    apply::git::GitWriter,
    base::{codec::Coded, error::Result, path},
    capture::stamps::Stamps,
    ops::Workspace,
    project::{Locker, Project, index::Index, refs::Target, registry, repo::Repo},
    vault::{
        forks::Fork,
        links,
        objects::Objects,
        repo_state::{self, GitFile, GitFiles, RepoState},
    },
};

/// The fork's directory under the repository's `worktrees/`.
pub fn admin_dir(repo: &Repo, fork: &Fork) -> PathBuf {
    repo.common_dir.join("worktrees").join(format!("{}-{}", fork.name, &fork.worktree[..6]))
}

/// Registers the fork as a worktree of the project's repository, if it has one. That needs none of
/// the fork's files. Returns its state and its index, for [`GitWriter::give_index`].
pub fn begin(
    parent: &Workspace,
    writer: &GitWriter,
    fork: &Fork,
    states: &[RepoState],
) -> Result<Option<(RepoState, Index)>> {
    let Some((repo, state)) = parent.project.repo().zip(repo_state::find(states, b"")) else { return Ok(None) };
    let (own, tip) = own_state(writer.objects, state, &repo, fork)?;
    let is_now = parent.repos()?.first() == Some(state) && !state.shared.objects_lost && !state.index.damaged;
    let live = is_now.then(|| Index::load(&repo).ok()).flatten();
    let index = writer.begin_linked(&own, live.filter(|index| index.digest(&index.all()) == state.index.digest))?;
    if let Some((branch, tip)) = fork.branch_ref().zip(tip) {
        Locker::new(&repo, writer.worktree).set_ref(
            branch.as_bytes(),
            None,
            Some(&Target::Id(tip)),
            "snapfork: created",
        )?;
    }
    registry::mark(&fork.path, &own.setup.git_dir, &parent.project.identity.sibling(&fork.worktree));
    Ok(Some((own, index)))
}

/// Gives the fork's files their repositories. `own` is the state that [`begin`] returned, and `states`
/// are those of the worktree `source`.
pub fn attach(
    writer: &GitWriter,
    own: Option<&RepoState>,
    source: &Project,
    states: &[RepoState],
    known: Stamps,
) -> Result<()> {
    let theirs = GitWriter { root: &source.root, ..*writer };
    let modules = own.map(|own| (theirs.repo(&states[0]).git_dir, own.setup.git_dir.clone()));
    own.map(|own| writer.point_at(own)).transpose()?;
    for state in states.iter().filter(|state| !state.path.is_empty() && !state.is_linked()) {
        let donor = theirs.repo(state);
        let nested = nested_state(writer.objects, state, &donor.git_dir, modules.as_ref())?;
        // Objects never change, so both can have the same files, as after `git clone --local`.
        let is_linked = donor.is_whole() && links::share_objects(&donor, &writer.repo(&nested).objects_dir())?;
        writer.rebuild_over(&nested, known, is_linked)?;
    }
    Ok(())
}

/// The fork's own state, and where its branch goes if HEAD is not on it.
fn own_state(
    objects: &Objects,
    state: &RepoState,
    repo: &Repo,
    fork: &Fork,
) -> Result<(RepoState, Option<gix::ObjectId>)> {
    let (mut own, branch) = (state.clone(), BString::from(fork.branch_ref().unwrap_or_default()));
    (own.setup.git_dir, own.setup.common_dir) = (admin_dir(repo, fork), repo.common_dir.clone());
    without_location(objects, &mut own.setup.own_files, "config.worktree")?;
    // A bisection, and the branches that a rebase would update along the way, stay the parent's.
    own.own.refs.retain(|name, _| !name.starts_with(b"refs/bisect/") && !name.starts_with(b"BISECT_"));
    own.own.operation.retain(|name, _| !name.starts_with(b"BISECT_") && !name.ends_with(b"/update-refs"));

    for dir in ["rebase-merge", "rebase-apply"] {
        let file = |name: &str| BString::from(format!("{dir}/{name}"));
        if let Some(GitFile::File(tip, _)) = own.own.operation.get(&file("orig-head")).cloned()
            && let Some(GitFile::File(name, _)) = own.own.operation.get_mut(&file("head-name"))
        {
            // HEAD stays detached, and finishing the rebase moves the fork's branch, not the parent's.
            *name = objects.put_bytes(&[branch.as_slice(), b"\n"].concat())?;
            return Ok((own, Target::parse(&objects.read_content(&tip)?).and_then(|tip| tip.id())));
        }
    }
    own.own.refs.insert("HEAD".into(), Target::Symbolic(branch));
    Ok((own, None))
}

/// `modules` has the Git directory of the source and that of the fork.
pub fn nested_state(
    objects: &Objects,
    state: &RepoState,
    git_dir: &Path,
    modules: Option<&(PathBuf, PathBuf)>,
) -> Result<RepoState> {
    let mut nested = state.clone();
    let absorbed = modules.and_then(|(theirs, ours)| Some(ours.join(git_dir.strip_prefix(theirs).ok()?)));
    nested.setup.git_dir = absorbed.unwrap_or_else(|| path::os(&state.path).join(".git"));
    nested.setup.common_dir.clone_from(&nested.setup.git_dir);
    nested.shared.siblings.clear();
    let mut files = objects.setup_files(state)?;
    without_location(objects, &mut files, "config")?;
    without_location(objects, &mut nested.setup.own_files, "config.worktree")?;
    nested.setup.files = objects.put_json(&files.encode())?;
    Ok(nested)
}

/// Takes `core.worktree` out of a configuration file: it names the parent's files.
fn without_location(objects: &Objects, files: &mut GitFiles, name: &str) -> Result<()> {
    let Some(GitFile::File(content, _)) = files.get_mut(name.as_bytes().as_bstr()) else { return Ok(()) };
    let mut text = objects.read_content(content)?;
    let mut config =
        gix::config::File::from_bytes_owned(&mut text, gix::config::file::Metadata::api(), Default::default())?;
    if let Ok(mut values) = config.raw_values_mut("core.worktree") {
        values.delete_all();
    }
    *content = objects.put_bytes(&config.to_bstring())?;
    Ok(())
}
