//! The place where measurements are made: a sealed home, and real trees to copy.

use std::{
    env, fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde_json::json;

/// A real tree: parts of the Linux source.
pub struct Size {
    pub name: &'static str,
    parts: &'static str,
    /// A file to edit, and a directory to delete.
    pub file: &'static str,
    pub dir: &'static str,
    /// How many times to time a quick job.
    pub runs: usize,
}

pub const SMALL: Size =
    Size { name: "small", parts: "fs/xfs", file: "fs/xfs/libxfs/xfs_ag.c", dir: "fs/xfs/scrub", runs: 200 };
pub const MEDIUM: Size =
    Size { name: "medium", parts: "tools scripts lib", file: "tools/perf/util/evsel.c", dir: "tools/lib", runs: 200 };
pub const LARGE: Size =
    Size { name: "large", parts: ".", file: "drivers/net/ethernet/intel/e1000/e1000_main.c", dir: "fs", runs: 100 };
pub const SIZES: [&Size; 3] = [&SMALL, &MEDIUM, &LARGE];

pub struct Lab {
    pub dir: PathBuf,
    source: PathBuf,
    path: std::ffi::OsString,
}

/// A directory with a home of its own. Both are set aside with it, for [`Lab::clear`].
pub struct Site {
    base: PathBuf,
    pub root: PathBuf,
    pub env: Vec<(String, std::ffi::OsString)>,
}

impl Lab {
    pub fn new() -> Self {
        let var =
            |name| PathBuf::from(env::var_os(name).unwrap_or_else(|| panic!("{name} is not set: use benches/run")));
        let binary = env::var_os("BENCH_BINARY").map_or(env!("CARGO_BIN_EXE_snapfork").into(), PathBuf::from);
        let (inherited, first) = (
            var("PATH"),
            [binary.parent().unwrap().to_owned()].into_iter().chain(env::var_os("BENCH_PEERS").map(PathBuf::from)),
        );
        Lab {
            dir: var("BENCH_DIR"),
            source: var("BENCH_SOURCE"),
            path: env::join_paths(first.chain(env::split_paths(&inherited))).unwrap(),
        }
    }

    pub fn has(&self, program: &str) -> bool {
        env::split_paths(&self.path).any(|dir| dir.join(program).is_file())
    }

    pub fn versions(&self) -> String {
        let programs = ["snapfork", "git", "jj", "watchman"].into_iter().filter(|program| self.has(program));
        let site = self.site(&format!("versions-{}", std::process::id()));
        let versions: Vec<_> =
            programs.map(|program| format!("{program}: {}", site.sh(&format!("{program} --version")))).collect();
        format!("{}; {} cores", versions.join("; "), std::thread::available_parallelism().unwrap())
    }

    /// The sizes to run: all, or those in `BENCH_SIZES`.
    pub fn sizes(&self) -> impl Iterator<Item = &'static Size> {
        SIZES.into_iter().filter(|size| env::var("BENCH_SIZES").map_or(true, |wanted| wanted.contains(size.name)))
    }

    pub fn site(&self, name: &str) -> Site {
        let base = self.dir.join("sites").join(name);
        let _ = fs::remove_dir_all(&base);
        let (home, root) = (base.join("home"), base.join("tree"));
        [&home, &root].into_iter().for_each(|dir| fs::create_dir_all(dir).unwrap());
        let config = "[user]\nname = Bench\nemail = bench@example.invalid\n[init]\ndefaultBranch = main\n[gc]\nauto = 0\n[maintenance]\nauto = false\n";
        fs::write(home.join(".gitconfig"), config).unwrap();
        let fixed = [
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("JJ_USER", "Bench"),
            ("JJ_EMAIL", "bench@example.invalid"),
            ("SNAPFORK_WATCH", "0"),
            ("SNAPFORK_SPARE", "0"),
        ];
        let own = [("HOME".to_owned(), home.into()), ("PATH".to_owned(), self.path.clone())];
        Site {
            base,
            root,
            env: own.into_iter().chain(fixed.map(|(name, value)| (name.into(), value.into()))).collect(),
        }
    }

    pub fn clear(&self) {
        let _ = fs::remove_dir_all(self.dir.join("sites"));
    }

    /// An empty repository with one commit.
    pub fn empty(&self, name: &str) -> Site {
        let site = self.site(name);
        site.sh("git init -q && echo 1 >file && git add -A && git commit -qm base");
        site
    }

    /// A fresh clone of the tree, with its index warm and everything on disk.
    pub fn clone_of(&self, size: &Size, name: &str) -> Site {
        let (site, origin) = (self.site(name), self.dir.join(format!("{}.git", size.name)));
        if !origin.exists() {
            // Debian's lines at the end of `.gitignore` ignore everything, hence `-f` and the edit.
            let script = r#"export GIT_DIR="$1.new"; rm -rf "$GIT_DIR"; git init -q --bare; export GIT_WORK_TREE="$2"; cd "$2"; git add -f $3
                ignore=$(sed '/^# Debian packaging/,$d' .gitignore | git hash-object -w --stdin)
                git update-index --add --cacheinfo "100644,$ignore,.gitignore"
                git commit -qm base; git repack -adq; rm "$GIT_DIR/index"; mv "$GIT_DIR" "$1""#;
            run(site.command("bash").args(["-ec", script, "-"]).args([&origin, &self.source]).arg(size.parts), b"");
        }
        run(site.command("git").args(["-c", "checkout.workers=0", "clone", "-q"]).args([&origin, &site.root]), b"");
        site.settle();
        site
    }
}

/// Runs a command that must succeed, and returns what it printed.
pub fn run(command: &mut Command, input: &[u8]) -> String {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).trim_end().to_owned()
}

impl Site {
    pub fn set(&mut self, name: &str, value: impl Into<std::ffi::OsString>) {
        self.env.retain(|(known, _)| known != name);
        self.env.push((name.into(), value.into()));
    }

    pub fn watched(mut self) -> Self {
        self.set("SNAPFORK_WATCH", "1");
        self
    }

    /// By its full path, so that no time goes on searching for it.
    pub fn command(&self, program: &str) -> Command {
        let path = &self.env.iter().find(|(name, _)| name == "PATH").unwrap().1;
        let mut command =
            Command::new(env::split_paths(path).map(|dir| dir.join(program)).find(|file| file.is_file()).unwrap());
        command.env_clear().envs(self.env.iter().cloned()).current_dir(&self.root);
        command
    }

    /// Runs one program, with its arguments split as a shell would.
    pub fn run(&self, line: &str) -> String {
        let words = shlex::split(line).unwrap();
        run(self.command(&words[0]).args(&words[1..]), b"")
    }

    pub fn sh(&self, script: &str) -> String {
        run(self.command("bash").args(["-ec", script]), b"")
    }

    pub fn json(&self, args: &str) -> serde_json::Value {
        serde_json::from_str(&self.run(&format!("snapfork --json {args}"))).unwrap()
    }

    /// Leaves no file too new for an index to vouch for, and no write waiting for the disk.
    pub fn settle(&self) {
        std::thread::sleep(Duration::from_millis(1100));
        self.sh("git status >/dev/null; sync");
    }

    pub fn payload(&self, event: &str) -> serde_json::Value {
        let input = json!({"command": "python3 edit.py"});
        json!({"session_id": "bench", "cwd": self.root, "hook_event_name": event, "prompt": "go on", "tool_name": "Bash", "tool_use_id": "call", "tool_input": input})
    }

    pub fn send(&self, payload: &[u8]) {
        let reply = run(self.command("snapfork").args(["hook", "claude"]), payload);
        assert!(!reply.contains("this step is not protected"), "{reply}");
    }

    pub fn hook(&self, event: &str) {
        self.send(self.payload(event).to_string().as_bytes());
    }

    /// Takes the first step, and waits until the watcher, if it is on, narrows the scan.
    pub fn warm_up(&self) {
        self.hook("UserPromptSubmit");
        let is_watched = self.env.iter().any(|(name, value)| name == "SNAPFORK_WATCH" && value == "1");
        while is_watched && self.json("status")["watcher"].is_null() {
            std::thread::sleep(Duration::from_millis(100));
        }
        ["PreToolUse", "PostToolUse", "PreToolUse"].into_iter().for_each(|event| self.hook(event));
    }

    /// Adds a line that no earlier version has.
    pub fn edit(&self, file: impl AsRef<Path>) {
        let mut file = fs::OpenOptions::new().append(true).create(true).open(self.root.join(file)).unwrap();
        writeln!(file, "// {}", fastrand::u64(..)).unwrap();
    }

    pub fn count_files(&self) -> usize {
        self.run("git ls-files").lines().count()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        // This stops snapfork's watcher, and waits for its maintenance.
        let _ = self.command("snapfork").args(["purge", "--project"]).output();
        let _ = self.command("git").args(["fsmonitor--daemon", "stop"]).output();
        let _ = fs::rename(&self.base, self.base.with_file_name(format!("old-{}", fastrand::u64(..))));
    }
}
