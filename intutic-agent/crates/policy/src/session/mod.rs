//! What one run remembers. Its tables have a bounded size, and most identify traffic by digests.

mod advice;
mod briefings;
mod chain;
mod memory;
mod notices;
mod open_calls;
mod processes;
mod recent_bodies;
mod rule_context;
mod thread;

use std::sync::Arc;

pub(crate) use advice::{Advice, governance_block};
pub(crate) use briefings::{Briefing, Briefings, ChainBriefing, Prose, SavedBriefings};
pub(crate) use chain::{Chain, ChainEnd, ReplyCall, StoredHistory, UNIQUE_ID_BYTES, Withheld};
use intutic_actions::{Act, Action};
pub use memory::Memory;
pub(crate) use notices::Notice;
pub(crate) use open_calls::{Credit, OpenCall, OpenCalls};
pub use processes::StartedCall;
pub(crate) use recent_bodies::{ParsedBody, RecentBodies};
pub(crate) use rule_context::{CallJson, RuleContext, RuleRefusals, Stage};
pub(crate) use thread::Thread;

use crate::calls::{Ledger, Step, Toolset};
use crate::detectors::PendingFinding;
use crate::finding::Handling;
use crate::graph::Overlap;
use crate::id::Id;
use crate::recent::{REMEMBERED, Recent};

/// The size limit for tables with large entries.
pub(crate) const FEW: usize = 2_000;

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) ledger: Ledger,
    pub(crate) open_calls: OpenCalls,
    pub(crate) command: RunCommand,
    pub(crate) processes: processes::Processes,
    /// The calls that are in the ledger.
    pub(crate) counted: Recent<Counted>,
    /// Snapshots of conversations, by the fingerprint of the history up to each.
    pub(crate) threads: Recent<Arc<Thread>, FEW>,
    /// The steps of calls with no findings or actions, by the fingerprint of the entry alone.
    pub(crate) plain_steps: Recent<Step, FEW>,
    /// The conversations that the provider stores, by the id of a response or of the conversation.
    pub(crate) chains: Recent<Arc<Chain>, FEW>,
    /// The latest reply in each such conversation.
    pub(crate) chain_ends: Recent<ChainEnd, { memory::CONVERSATIONS }>,
    /// The calls of stored responses by id, for a client that sends only a reference to each.
    pub(crate) held_calls: Recent<ReplyCall, FEW>,
    /// The text that intutic added to stored responses, by the id of its item.
    pub(crate) additions: Recent<String, FEW>,
    pub(crate) briefings: Briefings,
    /// How many MCP calls with the same content wait for the client to send more input.
    pub(crate) awaiting_input: Recent<u32, FEW>,
    /// The ruling on each call of a stored response: its notice if it was withheld, or else `None`.
    pub(crate) rulings: Recent<Option<Arc<Withheld>>, FEW>,
    /// The examined sets of tools by fingerprint, and also each conversation's latest set by its
    /// id.
    pub(crate) toolsets: Recent<Arc<Toolset>, FEW>,
    /// How far each node's prompt overlaps with a sibling's, by node and prompt.
    pub(crate) overlaps: Recent<Option<Overlap>, 4096>,
    /// The injection techniques in each system text.
    pub(crate) system_texts: Recent<Vec<&'static str>, FEW>,
    /// For each refused item, how far its conversation had come.
    pub(crate) refused: Recent<Id>,
    /// The entries of `refused` that this run added, up to [`REMEMBERED`] of them.
    pub(crate) newly_refused: Vec<RefusedItem>,
    /// The custom rules' refusals, by conversation and node.
    pub(crate) rule_refusals: Recent<RuleRefusals, FEW>,
    /// The model of the latest turn. It is set only if there are custom rules.
    pub(crate) model: String,
    /// The prompts that have been logged.
    pub(crate) prompts: Recent<()>,
    /// Re-asks so far, by node and detector.
    pub(crate) strikes: Recent<u8>,
    /// The advice that each node has not been given yet.
    pub(crate) advice: Recent<Vec<Advice>, FEW>,
    /// The names under which a later run would ask for its conversations.
    conversations: Recent<(), { memory::CONVERSATIONS }>,
    /// [`Mark`]s, as bits.
    marks: Recent<u8>,
    /// For each secret, the handlings already reported, as bits.
    secrets: Recent<u8>,
    /// The most copies of a secret that one request has had redacted.
    redactions: Recent<u64>,
}

/// The command that the person gave `intutic run`.
#[derive(Default)]
pub(crate) struct RunCommand {
    pub(crate) acts: Vec<Act>,
    /// Whether the command runs one of the project's scripts and no model request has been made.
    pub(crate) is_alone: bool,
}

impl RunCommand {
    /// Whether the person asked for `action` by running a script. That covers what a release script
    /// does, but not a deletion, a forced push or a payment.
    pub(crate) fn implies(&self, action: Action) -> bool {
        self.is_alone && !matches!(action, Action::Destroy | Action::ForcePush | Action::Payment)
    }
}

/// A call that has been counted.
#[derive(Clone)]
pub(crate) enum Counted {
    /// This run counted it. The fields are its findings, and the generation of the policy that made
    /// them.
    Here(Vec<PendingFinding>, u64),
    /// An earlier run counted it.
    Earlier { had_findings: bool },
}

/// What has happened to an item.
#[derive(Clone, Copy)]
pub(crate) enum Mark {
    /// The item has been considered in a request's verdict.
    Weighed = 1,
    Reported = 2,
    /// A second detector corroborated the item's finding.
    Escalated = 4,
    /// The item was the last strike under `on_reask_exhausted: pause`, so it waits for a person.
    Held = 8,
    /// A person has approved the item's request.
    Approved = 16,
}

/// What is new to the log about a secret.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum News {
    NewSecret,
    NewHandling,
    Nothing,
}

/// Two digests: of an item that was refused, and of the point that its conversation had reached.
pub type RefusedItem = [[u8; 16]; 2];

impl Session {
    /// Sets `mark` on `item`, and returns whether it was not set before.
    pub(crate) fn mark(&mut self, item: Id, mark: Mark) -> bool {
        let before = self.marks.get(item).unwrap_or(0);
        self.marks.insert(item, before | mark as u8);
        before & mark as u8 == 0
    }

    pub(crate) fn is_marked(&mut self, item: Id, mark: Mark) -> bool {
        self.marks.get(item).is_some_and(|marks| marks & mark as u8 != 0)
    }

    pub(crate) fn note_refusal(&mut self, item: Id, point: Id) {
        self.refused.insert(item, point);
        if self.newly_refused.len() < REMEMBERED {
            self.newly_refused.push([item.0, point.0]);
        }
    }

    pub(crate) fn recall(&mut self, earlier: &[RefusedItem]) {
        for &[item, point] in earlier {
            self.refused.insert(Id(item), Id(point));
        }
    }

    /// Returns how many of these `copies` are new. A client resends the earlier ones on every turn.
    pub(crate) fn note_redactions(&mut self, secret: Id, copies: u64) -> u64 {
        let before = self.redactions.get(secret).unwrap_or(0);
        self.redactions.insert(secret, before.max(copies));
        copies.saturating_sub(before)
    }

    pub(crate) fn note_secret(&mut self, secret: Id, handling: Handling) -> News {
        let before = self.secrets.get(secret).unwrap_or(0);
        let after = before | 1 << handling as u8;
        self.secrets.insert(secret, after);
        match before {
            0 => News::NewSecret,
            _ if before != after => News::NewHandling,
            _ => News::Nothing,
        }
    }
}
