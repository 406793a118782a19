use super::{Asked, Detector, Objection, Setup};
use crate::Disposition;
use crate::budget::Limit;

pub(super) const DETECTOR: Detector = Detector {
    summary: "a run past its --budget or its --max-turns",
    details: "It refuses every request that would not fit. With --graph, the spend and the turns \
        are those of all the graph's runs. A harness's side requests are paid for, and are no turns.",
    limits: &[Limit::Run, Limit::Turns],
    sees_side_requests: true,
    quotes_nothing: true,
    on_request: Some(check),
    ..Detector::new("workflow_budget_breach", "WORKFLOW_BUDGET_BREACH")
};

fn check(asked: &Asked<'_>, _: &Setup<'_>) -> Vec<Objection> {
    let advice = "To go on, start a run with a higher --budget.";
    let money = asked.over(Limit::Run, "budget.run_usd", "the run's budget", advice);
    let turns = asked.spending.short_of(Limit::Turns).and(asked.spending.caps.turns).map(|most| {
        let reason = format!("the run has reached its limit of turns, which is {most}");
        let advice = "To go on, start a run with a higher --max-turns.";
        Objection::new(Disposition::Kill, "budget.max_turns", reason, advice)
            .lasting_for(asked.node)
    });
    money.into_iter().chain(turns).collect()
}
