//! Rules on the calls of one reply, and counts those that may run.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use intutic_wire::{Ruling, ToolCall};

use crate::actions::Action;
use crate::admission::TERMINATED;
use crate::call::{Call, Step};
use crate::conversation::Conversation;
use crate::custom::{Backdrop, Past};
use crate::detectors::Objection;
use crate::dlp::Escaping;
use crate::history::{Made, Thread, call_id, call_key};
use crate::policy::InForce;
use crate::secrets::Secrets;
use crate::session::{Flight, Id, Session};
use crate::verdict::Charge;
use crate::{Disposition, Engine, Finding, Handling, TAG, write_back};

/// What the agent gets in the place of a withheld call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnWithhold {
    /// The reason as text. The turn ends unless another call is left.
    #[default]
    End,
    /// A call that fails, with the reason as its result, so that the agent carries on.
    Continue,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JudgedCall {
    pub name: String,
    /// The refusal's code and rule, if it was withheld.
    pub code: Option<&'static str>,
    pub rule: Option<String>,
}

impl JudgedCall {
    pub fn is_withheld(&self) -> bool {
        self.rule.is_some()
    }
}

/// Where in its conversation a reply comes.
#[derive(Clone, Default)]
pub(crate) struct Seat {
    pub(crate) node: Id,
    runner: Id,
    previous: Option<Arc<Step>>,
    folder: Option<Arc<str>>,
    pub(crate) backdrop: Arc<Backdrop>,
    /// The reply's calls that may run, if there are rules to tell.
    pub(crate) allowed: Vec<Arc<Past>>,
    /// How many more of its findings the graph may be told.
    notices: usize,
}

impl Seat {
    pub(crate) fn after(
        &Conversation { node, runner, .. }: &Conversation,
        thread: &Thread,
        backdrop: Backdrop,
        notices: usize,
    ) -> Self {
        let (previous, folder) = (thread.previous.clone(), thread.folder.clone());
        Self {
            node,
            runner,
            previous,
            folder,
            backdrop: backdrop.into(),
            allowed: Vec::new(),
            notices,
        }
    }
}

pub(crate) struct Withheld {
    code: &'static str,
    rule: String,
    pub(crate) notice: String,
}

pub(crate) struct Court {
    pub(crate) engine: Arc<Engine>,
    pub(crate) seat: Seat,
    /// A reply that the provider keeps can be fetched again, and its calls count once.
    pub(crate) is_kept: bool,
    pub(crate) calls: Vec<JudgedCall>,
    pub(crate) made: Vec<Made>,
    pub(crate) findings: Vec<Finding>,
    /// Of the calls' names and arguments.
    pub(crate) bytes: u64,
}

impl Court {
    pub(crate) fn judge(&mut self, written: &ToolCall<'_>) -> Ruling {
        let engine = self.engine.clone();
        let policy = engine.policy_for(&self.seat.backdrop.node.claims);
        self.bytes += (written.name.len() + written.arguments.len()) as u64;
        self.report_secrets(written.arguments.as_bytes());
        let name = engine.reportable(written.name);
        let call = engine.read_call(written, self.seat.folder.as_deref(), &policy);
        let key =
            call_id(written.id).filter(|_| self.is_kept).map(|id| call_key(Some(id), &call, 0));
        let earlier = key.and_then(|key| engine.session().rulings.get(key));
        let withheld = earlier.unwrap_or_else(|| {
            let reported = self.findings.len();
            let grounds = engine.in_turn(&call, || self.try_call(&policy, written, &call));
            let Seat { backdrop, notices, .. } = &mut self.seat;
            *notices -= engine.broadcast(&backdrop.node, &self.findings[reported..], *notices);
            let (code, Objection { rule, reason, advice, .. }) = grounds?;
            let notice = format!(
                "{TAG} {code}: the call to `{name}` was withheld and did not run (rule {rule}): \
                 {reason}. {advice}"
            );
            Some(Arc::new(Withheld { code, rule, notice }))
        });
        if let Some(key) = key {
            engine.session().rulings.insert(key, withheld.clone());
        }
        let (code, rule) = withheld.as_ref().map(|held| (held.code, held.rule.clone())).unzip();
        self.calls.push(JudgedCall { name, code, rule });
        let notice = withheld.as_ref().map(|withheld| withheld.notice.clone());
        self.made.push(Made { id: written.id.into(), kind: written.kind.into(), call, withheld });
        match (notice, policy.source.on_withhold) {
            (None, _) => Ruling::Allow,
            (Some(notice), OnWithhold::End) => Ruling::Withhold(notice),
            (Some(notice), OnWithhold::Continue) => Ruling::StandIn(notice),
        }
    }

    /// Gives the code and the grounds for withholding `call`, or else counts it. Both happen under
    /// one lock, so that two agents cannot each take the last call under a ceiling.
    fn try_call(
        &mut self,
        policy: &InForce,
        written: &ToolCall<'_>,
        call: &Arc<Call>,
    ) -> Option<(&'static str, Objection)> {
        let Self { engine, seat, findings, .. } = self;
        if engine.is_killed() {
            let reason = "the run was ended with `intutic kill`";
            return Some((
                TERMINATED,
                Objection::new(Disposition::Kill, "run.killed", reason, "Stop."),
            ));
        }
        let custom = engine.ask_of_call(
            policy,
            &seat.backdrop,
            &seat.allowed,
            (written.id, written.arguments),
            call,
        );
        let has_redacted = engine.has_redacted.load(Ordering::Relaxed);
        let write_back = has_redacted.then(|| write_back::check(written)).flatten();
        let session = &mut *engine.session();
        let attempt = engine.attempt(session, call, written.arguments, seat.previous.as_deref());
        let item = call.content.child(written.id.as_bytes());
        let charges = [engine.charges(item, attempt.trips(policy)), custom].concat();
        if let Some(charge) = weigh(session, seat.node, &charges, findings) {
            let usual = charge.detector()?.code;
            let code = charge.objection.answer.map_or(usual, |(_, code)| code);
            return Some((code, charge.objection.clone()));
        }
        if let Some(objection) = write_back {
            findings.push(write_back::finding(&objection));
            return Some((write_back::CODE, objection));
        }
        let actions = call.reading.acts.iter().filter(|act| act.can_run()).map(|act| act.action);
        let flight = Flight {
            id: call_id(written.id),
            call: call.clone(),
            number: session.ledger.admit(call, engine.now()),
            charges,
            previous: seat.previous.clone(),
            node: Some(seat.node),
            runner: seat.runner,
            backdrop: Some(seat.backdrop.clone()),
            credits: actions.filter(|a| matches!(a, Action::Deploy | Action::Publish)).collect(),
            has_reached_server: false,
        };
        session.flights.launch(flight);
        if !policy.custom_rules().is_empty() {
            seat.allowed.push(Past::new(written.id, written.name, written.arguments.to_owned()));
        }
        if !call.reading.waits {
            seat.previous = Some(Arc::new(Step::of(call, None)));
        }
        if let Some(folder) = &call.reading.folder_after {
            seat.folder = Some(folder.as_str().into());
        }
        None
    }

    /// Arguments are never rewritten: that would put placeholders in people's files.
    fn report_secrets(&mut self, arguments: &[u8]) {
        let hits = self.engine.scanner.scan(arguments, Escaping::Json);
        let secrets = Secrets::sort(arguments, hits, &[]);
        if !secrets.is_empty() {
            let session = &mut self.engine.session();
            secrets.materials().into_iter().for_each(|material| session.ledger.taint(material));
            self.findings.extend(secrets.findings(session, Handling::Reported, &HashSet::new()));
        }
    }
}

/// Reports what is held against a call that has yet to run, and gives the gravest that stops it.
pub(crate) fn weigh<'a>(
    session: &mut Session,
    node: Id,
    charges: &'a [Charge],
    findings: &mut Vec<Finding>,
) -> Option<&'a Charge> {
    let stopping = charges.iter().filter(|charge| charge.stops());
    let gravest = stopping.rev().max_by_key(|charge| charge.objection.disposition);
    findings.extend(charges.iter().filter_map(|charge| match gravest {
        // What never happens needs no advice.
        Some(_) => charge.finding(charge.objection.disposition, true),
        None => charge.report_once(session, node),
    }));
    gravest
}
