//! A model that follows a script, served on the loopback interface.

use std::{
    collections::VecDeque,
    net::TcpListener,
    sync::{Arc, Mutex},
};

use serde_json::Value;

use crate::wire::{self, Call};

/// What the model says once its script has run out.
pub const DONE: &str = "That is all.";

pub fn call(tool: &str, input: Value) -> Call {
    Call { tool: tool.into(), input }
}

#[derive(Default)]
struct State {
    prompt: String,
    calls: VecDeque<Call>,
    /// All the text of the latest request that had the prompt.
    heard: String,
    is_done: bool,
}

pub struct Model {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Model {
    pub fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let model = Model { url: format!("http://{}", listener.local_addr().unwrap()), state: Arc::default() };
        let state = model.state.clone();
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let state = state.clone();
                std::thread::spawn(move || {
                    let (path, body) = wire::read_request(&stream)?;
                    // Requests for titles and the like offer no tools, or ask for a set format.
                    let is_turn =
                        body["tools"].get(0).is_some() && body["text"]["format"].is_null() && !path.contains("count");
                    let call = if is_turn { state.lock().unwrap().next(&body) } else { None };
                    wire::respond(&stream, &path, &body, call, if is_turn { DONE } else { "ok" })
                });
            }
        });
        model
    }

    /// Answers `prompt` with these calls, one at a time. In their input, `$FORK` stands for the
    /// worktree that the model was last told to enter.
    pub fn expect(&self, prompt: &str, calls: impl IntoIterator<Item = Call>) {
        let calls = calls.into_iter().collect();
        *self.state.lock().unwrap() = State { prompt: prompt.into(), calls, ..State::default() };
    }

    pub fn is_done(&self) -> bool {
        self.state.lock().unwrap().is_done
    }

    pub fn heard(&self) -> String {
        self.state.lock().unwrap().heard.clone()
    }

    #[track_caller]
    pub fn assert_heard(&self, text: &str) {
        let heard = self.heard();
        assert!(heard.contains(text), "the model was not told {text:?}, but:\n{heard}");
    }
}

impl State {
    fn next(&mut self, request: &Value) -> Option<Call> {
        let mut heard = String::new();
        ["messages", "input", "contents"].iter().for_each(|key| collect_text(&request[key], &mut heard));
        if self.is_done || !heard.contains(&self.prompt) {
            return None;
        }
        self.heard = heard;
        self.is_done = self.calls.is_empty();
        let Call { tool, input } = self.calls.pop_front()?;
        let fork = self.heard.rsplit_once(r#"{"path":""#).and_then(|(_, rest)| rest.split('"').next());
        let input = input.to_string().replace("$FORK", fork.unwrap_or("no-fork-was-named"));
        Some(Call { tool, input: serde_json::from_str(&input).unwrap() })
    }
}

fn collect_text(value: &Value, text: &mut String) {
    match value {
        Value::String(string) => text.extend([string, "\n"]),
        Value::Array(items) => items.iter().for_each(|item| collect_text(item, text)),
        Value::Object(fields) => fields.values().for_each(|field| collect_text(field, text)),
        _ => {}
    }
}
