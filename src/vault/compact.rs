//! Joins the small packs that steps write, since a reader must open every pack there is.

use std::{fs::File, os::unix::fs::FileExt};

use super::{
    Vault,
    budget::Budget,
    objects::STEP_PACK,
    odb::Odb,
    pack::{self, Encoded, PackWriter},
};
use crate::base::error::{IoContext, Result, ensure};

/// Packs are joined after this many records.
pub const EVERY: usize = 16;
const JOINED_PACK: &str = "joined";
const MAX_SIZE: u64 = 16 << 20;

/// How many packs of these `sizes`, which ascend, to rewrite along with `total` bytes. A pack joins
/// in once all before it together are half its size, so each byte is copied a few times at most.
pub fn worth_joining(sizes: impl Iterator<Item = u64>, mut total: u64) -> usize {
    let mut count = 0;
    for (at, size) in sizes.enumerate() {
        if total >= size / 2 {
            count = at + 1;
        }
        total += size;
    }
    count
}

/// The caller holds the maintenance lock. No object goes away, so writers need not wait.
pub fn join_packs(vault: &Vault, budget: Budget) -> Result<()> {
    let dir = vault.objects_dir(vault.hash);
    let packs = Odb::new(vault.hash, vec![dir.clone()]).packs();
    // Neither kind has deltas, so their entries can be copied as they are.
    let mut small: Vec<_> =
        packs.iter().filter(|pack| [STEP_PACK, JOINED_PACK].contains(&pack.kind()) && pack.size() < MAX_SIZE).collect();
    small.sort_by_key(|pack| pack.size());
    // For a moment it is all there twice.
    let mut total = 0;
    small.retain(|pack| {
        total += pack.size();
        total <= budget.slice()
    });
    let count = worth_joining(small.iter().map(|pack| pack.size()), 0);
    if count < 4 {
        return Ok(());
    }

    let mut writer = PackWriter::new(vault.hash, Some(dir.join("pack/tmp_join")));
    for pack in &small[..count] {
        let file = File::open(&pack.path).cannot("read", &pack.path)?;
        for (id, extent) in pack.extents() {
            let mut entry = vec![0; (extent.end - extent.start) as usize];
            file.read_exact_at(&mut entry, extent.start).cannot("read", &pack.path)?;
            let crc = pack.bundle.index.lookup(id).and_then(|at| pack.bundle.index.crc32_at_index(at));
            ensure!(crc == Some(crc32fast::hash(&entry)), "object {id} is damaged in the vault");
            writer.add(id, &Encoded(entry))?;
        }
    }
    let joined = writer.seal()?.map(|sealed| sealed.install(JOINED_PACK)).transpose()?;
    small[..count]
        .iter()
        .filter(|pack| Some(&pack.path) != joined.as_ref())
        .try_for_each(|pack| pack::remove(&pack.path))
}
