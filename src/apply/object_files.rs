//! Object files that were rewritten, as by a `sed -i` over the whole project. Git has them by
//! name, so it would never take them again.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use gix::{ObjectId, hash::Kind};

use super::git::GitWriter;
use crate::{
    base::{
        durable::Draft,
        error::{IoContext, Result, list_if_exists, remove_if_exists},
        stamp::{SECOND, Stamp},
    },
    project::repo::Repo,
    vault::{
        odb::{self, Odb},
        repo_state::RepoState,
    },
};

/// The files of one repository that Git cannot read.
pub struct Spoiled {
    repo: Repo,
    /// Each with the vault's copy, if there is one.
    files: Vec<(PathBuf, Option<PathBuf>)>,
    /// Loose objects without such a copy. The vault may have them packed.
    ids: Vec<ObjectId>,
}

/// Packs and their indexes end with a checksum of all that precedes it.
fn has_right_checksum(path: &Path, hash: Kind) -> Result<bool> {
    let mut file = File::open(path).cannot("read", path)?;
    let Some(length) = file.metadata()?.len().checked_sub(hash.len_in_bytes() as u64) else { return Ok(false) };
    let (mut hasher, mut checksum) = (gix::hash::io::Write::new(io::sink(), hash), Vec::new());
    io::copy(&mut (&mut file).take(length), &mut hasher)
        .and_then(|_| file.read_to_end(&mut checksum))
        .cannot("read", path)?;
    Ok(hasher.hash.try_finalize()?.as_slice() == checksum)
}

impl GitWriter<'_> {
    /// Looks only at what was written after `since`, in milliseconds.
    pub fn spoiled(&self, state: &RepoState, since: i64) -> Result<Option<Spoiled>> {
        let (hash, dir) = (state.hash(), self.repo(state).objects_dir());
        let (theirs, vault) = (Odb::new(hash, vec![dir.clone()]), self.vault.objects_dir(hash));
        // Some file systems round their times.
        let since = since.saturating_mul(1_000_000).saturating_sub(2 * SECOND);
        let is_recent = |path: &Path| Stamp::of_path(path).is_ok_and(|stamp| stamp.mtime >= since);
        let saved = |path: &Path| {
            let saved = vault.join(path.strip_prefix(&dir).ok()?);
            (!Stamp::of_path(&saved).ok()?.is_same_file(&Stamp::of_path(path).ok()?)).then_some(saved)
        };

        let (mut files, mut ids) = (Vec::new(), Vec::new());
        for fan in odb::fan_out(&dir)?.iter().filter(|fan| is_recent(fan)) {
            for (id, path) in odb::loose_in(fan)?.into_iter().filter(|(_, path)| is_recent(path)) {
                if !theirs.is_intact(&id).unwrap_or(false) {
                    let saved = saved(&path);
                    ids.extend(saved.is_none().then_some(id));
                    files.push((path, saved));
                }
            }
        }
        let packed = list_if_exists(dir.join("pack"))?.into_iter().map(|entry| entry.path());
        for path in packed.chain([dir.join("info/commit-graph")]).filter(|path| is_recent(path)) {
            let is_optional = [".rev", ".bitmap", "multi-pack-index", "commit-graph"]
                .iter()
                .any(|end| path.as_os_str().as_encoded_bytes().ends_with(end.as_bytes()));
            let saved = saved(&path);
            if (saved.is_some() || is_optional) && !has_right_checksum(&path, hash).unwrap_or(true) {
                files.push((path, saved));
            }
        }
        Ok((!files.is_empty()).then(|| Spoiled { repo: self.repo(state), files, ids }))
    }

    pub fn replace_spoiled(&self, Spoiled { repo, files, ids }: &Spoiled) -> Result<()> {
        let trash = self.new_trash();
        for (path, saved) in files {
            let Some(saved) = saved else {
                self.trash(path, &trash)?;
                continue;
            };
            // Git's own gc removes a draft of this name that a kill leaves.
            let mut draft = Draft::create(path.with_file_name(format!("tmp_obj_{}", self.worktree)), 0o444)?;
            File::open(saved).and_then(|mut saved| io::copy(&mut saved, &mut draft.file)).cannot("write", path)?;
            draft.commit(path)?;
        }
        for id in ids {
            // It was linked after it was spoiled.
            remove_if_exists(odb::loose_path(&self.vault.objects_dir(id.kind()), id))?;
        }
        self.mend(repo, ids)
    }
}
