//! Conversations that the provider holds. A request that names a previous response brings only
//! what is new, and goes on from the thread that is kept here.

use std::sync::Arc;

use intutic_wire::{Edit, Request, ToolCall};

use super::Thread;
use crate::call::Call;
use crate::court::Withheld;
use crate::custom::Past;
use crate::session::Id;

/// A conversation up to and including one reply.
#[derive(Clone)]
pub(crate) struct Chain {
    /// Of the reply's id.
    pub(super) name: Id,
    /// See [`crate::conversation::Conversation::history`].
    pub(crate) history: Id,
    /// Up to the reply.
    pub(crate) asked: Arc<Thread>,
    pub(super) reply: Vec<Made>,
    /// What rules are told of the calls up to here.
    pub(crate) calls: Vec<Arc<Past>>,
}

/// A call of a reply.
#[derive(Clone)]
pub(crate) struct Made {
    pub(crate) id: String,
    pub(crate) kind: String,
    pub(crate) call: Arc<Call>,
    pub(crate) withheld: Option<Arc<Withheld>>,
}

impl Chain {
    pub(crate) fn new(
        name: Id,
        history: Id,
        asked: Arc<Thread>,
        reply: Vec<Made>,
        calls: Vec<Arc<Past>>,
    ) -> Self {
        Self { name, history, asked, reply, calls }
    }

    /// One that began before this run.
    pub(crate) fn unknown(name: Id) -> Self {
        Self::new(name, name, Arc::default(), Vec::new(), Vec::new())
    }

    /// The thread that the next request goes on from.
    pub(super) fn thread(&self) -> Thread {
        let mut thread = Thread::clone(&self.asked);
        // The provider keeps a note once it is sent.
        thread.charges.clear();
        if self.reply.is_empty() {
            thread.end_turn();
        }
        thread
    }

    /// The name of what `request` continues.
    pub(crate) fn name_before(request: &Request<'_>) -> Option<Id> {
        let name = request.previous_response.as_ref().or(request.conversation.as_ref())?;
        Some(Id::of(&[name.as_bytes()]))
    }

    /// The edits that tell the provider what became of the calls that the client never saw.
    pub(crate) fn answer_withheld(&self, request: &Request<'_>) -> Vec<Edit> {
        request.fail_earlier_calls(self.reply.iter().filter_map(
            |Made { id, kind, withheld, .. }| {
                Some((ToolCall { id, kind, ..ToolCall::default() }, &*withheld.as_ref()?.notice))
            },
        ))
    }
}
