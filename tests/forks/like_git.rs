//! Random work on both sides merges as `git merge-tree` merges it.

use fastrand::Rng;

use crate::{lines, support::Project};

const DIRS: [&str; 3] = ["api", "lib", "lib/deep"];

/// Makes one random change below `top`. Both sides draw from few names and lines, so that they collide.
fn change(project: &Project, top: &str, rng: &mut Rng, side: &str) {
    let files: Vec<_> =
        project.at(top).tree().into_keys().filter(|path| project.path(top).join(path).is_file()).collect();
    let Some(file) = rng.choice(files).map(|file| project.path(top).join(file)) else { return };
    let dir = file.parent().unwrap();
    let other = project.path(top).join(DIRS[rng.usize(..DIRS.len())]);
    let new = if other.is_dir() && rng.bool() { &other } else { dir }.join(["x", "y", "z"][rng.usize(..3)]);
    match rng.usize(..16) {
        0..=5 => {
            let mut all: Vec<_> = project.read(&file).lines().map(|line| format!("{line}\n")).collect();
            let at = rng.usize(..5) * 4;
            all[at] = format!("{} at {at}\n", if rng.u8(..4) == 0 { "either" } else { side });
            project.write(&file, all.concat());
        }
        6 => std::fs::remove_file(file).unwrap(),
        7 | 8 if !new.exists() => std::fs::rename(file, new).unwrap(),
        9 if !new.exists() => project.write(new, lines(&rng.u64(..).to_string())),
        10 => std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap(),
        11 if DIRS.iter().any(|name| dir.ends_with(name)) && !dir.with_extension("moved").exists() => {
            std::fs::rename(dir, dir.with_extension("moved")).unwrap()
        }
        12 if dir.ends_with("deep") => {
            std::fs::remove_dir_all(dir).unwrap();
            if rng.bool() {
                project.write(dir, lines(side));
            }
        }
        13 => {
            std::fs::remove_file(&file).unwrap();
            project.write(file.join("inside"), lines(&rng.u64(..).to_string()));
        }
        14 => std::fs::remove_file(&file).and_then(|()| std::os::unix::fs::symlink(side, &file)).unwrap(),
        _ => {}
    }
}

/// Each case has a directory of its own, so that one merge tries many.
fn compare(seed: u64, cases: usize) {
    let (project, mut rng) = (Project::unborn(), Rng::with_seed(seed));
    let tops: Vec<_> = (0..cases).map(|case| format!("case{case:03}")).collect();
    for top in &tops {
        for file in DIRS.iter().flat_map(|dir| ["a", "b"].map(|name| format!("{top}/{dir}/{name}"))) {
            project.write(&file, lines(&file));
        }
    }
    project.sh("git add -A; git commit -qm base");
    let fork = project.fork("w");
    for (side, name) in [(&project, "parent"), (&fork, "fork")] {
        tops.iter().for_each(|top| (0..rng.usize(1..5)).for_each(|_| change(side, top, &mut rng, name)));
        side.sh("git add -A; git commit -qm work");
    }
    let oracle = project.try_sh("git merge-tree --write-tree --name-only main snapfork/w").exits(1).stdout;
    let (tree, git_conflicts) = oracle.split_once('\n').unwrap();
    // Git also words as a conflict a file that it then finds to be deleted, and leaves no stage for it.
    let is_real =
        |line: &&str| line.starts_with("case") || line.starts_with("CONFLICT") && !line.contains("file/directory");
    let git_conflicts: Vec<_> = git_conflicts.lines().filter(is_real).collect();
    let conflicts = project.try_snapfork("--json merge w --markers").exits(1).json()["conflicts"].to_string();
    let differing = project.sh(&format!("git add -A; git diff --cached --name-only --no-renames {tree}"));

    let mut clean = 0;
    for top in &tops {
        let is_clean = !git_conflicts.iter().any(|line| line.contains(top));
        let story = || {
            let diff = |side| project.git(&format!("diff -M --name-status main~ {side} -- {top}"));
            format!("seed {seed}, {top}\nparent:\n{}\nfork:\n{}", diff("main"), diff("snapfork/w"))
        };
        assert_eq!(!conflicts.contains(top), is_clean, "{}", story());
        assert!(!is_clean || !differing.contains(top), "{}", story());
        clean += usize::from(is_clean);
    }
    assert!(clean > cases / 4 && clean < cases * 9 / 10, "{clean} of {cases} were clean");
}

#[test]
fn merges_agree_with_git() {
    (16..19).for_each(|seed| compare(seed, 100));
}
