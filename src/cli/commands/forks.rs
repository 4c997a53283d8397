use snapfork::{
    fork::{
        self,
        list::{self, Health, Standing},
    },
    ops::history,
    vault::record::Outcome,
};

use super::prelude::*;
use crate::cli::ui::BOLD;

/// List the forks: their sessions, changes and commits, and whether they would merge cleanly
#[derive(clap::Args)]
pub struct Args {}

impl Args {
    pub fn run(self, app: &App) -> Result<ExitCode> {
        let here = app.reader()?;
        let standings = list::standings(&here, fork::live(&here)?)?;
        if app.json {
            app.ui.json(&standings.iter().map(as_json).collect())?;
        } else if standings.is_empty() {
            app.ui.say("There are no forks. `snapfork fork` makes one.");
        } else {
            let header =
                ["NAME", "SESSION", "CHANGES", "COMMITS", "AGE", "VERIFIED", "MERGE", "PATH"].map(String::from);
            let rows: Vec<_> = [header].into_iter().chain(standings.iter().map(row)).collect();
            let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
            for (at, row) in rows.iter().enumerate() {
                let line = row
                    .iter()
                    .enumerate()
                    .map(|(column, cell)| format!("{cell:<0$}", width(column)))
                    .collect::<Vec<_>>()
                    .join("  ");
                app.ui.line(if at == 0 { app.ui.paint(BOLD, line.trim_end()) } else { line.trim_end().into() })?;
            }
        }
        for Standing { fork, health, .. } in &standings {
            match health {
                Health::Fine => {}
                Health::Unreadable(error) => app.ui.warn(format!("fork {}: {error}", fork.name)),
                _ => app.ui.hint(format!(
                    "`snapfork recover {}` rebuilds fork {1}, and `snapfork drop {1}` removes it",
                    text::path_word(&fork.path),
                    fork.name
                )),
            }
        }
        if standings.iter().any(|standing| standing.health == Health::Orphaned) {
            app.ui.hint("if the project was moved, `git worktree repair` reconnects its forks");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn merge_state(standing: &Standing) -> &'static str {
    match standing.health {
        Health::Missing => "missing",
        Health::Orphaned => "orphaned",
        Health::Unreadable(_) => "unreadable",
        Health::Fine if !standing.conflicts.is_empty() => "conflicts",
        Health::Fine if standing.is_merged => "merged",
        Health::Fine => "clean",
    }
}

fn as_json(standing: &Standing) -> serde_json::Value {
    let verified = standing.verified;
    let more = json!({
        "session": standing.session.as_ref().map(|(id, _)| id),
        "live": standing.session.as_ref().is_some_and(|(_, is_live)| *is_live),
        "ahead": standing.commits.map(|(ahead, _)| ahead),
        "behind": standing.commits.map(|(_, behind)| behind),
        "merge": merge_state(standing),
        "conflicts": json::paths(&standing.conflicts),
        "verified": verified.map(|(outcome, _)| outcome),
        "verification_applies": verified.map(|(_, applies)| applies),
    });
    json::with(json::with(json::fork(&standing.fork), json!(standing.changes)), more)
}

fn row(standing: &Standing) -> [String; 8] {
    let (fork, counts, none) = (&standing.fork, standing.changes, || "-".to_owned());
    let verdict = |(outcome, applies)| {
        format!(
            "{}{}",
            if outcome == Outcome::Passed { "passed" } else { "failed" },
            if applies { "" } else { " (stale)" }
        )
    };
    [
        fork.name.clone(),
        standing
            .session
            .as_ref()
            .map_or_else(none, |(id, is_live)| history::short_session(id) + if *is_live { " (live)" } else { "" }),
        if counts.total() == 0 {
            none()
        } else {
            format!("+{} ~{} -{}", counts.added, counts.modified, counts.deleted)
        },
        standing.commits.map_or_else(none, |(ahead, behind)| format!("{ahead} ahead, {behind} behind")),
        report::age(fork.created),
        standing.verified.map_or_else(none, verdict),
        merge_state(standing).into(),
        text::path(&fork.path),
    ]
}
