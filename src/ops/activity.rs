//! Who is at work in a worktree: the open calls, and the sessions that have been seen there.
//! This is a hint for attribution. Losing it costs a label and never a change.

use std::{collections::BTreeMap, fs, os::unix::fs::FileExt, path::Path};

use serde::{Deserialize, Serialize};

use crate::{
    base::{
        self,
        codec::is_default,
        durable,
        error::{IoContext, Result},
        platform,
    },
    vault::record::{Cause, Kind, Outcome},
};

const MINUTE: i64 = 60_000;
/// With no process to ask after, a call or a session counts as over after this much silence.
const SILENCE: i64 = 30 * MINUTE;
const MAX_SESSIONS: usize = 24;
const MAX_NEWS: usize = 5;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Activity {
    pub calls: Vec<Call>,
    pub sessions: BTreeMap<String, Session>,
    /// The length of the file, which is overwritten in place.
    #[serde(skip)]
    stored_len: usize,
}

/// A call that has begun and not ended.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub cause: Cause,
    pub began: i64,
    /// The process that will report its end.
    pub pid: Option<u32>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Session {
    /// The name of its client, as in `snapfork hook claude`.
    #[serde(skip_serializing_if = "is_default")]
    pub client: String,
    pub last_seen: i64,
    /// The last step when it was last seen.
    pub step: u64,
    #[serde(skip_serializing_if = "is_default")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "is_default")]
    pub ended: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub title: Option<String>,
    /// When it last began a call that can write.
    #[serde(skip_serializing_if = "is_default")]
    pub last_write: i64,
    /// The calls that left something running in the background.
    #[serde(skip_serializing_if = "is_default")]
    pub jobs: Vec<String>,
    /// What the agent is to be told at its next hook.
    #[serde(skip_serializing_if = "is_default")]
    pub news: Vec<String>,
    /// What its user is to be told then.
    #[serde(skip_serializing_if = "is_default")]
    pub alerts: Vec<String>,
    /// Keys of the warnings that it has had once and need not have again.
    #[serde(skip_serializing_if = "is_default")]
    pub warned: Vec<String>,
    /// A call whose end was never reported.
    #[serde(skip_serializing_if = "is_default")]
    pub unfinished: Option<String>,
}

fn is_live(pid: Option<u32>, last_seen: i64) -> bool {
    pid.map_or_else(|| base::now() - last_seen < SILENCE, platform::is_alive)
}

impl Session {
    pub fn is_live(&self) -> bool {
        // Process ids come round again.
        !self.ended && is_live(self.pid, self.last_seen) && base::now() - self.last_seen < 48 * SILENCE
    }

    /// Whether `key` is a warning that this session has not had yet. It then counts as had.
    pub fn is_first(&mut self, key: &str) -> bool {
        let key = base::key(key.as_bytes())[..12].to_owned();
        let is_first = !self.warned.contains(&key);
        if is_first {
            self.warned.insert(0, key);
            self.warned.truncate(32);
        }
        is_first
    }
}

impl Call {
    fn is_live(&self) -> bool {
        is_live(self.pid, self.began)
    }
}

impl Activity {
    pub fn read(state_dir: &Path) -> Self {
        let bytes = fs::read(state_dir.join("activity.json")).unwrap_or_default();
        Activity { stored_len: bytes.len(), ..serde_json::from_slice(&bytes).unwrap_or_default() }
    }

    /// In place and padded: replacing a file by rename makes ext4 flush it, which costs more than a step.
    pub fn write(&mut self, state_dir: &Path) -> Result<()> {
        while self.sessions.len() > MAX_SESSIONS {
            let oldest = self.sessions.iter().min_by_key(|(_, session)| session.last_seen).map(|(id, _)| id.clone());
            self.sessions.remove(&oldest.expect("there are sessions"));
        }
        let (path, mut bytes) = (state_dir.join("activity.json"), serde_json::to_vec(self)?);
        self.stored_len = self.stored_len.max(bytes.len());
        bytes.resize(self.stored_len, b' ');
        durable::open_or_create(&path)?.write_all_at(&bytes, 0).cannot("write", path)
    }

    pub fn is_open(&self, session: &str, call: &str) -> bool {
        let mut open = self.calls.iter().map(|open| (open.cause.session.as_deref(), open.cause.call.as_deref()));
        open.any(|ids| ids == (Some(session), Some(call)))
    }

    pub fn has_jobs(&self) -> bool {
        self.sessions.values().any(|session| !session.jobs.is_empty() && session.is_live())
    }

    /// Whose any changes found now would be.
    pub fn suspect(&self) -> Cause {
        let live = self.calls.iter().filter(|call| call.is_live()).count();
        let Some(call) = self.calls.iter().rfind(|call| call.is_live()).or(self.calls.last()) else {
            return Cause { shared: self.has_jobs(), ..Cause::new(Kind::Outside, "") };
        };
        // A tool call takes minutes at most. Long after it began, the changes may as well be the user's.
        let is_doubtful = (live == 0 || call.cause.kind == Kind::Tool) && base::now() - call.began > 10 * MINUTE;
        let outcome = (live == 0).then_some(Outcome::Interrupted);
        Cause { shared: live > 1 || is_doubtful || self.has_jobs(), outcome, ..call.cause.clone() }
    }

    /// The cause of what is found as the call `ended` ends.
    pub fn close(&mut self, ended: Cause) -> Cause {
        self.calls.retain(|call| (&call.cause.call, &call.cause.session) != (&ended.call, &ended.session));
        Cause { shared: self.calls.iter().any(Call::is_live) || self.has_jobs(), ..ended }
    }

    /// Gives up on the calls for which `is_over` holds, and on those whose process is gone.
    pub fn abandon(&mut self, is_over: impl Fn(&Cause) -> bool) {
        for call in self.calls.extract_if(.., |call| !call.is_live() || is_over(&call.cause)) {
            if let Some(session) =
                call.cause.session.as_ref().and_then(|id| self.sessions.get_mut(id)).filter(|_| !call.is_live())
            {
                session.unfinished = Some(call.cause.label);
            }
        }
    }

    pub fn begin(&mut self, cause: Cause, pid: Option<u32>) {
        self.calls.push(Call { cause, began: base::now(), pid });
    }

    /// Has every session's next hook pass `news` on to its agent.
    pub fn tell_all(&mut self, news: &str) {
        for session in self.sessions.values_mut() {
            session.news.push(news.to_owned());
            session.news.drain(..session.news.len().saturating_sub(MAX_NEWS));
        }
    }
}
