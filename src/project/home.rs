//! Where snapfork keeps things outside any project.

use std::path::{Path, PathBuf};

use crate::base::{
    error::{Result, refuse},
    path,
};

/// An environment variable that holds a path. An empty one counts as unset.
pub fn env_path(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}

pub fn user_home() -> Option<PathBuf> {
    std::env::home_dir().filter(|home| home.is_absolute())
}

/// An XDG base directory. The specification has relative values ignored.
pub fn xdg(variable: &str, default: &str) -> Option<PathBuf> {
    env_path(variable).filter(|dir| dir.is_absolute()).or_else(|| Some(user_home()?.join(default)))
}

pub fn user_settings() -> Option<PathBuf> {
    Some(xdg("XDG_CONFIG_HOME", ".config")?.join("snapfork/config.toml"))
}

/// The directory that holds every vault and the registry of paths.
#[derive(Clone)]
pub struct Home(PathBuf);

impl Home {
    pub fn find() -> Result<Self> {
        let dir = env_path("SNAPFORK_HOME").or_else(|| Some(xdg("XDG_DATA_HOME", ".local/share")?.join("snapfork")));
        match dir {
            Some(dir) if dir.is_absolute() => Ok(Home(path::resolve(&dir))),
            // A relative one would name a different place from each directory.
            Some(_) => Err(refuse("SNAPFORK_HOME is not an absolute path").into()),
            None => Err(refuse("there is no place for snapshots: HOME is not set").hint("set SNAPFORK_HOME").into()),
        }
    }

    pub fn dir(&self) -> &Path {
        &self.0
    }

    pub fn vaults(&self) -> PathBuf {
        self.0.join("vaults")
    }
}
