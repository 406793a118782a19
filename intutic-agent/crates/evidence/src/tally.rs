//! Adds up a log's events into its predicate.

use std::collections::BTreeMap;

use jiff::Timestamp;

use crate::event::{
    Changes, CostBasis, End, Event, Exchange, Fate, Finding, Handling, Input, Llm, ProcessAction,
    Start, Verdict,
};
use crate::grade::Grade;
use crate::predicate::{Destination, Predicate, StoppedAction, TestCommands, Traffic};
use crate::reconcile::Reconciler;

/// The most names in a list of models, APIs or programs, which the agent could grow without bound.
/// The log has them all.
const LISTED: usize = 32;
/// Costs are added up as whole billionths of a dollar.
const PER_DOLLAR: f64 = 1e9;
const LISTED_APPROVALS: usize = 256;
/// The most fingerprints that are listed for each pattern.
const FINGERPRINTS: usize = 4;
const TASK_CHARS: usize = 120;

#[derive(Default)]
pub(crate) struct Tally {
    records: u64,
    start: Option<(Timestamp, Box<Start>)>,
    /// Set only while the latest record is the end.
    end: Option<(Timestamp, End)>,
    reconciler: Reconciler,
    destinations: BTreeMap<(String, u16), Destination>,
    traffic: Traffic,
    changes: Option<Changes>,
    tests: TestCommands,
    cost: u64,
}

impl Tally {
    pub(crate) fn records(&self) -> u64 {
        self.records
    }

    pub(crate) fn is_sound(&self) -> bool {
        self.reconciler.has_no_difference()
    }

    pub(crate) fn add(&mut self, time: Timestamp, event: &Event) {
        self.end = None;
        match event {
            Event::Start(start) if self.records == 0 => self.start = Some((time, start.clone())),
            Event::Start(_) => self.reconciler.note_difference("the log starts twice".to_owned()),
            Event::Reload { inputs, guards_off } => {
                if let Some((_, run)) = &mut self.start {
                    let lacks = |some: &[Input], others: &[Input]| {
                        others.iter().any(|own| own.kind.is_managed() && !some.contains(own))
                    };
                    self.traffic.managed_changed |=
                        lacks(inputs, &run.inputs) || lacks(&run.inputs, inputs);
                    join(&mut run.inputs, inputs);
                    join(&mut run.guards_off, guards_off);
                }
            }
            Event::Connect(connect) => self.reconciler.connect(connect),
            Event::Close(close) => self.reconciler.close(close),
            Event::Flow(flow) => {
                self.reconciler.flow(flow);
                if flow.handling != Handling::Dns {
                    let destination = self.destination(&flow.host, flow.destination.port());
                    destination.totals.add_flow(flow.read, flow.written);
                }
            }
            Event::Denied { host, port, refusal, .. } => {
                count(&mut self.destination(host, *port).refusals, &refusal.rule);
            }
            Event::Relay(relay) => {
                self.destination(&relay.host, relay.port).forwarded += 1;
                self.traffic.unread_flows.push(relay.clone());
            }
            Event::Http(http) => {
                self.traffic.ungated_model_exchanges += u64::from(http.ungated_model);
                let api =
                    http.ungated_api.as_ref().map(|api| format!("{api} at {}", http.exchange.host));
                let apis = &mut self.traffic.ungated_apis;
                if let Some(api) = api.filter(|api| apis.len() < LISTED || apis.contains_key(api)) {
                    count(apis, &api);
                }
                self.add_exchange(&http.exchange);
            }
            Event::Llm(llm) => {
                self.traffic.model_exchanges += 1;
                for call in llm.tool_calls.iter().filter(|call| call.withheld_by.is_some()) {
                    count(&mut self.traffic.withheld_calls, &call.name);
                }
                self.add_cost(llm);
                self.add_exchange(&llm.exchange);
            }
            Event::Mcp(mcp) => self.add_exchange(&mcp.exchange),
            Event::Hole { reason } => self.reconciler.note_difference(reason.clone()),
            Event::StateLost { .. } => self.traffic.state_outages += 1,
            Event::Killed { .. } => self.traffic.killed = true,
            Event::Allowed { rule, .. } if self.traffic.allowed_later.contains(rule) => {}
            Event::Allowed { rule, .. } => self.traffic.allowed_later.push(rule.clone()),
            Event::LimitPassed { limit } => self.traffic.limit_passed = Some(limit.clone()),
            Event::Changes(changes) => {
                self.tests.note_changes(&changes.since_tests);
                let mut brief = Changes { since_tests: Vec::new(), ..Changes::clone(changes) };
                brief.by_run.iter_mut().for_each(|own| own.files = Vec::new());
                self.changes = Some(brief);
            }
            Event::Test(run) => _ = self.tests.add(run),
            Event::Published { port, .. } => {
                count(&mut self.traffic.published_connections, &port.to_string());
            }
            Event::CertificateRefused(distrust) => {
                if self.traffic.refused_certificates.len() < LISTED {
                    self.traffic.refused_certificates.insert(distrust.clone());
                }
            }
            Event::SshAgent { request, allowed, .. } => {
                self.traffic.ssh_signatures += u64::from(*allowed && request == "sign");
            }
            Event::Autonomy { mode, widens: true, .. } => {
                if let Some((_, run)) = &mut self.start {
                    let mode = mode.as_deref().unwrap_or("off");
                    join(&mut run.widened_by, &[format!("autonomy {mode}")]);
                }
            }
            Event::Approval(approval) => {
                let approvals = &mut self.traffic.approvals;
                approvals.retain(|earlier| earlier.approval_id != approval.approval_id);
                if approvals.len() < LISTED_APPROVALS {
                    approvals.push(*approval.clone());
                }
            }
            Event::Prompt { text, .. } => _ = self.traffic.task.get_or_insert_with(|| task(text)),
            Event::Action(action) => self.add_action(action),
            Event::End(end) => self.end = Some((time, end.clone())),
            Event::RefusedDatagram { .. }
            | Event::Autonomy { .. }
            | Event::Call(_)
            | Event::Exec(_)
            | Event::Exit(_)
            | Event::RefusedSocket { .. }
            | Event::ReloadFailed { .. }
            | Event::StateRestored { .. }
            | Event::Diagnostic { .. }
            | Event::Lookup { .. }
            | Event::Request { .. } => {}
        }
        self.records += 1;
    }

    pub(crate) fn traffic(&self) -> Traffic {
        Traffic {
            destinations: self.destinations.values().cloned().collect(),
            cost_usd: self.cost as f64 / PER_DOLLAR,
            ..self.traffic.clone()
        }
    }

    /// Returns `None` unless the log begins with a start record and finishes with an end record.
    pub(crate) fn finish(self) -> Option<Predicate> {
        let traffic = self.traffic();
        let ((started, run), (ended, end)) = self.start.zip(self.end)?;
        let (ledgers, mut reasons) = self.reconciler.finish(end.counters);
        let published: u64 = self.traffic.published_connections.values().sum();
        let unread = self.traffic.unread_flows.len() as u64 + published;
        // In format version 1, ungated exchanges are counted but do not lower the grade.
        let ungated = if run.format_version > 1 { traffic.ungated_model_exchanges } else { 0 };
        let grade = match (reasons.is_empty(), unread.max(ungated)) {
            (false, _) => Grade::Degraded,
            (true, 0) => Grade::Inspected,
            (true, _) => Grade::ProxyOnly,
        };
        match unread {
            0 => {}
            1 => reasons.push("1 flow was relayed unread".to_owned()),
            _ => reasons.push(format!("{unread} flows were relayed unread")),
        }
        match ungated {
            0 => {}
            1 => reasons.push("1 model exchange was not gated".to_owned()),
            _ => reasons.push(format!("{ungated} model exchanges were not gated")),
        }
        Some(Predicate {
            grade,
            reasons,
            run: *run,
            started,
            ended,
            exit_status: end.exit_status,
            records: self.records,
            ledgers,
            changes: self.changes,
            tests: self.tests,
            traffic,
        })
    }

    fn add_cost(&mut self, llm: &Llm) {
        let cost = (llm.cost_usd.unwrap_or_default() * PER_DOLLAR).round();
        self.cost = self.cost.saturating_add(cost as u64);
        let Traffic { estimated_costs, unpriced_models, .. } = &mut self.traffic;
        match llm.cost_basis {
            Some(CostBasis::Estimated) => *estimated_costs += 1,
            Some(CostBasis::Unpriced) if unpriced_models.len() < LISTED => {
                unpriced_models.insert(llm.model.clone().unwrap_or_default());
            }
            _ => {}
        }
    }

    fn add_exchange(&mut self, exchange: &Exchange) {
        self.traffic.opaque_bytes = self.traffic.opaque_bytes.saturating_add(exchange.opaque_bytes);
        for finding in exchange.findings.iter().filter(|finding| finding.redacted) {
            let pattern = finding.pattern.as_ref().unwrap_or(&finding.detector_id);
            let total = self.traffic.redactions.entry(pattern.clone()).or_default();
            *total = total.saturating_add(finding.count);
        }
        for finding in
            exchange.findings.iter().filter(|own| own.redacted || own.disposition == "kill")
        {
            for (pattern, fingerprint) in finding.pattern.iter().cycle().zip(&finding.fingerprints)
            {
                let listed = self.traffic.fingerprints.entry(pattern.clone()).or_default();
                listed.extend((listed.len() < FINGERPRINTS).then(|| fingerprint.clone()));
            }
        }
        self.add_findings(&exchange.findings);
        let destination = self.destination(&exchange.host, exchange.port);
        destination.forwarded += u64::from(exchange.sent || exchange.verdict < Verdict::Reasked);
        count(&mut destination.verdicts, &exchange.verdict);
        if let Some(refusal) = &exchange.refusal {
            count(&mut destination.refusals, &refusal.rule);
        }
    }

    fn add_action(&mut self, action: &ProcessAction) {
        self.add_findings(&action.findings);
        let stopped = StoppedAction {
            command: action.summary.clone(),
            host: action.host.clone(),
            port: action.port,
            rule: action.rule.clone().unwrap_or_default(),
            reason: action.reason.clone().unwrap_or_default(),
        };
        let listed = &mut self.traffic.stopped_actions;
        if matches!(action.fate, Fate::Held | Fate::Denied) && listed.len() < LISTED {
            join(listed, &[stopped]);
        }
    }

    fn add_findings(&mut self, findings: &[Finding]) {
        for finding in findings {
            if finding.detector_id == "dlp" {
                self.traffic.dlp_findings += 1;
            } else if finding.shadowed {
                count(&mut self.traffic.shadowed_findings, &finding.rule);
            } else {
                count(&mut self.traffic.findings, &finding.detector_id);
                count(&mut self.traffic.finding_kinds, &finding.kind);
            }
        }
    }

    fn destination(&mut self, host: &str, port: u16) -> &mut Destination {
        let new = || Destination { host: host.to_owned(), port, ..Destination::default() };
        self.destinations.entry((host.to_owned(), port)).or_insert_with(new)
    }
}

/// The start of a prompt, on one line.
fn task(prompt: &str) -> String {
    let line = Vec::from_iter(prompt.split_whitespace()).join(" ");
    match line.char_indices().nth(TASK_CHARS) {
        Some((end, _)) => format!("{}…", line[..end].trim_end()),
        None => line,
    }
}

fn join<T: PartialEq + Clone>(all: &mut Vec<T>, more: &[T]) {
    for item in more {
        if !all.contains(item) {
            all.push(item.clone());
        }
    }
}

fn count<K: Ord + Clone>(counts: &mut BTreeMap<K, u64>, key: &K) {
    *counts.entry(key.clone()).or_default() += 1;
}
