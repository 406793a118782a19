//! Turns what the checks saw into one decision: what is new, what counts as a strike, who wins.
//!
//! The model never sees an HTTP error, and the client keeps the refused item in its history. So an
//! item is refused when it is first seen and on a plain retry. Once the conversation has moved on
//! it passes, and the model is told why the turn before failed.

use std::cmp::Reverse;
use std::collections::HashSet;

use crate::advice::Advice;
use crate::approval::{Held, Subject};
use crate::conversation::Conversation;
use crate::detectors::{Detector, Objection, Trip, Weight, review_gate, wasm_rule};
use crate::dlp::Pattern;
use crate::policy::InForce;
use crate::session::{Id, Mark, Session};
use crate::tuning::Mode;
use crate::{Disposition, Engine, Finding, Refusal, Severity, TAG};

/// The trip of one detector on which a re-ask becomes a denial.
const LAST_STRIKE: u8 = 3;
/// The most findings of detectors on one request.
const MOST_FINDINGS: usize = 64;
const NEW_PROMPT: &str = "Send a new prompt to go on: the model will be told why.";
const NEW_CALL: &str = "Make a different call or send a new prompt.";

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It passed, with nothing added but the SOPs.
    Allowed,
    /// It passed with something redacted, a note for the model, or advice.
    Hijacked,
    /// It was refused, and the agent may try something else.
    Reasked,
    Killed,
}

impl Verdict {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allowed => "allowed",
            Self::Hijacked => "hijacked",
            Self::Reasked => "reasked",
            Self::Killed => "killed",
        }
    }
}

/// Something that is held against an item of a request, or against a call.
#[derive(Clone)]
pub(crate) struct Charge {
    /// Names the item and the rule.
    pub(crate) item: Id,
    /// Where the item lies in the body.
    pub(crate) at: usize,
    pub(crate) objection: Objection,
    source: Source,
    mode: Mode,
    sop: Option<String>,
    snippet: Option<String>,
}

#[derive(Clone, Copy)]
enum Source {
    Secret(Id),
    Detector(&'static Detector),
}

impl Charge {
    pub(crate) fn of(within: Id, Trip { detector, mut objection, mode, sop }: Trip) -> Self {
        let shadow = if mode == Mode::Shadow { "shadow" } else { "" };
        let names = [detector.id, &objection.rule, shadow, sop.as_deref().unwrap_or_default()];
        objection.topic = Id::quick(names).quick_child(objection.topic.as_bytes());
        let item = within.quick_child(objection.topic.as_bytes());
        Self {
            item,
            at: 0,
            objection,
            source: Source::Detector(detector),
            mode,
            sop,
            snippet: None,
        }
    }

    pub(crate) fn secret(secret: Id, pattern: &Pattern, at: usize) -> Self {
        let objection = Objection::new(
            Disposition::Kill,
            format!("dlp.{}", pattern.name),
            format!("the request holds a match of {}, which is never sent", pattern.name),
            "A placeholder stands where it was. Do not try to read it again.",
        );
        let source = Source::Secret(secret);
        Self { item: secret, at, objection, source, mode: Mode::On, sop: None, snippet: None }
    }

    pub(crate) fn placed(self, at: usize) -> Self {
        Self { at, ..self }
    }

    pub(crate) fn showing(self, snippet: Option<String>) -> Self {
        Self { snippet, ..self }
    }

    pub(crate) fn within(self, conversation: Id) -> Self {
        Self { item: conversation.child(self.item.as_bytes()), ..self }
    }

    /// What the model is told once the conversation has moved on.
    pub(crate) fn note(&self) -> String {
        let Objection { rule, reason, advice, .. } = &self.objection;
        format!("{TAG} A request was refused here (rule {rule}): {reason}. {advice}")
    }

    /// Whether a call that it is held against must not run.
    pub(crate) fn stops(&self) -> bool {
        self.mode == Mode::On && self.objection.disposition > Disposition::Steer
    }

    /// The family of its detector, if it can corroborate another's.
    pub(crate) fn evidence(&self) -> Option<&'static str> {
        let Objection { weight, disposition, .. } = self.objection;
        let counts = self.mode == Mode::On
            && weight == Weight::Evidence
            && disposition <= Disposition::Reask;
        self.detector().filter(|_| counts).map(Detector::family)
    }

    pub(crate) fn detector(&self) -> Option<&'static Detector> {
        if let Source::Detector(detector) = self.source { Some(detector) } else { None }
    }

    pub(crate) fn finding(&self, disposition: Disposition, new: bool) -> Option<Finding> {
        let Objection { rule, reason, confidence, .. } = self.objection.clone();
        let (shadowed, sop) = (self.mode == Mode::Shadow, self.sop.clone());
        let found = Finding::new(self.detector()?.id, self.kind(), rule, reason);
        let snippet = self.snippet.clone();
        Some(Finding { disposition, confidence, shadowed, sop, snippet, new, ..found })
    }

    /// For a call that something stops. The command gate's routine holds are no findings.
    pub(crate) fn stopping_finding(&self) -> Option<Finding> {
        let is_routine = self.stops() && self.objection.weight == Weight::Note;
        self.finding(self.objection.disposition, true).filter(|_| !is_routine)
    }

    /// For one that stops nothing: its finding, unless `node` has had one on the same topic.
    pub(crate) fn report_once(&self, session: &mut Session, node: Id) -> Option<Finding> {
        let Objection { topic, disposition, .. } = self.objection;
        let is_news = session.raise_topic(node, topic);
        if is_news && self.advises() {
            let Objection { rule, reason, advice, .. } = &self.objection;
            let text = format!("[{}] Rule {rule}: {reason}. {advice}", self.kind());
            session.advise(node, Advice { topic, text, needs_call: false });
        }
        let finding = self.finding(disposition, true).filter(|_| is_news)?;
        Some(Finding { is_advice: self.advises(), ..finding })
    }

    fn advises(&self) -> bool {
        self.mode != Mode::Shadow && self.objection.weight != Weight::Note
    }

    fn kind(&self) -> &'static str {
        let own = self.detector().map_or("DATA_EXFILTRATION", |detector| detector.kind);
        self.objection.kind.unwrap_or(own)
    }

    fn disposition(&self, session: &mut Session) -> Disposition {
        match self.objection.disposition {
            Disposition::Kill => Disposition::Kill,
            _ if session.is_marked(self.item, Mark::Held) => Disposition::Ask,
            Disposition::Steer if session.is_marked(self.item, Mark::Escalated) => {
                Disposition::Reask
            }
            Disposition::Reask if session.is_marked(self.item, Mark::Escalated) => Disposition::Ask,
            own => own,
        }
    }
}

#[derive(Default)]
pub(crate) struct Decision<'a> {
    pub(crate) refusal: Option<(Verdict, Refusal)>,
    pub(crate) findings: Vec<Finding>,
    /// The secrets that the request is refused for.
    pub(crate) blocked: HashSet<Id>,
    /// Items that were refused once, and that the conversation has moved on from.
    pub(crate) moved_on: Vec<&'a Charge>,
}

pub(crate) fn decide<'a>(
    session: &mut Session,
    conversation: &Conversation,
    (engine, policy): (&Engine, &InForce),
    charges: &'a [Charge],
) -> Decision<'a> {
    let is_fresh = Vec::from_iter(charges.iter().map(|c| session.mark(c.item, Mark::Weighed)));
    let fresh = charges.iter().zip(&is_fresh).filter_map(|(charge, fresh)| fresh.then_some(charge));
    corroborate(session, fresh);

    let (mut decision, mut standing) = (Decision::default(), Vec::new());
    for (charge, is_fresh) in charges.iter().zip(is_fresh) {
        if session.is_marked(charge.item, Mark::Approved) {
            continue;
        }
        let disposition = charge.disposition(session);
        if charge.mode != Mode::On || disposition == Disposition::Steer {
            let finding = charge.report_once(session, conversation.node);
            decision.findings.extend(finding);
            continue;
        }
        // Only a person's prompt gets past a denial. After a re-ask, a different call does too.
        let point = match disposition {
            Disposition::Reask => conversation.progress,
            _ => conversation.prompt,
        };
        match session.refused.get(charge.item) {
            None if is_fresh || disposition == Disposition::Kill || charge.objection.is_lasting => {
                session.note_refusal(charge.item, point);
                standing.push((charge, disposition, true));
            }
            None => {}
            Some(refused_at) if refused_at == point || charge.objection.is_lasting => {
                standing.push((charge, disposition, false));
            }
            Some(_) => decision.moved_on.push(charge),
        }
    }

    let mut reported = HashSet::new();
    for &(charge, disposition, new) in &standing {
        if let Source::Secret(secret) = charge.source {
            decision.blocked.insert(secret);
        } else if reported.insert((&charge.objection.reason, new)) {
            decision.findings.extend(charge.finding(disposition, new));
        }
    }
    if decision.findings.len() > MOST_FINDINGS {
        decision.findings.sort_by_key(|finding| (finding.shadowed, Reverse(finding.disposition)));
        decision.findings.truncate(MOST_FINDINGS);
    }
    // A secret outranks every detector. Reversed, so that the first of equals wins.
    let gravest = standing.iter().rev().max_by_key(|(charge, disposition, _)| {
        (charge.detector().is_none(), *disposition, Severity::of(charge.kind()))
    });
    decision.refusal = gravest.and_then(|&(charge, disposition, _)| {
        refuse(session, conversation, policy, charge, disposition).or_else(|| {
            let others = standing.iter().map(|(other, ..)| *other);
            let all = [charge].into_iter().chain(others.filter(|other| other.item != charge.item));
            hold(session, engine, conversation, &Vec::from_iter(all))
        })
    });
    decision
}

/// Asks a person about all that stands against a request, the gravest first. `None` if they agree.
fn hold(
    session: &mut Session,
    engine: &Engine,
    conversation: &Conversation,
    charges: &[&Charge],
) -> Option<(Verdict, Refusal)> {
    let opening = opening(session, charges[0]);
    let snippets = Vec::from_iter(charges.iter().filter_map(|charge| charge.snippet.as_deref()));
    let reply = engine.petition(&Held {
        subject: Subject::Turn,
        action: charges.iter().map(|own| own.item.as_bytes()).fold(conversation.history, Id::child),
        summary: "the conversation's next turn",
        detail: &snippets.join("\n"),
        canary: &[],
        grounds: charges.iter().map(|charge| &charge.objection).collect(),
    });
    if reply.is_granted() {
        charges.iter().for_each(|charge| _ = session.mark(charge.item, Mark::Approved));
        return None;
    }
    let mut refusal = reply.refusal(&charges[0].objection.rule, &opening);
    // The call that it brings has run already, so it is refused and not merely held.
    if charges[0].detector().is_some_and(|own| own.id == review_gate::DETECTOR.id) {
        refusal.status = 403;
    }
    if !charges[0].objection.is_lasting {
        refusal.message += &format!(" {NEW_PROMPT}");
    }
    Some((Verdict::Killed, refusal))
}

/// Where unrelated detectors agree about what is new, the gravest finding moves up a level.
fn corroborate<'a>(session: &mut Session, fresh: impl Iterator<Item = &'a Charge>) {
    let evidence = Vec::from_iter(fresh.filter(|charge| charge.evidence().is_some()));
    let mut families = evidence.iter().filter_map(|charge| charge.evidence());
    let first = families.next();
    if families.all(|family| Some(family) == first) {
        return;
    }
    let gravest = evidence
        .iter()
        .rev()
        .max_by_key(|charge| (Severity::of(charge.kind()), Reverse(charge.objection.disposition)));
    if let Some(charge) = gravest {
        session.mark(charge.item, Mark::Escalated);
    }
}

/// `None` if it is for a person to say.
fn refuse(
    session: &mut Session,
    conversation: &Conversation,
    policy: &InForce,
    charge: &Charge,
    disposition: Disposition,
) -> Option<(Verdict, Refusal)> {
    let Objection { is_lasting, advice, answer, .. } = charge.objection;
    let [way_out, way_on] = if is_lasting { [advice; 2] } else { [NEW_PROMPT, NEW_CALL] };
    let (status, code) = answer.unwrap_or((403, "policy_denied"));
    let denied = || (Verdict::Killed, status, code, way_out.to_owned());
    let (verdict, status, code, way_out) = match (charge.detector(), disposition) {
        (None, _) => {
            let way_out = "Remove it, or send a new prompt to go on with it redacted.".to_owned();
            (Verdict::Killed, 400, "dlp_policy_violation", way_out)
        }
        (_, Disposition::Kill) => denied(),
        (_, Disposition::Ask) => return None,
        (Some(detector), _) => {
            // Each of the user's own rules has its own strikes.
            let is_custom = detector.id == wasm_rule::DETECTOR.id;
            let name = if is_custom { &charge.objection.rule } else { detector.id };
            let counter = conversation.node.child(name.as_bytes());
            let strikes = LAST_STRIKE.min(session.strikes.get(counter).unwrap_or(0) + 1);
            let pauses = strikes == LAST_STRIKE && policy.rules.pauses;
            session.strikes.insert(counter, if pauses { 0 } else { strikes });
            match LAST_STRIKE - strikes {
                0 if pauses => {
                    session.mark(charge.item, Mark::Held);
                    session.note_refusal(charge.item, conversation.prompt);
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
    let message = format!("{}. {way_out}", opening(session, charge));
    Some((verdict, Refusal::new(status, code, &charge.objection.rule, message)))
}

fn opening(session: &mut Session, charge: &Charge) -> String {
    let (Objection { rule, reason, .. }, kind) = (&charge.objection, charge.kind());
    let agreed = match session.is_marked(charge.item, Mark::Escalated) {
        true => ", and a second detector fired with it",
        false => "",
    };
    format!("intutic refused this request [{kind}], rule {rule}: {reason}{agreed}")
}
