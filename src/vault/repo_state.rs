//! A repository's state at one step, as the vault stores it.

use std::{collections::BTreeMap, path::PathBuf};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    hash,
    objs::Kind,
};
use serde::{Deserialize, Serialize};

use super::{
    content::Content,
    diff::pair_up,
    objects::Objects,
    record::{RefChange, State},
};
use crate::{
    base::{
        codec::{self, is_default},
        error::{Context, Result},
    },
    project::{
        index::Index,
        refs::{LogEntry, Refs, Target},
        repo::Sibling,
    },
};

/// Files of a Git directory, by their paths in it.
pub type GitFiles = BTreeMap<BString, GitFile>;

#[derive(Clone, Debug, PartialEq)]
pub enum GitFile {
    File(Content, u16),
    Link(BString),
}

impl codec::Coded for GitFile {
    type Form = (Option<u16>, String);
    fn encode(&self) -> Self::Form {
        match self {
            GitFile::File(content, perm) => (Some(*perm), content.encode()),
            GitFile::Link(target) => (None, target.encode()),
        }
    }
    fn decode(form: Self::Form) -> Option<Self> {
        match form {
            (Some(perm), content) => Some(GitFile::File(Content::decode(content)?, perm)),
            (None, target) => BString::decode(target).map(GitFile::Link),
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct RepoState {
    /// Its working directory in the project: empty for the project's own repository.
    #[serde(with = "codec")]
    pub path: BString,
    pub setup: Setup,
    pub own: Own,
    pub shared: Shared,
    pub index: IndexState,
}

/// What it takes to rebuild the Git directory. A change here is no step.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Setup {
    /// Relative to the project's root when they are inside it.
    #[serde(with = "codec")]
    pub git_dir: PathBuf,
    #[serde(with = "codec")]
    pub common_dir: PathBuf,
    #[serde(default, skip_serializing_if = "is_default")]
    pub sha256: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reftable: bool,
    /// A blob with the common directory's configuration and hooks, as JSON `GitFiles`.
    #[serde(with = "codec")]
    pub files: ObjectId,
    /// This worktree's own configuration.
    #[serde(default, with = "codec", skip_serializing_if = "is_default")]
    pub own_files: GitFiles,
}

/// What belongs to this worktree alone.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Own {
    /// HEAD, and the refs of an operation in progress.
    #[serde(with = "codec")]
    pub refs: Refs,
    /// The files of a merge, rebase, cherry-pick or bisection in progress.
    #[serde(default, with = "codec", skip_serializing_if = "is_default")]
    pub operation: GitFiles,
}

/// What all worktrees share.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Shared {
    /// One `<name> <target>` line for each ref.
    #[serde(with = "codec")]
    pub refs: Content,
    /// A blob with the stashes as JSON, oldest first.
    #[serde(with = "codec")]
    pub stashes: ObjectId,
    /// The commit that HEAD leads to.
    #[serde(with = "codec")]
    pub head: Option<ObjectId>,
    /// That commit is not in the repository.
    #[serde(default, skip_serializing_if = "is_default")]
    pub objects_lost: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub siblings: Vec<Sibling>,
    /// Tells the repository from one made in its place.
    pub birth: u64,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct IndexState {
    /// The index without its stat data, or its very bytes if it is damaged.
    #[serde(with = "codec")]
    pub content: Content,
    /// The same for indexes that mean the same.
    pub digest: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub damaged: bool,
}

impl RepoState {
    pub fn hash(&self) -> hash::Kind {
        if self.setup.sha256 { hash::Kind::Sha256 } else { hash::Kind::Sha1 }
    }

    pub fn head(&self) -> Option<&Target> {
        self.own.refs.get(b"HEAD".as_bstr())
    }

    pub fn branch(&self) -> Option<&gix::bstr::BStr> {
        self.head().and_then(Target::branch)
    }

    pub fn is_linked(&self) -> bool {
        self.setup.git_dir != self.setup.common_dir
    }

    pub fn is_busy_elsewhere(&self, branch: &[u8]) -> bool {
        self.shared.siblings.iter().any(|sibling| sibling.branch.as_ref().is_some_and(|busy| busy == branch))
    }
}

pub fn find<'a>(repos: &'a [RepoState], path: &[u8]) -> Option<&'a RepoState> {
    repos.iter().find(|repo| repo.path == path)
}

fn parse_refs<'a>(lines: impl Iterator<Item = &'a [u8]>) -> Result<Refs> {
    let parse = |line: &[u8]| {
        let (name, target) = line.split_once_str(" ")?;
        Some((name.into(), Target::parse(target)?))
    };
    lines.map(parse).collect::<Option<_>>().context("a list of refs is damaged")
}

impl Objects {
    pub fn put_json(&self, value: &impl Serialize) -> Result<ObjectId> {
        self.put(Kind::Blob, &serde_json::to_vec(value)?)
    }

    pub fn json<T: serde::de::DeserializeOwned>(&self, id: &ObjectId) -> Result<T> {
        serde_json::from_slice(&self.read(id)?).with_context(|| format!("object {id} is damaged in the vault"))
    }

    /// The project's repository first, if it had one, then the nested ones by path.
    pub fn repos(&self, state: &State) -> Result<Vec<RepoState>> {
        self.json(&state.git)
    }

    pub fn put_refs(&self, refs: &Refs) -> Result<Content> {
        let mut lines = Vec::with_capacity(refs.len() * 80);
        for (name, target) in refs {
            lines.extend_from_slice(name);
            lines.push(b' ');
            target.write_line(&mut lines);
        }
        self.put_bytes(&lines)
    }

    pub fn refs(&self, repo: &RepoState) -> Result<Refs> {
        parse_refs(self.read_content(&repo.shared.refs)?.lines())
    }

    /// The shared refs that differ. Only their lines are parsed, since there may be thousands of others.
    pub fn ref_changes(&self, old: &RepoState, new: &RepoState) -> Result<Vec<RefChange>> {
        let (old, new) = (self.read_content(&old.shared.refs)?, self.read_content(&new.shared.refs)?);
        // A space sorts before every byte of a name, so the lines are in order too.
        let differing = pair_up(old.lines(), new.lines(), Ord::cmp).filter(|(old, new)| old.is_none() || new.is_none());
        let (old, new): (Vec<_>, Vec<_>) = differing.unzip();
        Ok(RefChange::between(&parse_refs(old.into_iter().flatten())?, &parse_refs(new.into_iter().flatten())?))
    }

    pub fn stashes(&self, repo: &RepoState) -> Result<Vec<LogEntry>> {
        self.json(&repo.shared.stashes)
    }

    pub fn put_index(&self, index: &mut Index) -> Result<IndexState> {
        Ok(IndexState {
            content: self.put_bytes(&index.portable()?)?,
            digest: index.digest(&index.all()),
            damaged: false,
        })
    }

    /// The index, or an empty one if it was damaged.
    pub fn index(&self, repo: &RepoState) -> Result<Index> {
        if repo.index.damaged {
            return Ok(Index::empty(repo.hash()));
        }
        Index::from_bytes(&self.read_content(&repo.index.content)?, repo.hash())
    }

    pub fn setup_files(&self, repo: &RepoState) -> Result<GitFiles> {
        codec::Coded::decode(self.json(&repo.setup.files)?)
            .context("a repository's configuration is damaged in the vault")
    }
}
