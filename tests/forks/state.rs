//! A fork holds exactly what its parent did.

use std::os::unix::fs::MetadataExt;

use crate::support::{Project, noise, tree::assert_same};

const EVERY_KIND_OF_WORK: &str = r#"
    mkdir -p src/deep empty; echo 1 >src/deep/f; echo 1 >gone; echo 1 >moved; git add .; git commit -qm more
    echo staged >a; git add a; echo unstaged >a
    rm gone; git mv moved src/moved; chmod +x b
    echo new >new; echo later >intended; git add -N intended
    echo KEY=1 >.env; chmod 600 .env; ln -s src/deep link; printf 'x\r\ny\n' >'odd name é'
"#;

#[track_caller]
fn assert_is_a_copy(fork: &Project, parent: &Project) {
    assert_same(&fork.tree(), &parent.tree());
    assert_eq!(fork.status(), parent.status());
    assert_eq!(fork.git("rev-parse HEAD"), parent.git("rev-parse HEAD"));
}

fn in_conflict(operation: &str) -> Project {
    let project = Project::basic();
    project.sh("git checkout -qb other; echo theirs >a; git commit -qam theirs; git checkout -q main");
    project.sh("echo ours >a; git commit -qam ours");
    project.try_sh(&format!("git {operation} other")).exits(1);
    project
}

#[test]
fn a_fork_has_every_kind_of_uncommitted_work() {
    let project = Project::basic();
    project.sh(EVERY_KIND_OF_WORK);
    let (files, status, config) = (project.tree(), project.status(), project.read(".git/config"));
    let ran = project.snapfork("fork w");
    assert_eq!(ran.stdout, format!("{}/app.forks/w\n", project.base.display()));
    let fork = project.at(ran.stdout.trim_end());
    assert_is_a_copy(&fork, &project);
    assert_eq!(fork.git("branch --show-current"), "snapfork/w");
    assert!(project.git("worktree list").contains("app.forks/w"));
    assert_same(&project.tree(), &files);
    assert_eq!((project.status(), project.read(".git/config")), (status, config));
    project.fsck();
}

#[test]
fn a_fork_starts_from_the_local_commit_and_says_so() {
    let project = Project::basic();
    project.sh("git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q origin");
    project.sh("git checkout -qb feat; echo 2 >a; git commit -qam local; echo dirty >b; echo u >u");
    project.snapfork("fork w").says(&project.git("rev-parse --short=7 HEAD"));
    assert_is_a_copy(&project.at("../app.forks/w"), &project);
}

#[test]
fn the_first_git_status_reads_no_file() {
    let project = Project::with_files(&[("a", "1\n"), ("src/b", "2\n"), ("src/deep/c", "3\n")]);
    for options in ["step", "clean --from HEAD"] {
        let fork = project.fork(options);
        // Git would pass through this filter any file that it read.
        fork.write(project.home().join("attributes"), "* filter=spy\n");
        fork.sh("git -c core.attributesFile=~/attributes -c 'filter.spy.clean=echo %f >>~/read; cat' status");
        assert!(!fork.exists(project.home().join("read")), "{}", fork.read(project.home().join("read")));
        fork.sh("echo 9 >a");
        assert_eq!(fork.git("status --porcelain"), " M a");
    }
}

#[test]
fn the_two_share_no_file() {
    let project = Project::basic();
    project.sh("mkdir node_modules; echo 1 >node_modules/m; echo 1 >.env");
    let (before, fork) = (project.tree(), project.fork("w"));
    for file in ["a", ".env", "node_modules/m"] {
        assert_eq!(fork.path(file).metadata().unwrap().nlink(), 1);
        fork.sh(&format!("echo more >>{file}"));
    }
    let steps = project.log().len();
    fork.sh("git commit -qam work; snapfork snap");
    project.snap();
    assert_same(&project.tree(), &before);
    assert_eq!(project.log().len(), steps);
}

#[test]
fn a_merge_or_cherry_pick_in_progress_can_be_finished_in_the_fork_alone() {
    for (operation, parents) in [("merge", 2), ("cherry-pick", 1)] {
        let project = in_conflict(operation);
        let (before, fork) = (project.status(), project.fork("w"));
        assert_is_a_copy(&fork, &project);
        fork.sh(&format!("echo both >a; git add a; git {operation} --continue"));
        assert_eq!(fork.git("log -1 --format=%p").split(' ').count(), parents);
        assert_eq!(project.status(), before);
        project.git(&format!("{operation} --abort"));
    }
}

#[test]
fn finishing_a_rebase_in_the_fork_moves_only_its_own_branch() {
    for backend in ["rebase --merge", "rebase --apply"] {
        let project = in_conflict(backend);
        let (main, fork) = (project.git("rev-parse main"), project.fork("w"));
        assert_is_a_copy(&fork, &project);
        fork.sh("echo both >a; git add a; git rebase --continue");
        assert_eq!(fork.git("branch --show-current"), "snapfork/w");
        assert_eq!(fork.git("log --format=%s"), "ours\ntheirs\nbase");
        assert_eq!(project.git("rev-parse main"), main);
        project.git("rebase --abort");
    }
}

#[test]
fn a_repository_without_commits_can_be_forked() {
    let project = Project::unborn();
    project.sh("echo 1 >staged; git add staged; echo 2 >loose");
    let fork = project.fork("w");
    assert_eq!(fork.status(), project.status());
    fork.sh("git add -A; git commit -qm first");
    assert_eq!(project.git("for-each-ref '--format=%(refname)'"), "refs/heads/snapfork/w");
}

#[test]
fn a_plain_folder_can_be_forked_merged_and_dropped() {
    let project = Project::folder();
    project.sh("echo 1 >f; snapfork snap");
    project.fork("w").sh("echo 2 >f");
    project.snapfork("merge w --drop");
    assert_eq!((project.read("f"), project.forks().len()), ("2\n".into(), 0));
}

#[test]
fn a_detached_head_a_subdirectory_and_a_linked_worktree_all_work() {
    let project = Project::with_files(&[("src/f", "1\n")]);
    project.sh("git worktree add -q --detach ../linked; echo 2 >../linked/src/f");
    let fork = project.at("../linked/src").fork("w");
    assert_eq!(fork.root, project.base.join("app.forks/w"));
    assert_is_a_copy(&fork, &project.at("../linked"));
    fork.sh("echo 3 >src/f");
    project.snapfork("merge w");
    assert_eq!((project.read("src/f"), project.read("../linked/src/f")), ("1\n".into(), "3\n".into()));
}

#[test]
fn at_gives_an_earlier_step_even_if_git_has_pruned_it() {
    let project = Project::basic();
    project.sh(EVERY_KIND_OF_WORK);
    let (step, files, status) = (project.snap(), project.tree(), project.status());
    project
        .sh("git reset -q --hard HEAD~; git clean -qfdx; git reflog expire --expire=now --all; git gc -q --prune=now");
    let fork = project.fork(&format!("w --at {step}"));
    assert_same(&fork.tree(), &files);
    assert_eq!((fork.status(), fork.git("show :a")), (status, "staged".into()));
    project.fsck();
}

#[test]
fn at_tells_a_link_from_a_file_that_holds_its_target() {
    let project = Project::basic();
    project.sh("ln -s a link; printf a >file");
    let (step, files) = (project.snap(), project.tree());
    // Dated in the past, so that the cache vouches for them.
    project.sh("rm link file; printf a >link; ln -s a file; touch -ht 202001010000 link file; sleep 0.1");
    assert_same(&project.fork(&format!("w --at {step}")).tree(), &files);
}

#[test]
fn a_fork_publishes_what_its_parent_could_not() {
    let project = Project::basic();
    project.sh("snapfork snap; echo v2 >a; touch .git/SNAPFORK_HEAD.lock; snapfork snap; rm .git/SNAPFORK_HEAD.lock");
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "v1");
    project.fork("w");
    assert_eq!(project.git("show SNAPFORK_HEAD:a"), "v2");
}

#[test]
fn a_fork_can_restore_a_step_that_it_inherited() {
    let project = Project::basic();
    let step = project.snap();
    project.sh("echo v2 >a");
    let fork = project.fork("w");
    fork.snapfork(&format!("restore {step}"));
    assert_eq!((fork.read("a"), project.read("a")), ("v1\n".into(), "v2\n".into()));
}

#[test]
fn from_starts_clean_on_the_branch_that_is_asked_for() {
    let project = Project::basic();
    project.sh("git tag -am old old");
    project.sh(EVERY_KIND_OF_WORK);
    let fork = project.fork("w --from old --branch fix/it");
    assert_eq!(fork.git("status --porcelain --ignored --branch"), "## fix/it");
    assert_eq!(fork.git("rev-parse HEAD"), project.git("rev-parse old^{}"));
    fork.sh("echo fix >fixed");
    project.snapfork("merge w");
    assert_eq!((project.read("fixed"), project.read("a")), ("fix\n".into(), "unstaged\n".into()));
    project.try_snapfork("fork --from nowhere").exits(1).says("names no commit");
}

fn with_filter(smudge: &str) -> Project {
    let project = Project::basic();
    project.sh("git config filter.c.clean 'tr A-Z a-z'; git config filter.c.required true");
    project.sh("printf 'loud filter=c\\ndos eol=crlf\\n' >.gitattributes; echo HELLO >loud; printf 'x\\r\\n' >dos");
    project.sh(&format!("git add .; git commit -qm filter; git config filter.c.smudge '{smudge}'"));
    project
}

#[test]
fn from_runs_the_filters_as_git_would() {
    let project = with_filter("tr a-z A-Z");
    let fork = project.fork("w --from HEAD");
    assert_eq!((fork.read("loud"), fork.read("dos")), ("HELLO\n".into(), "x\r\n".into()));
    assert_eq!(fork.git("status --porcelain"), "");
    assert_eq!(project.standing("w")["merge"], "merged");
}

#[test]
fn a_failing_filter_does_not_hinder_a_fork_and_leaves_nothing_of_a_clean_one() {
    let project = with_filter("false");
    let before = project.traces();
    project.try_snapfork("fork w --from HEAD").exits(1);
    assert_eq!(project.traces(), before);
    assert_is_a_copy(&project.fork("w"), &project);
}

#[test]
fn inherited_git_variables_are_ignored() {
    let project = with_filter("tr a-z A-Z; git rev-parse --absolute-git-dir >~/seen");
    project.sh("git init -q ../other; cd ../other; echo 1 >f; git add f; git commit -qm other");
    let other = project.at("../other");
    let before = other.sh("find . -type f | sort | xargs cksum");
    let misled = project
        .with_env("GIT_DIR", other.path(".git"))
        .with_env("GIT_WORK_TREE", &other.root)
        .with_env("GIT_INDEX_FILE", other.path(".git/index"));
    for options in ["step", "clean --from HEAD"] {
        assert_is_a_copy(&project.at(misled.fork(options).root), &project);
    }
    assert!(!project.read(project.home().join("seen")).contains("other"));
    assert_eq!(misled.snapfork("fork run -- git branch --show-current").stdout, "snapfork/run\n");
    assert_eq!(other.sh("find . -type f | sort | xargs cksum"), before);
}

#[test]
fn other_repository_formats_go_through_a_forks_whole_life() {
    let formats = [
        "git init -q --object-format=sha256",
        "git init -q --ref-format=reftable",
        "git init -q; git config core.splitIndex true",
    ];
    for init in formats {
        let project = Project::folder();
        if project.try_sh(init).code != Some(0) {
            eprintln!("skipped: this Git cannot `{init}`");
            continue;
        }
        project.sh("echo 1 >a; echo 1 >b; git add .; git commit -qm base; echo 2 >a; echo 1 >new");
        let fork = project.fork("w");
        assert_is_a_copy(&fork, &project);
        assert_eq!(project.fork("clean --from main").git("status --porcelain"), "");
        fork.sh("echo 2 >b; git commit -qm work b");
        project.snapfork("merge w --commit --drop");
        assert_eq!(project.git("log --format=%s"), "work\nbase", "{init}");
        assert_eq!(project.git("status --porcelain"), " M a\n?? new");
        assert_eq!(project.git("branch --list snapfork/w"), "");
        project.fsck();
    }
}

#[test]
fn a_sparse_checkout_stays_sparse() {
    for option in ["--no-sparse-index", "--sparse-index"] {
        let project = Project::with_files(&[("in/f", "1\n"), ("out/f", "1\n")]);
        project.sh(&format!("git sparse-checkout set --cone {option} in; echo 2 >in/f"));
        let fork = project.fork("w");
        assert_is_a_copy(&fork, &project);
        assert_eq!(fork.git("sparse-checkout list"), "in");
        fork.git("sparse-checkout add out");
        assert!(fork.exists("out/f") && !project.exists("out"));
    }
}

#[test]
fn a_git_directory_inside_the_project_under_another_name_is_not_copied() {
    let project = Project::folder();
    project.sh("git init -q --separate-git-dir store; echo store >.gitignore; git add .; git commit -qm base");
    let fork = project.fork("w");
    assert!(!fork.exists("store/HEAD"));
    assert_eq!(fork.git("log --format=%s"), "base");
}

#[test]
fn a_dry_run_makes_nothing() {
    let project = Project::basic();
    let before = project.traces();
    project.snapfork("fork w --dry-run").says("Would fork w");
    assert_eq!(project.traces(), before);
}

#[test]
fn the_files_of_a_repository_that_the_fork_lacks_stay_private() {
    let project = Project::basic();
    project.sh("git init -q ../other; git -C ../other commit -q --allow-empty -m one; git -C ../other worktree add -q $PWD/linked");
    project.sh("echo token >../other/.git/info/exclude; echo secret >linked/token");
    assert_eq!(project.fork("f").read("linked/token"), "secret\n");
    project.try_sh("git cat-file -e $(git hash-object linked/token)").exits(1);
}

#[test]
fn a_deep_and_wide_tree_needs_few_descriptors() {
    let (project, deep) = (Project::basic(), "d/".repeat(150) + "file");
    project.write(&deep, "bottom");
    project.sh("for n in $(seq 300); do echo $n >d/$n; done; snapfork snap; ulimit -n 64; snapfork fork f");
    assert_is_a_copy(&project.at("../app.forks/f"), &project);
}

#[test]
fn random_trees_are_copied_exactly_and_every_later_change_is_seen() {
    for seed in 0..4 {
        let (project, mut rng) = (Project::basic(), fastrand::Rng::with_seed(seed));
        let (mut dirs, mut files) = (vec!["src".to_owned(), "node_modules".to_owned()], Vec::new());
        for at in 0..12 {
            let dir = format!("{}/d{at}", rng.choice(&dirs).unwrap());
            // On both sides of what one thread takes of a directory.
            for file in 0..rng.choice([1, 3, 127, 128, 260]).unwrap() {
                let len = if rng.u8(..20) == 0 { rng.usize(30_000..70_000) } else { rng.usize(..40) };
                files.push(format!("{dir}/f{file}"));
                project.write(files.last().unwrap(), noise(rng.u64(..), len));
            }
            project.sh(&format!("ln -s f0 {dir}/link; chmod {} {dir}/f0", rng.choice([600, 644, 755]).unwrap()));
            dirs.push(dir);
        }
        let modes = dirs[2..].iter().map(|dir| format!("chmod {} {dir}", rng.choice([555, 700, 775]).unwrap()));
        project.sh(&modes.collect::<Vec<_>>().join("; "));
        // A stamp from the future is no evidence, so these come from the vault.
        project.sh(&format!("touch -d '5 seconds' {}", rng.choose_multiple(files.iter().cloned(), 20).join(" ")));

        let fork = project.fork("w");
        assert_is_a_copy(&fork, &project);
        assert_eq!(fork.snapfork("diff").stdout, "", "seed {seed}");
        files.retain(|file| file.starts_with("src") && !fork.path(file).metadata().is_ok_and(|file| file.len() == 0));
        let mut changed = rng.choose_multiple(files, 10);
        for file in &changed {
            let bytes = std::fs::read(fork.path(file)).unwrap();
            fork.write(file, bytes.iter().map(|byte| !byte).collect::<Vec<_>>());
        }
        changed.sort();
        let diff = fork.json("diff");
        let seen = diff["changes"].as_array().unwrap().iter().map(|change| change["path"].as_str().unwrap());
        assert_eq!(seen.collect::<Vec<_>>(), changed, "seed {seed}");
        project.sh("chmod -R u+w . ../app.forks");
    }
}
