//! `drop`, and forks that go away by themselves.

use serde_json::json;

use crate::support::{Project, eventually, tree::assert_same};

/// Runs the command that `drop` printed.
#[track_caller]
fn drop_and_bring_back(project: &Project, name: &str, between: &str) -> Project {
    let said = project.snapfork(&format!("drop {name}")).stdout;
    project.sh(between);
    project.at(project.sh(said.split('`').nth(1).unwrap()))
}

#[test]
fn a_dropped_fork_leaves_no_trace() {
    let project = Project::basic();
    let fork = project.fork("w");
    fork.sh(
        "echo 2 >a; git commit -qam work; mkdir -p node_modules/m; echo 1 >node_modules/m/f; chmod 555 node_modules/m",
    );
    project.snapfork("drop w --dry-run").says("Would drop");
    assert!(fork.exists("a"));
    project.snapfork("drop w");
    assert!(!fork.exists("") && project.forks().is_empty());
    assert_eq!(project.sh("git branch; git worktree list | wc -l | xargs"), "* main\n1");
    eventually("its files are deleted", || project.sh("ls -A ../app.forks 2>/dev/null || true").is_empty());
    project.try_snapfork("drop w").exits(1).says("it was dropped");
}

#[test]
fn a_dropped_fork_comes_back_whole_with_its_work_still_to_merge() {
    let project = Project::basic();
    let fork = project.fork("w");
    fork.sh("echo 2 >a; git commit -qam work; echo staged >b; git add b; echo 3 >b; echo KEY >.env");
    let (files, status, port) = (fork.tree(), fork.status(), project.standing("w")["port"].clone());
    let fork =
        drop_and_bring_back(&project, "w", "git reflog expire --expire=now --all; git gc -q --prune=now; snapfork gc");
    assert_same(&fork.tree(), &files);
    assert_eq!((fork.status(), fork.git("log --format=%s")), (status, "work\nbase".into()));
    assert_eq!(project.standing("w")["port"], port);
    project.snapfork("merge w");
    assert_eq!(project.sh("cat a b"), "2\n3");
    project.fsck();
}

#[test]
fn branches_that_no_step_would_bring_back_are_kept() {
    let project = Project::basic();
    project.fork("named --branch feature").sh("git commit -qm named --allow-empty");
    project.snapfork("drop named").says("the branch feature is kept");
    project.fork("w").sh("git commit -qm left --allow-empty; git checkout -q --detach HEAD~; echo 2 >a");
    assert_eq!(drop_and_bring_back(&project, "w", "").read("a"), "2\n");
    assert_eq!(project.sh("git log -1 --format=%s feature; git log -1 --format=%s snapfork/w"), "named\nleft");
}

#[test]
fn drop_follows_no_link() {
    let project = Project::basic();
    project.write("../shared/x", "precious");
    project.fork("w").sh("ln -s ../../shared node_modules; mkdir d; ln -s \"$PWD/../../shared\" d/link");
    project.snapfork("drop w");
    eventually("its files are deleted", || project.sh("ls -A ../app.forks 2>/dev/null || true").is_empty());
    assert_eq!(project.read("../shared/x"), "precious");
}

#[test]
fn only_a_worktree_that_snapfork_made_is_removed() {
    let project = Project::basic();
    project.write("../shared/x", "precious");
    project.sh("git worktree add -q ../mine; snapfork -C ../mine snap");
    project.try_snapfork("drop mine --force").exits(1).says("no fork called");
    for (name, replacement) in
        [("link", "ln -s ../shared"), ("clone", "git clone -q ."), ("tree", "git worktree add -q --detach")]
    {
        project.fork(name);
        project.sh(&format!("git worktree remove ../app.forks/{name}; {replacement} ../app.forks/{name}"));
        project.try_snapfork(&format!("drop {name} --force")).exits(1).says("no longer the worktree");
        assert!(project.exists(format!("../app.forks/{name}")));
    }
    project.snapfork("drop --merged");
    assert!(project.exists("../mine/a") && project.exists("../shared/x"));
}

#[test]
fn a_fork_in_use_stays_unless_forced() {
    let project = Project::basic();
    project.fork("talking").session("session-1").prompt("work");
    project.fork("locked").git("worktree lock .");
    let mut job = project.fork("running").command("sleep").arg("60").spawn().unwrap();
    let refusals = ["talking", "locked", "running"].map(|name| project.try_snapfork(&format!("drop {name}")));
    let swept = project.try_snapfork("drop --merged");
    job.kill().and_then(|()| job.wait()).unwrap();
    for refusal in refusals {
        refusal.exits(1).says("is in use");
    }
    swept.exits(0).says("kept");
    assert_eq!(project.forks().len(), 3);
    project.snapfork("drop talking locked running --force");
    assert!(project.forks().is_empty());
}

#[test]
fn changes_that_no_snapshot_holds_stop_a_drop() {
    let project = Project::basic();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    project.sh("seq 1000 >model");
    project.fork("same");
    project.snapfork("drop same");
    project.fork("w").sh("echo trained >>model");
    project.try_snapfork("drop w").exits(1).says("no snapshot holds: model");
    project.snapfork("drop w --force");
}

#[test]
fn no_clock_can_hide_a_change_that_no_snapshot_holds() {
    let project = Project::basic();
    project.configure("[capture]\nexclude = ['data', '*.bin']");
    project.sh("mkdir -p data/sub; echo 1 >data/sub/x; echo 1 >data/y; echo 1 >old.bin");
    let changes = [
        ("echo 2 >data/sub/x", "data"),
        ("rm data/y", "data"),
        ("chmod +x old.bin", "old.bin"),
        ("echo 2 >../2; touch -r old.bin ../2; mv ../2 old.bin", "old.bin"),
        ("echo 1 >new.bin; touch -d 2020-01-01 new.bin", "new.bin"),
    ];
    for (change, path) in changes {
        let fork = project.fork("w");
        // As if the file system's clock were far behind the system's.
        project.sh(&format!("sed -i.old 's/\"created\":/&9/' '{}'/timelines/*/fork.json", project.vault().display()));
        project.snapfork("drop w --dry-run");
        fork.sh(change);
        project.try_snapfork("drop w").exits(1).says(&format!("no snapshot holds: {path}\n"));
        project.snapfork("drop w --force");
    }
}

#[test]
fn a_fork_with_no_note_of_its_copies_takes_them_all_for_changed() {
    let project = Project::basic();
    project.configure("[capture]\nexclude = ['*.bin']");
    project.sh("echo 1 >old.bin; snapfork fork w");
    project.sh(&format!("rm '{}'/timelines/*/copies.json", project.vault().display()));
    project.try_snapfork("drop w").exits(1).says("no snapshot holds: old.bin");
}

#[test]
fn merged_is_judged_by_content_so_a_squash_counts() {
    let project = Project::basic();
    project.fork("squashed").sh("echo 2 >a; git commit -qam work");
    project.fork("more").sh("echo 2 >a; git commit -qam work; echo 1 >unmerged");
    project.fork("open").sh("echo 2 >b");
    project.sh("git merge -q --squash snapfork/squashed; git commit -qm squash; echo 1 >later");
    project.snapfork("drop --merged").says("Dropped fork squashed");
    assert_eq!(project.fork_names(), ["more", "open"]);
}

#[test]
fn an_orphan_and_a_missing_fork_are_listed_and_can_be_removed_or_repaired() {
    let project = Project::basic();
    for name in ["orphan", "missing", "mended"] {
        project.fork(name).sh("echo 2 >a; snapfork snap");
    }
    project
        .sh("rm -r .git/worktrees/orphan* .git/worktrees/mended* ../app.forks/missing; echo 3 >../app.forks/orphan/b");
    assert_eq!(
        json!(["orphan", "missing"].map(|name| project.standing(name)["merge"].clone())),
        json!(["orphaned", "missing"])
    );
    project.snapfork("recover ../app.forks/mended");
    assert_eq!(project.at("../app.forks/mended").git("status --porcelain"), " M a");
    assert_eq!(drop_and_bring_back(&project, "missing", "").git("status --porcelain"), " M a");
    assert_eq!(drop_and_bring_back(&project, "orphan", "").git("status --porcelain"), " M a\n M b");
    project.fsck();
}

#[test]
fn automatic_forks_that_were_never_changed_go_away_after_a_week() {
    let project = Project::basic();
    project.fork("asked-for");
    let automatic = |id: &str| {
        let session = project.session(id);
        session.send("SessionStart.fork-continue", &json!({}));
        session.send("SessionEnd.exit", &json!({}));
        project.forks().pop().unwrap()
    };
    let (_, changed) = (automatic("idle"), automatic("busy"));
    project.at(changed["path"].as_str().unwrap()).sh("echo 2 >a");
    project.days_later(6).snapfork("gc");
    assert_eq!(project.forks().len(), 3);
    project.days_later(8).snapfork("gc");
    assert_eq!(project.fork_names(), ["asked-for", changed["name"].as_str().unwrap()]);
}
