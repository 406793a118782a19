//! The log's two records of one request: one before it is sent, and one when the exchange is over.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use intutic_dlp::Scanner;
use intutic_evidence::event::{self, Event, Llm, McpMessage, ToolCall, Verdict};
use intutic_evidence::predicate::MODEL_WEBSOCKET;
use intutic_host::{Host, Journal, ResponseGate, Unlogged};
use intutic_policy::judge::{Decision, JudgedCall, Judgement, McpReport, ResponseReport, WirePass};
use intutic_policy::{Caller, Finding, Handling, Prefix};
use intutic_wire::{Protocol, Refusal};

use super::bill::Bill;
use super::closer::{Closer, Ended};
use super::head::is_from_mcp_client;
use super::in_flight::Lease;
use super::records::{decided, loggable, loggable_path, loggable_text, placed};
use super::sender::Identity;
use super::stop::{failure_response, refusal_response};
use super::trace::Details;
use super::{Launches, Pipeline, Sender, Stop, identity, is_websocket};
use crate::aws::Echo;

pub(crate) struct Origin<'a> {
    pub(crate) flow: u64,
    pub(crate) sender: &'a Arc<Sender>,
    pub(crate) host: &'a intutic_egress::Host,
    pub(crate) port: u16,
}

/// One request and its response, whose bodies share this handle. The last handle that is dropped
/// passes the exchange to the [`Closer`], so its final record is written however it ends.
#[derive(Clone)]
pub(crate) struct Exchange(Arc<Shared>);

struct Shared {
    journal: Arc<Journal>,
    closer: Arc<Closer>,
    host: Arc<Host>,
    scanner: Arc<Scanner>,
    sender: Arc<Sender>,
    launches: Arc<Launches>,
    prefix: Option<Prefix>,
    path: String,
    /// The request's headers, which show in what form its client expects a refusal.
    client: HeaderMap,
    server: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    record: event::Exchange,
    llm: Option<Llm>,
    mcp: Option<Vec<McpMessage>>,
    /// The name of the request's model API, if no gate understands that API.
    ungated_api: Option<String>,
    upload_stop: Option<Stop>,
    /// Present if we have signed the request for AWS.
    echo: Option<Arc<Echo>>,
    /// For a push or an upload, how it was counted, so that the count can be undone.
    pass: Option<WirePass>,
    details: Details,
    bill: Bill,
    /// The request's part of the cap on bytes in flight. It is released when the response begins.
    lease: Option<Lease>,
}

impl Pipeline {
    /// Starts an exchange, and returns whether its request was logged. If not, it must not be sent.
    pub(crate) fn begin<B>(&self, origin: &Origin, request: &mut Request<B>) -> (Exchange, bool) {
        let &Origin { flow, sender, host, port } = origin;
        let prefix = identity::take_prefix(request);
        let (id, host) = (self.requests.fetch_add(1, Ordering::Relaxed), host.to_string());
        let path = request.uri().path();
        let announced = self.journal.announce(&Event::Request {
            flow,
            request: id,
            process: sender.process.clone(),
            host: host.clone(),
            method: loggable_text(request.method().as_str(), &self.scanner),
            path: loggable_path(path, &self.scanner),
            traceparent: (request.headers().get("traceparent"))
                .and_then(|value| value.to_str().ok())
                .map(|value| loggable_text(value, &self.scanner)),
        });
        tracing::debug!(request = id, host, "an exchange has begun");
        let record =
            event::Exchange { flow, request: id, host: host.clone(), port, ..Default::default() };
        let shared = Shared {
            journal: self.journal.clone(),
            closer: self.closer.clone(),
            host: self.host.clone(),
            scanner: self.scanner.clone(),
            sender: sender.clone(),
            launches: self.launches.clone(),
            prefix,
            path: path.to_owned(),
            // An upgrade must be refused with the plain status, since 426 is what makes Codex use
            // HTTP.
            client: if is_websocket(request.headers()) {
                HeaderMap::new()
            } else {
                request.headers().clone()
            },
            server: host,
            state: Mutex::new(State { record, ..State::default() }),
        };
        (Exchange(Arc::new(shared)), announced.is_ok())
    }
}

impl Exchange {
    /// Notes why the request stopped, and makes the response that says so.
    pub(crate) fn stop(&self, stop: Stop) -> Response<Bytes> {
        self.note_stop(&stop);
        let Shared { path, client, .. } = &*self.0;
        let response = match stop {
            Stop::Refused(refusal) | Stop::FlowDenied(refusal) => {
                let refusal = Refusal { message: self.redact(&refusal.message), ..refusal };
                refusal_response(&refusal, refusal.reply(path, client))
            }
            Stop::RefusedWith(refusal, reply) => refusal_response(&refusal, *reply),
            Stop::Failed { status, cause } => failure_response(path, status, &self.redact(&cause)),
        };
        self.note_status(response.status());
        self.settle(None);
        response
    }

    /// Why a streamed request body was broken off, if it was.
    pub(crate) fn take_upload_stop(&self) -> Option<Stop> {
        self.state().upload_stop.take()
    }

    pub(crate) fn note_sent(&self) {
        self.state().record.sent = true;
    }

    pub(crate) fn note_cut_off(&self) {
        self.state().bill.was_cut_off = true;
    }

    pub(super) fn stop_upload(&self, stop: Stop) {
        // Log the stop now, because nobody will take it if the response has already begun.
        self.note_stop(&stop);
        self.note_sent();
        self.state().upload_stop = Some(stop);
    }

    pub(super) fn host(&self) -> &str {
        &self.0.server
    }

    pub(super) fn path(&self) -> &str {
        &self.0.path
    }

    pub(super) fn caller(&self) -> Caller<'_> {
        let Shared { sender, launches, host, scanner, .. } = &*self.0;
        let Identity { harness, launches } = sender.identity(launches, host, scanner);
        Caller { harness, launches, prefix: self.0.prefix.as_ref(), host: self.host() }
    }

    pub(super) fn sender(&self) -> &Sender {
        &self.0.sender
    }

    /// Redacts a text that the agent will be shown.
    pub(super) fn redact(&self, text: &str) -> String {
        self.0.scanner.redact(text).into_owned()
    }

    pub(super) fn note_signature(&self, echo: Arc<Echo>) {
        self.state().echo = Some(echo);
    }

    pub(super) fn echo(&self) -> Option<Arc<Echo>> {
        self.state().echo.clone()
    }

    pub(super) fn note_status(&self, status: http::StatusCode) {
        let mut state = self.state();
        state.record.status = Some(status.as_u16());
        state.lease = None;
        state.bill.status.get_or_insert(status.as_u16());
        if let Some(pass) =
            state.pass.take().filter(|_| status.is_client_error() || status.is_redirection())
        {
            self.0.host.take_back(pass);
        }
    }

    pub(super) fn keep_lease(&self, lease: Option<Lease>) {
        self.state().lease = lease;
    }

    /// Shrinks the lease, now that the request is known to take only `bytes` of memory.
    pub(super) fn shrink_lease(&self, bytes: usize) {
        self.state().lease.iter_mut().for_each(|lease| lease.shrink_to(bytes));
    }

    /// Stores what a model exchange has cost, by the usage that its `gate` has read, if it has one.
    /// Call it before the agent gets the end of the reply. Calling it again does nothing.
    pub(super) fn settle(&self, gate: Option<&ResponseGate>) {
        let bill = &mut self.state().bill;
        if let Some(gate) = gate.filter(|_| !bill.is_settled()) {
            bill.meter = Some(gate.report().meter);
        }
        bill.settle(&self.0.host);
    }

    pub(super) fn note_pass(&self, pass: WirePass) {
        self.state().pass = Some(pass);
    }

    pub(super) fn note_error(&self, cause: &str) {
        self.state().record.error.get_or_insert_with(|| loggable_text(cause, &self.0.scanner));
    }

    pub(super) fn note_ungated_model(&self, api: String) {
        self.state().ungated_api = Some(api);
    }

    pub(super) fn note_scan(&self, report: &intutic_dlp::Report) {
        let State { record, details, .. } = &mut *self.state();
        record.opaque_bytes += report.opaque_bytes;
        if report.changed() {
            record.verdict = record.verdict.max(Verdict::Hijacked);
        }
        details.findings.extend(report.findings.iter().map(Finding::from));
    }

    /// Makes the log record this as a model exchange.
    pub(super) fn note_protocol(&self, protocol: Protocol) {
        self.sender().image.iter().for_each(|image| image.note_model_request());
        let (protocol, harness) = (protocol.name().to_owned(), self.caller().harness.to_owned());
        self.state().llm = Some(Llm { protocol, harness, ..Llm::default() });
    }

    pub(super) fn note_judgement(&self, judgement: &mut Judgement) {
        let State { record, llm, details, bill, .. } = &mut *self.state();
        bill.reservation = judgement.reservation.take();
        let verdict = match judgement.verdict {
            intutic_policy::judge::Verdict::Allowed => Verdict::Allowed,
            intutic_policy::judge::Verdict::Hijacked => Verdict::Hijacked,
            intutic_policy::judge::Verdict::Reasked => Verdict::Reasked,
            intutic_policy::judge::Verdict::Denied => Verdict::Killed,
        };
        record.verdict = record.verdict.max(verdict);
        record.opaque_bytes += judgement.opaque_bytes;
        // Clients resend their history, so an old finding is repeated only to explain a refusal.
        let findings = judgement.findings.iter().filter(|found| {
            found.new || found.handling == Some(Handling::Redacted) || verdict >= Verdict::Reasked
        });
        details.findings.extend(findings.cloned());
        (details.activity, details.is_side) = (judgement.activity.clone(), judgement.is_side);
        if let Some(llm) = llm {
            llm.model.clone_from(&judgement.model);
            llm.side = judgement.is_side;
            llm.node = judgement.placement.take().map(placed);
        }
    }

    pub(super) fn note_reply(&self, reply: ResponseReport) {
        let State { record, llm: Some(llm), details, bill, .. } = &mut *self.state() else {
            return;
        };
        bill.meter = Some(reply.meter);
        if reply.tool_calls.iter().any(JudgedCall::is_withheld) {
            record.verdict = record.verdict.max(Verdict::Hijacked);
        }
        details.findings.extend(reply.findings.into_iter().filter(|found| found.new));
        details.answering_model.clone_from(&reply.model);
        let calls = reply.tool_calls.into_iter();
        llm.tool_calls =
            calls.map(|call| ToolCall { name: call.name, withheld_by: call.rule }).collect();
        llm.model = llm.model.take().or(reply.model);
        llm.input_tokens = reply.usage.input_tokens;
        llm.output_tokens = reply.usage.output_tokens;
        llm.cache_read_tokens = reply.usage.cache_read_input_tokens;
        llm.reasoning_tokens = reply.usage.reasoning_tokens;
        llm.cache_creation_tokens = reply.usage.cache_creation_input_tokens;
    }

    pub(super) fn record_prompts(&self, prompts: Vec<String>) {
        for text in prompts.into_iter().filter(|_| !self.sender().is_from_call()) {
            let request = self.state().record.request;
            self.0.journal.record(&Event::Prompt { request, text });
        }
    }

    /// Logs the decisions on tool calls. A call that could not be logged must not reach the agent.
    pub(super) fn announce_calls(&self, decisions: Vec<Decision>) -> Result<(), Unlogged> {
        decisions.into_iter().try_for_each(|decision| {
            let call = decided(self.state().record.request, decision);
            self.0.journal.announce(&Event::Call(Box::new(call)))
        })
    }

    pub(super) fn note_findings(&self, findings: &[Finding]) {
        self.state().details.findings.extend_from_slice(findings);
    }

    /// Makes the log record this as an MCP exchange.
    pub(super) fn note_mcp(&self, reports: &[McpReport]) {
        let messages =
            reports.iter().cloned().map(|McpReport { method, tool, tools, is_error }| McpMessage {
                method,
                tool,
                tools,
                is_error,
            });
        self.state().mcp = Some(messages.collect());
    }

    pub(super) fn note_stop(&self, stop: &Stop) {
        self.tell_model(stop);
        let refusal = match stop {
            Stop::Refused(refusal) | Stop::RefusedWith(refusal, _) => {
                Some(loggable(refusal, &self.0.scanner))
            }
            Stop::FlowDenied(_) => None,
            Stop::Failed { cause, .. } => return self.note_error(cause),
        };
        let State { record, pass, .. } = &mut *self.state();
        // Git is told of a refusal with status 200, but the push has not happened.
        pass.take().into_iter().for_each(|pass| self.0.host.take_back(pass));
        record.refusal = refusal;
        if record.verdict != Verdict::Reasked {
            record.verdict = Verdict::Killed;
        }
    }

    fn tell_model(&self, stop: &Stop) {
        let Shared { host, sender, client, server, .. } = &*self.0;
        let is_to_mcp = is_from_mcp_client(client);
        let refusal = match stop {
            Stop::Refused(refusal) | Stop::RefusedWith(refusal, _) => refusal,
            // The connection's refusal came before any request could show what it was for.
            Stop::FlowDenied(refusal) if is_to_mcp => refusal,
            _ => return,
        };
        let state = self.state();
        let (is_models, port) = (state.llm.is_some(), state.record.port);
        drop(state);
        if !is_models
            && refusal.rule != MODEL_WEBSOCKET
            && let Some(server) = intutic_egress::Host::parse(server)
        {
            sender.tell_model(host, (&server, port), refusal, is_to_mcp);
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        let state = std::mem::take(self.state.get_mut().unwrap_or_else(PoisonError::into_inner));
        let State { record, llm, mcp, ungated_api, details, bill, .. } = state;
        self.closer.close(Ended { record, llm, mcp, ungated_api, details, bill });
    }
}
