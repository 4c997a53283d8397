//! Inputs of unusual shape, and the other commands, each beside what Git would have to do.

use std::fs;

use serde_json::json;

use crate::{
    lab::{LARGE, Lab, MEDIUM, Site},
    measure::{Contender, race, race_table},
    peers::{self, git_step},
};

/// A name, how many runs, and the change to make before each.
type Job<'a> = (&'a str, usize, &'a dyn Fn(&Site));

/// Times the step after each `change`, in two repositories that `set_up` fills.
fn steps_after(set_up: &dyn Fn(&str) -> Site, jobs: &[Job]) {
    let (ours, git) = (set_up("ours").watched(), set_up("git"));
    let name = if peers::monitor(&git) { "Git, fsmonitor" } else { "Git" };
    ours.settle();
    ours.warm_up();
    git_step(&git);
    for (job, runs, change) in jobs {
        let prepare = |site: &Site| {
            change(site);
            site.run("sync");
        };
        race(
            *runs,
            vec![
                Contender::new("snapfork", || prepare(&ours), || ours.hook("PostToolUse")),
                Contender::new(name, || prepare(&git), || git_step(&git)),
            ],
        )
        .report(job);
    }
}

pub fn inputs(lab: &Lab) {
    race_table("A step on unusual inputs");
    let filled = |script: &'static str| {
        move |name: &str| {
            let site = lab.empty(name);
            site.sh(&format!("{script}\ngit add -A; git commit -qm more; git repack -adq"));
            site
        }
    };
    steps_after(
        &filled("mkdir wide; cd wide; seq 50000 | xargs touch; cd .."),
        &[
            ("One edit in a directory of 50,000 files", 20, &|site| site.edit("wide/25000")),
            ("One new file there", 20, &|site| site.edit(format!("wide/new-{}", fastrand::u32(..)))),
        ],
    );
    let deep = "d/".repeat(200) + "file";
    steps_after(
        &filled("dir=$(printf 'd/%.0s' $(seq 200)); mkdir -p $dir; echo 1 >$dir/file"),
        &[("One edit 200 directories down", 20, &|site| site.edit(&deep))],
    );
    let edit_many = |site: &Site| {
        let files = site.run("git ls-files");
        let plain = files.lines().filter(|file| !site.root.join(file).is_symlink() && !file.contains(".git"));
        plain.take(5000).for_each(|file| site.edit(file));
    };
    let rewrite_middle = |site: &Site| {
        drop(site.sh("head -c 4096 /dev/urandom | dd of=data.big bs=4096 seek=20000 conv=notrunc status=none"))
    };
    steps_after(
        &|name| lab.clone_of(&MEDIUM, name),
        &[
            ("5,000 files changed at once", 3, &edit_many),
            ("A commit", 10, &|site| drop(site.sh("echo x >>lib/sort.c; git commit -qam more"))),
            ("A new 200 MB file", 2, &|site| drop(site.sh("rm -f data.big; head -c 200000000 /dev/urandom >data.big"))),
            ("One page of it rewritten", 2, &rewrite_middle),
        ],
    );
    let modules = "echo node_modules >.gitignore; for i in $(seq 2000); do mkdir -p node_modules/m$i; (cd node_modules/m$i; touch $(seq 25)); done";
    steps_after(&filled(modules), &[("One edit beside 50,000 files in `node_modules`", 50, &|site| site.edit("file"))]);
    let refs = "echo 2 >file; seq 10000 | sed \"s|.*|create refs/tags/t& $(git rev-parse HEAD)|\" | git update-ref --stdin; git pack-refs --all";
    steps_after(
        &filled(refs),
        &[("A commit beside 10,000 packed refs", 20, &|site| drop(site.sh("echo x >>file; git commit -qam more")))],
    );

    let site = lab.empty("payload").watched();
    site.warm_up();
    let mut payload = site.payload("PostToolUse");
    payload["tool_response"] = json!({"stdout": "a line of output\n".repeat(555_000)});
    let payload = payload.to_string();
    race(20, vec![Contender::new("snapfork", || site.edit("file"), || site.send(payload.as_bytes()))])
        .report("One edit with a 10 MB hook payload");
}

pub fn commands(lab: &Lab) {
    race_table("The other commands, in the large tree with 200 steps");
    let (ours, git) = (lab.clone_of(&LARGE, "ours").watched(), lab.clone_of(&LARGE, "git"));
    peers::monitor(&git);
    ours.warm_up();
    for _ in 0..200 {
        [&ours, &git].into_iter().for_each(|site| site.edit(LARGE.file));
        ours.hook("PostToolUse");
        git.run("git commit -qam step");
    }
    let compare = |runs: usize, prepare: &dyn Fn(&Site), line: &str, theirs: &str| {
        let mut contenders =
            vec![Contender::new("snapfork", || prepare(&ours), || ours.sh(&format!("snapfork {line}")))];
        contenders.extend(
            (!theirs.is_empty()).then(|| Contender::new(&format!("`{theirs}`"), || prepare(&git), || git.sh(theirs))),
        );
        race(runs, contenders).report(&format!("`{line}`"));
    };
    let (nothing, edit) = (&|_: &Site| {}, &|site: &Site| site.edit(LARGE.file));
    compare(20, nothing, "log", "git log -40 --name-status");
    compare(20, nothing, "log fs/xfs", "git log -40 --name-status fs/xfs");
    compare(20, nothing, "show", "git show");
    compare(20, nothing, "diff @~100 @", "git diff @~100 @");
    compare(20, edit, "status", "git status");
    compare(20, edit, "diff", "git diff");
    compare(20, edit, "brief", "git status -sb");
    compare(20, edit, "snap", "git commit -qam step");
    compare(
        10,
        &|site| {
            drop(site.sh("echo x >>README; snapfork snap -m x 2>/dev/null || true; git commit -qam step --dry-run"))
        },
        "undo",
        "git stash -q",
    );
    compare(10, edit, "run -- true", "");
    compare(10, edit, "verify -- true", "");
    compare(10, edit, "task set --goal g", "");
    compare(5, edit, "export @ --branch b$RANDOM", "");
    compare(3, nothing, "gc", "git repack -dq");
    compare(3, nothing, "doctor", "git fsck --no-dangling");

    let fork = ours.run("snapfork fork w");
    git.run("git worktree add -q ../w");
    let in_fork = |site: &Site| {
        let dir = if std::ptr::eq(site, &ours) { fork.as_str() } else { "../w" };
        site.sh(&format!("cd '{dir}'; echo $RANDOM >>MAINTAINERS; git commit -qm fork MAINTAINERS"));
    };
    git.run("git commit -qam step --allow-empty");
    compare(5, &in_fork, "merge w", "git merge -q --no-edit w");
    compare(5, edit, "sync w", "");
    fs::write(ours.root.join("fails"), "").unwrap();
    compare(1, nothing, "bisect -- test ! -e fails", "");
    compare(1, nothing, "drop w --force", "git worktree remove --force ../w");
}
