//! The terminal. The answer goes to standard output, and narration to standard error.

use std::{
    fmt::Display,
    io::{self, BufWriter, IsTerminal, Stdout, Write},
    sync::{Mutex, MutexGuard},
    time::{Duration, Instant},
};

use anstream::{AutoStream, ColorChoice};
use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use snapfork::base::{progress::Progress, text};

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const RED: Style = AnsiColor::Red.on_default();
pub const GREEN: Style = AnsiColor::Green.on_default();
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
pub const CYAN: Style = AnsiColor::Cyan.on_default();

/// Work that ends sooner shows no bar.
const BAR_DELAY: Duration = Duration::from_millis(400);

pub struct Ui {
    out: Mutex<BufWriter<Answer>>,
    pub is_terminal: bool,
    /// For standard output, and for standard error.
    has_colour: [bool; 2],
    shows_progress: bool,
    bar: Mutex<Option<(ProgressBar, Instant)>>,
}

/// Standard output, which remembers that its reader has gone.
pub struct Answer {
    out: Stdout,
    is_unread: bool,
}

impl Answer {
    fn watch<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|error| self.is_unread |= error.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl Write for Answer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.out.write(bytes);
        self.watch(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.out.flush();
        self.watch(outcome)
    }
}

fn paint(has_colour: bool, style: Style, text: impl Display) -> String {
    if has_colour { format!("{style}{text}{style:#}") } else { text.to_string() }
}

impl Ui {
    pub fn new() -> Self {
        let (out, err) = (io::stdout(), io::stderr());
        Ui {
            is_terminal: out.is_terminal(),
            has_colour: [AutoStream::choice(&out), AutoStream::choice(&err)].map(|choice| choice != ColorChoice::Never),
            shows_progress: err.is_terminal(),
            out: Mutex::new(BufWriter::with_capacity(64 << 10, Answer { out, is_unread: false })),
            bar: Mutex::new(None),
        }
    }

    /// For bytes that must arrive as they are.
    pub fn raw(&self) -> MutexGuard<'_, BufWriter<Answer>> {
        self.out.lock().expect("no holder panics")
    }

    /// One line of the answer. Users' text in it must have been escaped.
    pub fn line(&self, line: impl Display) -> io::Result<()> {
        writeln!(self.raw(), "{line}")
    }

    pub fn json(&self, value: &serde_json::Value) -> io::Result<()> {
        // JSON escapes the control characters below space, and a terminal obeys a few more.
        let escape = |c: char| if c.is_control() { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
        let text = value.to_string();
        if text.contains(char::is_control) {
            self.line(text.chars().map(escape).collect::<String>())
        } else {
            self.line(text)
        }
    }

    pub fn flush(&self) -> io::Result<()> {
        self.raw().flush()
    }

    /// Whether the reader of the answer has gone, as `head` does.
    pub fn is_unread(&self) -> bool {
        self.raw().get_ref().is_unread
    }

    /// Styles part of the answer.
    pub fn paint(&self, style: Style, text: impl Display) -> String {
        paint(self.has_colour[0], style, text)
    }

    pub fn say(&self, line: impl Display) {
        self.narrate("", Style::new(), line);
    }

    pub fn note(&self, line: impl Display) {
        self.narrate("note: ", CYAN.bold(), line);
    }

    pub fn hint(&self, line: impl Display) {
        self.narrate("hint: ", CYAN.bold(), line);
    }

    pub fn warn(&self, line: impl Display) {
        self.narrate("warning: ", YELLOW.bold(), line);
    }

    pub fn error(&self, line: impl Display) {
        self.narrate("error: ", RED.bold(), line);
    }

    pub fn warn_all(&self, warnings: &mut Vec<String>) {
        warnings.drain(..).for_each(|warning| self.warn(warning));
    }

    fn narrate(&self, label: &str, style: Style, line: impl Display) {
        self.finish();
        // So that the two streams arrive in order. A closed pipe is met again by the next write.
        let _ = self.flush();
        // A library's message can quote a path as it is.
        let line = text::escape_lines(line.to_string());
        let _ = writeln!(io::stderr(), "{}{line}", paint(self.has_colour[1] && !label.is_empty(), style, label));
    }

    /// Asks a question. Without a terminal the answer is no.
    pub fn confirm(&self, question: &str) -> bool {
        let mut answer = String::new();
        io::stdin().is_terminal()
            && self.shows_progress
            && write!(io::stderr(), "{question} [y/N] ").is_ok()
            && io::stdin().read_line(&mut answer).is_ok()
            && matches!(answer.trim(), "y" | "Y" | "yes")
    }

    /// Where a patch or a file goes: through unchanged, unless a terminal would obey what is in it.
    pub fn content(&self, is_patch: bool) -> impl Write {
        Content { ui: self, is_patch, line: Vec::new(), in_header: false }
    }
}

struct Content<'a> {
    ui: &'a Ui,
    is_patch: bool,
    line: Vec<u8>,
    in_header: bool,
}

impl Content<'_> {
    fn end_line(&mut self) -> io::Result<()> {
        let line = std::mem::take(&mut self.line);
        self.in_header = line.starts_with(b"diff --git") || self.in_header && !line.starts_with(b"@@");
        let style = match line.first() {
            _ if !self.is_patch => Style::new(),
            _ if self.in_header => BOLD,
            Some(b'@') => CYAN,
            Some(b'+') => GREEN,
            Some(b'-') => RED,
            _ => Style::new(),
        };
        let text = line.strip_suffix(b"\n").unwrap_or(&line);
        self.ui.line(self.ui.paint(style, text::escape_lines(text.strip_suffix(b"\r").unwrap_or(text))))
    }
}

impl Write for Content<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.ui.is_terminal {
            return self.ui.raw().write(bytes);
        }
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(part);
            if part.ends_with(b"\n") || self.line.len() > 1 << 20 {
                self.end_line()?;
            }
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.line.is_empty() { Ok(()) } else { self.end_line() }
    }
}

impl Progress for Ui {
    fn start(&self, what: &'static str, total: u64) {
        self.finish();
        if self.shows_progress {
            let template = if total == 0 { "{msg}: {human_pos}" } else { "{msg} {bar:30} {percent}%" };
            let style = ProgressStyle::with_template(template).expect("the templates are valid");
            let bar = ProgressBar::with_draw_target(Some(total), ProgressDrawTarget::hidden())
                .with_style(style)
                .with_message(what);
            *self.bar.lock().expect("no holder panics") = Some((bar, Instant::now()));
        }
    }

    fn advance(&self, units: u64) {
        if let Some((bar, started)) =
            self.shows_progress.then(|| self.bar.lock().expect("no holder panics")).as_deref().and_then(Option::as_ref)
        {
            if bar.is_hidden() && started.elapsed() > BAR_DELAY {
                bar.set_draw_target(ProgressDrawTarget::stderr());
            }
            bar.inc(units);
        }
    }

    fn finish(&self) {
        if let Some((bar, _)) = self.bar.lock().expect("no holder panics").take() {
            bar.finish_and_clear();
        }
    }
}
