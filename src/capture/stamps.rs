//! Finds, by path, the files whose stamps are evidence of their content.

use gix::bstr::{BString, ByteSlice};

use super::{
    Known,
    cache::Cache,
    node::{Dir, Node},
};
use crate::{
    base::{path, stamp::Stamp},
    vault::content::Content,
};

/// What a scan saw, and what was written since. A stamp that is out of date only fails to match.
#[derive(Clone, Copy, Default)]
pub struct Stamps<'a> {
    pub cache: Option<&'a Cache>,
    pub written: Option<&'a Known>,
}

impl<'a> Stamps<'a> {
    /// A lookup that decodes each directory once, if it is given paths in order.
    pub fn finder(self) -> impl FnMut(&[u8]) -> Option<(Stamp, Content)> + 'a {
        let open = move |node: Option<&Node>| self.cache?.dir(node?.below.cached);
        let root = open(self.cache.map(Cache::root).as_ref());
        let mut above: Vec<(BString, Dir)> = vec![(BString::default(), root.unwrap_or_default())];
        move |file| {
            if let Some(found) = self.written.and_then(|written| written.get(file.as_bstr())) {
                return Some(*found);
            }
            let (wanted, name) = path::split(file);
            loop {
                let (at, dir) = above.last().expect("the root holds every path");
                match path::below(wanted, at).map(|rest| path::names(rest).next()) {
                    None => drop(above.pop()),
                    Some(Some(next)) => above.push((path::join(at, next), open(dir.find(next)).unwrap_or_default())),
                    Some(None) => return dir.find(name)?.evidence(),
                }
            }
        }
    }
}
