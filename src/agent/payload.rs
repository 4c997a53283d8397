//! Reads a hook's JSON lazily and leniently: a field that we do not need is never decoded, and one
//! of an unexpected type counts as absent.

use std::{borrow::Cow, collections::HashMap, fmt, path::PathBuf};

use serde::de::{Deserializer, Visitor};
use serde_json::value::RawValue;

use crate::base::error::{Context, Result};

#[derive(Default)]
pub struct Object<'a>(HashMap<Cow<'a, str>, &'a RawValue>);

/// JavaScript cuts strings between the halves of a surrogate pair, which no Rust string can hold.
struct Lossy;

impl Visitor<'_> for Lossy {
    type Value = String;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
        Ok(String::from_utf8_lossy(bytes).into_owned())
    }
}

impl<'a> Object<'a> {
    pub fn parse(input: &'a [u8]) -> Result<Self> {
        serde_json::from_slice(input).map(Object).context("it is not a JSON object")
    }

    fn of(value: &'a RawValue) -> Self {
        Object(serde_json::from_str(value.get()).unwrap_or_default())
    }

    pub fn text(&self, key: &str) -> Option<String> {
        serde_json::Deserializer::from_str(self.0.get(key)?.get()).deserialize_bytes(Lossy).ok()
    }

    pub fn require(&self, key: &str) -> Result<String> {
        self.text(key).filter(|text| !text.is_empty()).with_context(|| format!("it has no `{key}`"))
    }

    pub fn path(&self, key: &str) -> Option<PathBuf> {
        self.text(key).filter(|text| !text.is_empty()).map(PathBuf::from)
    }

    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|value| !matches!(value.get(), "null" | "false"))
    }

    pub fn object(&self, key: &str) -> Object<'a> {
        self.0.get(key).map(|value| Self::of(value)).unwrap_or_default()
    }

    pub fn objects(&self, key: &str) -> Vec<Object<'a>> {
        let list = self.0.get(key).and_then(|value| serde_json::from_str::<Vec<&RawValue>>(value.get()).ok());
        list.into_iter().flatten().map(Self::of).collect()
    }

    /// The length in bytes of a string.
    pub fn size(&self, key: &str) -> u64 {
        self.text(key).map_or(0, |text| text.len() as u64)
    }
}
