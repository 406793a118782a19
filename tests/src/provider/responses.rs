//! OpenAI's Responses API.

use http::HeaderMap;
use serde_json::{Value, json};

use super::format::{Format, items, named_event, text_of};
use super::rules::{self, Checked};
use super::turn::{Reply, Turn, new_id, pieces};

pub(super) struct Responses;

impl Format for Responses {
    fn generates(&self, path: &str) -> bool {
        path == "/v1/responses"
    }

    fn counts(&self, path: &str) -> bool {
        path == "/v1/responses/input_tokens"
    }

    /// Codex's interface asks for the title of a conversation.
    fn side_turn(&self, _: &HeaderMap, request: &Value) -> Option<Turn> {
        let is_for_title = request["client_metadata"].to_string().contains("thread_title");
        is_for_title.then(|| Turn::text(r#"{"title": "A check"}"#))
    }

    fn admit(&self, request: Value) -> Checked<Value> {
        rules::responses::admit(request)
    }

    fn keep(&self, request: &Value, whole: &Value) {
        rules::responses::keep(request, whole);
    }

    /// A reply is a run of the model's items.
    fn replies_in(&self, request: &Value) -> Option<usize> {
        let is_models = |item: &Value| {
            let kind = item["type"].as_str().unwrap_or_default();
            item["role"] == "assistant" || kind == "reasoning" || kind.ends_with("_call")
        };
        let runs = request["input"].as_array()?.chunk_by(|a, b| is_models(a) == is_models(b));
        Some(runs.filter(|run| is_models(&run[0])).count())
    }

    fn tool_results(&self, request: &Value) -> Vec<String> {
        items(&request["input"]).filter_map(|item| item.get("output")).map(text_of).collect()
    }

    fn whole(&self, reply: &Reply) -> Value {
        completed(opening(reply), reply, output(reply.turn))
    }

    fn events(&self, reply: &Reply, whole: Value) -> Vec<String> {
        let mut opening = opening(reply);
        opening["id"] = whole["id"].clone();
        let mut events = vec![
            json!({ "type": "response.created", "response": opening }),
            json!({ "type": "response.in_progress", "response": opening }),
        ];
        for (index, item) in items(&whole["output"]).enumerate() {
            for mut event in item_events(item) {
                event["output_index"] = index.into();
                events.push(event);
            }
        }
        events.push(json!({ "type": "response.completed", "response": whole }));
        for (number, event) in events.iter_mut().enumerate() {
            event["sequence_number"] = number.into();
        }
        events.iter().map(named_event).collect()
    }
}

fn opening(reply: &Reply) -> Value {
    json!({
        "id": new_id("resp"),
        "object": "response",
        "created_at": 1,
        "status": "in_progress",
        "error": null,
        "incomplete_details": null,
        "model": reply.model,
        "output": [],
        "parallel_tool_calls": true,
        "tool_choice": "auto",
        "tools": [],
        "usage": null,
    })
}

fn completed(mut response: Value, reply: &Reply, output: Vec<Value>) -> Value {
    response["status"] = "completed".into();
    response["output"] = output.into();
    response["usage"] = json!({
        "input_tokens": reply.input_tokens,
        "input_tokens_details": { "cached_tokens": 0 },
        "output_tokens": reply.output_tokens(),
        "output_tokens_details": { "reasoning_tokens": 0 },
        "total_tokens": reply.input_tokens + reply.output_tokens(),
    });
    response
}

fn output(turn: &Turn) -> Vec<Value> {
    let reasoning = json!({
        "id": new_id("rs"), "type": "reasoning", "summary": [], "encrypted_content": new_id("gAAAAA"),
    });
    let message = turn.text.iter().map(|text| {
        json!({
            "id": new_id("msg"), "type": "message", "status": "completed", "role": "assistant",
            "content": [text_part(text)],
        })
    });
    let calls = turn.calls.iter().map(|(name, input)| {
        let (prefix, kind, field, input) = match input {
            Value::String(text) => ("ctc", "custom_tool_call", "input", text.clone()),
            arguments => ("fc", "function_call", "arguments", arguments.to_string()),
        };
        let mut call = json!({
            "id": new_id(prefix), "type": kind, "status": "completed", "call_id": new_id("call"),
            "name": name, field: input,
        });
        if let Some((namespace, name)) = name.split_once('.') {
            (call["namespace"], call["name"]) = (namespace.into(), name.into());
        }
        call
    });
    [reasoning].into_iter().chain(message).chain(calls).collect()
}

fn text_part(text: &str) -> Value {
    json!({ "type": "output_text", "text": text, "annotations": [], "logprobs": [] })
}

fn item_events(item: &Value) -> Vec<Value> {
    let mut empty = item.clone();
    if let Some(status) = empty.get_mut("status") {
        *status = "in_progress".into();
    }
    let mut filling = if let Some(text) = item["content"][0]["text"].as_str() {
        empty["content"] = json!([]);
        text_events(text)
    } else if let Some(arguments) = item["arguments"].as_str() {
        empty["arguments"] = "".into();
        deltas("function_call_arguments", "arguments", arguments)
    } else if let Some(input) = item["input"].as_str() {
        empty["input"] = "".into();
        deltas("custom_tool_call_input", "input", input)
    } else {
        Vec::new()
    };
    for event in &mut filling {
        event["item_id"] = item["id"].clone();
    }
    let added = json!({ "type": "response.output_item.added", "item": empty });
    let done = json!({ "type": "response.output_item.done", "item": item });
    [vec![added], filling, vec![done]].concat()
}

fn text_events(text: &str) -> Vec<Value> {
    let added = json!({ "type": "response.content_part.added", "part": text_part("") });
    let done = json!({ "type": "response.content_part.done", "part": text_part(text) });
    let mut events = [vec![added], deltas("output_text", "text", text), vec![done]].concat();
    for event in &mut events {
        event["content_index"] = 0.into();
    }
    events
}

/// `text` in pieces, and then whole as `field`.
fn deltas(subject: &str, field: &str, text: &str) -> Vec<Value> {
    let delta = |piece| json!({ "type": format!("response.{subject}.delta"), "delta": piece });
    let done = json!({ "type": format!("response.{subject}.done"), field: text });
    pieces(text).into_iter().map(delta).chain([done]).collect()
}
