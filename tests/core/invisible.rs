//! A snapshot changes nothing that Git shows or sends, and depends on nothing that Git is told.

use crate::{helpers::untouched, support::Project};

const WHAT_GIT_SHOWS: &str =
    "git --no-optional-locks status --porcelain=v2 --branch --ignored; git log --all --format='%H %d'
    git stash list; git for-each-ref; git reflog; cksum .git/index .git/config";

#[test]
fn git_shows_and_sends_the_same_after_snapshots() {
    let project = Project::basic();
    project.sh("echo s >a; git stash -q; echo staged >b; git add b; echo unpublished >u; echo k >.env; git tag t");
    let before = project.sh(WHAT_GIT_SHOWS);
    project.sh("for i in 1 2 3; do echo unpublished $i >u; snapfork snap --name S$i; done");
    assert_eq!(project.sh(WHAT_GIT_SHOWS), before);
    project
        .sh("git init -q --bare ../mirror/.git; git push -q --mirror ../mirror/.git; git clone -q file://$PWD ../clone
        git bundle create -q ../bundle --all; git clone -q ../bundle ../unbundled");
    assert!(project.repository_has("unpublished"));
    for copy in ["../mirror", "../clone", "../unbundled"] {
        assert!(!project.at(copy).repository_has("unpublished"), "{copy}");
    }
    project.fsck();
}

#[test]
fn it_needs_no_index_lock_identity_or_key_and_runs_no_hook_or_filter() {
    let project = Project::basic();
    project.sh(r#"printf '#!/bin/sh\ntouch "$HOME/ran"\n' >~/spy; chmod +x ~/spy; mkdir ~/hooks
        for hook in reference-transaction post-index-change pre-commit post-commit post-checkout; do cp ~/spy ~/hooks/$hook; done
        for key in filter.f.clean filter.f.smudge core.fsmonitor gpg.program diff.external; do git config $key ~/spy; done
        git config core.hooksPath ~/hooks; git config commit.gpgsign true; git config user.useConfigOnly true
        echo '* filter=f' >.gitattributes; rm ~/.gitconfig; echo theirs >.git/index.lock"#);
    project.sh("snapfork snap; echo v2 >a; snapfork snap; snapfork diff 1; snapfork status; snapfork restore 1");
    assert_eq!([project.read("a"), project.read(".git/index.lock")], ["v1\n", "theirs\n"]);
    assert!(!project.home().join("ran").exists());
}

#[test]
fn inherited_git_variables_are_ignored() {
    let project = Project::basic();
    project.sh("git init -q ../other; cd ../other; echo o >o; git add o; git commit -qm other");
    let other = project.base.join("other");
    let places = [
        ("GIT_DIR", ".git"),
        ("GIT_COMMON_DIR", ".git"),
        ("GIT_WORK_TREE", ""),
        ("GIT_INDEX_FILE", ".git/index"),
        ("GIT_OBJECT_DIRECTORY", ".git/objects"),
    ];
    let misled = places.iter().fold(project.clone(), |misled, (name, place)| misled.with_env(name, other.join(place)));
    untouched(&other, || {
        misled.snap();
        project.sh("git rm -q a");
        misled.agent_runs("echo v2 >b");
        misled.snapfork("restore 1 --git");
    });
    assert_eq!(project.git("status --porcelain"), "");
    assert_eq!(project.published(), ".gitignore a b");
}

/// Snapshots, damages and restores a repository that `setup` makes, if this Git can make it.
fn works_in(setup: &str) {
    let project = Project::folder();
    let files = "mkdir -p in out; echo 1 >in/f; echo 1 >out/f; git add .; git commit -qm base";
    if project.try_sh(&setup.replace("FILES", files)).code != Some(0) {
        return eprintln!("skipped: this Git cannot do `{setup}`");
    }
    project.sh("echo 2 >in/f; echo u >in/u");
    let before = project.git("status --porcelain");
    let commit = project.json("snap")["commit"].clone();
    assert_eq!(commit, project.git("rev-parse SNAPFORK_HEAD"), "{setup}");
    assert_eq!(project.published(), "in/f in/u out/f", "{setup}");
    project.sh("rm -r in; snapfork restore 1");
    assert_eq!(project.git("status --porcelain"), before, "{setup}");
    project.fsck();
}

#[test]
fn reftable_and_sha256_repositories_work() {
    works_in("git init -q --ref-format=reftable; FILES");
    works_in("git init -q --object-format=sha256; FILES");
}

#[test]
fn every_form_of_the_index_works() {
    works_in("git init -q; FILES; git update-index --split-index");
    works_in("git init -q; git config index.skipHash true; git config index.version 4; FILES");
    works_in("git init -q; FILES; git sparse-checkout set --sparse-index in");
    works_in("git init -q; FILES; git sparse-checkout set --no-sparse-index in");
}

#[test]
fn a_git_directory_elsewhere_and_borrowed_or_shallow_history_work() {
    works_in("git init -q --separate-git-dir ../store; FILES");
    works_in("git init -q ../origin; (cd ../origin; FILES); git clone -q --shared ../origin .");
    works_in(
        "git init -q ../origin; (cd ../origin; FILES; git commit -qm 2 --allow-empty); git clone -q --depth 1 file://$PWD/../origin .",
    );
}
