//! The damage table. Each row is `name: set-up => damage`, on top of [`Project::busy`].
//!
//! A row runs twice. First as written, with an undo, a redo and another undo. Then in a repository
//! with SHA-256 ids or a reftable, and where Git still works, with its reflogs expired and its
//! garbage collected in the same step.

use crate::{state::PRUNE, support::Project};

#[derive(Clone, Copy, PartialEq)]
enum Leaves {
    /// Git still works, and a redo repeats the damage exactly.
    GitWorking,
    /// A redo does not break a repository again.
    GitBroken,
    /// Likewise, and the row names files that only the default format has.
    RefFilesBroken,
}

/// Shell functions for the rows.
const WORDS: &str = r"
clean() { git add -A; git commit -qm wip; }
diverge() { clean; git checkout -q side; for n in 1 2; do echo side$n >a; echo side$n >b; git commit -qam side$n; done; git checkout -q main; }
half_resolve() { echo resolved >a; git add a; echo 'half done' >>b; }
repo() { git init -q $1; (cd $1; echo 1 >f; echo '*.key' >.gitignore; git add .; git commit -qm first); }
work_in() { (cd $1; echo 2 >f; git commit -qam unpushed; git branch topic; echo s >f; git stash -q; echo dirty >f; echo u >u; echo k >a.key); }
nested() { repo $1; work_in $1; }
submodule() { repo ../lib; git submodule -q add ../lib $1; git commit -qm sub; work_in $1; }
";

fn undo_redo_undo(setup: &str, damage: &str, leaves: Leaves) {
    let project = Project::busy();
    project.sh(&format!("{WORDS}{setup}"));
    let before = project.state();
    project.agent_runs(&format!("{WORDS}{damage}"));
    let damaged = (leaves == Leaves::GitWorking).then(|| project.state());
    project.snapfork("undo");
    project.assert_whole(&before);
    project.snapfork("redo");
    damaged.inspect(|damaged| project.assert_state(damaged));
    project.snapfork("undo");
    project.assert_state(&before);
    project.fsck();
}

fn undo_the_hard_way(name: &str, setup: &str, damage: &str, leaves: Leaves) {
    let is_reftable = name.len().is_multiple_of(2) && leaves != Leaves::RefFilesBroken;
    let reftable = is_reftable.then(|| Project::busy_with("--ref-format=reftable")).flatten();
    let project = reftable.or_else(|| Project::busy_with("--object-format=sha256")).unwrap();
    // A submodule has the same kind of ids as the repository around it.
    let project = project.with_env("GIT_DEFAULT_HASH", project.git("rev-parse --show-object-format"));
    project.sh(&format!("{WORDS}{setup}"));
    project.survives(&format!("{WORDS}({damage})\n{}", if leaves == Leaves::GitWorking { PRUNE } else { "" }));
}

macro_rules! table {
    ($leaves:ident; $($name:ident: $setup:literal => $damage:literal,)*) => {$(
        mod $name {
            use super::*;

            #[test]
            fn undo_and_redo() {
                undo_redo_undo($setup, $damage, Leaves::$leaves);
            }

            #[test]
            fn other_format() {
                undo_the_hard_way(stringify!($name), $setup, $damage, Leaves::$leaves);
            }
        }
    )*};
}

// Files.
table! { GitWorking;
    rm_everything_visible: "" => "rm -rf ./*",
    rm_ignored: "" => "rm -r .env data",
    overwrite_secret: "" => "echo KEY= >.env; chmod 644 .env",
    sed_everywhere: "" => "sed -i s/1/9/ a b src/deep/f .env",
    chmod_everything: "" => "chmod -R 777 src data run.sh .env empty",
    swap_kinds: "" => "rm -r a src link; mkdir a link; echo x >a/x; ln -s data src",
    odd_names: r"touch -- -rf 'a b' $'new\nline' $'\xff\xfe' '*'; git add -- -rf $'\xff\xfe'" => "git reset -q --hard; git clean -qfd",
    rm_gitignore_then_clean: "" => "rm .gitignore; git clean -qfd",
    rename_directory: "" => "git mv src lib; mv data lib/",
}

// The index and the files together.
table! { GitWorking;
    reset_hard: "" => "git reset -q --hard",
    reset_hard_back: "" => "git reset -q --hard HEAD~",
    reset_mixed: "" => "git reset -q",
    reset_soft: "" => "git reset -q --soft HEAD~",
    checkout_dot: "" => "git checkout -q .",
    clean_fdx: "" => "git clean -qfdx",
    reset_and_clean: "" => "git reset -q --hard && git clean -qfdx",
    restore_from_old_commit: "" => "git restore -s side -SW .",
    add_over_staged_work: "" => "git add -A",
    add_secret: "" => "git add -f .env; git commit -qm oops",
    rm_cached: "" => "git rm -rqf --cached .",
    git_rm_everything: "" => "git rm -rqf .",
    intent_to_add: "git add -N untracked" => "git reset -q --hard",
    index_flags: "git update-index --assume-unchanged a; git update-index --skip-worktree run.sh" => "git read-tree --empty",
    staged_mode: "git update-index --chmod=+x a" => "git reset -q",
}

// Refs and history.
table! { GitWorking;
    commit: "" => "git commit -qam more",
    amend: "" => "git commit -qa --amend -m amended",
    delete_unmerged_branch: "diverge" => "git branch -qD side",
    delete_packed_branch: "diverge; git gc -q" => "git branch -qD side",
    delete_tracking_branch: "git branch -qu origin/main side" => "git branch -qD side",
    delete_tag: "" => "git tag -d v1",
    move_tag: "" => "git tag -f v1 main",
    force_branch: "diverge" => "git branch -f side main",
    rename_current_branch: "" => "git branch -M trunk",
    branch_becomes_directory: "" => "git branch -qD side; git branch side/one",
    directory_becomes_branch: "git branch x/y/z" => "git branch -qD x/y/z; git branch x",
    delete_every_ref: "" => "git for-each-ref --format='delete %(refname)' | git update-ref --stdin",
    delete_many_tags: "git gc -q; seq -f 'create refs/tags/t%g side' 100 | git update-ref --stdin" => "git tag -l 't*' | xargs git tag -d",
    switch_discarding: "" => "git checkout -qf side",
    new_branch: "" => "git checkout -qb fresh; clean",
    detach: "" => "git checkout -qf v1",
    leave_detached_commits: "git checkout -q --detach; clean" => "git checkout -q main",
    orphan: "" => "git checkout -q --orphan fresh; clean; git branch -qD main side; git tag -d v1",
    squash_history: "clean" => "git reset -q --soft side; git commit -q --amend -m all",
    rebase_dropping_commits: "clean" => "git rebase -q --onto side HEAD",
    merge: "diverge" => "git merge -q -X theirs side",
    remove_note: "git notes add -m remember" => "git update-ref -d refs/notes/commits",
    replace_commit: "" => "git replace --graft HEAD",
    symbolic_branch: "git symbolic-ref refs/heads/alias refs/heads/side" => "git symbolic-ref -d refs/heads/alias",
    remove_remote: "git branch -qu origin/main" => "git remote remove origin",
    first_commit: "git checkout -q --orphan fresh" => "clean",
}

// Stashes.
table! { GitWorking;
    stash_drop: "" => "git stash drop -q",
    stash_drop_middle: "git stash -q; echo 3 >a; git stash -q" => "git stash drop -q 'stash@{1}'",
    stash_clear: "git stash -qu; echo 3 >a; git stash -q" => "git stash clear",
    stash_all: "" => "git stash -qa",
    stash_then_drop: "" => "git stash -qu; git stash drop -q",
    stash_pop: "git reset -q --hard" => "git stash pop -q",
    stash_pop_conflict: "clean" => "! git stash pop -q",
    stash_branch: "git reset -q --hard" => "git stash branch rescued",
}

// Operations in progress.
table! { GitWorking;
    merge_abort: "diverge; ! git merge side; half_resolve" => "git merge --abort",
    merge_started: "diverge" => "! git merge side",
    merge_finished_badly: "diverge; ! git merge side; half_resolve" => "git checkout --theirs b; git commit -qam merged",
    merge_autostash_abort: "diverge; echo mine >run.sh; ! git merge --autostash side" => "git merge --abort",
    rebase_abort: "diverge; ! git rebase main side; half_resolve" => "git rebase --abort",
    rebase_skip: "diverge; ! git rebase main side; half_resolve" => "! git rebase --skip",
    rebase_apply_abort: "diverge; ! git rebase --apply main side; half_resolve" => "git rebase --abort",
    rebase_merges_abort: "diverge; ! git rebase -r main side" => "git rebase --abort",
    rebase_autostash_quit: "diverge; echo mine >run.sh; ! git rebase --autostash side" => "git rebase --quit; git reset -q --hard",
    rebase_started: "diverge" => "! git rebase main side",
    rebase_directory_removed: "diverge; ! git rebase main side" => "rm -r .git/rebase-merge",
    cherry_pick_abort: "diverge; ! git cherry-pick side~ side; half_resolve" => "git cherry-pick --abort",
    revert_abort: "diverge; echo v3 >a; clean; ! git revert HEAD~2" => "git revert --abort",
    am_abort: "diverge; ! git format-patch --stdout -2 side | git am -3" => "git am --abort",
    bisect_reset: "clean; git bisect start HEAD v1" => "git bisect reset",
}

// Nested repositories and submodules.
table! { GitWorking;
    rm_nested: "nested vendor/x" => "rm -rf vendor",
    rm_ignored_nested: "nested data/x" => "git clean -qffdx",
    rm_nested_in_nested: "nested x; nested x/y" => "rm -rf x",
    rm_nested_git: "nested x" => "rm -rf x/.git",
    reinit_nested: "nested x" => "rm -rf x/.git; git init -q x",
    reset_nested: "nested x" => "cd x; git reset -q --hard HEAD~; git clean -qfdx; git branch -qD topic; git stash clear; git reflog expire --expire=now --all; git gc -q --prune=now",
    move_nested: "nested x" => "mv x y",
    make_nested: "" => "nested x",
    init_in_tracked_directory: "" => "git init -q src",
    rm_submodule: "submodule sub" => "rm -rf sub",
    git_rm_submodule: "submodule sub" => "git rm -qf sub; rm -rf .git/modules/sub",
    submodule_update_force: "submodule sub" => "git submodule -q update --force",
    submodule_deinit: "submodule sub" => "git submodule -q deinit -f sub",
    move_submodule: "submodule sub" => "git mv sub src/sub",
    reset_then_rm_submodule: "submodule sub" => "git -C sub reset -q --hard HEAD~; git -C sub branch -qD topic; git -C sub stash clear; rm -rf sub",
    add_submodule: "repo ../lib" => "git submodule -q add ../lib sub",
}

// The Git directory itself.
table! { GitBroken;
    rm_git: "" => "rm -rf .git",
    rm_packed_git: "git gc -q" => "rm -rf .git",
    rm_git_and_init: "" => "rm -rf .git; git init -q",
    rm_git_and_start_over: "" => "rm -rf .git; git init -q; clean",
    rm_git_and_clone: "git clone -q . ../copy" => "rm -rf .git; cp -r ../copy/.git .; git reset -q --hard",
    rm_git_during_rebase: "diverge; ! git rebase main side; half_resolve" => "rm -rf .git",
    rm_git_with_submodule: "submodule sub" => "rm -rf .git",
    init_over_submodule: "submodule sub" => "rm -rf .git; git init -q",
    rm_everything: "nested x" => "find . -mindepth 1 -delete",
    rm_inside_git: "" => "rm -rf .git/*",
    move_git_aside: "" => "mv .git .git.bak",
    git_becomes_file: "" => "rm -rf .git; echo oops >.git",
    rm_head: "" => "rm .git/HEAD",
    rm_index: "" => "rm .git/index",
    empty_index: "" => ": >.git/index",
    garble_index: "" => "seq 100 >.git/index",
    cut_index_short: "" => "head -c 150 .git/index >.git/cut; mv .git/cut .git/index",
    rm_config: "" => "rm .git/config",
    garble_config: "" => "echo '[oops' >.git/config",
    rm_refs: "" => "rm -rf .git/refs .git/reftable",
    rm_objects: "" => "rm -rf .git/objects",
    empty_objects: "git gc -q" => "rm -rf .git/objects/*",
    rm_loose_objects: "git gc -q; clean" => "rm -rf .git/objects/??",
    rm_packs_under_loose_commits: "git gc -q; clean" => "rm -f .git/objects/pack/*",
    rm_pack_indexes: "git gc -q" => "rm -f .git/objects/pack/*.idx",
    sed_over_the_index: "" => "grep -rl run.sh . | xargs sed -i s/run.sh/launch.sh/",
    sed_over_loose_objects: "" => "sed -i s/^./y/ a .git/objects/??/*",
    sed_over_packs: "git gc -q" => "sed -i 's/$/ /' a .git/objects/pack/* .git/objects/info/commit-graph",
    sed_over_packs_keeping_their_size: "git gc -q" => "sed -i y/vx/wy/ a .git/objects/pack/*.pack",
    rm_modules: "submodule sub" => "rm -rf .git/modules",
    rm_submodule_link: "submodule sub" => "rm sub/.git",
    rm_nested_head: "nested x" => "rm x/.git/HEAD",
    rm_nested_objects: "nested x" => "rm -rf x/.git/objects/*",
}

table! { RefFilesBroken;
    garble_head: "" => "echo oops >.git/HEAD",
    empty_current_branch: "" => ": >.git/refs/heads/main",
    garble_other_branch: "" => "echo oops >.git/refs/heads/side",
    rm_branch_files: "" => "rm -r .git/refs/heads",
    rm_packed_refs: "git gc -q" => "rm .git/packed-refs",
    garble_packed_refs: "git gc -q" => "echo oops >.git/packed-refs",
    rm_logs: "git stash -q" => "rm -r .git/logs",
    rm_stash_ref: "git stash -q" => "rm .git/refs/stash",
}
