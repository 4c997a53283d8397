//! The docs list the very patterns that the program has.

use snapfork::capture::policy::{IGNORED_OUTPUT, SECRETS};

#[test]
fn the_docs_have_every_built_in_pattern() {
    let page = include_str!("../../docs/storage.md");
    let lists: Vec<Vec<_>> = page
        .split("```text")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap().split_whitespace().collect())
        .collect();
    assert_eq!(lists, [IGNORED_OUTPUT, SECRETS].map(|list| list.split_whitespace().collect::<Vec<_>>()));
}
