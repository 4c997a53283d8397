//! Forks: making them, working in them, bringing their work back and removing them.

#[path = "../support/mod.rs"]
mod support;

mod carrying;
mod commands;
mod commits;
mod dropping;
mod isolation;
mod like_git;
mod listing;
mod merging;
mod names;
mod state;
mod submodules;

use serde_json::Value;
use support::Project;

impl Project {
    fn forks(&self) -> Vec<Value> {
        self.json("forks").as_array().unwrap().clone()
    }

    fn fork_names(&self) -> Vec<String> {
        self.forks().iter().map(|fork| fork["name"].as_str().unwrap().to_owned()).collect()
    }

    #[track_caller]
    fn standing(&self, name: &str) -> Value {
        self.forks().into_iter().find(|fork| fork["name"] == name).unwrap()
    }

    /// All that Git says of the files and the index, without refreshing it.
    fn status(&self) -> String {
        self.sh("git --no-optional-locks status --porcelain=v2 --ignored -uall; git ls-files --stage -t")
    }

    /// Every trace that a fork leaves in Git and beside the project.
    fn traces(&self) -> String {
        self.sh("git for-each-ref; git worktree list --porcelain; ls -A .. .git/worktrees 2>/dev/null | grep -v '^$\\|:$' || true")
    }

    fn days_later(&self, days: u64) -> Project {
        self.with_env("SNAPFORK_CLOCK_OFFSET", (days * 86_400).to_string())
    }
}

/// Twenty lines that no other file has.
fn lines(word: &str) -> String {
    (1..=20).map(|line| format!("{word} line {line}\n")).collect()
}
