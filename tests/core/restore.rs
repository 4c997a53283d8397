//! Restore takes back what was asked, keeps the rest, and says how to reverse it.

use std::time::{Duration, SystemTime};

use crate::{
    helpers::{column, obey_permissions, stamps},
    support::{Project, agent::context, noise, tree::assert_same},
};

#[test]
fn untracked_files_survive_and_a_removed_one_comes_back_with_undo() {
    let project = Project::basic();
    project.write("output/run.jsonl", "precious");
    project.snap();
    project.sh("echo later >output/new.jsonl; echo v2 >a");
    project.snapfork("restore 1").says("deleted  output/new.jsonl").says("modified a");
    assert_eq!([project.read("a"), project.read("output/run.jsonl")], ["v1\n", "precious"]);
    assert!(!project.exists("output/new.jsonl"));
    project.snapfork("undo");
    assert_eq!(project.read("output/new.jsonl"), "later\n");
}

#[test]
fn a_later_commit_stays_on_its_branch() {
    let project = Project::basic();
    project.sh("snapfork snap; echo v2 >a; git commit -qam later; snapfork restore 1");
    assert_eq!(project.git("log -1 --format=%s"), "later");
    assert_eq!(project.git("status --porcelain"), " M a");
    assert_eq!(project.read("a"), "v1\n");
}

#[test]
fn staged_work_stays_unless_the_index_is_asked_for() {
    let project = Project::basic();
    project.sh("snapfork snap; echo staged >a; git add a; echo unstaged >a; snapfork restore 1");
    assert_eq!(project.git("show :a"), "staged");
    project.snapfork("restore 1 --git");
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn it_names_the_changes_of_other_sessions_and_of_people() {
    let project = Project::basic();
    project.snap();
    project.session("one").runs("echo s1 >a");
    project.session("two").runs("echo s2 >b");
    project.sh("echo by hand >mine; snapfork snap; echo by hand >too");
    let one = project.with_env("CLAUDE_CODE_SESSION_ID", "one");
    for args in ["restore 1 --dry-run", "restore 1"] {
        let ran = one.snapfork(args).says("made by session two: b").says("made from outside: mine, too");
        assert!(!ran.stderr.contains("session one"), "{ran:?}");
    }
    assert_eq!(project.read("a"), "v1\n");
}

#[test]
fn from_a_subdirectory_the_whole_project_is_captured_and_paths_are_relative() {
    let project = Project::basic();
    project.sh("mkdir fe be; echo 1 >fe/x; echo 1 >be/y; snapfork snap; echo 2 >be/y");
    let fe = project.at("fe");
    fe.sh("snapfork snap --name B; echo 2 >x; snapfork restore B");
    assert_eq!([project.read("fe/x"), project.read("be/y")], ["1\n", "2\n"]);
    fe.sh("echo 3 >x; echo v3 >../a; snapfork restore 1 -- . ../be/y");
    assert_eq!([project.read("fe/x"), project.read("be/y"), project.read("a")], ["1\n", "1\n", "v3\n"]);
    assert_eq!(fe.shown("2:../be/y"), "2\n");
}

#[test]
fn files_the_step_lacks_go_and_matching_ones_are_not_touched() {
    let project = Project::basic();
    project.sh("git rm -q b; snapfork snap; git checkout -q HEAD -- b; echo new >c");
    let before = stamps(&project.path("a"));
    project.snapfork("restore 1");
    assert!(!project.exists("b") && !project.exists("c"));
    assert_eq!(stamps(&project.path("a")), before);
}

#[test]
fn a_rewritten_file_gets_the_current_time() {
    let project = Project::basic();
    project.sh("touch -t 200101010000 a; snapfork snap; rm a; snapfork restore 1");
    assert!(project.path("a").metadata().unwrap().modified().unwrap() > SystemTime::now() - Duration::from_secs(600));
}

#[test]
fn the_command_that_it_prints_brings_unsaved_work_back() {
    let project = Project::basic();
    project.sh("snapfork snap; echo unsaved >a");
    let elsewhere = project.at("..");
    let ran = elsewhere.snapfork("-C app restore 1").says("saved as step 2");
    elsewhere.sh(ran.stdout.split('`').nth(1).unwrap());
    assert_eq!(project.read("a"), "unsaved\n");
}

#[test]
fn the_agent_hears_once_what_changed_under_it_and_its_transcript_stays() {
    let project = Project::basic();
    let (session, transcript) = (project.session("s"), project.home().join("s.jsonl"));
    project.write(&transcript, "{}\n");
    session.runs("echo v2 >a");
    let before = stamps(&transcript);
    project.snapfork("restore 1");
    let reply = session.prompt("go on");
    assert!(context(&reply).contains("restore step 1") && context(&reply).ends_with(": a"), "{reply}");
    assert_eq!(context(&session.prompt("and more")), "");
    assert_eq!(stamps(&transcript), before);
}

#[test]
fn ignored_files_come_back_when_missing_and_are_otherwise_todays() {
    let project = Project::basic();
    project.sh("echo old >.env; echo old >x.db; echo old >y.db; snapfork snap");
    project.sh("echo new >.env; rm x.db; echo new >y.db; echo new >z.db");
    let all = || project.sh("cat .env x.db y.db z.db").replace('\n', " ");
    project
        .snapfork("restore 1 -- .")
        .says(".env, y.db: ignored")
        .says("z.db: ignored and made since")
        .says("--ignored");
    assert_eq!(all(), "new old new new");
    project.snapfork("restore 1 -- .env");
    assert_eq!(all(), "old old new new");
    project.snapfork("restore 1 --ignored");
    assert_eq!(all(), "old old old new");
    assert!(!project.snapfork("restore 1").stderr.contains("--ignored"));
}

#[test]
fn todays_env_stays_though_the_ignore_file_was_deleted() {
    let project = Project::basic();
    project.sh("echo old >.env; snapfork snap; echo new >.env; rm .gitignore; snapfork restore 1");
    assert_eq!(project.read(".env"), "new\n");
    assert_eq!(project.git("status --porcelain"), "");
}

#[test]
fn names_case_and_links_come_back_and_nothing_is_written_through_a_link() {
    let project = Project::basic();
    project.sh(
        "echo 1 >公共.txt; echo 1 >Readme; mkdir d ../there; echo 1 >d/f; echo keep >../outside; echo keep >../there/f",
    );
    project.snap();
    let then = project.tree();
    for paths in ["", "-- 公共.txt Readme README a d/f"] {
        project.sh("echo 2 >公共.txt; mv Readme README; rm -r a d; ln -s ../outside a; ln -s ../there d");
        project.snapfork(&format!("restore 1 {paths}"));
        assert_same(&project.tree(), &then);
        assert_eq!(project.sh("cat ../outside ../there/f"), "keep\nkeep");
    }
}

#[test]
fn a_hard_link_to_a_file_outside_is_replaced_and_not_written_through() {
    let project = Project::basic();
    project
        .sh("snapfork snap; echo keep >../outside; ln -f ../outside a; ln -f ../outside b; ln a c; snapfork restore 1");
    assert_eq!(project.sh("cat a b ../outside"), "v1\nv1\nkeep");
    assert!(!project.exists("c"));
}

#[test]
fn raw_bytes_and_modes_come_back_whatever_git_would_convert() {
    let project = Project::basic();
    project.sh("git config core.autocrlf true; git config filter.up.clean 'tr a-z A-Z'
        printf '* text=auto\\nlower filter=up\\nid ident\\n' >.gitattributes
        printf 'x\\r\\ny\\n' >mixed; echo abc >lower; echo '$Id: x $' >id; echo k >key; chmod 600 key
        mkdir -m 700 empty; mkdir -m 1777 sticky; touch -t 200101010000 mixed lower id; git add -A; git commit -qm more");
    project.write("large", noise(1, 3 << 20));
    project.snap();
    let then = project.tree();
    project.sh("rm -r mixed lower id key empty sticky large; umask 077; snapfork restore 1");
    assert_same(&project.tree(), &then);
}

#[test]
fn a_nested_repository_has_its_files_restored_and_its_git_directory_left_alone() {
    let project = Project::basic();
    project.sh("git init -q sub; cd sub; echo 1 >f; git add f; git commit -qm s; echo 2 >f; cd ..");
    let git_dir = || project.sh("cd sub/.git; find . -type f | sort | xargs cksum");
    let before = git_dir();
    project.sh("snapfork snap; echo 3 >sub/f; git init -q later; echo x >later/x");
    project.snapfork("restore 1").says("later: a repository that did not exist then");
    assert_eq!([project.read("sub/f"), project.read("later/x")], ["2\n", "x\n"]);
    assert_eq!(git_dir(), before);
}

#[test]
fn a_file_too_large_to_save_is_never_overwritten_or_deleted() {
    let project = Project::basic();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    project.sh("echo small >grown; snapfork snap; echo v2 >a");
    project.write("grown", noise(1, 2000));
    project.write("new/model.bin", noise(2, 2000));
    project
        .try_snapfork("restore 1")
        .exits(1)
        .says("only in part")
        .says("grown: left as it is")
        .says("new/model.bin: not protected");
    assert_eq!(project.sh("cat grown new/model.bin | wc -c").trim(), "4000");
    assert_eq!(project.read("a"), "v1\n");
}

#[test]
fn a_file_that_was_left_out_then_is_reported_and_not_taken_as_absent() {
    let project = Project::basic();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    ["cut", "gone"].iter().for_each(|name| project.write(name, noise(1, 2000)));
    project.sh("snapfork snap; echo rest >cut; rm gone");
    let done = project.try_snapfork("--json restore 1").exits(1).json();
    assert_eq!(column(&done["kept"], "path"), ["cut", "gone"]);
    assert_eq!(project.read("cut"), "rest\n");
}

#[test]
fn a_directory_that_holds_what_must_stay_is_not_replaced_by_a_file() {
    let project = Project::basic();
    project.sh("snapfork snap; rm a; mkdir a; echo secret >a/.env; echo x >a/x");
    project.try_snapfork("restore 1").exits(1).says("a: not written");
    assert_eq!(project.read("a/.env"), "secret\n");
}

#[test]
fn a_directory_that_held_only_dependencies_comes_back_empty_and_it_says_so() {
    let project = Project::basic();
    project.sh("mkdir -p web/node_modules; snapfork snap; rm -r web");
    project.snapfork("restore 1").says("1 folder").says("web/node_modules: not brought back").says("reverses this");
    assert!(project.exists("web"));
}

#[test]
fn an_unreadable_file_or_directory_is_reported_and_left() {
    let project = Project::basic();
    if !obey_permissions(&project) {
        return;
    }
    project.sh("mkdir d; echo 1 >d/f; snapfork snap; echo v2 >a; echo 2 >d/f; chmod 0 a d");
    assert_eq!(project.skipped(), ["a", "d"]);
    project.try_snapfork("restore 1").exits(1).says("unreadable");
    assert_eq!(project.sh("chmod 700 a d; cat a d/f"), "v2\n2");
    assert_eq!(project.skipped(), [""; 0]);
}

#[test]
fn to_writes_a_copy_and_refuses_a_directory_that_has_files() {
    let project = Project::basic();
    project.sh("echo k >.env; mkdir d; echo 1 >d/f; snapfork snap");
    let then = project.tree();
    project.sh("echo v2 >a; snapfork restore 1 --to ../then; snapfork restore 1 --to ../part -- d/f");
    assert_same(&project.at("../then").tree(), &then);
    assert_eq!(project.sh("cd ../part; find . -type f"), "./d/f");
    project.try_snapfork("restore 1 --to ../then").exits(1).says("is not an empty directory");
    assert_eq!((project.read("a").as_str(), project.log().len()), ("v2\n", 1));
}
