//! Points copied dependencies at the fork. As copied, a virtual environment or pnpm's shims pass
//! every test while running the parent's code, and installing through them changes the parent.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use gix::bstr::{BString, ByteSlice};

use crate::base::{
    error::{IoContext, Result},
    path, text,
};

/// Launchers and path files are small. Anything larger is a program.
const MAX_SIZE: u64 = 4 << 20;

pub struct Relocation {
    from: PathBuf,
    to: PathBuf,
}

/// Whether a file of this kind holds the project's absolute path.
fn may_name_the_project(file: &Path) -> bool {
    let (name, dir) = (path::bytes(file.file_name().unwrap_or_default().as_ref()), file.parent().unwrap_or(file));
    let is_launcher = dir.ends_with(".bin") || dir.ends_with("bin") && dir.with_file_name("pyvenv.cfg").exists();
    is_launcher
        || [&b"pyvenv.cfg"[..], b"direct_url.json", b".modules.yaml"].contains(&name)
        || [&b".pth"[..], b".egg-link"].iter().any(|end| name.ends_with(end))
        || [&b"__editable__"[..], b"_editable_", b".pnpm-workspace-state"].iter().any(|start| name.starts_with(start))
}

/// Where `path` appears in `text` as whole path components: `/app` is not in `/app.forks/x`.
pub fn mentions<'a>(text: &'a [u8], path: &'a [u8]) -> impl Iterator<Item = usize> + 'a {
    let is_in_name =
        |byte: &u8| byte.is_ascii_alphanumeric() || matches!(byte, b'.' | b'-' | b'_' | b'+' | b'~' | 0x80..);
    text.find_iter(path).filter(move |&at| {
        !text[..at].last().is_some_and(is_in_name) && !text.get(at + path.len()).is_some_and(is_in_name)
    })
}

impl Relocation {
    pub fn new(from: &Path, to: &Path) -> Self {
        Relocation { from: from.to_owned(), to: to.to_owned() }
    }

    /// `text` with the parent's path replaced, or `None` if it does not have it.
    pub fn rewrite(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (from, to) = (path::bytes(&self.from), path::bytes(&self.to));
        let (mut out, mut copied) = (Vec::new(), 0);
        // A fork can lie inside its parent, and a path that is already the fork's stays.
        for at in mentions(text, from).filter(|&at| mentions(&text[at..], to).next() != Some(0)) {
            out.extend([&text[copied..at], to].concat());
            copied = at + from.len();
        }
        (copied > 0).then(|| [out.as_slice(), &text[copied..]].concat())
    }

    /// Fixes the copy at `top`, and returns the paths in the fork `root` that it could not fix.
    pub fn fix(&self, root: &Path, top: &Path) -> Result<Vec<BString>> {
        let mut unfixed = Vec::new();
        for entry in walkdir::WalkDir::new(top).follow_root_links(false).into_iter().flatten() {
            let file = entry.path();
            if entry.file_type().is_symlink() {
                let place = self.from.join(file.strip_prefix(root)?);
                if let Some(target) = self.new_target(&place, &fs::read_link(file).cannot("read", file)?) {
                    fs::remove_file(file).and_then(|()| symlink(target, file)).cannot("write", file)?;
                }
            } else if entry.file_type().is_file()
                && may_name_the_project(file)
                && !self.fix_file(file).cannot("write", file)?
            {
                unfixed.push(path::bytes(file.strip_prefix(root)?).into());
            }
        }
        Ok(unfixed)
    }

    /// What a copy of the parent's symlink `link` should hold, if not the same `target`.
    fn new_target(&self, link: &Path, target: &Path) -> Option<PathBuf> {
        if let Ok(inside) = target.strip_prefix(&self.from) {
            return Some(self.to.join(inside));
        }
        // A relative link that leaves the project would lead elsewhere from the fork's place.
        let reached = path::normalize(&link.parent()?.join(target));
        (target.is_relative() && !reached.starts_with(&self.from)).then_some(reached)
    }

    /// Returns whether the file is free of the parent's path.
    fn fix_file(&self, file: &Path) -> std::io::Result<bool> {
        let old = fs::metadata(file)?;
        let Some(new) =
            (old.len() <= MAX_SIZE).then(|| fs::read(file)).transpose()?.and_then(|text| self.rewrite(&text))
        else {
            return Ok(true);
        };
        // A program's offsets would no longer hold.
        if text::is_binary(&new) {
            return Ok(false);
        }
        remove_bytecode(file)?;
        fs::remove_file(file)?;
        fs::write(file, new)?;
        fs::File::open(file)?.set_modified(old.modified()?)?;
        fs::set_permissions(file, old.permissions()).map(|()| true)
    }
}

/// Python trusts bytecode while its source has the same size and time, as it does here when the
/// fork's path is as long as the parent's.
fn remove_bytecode(source: &Path) -> std::io::Result<()> {
    let name = path::bytes(source.file_name().unwrap_or_default().as_ref());
    let Some(stem) = name.strip_suffix(b"py").filter(|stem| stem.ends_with(b".")) else { return Ok(()) };
    let compiled = fs::read_dir(source.with_file_name("__pycache__")).into_iter().flatten().flatten();
    let mut own = compiled.filter(|file| file.file_name().as_encoded_bytes().starts_with(stem));
    own.try_for_each(|file| fs::remove_file(file.path()))
}
