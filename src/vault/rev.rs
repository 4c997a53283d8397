//! REVs: the ways to name the state after a step.

use jiff::{Timestamp, ZonedDateTime, civil, tz::TimeZone};

use super::{
    Vault,
    objects::Objects,
    record::{Kind, Record, State},
    timeline::{Row, Timeline},
};
use crate::{
    base::{
        error::{Error, Result, refuse},
        text,
    },
    project::settings::parse_duration,
};

/// A resolved REV.
#[derive(Clone)]
pub struct Rev {
    pub worktree: String,
    /// The last step by then.
    pub step: Record,
    /// That step's position in its timeline.
    pub position: usize,
    /// The step's state, or that of a later mark, which knows better what was left out.
    pub state: State,
}

enum Base<'a> {
    Latest,
    Number(u64),
    Time(i64),
    Prompt,
    Green,
    Name(&'a str),
}

fn parse(text: &str) -> Base<'_> {
    match text {
        "@" => Base::Latest,
        "prompt" => Base::Prompt,
        "green" => Base::Green,
        _ if !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit()) => {
            Base::Number(text.parse().unwrap_or(u64::MAX))
        }
        _ => parse_time(text).map_or(Base::Name(text), |time| Base::Time(time.as_millisecond())),
    }
}

pub fn is_reserved(name: &str) -> bool {
    !matches!(parse(name), Base::Name(_))
}

/// `14:30` is the last time the clock said so; `10m` is ten minutes ago.
fn parse_time(text: &str) -> Option<Timestamp> {
    if !text.starts_with(|c: char| c.is_ascii_digit()) {
        return None;
    }
    if !text.contains(':') {
        return Timestamp::from_millisecond(crate::base::now()).ok()?.checked_sub(parse_duration(text)?).ok();
    }
    if let Ok(time) = text.parse::<Timestamp>() {
        return Some(time);
    }
    let start = match text.parse::<civil::DateTime>() {
        Ok(time) => time.to_zoned_datetime(TimeZone::system()).ok()?,
        Err(_) => {
            let time =
                civil::Time::strptime("%H:%M:%S", text).or_else(|_| civil::Time::strptime("%H:%M", text)).ok()?;
            let now = ZonedDateTime::now();
            let today = now.with().time(time).build().ok()?;
            if today > now { today.yesterday().ok()? } else { today }
        }
    };
    // Up to the end of the minute or second, so that a step shown as `14:30` is found by it.
    let millis = if text.matches(':').count() == 1 { 59_999 } else { 999 };
    start.timestamp().checked_add(jiff::SignedDuration::from_millis(millis)).ok()
}

fn thinned(step: u64) -> Error {
    refuse(format!("step {step} is no longer kept")).hint("`snapfork log --all` lists the steps that are").into()
}

/// Resolves REVs from the point of view of one worktree.
pub struct Resolver<'a> {
    pub vault: &'a Vault,
    pub timeline: &'a Timeline,
    pub objects: &'a Objects,
}

impl Resolver<'_> {
    pub fn resolve(&self, text: &str) -> Result<Rev> {
        let unknown = |why: &str| self.unknown(text, why);
        let mut parts = text.split('~');
        let base = parse(parts.next().unwrap_or_default());
        let back = parts.try_fold(0u64, |sum, n| sum.checked_add(if n.is_empty() { 1 } else { n.parse().ok()? }));
        let mut back = back.ok_or_else(|| unknown(""))?;

        let own = self.timeline;
        let newest = |wanted: &dyn Fn(&Row) -> bool, skip: u64| {
            own.rows().rev().filter(|(_, row)| wanted(row)).nth(skip as usize).map(|(at, _)| at)
        };
        let at = match base {
            Base::Number(step) => return self.numbered(step, back).and_then(|rev| rev.ok_or_else(|| unknown(""))),
            Base::Name(name) => {
                let step = *self.vault.names()?.get(name).ok_or_else(|| unknown(""))?;
                return self.numbered(step, back)?.ok_or_else(|| thinned(step));
            }
            Base::Latest => own.len().checked_sub(1).ok_or_else(|| unknown(""))?,
            Base::Prompt => newest(&|row| row.is(Kind::Prompt), std::mem::take(&mut back))
                .ok_or_else(|| unknown(": no such prompt was recorded here"))?,
            Base::Green => newest(&|row| row.is(Kind::Verify) && row.has_passed(), 0)
                .and_then(|at| own.position_of(own.row(at).follows))
                .ok_or_else(|| unknown(": none has passed `snapfork verify`"))?,
            Base::Time(time) => {
                let at = own
                    .count_while(|row| row.time <= time)
                    .checked_sub(1)
                    .ok_or_else(|| unknown(": none is that old"))?;
                let next = own.rows_in(at + 1..own.len()).map(|(_, row)| row).find(Row::is_step);
                if next.is_some_and(|next| next.follows != own.row(at).step) {
                    return Err(refuse(format!("the steps around `{text}` are no longer kept"))
                        .hint(format!("the last one kept from before then is step {}", own.row(at).step))
                        .into());
                }
                at
            }
        };
        self.count_back(own, at, back)
    }

    fn unknown(&self, text: &str, why: &str) -> Error {
        let refusal = refuse(format!("`{}` names no step{why}", text::escape(text::shorten(text, 80))));
        let Some((_, first)) = self.timeline.rows().next() else {
            return refusal.hint("there are no steps here yet: `snapfork snap` takes the first").into();
        };
        let (first, last) = (first.step, self.timeline.last_number());
        let refusal =
            refusal.hint(format!("`snapfork log` lists the steps: the oldest is {first} and the newest {last}"));
        let forms = "a REV is a number, a name, `@`, a time, `prompt` or `green`, with an optional `~N`";
        if why.is_empty() { refusal.hint(forms) } else { refusal }.into()
    }

    /// Step numbers are unique in the project, so the step may be another worktree's.
    fn numbered(&self, step: u64, back: u64) -> Result<Option<Rev>> {
        if let Some(at) = self.timeline.position_of(step) {
            return self.count_back(self.timeline, at, back).map(Some);
        }
        for worktree in self.vault.worktrees()?.iter().filter(|worktree| **worktree != self.timeline.worktree) {
            let timeline = Timeline::open(self.vault, worktree, self.objects)?;
            if let Some(at) = timeline.position_of(step) {
                return self.count_back(&timeline, at, back).map(Some);
            }
        }
        if (1..self.vault.peek_number(self.objects)?).contains(&step) { Err(thinned(step)) } else { Ok(None) }
    }

    fn count_back(&self, timeline: &Timeline, mut at: usize, back: u64) -> Result<Rev> {
        let step_of =
            |at: usize| timeline.position_of(timeline.row(at).step).ok_or_else(|| thinned(timeline.row(at).step));
        for _ in 0..back {
            let position = step_of(at)?;
            at = timeline.before(position)?.ok_or_else(|| {
                refuse(format!(
                    "there is nothing before step {}: it is the first in its worktree",
                    timeline.row(position).step
                ))
            })?;
        }
        let position = step_of(at)?;
        let step = timeline.record(position, self.objects)?;
        let state = if at == position { step.state } else { timeline.record(at, self.objects)?.state };
        Ok(Rev { worktree: timeline.worktree.clone(), step, position, state })
    }

    /// The state before the step, or `None` if it is the first of its worktree.
    pub fn before(&self, rev: &Rev) -> Result<Option<State>> {
        let other =
            (rev.worktree != self.timeline.worktree).then(|| Timeline::open(self.vault, &rev.worktree, self.objects));
        other.transpose()?.as_ref().unwrap_or(self.timeline).state_before(rev.position, self.objects)
    }
}

impl Timeline {
    /// The position of the record that holds the state before the step at `position`.
    pub fn before(&self, position: usize) -> Result<Option<usize>> {
        match (self.row(position).follows, position.checked_sub(1)) {
            (0, _) => Ok(None),
            (follows, Some(at)) if self.row(at).step == follows => Ok(Some(at)),
            (follows, _) => Err(thinned(follows)),
        }
    }

    pub fn state_before(&self, position: usize, objects: &Objects) -> Result<Option<State>> {
        self.before(position)?.map(|at| Ok(self.record(at, objects)?.state)).transpose()
    }
}
