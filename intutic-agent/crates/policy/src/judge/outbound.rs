//! Actions that the proxy sees on their way out, such as a git push or a package upload. An action
//! that was counted when the model wrote its call, or when its process connected, is not counted
//! again.

use std::sync::Arc;

use http::HeaderMap;
use intutic_actions::{Act, Actions, WireAct, WireKind};
use intutic_wire::Refusal;

use super::approval::request_refusal;
use super::broadcast::{MOST_BROADCASTS, broadcasts};
use super::process::has_just_passed;
use super::weighing::{Weighed, weigh};
use super::{Answers, ApprovalRequest, Program, Question, RequestDetails, custom};
use crate::budget::BudgetStatus;
use crate::calls::Call;
use crate::detectors::{Attempt, Origin, RawFinding, Seen};
use crate::engine::Engine;
use crate::finding::Finding;
use crate::graph::{Broadcast, Caller};
use crate::id::Id;
use crate::policy::ActivePolicy;
use crate::session::{Credit, RuleContext, Session, StartedCall};

/// The result of judging a push or an upload.
pub struct WireJudgement {
    pub findings: Vec<Finding>,
    pub outcome: Result<WirePass, Refusal>,
    /// Whether only holds stop the action. If so, judge it again with the request's details.
    pub is_held: bool,
}

/// The record of how an action was counted, with which it can be taken back.
#[derive(Clone, Copy, Debug)]
pub struct WirePass {
    act: WireAct,
    counted: Counted,
}

#[derive(Clone, Copy, Debug)]
enum Counted {
    /// With the tool call that has this number.
    WithCall(u64),
    /// With its process, which may send it again.
    WithProcess,
    /// Under a number of its own in the ledger.
    Alone(u64),
}

/// Judges one action.
pub struct ActionJudge<'a> {
    engine: &'a Engine,
    act: WireAct,
    call: Call,
    /// The sender's program, and then those whose actions it may be carrying out. It is empty if
    /// they are not known.
    lineage: &'a [&'a Program],
    sender: Sender,
}

/// The node that is taken to have sent traffic which does not name one.
pub(super) struct Sender {
    pub(super) rule_context: Arc<RuleContext>,
    pub(super) policy: Arc<ActivePolicy>,
}

impl<'a> ActionJudge<'a> {
    pub fn new(
        engine: &'a Engine,
        (caller, lineage): (&Caller<'_>, &'a [&'a Program]),
        act: WireAct,
        budget: BudgetStatus,
    ) -> Self {
        // A person may have approved the destruction already, as the command that shows it.
        let passed = || lineage.iter().flat_map(|program| program.passed());
        let is_new = |act: Act| !passed().any(|own| own.covers(Credit::of_any(&act)));
        let act = WireAct { loses_history: act.destruction().is_some_and(is_new), ..act };
        let is_push = act.kind == WireKind::GitPush;
        let screening = is_push.then(|| engine.policy().source.gate.screen_push()).flatten();
        let call = Call { screening, ..Call::of_acts(act.acts()) };
        let started = lineage.first().and_then(|program| program.call.as_deref());
        Self { engine, act, call, lineage, sender: Sender::of(engine, caller, started, budget) }
    }

    pub fn call(&self) -> &Call {
        &self.call
    }

    /// Passes the action if it was already judged and counted with its process or a running call.
    pub fn pass_if_counted(&self) -> Option<WireJudgement> {
        let Self { engine, act, call: Call { screening, .. }, lineage, .. } = self;
        // A call that was let through for another deploy does not make a denied push permitted.
        if act.loses_history
            || screening.as_ref().is_some_and(|screening| screening.denied.is_some())
        {
            return None;
        }
        let (exact, must_be_named) = (Credit::of_wire(act), screening.is_some());
        let covers = |own: &Credit| if must_be_named { *own == exact } else { own.covers(exact) };
        let counted = match lineage.iter().flat_map(|program| program.passed()).any(covers) {
            true => Counted::WithProcess,
            false => {
                Counted::WithCall(engine.session().open_calls.spend_credit(act, must_be_named)?)
            }
        };
        let pass = WirePass { act: *act, counted };
        Some(WireJudgement { findings: Vec::new(), outcome: Ok(pass), is_held: false })
    }

    /// Counts the action unless something stops it. A person is asked only if there are `details`
    /// to show them.
    pub fn decide(
        &self,
        details: Option<&RequestDetails>,
        answers: &Answers,
    ) -> Result<WireJudgement, Question> {
        let Self { engine, act, call, lineage, sender: Sender { rule_context, policy } } = self;
        let mut session = engine.session();
        let started = lineage.first().and_then(|program| program.call.clone());
        let newest = || session.open_calls.running().next().map(|call| call.started());
        let runner = started.clone().or_else(newest);
        let is_named = session.command.acts.iter().any(|own| own.action == act.action);
        let is_typed = !act.loses_history
            && (session.command.implies(act.action) || runner.is_none() && is_named);
        let behind_tests = match session.processes.are_witnessed {
            true => has_just_passed(&session, started.as_deref()).then_some(true),
            false => (runner.as_ref())
                .and_then(|runner| Some(runner.call.reading.tests_before_all()?.status_counts)),
        };
        let previous = runner.as_ref().and_then(|runner| runner.previous.as_deref());
        let attempt = Attempt {
            behind_tests,
            seen: Seen::InProcess,
            origin: if is_typed { Origin::Person } else { Origin::Agent },
            ..Attempt::new(call, "", &session.ledger, previous, answers.now)
        };
        let rules = custom::Rules { engine, policy, answers };
        let of_rules = rules.on_call(rule_context, &[], "", &attempt).map_err(Question::Rule)?;
        let of_detectors = engine.attach(Id::default(), policy.check_call(&attempt));
        let mut pending = [of_detectors, of_rules].concat();
        let node = runner.map(|runner| runner.node).unwrap_or_default();
        let ask = details.map(|details| {
            move |holds: &[&RawFinding]| {
                ApprovalRequest::of_request(engine, details, Some(call), holds)
            }
        });
        let (mut session, Weighed { stop, is_held, approval, findings, .. }) =
            weigh((session, node), &mut pending, answers, ask)?;
        let outcome = match stop {
            Some(stop) => Err(request_refusal(&stop.raw, approval.as_ref())),
            None => Ok(self.admit(&mut session, answers.now)),
        };
        Ok(WireJudgement { findings, outcome, is_held })
    }

    /// Returns the notices about `findings` for the graph's other nodes.
    pub fn broadcasts(&self, findings: &[Finding]) -> Vec<Broadcast> {
        self.sender.broadcasts(self.engine, findings)
    }

    fn admit(&self, session: &mut Session, now: u64) -> WirePass {
        let Self { act, call, .. } = self;
        let number = session.ledger.admit(call, now);
        session.ledger.note_run(call, Actions::default().with(act.action));
        // One command uploads a package as several files.
        if let Some(newest) = session.open_calls.running().next()
            && act.kind == WireKind::Upload
        {
            newest.credits.push(Credit::of_wire(act));
        }
        WirePass { act: *act, counted: Counted::Alone(number) }
    }
}

impl WirePass {
    /// Undoes the count when the server has rejected the action, so that its client may try again.
    pub fn take_back(self, engine: &Engine) {
        let (Self { act, counted }, mut session) = (self, engine.session());
        match (counted, act.kind) {
            (Counted::WithCall(number), WireKind::GitPush) => {
                session.open_calls.refund(number, &act)
            }
            (Counted::WithCall(_) | Counted::WithProcess, _) => {}
            (_, WireKind::Upload) if session.open_calls.running().next().is_some() => {}
            (Counted::Alone(number), _) => {
                session.ledger.retract(number, &Call::of_acts(act.acts()));
            }
        }
    }
}

impl Sender {
    /// `started` is the call that started the sending process, if that is known. Otherwise any
    /// running call in the process's node may have caused the traffic. So the claims of all those
    /// calls apply, and custom rules get the context of the newest call.
    pub(super) fn of(
        engine: &Engine,
        caller: &Caller<'_>,
        started: Option<&StartedCall>,
        spending: BudgetStatus,
    ) -> Self {
        let node = engine.node(caller, &HeaderMap::new(), None).unwrap_or_default();
        let mut session = engine.session();
        let mut running = match started {
            Some(call) => Vec::from_iter(call.rule_context.clone()),
            None => {
                session.open_calls.running().filter_map(|call| call.rule_context.clone()).collect()
            }
        };
        running.retain(|context| context.node.launch == node.launch);
        let model = session.model.clone();
        drop(session);
        let mut claims = node.claims.clone();
        for claim in running.iter().flat_map(|context| &context.node.claims) {
            if !claims.contains(claim) {
                claims.push(claim.clone());
            }
        }
        let rule_context = running.into_iter().next().unwrap_or_else(|| {
            let (node, harness) = (node.into(), caller.harness.to_owned());
            Arc::new(RuleContext { node, harness, model, spending, ..RuleContext::default() })
        });
        Self { rule_context, policy: engine.policy_for(&claims) }
    }

    pub(super) fn broadcasts(&self, engine: &Engine, findings: &[Finding]) -> Vec<Broadcast> {
        broadcasts(engine, &self.rule_context.node, findings, MOST_BROADCASTS)
    }
}
