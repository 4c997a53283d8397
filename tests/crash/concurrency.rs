//! Many snapshots at once, and files that change while they are read.

use std::{collections::BTreeSet, io::Write, os::unix::fs::FileExt, thread};

use crate::support::Project;

/// Runs `work` while `noise` is called over and over.
fn beside<T: Send>(mut noise: impl FnMut(), work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| {
        let work = scope.spawn(work);
        while !work.is_finished() {
            noise();
        }
        work.join().unwrap()
    })
}

fn sixty_four_snapshots(project: &Project) {
    let take = |n: usize| {
        project.write(format!("f{n}"), format!("text {n}"));
        let step = project.json(&format!("snap -m writer{n}"))["id"].as_u64().unwrap();
        assert_eq!(project.snapfork(&format!("show {step}:f{n}")).stdout, format!("text {n}"));
        step
    };
    let steps: BTreeSet<_> = thread::scope(|scope| {
        let threads: Vec<_> = (0..64).map(|n| scope.spawn(move || take(n))).collect();
        threads.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    assert_eq!((steps.len(), project.log().len()), (64, 64));
}

#[test]
fn first_snapshots_that_race_share_one_timeline() {
    let project = Project::basic();
    sixty_four_snapshots(&project);
    project.fsck();
}

#[test]
fn beside_a_running_gc() {
    let project = Project::basic();
    // Git's own locks make it give up now and then, which harms nobody.
    beside(|| drop(project.try_sh("git gc -q --prune=now")), || sixty_four_snapshots(&project));
    project.git("gc -q");
    project.fsck();
    project.survives("rm -rf .git f*");
}

#[test]
#[cfg(target_os = "linux")]
fn what_a_fork_has_staged_outlives_a_gc_while_it_is_made() {
    use crate::tracer::{Call, follow};

    for options in ["", "--at 1"] {
        let project = Project::basic();
        project.sh("echo staged >b; git add b; git write-tree; echo other >b; snapfork snap; echo more >b");
        let mut has_pruned = false;
        let prune = |call: &Call| {
            if matches!(call, Call::Rename(_, to) if to.ends_with("app.forks/w")) {
                project.git("reset -q; git gc -q --prune=now");
                project.try_sh("git cat-file -e $(echo staged | git hash-object --stdin)").exits(1);
                has_pruned = true;
            }
            true
        };
        let Some(_) = follow(&project, &format!("fork w {options}"), prune) else { return };
        assert!(has_pruned);
        assert_eq!(project.at("../app.forks/w").git("commit -qm staged; git show HEAD:b"), "staged");
        project.fsck();
    }
}

#[test]
fn a_file_that_keeps_changing_is_saved_whole_or_reported() {
    const SIZE: usize = 1 << 20;
    let project = Project::basic();
    project.write("busy", vec![0; SIZE]);
    let file = std::fs::OpenOptions::new().write(true).open(project.path("busy")).unwrap();
    let mut version = 0u8;
    // Back to front, so that a reader which overlaps a pass sees what was never on disk.
    let rewrite = || {
        version = version.wrapping_add(1);
        for block in (0..16).rev() {
            file.write_all_at(&vec![version; SIZE / 16], (block * SIZE / 16) as u64).unwrap();
        }
    };
    beside(rewrite, || {
        for round in 0..4 {
            project.write("a", format!("{round}"));
            let snap = project.try_snapfork("snap --json").json();
            assert_eq!(project.snapfork("show @:a").stdout, format!("{round}"));
            if !snap["skipped"].as_array().unwrap().iter().any(|skipped| skipped["path"] == "busy") {
                // One byte of each block, since the file really holds half a block while that is being written.
                let mut saved: Vec<_> = project.snapfork("show @:busy").bytes.into_iter().step_by(SIZE / 16).collect();
                saved.dedup();
                assert!(saved.len() == 1 || saved.len() == 2 && saved[1] == saved[0].wrapping_add(1), "{saved:?}");
            }
        }
    });
    project.snap();
    assert!(project.snapfork("show @:busy").bytes == std::fs::read(project.path("busy")).unwrap());
}

#[test]
fn a_file_that_is_being_appended_to_is_saved_or_left_alone_by_a_restore() {
    let project = Project::basic();
    let step = project.snap();
    let mut file = std::fs::OpenOptions::new().append(true).open(project.path("a")).unwrap();
    file.write_all(b"first\n").unwrap();
    let append = || file.write_all(b"more\n").unwrap();
    let restore = beside(append, || project.try_snapfork(&format!("restore {step}")));
    if restore.code == Some(0) {
        project.snapfork("undo");
    } else {
        restore.exits(1).says("chang");
    }
    assert!(project.read("a").starts_with("v1\nfirst\n"));
}
