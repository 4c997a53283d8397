//! Runs a test where a client can reach nothing but the scripted model, and can leave nothing running.

use std::{
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use serde_json::Value;

use crate::{
    model::Model,
    support::{Project, Ran},
    wire::Call,
};

const INSIDE: &str = "SNAPFORK_TEST_IS_OFFLINE";

/// Runs the calling test again, in network, process and mount namespaces of its own.
pub fn offline(test: impl FnOnce()) {
    run_again(&[], test);
}

/// As [`offline`], but as the user `nobody` if it would be root.
pub fn offline_without_root(test: impl FnOnce()) {
    // The build may lie in root's home, so the user keeps the right to read it.
    let reader = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"];
    run_again(&[&["--reuid=65534", "--regid=65534", "--clear-groups"][..], &reader].concat(), test);
}

/// `for_root` are options of `setpriv`.
fn run_again(for_root: &[&str], test: impl FnOnce()) {
    if std::env::var_os(INSIDE).is_some() {
        return test();
    }
    let mut command = Command::new("timeout");
    command.args(["--signal=KILL", "600", "unshare", "--net", "--pid", "--fork", "--kill-child", "--mount-proc"]);
    let privileges = if rustix::process::geteuid().is_root() {
        for_root
    } else {
        command.args(["--map-current-user", "--keep-caps"]);
        &["--inh-caps=-all", "--ambient-caps=-all"]
    };
    // The shell stays as process 1, to reap orphans. Claude Code's daemon has a fixed place for its
    // sockets, which is covered so that the test cannot meet the daemon of whoever runs it.
    let script = r#"set -e
        PATH=$PATH:/usr/sbin:/sbin ip link set lo up
        mkdir -p -m 700 "/tmp/cc-daemon-$EUID"
        mount -t tmpfs -o mode=700 none "/tmp/cc-daemon-$EUID"
        setpriv "$@" || exit"#;
    command.args(["bash", "-c", script, "bash"]).args(privileges).arg(std::env::current_exe().unwrap());
    command.args(["--ignored", "--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1");
    // The path of a socket must be short, and any user must be able to write there.
    Ran::of(command.env("TMPDIR", "/tmp"), b"").exits(0).says("1 passed");
}

/// The program that an environment variable names. `PATH` is never searched for a client.
pub fn program(variable: &str) -> PathBuf {
    let path = std::env::var_os(variable).unwrap_or_else(|| panic!("{variable} is not set: run .ci/clients"));
    Path::new(&path).canonicalize().unwrap()
}

/// A client and the project it works in.
pub struct Agent {
    /// As the user's shell has it.
    pub project: Project,
    pub model: Model,
    /// As the client has it, with no snapfork on the `PATH`.
    pub inside: Project,
    name: &'static str,
}

impl Agent {
    /// A project with uncommitted work of every kind, and `name` on the client's `PATH`.
    pub fn new(name: &'static str, variable: &str) -> Self {
        let project = Project::basic();
        project.sh("echo staged > a && git add a && echo unstaged > b && echo draft > notes && echo KEY=1 > .env");
        let (bin, temporary) = (project.base.join("bin"), project.base.join("tmp"));
        [&bin, &temporary].into_iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
        std::os::unix::fs::symlink(program(variable), bin.join(name)).unwrap();
        let inherited = std::env::var_os("PATH").unwrap();
        let others = std::env::split_paths(&inherited).filter(|dir| !dir.join("snapfork").exists());
        let mut inside = project.with_env("PATH", std::env::join_paths([bin].into_iter().chain(others)).unwrap());
        for variable in ["TMPDIR", "CLAUDE_CODE_TMPDIR", "XDG_RUNTIME_DIR"] {
            inside = inside.with_env(variable, &temporary);
        }
        let mut agent = Agent { project, model: Model::start(), inside, name };
        // The watcher is on, as it is for a user.
        agent.set(&[("SHELL", "/bin/bash"), ("LC_ALL", "C.UTF-8"), ("TERM", "xterm-256color"), ("SNAPFORK_WATCH", "")]);
        agent
    }

    pub fn set(&mut self, variables: &[(&str, &str)]) {
        for (name, value) in variables {
            self.inside = self.inside.with_env(name, value);
        }
    }

    pub fn write_settings(&self, path: &str, settings: &Value) {
        self.project.write(self.project.home().join(path), settings.to_string());
    }

    pub fn init(&self) -> Ran {
        self.project.snapfork(&format!("init --agent {}", self.name))
    }

    /// Runs a shell command that starts the client, with the prompt as its last word, to the end of the script.
    #[track_caller]
    pub fn run(&self, command: &str, prompt: &str, calls: impl IntoIterator<Item = Call>) -> Ran {
        self.model.expect(prompt, calls);
        let ran = self.inside.try_sh(&format!("{command} {}", shlex::try_quote(prompt).unwrap())).exits(0);
        println!("$ {command}\n{}\n{}\n{}", ran.stdout, ran.stderr, self.last_heard());
        assert!(self.model.is_done(), "the script was not played to its end");
        ran
    }

    /// For the output of a test that fails.
    fn last_heard(&self) -> String {
        let heard = self.model.heard();
        let lines: Vec<String> = heard.lines().map(|line| line.chars().take(400).collect()).collect();
        lines[lines.len().saturating_sub(40)..].join("\n")
    }

    /// The only fork there is.
    #[track_caller]
    pub fn fork(&self) -> Project {
        let mut forks = self.forks();
        assert_eq!(forks.len(), 1, "{}", self.project.json("forks"));
        forks.remove(0)
    }

    pub fn forks(&self) -> Vec<Project> {
        let forks = self.project.json("forks");
        forks.as_array().unwrap().iter().map(|fork| self.project.at(fork["path"].as_str().unwrap())).collect()
    }

    /// The command with which the model was last told that the user can go on in a fork.
    #[track_caller]
    pub fn continuation(&self) -> String {
        self.model.assert_heard("can run: ");
        self.model.heard().rsplit_once("can run: ").unwrap().1.lines().next().unwrap().to_owned()
    }

    /// Plays the same story in any client: a file written, a command that fails, and one that
    /// destroys the work, which is then undone.
    #[track_caller]
    pub fn assert_protects(&self, command: &str, write: Call, shell: fn(&str) -> Call) -> Vec<Value> {
        let project = &self.project;
        project.snapfork("task set --goal 'make the parser stream'");
        let (failing, damage) = ("echo half > partial; exit 3", "rm -r a b notes .env");
        self.run(command, "tidy", [write, shell("ls"), shell(failing), shell(damage)]);
        self.model.assert_heard("make the parser stream");

        let (steps, labels) = (tool_steps(project), labels(project));
        let subjects: Vec<_> = labels.iter().map(|label| label.split_once(": ").unwrap().1).collect();
        assert_eq!(subjects, ["written", failing, damage]);
        for step in &steps {
            assert!(step["session"].is_string() && step["session"] == steps[0]["session"], "{step}");
            assert!(step["prompt"] == "tidy" && step["shared"] == false, "{step}");
        }
        project.snapfork("undo").says(damage);
        assert_has_the_work(project);
        assert_eq!(project.sh("cat written partial"), "new\nhalf");
        steps
    }

    /// Starts the client in a terminal.
    pub fn terminal(&self, command: &str) -> Terminal<'_> {
        let terminal = Terminal(self);
        terminal.tmux(&["new-session", "-d", "-x", "200", "-y", "60", &format!("{command}; exec sleep 600")]);
        terminal
    }
}

/// The steps that calls made, oldest first.
pub fn tool_steps(project: &Project) -> Vec<Value> {
    project.log().into_iter().rev().filter(|step| step["kind"] == "tool").collect()
}

pub fn labels(project: &Project) -> Vec<String> {
    tool_steps(project).iter().map(|step| step["label"].as_str().unwrap().to_owned()).collect()
}

/// Asserts that `fork` has the uncommitted work of [`Agent::new`].
#[track_caller]
pub fn assert_has_the_work(fork: &Project) {
    assert_eq!(fork.sh("cat a b notes .env"), "staged\nunstaged\ndraft\nKEY=1");
    assert_eq!(fork.git("status --porcelain -- a b notes"), "M  a\n M b\n?? notes");
}

pub struct Terminal<'a>(&'a Agent);

impl Terminal<'_> {
    fn tmux(&self, args: &[&str]) -> String {
        let mut command = self.0.inside.command("tmux");
        Ran::of(command.arg("-S").arg(self.0.project.base.join("tmux")).args(args), b"").exits(0).stdout
    }

    pub fn screen(&self) -> String {
        self.tmux(&["capture-pane", "-p", "-J"])
    }

    #[track_caller]
    pub fn wait_until(&self, what: &str, holds: impl Fn(&str) -> bool) {
        let deadline = Instant::now() + Duration::from_secs(180);
        while !holds(&self.screen()) {
            assert!(
                Instant::now() < deadline,
                "waited in vain for {what}:\n{}\n{}",
                self.screen(),
                self.0.last_heard()
            );
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    #[track_caller]
    pub fn wait_for(&self, text: &str) {
        self.wait_until(text, |screen| screen.contains(text));
    }

    pub fn press(&self, key: &str) {
        self.tmux(&["send-keys", key]);
    }

    pub fn close(self) {
        self.tmux(&["kill-server"]);
    }

    /// Enter is pressed only once the text shows, or the client would take it for part of a paste.
    #[track_caller]
    pub fn enter(&self, text: &str) {
        let before = self.screen().matches(text).count();
        self.tmux(&["send-keys", "-l", text]);
        self.wait_until(text, |screen| screen.matches(text).count() > before);
        std::thread::sleep(Duration::from_millis(300));
        self.press("Enter");
    }

    /// Enters a line that leads to `prompt`, and waits for the end of the script.
    #[track_caller]
    pub fn run(&self, line: &str, prompt: &str, calls: impl IntoIterator<Item = Call>) {
        self.0.model.expect(prompt, calls);
        self.enter(line);
        self.wait_until("the end of the script", |_| self.0.model.is_done());
        println!("> {line}\n{}\n{}", self.screen(), self.0.last_heard());
    }
}
