//! Submodules and nested repositories have Git directories of their own in a fork.

use crate::support::{Project, tree::assert_same};

/// `lib` has a commit that its remote lacks.
fn with_submodule() -> Project {
    let project = Project::basic();
    project.sh("git init -q ../lib; cd ../lib; echo 1 >f; echo 1 >g; git add .; git commit -qm one");
    project.sh("git submodule add -q ../lib lib; cd lib; echo 2 >f; git commit -qam unpushed; cd ..; git add lib; git commit -qm lib");
    project
}

#[test]
fn a_submodule_comes_with_its_unpushed_commits_and_uncommitted_work() {
    let project = with_submodule();
    project.sh("echo dirty >lib/g; git init -q nested; cd nested; echo 1 >f; git add f; git commit -qm nested");
    let (fork, before) = (project.fork("w"), project.at("lib").status());
    assert_same(&fork.tree(), &project.tree());
    assert_eq!((fork.status(), fork.at("lib").status()), (project.status(), before.clone()));
    assert_eq!(fork.git("submodule status"), project.git("submodule status"));
    fork.sh("cd lib; git commit -qam mine; git fsck; cd ../nested; git commit -qm mine --allow-empty");
    assert_eq!(project.at("lib").status(), before);
    assert_eq!(project.sh("git -C lib log --format=%s; git -C nested log --format=%s"), "unpushed\none\nnested");
}

#[test]
fn from_checks_out_the_submodule_commit_that_the_commit_names() {
    let project = with_submodule();
    project.sh("cd lib; echo 3 >f; git commit -qam newer; echo dirty >g");
    let fork = project.fork("w --from HEAD");
    assert_eq!((fork.read("lib/f"), fork.read("lib/g")), ("2\n".into(), "1\n".into()));
    assert_eq!(fork.git("status --porcelain"), "");
    fork.git("submodule update");
    assert_eq!(project.read("lib/f"), "3\n");
}

#[test]
fn a_fork_of_a_fork_has_its_own_submodule_too() {
    let first = with_submodule().fork("first");
    first.sh("cd lib; git commit -qm first --allow-empty");
    let second = first.fork("second");
    second.sh("cd lib; git commit -qm second --allow-empty");
    second.snapfork("drop first");
    assert_eq!(second.at("lib").git("log --format=%s"), "second\nfirst\nunpushed\none");
}

#[test]
fn merging_keeps_the_commits_made_in_a_submodule() {
    for options in ["", "--commit"] {
        let project = with_submodule();
        project.fork("w").sh("cd lib; echo 3 >f; git commit -qam mine; cd ..; git commit -qam bump");
        project.snapfork(&format!("merge w --drop {options}"));
        assert_eq!(project.read("lib/f"), "3\n");
        assert_eq!(project.git("-C lib show snapfork/w:f"), "3");
        assert_eq!(project.git("status --porcelain"), if options.is_empty() { " M lib" } else { "" });
        project.git("-C lib fsck");
    }
}

#[test]
fn a_submodule_that_the_fork_added_is_merged_with_its_repository() {
    let project = with_submodule();
    project.fork("w").sh("git submodule add -q \"$PWD/../../lib\" second; git commit -qm second");
    project.snapfork("merge w --commit --drop");
    assert_eq!(
        (project.git("-C second log --format=%s"), project.git("status --porcelain")),
        ("one".into(), "".into())
    );
}

#[test]
fn a_dropped_fork_comes_back_with_its_submodule_commits() {
    let project = with_submodule();
    project.fork("w").sh("cd lib; echo 3 >f; git commit -qam mine");
    let step = &project.json("drop w")[0]["id"];
    let fork = project.fork(&format!("w --at {step}"));
    assert_eq!(fork.git("-C lib log --format=%s"), "mine\nunpushed\none");
    assert!(fork.git("-C lib rev-parse --absolute-git-dir").contains("/modules/lib"));
    assert_eq!(project.git("-C lib log -1 --format=%s"), "unpushed");
}

#[test]
fn a_submodule_can_be_forked_by_itself() {
    let project = with_submodule();
    let fork = project.at("lib").fork("w");
    assert_eq!(fork.sh("git rev-parse --show-toplevel"), fork.root.to_str().unwrap());
    fork.sh("echo 3 >f; git commit -qam mine");
    assert_eq!((project.read("lib/f"), project.git("status --porcelain")), ("2\n".into(), "".into()));
}

#[test]
fn a_fork_on_another_file_system_goes_through_its_whole_life() {
    let project = with_submodule();
    let Some(other) = project.other_file_system() else { return };
    project.configure(&format!("[fork]\ndir = '{}'", other.path().display()));
    project.sh("echo dirty >lib/g; git init -q nested; git -C nested commit -qm nested --allow-empty");
    project.sh("mkdir node_modules; echo 1 >node_modules/m; echo staged >b; git add b");
    let fork = project.fork("w");
    assert!(fork.root.starts_with(other.path().canonicalize().unwrap()));
    assert_same(&fork.tree(), &project.tree());
    assert_eq!((fork.status(), fork.at("lib").status()), (project.status(), project.at("lib").status()));
    assert_eq!(project.fork("clean --from HEAD").git("status --porcelain"), "");

    fork.sh("echo 2 >a; snapfork snap");
    let (files, status) = (fork.tree(), fork.status());
    for damage in ["rm .git lib/.git a", "rm -rf nested/.git; echo junk >nested/.git", "rm -rf lib nested"] {
        fork.sh(&format!("{damage}; snapfork undo"));
        assert_same(&fork.tree(), &files);
        assert_eq!(
            (fork.status(), fork.git("-C nested log --format=%s")),
            (status.clone(), "nested".into()),
            "{damage}"
        );
    }
    let said = project.snapfork("drop w").stdout;
    assert_eq!(project.at(project.sh(said.split('`').nth(1).unwrap())).status(), status);
    project.snapfork("merge w --drop");
    assert_eq!(project.read("a"), "2\n");
    project.fsck();
}

#[test]
fn what_goes_to_the_trash_from_another_file_system_arrives_whole() {
    let project = Project::basic();
    let Some(other) = project.other_file_system() else { return };
    project.configure(&format!("[fork]\ndir = '{}'", other.path().display()));
    let fork = project.fork("w");
    fork.sh("git init -q nested; git -C nested commit -qm nested --allow-empty");
    fork.sh("echo mine >nested/.git/note; chmod 400 nested/.git/note; ln -s note nested/.git/link; snapfork snap");
    let before = fork.at("nested/.git").tree();
    fork.snapfork("undo");
    assert!(!fork.exists("nested/.git"));
    let trashed = project.at(project.vault().join("trash")).sh("echo \"$PWD\"/*/.git");
    assert_same(&project.at(trashed).tree(), &before);
}
