//! The steps that match a search, read from the timeline only as far as the user has looked.

use std::time::{Duration, Instant};

use gix::bstr::ByteSlice;
use snapfork::{
    base::error::Result,
    ops::{
        Workspace,
        history::{self, Filter, Logged},
    },
    vault::{
        names::{self, Names},
        record::Record,
    },
};

/// Keys are answered between slices, however far a search has to go.
const SLICE: Duration = Duration::from_millis(30);

pub struct Steps<'a> {
    pub workspace: &'a Workspace<'a>,
    filter: &'a Filter,
    pub names: Names,
    pub query: String,
    /// Newest first.
    pub found: Vec<Logged<'a>>,
    /// `None` once the oldest step has been read.
    unread: Option<Box<dyn Iterator<Item = Result<Logged<'a>>> + 'a>>,
}

impl<'a> Steps<'a> {
    pub fn new(workspace: &'a Workspace<'a>, filter: &'a Filter) -> Result<Self> {
        let names = workspace.vault.names()?;
        let mut steps = Steps { workspace, filter, names, query: String::new(), found: Vec::new(), unread: None };
        steps.search(String::new());
        Ok(steps)
    }

    /// Starts again from the newest step.
    pub fn search(&mut self, query: String) {
        self.query = query;
        self.found.clear();
        self.unread = Some(Box::new(self.workspace.log(&[], self.filter)));
    }

    pub fn has_unread(&self) -> bool {
        self.unread.is_some()
    }

    /// Reads on until `wanted` steps are found, or for one slice of time.
    pub fn read(&mut self, wanted: usize) -> Result<()> {
        let (started, query) = (Instant::now(), self.query.to_lowercase());
        while self.found.len() < wanted && started.elapsed() < SLICE {
            let Some(logged) = self.unread.as_mut().and_then(Iterator::next).transpose()? else {
                self.unread = None;
                break;
            };
            if query.is_empty() || self.matches(&logged, &query) {
                self.found.push(logged);
            }
        }
        Ok(())
    }

    pub fn name(&self, step: &Record) -> Option<&str> {
        names::name_of(&self.names, step.step)
    }

    pub fn title(&self, step: &Record) -> Option<&str> {
        self.workspace.activity.sessions.get(step.cause.session.as_ref()?)?.title.as_deref()
    }

    /// `query` is in lower case.
    fn matches(&self, logged: &Logged, query: &str) -> bool {
        let (step, cause) = (&logged.record, &logged.record.cause);
        let (has, described) = (|text: &str| text.to_lowercase().contains(query), history::describe(step));
        let texts = [Some(&cause.label), Some(&described), cause.prompt.as_ref()].map(|text| text.map(String::as_str));
        // A step whose files cannot be read can still be found by its words.
        let paths = || history::sample(&self.workspace.objects, logged.timeline, logged.position, usize::MAX);
        query.parse() == Ok(step.step)
            || history::is_of_session(step, query)
            || texts.into_iter().chain([self.name(step), self.title(step)]).flatten().any(has)
            || paths().is_ok_and(|paths| paths.iter().any(|path| has(&path.to_str_lossy())))
    }
}
