//! Refs as loose files and `packed-refs`. gix reads them; writing is ours, since gix syncs nothing
//! and a kill would leave its locks behind.

use std::{
    collections::BTreeMap,
    fs::{self, OpenOptions},
    io::Write,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
};

use gix::{
    ObjectId,
    bstr::{BStr, ByteSlice},
};

use super::{
    Backend, First, LogEntry, OPERATION_REFS, Refs, STASH, Target, WORKTREE_PREFIXES, dir_of, is_per_worktree,
};
use crate::{
    base::{
        self, durable,
        error::{IoContext, Result, ensure, read_if_exists, remove_if_exists},
        path, platform, text,
    },
    project::{Locker, repo::Repo},
};

pub struct Files;

fn ref_path(repo: &Repo, name: &[u8]) -> PathBuf {
    dir_of(repo, name).join(path::os(name))
}

fn log_path(repo: &Repo, name: &[u8]) -> PathBuf {
    dir_of(repo, name).join("logs").join(path::os(name))
}

fn store(repo: &Repo, dir: &Path) -> Result<gix::refs::file::Store> {
    Ok(gix::refs::file::Store::at(dir.to_owned(), repo.config()?.hash))
}

/// `dir` and the directories below it: Git replaces a ref by renaming, which changes its directory.
fn dirs_in(dir: PathBuf) -> Vec<PathBuf> {
    let below = walkdir::WalkDir::new(&dir).min_depth(1).into_iter().flatten();
    below.filter(|entry| entry.file_type().is_dir()).map(|entry| entry.into_path()).chain([dir]).collect()
}

fn packed_line(name: &[u8], id: &ObjectId) -> Vec<u8> {
    [format!("{id} ").as_bytes(), name, b"\n"].concat()
}

fn log_line(old: Option<ObjectId>, entry: &LogEntry) -> Vec<u8> {
    let ids = format!("{} {} ", old.unwrap_or(entry.id.kind().null()), entry.id);
    [ids.as_bytes(), &entry.signature, b"\t", &entry.message, b"\n"].concat()
}

fn log_lines(old: Option<ObjectId>, entries: &[LogEntry]) -> Vec<u8> {
    let olds = [old].into_iter().chain(entries.iter().map(|entry| Some(entry.id)));
    olds.zip(entries).flat_map(|(old, entry)| log_line(old, entry)).collect()
}

fn parse_log_line(line: &[u8]) -> Option<LogEntry> {
    let line = line.strip_suffix(b"\n")?;
    let (head, message) = line.split_once_str("\t").unwrap_or((line, b""));
    let mut fields = head.splitn_str(3, " ").skip(1);
    Some(LogEntry {
        id: ObjectId::from_hex(fields.next()?).ok()?,
        signature: fields.next()?.into(),
        message: message.into(),
    })
}

/// Like Git, it does not wait for the disk: a log that a power cut shortens or tears breaks nothing.
fn append_line(path: &Path, line: &[u8]) -> Result<()> {
    let dir = path.parent().expect("a log is in a directory");
    fs::create_dir_all(dir).cannot("create", dir)?;
    let append = || {
        let mut log = OpenOptions::new().read(true).append(true).create(true).open(path)?;
        let (len, mut last) = (log.metadata()?.len(), [b'\n']);
        log.read_at(&mut last, len.saturating_sub(1))?;
        // Git would read a torn last line and ours as one, and lose the tip.
        if last != *b"\n" {
            log.set_len(fs::read(path)?.rfind_byte(b'\n').map_or(0, |end| end as u64 + 1))?;
        }
        log.write_all(line)?;
        platform::start_sync(&log);
        Ok::<_, std::io::Error>(())
    };
    append().cannot("write", path)
}

/// Removes a ref whose lock the caller holds: the packed copy first, or it would show through.
fn delete(locker: &Locker, name: &[u8]) -> Result<()> {
    let repo = locker.repo();
    let packed = repo.common_dir.join("packed-refs");
    if !is_per_worktree(name) && packed.exists() {
        let mut lock = locker.lock(&packed, b"")?;
        let (all, mut dropping) = (fs::read(&packed).cannot("read", &packed)?, false);
        let kept = all.lines_with_terminator().filter(|line| {
            // A line that begins with `^` belongs to the tag before it.
            if !line.starts_with(b"^") {
                dropping = line.trim_ascii_end().split_once_str(" ").is_some_and(|(_, found)| found == name);
            }
            !dropping
        });
        let kept = kept.collect::<Vec<_>>().concat();
        if kept.len() != all.len() {
            lock.write(&kept)?;
            lock.commit()?;
        }
    }
    remove_if_exists(ref_path(repo, name))?;
    remove_if_exists(log_path(repo, name))
}

/// Removes the empty directories that deleted refs such as `a/b` left where `a` is to go.
fn clear_empty_dirs(path: &Path) {
    if path.is_dir() {
        for entry in walkdir::WalkDir::new(path).contents_first(true).into_iter().flatten() {
            let _ = fs::remove_dir(entry.path());
        }
    }
}

impl Backend for Files {
    fn get(&self, repo: &Repo, name: &[u8]) -> Result<Option<Target>> {
        let path = ref_path(repo, name);
        match fs::read(&path).if_exists() {
            Ok(Some(text)) => return Ok(Target::parse(&text)),
            Err(error) if !path.is_dir() => return Err(error).cannot("read", path),
            _ if is_per_worktree(name) => return Ok(None),
            _ => {}
        }
        let Some(packed) = store(repo, &repo.common_dir)?.open_packed_buffer()? else { return Ok(None) };
        Ok(packed.try_find(name.as_bstr())?.map(|found| Target::Id(found.target())))
    }

    fn list(&self, repo: &Repo, prefix: &str) -> Result<Refs> {
        let store = store(repo, dir_of(repo, prefix.as_bytes()))?;
        let target = |target| match target {
            gix::refs::Target::Object(id) => Target::Id(id),
            gix::refs::Target::Symbolic(name) => Target::Symbolic(name.into_inner()),
        };
        let platform = store.iter()?;
        let found = platform.prefixed(prefix.try_into()?)?.flatten();
        Ok(found.map(|found| (found.name.into_inner(), target(found.target))).collect())
    }

    fn list_own(&self, repo: &Repo) -> Result<Refs> {
        let mut refs = Refs::new();
        for prefix in WORKTREE_PREFIXES.into_iter().filter(|prefix| repo.git_dir.join(prefix).is_dir()) {
            refs.extend(self.list(repo, prefix)?);
        }
        for name in OPERATION_REFS {
            refs.extend(self.get(repo, name.as_bytes())?.map(|target| (name.into(), target)));
        }
        Ok(refs)
    }

    fn log(&self, repo: &Repo, name: &str) -> Result<Vec<LogEntry>> {
        let text = read_if_exists(log_path(repo, name.as_bytes()))?.unwrap_or_default();
        Ok(text.lines_with_terminator().filter_map(parse_log_line).collect())
    }

    fn set(&self, locker: &Locker, name: &[u8], old: Option<&Target>, new: Option<&Target>, why: &str) -> Result<()> {
        let repo = locker.repo();
        let path = ref_path(repo, name);
        let lock = locker.lock(&path, &new.map(Target::line).unwrap_or_default())?;
        ensure!(self.get(repo, name)?.as_ref() == old, "{} has just been moved by something else", text::escape(name));
        let Some(new) = new else { return delete(locker, name) };

        let log = log_path(repo, name);
        clear_empty_dirs(&path);
        clear_empty_dirs(&log);
        let id = new.branch().map_or(Ok(new.id()), |branch| repo.resolve_ref(branch))?;
        if let Some(id) = id.filter(|_| name == b"HEAD" || name.starts_with(b"refs/heads/")) {
            append_line(&log, &log_line(repo.resolve_ref(name)?, &LogEntry::ours(id, base::now(), why)))?;
        }
        lock.commit()
    }

    fn add_many(&self, locker: &Locker, refs: &mut BTreeMap<&BStr, ObjectId>) -> Result<()> {
        let (repo, path) = (locker.repo(), locker.repo().common_dir.join("packed-refs"));
        let mut lock = locker.lock(&path, b"")?;
        let (packed, mut all) = (store(repo, &repo.common_dir)?.open_packed_buffer()?, BTreeMap::new());
        if let Some(packed) = &packed {
            for found in packed.iter()? {
                let found = found?;
                all.insert(found.name.as_bstr(), found.target());
            }
        }
        // A loose ref made meanwhile hides ours, so none needs a lock.
        refs.retain(|name, _| !all.contains_key(name) && !ref_path(repo, name).is_file());
        all.extend(refs.iter());
        lock.write(&all.iter().flat_map(|(name, id)| packed_line(name, id)).collect::<Vec<_>>())?;
        lock.commit()
    }

    fn append(&self, locker: &Locker, name: &str, entries: &[LogEntry], first: First) -> Result<()> {
        let (repo, Some(tip)) = (locker.repo(), entries.last()) else { return first() };
        let lock = locker.lock_after(first, &ref_path(repo, name.as_bytes()), &Target::Id(tip.id).line())?;
        let log = log_path(repo, name.as_bytes());
        // Appending needs no lock on the log, but `git gc` fails while there is one.
        locker.clear_stale(&log)?;
        append_line(&log, &log_lines(repo.resolve_ref(name)?, entries))?;
        lock.rename()
    }

    fn rewrite_log(&self, locker: &Locker, name: &str, edit: &mut dyn FnMut(&mut Vec<LogEntry>)) -> Result<()> {
        let repo = locker.repo();
        let mut lock = locker.lock(&ref_path(repo, name.as_bytes()), b"")?;
        let mut entries = if name == STASH { repo.stashes()? } else { self.log(repo, name)? };
        edit(&mut entries);
        let Some(tip) = entries.last() else { return delete(locker, name.as_bytes()) };
        let log = log_path(repo, name.as_bytes());
        locker.replace(&log, &log_lines(None, &entries))?;
        durable::sync_parent(&log)?;
        lock.write(&Target::Id(tip.id).line())?;
        lock.commit()
    }

    fn create(&self, locker: &Locker, refs: &Refs) -> Result<()> {
        let (repo, mut packed) = (locker.repo(), Vec::new());
        for dir in ["refs/heads", "refs/tags"].map(|dir| repo.common_dir.join(dir)) {
            fs::create_dir_all(&dir).cannot("create", dir)?;
        }
        for (name, target) in refs {
            match target {
                Target::Id(id) if !is_per_worktree(name) => packed.extend(packed_line(name, id)),
                _ => locker.replace(&ref_path(repo, name), &target.line())?,
            }
        }
        if packed.is_empty() { Ok(()) } else { locker.replace(&repo.common_dir.join("packed-refs"), &packed) }
    }

    fn guarded_by(&self, repo: &Repo, name: &[u8]) -> Vec<PathBuf> {
        vec![ref_path(repo, name), repo.common_dir.join("packed-refs")]
    }

    fn own_sources(&self, repo: &Repo) -> Vec<PathBuf> {
        let names = OPERATION_REFS.into_iter().chain(["HEAD"]).map(|name| repo.git_dir.join(name));
        names.chain(WORKTREE_PREFIXES.into_iter().flat_map(|prefix| dirs_in(repo.git_dir.join(prefix)))).collect()
    }

    fn shared_sources(&self, repo: &Repo) -> Vec<PathBuf> {
        let mut sources = dirs_in(repo.common_dir.join("refs"));
        sources.extend([repo.common_dir.join("packed-refs"), log_path(repo, STASH.as_bytes())]);
        // A shell redirect writes in place, which no directory shows. The current branch is the likely victim.
        sources.extend(repo.head().ok().as_ref().and_then(Target::branch).map(|branch| ref_path(repo, branch)));
        sources
    }
}
