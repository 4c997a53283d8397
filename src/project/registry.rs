//! Which timeline belongs to which directory.
//!
//! Three things record it. The vault's own note of each worktree is the truth. The registry maps a
//! path to it, and so finds a project that has lost its `.git`. The marker in the Git directory
//! travels with the project, and so finds one that has moved.

use std::{
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::{home::Home, repo::Repo};
use crate::base::{
    self, codec, durable,
    error::{Result, list_if_exists, remove_if_exists},
    path,
    stamp::Stamp,
};

pub const MARKER: &str = "snapfork";

/// Names one worktree's timeline.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Identity {
    pub vault: String,
    pub worktree: String,
}

#[derive(Serialize, Deserialize)]
struct Marker {
    #[serde(flatten)]
    identity: Identity,
    #[serde(with = "codec")]
    path: PathBuf,
    /// Of the Git directory. A rename keeps it and a copy does not.
    inode: u64,
}

/// The vault's note of a worktree.
#[derive(Clone, Serialize, Deserialize)]
pub struct Place {
    #[serde(with = "codec")]
    pub path: PathBuf,
    /// Whether it is a linked worktree, which has no repository of its own.
    pub linked: bool,
}

impl Identity {
    pub fn new_project(root: &Path) -> Self {
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let slug: String = name.chars().filter(|&c| is_id_char(c)).take(32).collect();
        Identity { vault: format!("{slug}-{}", base::random_id()), worktree: "main".into() }
    }

    pub fn new_worktree(&self) -> Self {
        self.sibling(base::random_id())
    }

    pub fn sibling(&self, worktree: impl Into<String>) -> Self {
        Identity { vault: self.vault.clone(), worktree: worktree.into() }
    }

    /// A marker comes with the repository, which may be somebody else's: it must not name a path.
    fn is_well_formed(&self) -> bool {
        [&self.vault, &self.worktree].iter().all(|id| !id.is_empty() && id.len() < 64 && id.chars().all(is_id_char))
    }
}

fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_')
}

impl Home {
    pub fn vault_dir(&self, identity: &Identity) -> PathBuf {
        self.vaults().join(&identity.vault)
    }

    /// Where a worktree's own notes and caches are.
    pub fn state_dir(&self, identity: &Identity) -> PathBuf {
        self.vault_dir(identity).join("timelines").join(&identity.worktree)
    }

    fn entry(&self, root: &Path) -> PathBuf {
        self.dir().join("paths").join(base::key(path::bytes(root)))
    }

    pub fn place(&self, identity: &Identity) -> Result<Option<Place>> {
        durable::read_json(&self.state_dir(identity).join("place.json"))
    }

    /// The worktree that lives, or last lived, at `root`.
    pub fn registered(&self, root: &Path) -> Result<Option<(Identity, Place)>> {
        let Some(identity) = durable::read_json::<Identity>(&self.entry(root))? else { return Ok(None) };
        Ok(self.place(&identity)?.filter(|place| place.path == root).map(|place| (identity, place)))
    }

    /// Notes the identity of a new project before its vault is made. If an earlier attempt was cut
    /// short, this returns that one's, so that no half-made vault is left behind.
    pub(super) fn reserve(&self, root: &Path, fresh: &Identity) -> Result<Identity> {
        match durable::read_json::<Identity>(&self.entry(root))? {
            Some(earlier) if earlier.worktree == fresh.worktree && self.worktrees(&earlier.vault)?.is_empty() => {
                Ok(earlier)
            }
            _ => self.write_entry(root, fresh).map(|()| fresh.clone()),
        }
    }

    pub fn register(&self, identity: &Identity, place: &Place) -> Result<()> {
        let state = self.state_dir(identity);
        durable::create_private_dir(&state)?;
        durable::write_json(&state.join("place.json"), place)?;
        durable::sync_parent(&state)?;
        self.write_entry(&place.path, identity)
    }

    fn write_entry(&self, root: &Path, identity: &Identity) -> Result<()> {
        if durable::read_json(&self.entry(root))?.as_ref() == Some(identity) {
            return Ok(());
        }
        durable::create_private_dir(&self.dir().join("paths"))?;
        durable::write_json(&self.entry(root), identity)
    }

    pub fn unregister(&self, identity: &Identity, root: &Path) -> Result<()> {
        let entry = self.entry(root);
        if durable::read_json(&entry)?.as_ref() == Some(identity) { remove_if_exists(entry) } else { Ok(()) }
    }

    /// Every worktree that the vault named `vault` knows, whether or not it still exists.
    pub fn worktrees(&self, vault: &str) -> Result<Vec<(Identity, Place)>> {
        let mut found = Vec::new();
        for entry in list_if_exists(self.vaults().join(vault).join("timelines"))? {
            let identity = Identity { vault: vault.into(), worktree: entry.file_name().to_string_lossy().into() };
            found.extend(self.place(&identity)?.map(|place| (identity, place)));
        }
        found.sort_by(|(_, a), (_, b)| (a.linked, &a.path).cmp(&(b.linked, &b.path)));
        Ok(found)
    }

    /// Every worktree of every vault.
    pub fn all_worktrees(&self) -> Result<Vec<(Identity, Place)>> {
        let mut found = Vec::new();
        for vault in list_if_exists(self.vaults())? {
            found.extend(self.worktrees(&vault.file_name().to_string_lossy())?);
        }
        found.sort_by(|(_, a), (_, b)| a.path.cmp(&b.path));
        Ok(found)
    }

    /// The identity that the marker in `git_dir` claims for the worktree at `root`, unless the
    /// marker was copied there from a project that still exists.
    pub(super) fn marked(
        &self,
        root: &Path,
        git_dir: &Path,
        is_registered: impl Fn(&Identity) -> bool,
    ) -> Result<Option<Identity>> {
        let Some(marker) = read_marker(git_dir) else { return Ok(None) };
        let is_copy = !is_registered(&marker.identity)
            && self.place(&marker.identity)?.is_some_and(|place| {
                let original = || Repo::locate(&place.path).and_then(|repo| marked_as(&repo.git_dir));
                let was_renamed = marker.path != root && inode(git_dir) == marker.inode;
                place.path != root && !was_renamed && original().as_ref() == Some(&marker.identity)
            });
        Ok((!is_copy).then_some(marker.identity))
    }
}

fn inode(path: &Path) -> u64 {
    Stamp::of_path(path).map_or(0, |stamp| stamp.inode)
}

fn read_marker(git_dir: &Path) -> Option<Marker> {
    let marker: Marker = serde_json::from_slice(&fs::read(git_dir.join(MARKER)).ok()?).ok()?;
    marker.identity.is_well_formed().then_some(marker)
}

pub fn marked_as(git_dir: &Path) -> Option<Identity> {
    read_marker(git_dir).map(|marker| marker.identity)
}

/// Leaves the marker if it can: in a read-only repository the registry alone must do.
pub fn mark(root: &Path, git_dir: &Path, identity: &Identity) {
    let marker = Marker { identity: identity.clone(), path: root.to_owned(), inode: inode(git_dir) };
    let write = || -> Result<()> {
        let draft = git_dir.join(MARKER).with_extension("draft");
        durable::Draft::with(draft, 0o600, &serde_json::to_vec(&marker)?)?.commit(&git_dir.join(MARKER))
    };
    let _ = write();
}
