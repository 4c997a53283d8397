//! Bounded disk: retention, maintenance, chunks and purge.

#[path = "../support/mod.rs"]
mod support;

mod collection;
mod filters;
mod lists;
mod purge;
mod readers;
mod retention;
mod space;

use support::Project;

impl Project {
    /// The same project, `hours` from now.
    fn later(&self, hours: u64) -> Project {
        self.with_env("SNAPFORK_CLOCK_OFFSET", (hours * 3600).to_string())
    }

    /// The numbers of the steps that are kept, oldest first.
    fn kept(&self) -> Vec<u64> {
        self.log().iter().rev().map(|step| step["id"].as_u64().unwrap()).collect()
    }

    /// The disk that only the vault holds.
    fn held(&self) -> u64 {
        self.json("status")["disk"]["total"].as_u64().unwrap()
    }

    /// Runs `script` with a `git` on the path that is the shell script `body`, in which `$git` is the real one.
    fn try_with_git(&self, body: &str, script: &str) -> support::Ran {
        self.write("../bin/new", format!("#!/bin/sh\ngit='{}'\n{body}\n", self.sh("command -v git")));
        self.try_sh(&format!("chmod +x ../bin/new; mv ../bin/new ../bin/git; PATH=$PWD/../bin:$PATH; {script}"))
    }

    /// Asserts that the step gives exactly `expected`.
    #[track_caller]
    fn assert_restores(&self, step: u64, expected: &support::tree::Tree) {
        self.snapfork(&format!("restore {step} --to {}/out", self.base.display()));
        support::tree::assert_same(&support::tree::read(&self.base.join("out")), expected);
        std::fs::remove_dir_all(self.base.join("out")).unwrap();
    }

    /// Whether any object of the repository in `git_dir` has `text` in it.
    fn objects_have(&self, git_dir: &std::path::Path, text: &str) -> bool {
        let all = self.at(git_dir).try_sh("git --git-dir=. cat-file --batch-all-objects --batch").exits(0);
        all.stdout.contains(text)
    }
}
