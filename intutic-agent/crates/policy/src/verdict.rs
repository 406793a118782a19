//! Turns what the checks saw into one decision: what is new, what counts as a strike, who wins.
//!
//! The model never sees an HTTP error, and the client keeps the refused item in its history. So an
//! item is refused when it is first seen and on a plain retry. Once the conversation has moved on
//! it passes, and the model is told why the turn before failed.

use std::collections::HashSet;

use crate::conversation::Conversation;
use crate::detectors::{Detector, Objection};
use crate::dlp::Pattern;
use crate::session::{Id, Session};
use crate::{Disposition, Finding, Refusal, TAG};

/// The trip of one detector on which a re-ask becomes a denial.
const LAST_STRIKE: u8 = 3;

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It passed, with nothing added but the SOPs.
    Allowed,
    /// It passed with a secret redacted or a note for the model.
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

/// An item of a request that could get it refused.
pub(crate) struct Charge {
    /// Names the item within its conversation.
    pub(crate) item: Id,
    /// Where it lies in the body.
    pub(crate) at: usize,
    /// The conversation has left it behind.
    pub(crate) over: bool,
    pub(crate) source: Source,
    pub(crate) objection: Objection,
}

pub(crate) enum Source {
    Secret(Id),
    Detector(&'static Detector),
}

impl Charge {
    pub(crate) fn secret(secret: Id, pattern: &Pattern, at: usize) -> Self {
        let objection = Objection {
            rule: format!("dlp.{}", pattern.name),
            reason: format!("the request holds a match of {}, which is never sent", pattern.name),
            advice: "A placeholder stands where it was. Do not try to read it again.",
        };
        Self { item: secret, at, over: false, source: Source::Secret(secret), objection }
    }

    /// What the model is told once the conversation has moved on.
    pub(crate) fn note(&self) -> String {
        let Objection { rule, reason, advice } = &self.objection;
        format!("{TAG} A request was refused here (rule {rule}): {reason}. {advice}")
    }

    /// A secret outranks every detector.
    fn rank(&self) -> (bool, Disposition) {
        match self.source {
            Source::Secret(_) => (true, Disposition::Kill),
            Source::Detector(detector) => (false, detector.disposition),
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
    charges: &'a [Charge],
) -> Decision<'a> {
    let mut decision = Decision::default();
    let mut standing = Vec::new();
    for charge in charges {
        match session.refused.get(charge.item) {
            None if charge.over => {}
            None => {
                session.note_refusal(charge.item, conversation.prompt);
                standing.push((charge, true));
            }
            Some(prompt) if prompt == conversation.prompt && !charge.over => {
                standing.push((charge, false));
            }
            Some(_) => decision.moved_on.push(charge),
        }
    }

    let mut reported = HashSet::new();
    for &(charge, new) in &standing {
        match charge.source {
            Source::Secret(secret) => _ = decision.blocked.insert(secret),
            Source::Detector(detector) if reported.insert((&charge.objection.reason, new)) => {
                decision.findings.push(detector.finding(&charge.objection, new));
            }
            Source::Detector(_) => {}
        }
    }
    // Reversed, so that the first of equals wins.
    let gravest = standing.iter().rev().map(|(charge, _)| *charge).max_by_key(|c| c.rank());
    decision.refusal = gravest.map(|charge| refuse(session, conversation, charge));
    decision
}

fn refuse(
    session: &mut Session,
    conversation: &Conversation,
    charge: &Charge,
) -> (Verdict, Refusal) {
    let (verdict, status, code, kind, way_out) = match charge.source {
        Source::Secret(_) => {
            let way_out = "Remove it, or send a new prompt to go on with it redacted.".to_owned();
            (Verdict::Killed, 400, "dlp_policy_violation", "DATA_EXFILTRATION", way_out)
        }
        Source::Detector(detector) => match strikes_left(session, conversation, detector) {
            0 => {
                let way_out = "Send a new prompt to go on: the model will be told why.".to_owned();
                (Verdict::Killed, 403, "policy_denied", detector.kind, way_out)
            }
            left => {
                let way_out =
                    format!("Make a different call or send a new prompt. Attempts left: {left}.");
                (Verdict::Reasked, 409, "policy_reask", detector.kind, way_out)
            }
        },
    };
    let Objection { rule, reason, .. } = &charge.objection;
    let message =
        format!("intutic refused this request [{kind}], rule {rule}: {reason}. {way_out}");
    (verdict, Refusal { status, code, rule: rule.clone(), message })
}

/// Counts a strike. A detector that kills allows none.
fn strikes_left(session: &mut Session, conversation: &Conversation, detector: &Detector) -> u8 {
    if detector.disposition == Disposition::Kill {
        return 0;
    }
    let counter = conversation.node.child(detector.id.as_bytes());
    let strikes = LAST_STRIKE.min(session.strikes.get(counter).unwrap_or(0) + 1);
    session.strikes.insert(counter, strikes);
    LAST_STRIKE - strikes
}
