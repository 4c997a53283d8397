//! Every kind of repository that Git makes, and kinds that it does not.

use crate::{state::PRUNE, support::Project};

fn survives_the_worst(project: &Project) {
    project.survives(&format!("git reset -q --hard; git clean -qfdx; git commit -q --amend -m other; {PRUNE}"));
    project.survives("rm -rf .git");
    let before = project.state();
    project.sh("rm -rf \"$PWD\"");
    project.snapfork(&format!("recover {}", project.root.display()));
    project.assert_whole(&before);
}

fn clone(options: &str) -> Project {
    let origin = Project::busy();
    origin.sh(&format!("git config uploadpack.allowFilter true; git clone -q {options} ../clone"));
    let project = origin.at(origin.base.join("clone"));
    project.sh("echo mine >b; git commit -qam unpushed; echo dirty >a; echo KEY >.env");
    project
}

#[test]
fn sha256_and_reftable() {
    for options in ["--object-format=sha256", "--ref-format=reftable", "--object-format=sha256 --ref-format=reftable"] {
        Project::busy_with(options).inspect(survives_the_worst);
    }
}

#[test]
fn a_reftable_that_lost_its_tables() {
    let Some(project) = Project::busy_with("--ref-format=reftable") else { return };
    for damage in ["rm -r .git/reftable", "rm .git/reftable/*.ref", ": >.git/reftable/tables.list", "rm .git/config"] {
        project.survives(damage);
    }
}

#[test]
fn a_nested_repository_with_the_other_kind_of_ids() {
    let project = Project::busy();
    project.sh("git init -q --object-format=sha256 x; cd x; echo 1 >f; git add f; git commit -qm one; echo 2 >f");
    project.survives("rm -rf x");
}

#[test]
fn a_project_made_anew_with_the_other_kind_of_ids() {
    Project::busy().survives("rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm anew");
}

#[test]
fn shallow() {
    let project = clone("--depth 1 file://$PWD");
    survives_the_worst(&project);
    assert_eq!(project.git("rev-parse --is-shallow-repository"), "true");
    project.git("fetch -q --unshallow");
    project.survives("rm -rf .git");
    assert_eq!(project.git("rev-list --count HEAD"), "3");
}

#[test]
fn partial() {
    let project = clone("--filter=blob:none file://$PWD");
    survives_the_worst(&project);
    assert_eq!(project.git("show HEAD~2:a"), "v1");
}

#[test]
fn alternates_whose_lender_is_deleted() {
    let project = clone("--shared .");
    let before = project.state();
    project.agent_runs("rm -rf ../app");
    project.snapfork("undo").says("the lost objects");
    project.sh("rm .git/objects/info/alternates");
    project.assert_whole(&before);
    survives_the_worst(&project);
}

#[test]
fn sparse_checkout() {
    for options in ["--no-sparse-index", "--sparse-index"] {
        let project = Project::busy();
        project.git(&format!("sparse-checkout set {options} other"));
        survives_the_worst(&project);
        assert!(!project.exists("src"));
        assert_eq!(project.git("sparse-checkout list"), "other");
    }
}

#[test]
fn a_sparse_index_is_merged_with_later_staging() {
    let project = Project::busy();
    project.git("sparse-checkout set --sparse-index other");
    project.agent_runs("git rm -q --cached a");
    let step = project.newest();
    project.agent_runs("git add untracked");
    project.snapfork(&format!("undo {step}"));
    assert_eq!(project.git("status --porcelain"), "MM b\nA  untracked");
    assert_eq!(project.git("ls-tree -r --name-only $(git write-tree) src"), "src/deep/f");
}

#[test]
fn narrowing_a_checkout_is_undone() {
    let project = Project::busy();
    project.survives("git sparse-checkout set other");
    project.git("checkout -q -b elsewhere; git reset -q --hard");
    assert!(project.exists("src/deep/f"));
}

#[test]
fn split_and_version_4_indexes() {
    for setup in ["config core.splitIndex true; git update-index --split-index", "update-index --index-version 4"] {
        let project = Project::busy();
        project.git(&format!("{setup}; git add untracked; git rm -q --cached a"));
        survives_the_worst(&project);
    }
}

#[test]
fn an_encrypting_filter_and_its_key() {
    let project = Project::busy();
    project.sh("mkdir -p .git/git-crypt/keys; echo n-za-m >.git/git-crypt/keys/default
         for way in clean smudge; do git config filter.crypt.$way 'tr a-z $(cat .git/git-crypt/keys/default)'; done
         echo 'secret filter=crypt' >.gitattributes; echo plain >secret; git add .; git commit -qm secret
         echo newer >secret");
    survives_the_worst(&project);
    assert_eq!(project.git("show HEAD:secret"), "cynva");
    assert_eq!(project.git("cat-file --filters HEAD:secret"), "plain");
}

#[test]
fn autocrlf() {
    let project = Project::busy();
    project.sh(r"git config core.autocrlf true; rm a; git checkout -q a; printf 'x\r\ny\n' >mixed; git add mixed");
    survives_the_worst(&project);
    assert_eq!((project.read("a"), project.read("mixed")), ("v2\r\n".into(), "x\r\ny\n".into()));
}

#[test]
fn a_git_directory_kept_elsewhere() {
    let project = Project::busy();
    project.git("init -q --separate-git-dir ../store");
    survives_the_worst(&project);
    project.survives("rm -rf ../store");
}

#[test]
fn a_history_too_long_to_copy_object_by_object() {
    let project = Project::busy();
    project.sh(r"for n in $(seq 700); do
            printf 'commit refs/heads/long\ncommitter a <a@b> %s +0000\ndata 0\nM 644 inline f\ndata <<E\n%s\nE\n' $n $n
          done | git fast-import --quiet");
    project.survives(&format!("git branch -qD long; {PRUNE}"));
    project.survives("rm -rf .git");
}

#[test]
fn an_unknown_format_is_refused_before_any_write() {
    for unknown in ["core.repositoryFormatVersion 2", "extensions.future true", "extensions.objectFormat blake3"] {
        let project = Project::basic();
        project.sh(&format!("git config core.repositoryFormatVersion 1; git config -f .git/config {unknown}"));
        let everything = || project.sh("find .. -printf '%p %s %T@\n' | sort");
        let before = everything();
        project.try_snapfork("snap").exits(1).says("does not know").says("upgrade snapfork");
        assert_eq!(everything(), before);
    }
}

#[test]
fn a_format_that_turns_unknown_stops_an_undo() {
    let project = Project::basic();
    project.agent_runs("rm a");
    project.sh("git config core.repositoryFormatVersion 1; git config extensions.future true");
    project.try_snapfork("undo").exits(1).says("the extension future");
    assert!(!project.exists("a"));
}
