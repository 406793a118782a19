//! OpenAI Chat Completions, as its many imitators also speak it.

mod reply;
mod request;

pub(crate) use reply::Replies;
pub(crate) use request::{add_instructions, add_note, read_request};

use crate::json::Value;

/// The calls of a message or a delta. A legacy `function_call` is one too.
fn calls(message: Value<'_>) -> impl Iterator<Item = Value<'_>> {
    message.get_items("tool_calls").chain(message.get_object("function_call"))
}

/// What holds a call's name, and its arguments.
fn function(call: Value<'_>) -> (Value<'_>, Option<Value<'_>>) {
    let custom = call.get_object("custom").filter(|_| !call.has("type", "function"));
    let function = call.get_object("function").filter(|_| !call.has("type", "custom"));
    let holder = function.or(custom).or_else(|| call.get_object("function")).unwrap_or(call);
    (holder, holder.get_set("arguments").or_else(|| holder.get_set("input")))
}
