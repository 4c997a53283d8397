//! A project whose watcher is running.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::{Project, agent::bash, eventually};

pub struct Watched {
    pub project: Project,
}

/// A process that has ended but has not been reaped counts as gone.
pub fn is_running(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

impl Watched {
    pub fn new(project: Project) -> Self {
        let watched = Watched { project: project.with_env("SNAPFORK_WATCH", "1") };
        watched.start();
        watched
    }

    /// Returns once the watcher narrows the scan.
    pub fn start(&self) {
        self.step();
        eventually("a watcher runs", || self.pid().is_some());
        self.step();
    }

    pub fn pid(&self) -> Option<u32> {
        self.project.json("status")["watcher"]["pid"].as_u64().map(|pid| pid as u32)
    }

    /// The end of a call, which trusts the watcher.
    #[track_caller]
    pub fn step(&self) {
        let reply = self.project.session("s").after(&bash("make"));
        assert!(!reply.to_string().contains("this step is not protected"), "{reply}");
    }

    /// Asserts that a full scan finds nothing that the last step missed.
    #[track_caller]
    pub fn assert_complete(&self, story: &str) {
        let status = self.project.with_env("SNAPFORK_WATCH", "0").json("status");
        assert_eq!([&status["changes"], &status["git"]], [&serde_json::json!([]); 2], "after {story}");
    }
}

pub fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

impl Drop for Watched {
    fn drop(&mut self) {
        // This stops the watcher, which would otherwise write while the directory is being removed.
        self.project.try_snapfork("uninstall");
    }
}
