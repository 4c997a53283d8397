//! A fork's name, branch, directory and port.

use std::{
    ffi::OsString,
    fs,
    io::Write,
    net::{Ipv4Addr, TcpListener},
    path::{Path, PathBuf},
};

use crate::{
    base::{
        error::{IoContext, Result, read_if_exists, refuse},
        path, text,
    },
    ops::Workspace,
    project::{refs, repo::Repo},
    vault::forks::Fork,
};

const ADJECTIVES: &str = "amber bold brave brisk calm clever cosy crisp eager fair fleet gentle glad grand happy keen \
    kind lively lucky mellow merry mild neat nimble plucky proud quick quiet rapid shy sleek snug steady sunny swift \
    tidy vivid warm wise witty";
const ANIMALS: &str = "badger beaver bison crane dingo dove eagle falcon ferret finch fox gecko hare heron ibis koala \
    lark lemur lynx marten mole moose newt otter owl panda puffin quail raven robin seal shrew stoat swan tapir tern \
    toad vole walrus wren";

/// Each fork has this many ports to itself, beginning with `SNAPFORK_PORT`.
const PORTS_EACH: u16 = 10;
/// Below the range from which Linux picks ports for outgoing connections.
const PORTS: std::ops::Range<u16> = 20_000..30_000;

pub struct Naming<'a> {
    /// Those that are live or being made.
    pub others: &'a [Fork],
    pub repo: Option<&'a Repo>,
    pub dir: PathBuf,
    /// A branch that the user asked for.
    pub branch: Option<&'a str>,
}

/// `<project>.forks`, beside the main worktree unless settings name another place.
pub fn forks_dir(workspace: &Workspace) -> Result<PathBuf> {
    let repo = workspace.project.repo().filter(Repo::is_linked);
    let main = workspace.sibling("main")?.map(|main| main.root).or(repo.map(|repo| repo.main_dir().to_owned()));
    let main = main.unwrap_or_else(|| workspace.project.root.clone());
    let name = forks_name(&main);
    let Some(dir) = &workspace.settings.fork.dir else {
        // Beside a submodule is inside its superproject.
        let git_dir = workspace.project.repo().map(|repo| repo.common_dir).unwrap_or_default();
        let outer =
            git_dir.ancestors().find(|dir| dir.ends_with(".git/modules")).and_then(|dir| dir.parent()?.parent());
        return Ok(match outer {
            Some(outer) => outer.with_file_name(forks_name(outer)).join(name),
            None => main.with_file_name(name),
        });
    };
    let in_home = dir.strip_prefix("~").ok().and_then(|rest| Some(crate::project::home::user_home()?.join(rest)));
    Ok(path::resolve(&main.join(in_home.as_ref().unwrap_or(dir))).join(name))
}

fn forks_name(project: &Path) -> OsString {
    let mut name = project.file_name().unwrap_or_default().to_owned();
    name.push(".forks");
    name
}

/// Holds the forks of a project beside which nothing may be created.
pub const FALLBACK_DIR: &str = ".forks";

/// Whether forks can be made in `dir`, which need not exist yet.
pub fn is_writable(dir: &Path) -> bool {
    let nearest = dir.ancestors().find(|dir| dir.exists());
    nearest.is_some_and(|dir| rustix::fs::access(dir, rustix::fs::Access::WRITE_OK).is_ok())
}

/// The directory `dir` of the project's main worktree, which Git is told to pass over.
pub fn dir_inside(workspace: &Workspace, dir: &str) -> Result<PathBuf> {
    let root = &workspace.project.root;
    let Some(repo) = workspace.project.repo() else { return Ok(root.join(dir)) };
    let (file, line) = (repo.common_dir.join("info/exclude"), format!("/{dir}/"));
    let old = read_if_exists(&file)?.unwrap_or_default();
    let is_listed = old.split(|&byte| byte == b'\n').any(|found| found.trim_ascii() == line.as_bytes());
    if !is_listed && !workspace.is_dry_run() {
        let start = if old.last().is_none_or(|&last| last == b'\n') { "" } else { "\n" };
        fs::create_dir_all(repo.common_dir.join("info")).cannot("write", &file)?;
        let opened = fs::OpenOptions::new().append(true).create(true).open(&file);
        opened.and_then(|mut file| writeln!(file, "{start}{line}")).cannot("write", &file)?;
    }
    let main = workspace.sibling("main")?.map_or_else(|| repo.main_dir().to_owned(), |main| main.root);
    Ok(if repo.config()?.bare { root } else { &main }.join(dir))
}

impl Naming<'_> {
    pub fn branch_for(&self, name: &str) -> Option<String> {
        self.repo.map(|_| self.branch.map_or_else(|| format!("snapfork/{name}"), str::to_owned))
    }

    /// `wanted` if it is valid and free, or with none a readable name that is.
    pub fn choose(&self, wanted: Option<&str>) -> Result<String> {
        if let Some(name) = wanted {
            return self.check(name).map(|()| name.to_owned());
        }
        let word =
            |words: &'static str| fastrand::choice(words.split(' ').collect::<Vec<_>>()).expect("there are words");
        let mut outcome = Ok(());
        for attempt in 0..40 {
            let number = if attempt < 20 { String::new() } else { format!("-{}", fastrand::u16(2..)) };
            let name = format!("{}-{}{number}", word(ADJECTIVES), word(ANIMALS));
            outcome = self.check(&name);
            if outcome.is_ok() {
                return Ok(name);
            }
        }
        outcome.map(|()| unreachable!("the last check failed"))
    }

    fn check(&self, name: &str) -> Result<()> {
        let is_ref = |name: &str| gix::validate::reference::name(format!("refs/heads/{name}").as_str().into()).is_ok();
        let is_plain = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.');
        if name.len() > 100 || !name.starts_with(char::is_alphanumeric) || !name.chars().all(is_plain) || !is_ref(name)
        {
            return Err(refuse(format!("`{}` cannot name a fork", text::escape(text::shorten(name, 60))))
                .hint("use up to 100 letters, digits, `-`, `_` and `.`, beginning with a letter or digit")
                .into());
        }
        let taken = |what: String| Err(refuse(format!("{what} already exists")).hint("choose another name").into());
        if self.others.iter().any(|other| other.name.eq_ignore_ascii_case(name)) {
            return taken(format!("a fork called `{name}`"));
        }
        if fs::symlink_metadata(self.dir.join(name)).is_ok() {
            return taken(text::path(&self.dir.join(name)));
        }
        let Some((repo, branch)) = self.repo.zip(self.branch_for(name)) else { return Ok(()) };
        if !is_ref(&branch) || branch.starts_with('-') || branch == "HEAD" {
            return Err(refuse(format!("`{}` cannot name a branch", text::escape(&branch))).into());
        }
        let full = format!("refs/heads/{branch}");
        for end in full.match_indices('/').map(|(end, _)| end).skip(2).chain([full.len()]) {
            if repo.find_ref(&full[..end])?.is_some()
                || self.others.iter().any(|other| other.branch_ref().as_deref() == Some(&full[..end]))
            {
                return taken(format!("the branch {}", text::escape(&full["refs/heads/".len()..end])));
            }
        }
        // Git has no room for a branch `a` beside `a/b` either.
        let refs = if self.branch.is_some() { repo.shared_refs()? } else { Default::default() };
        match refs.keys().find(|name| path::is_within(name, full.as_bytes())) {
            Some(below) => taken(format!("the branch {}", text::escape(refs::short_name(below)))),
            None => Ok(()),
        }
    }

    /// A port that is free now and no other fork's, and the same for the same path where it can be.
    pub fn port(&self, name: &str) -> u16 {
        let slots = PORTS.len() as u16 / PORTS_EACH;
        let first = (xxhash_rust::xxh3::xxh3_64(path::bytes(&self.dir.join(name))) % u64::from(slots)) as u16;
        let port = |offset: u16| PORTS.start + (first + offset) % slots * PORTS_EACH;
        let is_free = |port: &u16| {
            self.others.iter().all(|other| other.port != *port)
                && TcpListener::bind((Ipv4Addr::LOCALHOST, *port)).is_ok()
        };
        (0..slots).map(port).find(is_free).unwrap_or(port(0))
    }
}
