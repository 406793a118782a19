//! Who sent a request, what for, and how far its conversation has come.

use std::borrow::Cow;

use http::HeaderMap;
use intutic_wire::json::Value;
use intutic_wire::{Message, Purpose, Request, Role};

use crate::session::Id;

const REQUEST_CLASS: &str = "x-claude-code-request-class";
const CODEX_METADATA: &str = "x-codex-turn-metadata";
const NODE_HEADERS: [&str; 4] =
    ["x-claude-code-session-id", "x-claude-code-agent-id", "session-id", "thread-id"];
/// The tags around what a harness says in the user's name.
const HARNESS_TAGS: [&str; 3] = ["system-reminder", "environment_context", "session_context"];

/// Whether the harness asks this for itself: a token count, a title, a classifier, a summary.
///
/// Any process can set a header, so the content has to bear it out.
pub(crate) fn is_side_request(request: &Request<'_>, headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).map_or(&[][..], |value| value.as_bytes());
    let codex: serde_json::Value =
        serde_json::from_slice(header(CODEX_METADATA)).unwrap_or_default();
    let cannot_act = request.tools.is_empty() && request.calls.is_empty();
    request.purpose != Purpose::Converse
        || (header(REQUEST_CLASS) == b"auxiliary" && cannot_act)
        || (header(REQUEST_CLASS) == b"compaction" && asks_for_summary(request))
        || (codex["request_kind"] == "compaction" && asks_for_summary(request))
        || (codex["thread_source"] == "thread_title"
            && (cannot_act || (request.structured && request.calls.is_empty())))
        // Gemini CLI marks nothing. Its side requests replay earlier calls, but offer no tools.
        || (header("user-agent").starts_with(b"GeminiCLI") && request.tools.is_empty())
}

fn asks_for_summary(request: &Request<'_>) -> bool {
    let last = request.messages.iter().rfind(|message| message.role != Role::System);
    let prompt = last.and_then(|message| prompts(message).last());
    prompt.is_some_and(|text| text.to_ascii_lowercase().contains("summar"))
}

/// A request's place among those of the session.
pub(crate) struct Conversation {
    /// The same for every request with this opening, so also for a sub-agent that inherits it.
    pub(crate) history: Id,
    /// The agent that sent it: as its harness names it, or else by its opening.
    pub(crate) node: Id,
    /// Changes with each new prompt, and with nothing else.
    pub(crate) prompt: Id,
}

impl Conversation {
    /// `opening` is the `history` of a conversation whose start the request does not bring.
    pub(crate) fn of(request: &Request<'_>, headers: &HeaderMap, opening: Option<Id>) -> Self {
        let prompts: Vec<_> = request.messages.iter().flat_map(prompts).collect();
        let [first, last] = [prompts.first(), prompts.last()]
            .map(|text| Id::of(&[text.map_or(&[], |text| text.trim().as_bytes())]));
        let first = opening.unwrap_or(first);
        let names = NODE_HEADERS.map(|name| headers.get(name).map_or(&[][..], |v| v.as_bytes()));
        Self {
            history: first,
            node: if names.iter().all(|name| name.is_empty()) { first } else { Id::of(&names) },
            prompt: last.child(&(prompts.len() as u64).to_le_bytes()),
        }
    }
}

/// What a person, or a parent agent, said in a message. The harness's reminders are not that.
fn prompts<'a>(message: &Message<'a>) -> impl Iterator<Item = Cow<'a, str>> {
    let texts = if message.role == Role::User { &message.texts[..] } else { &[] };
    texts.iter().copied().filter_map(Value::text).filter(|text| {
        let text = text.trim();
        let tag = text.strip_prefix('<').and_then(|rest| Some(rest.split_once('>')?.0));
        !tag.is_some_and(|tag| HARNESS_TAGS.contains(&tag) && text.ends_with(&format!("</{tag}>")))
    })
}
