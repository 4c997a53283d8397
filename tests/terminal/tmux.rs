//! A shell in a tmux server of its own.

use std::time::{Duration, Instant};

use crate::support::{Project, Ran};

pub struct Terminal(Project);

impl Terminal {
    pub fn open(project: &Project, shell: &str) -> Self {
        let terminal = Terminal(project.with_env("LC_ALL", "C.UTF-8").with_env("PS1", "$ "));
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "100", "-y", "30", shell]);
        terminal
    }

    fn try_tmux(&self, args: &[&str]) -> Ran {
        Ran::of(self.0.command("tmux").arg("-uS").arg(self.0.base.join("tmux")).args(args), b"")
    }

    #[track_caller]
    pub fn tmux(&self, args: &[&str]) -> String {
        self.try_tmux(args).exits(0).stdout
    }

    /// Each is text, or tmux's name for a key.
    #[track_caller]
    pub fn press(&self, keys: &[&str]) -> &Self {
        self.tmux(&[&["send-keys", "--"], keys].concat());
        self
    }

    #[track_caller]
    pub fn run(&self, command: &str) -> &Self {
        self.press(&[command, "Enter"])
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p"])
    }

    /// Waits until the screen has `text`.
    #[track_caller]
    pub fn shows(&self, text: &str) -> &Self {
        let deadline = Instant::now() + Duration::from_secs(30);
        while !self.screen().contains(text) {
            assert!(Instant::now() < deadline, "no {text:?} in\n{}", self.screen());
            std::thread::sleep(Duration::from_millis(30));
        }
        self
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        self.try_tmux(&["kill-server"]);
    }
}
