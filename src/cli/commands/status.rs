use snapfork::{
    agent::install::Health,
    ops::{Workspace, history},
    upkeep::status::{self, Status},
    vault::diff::Counts,
};

use super::prelude::*;
use crate::cli::ui::{BOLD, YELLOW};

/// Show what changed since the last step, what is not protected, and the hooks, forks and disk
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let mut workspace = app.reader()?;
        let status = status::status(&mut workspace)?;
        if app.json {
            app.ui.json(&as_json(&workspace, &status)?)?
        } else {
            print(app, &workspace, &status)?
        }
        app.ui.warn_all(&mut workspace.warnings);
        Ok(ExitCode::SUCCESS)
    }
}

fn as_json(workspace: &Workspace, status: &Status) -> Result<serde_json::Value> {
    let names = workspace.vault.names()?;
    let disk = json!({"total": status.usage.total(), "budget": status.retention.retention.budget.as_u64(), "over_budget": status.over_budget, "not_independent": status.unlinked});
    Ok(json!({
        "root": json::path(&workspace.project.root),
        "vault": json::path(workspace.vault.dir()),
        "enabled": workspace.settings.enabled,
        "step": status.last.as_ref().map(|step| json::step(step, &names, None)),
        "changes": json::changes(&status.changes),
        "git": status.git_changes,
        "skipped": json::skipped(&status.left_out),
        "hooks": status.hooks.iter().map(|(client, health)| json::with(json!({"agent": client.name()}), json!(health))).collect::<Vec<_>>(),
        "watcher": status.watcher,
        "fork": status.fork.as_ref().map(json::fork),
        "forks": status.forks.iter().map(json::fork).collect::<Vec<_>>(),
        "disk": json::with(disk, json!(status.usage)),
        "vanished": status.vanished.iter().map(|place| json::path(&place.path)).collect::<Vec<_>>(),
    }))
}

fn print(app: &App, workspace: &Workspace, status: &Status) -> Result<()> {
    let ui = app.ui;
    let field = |name: &str, value: String| ui.line(format!("{} {value}", ui.paint(BOLD, format!("{name:<14}"))));
    let fork = status.fork.as_ref().map(|fork| format!(" (fork {})", fork.name)).unwrap_or_default();
    field("Project:", format!("{}{fork}", text::path(&workspace.project.root)))?;
    match &status.last {
        None => {
            field("Last step:", ui.paint(YELLOW, "none, so nothing is protected yet; `snapfork snap` takes the first"))?
        }
        Some(step) => {
            field("Last step:", format!("{}, {} ago: {}", step.step, report::age(step.time), history::describe(step)))?;
            let files = Counts::of(&status.changes).total();
            let parts: Vec<_> = (files > 0)
                .then(|| text::count(files, "file"))
                .into_iter()
                .chain(status.git_changes.iter().cloned())
                .collect();
            field("Changed since:", if parts.is_empty() { "nothing".into() } else { report::and(&parts) })?;
            report::changes(ui, &status.changes, report::MAX_LISTED)?;
        }
    }
    for (reason, line) in report::left_out(&status.left_out) {
        if reason.is_a_risk() { field("Not protected:", ui.paint(YELLOW, line)) } else { field("Left out:", line) }?;
    }

    let describe = |(client, health): &(&dyn snapfork::agent::Client, Health)| match health {
        Health::Absent => None,
        Health::Installed => Some(client.title().to_owned()),
        Health::Broken(why) => {
            Some(ui.paint(YELLOW, format!("{} ({why}; `snapfork doctor` may mend that)", client.title())))
        }
    };
    let hooks: Vec<_> = status.hooks.iter().filter_map(describe).collect();
    field(
        "Hooks:",
        match () {
            () if !workspace.settings.enabled => ui.paint(YELLOW, "turned off here by `enabled = false`"),
            () if hooks.is_empty() => ui.paint(YELLOW, "in no agent's settings; `snapfork init` adds them"),
            () => hooks.join(", "),
        },
    )?;
    field(
        "Watcher:",
        status.watcher.as_ref().map_or("not running".into(), |watcher| match &watcher.trouble {
            Some(trouble) => {
                ui.paint(YELLOW, format!("process {}, but each step scans everything: {trouble}", watcher.pid))
            }
            None => format!("process {}, watching {}", watcher.pid, text::count(watcher.directories, "folder")),
        }),
    )?;
    if !status.forks.is_empty() {
        field("Forks:", text::some_of(status.forks.iter().map(|fork| &fork.name), 10))?;
    }

    let usage = &status.usage;
    let parts = [
        ("steps", usage.steps),
        ("Git history", usage.history),
        ("spare checkout", usage.spare),
        ("trash", usage.trash),
        ("caches", usage.caches),
    ];
    let parts: Vec<_> = parts
        .iter()
        .filter(|(_, bytes)| *bytes > 0)
        .map(|(what, bytes)| format!("{what} {}", report::size(*bytes)))
        .collect();
    if !parts.is_empty() {
        field(
            "Disk:",
            format!("{} of {} ({})", report::size(usage.total()), status.retention.retention.budget, parts.join(", ")),
        )?;
        field("Vault:", text::path(workspace.vault.dir()))?;
    }
    if status.over_budget {
        ui.warn("pinned steps exceed the budget, so large untracked files are no longer saved; remove names with `snapfork name --remove`, drop forks, or raise `retention.budget`");
    }
    if let Some(until) = status.retention.lingers_until {
        let date = jiff::Timestamp::from_millisecond(until)?.strftime("%F");
        ui.note(format!("a .snapfork.toml that is gone keeps steps longer until {date}; put it back to go on so, or give the file an empty `[retention]` section to stop now"));
    }
    if status.unlinked > 0 {
        ui.warn(format!("{} of Git history is not yet independent of the project: the vault is on another file system, and copies it in the background within its budget", report::size(status.unlinked)));
    }
    status.maintenance_error.iter().for_each(|error| ui.warn(format!("maintenance failed: {error}")));
    for place in &status.vanished {
        let path = text::path_word(&place.path);
        ui.note(format!(
            "{path} is gone: `snapfork recover {path}` rebuilds it, and `snapfork -C {path} purge --project` forgets it"
        ));
    }
    Ok(())
}
