//! A call to a tool that an SOP in force lists under `deny_tools`.
//!
//! Fires: `Kubectl` under `deny_tools: kubectl`, or `tools.kubectl(..)` in Codex's `exec`.
//! Does not: `kubectl_logs`, a tool that is offered and not called, or an SOP for another role.

use intutic_wire::{PastCall, Request, ToolCall};

use super::{CallCheck, Detector, Objection, Trip};
use crate::Disposition;
use crate::sop::Rules;

/// Codex's one tool, whose input is JavaScript that calls the others.
const SCRIPT_TOOL: &str = "exec";

pub(super) const DETECTOR: Detector = Detector {
    id: "unauthorized_tool",
    kind: "UNAUTHORIZED_TOOL",
    disposition: Disposition::Kill,
    on_request,
    on_call: Some(CallCheck { code: "TOOL_DENIED", check }),
};

fn on_request(request: &Request<'_>, rules: &Rules) -> Vec<Trip> {
    let trip = |(index, call): (usize, &PastCall<'_>)| {
        let script = call.arguments.filter(|_| call.name == SCRIPT_TOOL);
        let arguments = &script.map(|script| script.text_or_raw()).unwrap_or_default();
        let (name, aliases) = (&call.name, &call.aliases());
        let objection =
            check(&ToolCall { name, aliases, arguments, ..ToolCall::default() }, rules)?;
        Some(Trip { call: index, over: false, objection })
    };
    request.calls.iter().enumerate().filter_map(trip).collect()
}

/// The members of `tools` that a script names, called there or not: `tools.a`, `tools?.a` and
/// `tools["a"]`. A name that the script computes is not seen.
fn scripted_tools(script: &str) -> impl Iterator<Item = &str> {
    let in_name = |c: char| c.is_alphanumeric() || matches!(c, '_' | '$');
    script.match_indices("tools").filter_map(move |(at, word)| {
        let rest = script[at + word.len()..].trim_start();
        let name = rest.trim_start_matches(['?', '.', '[', '"', '\'', '`', ' ', '\n', '\t']);
        let is_member = !script[..at].ends_with(in_name)
            && (rest.starts_with(['.', '[']) || rest.starts_with("?."));
        is_member.then(|| name.split(|c| !in_name(c)).next())?
    })
}

fn check(call: &ToolCall<'_>, rules: &Rules) -> Option<Objection> {
    let script = if call.name == SCRIPT_TOOL { call.arguments } else { "" };
    let aliases = call.aliases.iter().map(String::as_str);
    let mut names = [call.name].into_iter().chain(aliases).chain(scripted_tools(script));
    let denial = names.find_map(|name| rules.denial(name))?;
    Some(Objection {
        rule: format!("deny_tools.{}", denial.tool),
        reason: format!("the SOP \"{}\" denies the tool `{}`", denial.sop, denial.tool),
        advice: "Do the work without that tool, or ask the user to change the SOP.",
    })
}
