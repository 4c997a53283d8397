//! The peers, each set up as well as it can be.

use std::{
    process::{Child, Stdio},
    time::Duration,
};

use crate::{
    lab::{Lab, Site, Size},
    measure::Contender,
};

pub struct Peer {
    pub name: &'static str,
    pub site: Site,
    is_jj: bool,
    watchman: Option<Child>,
}

/// What Git must do for a step. The four commands are started directly, with no shell.
pub fn git_step(site: &Site) -> String {
    site.run("git add -A");
    let commit = site.run(&format!("git commit-tree -m step {}", site.run("git write-tree")));
    site.run(&format!("git update-ref refs/steps/last {commit}"));
    commit
}

/// Turns on Git's file monitor, if this Git has one.
pub fn monitor(site: &Site) -> bool {
    site.sh("git config feature.manyFiles true; git update-index --index-version 4");
    let mut start = site.command("git");
    let has_monitor = start
        .args(["fsmonitor--daemon", "start"])
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .status()
        .unwrap()
        .success();
    site.run(&format!("git config core.fsmonitor {has_monitor}"));
    has_monitor
}

impl Peer {
    /// Git and jj, each on a clone of its own.
    pub fn all(lab: &Lab, size: &Size, watched: bool) -> Vec<Peer> {
        let git = lab.clone_of(size, &format!("git-{watched}"));
        git.sh("git config feature.manyFiles true; git update-index --index-version 4");
        let name = if watched && monitor(&git) { "Git, fsmonitor" } else { "Git" };
        let mut peers = vec![Peer { name, site: git, is_jj: false, watchman: None }];
        if lab.has("jj") && (!watched || lab.has("watchman")) {
            let mut site = lab.clone_of(size, &format!("jj-{watched}"));
            site.sh("jj git init --colocate; jj config set --repo snapshot.max-new-file-size 100MiB");
            let watchman = watched.then(|| start_watchman(&mut site));
            peers.push(Peer { name: if watched { "jj, Watchman" } else { "jj" }, site, is_jj: true, watchman });
        }
        for peer in &peers {
            peer.step();
            std::thread::sleep(Duration::from_millis(1100));
            peer.step();
        }
        peers
    }

    pub fn step(&self) -> String {
        if self.is_jj { self.site.run("jj util snapshot") } else { git_step(&self.site) }
    }

    pub fn stepping<'a>(&'a self, prepare: impl Fn(&Site) + 'a) -> Contender<'a> {
        Contender::new(self.name, move || prepare(&self.site), || self.step())
    }
}

fn start_watchman(site: &mut Site) -> Child {
    // A socket's path must be short.
    let socket = std::env::temp_dir().join(format!("snapfork-bench-{}.sock", std::process::id()));
    let file = |name: &str| format!("--{name}={}", site.root.with_file_name(name).display());
    let mut command = site.command("watchman");
    command.args([
        "--foreground",
        "--no-save-state",
        &format!("--sockname={}", socket.display()),
        &file("logfile"),
        &file("pidfile"),
        &file("statefile"),
    ]);
    let child = command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    std::thread::sleep(Duration::from_secs(1));
    site.set("WATCHMAN_SOCK", socket);
    site.run("jj config set --repo fsmonitor.backend watchman");
    site.run("jj debug watchman query-clock");
    child
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(watchman) = &mut self.watchman {
            let _ = watchman.kill().and_then(|()| watchman.wait());
        }
    }
}
