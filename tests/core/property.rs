//! Random histories, with the disk and Git as the oracles. `SEEDS=500 cargo test --test core property` tries more.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    fs,
    os::unix::{
        ffi::OsStrExt,
        fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use fastrand::Rng;

use crate::{
    helpers::{obey_permissions, set_mode, stamps},
    support::{
        BINARY, Project, Ran,
        agent::bash,
        noise,
        tree::{self, Node, Tree, assert_same},
    },
};

/// Neighbours in Git's order, names that need quoting, and the name of the vault's own entry.
const NAMES: [&[u8]; 16] = [
    b"a",
    b"a.b",
    b"a-b",
    b"a0",
    b"d",
    b"x.ign",
    b"cache",
    b"two words ",
    b"line\nbreak",
    b"\"q\\\t",
    b"-rf",
    b"*",
    b"%meta",
    b"%41",
    "公共".as_bytes(),
    // APFS refuses names that are not UTF-8.
    if cfg!(target_os = "macos") { b"cafe" } else { b"caf\xe9" },
];
const IGNORE_RULES: [&str; 5] = ["", "*.ign\n", "cache/\n", "/a\n!x.ign\n", "a*\n!a0\n"];
const GIT_COMMANDS: [&str; 5] = [
    "git add -A",
    "git add -A && git commit -qm step --allow-empty",
    "git commit -qm step --allow-empty",
    "git add -u",
    "git rm -rqf --cached --ignore-unmatch 'a*' d",
];

struct World {
    project: Project,
    rng: Rng,
    ignores: bool,
    /// Each step with the tree that was on disk.
    steps: Vec<(u64, Tree)>,
}

fn each_world(first: u64, ignores: bool, check: impl Fn(&mut World)) {
    let count = std::env::var("SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in first..first + count {
        println!("seed {seed}");
        let project =
            if seed % 2 == 0 { Project::unborn() } else { Project::with_files(&[("a", "1\n"), ("d/a", "2\n")]) };
        obey_permissions(&project);
        let mut world = World { project, rng: Rng::with_seed(seed), ignores, steps: Vec::new() };
        check(&mut world);
        world.project.fsck();
        world.project.sh("chmod -R u+w ..");
    }
}

impl World {
    fn pick(&mut self, wanted: impl Fn(&Node) -> bool) -> Option<PathBuf> {
        let paths: Vec<_> = self.project.tree().into_iter().filter(|(_, node)| wanted(node)).collect();
        self.rng.choice(paths).map(|(path, _)| self.project.path(path))
    }

    fn some_dir(&mut self) -> PathBuf {
        let dir = self.pick(|node| matches!(node, Node::Dir(_))).filter(|_| self.rng.u8(..3) > 0);
        dir.unwrap_or(self.project.root.clone())
    }

    fn some_place(&mut self) -> PathBuf {
        self.some_dir().join(OsStr::from_bytes(self.rng.choice(NAMES).unwrap()))
    }

    fn content(&mut self) -> Vec<u8> {
        match self.rng.u8(..20) {
            0 => Vec::new(),
            1 => noise(self.rng.u64(..), self.rng.usize(..3000)),
            2 => b"no final line break\r\n\xe9".to_vec(),
            _ => (0..self.rng.usize(1..30))
                .flat_map(|line| format!("{line} {}\n", self.rng.u8(..8) / 7).into_bytes())
                .collect(),
        }
    }

    fn create(&mut self, path: &Path) {
        match self.rng.u8(..8) {
            0 => symlink(self.rng.choice(["../.git/HEAD", "..", "no/where", "nowhere", "."]).unwrap(), path).unwrap(),
            1 => fs::create_dir(path).unwrap(),
            2 | 3 => {
                fs::create_dir(path).unwrap();
                let name = OsStr::from_bytes(self.rng.choice(NAMES).unwrap());
                self.create(&path.join(name));
            }
            _ => fs::write(path, self.content()).unwrap(),
        }
    }

    fn change_something(&mut self) {
        let (any, file) = (self.pick(|_| true), self.pick(|node| matches!(node, Node::File(..))));
        match (self.rng.u8(..12), any, file) {
            (0, Some(path), _) => remove(&path),
            (1 | 2, Some(path), _) if !path.ends_with(".gitignore") => {
                remove(&path);
                self.create(&path);
            }
            (3, Some(path), _) => {
                let to = self.some_place();
                if !to.starts_with(&path) && !path.starts_with(&to) {
                    remove(&to);
                    fs::rename(path, to).unwrap();
                }
            }
            (4 | 5, _, Some(path)) if !path.ends_with(".gitignore") => fs::write(path, self.content()).unwrap(),
            (6, _, Some(path)) => set_mode(&path, self.rng.choice([0o600, 0o644, 0o664, 0o700, 0o755]).unwrap()),
            (7, ..) if self.ignores => {
                fs::write(self.some_dir().join(".gitignore"), self.rng.choice(IGNORE_RULES).unwrap()).unwrap()
            }
            _ => {
                let path = self.some_place();
                remove(&path);
                self.create(&path);
            }
        }
    }

    /// Changes a few things, and records them by `snap` or by the hooks, which scan less.
    fn step(&mut self) {
        let (session, call, by_hook) = (self.project.session("s"), bash("make"), self.rng.bool());
        if by_hook {
            session.before(&call);
        }
        // Whoever made something read-only can also write there.
        let read_only = |(path, node)| matches!(node, Node::Dir(0o555) | Node::File(0o444, _)).then_some(path);
        let mut locked: Vec<_> =
            self.project.tree().into_iter().filter_map(read_only).map(|path| self.project.path(path)).collect();
        locked.iter().for_each(|path| set_mode(path, path.metadata().unwrap().permissions().mode() | 0o200));
        (0..self.rng.usize(1..7)).for_each(|_| self.change_something());
        locked.retain(|_| self.rng.u8(..4) > 0);
        locked.extend(self.pick(|_| true).filter(|_| self.rng.bool()));
        for path in locked.iter().filter(|path| path.canonicalize().is_ok_and(|real| real == **path)) {
            set_mode(path, if path.is_dir() { 0o555 } else { 0o444 });
        }
        if self.rng.bool() {
            // Git refuses some of these in some states, which is as good a history.
            self.project.try_sh(self.rng.choice(GIT_COMMANDS).unwrap());
        }
        let step = if by_hook {
            session.after(&call);
            self.project.json("log -n 1")[0]["id"].as_u64().unwrap()
        } else {
            self.project.snap()
        };
        self.steps.push((step, self.project.tree()));
    }

    fn some_step(&mut self) -> (u64, Tree) {
        self.rng.choice(&self.steps).unwrap().clone()
    }

    fn written_out(&mut self, step: u64) -> Project {
        let copy = self.project.at(self.project.base.join(format!("copy-{}", self.rng.u64(..))));
        self.project.snapfork(&format!("restore {step} --to {}", copy.root.display()));
        copy
    }

    /// The records of a `-z` listing.
    fn listing(&self, script: &str) -> BTreeSet<Vec<u8>> {
        let bytes = self.project.try_sh(script).exits(0).bytes;
        bytes.split(|&byte| byte == 0).filter(|record| !record.is_empty()).map(<[u8]>::to_vec).collect()
    }

    /// The published entries, and those that `git add -A` takes, in an index and a store of its own.
    fn published_and_expected(&self) -> [BTreeSet<Vec<u8>>; 2] {
        let list = "git ls-files -z --stage";
        let scratch = "export GIT_INDEX_FILE=$HOME/index GIT_OBJECT_DIRECTORY=$HOME GIT_ALTERNATE_OBJECT_DIRECTORIES=$PWD/.git/objects; rm -f ~/index";
        [
            self.listing(&format!("{scratch}; git read-tree SNAPFORK_HEAD; {list}")),
            self.listing(&format!(
                "{list} >~/staged; {scratch}; git update-index -z --index-info <~/staged; git add -A; {list}"
            )),
        ]
    }
}

fn remove(path: &Path) {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).unwrap(),
        Ok(_) => fs::remove_file(path).unwrap(),
        Err(_) => {}
    }
}

/// The ids of the whole tree, with its private and ignored marks, and of the published one.
fn trees_of_last_record(project: &Project) -> [String; 2] {
    let message = project.at(project.vault()).git("--git-dir=. log -1 --format=%B refs/snapfork/main");
    let record: serde_json::Value = serde_json::from_str(&message).unwrap();
    ["files", "public"].map(|key| record[key].as_str().unwrap().to_owned())
}

/// As much of a tree as a patch can carry.
fn as_git_sees(tree: &Tree) -> Tree {
    let reduce = |(path, node): (&PathBuf, &Node)| match node {
        Node::Dir(_) => None,
        Node::File(mode, bytes) => Some((path.clone(), Node::File(mode & 0o100, bytes.clone()))),
        node => Some((path.clone(), node.clone())),
    };
    tree.iter().filter_map(reduce).collect()
}

#[test]
fn restoring_any_step_gives_its_tree_exactly_and_touches_nothing_else() {
    each_world(1000, false, |world| {
        (0..10).for_each(|_| world.step());
        for _ in 0..8 {
            let ((step, then), project) = (world.some_step(), world.project.clone());
            let (now, before, git) = (project.tree(), stamps(&project.root), project.git("ls-files --stage"));
            project.snapfork(&format!("restore {step}"));
            assert_same(&project.tree(), &then);
            assert_eq!(project.git("ls-files --stage"), git);
            let after = stamps(&project.root);
            for (path, _) in
                then.iter().filter(|(path, node)| now.get(*path) == Some(node) && !matches!(node, Node::Dir(_)))
            {
                assert_eq!(before[&project.path(path)], after[&project.path(path)], "{path:?} was rewritten");
            }
            assert_eq!(project.json("snap")["changed"], false);
            if world.rng.bool() {
                world.step();
            }
        }
    });
}

#[test]
fn restoring_one_path_changes_nothing_beside_it() {
    each_world(7000, false, |world| {
        (0..8).for_each(|_| world.step());
        for _ in 0..8 {
            let ((step, then), now) = (world.some_step(), world.project.tree());
            let paths: Vec<_> = then.keys().chain(now.keys()).collect();
            let Some(named) = world.rng.choice(paths) else { continue };
            Ran::of(world.project.command(BINARY).args(["restore", &step.to_string(), "--"]).arg(named), b"").exits(0);
            // Its parents are made directories where it needs them.
            let is_parent = |path: &Path| named.starts_with(path) && path != named;
            let part = |tree: &Tree, inside: bool| -> Tree {
                tree.clone()
                    .into_iter()
                    .filter(|(path, _)| path.starts_with(named) == inside && !is_parent(path))
                    .collect()
            };
            let found = world.project.tree();
            assert_same(&part(&found, true), &part(&then, true));
            assert_same(&part(&found, false), &part(&now, false));
        }
    });
}

#[test]
fn with_ignore_rules_every_step_is_whole_and_a_restore_can_be_undone() {
    each_world(2000, true, |world| {
        (0..12).for_each(|_| world.step());
        for (step, then) in world.steps.clone() {
            assert_same(&world.written_out(step).tree(), &then);
        }
        for _ in 0..5 {
            let ((step, then), project) = (world.some_step(), &world.project);
            let now = project.tree();
            let done = project.try_snapfork(&format!("--json restore {step} --ignored")).json();
            // Whatever still differs was there before, and the output says that something was kept.
            let found = project.tree();
            let kept = done["kept"].as_array().unwrap();
            assert!(found == then || !kept.is_empty(), "{done}");
            for (path, node) in &found {
                assert!(then.get(path) == Some(node) || now.get(path) == Some(node), "{path:?} is new: {done}");
            }
            if let Some(restore) = done["id"].as_u64() {
                project.snapfork(&format!("undo {restore}"));
            }
            assert_same(&project.tree(), &now);
        }
    });
}

#[test]
fn the_published_tree_is_what_git_would_add() {
    each_world(3000, false, |world| {
        for _ in 0..12 {
            world.step();
            world.project.snap();
            let [published, expected] = world.published_and_expected();
            let differing: Vec<_> =
                published.symmetric_difference(&expected).map(|entry| entry.escape_ascii().to_string()).collect();
            assert!(differing.is_empty(), "{differing:#?}");
        }
    });
}

#[test]
fn with_ignore_rules_only_untracked_paths_that_were_once_ignored_go_unpublished() {
    each_world(4000, true, |world| {
        let mut once_ignored = BTreeSet::new();
        for _ in 0..12 {
            world.step();
            world.project.snap();
            once_ignored.extend(world.listing(
                "find . -path ./.git -prune -o -print0 | git check-ignore -z --stdin --no-index || test $? = 1",
            ));
            let ([published, expected], tracked) = (world.published_and_expected(), world.listing("git ls-files -z"));
            for entry in published.symmetric_difference(&expected) {
                let name = entry.splitn(2, |&byte| byte == b'\t').nth(1).unwrap();
                let path = Path::new(".").join(OsStr::from_bytes(name));
                let was_ignored = path.ancestors().any(|path| once_ignored.contains(path.as_os_str().as_bytes()));
                assert!(expected.contains(entry) && was_ignored && !tracked.contains(name), "{}", entry.escape_ascii());
            }
        }
    });
}

#[test]
fn git_apply_takes_the_diff_between_any_two_steps() {
    each_world(5000, true, |world| {
        (0..8).for_each(|_| world.step());
        for _ in 0..8 {
            let ((from, _), (to, expected)) = (world.some_step(), world.some_step());
            let (copy, patch) = (world.written_out(from), world.project.snapfork(&format!("diff {from} {to}")));
            // A patch says nothing of empty directories, and Git trips over them.
            copy.sh("chmod -R u+w .; find . -mindepth 1 -type d -empty -delete");
            Ran::of(copy.command("git").args(["apply", "--allow-empty", "--whitespace=nowarn"]), &patch.bytes).exits(0);
            assert_same(&as_git_sees(&tree::read(&copy.root)), &as_git_sees(&expected));
        }
    });
}

#[test]
fn a_cold_scan_finds_nothing_that_the_cache_missed() {
    each_world(6000, true, |world| {
        for _ in 0..4 {
            (0..world.rng.usize(1..6)).for_each(|_| world.step());
            let project = &world.project;
            let warm = trees_of_last_record(project);
            let caches = project.sh("find ~/.local/share/snapfork -type f -name cache -print -delete");
            assert_eq!(caches.lines().count(), 1);
            assert_eq!(project.json("snap")["changed"], false);
            assert_eq!(trees_of_last_record(project), warm);
        }
    });
}
