//! The path of a model response: each tool call is judged before the client can run it.

use std::collections::HashSet;
use std::sync::Arc;

use intutic_wire::{Gate, GateError, Protocol, Ruling, ToolCall, Usage};
use serde::Serialize;

use crate::detectors::DETECTORS;
use crate::dlp::Escaping;
use crate::secrets::Secrets;
use crate::{Engine, Finding, Handling, TAG};

/// The gate on one successful response, which is no longer compressed.
///
/// After an error, what was already written to `out` is still fit to send. The response must then
/// end in a way that the client takes for a failure: see [`ResponseGate::error_event`].
pub struct ResponseGate {
    protocol: Protocol,
    gate: Gate,
    court: Court,
}

/// What a response held, as far as it has come.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ResponseReport {
    pub model: Option<String>,
    /// The client-run calls that were judged, in order.
    pub tool_calls: Vec<JudgedCall>,
    pub findings: Vec<Finding>,
    pub usage: Usage,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct JudgedCall {
    pub name: String,
    pub withheld: bool,
    /// The rule that withheld it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
}

impl ResponseGate {
    /// A gate for server-sent events if `streamed`, else for one JSON document.
    pub fn new(engine: Arc<Engine>, protocol: Protocol, streamed: bool) -> Self {
        let gate = Gate::new(protocol, streamed, engine.limits);
        Self { protocol, gate, court: Court { engine, calls: Vec::new(), findings: Vec::new() } }
    }

    /// Takes the next bytes of the response, and appends to `out` what may go to the client.
    pub fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), GateError> {
        self.gate.push(chunk, out, &mut |call| self.court.judge(call))
    }

    /// Appends the provider's pings that wait behind a held call. Call it when the client has been
    /// sent nothing for a second or so: any sooner reorders responses that need no change.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.gate.keep_alive(out);
    }

    /// Marks the end of the response. Only `Ok` means that it was complete.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), GateError> {
        self.gate.finish(out, &mut |call| self.court.judge(call))
    }

    /// The event that tells a streaming client of `error`.
    pub fn error_event(&self, error: &GateError) -> Vec<u8> {
        self.protocol.error_event(error.code(), &format!("intutic stopped this response: {error}."))
    }

    pub fn report(&self) -> ResponseReport {
        let reply = self.gate.reply();
        ResponseReport {
            model: reply.model.as_deref().map(|model| self.court.engine.reportable(model)),
            tool_calls: self.court.calls.clone(),
            findings: self.court.findings.clone(),
            usage: reply.usage,
        }
    }
}

/// Rules on calls and keeps the record.
struct Court {
    engine: Arc<Engine>,
    calls: Vec<JudgedCall>,
    findings: Vec<Finding>,
}

impl Court {
    fn judge(&mut self, call: &ToolCall<'_>) -> Ruling {
        self.report_secrets(call.arguments.as_bytes());
        let name = self.engine.reportable(call.name);
        let (mut ruling, mut rule) = (Ruling::Allow, None);
        for detector in DETECTORS {
            let Some(on_call) = &detector.on_call else { continue };
            let Some(mut objection) = (on_call.check)(call, &self.engine.rules) else { continue };
            objection.reason = self.engine.reportable(&objection.reason);
            self.findings.push(detector.finding(&objection, true));
            if rule.is_none() {
                ruling = Ruling::Withhold(format!(
                    "{TAG} {}: the call to `{name}` was withheld and did not run (rule {}): {}. {}",
                    on_call.code, objection.rule, objection.reason, objection.advice
                ));
                rule = Some(objection.rule);
            }
        }
        self.calls.push(JudgedCall { name, withheld: rule.is_some(), rule });
        ruling
    }

    /// Arguments are never rewritten: that would put placeholders in people's files.
    fn report_secrets(&mut self, arguments: &[u8]) {
        let hits = self.engine.scanner.scan(arguments, Escaping::Json);
        let secrets = Secrets::sort(arguments, hits, &[]);
        if !secrets.is_empty() {
            let session = &mut self.engine.session();
            self.findings.extend(secrets.findings(session, Handling::Reported, &HashSet::new()));
        }
    }
}
