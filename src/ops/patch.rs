//! Changes as a patch that `git apply` takes.

use std::io::{self, Write};

use gix::{
    ObjectId,
    bstr::{BString, ByteSlice},
    diff::blob::{Algorithm, Hunk, InternedInput, diff_with_slider_heuristics, sources::byte_lines},
    objs::tree::EntryKind,
    zlib::{Compression, stream::deflate},
};

use crate::{
    base::error::Result,
    vault::{content::Content, diff::Change, objects::Objects, tree::Entry},
};

const CONTEXT: u32 = 3;

pub struct Patch<'a> {
    pub objects: &'a Objects,
    /// Include the data of binary files, without which the patch is for reading only.
    pub binary: bool,
}

type Side = Option<(EntryKind, Content)>;

fn side(entry: Option<Entry>) -> Side {
    entry?.git_kind().zip(entry?.content())
}

fn quoted(prefix: &str, path: &[u8]) -> BString {
    gix::quote::ansi_c::quote([prefix.as_bytes(), path].concat().as_bstr()).into_owned()
}

impl Patch<'_> {
    /// Directories, and permissions beyond the executable bit, have no place in a patch.
    pub fn write(&self, changes: &[Change], out: &mut dyn Write) -> Result<()> {
        for change in changes.iter().filter(|change| change.gap().is_none()) {
            let is_link = |(kind, _): (EntryKind, Content)| kind == EntryKind::Link;
            match (side(change.old), side(change.new)) {
                (Some(old), Some(new)) if is_link(old) != is_link(new) => {
                    self.file(&change.path, Some(old), None, out)?;
                    self.file(&change.path, None, Some(new), out)?;
                }
                (old, new) if old.map(|(kind, old)| (kind, old.id)) != new.map(|(kind, new)| (kind, new.id)) => {
                    self.file(&change.path, old, new, out)?
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn file(&self, path: &[u8], old: Side, new: Side, out: &mut dyn Write) -> Result<()> {
        let names = [quoted("a/", path), quoted("b/", path)];
        out.write_all(&[b"diff --git ", names[0].as_slice(), b" ", &names[1], b"\n"].concat())?;
        let mode = |side: Side| side.map(|(kind, _)| kind.as_octal_str());
        let mut shared_mode = String::new();
        match (mode(old), mode(new)) {
            (Some(old), Some(new)) if old == new => shared_mode = format!(" {new}"),
            (Some(old), Some(new)) => write!(out, "old mode {old}\nnew mode {new}\n")?,
            (Some(old), None) => writeln!(out, "deleted file mode {old}")?,
            (None, new) => writeln!(out, "new file mode {}", new.unwrap_or_default())?,
        }
        let id = |side: Side| -> ObjectId { side.map_or(self.objects.hash().null(), |(_, content)| content.id) };
        if id(old) == id(new) {
            return Ok(());
        }
        let texts = self.text(old)?.zip(self.text(new)?);
        // A binary patch applies only with whole ids.
        let digits = if texts.is_none() && self.binary { self.objects.hash().len_in_hex() } else { 7 };
        writeln!(out, "index {}..{}{shared_mode}", id(old).to_hex_with_len(digits), id(new).to_hex_with_len(digits))?;
        let [from, to] =
            [(old, &names[0]), (new, &names[1])].map(|(side, name)| side.map_or(&b"/dev/null"[..], |_| name));
        match texts {
            Some((old, new)) if old.is_empty() && new.is_empty() => Ok(()),
            Some((old, new)) => {
                let end = |name: &[u8]| if name.contains(&b' ') { &b"\t\n"[..] } else { b"\n" };
                out.write_all(&[b"--- ", from, end(from), b"+++ ", to, end(to)].concat())?;
                Ok(hunks(&old, &new, out)?)
            }
            None if self.binary => {
                out.write_all(b"GIT binary patch\n")?;
                self.literal(new, out).and_then(|()| self.literal(old, out))
            }
            None => Ok(out.write_all(&[b"Binary files ", from, b" and ", to, b" differ\n"].concat())?),
        }
    }

    /// `None` for a binary file.
    fn text(&self, side: Side) -> Result<Option<Vec<u8>>> {
        side.map_or(Ok(Some(Vec::new())), |(_, content)| self.objects.read_text(&content))
    }

    fn literal(&self, side: Side, out: &mut dyn Write) -> Result<()> {
        writeln!(out, "literal {}", side.map_or(Ok(0), |(_, content)| self.objects.content_size(&content))?)?;
        let mut deflated = deflate::Write::new(Base85 { out, line: Vec::new() }, Compression::BEST_SPEED);
        side.map(|(_, content)| self.objects.copy_content(&content, &mut deflated)).transpose()?;
        deflated.flush()?;
        let mut encoder = deflated.into_inner();
        encoder.end_line()?;
        Ok(encoder.out.write_all(b"\n")?)
    }
}

fn hunks(old: &[u8], new: &[u8], out: &mut dyn Write) -> io::Result<()> {
    let input = InternedInput::new(byte_lines(old), byte_lines(new));
    let edits: Vec<Hunk> = diff_with_slider_heuristics(Algorithm::Histogram, &input).hunks().collect();
    for group in edits.chunk_by(|a, b| b.before.start - a.before.end <= 2 * CONTEXT) {
        let (first, last) = (&group[0], &group[group.len() - 1]);
        let (lead, trail) =
            (first.before.start.min(CONTEXT), (input.before.len() as u32 - last.before.end).min(CONTEXT));
        let range = |start: u32, end: u32| match end + trail - (start - lead) {
            0 => format!("{start},0"),
            1 => format!("{}", start - lead + 1),
            len => format!("{},{len}", start - lead + 1),
        };
        writeln!(
            out,
            "@@ -{} +{} @@",
            range(first.before.start, last.before.end),
            range(first.after.start, last.after.end)
        )?;
        let mut lines = |sign: &[u8], tokens: &[gix::diff::blob::Token], range: std::ops::Range<u32>| {
            tokens[range.start as usize..range.end as usize].iter().try_for_each(|&token| {
                let line = input.interner[token];
                let end = if line.ends_with(b"\n") { &b""[..] } else { b"\n\\ No newline at end of file\n" };
                [sign, line, end].iter().try_for_each(|part| out.write_all(part))
            })
        };
        let mut at = first.before.start - lead;
        for edit in group {
            lines(b" ", &input.before, at..edit.before.start)?;
            lines(b"-", &input.before, edit.before.clone())?;
            lines(b"+", &input.after, edit.after.clone())?;
            at = edit.before.end;
        }
        lines(b" ", &input.before, at..at + trail)?;
    }
    Ok(())
}

/// Git's own base 85: lines of up to 52 bytes, each led by a letter that gives its length.
struct Base85<'a> {
    out: &'a mut dyn Write,
    line: Vec<u8>,
}

impl Base85<'_> {
    const DIGITS: &'static [u8; 85] =
        b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";

    fn end_line(&mut self) -> io::Result<()> {
        if self.line.is_empty() {
            return Ok(());
        }
        let mut encoded = vec![Self::DIGITS[9 + self.line.len()]];
        self.line.resize(self.line.len().next_multiple_of(4), 0);
        for group in self.line.as_chunks::<4>().0 {
            let value = u32::from_be_bytes(*group);
            encoded.extend((0..5).rev().map(|place| Self::DIGITS[(value / 85u32.pow(place) % 85) as usize]));
        }
        encoded.push(b'\n');
        self.line.clear();
        self.out.write_all(&encoded)
    }
}

impl Write for Base85<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let len = bytes.len().min(52 - self.line.len());
        self.line.extend_from_slice(&bytes[..len]);
        if self.line.len() == 52 {
            self.end_line()?;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
