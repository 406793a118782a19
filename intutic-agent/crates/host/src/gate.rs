//! The gate on a model's response: its text is redacted, and each tool call is judged before the
//! client can run it.

use std::fmt::Display;
use std::sync::Arc;
use std::task::{Poll, ready};
use std::time::Instant;

use intutic_policy::judge::{CallVerdict, Context, Decision, ReplyJudge, ResponseReport};
use intutic_wire::{Gate, GateError, Ruling, ToolCall};

use crate::blocking::blocking_if;
use crate::environment::Wakeup;
use crate::host::Host;

/// A piece of a response that is larger than this is read off the async workers.
const LIGHT_PIECE_BYTES: usize = 512 << 10;

/// The gate on one successful response, after decompression.
///
/// After an error, what was already written to `out` can still be sent. The response must then end
/// in a way that the client sees as a failure: see [`ResponseGate::error_event`].
pub struct ResponseGate {
    gate: Gate,
    calls: Calls,
    has_finished: bool,
    /// A reply that is not streamed comes as one piece, and is read only at its end.
    last_piece_bytes: usize,
}

/// Judges the tool calls that the gate finds in the response.
struct Calls {
    host: Arc<Host>,
    reply: ReplyJudge,
    /// Whether a held call may wait for a person. If not, it is withheld at once.
    may_wait: bool,
    held: Option<HeldCall>,
}

/// A call that waits for a person.
struct HeldCall {
    approval: String,
    /// The decision to log if the client disconnects while the call waits.
    decision: Decision,
    /// When the wait ends. It is `None` until the wait has begun.
    deadline: Option<Instant>,
    /// Whether the person has been told. An approval that expires is replaced by a new one.
    is_announced: bool,
    wakeup: Option<Wakeup>,
    /// Whether the call should be judged again now.
    is_due: bool,
}

impl ResponseGate {
    pub fn new(host: Arc<Host>, context: Context, content_type: Option<&str>) -> Self {
        let (reply, gate) = ReplyJudge::new(host.engine().clone(), context, content_type);
        let may_wait = !host.environment.approval_wait().is_zero();
        let calls = Calls { host, reply, may_wait, held: None };
        Self { gate, calls, has_finished: false, last_piece_bytes: 0 }
    }

    /// Takes the next bytes of the response, and appends to `out` what may go to the client.
    pub fn push(&mut self, piece: &[u8], out: &mut Vec<u8>) -> Result<(), GateError> {
        self.last_piece_bytes = piece.len();
        self.read(|gate, judge| gate.push(piece, out, judge))?;
        self.remember();
        Ok(())
    }

    /// Marks the end of the response. Only `Ok` means that it was complete.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), GateError> {
        self.read(|gate, judge| gate.finish(out, judge))?;
        self.has_finished = true;
        self.remember();
        Ok(())
    }

    /// See [`Gate::has_last_event`].
    pub fn has_last_event(&self) -> bool {
        self.gate.has_last_event()
    }

    /// Whether a call waits for a person. While it does, only [`Self::poll_answer`] makes progress.
    pub fn is_waiting(&self) -> bool {
        self.calls.held.is_some() && self.gate.is_waiting()
    }

    /// Judges the held call again when a person may have answered or its time is up, and no later
    /// than `latest`. The call may still be waiting afterwards.
    pub fn poll_answer(
        &mut self,
        context: &mut std::task::Context<'_>,
        latest: Option<Instant>,
        out: &mut Vec<u8>,
    ) -> Poll<Result<(), GateError>> {
        let Calls { host, held: Some(held), may_wait, .. } = &mut self.calls else {
            return Poll::Ready(Ok(()));
        };
        if !std::mem::replace(&mut held.is_announced, true) {
            host.environment.notify(&held.approval);
        }
        let deadline = *held.deadline.get_or_insert_with(|| {
            let end = Instant::now() + host.environment.approval_wait();
            latest.map_or(end, |latest| latest.min(end))
        });
        let wakeup = || host.environment.wakeup(&held.approval, deadline);
        ready!(held.wakeup.get_or_insert_with(wakeup).as_mut().poll(context));
        (held.is_due, held.wakeup, *may_wait) = (true, None, Instant::now() < deadline);
        self.gate.resume(out, &mut |call| self.calls.judge(call))?;
        self.remember();
        Poll::Ready(Ok(()))
    }

    /// Returns the decisions made since the last time. With `is_over`, a call that is still waiting
    /// is abandoned, and its decision is included.
    pub fn take_decisions(&mut self, is_over: bool) -> Vec<Decision> {
        let Calls { reply, held, .. } = &mut self.calls;
        if let Some(held) = held.take_if(|_| is_over) {
            reply.calls.abandon(held.decision);
        }
        reply.calls.take_decisions()
    }

    /// Whether the client expects a stream, so that output should be sent as it arrives. A wrong
    /// answer is not a security risk, because the gate detects the framing from the body.
    pub fn is_incremental(&self) -> bool {
        self.calls.reply.is_incremental()
    }

    /// Appends the provider's pings that are queued behind a held call. Call it only after the
    /// client has been sent nothing for about a second, or it reorders responses that need no
    /// change.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.gate.keep_alive(out);
    }

    /// Bytes that the client ignores, to keep it from timing out while a call is held.
    pub fn pulse(&self) -> &'static [u8] {
        self.gate.pulse()
    }

    /// The event that tells a streaming client that the response failed for this cause.
    pub fn error_event(&self, cause: &dyn Display) -> Vec<u8> {
        let message = format!("intutic stopped this response: {cause}.");
        self.gate.error_event("RESPONSE_UNPARSEABLE", &message)
    }

    pub fn report(&self) -> ResponseReport {
        self.calls.reply.report(&self.gate, self.is_complete())
    }

    /// Runs a `step` of the gate, off the async workers if the latest piece was large.
    fn read<T>(
        &mut self,
        step: impl FnOnce(&mut Gate, &mut dyn FnMut(&ToolCall<'_>) -> Ruling) -> T,
    ) -> T {
        blocking_if(self.last_piece_bytes > LIGHT_PIECE_BYTES, "reading a large reply", || {
            step(&mut self.gate, &mut |call| self.calls.judge(call))
        })
    }

    fn is_complete(&self) -> bool {
        self.gate.has_ended() || self.has_finished
    }

    fn remember(&mut self) {
        let is_over = self.is_complete() && !self.gate.is_waiting();
        let Calls { host, reply, .. } = &mut self.calls;
        if is_over && let Some((graph, node)) = reply.take_final_answer() {
            host.graph.rest(graph, node);
        }
        reply.remember(&self.gate);
    }
}

impl Calls {
    fn judge(&mut self, written: &ToolCall<'_>) -> Ruling {
        if self.held.as_ref().is_some_and(|held| !held.is_due) {
            return Ruling::Wait;
        }
        let Self { host, reply: ReplyJudge { calls: judge, .. }, may_wait, held } = self;
        host.work(written.arguments.len(), || {
            // A program that has started already is not this call's, and may have been its tests.
            host.environment.catch_up();
            let earlier = held.take();
            if earlier.is_none() {
                judge.scan(written);
            }
            let branches = host.branches(judge.branches_folder(written));
            let read = judge.read(written, branches.as_ref());
            if let Some(ruling) = judge.repeat(&read) {
                return ruling;
            }
            let verdict = match host.environment.is_killed() {
                true => CallVerdict::terminated(),
                false => host.graph.in_turn(host.engine(), read.call(), || {
                    host.answer(|answers| judge.decide(&read, answers))
                }),
            };
            if let Some(approval) = verdict.pending_approval().filter(|_| *may_wait) {
                *held = Some(HeldCall {
                    approval: approval.to_owned(),
                    decision: judge.decision(&read, &verdict),
                    deadline: earlier.as_ref().and_then(|earlier| earlier.deadline),
                    is_announced: earlier.is_some_and(|earlier| earlier.approval == approval),
                    wakeup: None,
                    is_due: false,
                });
                return Ruling::Wait;
            }
            let (ruling, broadcasts) = judge.commit(&read, verdict);
            host.graph.post(&broadcasts, host.environment.now());
            ruling
        })
    }
}
