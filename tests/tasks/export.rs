use crate::support::Project;

fn files(project: &Project, branch: &str) -> String {
    project.git(&format!("ls-tree -r --name-only {branch}")).replace('\n', " ")
}

#[test]
fn a_step_becomes_a_commit_that_can_be_pushed() {
    let project = Project::basic();
    let session = project.session("s");
    session.prompt("my private prompt");
    session.runs("echo v2 > a; rm b; printf 'true' > run.sh; chmod +x run.sh; ln -s a link");
    let step = project.snap();
    project.sh("echo v3 > a; git commit -qam later");
    let (before, status) = (project.tree(), project.git("status --porcelain --branch"));

    project.snapfork(&format!("export {step} --branch review/x")).says("review/x");
    assert_eq!(files(&project, "review/x"), ".gitignore a link run.sh");
    assert_eq!(project.git("show review/x:a"), "v2");
    assert_eq!(project.git("ls-tree review/x link run.sh | cut -c1-6"), "120000\n100755");
    assert_eq!(project.git("rev-parse review/x^"), project.git("rev-parse HEAD^"));
    assert_eq!(project.git("log -1 --format='%an: %B' review/x"), format!("Test: Step {step}"));
    assert_eq!((project.tree(), project.git("status --porcelain --branch")), (before, status));
    project.sh("git init -q --bare ../remote && git push -q ../remote review/x && git -C ../remote fsck");
    project.fsck();
}

#[test]
fn private_files_are_left_out_and_listed() {
    let project = Project::with_files(&[(".gitignore", "*.db\nnode_modules\n"), ("test.pem", "fixture")]);
    project.sh("echo k1 > app.db; echo k2 > id_rsa; echo k3 > Prod.KEY; git add Prod.KEY; echo new > test.pem");
    project.sh("mkdir node_modules; echo x > node_modules/x; git init -q inner; echo k4 > inner/f; echo ok > ok");
    project.snap();
    let answer = project.json("export @ --branch out");
    assert_eq!(files(&project, "out"), ".gitignore ok test.pem");
    let mut skipped: Vec<_> =
        answer["skipped"].as_array().unwrap().iter().map(|path| path["path"].as_str().unwrap()).collect();
    skipped.sort_unstable();
    assert_eq!(skipped, ["Prod.KEY", "app.db", "id_rsa", "inner", "node_modules"]);
    project.try_sh("git cat-file -e $(git hash-object id_rsa)").exits(1);
    project.snapfork("export @ --branch again").says("left out (ignored): app.db").says("id_rsa");
}

#[test]
fn files_are_committed_as_git_add_would_take_them() {
    let project = Project::with_files(&[(".gitattributes", "*.txt text\n*.up filter=up\n")]);
    project.sh("git config filter.up.clean 'tr a-z A-Z'; echo one > old.up; git add .; git commit -qm filtered");
    project.sh(r"printf 'a\r\nb\r\n' > dos.txt; echo two > old.up; echo 3 | tee new.up > own.up; git add new.up");
    project.snap();
    project.snapfork("export @ --branch out -m 'My message'").says("filtered or once ignored): own.up");
    assert_eq!(project.git("rev-parse out^{tree}"), project.sh("rm own.up; git add -A; git write-tree"));
    assert_eq!(project.git("log -1 --format=%s out"), "My message");
}

#[test]
fn it_works_when_git_has_forgotten_the_step_and_its_parent() {
    let project = Project::basic();
    project.configure("publish = false");
    project.sh("echo v2 > a; git commit -qam gone; echo v3 > b");
    let step = project.snap();
    project.sh("git reset -q --hard HEAD^; git reflog expire --expire=now --all; git gc -q --prune=now");
    project.snapfork(&format!("export {step} --branch back"));
    assert_eq!(project.git("log --format=%s back"), "Step 1\ngone\nbase");
    assert_eq!(project.git("show back:b"), "v3");
    project.fsck();
}

#[test]
fn no_branch_is_overwritten_or_badly_named() {
    let project = Project::basic();
    project.sh("git branch topic/one; git pack-refs --all; echo v2 > a");
    project.snap();
    let refs = project.git("for-each-ref");
    for branch in ["main", "main/x", "topic", "a..b", "HEAD", "'a b'", "''"] {
        project.try_snapfork(&format!("export @ --branch {branch}")).exits(1).says("Nothing was changed");
    }
    project.snapfork("export @ --branch fine --dry-run").says("Would export");
    assert_eq!(project.git("for-each-ref"), refs);
}

#[test]
fn a_repository_without_commits_gets_a_root_commit() {
    let project = Project::unborn();
    project.write("a", "1");
    project.snap();
    project.try_snapfork("export @ --branch main").exits(1);
    project.snapfork("export @ --branch first");
    assert_eq!(project.git("rev-list --count first"), "1");
    assert_eq!(files(&project, "first"), "a");
}
