//! What snapshots leave out is copied, and made to point at the fork.

use crate::support::Project;

#[test]
fn dependencies_come_along_older_than_every_source_file() {
    let project = Project::basic();
    project.sh("mkdir -p node_modules/m; echo 1 >node_modules/m/old; touch -d 2020-01-01 node_modules/m/old");
    project.sh("echo 1 >node_modules/m/fresh; chmod 700 node_modules/m/fresh");
    project.snapfork("fork w").says("Copied node_modules");
    let fork = project.at("../app.forks/w");
    assert_eq!(fork.tree(), project.tree());
    fork.sh("[ a -nt node_modules/m/fresh ]; [ ! node_modules/m/old -nt ../../app/node_modules/m/old ]");
}

#[test]
fn launchers_and_links_lead_to_the_fork() {
    let project = Project::basic();
    project.sh(r#"mkdir -p node_modules/.bin ../lib; echo outside >../lib/f
        echo "$PWD/x:$PWD.forks/other:$PWD-data" >node_modules/.bin/tool
        ln -s "$PWD/a" node_modules/absolute; ln -s ../a node_modules/relative; ln -s ../../lib node_modules/lib"#);
    let (before, fork) = (project.tree(), project.fork("w"));
    let (own, parent) = (fork.root.display(), project.root.display());
    assert_eq!(fork.read("node_modules/.bin/tool"), format!("{own}/x:{parent}.forks/other:{parent}-data\n"));
    fork.write("a", "fork");
    assert_eq!(fork.sh("cd node_modules; cat absolute relative lib/f"), "forkforkoutside");
    assert_eq!(project.tree(), before);
}

#[test]
fn a_program_that_names_the_parent_is_reported() {
    let project = Project::basic();
    project.write("node_modules/.bin/tool", format!("\0{}\0", project.root.display()));
    project.snapfork("fork w").says("still name the parent").says("node_modules/.bin/tool");
}

#[test]
fn a_cmake_build_directory_stays_behind() {
    let project = Project::basic();
    project.write("build/CMakeCache.txt", "");
    project.snapfork("fork w").says("build was not copied");
    assert!(!project.exists("../app.forks/w/build"));
}

#[test]
fn a_file_too_large_for_snapshots_is_copied_and_an_earlier_step_says_whose_it_is() {
    let project = Project::basic();
    project.configure("[capture]\nmax_file_size = '1 KiB'");
    project.sh("seq 1000 >model; seq 1000 >other");
    let step = project.snap();
    project.sh("seq 2000 >model; rm other");
    assert_eq!(project.fork("now").read("model"), project.read("model"));
    project.snapfork(&format!("fork then --at {step}")).says("has today's: model").says("lacks them: other");
}

#[test]
fn worktreeinclude_adds_and_removes() {
    let project = Project::with_files(&[(".gitignore", ".env\nlocal/\nnode_modules\n*.log\n")]);
    project.write(".worktreeinclude", ".env\nlocal/keys/\nkept.log\n!node_modules\n");
    for file in [".env", "local/keys/dev", "local/junk", "node_modules/m", "kept.log", "other.log"] {
        project.write(file, "1");
    }
    let files = |fork: Project| fork.sh("git ls-files --others --ignored --exclude-standard | xargs");
    assert_eq!(files(project.fork("clean --from HEAD")), ".env kept.log local/keys/dev");
    assert_eq!(files(project.fork("exact")), ".env kept.log local/junk local/keys/dev");
}

#[test]
fn changed_lockfiles_are_named_with_the_install_command() {
    let project = Project::with_files(&[("package-lock.json", "1"), (".gitignore", "node_modules\n")]);
    project.sh("mkdir node_modules; echo 1 >node_modules/m; echo 2 >package-lock.json");
    project.snapfork("fork old --from HEAD").says("package-lock.json changed: run `npm ci`");
    project.fork("w").sh("mkdir api; echo 1 >api/uv.lock");
    project.snapfork("merge w").says("api/uv.lock changed: run `uv sync`");
}

#[test]
fn a_target_directory_outside_the_fork_is_warned_of() {
    let project = Project::with_files(&[("Cargo.toml", "")]);
    project.with_env("CARGO_TARGET_DIR", project.base.join("shared")).snapfork("fork w").says("outside the fork");
}

#[test]
fn dependencies_deeper_than_a_path_can_name_come_along() {
    let (project, name) = (Project::basic(), "n".repeat(200));
    let descend = |step: &str| format!("cd node_modules; for n in $(seq 25); do {step} cd -P {name}; done");
    project.sh(&format!("mkdir node_modules; {}; echo bottom >f", descend(&format!("mkdir {name};"))));
    assert_eq!(project.fork("w").sh(&format!("{}; cat f", descend(""))), "bottom");
}
