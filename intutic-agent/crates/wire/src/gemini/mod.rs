//! Gemini, on its own API, on Vertex, and inside Code Assist's wrapper.
//!
//! Google's servers take each key in camel case or in snake case, and one value for a list of one.

mod reply;
mod request;

pub(crate) use reply::Replies;
pub(crate) use request::{add_instructions, add_note, read_request};

use crate::json::{Value, quote};

const SIGNATURE: [&str; 2] = ["thoughtSignature", "thought_signature"];

fn function_call(part: Value<'_>) -> Option<Value<'_>> {
    part.get_any(&["functionCall", "function_call"])
}

fn each(value: Option<Value<'_>>) -> impl Iterator<Item = Value<'_>> {
    value.into_iter().flat_map(|value| value.items().chain(value.is_object().then_some(value)))
}

fn text_part(text: &str) -> String {
    format!(r#"{{"text":{}}}"#, quote(text))
}
