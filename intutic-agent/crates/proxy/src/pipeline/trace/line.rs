//! The fields of a trace.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use intutic_actions::Change;
use intutic_evidence::event::{CostBasis, Llm, Node, Refusal, ToolCall, Verdict};
use intutic_host::LiveRun;
use intutic_policy::{Activity, Disposition, Finding};
use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::Details;

const FORMAT_VERSION: u32 = 1;

#[derive(Serialize)]
pub(super) struct Line<'a> {
    format_version: u32,
    trace_id: String,
    session_id: &'a str,
    proxy_instance_id: String,
    workspace_id: &'a str,
    model: Option<&'a str>,
    requested_model: Option<&'a str>,
    actual_model_routed: Option<&'a str>,
    provider: &'a str,
    harness_type: &'a str,
    task_type: &'static str,
    verdict: Verdict,
    created_at: Timestamp,
    latency_ms: u128,
    raw_input_tokens: Option<u64>,
    compressed_input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    raw_cost_usd: Option<f64>,
    actual_cost_usd: Option<f64>,
    token_anomaly: bool,
    #[serde(flatten)]
    unused: Unused,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    tools: &'a [String],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    change_manifest: &'a [Change],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    findings: Vec<Value>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    anomalies: BTreeSet<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    response_injection_findings: Vec<Value>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    sop_shadow_reports: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_read_input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_creation_input_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_tokens: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cost_basis: Option<&'a CostBasis>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream_error: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refusal: Option<&'a Refusal>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    withheld_calls: Vec<&'a ToolCall>,
    #[serde(flatten)]
    node: Option<&'a Node>,
}

/// Fields that the trace format has for features that intutic lacks. Readers expect them.
#[derive(Default, Serialize)]
struct Unused {
    virtual_key_id: (),
    cache_hit: bool,
    tool_result_bytes_saved: u64,
    reconstruction_quality: (),
    break_glass: bool,
    break_glass_request_id: (),
    loop_run_id: (),
}

impl<'a> Line<'a> {
    pub(super) fn new(
        run: &'a LiveRun,
        now: Timestamp,
        latency: Duration,
        llm: &'a Llm,
        (details, activity): (&'a Details, &'a Activity),
    ) -> Self {
        let (session, exchange, findings) = (&run.session, &llm.exchange, &details.findings);
        let acted = findings.iter().filter(|found| !found.shadowed);
        let anomalies = BTreeSet::from_iter(acted.map(|found| found.kind));
        let echoes = findings.iter().filter(|found| found.detector_id == "injection_echo");
        let echoes =
            echoes.map(|found| json!({"pattern": found.pattern, "snippet": found.snippet}));
        let is_refused = exchange.verdict >= Verdict::Reasked;
        let failure =
            exchange.status.filter(|status| *status >= 400 && !is_refused).map(|status| {
                let kind = if exchange.error.is_some() { "transport" } else { "http" };
                json!({"provider": exchange.host, "status": status, "kind": kind})
            });
        Self {
            format_version: FORMAT_VERSION,
            trace_id: format!("{session}-{}", exchange.request),
            session_id: session,
            proxy_instance_id: format!("proxy_{session}"),
            workspace_id: run.workspace(),
            model: llm.model.as_deref(),
            requested_model: llm.model.as_deref(),
            actual_model_routed: details.answering_model.as_deref(),
            provider: &exchange.host,
            harness_type: &llm.harness,
            task_type: if details.is_side { "side" } else { "turn" },
            verdict: exchange.verdict,
            created_at: now,
            latency_ms: latency.as_millis(),
            raw_input_tokens: llm.input_tokens,
            compressed_input_tokens: llm.input_tokens,
            output_tokens: llm.output_tokens,
            raw_cost_usd: llm.cost_usd,
            actual_cost_usd: llm.cost_usd,
            token_anomaly: anomalies.contains("TOKEN_WASTE"),
            unused: Unused::default(),
            tools: &activity.tools,
            change_manifest: &activity.manifest,
            findings: findings.iter().map(traced).collect(),
            anomalies,
            response_injection_findings: echoes.collect(),
            sop_shadow_reports: shadow_reports(findings),
            cache_read_input_tokens: llm.cache_read_tokens,
            cache_creation_input_tokens: llm.cache_creation_tokens,
            reasoning_tokens: llm.reasoning_tokens,
            cost_basis: llm.cost_basis.as_ref(),
            upstream_error: failure,
            refusal: exchange.refusal.as_ref(),
            withheld_calls: llm
                .tool_calls
                .iter()
                .filter(|call| call.withheld_by.is_some())
                .collect(),
            node: llm.node.as_ref(),
        }
    }
}

fn traced(finding: &Finding) -> Value {
    json!({
        "detector_id": finding.detector_id,
        "kind": finding.kind,
        "severity": finding.severity().as_str(),
        "disposition": finding.disposition.as_str(),
        "confidence": finding.confidence,
        "rule": finding.rule,
        "reason": finding.reason,
        "shadowed": finding.shadowed,
    })
}

fn shadow_reports(findings: &[Finding]) -> Vec<Value> {
    let mut by_title = BTreeMap::<_, Vec<_>>::new();
    for finding in findings {
        if let Some(title) = &finding.sop {
            by_title.entry(title).or_default().push(finding);
        }
    }
    let reports = by_title.into_iter().map(|(title, findings)| {
        let would_act = findings.iter().any(|found| found.disposition > Disposition::Steer);
        let findings = Vec::from_iter(findings.into_iter().map(traced));
        json!({"title": title, "scope": "workspace", "would_act": would_act, "findings": findings})
    });
    reports.collect()
}
