//! Turns all the findings into one decision: which are new, which count as strikes, and which gives
//! the reason.
//!
//! The model never sees an HTTP error, and the client keeps the refused item in its history. So an
//! item is refused when it is first seen and on a plain retry. Once the conversation has moved on
//! it passes, and the model is told why the turn before failed.

use std::cmp::Reverse;
use std::collections::HashSet;

use intutic_wire::Refusal;

use super::{ApprovalRequest, ApprovalStatus};
use crate::conversation::Conversation;
use crate::detectors::{Cause, Mode, PendingFinding, RawFinding, review_gate, wasm_rule};
use crate::engine::Engine;
use crate::finding::{Disposition, Finding, Severity};
use crate::id::Id;
use crate::policy::ActivePolicy;
use crate::session::{Advice, Mark, Session};

/// The number of re-asks by one detector, called strikes, at which a re-ask becomes a denial.
const LAST_STRIKE: u8 = 3;
/// The most detector findings that are reported for one request.
const MOST_FINDINGS: usize = 64;
const NEW_PROMPT: &str = "Send a new prompt to go on: the model will be told why.";
const NEW_CALL: &str = "Make a different call or send a new prompt.";

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The request passed, with nothing added but the SOPs.
    Allowed,
    /// The request passed with something redacted, a note for the model, or advice.
    Hijacked,
    /// The request was refused, and the agent may try something else.
    Reasked,
    /// The request was refused. Its stored spelling, in logs and JSON, is `killed`.
    Denied,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Hijacked => "hijacked",
            Self::Reasked => "reasked",
            Self::Denied => "killed",
        }
    }
}

#[derive(Default)]
pub(super) struct RequestDecision {
    pub(super) stop: Option<Stop>,
    pub(crate) findings: Vec<Finding>,
    /// The secrets that the request is refused for.
    pub(crate) blocked: HashSet<Id>,
    /// Items that were refused once, and that the conversation has moved on from.
    pub(crate) moved_on: Vec<PendingFinding>,
}

/// What keeps a request from being sent.
pub(super) enum Stop {
    Refused(Verdict, Refusal),
    Held(Hold),
}

/// The findings that stop a request which a person can approve, with the most serious first.
pub(super) struct Hold(Vec<PendingFinding>);

pub(super) fn decide(
    session: &mut Session,
    conversation: &Conversation,
    policy: &ActivePolicy,
    pending: &[PendingFinding],
) -> RequestDecision {
    let is_fresh = Vec::from_iter(pending.iter().map(|c| session.mark(c.item, Mark::Weighed)));
    let fresh =
        pending.iter().zip(&is_fresh).filter_map(|(finding, fresh)| fresh.then_some(finding));
    corroborate(session, fresh);

    let (mut decision, mut standing) = (RequestDecision::default(), Vec::new());
    for (finding, is_fresh) in pending.iter().zip(is_fresh) {
        if session.is_marked(finding.item, Mark::Approved) {
            continue;
        }
        let disposition = disposition_of(finding, session);
        if finding.mode != Mode::On || disposition == Disposition::Steer {
            decision.findings.extend(report_once(finding, session, conversation.node));
            continue;
        }
        // Only a person's prompt gets past a denial. After a re-ask, a different call does too.
        let point = match disposition {
            Disposition::Reask => conversation.progress,
            _ => conversation.prompt,
        };
        match session.refused.get(finding.item) {
            None if is_fresh || disposition == Disposition::Deny || finding.raw.is_lasting => {
                session.note_refusal(finding.item, point);
                standing.push((finding, disposition, true));
            }
            None => {}
            Some(refused_at) if refused_at == point || finding.raw.is_lasting => {
                standing.push((finding, disposition, false));
            }
            Some(_) => decision.moved_on.push(finding.clone()),
        }
    }

    let mut reported = HashSet::new();
    for &(finding, disposition, new) in &standing {
        if let Cause::Secret(secret) = finding.cause {
            decision.blocked.insert(secret);
        } else if reported.insert((&finding.raw.reason, new)) {
            decision.findings.extend(finding.reported(disposition, new));
        }
    }
    if decision.findings.len() > MOST_FINDINGS {
        decision.findings.sort_by_key(|finding| (finding.shadowed, Reverse(finding.disposition)));
        decision.findings.truncate(MOST_FINDINGS);
    }
    // A secret outranks every detector. The iterator is reversed so that a tie goes to the first.
    let gravest = standing.iter().rev().max_by_key(|(finding, disposition, _)| {
        (finding.detector().is_none(), *disposition, Severity::of(finding.kind()))
    });
    decision.stop = gravest.map(|&(gravest, disposition, _)| {
        match refuse(session, conversation, policy, gravest, disposition) {
            Some((verdict, refusal)) => Stop::Refused(verdict, refusal),
            None => {
                let others = standing.iter().map(|(other, ..)| *other);
                let others = others.filter(|other| other.item != gravest.item);
                Stop::Held(Hold([gravest].into_iter().chain(others).cloned().collect()))
            }
        }
    });
    decision
}

impl Stop {
    /// Returns the refusal, or `None` if a person has approved the request.
    pub(super) fn refusal(
        self,
        session: &mut Session,
        approval: Option<ApprovalStatus>,
    ) -> Option<(Verdict, Refusal)> {
        let held = match self {
            Self::Refused(verdict, refusal) => return Some((verdict, refusal)),
            Self::Held(Hold(held)) => held,
        };
        let approval = approval.unwrap_or_else(ApprovalStatus::nobody);
        if approval.is_granted() {
            held.iter().for_each(|finding| _ = session.mark(finding.item, Mark::Approved));
            return None;
        }
        let gravest = &held[0];
        let mut refusal = approval.refusal(&gravest.raw.rule, &opening(session, gravest));
        // The call in the history has already run, so answer with a refusal rather than a hold.
        if gravest.is_of(&review_gate::DETECTOR) {
            refusal.status = 403;
        }
        if !gravest.raw.is_lasting {
            refusal.message += &format!(" {NEW_PROMPT}");
        }
        Some((Verdict::Denied, refusal))
    }
}

impl Hold {
    pub(super) fn approval_request(
        &self,
        engine: &Engine,
        conversation: &Conversation,
    ) -> ApprovalRequest {
        let items = self.0.iter().map(|finding| finding.item.as_bytes());
        let snippets = self.0.iter().filter_map(|finding| finding.snippet.as_deref());
        ApprovalRequest::of_turn(
            engine,
            items.fold(conversation.history, Id::child),
            &Vec::from_iter(snippets).join("\n"),
            &Vec::from_iter(self.0.iter().map(|finding| &finding.raw)),
        )
    }
}

/// If unrelated detectors have new findings, escalates the most serious one by a level. If two have
/// equally serious categories, the one with the milder disposition is escalated.
fn corroborate<'a>(session: &mut Session, fresh: impl Iterator<Item = &'a PendingFinding>) {
    let evidence = Vec::from_iter(fresh.filter(|finding| finding.evidence().is_some()));
    let mut families = evidence.iter().filter_map(|finding| finding.evidence());
    let first = families.next();
    if families.all(|family| Some(family) == first) {
        return;
    }
    let gravest = evidence
        .iter()
        .rev()
        .max_by_key(|finding| (Severity::of(finding.kind()), Reverse(finding.raw.disposition)));
    if let Some(finding) = gravest {
        session.mark(finding.item, Mark::Escalated);
    }
}

/// Returns the refusal for `finding`, or `None` if a person must decide.
fn refuse(
    session: &mut Session,
    conversation: &Conversation,
    policy: &ActivePolicy,
    finding: &PendingFinding,
    disposition: Disposition,
) -> Option<(Verdict, Refusal)> {
    let RawFinding { is_lasting, advice, answer, .. } = finding.raw;
    let [way_out, way_on] = if is_lasting { [advice; 2] } else { [NEW_PROMPT, NEW_CALL] };
    let (status, code) = answer.unwrap_or((403, "policy_denied"));
    let denied = || (Verdict::Denied, status, code, way_out.to_owned());
    let (verdict, status, code, way_out) = match (finding.detector(), disposition) {
        (None, _) => {
            let way_out = "Remove it, or send a new prompt to go on with it redacted.".to_owned();
            (Verdict::Denied, 400, "dlp_policy_violation", way_out)
        }
        (_, Disposition::Deny) => denied(),
        (_, Disposition::Ask) => return None,
        (Some(detector), _) => {
            // Each custom rule has its own count of strikes.
            let is_custom = detector.id == wasm_rule::DETECTOR.id;
            let name = if is_custom { &finding.raw.rule } else { detector.id };
            let counter = conversation.node.child(name.as_bytes());
            let strikes = LAST_STRIKE.min(session.strikes.get(counter).unwrap_or(0) + 1);
            let pauses = strikes == LAST_STRIKE && policy.rules.pauses;
            session.strikes.insert(counter, if pauses { 0 } else { strikes });
            match LAST_STRIKE - strikes {
                0 if pauses => {
                    session.mark(finding.item, Mark::Held);
                    session.note_refusal(finding.item, conversation.prompt);
                    return None;
                }
                0 => denied(),
                left => {
                    let way_out = format!("{way_on} Attempts left: {left}.");
                    (Verdict::Reasked, 409, "policy_reask", way_out)
                }
            }
        }
    };
    let message = format!("{}. {way_out}", opening(session, finding));
    Some((verdict, Refusal::new(status, code, &finding.raw.rule, message)))
}

fn opening(session: &mut Session, finding: &PendingFinding) -> String {
    let (RawFinding { rule, reason, .. }, kind) = (&finding.raw, finding.kind());
    let agreed = match session.is_marked(finding.item, Mark::Escalated) {
        true => ", and a second detector fired with it",
        false => "",
    };
    format!("intutic refused this request [{kind}], rule {rule}: {reason}{agreed}")
}

/// Reports a finding that stops nothing, and queues its advice. Returns `None` if `node` has
/// already had a finding on the same topic.
pub(super) fn report_once(
    pending: &PendingFinding,
    session: &mut Session,
    node: Id,
) -> Option<Finding> {
    let RawFinding { topic, disposition, .. } = pending.raw;
    let is_news = session.raise_topic(node, topic);
    if is_news && pending.advises() {
        let RawFinding { rule, reason, advice, .. } = &pending.raw;
        let text = format!("[{}] Rule {rule}: {reason}. {advice}", pending.kind());
        session.advise(node, Advice { topic, text, needs_call: false });
    }
    let finding = pending.reported(disposition, true).filter(|_| is_news)?;
    Some(Finding { is_advice: pending.advises(), ..finding })
}

/// The finding's disposition, after any escalation.
fn disposition_of(pending: &PendingFinding, session: &mut Session) -> Disposition {
    match pending.raw.disposition {
        Disposition::Deny => Disposition::Deny,
        _ if session.is_marked(pending.item, Mark::Held) => Disposition::Ask,
        Disposition::Steer if session.is_marked(pending.item, Mark::Escalated) => {
            Disposition::Reask
        }
        Disposition::Reask if session.is_marked(pending.item, Mark::Escalated) => Disposition::Ask,
        own => own,
    }
}
