//! Copies a run's decisions to its workspace's audit trail as they are logged.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use intutic_actions::command_line;
use intutic_evidence::event::{
    Approval, ApprovalState, Call, Effect, Event, Exchange, Fate, Input, InputKind, ProcessAction,
    Refusal,
};
use intutic_host::{Background, Follower};
use jiff::Timestamp;

use super::findings::{Found, Note};
use crate::home::trail::{Entry, Series, Trail, user_name};

const AGENT: &str = "agent";

pub(crate) struct TrailWriter {
    session: String,
    /// The method, host and path of each request that is in progress.
    requests: Mutex<HashMap<u64, String>>,
    stopped: Mutex<Stopped>,
    queue: Arc<Queue>,
    background: Background,
}

/// The actions that were stopped.
#[derive(Default)]
pub(super) struct Stopped {
    /// The rule, for each connection that is still open.
    flows: HashMap<u64, String>,
    /// The latest fate and rule, for each program that is still running.
    programs: HashMap<u64, (Fate, String)>,
}

/// The entries that have yet to be appended to the trail, in order.
struct Queue {
    trail: Trail,
    entries: Mutex<Vec<Entry>>,
    complaint: OnceLock<String>,
}

impl Queue {
    fn write_all(&self) {
        let mut entries = self.entries.lock().unwrap_or_else(PoisonError::into_inner);
        entries.drain(..).for_each(|entry| self.write(&entry));
    }

    fn write(&self, record: &impl Series) {
        if let Err(error) = self.trail.append(record) {
            self.complaint.get_or_init(|| format!("{error:#}; events.jsonl is still complete"));
        }
    }
}

impl TrailWriter {
    pub(crate) fn new(trail: Trail, session: &str, background: Background) -> Self {
        let queue =
            Arc::new(Queue { trail, entries: Mutex::default(), complaint: OnceLock::new() });
        let (requests, stopped) = Default::default();
        Self { session: session.to_owned(), requests, stopped, queue, background }
    }

    /// The first failure to write the trail, if any. It does not stop the run, since the log has
    /// the same facts.
    pub(crate) fn complaint(&self) -> Option<String> {
        self.queue.complaint.get().cloned()
    }

    fn of_request(&self, event: &Event) -> Option<Entry> {
        let mut requests = self.requests.lock().unwrap_or_else(PoisonError::into_inner);
        if let Event::Request { request, method, host, path, .. } = event {
            requests.insert(*request, format!("{method} {host}{path}"));
        }
        let exchange = event.exchange()?;
        let summary = requests.remove(&exchange.request).unwrap_or_default();
        Some(refused(summary, exchange.refusal.as_ref()?))
    }
}

impl Stopped {
    /// Whether `event` only repeats a verdict on an action: as the refusal that carries it out, or
    /// for a program that has connected again.
    pub(super) fn is_repeat(&mut self, event: &Event) -> bool {
        let (flow, refusal) = match event {
            Event::Action(own) if matches!(own.fate, Fate::Held | Fate::Denied) => {
                let verdict = (own.fate, own.rule.clone().unwrap_or_default());
                self.flows.insert(own.flow, verdict.1.clone());
                return self.programs.insert(own.exec, verdict.clone()) == Some(verdict);
            }
            Event::Exit(own) => {
                self.programs.remove(&own.exec);
                return false;
            }
            Event::Flow(own) => {
                self.flows.remove(&own.flow);
                return false;
            }
            Event::Denied { flow, refusal, .. } => (flow, refusal),
            _ => match event.exchange() {
                Some(Exchange { flow, refusal: Some(refusal), .. }) => (flow, refusal),
                _ => return false,
            },
        };
        self.flows.get(flow) == Some(&refusal.rule)
    }
}

impl Follower for TrailWriter {
    fn follow(&self, time: Timestamp, event: &Event) {
        let is_repeat =
            self.stopped.lock().unwrap_or_else(PoisonError::into_inner).is_repeat(event);
        if let Some(entry) = self.of_request(event).or_else(|| entry(event)).filter(|_| !is_repeat)
        {
            let (queue, session) = (self.queue.clone(), Some(self.session.clone()));
            queue
                .entries
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .push(Entry { session, ..entry });
            match event {
                // Nearly every turn has such a call, and its reply should not wait for the trail.
                Event::Call(call) if call.fate == Fate::Allowed => {
                    self.background.add(move || queue.write_all())
                }
                Event::Action(action) if action.fate == Fate::Allowed => {
                    self.background.add(move || queue.write_all())
                }
                _ => queue.write_all(),
            }
        }
        for found in Found::all(&self.session, time, event) {
            self.queue.write(&Note::Finding(found.into()));
        }
    }
}

fn entry(event: &Event) -> Option<Entry> {
    Some(match event {
        Event::Start(start) => {
            let mode = start.autonomy.iter().map(|mode| format!("autonomy {mode}"));
            let settings = mode.chain(digests(&start.inputs)).chain(start.widened_by.clone());
            let settings = Some(Vec::from_iter(settings).join(", ")).filter(|own| !own.is_empty());
            let reason = settings.unwrap_or("the default policy".to_owned());
            new(
                "session_started",
                &start.origin.user.clone().unwrap_or_else(|| user_name(start.uid)),
                &command_line(&start.command),
                "policy",
                &reason,
            )
        }
        Event::Reload { inputs, .. } => {
            let reason = Vec::from_iter(digests(inputs)).join(", ");
            new("policy_update", "file", "changed files came into force", "reload", &reason)
        }
        Event::Allowed { rule, uid, once } => {
            let summary = format!("allow {rule}{}", if *once { " once" } else { "" });
            new("policy_update", &user_name(*uid), &summary, "egress.allow", "a person allowed it")
        }
        Event::Killed { id, uid } => {
            new("session_killed", &user_name(*uid), id, "run.killed", "`intutic kill`")
        }
        Event::Denied { host, port, refusal, .. } => refused(format!("{host}:{port}"), refusal),
        Event::Call(call) => decided(call)?,
        Event::Action(action) => {
            let ProcessAction { summary, host, port, fate, rule, reason, .. } = &**action;
            let summary = format!("{summary}, at {host}:{port}");
            let entry = verdict("action", *fate, &summary, rule.as_deref(), reason.as_deref());
            Entry { approval_id: action.approval_id.clone(), ..entry }
        }
        Event::Approval(approval) => {
            let Approval { approval_id, state, actor, summary, rule, reason, .. } = &**approval;
            let name = match state {
                // Whoever answered has written that to the trail.
                ApprovalState::Pending if actor.is_some() => return None,
                ApprovalState::Pending => "approval_requested",
                ApprovalState::Approved => "approval_used",
                ApprovalState::Denied => return None,
            };
            let entry = new(name, actor.as_deref().unwrap_or(AGENT), summary, rule, reason);
            Entry { approval_id: Some(approval_id.clone()), ..entry }
        }
        _ => return None,
    })
}

/// The entry for a decision on a tool call. An allowed call that neither runs a command nor writes
/// a file gets none, and is only in the log.
fn decided(call: &Call) -> Option<Entry> {
    let subject = match (call.effect, call.fate) {
        (Effect::Run, _) => "run",
        (Effect::Apply, _) => "apply",
        (Effect::Other, Fate::Allowed) => return None,
        (Effect::Other, _) => "call",
    };
    let (rule, reason) = (call.rule.as_deref(), call.reason.as_deref());
    let entry = verdict(subject, call.fate, &call.summary, rule, reason);
    Some(Entry { approval_id: call.approval_id.clone(), canary: call.canary.clone(), ..entry })
}

fn verdict(
    subject: &str,
    fate: Fate,
    summary: &str,
    rule: Option<&str>,
    reason: Option<&str>,
) -> Entry {
    let outcome = match fate {
        Fate::Allowed | Fate::Approved => "executed",
        Fate::Held => "escalated",
        Fate::Denied => "denied",
    };
    let (rule, reason) = (rule.unwrap_or("default"), reason.unwrap_or("no rule stands against it"));
    new(&format!("{subject}_{outcome}"), AGENT, summary, rule, reason)
}

fn refused(summary: String, refusal: &Refusal) -> Entry {
    let name = if refusal.code == "policy_held" { "request_escalated" } else { "request_denied" };
    let entry = new(name, AGENT, &summary, &refusal.rule, &refusal.message);
    Entry { approval_id: refusal.approval_id.clone(), ..entry }
}

fn digests(inputs: &[Input]) -> impl Iterator<Item = String> {
    let own = inputs.iter().filter(|own| !matches!(own.kind, InputKind::Binary | InputKind::Ebpf));
    own.map(|input| format!("{} ({:.12})", input.name, input.sha256))
}

fn new(event: &str, actor: &str, summary: &str, rule: &str, reason: &str) -> Entry {
    let (event, actor, summary) = (event.to_owned(), actor.to_owned(), summary.to_owned());
    Entry {
        event,
        actor,
        summary,
        rule: Some(rule.into()),
        reason: Some(reason.into()),
        ..Entry::default()
    }
}
