//! Anthropic Messages.

mod insert;
mod reply;
mod request;

pub(crate) use insert::{add_instructions, add_note};
pub(crate) use reply::Replies;
pub(crate) use request::read_request;

use crate::json::quote;

pub(crate) fn text_block(text: &str) -> String {
    format!(r#"{{"type":"text","text":{}}}"#, quote(text))
}
