//! Conversations that the provider holds. A request that names a previous response brings only
//! what is new, so the recent steps are remembered here, as digests, for the detectors to read.

use std::sync::Arc;

use intutic_wire::{Edit, Request, Role, ToolCall, ToolResult};
use serde_json::json;

use crate::Engine;
use crate::detectors::steady_lines;
use crate::session::Id;

/// How many items of a conversation are kept.
const RECENT_ITEMS: usize = 64;

/// A conversation up to and including one reply. Its items are those of OpenAI Responses.
#[derive(Clone, Debug)]
pub(crate) struct Chain {
    /// See [`crate::conversation::Conversation::history`].
    pub(crate) history: Id,
    asked: Vec<Arc<str>>,
    reply: Vec<Made>,
}

/// A call of a reply.
#[derive(Clone, Debug)]
pub(crate) struct Made {
    id: String,
    kind: String,
    item: Arc<str>,
    /// The reason, if it was withheld.
    withheld: Option<String>,
}

impl Made {
    pub(crate) fn new(call: &ToolCall<'_>, withheld: Option<String>) -> Self {
        let item = call_item(call.id, call.name, call.arguments);
        Self { id: call.id.to_owned(), kind: call.kind.to_owned(), item, withheld }
    }
}

impl Chain {
    /// A conversation that began before this session.
    pub(crate) fn unknown(history: Id) -> Self {
        Self { history, asked: Vec::new(), reply: Vec::new() }
    }

    /// What `request` continues, if this session has seen it.
    pub(crate) fn before(request: &Request<'_>, engine: &Engine) -> Option<Arc<Self>> {
        let name = request.previous_response.as_ref().or(request.conversation.as_ref())?;
        engine.session().chains.get(Id::of(&[name.as_bytes()]))
    }

    /// The conversation as `request` leaves it, with no reply yet.
    pub(crate) fn extend(before: Option<&Self>, history: Id, request: &Request<'_>) -> Self {
        let said = |role: &str| Arc::from(json!({"role": role, "content": ""}).to_string());
        let mut asked = Vec::new();
        if let Some(before) = before {
            asked.extend_from_slice(recent(&before.asked));
            asked.push(said("assistant"));
            let ran = before.reply.iter().filter(|call| call.withheld.is_none());
            asked.extend(ran.map(|call| call.item.clone()));
        }
        asked.extend(request.loose_results.iter().map(|(id, result)| result_item(id, result)));
        let first = request.messages.len().saturating_sub(RECENT_ITEMS);
        let mut calls = request.calls.iter().skip_while(|call| call.message < first).peekable();
        for (index, message) in request.messages.iter().enumerate().skip(first) {
            match message.role {
                Role::User if !message.texts.is_empty() => asked.push(said("user")),
                Role::Assistant => asked.push(said("assistant")),
                _ => {}
            }
            while let Some(call) = calls.next_if(|call| call.message == index) {
                let arguments = call.arguments.map(|a| a.text_or_raw()).unwrap_or_default();
                asked.push(call_item(&call.id, &call.name, &arguments));
                asked.extend(call.result.iter().map(|result| result_item(&call.id, result)));
            }
        }
        Self { history, asked, reply: Vec::new() }
    }

    pub(crate) fn with_reply(&self, reply: &[Made]) -> Self {
        Self { history: self.history, asked: recent(&self.asked).to_vec(), reply: reply.to_vec() }
    }

    /// A request that brings the remembered steps as its history.
    pub(crate) fn as_request(&self) -> String {
        format!(r#"{{"input":[{}]}}"#, self.asked.join(","))
    }

    /// The edits that tell the provider what became of the calls that the client never saw.
    pub(crate) fn answer_withheld(&self, request: &Request<'_>) -> Vec<Edit> {
        request.fail_earlier_calls(self.reply.iter().filter_map(
            |Made { id, kind, withheld, .. }| {
                Some((ToolCall { id, kind, ..ToolCall::default() }, withheld.as_deref()?))
            },
        ))
    }
}

fn recent(items: &[Arc<str>]) -> &[Arc<str>] {
    &items[items.len().saturating_sub(RECENT_ITEMS)..]
}

fn digest(parts: &[&[u8]]) -> String {
    hex::encode(Id::of(parts).as_bytes())
}

fn call_item(id: &str, name: &str, arguments: &str) -> Arc<str> {
    let plain = serde_json::from_str::<serde_json::Value>(arguments).map(|mut arguments| {
        arguments.sort_all_objects();
        arguments.to_string()
    });
    let arguments = digest(&[plain.as_deref().unwrap_or(arguments).as_bytes()]);
    let id = digest(&[id.as_bytes()]);
    let item =
        json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments});
    item.to_string().into()
}

fn result_item(id: &str, result: &ToolResult<'_>) -> Arc<str> {
    let texts = Vec::from_iter(result.parts.iter().map(|part| part.text_or_raw()));
    let lines = Vec::from_iter(texts.iter().flat_map(|text| steady_lines(text)).map(str::as_bytes));
    let (id, output) = (digest(&[id.as_bytes()]), digest(&lines));
    json!({"type": "function_call_output", "call_id": id, "output": output}).to_string().into()
}
