use super::{Attempt, Detector, Objection, Setup};
use crate::Disposition;
use crate::sop::{Declared, Order, Subject};

pub(super) const DETECTOR: Detector = Detector {
    summary: "an action that must not follow an earlier one, such as a POST after a secret was read",
    details: "It withholds the call, for the rest of the session. Built in: no POST to another \
        machine after a secret or personal data was read, and no database write after personal \
        data was. An SOP with `forbid_after` replaces those.",
    keys: &["forbid_after"],
    on_call: Some(check),
    ..Detector::new("forbidden_succession", "SCOPE_VIOLATION")
};

fn check(attempt: &Attempt<'_>, setup: &Setup<'_>) -> Vec<Objection> {
    let broken = setup.rules.forbid_after.iter().filter(|order| is_broken(attempt, &order.rule));
    let objection = |Declared { rule, by }: &Declared<Order>| {
        let how = if rule.adjacent { "directly follow" } else { "follow" };
        let reason =
            format!("{} must not {how} {}, by {by}", attempt.describe(&rule.then), rule.first);
        let advice = "Do not try it another way: ask the user.";
        Objection::new(Disposition::Kill, format!("forbid_after.{rule}"), reason, advice)
    };
    broken.map(objection).collect()
}

fn is_broken(attempt: &Attempt<'_>, rule: &Order) -> bool {
    let Some(&earliest) = attempt.call.occurrences(&rule.then).first() else { return false };
    let acts = &attempt.call.reading.acts;
    let kinds = || acts.iter().map(|act| Subject::Action(act.action));
    if !rule.adjacent {
        let mut after_first = kinds().skip_while(|kind| *kind != rule.first).skip(1);
        return attempt.ledger.made(&rule.first) > 0 || after_first.any(|kind| kind == rule.then);
    }
    let commands = Vec::from_iter(acts.chunk_by(|a, b| a.position == b.position));
    let has = |command: &[crate::actions::Act], subject: &Subject| {
        command.iter().any(|act| Subject::Action(act.action) == *subject)
    };
    let opens_call = !attempt.acts_within(0..earliest.map_or(0, |act| act.position));
    opens_call && attempt.previous.is_some_and(|step| step.made.has(&rule.first))
        || kinds().zip(kinds().skip(1)).any(|(a, b)| a == rule.first && b == rule.then)
        || commands.windows(2).any(|pair| has(pair[0], &rule.first) && has(pair[1], &rule.then))
}
