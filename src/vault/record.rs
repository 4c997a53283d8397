//! One entry of a timeline: a commit whose tree is the files and whose message is this, as JSON.

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    objs,
};
use serde::{Deserialize, Serialize};

use super::{diff::Counts, objects::Objects};
use crate::{
    base::{
        codec::{self, is_default},
        error::{Context, Result},
    },
    project::refs::{self, LogEntry, Refs, Target},
};

/// Everything about a worktree at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct State {
    #[serde(with = "codec")]
    pub files: ObjectId,
    /// A blob with the state of each repository, as a JSON list of `RepoState`.
    #[serde(with = "codec")]
    pub git: ObjectId,
    /// The tree that is published: what `git add -A` would take, without private files.
    #[serde(default, with = "codec", skip_serializing_if = "is_default")]
    pub public: Option<ObjectId>,
    /// The commit that HEAD led to.
    #[serde(default, with = "codec", skip_serializing_if = "is_default")]
    pub head: Option<ObjectId>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[repr(u8)]
pub enum Kind {
    /// Changes that no known call made.
    #[default]
    Outside,
    /// An agent's tool call.
    Tool,
    Run,
    Snap,
    Restore,
    Undo,
    Redo,
    /// The first step of a fork.
    Fork,
    Merge,
    Sync,
    Drop,
    Recover,
    // The rest are marks: they have no number and cannot be undone.
    /// The state moved on in a way that is no change to the user, as when a build directory appears.
    Quiet = 64,
    Prompt,
    SessionStart,
    SessionEnd,
    Goal,
    Verify,
}

impl Kind {
    pub fn is_step(self) -> bool {
        (self as u8) < Kind::Quiet as u8
    }

    /// Whether a program made the change between two snapshots of its own.
    pub fn is_call(self) -> bool {
        matches!(self, Kind::Tool | Kind::Run)
    }

    /// Whether snapfork itself rewrote files.
    pub fn is_rewrite(self) -> bool {
        matches!(self, Kind::Restore | Kind::Undo | Kind::Redo | Kind::Merge | Kind::Sync | Kind::Recover)
    }

    pub fn name(self) -> String {
        serde_json::to_value(self).ok().and_then(|name| name.as_str().map(str::to_owned)).unwrap_or_default()
    }
}

/// Who did it, and what they were doing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Cause {
    pub kind: Kind,
    /// The call, the note, or a mark's text.
    #[serde(skip_serializing_if = "is_default")]
    pub label: String,
    #[serde(skip_serializing_if = "is_default")]
    pub session: Option<String>,
    /// The session's title, in the marks of its prompts and of its start and end.
    #[serde(skip_serializing_if = "is_default")]
    pub title: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub subagent: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub call: Option<String>,
    /// Something else may have been writing at the same time.
    #[serde(skip_serializing_if = "is_default")]
    pub shared: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    /// For an undo or a redo, the steps that it reverses.
    #[serde(skip_serializing_if = "is_default")]
    pub reverses: Vec<u64>,
    /// For a merge or a sync, the state that later merges start from.
    #[serde(skip_serializing_if = "is_default")]
    pub merged: Option<Merged>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merged {
    /// The fork's worktree.
    pub fork: String,
    #[serde(with = "codec")]
    pub base: ObjectId,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Passed,
    Failed,
    Interrupted,
}

impl Cause {
    pub fn new(kind: Kind, label: impl Into<String>) -> Self {
        Cause { kind, label: label.into(), ..Cause::default() }
    }
}

/// What a step did to the refs that all worktrees of one repository share.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SharedChanges {
    #[serde(with = "codec", skip_serializing_if = "is_default")]
    pub repo: BString,
    #[serde(skip_serializing_if = "is_default")]
    pub refs: Vec<RefChange>,
    #[serde(skip_serializing_if = "is_default")]
    pub stashed: Vec<LogEntry>,
    #[serde(skip_serializing_if = "is_default")]
    pub dropped: Vec<LogEntry>,
}

impl SharedChanges {
    pub fn is_empty(&self) -> bool {
        self.refs.is_empty() && self.stashed.is_empty() && self.dropped.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefChange {
    #[serde(with = "codec")]
    pub name: BString,
    #[serde(with = "codec")]
    pub old: Option<Target>,
    #[serde(with = "codec")]
    pub new: Option<Target>,
}

impl RefChange {
    /// In order of name.
    pub fn between(old: &Refs, new: &Refs) -> Vec<Self> {
        let differing = super::diff::pair_up(old, new, |old, new| old.0.cmp(new.0)).filter(|(old, new)| old != new);
        differing
            .map(|(old, new)| RefChange {
                name: old.or(new).expect("one side has it").0.clone(),
                old: old.map(|(_, target)| target.clone()),
                new: new.map(|(_, target)| target.clone()),
            })
            .collect()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// A step's number. A mark has that of the step before it.
    pub step: u64,
    /// The step before this one in its worktree, or 0. It tells a thinned gap from none.
    /// In a mark, the step that it is about.
    #[serde(default, skip_serializing_if = "is_default")]
    pub follows: u64,
    /// Milliseconds since the Unix epoch.
    pub time: i64,
    #[serde(flatten)]
    pub cause: Cause,
    #[serde(flatten)]
    pub state: State,
    #[serde(flatten)]
    pub counts: Counts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub shared_refs: Vec<SharedChanges>,
    /// The step changed Git state that it owns.
    #[serde(default, skip_serializing_if = "is_default")]
    pub git_changed: bool,
    /// The step changed nothing, and exists for its name or note.
    #[serde(default, skip_serializing_if = "is_default")]
    pub empty: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub published: bool,
}

impl Record {
    pub fn is_step(&self) -> bool {
        self.cause.kind.is_step()
    }

    /// The commit that stands for this step in the project's repository, and its id.
    pub fn public_commit(&self) -> Option<(ObjectId, Vec<u8>)> {
        let tree = self.state.public.filter(|_| self.published)?;
        let bytes = commit(tree, self.state.head, &refs::signature(self.time), format!("{}\n", self.step).as_bytes());
        Some((objs::compute_hash(tree.kind(), objs::Kind::Commit, &bytes).ok()?, bytes))
    }

    pub fn public_id(&self) -> Option<ObjectId> {
        self.public_commit().map(|(id, _)| id)
    }
}

pub fn commit(tree: ObjectId, parents: impl IntoIterator<Item = ObjectId>, who: &str, message: &[u8]) -> Vec<u8> {
    let parents: String = parents.into_iter().map(|parent| format!("parent {parent}\n")).collect();
    [format!("tree {tree}\n{parents}author {who}\ncommitter {who}\n\n").as_bytes(), message].concat()
}

impl Objects {
    pub fn put_record(&self, record: &Record, parent: Option<ObjectId>) -> Result<ObjectId> {
        let message = serde_json::to_string(record)? + "\n";
        self.put(
            objs::Kind::Commit,
            &commit(record.state.files, parent, &refs::signature(record.time), message.as_bytes()),
        )
    }

    /// The record in the commit `id`, and the commit before it.
    pub fn record(&self, id: &ObjectId) -> Result<(Record, Option<ObjectId>)> {
        let bytes = self.read(id)?;
        let parse = || {
            let parent = objs::CommitRefIter::from_bytes(&bytes, self.hash()).parent_ids().next();
            Some((serde_json::from_slice(bytes.split_once_str("\n\n")?.1).ok()?, parent))
        };
        parse().with_context(|| format!("the step in commit {id} is damaged"))
    }
}
