//! The Git side of a merge: the fork's commits, and those it made in submodules.

use gix::{ObjectId, index::State, merge::tree::TreatAsUnresolved};

use super::{inherited, repos::nested_state};
use crate::{
    apply::git_target::GitTarget,
    base::{
        error::{Result, refuse},
        text,
    },
    ops::{Workspace, export},
    project::{index::Index, refs::Target},
    vault::{
        forks::Fork,
        record,
        repo_state::{self, RepoState},
        tree::Flags,
    },
};

pub struct Bring<'a> {
    /// The parent.
    pub workspace: &'a Workspace<'a>,
    pub fork: &'a Fork,
    pub theirs: &'a [RepoState],
    /// The fork's files.
    pub files: ObjectId,
    /// The files that the merge starts from.
    pub base: ObjectId,
}

impl Bring<'_> {
    /// Returns what the user should know.
    pub fn run(&self, git: &mut GitTarget, commit: bool) -> Result<Vec<String>> {
        let objects = &self.workspace.objects;
        let first = inherited::first_step(self.workspace, self.fork)?;
        let (firsts, mut notes) = (objects.repos(&first.state)?, Vec::new());
        for theirs in self.theirs {
            let began = repo_state::find(&firsts, &theirs.path).and_then(|first| first.shared.head);
            match (repo_state::find(&git.repos, &theirs.path).cloned(), theirs.shared.head) {
                (Some(ours), Some(head)) if theirs.path.is_empty() && commit => {
                    self.bring_commits(git, ours, head, &first)?
                }
                _ if theirs.path.is_empty() || theirs.is_linked() => {}
                (Some(ours), Some(head)) if Some(head) != began && Some(head) != ours.shared.head => {
                    let follow = commit && ours.shared.head == began;
                    notes.push(self.bring_nested(git, ours, theirs, follow)?);
                }
                // A repository that the fork added.
                (None, _) if objects.find(self.base, &theirs.path)?.is_none() && !self.is_ignored(theirs)? => {
                    git.revive(&[nested_state(objects, theirs, &theirs.setup.git_dir, None)?], |_| true);
                }
                _ => {}
            }
        }
        Ok(notes)
    }

    fn is_ignored(&self, repo: &RepoState) -> Result<bool> {
        Ok(self.workspace.objects.find(self.files, &repo.path)?.is_some_and(|dir| dir.is(Flags::IGNORED)))
    }

    /// The fork's submodule has objects of its own, which go with it when it is dropped. A branch
    /// brings them over and keeps them.
    fn bring_nested(
        &self,
        git: &mut GitTarget,
        mut ours: RepoState,
        theirs: &RepoState,
        follow: bool,
    ) -> Result<String> {
        let (objects, head) = (&self.workspace.objects, Target::Id(theirs.shared.head.expect("it has a commit")));
        let (branch, mut refs) = (format!("snapfork/{}", self.fork.name), objects.refs(&ours)?);
        refs.insert(format!("refs/heads/{branch}").into(), head.clone());
        ours.shared.refs = objects.put_refs(&refs)?;
        if follow {
            ours.own.refs.insert("HEAD".into(), head);
            ours.index = theirs.index;
        }
        git.set(&theirs.path, Some(ours));
        Ok(format!("the fork's commits in {} are on its branch {branch}", text::escape(&theirs.path)))
    }

    /// Fast-forwards the parent, or adds a merge commit, and stages what that changes.
    fn bring_commits(
        &self,
        git: &mut GitTarget,
        mut ours: RepoState,
        theirs: ObjectId,
        first: &record::Record,
    ) -> Result<()> {
        let (objects, name) = (&self.workspace.objects, &self.fork.name);
        if !ours.own.operation.keys().all(|file| file == "MERGE_RR") {
            return Err(refuse("the parent is in the middle of a merge, rebase or cherry-pick")
                .hint("finish that, or leave out `--commit`")
                .into());
        }
        let repo = self.workspace.git_writer().repo(&ours).open()?.with_object_memory();
        let ancestor = ours.shared.head.and_then(|head| repo.merge_base(head, theirs).ok()?).map(|id| id.detach());
        if ancestor == Some(theirs) {
            return Ok(());
        }
        let tree_of = |commit: Option<ObjectId>| {
            commit.map_or(Ok(objects.hash().empty_tree()), |commit| {
                repo.find_commit(commit)?.tree_id().map(|id| id.detach())
            })
        };
        let (our_tree, their_tree) = (tree_of(ours.shared.head)?, tree_of(Some(theirs))?);
        let trees = inherited::Trees { ancestor: tree_of(ancestor)?, fork: their_tree, parent: our_tree };
        inherited::refuse_any(self.workspace, self.fork, &trees, first, tree_of(first.state.head)?)?;

        let (tip, tree) = match ours.shared.head.filter(|head| ancestor != Some(*head)) {
            None => (theirs, their_tree),
            Some(head) => {
                let mut merged =
                    repo.merge_commits(head, theirs, Default::default(), repo.tree_merge_options()?.into())?.tree_merge;
                if merged.has_unresolved_conflicts(TreatAsUnresolved::git()) {
                    let unresolved =
                        merged.conflicts.iter().filter(|conflict| conflict.is_unresolved(TreatAsUnresolved::git()));
                    let paths = text::some_of(unresolved.map(|conflict| conflict.ours.location()), 50);
                    return Err(refuse(format!("the commits of fork {name} conflict with the parent's: {paths}"))
                        .hint("rebase in the fork first, or leave out `--commit`")
                        .into());
                }
                let tree = merged.tree.write()?.detach();
                let bytes = record::commit(
                    tree,
                    [head, theirs],
                    &export::author(&repo),
                    format!("Merge fork {name}\n").as_bytes(),
                );
                (objects.put(gix::objs::Kind::Commit, &bytes)?, tree)
            }
        };
        let index_of = |tree: ObjectId| -> Result<RepoState> {
            // Git knows the empty tree without storing it.
            let mut index = if tree.is_empty_tree() {
                Index::empty(tree.kind())
            } else {
                Index::from_state(State::from_tree(&tree, &repo.objects, Default::default())?)
            };
            let index = objects.put_index(&mut index)?;
            Ok(RepoState { index, ..ours.clone() })
        };
        let (before, after) = (index_of(our_tree)?, index_of(tree)?);
        ours.index = git.merge_indexes(&before, &ours, &after)?;
        if !git.conflicts.is_empty() {
            return Err(refuse(format!(
                "the commits of fork {name} conflict with {}",
                text::some_of(&git.conflicts, 20)
            ))
            .hint("commit or unstage that in the parent first")
            .into());
        }
        for (kind, bytes) in
            repo.objects.reset_object_memory().into_iter().flat_map(|made| made.values().cloned().collect::<Vec<_>>())
        {
            objects.put(kind, &bytes)?;
        }
        match ours.branch().map(ToOwned::to_owned) {
            Some(branch) => {
                ours.shared.refs =
                    objects.put_refs(&objects.refs(&ours)?.into_iter().chain([(branch, Target::Id(tip))]).collect())?
            }
            None => drop(ours.own.refs.insert("HEAD".into(), Target::Id(tip))),
        }
        git.set(b"", Some(ours));
        Ok(())
    }
}
