//! Names that users give to steps. They are kept apart from the steps, so that they can be removed.

use std::collections::BTreeMap;

use super::{Lock, Vault, rev};
use crate::base::{
    durable,
    error::{Result, refuse},
    text,
};

pub type Names = BTreeMap<String, u64>;

/// Refuses a name that could be read as anything else in a REV.
pub fn check(name: &str) -> Result<()> {
    let is_odd = |c: char| c.is_control() || matches!(c, '~' | ':');
    if name.is_empty() || name.len() > 200 || name.starts_with('-') || name.contains(is_odd) || rev::is_reserved(name) {
        return Err(refuse(format!("`{}` cannot name a step", text::escape(text::shorten(name, 60))))
            .hint("use up to 200 bytes without `~` or `:`, and not a number, a time, `@`, `prompt` or `green`")
            .into());
    }
    Ok(())
}

pub fn name_of(names: &Names, step: u64) -> Option<&str> {
    names.iter().find(|(_, named)| **named == step).map(|(name, _)| name.as_str())
}

impl Vault {
    pub fn names(&self) -> Result<Names> {
        Ok(durable::read_json(&self.dir().join("names.json"))?.unwrap_or_default())
    }

    /// Gives `name` to a step, or to none, and returns the step that had it.
    pub fn set_name(&self, name: &str, step: Option<u64>) -> Result<Option<u64>> {
        let _lock = Lock::exclusive(&self.dir().join("names.lock"))?;
        let mut names = self.names()?;
        let previous = match step {
            Some(step) => names.insert(name.into(), step),
            None => names.remove(name),
        };
        durable::write_json(&self.dir().join("names.json"), &names)?;
        Ok(previous)
    }
}
