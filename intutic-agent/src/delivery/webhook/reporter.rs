//! Chooses the records of a log that are worth a message. A run tells of each thing once, and at a
//! limited rate, so that a looping agent cannot flood a channel.

use std::collections::{HashMap, HashSet};
use std::mem::{Discriminant, discriminant};

use intutic_evidence::event::{
    Approval, ApprovalState, Call, Event, Exchange, Fate, Finding, ProcessAction, Refusal, Verdict,
};
use intutic_evidence::predicate::MODEL_WEBSOCKET;
use intutic_evidence::{Grade, Predicate};
use intutic_policy::Disposition;
use jiff::Timestamp;

use super::message::{LeakOutcome, Report};
use crate::audit::background_traffic::BackgroundTraffic;

/// Each kind of message has its own allowance, so that refusals cannot crowd out a hold or a leak.
/// It starts at this many, and one is given back after each interval.
const BURST: i64 = 10;
const HOLD_INTERVAL_SECONDS: i64 = 60;
const INTERVAL_SECONDS: i64 = 600;

#[derive(Default)]
pub(in crate::delivery) struct Reporter {
    /// What has been told. It grows only by a message, so the allowance bounds it.
    told: HashSet<Topic>,
    /// For each kind, the second at which its allowance will be whole again.
    whole_at: HashMap<Discriminant<Report>, i64>,
    background: BackgroundTraffic,
    /// The connections in progress whose program was stopped, which has been told already.
    stopped: HashSet<u64>,
    omitted: u64,
    count: u64,
}

/// Two events with one topic are the same news.
#[derive(PartialEq, Eq, Hash)]
enum Topic {
    Approval(String),
    /// A rule, and the command or the host that it stopped.
    Stop(String, String),
    /// A rule, a host and a secret's fingerprint. A redacted secret is in every later turn too.
    Leak(String, String, Vec<String>),
    Degraded(String),
}

impl Reporter {
    pub(in crate::delivery) fn next_number(&mut self) -> String {
        self.count += 1;
        format!("{:06}", self.count)
    }

    pub(in crate::delivery) fn of_event(&mut self, time: Timestamp, event: &Event) -> Vec<Report> {
        let news = self.news(event).into_iter();
        news.filter_map(|(topic, report)| self.admit(time, topic, report)).collect()
    }

    /// These are sent whatever the allowance.
    pub(in crate::delivery) fn at_end(&mut self, predicate: &Predicate) -> Vec<Report> {
        let is_news = |reason: &&String| !self.told.contains(&Topic::Degraded((*reason).clone()));
        let is_degraded =
            predicate.grade == Grade::Degraded && predicate.reasons.iter().any(|own| is_news(&own));
        let degraded = is_degraded.then(|| Report::Degraded { reasons: predicate.reasons.clone() });
        let omitted = (self.omitted > 0).then_some(Report::Omitted { count: self.omitted });
        degraded.into_iter().chain(omitted).collect()
    }

    fn admit(&mut self, time: Timestamp, topic: Topic, report: Report) -> Option<Report> {
        if self.told.contains(&topic) {
            return None;
        }
        let is_hold = matches!(report, Report::Hold { .. });
        let interval = if is_hold { HOLD_INTERVAL_SECONDS } else { INTERVAL_SECONDS };
        let (now, whole_at) =
            (time.as_second(), self.whole_at.entry(discriminant(&report)).or_default());
        let later = now.max(*whole_at) + interval;
        if later > now + BURST * interval {
            self.omitted += 1;
            return None;
        }
        *whole_at = later;
        self.told.insert(topic);
        Some(report)
    }

    fn news(&mut self, event: &Event) -> Vec<(Topic, Report)> {
        let is_background = self.background.includes(event);
        let one = match event {
            Event::Approval(approval) => hold(approval),
            Event::Call(call) => {
                let Call { summary, fate, rule, reason, approval_id, .. } = &**call;
                stop(*fate, summary, [rule, reason, approval_id], None)
            }
            Event::Action(action) => {
                let ProcessAction { flow, host, summary, fate, rule, reason, approval_id, .. } =
                    &**action;
                self.stopped.extend(matches!(fate, Fate::Held | Fate::Denied).then_some(flow));
                stop(*fate, summary, [rule, reason, approval_id], Some(host))
            }
            Event::Denied { flow, host, refusal, .. } => {
                refusal_at(host, refusal).filter(|_| !is_background && !self.stopped.contains(flow))
            }
            Event::Hole { reason } => Some((
                Topic::Degraded(reason.clone()),
                Report::Degraded { reasons: vec![reason.clone()] },
            )),
            Event::Flow(flow) => {
                self.stopped.remove(&flow.flow);
                None
            }
            _ => {
                return event
                    .exchange()
                    .map_or(Vec::new(), |own| self.of_exchange(own, is_background));
            }
        };
        Vec::from_iter(one)
    }

    fn of_exchange(&self, exchange: &Exchange, is_background: bool) -> Vec<(Topic, Report)> {
        let Exchange { flow, host, findings, refusal, .. } = exchange;
        let is_noise = is_background || self.stopped.contains(flow);
        let leaks = findings.iter().filter(|own| own.detector_id == "dlp" && own.pattern.is_some());
        // A refusal for a leak is told as that leak.
        let refusal = refusal
            .as_ref()
            .filter(|own| !is_noise && !leaks.clone().any(|leak| leak.rule == own.rule));
        let refusal = refusal.and_then(|refusal| refusal_at(host, refusal));
        leaks.map(|finding| leak(exchange, finding)).chain(refusal).collect()
    }
}

fn hold(approval: &Approval) -> Option<(Topic, Report)> {
    let Approval { approval_id, state, actor, summary, rule, reason, .. } = approval.clone();
    (state == ApprovalState::Pending && actor.is_none()).then(|| {
        let topic = Topic::Approval(approval_id.clone());
        (topic, Report::Hold { action: summary, rule, reason, approval_id })
    })
}

fn stop(
    fate: Fate,
    action: &str,
    [rule, reason, approval_id]: [&Option<String>; 3],
    host: Option<&String>,
) -> Option<(Topic, Report)> {
    // A hold that has an approval is told when that is asked for.
    if fate != Fate::Denied && (fate != Fate::Held || approval_id.is_some()) {
        return None;
    }
    let [rule, reason] = [rule, reason].map(|own| own.clone().unwrap_or_default());
    let topic = Topic::Stop(rule.clone(), action.to_owned());
    Some((topic, Report::Refusal { action: action.to_owned(), rule, reason, host: host.cloned() }))
}

fn refusal_at(host: &str, refusal: &Refusal) -> Option<(Topic, Report)> {
    let Refusal { code, rule, message, approval_id } = refusal.clone();
    let is_held = code == "policy_held" && approval_id.is_some();
    (!is_held && rule != MODEL_WEBSOCKET).then(|| {
        let (topic, action) =
            (Topic::Stop(rule.clone(), host.into()), format!("traffic to {host}"));
        let reason = cause(&message, &rule).to_owned();
        (topic, Report::Refusal { action, rule, reason, host: Some(host.into()) })
    })
}

/// A refusal's message is written for the agent: it names the rule, gives the cause, and then says
/// what to do. A person is told only the cause.
fn cause<'a>(message: &'a str, rule: &str) -> &'a str {
    let openings = [format!("{rule}): "), format!("rule {rule}: "), "this request: ".to_owned()];
    let rest = openings.iter().find_map(|opening| Some(message.split_once(opening)?.1));
    let rest = rest.unwrap_or(message);
    let mut is_quoted = false;
    let end = rest.char_indices().find(|&(at, character)| {
        is_quoted ^= character == '`';
        !is_quoted && matches!(character, ';' | '.') && rest[at + 1..].starts_with(' ')
    });
    end.map_or(rest, |(at, _)| &rest[..at])
}

fn leak(Exchange { host, verdict, sent, .. }: &Exchange, finding: &Finding) -> (Topic, Report) {
    let is_the_cause = finding.disposition == Disposition::Deny.as_str();
    let outcome = match finding.redacted {
        _ if *verdict >= Verdict::Reasked && (is_the_cause || !sent) => LeakOutcome::Refused,
        true => LeakOutcome::Redacted,
        false => LeakOutcome::Recorded,
    };
    let (rule, host) = (finding.rule.clone(), host.clone());
    let topic = Topic::Leak(rule.clone(), host.clone(), finding.fingerprints.clone());
    (topic, Report::Leak { rule, host, outcome })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_person_is_told_a_refusals_cause_without_the_advice_to_the_agent() {
        let why = "the policy refuses `git add . ; ship` at example.com";
        for message in [
            format!("intutic refused this (a.b): {why}; go on without it"),
            format!("intutic refused this request [loop], rule a.b: {why}. Attempts left: 2."),
            format!("This request was not sent (rule a.b): {why}. Ask the person; do not retry."),
            format!("intutic refused this request: {why}. Start a new run to go on."),
            why.to_owned(),
        ] {
            assert_eq!(cause(&message, "a.b"), why);
        }
    }

    #[test]
    fn the_webhooks_allowance_comes_back_with_time_and_is_not_shared_between_kinds() {
        let mut reporter = Reporter::default();
        let mut told = |second, event: Event| {
            reporter.of_event(Timestamp::from_second(second).unwrap(), &event).len()
        };
        let hole = |number: i64| Event::Hole { reason: number.to_string() };
        assert_eq!((0..100).map(|_| told(0, hole(0))).sum::<usize>(), 1);
        assert_eq!((1..100).map(|number| told(0, hole(number))).sum::<usize>(), 9);
        let [approval_id, summary, rule, reason] = Default::default();
        let state = ApprovalState::Pending;
        let approval = Approval {
            approval_id,
            state,
            actor: None,
            summary,
            rule,
            reason,
            countersignature: None,
        };
        assert_eq!(told(0, Event::Approval(approval.into())), 1);
        assert_eq!([599, 600, 601].map(|second| told(second, hole(second))), [0, 1, 0]);
    }
}
