//! Actions that the proxy sees on their way out: pushes, uploads and MCP calls. One that was
//! counted when the model wrote it is not counted again.

use intutic_wire::ToolCall;

use crate::actions::{Action, Actions, WireAct, WireKind};
use crate::call::Call;
use crate::court::weigh;
use crate::detectors::{Attempt, Objection};
use crate::session::Id;
use crate::{Disposition, Engine, Finding, Refusal, TAG};

/// What the engine made of a push or an upload.
pub struct WireJudgement {
    pub findings: Vec<Finding>,
    pub outcome: Result<WirePass, Refusal>,
}

/// For [`Engine::take_back`].
#[derive(Clone, Copy, Debug)]
pub struct WirePass {
    act: WireAct,
    /// The number of the call that it was counted with.
    credited_to: Option<u64>,
}

impl Engine {
    /// Takes the command that the run starts. In `make test && ./ship.sh` the tests come first,
    /// though no model asked for them.
    pub fn note_command(&self, words: &[String]) {
        let arguments = &serde_json::json!({ "command": words }).to_string();
        let written = ToolCall { name: "shell", arguments, ..ToolCall::default() };
        let call = self.read_call(&written, None, &self.policy());
        if call.reading.tests_before_all().is_some() {
            let ran = Actions::default().with(Action::RunTests);
            self.session().ledger.note_run(&Call::of_acts(Vec::new()), ran);
        }
    }

    pub fn judge_wire(&self, act: WireAct) -> WireJudgement {
        let (policy, session, mut findings) = (self.policy(), &mut *self.session(), Vec::new());
        let credited_to = session.flights.spend_credit(&act);
        if credited_to.is_none() {
            let call = Call::of_acts(vec![act.as_act()]);
            let newest = session.flights.running().next();
            let (node, previous, runner) = newest
                .map(|flight| (flight.node, flight.previous.clone(), Some(flight.call.clone())))
                .unwrap_or_default();
            let behind_tests = runner.as_ref().and_then(|call| call.reading.tests_before_all());
            let attempt = self.attempt(session, &call, "", previous.as_deref());
            let charges =
                self.charges(Id::default(), Attempt { behind_tests, ..attempt }.trips(&policy));
            if let Some(charge) = weigh(session, node.unwrap_or_default(), &charges, &mut findings)
            {
                return WireJudgement { findings, outcome: Err(charge.objection.not_sent()) };
            }
            session.ledger.admit(&call);
            session.ledger.note_run(&call, Actions::default().with(act.action));
            // One command uploads a package as several files.
            if let Some(flight) = session.flights.running().next()
                && act.kind == WireKind::Upload
            {
                flight.credits.push(act.action);
            }
        }
        WireJudgement { findings, outcome: Ok(WirePass { act, credited_to }) }
    }

    /// The server turned it down, so it did not happen, and its client may try again.
    pub fn take_back(&self, WirePass { act, credited_to }: WirePass) {
        let session = &mut self.session();
        match (credited_to, act.kind) {
            (Some(number), WireKind::GitPush) => session.flights.refund(number, act.action),
            (Some(_), WireKind::Upload) => {}
            (None, WireKind::Upload) if session.flights.running().next().is_some() => {}
            (None, _) => session.ledger.retract(&Call::of_acts(vec![act.as_act()])),
        }
    }

    /// Gives the grounds for refusing a call to an MCP server, or else counts it.
    pub(crate) fn admit_mcp_call(
        &self,
        written: &ToolCall<'_>,
        findings: &mut Vec<Finding>,
    ) -> Option<Objection> {
        let policy = self.policy();
        let call = self.read_call(written, None, &policy);
        let session = &mut *self.session();
        let is_counted = session.flights.claim(&call);
        let mut trips = self.attempt(session, &call, written.arguments, None).trips(&policy);
        // A script may have computed the arguments since the gate saw it.
        trips.retain(|trip| !is_counted || trip.detector.id == "hook_rule");
        let charges = self.charges(call.content, trips);
        let node = session.flights.running().next().and_then(|flight| flight.node);
        if let Some(charge) = weigh(session, node.unwrap_or_default(), &charges, findings) {
            return Some(charge.objection.clone());
        }
        if !is_counted {
            session.ledger.admit(&call);
            session.ledger.note_run(&call, call.shape.actions);
        }
        None
    }
}

impl Objection {
    pub(crate) fn not_sent(&self) -> Refusal {
        let Self { rule, reason, advice, .. } = self;
        let code =
            if self.disposition == Disposition::Ask { "policy_held" } else { "policy_denied" };
        let message = format!("{TAG} This request was not sent (rule {rule}): {reason}. {advice}");
        Refusal { status: 403, code, rule: rule.clone(), message }
    }
}
