//! Finds what a person wrote in a request, so that the log has each prompt once.
//!
//! A client resends the whole history, and puts text of its own among the user's messages.

use http::HeaderMap;
use intutic_actions::record;
use intutic_wire::Role;
use intutic_wire::words::listed;

use super::ScannedRequest;
use crate::conversation::{CODEX_METADATA, REQUEST_CLASS};
use crate::engine::Engine;
use crate::id::Id;

/// The most prompts that are taken from one request, which bounds its time.
const MOST_PROMPTS: usize = 16;
/// A harness's tag has several words, and ends in one of these, as `system-reminder` does.
const HARNESS_TAGS: &str = "reminder context instructions details plugins snapshot caveat";
/// A text that starts with such a tag is the harness's report of an event, to its end.
const EVENT_TAGS: &str = "notification aborted stdout stderr hook";
/// These start the harnesses' other texts. Most have no tag, and the rest show a command that the
/// person gave to the harness itself.
const HARNESS_OPENINGS: [&str; 17] = [
    "<bash-input>",
    "<command-name>",
    "<user_shell_command>",
    "<skill>",
    "<image ",
    "</image>",
    "[Image: ",
    "[Request interrupted by user",
    "# AGENTS.md instructions",
    "Base directory for this skill:",
    "Stop hook feedback:",
    "This session is being continued from a previous conversation",
    "Another language model started to solve this problem",
    "Message Type: ",
    "This is the Gemini CLI.",
    "[System: ",
    "System: Potential loop detected.",
];
const HARNESS_TEXTS: [&str; 3] = ["Tool loaded.", "Please continue.", "System: Please continue."];
/// Gemini CLI adds the files that a prompt names after this line.
const ATTACHED_FILES: &str = "--- Content from referenced files ---";
/// Claude Code puts this before a message that is typed during a turn.
const QUEUED: &str = "The user sent a new message while you were working:\n";

impl ScannedRequest<'_> {
    /// Returns the prompts that no earlier request of the run carried, as the log keeps them.
    pub fn new_prompts(&self, engine: &Engine) -> Vec<String> {
        if !engine.records_prompts || !self.may_be_from_person() {
            return Vec::new();
        }
        let (request, reply) = (self.request, self.outline.last_reply);
        let speaker = self.conversation.session.unwrap_or(self.conversation.node);
        // A retry has the same place in the history. A prompt that is typed again has a later one.
        let follows = [
            reply.and_then(|at| request.messages[at].texts.first()).map(|text| text.raw()),
            request.calls.last().map(|call| &*call.id),
            request.previous_response.as_deref(),
        ];
        let place = Id::quick(follows.map(Option::unwrap_or_default))
            .quick_child(&reply.unwrap_or_default().to_le_bytes());
        let is_opening = reply.is_none() && request.previous_response.is_none();
        let mut prompts = Vec::new();
        self.each_latest_prompt(|text| {
            let anywhere = speaker.quick_child(text.as_bytes());
            let here = anywhere.quick_child(place.as_bytes());
            let seen = &mut engine.session().prompts;
            // After a compaction, Codex starts again with all the earlier prompts and no reply.
            let is_new = seen.get(if is_opening { anywhere } else { here }).is_none();
            [anywhere, here].into_iter().for_each(|id| seen.insert(id, ()));
            prompts.extend(is_new.then(|| record::start_of_prompt(text).to_owned()));
        });
        let latest = &prompts[prompts.len().saturating_sub(MOST_PROMPTS)..];
        latest.iter().map(|text| record::prompt(&engine.scanner, text)).collect()
    }

    fn may_be_from_person(&self) -> bool {
        let is_delegated = self.node.as_ref().is_ok_and(|node| {
            // A script of the user's may start a node with `intutic exec`, and give it a task.
            node.is_sub_agent || node.depth > 0 && node.launch.is_none()
        });
        !self.is_side && !is_delegated && is_main_turn(self.head.headers)
    }

    /// Gives `take` what the person wrote after the model's latest reply. The text is only lent,
    /// since it may be as large as the request.
    fn each_latest_prompt(&self, mut take: impl FnMut(&str)) {
        let (request, reply) = (self.request, self.outline.last_reply);
        // The text after a slash command, or after a skill's result, is what that expands to.
        let mut is_expansion = (request.calls.last())
            .is_some_and(|call| call.name == "Skill" && Some(call.message) == reply);
        for message in &request.messages[reply.map_or(0, |at| at + 1)..] {
            for text in message.texts.iter().filter(|_| message.role != Role::Assistant) {
                let text = text.text_or_raw();
                if let Some(queued) = queued_message(&text) {
                    take(queued);
                    continue;
                }
                let Some(text) = own_words(&text).filter(|_| message.role == Role::User) else {
                    continue;
                };
                let (own, attached) = text.split_once(ATTACHED_FILES).unzip();
                let own = own.unwrap_or(text).trim();
                if let Some(command) = slash_command(own) {
                    take(&command);
                    is_expansion = true;
                } else if !std::mem::take(&mut is_expansion) && !own.is_empty() {
                    take(own);
                }
                if attached.is_some() {
                    break;
                }
            }
        }
    }
}

/// Whether the harness calls this a turn of the person's own conversation. Some other requests, such
/// as one for a suggestion, offer tools and so are not side requests.
fn is_main_turn(headers: &HeaderMap) -> bool {
    let metadata = headers.get(CODEX_METADATA).map(|value| value.as_bytes());
    let codex: serde_json::Value =
        metadata.and_then(|own| serde_json::from_slice(own).ok()).unwrap_or_default();
    headers.get(REQUEST_CLASS).is_none_or(|class| class == "main")
        && codex["request_kind"].as_str().is_none_or(|kind| kind == "turn")
        && codex["thread_source"].as_str().is_none_or(|source| source == "user")
}

/// Returns a user message's text without what the harness put before and after it.
fn own_words(text: &str) -> Option<&str> {
    let is_among =
        |tags, tag: &str| tag.rsplit_once(['-', '_']).is_some_and(|(_, last)| listed(tags, last));
    let mut text = text.trim();
    while let Some(tag) = text.strip_prefix('<').and_then(|rest| rest.split(['>', ' ']).next()) {
        if is_among(EVENT_TAGS, tag) {
            return None;
        }
        let closed = is_among(HARNESS_TAGS, tag).then(|| text.split_once(&format!("</{tag}>")));
        let Some((_, rest)) = closed.flatten() else { break };
        text = rest.trim_start();
    }
    while let Some((rest, tag)) = text.strip_suffix('>').and_then(|rest| rest.rsplit_once("</")) {
        let opened = is_among(HARNESS_TAGS, tag).then(|| rest.rsplit_once(&format!("<{tag}>")));
        let Some((rest, _)) = opened.flatten() else { break };
        text = rest.trim_end();
    }
    let is_added = HARNESS_TEXTS.contains(&text)
        || HARNESS_OPENINGS.iter().any(|opening| text.starts_with(opening));
    (!is_added && !text.is_empty()).then_some(text)
}

/// Gives Claude Code's form of a slash command as the person typed it.
fn slash_command(text: &str) -> Option<String> {
    let element = |tag| {
        let (_, rest) = text.split_once(&format!("<{tag}>"))?;
        Some(rest.rsplit_once(&format!("</{tag}>"))?.0)
    };
    let name = text.starts_with("<command-message>").then(|| element("command-name"))??;
    Some(format!("{name} {}", element("command-args").unwrap_or_default()).trim_end().to_owned())
}

fn queued_message(text: &str) -> Option<&str> {
    let text = text.trim_start().trim_start_matches("<system-reminder>").trim_start();
    // The last paragraph tells the model what to do with the message.
    let (message, _) = text.strip_prefix(QUEUED)?.trim_end().rsplit_once("\n\n")?;
    Some(message.trim())
}
