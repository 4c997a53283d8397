//! What every command starts from: the directory, the global options and the terminal.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use gix::bstr::BString;
use snapfork::{
    base::{
        error::{Context, Error, Refusal, Result, refuse},
        path, text,
    },
    ops::{Access, Workspace},
    project::{
        Project, Seek,
        home::{self, Home},
    },
    vault::rev::Rev,
};

use super::{args::Global, ui::Ui};

pub struct App<'a> {
    pub ui: &'a Ui,
    /// It may have been deleted.
    pub cwd: PathBuf,
    /// Whether `-C` chose it.
    is_elsewhere: bool,
    pub json: bool,
    pub dry_run: bool,
}

impl<'a> App<'a> {
    pub fn new(ui: &'a Ui, global: &Global) -> Result<Self> {
        // After `rm -rf` of the project, only the shell still knows where we are.
        let here = std::env::current_dir().ok().or_else(|| home::env_path("PWD").filter(|dir| dir.is_absolute()));
        let start = here
            .or_else(|| global.dir.clone().filter(|dir| dir.is_absolute()))
            .context("the current directory is gone")?;
        let cwd = path::resolve(&start.join(global.dir.as_deref().unwrap_or("".as_ref())));
        if global.dir.is_some() && !cwd.is_dir() && Home::find()?.registered(&cwd)?.is_none() {
            return Err(refuse(format!("{} is not a directory", text::path(&cwd))).into());
        }
        Ok(App { ui, cwd, is_elsewhere: global.dir.is_some(), json: global.json, dry_run: global.dry_run })
    }

    pub fn home(&self) -> Result<Home> {
        Home::find()
    }

    pub fn project(&self, seek: Seek) -> Result<Project> {
        Project::require(&self.home()?, &self.cwd, seek)
    }

    pub fn access(&self) -> Access {
        Access::unless(self.dry_run)
    }

    pub fn open(&self, project: Project, access: Access) -> Result<Workspace<'a>> {
        // Nothing of the user's has been touched yet, whatever the trouble is.
        let refusal = |error: Error| if error.is::<Refusal>() { error } else { refuse(format!("{error:#}")).into() };
        Workspace::open(project, access, self.ui).map_err(refusal)
    }

    pub fn reader(&self) -> Result<Workspace<'a>> {
        self.open(self.project(Seek::Enclosing)?, Access::Read)
    }

    /// Locked for writing, unless this is a dry run.
    pub fn writer(&self) -> Result<Workspace<'a>> {
        self.open(self.project(Seek::Enclosing)?, self.access())
    }

    /// The project, which must have been snapshotted before.
    pub fn protected(&self) -> Result<Project> {
        let project = self.project(Seek::Enclosing)?;
        if project.vault_dir().exists() {
            return Ok(project);
        }
        Err(refuse(format!("there are no steps in {} yet", text::path(&project.root)))
            .hint("`snapfork snap` takes the first, and `snapfork init` has your agents take the rest")
            .into())
    }

    /// Resolves a REV. If it is a path instead, the hint is `usage` with that path after it.
    pub fn resolve(&self, workspace: &Workspace, rev: &str, usage: &str) -> Result<Rev> {
        workspace.resolve(rev).map_err(|mut error| {
            let is_path = !rev.is_empty() && (rev.contains('/') || self.cwd.join(rev).exists());
            if let Some(refusal) = error.downcast_mut::<Refusal>().filter(|_| is_path) {
                refusal.hints.push(format!("for that path, use `snapfork {usage}{}`", text::word(rev)));
            }
            error
        })
    }

    pub fn absolute(&self, path: &Path) -> PathBuf {
        path::resolve(&self.cwd.join(path))
    }

    /// Paths as the user typed them, as paths in the worktree.
    pub fn paths(&self, project: &Project, typed: &[OsString]) -> Result<Vec<BString>> {
        // An unset shell variable must not come to mean the whole directory.
        if typed.iter().any(|typed| typed.is_empty()) {
            return Err(refuse("a path is empty").hint("`.` names the current directory").into());
        }
        let inside = |typed: &OsString| {
            let outside = || {
                refuse(format!("{} is outside the project, {}", text::path(typed.as_ref()), text::path(&project.root)))
            };
            // By name first: a directory that has been swapped for a symlink still names what it held.
            let by_name = path::normalize(&self.cwd.join(typed))
                .strip_prefix(&project.root)
                .ok()
                .map(|path| path::bytes(path).into());
            Ok(by_name.or_else(|| project.path_of(&self.cwd.join(typed))).ok_or_else(outside)?)
        };
        typed.iter().map(inside).collect()
    }

    /// How the user's shell would have to call us to work on `project`.
    pub fn program(&self, project: &Project) -> String {
        let is_inside = || self.project(Seek::Enclosing).is_ok_and(|here| here.root == project.root);
        let is_here = !self.is_elsewhere && (self.cwd == project.root || is_inside());
        if is_here { "snapfork".into() } else { format!("snapfork -C {}", text::path_word(&project.root)) }
    }

    /// The agent's session, if it is the one that runs this command.
    pub fn session(&self) -> Option<String> {
        snapfork::agent::current_session()
    }

    /// `done`, or in a dry run `would`.
    pub fn verb<'w>(&self, done: &'w str, would: &'w str) -> &'w str {
        if self.dry_run { would } else { done }
    }
}
