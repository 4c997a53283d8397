//! npm and pnpm, with dependencies that need no registry.

use crate::{in_a_fork, support::Project};

const TOOL: &str = "#!/usr/bin/env node\nconsole.log(require('lib'), require('outside'))\n";

/// The command `tool` comes from a tarball, and prints a word from the workspace's `lib` and one
/// from a package beside the project.
fn workspace(lib: &str, outside: &str) -> Project {
    let manifest = format!(
        r#"{{"name": "app", "private": true, "workspaces": ["lib"], "scripts": {{"start": "tool"}},
            "dependencies": {{"lib": "{lib}", "tool": "file:tool-1.0.0.tgz", "outside": "{outside}"}}}}"#
    );
    let project = Project::with_files(&[
        (".gitignore", "node_modules\n"),
        ("package.json", &manifest),
        ("pnpm-workspace.yaml", "packages: [lib]\n"),
        ("lib/package.json", r#"{"name": "lib", "version": "1.0.0"}"#),
        ("lib/index.js", "module.exports = 'parent'"),
    ]);
    for name in ["tool", "extra", "outside"] {
        let manifest = format!(r#"{{"name": "{name}", "version": "1.0.0", "bin": "bin.js"}}"#);
        project.write(format!("../{name}/package.json"), manifest);
        project.write(format!("../{name}/bin.js"), TOOL);
        project.write(format!("../{name}/index.js"), format!("module.exports = '{name}'"));
    }
    let project = project.with_env("npm_config_offline", "true").with_env("npm_config_update_notifier", "false");
    project.sh("npm pack ../tool ../extra");
    project
}

fn works_apart(project: &Project, manager: &str, add: &str) {
    let start = format!("{manager} run --silent start");
    project.sh(&format!("{manager} install"));
    in_a_fork(project, "w", |fork| {
        fork.write("lib/index.js", "module.exports = 'fork'");
        assert_eq!(fork.sh(&start), "fork outside");
        let parent = format!("{}/", project.root.display());
        assert_eq!(fork.try_sh(&format!("grep -rlF {parent} node_modules")).stdout, "");
        // The lockfile names this one by a relative path, which only the user can make lead anywhere.
        fork.sh("ln -s ../outside ../outside");
        fork.sh(&format!("{manager} {add} ./extra-1.0.0.tgz"));
        assert_eq!(fork.sh(&format!("{start}; node -p \"require('extra')\"")), "fork outside\nextra");
    });
    assert_eq!(project.sh(&start), "parent outside");
}

#[test]
#[ignore = "needs npm"]
fn an_npm_fork_runs_its_own_source_and_installs_by_itself() {
    works_apart(&workspace("*", "file:../outside"), "npm", "install");
}

#[test]
#[ignore = "needs npm and pnpm"]
fn a_pnpm_fork_runs_its_own_source_and_installs_by_itself() {
    works_apart(&workspace("workspace:*", "link:../outside"), "pnpm", "add -w");
}
