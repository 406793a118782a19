//! Converts the engine's types to the event log's types.

use intutic_dlp::Scanner;
use intutic_evidence::event::{self, Effect};
use intutic_policy::judge::{Decision, Fate};
use intutic_policy::{Finding, Handling, Placement};
use intutic_wire::Refusal;

/// Paths and messages can be as long as the agent likes, so they are cut to this for the log.
const MAX_LOGGED_BYTES: usize = 1024;

pub(crate) fn loggable(refusal: &Refusal, scanner: &Scanner) -> event::Refusal {
    event::Refusal {
        code: refusal.code.to_owned(),
        rule: loggable_text(&refusal.rule, scanner),
        message: loggable_text(&refusal.message, scanner),
        approval_id: refusal.approval.clone(),
    }
}

pub(super) fn loggable_text(text: &str, scanner: &Scanner) -> String {
    scanner.scrub_and_cut(text, MAX_LOGGED_BYTES)
}

pub(super) fn loggable_path(path: &str, scanner: &Scanner) -> String {
    let mut path = scanner.scrub_path(path);
    path.truncate(path.floor_char_boundary(MAX_LOGGED_BYTES));
    path
}

pub(super) fn placed(Placement { graph, node, role, parent, depth }: Placement) -> event::Node {
    event::Node {
        graph_id: graph,
        node_id: node,
        agent_role: role,
        parent_node_id: parent,
        graph_depth: depth,
    }
}

pub(super) fn logged(finding: &Finding) -> event::Finding {
    event::Finding {
        detector_id: finding.detector_id.to_owned(),
        kind: finding.kind.to_owned(),
        disposition: finding.disposition.as_str().to_owned(),
        confidence: finding.confidence,
        rule: finding.rule.clone(),
        reason: finding.reason.clone(),
        shadowed: finding.shadowed,
        pattern: finding.pattern.map(str::to_owned),
        redacted: finding.handling == Some(Handling::Redacted),
        count: finding.count,
        fingerprints: finding.fingerprints.iter().map(ToString::to_string).collect(),
        snippet: finding.snippet.clone(),
    }
}

pub(super) fn logged_fate(fate: Fate) -> event::Fate {
    match fate {
        Fate::Allowed => event::Fate::Allowed,
        Fate::Approved => event::Fate::Approved,
        Fate::Held => event::Fate::Held,
        Fate::Denied => event::Fate::Denied,
    }
}

pub(super) fn decided(request: u64, decision: Decision) -> event::Call {
    let Decision { tool, summary, rule, reason, .. } = decision;
    let owned = |words: Vec<&str>| words.into_iter().map(str::to_owned).collect();
    event::Call {
        effect: match (decision.runs, decision.writes) {
            (true, _) => Effect::Run,
            (_, true) => Effect::Apply,
            _ => Effect::Other,
        },
        fate: logged_fate(decision.fate),
        actions: owned(decision.actions),
        canary: owned(decision.canary),
        approval_id: decision.approval,
        clamped: decision.is_clamped,
        call: decision.number,
        request,
        tool,
        summary,
        rule,
        reason,
    }
}
