//! What passes over the watcher's socket: one request, and for some one reply.

use std::{
    os::fd::{AsRawFd, OwnedFd},
    path::{Path, PathBuf},
};

use gix::bstr::BString;
use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use crate::{
    base::{codec, copy, stamp::Stamp},
    capture::{cache::Token, dirty::Doubt},
};

pub const SOCKET: &str = "watch.sock";

#[derive(Serialize, Deserialize)]
pub enum Request {
    Changes {
        since: Token,
        /// A watcher that is another build, or sees another directory there, does not answer.
        view: u64,
        /// It then makes way too, unless the one who asks only looks and would start no other.
        #[serde(default)]
        only_looks: bool,
    },
    /// A step was taken.
    Publish,
    Status,
    Stop,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Changes {
    pub token: Token,
    pub paths: Vec<Touched>,
    /// Some step is still waiting to be published.
    pub is_publishing: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Touched(#[serde(with = "codec")] pub BString, pub Doubt);

/// Digests this program's file and the directory at `root`.
pub fn view(root: &Path) -> u64 {
    let program = rustix::fs::stat("/proc/self/exe").map(Stamp::from).unwrap_or_default();
    let root = Stamp::of_path(root).unwrap_or_default();
    xxhash_rust::xxh3::xxh3_64(
        [program.inode, program.mtime as u64, program.size, root.inode, root.device.into()].as_bytes(),
    )
}

/// A name for the socket that fits in an address however deep the vault lies. It holds while the
/// descriptor is open. The directory is its owner's alone, and so the socket is too.
pub fn address(state_dir: &Path) -> Option<(PathBuf, OwnedFd)> {
    let dir = copy::open_dir(rustix::fs::CWD, state_dir).ok()?;
    Some((format!("/proc/self/fd/{}/{SOCKET}", dir.as_raw_fd()).into(), dir))
}
