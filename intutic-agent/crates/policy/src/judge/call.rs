//! Judges the tool calls of one reply, and counts those that may run.
//!
//! Each call is read, then decided, then committed. Reading can be slow, so it holds no lock.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use intutic_actions::Branches;
use intutic_dlp::Escaping;
use intutic_wire::{Refusal, Ruling, ToolCall};

use super::broadcast::broadcasts;
use super::secrets::Secrets;
use super::weighing::{Weighed, weigh};
use super::{Answers, ApprovalRequest, ApprovalStatus, Decision, Question, custom, write_back};
use crate::calls::{Call, Step, call_id, call_key};
use crate::conversation::Conversation;
use crate::detectors::{Attempt, PendingFinding, RawFinding};
use crate::engine::Engine;
use crate::finding::{Disposition, Finding, Handling, TAG};
use crate::graph::Broadcast;
use crate::id::Id;
use crate::policy::{ActivePolicy, OnWithhold};
use crate::session::{
    CallJson, Credit, OpenCall, ReplyCall, RuleContext, Session, Thread, Withheld,
};

/// The refusal code of a call that is withheld because it has no approval.
const HELD: &str = "REVIEW_REQUIRED";
/// The refusal code of every request and call after `intutic kill`.
const TERMINATED: &str = "LOOP_RUN_TERMINATED";

/// The refusal of any request after `intutic kill`.
pub fn terminated() -> Refusal {
    let message = "intutic refused this request: the run was ended with `intutic kill`. \
        Start a new run to go on.";
    Refusal::new(403, TERMINATED, "run.killed", message.to_owned())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct JudgedCall {
    pub name: String,
    /// The refusal's code and rule, if the call was withheld.
    pub code: Option<&'static str>,
    pub rule: Option<String>,
}

impl JudgedCall {
    pub fn is_withheld(&self) -> bool {
        self.rule.is_some()
    }
}

/// The state of a conversation just before a reply's next call.
#[derive(Clone, Default)]
pub(super) struct Position {
    pub(super) node: Id,
    runner: Id,
    previous: Option<Arc<Step>>,
    folder: Option<Arc<str>>,
    pub(super) rule_context: Arc<RuleContext>,
    /// The reply's earlier calls that may run. They are noted only if there are custom rules.
    pub(super) allowed: Vec<Arc<CallJson>>,
    /// How many more of this exchange's findings may be broadcast to the graph.
    broadcasts_left: usize,
}

impl Position {
    pub(super) fn after(
        &Conversation { node, runner, .. }: &Conversation,
        thread: &Thread,
        rule_context: RuleContext,
        broadcasts_left: usize,
    ) -> Self {
        Self {
            previous: thread.steps.previous.clone(),
            folder: thread.folder.clone(),
            rule_context: rule_context.into(),
            allowed: Vec::new(),
            node,
            runner,
            broadcasts_left,
        }
    }
}

pub struct CallJudge {
    pub(super) engine: Arc<Engine>,
    pub(super) position: Position,
    /// Whether the provider stores the reply, so it can be fetched again. Its calls then count
    /// once.
    pub(super) is_kept: bool,
    pub(super) calls: Vec<JudgedCall>,
    pub(super) reply_calls: Vec<ReplyCall>,
    pub(super) findings: Vec<Finding>,
    /// The length of all the calls' names and arguments.
    pub(super) bytes: u64,
    /// The decisions that have not been logged yet.
    decisions: Vec<Decision>,
}

/// A call that has been parsed.
pub struct ReadCall<'a> {
    written: &'a ToolCall<'a>,
    /// The call's new arguments, if the command gate has lowered its timeout.
    clamped: Option<String>,
    call: Arc<Call>,
    policy: Arc<ActivePolicy>,
}

/// The verdict on one call. A call that may run has been counted already.
pub struct CallVerdict {
    /// What stops the call, or would have stopped it without an approval.
    blocker: Option<Blocker>,
    findings: Vec<Finding>,
    /// The call's number in the ledger, if it may run.
    number: Option<u64>,
}

struct Blocker {
    code: &'static str,
    finding: RawFinding,
    approval: Option<ApprovalStatus>,
}

impl CallJudge {
    pub(super) fn new(engine: Arc<Engine>, position: Position, is_kept: bool) -> Self {
        let (calls, reply_calls, findings, bytes, decisions) = Default::default();
        Self { engine, position, is_kept, calls, reply_calls, findings, bytes, decisions }
    }

    /// Scans a call's arguments for secrets. Call it once for each call. Secrets are only reported,
    /// because redacting them would put placeholders in people's files.
    pub fn scan(&mut self, written: &ToolCall<'_>) {
        self.bytes += (written.name.len() + written.arguments.len()) as u64;
        let arguments = written.arguments.as_bytes();
        let hits = self.engine.scanner.scan(arguments, Escaping::Json);
        let secrets = Secrets::sort(arguments, hits, &[]);
        if !secrets.is_empty() {
            let session = &mut self.engine.session();
            secrets.materials().into_iter().for_each(|material| session.ledger.taint(material));
            self.findings.extend(secrets.findings(session, Handling::Reported, &HashSet::new()));
        }
    }

    /// The folder whose git branches [`Self::read`] needs, if it needs any.
    pub fn branches_folder(&self, written: &ToolCall<'_>) -> Option<&str> {
        self.engine.branches_folder(written, self.position.folder.as_deref())
    }

    pub fn read<'a>(&self, written: &'a ToolCall<'a>, branches: Option<&Branches>) -> ReadCall<'a> {
        let Position { rule_context, folder, .. } = &self.position;
        let policy = self.engine.policy_for(&rule_context.node.claims);
        let read = |arguments: &str| {
            let written = ToolCall { arguments, ..*written };
            self.engine.read_call(&written, folder.as_deref(), branches, &policy)
        };
        let call = read(written.arguments);
        let clamped = policy.source.gate.clamp(written, &call.reading, &rule_context.harness);
        let call = clamped.as_deref().map_or(call, read);
        ReadCall { written, clamped, call, policy }
    }

    /// Returns the earlier ruling, if the call belongs to a stored reply and has been judged
    /// before.
    pub fn repeat(&mut self, read: &ReadCall<'_>) -> Option<Ruling> {
        let key = self.stored_key(read)?;
        let withheld = self.engine.session().rulings.get(key)?;
        Some(self.note_ruling(read, withheld))
    }

    /// Counts the call unless something stops it. The check and the count happen under one lock, so
    /// two agents cannot each take the last call under a ceiling.
    ///
    /// If it returns a [`Question`], nothing has been counted. Add the answer to `answers` and call
    /// it again.
    pub fn decide(
        &mut self,
        read: &ReadCall<'_>,
        answers: &Answers,
    ) -> Result<CallVerdict, Question> {
        let Self { engine, position, .. } = self;
        let (ReadCall { written, call, policy, .. }, arguments) = (read, read.arguments());
        let has_redacted = engine.has_redacted.load(Ordering::Relaxed);
        let write_back =
            has_redacted.then(|| write_back::check(&call.reading, arguments)).flatten();

        let session = engine.session();
        let previous = position.previous.as_deref();
        let attempt = Attempt::new(call, arguments, &session.ledger, previous, answers.now);
        let rules = custom::Rules { engine, policy, answers };
        let of_rules =
            rules.on_call(&position.rule_context, &position.allowed, written.id, &attempt);
        let of_rules = of_rules.map_err(Question::Rule)?;
        let item = call.content.child(written.id.as_bytes());
        let mut pending = [engine.attach(item, policy.check_call(&attempt)), of_rules].concat();
        let folder = position.folder.as_deref();
        let ask = |holds: &[&RawFinding]| {
            ApprovalRequest::of_call(engine, call, arguments, folder, holds)
        };
        // Nobody is asked about a call that is withheld anyway.
        let ask = write_back.is_none().then_some(ask);
        let (mut session, Weighed { stop, approval, approved, mut findings, .. }) =
            weigh((session, position.node), &mut pending, answers, ask)?;
        if let Some(stop) = stop
            && (approval.is_some() || stop.raw.disposition != Disposition::Ask)
        {
            let of_detector = stop.detector().map_or("TOOL_DENIED", |detector| detector.code);
            let usual = if approval.is_some() { HELD } else { of_detector };
            let code = stop.raw.answer.map_or(usual, |(_, code)| code);
            let blocker = Some(Blocker { code, finding: stop.raw, approval });
            return Ok(CallVerdict { blocker, findings, number: None });
        }
        if let Some(finding) = write_back {
            findings.push(write_back::finding(&finding));
            let blocker = Some(Blocker { code: write_back::CODE, finding, approval: None });
            return Ok(CallVerdict { blocker, findings, number: None });
        }
        let number = position.admit(&mut session, read, pending, approved.is_some(), answers.now);
        let blocker = approved.map(|finding| Blocker { code: HELD, finding, approval });
        Ok(CallVerdict { blocker, findings, number: Some(number) })
    }

    /// Records the verdict for the log. Also returns the notices for the graph's other nodes.
    pub fn commit(
        &mut self,
        read: &ReadCall<'_>,
        verdict: CallVerdict,
    ) -> (Ruling, Vec<Broadcast>) {
        let decision = self.decision(read, &verdict);
        let CallVerdict { blocker, findings, .. } = verdict;
        let Position { rule_context, broadcasts_left, .. } = &mut self.position;
        let broadcasts = broadcasts(&self.engine, &rule_context.node, &findings, *broadcasts_left);
        *broadcasts_left -= broadcasts.len();
        let with_call = |finding| Finding { snippet: Some(decision.summary.clone()), ..finding };
        self.findings.extend(findings.into_iter().map(with_call));
        let withheld =
            blocker.and_then(|blocker| blocker.withheld(&decision.tool, self.on_withhold(read)));
        self.decisions.push(decision);
        if let Some(key) = self.stored_key(read) {
            self.engine.session().rulings.insert(key, withheld.clone());
        }
        (self.note_ruling(read, withheld), broadcasts)
    }

    /// Converts a verdict to its form for the log.
    pub fn decision(&self, read: &ReadCall<'_>, verdict: &CallVerdict) -> Decision {
        let (is_clamped, number) = (read.clamped.is_some(), verdict.number);
        let decision = Decision { is_clamped, number, ..Decision::of(&read.call, &self.engine) };
        match &verdict.blocker {
            Some(Blocker { finding, approval, .. }) => decision.with(finding, approval.as_ref()),
            None => decision,
        }
    }

    /// Records a call that was still waiting for a person when its client disconnected.
    pub fn abandon(&mut self, decision: Decision) {
        let (name, rule) = (decision.tool.clone(), decision.rule.clone());
        self.calls.push(JudgedCall { name, code: Some(HELD), rule });
        self.decisions.push(decision);
    }

    /// The decisions that have been made since this was last called.
    pub fn take_decisions(&mut self) -> Vec<Decision> {
        std::mem::take(&mut self.decisions)
    }

    fn stored_key(&self, read: &ReadCall<'_>) -> Option<Id> {
        let id = call_id(read.written.id).filter(|_| self.is_kept)?;
        Some(call_key(Some(id), &read.call, 0))
    }

    fn note_ruling(&mut self, read: &ReadCall<'_>, withheld: Option<Arc<Withheld>>) -> Ruling {
        let (code, rule) = withheld.as_ref().map(|why| (why.code, why.rule.clone())).unzip();
        self.calls.push(JudgedCall { name: self.engine.reportable(&read.call.name), code, rule });
        let notice = withheld.as_ref().map(|why| why.notice.clone());
        let ToolCall { id, kind, is_programmatic, .. } = *read.written;
        let reply_call = ReplyCall {
            id: id.into(),
            kind: kind.into(),
            is_amended: read.clamped.is_some(),
            call: read.call.clone(),
            is_programmatic,
            withheld,
        };
        if self.is_kept {
            self.engine.session().held_calls.insert(Id::quick([id]), reply_call.clone());
        }
        self.reply_calls.push(reply_call);
        match (notice, self.on_withhold(read)) {
            (None, _) => read.clamped.clone().map_or(Ruling::Allow, Ruling::Amend),
            (Some(notice), OnWithhold::End) => Ruling::Withhold(notice),
            (Some(notice), OnWithhold::Continue) => Ruling::StandIn(notice),
        }
    }

    /// If code running at the provider made the call, it needs a result, so the turn cannot just
    /// end.
    fn on_withhold(&self, read: &ReadCall<'_>) -> OnWithhold {
        match self.is_kept && read.written.is_programmatic {
            true => OnWithhold::Continue,
            false => read.policy.source.on_withhold,
        }
    }
}

impl Position {
    /// Counts a call that may run, moves past it, and returns its number. `pending` are its
    /// findings, none of which stop it.
    fn admit(
        &mut self,
        session: &mut Session,
        read: &ReadCall<'_>,
        pending: Vec<PendingFinding>,
        is_approved: bool,
        now: u64,
    ) -> u64 {
        let ReadCall { written, call, policy, .. } = read;
        let number = session.ledger.admit(call, now);
        session.open_calls.add(OpenCall {
            id: call_id(written.id),
            call: call.clone(),
            previous: self.previous.clone(),
            node: Some(self.node),
            runner: self.runner,
            rule_context: Some(self.rule_context.clone()),
            credits: call.reading.acts.iter().filter_map(Credit::of).collect(),
            has_reached_server: false,
            commands_started: 0,
            for_processes: None,
            is_approved,
            number,
            pending,
        });
        if !policy.custom_rules().is_empty() {
            self.allowed.push(CallJson::new(written.id, written.name, read.arguments().to_owned()));
        }
        if !call.reading.waits {
            self.previous = Some(Arc::new(Step::of(call, None)));
        }
        if let Some(folder) = &call.reading.folder_after {
            self.folder = Some(folder.as_str().into());
        }
        number
    }
}

impl ReadCall<'_> {
    pub fn call(&self) -> &Call {
        &self.call
    }

    fn arguments(&self) -> &str {
        self.clamped.as_deref().unwrap_or(self.written.arguments)
    }
}

impl CallVerdict {
    /// The verdict on any call after `intutic kill`.
    pub fn terminated() -> Self {
        let reason = "the run was ended with `intutic kill`";
        let finding = RawFinding::new(Disposition::Deny, "run.killed", reason, "Stop.");
        let blocker = Some(Blocker { code: TERMINATED, finding, approval: None });
        Self { blocker, findings: Vec::new(), number: None }
    }

    /// The id of the call's approval, if that is still pending.
    pub fn pending_approval(&self) -> Option<&str> {
        match self.blocker.as_ref()?.approval.as_ref()? {
            ApprovalStatus::Pending(id, _) => Some(id),
            _ => None,
        }
    }
}

impl Blocker {
    /// Returns the notice that replaces the call, or `None` if a person has approved the call.
    fn withheld(self, tool: &str, on_withhold: OnWithhold) -> Option<Arc<Withheld>> {
        let Self { code, finding: RawFinding { rule, reason, advice, .. }, approval } = self;
        let advice = match approval {
            Some(ApprovalStatus::Granted(_)) => return None,
            Some(approval) => approval.way_out(),
            None => advice.to_owned(),
        };
        let notice = format!(
            "{TAG} {code}: the call to `{tool}` was withheld and did not run (rule {rule}): \
             {reason}. {advice}"
        );
        Some(Arc::new(Withheld { code, rule, notice, ends_turn: on_withhold == OnWithhold::End }))
    }
}
