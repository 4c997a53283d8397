//! An error is clear and changes nothing.

use crate::{
    helpers::{obey_permissions, untouched},
    support::{
        Project,
        agent::{bash, denial, message},
        tree::assert_same,
    },
};

#[test]
fn a_bad_rev_or_path_touches_nothing() {
    let project = Project::basic();
    project.sh("snapfork snap; echo v2 >a");
    let revs = [
        "0",
        "9",
        "0123456789012345678901234567890123456789",
        "nope",
        "''",
        "1~1",
        "1~x",
        "@~99999999999999999999",
        "25:61",
        "green",
        "prompt",
    ];
    untouched(&project.root, || {
        for rev in revs {
            project.try_snapfork(&format!("restore {rev}")).exits(1).says("error: ").says("Nothing was changed.");
        }
        project.try_snapfork("restore 1 -- ../elsewhere").exits(1).says("outside the project");
        project.try_snapfork("restore 1 -- ''").exits(1).says("empty");
        project.try_snapfork("-C nowhere restore 1").exits(1).says("not a directory");
        project.try_snapfork("restore").exits(2);
    });
    project.try_snapfork("restore 1 -- a typo").exits(1).says("typo is not in step 1");
    assert_eq!(project.read("a"), "v2\n");
}

#[test]
fn a_path_in_place_of_a_rev_gets_the_right_command_as_a_hint() {
    let project = Project::basic();
    project.snap();
    project.try_snapfork("restore a").exits(1).says("`snapfork restore REV -- a`");
    project.try_snapfork("diff 1 a").exits(1).says("`snapfork diff 1 -- a`");
    project.try_snapfork("show a").exits(1).says("`snapfork show @:a`");
}

#[test]
fn the_hint_for_a_missing_file_works_from_a_subdirectory() {
    let project = Project::basic();
    project.sh("mkdir d; echo 1 >d/f; snapfork snap; rm d/f; snapfork snap");
    let error = project.at("d").try_snapfork("--json show 2:f").exits(1).json();
    assert_eq!(error["error"], "d/f is not in step 2");
    assert!(project.at("d").sh(error["hints"][0].as_str().unwrap().split('`').nth(1).unwrap()).contains("-1  d/f"));
}

#[test]
fn a_missing_or_damaged_object_stops_a_restore_before_any_file_changes() {
    for damage in ["rm -f $object", "rm -f $object; echo junk >$object", "rm -f $object; cp $other $object"] {
        let project = Project::basic();
        project.configure("publish = false");
        project
            .sh("echo only once >z; git add z; git commit -qm z; touch -t 200101010000 z; git status; snapfork snap");
        project.sh("echo v2 >a; echo v2 >z; echo new >c; snapfork snap");
        let [object, other] = ["z", "a"]
            .map(|name| project.git(&format!("rev-parse HEAD:{name}")))
            .map(|id| format!("objects/{}/{}", &id[..2], &id[2..]));
        for store in [project.vault(), project.path(".git")] {
            project.at(store).sh(&format!("object={object} other={other}; test -e $object; {damage}"));
        }
        let before = project.tree();
        project.try_snapfork("restore 1").exits(1).says("cannot write z").says("Nothing was changed.");
        assert_same(&project.tree(), &before);
        project.try_snapfork("restore 1 --to ../then").exits(1);
        assert!(!project.exists("../then"));
        project.snapfork("restore 1 -- a");
    }
}

#[test]
fn an_unwritable_vault_stops_a_restore_and_reaches_the_user_through_a_hook() {
    let project = Project::basic();
    if !obey_permissions(&project) {
        return;
    }
    project.sh("snapfork snap; echo unsaved >a; chmod -R a-w ~/.local/share/snapfork");
    untouched(&project.root, || {
        for args in ["snap", "restore 1", "undo", "run -- rm a"] {
            project.try_snapfork(args).exits(1).says("Permission denied").says(".local/share/snapfork");
        }
        project.try_snapfork("restore 1").says("Nothing was changed.");
        let reply = project.session("s").before(&bash("rm a"));
        assert!(message(&reply).contains("not protected") && denial(&reply).is_none(), "{reply}");
        assert_eq!(project.shown("1:a"), "v1\n");
    });
    project.sh("chmod -R u+w ~/.local/share/snapfork");
    assert_eq!(project.snap(), 2);
}

#[test]
fn an_unwritable_repository_costs_only_the_hidden_ref() {
    let project = Project::basic();
    if !obey_permissions(&project) {
        return;
    }
    project.sh("echo v2 >a; chmod -R a-w .git");
    assert!(project.snapfork("--json snap").says("not published").json()["commit"].is_null());
    project.sh("rm a; snapfork restore 1; chmod -R u+w .git");
    assert_eq!(project.read("a"), "v2\n");
}

#[test]
fn a_restore_that_runs_out_of_room_changes_nothing_and_leaves_nothing() {
    let project = Project::basic();
    project.write("z/large", "x".repeat(1 << 20));
    project.sh("snapfork snap; rm -r z; echo v2 >a; snapfork snap");
    let before = project.tree();
    project
        .try_sh("trap '' XFSZ; ulimit -f 500; snapfork restore 1")
        .exits(1)
        .says("cannot write z/large")
        .says("Nothing was changed.");
    assert_same(&project.tree(), &before);
}
