//! Just enough of each vendor's HTTP API to deliver one reply.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
};

use serde_json::{Value, json};

pub struct Call {
    pub tool: String,
    pub input: Value,
}

/// The path and the JSON body.
pub fn read_request(stream: &TcpStream) -> io::Result<(String, Value)> {
    let mut reader = BufReader::new(stream);
    let head: Vec<String> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split([' ', '?']).nth(1)).unwrap_or_default();
    let length = head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length:")?.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path.to_owned(), serde_json::from_slice(&body).unwrap_or_default()))
}

/// Answers with the call, or with `text`, which ends the turn.
pub fn respond(mut stream: &TcpStream, path: &str, body: &Value, call: Option<Call>, text: &str) -> io::Result<()> {
    let (json, events) = ("application/json", "text/event-stream");
    let (status, kind, reply) = match path.rsplit(['/', ':']).next().unwrap_or_default() {
        "messages" if body["stream"] == true => (200, events, stream_of(anthropic_events(anthropic(body, call, text)))),
        "messages" => (200, json, anthropic(body, call, text).to_string()),
        "responses" => (200, events, stream_of(openai_events(call, text))),
        "streamGenerateContent" => (200, events, format!("data: {}\n\n", google(call, text))),
        "generateContent" => (200, json, google(call, text).to_string()),
        "count_tokens" | "countTokens" => (200, json, json!({"input_tokens": 100, "totalTokens": 100}).to_string()),
        _ => (404, json, "{}".into()),
    };
    let length = reply.len();
    let head = format!("HTTP/1.1 {status} -\r\nContent-Type: {kind}\r\nContent-Length: {length}\r\nConnection: close");
    stream.write_all(format!("{head}\r\n\r\n{reply}").as_bytes())
}

fn id(prefix: &str) -> String {
    format!("{prefix}_{:024x}", fastrand::u64(..))
}

fn stream_of(events: Vec<Value>) -> String {
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}

fn anthropic(request: &Value, call: Option<Call>, text: &str) -> Value {
    let (block, reason) = match call {
        Some(Call { tool, input }) => {
            (json!({"type": "tool_use", "id": id("toolu"), "name": tool, "input": input}), "tool_use")
        }
        None => (json!({"type": "text", "text": text}), "end_turn"),
    };
    json!({
        "id": id("msg"), "type": "message", "role": "assistant", "model": request["model"], "content": [block],
        "stop_reason": reason, "stop_sequence": null, "usage": {"input_tokens": 100, "output_tokens": 10},
    })
}

fn anthropic_events(mut message: Value) -> Vec<Value> {
    let mut block = std::mem::replace(&mut message["content"], json!([]))[0].take();
    let ending = json!({"stop_reason": message["stop_reason"].take(), "stop_sequence": null});
    let delta = if block["type"] == "text" {
        json!({"type": "text_delta", "text": std::mem::replace(&mut block["text"], json!(""))})
    } else {
        let input = std::mem::replace(&mut block["input"], json!({}));
        json!({"type": "input_json_delta", "partial_json": input.to_string()})
    };
    vec![
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": block}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": ending, "usage": message["usage"]}),
        json!({"type": "message_stop"}),
    ]
}

fn openai_events(call: Option<Call>, text: &str) -> Vec<Value> {
    let item = match call {
        Some(Call { tool, input: Value::String(input) }) => {
            json!({"type": "custom_tool_call", "call_id": id("call"), "name": tool, "input": input})
        }
        Some(Call { tool, input }) => {
            json!({"type": "function_call", "call_id": id("call"), "name": tool, "arguments": input.to_string()})
        }
        None => {
            let content = json!([{"type": "output_text", "text": text}]);
            json!({"type": "message", "id": id("msg"), "role": "assistant", "content": content})
        }
    };
    let response = json!({"id": id("resp"), "usage": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}});
    vec![
        json!({"type": "response.created", "response": response}),
        json!({"type": "response.output_item.done", "item": item}),
        json!({"type": "response.completed", "response": response}),
    ]
}

fn google(call: Option<Call>, text: &str) -> Value {
    let part = match call {
        Some(Call { tool, input }) => json!({"functionCall": {"name": tool, "args": input}}),
        None => json!({"text": text}),
    };
    json!({
        "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
        "usageMetadata": {"promptTokenCount": 100, "candidatesTokenCount": 10, "totalTokenCount": 110},
    })
}
