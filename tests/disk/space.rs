//! Large files, and what gives way when there is too little room.

use crate::support::{Project, agent::message, noise};

#[test]
fn a_small_change_to_a_large_file_costs_little() {
    let (project, mut bytes) = (Project::basic(), noise(1, 8_000_000));
    project.write("data.db", &bytes);
    let (first, tree, before) = (project.snap(), project.tree(), project.held());
    // An insertion moves everything after it, which fixed-size blocks would all store again.
    for at in [100, 4_000_000, 7_999_000] {
        bytes.insert(at, 7);
        project.write("data.db", &bytes);
        project.snap();
    }
    assert!(project.held() - before < 1_000_000, "{}", project.held() - before);
    project.snapfork("gc");
    project.assert_restores(first, &tree);
    project.assert_restores(first + 3, &project.tree());
    project.fsck();
}

#[test]
fn a_huge_untracked_file_is_named_and_left_alone() {
    let project = Project::basic();
    let model = std::fs::File::create(project.path("model.bin")).unwrap();
    model.set_len(12 << 30).unwrap();
    project.snapfork("snap").says("not protected: model.bin");
    project.sh("echo x >>model.bin; echo v2 >a");
    project.snap();
    project.snapfork("restore 1");
    assert_eq!((model.metadata().unwrap().len(), project.read("a")), ((12 << 30) + 2, "v1\n".into()));
    assert!(project.held() < 1_000_000);
}

#[test]
fn below_the_floor_of_free_space_source_files_are_still_saved() {
    let project = Project::basic();
    project.configure("[retention]\nmin_free = '1000 TiB'");
    project.write("../big", noise(1, 3_000_000));
    let reply = project.agent_runs("cp ../big data.db; echo v2 >a; echo KEY=1 >.env");
    assert!(message(&reply).contains("data.db (large, and disk space is short)"), "{reply}");
    assert_eq!(project.snapfork("show @:a").stdout + &project.snapfork("show @:.env").stdout, "v2\nKEY=1\n");
    assert_eq!(message(&project.agent_runs("echo v3 >a")), "", "a session is told once");

    project.configure("");
    project.assert_restores(project.snap(), &project.tree());
}

#[test]
fn pins_over_the_budget_stop_large_private_files_first() {
    let project = Project::basic();
    project.configure("[retention]\nbudget = '1 MiB'");
    project.write("old.db", noise(1, 3_000_000));
    project.snapfork("snap --name keep");
    project.sh("rm old.db");
    project.snap();
    project.snapfork("gc").says("exceed the budget");
    project.write("../big", noise(2, 3_000_000));
    assert!(message(&project.agent_runs("cp ../big new.db; echo v2 >a")).contains("exceed the disk budget"));
    project.snapfork("status").says("Not protected: new.db");
    assert_eq!(project.snapfork("show @:a").stdout, "v2\n");
    assert_eq!(project.snapfork("show keep:old.db").bytes, noise(1, 3_000_000));

    project.snapfork("name --remove keep");
    assert_eq!(project.json("gc")["over_budget"], false);
    assert_eq!(project.json("snap")["skipped"], serde_json::json!([]));
}

#[test]
fn status_counts_only_what_the_vault_alone_holds() {
    let project = Project::basic();
    project.write("big", noise(1, 3_000_000));
    project.sh("git add big; git commit -qm big; git gc -q");
    project.snap();
    assert!(project.held() < 200_000);
    project.sh("rm -rf .git");
    assert!(project.json("status")["disk"]["history"].as_u64().unwrap() > 3_000_000);
    project.snapfork("status").says("Git history 2.9 MiB");
}
