//! Publishes steps in the project's own repository, under a ref that only those who ask for it see.
//!
//! `SNAPFORK_HEAD` is a root ref with a reflog. That survives `git gc --prune=now`, yet neither
//! `git log --all` nor `git push --mirror` sees it, which is not true of anything under `refs/`.

use std::{
    collections::BTreeSet,
    fs::{self, File, OpenOptions},
    io::{BufWriter, Write},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use gix::{
    ObjectId,
    bstr::BString,
    hashtable::HashSet,
    objs::{self, CommitRefIter, Kind, TreeRefIter},
    zlib::{Compression, stream::deflate},
};

use crate::{
    base::{
        durable::{self, Draft},
        error::{Context, IoContext, Result, remove_if_exists},
        path, platform, work,
    },
    project::{Locker, Project, refs::LogEntry, repo::Repo},
    vault::{
        closure::{self, Root},
        content::{Content, MAX_WHOLE},
        diff::pair_up,
        objects::Objects,
        odb::{self, Odb},
        pack::{self, Encoded, PackWriter},
        record::Record,
        timeline::Timeline,
    },
};

pub const REF: &str = "SNAPFORK_HEAD";
/// More new objects than this go in a pack, as in a fetch.
const MAX_LOOSE: usize = 100;
/// How far back unpublished steps are looked for.
const MAX_BACKLOG: usize = 256;

/// An object that the project lacks.
enum Wanted {
    Small(Kind, Vec<u8>),
    Blob(Content),
}

/// Makes the steps durable in the vault, unless they are. Their objects cannot be read while it runs.
type Save<'a> = &'a (dyn Fn() -> Result<()> + Sync);

/// The caller holds the lock that [`Publisher::lock_path`] names.
pub struct Publisher<'a> {
    project: &'a Project,
    repo: &'a Repo,
    objects: &'a Objects,
    theirs: Odb,
}

impl<'a> Publisher<'a> {
    pub fn new(project: &'a Project, repo: &'a Repo, objects: &'a Objects) -> Self {
        Publisher { project, repo, objects, theirs: Odb::new(objects.hash(), repo.object_dirs()) }
    }

    /// A lock of its own, so that a step never waits for the publishing of the one before.
    pub fn lock_path(project: &Project) -> PathBuf {
        project.state_dir().join("publish.lock")
    }

    fn owner(&self) -> String {
        Self::owner_for(&self.project.identity.worktree)
    }

    /// Names the drafts that publishing for `worktree` makes.
    pub fn owner_for(worktree: &str) -> String {
        format!("publish_{worktree}")
    }

    fn locker(&self) -> Locker<'a> {
        Locker::new(self.repo, &self.owner())
    }

    fn has(&self, id: &ObjectId) -> bool {
        self.theirs.find_loose(id).is_some() || self.theirs.has_packed(id)
    }

    /// Publishes the steps that follow the published one. With none published, only the newest.
    pub fn catch_up(&self, timeline: &Timeline, save: Save) -> Result<()> {
        let tip = self.repo.resolve_ref(REF)?.filter(|tip| self.has(tip));
        let (mut due, mut base) = (Vec::new(), None);
        for (at, _) in
            timeline.rows().rev().filter(|(_, row)| row.is_step()).take(if tip.is_some() { MAX_BACKLOG } else { 1 })
        {
            let step = timeline.record(at, self.objects)?;
            match step.public_id() {
                id if id == tip && id.is_some() => {
                    base = step.state.public;
                    break;
                }
                Some(_) => due.push(step),
                None if due.is_empty() => return Ok(()),
                None => {}
            }
        }
        if base.is_none() {
            due.truncate(1);
        }
        if tip.is_none() && !due.is_empty() {
            // Git's gc drops old entries, the newest too. Logging over the dangling ref would fail fsck.
            self.withdraw()?;
        }
        due.reverse();
        self.publish(&due, base, save)
    }

    /// Removes the ref and its log.
    pub fn withdraw(&self) -> Result<()> {
        self.locker().rewrite_log(REF, Vec::clear)
    }

    /// Keeps in the log only the steps for which `is_kept` holds, and whose commits still exist.
    pub fn trim(&self, is_kept: impl Fn(u64) -> bool) -> Result<()> {
        let step = |entry: &LogEntry| std::str::from_utf8(entry.message.strip_prefix(b"step ")?).ok()?.parse().ok();
        let stays = |entry: &LogEntry| step(entry).is_some_and(&is_kept) && self.has(&entry.id);
        if self.repo.reflog(REF).is_ok_and(|log| {
            log.iter().all(stays) && log.last().map(|last| last.id) == self.repo.resolve_ref(REF).ok().flatten()
        }) {
            return Ok(());
        }
        self.locker().rewrite_log(REF, |log| log.retain(stays))
    }

    /// Whether the ref is absent, or it and its log name only what the repository has whole.
    pub fn is_sound(&self) -> Result<bool> {
        let (tip, log) = (self.repo.resolve_ref(REF)?, self.repo.reflog(REF).unwrap_or_default());
        if tip != log.last().map(|last| last.id) || tip.is_none() && self.repo.git_dir.join(REF).exists() {
            return Ok(false);
        }
        let (mut trees, lacks) = (Vec::new(), std::sync::atomic::AtomicBool::new(false));
        for entry in &log {
            let Some((_, commit)) = self.theirs.read(&entry.id).ok().flatten() else { return Ok(false) };
            trees.extend(CommitRefIter::from_bytes(&commit, entry.id.kind()).tree_id().map(Root::Any));
        }
        // What the vault lacks too is a partial clone's promise.
        let note =
            |id: &ObjectId| lacks.fetch_or(!self.has(id) && self.objects.has(id), std::sync::atomic::Ordering::Relaxed);
        closure::walk(&self.theirs, trees, &mut HashSet::default(), note)?;
        Ok(!lacks.into_inner())
    }

    /// `steps` are oldest first, and `base` is a tree that the project has whole.
    fn publish(&self, steps: &[Record], mut base: Option<ObjectId>, save: Save) -> Result<()> {
        let (mut due, mut entries) = (Vec::new(), Vec::new());
        for step in steps {
            let (id, commit) = step.public_commit().context("the step has no public form")?;
            match step.state.head.map(|head| self.theirs.read(&head)).transpose()? {
                // A commit with a missing parent would make the user's `git gc` fail.
                Some(None) => continue,
                Some(Some((_, head))) if base.is_none() => {
                    base = CommitRefIter::from_bytes(&head, id.kind()).tree_id().ok()
                }
                _ => {}
            }
            entries.push(LogEntry::ours(id, step.time, &format!("step {}", step.step)));
            due.push((step, std::mem::replace(&mut base, step.state.public), id, commit));
        }
        if due.is_empty() {
            return Ok(());
        }
        let wanted = |distrust| {
            let (mut wanted, mut seen) = (Vec::new(), HashSet::default());
            for (step, base, id, commit) in &due {
                wanted.extend(self.missing(step, *base, distrust, &mut seen)?);
                wanted.push((*id, Wanted::Small(Kind::Commit, commit.clone())));
            }
            Ok::<_, crate::base::error::Error>(wanted)
        };
        // A running gc may prune what it found unreachable, but spares a pack that is new and kept.
        let is_collecting = || self.repo.common_dir.join("gc.pid").exists();
        if is_collecting() {
            return self.write_pack(wanted(true)?, &entries, save);
        }
        self.write(wanted(false)?, &entries, save)?;
        if is_collecting() {
            self.write_pack(wanted(true)?, &[], save)?;
        }
        Ok(())
    }

    /// Gives the project the step's public tree, with no ref.
    pub fn give(&self, step: &Record) -> Result<()> {
        self.write(self.missing(step, None, false, &mut HashSet::default())?, &[], &|| Ok(()))
    }

    /// Writes the objects, and then logs the `entries` that name them.
    fn write(&self, wanted: Vec<(ObjectId, Wanted)>, entries: &[LogEntry], save: Save) -> Result<()> {
        if wanted.len() > MAX_LOOSE {
            return self.write_pack(wanted, entries, save);
        }
        let size = |(_, object): &(_, Wanted)| match object {
            Wanted::Small(_, bytes) => Ok(bytes.len() as u64),
            Wanted::Blob(content) => self.objects.content_size(content),
        };
        // Any more could keep the step waiting, or take the last of the disk from it.
        if wanted.iter().map(size).sum::<Result<u64>>()? > MAX_WHOLE {
            save()?;
        }
        self.locker().append_log(REF, entries, || {
            let drafts = self.draft_loose(wanted)?;
            let (installed, saved) = work::join(|| self.install_loose(drafts), save);
            saved.and(installed)
        })
    }

    /// What the step's public tree needs beyond `base`, children first. With `distrust`, that
    /// includes what the project has but may be about to prune.
    fn missing(
        &self,
        step: &Record,
        base: Option<ObjectId>,
        distrust: bool,
        seen: &mut HashSet,
    ) -> Result<Vec<(ObjectId, Wanted)>> {
        let mut wanted = Vec::new();
        let mut pending = Vec::from_iter(step.state.public.map(|tree| (BString::default(), tree, true, base)));
        while let Some((path, id, is_tree, base)) = pending.pop() {
            if Some(id) == base || !seen.insert(id) || !distrust && self.freshen(&id) {
                continue;
            }
            if !is_tree {
                let stored = self.objects.has(&id).then(|| id.into());
                let chunked = || {
                    Ok::<_, crate::base::error::Error>(
                        self.objects.find(step.state.files, &path)?.and_then(|entry| entry.content()),
                    )
                };
                // Otherwise it is the index's blob in a partial clone, which has it on promise.
                let content = stored
                    .map_or_else(chunked, |content| Ok(Some(content)))?
                    .filter(|content: &Content| content.id == id);
                wanted.extend(content.map(|content| (id, Wanted::Blob(content))));
                continue;
            }
            let tree = self.theirs_or_ours(&id)?;
            let base = base.map(|base| self.theirs_or_ours(&base)).transpose()?.unwrap_or_default();
            let entries = |tree| TreeRefIter::from_bytes(tree, id.kind()).map_while(Result::ok);
            for (new, old) in pair_up(entries(&tree), entries(&base), Ord::cmp) {
                let Some(new) = new.filter(|new| !new.mode.is_commit() && old.is_none_or(|old| old.oid != new.oid))
                else {
                    continue;
                };
                pending.push((
                    path::join(&path, new.filename),
                    new.oid.to_owned(),
                    new.mode.is_tree(),
                    old.map(|old| old.oid.to_owned()),
                ));
            }
            wanted.push((id, Wanted::Small(Kind::Tree, tree)));
        }
        wanted.reverse();
        Ok(wanted)
    }

    fn theirs_or_ours(&self, id: &ObjectId) -> Result<Vec<u8>> {
        if id.is_empty_tree() {
            return Ok(Vec::new());
        }
        self.objects.read(id).or_else(|error| self.theirs.read(id)?.map(|(_, bytes)| bytes).ok_or(error))
    }

    /// Whether the project has the object. A loose one is touched, as Git does, so that a prune spares it.
    fn freshen(&self, id: &ObjectId) -> bool {
        let touch =
            |path: PathBuf| File::open(path).and_then(|file| file.set_modified(std::time::SystemTime::now())).is_ok();
        self.theirs.has_packed(id) || self.theirs.find_loose(id).is_some_and(touch)
    }

    fn draft_loose(&self, wanted: Vec<(ObjectId, Wanted)>) -> Result<Vec<(ObjectId, Draft)>> {
        let dir = self.repo.objects_dir();
        let mut drafts = Vec::new();
        for (at, (id, object)) in wanted.into_iter().enumerate() {
            let draft = Draft::create(dir.join(format!("tmp_obj_{}_{at}", self.owner())), 0o444)?;
            self.deflate(object, &draft.file)
                .with_context(|| format!("cannot write to {}", crate::base::text::path(&dir)))?;
            platform::start_sync(&draft.file);
            drafts.push((id, draft));
        }
        Ok(drafts)
    }

    fn install_loose(&self, drafts: Vec<(ObjectId, Draft)>) -> Result<()> {
        let dir = self.repo.objects_dir();
        drafts.iter().try_for_each(|(_, draft)| draft.sync())?;
        let (mut fans, mut ids) = (BTreeSet::new(), String::new());
        for (id, draft) in drafts {
            let path = odb::loose_path(&dir, &id);
            let fan = path.parent().expect("it is in the fan-out").to_owned();
            if fs::create_dir(&fan).is_ok() {
                // As open as its parent, for a repository that a group shares.
                let _ = fs::metadata(&dir)
                    .and_then(|dir| fs::set_permissions(&fan, fs::Permissions::from_mode(dir.permissions().mode())));
                fans.insert(dir.clone());
            }
            draft.rename(&path)?;
            fans.insert(fan);
            ids += &format!("{id}\n");
        }
        fans.iter().try_for_each(|fan| durable::sync(fan))?;
        let list = Self::loose_list(self.project);
        OpenOptions::new()
            .append(true)
            .create(true)
            .open(&list)
            .and_then(|mut file| file.write_all(ids.as_bytes()))
            .cannot("write", list)
    }

    fn deflate(&self, object: Wanted, mut file: &File) -> Result<()> {
        let (kind, bytes) = match object {
            Wanted::Small(kind, bytes) => (kind, bytes),
            Wanted::Blob(content) => match self.objects.content_size(&content)? {
                ..=MAX_WHOLE => (Kind::Blob, self.objects.read_content(&content)?),
                size => {
                    let mut out = deflate::Write::new(BufWriter::new(file), Compression::BEST_SPEED);
                    out.write_all(&objs::encode::loose_header(Kind::Blob, size))?;
                    self.objects.copy_content(&content, &mut out)?;
                    out.flush()?;
                    return Ok(out.into_inner().flush()?);
                }
            },
        };
        let mut out = Vec::new();
        let header = objs::encode::loose_header(kind, bytes.len() as u64);
        pack::deflate_into(
            &mut out,
            &[&header[..], &bytes].concat(),
            kind == Kind::Blob && pack::is_compressible(&bytes),
        );
        Ok(file.write_all(&out)?)
    }

    /// Writes a pack, which is kept from any gc until the `entries` have made its objects reachable.
    fn write_pack(&self, wanted: Vec<(ObjectId, Wanted)>, entries: &[LogEntry], save: Save) -> Result<()> {
        save()?;
        let mut writer = pack_writer(self.repo, self.objects.hash(), &self.owner())?;
        for (id, object) in wanted {
            match object {
                Wanted::Small(kind, bytes) => writer.add(id, &Encoded::new(kind, &bytes))?,
                Wanted::Blob(content) => match self.objects.content_size(&content)? {
                    ..=MAX_WHOLE => writer.add(id, &Encoded::new(Kind::Blob, &self.objects.read_content(&content)?))?,
                    size => writer.add_stream(id, size, |out| self.objects.copy_content(&content, out))?,
                },
            }
        }
        // It holds at least the commits that the entries name.
        let Some(sealed) = writer.seal()? else { return Ok(()) };
        let keep = sealed.path("pack").with_extension("keep");
        fs::write(&keep, "snapfork\n").cannot("write", &keep)?;
        let outcome = self.locker().append_log(REF, entries, || sealed.install("pack").map(drop));
        self.theirs.refresh();
        remove_if_exists(keep).and(outcome)
    }

    /// Names the loose objects that we published, one to a line, for maintenance to pack.
    pub fn loose_list(project: &Project) -> PathBuf {
        project.state_dir().join("published")
    }
}

/// A writer of a pack for `repo`. Git's own gc removes a draft that a kill leaves.
pub fn pack_writer(repo: &Repo, hash: gix::hash::Kind, owner: &str) -> Result<PackWriter> {
    let dir = repo.objects_dir().join("pack");
    fs::create_dir_all(&dir).cannot("create", &dir)?;
    Ok(PackWriter::new(hash, Some(dir.join(format!("tmp_pack_{owner}")))))
}
