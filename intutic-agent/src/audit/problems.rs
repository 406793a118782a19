//! Counts what went wrong in a session, and collects the names that `--finding` looks for.

use std::collections::BTreeSet;

use intutic_evidence::event::{Event, Fate, Finding};
use intutic_evidence::predicate::MODEL_WEBSOCKET;
use intutic_policy::Disposition;

use super::background_traffic::BackgroundTraffic;
use super::trail_writer::Stopped;

#[derive(Default)]
pub(super) struct Problems {
    /// Each thing that was stopped, found or let through unread counts once, however many records
    /// and findings tell of it.
    pub(super) count: u64,
    /// The detectors, categories, rules and DLP patterns.
    pub(super) names: BTreeSet<String>,
    stopped: Stopped,
    background: BackgroundTraffic,
}

impl Problems {
    pub(super) fn add(&mut self, event: &Event) {
        let is_repeat = self.stopped.is_repeat(event);
        let exchange = event.exchange();
        let mut findings = exchange.map_or(&[][..], |own| &own.findings);
        let refusal = exchange.and_then(|own| own.refusal.as_ref());
        // The rule that stopped each thing in this record.
        let mut stops = Vec::from_iter(refusal.map(|own| own.rule.as_str()));
        match event {
            Event::Denied { refusal, .. } => stops.push(&refusal.rule),
            Event::Llm(llm) => {
                stops.extend(llm.tool_calls.iter().filter_map(|call| call.withheld_by.as_deref()));
            }
            Event::Action(action) => {
                findings = &action.findings;
                if matches!(action.fate, Fate::Held | Fate::Denied) {
                    stops.push(action.rule.as_deref().unwrap_or_default());
                }
            }
            Event::Http(http) => self.count += u64::from(http.ungated_model),
            Event::Relay(_) => {
                self.count += 1;
                self.note(["passthrough"]);
            }
            Event::Hole { .. } => self.count += 1,
            _ => {}
        }
        let is_background = self.background.includes(event);
        stops.retain(|rule| {
            *rule != MODEL_WEBSOCKET && !(is_background && rule.starts_with("egress."))
        });
        self.note(stops.iter().copied());
        for Finding { detector_id, kind, rule, pattern, .. } in findings {
            self.note([detector_id, kind, rule].into_iter().chain(pattern).map(String::as_str));
        }
        let explains_a_stop = |own: &Finding| {
            let is_advice = own.disposition == Disposition::Steer.as_str() || own.redacted;
            stops.contains(&own.rule.as_str()) || !stops.is_empty() && !is_advice
        };
        let others = findings.iter().filter(|own| !own.shadowed && !explains_a_stop(own));
        self.count += if is_repeat { 0 } else { (stops.len() + others.count()) as u64 };
    }

    fn note<'a>(&mut self, names: impl IntoIterator<Item = &'a str>) {
        self.names.extend(names.into_iter().filter(|name| !name.is_empty()).map(str::to_owned));
    }
}
