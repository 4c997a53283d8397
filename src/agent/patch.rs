//! The patch format of OpenAI's models, in which one call edits several files.

use std::path::PathBuf;

use super::event::Action;

const HEADINGS: [&str; 4] = ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

pub fn action(patch: &str) -> Action {
    let path = |line: &str| HEADINGS.iter().find_map(|heading| Some(PathBuf::from(line.strip_prefix(heading)?.trim())));
    Action::Edit {
        paths: patch.lines().filter_map(path).collect(),
        // The line break takes the place of the plus sign.
        bytes: patch.lines().filter(|line| line.starts_with('+')).map(|line| line.len() as u64).sum(),
    }
}
