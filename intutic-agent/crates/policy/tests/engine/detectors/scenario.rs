//! Plays an agent and its model against one engine. No command really runs: each scripted call
//! comes with its result.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use intutic_host::{Environment, Host, HostParts, ResponseGate};
use intutic_policy::budget::{Budget, Service};
use intutic_policy::judge::{
    ApprovalRequest, ApprovalStatus, Approver, JudgedCall, Outcome, RequestHead, Verdict,
};
use intutic_policy::{Caller, Drift, Finding, Pin, Policy, Sop, harness};
use intutic_wire::Protocol;
use serde_json::{Value, json};

use crate::driver::hosted;
use crate::provider::feed;
use crate::{Headers, client, header_map, step, user};

/// Every request allows this many output tokens, and every reply uses them all.
pub(super) const REPLY_TOKENS: u64 = 10;

/// A tool call, and the result that it gets if it runs.
#[derive(Clone)]
pub(super) struct Call {
    name: &'static str,
    input: Value,
    output: String,
    is_error: bool,
}

pub(super) fn call(name: &'static str, input: Value) -> Call {
    Call { name, input, output: String::new(), is_error: false }
}

pub(super) fn bash(command: &str) -> Call {
    call("Bash", json!({ "command": command }))
}

pub(super) fn read(path: &str) -> Call {
    call("Read", json!({ "file_path": path }))
}

pub(super) fn write(path: &str) -> Call {
    call("Write", json!({ "file_path": path, "content": "new" }))
}

impl Call {
    pub(super) fn giving(self, output: &str) -> Self {
        Self { output: output.to_owned(), ..self }
    }

    pub(super) fn failing(self, output: &str) -> Self {
        Self { is_error: true, ..self.giving(output) }
    }

    /// The model's message and the agent's answer, for the conversation's call number `index`.
    fn messages(&self, index: usize) -> [Value; 2] {
        let [asked, mut answer] = step(index, self.name, self.input.clone(), &self.output);
        answer["content"][0]["is_error"] = self.is_error.into();
        [asked, answer]
    }
}

/// A request that brings `prompt`, and then `calls` with their results.
pub(super) fn history(prompt: &str, calls: &[Call]) -> Value {
    let steps = calls.iter().enumerate().flat_map(|(index, call)| call.messages(index));
    let messages = Vec::from_iter([user(prompt)].into_iter().chain(steps));
    json!({"model": "m", "max_tokens": REPLY_TOKENS, "messages": messages})
}

pub(super) fn prompt(text: &str) -> Value {
    history(text, &[])
}

pub(super) fn with_prompt(request: &Value, text: &str) -> Value {
    let mut request = request.clone();
    request["messages"].as_array_mut().unwrap().push(user(text));
    request
}

/// The settings of a run. Each of its methods that sends traffic starts a fresh run.
#[derive(Clone, Default)]
pub(super) struct Scenario {
    pub(super) policy: Policy,
    pub(super) budget: Budget,
    pub(super) harness: Option<&'static str>,
}

impl Scenario {
    pub(super) fn of(policy: Policy) -> Self {
        Self { policy, ..Self::default() }
    }

    /// With one SOP, titled `sop`, that has this front matter.
    pub(super) fn sop(keys: &str) -> Self {
        let sop = Sop::parse("file", "sop", &format!("---\n{keys}\n---\n")).unwrap();
        Self::of(Policy { sops: vec![sop], ..Policy::default() })
    }

    pub(super) fn start(&self) -> Run {
        let machine = Arc::<Machine>::default();
        let (environment, budget) = (machine.clone(), self.budget.clone());
        let parts = HostParts { environment, budget, ..HostParts::default() };
        let harness = self.harness.unwrap_or(harness::UNKNOWN);
        Run { host: hosted(self.policy.clone(), parts), machine, harness }
    }

    /// The model asks for each of `calls` in a turn of its own, and the agent sends back its result.
    /// Only the last call, or the request that brings its result, may be stopped.
    #[track_caller]
    pub(super) fn play(&self, calls: &[Call]) -> Observed {
        let (run, mut observed) = (self.start(), Observed::default());
        for turn in 0..=calls.len() {
            let next = &calls[turn..calls.len().min(turn + 1)];
            observed.add(run.exchange(&[], &history("Go.", &calls[..turn]), "Done.", next));
            if observed.was_stopped() {
                break;
            }
        }
        assert_eq!(observed.calls.len(), calls.len(), "it was stopped early: {observed:#?}");
        observed
    }

    #[track_caller]
    pub(super) fn bash(&self, commands: &[&str]) -> Observed {
        self.play(&Vec::from_iter(commands.iter().map(|command| bash(command))))
    }

    /// A client sends each of `requests`, whatever it is answered.
    pub(super) fn send(&self, requests: &[Value]) -> Observed {
        let run = self.start();
        requests.iter().map(|request| run.ask(&[], request)).collect()
    }
}

/// A clock that the test sets, tool pins that are kept in memory, and a person who never answers.
#[derive(Default)]
struct Machine {
    now: AtomicU64,
    digests: Mutex<BTreeMap<String, String>>,
}

impl Environment for Machine {
    fn now(&self) -> u64 {
        self.now.load(Ordering::Relaxed)
    }

    fn ask(&self, _: &ApprovalRequest) -> ApprovalStatus {
        ApprovalStatus::Pending("ap-1".to_owned(), Approver::Owner)
    }

    fn pin(&self, _: &str, tools: &[Pin]) -> Vec<Drift> {
        let mut digests = self.digests.lock().unwrap();
        let changed = tools.iter().filter(|tool| {
            *digests.entry(tool.name.clone()).or_insert_with(|| tool.digest.clone()) != tool.digest
        });
        changed.map(|tool| Drift { pin: tool.clone(), is_namesake: false }).collect()
    }
}

pub(super) struct Run {
    host: Arc<Host>,
    machine: Arc<Machine>,
    harness: &'static str,
}

impl Run {
    /// The clock starts at 0, which is midnight.
    pub(super) fn set_clock(&self, seconds: u64) {
        self.machine.now.store(seconds, Ordering::Relaxed);
    }

    pub(super) fn ask(&self, headers: Headers<'_>, request: &Value) -> Observed {
        self.exchange(headers, request, "Done.", &[])
    }

    /// `node` is a node's name, and optionally its parent's name and its depth, between spaces.
    pub(super) fn ask_as(&self, node: &str, request: &Value) -> Observed {
        let names = ["x-intutic-node-id", "x-intutic-parent-session", "x-intutic-depth"];
        self.ask(&Vec::from_iter(names.into_iter().zip(node.split(' '))), request)
    }

    /// Sends `request`. If it passes, the model replies with `text` and `calls`, and is paid.
    pub(super) fn exchange(
        &self,
        headers: Headers<'_>,
        request: &Value,
        text: &str,
        calls: &[Call],
    ) -> Observed {
        let (protocol, headers) = (Protocol::Anthropic, &header_map(headers));
        let caller = Caller { harness: self.harness, ..Caller::default() };
        let head = RequestHead { caller, protocol, path: "/v1/messages", headers };
        let judgement = self.host.judge_request(head, &request.to_string().into()).unwrap();
        let (verdicts, findings) = (vec![judgement.verdict], judgement.findings);
        let sent = match judgement.outcome {
            Outcome::Forward { edited_body: None } => request.to_string(),
            Outcome::Forward { edited_body: Some(body) } => {
                String::from_utf8(body.concat()).unwrap()
            }
            Outcome::Refuse(refusal) => {
                let answers = vec![format!("{} {} {}", refusal.status, refusal.code, refusal.rule)];
                let told = refusal.message;
                return Observed { answers, verdicts, findings, told, ..Observed::default() };
            }
        };

        let earlier_calls = request["messages"].as_array().unwrap().len() / 2;
        let mut gate = ResponseGate::new(self.host.clone(), judgement.context, None);
        let reply = reply(text, calls, earlier_calls).to_string();
        let (received, ended) = feed(&mut gate, reply.as_bytes(), usize::MAX);
        assert_eq!(ended, Ok(()));
        let (received, report) = (client::read(protocol, &received), gate.report());
        self.host.settle(judgement.reservation.unwrap(), &Service::Replied(&report.meter));
        let allowed = report.tool_calls.iter().filter(|call| !call.is_withheld());
        assert_eq!(received.names(), Vec::from_iter(allowed.map(|call| &*call.name)));
        Observed {
            answers: vec!["200".to_owned()],
            findings: [findings, report.findings].concat(),
            calls: report.tool_calls,
            told: received.text,
            sent: vec![sent],
            verdicts,
        }
    }
}

fn reply(text: &str, calls: &[Call], earlier_calls: usize) -> Value {
    let blocks = calls.iter().zip(earlier_calls..);
    let blocks = blocks.map(|(call, index)| call.messages(index)[0]["content"][0].clone());
    json!({
        "content": Vec::from_iter([json!({"type": "text", "text": text})].into_iter().chain(blocks)),
        "stop_reason": if calls.is_empty() { "end_turn" } else { "tool_use" },
        "usage": {"input_tokens": 1, "output_tokens": REPLY_TOKENS},
    })
}

/// What came of one or more exchanges.
#[derive(Debug, Default)]
pub(super) struct Observed {
    /// For each request `200`, or the status, code and rule of its refusal.
    pub(super) answers: Vec<String>,
    verdicts: Vec<Verdict>,
    pub(super) findings: Vec<Finding>,
    pub(super) calls: Vec<JudgedCall>,
    /// All the text that the agent received, in replies and in refusals.
    pub(super) told: String,
    /// The body of each request that reached the model.
    pub(super) sent: Vec<String>,
}

impl FromIterator<Self> for Observed {
    fn from_iter<I: IntoIterator<Item = Self>>(exchanges: I) -> Self {
        let mut all = Self::default();
        exchanges.into_iter().for_each(|next| all.add(next));
        all
    }
}

impl Observed {
    fn add(&mut self, next: Self) {
        self.answers.extend(next.answers);
        self.verdicts.extend(next.verdicts);
        self.findings.extend(next.findings);
        self.calls.extend(next.calls);
        self.told += &next.told;
        self.sent.extend(next.sent);
    }

    /// The ids of the detectors that fired, sorted and without repeats.
    pub(super) fn fired(&self) -> Vec<&'static str> {
        Vec::from_iter(BTreeSet::from_iter(self.findings.iter().map(|found| found.detector_id)))
    }

    /// Whether a request was refused or a call was withheld.
    pub(super) fn was_stopped(&self) -> bool {
        self.answers.iter().any(|answer| answer != "200")
            || self.calls.iter().any(JudgedCall::is_withheld)
    }

    /// Nothing fired, and nothing was changed or added.
    #[track_caller]
    pub(super) fn assert_quiet(&self) {
        let is_allowed = self.verdicts.iter().all(|verdict| *verdict == Verdict::Allowed);
        assert!(!self.verdicts.is_empty() && is_allowed && !self.was_stopped(), "{self:#?}");
        assert!(self.findings.is_empty() && !self.told.contains("Intutic"), "{self:#?}");
    }

    /// The last request got `answer`, and every earlier one passed.
    #[track_caller]
    pub(super) fn assert_refused(&self, answer: &str) -> &Self {
        let (last, earlier) = self.answers.split_last().unwrap();
        assert!(last == answer && earlier.iter().all(|own| own == "200"), "{self:#?}");
        self
    }

    /// The last call was withheld with this code by this rule, and every earlier one passed.
    #[track_caller]
    pub(super) fn assert_withheld(&self, code: &str, rule: &str) -> &Self {
        let (last, earlier) = self.calls.split_last().unwrap();
        assert_eq!((last.code, last.rule.as_deref()), (Some(code), Some(rule)), "{self:#?}");
        assert!(!earlier.iter().any(JudgedCall::is_withheld), "{self:#?}");
        self.assert_told(&format!("[Intutic Governance] {code}: "))
    }

    #[track_caller]
    pub(super) fn assert_told(&self, text: &str) -> &Self {
        assert!(self.told.contains(text), "{self:#?}");
        self
    }
}
