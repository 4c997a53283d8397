//! The `git` program, for the two things gix cannot do: reftable refs and delta packing.

use std::{
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use gix::bstr::ByteSlice;

use crate::base::{
    error::{Context, Result, ensure},
    text,
};

/// Variables that would point a child's Git at some other repository.
pub const LOCATION_VARIABLES: [&str; 8] = [
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "GIT_COMMON_DIR",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_SHALLOW_FILE",
];

/// Git on `git_dir`, running no hook, fetching nothing and needing no identity.
pub fn command(git_dir: &Path) -> Command {
    let mut git = Command::new("git");
    for name in LOCATION_VARIABLES {
        git.env_remove(name);
    }
    git.envs([("GIT_COMMITTER_NAME", "snapfork"), ("GIT_COMMITTER_EMAIL", "snapfork@localhost")]);
    git.envs([("GIT_NO_LAZY_FETCH", "1"), ("GIT_NO_REPLACE_OBJECTS", "1")]);
    git.current_dir(git_dir).args(["--git-dir=.", "-c", "core.hooksPath=/dev/null", "-c", "core.fsync=all"]);
    git.args(["-c", "core.fsmonitor=false", "-c", "log.showSignature=false"]);
    git
}

/// Packs the objects, each given with a digest of its name, as `<base>-<checksum>.pack`. With a
/// `window` of 0 they are copied as they are. Otherwise they are compressed afresh, with deltas
/// sought among that many neighbours.
pub fn pack_objects(
    mut git: Command,
    base: &Path,
    objects: impl Iterator<Item = (gix::ObjectId, u32)>,
    window: u32,
) -> Result<PathBuf> {
    git.args(["-c", "pack.packSizeLimit=0", "-c", "pack.writeReverseIndex=false", "-c", "pack.windowMemory=64m"]);
    git.args(["pack-objects", "-q", "--delta-base-offset", "--threads=1", &format!("--window={window}")]);
    git.args((window > 0).then_some("--no-reuse-object")).arg(base);
    let checksum =
        run(&mut git, objects.map(|(id, name)| format!("{id} {name:08x}\n")).collect::<String>().as_bytes())?;
    let mut pack = base.as_os_str().to_owned();
    pack.push(format!("-{}.pack", checksum.trim().as_bstr()));
    Ok(pack.into())
}

/// Runs `git` with `input` and returns what it printed.
pub fn run(git: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = git.spawn().context("cannot run `git`")?;
    let mut stdin = child.stdin.take().expect("it was piped");
    let output = std::thread::scope(|scope| {
        // If Git stops reading, its exit status says why.
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output()
    })?;
    ensure!(output.status.success(), "git failed: {}", text::escape(output.stderr.trim()));
    Ok(output.stdout)
}
