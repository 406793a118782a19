//! OpenAI Responses.

mod reply;
mod request;
mod written;

use std::borrow::Cow;

pub(crate) use reply::Replies;
pub(crate) use request::{add_instructions, add_note, add_outputs, failed_output, read_request};

use crate::json::Value;

/// An item that the client is to run.
struct ClientCall<'a> {
    kind: Cow<'a, str>,
    id: Option<Cow<'a, str>>,
    /// For a built-in tool, the name under which a request offers it.
    name: Cow<'a, str>,
    namespace: Option<Cow<'a, str>>,
    arguments: Option<Value<'a>>,
}

impl<'a> ClientCall<'a> {
    fn of(item: Value<'a>) -> Option<Self> {
        let kind = item.get_text("type")?;
        let hosted = item.get("environment").is_some_and(|e| e.has("type", "container_reference"));
        let name = match &*kind {
            // An approval request is the client's cue to let a call run.
            "function_call" | "custom_tool_call" | "mcp_approval_request" => {
                item.get_text("name").unwrap_or_default()
            }
            "local_shell_call" => "local_shell".into(),
            "shell_call" if !hosted => "shell".into(),
            "computer_call" => "computer".into(),
            "apply_patch_call" => "apply_patch".into(),
            "tool_search_call" if item.has("execution", "client") => "tool_search".into(),
            _ => return None,
        };
        Some(Self {
            kind,
            id: item.get_text("call_id").or_else(|| item.get_text("id")),
            name,
            namespace: item.get_text("namespace"),
            arguments: item.get_any(&["arguments", "input", "action", "actions", "operation"]),
        })
    }
}
