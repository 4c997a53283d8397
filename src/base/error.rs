//! Errors are `anyhow` chains. A [`Refusal`] in the chain adds what the user can do next.

use std::{fmt, io, path::Path};

pub use anyhow::{Context, Error, Result, anyhow, bail, ensure};

use super::text;

/// A request that was turned down before anything was changed.
#[derive(Debug)]
pub struct Refusal {
    message: String,
    pub hints: Vec<String>,
}

pub fn refuse(message: impl Into<String>) -> Refusal {
    Refusal { message: message.into(), hints: Vec::new() }
}

impl Refusal {
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hints.push(hint.into());
        self
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Refusal {}

/// Names the file in an I/O error.
pub trait IoContext<T> {
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T>;
    /// Turns "no such file" into `None`. Any other failure stays one: it never means "absent".
    fn if_exists(self) -> io::Result<Option<T>>;
}

impl<T, E: Into<io::Error>> IoContext<T> for Result<T, E> {
    fn cannot(self, verb: &str, path: impl AsRef<Path>) -> Result<T> {
        self.map_err(Into::into).with_context(|| format!("cannot {verb} {}", text::path(path.as_ref())))
    }

    fn if_exists(self) -> io::Result<Option<T>> {
        match self.map_err(Into::into) {
            Ok(value) => Ok(Some(value)),
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// The bytes of a file, or `None` if there is no such file.
pub fn read_if_exists(path: impl AsRef<Path>) -> Result<Option<Vec<u8>>> {
    std::fs::read(&path).if_exists().cannot("read", path)
}

pub fn remove_if_exists(path: impl AsRef<Path>) -> Result<()> {
    std::fs::remove_file(&path).if_exists().cannot("remove", path).map(drop)
}

/// The entries of a directory, or none if there is no such directory.
pub fn list_if_exists(dir: impl AsRef<Path>) -> Result<Vec<std::fs::DirEntry>> {
    let entries = std::fs::read_dir(&dir).if_exists().cannot("list", &dir)?;
    entries.into_iter().flatten().collect::<io::Result<_>>().cannot("list", &dir)
}
