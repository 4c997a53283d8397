//! The paths that may have changed since the cache was written.

use std::collections::BTreeMap;

use gix::bstr::{BString, ByteSlice};

use crate::base::path;

#[derive(Clone, Default)]
pub struct Dirty {
    /// Anything at or below this path may have changed.
    all: bool,
    /// Read this file even if its metadata is as it was.
    reread: bool,
    /// Judge the entries of this directory afresh, though they and the rules are as they were.
    recast: bool,
    below: BTreeMap<BString, Dirty>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Doubt {
    /// Check the path's own metadata.
    Path,
    Content,
    /// Check everything below it too.
    Tree,
}

pub(super) static CLEAN: Dirty = Dirty { all: false, reread: false, recast: false, below: BTreeMap::new() };
pub(super) static ALL: Dirty = Dirty { all: true, reread: false, recast: false, below: BTreeMap::new() };

impl Dirty {
    pub fn everything() -> Self {
        ALL.clone()
    }

    fn node(&mut self, path: &[u8]) -> &mut Dirty {
        let mut at = self;
        for name in path::names(path) {
            let all = at.all;
            at = at.below.entry(name.into()).or_insert_with(|| Dirty { all, ..Dirty::default() });
        }
        at
    }

    pub fn recast(&mut self, dir: &[u8]) {
        self.node(dir).recast = true;
    }

    pub fn add(&mut self, path: &[u8], doubt: Doubt) {
        let at = self.node(path);
        at.reread |= doubt >= Doubt::Content;
        if doubt == Doubt::Tree {
            at.widen();
        }
    }

    fn widen(&mut self) {
        self.all = true;
        self.below.values_mut().for_each(Dirty::widen);
    }

    /// `None` if nothing at or below `name` has changed.
    pub(super) fn child(&self, name: &[u8]) -> Option<&Dirty> {
        self.below.get(name.as_bstr()).or(self.all.then_some(&ALL))
    }

    pub(super) fn wants_recast(&self) -> bool {
        self.recast
    }

    pub(super) fn wants_reread(&self) -> bool {
        self.reread
    }

    /// How many paths are named, or `None` if whole trees are.
    pub(super) fn size(&self) -> Option<usize> {
        self.below.values().try_fold(1, |sum, below| Some(sum + below.size()?)).filter(|_| !self.all)
    }
}
