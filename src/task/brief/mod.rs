//! A short account of where the work stands, in Markdown, from facts that nobody had to write down.

mod since;

use std::{io::Read, path::Path};

use gix::{ObjectId, bstr::ByteSlice, objs::CommitRef};

use super::Task;
use crate::{
    base::{error::Result, path, text},
    capture::policy::Patterns,
    ops::{Workspace, activity::Session, export::Omission},
    project::refs,
    vault::{
        diff::{Change, Counts},
        record::{Kind, Outcome, State},
        tree::Entry,
    },
};

/// The bytes that each section may take. They come to under 7,000 with their headings, and Claude
/// Code replaces context of over 10,000 characters with a file's path.
const PLACE_ROOM: usize = 1200;
const SINCE_ROOM: usize = 1400;
const TASK_ROOM: usize = 1900;
const NOTES_ROOM: usize = 1000;
const STATE_ROOM: usize = 1100;

const STATE_FILES: [&str; 2] = ["tasks/current-task.md", "ledger/current.md"];
const MAX_STATE_LINES: usize = 30;
const MAX_COMPARED: usize = 500;
const MAX_NOTES: usize = 5;

/// A record's time, as the user's clock shows it.
pub fn local_time(time: i64, format: &str) -> String {
    jiff::Timestamp::from_millisecond(time)
        .unwrap_or_default()
        .to_zoned_datetime(jiff::tz::TimeZone::system())
        .strftime(format)
        .to_string()
}

fn when(time: i64) -> String {
    local_time(time, "%Y-%m-%d %H:%M")
}

fn line(text: &str, limit: usize) -> String {
    text::escape(text::shorten(text, limit))
}

fn files(changes: &[Change], limit: usize) -> String {
    let Counts { added, modified, deleted } = Counts::of(changes);
    let paths = changes
        .iter()
        .filter(|change| change.status().is_some())
        .map(|change| text::shorten(&change.path.to_str_lossy(), 80));
    format!("{modified} modified, {added} new, {deleted} deleted ({})", text::some_of(paths, limit))
}

/// At most `room` bytes of `text`.
fn clip(text: &str, room: usize) -> String {
    if text.len() <= room {
        return text.to_owned();
    }
    format!("{}…", &text[..text.floor_char_boundary(room.saturating_sub('…'.len_utf8()))])
}

/// A Markdown list of at most `room` bytes. The longest items give way, so that none is left out.
fn list(items: &[String], room: usize) -> String {
    const MARKUP: usize = "- \n".len();
    let size = |longest: usize| items.iter().map(|item| item.len().min(longest) + MARKUP).sum::<usize>();
    let longest =
        if size(usize::MAX) <= room { usize::MAX } else { (0..room).rfind(|&len| size(len) <= room).unwrap_or(0) };
    items.iter().map(|item| format!("- {}\n", clip(item, longest))).collect()
}

/// The workspace's last snapshot is current, and `saved` is the last step that is on disk.
/// `resumed` is a session as it was last seen here.
pub fn brief(workspace: &Workspace, saved: u64, resumed: Option<(&str, &Session)>) -> Result<String> {
    let Some(now) = workspace.head.as_ref().map(|head| head.state) else { return Ok(String::new()) };
    let brief = Brief { workspace, now };
    let mut place = brief.place()?;
    if saved > 0 {
        place.push(format!("Latest step: {saved}. If work seems lost, look in `snapfork log` before redoing it."));
    }
    place.extend(brief.verification()?);

    let mut sections = vec![("# Where this work stands (snapfork)".to_owned(), list(&place, PLACE_ROOM))];
    if let Some((id, session)) = resumed {
        let heading = format!("## Since this session last looked ({})", when(session.last_seen));
        sections.push((heading, list(&brief.since(id, session)?, SINCE_ROOM)));
    }
    sections.extend(Task::of(&workspace.project)?.map(|task| ("## Task".into(), list(&task_lines(&task), TASK_ROOM))));
    sections.push(("## Latest notes".into(), list(&brief.notes()?, NOTES_ROOM)));
    sections.extend(brief.state_file());
    sections.retain(|(_, body)| !body.is_empty());
    Ok(sections.iter().map(|(heading, body)| format!("{heading}\n\n{body}")).collect::<Vec<_>>().join("\n"))
}

/// A task in full, as a Markdown list.
pub fn describe(task: &Task) -> String {
    list(&task_lines(task), usize::MAX)
}

fn task_lines(task: &Task) -> Vec<String> {
    let mut lines = Vec::from_iter(task.goal.as_ref().map(|goal| format!("Goal: {goal}")));
    if let Some(handoff) = &task.handoff {
        lines.extend(handoff.symptom.as_ref().map(|symptom| format!("Symptom: {symptom}")));
        lines.push(format!(
            "Done when `snapfork verify` passes, which runs: {}",
            handoff.acceptance.commands.join(" && ")
        ));
        lines.extend(handoff.allowed_files.as_ref().map(|allowed| match allowed.as_slice() {
            [] => "Allowed files: none, so this stage only reads".into(),
            allowed => format!("Allowed files: {}", allowed.join(", ")),
        }));
        for (name, items) in [("Evidence", &handoff.evidence), ("Risks", &handoff.risks)] {
            lines.extend((!items.is_empty()).then(|| format!("{name}: {}", items.join("; "))));
        }
    }
    lines.iter().map(text::escape).collect()
}

struct Brief<'a> {
    workspace: &'a Workspace<'a>,
    now: State,
}

struct Commit {
    tree: ObjectId,
    parent: Option<ObjectId>,
    /// Its short id and its subject.
    summary: String,
    author: String,
}

impl Brief<'_> {
    fn branch(&self, state: &State) -> Result<Option<String>> {
        let repo = self.workspace.objects.repos(state)?.into_iter().next().filter(|repo| repo.path.is_empty());
        Ok(repo.map(|repo| {
            repo.branch().map_or("none (detached HEAD)".into(), |branch| text::escape(refs::short_name(branch)))
        }))
    }

    fn commit(&self, id: ObjectId) -> Option<Commit> {
        let bytes = self.workspace.objects.read(&id).ok()?;
        let commit = CommitRef::from_bytes(&bytes, id.kind()).ok()?;
        Some(Commit {
            tree: commit.tree(),
            parent: commit.parents().next(),
            summary: format!("{} {}", id.to_hex_with_len(7), line(&commit.message_summary().to_str_lossy(), 72)),
            author: commit.author().map(|author| line(&author.name.to_str_lossy(), 40)).unwrap_or_default(),
        })
    }

    fn place(&self) -> Result<Vec<String>> {
        let workspace = self.workspace;
        let fork = workspace.vault.fork(&workspace.timeline.worktree)?.map(|fork| format!(" (fork {})", fork.name));
        let mut lines = vec![format!("Directory: {}{}", text::path(&workspace.project.root), fork.unwrap_or_default())];
        let head = self.now.head.and_then(|head| self.commit(head));
        if let Some(branch) = self.branch(&self.now)? {
            let at = head.as_ref().map_or("with no commits".into(), |head| format!("at {}", head.summary));
            lines.push(format!("Branch: {branch}, {at}"));
        }
        // A partial clone may lack what this needs, and the rest is worth saying all the same.
        if let Some(Ok(changes)) = self.now.public.map(|public| self.uncommitted(head.map(|head| head.tree), public)) {
            let status = if Counts::of(&changes).total() == 0 { "clean".into() } else { files(&changes, 8) };
            lines.push(format!("Working tree: {status}"));
        }
        Ok(lines)
    }

    /// How the files differ from `committed`, as `git status` would have it.
    fn uncommitted(&self, committed: Option<ObjectId>, public: ObjectId) -> Result<Vec<Change>> {
        let objects = &self.workspace.objects;
        let mut changes = objects.diff(committed.unwrap_or(objects.hash().empty_tree()), public)?;
        // A step has raw bytes, where a commit may have other line endings.
        let text = |side: Entry| Some((side.perm, objects.read(&side.content()?.id).ok()?.replace("\r\n", "\n")));
        let mut compared = 0..MAX_COMPARED;
        changes.retain(|change| match change.old.zip(change.new) {
            Some((old, new)) if compared.next().is_some() => text(old).is_none_or(|old| Some(old) != text(new)),
            _ => true,
        });
        for (path, omission) in self.workspace.unpublished(&self.now)?.left_out {
            if omission == Omission::Private {
                changes.push(Change { old: None, new: objects.find(self.now.files, &path)?, path });
            }
        }
        Ok(changes)
    }

    fn verification(&self) -> Result<Option<String>> {
        let Some((mark, applies)) = self.workspace.last_verification()? else { return Ok(None) };
        let verdict = match mark.cause.outcome {
            Some(Outcome::Passed) => "passed",
            Some(Outcome::Interrupted) => "was interrupted",
            _ => "failed",
        };
        let since = if applies {
            "It still applies: no file has changed since."
        } else {
            "It no longer applies: files have changed since."
        };
        let (check, step) = (clip(&text::escape(&mark.cause.label), 120), mark.follows);
        Ok(Some(format!("Last verification: `{check}` {verdict} on step {step} ({}). {since}", when(mark.time))))
    }

    fn notes(&self) -> Result<Vec<String>> {
        let timeline = &self.workspace.timeline;
        let note = |at| {
            let step = timeline.record(at, &self.workspace.objects)?;
            Ok(format!("{} (step {}): {}", when(step.time), step.step, text::escape(&step.cause.label)))
        };
        let noted = timeline.rows().rev().filter(|(_, row)| row.is(Kind::Snap) && row.has_label());
        noted.take(MAX_NOTES).map(|(at, _)| note(at)).collect()
    }

    /// The heading and the text of the section.
    fn state_file(&self) -> Option<(String, String)> {
        let named = self.workspace.settings.brief.state_file.as_deref();
        named.into_iter().chain(STATE_FILES.map(Path::new)).find_map(|name| {
            let start = self.start_of(name)?;
            let lines = text::without_bom(&start).lines().take(MAX_STATE_LINES);
            let quoted = lines.map(|line| format!("> {}", text::escape_lines(line))).collect::<Vec<_>>().join("\n");
            Some((format!("## The start of {}", clip(&text::path(name), 100)), clip(&quoted, STATE_ROOM) + "\n"))
        })
    }

    /// The project may be somebody else's, and a link or a setting in it could lead to the user's keys.
    fn start_of(&self, name: &Path) -> Option<String> {
        let root = &self.workspace.project.root;
        let file = root.join(name).canonicalize().ok().filter(|file| file.is_file())?;
        let inside = path::bytes(file.strip_prefix(root).ok()?);
        if Patterns::secrets(&self.workspace.settings.capture).covers(inside, false)
            || path::names(inside).any(|name| name == b".git")
        {
            return None;
        }
        let mut bytes = Vec::new();
        std::fs::File::open(&file).ok()?.take(2 * STATE_ROOM as u64).read_to_end(&mut bytes).ok()?;
        Some(bytes.to_str_lossy().into_owned())
    }
}
