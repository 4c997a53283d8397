//! Users' text on its way to a terminal or a shell, where it must stay text.

use std::{fmt::Write, os::unix::ffi::OsStrExt, path::Path};

/// Shows `bytes` on one line, with control characters and invalid UTF-8 as escapes.
pub fn escape(bytes: impl AsRef<[u8]>) -> String {
    let mut out = String::new();
    for chunk in bytes.as_ref().utf8_chunks() {
        for c in chunk.valid().chars() {
            if is_hidden(c) { out.extend(c.escape_default()) } else { out.push(c) }
        }
        for byte in chunk.invalid() {
            write!(out, "\\x{byte:02x}").expect("writing to a string cannot fail");
        }
    }
    out
}

/// Like [`escape`], but keeps line breaks and tabs.
pub fn escape_lines(bytes: impl AsRef<[u8]>) -> String {
    let line = |line: &[u8]| line.split(|&b| b == b'\t').map(escape).collect::<Vec<_>>().join("\t");
    bytes.as_ref().split(|&b| b == b'\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Control characters, and the marks that reorder what a terminal shows.
fn is_hidden(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

pub fn path(path: &Path) -> String {
    escape(path.as_os_str().as_bytes())
}

/// One word of a command that the user can paste into a shell.
pub fn word(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    match std::str::from_utf8(bytes).ok().filter(|text| !text.chars().any(is_hidden)).map(shlex::try_quote) {
        Some(Ok(quoted)) => quoted.into_owned(),
        _ => format!("$'{}'", bytes.escape_ascii()),
    }
}

pub fn path_word(path: &Path) -> String {
    word(path.as_os_str().as_bytes())
}

/// At most `limit` characters of `text`, with an ellipsis for the rest.
pub fn shorten(text: &str, limit: usize) -> String {
    match text.char_indices().nth(limit) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}

/// `1 file`, `2 files`.
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// The first `limit` items, and how many more there are.
pub fn some_of<T: AsRef<[u8]>>(items: impl IntoIterator<Item = T>, limit: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(limit).map(escape).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// Git's own test: a zero byte near the start.
pub fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(8000)].contains(&0)
}

/// A file's text without the byte-order mark that some editors put first.
pub fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}
