//! The few Git settings that a snapshot depends on, and the check that we know the format.

use std::path::{Path, PathBuf};

use gix::{
    bstr::ByteSlice,
    config::{File, Source, file},
    hash::Kind,
};

use super::{home, repo::Repo};
use crate::base::{
    error::{Context, Result, refuse},
    text,
};

/// Repository extensions whose meaning we have checked.
const KNOWN_EXTENSIONS: [&str; 8] = [
    "noop",
    "noop-v1",
    "objectformat",
    "partialclone",
    "preciousobjects",
    "refstorage",
    "relativeworktrees",
    "worktreeconfig",
];

#[derive(Clone)]
pub struct Config {
    pub hash: Kind,
    pub reftable: bool,
    pub bare: bool,
    pub ignore_case: bool,
    pub file_mode: bool,
    pub symlinks: bool,
    /// Lowest priority first.
    pub ignore_files: Vec<PathBuf>,
    pub attributes_file: Option<PathBuf>,
    /// Every file that these values came from, or would come from if it existed.
    pub sources: Vec<PathBuf>,
    safe_directories: Vec<PathBuf>,
}

/// The system's and the user's configuration files, as the environment places them.
pub fn global_files() -> Vec<(Source, PathBuf)> {
    let locate = |source: Source| Some((source, source.storage_location(&mut |name| std::env::var_os(name))?));
    [Source::System, Source::Git, Source::User].into_iter().filter_map(locate).collect()
}

impl Config {
    pub(super) fn load(repo: &Repo) -> Result<Self> {
        let local_path = repo.common_dir.join("config");
        let local = read(&local_path, Source::Local)?;
        let (hash, reftable) = format(&local, repo)?;
        let mut files = global_files();
        files.push((Source::Local, local_path));
        if local.boolean("extensions.worktreeConfig")? == Some(true) {
            files.push((Source::Worktree, repo.git_dir.join("config.worktree")));
        }

        let home = home::user_home();
        let expansion = gix::config::path::interpolate::Context { home_dir: home.as_deref(), ..Default::default() };
        let conditions = file::includes::conditional::Context { git_dir: Some(&repo.git_dir), branch_name: None };
        let mut all = File::default();
        let mut safe_directories = Vec::new();
        for (source, path) in &files {
            let mut file = if *source == Source::Local { local.clone() } else { read(path, *source)? };
            let includes = file::includes::Options::follow(expansion, conditions);
            file.resolve_includes(file::init::Options { includes, ..Default::default() })?;
            if !matches!(source, Source::Local | Source::Worktree) {
                let values = file.strings("safe.directory").unwrap_or_default();
                safe_directories.extend(values.iter().map(|value| crate::base::path::os(value).to_owned()));
            }
            all.append(file)?;
        }

        let flag = |key: &str, default| all.boolean(key).ok().flatten().unwrap_or(default);
        let user_file = |key: &str, name: &str| match all.path(key) {
            Some(path) => path.interpolate(expansion).ok().map(|path| repo.work_dir.join(path)),
            None => Some(home::xdg("XDG_CONFIG_HOME", ".config")?.join("git").join(name)),
        };
        let mut ignore_files = Vec::from_iter(user_file("core.excludesFile", "ignore"));
        ignore_files.push(repo.common_dir.join("info/exclude"));
        let mut sources: Vec<_> = files.into_iter().map(|(_, path)| path).collect();
        sources.extend(all.sections().filter_map(|section| section.meta().path.clone()));
        sources.sort();
        sources.dedup();
        Ok(Config {
            hash,
            reftable,
            bare: flag("core.bare", false),
            ignore_case: flag("core.ignoreCase", false),
            file_mode: flag("core.fileMode", true),
            symlinks: flag("core.symlinks", true),
            ignore_files,
            attributes_file: user_file("core.attributesFile", "attributes"),
            sources,
            safe_directories,
        })
    }

    pub(super) fn is_safe_directory(&self, dir: &Path) -> bool {
        self.safe_directories.iter().fold(false, |safe, entry| match entry.parent() {
            _ if entry.as_os_str().is_empty() => false,
            Some(parent) if entry.ends_with("*") => safe || dir.starts_with(parent),
            _ => safe || entry == dir,
        })
    }
}

fn read(path: &Path, source: Source) -> Result<File> {
    if !path.is_file() {
        return Ok(File::default());
    }
    File::from_path_no_includes(path.to_owned(), source).with_context(|| format!("cannot read {}", text::path(path)))
}

/// The repository's hash, and whether its refs are in a reftable.
fn format(local: &File, repo: &Repo) -> Result<(Kind, bool)> {
    let unknown = |what: String| {
        refuse(format!(
            "{} uses {}, which this snapfork does not know",
            text::path(&repo.common_dir),
            text::escape(what)
        ))
        .hint("upgrade snapfork")
    };
    let value = |key: &str| local.string(key).map(|value| value.to_str_lossy().to_lowercase());
    match value("core.repositoryFormatVersion").as_deref() {
        None | Some("0") => return Ok((Kind::Sha1, false)),
        Some("1") => {}
        Some(other) => return Err(unknown(format!("repository format {other}")).into()),
    }
    for section in local.sections_by_name("extensions").into_iter().flatten() {
        if let Some(name) = section.value_names().find(|name| !KNOWN_EXTENSIONS.contains(&&*name.to_lowercase())) {
            return Err(unknown(format!("the extension {name}")).into());
        }
    }
    let hash = match value("extensions.objectFormat").as_deref() {
        None | Some("sha1") => Kind::Sha1,
        Some("sha256") => Kind::Sha256,
        Some(other) => return Err(unknown(format!("the object format {other}")).into()),
    };
    match value("extensions.refStorage").as_deref() {
        None | Some("files") => Ok((hash, false)),
        Some("reftable") => Ok((hash, true)),
        Some(other) => Err(unknown(format!("the ref storage {other}")).into()),
    }
}
