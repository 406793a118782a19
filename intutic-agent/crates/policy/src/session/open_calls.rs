//! The calls that have been let through, and whose results have not come back yet.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use intutic_actions::{Act, Action, Extent, WireAct, WireKind};

use super::{Id, RuleContext, StartedCall};
use crate::calls::{Call, Step};
use crate::detectors::PendingFinding;

/// The most open calls that are kept. A forgotten call is judged again when it comes back.
const WAITING: usize = 4096;
const IN_BACKGROUND: usize = 16;

pub(crate) struct OpenCall {
    /// A digest of the id that the provider gave the call, if it gave one.
    pub(crate) id: Option<Id>,
    pub(crate) call: Arc<Call>,
    /// The call's number in the ledger.
    pub(crate) number: u64,
    /// The call's findings, none of which stopped it.
    pub(crate) pending: Vec<PendingFinding>,
    /// The call before it in its conversation.
    pub(crate) previous: Option<Arc<Step>>,
    /// The node that runs the call. It is cleared when that node sends its next request.
    pub(crate) node: Option<Id>,
    pub(crate) runner: Id,
    /// The context of the request whose reply made the call. It is kept while the call runs.
    pub(crate) rule_context: Option<Arc<RuleContext>>,
    /// The call's counted actions that the proxy has not yet seen on the wire.
    pub(crate) credits: Vec<Credit>,
    /// Whether the proxy has seen the call go to its MCP server.
    pub(crate) has_reached_server: bool,
    pub(crate) is_approved: bool,
    /// How many programs have been taken for the call's own command.
    pub(crate) commands_started: usize,
    pub(crate) for_processes: Option<Arc<StartedCall>>,
}

impl OpenCall {
    /// The call as its processes know it.
    pub(crate) fn started(&mut self) -> Arc<StartedCall> {
        let new = || StartedCall {
            number: self.number,
            call: self.call.clone(),
            node: self.node.unwrap_or_default(),
            runner: self.runner,
            previous: self.previous.clone(),
            rule_context: self.rule_context.clone(),
            is_approved: self.is_approved,
            taken: Mutex::default(),
        };
        self.for_processes.get_or_insert_with(|| Arc::new(new())).clone()
    }
}

/// An action that was judged with its tool call or its process. It lets the same action pass later
/// without being judged and counted again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Credit {
    action: Action,
    /// Whether the credit covers only a git push. A push needs no tests, so it must not cover a
    /// deploy.
    is_push: bool,
}

impl Credit {
    /// Returns `None` for an action that the proxy cannot see on the wire.
    pub(crate) fn of(act: &Act) -> Option<Self> {
        let shows = act.can_run() && matches!(act.action, Action::Deploy | Action::Publish);
        shows.then(|| Self::of_any(act))
    }

    pub(crate) fn of_any(act: &Act) -> Self {
        Self { action: act.action, is_push: act.extent != Extent::Full }
    }

    pub(crate) fn covers(self, other: Self) -> bool {
        self.action == other.action && self.is_push <= other.is_push
    }

    pub(crate) fn of_wire(act: &WireAct) -> Self {
        Self { action: act.action, is_push: act.kind == WireKind::GitPush }
    }
}

#[derive(Default)]
pub(crate) struct OpenCalls {
    waiting: VecDeque<OpenCall>,
    /// The calls whose results said that they are still running.
    background: VecDeque<OpenCall>,
}

impl OpenCalls {
    pub(crate) fn add(&mut self, open_call: OpenCall) {
        push_within(&mut self.waiting, open_call, WAITING);
    }

    pub(crate) fn send_to_background(&mut self, open_call: OpenCall) {
        if !open_call.credits.is_empty() {
            push_within(&mut self.background, open_call, IN_BACKGROUND);
        }
    }

    /// Removes and returns the open call that `call` from a history matches. Harnesses reformat
    /// arguments and add missing ids. So either the content must match, or the id, tools and
    /// actions.
    pub(crate) fn take_returned(&mut self, id: Option<Id>, call: &Call) -> Option<OpenCall> {
        let likeness = |open_call: &OpenCall| {
            let same_id = id.is_some() && open_call.id == id && open_call.call.shape == call.shape;
            (same_id, open_call.call.content == call.content)
        };
        let likenesses = self.waiting.iter().map(likeness).enumerate().rev();
        let (index, best) = likenesses.max_by_key(|(_, likeness)| *likeness)?;
        (best != (false, false)).then(|| self.waiting.remove(index))?
    }

    /// Marks `runner`'s calls as no longer running, which is so once it sends its next request.
    pub(crate) fn stop_running(&mut self, runner: Id) {
        for open_call in self.waiting.iter_mut().filter(|open_call| open_call.runner == runner) {
            (open_call.node, open_call.rule_context) = (None, None);
        }
    }

    /// Returns the running calls, newest first.
    pub(crate) fn running(&mut self) -> impl Iterator<Item = &mut OpenCall> {
        self.waiting.iter_mut().rev().filter(|open_call| open_call.node.is_some())
    }

    /// Returns the number of the running call that `act` was counted with, if any. A push uses up
    /// its credit, but an upload does not, since one command may upload many files. With
    /// `must_be_named`, only a call that was itself a push covers a push.
    pub(crate) fn spend_credit(&mut self, act: &WireAct, must_be_named: bool) -> Option<u64> {
        let running = self.waiting.iter_mut().filter(|open_call| open_call.node.is_some());
        let exact = Credit::of_wire(act);
        let wider = Some(Credit { is_push: false, ..exact }).filter(|_| !must_be_named);
        running.chain(&mut self.background).find_map(|open_call| {
            let place = |credit| open_call.credits.iter().position(|own| *own == credit);
            let credit = place(exact).or_else(|| place(wider?))?;
            if matches!(act.kind, WireKind::GitPush) {
                open_call.credits.swap_remove(credit);
            }
            Some(open_call.number)
        })
    }

    /// Whether `call`, on its way to an MCP server, was counted when the model made it.
    pub(crate) fn claim(&mut self, call: &Call) -> bool {
        // Each harness has its own way to put the server's name before the tool's.
        let name = call.name.to_lowercase();
        let is_it = |own: &String| {
            own.strip_suffix(&name)
                .is_some_and(|server| server.is_empty() || server.ends_with(['_', '-', '.']))
        };
        self.running().filter(|open_call| open_call.call.shape.tools.iter().any(is_it)).any(
            |open_call| {
                let is_script = !open_call.call.reading.tools.is_empty();
                is_script
                    || open_call.call.arguments == call.arguments
                        && !std::mem::replace(&mut open_call.has_reached_server, true)
            },
        )
    }

    /// Uses up the credit for a push that one of the call's processes has shown.
    pub(crate) fn spend_push(&mut self, number: u64) {
        let push = Credit { action: Action::Deploy, is_push: true };
        let open_calls = self.waiting.iter_mut().chain(&mut self.background);
        for OpenCall { credits, .. } in open_calls.filter(|own| own.number == number) {
            credits.iter().position(|own| *own == push).map(|at| credits.swap_remove(at));
        }
    }

    pub(crate) fn refund(&mut self, number: u64, act: &WireAct) {
        let mut open_calls = self.waiting.iter_mut().chain(&mut self.background);
        if let Some(open_call) = open_calls.find(|open_call| open_call.number == number) {
            open_call.credits.push(Credit::of_wire(act));
        }
    }

    pub(super) fn waiting(&self) -> impl Iterator<Item = &OpenCall> {
        self.waiting.iter()
    }
}

fn push_within(open_calls: &mut VecDeque<OpenCall>, open_call: OpenCall, most: usize) {
    if open_calls.len() == most {
        open_calls.pop_front();
    }
    open_calls.push_back(open_call);
}
