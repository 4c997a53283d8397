//! Refs in a reftable, which gix cannot read. Git does the work.

use std::{collections::BTreeMap, path::PathBuf, process::Command};

use gix::{
    ObjectId,
    bstr::{BStr, ByteSlice},
};

use super::{Backend, First, LogEntry, OPERATION_REFS, Refs, STASH, Target, WORKTREE_PREFIXES, dir_of};
use crate::{
    base::{
        error::{Result, ensure},
        path, text,
    },
    project::{Locker, git, repo::Repo},
};

pub struct Reftable;

fn git(repo: &Repo, args: &[&str]) -> Command {
    let mut command = git::command(&repo.git_dir);
    command.args(args);
    command
}

fn for_each_ref(repo: &Repo, patterns: &[&str]) -> Result<Refs> {
    let format = "--format=%(refname) %(if)%(symref)%(then)ref: %(symref)%(else)%(objectname)%(end)";
    let mut command = git(repo, &["for-each-ref", "--include-root-refs", format]);
    // A ref whose object is missing must be listed like any other.
    let output = git::run(command.env("GIT_REF_PARANOIA", "1").args(patterns), b"")?;
    let parse = |line: &[u8]| {
        let (name, target) = line.split_once_str(" ")?;
        Some((name.into(), Target::parse(target)?))
    };
    Ok(output.lines().filter_map(parse).collect())
}

/// What a query printed, or `None` when Git answers "no" by its exit status.
fn ask(repo: &Repo, args: &[&str], name: &[u8]) -> Result<Option<Vec<u8>>> {
    let output = git(repo, args).arg(path::os(name)).output()?;
    ensure!(matches!(output.status.code(), Some(0 | 1)), "git failed: {}", text::escape(output.stderr.trim()));
    Ok(output.status.success().then(|| output.stdout.trim_ascii_end().to_owned()))
}

fn append_one(repo: &Repo, name: &str, entry: &LogEntry) -> Result<()> {
    let mut command = git(repo, &["update-ref", "--create-reflog"]);
    if !entry.message.is_empty() {
        command.arg("-m").arg(path::os(&entry.message));
    }
    if let Ok(who) = gix::actor::SignatureRef::from_bytes(&entry.signature) {
        command.env("GIT_COMMITTER_NAME", path::os(who.name)).env("GIT_COMMITTER_EMAIL", path::os(who.email));
        command.env("GIT_COMMITTER_DATE", format!("@{}", who.time));
    }
    git::run(command.args([name, &entry.id.to_string()]), b"").map(drop)
}

impl Backend for Reftable {
    fn get(&self, repo: &Repo, name: &[u8]) -> Result<Option<Target>> {
        if let Some(branch) = ask(repo, &["symbolic-ref", "-q", "--no-recurse"], name)? {
            return Ok(Some(Target::Symbolic(branch.into())));
        }
        Ok(ask(repo, &["rev-parse", "-q", "--verify"], name)?.and_then(|id| Target::parse(&id)))
    }

    fn list(&self, repo: &Repo, prefix: &str) -> Result<Refs> {
        for_each_ref(repo, &[prefix])
    }

    fn list_own(&self, repo: &Repo) -> Result<Refs> {
        for_each_ref(repo, &[&OPERATION_REFS[..], &WORKTREE_PREFIXES[..]].concat())
    }

    fn log(&self, repo: &Repo, name: &str) -> Result<Vec<LogEntry>> {
        if self.get(repo, name.as_bytes())?.is_none() {
            return Ok(Vec::new());
        }
        let format = "--format=%H%x00%gn <%ge>%x00%gd%x00%gs";
        let output = git::run(&mut git(repo, &["log", "-g", "--date=raw", format, name, "--"]), b"")?;
        let parse = |line: &[u8]| {
            let [id, who, selector, message] = line.split_str("\0").collect::<Vec<_>>().try_into().ok()?;
            let date = selector.split_once_str("@{")?.1.strip_suffix(b"}")?;
            let signature = [who, b" ", date].concat().into();
            Some(LogEntry { id: ObjectId::from_hex(id).ok()?, signature, message: message.into() })
        };
        Ok(output.lines().rev().filter_map(parse).collect())
    }

    fn set(&self, locker: &Locker, name: &[u8], old: Option<&Target>, new: Option<&Target>, why: &str) -> Result<()> {
        let repo = locker.repo();
        ensure!(self.get(repo, name)?.as_ref() == old, "{} has just been moved by something else", text::escape(name));
        let mut command = match new {
            Some(Target::Symbolic(_)) => git(repo, &["symbolic-ref", "-m", why]),
            Some(Target::Id(_)) => git(repo, &["update-ref", "--no-deref", "-m", why]),
            None => git(repo, &["update-ref", "--no-deref", "-d"]),
        };
        command.arg(path::os(name));
        match new {
            Some(Target::Symbolic(branch)) => command.arg(path::os(branch)),
            _ if matches!(old, Some(Target::Symbolic(_))) => {
                command.args(new.and_then(Target::id).map(|id| id.to_string()))
            }
            _ => {
                let expected = old.and_then(Target::id).map_or(String::new(), |id| id.to_string());
                command.args(new.and_then(Target::id).map(|id| id.to_string())).arg(expected)
            }
        };
        git::run(&mut command, b"").map(drop)
    }

    fn add_many(&self, locker: &Locker, refs: &mut BTreeMap<&BStr, ObjectId>) -> Result<()> {
        let present = self.list(locker.repo(), "refs/")?;
        refs.retain(|name, _| !present.contains_key(*name));
        let create =
            |(name, id): (&&BStr, &ObjectId)| [b"create ", name.as_bytes(), format!("\0{id}\0").as_bytes()].concat();
        let commands: Vec<_> = refs.iter().flat_map(create).collect();
        git::run(&mut git(locker.repo(), &["update-ref", "--no-deref", "-z", "--stdin"]), &commands).map(drop)
    }

    fn append(&self, locker: &Locker, name: &str, entries: &[LogEntry], first: First) -> Result<()> {
        first()?;
        entries.iter().try_for_each(|entry| append_one(locker.repo(), name, entry))
    }

    fn rewrite_log(&self, locker: &Locker, name: &str, edit: &mut dyn FnMut(&mut Vec<LogEntry>)) -> Result<()> {
        let repo = locker.repo();
        // A log whose objects are gone cannot be read, but it can still be deleted.
        let old = if name == STASH { repo.stashes()? } else { self.log(repo, name).unwrap_or_default() };
        let mut new = old.clone();
        edit(&mut new);
        // Git can only append to a log or take entries out, so keep the longest start that fits.
        let (mut kept, mut unwanted) = (0, Vec::new());
        for (at, entry) in old.iter().enumerate() {
            if new.get(kept) == Some(entry) {
                kept += 1
            } else {
                unwanted.push(format!("{name}@{{{}}}", old.len() - 1 - at))
            }
        }
        if kept == 0 {
            git::run(&mut git(repo, &["update-ref", "--no-deref", "-d", name]), b"")?;
        } else {
            for batch in unwanted.chunks(500) {
                git::run(git(repo, &["reflog", "delete", "--updateref", "--rewrite"]).args(batch), b"")?;
            }
        }
        new[kept..].iter().try_for_each(|entry| append_one(repo, name, entry))
    }

    fn create(&self, locker: &Locker, refs: &Refs) -> Result<()> {
        let repo = locker.repo();
        // The stubs keep a Git that knows no reftable from taking this for an empty repository.
        let stubs = [("reftable/tables.list", ""), ("refs/heads", "this repository uses the reftable format\n")];
        for (file, text) in stubs
            .into_iter()
            .chain([("HEAD", "ref: refs/heads/.invalid\n")])
            .filter(|(file, _)| !repo.git_dir.join(file).exists())
        {
            locker.replace(&repo.git_dir.join(file), text.as_bytes())?;
        }
        let mut commands = Vec::new();
        for (name, target) in refs {
            match target {
                // Git refuses one transaction for both HEAD and the branch that it is leaving.
                Target::Id(id) if name == "HEAD" => {
                    git::run(&mut git(repo, &["update-ref", "--no-deref", "HEAD", &id.to_string()]), b"")?;
                }
                Target::Id(id) => {
                    commands.extend([b"update ", name.as_slice(), format!("\0{id}\0\0").as_bytes()].concat())
                }
                Target::Symbolic(to) => {
                    drop(git::run(git(repo, &["symbolic-ref"]).args([path::os(name), path::os(to)]), b"")?)
                }
            }
        }
        git::run(&mut git(repo, &["update-ref", "--no-deref", "-z", "--stdin"]), &commands).map(drop)
    }

    fn guarded_by(&self, repo: &Repo, name: &[u8]) -> Vec<PathBuf> {
        vec![dir_of(repo, name).join("reftable/tables.list")]
    }

    fn own_sources(&self, repo: &Repo) -> Vec<PathBuf> {
        vec![repo.git_dir.join("reftable"), repo.git_dir.join("reftable/tables.list"), repo.git_dir.join("HEAD")]
    }

    fn shared_sources(&self, repo: &Repo) -> Vec<PathBuf> {
        vec![repo.common_dir.join("reftable/tables.list")]
    }
}
