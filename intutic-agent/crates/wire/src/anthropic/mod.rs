//! Anthropic Messages.

mod held;
mod insert;
mod request;
mod stream;
mod turn;

pub(crate) use insert::{add_instructions, add_note};
pub(crate) use request::read_request;
pub(crate) use stream::Stream;
pub(crate) use turn::Turn;

use crate::json::{Value, quote};

/// Whether the client is to run this block. `server_tool_use` and `mcp_tool_use` run at the
/// provider.
fn is_client_call(block: Value<'_>) -> bool {
    block.has("type", "tool_use")
}

fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, quote(text))
}
