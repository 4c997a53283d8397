//! What the browser shows, and what each key does to that.

use ratatui::{
    crossterm::event::{self, KeyCode, KeyEvent, KeyModifiers},
    text::Line,
};
use snapfork::{
    base::error::Result,
    ops::{
        Workspace,
        history::{Filter, Logged},
    },
};

use super::{
    action::{Action, Runner},
    detail,
    steps::Steps,
};

/// Steps kept ready below the selected one: more than any screen shows.
const READ_AHEAD: usize = 300;
const SIDEWAYS: u16 = 16;

pub enum Mode {
    Browsing,
    Searching,
    /// The user is typing the action's name.
    Naming(Action),
    /// Lasts for one frame, which says why the next is slow to come.
    Rehearsing(Action),
    Preview {
        action: Action,
        text: Pane,
        is_refusal: bool,
    },
    Done(Option<Action>),
}

/// Text that scrolls.
#[derive(Default)]
pub struct Pane {
    pub lines: Vec<Line<'static>>,
    pub top: usize,
    pub left: u16,
    /// As last drawn.
    pub height: usize,
}

impl Pane {
    fn of(lines: Vec<Line<'static>>) -> Self {
        Pane { lines, ..Pane::default() }
    }

    fn scroll(&mut self, key: KeyCode) {
        let page = self.height.saturating_sub(2).max(1);
        match key {
            KeyCode::Down | KeyCode::Char('j' | 'J') => self.top += 1,
            KeyCode::Up | KeyCode::Char('k' | 'K') => self.top = self.top.saturating_sub(1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.top += page,
            KeyCode::PageUp => self.top = self.top.saturating_sub(page),
            KeyCode::Right | KeyCode::Char('l') => self.left = self.left.saturating_add(SIDEWAYS).min(2000),
            KeyCode::Left | KeyCode::Char('h') => self.left = self.left.saturating_sub(SIDEWAYS),
            _ => {}
        }
        self.top = self.top.min(self.lines.len().saturating_sub(self.height.max(1)));
    }
}

pub struct Browser<'a> {
    pub steps: Steps<'a>,
    pub runner: &'a Runner,
    pub mode: Mode,
    /// The place in the list that the user asked for, which may not have been read yet.
    wanted: usize,
    /// The first step on the screen.
    pub top: usize,
    pub detail: Pane,
    /// The step that `detail` is of.
    detailed: Option<u64>,
    /// Shown in place of the keys until the next one.
    pub notice: Option<String>,
}

impl<'a> Browser<'a> {
    pub fn new(workspace: &'a Workspace<'a>, filter: &'a Filter, runner: &'a Runner) -> Result<Self> {
        Ok(Browser {
            steps: Steps::new(workspace, filter)?,
            runner,
            mode: Mode::Browsing,
            wanted: 0,
            top: 0,
            detail: Pane::default(),
            detailed: None,
            notice: None,
        })
    }

    pub fn position(&self) -> usize {
        self.wanted.min(self.steps.found.len().saturating_sub(1))
    }

    pub fn selected(&self) -> Option<&Logged<'a>> {
        self.steps.found.get(self.position())
    }

    pub fn is_loading(&self) -> bool {
        self.steps.has_unread() && self.steps.found.len() < self.wanted.saturating_add(READ_AHEAD)
    }

    pub fn load(&mut self) -> Result<()> {
        self.steps.read(self.wanted.saturating_add(READ_AHEAD))
    }

    pub fn load_detail(&mut self) {
        let step = self.selected().map(|logged| logged.record.step);
        if step != self.detailed {
            let lines = self.selected().map(|logged| detail::of(self.steps.workspace, logged));
            (self.detail, self.detailed) = (Pane::of(lines.unwrap_or_default()), step);
        }
    }

    pub fn rehearse(&mut self) -> Result<()> {
        let Mode::Rehearsing(action) = &self.mode else { return Ok(()) };
        let said = self.runner.rehearse(action)?;
        // A key that was pressed before the preview could be read is no answer to it.
        while event::poll(std::time::Duration::ZERO)? {
            event::read()?;
        }
        let text = Pane::of(said.lines.iter().map(|line| detail::plain(line.as_bytes())).collect());
        self.mode = Mode::Preview { action: action.clone(), text, is_refusal: said.is_refusal };
        Ok(())
    }

    pub fn press(&mut self, key: KeyEvent) -> Result<()> {
        self.notice = None;
        if key.modifiers.contains(KeyModifiers::CONTROL) {
            if key.code == KeyCode::Char('c') {
                self.mode = Mode::Done(None);
            }
            return Ok(());
        }
        self.mode = match std::mem::replace(&mut self.mode, Mode::Browsing) {
            Mode::Browsing => self.browse(key.code),
            Mode::Searching => self.type_query(key.code),
            Mode::Naming(action) => type_name(action, key.code),
            Mode::Preview { action, is_refusal: false, .. } if key.code == KeyCode::Char('y') => {
                self.confirm(action)?
            }
            Mode::Preview { .. } if matches!(key.code, KeyCode::Esc | KeyCode::Char('n' | 'q')) => Mode::Browsing,
            Mode::Preview { action, mut text, is_refusal } => {
                text.scroll(key.code);
                Mode::Preview { action, text, is_refusal }
            }
            mode @ (Mode::Rehearsing(_) | Mode::Done(_)) => mode,
        };
        Ok(())
    }

    fn browse(&mut self, key: KeyCode) -> Mode {
        // Any key ends a jump to the oldest step where it has got to.
        self.wanted = self.position();
        match (key, self.selected().map(|logged| logged.record.step)) {
            (KeyCode::Esc, _) if !self.steps.query.is_empty() => self.search(String::new()),
            (KeyCode::Esc | KeyCode::Char('q'), _) => return Mode::Done(None),
            (KeyCode::Char('/'), _) => {
                self.search(String::new());
                return Mode::Searching;
            }
            (KeyCode::Down | KeyCode::Char('j'), _) => self.wanted += 1,
            (KeyCode::Up | KeyCode::Char('k'), _) => self.wanted = self.wanted.saturating_sub(1),
            (KeyCode::Home | KeyCode::Char('g'), _) => self.wanted = 0,
            (KeyCode::End | KeyCode::Char('G'), _) => self.wanted = usize::MAX,
            (KeyCode::Enter | KeyCode::Char('r'), Some(step)) => return Mode::Rehearsing(Action::Restore(step)),
            (KeyCode::Char('b'), Some(step)) => return Mode::Rehearsing(Action::RestoreBefore(step)),
            (KeyCode::Char('u'), Some(step)) => return Mode::Rehearsing(Action::Undo(step)),
            (KeyCode::Char('f'), Some(step)) => return Mode::Naming(Action::Fork(step, String::new())),
            (KeyCode::Char('n'), Some(step)) => return Mode::Naming(Action::Name(step, String::new())),
            _ => self.detail.scroll(key),
        }
        Mode::Browsing
    }

    fn search(&mut self, query: String) {
        self.steps.search(query);
        (self.wanted, self.top) = (0, 0);
    }

    fn type_query(&mut self, key: KeyCode) -> Mode {
        let mut query = self.steps.query.clone();
        match key {
            KeyCode::Enter => return Mode::Browsing,
            KeyCode::Esc | KeyCode::Up | KeyCode::Down if !query.is_empty() => return self.browse(key),
            KeyCode::Esc => return Mode::Browsing,
            _ if edit(&mut query, key) => self.search(query),
            _ => {}
        }
        Mode::Searching
    }

    /// Naming leaves the timeline as it is, so the browser stays. The rest end it.
    fn confirm(&mut self, action: Action) -> Result<Mode> {
        if !matches!(action, Action::Name(..)) {
            return Ok(Mode::Done(Some(action)));
        }
        self.notice = self.runner.perform(&action)?.lines.into_iter().next();
        self.steps.names = self.steps.workspace.vault.names()?;
        Ok(Mode::Browsing)
    }
}

fn type_name(mut action: Action, key: KeyCode) -> Mode {
    let is_optional = matches!(action, Action::Fork(..));
    let (Action::Fork(_, name) | Action::Name(_, name)) = &mut action else { return Mode::Browsing };
    match key {
        KeyCode::Esc => return Mode::Browsing,
        KeyCode::Enter if is_optional || !name.is_empty() => return Mode::Rehearsing(action),
        // It would be read as an option.
        KeyCode::Char('-') if name.is_empty() => {}
        _ => _ = edit(name, key),
    }
    Mode::Naming(action)
}

/// Returns whether the key changed `text`.
fn edit(text: &mut String, key: KeyCode) -> bool {
    match key {
        KeyCode::Char(typed) => {
            text.push(typed);
            true
        }
        KeyCode::Backspace => text.pop().is_some(),
        _ => false,
    }
}
