//! Judges MCP exchanges. A call is judged before it is sent, and its response is only read.

use std::collections::{HashMap, VecDeque};
use std::fmt::Display;
use std::sync::Arc;

use intutic_actions::Branches;
use intutic_wire::json::Document;
use intutic_wire::mcp::{self, Answer, Listener};
use intutic_wire::{GateError, Refusal, RefusalReply, ToolCall};

use super::approval::request_refusal;
use super::outbound::Sender;
use super::weighing::{Weighed, weigh};
use super::{Answers, ApprovalRequest, Question, custom};
use crate::budget::BudgetStatus;
use crate::calls::{Call, compact};
use crate::detectors::{Attempt, RawFinding, hook_rule};
use crate::engine::Engine;
use crate::finding::Finding;
use crate::graph::{Broadcast, Caller};
use crate::id::Id;

/// The result of judging a POST to an MCP server. Secrets are found by a separate scan of the body.
pub struct McpJudgement {
    pub findings: Vec<Finding>,
    /// If set, the request must not be sent, and the client gets this reply.
    pub refusal: Option<(Refusal, RefusalReply)>,
    pub watch: McpWatch,
}

/// One request or notification, for the log.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct McpReport {
    pub method: String,
    /// The tool that a `tools/call` called.
    pub tool: Option<String>,
    /// The tools that a `tools/list` returned.
    pub tools: Vec<String>,
    /// `None` until the answer has been seen.
    pub is_error: Option<bool>,
}

/// Reads a copy of the response, so that the response itself is never changed or delayed.
pub struct McpWatch {
    /// `None` once the response could not be read.
    listener: Option<Listener>,
    record: Record,
}

struct Record {
    engine: Arc<Engine>,
    reports: Vec<McpReport>,
    /// By JSON-RPC id: the index of the request's report and, for a call, a digest of that call.
    by_id: HashMap<String, (usize, Option<Id>)>,
}

/// The messages of one POST to an MCP server, while its calls are judged one by one.
pub struct McpBatch<'a> {
    /// `None` if the body cannot be read.
    document: Option<Document<'a>>,
    /// The name and the arguments of each call to judge, and whether it was counted in an earlier
    /// request.
    calls: VecDeque<(String, String, bool)>,
    /// The calls that this batch has counted, with their numbers in the ledger.
    counted: Vec<(u64, Arc<Call>)>,
    judgement: McpJudgement,
}

/// One `tools/call` on its way to a server.
pub struct McpCall {
    call: Arc<Call>,
    arguments: String,
    /// Whether the call was already counted, by the gate when the model made it or by an earlier
    /// request.
    is_counted: bool,
    sender: Sender,
}

impl<'a> McpBatch<'a> {
    /// Reads the whole, decoded body of a POST. Returns `None`, cheaply, if the body is not MCP.
    pub fn read(engine: &Arc<Engine>, body: &'a [u8]) -> Option<Self> {
        if !mcp::may_be(body) {
            return None;
        }
        let record = Record { engine: engine.clone(), reports: Vec::new(), by_id: HashMap::new() };
        let watch = McpWatch { listener: Some(Listener::new(engine.limits)), record };
        let judgement = McpJudgement { findings: Vec::new(), refusal: None, watch };
        let mut batch =
            Self { document: None, calls: VecDeque::new(), counted: Vec::new(), judgement };
        let document = match Document::parse(body, engine.limits.json_depth) {
            Ok(document) if mcp::has_ambiguous_call(&document) => {
                return Some(batch.unreadable("a key of its call is not in lower case"));
            }
            Ok(document) => document,
            Err(error) => return looks_like_call(body).then(|| batch.unreadable(error)),
        };
        for message in mcp::read(&document)? {
            let Record { reports, by_id, .. } = &mut batch.judgement.watch.record;
            let content = (message.call.as_ref())
                .map(|(name, arguments)| Id::of(&[name.as_bytes(), compact(arguments).as_bytes()]));
            by_id.extend(message.id.map(|id| (id.to_owned(), (reports.len(), content))));
            reports.push(McpReport {
                method: engine.reportable(&message.method),
                tool: message.call.as_ref().map(|(name, _)| engine.reportable(name)),
                ..McpReport::default()
            });
            let Some((name, arguments)) = &message.call else { continue };
            let is_continued = (content.zip(message.state.as_ref()))
                .is_some_and(|(call, state)| take_awaited(engine, call.child(state.as_bytes())));
            batch.calls.push_back((name.to_string(), arguments.to_string(), is_continued));
        }
        Some(Self { document: Some(document), ..batch })
    }

    /// The folder whose git branches [`Self::next_call`] needs, if it needs any.
    pub fn branches_folder(&self) -> Option<&str> {
        let (name, arguments, _) = self.calls.front()?;
        self.engine().branches_folder(&ToolCall { name, arguments, ..ToolCall::default() }, None)
    }

    pub fn next_call(
        &mut self,
        caller: &Caller<'_>,
        budget: BudgetStatus,
        branches: Option<&Branches>,
    ) -> Option<McpCall> {
        let ((name, arguments, is_continued), engine) = (self.calls.pop_front()?, self.engine());
        let sender = Sender::of(engine, caller, None, budget);
        let written = ToolCall { name: &name, arguments: &arguments, ..ToolCall::default() };
        let call = engine.read_call(&written, None, branches, &sender.policy);
        let is_counted = is_continued || engine.session().open_calls.claim(&call);
        Some(McpCall { call, arguments, is_counted, sender })
    }

    /// Counts the call unless something stops it. Returns the notices for the graph's other nodes.
    pub fn decide(
        &mut self,
        next: &McpCall,
        answers: &Answers,
    ) -> Result<Vec<Broadcast>, Question> {
        let McpCall { call, arguments, is_counted, sender } = next;
        let (engine, policy) = (&self.judgement.watch.record.engine, &*sender.policy);
        let mut session = engine.session();
        let attempt = Attempt::new(call, arguments, &session.ledger, None, answers.now);
        let mut of_rules = Vec::new();
        if !is_counted {
            let rules = custom::Rules { engine, policy, answers };
            let found = rules.on_call(&sender.rule_context, &[], "", &attempt);
            of_rules = found.map_err(Question::Rule)?;
        }
        let mut found = policy.check_call(&attempt);
        // Hook rules check a counted call again, since a script may have computed its arguments.
        found.retain(|finding| !is_counted || finding.is_of(&hook_rule::DETECTOR));
        let mut pending = [engine.attach(call.content, found), of_rules].concat();
        let node = session.open_calls.running().next().and_then(|newest| newest.node);
        let ask = |holds: &[&RawFinding]| {
            ApprovalRequest::of_exact_call(engine, call, arguments, None, holds)
        };
        let (mut session, Weighed { stop, approval, findings, .. }) =
            weigh((session, node.unwrap_or_default()), &mut pending, answers, Some(ask))?;
        if stop.is_none() && !is_counted {
            self.counted.push((session.ledger.admit(call, answers.now), call.clone()));
        }
        drop(session);
        if let (Some(stop), Some(document), None) = (stop, &self.document, &self.judgement.refusal)
        {
            let refusal = request_refusal(&stop.raw, approval.as_ref());
            let reply = RefusalReply::json_rpc(mcp::refusal_body(document, &refusal.message));
            self.judgement.refusal = Some((refusal, reply));
        }
        let broadcasts = sender.broadcasts(engine, &findings);
        self.judgement.findings.extend(findings);
        Ok(broadcasts)
    }

    /// Whether [`Self::commit`] will change the ledger.
    pub fn has_counted(&self) -> bool {
        !self.counted.is_empty()
    }

    /// Records the calls as run. If any call was refused, the whole batch is not sent, so none
    /// counts.
    pub fn commit(self) -> McpJudgement {
        for (number, call) in &self.counted {
            let ledger = &mut self.engine().session().ledger;
            match self.judgement.refusal {
                None => ledger.note_run(call, call.shape.actions),
                Some(_) => ledger.retract(*number, call),
            }
        }
        self.judgement
    }

    fn engine(&self) -> &Engine {
        &self.judgement.watch.record.engine
    }

    fn unreadable(mut self, cause: impl Display) -> Self {
        let message = format!("intutic cannot check this MCP request: {cause}.");
        let refusal = Refusal::new(400, "invalid_request_error", "request.json", message);
        let reply = refusal.reply("", &http::HeaderMap::new());
        self.judgement.refusal = Some((refusal, reply));
        self
    }
}

impl McpCall {
    pub fn call(&self) -> &Call {
        &self.call
    }
}

/// Whether a call with this `content` and state was let through, and its server has asked for more
/// input. The request that brings the input is the same call, and is not counted again.
fn take_awaited(engine: &Engine, content: Id) -> bool {
    let awaiting = &mut engine.session().awaiting_input;
    let left = awaiting.get(content).and_then(|count| count.checked_sub(1));
    left.inspect(|left| awaiting.insert(content, *left)).is_some()
}

/// Whether a more lenient parser could find a call in `body`, as when it has a duplicate key.
fn looks_like_call(body: &[u8]) -> bool {
    const MARKS: [&str; 2] = ["\"jsonrpc\"", "\"tools/call\""];
    let mut text = String::from_utf8_lossy(body).to_ascii_lowercase();
    text = text.replace("\\/", "/").replace('ſ', "s");
    // Any character of the marks may be written as an escape.
    for plain in "jsonrpctl/a".chars() {
        text = text.replace(&format!("\\u{:04x}", u32::from(plain)), &plain.to_string());
    }
    MARKS.into_iter().all(|mark| text.contains(mark))
}

impl McpWatch {
    /// Reads the next decoded bytes of the response. After an error, further bytes are ignored.
    pub fn push(&mut self, chunk: &[u8]) -> Result<(), GateError> {
        let Some(listener) = &mut self.listener else { return Ok(()) };
        let heard = listener.push(chunk, &mut |answer| self.record.note(&answer));
        heard.inspect_err(|_| self.listener = None)
    }

    pub fn finish(&mut self) -> Result<(), GateError> {
        let Some(mut listener) = self.listener.take() else { return Ok(()) };
        listener.finish(&mut |answer| self.record.note(&answer))
    }

    /// Returns one report for each message of the request, with the answers seen so far.
    pub fn reports(&self) -> &[McpReport] {
        &self.record.reports
    }
}

impl Record {
    fn note(&mut self, answer: &Answer<'_>) {
        let Some((asked, content)) = self.by_id.remove(answer.id) else { return };
        if let Some((content, state)) = content.zip(answer.state.as_ref()) {
            let content = content.child(state.as_bytes());
            let awaiting = &mut self.engine.session().awaiting_input;
            let count = awaiting.get(content).unwrap_or(0);
            awaiting.insert(content, count.saturating_add(1));
        }
        let report = &mut self.reports[asked];
        report.is_error = Some(answer.result.is_error);
        report.tools = answer.tools.iter().map(|tool| self.engine.reportable(&tool.name)).collect();
    }
}
