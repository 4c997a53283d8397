//! The paths that have ever been private. They stay so until Git tracks them, which is why a
//! deleted `.gitignore` publishes nothing.

use std::{
    collections::{BTreeSet, HashSet},
    fs::OpenOptions,
    io::Write,
    path::PathBuf,
    sync::{Mutex, OnceLock},
};

use gix::bstr::{BString, ByteSlice};

use super::Vault;
use crate::base::{
    durable,
    error::{IoContext, Result, anyhow, read_if_exists},
    platform,
};

/// Short-lived files with random names would otherwise grow the list without end.
const MAX_KEPT: usize = 200_000;

/// Precedes the paths that have had a filter. Alone, it says that there are any.
const FILTERED: &[u8] = b"/";

pub struct PrivatePaths {
    file: PathBuf,
    known: OnceLock<Result<HashSet<BString>>>,
    added: Mutex<BTreeSet<BString>>,
}

impl PrivatePaths {
    pub fn of(vault: &Vault) -> Self {
        PrivatePaths { file: vault.dir().join("private"), known: OnceLock::new(), added: Mutex::default() }
    }

    fn read(&self) -> Result<Vec<BString>> {
        let bytes = read_if_exists(&self.file)?.unwrap_or_default();
        Ok(bytes.split_str("\0").filter(|path| !path.is_empty()).map(BString::from).collect())
    }

    /// The directories in which the list names something.
    pub fn dirs(&self) -> Result<BTreeSet<BString>> {
        let dir = |path: &BString| crate::base::path::split(path.trim_with(|c| c == '/')).0.into();
        Ok(self.read()?.iter().map(dir).collect())
    }

    pub fn contains(&self, path: &[u8]) -> Result<bool> {
        let known = self.known.get_or_init(|| Ok(self.read()?.into_iter().collect()));
        Ok(known.as_ref().map_err(|error| anyhow!("{error:#}"))?.contains(path.as_bstr()))
    }

    pub fn add(&self, path: &[u8]) -> Result<()> {
        if !self.contains(path)? {
            self.added.lock().expect("no holder panics").insert(path.into());
        }
        Ok(())
    }

    pub fn was_filtered(&self, path: &[u8]) -> Result<bool> {
        Ok(self.contains(FILTERED)? && self.contains(&[FILTERED, path].concat())?)
    }

    /// Unlike other private paths, this one stays so though Git tracks it.
    pub fn add_filtered(&self, path: &[u8]) -> Result<()> {
        self.add(FILTERED).and_then(|()| self.add(&[FILTERED, path].concat()))
    }

    pub fn save(&self) -> Result<()> {
        let added = std::mem::take(&mut *self.added.lock().expect("no holder panics"));
        if added.is_empty() {
            return Ok(());
        }
        let mut file = OpenOptions::new().append(true).create(true).open(&self.file).cannot("write", &self.file)?;
        // The separator comes first too, so that a torn append cannot swallow the next path.
        file.write_all(&[b"\0", gix::bstr::join("\0", added).as_slice(), b"\0"].concat())
            .and_then(|()| platform::sync(&file))
            .cannot("write", &self.file)
    }

    /// Forgets the oldest paths of a very long list. The caller keeps all writers out.
    pub fn trim(&self) -> Result<()> {
        let (filtered, paths): (Vec<_>, Vec<_>) = self.read()?.into_iter().partition(|path| path.starts_with(FILTERED));
        match paths.len().checked_sub(MAX_KEPT) {
            Some(excess @ 1..) => {
                durable::replace(&self.file, &gix::bstr::join("\0", filtered.iter().chain(&paths[excess..])))
            }
            _ => Ok(()),
        }
    }
}
