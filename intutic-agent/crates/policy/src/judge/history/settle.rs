//! Adds a call from a history to the ledger exactly once. It may already have been counted by the
//! gate, in another agent's history, or by an earlier run.

use std::sync::Arc;

use intutic_actions::{Action, Actions, CallResult, Fate};

use super::HistoryReader;
use crate::calls::{Call, Step};
use crate::detectors::{Attempt, Origin, PendingFinding, command_gate};
use crate::finding::Disposition;
use crate::id::Id;
use crate::judge::{Lookup, Lookups};
use crate::rules::sop::Subject;
use crate::session::{Counted, OpenCall, Session};

/// The most entries of each list in a [`crate::calls::Activity`].
const MOST_TRACED: usize = 100;

/// A call that has come back in a history, with its result if it has one.
pub(super) struct Returned<'a> {
    pub(super) id: Option<Id>,
    /// Identifies the call in any conversation, if it came through the gate.
    pub(super) key: Id,
    /// Identifies the call in this conversation. It equals `key` if the call's id is unique.
    pub(super) own_key: Id,
    pub(super) call: &'a Arc<Call>,
    pub(super) result: Option<&'a CallResult>,
    /// Whether the call is part of the model's latest reply.
    pub(super) is_latest: bool,
}

impl HistoryReader<'_> {
    /// Counts the call unless it has been counted, and returns its findings.
    pub(super) fn settle(
        &mut self,
        returned: &Returned<'_>,
        arguments: &str,
        lookups: &Lookups,
    ) -> Result<Vec<PendingFinding>, Lookup> {
        let Returned { id, key, own_key, call, result, is_latest } = *returned;
        let session = &mut *self.engine.session();
        let is_counted = |session: &mut Session| {
            // Another conversation may have made the same call under the same short id.
            session.counted.get(own_key).is_some()
                || (!is_latest && session.counted.get(key).is_some())
        };
        let open_call =
            if is_counted(session) { None } else { session.open_calls.take_returned(id, call) };
        if self.thread.steps.calls == 0 && self.before.is_none() {
            // Without a session id, a conversation is identified by its first prompt and first
            // call.
            let name = own_key.child(self.conversation.history.as_bytes());
            match (self.conversation.session, &open_call) {
                (Some(_), _) => {}
                (None, Some(_)) => session.name_conversation(name),
                (None, None) => lookups.resume(session, name)?,
            }
        }
        if let Some(open_call) = open_call {
            return Ok(self.close(session, returned, open_call));
        }
        let pending = match session.counted.get(own_key).or_else(|| session.counted.get(key)) {
            Some(Counted::Here(pending, generation)) => {
                self.note_run(session, returned, false);
                return Ok(if generation == self.policy.generation { pending } else { Vec::new() });
            }
            Some(Counted::Earlier { had_findings }) => {
                // The call is judged again only to tell the model what the earlier run refused.
                let pending = had_findings.then(|| self.judge(session, returned, arguments));
                let mut pending = pending.unwrap_or_default();
                pending.retain(|finding| session.refused.get(finding.item).is_some());
                self.note_run(session, returned, false);
                pending
            }
            None if result.is_some_and(CallResult::never_ran) => Vec::new(),
            None => {
                let pending = self.judge(session, returned, arguments);
                let number = session.ledger.admit(call, self.now);
                self.thread.ungated += 1;
                self.note_outcome(session, returned, number, true);
                pending
            }
        };
        session.counted.insert(own_key, Counted::Here(pending.clone(), self.policy.generation));
        Ok(pending)
    }

    pub(super) fn settle_if_awaited(&mut self, returned: &Returned<'_>) {
        let session = &mut *self.engine.session();
        if session.counted.get(returned.own_key).is_none()
            && let Some(open_call) = session.open_calls.take_returned(returned.id, returned.call)
        {
            self.close(session, returned, open_call);
        }
    }

    fn judge(
        &self,
        session: &Session,
        returned: &Returned<'_>,
        arguments: &str,
    ) -> Vec<PendingFinding> {
        let previous = self.thread.steps.previous.as_deref();
        let attempt = Attempt::new(returned.call, arguments, &session.ledger, previous, self.now);
        let mut findings = self.policy.check_call(&Attempt { origin: Origin::History, ..attempt });
        // Drop the command gate's holds, or a resumed conversation would need an approval for every
        // write, long after it ran.
        findings.retain(|finding| {
            !finding.is_of(&command_gate::DETECTOR) || finding.raw.disposition == Disposition::Deny
        });
        let pending = self.engine.attach(returned.own_key, findings).into_iter();
        let snippet = || Some(returned.call.summary(&self.engine.scanner));
        pending.map(|finding| finding.showing(snippet())).collect()
    }

    fn close(
        &mut self,
        session: &mut Session,
        returned: &Returned<'_>,
        open_call: OpenCall,
    ) -> Vec<PendingFinding> {
        let mut pending = open_call.pending.clone();
        if returned.result.is_some_and(CallResult::never_ran) {
            session.ledger.retract(open_call.number, &open_call.call);
            pending.clear();
        } else {
            let ran_elsewhere = open_call.commands_started == 0;
            self.note_outcome(session, returned, open_call.number, ran_elsewhere);
        }
        if returned.result.is_none_or(|result| matches!(result.fate, Fate::Running)) {
            session.open_calls.send_to_background(open_call);
        }
        session.counted.insert(returned.key, Counted::Here(Vec::new(), self.policy.generation));
        let counted = Counted::Here(pending.clone(), self.policy.generation);
        session.counted.insert(returned.own_key, counted);
        pending
    }

    /// Notes the actions that the call's result shows, and returns whether it is believed on tests.
    ///
    /// Where the kernel witnesses processes, a command's result is believed only if the command
    /// `ran_elsewhere`: before this run, or with no program of its own in the sandbox.
    fn note_run(
        &self,
        session: &mut Session,
        returned: &Returned<'_>,
        ran_elsewhere: bool,
    ) -> bool {
        let Returned { call, result, .. } = *returned;
        let is_for_kernel = session.processes.are_witnessed && call.reading.runs();
        let is_believed = ran_elsewhere || !is_for_kernel;
        if let Some(result) = result.filter(|result| !result.never_ran()) {
            let ran = call.reading.ran(result).iter();
            let ran = Actions::from_iter(ran.filter(|own| is_believed || *own != Action::RunTests));
            let ledger = &mut session.ledger;
            if ran.contains(Action::RunTests) {
                let is_proved = ledger.has_run(&Subject::Action(Action::RunTests))
                    && !ledger.are_tests_unproved
                    && !ledger.have_tests_failed();
                ledger.are_tests_unproved = is_for_kernel && !is_proved;
            }
            ledger.note_run(call, ran);
        }
        is_believed
    }

    /// Records the outcome of a call that appears in a history for the first time.
    fn note_outcome(
        &mut self,
        session: &mut Session,
        returned: &Returned<'_>,
        number: u64,
        ran_elsewhere: bool,
    ) {
        self.note_activity(returned.call);
        let is_believed = self.note_run(session, returned, ran_elsewhere);
        let Some(result) = returned.result else { return };
        if !returned.call.reading.acts.is_empty() && returned.call.reading.found_nothing(result) {
            session.ledger.retract_acts(number, returned.call);
        }
        let (call, number) = match self.thread.testing.clone() {
            _ if !is_believed => return,
            _ if returned.call.shape.actions.contains(Action::RunTests) => {
                (returned.call.clone(), number)
            }
            Some(testing) if returned.call.reading.waits => testing,
            _ => return,
        };
        // The exit status of `sleep 9; cat log` says nothing about the tests.
        let is_watching =
            !Arc::ptr_eq(&call, returned.call) && !returned.call.reading.commands.is_empty();
        let report = is_watching.then(|| result.without_status());
        let result = report.as_ref().unwrap_or(result);
        let passed = call.reading.tests_passed(result);
        let position = call.acts(Action::RunTests).next_back().map_or(0, |act| act.position);
        let passed_at = (passed == Some(true)).then_some(self.now);
        session.ledger.note_tests((number, position), passed_at, call.reading.tests_failed(result));
        if !Arc::ptr_eq(&call, returned.call) {
            // The tests ran in the background, and this call's result shows that they did.
            let ran = call.reading.ran(result);
            session.ledger.note_run(&call, ran);
            if self.thread.steps.previous.as_ref().is_some_and(|step| step.made == call.shape) {
                let step = Step { ending: call.ending(ran), ..Step::of(&call, None) };
                self.thread.steps.previous = Some(Arc::new(step));
            }
        }
        let is_running = passed.is_none() && (is_watching || result.fate == Fate::Running);
        self.thread.testing = is_running.then_some((call, number));
    }

    /// Adds a call that is new in the history to the trace of this turn.
    fn note_activity(&mut self, call: &Call) {
        let activity = &mut self.activity;
        let tokens = call.reading.acts.iter().map(|act| act.action.token().to_owned());
        let names = std::iter::once(call.name.clone()).chain(tokens);
        activity.tools.extend(names.take(MOST_TRACED - activity.tools.len()));
        let changes = call.reading.manifest.iter().take(MOST_TRACED - activity.manifest.len());
        activity.manifest.extend(changes.cloned());
    }
}
