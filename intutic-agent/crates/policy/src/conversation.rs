//! Who sent a request, what for, and how far its conversation has come.

use http::HeaderMap;
use intutic_wire::json::Value;
use intutic_wire::{Message, Purpose, Request, Role};

use crate::id::Id;

pub(crate) const REQUEST_CLASS: &str = "x-claude-code-request-class";
pub(crate) const CODEX_METADATA: &str = "x-codex-turn-metadata";
const SESSION_HEADERS: [&str; 3] = ["x-claude-code-session-id", "session-id", "x-session-id"];
const NODE_HEADERS: [&str; 5] = [
    "x-claude-code-session-id",
    "x-claude-code-agent-id",
    "session-id",
    "thread-id",
    "x-session-id",
];
/// The tags around text that a harness adds to user messages.
const HARNESS_TAGS: [&str; 3] = ["system-reminder", "environment_context", "session_context"];

/// Whether the harness makes this request for itself: a token count, title, classifier or summary.
///
/// Any process can set a header, so the request's content must agree with it.
pub(crate) fn is_side_request(request: &Request<'_>, headers: &HeaderMap) -> bool {
    let header = |name| headers.get(name).map_or(&[][..], |value| value.as_bytes());
    let codex: serde_json::Value =
        serde_json::from_slice(header(CODEX_METADATA)).unwrap_or_default();
    // A conversation that the provider stores may offer tools that this request does not show.
    let cannot_act =
        request.tools.is_empty() && request.calls.is_empty() && !request.is_continued();
    request.purpose != Purpose::Converse
        || (header(REQUEST_CLASS) == b"auxiliary" && cannot_act)
        || (header(REQUEST_CLASS) == b"compaction" && asks_for_summary(request))
        || (codex["request_kind"] == "compaction" && asks_for_summary(request))
        || (codex["thread_source"] == "thread_title"
            && (cannot_act || (request.structured && request.calls.is_empty())))
        // On Bedrock, Claude Code sends no class header. Its turns are streamed and not structured.
        || (header("user-agent").starts_with(b"claude-cli")
            && header(REQUEST_CLASS).is_empty()
            && cannot_act
            && (!request.streams || request.structured))
        // Gemini CLI sends no such header. Its side requests replay earlier calls, but offer no
        // tools.
        || (header("user-agent").starts_with(b"GeminiCLI") && request.tools.is_empty())
}

fn asks_for_summary(request: &Request<'_>) -> bool {
    let last = request.messages.iter().rfind(|message| message.role != Role::System);
    let prompt = last.and_then(|message| prompts(message).last()?.text());
    prompt.is_some_and(|text| text.to_ascii_lowercase().contains("summar"))
}

/// The ids that place a request among the session's other requests.
pub(crate) struct Conversation {
    /// The id of the first prompt. A sub-agent that inherits the history has the same id.
    pub(crate) history: Id,
    /// The harness's own id for the conversation, which its sub-agents share.
    pub(crate) session: Option<Id>,
    /// The agent that sent the request, by its own name, its harness's headers or else its first
    /// prompt.
    pub(crate) node: Id,
    /// The agent loop that runs the calls, one reply at a time. A named node may have several.
    pub(crate) runner: Id,
    /// An id that changes with each new prompt, and with nothing else.
    pub(crate) prompt: Id,
    /// An id that changes with each new prompt or call.
    pub(crate) progress: Id,
}

impl Conversation {
    /// `opening` is the conversation's `history` id, if the request does not contain the first
    /// prompt.
    pub(crate) fn of(request: &Request<'_>, headers: &HeaderMap, opening: Option<Id>) -> Self {
        let prompts: Vec<_> = request.messages.iter().flat_map(prompts).collect();
        let [first, last] = [prompts.first(), prompts.last()].map(|text| id_of(text.copied()));
        let first = opening.unwrap_or(first);
        let header = |name| headers.get(name).map_or(&[][..], |value| value.as_bytes());
        let names = NODE_HEADERS.map(header);
        let session = SESSION_HEADERS.into_iter().map(header).find(|name| !name.is_empty());
        let prompt = last.quick_child(&(prompts.len() as u64).to_le_bytes());
        let reached =
            [request.calls.last().map(|call| &call.id), request.previous_response.as_ref()];
        let reached = reached.map(|name| name.map_or(&[][..], |name| name.as_bytes()));
        let calls = (request.calls.len() as u64).to_le_bytes();
        let node = if names.iter().all(|name| name.is_empty()) { first } else { Id::of(&names) };
        Self {
            history: first,
            session: session.map(|name| Id::of(&[name])),
            node,
            runner: node,
            prompt,
            progress: reached.into_iter().chain([&calls[..]]).fold(prompt, Id::quick_child),
        }
    }
}

pub(crate) fn opening(request: &Request<'_>) -> Id {
    id_of(request.messages.iter().flat_map(prompts).next())
}

pub(crate) fn id_of(prompt: Option<Value<'_>>) -> Id {
    Id::quick([prompt.and_then(|text| text.text()).unwrap_or_default().trim()])
}

/// Returns what a person or a parent agent wrote in a message, without the harness's reminders.
pub(crate) fn prompts<'a>(message: &Message<'a>) -> impl Iterator<Item = Value<'a>> {
    let texts = if message.role == Role::User { &message.texts[..] } else { &[] };
    texts.iter().copied().filter(|text| !is_reminder(*text))
}

fn is_reminder(text: Value<'_>) -> bool {
    // Most texts can be ruled out without decoding them.
    let may_open_tag = text.raw().get(1..).is_some_and(|rest| rest.starts_with(['<', '\\', ' ']));
    may_open_tag
        && text.text().is_some_and(|text| {
            let text = text.trim();
            let tag = text.strip_prefix('<').and_then(|rest| Some(rest.split_once('>')?.0));
            tag.is_some_and(|tag| {
                HARNESS_TAGS.contains(&tag) && text.ends_with(&format!("</{tag}>"))
            })
        })
}
