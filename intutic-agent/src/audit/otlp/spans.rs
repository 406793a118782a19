//! Turns a run's records into spans, with OpenTelemetry's attribute names for generative AI and
//! HTTP.

use std::collections::HashMap;

use intutic_actions::command_line;
use intutic_evidence::Grade;
use intutic_evidence::event::{
    Call, Event, Exchange, Exec, Fate, Finding, Llm, Origin, ProcessAction, TestRun,
};
use jiff::Timestamp;
use sha2::{Digest, Sha256};

use super::proto::{Attributes, Context, Span, SpanKind, Value, text};

/// The most requests that are tracked at once. A limit is needed, because a request stays tracked
/// for ever if its last record was dropped from a full queue.
const MOST_OPEN: usize = 1 << 16;

pub(super) struct Spans {
    session: String,
    /// The context of the session's own span.
    context: Context,
    /// When the run started, and its command.
    started: Option<(Timestamp, Vec<String>)>,
    origin: Origin,
    open: HashMap<u64, Opened>,
    /// The trace of each call that is not in the session's trace, by the call's number.
    call_traces: HashMap<u64, [u8; 16]>,
    /// The call of each process that has one, by its `exec` number.
    process_calls: HashMap<u64, u64>,
    /// The processes that have no span yet. One that went on as another program has that time.
    running: HashMap<u64, (Box<Exec>, Option<Timestamp>)>,
}

struct Opened {
    time: Timestamp,
    /// The context that the request's own `traceparent` gives.
    context: Option<Context>,
    exec: Option<u64>,
    method: String,
    path: String,
}

/// Parses a W3C `traceparent` value.
fn parse(traceparent: &str) -> Option<Context> {
    let mut parts = traceparent.trim().split('-');
    let (mut trace, mut parent) = ([0; 16], [0; 8]);
    parts.next().filter(|version| version.len() == 2 && *version != "ff")?;
    hex::decode_to_slice(parts.next()?, &mut trace).ok()?;
    hex::decode_to_slice(parts.next()?, &mut parent).ok()?;
    (trace != [0; 16] && parent != [0; 8]).then_some(Context { trace, parent: Some(parent) })
}

fn derived<const N: usize>(session: &str, name: &str) -> [u8; N] {
    let digest = Sha256::new().chain_update(session).chain_update(name).finalize();
    std::array::from_fn(|at| digest[at])
}

impl Spans {
    /// `traceparent` identifies the span of whoever started the run, if there is one.
    pub(super) fn new(session: &str, traceparent: Option<&str>) -> Self {
        let own = Context { trace: derived(session, "trace"), parent: None };
        let context = traceparent.and_then(parse).unwrap_or(own);
        let (started, open, call_traces, process_calls, running) = Default::default();
        Self {
            session: session.to_owned(),
            context,
            started,
            origin: Origin::default(),
            open,
            call_traces,
            process_calls,
            running,
        }
    }

    /// `grade` is known only for the last record.
    pub(super) fn add(
        &mut self,
        time: Timestamp,
        event: Event,
        grade: Option<Grade>,
    ) -> Option<Span> {
        match event {
            Event::Start(start) => {
                (self.started, self.origin) = (Some((time, start.command)), start.origin);
                None
            }
            Event::Request { request, process, method, path, traceparent, .. }
                if self.open.len() < MOST_OPEN =>
            {
                let (context, exec) = (traceparent.as_deref().and_then(parse), process.exec);
                self.open.insert(request, Opened { time, context, exec, method, path });
                None
            }
            Event::Call(call) => Some(self.of_call(time, &call)),
            Event::Exec(exec) => {
                self.process_calls.extend(exec.call.map(|call| (exec.exec, call)));
                let parent = exec.parent.and_then(|parent| self.running.get_mut(&parent));
                if let Some((_, replaced)) = parent.filter(|(parent, _)| parent.pid == exec.pid) {
                    *replaced = Some(exec.started);
                }
                self.running.insert(exec.exec, (exec, None));
                None
            }
            Event::Exit(exit) => {
                let (exec, _) = self.running.remove(&exit.exec)?;
                Some(self.of_process(&exec, exit.ended, Some(exit.status)))
            }
            Event::Test(test) => Some(self.of_test(&test)),
            Event::Action(action) => Some(self.of_action(time, &action)),
            Event::End(end) => {
                let (started, command) = self.started.take()?;
                let program = command.first().and_then(|path| path.rsplit('/').next());
                let program = program.unwrap_or_default();
                let mut span = self.span("session", self.context, (started, time));
                span.name = format!("invoke_agent {program}");
                span.error = (end.exit_status != 0).then(|| format!("exit {}", end.exit_status));
                span.attributes.extend([
                    ("gen_ai.operation.name", text("invoke_agent")),
                    ("gen_ai.agent.name", text(program)),
                    ("process.command_line", text(&command_line(&command))),
                    ("intutic.grade", grade.and_then(|grade| text(&grade.to_string()))),
                    ("process.exit.code", Some(Value::Count(end.exit_status.into()))),
                ]);
                Some(span)
            }
            _ => {
                let mut span = self.of_exchange(time, &event)?;
                if let Event::Llm(llm) = &event {
                    span.name =
                        format!("{} {}", operation(llm), llm.model.as_deref().unwrap_or_default());
                    span.attributes.extend(of_model(llm));
                }
                Some(span)
            }
        }
    }

    /// The spans of the processes whose exit was not recorded by the `end` of the run.
    pub(super) fn of_running_processes(&self, end: Timestamp) -> impl Iterator<Item = Span> {
        let running = self.running.values();
        running.map(move |(exec, replaced)| self.of_process(exec, replaced.unwrap_or(end), None))
    }

    fn of_exchange(&mut self, time: Timestamp, event: &Event) -> Option<Span> {
        let exchange = event.exchange()?;
        let Opened { time: began, context, exec, method, path } =
            self.open.remove(&exchange.request)?;
        // As in the timeline, a model's turn is directly below the session.
        let process = exec.filter(|_| !matches!(event, Event::Llm(_)));
        let context = context.unwrap_or_else(|| self.below(process));
        let Exchange { host, port, status, refusal, error, verdict, .. } = exchange;
        let mut span = self.span(&exchange.request.to_string(), context, (began, time));
        let failed = status.filter(|status| *status >= 400).map(|status| status.to_string());
        let failure = (refusal.as_ref().map(|own| own.code.clone()))
            .or(failed)
            .or(error.as_ref().map(|_| "_OTHER".to_owned()));
        span.attributes.extend([
            ("http.request.method", text(&method)),
            ("url.path", text(&path)),
            ("server.address", text(host)),
            ("server.port", Some(Value::Count((*port).into()))),
            ("http.response.status_code", status.map(|status| Value::Count(status.into()))),
            ("error.type", failure.as_deref().and_then(text)),
            ("intutic.verdict", text(&format!("{verdict:?}").to_lowercase())),
            ("intutic.rule", refusal.as_ref().and_then(|own| text(&own.rule))),
        ]);
        let events = exchange.findings.iter().map(of_finding).collect();
        Some(Span {
            name: method,
            kind: SpanKind::Client,
            error: error.clone().or(failure),
            events,
            ..span
        })
    }

    /// The span of a tool call marks only the moment of the decision. Its processes have their own.
    fn of_call(&mut self, time: Timestamp, call: &Call) -> Span {
        let own_trace = self.open.get(&call.request).and_then(|own| Some(own.context?.trace));
        self.call_traces.extend(call.call.zip(own_trace));
        let trace = own_trace.unwrap_or(self.context.trace);
        let parent = Some(derived(&self.session, &call.request.to_string()));
        let key = call.call.map_or_else(|| format!("call {time}"), call_key);
        let mut span = self.span(&key, Context { trace, parent }, (time, time));
        span.attributes.extend([
            ("gen_ai.operation.name", text("execute_tool")),
            ("gen_ai.tool.name", text(&call.tool)),
        ]);
        span.attributes.extend(of_verdict(
            call.fate,
            &call.summary,
            call.rule.as_deref(),
            call.approval_id.as_deref(),
        ));
        Span {
            name: format!("execute_tool {}", call.tool),
            error: call.reason.clone().filter(|_| is_stopped(call.fate)),
            ..span
        }
    }

    fn of_process(&self, exec: &Exec, ended: Timestamp, status: Option<u8>) -> Span {
        let inherited = exec.parent.and_then(|parent| self.process_calls.get(&parent).copied());
        let context = match exec.call {
            Some(call) if exec.call != inherited => self.context_of(exec.call, &call_key(call)),
            _ => self.below(exec.parent),
        };
        let mut span = self.span(&process_key(exec.exec), context, (exec.started, ended));
        span.attributes.extend([
            ("process.pid", Some(Value::Count(exec.pid.into()))),
            ("process.executable.path", text(&exec.executable)),
            ("process.command_line", text(&exec.command)),
            ("process.working_directory", text(&exec.folder)),
            ("process.exit.code", status.map(|status| Value::Count(status.into()))),
        ]);
        Span {
            name: format!("process {}", exec.executable.rsplit('/').next().unwrap_or_default()),
            error: status.filter(|status| *status != 0).map(|status| format!("exit {status}")),
            ..span
        }
    }

    fn of_test(&self, test: &TestRun) -> Span {
        let (key, context) = (format!("test {}", test.exec), self.below(Some(test.exec)));
        let mut span = self.span(&key, context, (test.started, test.ended));
        span.attributes.extend([
            ("test.suite.name", text(&command_line(&test.command))),
            ("test.suite.run.status", text(if test.passed { "success" } else { "failure" })),
        ]);
        let error = (!test.passed).then(|| "the tests failed".to_owned());
        Span { name: "test".to_owned(), error, ..span }
    }

    fn of_action(&self, time: Timestamp, action: &ProcessAction) -> Span {
        let ProcessAction { exec, host, port, fate, summary, rule, approval_id, .. } = action;
        let key = format!("action {exec} {time}");
        let mut span = self.span(&key, self.below(Some(*exec)), (time, time));
        span.attributes.extend([
            ("server.address", text(host)),
            ("server.port", Some(Value::Count((*port).into()))),
            ("intutic.actions", text(&action.actions.join(","))),
        ]);
        span.attributes.extend(of_verdict(*fate, summary, rule.as_deref(), approval_id.as_deref()));
        Span {
            name: "action".to_owned(),
            error: action.reason.clone().filter(|_| is_stopped(*fate)),
            events: action.findings.iter().map(of_finding).collect(),
            ..span
        }
    }

    /// The context of a span below the process `exec`, or else below the session.
    fn below(&self, exec: Option<u64>) -> Context {
        match exec {
            Some(exec) => {
                self.context_of(self.process_calls.get(&exec).copied(), &process_key(exec))
            }
            None => self.context_of(None, "session"),
        }
    }

    /// The context of a span in the trace of `call`, below the span whose key is `parent`.
    fn context_of(&self, call: Option<u64>, parent: &str) -> Context {
        let trace =
            call.and_then(|call| self.call_traces.get(&call)).unwrap_or(&self.context.trace);
        Context { trace: *trace, parent: Some(derived(&self.session, parent)) }
    }

    fn span(&self, key: &str, context: Context, between: (Timestamp, Timestamp)) -> Span {
        let (name, events, error) = Default::default();
        let Origin { user, machine, git_remote, git_branch, ci_job } = &self.origin;
        let attributes = vec![
            ("gen_ai.conversation.id", text(&self.session)),
            ("user.name", user.as_deref().and_then(text)),
            ("host.name", machine.as_deref().and_then(text)),
            ("intutic.git_remote", git_remote.as_deref().and_then(text)),
            ("vcs.ref.head.name", git_branch.as_deref().and_then(text)),
            ("intutic.ci_job", ci_job.as_deref().and_then(text)),
        ];
        let (id, kind) = (derived(&self.session, key), SpanKind::Internal);
        Span { context, id, name, kind, between, attributes, events, error }
    }
}

fn call_key(call: u64) -> String {
    format!("call {call}")
}

fn process_key(exec: u64) -> String {
    format!("process {exec}")
}

fn is_stopped(fate: Fate) -> bool {
    matches!(fate, Fate::Held | Fate::Denied)
}

fn of_verdict(fate: Fate, summary: &str, rule: Option<&str>, approval: Option<&str>) -> Attributes {
    let name = format!("{fate:?}").to_lowercase();
    vec![
        ("error.type", text(&name).filter(|_| is_stopped(fate))),
        ("intutic.fate", text(&name)),
        ("intutic.summary", text(summary)),
        ("intutic.rule", rule.and_then(text)),
        ("intutic.approval_id", approval.and_then(text)),
    ]
}

fn operation(llm: &Llm) -> &'static str {
    if llm.protocol.starts_with("gemini") { "generate_content" } else { "chat" }
}

fn of_model(llm: &Llm) -> Attributes {
    let cached = [llm.cache_read_tokens, llm.cache_creation_tokens].into_iter().flatten();
    // OpenTelemetry includes cached tokens in the input, whereas Anthropic counts them separately.
    let (provider, apart) = match &*llm.protocol {
        "anthropic" => ("anthropic", cached.fold(0, u64::saturating_add)),
        "gemini" | "gemini-interactions" => ("gcp.gemini", 0),
        "bedrock-anthropic" | "bedrock-converse" => {
            ("aws.bedrock", cached.fold(0, u64::saturating_add))
        }
        "bedrock-openai" => ("aws.bedrock", 0),
        "ollama" => ("ollama", 0),
        _ => ("openai", 0),
    };
    let host = &llm.exchange.host;
    let is_vertex = host.ends_with(".googleapis.com") && host.contains("aiplatform.");
    let provider = if is_vertex { "gcp.vertex_ai" } else { provider };
    let input = llm.input_tokens.map(|tokens| tokens.saturating_add(apart));
    // OpenTelemetry includes reasoning tokens in the output. Gemini counts them separately, and so
    // must any gateway that reports more reasoning than output.
    let is_apart = llm.protocol.starts_with("gemini") || llm.reasoning_tokens > llm.output_tokens;
    let output = [llm.output_tokens, llm.reasoning_tokens.filter(|_| is_apart)];
    let output = output.into_iter().flatten().reduce(u64::saturating_add);
    vec![
        ("gen_ai.operation.name", text(operation(llm))),
        ("gen_ai.provider.name", text(provider)),
        ("gen_ai.request.model", llm.model.as_deref().and_then(text)),
        ("gen_ai.usage.input_tokens", input.map(Value::Count)),
        ("gen_ai.usage.output_tokens", output.map(Value::Count)),
        ("gen_ai.usage.reasoning.output_tokens", llm.reasoning_tokens.map(Value::Count)),
        ("gen_ai.usage.cache_read.input_tokens", llm.cache_read_tokens.map(Value::Count)),
        ("gen_ai.usage.cache_creation.input_tokens", llm.cache_creation_tokens.map(Value::Count)),
        ("gen_ai.agent.id", llm.node.as_ref().and_then(|node| text(&node.node_id))),
        ("intutic.harness", text(&llm.harness)),
        ("intutic.cost_usd", llm.cost_usd.map(Value::Number)),
    ]
}

fn of_finding(finding: &Finding) -> (&'static str, Attributes) {
    let attributes = vec![
        ("intutic.detector_id", text(&finding.detector_id)),
        ("intutic.kind", text(&finding.kind)),
        ("intutic.disposition", text(&finding.disposition)),
        ("intutic.rule", text(&finding.rule)),
        ("intutic.reason", text(&finding.reason)),
    ];
    ("intutic.finding", attributes)
}
