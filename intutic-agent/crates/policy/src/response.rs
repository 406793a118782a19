//! The path of a model response: its text is redacted, and each tool call is judged before the
//! client can run it.

use std::collections::HashSet;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, PoisonError};

use intutic_wire::{Gate, GateError, Protocol, Ruling, TextFilter, ToolCall, Usage};
use serde::Deserialize;

use crate::chain::{Chain, Made};
use crate::dlp::{Escaping, TextStream};
use crate::secrets::Secrets;
use crate::session::Id;
use crate::{Engine, Finding, Handling, TAG, write_back};

/// What the agent gets in the place of a withheld call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OnWithhold {
    /// The reason as text. The turn ends unless another call is left.
    #[default]
    End,
    /// A call that fails, with the reason as its result, so that the agent carries on.
    Continue,
}

/// What the gate on a response needs to know of its request.
#[derive(Clone, Debug)]
pub struct Context {
    protocol: Protocol,
    pub(crate) streams: bool,
    /// What the agent has yet to be told, each with its name in the session.
    pub(crate) advice: Vec<(Id, String)>,
    pub(crate) keep: Keep,
}

/// Whether a later request can continue from the reply without bringing it.
#[derive(Clone, Debug)]
pub(crate) enum Keep {
    No,
    /// It follows this, and may also be named by its conversation.
    After(Arc<Chain>, Option<Id>),
    /// It was asked for earlier, and is only fetched now.
    Again,
}

impl Context {
    pub(crate) fn new(protocol: Protocol) -> Self {
        Self { protocol, streams: false, advice: Vec::new(), keep: Keep::No }
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }
}

/// The gate on one successful response, which is no longer compressed.
///
/// After an error, what was already written to `out` is still fit to send. The response must then
/// end in a way that the client takes for a failure: see [`ResponseGate::error_event`].
pub struct ResponseGate {
    gate: Gate,
    court: Court,
    context: Context,
    redactions: Arc<Mutex<Vec<Finding>>>,
    /// How many calls the session's copy of this reply has.
    kept_calls: Option<usize>,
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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JudgedCall {
    pub name: String,
    /// The refusal's code and rule, if it was withheld.
    pub code: Option<&'static str>,
    pub rule: Option<String>,
}

impl JudgedCall {
    pub fn is_withheld(&self) -> bool {
        self.rule.is_some()
    }
}

impl ResponseGate {
    /// A gate that knows nothing of the request, so it gives no advice and remembers no calls.
    pub fn new(engine: Arc<Engine>, protocol: Protocol, streamed: bool) -> Self {
        Self::for_request(engine, Context { streams: streamed, ..Context::new(protocol) }, None)
    }

    /// The gate on the response to a judged request.
    pub fn for_request(
        engine: Arc<Engine>,
        mut context: Context,
        content_type: Option<&str>,
    ) -> Self {
        context.streams |=
            content_type.is_some_and(|media| media.to_ascii_lowercase().contains("event-stream"));
        let redactions = Arc::<Mutex<Vec<Finding>>>::default();
        let shared = (engine.clone(), redactions.clone());
        let mut gate = Gate::new(context.protocol, context.streams, engine.limits);
        gate = gate.filter_text(move || {
            let (engine, findings) = shared.clone();
            Box::new(Redactor { stream: TextStream::new(engine.scanner.clone()), engine, findings })
        });
        if !context.advice.is_empty() {
            // It is about what to write, and a final answer may be a script's input.
            gate = gate.advise(governance_block(&context.advice), true);
        }
        let made = (!matches!(context.keep, Keep::No)).then(Vec::new);
        let court = Court { engine, calls: Vec::new(), findings: Vec::new(), made };
        Self { gate, court, context, redactions, kept_calls: None }
    }

    /// Whether output should go to the client as it comes. Either way is safe, since the gate tells
    /// the framing from the body: this says only whether the client expects a stream.
    pub fn is_incremental(&self) -> bool {
        self.context.streams
    }

    /// Takes the next bytes of the response, and appends to `out` what may go to the client.
    pub fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), GateError> {
        self.gate.push(chunk, out, &mut |call| self.court.judge(call)).map(|()| self.remember())
    }

    /// Appends the provider's pings that wait behind a held call. Call it when the client has been
    /// sent nothing for a second or so: any sooner reorders responses that need no change.
    pub fn keep_alive(&mut self, out: &mut Vec<u8>) {
        self.gate.keep_alive(out);
    }

    /// What to send a client that could otherwise time out while a call is held.
    pub fn pulse(&self) -> &'static [u8] {
        self.gate.pulse()
    }

    /// Marks the end of the response. Only `Ok` means that it was complete.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), GateError> {
        self.gate.finish(out, &mut |call| self.court.judge(call)).map(|()| self.remember())
    }

    /// What tells a streaming client that the response failed for this cause.
    pub fn error_event(&self, cause: &dyn std::fmt::Display) -> Vec<u8> {
        let message = format!("intutic stopped this response: {cause}.");
        self.gate.error_event(GateError::CutShort.code(), &message)
    }

    pub fn report(&self) -> ResponseReport {
        let reply = self.gate.reply();
        let redactions = self.redactions.lock().unwrap_or_else(PoisonError::into_inner);
        ResponseReport {
            model: reply.model.as_deref().map(|model| self.court.engine.reportable(model)),
            tool_calls: self.court.calls.clone(),
            findings: [&redactions[..], &self.court.findings].concat(),
            usage: reply.usage,
        }
    }

    /// Runs after every step, since a client may send its next request before this response ends.
    fn remember(&mut self) {
        let engine = &self.court.engine;
        if !self.gate.has_advice() {
            for (advice, _) in self.context.advice.drain(..) {
                engine.session().advised.insert(advice, ());
            }
        }
        let (Some(made), Some(id)) = (&self.court.made, &self.gate.reply().id) else { return };
        if self.kept_calls.replace(made.len()) == Some(made.len()) {
            return;
        }
        let (id, chains) = (Id::of(&[id.as_bytes()]), &mut engine.session().chains);
        let (asked, conversation) = match &self.context.keep {
            Keep::After(asked, conversation) => (asked.clone(), *conversation),
            _ => (chains.get(id).unwrap_or_else(|| Arc::new(Chain::unknown(id))), None),
        };
        let chain = Arc::new(asked.with_reply(made));
        conversation.into_iter().chain([id]).for_each(|name| chains.insert(name, chain.clone()));
    }
}

fn governance_block(advice: &[(Id, String)]) -> String {
    let mut seen = HashSet::new();
    let lines = advice.iter().filter(|(_, line)| seen.insert(line));
    let lines: String = lines.map(|(_, line)| format!("{line}\n")).collect();
    format!("--- Intutic Governance ---\n{lines}--- End Governance ---")
}

/// Redacts one text. A reply may hold several copies of it, so a pattern is reported once.
struct Redactor {
    stream: TextStream,
    engine: Arc<Engine>,
    findings: Arc<Mutex<Vec<Finding>>>,
}

impl Redactor {
    fn report(&self) {
        for found in &self.stream.report().findings {
            self.engine.has_redacted.store(true, Ordering::Relaxed);
            let mut finding = Finding::from(found);
            finding.reason.push_str(" from the model's reply");
            let mut findings = self.findings.lock().unwrap_or_else(PoisonError::into_inner);
            if !findings.contains(&finding) {
                findings.push(finding);
            }
        }
    }
}

impl TextFilter for Redactor {
    fn push(&mut self, text: &str, out: &mut String) -> Result<(), String> {
        self.stream.push(text, out).map(|()| self.report()).map_err(|error| error.to_string())
    }

    fn finish(&mut self, out: &mut String) {
        self.stream.finish(out);
        self.report();
    }

    fn is_holding(&self) -> bool {
        self.stream.is_holding()
    }
}

/// Rules on calls and keeps the record.
struct Court {
    engine: Arc<Engine>,
    calls: Vec<JudgedCall>,
    findings: Vec<Finding>,
    /// The calls, if the session is to remember them.
    made: Option<Vec<Made>>,
}

impl Court {
    fn judge(&mut self, call: &ToolCall<'_>) -> Ruling {
        self.report_secrets(call.arguments.as_bytes());
        let name = self.engine.reportable(call.name);
        let objection = self.engine.object_to(call, &mut self.findings).or_else(|| {
            let redacted = self.engine.has_redacted.load(Ordering::Relaxed);
            let objection = redacted.then(|| write_back::check(call))??;
            self.findings.push(write_back::finding(&objection));
            Some((write_back::CODE, objection))
        });
        let notice = objection.as_ref().map(|(code, objection)| {
            format!(
                "{TAG} {code}: the call to `{name}` was withheld and did not run (rule {}): {}. {}",
                objection.rule, objection.reason, objection.advice
            )
        });
        if let Some(made) = &mut self.made {
            made.push(Made::new(&ToolCall { name: &name, ..*call }, notice.clone()));
        }
        let (code, rule) = objection.map(|(code, objection)| (code, objection.rule)).unzip();
        self.calls.push(JudgedCall { name, code, rule });
        match (notice, self.engine.on_withhold) {
            (None, _) => Ruling::Allow,
            (Some(notice), OnWithhold::End) => Ruling::Withhold(notice),
            (Some(notice), OnWithhold::Continue) => Ruling::StandIn(notice),
        }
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
