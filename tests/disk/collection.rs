//! Maintenance: what it frees, and that it never costs a step it promised to keep.

use std::{fs, process::Stdio, time::Duration};

use crate::support::{BINARY, Project, eventually, noise, tree};

fn packs(project: &Project) -> usize {
    fs::read_dir(project.vault().join("objects/pack"))
        .unwrap()
        .filter(|file| file.as_ref().unwrap().path().extension().is_some_and(|ext| ext == "idx"))
        .count()
}

fn is_maintaining(project: &Project) -> bool {
    fs::File::open(project.vault().join("maintenance.lock")).is_ok_and(|lock| lock.try_lock().is_err())
}

#[test]
fn small_packs_are_joined_by_themselves() {
    let project = Project::basic().with_env("SNAPFORK_MAINTENANCE", "1");
    for version in 1..=16 {
        project.write("a", version.to_string());
        project.snap();
    }
    eventually("they are joined", || packs(&project) < 4 && !is_maintaining(&project));
    (1..=16).for_each(|step| assert_eq!(project.snapfork(&format!("show {step}:a")).stdout, step.to_string()));
    project.fsck();
}

#[test]
fn old_steps_are_thinned_by_themselves() {
    let project = Project::basic();
    (2..5).for_each(|version| drop(project.agent_runs(&format!("echo {version} >a"))));
    let later = project.later(72).with_env("SNAPFORK_MAINTENANCE", "1");
    later.write("a", "5");
    later.snap();
    eventually("they are thinned", || later.kept() == [4, 5] && !is_maintaining(&project));
    assert_eq!(project.git("log -g --format=%s SNAPFORK_HEAD"), "5\n4");
}

#[test]
fn the_budget_is_kept_with_no_chore_even_in_the_middle_of_a_repack() {
    const BUDGET: u64 = 12 << 20;
    let project = Project::basic().with_env("SNAPFORK_MAINTENANCE", "1");
    project.configure(&format!("[retention]\nbudget = {BUDGET}"));
    // A Git that notes the vault's size when its new pack lies beside the old ones.
    let git = format!("$git \"$@\" && du -sB1 objects/pack | cut -f1 >>'{}/sizes'", project.base.display());
    let mut trees = std::collections::HashMap::new();
    for seed in 0..40 {
        project.write("data.db", noise(seed, 600_000));
        project.try_with_git(&git, "snapfork snap").exits(0);
        trees.insert(seed + 1, project.tree());
        eventually("there is room again", || project.held() <= BUDGET / 10 * 8 && !is_maintaining(&project));
    }
    let peak = project.read("../sizes").lines().map(|size| size.parse::<u64>().unwrap()).max().unwrap();
    assert!((BUDGET / 10 * 7..BUDGET).contains(&peak), "{peak}");
    let kept = project.kept();
    assert!((14..=16).contains(&kept.len()) && kept.ends_with(&[40]), "{kept:?}");
    kept.into_iter().for_each(|step| project.assert_restores(step, &trees[&step]));
    project.fsck();
}

#[test]
fn room_is_kept_for_the_packs_that_gits_own_gc_leaves_behind() {
    let project = Project::basic();
    project.configure("[retention]\nbudget = '5 MiB'");
    project.write("big", noise(99, 2_000_000));
    project.sh("git add big; git commit -qm big; git gc -q");
    for seed in 0..12 {
        project.write("data.db", noise(seed, 300_000));
        project.snap();
    }
    project.sh("snapfork gc; git commit -q --allow-empty -m more; git gc -q");
    assert!(project.json("status")["disk"]["history"].as_u64().unwrap() > 2_000_000);
    assert!(project.held() < 5 << 20, "{}", project.held());
}

#[test]
fn a_pack_that_is_all_needed_is_not_written_again() {
    let project = Project::basic();
    project.write("data.db", noise(1, 500_000));
    project.sh("snapfork snap; snapfork gc");
    let kept = || project.at(project.vault()).sh("ls -i objects/pack/kept-*.pack");
    let first = kept();
    project.sh("echo 2 >a; snapfork snap; snapfork gc");
    assert!(kept().lines().any(|pack| pack.trim() == first.trim()), "{}", kept());
}

#[test]
fn links_to_packs_that_the_project_replaced_are_dropped() {
    let project = Project::basic();
    project.write("big", noise(1, 1_000_000));
    for round in 0..4 {
        project.sh(&format!("echo {round} >a; git add -A; git commit -qm {round}; git gc -q --prune=now"));
        project.snap();
    }
    assert!(project.held() > 3_000_000);
    project.snapfork("gc");
    assert!(project.held() < 200_000, "{}", project.held());

    let before = project.tree();
    project.sh("rm -rf \"$PWD\"");
    project.snapfork(&format!("recover {}", project.root.display()));
    tree::assert_same(&project.tree(), &before);
    assert_eq!(project.git("rev-list --count HEAD"), "5");
    project.fsck();
}

#[test]
fn what_only_a_steps_git_state_names_is_kept() {
    let project = Project::basic();
    project.sh(
        "git checkout -qb topic; echo topic >a; git commit -qam topic; git tag -am note v1; git checkout -q main
        echo stashed >b; git stash -q; echo staged >a; git add a; echo unstaged >a
        git init -q --object-format=sha256 sub; cd sub; echo 1 >f; git add f; git commit -qm nested",
    );
    project.agent_runs("git branch -qD topic; git tag -d v1; git stash clear; git reset -q --hard; rm -rf sub; git reflog expire --expire=now --all; git gc -q --prune=now");
    project.snapfork("gc");
    project.snapfork("gc");
    project.snapfork("undo");
    assert_eq!(project.git("show v1:a stash:b :a"), "topic\nstashed\nstaged");
    assert_eq!(project.git("-C sub log --format=%s"), "nested");
    project.fsck();
}

#[test]
fn it_deletes_nothing_when_a_state_cannot_be_read() {
    let project = Project::basic();
    project.write("data.db", "only in the vault");
    project.snap();
    let pack_dir = project.vault().join("objects/pack");
    let first: Vec<_> = fs::read_dir(&pack_dir).unwrap().map(|file| file.unwrap().path()).collect();
    (2..5).for_each(|version| drop(project.agent_runs(&format!("echo {version} >a"))));
    first.iter().for_each(|file| fs::remove_file(file).unwrap());
    let before = tree::read(&pack_dir);
    project.later(100).try_snapfork("gc").exits(1).says("missing");
    tree::assert_same(&tree::read(&pack_dir), &before);
}

#[test]
fn it_deletes_nothing_when_git_writes_a_bad_pack() {
    let project = Project::basic();
    (2..5).for_each(|version| drop(project.agent_runs(&format!("echo {version} >a"))));
    // A Git that loses half of what it is asked to pack, and says nothing.
    project.try_with_git("sed -n 'p;n' | $git \"$@\"", "snapfork gc").exits(1).says("its old copy stays");
    (2..5).for_each(|step| assert_eq!(project.snapfork(&format!("show {step}:a")).stdout, format!("{step}\n")));
    project.fsck();
}

#[test]
fn leftovers_of_killed_commands_are_swept() {
    let project = Project::basic();
    project.snap();
    project.write("data.db", noise(1, 3_000_000));
    assert_ne!(project.try_sh("ulimit -f 64; snapfork snap").code, Some(0));
    let leftovers = || project.at(project.vault()).sh("find . -name 'tmp_*'");
    assert_ne!(leftovers(), "");
    project.snapfork("gc");
    assert_eq!(leftovers(), "");
    assert_eq!(project.snapfork("show 1:a").stdout, "v1\n");
    project.assert_restores(project.snap(), &project.tree());
}

#[test]
fn it_can_be_killed_at_any_moment() {
    let (project, mut rng) = (Project::basic(), fastrand::Rng::with_seed(7));
    let mut trees = std::collections::HashMap::new();
    for round in 0..25 {
        let now = project.later(round * 24);
        // A kill can leave a lock on the hidden ref, as with Git, until the next step is published.
        now.write("b", round.to_string());
        trees.insert(now.snap(), now.tree());
        now.write("data.db", noise(round, 50_000));
        now.sh(&format!(
            "echo {round} >a; git commit -qam {round}; {}",
            if round % 5 == 0 { "git gc -q --prune=now" } else { "" }
        ));
        now.session("s").after(&crate::support::agent::bash("make"));
        trees.insert(*now.kept().last().unwrap(), now.tree());
        let mut gc = now.command(BINARY).arg("gc").stdout(Stdio::null()).spawn().unwrap();
        std::thread::sleep(Duration::from_micros(rng.u64(..60_000)));
        gc.kill().and_then(|()| gc.wait()).unwrap();
        now.kept().into_iter().for_each(|step| now.assert_restores(step, &trees[&step]));
    }
    project.later(25 * 24).snapfork("gc");
    project.snapfork("doctor");
    project.fsck();
}

#[test]
fn it_can_be_killed_between_two_slices() {
    let project = Project::basic();
    project.configure("[retention]\nbudget = '8 MiB'");
    let step = |seed| {
        project.write("data.db", noise(seed, 600_000));
        (project.snap(), project.tree())
    };
    let steps: Vec<_> = (0..4).map(step).collect();
    let git = "$git \"$@\"; if [ -e once ]; then kill -9 $PPID; else touch once; fi";
    assert_ne!(project.try_with_git(git, "snapfork gc").code, Some(0));
    assert_eq!(project.at(project.vault()).sh("ls objects/pack/step-*.pack | wc -l").trim(), "3");
    steps.iter().for_each(|(step, tree)| project.assert_restores(*step, tree));
    project.snapfork("gc");
    steps.iter().for_each(|(step, tree)| project.assert_restores(*step, tree));
    assert!(project.held() < 2_600_000, "{}", project.held());
}

#[test]
fn steps_taken_while_it_runs_keep_what_they_lean_on() {
    let project = Project::basic();
    let contents = [noise(1, 1_500_000), noise(2, 1_500_000), noise(3, 1_500_000)];
    let mut trees = std::collections::HashMap::new();
    std::thread::scope(|scope| {
        let (done, ended) = std::sync::mpsc::channel::<()>();
        project.snap();
        let project = &project;
        scope.spawn(move || {
            while ended.try_recv() == Err(std::sync::mpsc::TryRecvError::Empty) {
                project.later(100 * 24).snapfork("gc");
            }
        });
        // Each comes round again just when the steps that held it have been thinned.
        for round in 0..20 {
            project.write("data.db", &contents[round % 3]);
            let step = project.snap();
            trees.insert(step, project.tree());
            project.assert_restores(step, &trees[&step]);
        }
        drop(done);
    });
    project.snapfork("doctor");
    project.fsck();
}

#[test]
fn the_hidden_ref_goes_before_gits_own_gc_would_leave_it_dangling() {
    let project = Project::basic();
    project.snap();
    project.later(20 * 24).snapfork("gc");
    assert!(project.exists(".git/SNAPFORK_HEAD"));
    project.later(26 * 24).snapfork("gc");
    assert!(!project.exists(".git/SNAPFORK_HEAD") && !project.exists(".git/logs/SNAPFORK_HEAD"));
    project.snap();
    assert_eq!(project.git("log -g --format=%s SNAPFORK_HEAD"), "1");
}

#[test]
fn the_loose_objects_that_publishing_leaves_are_packed_in_batches() {
    let project = Project::basic();
    for round in 0..20 {
        project.sh(&format!("for i in $(seq 90); do echo {round} $i >f$i; done"));
        project.snap();
    }
    // A Git that publishes a step while it packs, and would wait for ever if maintenance held the lock.
    let git = "(cd .. && [ -d .git ] && echo 2 >a && snapfork snap) </dev/null >&2; exec $git \"$@\"";
    project.try_with_git(git, "snapfork gc").exits(0);
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "2");
    let loose: u32 = project.git("count-objects").split(' ').next().unwrap().parse().unwrap();
    assert!(loose < 10, "{loose}");
    assert_eq!(project.git("show 'SNAPFORK_HEAD@{20}:f90'"), "0 90");
    project.fsck();
}

#[test]
fn history_that_only_the_vault_has_stays_though_the_project_has_commits_that_follow_it() {
    for damage in [
        "rm -rf .git/objects/pack",
        "git branch -D w; git reflog expire --expire=now --all; git repack -adq",
        "rm $(cat ../first-pack).*",
        // Git keeps that pack whole, and drops the commits that its own follow.
        "touch $(ls .git/objects/pack/*.pack | grep -vFf ../first-pack | sed s/pack$/keep/)
        git branch -D w; git reflog expire --expire=now --all; git gc -q --prune=now",
    ] {
        let project = Project::basic();
        project.sh("git checkout -qb w; for n in 1 2; do echo $n >w; git add w; git commit -qm w$n; done; git gc -q
            ls .git/objects/pack/*.pack | sed 's/.pack$//' >../first-pack
            echo 3 >w; git commit -qam w3; git repack -dq; echo 4 >w; git commit -qam w4; git checkout -q main
            git commit -q --allow-empty -m loose; snapfork snap; snapfork gc");
        project.agent_runs(damage);
        // The second finds that history in a pack of the vault's own.
        project.sh("snapfork gc; snapfork gc; snapfork undo");
        assert_eq!(project.git("log --format=%s w"), "w4\nw3\nw2\nw1\nbase", "after {damage}");
        assert_eq!(project.git("show w~3:w"), "1");
        project.fsck();
    }
}

#[test]
fn a_sound_copy_never_gives_way_to_a_spoiled_one_of_the_projects() {
    let project = Project::basic();
    project.sh("echo precious >u; snapfork snap; id=$(git hash-object u); rm u; snapfork snap
        object=.git/objects/${id:0:2}/${id:2}; head -c 8 $object >../cut; mv -f ../cut $object");
    project.sh("snapfork gc; snapfork gc");
    assert_eq!(project.snapfork("show 1:u").stdout, "precious\n");
}

#[test]
fn a_project_that_is_away_keeps_its_recent_steps() {
    let project = Project::basic();
    project.sh("for n in 1 2 3; do snapfork run -- sh -c \"echo $n >a\"; done");
    project.sh("cd ..; mv app away; snapfork -C app gc; mv away app");
    assert_eq!(project.snapfork("show 2:a").stdout, "1\n");
}
