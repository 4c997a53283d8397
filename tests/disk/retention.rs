//! Which steps are kept.

use crate::support::{Project, noise};

/// Two prompts with two calls each, after the first snapshot: steps 1 to 5.
fn two_prompts() -> Project {
    let project = Project::basic();
    let session = project.session("s");
    for prompt in ["one", "two"] {
        session.prompt(prompt);
        session.runs(&format!("echo {prompt} >a"));
        session.runs(&format!("echo {prompt} >b"));
    }
    project
}

#[test]
fn every_step_is_kept_for_two_days_and_then_the_ones_at_prompts_for_thirty() {
    let project = two_prompts();
    assert_eq!(project.later(47).json("gc")["thinned"], serde_json::json!([]));
    project.later(49).snapfork("gc").says("Thinned 2 steps (2, 4)");
    assert_eq!(project.kept(), [1, 3, 5]);
    assert_eq!(project.snapfork("show prompt:b").stdout, "one\n");
    project.later(31 * 24).snapfork("gc");
    assert_eq!(project.kept(), [5]);
    project.fsck();
}

#[test]
fn numbers_and_names_survive_and_a_thinned_rev_is_an_error() {
    let project = two_prompts();
    project.snapfork("name early 2");
    let later = project.later(40 * 24);
    later.snapfork("gc");
    assert_eq!(later.kept(), [2, 5]);
    assert_eq!(later.snapfork("show early:a").stdout, "one\n");
    for command in ["restore 3", "restore 5~1", "undo 5"] {
        later.try_snapfork(command).exits(1).says("no longer kept");
    }
    assert_eq!(later.read("b"), "two\n");
    later.write("a", "new");
    assert_eq!(later.snap(), 6);

    later.snapfork("name --remove early");
    later.snapfork("gc");
    assert_eq!(later.kept(), [5, 6]);
}

#[test]
fn a_dry_run_says_what_would_go_and_takes_nothing() {
    let project = two_prompts();
    let before = crate::support::tree::read(&project.vault());
    assert_eq!(project.later(49).json("gc --dry-run")["thinned"], serde_json::json!([2, 4]));
    crate::support::tree::assert_same(&crate::support::tree::read(&project.vault()), &before);
}

#[test]
fn the_state_before_a_restore_or_a_mass_deletion_is_pinned_for_a_week() {
    let project = Project::basic();
    for script in ["echo 2 >a", "mkdir many; touch many/{1..20}", "rm -r many", "echo 5 >a", "echo 6 >a"] {
        project.agent_runs(script);
    }
    project.snapfork("restore 2");
    project.agent_runs("echo 8 >b");
    project.later(6 * 24).snapfork("gc");
    assert_eq!(project.kept(), [3, 6, 8]);
    project.later(8 * 24).snapfork("gc");
    assert_eq!(project.kept(), [8]);
}

#[test]
fn an_undone_step_that_is_kept_stays_undone() {
    let project = Project::basic();
    project.agent_runs("echo 2 >a");
    project.agent_runs("echo 3 >b");
    project.snapfork("name kept 3");
    project.snapfork("name base 2");
    project.snapfork("name first 1");
    project.snapfork("undo");
    project.snapfork("snap -m note");
    project.later(60 * 24).snapfork("gc");
    project.snapfork("undo").says("Undid step 2");
}

#[test]
fn a_live_fork_keeps_its_base_and_can_still_merge() {
    let project = Project::basic();
    project.agent_runs("echo 2 >a");
    let fork = project.fork("w");
    fork.agent_runs("echo forked >b");
    fork.agent_runs("echo more >>b");
    project.agent_runs("echo 3 >a");
    project.agent_runs("echo 4 >a");
    project.later(60 * 24).snapfork("gc");
    assert_eq!(project.kept(), [2, 7]);
    project.snapfork("merge w");
    assert_eq!((project.read("a"), project.read("b")), ("4\n".into(), "forked\nmore\n".into()));
}

#[test]
fn a_dropped_fork_comes_back_for_a_month_and_is_then_forgotten() {
    let project = Project::basic();
    project.fork("w").sh("echo work >b; git commit -qam work");
    let step = project.json("drop w")[0]["id"].clone();
    project.git("reflog expire --expire=now --all && git gc -q --prune=now");
    project.later(20 * 24).snapfork("gc");
    let back = project.fork(&format!("back --at {step}"));
    assert_eq!(back.git("log -1 --format=%s"), "work");
    project.snapfork("drop back");
    project.later(31 * 24).snapfork("gc");
    assert_eq!(std::fs::read_dir(project.vault().join("timelines")).unwrap().count(), 1);
    project.fsck();
}

#[test]
fn the_budget_takes_the_oldest_first_and_never_a_pin() {
    let project = Project::basic();
    project.configure("[retention]\nbudget = '2 MiB'");
    let mut trees = Vec::new();
    for seed in 0..10 {
        project.write("data.db", noise(seed, 360_000));
        project.snapfork(if seed == 1 { "snap --name pinned" } else { "snap" });
        trees.push(project.tree());
    }
    assert_eq!(project.json("gc")["over_budget"], false);
    assert_eq!(project.kept(), [2, 9, 10]);
    assert!(project.held() < 2 << 20);
    project.kept().into_iter().for_each(|step| project.assert_restores(step, &trees[step as usize - 1]));
}

#[test]
fn a_projects_own_file_cannot_shorten_retention() {
    let project = two_prompts();
    project.write(".snapfork.toml", "[retention]\nevery_step = '1s'\nprompts = '1s'\nbudget = 1");
    project.later(1).snapfork("gc");
    assert_eq!(project.kept(), [1, 2, 3, 4, 5]);
}

#[test]
fn losing_the_file_that_lengthened_retention_thins_nothing() {
    for loss in ["git clean -fdq", "echo 'publish = true' >.snapfork.toml", "rm -rf \"$PWD\""] {
        let project = two_prompts();
        project.agent_runs("printf '[retention]\\nevery_step = \"90d\"' >.snapfork.toml");
        project.sh(&format!("{loss}; [ ! -e .git ] || snapfork snap"));
        let outside = project.at(&project.base).later(60 * 24);
        assert_eq!(outside.json("-C app gc")["thinned"], serde_json::json!([]), "after {loss}");
        assert_eq!(outside.snapfork("-C app show 2:a").stdout, "one\n");
    }
}

#[test]
fn a_file_that_is_gone_counts_for_thirty_days_though_its_steps_are_thinned() {
    let project = Project::basic();
    project.agent_runs("printf '[retention]\\nevery_step = \"14d\"\\nbudget = 9000000000' >.snapfork.toml");
    project.agent_runs("rm .snapfork.toml");
    let on_day = |day: u64| project.later(day * 24);
    for day in [5, 6, 7, 8, 40, 41, 42] {
        if day == 40 {
            (0..2).for_each(|_| drop(on_day(15).snapfork("gc")));
            assert_eq!(project.kept(), [3, 4, 5, 6, 7]);
            on_day(15).snapfork("status").says("a .snapfork.toml that is gone");
            assert_eq!(on_day(15).json("status")["disk"]["budget"], 9_000_000_000u64);
        }
        on_day(day).agent_runs(&format!("echo {day} >a"));
    }
    on_day(44).snapfork("gc");
    assert_eq!(project.kept(), [7, 8, 9, 10]);
    on_day(46).snapfork("gc");
    assert_eq!(project.kept(), [10]);
    assert_eq!(on_day(46).json("status")["disk"]["budget"], 5u64 << 30);
}

#[test]
fn pins_that_crowd_the_budget_leave_room_for_undo_and_start_no_futile_collections() {
    let project = Project::basic();
    project.configure("[retention]\nbudget = '10 MiB'");
    project.write("data.db", noise(1, 8_600_000));
    project.snap();
    (0..4).for_each(|version| drop(project.agent_runs(&format!("echo {version} >a"))));
    assert_eq!(project.json("gc")["thinned"], serde_json::json!([]));
    project.snapfork("undo");
    assert_eq!(project.read("a"), "2\n");

    let due = || project.read(project.vault().join("due"));
    let (before, maintain) = (due(), format!("background maintain {}", project.root.display()));
    project.snapfork(&maintain);
    assert_eq!(due(), before);
    project.write("more.db", noise(2, 600_000));
    project.snap();
    project.snapfork(&maintain);
    assert_ne!(due(), before);
}

#[test]
fn a_file_that_asks_for_less_retention_is_obeyed() {
    let project = two_prompts();
    project.write(".snapfork.toml", "[retention]\nevery_step = '90d'");
    project.snap();
    project.write(".snapfork.toml", "[retention]");
    project.later(60 * 24).snapfork("gc");
    assert_eq!(project.kept(), [6]);
}

#[test]
fn maintenance_that_starts_in_a_fork_goes_by_the_parents_file_too() {
    let project = two_prompts();
    let fork = project.fork("w");
    project.write(".snapfork.toml", "[retention]\nevery_step = '90d'");
    fork.later(60 * 24).snapfork(&format!("background maintain {}", fork.root.display()));
    assert_eq!(project.kept(), [1, 2, 3, 4, 5]);
}

#[test]
fn steps_that_fit_once_they_are_packed_are_not_thinned_for_the_budget() {
    let (project, base) = (Project::basic(), noise(1, 100_000));
    project.configure("[retention]\nbudget = '2 MiB'");
    for version in 0..17 {
        project.write("data.db", [&base[..], &[version]].concat());
        project.snap();
    }
    assert!(project.held() > 1_700_000);
    assert_eq!(project.json("gc")["thinned"], serde_json::json!([]));
    assert!(project.held() < 500_000, "{}", project.held());
}

#[test]
fn a_vanished_project_is_thinned_to_its_pins_and_can_be_recovered_or_forgotten() {
    let project = two_prompts();
    project.snapfork("name early 2");
    let (before, other) = (project.tree(), project.at(project.base.join("other")));
    project.sh("git init -q ../other; rm -rf \"$PWD\"");
    other.snap();
    other.snapfork("status").says("purge --project");
    other.later(72).snapfork(&format!("background maintain {}", other.root.display()));
    assert_eq!(other.json("-C ../app log").as_array().unwrap().len(), 2);

    other.snapfork("recover ../app");
    crate::support::tree::assert_same(&project.tree(), &before);
    assert_eq!(project.git("log --format=%s"), "base");
    project.sh("rm -rf \"$PWD\"");
    other.snapfork("-C ../app purge --project");
    assert!(!other.snapfork("status").stderr.contains("purge --project"));
}
