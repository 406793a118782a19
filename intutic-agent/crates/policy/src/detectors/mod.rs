//! The detectors, one file each. A detector is a pure function of the traffic and the rules.
//!
//! A finding has three stages. A detector returns a [`RawFinding`]. The policy's tuning turns that
//! into a [`PendingFinding`], which is tied to an item of the traffic, such as a prompt or a call.
//! Once the verdict is decided, it is reported as a [`crate::finding::Finding`].

mod budget_exhaustion;
mod call_ceiling;
mod code_as_action;
pub(crate) mod command_gate;
mod consecutive_repeat;
mod context_growth;
mod context_overlap;
mod cost_prediction;
mod cross_harness_violation;
mod dlp_escalation;
mod explain;
pub(crate) mod fan_out_explosion;
mod forbidden_succession;
mod goal_drift;
pub(crate) mod hook_rule;
pub(crate) mod injection_echo;
mod inputs;
mod landmark_cycle;
pub(crate) mod missing_predecessor;
pub(crate) mod node_kind;
pub(crate) mod orphan_execution;
mod pending_finding;
mod ping_pong_cycle;
mod plan_adherence;
mod prompt_injection;
mod raw_finding;
mod recursion_depth;
pub(crate) mod review_gate;
mod schema_drift;
mod scope_path;
pub(crate) mod spawn_budget_breach;
mod spend_trajectory;
mod sql_guard;
mod taint_cooccurrence;
mod tool_diversity_collapse;
pub(crate) mod tool_poisoning;
mod transition_probability;
mod tuning;
mod unauthorized_tool;
mod unparsed_command;
pub(crate) mod wasm_rule;
mod workflow_budget_breach;

pub use explain::{Explanation, explain_detectors};
pub use inputs::Suite;
pub(crate) use inputs::{Attempt, InputText, Origin, RequestView, Seen, Setup, Source};
pub(crate) use pending_finding::{Cause, PendingFinding};
pub(crate) use prompt_injection::techniques;
pub(crate) use raw_finding::{RawFinding, Weight};
pub(crate) use tuning::{Mode, Range, Threshold};
pub use tuning::{Setting, Tuning};

use crate::budget::Limit;
use crate::calls::Steps;

/// All the detectors. If two stop a call with the same disposition, the earlier gives the reason.
pub(crate) static DETECTORS: &[Detector] = &[
    command_gate::DETECTOR,
    node_kind::DETECTOR,
    unauthorized_tool::DETECTOR,
    hook_rule::DETECTOR,
    code_as_action::DETECTOR,
    sql_guard::DETECTOR,
    missing_predecessor::DETECTOR,
    forbidden_succession::DETECTOR,
    call_ceiling::DETECTOR,
    taint_cooccurrence::DETECTOR,
    scope_path::DETECTOR,
    review_gate::DETECTOR,
    unparsed_command::DETECTOR,
    cross_harness_violation::DETECTOR,
    dlp_escalation::DETECTOR,
    consecutive_repeat::DETECTOR,
    ping_pong_cycle::DETECTOR,
    landmark_cycle::DETECTOR,
    transition_probability::DETECTOR,
    tool_diversity_collapse::DETECTOR,
    context_growth::DETECTOR,
    plan_adherence::DETECTOR,
    goal_drift::DETECTOR,
    schema_drift::DETECTOR,
    tool_poisoning::DETECTOR,
    prompt_injection::DETECTOR,
    injection_echo::DETECTOR,
    recursion_depth::DETECTOR,
    fan_out_explosion::DETECTOR,
    orphan_execution::DETECTOR,
    context_overlap::DETECTOR,
    workflow_budget_breach::DETECTOR,
    budget_exhaustion::DETECTOR,
    spawn_budget_breach::DETECTOR,
    spend_trajectory::DETECTOR,
    cost_prediction::DETECTOR,
    wasm_rule::DETECTOR,
];

type CallCheck = fn(&Attempt<'_>, &Setup<'_>) -> Vec<RawFinding>;
type StepCheck = fn(&Steps, &Setup<'_>) -> Option<RawFinding>;
type TextCheck = fn(&InputText<'_>, &Setup<'_>) -> Option<RawFinding>;
type RequestCheck = fn(&RequestView<'_>, &Setup<'_>) -> Vec<RawFinding>;

pub(crate) struct Detector {
    pub(crate) id: &'static str,
    /// The anomaly category.
    pub(crate) kind: &'static str,
    pub(crate) summary: &'static str,
    pub(crate) details: &'static str,
    /// The SOP keys that it enforces.
    pub(crate) keys: &'static [&'static str],
    pub(crate) thresholds: &'static [Threshold],
    /// The code in the notice that takes a withheld call's place.
    pub(crate) code: &'static str,
    /// Detectors in one family see the same fact in different ways, so they do not corroborate each
    /// other.
    family: Option<&'static str>,
    /// The caps that it enforces.
    pub(crate) limits: &'static [Limit],
    pub(crate) sees_side_requests: bool,
    /// Whether its reasons contain no text from the traffic, so that other nodes may be told them.
    pub(crate) quotes_nothing: bool,
    /// Checks a call before it runs, or when a history contains one that the gate never saw.
    pub(crate) on_call: Option<CallCheck>,
    /// Checks a conversation each time that a call and its result are added to it.
    pub(crate) on_step: Option<StepCheck>,
    pub(crate) on_text: Option<TextCheck>,
    pub(crate) on_request: Option<RequestCheck>,
}

const REPETITION: Option<&str> = Some("repetition");
const PLAN: Option<&str> = Some("plan");

impl Detector {
    const fn new(id: &'static str, kind: &'static str) -> Self {
        Self {
            id,
            kind,
            summary: "",
            details: "",
            keys: &[],
            thresholds: &[],
            code: "TOOL_DENIED",
            family: None,
            limits: &[],
            sees_side_requests: false,
            quotes_nothing: false,
            on_call: None,
            on_step: None,
            on_text: None,
            on_request: None,
        }
    }

    pub(crate) fn family(&self) -> &'static str {
        self.family.unwrap_or(self.id)
    }
}
