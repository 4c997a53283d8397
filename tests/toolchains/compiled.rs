//! Cargo's output is carried, and CMake's is not.

use std::path::Path;

use crate::{
    in_a_fork,
    support::{Project, eventually},
};

const MAIN: &str = r#"fn main() { println!("{} {} {}", inner::WORD, dependency::WORD, env!("CARGO_MANIFEST_DIR")) }"#;

fn package(name: &str) -> String {
    format!("[package]\nname = '{name}'\nversion = '1.0.0'\nedition = '2021'\n")
}

fn word(word: &str) -> String {
    format!("pub const WORD: &str = {word:?};")
}

/// It has the crate `inner`, and depends on one in a Git repository.
fn built_crate() -> Project {
    let project = Project::with_files(&[
        (".gitignore", "target\n"),
        ("src/main.rs", MAIN),
        ("inner/Cargo.toml", &package("inner")),
        ("inner/src/lib.rs", &word("parent")),
    ]);
    for name in ["dependency", "extra"] {
        project.write(format!("../{name}/Cargo.toml"), package(name));
        project.write(format!("../{name}/src/lib.rs"), word(name));
        project.at(format!("../{name}")).sh("git init -q; git add .; git commit -qm one");
    }
    let dependencies =
        format!("inner.path = 'inner'\ndependency.git = 'file://{}/dependency'\n", project.base.display());
    project.write("Cargo.toml", format!("{}[dependencies]\n{dependencies}", package("app")));
    // Rustup's proxies would look for a toolchain in the scratch home.
    let toolchain = Path::new(env!("CARGO")).parent().unwrap();
    let project = project.with_env("PATH", format!("{}:{}", toolchain.display(), project.sh("echo $PATH")));
    project.sh("cargo build");
    project
}

#[test]
#[ignore = "needs Cargo and a linker"]
fn a_cargo_fork_runs_its_own_source_without_rebuilding_dependencies() {
    let project = built_crate();
    in_a_fork(&project, "w", |fork| {
        let ran = fork.try_sh("cargo run").exits(0);
        assert_eq!(ran.stdout, format!("parent dependency {}\n", fork.root.display()));
        assert!(!ran.stderr.contains("Compiling dependency"), "{}", ran.stderr);
        fork.write("inner/src/lib.rs", word("fork"));
        fork.sh(&format!("cargo add extra --git file://{}/extra", project.base.display()));
        assert!(fork.sh("cargo run").starts_with("fork"));
    });
    assert_eq!(project.sh("cargo run"), format!("parent dependency {}", project.root.display()));
}

#[test]
#[ignore = "needs Cargo and a linker"]
fn a_fork_made_from_the_spare_does_not_run_what_the_parent_built_since() {
    let project = built_crate().with_env("SNAPFORK_SPARE", "1");
    project.fork("first");
    eventually("the spare is ready", || project.vault().join("spare/spare.json").exists());
    project.sh("touch src/main.rs; cargo build");
    let fork = project.fork("second");
    assert_eq!(fork.sh("cargo run"), format!("parent dependency {}", fork.root.display()));
    eventually("the next spare is ready", || project.vault().join("spare/spare.json").exists());
}

#[test]
#[ignore = "needs CMake, make and a C compiler"]
fn a_cmake_fork_is_configured_afresh_and_builds_its_own_source() {
    let source = |status: u8| format!("int main(void) {{ return {status}; }}");
    let lists = "cmake_minimum_required(VERSION 3.13)\nproject(app C)\nadd_executable(app main.c)\n";
    let project = Project::with_files(&[("CMakeLists.txt", lists), ("main.c", &source(10))]);
    let build = "cmake -B build; cmake --build build; build/app";
    project.try_sh(build).exits(10);
    in_a_fork(&project, "w", |fork| {
        assert!(!fork.exists("build"));
        fork.write("main.c", source(20));
        fork.try_sh(build).exits(20);
    });
}
