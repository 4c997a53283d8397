//! What is on disk, read without any of snapfork's code.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::Project;

#[derive(Clone, PartialEq, Eq)]
pub enum Node {
    File(u32, Vec<u8>),
    Link(PathBuf),
    Dir(u32),
    Special,
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Node::File(mode, bytes) => {
                write!(f, "file {mode:o}, {} bytes: {}", bytes.len(), bytes[..bytes.len().min(60)].escape_ascii())
            }
            Node::Link(target) => write!(f, "link to {target:?}"),
            Node::Dir(mode) => write!(f, "directory {mode:o}"),
            Node::Special => f.write_str("special"),
        }
    }
}

pub type Tree = BTreeMap<PathBuf, Node>;

/// Everything below `root` but the `.git` of any repository.
pub fn read(root: &Path) -> Tree {
    let (mut tree, mut pending) = (Tree::new(), vec![root.to_owned()]);
    while let Some(dir) = pending.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).filter(|path| !path.ends_with(".git"))
        {
            let found = path.symlink_metadata().unwrap();
            let mode = found.permissions().mode() & 0o7777;
            let node = match () {
                () if found.is_symlink() => Node::Link(fs::read_link(&path).unwrap()),
                () if found.is_file() => Node::File(mode, fs::read(&path).unwrap()),
                () if found.is_dir() => Node::Dir(mode),
                () => Node::Special,
            };
            tree.insert(path.strip_prefix(root).unwrap().to_owned(), node);
            pending.extend(found.is_dir().then_some(path));
        }
    }
    tree
}

/// Fails with the paths that differ.
#[track_caller]
pub fn assert_same(found: &Tree, expected: &Tree) {
    let paths = found.keys().chain(expected.keys().filter(|path| !found.contains_key(*path)));
    let describe = |path: &PathBuf| format!("{path:?}: found {:?}, expected {:?}", found.get(path), expected.get(path));
    let differences: Vec<_> =
        paths.filter(|path| found.get(*path) != expected.get(*path)).take(20).map(describe).collect();
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}

impl Project {
    pub fn tree(&self) -> Tree {
        read(&self.root)
    }
}
