//! Tells a graph's other nodes what one of them has tripped.
//!
//! A notice is put together from our own words and numbers. Text from one node's traffic would
//! reach the others with our authority.

use std::cmp::Reverse;

use super::roster::Roster;
use super::{Graphs, Node, lock};
use crate::detectors::DETECTORS;
use crate::{Disposition, Engine, Finding, Tuning};

/// For a request and its response together.
pub(crate) const MOST_NOTICES: usize = 2;
const NAME_BYTES: usize = 64;

impl Engine {
    /// Gives how many of `findings` it took, which is at most `most`.
    pub(crate) fn broadcast(&self, node: &Node, findings: &[Finding], most: usize) -> usize {
        let is_news = |found: &&Finding| {
            let has_acted = found.is_advice || found.disposition > Disposition::Steer;
            found.new && !found.shadowed && has_acted && found.handling.is_none()
        };
        let mut news = Vec::from_iter(findings.iter().filter(is_news));
        news.sort_by_key(|found| {
            (Reverse((found.disposition, found.severity())), found.detector_id)
        });
        news.dedup_by_key(|found| found.detector_id);
        news.truncate(most);
        for found in &news {
            let text = self.reportable(&notice(node, found, &self.policy().source.tuning));
            self.graphs.post(node, found.detector_id, &text, self.now());
        }
        news.len()
    }
}

impl Graphs {
    fn post(&self, node: &Node, detector: &str, text: &str, now: u64) {
        let post = |roster: &mut Roster, now| roster.post(&node.name, detector, text, now);
        if self.change_shared("nodes", post).is_none() {
            post(&mut lock(&self.graph(&node.graph)).roster, now);
        }
    }
}

fn notice(node: &Node, found: &Finding, tuning: &Tuning) -> String {
    let Finding { detector_id, kind, rule, .. } = found;
    let role =
        node.role.as_ref().map(|role| format!(" ({})", plain_name(role))).unwrap_or_default();
    let verdict = if found.disposition > Disposition::Steer { "stopped" } else { "advised" };
    let detector = DETECTORS.iter().find(|detector| detector.id == *detector_id);
    let what = match detector {
        Some(detector) if detector.quotes_nothing => found.reason.clone(),
        _ => {
            let own = format!("detectors.{detector_id}.");
            let lines = tuning.lines();
            let tuned = lines.iter().filter_map(|line| line.strip_prefix(&own));
            let summary = detector.map_or("", |detector| detector.summary).to_owned();
            tuned.fold(summary, |text, setting| format!("{text}, here with {setting}"))
        }
    };
    format!(
        "[{kind}] Node {}{role} was {verdict} by the rule {}: {what}.",
        plain_name(&node.name),
        plain_name(rule)
    )
}

/// As one word, since a client chose it.
pub(crate) fn plain_name(text: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_./:@>~".contains(c);
    text.chars().take(NAME_BYTES).map(|c| if is_plain(c) { c } else { '_' }).collect()
}
