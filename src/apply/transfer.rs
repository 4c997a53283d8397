//! Gives a repository back objects that the vault has kept for it.

use std::{ffi::OsStr, fs, os::unix::ffi::OsStrExt};

use gix::{ObjectId, bstr::ByteSlice, hashtable::HashSet, objs::Kind};

use super::git::GitWriter;
use crate::{
    base::{
        error::{Context, IoContext, Result, read_if_exists},
        path,
    },
    capture::publish::pack_writer,
    project::{git, repo::Repo},
    vault::{
        closure::{self, Root},
        content::MAX_WHOLE,
        odb::Odb,
        pack::Encoded,
    },
};

/// Above this many objects, their deltas are worth keeping, and only Git can do that.
const MAX_PLAIN: usize = 2000;

pub struct Transfer<'a> {
    repo: &'a Repo,
    /// The vault's objects, and those of the repository that it may not have linked.
    source: Odb,
    theirs: Odb,
}

impl<'a> Transfer<'a> {
    pub fn new(writer: &GitWriter, repo: &'a Repo, hash: gix::hash::Kind) -> Self {
        let source = Odb::new(hash, [writer.vault.objects_dir(hash)].into_iter().chain(repo.object_dirs()).collect());
        Transfer { repo, source, theirs: Odb::new(hash, repo.object_dirs()) }
    }

    pub fn is_available(&self, id: &ObjectId) -> bool {
        self.source.has(id)
    }

    /// Copies what `roots` lead to and the repository lacks, and returns it. Unless the repository
    /// is `damaged`, having an object in a pack is taken to mean having all that it leads to. A
    /// loose one proves nothing: `git repack -ad` leaves it, and drops its unreachable parents.
    pub fn run(&self, roots: Vec<Root>, damaged: bool, owner: &str) -> Result<Vec<ObjectId>> {
        let reached =
            closure::walk(&self.source, roots, &mut HashSet::default(), |id| !damaged && self.theirs.has_packed(id))?;
        let ids: Vec<_> = reached.into_iter().map(|(id, _)| id).filter(|id| !self.theirs.has(id)).collect();
        let mut writer = pack_writer(self.repo, self.source.hash, owner)?;
        let pack = if ids.len() > MAX_PLAIN {
            Some(self.pack_with_git(&ids)?)
        } else {
            for id in &ids {
                let gone = || format!("object {id} is missing from the vault");
                match self.source.size(id).with_context(gone)? {
                    size if size > 16 * MAX_WHOLE => writer.add_stream(*id, size, |out| {
                        crate::base::error::ensure!(
                            self.source.copy_to(id, out)? == Some(Kind::Blob),
                            "object {id} is too large"
                        );
                        Ok(())
                    })?,
                    _ => {
                        let (kind, bytes) = self.source.read(id)?.with_context(gone)?;
                        writer.add(*id, &Encoded::new(kind, &bytes))?;
                    }
                }
            }
            writer.seal()?.map(|sealed| sealed.install("pack")).transpose()?
        };
        // In a partial clone, only a pack so marked may lead to objects that are not there.
        let config = read_if_exists(self.repo.common_dir.join("config"))?.unwrap_or_default().to_ascii_lowercase();
        if let Some(marker) =
            pack.filter(|_| config.contains_str("promisor = true")).map(|pack| pack.with_extension("promisor"))
        {
            fs::write(&marker, "").cannot("write", marker)?;
        }
        Ok(ids)
    }

    fn pack_with_git(&self, ids: &[ObjectId]) -> Result<std::path::PathBuf> {
        // Quoted, since the variable is a list separated by colons.
        let vault = path::bytes(&self.source.dirs()[0]).replace("\\", "\\\\").replace("\"", "\\\"");
        let mut git = git::command(&self.repo.git_dir);
        git.env("GIT_ALTERNATE_OBJECT_DIRECTORIES", OsStr::from_bytes(&[b"\"", vault.as_slice(), b"\""].concat()));
        git::pack_objects(git, &self.repo.objects_dir().join("pack/pack"), ids.iter().map(|&id| (id, 0)), 0)
    }
}
