//! Lockfiles: when one changes, the dependencies that snapshots leave out no longer match it.

use gix::bstr::BString;

use crate::base::{path, text};

const INSTALL: [(&str, &str); 13] = [
    ("package-lock.json", "npm ci"),
    ("pnpm-lock.yaml", "pnpm install"),
    ("yarn.lock", "yarn install"),
    ("bun.lock", "bun install"),
    ("uv.lock", "uv sync"),
    ("poetry.lock", "poetry install"),
    ("Pipfile.lock", "pipenv sync"),
    ("requirements.txt", "pip install -r requirements.txt"),
    ("Cargo.lock", "cargo fetch"),
    ("go.sum", "go mod download"),
    ("Gemfile.lock", "bundle install"),
    ("composer.lock", "composer install"),
    ("mix.lock", "mix deps.get"),
];

/// A sentence for each lockfile among `paths`, with the command to run.
pub fn advice<'a>(paths: impl IntoIterator<Item = &'a BString>) -> Vec<String> {
    let advise = |file: &BString| {
        let (_, command) = INSTALL.iter().find(|(name, _)| name.as_bytes() == path::split(file).1)?;
        Some(format!("{} changed: run `{command}` to bring the installed dependencies in line", text::escape(file)))
    };
    paths.into_iter().filter_map(advise).take(10).collect()
}
