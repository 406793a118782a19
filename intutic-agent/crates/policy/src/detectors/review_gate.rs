use super::{Attempt, Detector, Objection, Setup};
use crate::Disposition;
use crate::sop::Declared;

pub(crate) const DETECTOR: Detector = Detector {
    summary: "a tool or an action that `review_before` names, or one in a closed lane",
    details: "It holds the call for a person, who gives or refuses it with `intutic approve`, \
        `intutic deny` or the console.",
    keys: &["review_before", "closed_lanes", "open_actions", "risk_tier"],
    code: "REVIEW_REQUIRED",
    on_call: Some(check),
    ..Detector::new("review_gate", "SCOPE_VIOLATION")
};

fn check(attempt: &Attempt<'_>, setup: &Setup<'_>) -> Vec<Objection> {
    let held = setup.rules.holds.iter().filter(|hold| attempt.call.shape.has(&hold.rule.0));
    let objections = held.map(|Declared { rule: (subject, lane), by }| {
        let what = attempt.describe(subject);
        let (rule, reason) = match lane.map(|lane| lane.as_str()) {
            Some(lane) => (
                format!("closed_lanes.{lane}"),
                format!("{what} is in the {lane} lane, which {by} closes"),
            ),
            None => (
                format!("review_before.{subject}"),
                format!("{what} needs a person's review, by {by}"),
            ),
        };
        Objection::new(Disposition::Ask, rule, reason, "Do other work meanwhile.")
    });
    objections.collect()
}
