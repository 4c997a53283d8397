//! The watcher's snapshot is the one that a full scan would take.

use std::fs;

use rustix::process::Signal;

use crate::{
    operations::random_script,
    support::{Project, tree},
    watched::{Watched, signal},
};

/// Stops the watcher while more happens than the kernel will queue.
fn overflow(watched: &Watched, meanwhile: impl FnOnce()) {
    let limit: usize = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    let pid = watched.pid().unwrap();
    signal(pid, Signal::STOP);
    // Two files in turn, since the kernel folds an event into an equal one before it.
    let files = ["a", "b"].map(|name| fs::File::open(watched.project.path(name)).unwrap());
    for at in 0..limit.min(1 << 20) + 10 {
        files[at % 2].set_modified(std::time::SystemTime::now()).unwrap();
    }
    meanwhile();
    signal(pid, Signal::CONT);
}

#[test]
fn random_operations_and_overflows_leave_nothing_for_a_full_scan() {
    for seed in 0..4 {
        let (mut rng, watched) = (fastrand::Rng::with_seed(seed), Watched::new(Project::basic()));
        let (project, mut story) = (&watched.project, format!("seed {seed}"));
        for round in 0..40 {
            let script = random_script(&mut rng);
            story = format!("{story}\n--\n{script}");
            if round % 16 == 15 {
                overflow(&watched, || drop(project.sh(&script)))
            } else {
                drop(project.sh(&script))
            }
            watched.step();
            watched.assert_complete(&story);
        }
        project.sh("find . -name CACHEDIR.TAG -delete");
        watched.step();
        project.snapfork("restore @ --to ../copy");
        tree::assert_same(&tree::read(&project.base.join("copy")), &project.tree());
        assert_eq!(project.json("status")["watcher"]["trouble"], serde_json::Value::Null);
    }
}

#[test]
fn a_write_that_raises_no_event_is_found_at_the_next_prompt() {
    let project = Project::with_files(&[("dir/a", "v1\n")]);
    project.sh("ln dir/a ../link");
    let watched = Watched::new(project);
    watched.project.sh("echo v2 >../link");
    watched.step();
    // This is also the proof that the scan is narrowed at all.
    assert_eq!(watched.project.snapfork("show @:dir/a").stdout, "v1\n");
    watched.project.session("s").prompt("next");
    assert_eq!(watched.project.snapfork("show @:dir/a").stdout, "v2\n");
}

#[test]
fn a_write_that_raises_no_event_is_found_when_the_worktree_is_idle() {
    let project = Project::with_files(&[("dir/a", "v1\n")]);
    project.sh("ln dir/a ../link");
    let watched = Watched::new(project.with_env("SNAPFORK_WATCH_IDLE", "4"));
    watched.project.sh("echo v2 >../link");
    crate::support::eventually("a step has the write", || {
        std::thread::sleep(std::time::Duration::from_millis(1500));
        watched.step();
        watched.project.snapfork("show @:dir/a").stdout == "v2\n"
    });
}

#[test]
fn a_write_that_raises_no_event_is_saved_before_a_restore_overwrites_it() {
    let project = Project::with_files(&[("dir/a", "v1\n")]);
    project.sh("ln dir/a ../link");
    let watched = Watched::new(project);
    watched.project.sh("echo precious >../link");
    watched.project.snapfork("restore 1");
    watched.project.snapfork("undo");
    assert_eq!(watched.project.read("dir/a"), "precious\n");
}

#[test]
fn new_rules_and_a_new_index_apply_to_files_that_had_no_event() {
    let project = Project::with_files(&[("a", "1"), ("deep/er/b", "1")]);
    project.sh("mkdir -p deep/dist && echo 1 >deep/dist/x && echo dist >.git/info/exclude");
    let watched = Watched::new(project);
    watched.project.try_snapfork("show @:deep/dist/x").exits(1).says("left out");
    watched.project.sh(": >.git/info/exclude");
    watched.step();
    assert_eq!(watched.project.snapfork("show @:deep/dist/x").stdout, "1\n");
    watched.project.git("add deep/dist/x");
    watched.step();
    crate::support::eventually("it is published", || {
        watched.project.try_sh("git cat-file -e SNAPFORK_HEAD:deep/dist/x").code == Some(0)
    });
}

#[test]
fn a_write_that_raises_no_event_is_shown_by_status_and_diff() {
    let project = Project::with_files(&[("dir/a", "v1\n")]);
    project.sh("ln dir/a ../link");
    let watched = Watched::new(project);
    watched.project.sh("echo v2 >../link");
    assert_eq!(watched.project.json("status")["changes"][0]["path"], "dir/a");
    watched.project.snapfork("diff").says("+v2");
}

#[test]
fn a_nested_repository_is_followed() {
    let watched = Watched::new(Project::basic());
    for script in [
        "git init -q sub; echo 1 >sub/f",
        "cd sub; git add f; git commit -qm one",
        "echo 2 >sub/f",
        "mv sub moved",
        "rm -rf moved/.git",
    ] {
        watched.project.sh(script);
        watched.step();
        watched.assert_complete(script);
    }
}

#[test]
fn a_project_swapped_under_its_path_is_scanned_afresh() {
    let watched = Watched::new(Project::basic());
    watched.project.sh("cd .. && mv app old && cp -a old app && echo swapped >app/a");
    watched.step();
    assert_eq!(watched.project.snapfork("show @:a").stdout, "swapped\n");
}

#[test]
fn a_file_system_mounted_over_a_directory_is_noticed() {
    let project = Project::with_files(&[("dir/a", "under\n")]);
    let payload = project.session("s").payload("PostToolUse.Bash", &crate::support::agent::bash("make"));
    project.write("../payload", payload.to_string());
    if project.try_sh("unshare -Urm mount -t tmpfs none dir").code != Some(0) {
        return eprintln!("skipped: no user namespaces");
    }
    let script = "step() { snapfork hook claude <../payload; }; step
        until snapfork status | grep -q watching; do sleep 0.05; done; step; step
        mount -t tmpfs none dir; echo over >dir/a; step; snapfork show @:dir/a
        echo again >dir/a; step; snapfork show @:dir/a; snapfork uninstall >/dev/null 2>&1";
    project.write("../script", script);
    assert_eq!(project.with_env("SNAPFORK_WATCH", "1").sh("timeout 60 unshare -Urm bash -e ../script"), "over\nagain");
}
