use super::{Attempt, Detector, Objection, Setup};
use crate::Disposition;
use crate::actions::{Act, Action};
use crate::sop::{Declared, Order, Subject};
use crate::tuning::{Range, Threshold};

const HOURS: Threshold = Threshold {
    name: "hours",
    default: 24.0,
    range: Range::Count(1, 8760),
    meaning: "how long passed tests count for `[ok]`",
};

pub(super) const DETECTOR: Detector = Detector {
    summary: "an action whose prerequisite has not run, such as a deploy before any test",
    details: "It withholds the call, or refuses the push or upload. A prerequisite counts once its \
        result shows that it ran, or when `&&` puts it before the action. Built in: a deploy, a \
        publish and a release each need a test run. An SOP with `requires_before` replaces those.",
    keys: &["requires_before"],
    thresholds: &[HOURS],
    code: "PREREQUISITE_UNMET",
    on_call: Some(check),
    ..Detector::new("missing_predecessor", "SCOPE_VIOLATION")
};

fn check(attempt: &Attempt<'_>, setup: &Setup<'_>) -> Vec<Objection> {
    let is_broken = |Declared { rule, .. }: &&Declared<Order>| {
        let occurrences = attempt.call.occurrences(&rule.then);
        !occurrences.is_empty() && {
            let call = Layout::of(attempt, rule);
            !occurrences.into_iter().all(|then| call.is_guarded(then) || call.follows(then, setup))
        }
    };
    let objection = |Declared { rule, by }: &Declared<Order>| {
        let Order { first, then, adjacent, must_pass } = rule;
        let when = if *adjacent { "directly before it" } else { "before it" };
        let how = if *must_pass { "to pass, with no file changed since," } else { "to run" };
        let reason = format!("{} needs {first} {how} {when}, by {by}", attempt.describe(then));
        let advice = match first {
            Subject::Action(Action::RunTests) => "Run the tests first, and then try again.",
            _ => "Do that first, and then try again.",
        };
        Objection::new(Disposition::Kill, format!("requires_before.{rule}"), reason, advice)
    };
    setup.rules.requires_before.iter().filter(is_broken).map(objection).collect()
}

/// The positions in a call that bear on one rule, each list in order.
struct Layout<'a> {
    attempt: &'a Attempt<'a>,
    rule: &'a Order,
    prerequisites: Vec<usize>,
    /// What must not come between the prerequisite and the action.
    breaks: Vec<usize>,
}

impl<'a> Layout<'a> {
    fn of(attempt: &'a Attempt<'a>, rule: &'a Order) -> Self {
        let call = attempt.call;
        let firsts = call.occurrences(&rule.first).into_iter().flatten();
        let firsts = firsts.filter(|act| act.status_counts || !rule.must_pass);
        let acts = call.reading.acts.iter().map(|act| act.position).filter(|_| rule.adjacent);
        let edits = call.edits().filter(|_| rule.adjacent || rule.must_pass);
        let mut breaks = Vec::from_iter(acts.chain(edits));
        breaks.sort_unstable();
        Self { attempt, rule, prerequisites: firsts.map(|act| act.position).collect(), breaks }
    }

    /// Whether the shell gets to `then` only by way of the prerequisite.
    fn is_guarded(&self, then: Option<&Act>) -> bool {
        let Some(then) = then else { return false };
        if let Some(tests) = self.attempt.behind_tests {
            return self.rule.first == Subject::Action(tests.action)
                && (tests.status_counts || !self.rule.must_pass);
        }
        let earlier =
            &self.prerequisites[..self.prerequisites.partition_point(|at| *at < then.guards.end)];
        earlier
            .last()
            .is_some_and(|at| then.guards.contains(at) && self.is_clear(at + 1, then.position))
    }

    /// Whether an earlier call was the prerequisite.
    fn follows(&self, then: Option<&Act>, setup: &Setup<'_>) -> bool {
        let (Attempt { ledger, previous, now, .. }, rule) = (self.attempt, self.rule);
        let is_recent =
            |passed_at| now.saturating_sub(passed_at) < setup.count(&HOURS) as u64 * 3600;
        ledger.has_run(&rule.first)
            && (!rule.must_pass || ledger.passed_at.is_some_and(is_recent))
            && (!rule.adjacent || previous.is_some_and(|step| step.ending.has(&rule.first)))
            && self.is_clear(0, then.map_or(0, |act| act.position))
    }

    fn is_clear(&self, from: usize, to: usize) -> bool {
        self.breaks.get(self.breaks.partition_point(|at| *at < from)).is_none_or(|at| *at >= to)
    }
}
