//! Packs the loose objects that publishing leaves in the project's repository.
//!
//! The vault links the project's files, and is left holding them when Git replaces them. So these
//! are packed before it links them, and with deltas.

use std::fs;

use gix::{ObjectId, hashtable::HashSet};

use crate::{
    base::error::{IoContext, Result, read_if_exists, remove_if_exists},
    capture::publish::{self, Publisher},
    project::{Project, git},
    vault::{
        closure::{self, Root},
        content::MAX_WHOLE,
        odb::{self, Odb},
        sweep,
    },
};

/// Git starts to complain at 6,700 loose objects.
pub const MANY: u64 = 1500;
/// Fewer than this are not worth one more pack in the project.
pub const SOME: u64 = 200;

/// Moves them into one pack, if there are more than `count`. The caller holds the maintenance lock.
/// Publishing goes on meanwhile, as it does beside Git's own gc.
pub fn pack(project: &Project, count: u64) -> Result<()> {
    let list = Publisher::loose_list(project);
    let taken = list.with_extension("packing");
    if !taken.exists() && !fs::metadata(&list).is_ok_and(|list| list.len() > 41 * count) {
        return Ok(());
    }
    let Some(repo) = project.repo().filter(|repo| repo.is_whole() && repo.is_trusted().unwrap_or(false)) else {
        return Ok(());
    };
    if !taken.exists() {
        fs::rename(&list, &taken).cannot("write", &taken)?;
    }
    let (dir, hash) = (repo.objects_dir(), repo.config()?.hash);
    let loose = Odb::of_loose(hash, dir.clone());
    let lines = read_if_exists(&taken)?.unwrap_or_default();
    let ids = lines.split(|&byte| byte == b'\n').filter_map(|line| ObjectId::from_hex(line).ok());
    let is_small = |id: &ObjectId| loose.size(id).is_some_and(|size| size <= MAX_WHOLE);
    let mut ids: HashSet<_> = ids.filter(is_small).collect();

    // The walk finds their names, which tell Git where to look for deltas.
    let commits = repo.reflog(publish::REF).unwrap_or_default().into_iter().map(|entry| Root::Any(entry.id));
    let mut objects = closure::walk(&loose, commits, &mut HashSet::default(), |id| !ids.contains(id))?;
    objects.retain(|(id, _)| ids.remove(id));
    objects.extend(ids.into_iter().map(|id| (id, 0)));
    let files: Vec<_> = objects.iter().map(|(id, _)| odb::loose_path(&dir, id)).collect();
    if !objects.is_empty() {
        fs::create_dir_all(dir.join("pack")).cannot("write in", &dir)?;
        sweep::pack_checked(git::command(&repo.git_dir), &dir.join("pack/pack"), hash, objects)?;
    }
    files.into_iter().chain([taken]).try_for_each(remove_if_exists)
}
