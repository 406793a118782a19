//! What was decided about one tool call, for the log.

use super::ApprovalStatus;
use crate::calls::Call;
use crate::detectors::{Detector, RawFinding, command_gate};
use crate::engine::Engine;
use crate::finding::{Disposition, Finding};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Allowed,
    /// A person approved the call.
    Approved,
    /// The call was withheld until a person approves it.
    Held,
    Denied,
}

/// The log's record of one tool call. It contains no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Decision {
    /// The call's number, if it may run. Its processes refer to it by that.
    pub number: Option<u64>,
    pub tool: String,
    /// The call's commands as they were written, or the files that it changes.
    pub summary: String,
    pub runs: bool,
    pub writes: bool,
    /// The call's action tokens.
    pub actions: Vec<&'static str>,
    pub fate: Fate,
    /// The rule that stopped the call, or else the step of the command gate that let it through.
    pub rule: Option<String>,
    pub reason: Option<String>,
    pub canary: Vec<&'static str>,
    pub approval: Option<String>,
    /// Whether the call's timeout was lowered.
    pub is_clamped: bool,
}

impl Decision {
    /// Makes a finding for a routine hold by the command gate, which reports none itself.
    pub fn as_finding(&self) -> Finding {
        let (rule, reason) = (self.rule.clone(), self.reason.clone());
        let Detector { id, kind, .. } = command_gate::DETECTOR;
        let found = Finding::new(id, kind, rule.unwrap_or_default(), reason.unwrap_or_default());
        Finding { disposition: Disposition::Ask, ..found }
    }

    /// Adds the finding that stops the call, or that would have without its approval.
    pub(super) fn with(self, finding: &RawFinding, approval: Option<&ApprovalStatus>) -> Self {
        Self {
            fate: match approval {
                Some(ApprovalStatus::Granted(_)) => Fate::Approved,
                Some(ApprovalStatus::Pending(..) | ApprovalStatus::Unavailable(_)) => Fate::Held,
                Some(ApprovalStatus::Denied(..)) | None => Fate::Denied,
            },
            rule: Some(finding.rule.clone()),
            reason: Some(finding.reason.clone()),
            approval: approval.and_then(ApprovalStatus::id).map(str::to_owned),
            ..self
        }
    }

    /// The decision for a call that nothing stops.
    pub(crate) fn of(call: &Call, engine: &Engine) -> Self {
        let mode = engine.policy().source.gate.autonomy();
        let step = call.screening.as_ref().zip(mode).map(|(screening, mode)| {
            let is_listed = screening.unlisted.is_none() && screening.unknown_tool.is_none();
            match is_listed && screening.writes.is_empty() {
                true => ("commands.allow".to_owned(), "it is on the allow-list".to_owned()),
                false => (format!("commands.autonomy.{mode}"), "the mode permits it".to_owned()),
            }
        });
        let (rule, reason) = step.unzip();
        Self {
            number: None,
            tool: engine.reportable(&call.name),
            summary: call.summary(&engine.scanner),
            runs: call.reading.runs(),
            writes: call.reading.manifest.iter().any(|change| change.op.changes_files()),
            actions: call.shape.actions.iter().map(|action| action.token()).collect(),
            fate: Fate::Allowed,
            canary: call.canary().to_vec(),
            approval: None,
            is_clamped: false,
            rule,
            reason,
        }
    }
}
