//! The detectors, one file each. A detector is a pure function of the traffic and the rules: what
//! has been judged before, and what a trip leads to, is the business of [`crate::verdict`].

mod consecutive_repeat;
mod unauthorized_tool;

pub(crate) use consecutive_repeat::steady_lines;
use intutic_wire::{Request, ToolCall};

use crate::sop::Rules;
use crate::{Disposition, Finding};

pub(crate) static DETECTORS: &[Detector] =
    &[consecutive_repeat::DETECTOR, unauthorized_tool::DETECTOR];

pub(crate) struct Detector {
    pub(crate) id: &'static str,
    /// The anomaly category.
    pub(crate) kind: &'static str,
    pub(crate) disposition: Disposition,
    /// Looks through the history that a request brings.
    pub(crate) on_request: fn(&Request<'_>, &Rules) -> Vec<Trip>,
    /// Looks at a call before the client has seen it.
    pub(crate) on_call: Option<CallCheck>,
}

/// A check that withholds a call from a response.
pub(crate) struct CallCheck {
    /// The code that the notice in the call's place carries.
    pub(crate) code: &'static str,
    pub(crate) check: fn(&ToolCall<'_>, &Rules) -> Option<Objection>,
}

/// A call in the history that a detector objects to.
pub(crate) struct Trip {
    /// Its index in [`Request::calls`].
    pub(crate) call: usize,
    /// The conversation has left it behind, so it is no longer a ground for refusal.
    pub(crate) over: bool,
    pub(crate) objection: Objection,
}

pub(crate) struct Objection {
    pub(crate) rule: String,
    /// What happened, as a clause. It may quote the traffic: the engine scrubs it.
    pub(crate) reason: String,
    /// What the model should do now, as a sentence.
    pub(crate) advice: &'static str,
}

impl Detector {
    pub(crate) fn finding(&self, objection: &Objection, new: bool) -> Finding {
        Finding {
            detector_id: self.id,
            kind: self.kind,
            disposition: self.disposition,
            reason: objection.reason.clone(),
            pattern: None,
            handling: None,
            new,
        }
    }
}
