//! An exchange with a model, in terms that hold for every protocol.

use std::borrow::Cow;
use std::ops::Range;

use crate::json::Value;
use crate::{Edit, Protocol, anthropic};

/// A request. It points into the parsed body, and text is decoded only when it is asked for.
#[derive(Debug)]
pub struct Request<'a> {
    pub model: Option<Cow<'a, str>>,
    /// It asks how many tokens it has, and no model answers it.
    pub counts_tokens: bool,
    pub tools: Vec<ToolDefinition<'a>>,
    pub messages: Vec<Message<'a>>,
    /// The client-run calls in the history, oldest first.
    pub calls: Vec<PastCall<'a>>,
    /// The fields that no edit may touch, in the body's order.
    pub sealed: Vec<Sealed>,
    pub(crate) protocol: Protocol,
    pub(crate) root: Value<'a>,
}

impl Request<'_> {
    /// The edits that add `text` to the system prompt, at the same place every turn.
    pub fn add_instructions(&self, text: &str) -> Vec<Edit> {
        match self.protocol {
            Protocol::Anthropic => anthropic::add_instructions(self.root, text),
        }
    }

    /// The edits that add `text` to the end of `message`. Call it once for a message.
    pub fn add_note(&self, message: &Message<'_>, text: &str) -> Vec<Edit> {
        match self.protocol {
            Protocol::Anthropic => anthropic::add_note(message.value, text),
        }
    }
}

/// A tool that the request offers the model.
#[derive(Debug)]
pub struct ToolDefinition<'a> {
    pub name: Cow<'a, str>,
    pub description: Option<Value<'a>>,
    pub schema: Option<Value<'a>>,
}

#[derive(Debug)]
pub struct Message<'a> {
    pub role: Role,
    /// Its strings of plain text: no calls, results or thinking.
    pub texts: Vec<Value<'a>>,
    pub(crate) value: Value<'a>,
}

impl Message<'_> {
    /// Where it lies in the body.
    pub fn range(&self) -> Range<usize> {
        self.value.range()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    User,
    Assistant,
    /// The harness's own word, or a role that we do not know.
    System,
}

/// A call that the client brings back as history.
#[derive(Debug)]
pub struct PastCall<'a> {
    pub id: Cow<'a, str>,
    pub name: Cow<'a, str>,
    /// What the model wrote.
    pub arguments: Option<Value<'a>>,
    pub result: Option<ToolResult<'a>>,
    /// The index of the message that made the call.
    pub message: usize,
}

#[derive(Debug)]
pub struct ToolResult<'a> {
    /// Its texts and attachments, without the wrapping that a client changes from turn to turn.
    pub parts: Vec<Value<'a>>,
    pub is_error: bool,
}

/// A field that is signed, encrypted or binary, so that a change would break it.
#[derive(Debug, PartialEq, Eq)]
pub struct Sealed {
    pub range: Range<usize>,
    /// A scanner cannot read it. Signed text is sealed without being opaque.
    pub opaque: bool,
}

/// A call in a response, which the client has not seen yet.
#[derive(Debug)]
pub struct ToolCall<'a> {
    pub name: &'a str,
    /// What the model wrote: JSON, though it may be cut short or malformed.
    pub arguments: &'a str,
}

/// The provider's own counters, each as last reported.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Serialize)]
pub struct Usage {
    pub input_tokens: Option<u64>,
    pub output_tokens: Option<u64>,
    pub cache_read_input_tokens: Option<u64>,
    pub cache_creation_input_tokens: Option<u64>,
}

/// What a response has said about itself so far.
#[derive(Debug, Default)]
pub struct Reply {
    pub model: Option<String>,
    pub usage: Usage,
}
