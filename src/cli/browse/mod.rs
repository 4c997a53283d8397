//! The timeline in a terminal UI. It only reads: whatever the user picks is an ordinary command,
//! shown first with `--dry-run`.

mod action;
mod detail;
mod state;
mod steps;
mod view;

use std::{
    ffi::OsString,
    io::{self, IsTerminal},
    process::ExitCode,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use ratatui::{
    DefaultTerminal,
    crossterm::event::{self, Event, KeyEventKind},
};
use signal_hook::consts::{SIGINT, SIGTERM};
use snapfork::{
    base::error::{Context, Result, refuse},
    ops::{Access, history::Filter},
};

use self::{
    action::Runner,
    state::{Browser, Mode},
};
use super::{app::App, report};

/// How long a signal may wait to be noticed.
const TICK: Duration = Duration::from_millis(200);

pub fn has_terminal() -> bool {
    io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// `restore_options` go to `restore`, should the user pick that.
pub fn run(app: &App, restore_options: Vec<OsString>) -> Result<ExitCode> {
    if !has_terminal() {
        return Err(refuse("`browse` needs a terminal")
            .hint("`snapfork log` lists the steps, and `snapfork show REV` shows one")
            .into());
    }
    let workspace = app.open(app.protected()?, Access::Read)?;
    let (filter, runner) = (Filter::default(), Runner::new(app, restore_options)?);
    let mut browser = Browser::new(&workspace, &filter, &runner)?;

    // Not SIGHUP: there is then no terminal left to put back.
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, is_stopped.clone())?;
    }
    // This also has a panic put the terminal back before its message is printed.
    let outcome = ratatui::try_init()
        .context("cannot use the terminal")
        .and_then(|mut terminal| interact(&mut terminal, &mut browser, &is_stopped));
    ratatui::restore();
    outcome?;
    match browser.mode {
        Mode::Done(Some(action)) => Err(runner.hand_over(&action)),
        mode => Ok(report::exit(matches!(mode, Mode::Done(None)))),
    }
}

fn interact(terminal: &mut DefaultTerminal, browser: &mut Browser, is_stopped: &AtomicBool) -> Result<()> {
    while !is_stopped.load(Ordering::Relaxed) && !matches!(browser.mode, Mode::Done(_)) {
        browser.load()?;
        // A key that is held down must not wait for the diff of each step that it passes.
        if !event::poll(Duration::ZERO)? {
            browser.load_detail();
            terminal.draw(|frame| view::draw(frame, browser))?;
        }
        if matches!(browser.mode, Mode::Rehearsing(_)) {
            browser.rehearse()?;
        } else if event::poll(if browser.is_loading() { Duration::ZERO } else { TICK })?
            && let Event::Key(key) = event::read()?
            && key.kind == KeyEventKind::Press
        {
            browser.press(key)?;
        }
    }
    Ok(())
}
