//! The main jobs at three sizes: a step, the first snapshot, a restore and a fork.

use std::{fs, time::Duration};

use crate::{
    chart,
    lab::{Lab, MEDIUM, Site},
    measure::{self, Contender, Race, race, race_table},
    peers::{self, Peer},
};

/// An unchanged step, and a step after one edit to `file`.
pub fn step_races(ours: &Site, peers: &[Peer], file: &str, runs: usize) -> [Race; 2] {
    let unchanged = Contender::new("snapfork", || {}, || ours.hook("PreToolUse"));
    let edited = Contender::new("snapfork", || ours.edit(file), || ours.hook("PostToolUse"));
    let before = ours.json("log -n 1")[0]["id"].as_u64().unwrap();
    let races = [
        race(runs, [unchanged].into_iter().chain(peers.iter().map(|peer| peer.stepping(|_| {}))).collect()),
        race(
            runs,
            [edited].into_iter().chain(peers.iter().map(|peer| peer.stepping(|site| site.edit(file)))).collect(),
        ),
    ];
    assert_eq!(ours.json("log -n 1")[0]["id"], before + runs as u64, "each edit must be a step");
    races
}

pub fn steps(lab: &Lab) {
    race_table("A step through `hook claude`");
    let mut bars = Vec::new();
    for size in lab.sizes() {
        let mut ours = lab.clone_of(size, "ours");
        let files = ours.count_files();
        for watched in [false, true] {
            ours.set("SNAPFORK_WATCH", if watched { "1" } else { "0" });
            let peers = Peer::all(lab, size, watched);
            ours.warm_up();
            let runs = if watched { size.runs } else { size.runs / 4 };
            for (race, what) in step_races(&ours, &peers, size.file, runs).into_iter().zip(["unchanged", "one edit"]) {
                race.report(&format!("{files} files, {what}, {}", if watched { "watcher" } else { "no watcher" }));
                bars.extend(watched.then_some((format!("{files} files, {what}"), race)));
            }
        }
    }
    fs::write(lab.dir.join("steps.svg"), chart::svg(&bars)).unwrap();
}

pub fn first_snapshot(lab: &Lab) {
    race_table("The first snapshot");
    for size in lab.sizes() {
        let site = lab.clone_of(size, "first");
        let forget = || drop(site.sh("snapfork purge --project || true; rm -rf .jj; sync"));
        let mut contenders = vec![Contender::new("snapfork", forget, || site.run("snapfork snap"))];
        contenders.extend(lab.has("jj").then(|| Contender::new("jj", forget, || site.run("jj git init --colocate"))));
        race(5, contenders).report(&format!("{} files", site.count_files()));
    }
}

pub fn restore(lab: &Lab) {
    race_table("Restore a deleted directory, safety snapshot included");
    for size in lab.sizes() {
        let (ours, git) = (lab.clone_of(size, "ours").watched(), lab.clone_of(size, "git"));
        let name = if peers::monitor(&git) { "Git, fsmonitor" } else { "Git" };
        let (saved, count) = (peers::git_step(&git), ours.run(&format!("git ls-files {}", size.dir)).lines().count());
        ours.warm_up();
        let delete = |site: &Site| {
            fs::remove_dir_all(site.root.join(size.dir)).unwrap();
            site.run("sync");
        };
        let restore_with_git = || {
            peers::git_step(&git);
            git.run(&format!("git read-tree -u --reset {saved}"))
        };
        let contenders = vec![
            Contender::new("snapfork", || delete(&ours), || ours.run("snapfork restore 1")),
            Contender::new(name, || delete(&git), restore_with_git),
        ];
        race(size.runs / 8, contenders).report(&format!("{count} of {} files", ours.count_files()));
        assert_eq!(ours.run("git status --porcelain"), "");
    }
}

fn has_spare(site: &Site) -> bool {
    site.json("status")["disk"]["spare"] != 0
}

pub fn fork(lab: &Lab) {
    race_table("Fork");
    for size in lab.sizes() {
        let mut site = lab.clone_of(size, "fork");
        site.warm_up();
        let files = site.count_files();
        for spare in [false, true] {
            site.set("SNAPFORK_SPARE", if spare { "1" } else { "0" });
            // Nothing is deleted between runs: ext4 is slow to reuse the inodes of files just deleted.
            let prepare = || {
                while spare && !has_spare(&site) {
                    std::thread::sleep(Duration::from_millis(200));
                }
                site.run("sync");
            };
            if spare {
                site.run("snapfork fork");
            }
            let add = || {
                site.run(&format!("git -c checkout.workers=2 worktree add -q ../tree.forks/git-{}", fastrand::u32(..)))
            };
            let contenders = vec![
                Contender::new("snapfork", prepare, || site.run("snapfork fork")),
                Contender::new("Git", prepare, add),
            ];
            race(if files > 50_000 { 3 } else { 10 }, contenders)
                .report(&format!("{files} files, {}", if spare { "spare ready" } else { "cold" }));
        }
        if size.name == MEDIUM.name {
            list_forks(&site);
        }
    }
}

fn list_forks(site: &Site) {
    let paths: Vec<_> =
        site.json("forks").as_array().unwrap().iter().map(|fork| fork["path"].as_str().unwrap().to_owned()).collect();
    let statuses = || paths.iter().for_each(|path| drop(site.run(&format!("git -C '{path}' status --porcelain"))));
    let contenders = vec![
        Contender::new("snapfork", || {}, || site.run("snapfork forks")),
        Contender::new("`git status` in each", || {}, statuses),
    ];
    measure::race(9, contenders).report(&format!("`forks` with {} of those", paths.len()));
}
