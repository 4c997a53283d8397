//! A full disk, and files that the user may not read.

use std::os::unix::process::CommandExt;

use crate::support::{Project, Ran, agent, noise, tree};

/// A small file system, which only root can mount.
struct SmallDisk(Project);

impl SmallDisk {
    fn mount(project: &Project) -> Option<Self> {
        let mounted = project.try_sh("mkdir ../disk; mount -t tmpfs -o size=4m tmpfs ../disk");
        if mounted.code != Some(0) {
            eprintln!("skipped: cannot mount a file system: {}", mounted.stderr);
            return None;
        }
        Some(SmallDisk(project.at(project.base.join("disk"))))
    }

    fn fill(&self, leaving_pages: usize) {
        self.0.sh(&format!("cat /dev/zero >>filler 2>/dev/null || truncate -s -{} filler", leaving_pages * 4096));
    }

    fn free(&self) {
        self.0.sh("rm filler");
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        self.0.try_sh("cd ..; umount -l disk");
    }
}

#[test]
fn a_full_disk_under_the_vault_fails_loudly_and_overwrites_nothing() {
    let project = Project::basic();
    let Some(disk) = SmallDisk::mount(&project) else { return };
    let project = project.with_env("SNAPFORK_HOME", disk.0.path("store"));
    let first = project.snap();
    for pages in 0..10 {
        project.write("a", noise(pages as u64, 12_000));
        let work = project.tree();
        disk.fill(pages);
        let restore = project.try_snapfork(&format!("restore {first}"));
        if pages == 0 {
            project.try_snapfork("snap").exits(1).says("No space left");
            let reply = project.session("s").before(&agent::bash("rm a"));
            assert!(agent::message(&reply).contains("not protected") && agent::denial(&reply).is_none(), "{reply}");
        }
        disk.free();
        project.snap();
        if project.log()[0]["kind"] == "restore" {
            project.snapfork("undo");
        } else {
            restore.exits(1).says("No space left");
        }
        tree::assert_same(&project.tree(), &work);
    }
    project.snapfork("doctor");
}

#[test]
fn a_full_disk_under_the_project_leaves_an_undo_to_be_run_again() {
    let outside = Project::basic();
    let Some(disk) = SmallDisk::mount(&outside) else { return };
    outside.sh("cp -a . ../disk/app");
    let project = disk.0.at("app");
    project.write("big", noise(1, 20_000));
    project.sh("echo staged >b; git add b");
    let before = project.state();
    for pages in (0..24).step_by(2) {
        project.agent_runs("rm -rf big .git");
        disk.fill(pages);
        let undo = project.try_snapfork("undo");
        disk.free();
        if undo.code != Some(0) {
            undo.exits(1).says("No space left");
            project.snapfork("undo");
        }
        project.assert_whole(&before);
    }
}

/// The same failure, for a user who cannot mount anything.
#[test]
fn a_write_that_fails_halfway_changes_nothing() {
    let project = Project::basic();
    let limited = |args: &str| project.try_sh(&format!("trap '' XFSZ; ulimit -f 16; snapfork {args}")).exits(1);
    let first = project.snap();
    project.write("a", noise(1, 100_000));
    let work = project.tree();
    limited("snap").says("File too large");
    limited(&format!("restore {first}")).says("File too large");
    tree::assert_same(&project.tree(), &work);

    project.agent_runs("rm a b");
    let damaged = project.tree();
    limited("undo").says("File too large");
    tree::assert_same(&project.tree(), &damaged);
    project.snapfork("undo");
    tree::assert_same(&project.tree(), &work);
    project.fsck();
}

/// Runs a script as a user who is not root, since root reads everything.
fn as_user(project: &Project, script: &str) -> Ran {
    const NOBODY: u32 = 65534;
    let mut command = project.command("bash");
    if rustix::process::geteuid().is_root() {
        project.sh(&format!("cp -n \"$(command -v snapfork)\" ~ || true; chown -R {NOBODY}:{NOBODY} .."));
        command.uid(NOBODY).gid(NOBODY);
    }
    Ran::of(command.args(["-ec", &format!("PATH=~:$PATH; {script}")]), b"")
}

#[test]
fn an_unreadable_file_is_reported_and_never_replaced() {
    let project = Project::basic();
    as_user(&project, "mkdir shut; echo old >shut/f; snapfork snap").exits(0);
    let snap =
        as_user(&project, "echo new | tee a b shut/f locked >/dev/null; chmod 0 a shut locked; snapfork snap --json")
            .json();
    let skipped: Vec<_> = snap["skipped"].as_array().unwrap().iter().map(|skipped| &skipped["path"]).collect();
    assert_eq!(skipped, ["a", "locked", "shut"]);

    as_user(&project, "snapfork restore 1").exits(1).says("cannot be saved first");
    let found = as_user(&project, "chmod 700 a shut locked; cat a shut/f locked b").exits(0);
    assert_eq!(found.stdout, "new\nnew\nnew\nv1\n");
    as_user(&project, "snapfork restore 1; cat a; snapfork undo; cat a").exits(0).says("v1\n").says("\nnew\n");
}

#[test]
fn read_only_directories_do_not_stop_an_undo() {
    let project = Project::basic();
    as_user(&project, "mkdir d; echo 1 >d/f; snapfork run -- sh -c 'echo 2 >d/f; echo 3 >d/g; chmod -R a-w d'")
        .exits(0);
    as_user(&project, "snapfork undo; test ! -e d/g; echo more >>d/f; touch d/h").exits(0);
    assert_eq!(project.read("d/f"), "1\nmore\n");
}

#[test]
fn read_only_directories_do_not_stop_a_fork() {
    let project = Project::basic();
    project
        .sh("mkdir -p ro/node_modules; echo 1 >ro/node_modules/x; git init -q sub; echo 1 >sub/f; chmod 555 ro sub .");
    as_user(&project, "snapfork fork f").exits(0);
    let fork = project.at(project.base.join("app.forks/f"));
    crate::support::tree::assert_same(&fork.tree(), &project.tree());
    assert!(fork.exists("sub/.git/HEAD") && fork.exists(".git"));
    assert_eq!(fork.sh("ls -ld . | cut -c1-10"), "dr-xr-xr-x");
    project.sh("chmod -R u+w . ../app.forks");
}

#[test]
fn a_user_who_is_not_in_the_password_file_is_looked_up_without_a_crash() {
    let project = Project::basic();
    project.git("config core.excludesFile '~no-such-user/ignore'");
    project.sh("git config --global includeIf.gitdir:~no-such-user/work/.path other");
    assert_eq!(project.snap(), 1);
}

#[test]
fn another_users_home_is_found() {
    let project = Project::basic();
    let up = "/..".repeat(8);
    project
        .sh(&format!("echo token >../ignore; echo 1 >token; git config core.excludesFile \"~root{up}$PWD/../ignore\""));
    project.snap();
    assert_eq!(project.git("ls-tree SNAPFORK_HEAD token"), project.git("ls-files --others --exclude-standard"));
}

#[test]
fn with_its_streams_closed_it_prints_into_no_file_of_its_own() {
    let project = Project::basic();
    project.sh("snapfork snap <&- >&- 2>&-");
    assert_eq!(project.try_sh("grep -rl 'Saved step' ~ .git").stdout, "");
    project.snapfork("doctor");
    assert_eq!(project.log().len(), 1);
}
