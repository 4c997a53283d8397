//! The JSON forms that several commands share. `docs/json.md` describes them.

use gix::bstr::BString;
use serde_json::{Value, json};
use snapfork::{
    base::{path, text},
    ops::rewrite::Rewritten,
    vault::{
        diff::Change,
        forks::Fork,
        names::{self, Names},
        record::{Outcome, Record},
        tree::Reason,
    },
};

/// Bytes that are not UTF-8 become `\xNN`.
pub fn text(bytes: &[u8]) -> String {
    std::str::from_utf8(bytes).map_or_else(|_| text::escape(bytes), str::to_owned)
}

/// An object with `bytes` as text under `key`, or under `base64` if they are not UTF-8.
pub fn bytes(key: &str, bytes: &[u8]) -> Value {
    match std::str::from_utf8(bytes) {
        Ok(text) => json!({key: text}),
        Err(_) => json!({"base64": data_encoding::BASE64.encode(bytes)}),
    }
}

pub fn path(path: &std::path::Path) -> String {
    text(path::bytes(path))
}

pub fn paths(paths: &[BString]) -> Value {
    paths.iter().map(|path| text(path)).collect()
}

pub fn time(millis: i64) -> String {
    jiff::Timestamp::from_millisecond(millis).unwrap_or_default().to_string()
}

pub fn step(step: &Record, names: &Names, verified: Option<Outcome>) -> Value {
    let cause = &step.cause;
    json!({
        "id": step.step,
        "time": time(step.time),
        "kind": cause.kind,
        "label": cause.label,
        "session": cause.session,
        "name": names::name_of(names, step.step),
        "commit": step.public_id().map(|id| id.to_string()),
        "added": step.counts.added,
        "modified": step.counts.modified,
        "deleted": step.counts.deleted,
        "git": step.git_changed,
        "prompt": cause.prompt,
        "subagent": cause.subagent,
        "call": cause.call,
        "shared": cause.shared,
        "outcome": cause.outcome,
        "verified": verified,
    })
}

pub fn changes(changes: &[Change]) -> Value {
    changes.iter().filter_map(|change| Some(json!({"path": text(&change.path), "status": change.status()?}))).collect()
}

pub fn skipped(left_out: &[(BString, Reason)]) -> Value {
    left_out.iter().map(|(path, reason)| json!({"path": text(path), "reason": reason.text()})).collect()
}

pub fn rewritten(done: &Rewritten, dry_run: bool) -> Value {
    let kept = done.kept.iter().map(|kept| json!({"path": text(&kept.path), "reason": super::report::why(&kept.why)}));
    json!({
        "id": done.step.as_ref().map(|step| step.step),
        "safety": done.saved_as,
        "dry_run": dry_run,
        "complete": done.is_complete(),
        "changes": changes(&done.changes),
        "git": done.git,
        "kept": kept.collect::<Value>(),
        "notes": done.notes,
    })
}

pub fn fork(fork: &Fork) -> Value {
    json!({
        "name": fork.name,
        "path": path(&fork.path),
        "branch": fork.branch,
        "session": fork.session,
        "step": (fork.step != 0).then_some(fork.step),
        "created": time(fork.created),
        "port": fork.port,
    })
}

/// `base` with the fields of `more`.
pub fn with(mut base: Value, more: Value) -> Value {
    if let (Value::Object(base), Value::Object(more)) = (&mut base, more) {
        base.extend(more);
    }
    base
}
