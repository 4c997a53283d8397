//! When the watcher comes and goes, and what its absence costs: a scan, and never a change.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use rustix::process::Signal;

use crate::{
    support::{BINARY, Project, Ran, agent::bash, eventually},
    watched::{Watched, is_running, signal},
};

#[test]
fn it_holds_no_output_and_no_directory_and_is_its_users_alone() {
    let watched = Watched::new(Project::basic());
    let process = format!("/proc/{}", watched.pid().unwrap());
    assert_eq!(fs::read_link(format!("{process}/cwd")).unwrap(), Path::new("/"));
    for fd in 0..3 {
        assert_eq!(fs::read_link(format!("{process}/fd/{fd}")).unwrap(), Path::new("/dev/null"));
    }
    let holds_project = || {
        fs::read_dir(format!("{process}/fd"))
            .unwrap()
            .any(|fd| fs::read_link(fd.unwrap().path()).is_ok_and(|file| file.starts_with(&watched.project.root)))
    };
    eventually("it holds nothing in the project", || !holds_project());
    let state = watched.project.vault().join("timelines/main");
    assert!(state.join("watch.sock").exists());
    assert_eq!(fs::metadata(state).unwrap().permissions().mode() & 0o777, 0o700);
    watched.project.snapfork("status").says("watching 1 folder");
    watched.project.snapfork("doctor").says("watches 1 folder");
}

#[test]
fn it_publishes_every_step_after_the_hook_has_returned() {
    let watched = Watched::new(Project::basic());
    for version in 2..6 {
        watched.project.write("a", format!("v{version}"));
        watched.step();
    }
    let commits: Vec<_> =
        watched.project.log().iter().map(|step| step["commit"].as_str().unwrap().to_owned()).collect();
    eventually("all are published", || watched.project.git("log -g --format=%H SNAPFORK_HEAD") == commits.join("\n"));
    watched.project.fsck();
}

#[test]
fn nothing_is_still_being_published_when_a_command_may_delete_the_repository() {
    let watched = Watched::new(Project::basic());
    let session = watched.project.session("s");
    session.runs("echo v2 >a");
    session.before(&bash("rm -rf .git"));
    assert_eq!(watched.project.git("show SNAPFORK_HEAD:a"), "v2");
}

#[test]
fn killing_it_loses_no_change() {
    let watched = Watched::new(Project::basic());
    let pid = watched.pid().unwrap();
    watched.project.write("a", "before the kill");
    signal(pid, Signal::KILL);
    eventually("it is gone", || !is_running(pid));
    watched.project.write("b", "after the kill");
    watched.step();
    watched.assert_complete("a kill");
    eventually("another runs", || watched.pid().is_some_and(|new| new != pid));
    watched.project.write("a", "under the next");
    watched.step();
    watched.assert_complete("a restart");
}

#[test]
fn one_that_is_stuck_holds_no_step_up_for_long() {
    let watched = Watched::new(Project::basic());
    let pid = watched.pid().unwrap();
    signal(pid, Signal::STOP);
    watched.project.write("a", "while stuck");
    watched.step();
    signal(pid, Signal::CONT);
    assert_eq!(watched.project.snapfork("show @:a").stdout, "while stuck");
    watched.project.write("b", "afterwards");
    watched.step();
    watched.assert_complete("it went on");
}

#[test]
fn it_goes_when_idle() {
    let project = Project::basic().with_env("SNAPFORK_WATCH", "1").with_env("SNAPFORK_WATCH_IDLE", "1");
    project.agent_runs("echo v2 >a");
    let socket = project.vault().join("timelines/main/watch.sock");
    eventually("it has started", || socket.with_extension("lock").exists());
    eventually("it has gone", || {
        !socket.exists() && fs::File::open(socket.with_extension("lock")).unwrap().try_lock().is_ok()
    });
}

#[test]
fn it_goes_with_its_project_or_its_vault() {
    for doomed in ["app", "home/.local"] {
        let watched = Watched::new(Project::basic());
        let pid = watched.pid().unwrap();
        fs::remove_dir_all(watched.project.base.join(doomed)).unwrap();
        eventually("it has gone", || !is_running(pid));
        assert!(!watched.project.base.join(doomed).exists());
    }
}

#[test]
fn another_build_replaces_it() {
    let watched = Watched::new(Project::basic());
    let (old, copy) = (watched.pid().unwrap(), watched.project.base.join("snapfork"));
    watched.project.sh(&format!("cp '{BINARY}' ../snapfork; echo v2 >a"));
    let payload = watched.project.session("s").payload("PostToolUse.Bash", &bash("make")).to_string();
    Ran::of(watched.project.command(&copy).args(["hook", "claude"]), payload.as_bytes()).exits(0);
    assert_eq!(watched.project.snapfork("show @:a").stdout, "v2\n");
    eventually("the new build watches", || {
        !is_running(old)
            && watched.pid().is_some_and(|pid| fs::read_link(format!("/proc/{pid}/exe")).is_ok_and(|exe| exe == copy))
    });
}

#[test]
fn it_can_be_turned_off() {
    let project = Project::basic();
    project.agent_runs("echo v2 >a");
    assert!(!project.vault().join("timelines/main/watch.lock").exists());
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "v2");
}

#[test]
fn running_out_of_watches_costs_a_scan_and_is_reported() {
    let project =
        Project::with_files(&[("one/a", "v1"), ("two/a", "v1"), ("three/a", "v1")]).with_env("SNAPFORK_WATCH", "1");
    // The limit is that of a user namespace of our own, and no other process's.
    let limit = "echo 2 >/proc/sys/user/max_inotify_watches";
    if project.try_sh(&format!("unshare -Ur sh -c '{limit}'")).code != Some(0) {
        return eprintln!("skipped: no user namespaces");
    }
    project.write("../payload", project.session("s").payload("PostToolUse.Bash", &bash("make")).to_string());
    let script = "step() { snapfork hook claude <../payload; }; step
        until snapfork status | grep -q 'out of inotify watches'; do sleep 0.05; done; step
        for dir in one two three; do echo $dir >$dir/a; step; snapfork show @:$dir/a; done; snapfork uninstall >/dev/null 2>&1";
    project.write("../script", format!("{limit}\n{script}"));
    assert_eq!(project.sh("timeout 60 unshare -Ur bash -e ../script"), "one\ntwo\nthree");
}

#[test]
fn without_it_a_step_is_published_by_a_process_of_its_own_which_reports_its_failure() {
    let project = Project::basic().with_env("SNAPFORK_MAINTENANCE", "1");
    let session = project.session("s");
    session.after(&bash("make"));
    eventually("it is published", || project.exists(".git/SNAPFORK_HEAD"));

    project.sh("echo v2 >a; touch .git/SNAPFORK_HEAD.lock.new; until ln .git/SNAPFORK_HEAD.lock{.new,}; do :; done");
    session.after(&bash("make"));
    eventually("the user is told", || session.after(&bash("make")).to_string().contains("not published"));
    assert_eq!(project.snapfork("show @:a").stdout, "v2\n");
}

#[test]
fn publishers_that_must_wait_do_not_pile_up_and_leave_the_newest_step_published() {
    let project = Project::basic();
    project.snap();
    let locks = project.vault().join("timelines/main");
    let held = std::fs::File::open(locks.join("publish.lock")).unwrap();
    held.lock().unwrap();
    let background = project.with_env("SNAPFORK_MAINTENANCE", "1");
    for version in 2..10 {
        background.agent_runs(&format!("echo {version} >a"));
    }
    let waiting = format!("grep -lsaP 'publish\\x00{}\\x00' /proc/[0-9]*/cmdline | wc -l", project.root.display());
    eventually("one publisher is left", || project.try_sh(&waiting).stdout.trim() == "1");
    drop(held);
    eventually("the last step is published", || project.try_sh("git show SNAPFORK_HEAD:a").stdout == "9\n");
    eventually("it has ended", || project.try_sh(&waiting).stdout.trim() == "0");
    assert_eq!(project.git("log -g --format=%s SNAPFORK_HEAD"), "9\n8\n7\n6\n5\n4\n3\n2\n1");
}
