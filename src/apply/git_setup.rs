//! A repository's configuration and hooks. They are the user's to edit, so an undo only brings
//! back what was lost: whole files, and the sections that go with a branch, remote or submodule.

use std::collections::BTreeSet;

use gix::{
    ObjectId,
    bstr::{BStr, BString, ByteSlice},
    config::{File, file::Metadata},
};

use crate::{
    base::{codec::Coded, error::Result},
    vault::{
        objects::Objects,
        repo_state::{GitFile, GitFiles, RepoState},
    },
};

const CONFIG: &str = "config";
const SECTIONS: [&str; 3] = ["branch", "remote", "submodule"];

/// Such as `("remote", "origin")`.
type Section = (&'static str, BString);

#[derive(Clone)]
pub struct Setup<'a> {
    objects: &'a Objects,
    files: GitFiles,
    config: File,
}

fn section_of(name: &BStr, subsection: Option<&BStr>) -> Option<Section> {
    Some((SECTIONS.into_iter().find(|known| name == *known)?, subsection?.to_owned()))
}

impl<'a> Setup<'a> {
    pub fn of(objects: &'a Objects, repo: &RepoState) -> Result<Self> {
        let mut setup = Setup { objects, files: objects.setup_files(repo)?, config: File::default() };
        setup.config = File::from_bytes_no_includes(&setup.text(CONFIG.into())?, Metadata::api(), Default::default())?;
        Ok(setup)
    }

    fn text(&self, name: &BStr) -> Result<Vec<u8>> {
        match self.files.get(name) {
            Some(GitFile::File(content, _)) => self.objects.read_content(content),
            _ => Ok(Vec::new()),
        }
    }

    /// Git itself removes `shallow`, once it has fetched the rest.
    fn names(&self) -> impl Iterator<Item = &BString> {
        self.files.keys().filter(|name| *name != "shallow")
    }

    fn sections(&self) -> BTreeSet<Section> {
        let headers = self.config.sections().map(|section| section.header());
        headers.filter_map(|header| section_of(header.name(), header.subsection_name())).collect()
    }

    /// Whether `later` lacks a file or a remote. A branch or a submodule shows in other ways.
    pub fn has_more_than(&self, later: &Setup) -> bool {
        self.names().any(|name| !later.files.contains_key(name))
            || self.sections().difference(&later.sections()).any(|(kind, _)| *kind == "remote")
    }

    /// Adds what `was` had and `became` lacks, unless it is there again.
    pub fn regain(&mut self, was: &Setup, became: &Setup) -> Result<()> {
        for name in was.names().filter(|name| !became.files.contains_key(*name)) {
            self.files.entry(name.clone()).or_insert_with(|| was.files[name].clone());
        }
        let (present, mut config) = (&self.sections() | &became.sections(), self.text(CONFIG.into())?);
        for section in was.config.sections() {
            let header = section.header();
            if section_of(header.name(), header.subsection_name()).is_some_and(|found| !present.contains(&found)) {
                config.extend(config.last().is_some_and(|last| *last != b'\n').then_some(b'\n'));
                config.extend(section.to_bstring().iter());
            }
        }
        self.config = File::from_bytes_no_includes(&config, Metadata::api(), Default::default())?;
        self.store_config(&config)
    }

    /// Takes out the sections that [`Self::regain`] added on the way from `was` to `became`.
    pub fn give_up(&mut self, was: &Setup, became: &Setup) -> Result<()> {
        for (kind, name) in became.sections().difference(&was.sections()) {
            if self.config.remove_section(kind, Some(name.as_bstr())).is_some() {
                self.store_config(&self.config.to_bstring())?;
            }
        }
        Ok(())
    }

    fn store_config(&mut self, text: &[u8]) -> Result<()> {
        if let Some(GitFile::File(content, _)) = self.files.get_mut(CONFIG.as_bytes().as_bstr()) {
            *content = self.objects.put_bytes(text)?;
        }
        Ok(())
    }

    /// Every line of every file, in no order: a section that comes back goes to the end.
    pub fn lines(&self) -> Result<BTreeSet<(BString, BString)>> {
        let mut lines = BTreeSet::new();
        for name in self.names() {
            lines.extend(self.text(name.as_bstr())?.lines().map(|line| (name.clone(), line.into())));
        }
        Ok(lines)
    }

    pub fn store(&self) -> Result<ObjectId> {
        self.objects.put_json(&self.files.encode())
    }
}
