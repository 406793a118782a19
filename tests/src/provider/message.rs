//! A turn of the script, and its two forms on the wire.

use std::sync::atomic::{AtomicU64, Ordering};

use serde_json::{Value, json};

/// Small enough that names, commands and secrets are split across events, as real ones are.
const DELTA_CHARS: usize = 11;

/// One reply of the model: text, tool calls, or text and then tool calls.
#[derive(Clone, Debug)]
pub struct Turn {
    text: Option<String>,
    calls: Vec<(String, Value)>,
}

impl Turn {
    pub fn text(text: &str) -> Self {
        Self { text: Some(text.to_owned()), calls: Vec::new() }
    }

    pub fn call(name: &str, input: Value) -> Self {
        Self { text: None, calls: Vec::new() }.and_call(name, input)
    }

    pub fn bash(command: &str) -> Self {
        Self::call("Bash", json!({ "command": command }))
    }

    #[must_use]
    pub fn and_call(mut self, name: &str, input: Value) -> Self {
        self.calls.push((name.to_owned(), input));
        self
    }
}

pub(super) struct Message {
    /// The message as `message_start` gives it.
    opening: Value,
    blocks: Vec<Value>,
    stop_reason: &'static str,
    output_tokens: usize,
}

impl Message {
    pub(super) fn new(turn: &Turn, model: &str, input_tokens: usize) -> Self {
        let text = turn.text.iter().map(|text| json!({ "type": "text", "text": text }));
        let calls = turn.calls.iter().map(|(name, input)| {
            json!({ "type": "tool_use", "id": new_id("toolu"), "name": name, "input": input })
        });
        let blocks: Vec<Value> = text.chain(calls).collect();
        Self {
            opening: json!({
                "id": new_id("msg"),
                "type": "message",
                "role": "assistant",
                "model": model,
                "content": [],
                "stop_reason": null,
                "stop_sequence": null,
                "usage": {
                    "input_tokens": input_tokens,
                    "cache_creation_input_tokens": 0,
                    "cache_read_input_tokens": 0,
                    "output_tokens": 1,
                },
            }),
            stop_reason: if turn.calls.is_empty() { "end_turn" } else { "tool_use" },
            output_tokens: tokens_in(blocks.iter().map(|block| block.to_string().len()).sum()),
            blocks,
        }
    }

    pub(super) fn whole(self) -> Value {
        let mut message = self.opening;
        message["content"] = self.blocks.into();
        message["stop_reason"] = self.stop_reason.into();
        message["usage"]["output_tokens"] = self.output_tokens.into();
        message
    }

    pub(super) fn events(self) -> Vec<Value> {
        let mut events = vec![json!({ "type": "message_start", "message": self.opening })];
        for (index, mut block) in self.blocks.into_iter().enumerate() {
            let deltas = take_deltas(&mut block);
            events.push(
                json!({ "type": "content_block_start", "index": index, "content_block": block }),
            );
            if index == 0 {
                events.push(json!({ "type": "ping" }));
            }
            for delta in deltas {
                events
                    .push(json!({ "type": "content_block_delta", "index": index, "delta": delta }));
            }
            events.push(json!({ "type": "content_block_stop", "index": index }));
        }
        events.push(json!({
            "type": "message_delta",
            "delta": { "stop_reason": self.stop_reason, "stop_sequence": null },
            "usage": { "output_tokens": self.output_tokens },
        }));
        events.push(json!({ "type": "message_stop" }));
        events
    }
}

/// Empties `block` and returns the deltas that fill it again.
fn take_deltas(block: &mut Value) -> Vec<Value> {
    if let Some(Value::String(text)) = block.get_mut("text") {
        let pieces = pieces(&std::mem::take(text)).into_iter();
        return pieces.map(|piece| json!({ "type": "text_delta", "text": piece })).collect();
    }
    let input = std::mem::replace(&mut block["input"], json!({})).to_string();
    // The real API opens with an empty piece.
    let pieces = [String::new()].into_iter().chain(pieces(&input));
    pieces.map(|piece| json!({ "type": "input_json_delta", "partial_json": piece })).collect()
}

fn pieces(text: &str) -> Vec<String> {
    text.chars().collect::<Vec<_>>().chunks(DELTA_CHARS).map(String::from_iter).collect()
}

/// The mock's tokenizer: four bytes to a token, rounded up.
pub(super) fn tokens_in(bytes: usize) -> usize {
    bytes.div_ceil(4)
}

fn new_id(prefix: &str) -> String {
    static ISSUED: AtomicU64 = AtomicU64::new(1);
    format!("{prefix}_01Mock{:018}", ISSUED.fetch_add(1, Ordering::Relaxed))
}
