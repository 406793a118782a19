//! What a detector gives.

use super::Detector;
use crate::Disposition;
use crate::session::Id;
use crate::tuning::Mode;

#[derive(Clone)]
pub(crate) struct Objection {
    pub(crate) rule: String,
    /// What happened, as a clause. It may quote the traffic: the engine scrubs it.
    pub(crate) reason: String,
    /// What the model should do now, as a sentence.
    pub(crate) advice: &'static str,
    pub(crate) disposition: Disposition,
    pub(crate) confidence: f64,
    /// Its category, where that is not the detector's.
    pub(crate) kind: Option<&'static str>,
    /// An agent is advised once on each. By default it is the reason.
    pub(crate) topic: Id,
    pub(crate) weight: Weight,
    /// A new prompt does not get past it.
    pub(crate) is_lasting: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Weight {
    /// It is for the log: the agent is not told, and it corroborates nothing.
    Note,
    Evidence,
}

/// An objection with what the policy makes of it.
pub(crate) struct Trip {
    pub(crate) detector: &'static Detector,
    pub(crate) objection: Objection,
    pub(crate) mode: Mode,
    /// The shadow SOP that it comes from.
    pub(crate) sop: Option<String>,
}

impl Objection {
    pub(crate) fn new(
        disposition: Disposition,
        rule: impl Into<String>,
        reason: impl Into<String>,
        advice: &'static str,
    ) -> Self {
        let (rule, reason) = (rule.into(), reason.into());
        let (topic, weight) = (Id::quick([&*reason]), Weight::Evidence);
        Self {
            rule,
            reason,
            advice,
            disposition,
            confidence: 1.0,
            kind: None,
            topic,
            weight,
            is_lasting: false,
        }
    }

    pub(super) fn with_confidence(self, confidence: f64) -> Self {
        Self { confidence: (confidence * 100.0).round() / 100.0, ..self }
    }

    pub(super) fn about(self, topic: Id) -> Self {
        Self { topic, ..self }
    }

    pub(super) fn only_noted(self, is_note: bool) -> Self {
        Self { weight: if is_note { Weight::Note } else { self.weight }, ..self }
    }
}
