//! Three-way merge of Git's index.

use std::collections::BTreeMap;

use gix::{
    bstr::{BStr, BString, ByteSlice},
    index::entry::Flags,
};

use super::merge::pick;
use crate::project::index::{self, Index};

/// Merges path by path. A path's entries, one or a conflict's three, go together. Returns the
/// paths that conflict too, which stay as they are in `ours`.
pub fn merge(base: &Index, ours: &Index, theirs: &Index) -> (Index, Vec<BString>) {
    let mut by_path = BTreeMap::<&BStr, [Vec<_>; 3]>::new();
    for (side, state) in [base, ours, theirs].map(Index::state).into_iter().enumerate() {
        for entry in state.entries() {
            let meaning = (entry.id, index::meaningful(entry.flags), entry.mode);
            by_path.entry(entry.path(state)).or_default()[side].push(meaning);
        }
    }
    let (mut picked, mut conflicts) = (BTreeMap::new(), Vec::new());
    for (&path, [base, ours, theirs]) in &by_path {
        let entries = pick(base, ours, theirs).unwrap_or_else(|| {
            conflicts.push(path.to_owned());
            ours
        });
        picked.extend((!entries.is_empty()).then_some((path, entries)));
    }

    // From ours, which says whether the index is sparse.
    let mut merged = ours.state().clone();
    merged.remove_entries(|_, _, _| true);
    merged.remove_tree();
    // A file cannot have entries below it, nor can a directory that a sparse index names whole.
    let is_leaf = |path: &[u8]| picked.get(path.as_bstr()).is_some_and(|entries| entries[0].1.stage_raw() == 0);
    for (&path, entries) in &picked {
        let mut slashes = path.find_iter("/").filter(|slash| slash + 1 < path.len());
        let is_covered = slashes.any(|slash| is_leaf(&path[..slash]) || is_leaf(&path[..=slash]));
        if is_covered || path.ends_with(b"/") && !merged.is_sparse() {
            conflicts.push(path.to_owned());
        }
        for &(id, mut flags, mode) in *entries {
            flags.set(Flags::EXTENDED, flags.intersects(Flags::INTENT_TO_ADD | Flags::SKIP_WORKTREE));
            merged.dangerously_push_entry(Default::default(), id, flags, mode, path);
        }
    }
    (Index::from_state(merged), conflicts)
}
