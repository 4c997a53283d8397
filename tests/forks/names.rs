//! Names, many forks at once, and failures that leave nothing behind.

use std::collections::HashSet;

use crate::support::Project;

#[test]
fn a_generated_name_is_two_words() {
    let name = Project::basic().json("fork")["name"].as_str().unwrap().to_owned();
    let words: Vec<_> = name.split('-').collect();
    assert!(words.len() == 2 && words.iter().all(|word| word.bytes().all(|byte| byte.is_ascii_lowercase())), "{name}");
}

#[test]
fn bad_names_are_refused() {
    let project = Project::basic();
    let before = project.traces();
    for name in ["''", "..", "a/b", "'a b'", "a..b", "x.lock", ".hidden", "'$(id)'", "'a\nb'", &"x".repeat(101)] {
        project.try_snapfork(&format!("fork {name}")).exits(1).says("cannot name a fork");
    }
    for branch in ["a..b", "HEAD", "-x", "'a b'"] {
        project.try_snapfork(&format!("fork --branch={branch}")).exits(1).says("cannot name a branch");
    }
    assert_eq!(project.traces(), before);
}

#[test]
fn taken_names_are_refused() {
    let project = Project::basic();
    project.fork("w");
    project.sh("git branch snapfork/mine; git branch deep/down; mkdir ../app.forks/dir; echo 1 >../app.forks/dir/f");
    let before = project.traces();
    for options in ["w", "W", "mine", "dir", "x --branch main", "x --branch main/x", "x --branch deep"] {
        project.try_snapfork(&format!("fork {options}")).exits(1).says("already exists");
    }
    assert_eq!((project.traces(), project.read("../app.forks/dir/f")), (before, "1\n".into()));
}

#[test]
fn many_forks_at_once_each_get_a_name_and_a_port() {
    let project = Project::basic();
    project.sh("echo dirty >a; for i in 1 2 3 4 5 6 7 8; do snapfork fork & pids+=($!); done; for p in ${pids[@]}; do wait $p; done");
    let forks = project.forks();
    assert_eq!(forks.iter().map(|fork| fork["port"].as_u64().unwrap()).collect::<HashSet<_>>().len(), 8);
    for fork in forks {
        assert_eq!(project.at(fork["path"].as_str().unwrap()).git("status --porcelain"), " M a");
    }
    project.fsck();
}

#[test]
fn of_several_that_want_one_name_one_gets_it() {
    let project = Project::basic();
    let paths = project.sh("for i in 1 2 3 4; do snapfork fork w & done; wait");
    assert_eq!((paths.lines().count(), project.fork_names()), (1, vec!["w".into()]));
    assert_eq!(project.at(paths).git("status --porcelain"), "");
}

#[test]
fn a_fork_that_cannot_get_its_branch_leaves_nothing() {
    let project = Project::basic();
    project.sh("mkdir .git/refs/heads/snapfork; : >.git/refs/heads/snapfork/w.lock");
    let before = project.traces();
    project.try_snapfork("fork w").exits(1);
    assert_eq!((project.traces(), project.forks().len()), (before, 0));
    project.sh("rm .git/refs/heads/snapfork/w.lock");
    project.fork("w");
}

#[test]
fn a_fork_that_is_killed_half_way_is_cleared_by_the_next() {
    let project = Project::basic();
    project.sh("mkdir node_modules; head -c 3000000 /dev/zero >node_modules/big; snapfork snap");
    assert_ne!(project.try_sh("ulimit -f 1000; snapfork fork w").code, Some(0));
    assert!(project.forks().is_empty());
    assert!(project.fork("w").exists("node_modules/big"));
    assert_eq!(project.sh("ls -A ../app.forks"), "w");
}

#[test]
fn settings_can_name_another_place() {
    let project = Project::basic();
    project.configure("[fork]\ndir = '~/work'");
    assert_eq!(project.fork("w").root, project.home().join("work/app.forks/w"));
}

#[test]
fn with_no_room_beside_the_project_the_fork_goes_inside_it() {
    let project = Project::basic();
    let ran = project.try_sh("chmod 555 ..; trap 'chmod 755 ..' EXIT; [ ! -w .. ] || exit 77; snapfork fork w");
    if ran.code == Some(77) {
        return eprintln!("skipped: this user may write anywhere");
    }
    ran.exits(0).says("pass over .forks");
    assert_eq!((project.read(".forks/w/a"), project.git("status --porcelain")), ("v1\n".into(), "".into()));
}
