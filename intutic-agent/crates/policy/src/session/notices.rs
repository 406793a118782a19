//! What the sandbox has stopped, while it waits to be told to a model.

use super::FEW;
use crate::conversation::Conversation;
use crate::finding::TAG;
use crate::id::Id;
use crate::recent::Recent;

/// The most notices that wait for a turn. Past it the oldest is dropped.
const WAITING: usize = 64;
/// The most notices in one turn's note. The rest are only counted.
const IN_A_NOTE: usize = 6;
const NOTICE_BYTES: usize = 768;
const CLOSING: &str = "That is the cause, whatever error a program showed. Do not try to get \
    around it. intutic's commands, flags and settings are for the person: if the task needs one, \
    tell them, and do not use it yourself.";

#[derive(PartialEq, Eq)]
pub(crate) struct Notice {
    /// The agent that it concerns. With `None`, the next one to take a turn gets it.
    runner: Option<Id>,
    text: String,
    /// Whether a conversation that has had this notice gets it again.
    is_repeated: bool,
}

impl Notice {
    /// `text` must hold no secret.
    pub(crate) fn new(runner: Option<Id>, text: &str, is_repeated: bool) -> Self {
        let text = text.strip_prefix(TAG).unwrap_or(text).trim().trim_end_matches('.');
        // The agent's own words may be in it, and must not pass for a line or a tag of the harness.
        let text = text[..text.floor_char_boundary(NOTICE_BYTES)]
            .replace(|c: char| c.is_control() || (c.is_whitespace() && c != ' '), " ")
            .replace("</", "< /");
        Self { runner, text, is_repeated }
    }
}

#[derive(Default)]
pub(crate) struct Notices {
    waiting: Vec<Notice>,
    /// Each notice that has been given, by conversation and text.
    given: Recent<(), FEW>,
    /// The note that went with the request after a reply that the provider stores.
    after_reply: Recent<String, FEW>,
}

impl Notices {
    pub(crate) fn add(&mut self, notice: Notice) {
        if !self.waiting.contains(&notice) {
            self.waiting.drain(..self.waiting.len().saturating_sub(WAITING - 1));
            self.waiting.push(notice);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiting.is_empty()
    }

    /// Takes the notices for a turn of `conversation`, and words them as one note.
    pub(crate) fn take(&mut self, conversation: &Conversation) -> Option<String> {
        let is_due = |own: &mut Notice| own.runner.is_none_or(|own| own == conversation.runner);
        let mut due = Vec::from_iter(self.waiting.extract_if(.., is_due));
        // A stopped action matters more than a host, so a flood of hosts must not displace it.
        due.sort_by_key(|notice| !notice.is_repeated);
        // A compaction gives the history a new id, and drops the notes.
        let reader = conversation.runner.quick_child(conversation.history.as_bytes());
        let (mut lines, mut more) = (Vec::new(), 0);
        for Notice { text, is_repeated, .. } in due {
            let (key, line) = (reader.quick_child(text.as_bytes()), format!("{TAG} {text}."));
            if lines.contains(&line) || (!is_repeated && self.given.get(key).is_some()) {
                continue;
            }
            if lines.len() == IN_A_NOTE {
                more += 1;
            } else {
                self.given.insert(key, ());
                lines.push(line);
            }
        }
        lines.extend(
            (more > 0).then(|| format!("{TAG} The sandbox stopped {more} or more others.")),
        );
        (!lines.is_empty()).then(|| format!("{}\n{CLOSING}", lines.join("\n")))
    }

    /// [`Self::take`] for a request that continues from the stored `reply`. If the request fails,
    /// the provider keeps nothing of it, so its retry gets the same note.
    pub(crate) fn take_after(&mut self, reply: Id, conversation: &Conversation) -> Option<String> {
        let note = self.after_reply.get(reply).or_else(|| self.take(conversation))?;
        self.after_reply.insert(reply, note.clone());
        Some(note)
    }
}
