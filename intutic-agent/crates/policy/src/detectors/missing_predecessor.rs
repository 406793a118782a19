use intutic_actions::{Act, Action, Extent};

use super::raw_finding::one_per_rule;
use super::{Attempt, Detector, Range, RawFinding, Seen, Setup, Suite, Threshold};
use crate::finding::Disposition;
use crate::rules::sop::{Author, Declared, Order, Subject};

const HOURS: Threshold = Threshold {
    name: "hours",
    default: 24.0,
    range: Range::Count(1, 8760),
    meaning: "how long passed tests count for `[ok]`",
};

pub(crate) const DETECTOR: Detector = Detector {
    summary: "an action whose prerequisite has not run, such as a deploy before any test",
    details: "It withholds the call, or refuses the process's connection. A prerequisite counts once \
        its result shows that it ran, or when `&&` puts it before the action. For tests, the \
        runner's exit status decides. Built in: a deploy, a \
        publish and a release each need a test run that is not known to have failed. A push of \
        source and a local tag need none, though an untested push to the default branch is \
        recorded. An SOP with `requires_before` replaces those.",
    keys: &["requires_before"],
    thresholds: &[HOURS],
    code: "PREREQUISITE_UNMET",
    on_call: Some(check),
    ..Detector::new("missing_predecessor", "SCOPE_VIOLATION")
};

fn check(attempt: &Attempt<'_>, setup: &Setup<'_>) -> Vec<RawFinding> {
    let orders = setup.rules.requires_before.iter();
    one_per_rule(orders.filter_map(|order| finding(attempt, order, setup)))
}

fn finding(
    attempt: &Attempt<'_>,
    Declared { rule, by }: &Declared<Order>,
    setup: &Setup<'_>,
) -> Option<RawFinding> {
    let Order { first, then, adjacent, must_pass } = rule;
    let occurrences = Some(attempt.call.occurrences(then)).filter(|all| !all.is_empty())?;
    let needs_tests = *first == Subject::Action(Action::RunTests);
    if attempt.seen == Seen::Again && !needs_tests {
        return None;
    }
    let has_failed = attempt.ledger.have_tests_failed()
        && (*by == Author::Floor || attempt.seen == Seen::Again && *must_pass);
    let call = Layout::of(attempt, rule, has_failed);
    let unmet = occurrences
        .into_iter()
        .filter(|then| !call.is_guarded(*then) && !call.follows(*then, setup));
    // A rule from an SOP covers every such action. The built-in rule exempts a push or a local tag.
    let extent = |act: &Option<&Act>| {
        act.filter(|_| *by == Author::Floor).map_or(Extent::Full, |act| act.extent)
    };
    let act = unmet.rev().max_by_key(extent)?;
    let (name, what) = (format!("requires_before.{rule}"), attempt.describe_act(then, act));
    let (reason, advice) = match extent(&act) {
        Extent::Local | Extent::Push => return None,
        Extent::PushToDefault => {
            let tests = if has_failed { "after tests that failed" } else { "before any test run" };
            let reason = format!("{what} goes to the default branch {tests}");
            return Some(RawFinding::new(Disposition::Steer, name, reason, "").only_noted(true));
        }
        Extent::Full
            if *by == Author::Floor
                && let Seen::InSuite(suite) = attempt.seen =>
        {
            let reason = format!("{what} is part of a test command that has not ended");
            return (suite == Suite::Other)
                .then(|| RawFinding::new(Disposition::Ask, name, reason, ""));
        }
        Extent::Full if has_failed => (
            format!("{what} needs {first} before it, by {by}, and the latest tests failed"),
            "Make them pass, and then try again.",
        ),
        Extent::Full => {
            let when = if *adjacent { "directly before it" } else { "before it" };
            let how = if *must_pass { "to pass, with no file changed since," } else { "to run" };
            let advice = match first {
                Subject::Action(Action::RunTests) => "Run the tests first, and then try again.",
                _ => "Do that first, and then try again.",
            };
            (format!("{what} needs {first} {how} {when}, by {by}"), advice)
        }
    };
    Some(RawFinding::new(Disposition::Deny, name, reason, advice))
}

/// The positions in a call that matter to one rule. Each list is sorted.
struct Layout<'a> {
    attempt: &'a Attempt<'a>,
    rule: &'a Order,
    /// Whether the latest tests failed. If so, only a test run whose failure stops the action
    /// counts.
    has_failed: bool,
    prerequisites: Vec<usize>,
    /// The actions and edits that must not come between the prerequisite and the action.
    breaks: Vec<usize>,
}

impl<'a> Layout<'a> {
    fn of(attempt: &'a Attempt<'a>, rule: &'a Order, has_failed: bool) -> Self {
        let call = attempt.call;
        let firsts =
            call.occurrences(&rule.first).into_iter().flatten().filter(|act| !act.is_alleged);
        let firsts = firsts.filter(|act| act.status_counts || !(rule.must_pass || has_failed));
        let acts = call.reading.acts.iter().map(|act| act.position).filter(|_| rule.adjacent);
        let edits = call.edits().filter(|_| rule.adjacent || rule.must_pass);
        let mut breaks = Vec::from_iter(acts.chain(edits));
        breaks.sort_unstable();
        Self {
            attempt,
            rule,
            has_failed,
            prerequisites: firsts.map(|act| act.position).collect(),
            breaks,
        }
    }

    /// Whether the shell reaches `then` only after it has run the prerequisite in the same call.
    fn is_guarded(&self, then: Option<&Act>) -> bool {
        let Some(then) = then else { return false };
        if let Some(have_passed) = self.attempt.behind_tests {
            return self.rule.first == Subject::Action(Action::RunTests)
                && (have_passed || !(self.rule.must_pass || self.has_failed));
        }
        let earlier =
            &self.prerequisites[..self.prerequisites.partition_point(|at| *at < then.guards.end)];
        earlier
            .last()
            .is_some_and(|at| then.guards.contains(at) && self.is_clear(at + 1, then.position))
    }

    /// Whether an earlier call was the prerequisite.
    fn follows(&self, then: Option<&Act>, setup: &Setup<'_>) -> bool {
        let (Attempt { ledger, previous, now, seen, .. }, rule) = (self.attempt, self.rule);
        let is_unproved = *seen != Seen::InCall
            && rule.first == Subject::Action(Action::RunTests)
            && ledger.are_tests_unproved;
        let has_run = ledger.has_run(&rule.first) && !self.has_failed && !is_unproved;
        if *seen == Seen::Again {
            return has_run;
        }
        let is_recent =
            |passed_at| now.saturating_sub(passed_at) < setup.count(&HOURS) as u64 * 3600;
        has_run
            && (!rule.must_pass || ledger.passed_at.is_some_and(is_recent))
            && (!rule.adjacent || previous.is_some_and(|step| step.ending.has(&rule.first)))
            && self.is_clear(0, then.map_or(0, |act| act.position))
    }

    fn is_clear(&self, from: usize, to: usize) -> bool {
        self.breaks.get(self.breaks.partition_point(|at| *at < from)).is_none_or(|at| *at >= to)
    }
}
