//! Virtual environments of pip and uv, with the project installed as editable.

use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use crate::{
    in_a_fork,
    support::{Project, Ran},
};

/// The build backend is all that comes from a registry, through the user's own pip settings.
static WHEELS: LazyLock<PathBuf> = LazyLock::new(|| {
    let dir = Path::new(env!("CARGO_TARGET_TMPDIR")).join("wheels");
    Ran::of(Command::new("python3").args(["-m", "pip", "download", "setuptools>=71", "--dest"]).arg(&dir), b"")
        .exits(0);
    dir
});

/// Setuptools installs the first with a path file, and the second with an import hook.
const LAYOUTS: [(&str, &str); 2] = [("src/demo", ""), ("demo", "[tool.setuptools]\npackages = ['demo']\n")];

fn manifest(name: &str) -> String {
    format!(
        "[build-system]\nrequires = ['setuptools']\nbuild-backend = 'setuptools.build_meta'\n\
         [project]\nname = '{name}'\nversion = '1'\nscripts.{name} = '{name}:main'\n"
    )
}

fn printing(word: &str) -> String {
    format!("import sys\n\ndef main():\n    print('{word}', sys.prefix)\n")
}

/// `install` sets a checkout up, and `add` installs the package in `extra` there.
fn works_apart(install: &str, run: &str, add: &str) {
    for (package, settings) in LAYOUTS {
        let source = format!("{package}/__init__.py");
        let project = Project::with_files(&[
            (".gitignore", ".venv\n*.egg-info\n__pycache__\nbuild\n"),
            ("pyproject.toml", &(manifest("demo") + settings)),
            (&source, &printing("parent")),
            ("extra/pyproject.toml", &manifest("extra")),
            ("extra/extra.py", &printing("extra")),
        ]);
        let project = project.with_env("PIP_NO_INDEX", "1").with_env("PIP_FIND_LINKS", &*WHEELS);
        project.write("uv.toml", format!("offline = true\nno-index = true\nfind-links = [{:?}]\n", *WHEELS));
        project.sh(install);
        let prints = |checkout: &Project, word: &str| {
            for command in [run, ".venv/bin/demo", ". .venv/bin/activate; cd /; python -c 'import demo; demo.main()'"] {
                assert_eq!(checkout.sh(command), format!("{word} {}/.venv", checkout.root.display()), "{command}");
            }
        };
        prints(&project, "parent");
        let first = in_a_fork(&project, "one", |fork| {
            fork.write(&source, printing("first"));
            prints(fork, "first");
            fork.sh(add);
            assert!(fork.sh(".venv/bin/extra").starts_with("extra"));
            prints(fork, "first");
        });
        prints(&project, "parent");

        // With paths of one length and an environment that is not new, stale bytecode would pass for current.
        first.sh("find .venv -name '__editable__*.py' -exec touch -d 2020-01-01 {} +; .venv/bin/demo");
        in_a_fork(&first, "two", |fork| {
            fork.write(&source, printing("second"));
            prints(fork, "second");
        });
        let activated = project.sh(". .venv/bin/activate; snapfork fork three -- demo");
        assert_eq!(activated, format!("parent {}/app.forks/three/.venv", project.base.display()));
    }
}

#[test]
#[ignore = "needs Python with pip and venv"]
fn a_pip_fork_runs_its_own_source_and_installs_by_itself() {
    let install = "python3 -m venv .venv; .venv/bin/pip install -e .";
    works_apart(install, ". .venv/bin/activate; demo", ".venv/bin/pip install -e . ./extra");
}

#[test]
#[ignore = "needs Python with pip, and uv"]
fn a_uv_fork_runs_its_own_source_and_installs_by_itself() {
    works_apart("uv sync", "uv run demo", "uv add ./extra");
}
