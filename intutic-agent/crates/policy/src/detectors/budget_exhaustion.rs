use super::{Asked, Detector, Objection, Setup};
use crate::budget::Limit;

pub(super) const DETECTOR: Detector = Detector {
    summary: "no headroom left under the daily cap, or under a node's budget",
    details: "It refuses every request that would not fit. The caps are `daily_usd` and \
        `node_usd` under [budget] in a policy file, and `intutic status` shows the day's spend.",
    limits: &[Limit::Daily, Limit::Node],
    sees_side_requests: true,
    quotes_nothing: true,
    on_request: Some(check),
    ..Detector::new("budget_exhaustion", "BUDGET_BREACH")
};

fn check(asked: &Asked<'_>, _: &Setup<'_>) -> Vec<Objection> {
    let advice = "Wait until tomorrow, or raise `daily_usd` in the policy.";
    let daily = asked.over(Limit::Daily, "budget.daily_usd", "the daily cap", advice);
    let advice = "Raise `node_usd` in the policy, and start a new run.";
    let node = asked.over(Limit::Node, "budget.node_usd", "a node's budget", advice);
    daily.into_iter().chain(node).collect()
}
