//! A real repository in a sealed scratch home, driven through the real binary, with Git as the oracle.

#![allow(dead_code, reason = "each test binary uses its own part")]

pub mod agent;
pub mod tree;

use std::{
    collections::BTreeMap,
    ffi::{OsStr, OsString},
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use serde_json::Value;

pub const BINARY: &str = env!("CARGO_BIN_EXE_snapfork");

/// A directory to run commands in. Clones and [`Project::at`] share one scratch home.
#[derive(Clone)]
pub struct Project {
    _scratch: Arc<tempfile::TempDir>,
    /// Holds the home, the project and its forks.
    pub base: PathBuf,
    pub root: PathBuf,
    env: BTreeMap<OsString, OsString>,
}

/// How a command ended.
#[derive(Debug)]
pub struct Ran {
    /// `None` if a signal ended it.
    pub code: Option<i32>,
    pub bytes: Vec<u8>,
    pub stdout: String,
    pub stderr: String,
}

impl Ran {
    pub fn of(command: &mut Command, input: &[u8]) -> Ran {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        let output = std::thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap()
        });
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Ran {
            code: output.status.code(),
            stdout: text(&output.stdout),
            stderr: text(&output.stderr),
            bytes: output.stdout,
        }
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Asserts that either stream has `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in\nstdout: {}\nstderr: {}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl Project {
    /// An empty plain folder. Nothing runs in the background unless a test turns it on with [`Self::with_env`].
    pub fn folder() -> Self {
        let scratch = tempfile::Builder::new().prefix("snapfork-test-").tempdir().unwrap();
        let base = scratch.path().canonicalize().unwrap();
        let (home, root) = (base.join("home"), base.join("app"));
        [&home, &root].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        let config = "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n\
            [protocol \"file\"]\nallow = always\n[gc]\nauto = 0\n[maintenance]\nauto = false\n[advice]\ndetachedHead = false\n";
        fs::write(home.join(".gitconfig"), config).unwrap();
        let inherited = std::env::var_os("PATH").unwrap();
        let path =
            [Path::new(BINARY).parent().unwrap().to_owned()].into_iter().chain(std::env::split_paths(&inherited));
        let project = Project { _scratch: Arc::new(scratch), base, root, env: BTreeMap::new() };
        let fixed = [("GIT_CONFIG_NOSYSTEM", "1"), ("GIT_EDITOR", "true"), ("TZ", "UTC"), ("LC_ALL", "C")];
        let quiet = ["SNAPFORK_WATCH", "SNAPFORK_MAINTENANCE", "SNAPFORK_SPARE"].map(|name| (name, "0"));
        let project = project.with_env("HOME", home).with_env("PATH", std::env::join_paths(path).unwrap());
        fixed.into_iter().chain(quiet).fold(project, |project, (name, value)| project.with_env(name, value))
    }

    /// A repository with no commits.
    pub fn unborn() -> Self {
        let project = Self::folder();
        project.git("init -q");
        project
    }

    /// A repository with these files in one commit.
    pub fn with_files(files: &[(&str, &str)]) -> Self {
        let project = Self::unborn();
        files.iter().for_each(|(path, text)| project.write(path, text));
        project.sh("git add -A && git commit -qm base --allow-empty");
        project
    }

    /// `a` and `b` hold `v1`, and `.env`, `*.db` and `node_modules` are ignored.
    pub fn basic() -> Self {
        Self::with_files(&[("a", "v1\n"), ("b", "v1\n"), (".gitignore", ".env\n*.db\nnode_modules\n")])
    }

    /// Another directory under the same home.
    pub fn at(&self, dir: impl AsRef<Path>) -> Self {
        Project { root: self.root.join(dir), ..self.clone() }
    }

    pub fn with_env(&self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let mut project = self.clone();
        project.env.insert(name.into(), value.as_ref().into());
        project
    }

    pub fn home(&self) -> PathBuf {
        self.base.join("home")
    }

    /// A scratch directory on another file system, where there is one.
    pub fn other_file_system(&self) -> Option<tempfile::TempDir> {
        let device = |path: &Path| std::os::unix::fs::MetadataExt::dev(&path.metadata().unwrap());
        let other = tempfile::tempdir_in("/dev/shm").ok().filter(|dir| device(dir.path()) != device(&self.root));
        if other.is_none() {
            eprintln!("skipped: /dev/shm is not another file system");
        }
        other
    }

    pub fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    /// The only vault there is.
    pub fn vault(&self) -> PathBuf {
        let vaults: Vec<_> = fs::read_dir(self.home().join(".local/share/snapfork/vaults")).unwrap().collect();
        assert_eq!(vaults.len(), 1, "{vaults:?}");
        vaults[0].as_ref().unwrap().path()
    }

    pub fn write(&self, path: impl AsRef<Path>, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }

    #[track_caller]
    pub fn read(&self, path: impl AsRef<Path>) -> String {
        let path = self.path(path);
        fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    /// Writes the user's own settings file.
    pub fn configure(&self, toml: &str) {
        self.write(self.home().join(".config/snapfork/config.toml"), toml);
    }

    /// A command with nothing of the real environment. If the directory is gone, it starts above it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(&self.env).current_dir(self.root.ancestors().find(|dir| dir.is_dir()).unwrap());
        command
    }

    pub fn try_sh(&self, script: &str) -> Ran {
        Ran::of(self.command("bash").args(["-ec", script]), b"")
    }

    /// Runs a Bash script that must succeed, and returns what it printed without the last line break.
    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        let ran = self.try_sh(script);
        assert_eq!(ran.code, Some(0), "{script}\nstdout: {}\nstderr: {}", ran.stdout, ran.stderr);
        ran.stdout.trim_end_matches('\n').to_owned()
    }

    #[track_caller]
    pub fn git(&self, args: &str) -> String {
        self.sh(&format!("git {args}"))
    }

    /// `args` is split as a shell would.
    pub fn try_snapfork(&self, args: &str) -> Ran {
        Ran::of(self.command(BINARY).args(shlex::split(args).unwrap()), b"")
    }

    #[track_caller]
    pub fn snapfork(&self, args: &str) -> Ran {
        self.try_snapfork(args).exits(0)
    }

    #[track_caller]
    pub fn json(&self, args: &str) -> Value {
        self.snapfork(&format!("--json {args}")).json()
    }

    /// Takes a snapshot, and returns the number of the step that holds it.
    #[track_caller]
    pub fn snap(&self) -> u64 {
        self.json("snap")["id"].as_u64().unwrap()
    }

    /// The steps, newest first.
    #[track_caller]
    pub fn log(&self) -> Vec<Value> {
        self.json("log").as_array().unwrap().clone()
    }

    /// Makes a fork, with the name and options in `args`.
    #[track_caller]
    pub fn fork(&self, args: &str) -> Project {
        self.at(self.snapfork(&format!("fork {args}")).stdout.trim_end())
    }

    /// Asserts that Git finds no fault in the project's repository or in the vault.
    #[track_caller]
    pub fn fsck(&self) {
        self.git("fsck --no-dangling");
        self.at(self.vault()).git("--git-dir=. fsck --no-dangling");
    }
}

/// Waits for something that happens in the background.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "it never came true that {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}
