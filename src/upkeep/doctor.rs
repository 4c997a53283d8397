//! Checks the hooks, the vault, the hidden ref and interrupted work, and repairs what it can
//! without risking anything.

use std::fs;

use gix::hashtable::HashSet;
use serde::Serialize;

use crate::{
    agent::install::{self, Health},
    apply::journal::Journal,
    base::{
        durable,
        error::{Refusal, Result, remove_if_exists},
        path,
        progress::Progress,
        text, work,
    },
    capture::{Effort, cache, publish},
    fork,
    ops::{Access, Workspace, recover},
    project::{Locker, Project, home::Home, refs::Target, settings::Settings},
    vault::{
        closure::{self, Root},
        timeline::Timeline,
        wanted::Wanted,
    },
    watch::Watcher,
};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Fine,
    /// Worth knowing, and no fault.
    Note,
    /// In a dry run, it would be.
    Repaired,
    Problem,
}

#[derive(Serialize)]
pub struct Finding {
    pub check: &'static str,
    pub verdict: Verdict,
    pub detail: String,
}

pub struct Doctor<'a> {
    pub dry_run: bool,
    pub progress: &'a dyn Progress,
    pub findings: Vec<Finding>,
}

impl Doctor<'_> {
    fn find(&mut self, check: &'static str, verdict: Verdict, detail: impl Into<String>) {
        self.findings.push(Finding { check, verdict, detail: detail.into() });
    }

    /// A check that fails is a finding, and the others still run.
    fn attempt<T>(&mut self, check: &'static str, work: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let report = |error: crate::base::error::Error| {
            let hints = error.downcast_ref::<Refusal>().into_iter().flat_map(|refusal| &refusal.hints);
            hints.fold(format!("{error:#}"), |detail, hint| format!("{detail}; {hint}"))
        };
        work(self).map_err(|error| self.find(check, Verdict::Problem, report(error))).ok()
    }

    pub fn run(&mut self, home: &Home, project: Option<Project>) {
        self.attempt("hooks", |doctor| doctor.hooks(home));
        let Some(project) = project else {
            return self.find("project", Verdict::Note, "this directory is in no project");
        };
        let settings = self.attempt("settings", |_| Settings::load(&project.root)).unwrap_or_default();
        if !settings.enabled {
            self.find("settings", Verdict::Note, "`enabled = false`: hooks take no snapshots here");
        }
        if !project.has_timeline() {
            return self.find("vault", Verdict::Note, "there are no steps yet; `snapfork snap` takes the first");
        }
        let (access, progress) = (Access::unless(self.dry_run), self.progress);
        if self.attempt("vault", |doctor| doctor.timeline_ref(&project)) != Some(true) {
            return;
        }
        let Some(mut workspace) =
            self.attempt("vault", |_| Workspace::with_settings(project.clone(), settings, access, progress))
        else {
            return;
        };
        self.attempt("vault", |doctor| doctor.vault(&mut workspace));
        self.attempt("repository", |doctor| doctor.repository(&workspace));
        self.attempt("repository", |doctor| doctor.broken_refs(&workspace));
        self.attempt("interrupted work", |doctor| doctor.interrupted(&mut workspace));
        self.attempt("hidden ref", |doctor| doctor.hidden_ref(&workspace));
        match Watcher::of(&project).status() {
            Some(crate::watch::Status { trouble: Some(trouble), .. }) => {
                self.find("watcher", Verdict::Note, format!("each step scans everything: {trouble}"))
            }
            Some(status) => self.find(
                "watcher",
                Verdict::Fine,
                format!("process {} watches {}", status.pid, text::count(status.directories, "folder")),
            ),
            None => self.find("watcher", Verdict::Fine, "not running; a hook starts it where there is one"),
        }
    }

    fn hooks(&mut self, home: &Home) -> Result<()> {
        let installed: Vec<_> =
            super::status::hooks().into_iter().filter(|(_, health)| *health != Health::Absent).collect();
        if installed.is_empty() {
            self.find("hooks", Verdict::Note, "no agent's settings have them; `snapfork init` adds them");
        }
        for (client, health) in installed {
            let Health::Broken(why) = health else {
                self.find("hooks", Verdict::Fine, client.title());
                continue;
            };
            let is_mended = install::install(home, &*client.installer()?, self.dry_run)
                .is_ok_and(|changed| changed != install::Changed::Nothing);
            self.find(
                "hooks",
                if is_mended { Verdict::Repaired } else { Verdict::Problem },
                format!("{}: {why}", client.title()),
            );
        }
        Ok(())
    }

    /// A timeline whose ref is damaged is found again through its table. Returns whether it can be
    /// read now, as the other checks need.
    fn timeline_ref(&mut self, project: &Project) -> Result<bool> {
        let (vault, worktree) = (crate::vault::Vault::open(project)?, &project.identity.worktree);
        let objects = crate::vault::objects::Objects::for_reading(&vault, Vec::new());
        let is_lost = Timeline::open(&vault, worktree, &objects).map_or(true, |timeline| timeline.is_empty());
        if let Some(step) =
            is_lost.then(|| Timeline::salvage(&vault, worktree, &objects, self.dry_run)).transpose()?.flatten()
        {
            self.find(
                "vault",
                Verdict::Repaired,
                format!("the timeline's ref was damaged, and leads to step {step} again"),
            );
            return Ok(!self.dry_run);
        }
        Ok(true)
    }

    fn vault(&mut self, workspace: &mut Workspace) -> Result<()> {
        let (vault, objects) = (&workspace.vault, &workspace.objects);
        let (mut steps, mut damaged, mut reason) = (0, Vec::new(), String::new());
        // History is Git's to check.
        let mut wanted = Wanted::new(vault, objects, &|_| true);
        for timeline in [&workspace.timeline].into_iter().chain(&workspace.other_timelines()?) {
            for (at, row) in timeline.rows() {
                steps += usize::from(row.is_step());
                if let Err(error) = timeline.record(at, objects).and_then(|record| wanted.add(&record)) {
                    (reason, wanted) = (format!("{error:#}"), Wanted::new(vault, objects, &|_| true));
                    damaged.push(row.step.to_string());
                }
            }
        }
        let head = workspace.head.iter().map(|head| Root::Any(head.state.files));
        let newest = closure::walk(&objects.odb, head, &mut HashSet::default(), |_| false).unwrap_or_default();
        self.progress.start("Checking files", newest.len() as u64);
        let check = |(id, _): closure::Reached| {
            self.progress.advance(1);
            Ok((!objects.odb.is_intact(&id).unwrap_or(false)).then_some(id))
        };
        let corrupt: Vec<_> = work::map(true, newest, check)?.into_iter().flatten().collect();
        self.progress.finish();
        if let Some(error) = super::maintenance::last_error(vault) {
            self.find("maintenance", Verdict::Note, format!("the last run failed: {}", text::escape(error)));
        }
        damaged.dedup();
        if damaged.is_empty() && corrupt.is_empty() {
            self.find(
                "vault",
                Verdict::Fine,
                format!("{} can be read, in {}", text::count(steps, "step"), text::path(vault.dir())),
            );
            return Ok(());
        }
        if !self.dry_run {
            // The stat cache would go on vouching for what is missing.
            remove_if_exists(cache::file(&workspace.project.state_dir()))?;
            workspace.forget_cache();
        }
        let what = corrupt.first().map_or(reason, |id| format!("object {id} is damaged"));
        let which =
            if damaged.is_empty() { "the newest step".into() } else { format!("steps {}", text::some_of(damaged, 10)) };
        self.find(
            "vault",
            Verdict::Problem,
            format!("{what}, so {which} cannot be restored whole; the next snapshot reads every file afresh"),
        );
        Ok(())
    }

    fn repository(&mut self, workspace: &Workspace) -> Result<()> {
        if recover::is_lost(workspace)? {
            let root = &workspace.project.root;
            // The user may have meant to go on without one.
            let is_plain = root.exists() && !root.join(".git").exists();
            let (root, verdict) = (text::path_word(root), if is_plain { Verdict::Note } else { Verdict::Problem });
            self.find("repository", verdict, format!("it is lost or damaged: `snapfork recover {root}` rebuilds it"));
        }
        Ok(())
    }

    /// An empty file under `refs/`, as a crash leaves, makes `git fetch` fail. It names nothing, so
    /// moving it away loses nothing.
    fn broken_refs(&mut self, workspace: &Workspace) -> Result<()> {
        let Some(repo) = workspace.project.repo().filter(|repo| !repo.is_reftable()) else { return Ok(()) };
        let files = walkdir::WalkDir::new(repo.common_dir.join("refs"))
            .into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file());
        let is_broken = |file: &std::path::Path| {
            file.extension() != Some("lock".as_ref()) && fs::read(file).is_ok_and(|text| Target::parse(&text).is_none())
        };
        for file in files.map(|file| file.into_path()).filter(|file| is_broken(file)).collect::<Vec<_>>() {
            let trash = workspace.git_writer().new_trash();
            if !self.dry_run {
                durable::create_private_dir(&workspace.vault.trash_dir())?;
                crate::base::copy::move_tree(&file, &trash)?;
            }
            let name = text::escape(path::bytes(file.strip_prefix(&repo.common_dir)?));
            self.find(
                "repository",
                Verdict::Repaired,
                format!("the broken ref {name} is moved to {}", text::path(&trash)),
            );
        }
        Ok(())
    }

    fn interrupted(&mut self, workspace: &mut Workspace) -> Result<()> {
        let before = self.findings.len();
        if let Some(journal) = Journal::read(&workspace.project.state_dir()) {
            let step = workspace
                .snapshot_pending(Effort::Full)?
                .step
                .map(|step| format!("; `snapfork undo {}` takes back what it had done", step.step));
            let label = text::escape(journal.cause.label);
            self.find(
                "interrupted work",
                Verdict::Repaired,
                format!("`{label}` was cut short, and running it again finishes it{}", step.unwrap_or_default()),
            );
        }
        if let Some(repo) = workspace.project.repo().filter(|_| !self.dry_run) {
            Locker::new(&repo, &workspace.timeline.worktree).sweep()?;
        }
        let unfinished = if self.dry_run { fork::drop::unfinished(workspace)? } else { fork::drop::sweep(workspace)? };
        for fork in unfinished {
            self.find(
                "interrupted work",
                Verdict::Repaired,
                format!("what was left of fork {} is cleared up", fork.name),
            );
        }
        for fork in workspace
            .vault
            .live_forks()?
            .into_iter()
            .filter(|fork| fork.branch.is_some() && fork::project_of(workspace, fork).repo().is_none())
        {
            let (name, path) = (&fork.name, text::path_word(&fork.path));
            self.find("forks", Verdict::Problem, format!("fork {name} is no longer a worktree: `snapfork recover {path}` rebuilds it, and `snapfork drop {name}` removes it"));
        }
        if self.findings.len() == before {
            self.find("interrupted work", Verdict::Fine, "none");
        }
        Ok(())
    }

    fn hidden_ref(&mut self, workspace: &Workspace) -> Result<()> {
        match workspace.with_publisher(|publisher| publisher.is_sound())? {
            None => {}
            Some(true) => self.find("hidden ref", Verdict::Fine, "SNAPFORK_HEAD is sound"),
            Some(false) => {
                if !self.dry_run {
                    workspace.with_publisher(|publisher| publisher.withdraw())?;
                    republish(workspace)?;
                }
                self.find(
                    "hidden ref",
                    Verdict::Repaired,
                    "SNAPFORK_HEAD was damaged, and begins again with the newest step",
                );
            }
        }
        if self.dry_run || !workspace.settings.publish { Ok(()) } else { workspace.publish_now() }
    }
}

/// Publishing trusts any tree that the repository has, and one of those may have lost a file.
fn republish(workspace: &Workspace) -> Result<()> {
    let Some(repo) = workspace.project.repo().filter(|_| workspace.settings.publish) else { return Ok(()) };
    workspace.publish_now()?;
    workspace.git_writer().mend(&repo, repo.resolve_ref(publish::REF)?.as_slice())
}
