//! A recorded run, in terms that hold for every format.

use serde_json::{Value, json};

#[derive(Default)]
pub(super) struct Recording {
    pub(super) id: String,
    pub(super) harness: String,
    /// The agent's working folder, where the file says.
    pub(super) folder: Option<String>,
    pub(super) events: Vec<Event>,
}

pub(super) struct Event {
    /// The line of the file on which it starts.
    pub(super) line: usize,
    /// Empty for the main agent.
    pub(super) agent: String,
    pub(super) kind: Kind,
}

pub(super) enum Kind {
    Prompt(String),
    Reply(Reply),
    /// The history is dropped, and a summary follows.
    Compaction,
}

#[derive(Default)]
pub(super) struct Reply {
    /// Shared by the records that it was saved as.
    pub(super) id: String,
    pub(super) text: String,
    pub(super) calls: Vec<Call>,
}

#[derive(Default)]
pub(super) struct Call {
    pub(super) line: usize,
    pub(super) id: String,
    pub(super) name: String,
    pub(super) input: Value,
    pub(super) output: Option<String>,
    pub(super) is_error: bool,
}

impl Recording {
    pub(super) fn push(&mut self, line: usize, agent: &str, kind: Kind) {
        self.events.push(Event { line, agent: agent.to_owned(), kind });
    }

    /// Adds to the agent's latest reply if that has the same id, or else starts one.
    pub(super) fn add_to_reply(&mut self, line: usize, agent: &str, part: Reply) {
        match self
            .events
            .iter_mut()
            .rfind(|event| event.agent == agent)
            .map(|event| &mut event.kind)
        {
            Some(Kind::Reply(reply)) if reply.id == part.id => {
                reply.text += &part.text;
                reply.calls.extend(part.calls);
            }
            _ => self.push(line, agent, Kind::Reply(part)),
        }
    }

    pub(super) fn answer(&mut self, id: &str, output: &Value, is_error: bool) {
        let replies = self.events.iter_mut().rev().filter_map(|event| match &mut event.kind {
            Kind::Reply(reply) => Some(&mut reply.calls),
            _ => None,
        });
        if let Some(call) = replies.flatten().find(|call| call.id == id) {
            (call.output, call.is_error) = (Some(text_of(output)), is_error);
        }
    }
}

/// A string, or the texts in a list of blocks.
pub(super) fn text_of(content: &Value) -> String {
    match content {
        Value::String(text) => text.clone(),
        Value::Array(blocks) => {
            Vec::from_iter(blocks.iter().filter_map(|b| b["text"].as_str())).join("\n")
        }
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

/// A call's arguments as an object. A custom tool's free text goes under `input`.
pub(super) fn arguments_of(input: &Value) -> Value {
    let parsed = input.as_str().and_then(|text| serde_json::from_str(text).ok());
    match parsed.filter(Value::is_object).unwrap_or_else(|| input.clone()) {
        object @ Value::Object(_) => object,
        Value::Null => json!({}),
        text => json!({ "input": text }),
    }
}
