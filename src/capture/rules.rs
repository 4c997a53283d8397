//! Git's ignore rules and attributes, as a chain with a link for each directory that has any.
//! Nothing is parsed until a path needs it, which a tracked and unchanged one never does.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, OnceLock},
};

use gix::{
    attrs::{self, search::MetadataCollection},
    bstr::ByteSlice,
    glob::pattern::Case,
    ignore::Search,
};

use super::scope::Scope;
use crate::base::path;

pub const FILES: [&[u8]; 2] = [b".gitattributes", b".gitignore"];
const CONVERSIONS: [&str; 3] = ["filter", "ident", "working-tree-encoding"];
/// Git itself passes over larger ones.
const MAX_FILE_SIZE: u64 = 100 << 20;

pub struct Rules<'a> {
    scope: &'a Scope,
    /// The directory in the scope and the rules above it, or `None` for those of Git's configuration.
    link: Option<(&'a [u8], &'a Rules<'a>)>,
    /// The index's `.gitattributes`, which Git reads when the directory has none.
    staged_attributes: Option<Vec<u8>>,
    ignore: OnceLock<Search>,
    attributes: OnceLock<Option<Arc<Attributes>>>,
}

#[derive(Clone, Default)]
struct Attributes {
    /// Each file's directory and text, lowest priority first.
    files: Vec<(PathBuf, Vec<u8>)>,
    /// Set if any file so much as mentions a conversion.
    parsed: Option<(attrs::Search, MetadataCollection)>,
}

/// What Git does to a file's bytes before it stores them, line endings aside.
#[derive(Clone, Copy, PartialEq)]
pub enum Conversion {
    None,
    Builtin,
    Filter,
}

pub fn parse(text: &[u8], dir: &[u8]) -> Search {
    let mut search = Search::default();
    let _ = search.add_patterns_buffer(text, path::os(dir).join(".gitignore"), Some("".as_ref()), Default::default());
    search
}

/// Whether the last pattern that matches selects the path, if any does.
pub fn verdict(search: &Search, path: &[u8], is_dir: bool, case: Case) -> Option<bool> {
    search.pattern_matching_relative_path(path.as_bstr(), Some(is_dir), case).map(|found| !found.pattern.is_negative())
}

/// A rule file in the tree. Git does not follow one that is a symlink.
pub fn read_in_tree(file: &std::path::Path) -> Vec<u8> {
    let is_plain = fs::symlink_metadata(file).is_ok_and(|file| file.is_file() && file.len() <= MAX_FILE_SIZE);
    is_plain.then(|| fs::read(file).ok()).flatten().unwrap_or_default()
}

impl<'a> Rules<'a> {
    pub fn of_configuration(scope: &'a Scope) -> Self {
        Rules { scope, link: None, staged_attributes: None, ignore: OnceLock::new(), attributes: OnceLock::new() }
    }

    pub fn below(&'a self, dir: &'a [u8], staged_attributes: Option<Vec<u8>>) -> Self {
        Rules { link: Some((dir, self)), staged_attributes, ..Self::of_configuration(self.scope) }
    }

    fn case(&self) -> Case {
        if self.scope.config().is_some_and(|config| config.ignore_case) { Case::Fold } else { Case::Sensitive }
    }

    fn read(&self, dir: &[u8], name: &str) -> Vec<u8> {
        read_in_tree(&self.scope.dir.join(path::os(dir)).join(name))
    }

    /// `path` is relative to the scope, and no directory above it is ignored.
    pub fn ignores(&self, path: &[u8], is_dir: bool) -> bool {
        let search = self.ignore.get_or_init(|| match self.link {
            Some((dir, _)) => parse(&self.read(dir, ".gitignore"), dir),
            None => {
                let files = self.scope.config().into_iter().flat_map(|config| &config.ignore_files);
                Search {
                    patterns: files.flat_map(|file| parse(&fs::read(file).unwrap_or_default(), b"").patterns).collect(),
                }
            }
        });
        verdict(search, path, is_dir, self.case())
            .unwrap_or_else(|| self.link.is_some_and(|(_, above)| above.ignores(path, is_dir)))
    }

    fn attributes(&self) -> &Option<Arc<Attributes>> {
        self.attributes.get_or_init(|| {
            let (above, dir, text) = match self.link {
                Some((dir, above)) => (
                    above.attributes().clone()?,
                    dir,
                    self.staged_attributes.clone().unwrap_or_else(|| self.read(dir, ".gitattributes")),
                ),
                None => {
                    let file = self.scope.config()?.attributes_file.as_ref();
                    (Arc::default(), &b""[..], file.and_then(|file| fs::read(file).ok()).unwrap_or_default())
                }
            };
            if text.is_empty() && self.link.is_some() {
                return Some(above);
            }
            let mut files = above.files.clone();
            files.push((path::os(dir).to_owned(), text));
            // This one outranks every file in the tree.
            let info = fs::read(self.scope.repo.as_ref()?.common_dir.join("info/attributes")).unwrap_or_default();
            let info = (PathBuf::new(), info);
            let all = || files.iter().chain([&info]);
            let parsed = all().any(|(_, text)| CONVERSIONS.iter().any(|name| text.contains_str(name))).then(|| {
                let (mut search, mut names) = (attrs::Search::default(), MetadataCollection::default());
                for (dir, text) in all() {
                    let is_top = dir.as_os_str().is_empty();
                    let _ = search.add_patterns_buffer(
                        text,
                        dir.join(".gitattributes"),
                        Some("".as_ref()),
                        &mut names,
                        is_top,
                    );
                }
                (search, names)
            });
            Some(Arc::new(Attributes { files, parsed }))
        })
    }

    pub fn conversion(&self, path: &[u8]) -> Conversion {
        let Some((search, names)) = self.attributes().as_ref().and_then(|all| all.parsed.as_ref()) else {
            return Conversion::None;
        };
        let mut outcome = attrs::search::Outcome::default();
        outcome.initialize_with_selection(names, CONVERSIONS);
        search.pattern_matching_relative_path(path.as_bstr(), self.case(), Some(false), &mut outcome);
        match outcome.iter_selected().position(|found| found.assignment.state.is_set()) {
            None => Conversion::None,
            Some(0) => Conversion::Filter,
            Some(_) => Conversion::Builtin,
        }
    }
}
