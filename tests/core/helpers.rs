//! What several topics share.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::Project;

/// Has permission bits bind the commands that this thread starts, as they do for anyone but root.
/// Returns whether they now do.
pub fn obey_permissions(project: &Project) -> bool {
    #[cfg(target_os = "linux")]
    for capability in 1..=3 {
        // SAFETY: it takes no pointer. 1 to 3 are DAC_OVERRIDE, DAC_READ_SEARCH and FOWNER.
        unsafe { libc::prctl(libc::PR_CAPBSET_DROP, capability, 0, 0, 0) };
    }
    let probe = project.base.join("probe");
    fs::write(&probe, "").unwrap();
    set_mode(&probe, 0);
    let obeys = project.command("cat").arg(&probe).output().unwrap().status.code() != Some(0);
    fs::remove_file(probe).unwrap();
    if !obeys {
        eprintln!("skipped: permission bits do not bind this user");
    }
    obeys
}

pub fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
}

/// The inode and the times of everything below `dir`. Any write shows in them.
pub fn stamps(dir: &Path) -> BTreeMap<PathBuf, [i64; 5]> {
    let stamp = |entry: walkdir::DirEntry| {
        let found = entry.path().symlink_metadata().unwrap();
        (entry.into_path(), [found.ino() as i64, found.mtime(), found.mtime_nsec(), found.ctime(), found.ctime_nsec()])
    };
    walkdir::WalkDir::new(dir).into_iter().map(|entry| stamp(entry.unwrap())).collect()
}

/// Asserts that `work` writes nothing below `dir`.
#[track_caller]
pub fn untouched<T>(dir: &Path, work: impl FnOnce() -> T) -> T {
    let before = stamps(dir);
    let result = work();
    let after = stamps(dir);
    let differing: Vec<_> =
        before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path)).collect();
    assert!(differing.is_empty(), "written: {differing:?}");
    result
}

/// The field `key` of each item of a JSON list.
pub fn column<'a>(list: &'a Value, key: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|item| item[key].as_str().unwrap_or_default()).collect()
}

impl Project {
    /// The paths in the hidden ref's newest commit, separated by spaces.
    pub fn published(&self) -> String {
        self.git("ls-tree -r --name-only SNAPFORK_HEAD").replace('\n', " ")
    }

    /// Takes a snapshot, and returns the paths that it left out.
    pub fn skipped(&self) -> Vec<String> {
        column(&self.json("snap")["skipped"], "path").into_iter().map(str::to_owned).collect()
    }

    /// What `REV:PATH` holds.
    #[track_caller]
    pub fn shown(&self, what: &str) -> String {
        self.snapfork(&format!("show {what}")).stdout
    }

    /// Whether any object or plain file in `.git` has `text`.
    pub fn repository_has(&self, text: &str) -> bool {
        let script =
            format!("git cat-file --batch-all-objects --batch | grep -aq -- '{text}' || grep -raq -- '{text}' .git");
        self.try_sh(&script).code == Some(0)
    }
}
