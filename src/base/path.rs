//! Paths inside a worktree are bytes separated by `/`. The empty path is the worktree's root.

use std::{
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use gix::bstr::{BString, ByteSlice};

pub fn join(dir: &[u8], name: &[u8]) -> BString {
    if dir.is_empty() || name.is_empty() { [dir, name].concat() } else { [dir, b"/", name].concat() }.into()
}

/// The directory and the last name of `path`.
pub fn split(path: &[u8]) -> (&[u8], &[u8]) {
    path.rsplit_once_str("/").unwrap_or((b"", path))
}

pub fn names(path: &[u8]) -> impl Iterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// What follows `dir` in `path`, if `path` is `dir` or lies in it.
pub fn below<'a>(path: &'a [u8], dir: &[u8]) -> Option<&'a [u8]> {
    match path.strip_prefix(dir)? {
        rest if dir.is_empty() || rest.is_empty() => Some(rest),
        rest => rest.strip_prefix(b"/"),
    }
}

pub fn is_within(path: &[u8], dir: &[u8]) -> bool {
    below(path, dir).is_some()
}

pub fn os(path: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(path))
}

pub fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

/// `path` below `root`, with no trailing slash when it is the root itself.
pub fn on_disk(root: &Path, path: &[u8]) -> PathBuf {
    if path.is_empty() { root.to_owned() } else { root.join(os(path)) }
}

/// Resolves the symlinks in as much of the absolute `path` as exists, and `..` in the rest.
pub fn resolve(path: &Path) -> PathBuf {
    let existing = path.ancestors().find_map(|dir| Some((dir.canonicalize().ok()?, path.strip_prefix(dir).ok()?)));
    normalize(&existing.map_or_else(|| path.to_owned(), |(resolved, rest)| resolved.join(rest)))
}

/// Takes `.` and `..` out of `path` by name alone.
pub fn normalize(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => drop(resolved.pop()),
            Component::CurDir => {}
            part => resolved.push(part),
        }
    }
    resolved
}

/// Like [`resolve`], but a symlink at the end of `path` stands for itself.
pub fn resolve_parent(path: &Path) -> PathBuf {
    match (path.parent(), path.file_name()) {
        (Some(parent), Some(name)) => resolve(parent).join(name),
        _ => resolve(path),
    }
}

/// The way from the directory `from` to `to`, both absolute and resolved.
pub fn relative(from: &Path, to: &Path) -> PathBuf {
    let shared = from.components().zip(to.components()).take_while(|(a, b)| a == b).count();
    from.components().skip(shared).map(|_| Component::ParentDir).chain(to.components().skip(shared)).collect()
}
