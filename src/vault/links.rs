//! Hard links to a repository's objects, as `git clone --local` makes them. They are instant, cost
//! nothing while the repository has the same files, and keep its history when it loses them.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::{ErrorKind, Read},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use serde::{Deserialize, Serialize};
use zerocopy::IntoBytes;

use super::{
    Vault,
    odb::{self, Odb},
};
use crate::{
    base::{
        self,
        durable::{self, Draft},
        error::{IoContext, Result, list_if_exists},
        path, platform,
        stamp::{FsClock, Stamp},
        work,
    },
    project::repo::Repo,
};

/// Where links are impossible, a snapshot copies this much itself and leaves the rest to maintenance.
const COPY_AT_ONCE: u64 = 64 << 20;
/// Above this many new files, one sync of the file system is quicker than one for each.
const MAX_SYNCS: usize = 400;

/// What is known of one repository's links. Losing it costs only time.
#[derive(Default, Serialize, Deserialize)]
struct Memo {
    /// The stamps of the directories whose files are all linked, as digests.
    done: BTreeSet<u64>,
    /// Bytes that could be neither linked nor copied.
    pending: u64,
}

struct Linker<'a> {
    /// A loose object that these have in a pack needs no link. Most of what we publish is so.
    ours: Option<&'a Odb>,
    /// Bytes that may still be copied.
    allowance: AtomicU64,
    pending: AtomicU64,
}

impl Vault {
    /// Where the Git LFS objects of the repository at `repo` in the project are kept.
    fn lfs_dir(&self, repo: &[u8]) -> PathBuf {
        self.dir().join("lfs").join(base::key(repo))
    }

    /// Bytes of Git history that only the project holds, because the vault is on another file system.
    pub fn unlinked_bytes(&self) -> u64 {
        let memos = list_if_exists(self.dir().join("links")).unwrap_or_default();
        memos.iter().filter_map(|file| durable::read_json::<Memo>(&file.path()).ok()?).map(|memo| memo.pending).sum()
    }

    /// Durably links whatever `repo` has gained and the vault lacks.
    pub fn link_new(&self, repo: &Repo, repo_path: &[u8], clock: FsClock, ours: &Odb) -> Result<()> {
        self.link(repo, repo_path, clock, &Linker { ours: Some(ours), ..Linker::new(COPY_AT_ONCE) })
    }

    /// Durably links every object of `repo`, so that the vault's own copies of them can go. It copies
    /// up to `allowance` bytes where it cannot link, and returns how many of them are left.
    pub fn link_all(&self, repo: &Repo, repo_path: &[u8], allowance: u64) -> Result<u64> {
        let linker = Linker::new(allowance);
        self.link(repo, repo_path, FsClock::approximate(), &linker).map(|()| linker.allowance.into_inner())
    }

    fn link(&self, repo: &Repo, repo_path: &[u8], clock: FsClock, linker: &Linker) -> Result<()> {
        let to = self.objects_dir(repo.config()?.hash);
        let memo_path = self.dir().join("links").join(base::key(path::bytes(&repo.common_dir)));
        let old: Memo = durable::read_json(&memo_path).ok().flatten().unwrap_or_default();

        let mut dirs = object_dirs(repo, &to)?;
        let lfs = repo.common_dir.join("lfs/objects");
        for dir in walkdir::WalkDir::new(&lfs).min_depth(2).max_depth(2).into_iter().flatten() {
            dirs.push((self.lfs_dir(repo_path).join(dir.relative_path()), dir.into_path()));
        }

        let mut new = Memo::default();
        let mut changed = Vec::new();
        for (to, from) in dirs {
            let Ok(stamp) = Stamp::of_path(&from) else { continue };
            let digest = xxhash_rust::xxh3::xxh3_64(stamp.as_bytes());
            if old.done.contains(&digest) && linker.ours.is_some() {
                new.done.insert(digest);
            } else {
                changed.push((from, to, (!clock.is_racy(&stamp)).then_some(digest)));
            }
        }
        let mut written = Vec::new();
        let link = |(from, to, digest): (PathBuf, PathBuf, Option<u64>)| Ok((linker.link_dir(&from, &to)?, digest));
        for ((files, is_complete), digest) in work::map(changed.len() > 32, changed, link)? {
            written.extend(files);
            new.done.extend(digest.filter(|_| is_complete));
        }
        // A new pack usually replaces old ones, which are then ours alone to hold.
        let is_repacked = !old.done.is_empty() && written.iter().any(|file| file.extension() == Some("pack".as_ref()));
        if is_repacked || linker.pending.load(Relaxed) > old.pending {
            self.schedule_maintenance(0);
        }
        // Git does not sync loose objects, and a step must not name one that a power cut can empty.
        sync_all(self.dir(), written)?;

        new.pending = linker.pending.load(Relaxed);
        if (&new.done, new.pending) != (&old.done, old.pending) {
            durable::create_private_dir(&self.dir().join("links"))?;
            // Not emptied first: ext4 would then write it out at once.
            let (file, bytes) = (durable::open_or_create(&memo_path)?, serde_json::to_vec(&new)?);
            file.write_all_at(&bytes, 0).and_then(|()| file.set_len(bytes.len() as u64)).cannot("write", &memo_path)?;
        }
        Ok(())
    }

    /// Gives `repo` back the Git LFS objects that it has lost.
    pub fn return_lfs(&self, repo: &Repo, repo_path: &[u8]) -> Result<()> {
        let linker = Linker::new(u64::MAX);
        for dir in walkdir::WalkDir::new(self.lfs_dir(repo_path)).min_depth(2).max_depth(2).into_iter().flatten() {
            let to = repo.common_dir.join("lfs/objects").join(dir.relative_path());
            fs::create_dir_all(&to).cannot("create", &to)?;
            linker.link_dir(dir.path(), &to)?;
        }
        Ok(())
    }
}

/// Links the objects of `repo` into the new object directory `to`. Returns whether that was all of them.
pub fn share_objects(repo: &Repo, to: &Path) -> Result<bool> {
    let (linker, mut is_complete) = (Linker::new(0), true);
    for (to, from) in object_dirs(repo, to)? {
        is_complete &= linker.link_dir(&from, &to)?.1;
    }
    Ok(is_complete)
}

/// Each directory that holds objects of `repo`, after its counterpart in the object directory `to`.
fn object_dirs(repo: &Repo, to: &Path) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut dirs = Vec::new();
    for from in repo.object_dirs() {
        // Packs last, so that what a concurrent repack moves into one is not missed.
        let loose = odb::fan_out(&from)?.into_iter();
        dirs.extend(loose.chain([from.join("pack")]).map(|dir| (to.join(dir.file_name().unwrap_or_default()), dir)));
    }
    Ok(dirs)
}

/// For files of one size.
fn has_same_bytes(a: &Path, b: &Path) -> std::io::Result<bool> {
    let (mut a, mut b) = (File::open(a)?, File::open(b)?);
    let (mut ours, mut theirs) = (vec![0; 1 << 16], vec![0; 1 << 16]);
    loop {
        let len = a.read(&mut ours)?;
        b.read_exact(&mut theirs[..len])?;
        if len == 0 || ours[..len] != theirs[..len] {
            return Ok(len == 0);
        }
    }
}

fn sync_all(vault: &Path, files: Vec<PathBuf>) -> Result<()> {
    if files.len() > MAX_SYNCS {
        return File::open(vault).and_then(|dir| platform::sync_file_system(&dir)).cannot("sync", vault);
    }
    let opened: Vec<_> = files.iter().filter_map(|path| File::open(path).ok()).inspect(platform::start_sync).collect();
    opened.iter().try_for_each(platform::hand_over).cannot("sync", vault)?;
    let dirs: BTreeSet<_> = files.iter().flat_map(|file| file.ancestors().skip(1).take(2)).collect();
    dirs.into_iter().try_for_each(durable::sync)
}

impl Linker<'_> {
    fn new(allowance: u64) -> Self {
        Linker { ours: None, allowance: allowance.into(), pending: 0.into() }
    }

    /// Returns the files it made, and whether that was all of them.
    fn link_dir(&self, from: &Path, to: &Path) -> Result<(Vec<PathBuf>, bool)> {
        let mut groups: Vec<Vec<PathBuf>> = Vec::new();
        if from.ends_with("pack") {
            // Only these two: a linked multi-pack index would describe packs that come and go.
            let packs = odb::packs_in(from.parent().expect("it is in an object directory"))?;
            groups.extend(packs.into_iter().map(|pack| vec![pack.clone(), pack.with_extension("idx")]));
        } else {
            let present: HashSet<_> = list_if_exists(to)?.iter().map(fs::DirEntry::file_name).collect();
            let is_object = |name: &std::ffi::OsStr| name.as_encoded_bytes().iter().all(u8::is_ascii_hexdigit);
            let is_held = |name: &std::ffi::OsStr| {
                let hex = [from.file_name().unwrap_or_default(), name].map(|part| part.as_encoded_bytes()).concat();
                self.ours
                    .zip(gix::ObjectId::from_hex(&hex).ok())
                    .is_some_and(|(ours, id)| id.kind() == ours.hash && ours.has_packed(&id))
            };
            let files = list_if_exists(from)?.into_iter().filter(|file| !is_held(&file.file_name()));
            let new = files.filter(|file| is_object(&file.file_name()) && !present.contains(&file.file_name()));
            groups.extend(new.map(|file| vec![file.path()]));
        }
        if !groups.is_empty() {
            durable::create_private_dir(to)?;
        }
        let (mut written, mut is_complete) = (Vec::new(), true);
        for group in groups {
            for file in group {
                let link = to.join(file.file_name().expect("it was listed"));
                match self.link_file(&file, &link)? {
                    Outcome::Made => written.push(link),
                    Outcome::Present => {}
                    Outcome::Later => {
                        is_complete = false;
                        break;
                    }
                }
            }
        }
        Ok((written, is_complete))
    }

    fn link_file(&self, from: &Path, to: &Path) -> Result<Outcome> {
        let error = match fs::hard_link(from, to) {
            Ok(()) => return Ok(Outcome::Made),
            Err(error) => error,
        };
        // Git may have repacked it away since the listing.
        let Ok(source) = Stamp::of_path(from) else { return Ok(Outcome::Later) };
        let draft = to.with_file_name(format!("tmp_{}", base::random_id()));
        match error.kind() {
            ErrorKind::AlreadyExists => {
                // A repack can give the same name a new file, and the old one would then be ours alone.
                let is_twin = |link: Stamp| {
                    (link.device, link.size) == (source.device, source.size) && !link.is_same_file(&source)
                };
                // Or something like `sed -i` made it, and ours is the only sound copy.
                let is_stale = Stamp::of_path(to).is_ok_and(is_twin) && has_same_bytes(from, to).unwrap_or(false);
                let relinked = is_stale && fs::hard_link(from, &draft).is_ok();
                if relinked {
                    durable::sync(&draft)?;
                    fs::rename(&draft, to).cannot("write", to)?;
                }
                Ok(Outcome::Present)
            }
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => {
                Err(error).cannot("write", to)
            }
            _ if to.exists() => Ok(Outcome::Present),
            _ if self.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(source.size)).is_err() => {
                self.pending.fetch_add(source.size, Relaxed);
                Ok(Outcome::Later)
            }
            _ => {
                let Ok(mut input) = File::open(from) else { return Ok(Outcome::Later) };
                let mut draft = Draft::create(draft, 0o444)?;
                std::io::copy(&mut input, &mut draft.file).cannot("write", to)?;
                draft.sync()?;
                draft.rename(to).map(|()| Outcome::Made)
            }
        }
    }
}

enum Outcome {
    Made,
    Present,
    Later,
}
