//! The last step for a model request: records the verdict, and makes the edits to the body.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use intutic_wire::{Edit, Protocol, Purpose, Refusal, splice_shared};

use super::broadcast::{MOST_BROADCASTS, broadcasts};
use super::call::Position;
use super::notes::{self, Notes};
use super::reply::Keep;
use super::tools::redactions;
use super::verdict::{RequestDecision, Stop};
use super::{
    ApprovalRequest, ApprovalStatus, Context, History, InspectedRequest, RequestJudge,
    ScannedRequest, Verdict,
};
use crate::budget::{Quote, Reservation};
use crate::calls::UnscrubbedActivity;
use crate::finding::{Finding, Handling};
use crate::graph::{Broadcast, Placement};
use crate::id::Id;
use crate::session::{Advice, StoredHistory};

/// The result of judging a model request.
#[derive(Debug)]
pub struct Judgement {
    pub model: Option<String>,
    pub findings: Vec<Finding>,
    pub verdict: Verdict,
    /// How much of the body was image data, signatures or ciphertext.
    pub opaque_bytes: u64,
    /// Whether the edits hide something from the model, so the request must not be sent without
    /// them.
    pub is_redacted: bool,
    /// Whether the harness made the request for itself, as for a title or a summary.
    pub is_side: bool,
    /// The prompts that no earlier judgement had, as the log keeps them.
    pub prompts: Vec<String>,
    /// The calls that are new in the request's history.
    pub activity: UnscrubbedActivity,
    pub outcome: Outcome,
    /// What the gate on the response needs to know about the request.
    pub context: Context,
    /// The sender's place in its graph, or `None` for an agent that is alone.
    pub placement: Option<Placement>,
    /// Present if the request is to be sent and may cost something. It must be settled.
    pub reservation: Option<Reservation>,
    /// Present if the request is refused only because other requests have reserved the money that
    /// it needs, or because the store of a shared cap is unavailable. It may pass later.
    pub waits_for: Option<Box<Quote>>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Refuse(Refusal),
    /// Send the pieces of `edited_body`. If that is `None`, send the client's bytes unchanged.
    Forward {
        edited_body: Option<Vec<Bytes>>,
    },
}

/// A request whose verdict is known, unless that depends on a person.
pub struct DecidedRequest<'a> {
    pub(super) inspected: InspectedRequest<'a>,
    pub(super) decision: RequestDecision,
}

impl DecidedRequest<'_> {
    /// What to ask a person, if their approval would let the request through.
    pub fn approval_request(&self) -> Option<ApprovalRequest> {
        let RequestJudge { engine, scanned, .. } = self.inspected.judge;
        let Some(Stop::Held(hold)) = &self.decision.stop else { return None };
        Some(hold.approval_request(engine, &scanned.conversation))
    }

    /// Finishes the judgement, and also returns the notices for the graph's other nodes. `approval`
    /// answers [`Self::approval_request`], and `is_capped` says whether the run has a spending cap.
    pub fn commit(
        mut self,
        approval: Option<ApprovalStatus>,
        is_capped: bool,
    ) -> (Judgement, Vec<Broadcast>) {
        let RequestJudge { engine, scanned, policy, .. } = self.inspected.judge;
        let ScannedRequest { request, conversation, secrets, is_side, head, .. } = scanned;
        let mut context = Context::new(head.protocol, request.streams);
        (context.is_side, context.is_structured) = (*is_side, request.structured);

        let mut session = engine.session();
        let refusal =
            self.decision.stop.take().and_then(|stop| stop.refusal(&mut session, approval));
        let handling = if refusal.is_some() { Handling::Blocked } else { Handling::Redacted };
        let mut of_secrets = secrets.findings(&mut session, handling, &self.decision.blocked);
        if !engine.records_prompts {
            // A snippet has the words before the secret, which may be a prompt's.
            of_secrets.iter_mut().for_each(|finding| finding.snippet = None);
        }
        self.decision.findings.extend(of_secrets);
        if !is_side {
            for (secret, text) in secrets.advice() {
                session.advise_once(conversation.node, Advice::on_writing(secret, text));
            }
            if !request.structured {
                context.advice = session.advice.get(conversation.node).unwrap_or_default();
            }
        }
        drop(session);

        let unsaid = pass_on_advice(scanned, &mut self.inspected.history.notes);
        let mut edits = secrets.redactions.clone();
        notes::supersede(&mut edits, redactions(&self.inspected.toolset, request, policy));
        let is_redacted = !edits.is_empty();
        let (verdict, outcome) = match refusal {
            Some((verdict, refusal)) => (verdict, Outcome::Refuse(refusal)),
            None => {
                let verdict = self.add_edits(&mut edits);
                let model = request.model.as_deref().unwrap_or_default();
                if is_capped && hides_reasoning(model) {
                    let asking = request.ask_for_usage();
                    context.hides_usage = asking.is_some();
                    edits.extend(asking);
                }
                forward(verdict, &scanned.body, edits)
            }
        };

        let Self { inspected: InspectedRequest { history, rule_context, .. }, decision } = self;
        let broadcasts =
            broadcasts(engine, &rule_context.node, &decision.findings, MOST_BROADCASTS);
        let (placement, activity) = (rule_context.node.placement(), rule_context.activity.clone());
        let left = MOST_BROADCASTS - broadcasts.len();
        context.position = Position::after(conversation, &history.thread, rule_context, left);
        context.keep = keep(scanned, history, unsaid);
        let judgement = Judgement {
            model: scanned.reportable_model(engine),
            findings: decision.findings,
            opaque_bytes: scanned.opaque_bytes,
            is_side: *is_side,
            prompts: Vec::new(),
            reservation: None,
            waits_for: None,
            is_redacted,
            placement,
            verdict,
            activity: UnscrubbedActivity(activity),
            outcome,
            context,
        };
        (judgement, broadcasts)
    }

    /// Adds the SOP text and the notes for the model to `edits`, and returns the verdict.
    fn add_edits(&mut self, edits: &mut Vec<Edit>) -> Verdict {
        let RequestJudge { engine, scanned, .. } = self.inspected.judge;
        let ScannedRequest { request, secrets, before, is_side, .. } = scanned;
        let (history, decision) = (&mut self.inspected.history, &self.decision);
        engine.has_redacted.fetch_or(!secrets.redactions.is_empty(), Ordering::Relaxed);
        notes::supersede(edits, scanned.stand_in_results.clone());
        let answers = engine.session().answer_withheld(before.as_deref(), request);
        notes::supersede(edits, answers);
        let is_untouched = edits.is_empty()
            && (decision.moved_on.is_empty() || *is_side)
            && !decision.findings.iter().any(|finding| finding.is_advice);
        notes::supersede(edits, request.mend_history(*engine));
        let mut notes = std::mem::take(&mut history.notes);
        if before.as_ref().is_none_or(|chain| chain.takes_notes()) {
            notes.add_refusals(request, &decision.moved_on);
        }
        notes::supersede(edits, std::mem::take(&mut history.instructions));
        edits.extend(notes.edits(request));
        if is_untouched { Verdict::Allowed } else { Verdict::Hijacked }
    }
}

impl Judgement {
    /// The judgement on a request that is refused before its content is judged.
    pub fn refused(protocol: Protocol, refusal: Refusal) -> Self {
        Self {
            verdict: Verdict::Denied,
            outcome: Outcome::Refuse(refusal),
            context: Context::new(protocol, false),
            model: None,
            findings: Vec::new(),
            opaque_bytes: 0,
            is_redacted: false,
            is_side: false,
            activity: UnscrubbedActivity::default(),
            placement: None,
            prompts: Vec::new(),
            reservation: None,
            waits_for: None,
        }
    }
}

/// Returns what to remember for a later request that continues from the provider's stored copy.
fn keep(scanned: &ScannedRequest<'_>, history: History, unsaid: Vec<String>) -> Keep {
    let ScannedRequest { request, conversation, .. } = scanned;
    if request.purpose == Purpose::Retrieve {
        return Keep::Again;
    }
    if !request.stored {
        return Keep::No;
    }
    let stored = StoredHistory {
        history: conversation.history,
        thread: history.thread,
        told: Some(history.told),
        bytes: scanned.held_bytes(),
        patterns: scanned.patterns(),
        unsaid,
    };
    let name = request.conversation.as_ref().map(|name| Id::of(&[name.as_bytes()]));
    Keep::After(Arc::new(stored), name)
}

/// Advice is added only to the client's copy of a reply. If the next request continues from the
/// provider's copy, the advice goes in as a note. Returns any advice that must wait for a later
/// one.
fn pass_on_advice(scanned: &ScannedRequest<'_>, notes: &mut Notes) -> Vec<String> {
    let Some(chain) = &scanned.before else { return Vec::new() };
    let advice = chain.unsaid().cloned();
    match Notes::last_place(scanned.request).filter(|_| chain.takes_notes() && !scanned.is_side) {
        Some(message) => advice.for_each(|text| notes.add(message, text)),
        None => return advice.collect(),
    }
    Vec::new()
}

/// These models bill for reasoning that their replies do not show. A cap needs their usage counts.
fn hides_reasoning(model: &str) -> bool {
    let name = model.rsplit('/').next().unwrap_or(model);
    ["gpt-", "o1", "o3", "o4", "gemini-"].iter().any(|family| name.starts_with(family))
}

fn forward(verdict: Verdict, body: &Bytes, edits: Vec<Edit>) -> (Verdict, Outcome) {
    if edits.is_empty() {
        return (verdict, Outcome::Forward { edited_body: None });
    }
    match splice_shared(body, edits) {
        Ok(edited) => (verdict, Outcome::Forward { edited_body: Some(edited) }),
        Err(error) => {
            let refusal =
                Refusal::unchecked(400, "dlp_policy_violation", "dlp.splice", &error.to_string());
            (Verdict::Denied, Outcome::Refuse(refusal))
        }
    }
}
