//! A call to a tool that an SOP in force lists under `deny_tools`.
//!
//! Fires: `Kubectl` under `deny_tools: kubectl`.
//! Does not: `kubectl_logs`, a tool that is offered and not called, or an SOP for another role.

use intutic_wire::Request;

use super::{CallCheck, Detector, Objection, Trip};
use crate::Disposition;
use crate::sop::Rules;

pub(super) const DETECTOR: Detector = Detector {
    id: "unauthorized_tool",
    kind: "UNAUTHORIZED_TOOL",
    disposition: Disposition::Kill,
    on_request,
    on_call: Some(CallCheck { code: "TOOL_DENIED", check: |call, rules| check(call.name, rules) }),
};

fn on_request(request: &Request<'_>, rules: &Rules) -> Vec<Trip> {
    let trip = |(call, objection): (usize, Option<_>)| {
        Some(Trip { call, over: false, objection: objection? })
    };
    request.calls.iter().map(|call| check(&call.name, rules)).enumerate().filter_map(trip).collect()
}

fn check(name: &str, rules: &Rules) -> Option<Objection> {
    let denial = rules.denial(name)?;
    Some(Objection {
        rule: format!("deny_tools.{}", denial.tool),
        reason: format!("the SOP \"{}\" denies the tool `{}`", denial.sop, denial.tool),
        advice: "Do the work without that tool, or ask the user to change the SOP.",
    })
}
