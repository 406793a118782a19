//! A model exchange as a line of the daily traces file, and a message on Valkey's trace channel.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Instant;

use intutic_evidence::event::{Llm, Verdict};
use intutic_policy::{Activity, Disposition, Finding};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::state::{Presence, Traces};

const FORMAT_VERSION: u32 = 1;

pub(super) struct Tracer {
    traces: Arc<Traces>,
    presence: Arc<Presence>,
}

/// What a trace has beyond the event log's record, and the findings from which both are written.
pub(super) struct Details {
    began: Instant,
    pub(super) is_side: bool,
    pub(super) answering_model: Option<String>,
    pub(super) activity: Activity,
    pub(super) findings: Vec<Finding>,
}

/// Written when it is dropped, and so also if its task never runs.
struct Due(Arc<Tracer>, Box<Llm>, Details);

impl Drop for Due {
    fn drop(&mut self) {
        self.0.write(&self.1, &self.2);
    }
}

impl Default for Details {
    fn default() -> Self {
        let (is_side, answering_model, activity, findings) = Default::default();
        Self { began: Instant::now(), is_side, answering_model, activity, findings }
    }
}

impl Tracer {
    pub(super) fn new(traces: Arc<Traces>, presence: Arc<Presence>) -> Self {
        Self { traces, presence }
    }

    /// It is no evidence, so it is written once the reply has gone to the agent.
    pub(super) fn trace(self: &Arc<Self>, llm: Box<Llm>, details: Details) {
        let due = Due(self.clone(), llm, details);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { drop(due) });
        }
    }

    fn write(&self, llm: &Llm, details: &Details) {
        let (now, exchange) = (Timestamp::now(), &llm.exchange);
        let acted = details.findings.iter().filter(|found| !found.shadowed);
        let anomalies = BTreeSet::from_iter(acted.map(|found| found.kind));
        let is_refused = exchange.verdict >= Verdict::Reasked;
        let session = &self.presence.session;
        let mut trace = json!({
            "format_version": FORMAT_VERSION,
            "trace_id": format!("{session}-{}", exchange.request),
            "session_id": session,
            "proxy_instance_id": format!("proxy_{session}"),
            "workspace_id": self.presence.workspace(),
            "virtual_key_id": null,
            "model": llm.model,
            "requested_model": llm.model,
            "actual_model_routed": details.answering_model,
            "provider": exchange.host,
            "harness_type": llm.harness,
            "task_type": if details.is_side { "side" } else { "turn" },
            "verdict": exchange.verdict,
            "created_at": now,
            "latency_ms": details.began.elapsed().as_millis(),
            "raw_input_tokens": llm.input_tokens,
            "compressed_input_tokens": llm.input_tokens,
            "output_tokens": llm.output_tokens,
            "raw_cost_usd": llm.cost_usd,
            "actual_cost_usd": llm.cost_usd,
            "cache_hit": false,
            "tool_result_bytes_saved": 0,
            "reconstruction_quality": null,
            "token_anomaly": anomalies.contains("TOKEN_WASTE"),
            "break_glass": false,
            "break_glass_request_id": null,
            "loop_run_id": null,
        });
        let echoes = details.findings.iter().filter(|found| found.detector_id == "injection_echo");
        let echoes =
            echoes.map(|found| json!({"pattern": found.pattern, "snippet": found.snippet}));
        let failure =
            exchange.status.filter(|status| *status >= 400 && !is_refused).map(|status| {
                let kind = if exchange.error.is_some() { "transport" } else { "http" };
                json!({"provider": exchange.host, "status": status, "kind": kind})
            });
        let withheld = llm.tool_calls.iter().filter(|call| call.withheld_by.is_some());
        for (key, value) in [
            ("tools", json!(details.activity.tools)),
            ("change_manifest", json!(details.activity.manifest)),
            ("findings", details.findings.iter().map(traced).collect()),
            ("anomalies", json!(anomalies)),
            ("response_injection_findings", echoes.collect()),
            ("sop_shadow_reports", shadow_reports(&details.findings)),
            ("cache_read_input_tokens", json!(llm.cache_read_tokens)),
            ("cache_creation_input_tokens", json!(llm.cache_creation_tokens)),
            ("reasoning_tokens", json!(llm.reasoning_tokens)),
            ("cost_basis", json!(llm.cost_basis)),
            ("upstream_error", json!(failure)),
            ("refusal", json!(exchange.refusal)),
            ("withheld_calls", json!(Vec::from_iter(withheld))),
        ] {
            if !value.is_null() && value != json!([]) {
                trace[key] = value;
            }
        }
        if let (Value::Object(trace), Value::Object(node)) = (&mut trace, json!(llm.node)) {
            trace.extend(node);
        }
        let line = serde_json::to_string(&trace).unwrap_or_default() + "\n";
        self.traces.append(now, line.as_bytes());
        if let Some(remote) = self.presence.commons.remote() {
            // The store reports its own failures.
            let _ = remote.publish(session, line.trim_end());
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

fn shadow_reports(findings: &[Finding]) -> Value {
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
