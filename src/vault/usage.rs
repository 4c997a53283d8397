//! The disk that only we hold. A file that the project also has a link to costs nothing.

use serde::Serialize;
use walkdir::os::unix::MetadataExt;

use super::Vault;
use crate::base::error::Result;

/// In bytes.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Usage {
    /// The packs that steps and maintenance wrote.
    pub steps: u64,
    /// Objects that the project has since repacked or deleted.
    pub history: u64,
    /// Repositories that an undo took away.
    pub trash: u64,
    pub spare: u64,
    /// Stat caches and other bookkeeping.
    pub caches: u64,
    /// Git objects that the project has too. They are no part of the total.
    #[serde(skip)]
    pub linked: u64,
}

impl Usage {
    pub fn of(vault: &Vault) -> Result<Self> {
        let mut usage = Usage { spare: vault.spare().map_or(0, |spare| spare.bytes), ..Usage::default() };
        for entry in
            walkdir::WalkDir::new(vault.dir()).into_iter().flatten().filter(|entry| entry.file_type().is_file())
        {
            let Some(file) = entry.metadata().ok() else { continue };
            let (path, name) = (entry.relative_path(), entry.file_name().as_encoded_bytes());
            let part = match () {
                () if file.nlink() > 1 && path.starts_with("lfs") => continue,
                () if file.nlink() > 1 => &mut usage.linked,
                () if path.starts_with("objects/pack") && !name.starts_with(b"pack-") => &mut usage.steps,
                () if ["objects", "other-objects", "lfs"].iter().any(|dir| path.starts_with(dir)) => &mut usage.history,
                () if path.starts_with("trash") => &mut usage.trash,
                () => &mut usage.caches,
            };
            *part += file.blocks() * 512;
        }
        Ok(usage)
    }

    pub fn total(&self) -> u64 {
        self.steps + self.history + self.trash + self.spare + self.caches
    }
}
