//! `merge` and `sync` of files.

use crate::{
    lines,
    support::{Project, tree::assert_same},
};

/// The file `f` has twenty lines.
fn parent_and_fork() -> (Project, Project) {
    let project = Project::basic();
    project.write("f", lines("f"));
    project.sh("git add f; git commit -qm f");
    let fork = project.fork("w");
    (project, fork)
}

fn set_line(project: &Project, file: &str, line: usize, text: &str) {
    let mut all: Vec<_> = project.read(file).lines().map(|line| format!("{line}\n")).collect();
    all[line] = format!("{text}\n");
    project.write(file, all.concat());
}

#[test]
fn a_merge_keeps_the_parents_newer_edits_head_and_index_and_can_be_undone() {
    let (project, fork) = parent_and_fork();
    set_line(&fork, "f", 1, "fork");
    fork.sh(
        "git commit -qam work; rm b; mkdir -p new/empty; echo 1 >new/x; chmod 750 new/x; ln -s a link; echo KEY >.env",
    );
    set_line(&project, "f", 15, "parent");
    project.sh("echo staged >a; git add a");
    let (before, git) = (project.tree(), project.sh("git rev-parse HEAD; git ls-files --stage"));

    project.snapfork("merge w --dry-run").says("Would merge");
    assert_same(&project.tree(), &before);
    project.snapfork("merge w").says(".env: ignored").says("undo");
    assert_eq!(project.sh("sed -n '2p;16p' f; cat link"), "fork\nparent\nstaged");
    assert!(!project.exists("b") && !project.exists(".env"));
    assert_same(&project.at("new").tree(), &fork.at("new").tree());
    assert_eq!(project.sh("git rev-parse HEAD; git ls-files --stage"), git);

    let merged = project.tree();
    project.snapfork("undo");
    assert_same(&project.tree(), &before);
    project.snapfork("merge w");
    assert_same(&project.tree(), &merged);
}

#[test]
fn merging_twice_brings_only_what_is_new() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo first >a; echo 1 >unwanted");
    fork.snapfork("merge w");
    project.sh("echo improved >a; rm unwanted");
    project.snapfork("merge w").says("nothing needed to change");
    fork.sh("echo second >b");
    project.snapfork("merge w");
    assert!(project.sh("cat a b") == "improved\nsecond" && !project.exists("unwanted"));
}

#[test]
fn the_last_merge_is_remembered_after_old_steps_are_thinned() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo first >a; echo 1 >other");
    project.snapfork("merge w -- a");
    project.sh("echo improved >a; snapfork snap; echo 1 >later; snapfork snap");
    fork.sh("echo second >b; snapfork snap");
    project.days_later(60).snapfork("gc");
    project.days_later(60).snapfork("merge w --commit");
    assert_eq!(project.sh("cat a b other"), "improved\nsecond\n1");
}

#[test]
fn restoring_to_before_a_merge_lets_it_be_merged_again() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo work >a");
    let step = project.snap();
    project.snapfork("merge w");
    project.snapfork(&format!("restore {step}"));
    assert_eq!(project.standing("w")["merge"], "clean");
    project.snapfork("merge w");
    assert_eq!(project.read("a"), "work\n");
}

#[test]
fn a_conflict_changes_nothing_until_markers_are_asked_for() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo fork >a; echo fine >b");
    project.sh("echo parent >a");
    let before = project.tree();
    project.try_snapfork("merge w --drop").exits(1).says("both changed a").says("--markers");
    assert_same(&project.tree(), &before);
    project.try_snapfork("merge w --markers --drop").exits(1).says("conflicts to settle: a");
    assert_eq!(project.read("a"), "<<<<<<< parent\nparent\n=======\nfork\n>>>>>>> w\n");
    assert_eq!((project.read("b"), project.fork_names()), ("fine\n".into(), vec!["w".into()]));
    project.snapfork("undo");
    assert_same(&project.tree(), &before);
}

#[test]
fn markers_keep_a_changed_file_that_the_other_side_deleted() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo fork >a; rm b");
    project.sh("rm a; echo parent >b");
    project.try_snapfork("merge w --markers").exits(1).says("a, b");
    assert_eq!(project.sh("cat a b"), "fork\nparent");
}

#[test]
fn paths_are_merged_alone_and_the_rest_later() {
    let (project, fork) = parent_and_fork();
    fork.sh("mkdir docs; echo 1 >docs/x; echo 1 >docs/y; echo 2 >a; rm b");
    project.sh("mkdir docs");
    project.at("docs").snapfork("merge w -- x ../b");
    assert_eq!(project.git("status --porcelain -uall"), " D b\n?? docs/x");
    project.try_snapfork("merge w -- nothing").exits(1).says("is not in fork w");
    project.sh("echo mine >docs/x");
    project.snapfork("merge w");
    assert_eq!(project.sh("cat a docs/x docs/y"), "2\nmine\n1");
}

#[test]
fn sync_brings_the_parents_work_and_can_be_undone() {
    let (project, fork) = parent_and_fork();
    set_line(&fork, "f", 1, "fork");
    set_line(&project, "f", 15, "parent");
    project.sh("git mv f moved; git commit -qam move");
    let (ours, theirs, head) = (project.tree(), fork.tree(), fork.git("rev-parse HEAD"));
    project.snapfork("sync w").says("app.forks/w undo");
    assert_eq!((fork.sh("sed -n '2p;16p' moved"), fork.git("rev-parse HEAD")), ("fork\nparent".into(), head));
    assert_same(&project.tree(), &ours);
    fork.snapfork("undo");
    assert_same(&fork.tree(), &theirs);
    fork.snapfork("sync");
    project.snapfork("merge w");
    assert_same(&project.tree(), &fork.tree());
    project.try_snapfork("sync").exits(1).says("no fork");
}

#[test]
fn a_conflict_settled_in_the_fork_merges_cleanly() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo fork >a");
    project.sh("echo parent >a");
    project.try_snapfork("sync w").exits(1);
    project.try_snapfork("sync w --markers").exits(1);
    assert_eq!(fork.read("a"), "<<<<<<< w\nfork\n=======\nparent\n>>>>>>> parent\n");
    fork.sh("echo both >a");
    project.snapfork("merge w");
    assert_eq!(project.read("a"), "both\n");
}

#[test]
fn a_rename_never_replaces_a_new_file_of_the_other_side() {
    for swap in [false, true] {
        let (project, fork) = parent_and_fork();
        let (mover, editor) = if swap { (&project, &fork) } else { (&fork, &project) };
        mover.sh("mv f g");
        editor.sh("echo more >>f; echo precious >g");
        project.try_snapfork("merge w").exits(1).says("both changed f, g");
    }
}

#[test]
fn edits_to_two_identical_files_are_not_folded_into_one() {
    let project = Project::with_files(&[("one", &lines("x")), ("two", &lines("x"))]);
    project.fork("w").sh("rm one; mv two three");
    project.sh("echo 1 >>one; echo 2 >>two");
    project.try_snapfork("merge w").exits(1);
}

#[test]
fn a_file_added_to_a_renamed_directory_goes_along_as_a_conflict() {
    let project = Project::with_files(&[("src/a", &lines("a")), ("src/deep/b", &lines("b"))]);
    project.fork("w").sh("mv src lib");
    project.sh("echo 1 >src/new");
    project.try_snapfork("merge w").exits(1).says("lib/new");
    project.try_snapfork("merge w --markers").exits(1);
    assert_eq!(project.sh("echo */*"), "lib/a lib/deep lib/new");
}

#[test]
fn a_file_that_no_snapshot_holds_is_not_taken_for_merged() {
    let (project, fork) = parent_and_fork();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    fork.sh("seq 1000 >large; echo 2 >a");
    project.try_snapfork("merge w --drop").exits(1).says("large");
    project.snapfork("drop --merged");
    assert!(fork.exists("large"));
}

#[test]
fn a_file_that_outgrew_snapshots_is_reported_and_comes_once_it_fits() {
    let (project, fork) = parent_and_fork();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    fork.sh("seq 1000 >a");
    project.try_snapfork("merge w").exits(1).says("over the size limit");
    project.configure("");
    project.snapfork("merge w");
    assert_eq!(project.read("a"), fork.read("a"));
}

#[test]
fn dependencies_that_only_the_fork_has_are_no_part_of_a_merge() {
    let (project, fork) = parent_and_fork();
    fork.sh("mkdir node_modules __pycache__; echo 1 >node_modules/m; echo 1 >__pycache__/m.pyc");
    project.snapfork("merge w --drop");
    assert_eq!(project.git("status --porcelain --ignored"), "");
}

#[test]
fn a_fork_of_a_fork_merges_into_it_or_into_what_is_left() {
    let (project, first) = parent_and_fork();
    let second = first.fork("second");
    assert_eq!(second.root, project.base.join("app.forks/second"));
    second.sh("echo 2 >a");
    project.snapfork("merge second");
    assert_eq!((first.read("a"), project.read("a")), ("2\n".into(), "v1\n".into()));
    project.snapfork("merge w --drop");
    second.sh("echo 3 >a; echo 3 >b");
    project.snapfork("merge second");
    assert_eq!(project.sh("cat a b"), "3\n3");
}

#[test]
fn what_a_fork_inherited_from_an_unmerged_dropped_parent_comes_along() {
    let (project, first) = parent_and_fork();
    first.sh("echo first >a");
    first.fork("second").sh("echo second >b");
    project.sh("echo 1 >later; snapfork sync w; snapfork drop w");
    project.snapfork("merge second");
    assert_eq!(project.sh("cat a b later"), "first\nsecond\n1");
}

#[test]
fn a_change_to_a_file_that_snapshots_never_held_is_reported() {
    let project = Project::basic();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    project.sh("seq 1000 >model");
    let fork = project.fork("w");
    project.snapfork("merge w");
    fork.sh("echo trained >>model");
    project.try_snapfork("merge w").exits(1).says("model");
}

#[test]
fn a_skipped_file_comes_once_it_is_no_longer_ignored() {
    let (project, fork) = parent_and_fork();
    fork.sh("echo 1 >seed.db; echo 2 >a");
    project.snapfork("merge w").says("seed.db: ignored");
    fork.sh("git add -f seed.db");
    project.snapfork("merge w");
    assert_eq!(project.read("seed.db"), "1\n");
}

#[test]
fn eight_forks_edit_side_by_side_and_all_merge_back() {
    let project = Project::basic();
    let text = |edited: bool| {
        (0..40).map(move |n| if edited && n % 5 == 0 { format!("fork {}\n", n / 5) } else { format!("{n}\n") })
    };
    project.write("shared", text(false).collect::<String>());
    std::thread::scope(|scope| {
        let forks: Vec<_> = (0..8).map(|n| project.fork(&format!("w{n}"))).collect();
        for (n, fork) in forks.into_iter().enumerate() {
            let project = &project;
            scope.spawn(move || {
                set_line(&fork, "shared", n * 5, &format!("fork {n}"));
                fork.sh(&format!("mkdir new; echo {n} >new/{n}; git add -A; git commit -qm work"));
                project.snapfork(&format!("merge w{n} --drop"));
            });
        }
    });
    assert_eq!(project.read("shared"), text(true).collect::<String>());
    assert_eq!(project.sh("cat new/* | xargs; git branch"), "0 1 2 3 4 5 6 7\n* main");
    project.fsck();
}

#[test]
fn undo_after_a_merge_that_dropped_the_fork_undoes_the_merge() {
    for work in ["echo new >n", "echo new >n; git add n; git commit -qm n"] {
        let (project, fork) = parent_and_fork();
        fork.sh(work);
        project.snapfork("merge w --drop");
        project.snapfork("undo").says("merge fork w");
        assert!(!project.exists("n"));
        assert_eq!(project.git("branch --list 'snapfork/*'"), "");
    }
}

#[test]
fn a_drop_is_no_change_in_the_parent_but_deleting_a_kept_branch_is() {
    let project = Project::basic();
    project.fork("w");
    project.fork("v --branch kept");
    project.agent_runs("echo v2 >a");
    project.sh("snapfork drop w; snapfork drop v");
    project.snapfork("undo").says("echo v2");
    project.agent_runs("git branch -D kept");
    project.snapfork("undo").says("branch kept");
    assert_eq!(project.git("branch --format='%(refname:short)'"), "kept\nmain");
}

#[test]
fn markers_from_a_sync_are_a_conflict_until_they_are_settled() {
    let (project, fork) = parent_and_fork();
    set_line(&fork, "f", 1, "fork");
    set_line(&project, "f", 1, "parent");
    let before = project.tree();
    project.try_snapfork("sync w --markers").exits(1);
    assert_eq!(project.json("forks")[0]["conflicts"], serde_json::json!(["f"]));
    project.try_snapfork("merge w --drop").exits(1).says("still has conflict markers in f");
    assert_same(&project.tree(), &before);
    fork.write("f", "settled\n");
    project.snapfork("merge w");
    assert_eq!(project.read("f"), "settled\n");
}
