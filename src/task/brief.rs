//! A short account of where the work stands, in Markdown, from facts that nobody had to write down.

use std::{collections::BTreeSet, fmt::Write, io::Read, path::Path};

use gix::{ObjectId, bstr::ByteSlice, objs::CommitRef};

use super::Task;
use crate::{
    base::{error::Result, text},
    ops::{Workspace, activity::Session, history},
    project::refs,
    vault::{
        diff::{Change, Counts},
        record::{Kind, Outcome, State},
    },
};

/// Claude Code replaces context of about twice this with a file's path.
const MAX_CHARS: usize = 6000;
const STATE_FILES: [&str; 2] = ["tasks/current-task.md", "ledger/current.md"];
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

/// The workspace's last snapshot is current, and `saved` is the last step that is on disk.
/// `resumed` is a session as it was last seen here.
pub fn brief(workspace: &Workspace, saved: u64, resumed: Option<(&str, &Session)>) -> Result<String> {
    let Some(now) = workspace.head.as_ref().map(|head| head.state) else { return Ok(String::new()) };
    let mut brief = Brief { workspace, now, out: String::from("# Where this work stands (snapfork)\n\n") };
    brief.place()?;
    if saved > 0 {
        writeln!(brief.out, "- Latest step: {saved}. If work seems lost, look in `snapfork log` before redoing it.")?;
    }
    brief.verification()?;
    if let Some((id, session)) = resumed {
        brief.since(id, session)?;
    }
    if let Some(task) = Task::of(&workspace.project)? {
        write!(brief.out, "\n## Task\n\n{}", text::shorten(&describe(&task), 2000))?;
    }
    brief.notes()?;
    brief.state_file()?;
    Ok(text::shorten(&brief.out, MAX_CHARS))
}

/// A task as a Markdown list.
pub fn describe(task: &Task) -> String {
    let mut lines = Vec::from_iter(task.goal.as_ref().map(|goal| format!("Goal: {}", line(goal, 600))));
    if let Some(handoff) = &task.handoff {
        let list =
            |items: &[String], separator| items.iter().map(|item| line(item, 200)).collect::<Vec<_>>().join(separator);
        lines.extend(handoff.symptom.as_ref().map(|symptom| format!("Symptom: {}", line(symptom, 400))));
        lines.push(format!(
            "Done when `snapfork verify` passes, which runs: {}",
            list(&handoff.acceptance.commands, " && ")
        ));
        lines.extend(handoff.allowed_files.as_ref().map(|allowed| match allowed.as_slice() {
            [] => "Allowed files: none, so this stage only reads".into(),
            allowed => format!("Allowed files: {}", list(allowed, ", ")),
        }));
        let lists = [("Evidence", &handoff.evidence), ("Risks", &handoff.risks)]
            .into_iter()
            .filter(|(_, items)| !items.is_empty());
        lines.extend(lists.map(|(name, items)| format!("{name}: {}", list(items, "; "))));
    }
    lines.iter().map(|line| format!("- {line}\n")).collect()
}

struct Brief<'a> {
    workspace: &'a Workspace<'a>,
    now: State,
    out: String,
}

impl Brief<'_> {
    fn branch(&self, state: &State) -> Result<Option<String>> {
        let repo = self.workspace.objects.repos(state)?.into_iter().next().filter(|repo| repo.path.is_empty());
        Ok(repo.map(|repo| {
            repo.branch().map_or("none (detached HEAD)".into(), |branch| text::escape(refs::short_name(branch)))
        }))
    }

    /// A commit's tree, first parent and one-line form.
    fn commit(&self, id: ObjectId) -> Option<(ObjectId, Option<ObjectId>, String)> {
        let bytes = self.workspace.objects.read(&id).ok()?;
        let commit = CommitRef::from_bytes(&bytes, id.kind()).ok()?;
        Some((
            commit.tree(),
            commit.parents().next(),
            format!("{} {}", id.to_hex_with_len(7), line(&commit.message_summary().to_str_lossy(), 72)),
        ))
    }

    fn place(&mut self) -> Result<()> {
        let (workspace, objects) = (self.workspace, &self.workspace.objects);
        let fork = workspace.vault.fork(&workspace.timeline.worktree)?.map(|fork| format!(" (fork {})", fork.name));
        writeln!(self.out, "- Directory: {}{}", text::path(&workspace.project.root), fork.unwrap_or_default())?;
        let head = self.now.head.and_then(|head| self.commit(head));
        if let Some(branch) = self.branch(&self.now)? {
            writeln!(
                self.out,
                "- Branch: {branch}, {}",
                head.as_ref().map_or("with no commits".into(), |(.., subject)| format!("at {subject}"))
            )?;
        }
        if let Some(mut changes) = self
            .now
            .public
            .and_then(|public| objects.diff(head.map_or(objects.hash().empty_tree(), |(tree, ..)| tree), public).ok())
        {
            // A step has raw bytes, where a commit may have other line endings.
            let text = |side: Option<crate::vault::tree::Entry>| {
                Some((side?.perm, objects.read(&side?.content()?.id).ok()?.replace("\r\n", "\n")))
            };
            let mut compared = 0..MAX_COMPARED;
            changes.retain(|change| {
                change.old.and(change.new).is_none()
                    || compared.next().is_none()
                    || text(change.old) != text(change.new)
            });
            writeln!(
                self.out,
                "- Working tree: {}",
                if Counts::of(&changes).total() == 0 { "clean".into() } else { files(&changes, 8) }
            )?;
        }
        Ok(())
    }

    fn verification(&mut self) -> Result<()> {
        let Some((mark, applies)) = self.workspace.last_verification()? else { return Ok(()) };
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
        Ok(writeln!(
            self.out,
            "- Last verification: `{}` {verdict} on step {} ({}). {since}",
            line(&mark.cause.label, 160),
            mark.follows,
            when(mark.time)
        )?)
    }

    fn since(&mut self, id: &str, session: &Session) -> Result<()> {
        let (timeline, objects) = (&self.workspace.timeline, &self.workspace.objects);
        let mut lines = Vec::from_iter(
            session
                .unfinished
                .as_ref()
                .map(|call| format!("This call began and never finished, so check what it did: {}", line(call, 200))),
        );
        // The last kept record by then, should the very one have been thinned.
        let later = timeline.count_while(|row| row.step <= session.step);
        if let Some(then) = later
            .checked_sub(1)
            .filter(|_| later < timeline.len())
            .map(|at| timeline.record(at, objects))
            .transpose()?
        {
            let changes = objects.diff(then.state.files, self.now.files)?;
            lines.extend((Counts::of(&changes).total() > 0).then(|| format!("Files: {}", files(&changes, 12))));
            let branches = self.branch(&then.state)?.zip(self.branch(&self.now)?).filter(|(then, now)| then != now);
            lines.extend(branches.map(|(then, now)| format!("Branch: was {then}, is {now}")));
            lines.extend(self.commits(then.state.head));
            let mut who = BTreeSet::new();
            for (at, _) in timeline.rows_in(later..timeline.len()).rev().filter(|(_, row)| row.is_step()).take(200) {
                let step = timeline.record(at, objects)?;
                who.insert(match step.cause.session.as_deref() {
                    _ if step.cause.kind.is_rewrite() => format!("snapfork {}", step.cause.kind.name()),
                    Some(session) if session == id => "this session's last call".into(),
                    Some(session) => format!("session {}", history::short_session(session)),
                    None => "the user or a program outside any session".into(),
                });
            }
            lines.extend((!lines.is_empty()).then(|| format!("By: {}", text::some_of(who, 6))));
        }
        let body: String = if lines.is_empty() {
            "Nothing has changed.\n".into()
        } else {
            lines.iter().map(|line| format!("- {line}\n")).collect()
        };
        Ok(write!(
            self.out,
            "\n## Since this session last looked ({})\n\n{}",
            when(session.last_seen),
            text::shorten(&body, 1800)
        )?)
    }

    fn commits(&self, then: Option<ObjectId>) -> Option<String> {
        let (mut subjects, mut next) = (Vec::new(), self.now.head.filter(|now| Some(*now) != then)?.into());
        while let Some((_, parent, subject)) =
            Option::filter(next, |id| Some(*id) != then && subjects.len() < 200).and_then(|id| self.commit(id))
        {
            subjects.push(subject);
            next = parent;
        }
        Some(match then.and_then(|then| self.commit(then)).filter(|_| next != then) {
            Some((.., was)) => format!("HEAD: moved from {was} to {}", subjects.first()?),
            None => format!("New commits: {}", text::some_of(subjects, 5)),
        })
    }

    fn notes(&mut self) -> Result<()> {
        let (timeline, mut notes) = (&self.workspace.timeline, Vec::new());
        for (at, _) in timeline.rows().rev().filter(|(_, row)| row.is(Kind::Snap) && row.has_label()).take(MAX_NOTES) {
            let step = timeline.record(at, &self.workspace.objects)?;
            notes.push(format!("- {} (step {}): {}\n", when(step.time), step.step, line(&step.cause.label, 200)));
        }
        if !notes.is_empty() {
            write!(self.out, "\n## Latest notes\n\n{}", notes.concat())?;
        }
        Ok(())
    }

    fn state_file(&mut self) -> Result<()> {
        let (root, named) = (&self.workspace.project.root, self.workspace.settings.brief.state_file.as_deref());
        // The project may be somebody else's, and a link in it could lead to the user's keys.
        let head = |name: &Path| {
            let file = root.join(name).canonicalize().ok().filter(|file| file.starts_with(root) && file.is_file())?;
            let mut bytes = Vec::new();
            std::fs::File::open(file).ok()?.take(1500).read_to_end(&mut bytes).ok()?;
            let text = text::without_bom(&bytes.to_str_lossy())
                .lines()
                .take(30)
                .map(|line| format!("> {}\n", text::escape_lines(line)))
                .collect::<String>();
            Some((text::path(name), text))
        };
        let Some((name, text)) = named.into_iter().chain(STATE_FILES.map(Path::new)).find_map(head) else {
            return Ok(());
        };
        Ok(write!(self.out, "\n## The start of {name}\n\n{text}")?)
    }
}
