//! Each operation is killed before its first write, then before its second, and so on to its end.

use crate::{
    state::PRUNE,
    support::{Project, eventually, tree},
    tracer::{Call, follow, trace},
};

/// `prepare` gives the project to run `args` in. `check` follows each kill, with no clean-up between.
fn at_every_write(args: &str, mut prepare: impl FnMut(usize) -> Project, check: impl Fn(&Project, usize)) {
    for point in 0.. {
        assert!(point < 300, "it writes more each time");
        let project = prepare(point);
        let Some(trace) = trace(&project, args, point) else { return };
        if !trace.was_killed {
            assert!(point > 10, "only {point} writes were seen");
            check(&project, point);
            project.fsck();
            return println!("`{args}` was stopped at {point} points");
        }
        println!("point {point}: killed before {:?}", trace.calls.last().unwrap());
        check(&project, point);
    }
}

fn assert_no_litter(project: &Project) {
    assert_eq!(project.sh("find . -name '*.lock' -o -name '.snapfork-tmp-*'"), "");
}

#[test]
fn the_first_snapshot() {
    let prepare = |_| {
        let project = Project::unborn();
        project.sh("echo staged >a; git add a; echo KEY >.env");
        project
    };
    at_every_write("snap", prepare, |project, _| {
        let step = project.snap();
        project.fsck();
        project.sh("rm -rf .git a .env");
        project.snapfork(&format!("restore {step} --git"));
        assert_eq!(project.git("show :a; cat .env"), "staged\nKEY");
    });
}

#[test]
fn a_later_snapshot() {
    let project = Project::basic();
    project.snap();
    let prepare = |point| {
        project.sh(&format!("echo {point} >a; git commit -qam more; echo dirty {point} >b"));
        project.clone()
    };
    at_every_write("snap", prepare, |project, point| {
        let step = project.snap();
        assert_eq!(project.snapfork(&format!("show {step}:b")).stdout, format!("dirty {point}\n"));
        assert_eq!(project.git("show SNAPFORK_HEAD:b"), format!("dirty {point}"));
        assert_eq!(project.log().len(), point + 2);
        assert_no_litter(project);
    });
}

const REWRITE: &str = "rm -r src link; echo file >src; echo new >a; mkdir made; echo new >made/f";

#[test]
fn a_restore_can_be_finished() {
    let project = Project::busy();
    let (before, step) = (project.tree(), project.snap());
    let (restore, prepare) = (format!("restore {step}"), |_| {
        project.sh(REWRITE);
        project.clone()
    });
    at_every_write(&restore, prepare, |project, _| {
        project.snapfork(&restore);
        tree::assert_same(&project.tree(), &before);
        assert_no_litter(project);
    });
}

#[test]
fn a_restore_loses_nothing_that_it_was_replacing() {
    let project = Project::busy();
    let step = project.snap();
    project.sh(REWRITE);
    let prepare = |point| {
        project.write("a", format!("in no snapshot {point}"));
        project.clone()
    };
    let mut expected = project.tree();
    expected.remove(std::path::Path::new("a"));
    at_every_write(&format!("restore {step}"), prepare, |project, point| {
        project.snap();
        if project.log()[0]["kind"] == "restore" {
            project.snapfork("undo");
        }
        assert_eq!(project.read("a"), format!("in no snapshot {point}"));
        let mut found = project.tree();
        found.remove(std::path::Path::new("a"));
        tree::assert_same(&found, &expected);
    });
}

fn undo_after(setup: &str, damage: &str) {
    let project = Project::basic();
    project.sh(setup);
    let before = project.state();
    let prepare = |_| {
        project.agent_runs(damage);
        project.clone()
    };
    at_every_write("undo", prepare, |project, _| {
        // Killed after its step was recorded, it is done, and a bare `undo` would go on to the step before.
        let newest = &project.log()[0];
        project.snapfork(if newest["kind"] == "undo" { "snap" } else { "undo" });
        project.assert_state(&before);
        assert_no_litter(project);
    });
}

#[test]
fn an_undo_of_files_refs_a_stash_and_the_index() {
    undo_after(
        "git branch side; echo s >a; git stash -q; echo v2 >a; git commit -qam two; echo staged >b; git add b",
        &format!("git reset -q --hard HEAD~; git branch -qD side; git stash clear; git checkout -qb new; {PRUNE}"),
    );
}

#[test]
fn an_undo_of_an_aborted_merge() {
    undo_after(
        "git checkout -qb side; echo s >a; git commit -qam s; git checkout -q main; echo m >a; git commit -qam m; ! git merge side",
        "git merge --abort",
    );
}

#[test]
fn an_undo_of_a_repository_made_anew() {
    undo_after(
        "rm -rf .git/hooks; echo s >a; git stash -q; echo staged >b; git add b",
        "rm -rf .git a; git init -q --template=",
    );
}

#[test]
fn an_undo_that_reconnects_a_submodule_and_is_not_repeated() {
    let project = Project::basic();
    project.sh("git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib");
    project.agent_runs("rm lib/.git");
    let goes_on = |call: &Call| !matches!(call, Call::Rename(_, to) if to.ends_with("lib/.git"));
    let Some(trace) = follow(&project, "undo", goes_on) else { return };
    assert!(trace.was_killed);
    project.snap();
    assert_no_litter(&project);
}

#[test]
fn a_recovery() {
    let project = Project::basic();
    project.sh("rm -rf .git/hooks; echo staged >b; git add b; echo KEY >.env; snapfork snap");
    let before = project.state();
    let recover = format!("recover {}", project.root.display());
    let prepare = |_| {
        project.sh("rm -rf \"$PWD\"");
        project.clone()
    };
    at_every_write(&recover, prepare, |project, _| {
        let again = project.try_snapfork(&recover);
        assert!(again.code == Some(0) || again.stderr.contains("still there"), "{again:?}");
        project.assert_state(&before);
        project.snap();
        assert_no_litter(project);
    });
}

#[test]
fn a_fork() {
    let project = Project::basic();
    project.sh("echo staged >b; git add b; echo KEY >.env");
    let before = project.state();
    at_every_write(
        "fork one",
        |_| project.clone(),
        |project, _| {
            let fork = match project.json("forks")[0]["path"].as_str() {
                Some(path) => project.at(path),
                None => project.fork("one"),
            };
            assert_eq!(fork.git("status --porcelain --branch; cat .env"), "## snapfork/one\nM  b\nKEY");
            project.snapfork("drop one");
            assert_eq!(project.git("worktree list").lines().count(), 1);
            eventually("nothing is left of the fork", || project.sh("ls -A ../app.forks || true").is_empty());
            assert_no_litter(project);
            assert_eq!(project.sh("find .git -name 'snapfork-draft-*' ! -name '*main-*'"), "");
        },
    );
    project.assert_state(&before);
}
