//! Draws the browser: the timeline, the selected step or a preview, and a line of keys.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::Stylize,
    text::{Line, Span},
    widgets::{Block, Paragraph, Wrap},
};
use snapfork::{
    base::text,
    ops::history::{self, Logged},
    vault::record::{Outcome, Record},
};

use super::{
    action::Action,
    state::{Browser, Mode, Pane},
    steps::Steps,
};
use crate::cli::report;

/// From this width, the two panes are side by side.
const WIDE: u16 = 150;

pub fn draw(frame: &mut Frame, browser: &mut Browser) {
    let [main, bottom] = Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]).areas(frame.area());
    let shares = [Constraint::Percentage(45), Constraint::Fill(1)];
    let [list, side] =
        if main.width < WIDE { Layout::vertical(shares) } else { Layout::horizontal(shares) }.areas(main);
    frame.render_widget(keys(browser), bottom);
    timeline(frame, list, browser);

    let heading = browser.selected().map(|logged| &logged.record);
    let heading = heading.map(|step| format!(" Step {}: {} ", step.step, history::describe(step)));
    if let Mode::Preview { action, text, .. } = &mut browser.mode {
        let title = format!(" Preview: {} ", browser.runner.label(action));
        let block = Block::bordered().title(title.bold()).border_style(ratatui::style::Color::Yellow);
        frame.render_widget(pane(text, side).wrap(Wrap { trim: false }).block(block), side);
    } else {
        let (block, left) = (Block::bordered().title(heading.unwrap_or_default().bold()), browser.detail.left);
        frame.render_widget(pane(&mut browser.detail, side).scroll((0, left)).block(block), side);
    }
}

fn pane(text: &mut Pane, area: Rect) -> Paragraph<'static> {
    text.height = usize::from(area.height.saturating_sub(2));
    Paragraph::new(text.lines.iter().skip(text.top).take(text.height).cloned().collect::<Vec<_>>())
}

fn timeline(frame: &mut Frame, area: Rect, browser: &mut Browser) {
    let (steps, selected) = (&browser.steps, browser.position());
    let (height, width) = (usize::from(area.height.saturating_sub(2)), usize::from(area.width.saturating_sub(2)));
    // The step at the top has its heading too, so the prompt is always in sight.
    let lines_from = |top: usize, end: usize| {
        let mut lines = Vec::new();
        for (at, logged) in steps.found.iter().enumerate().take(end).skip(top) {
            if at == top || !is_same_group(&steps.found[at - 1].record, &logged.record) {
                lines.push(heading(steps, &logged.record, width));
            }
            lines.push(row(steps, logged, at == selected, width));
        }
        lines
    };
    let mut top = browser.top.clamp(selected.saturating_sub(height), selected);
    while top < selected && lines_from(top, selected + 1).len() > height {
        top += 1;
    }
    let mut lines = lines_from(top, top + height);
    if lines.is_empty() && !browser.is_loading() {
        lines.push(Line::from("No step matches.").dim());
    }

    let more = if steps.has_unread() { "+" } else { "" };
    let place = format!(" {} of {}{more} ", (selected + 1).min(steps.found.len()), steps.found.len());
    let title = match steps.query.as_str() {
        "" => format!(" {} ", text::path(&steps.workspace.project.root)),
        query => format!(" Steps that match \"{}\" ", text::escape(query)),
    };
    let block = Block::bordered().title(title.bold()).title_bottom(Line::from(place).right_aligned());
    frame.render_widget(Paragraph::new(lines).block(block), area);
    browser.top = top;
}

fn is_same_group(a: &Record, b: &Record) -> bool {
    (&a.cause.session, &a.cause.prompt) == (&b.cause.session, &b.cause.prompt)
}

fn heading(steps: &Steps, step: &Record, width: usize) -> Line<'static> {
    let Some(session) = &step.cause.session else { return Line::from("(no session)").dim() };
    let title = steps.title(step).map(|title| format!(", {}", text::escape(text::shorten(title, 24))));
    let session = format!("(session {}{})", history::short_session(session), title.unwrap_or_default()).dim();
    let Some(prompt) = &step.cause.prompt else { return session.into() };
    let prompt = fit(&format!("> {}", text::escape(prompt)), width.saturating_sub(session.width() + 2));
    Line::from(vec![prompt.bold(), "  ".into(), session])
}

fn row(steps: &Steps, logged: &Logged, is_selected: bool, width: usize) -> Line<'static> {
    let (step, counts) = (&logged.record, logged.record.counts);
    let count = |sign: char, count: usize| (count > 0).then(|| format!(" {sign}{count}"));
    let tags = [
        count('+', counts.added).map(Stylize::green),
        count('~', counts.modified).map(Stylize::yellow),
        count('-', counts.deleted).map(Stylize::red),
        steps.name(step).map(|name| format!(" [{}]", text::escape(text::shorten(name, 30))).cyan()),
        step.git_changed.then(|| " [git]".dim()),
        step.cause.shared.then(|| " [shared]".yellow()),
        logged.verified.map(|outcome| match outcome {
            Outcome::Passed => " [verified]".green(),
            Outcome::Failed => " [failed verification]".red(),
            Outcome::Interrupted => " [verification interrupted]".dim(),
        }),
    ];
    let mut spans = vec![
        Span::from(if is_selected { "▶" } else { " " }),
        format!("{:>5}", step.step).yellow(),
        format!("  {}  ", report::clock(step.time)).dim(),
    ];
    let taken: usize = spans.iter().chain(tags.iter().flatten()).map(Span::width).sum();
    spans.push(format!("{} ", fit(&history::describe(step), width.saturating_sub(taken + 1).max(12))).into());
    spans.extend(tags.into_iter().flatten());
    if is_selected { Line::from(spans).reversed() } else { Line::from(spans) }
}

/// As much of `text` as takes `width` columns.
fn fit(text: &str, width: usize) -> String {
    let mut shortened = (0..=width).rev().map(|chars| text::shorten(text, chars));
    shortened.find(|text| Span::raw(text).width() <= width).unwrap_or_default()
}

fn keys(browser: &Browser) -> Line<'static> {
    let keys = |keys: &[(&'static str, &'static str)]| -> Vec<Span> {
        keys.iter().flat_map(|(key, what)| [key.cyan().bold(), format!(" {what}  ").into()]).collect()
    };
    let input = |question: String, typed: &str, enter| {
        let typed = vec![question.bold(), text::escape(typed).into(), " ".reversed(), "  ".into()];
        [typed, keys(&[("Enter", enter), ("Esc", "cancel")])].concat()
    };
    Line::from(match (&browser.mode, &browser.notice) {
        (_, Some(notice)) => vec![text::escape(notice).bold()],
        (Mode::Searching, _) => input("Search: ".into(), &browser.steps.query, "done"),
        (Mode::Naming(Action::Name(step, name)), _) => input(format!("Name for step {step}: "), name, "preview"),
        (Mode::Naming(Action::Fork(_, name)), _) => input("Name for the fork (optional): ".into(), name, "preview"),
        (Mode::Rehearsing(_), _) => vec!["Working out what would change…".bold()],
        (Mode::Preview { is_refusal: true, .. }, _) => keys(&[("Esc", "back")]),
        (Mode::Preview { .. }, _) => keys(&[("y", "do it"), ("Esc", "back"), ("↑↓", "scroll")]),
        _ => keys(&[
            ("/", "search"),
            ("r", "restore"),
            ("b", "before it"),
            ("u", "undo"),
            ("f", "fork"),
            ("n", "name"),
            ("PgDn", "diff"),
            ("q", "quit"),
        ]),
    })
}
