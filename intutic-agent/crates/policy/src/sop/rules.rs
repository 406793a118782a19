//! The rules of several SOPs, taken together.

use std::fmt;

use super::{Ceiling, HookRule, Order, RiskTier, Sop, SqlGuard, Subject, Taint};
use crate::actions::Action::{
    DbWrite, Deploy, HttpPost, PiiExport, Publish, Release, RunTests, SecretRead,
};
use crate::actions::{Action, Lane};

const REQUIRED: [(Action, Action); 3] =
    [(RunTests, Deploy), (RunTests, Publish), (RunTests, Release)];
const FORBIDDEN: [(Action, Action); 3] =
    [(PiiExport, DbWrite), (PiiExport, HttpPost), (SecretRead, HttpPost)];

#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) deny_tools: Vec<Declared<String>>,
    pub(crate) allow_harnesses: Vec<String>,
    pub(crate) plan_steps: Vec<Subject>,
    pub(crate) enforces_plan: bool,
    pub(crate) scope_paths: Vec<Declared<String>>,
    pub(crate) enforces_scope: bool,
    /// What waits for a person, and the closed lane that it is in, if that is why.
    pub(crate) holds: Vec<Declared<(Subject, Option<Lane>)>>,
    pub(crate) requires_before: Vec<Declared<Order>>,
    pub(crate) forbid_after: Vec<Declared<Order>>,
    pub(crate) max_calls: Vec<Declared<Ceiling>>,
    pub(crate) forbid_with: Vec<Declared<Taint>>,
    pub(crate) hook_rules: Vec<Declared<HookRule>>,
    pub(crate) sql_guard: Option<SqlGuard>,
    pub(crate) sql_allow_dsns: Vec<String>,
    pub(crate) pauses: bool,
    /// The names of the built-in rules that a declaration has replaced and not restated.
    pub(crate) dropped_floors: Vec<String>,
}

pub(crate) struct Declared<T> {
    pub(crate) rule: T,
    pub(crate) by: Author,
}

#[derive(Clone)]
pub(crate) enum Author {
    Floor,
    PolicyFile,
    Sop(String),
}

impl fmt::Display for Author {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Floor => f.write_str("a built-in rule"),
            Self::PolicyFile => f.write_str("the policy"),
            Self::Sop(title) => write!(f, "the SOP \"{title}\""),
        }
    }
}

/// Whether what is declared for `roles`, which are in lower case, binds a run in `role`.
pub(crate) fn binds(roles: &[String], role: Option<&str>) -> bool {
    roles.is_empty() || role.is_some_and(|role| roles.contains(&role.trim().to_lowercase()))
}

impl Rules {
    /// What `sops` declare, and nothing built in.
    pub(crate) fn of(sops: &[&Sop], role: Option<&str>) -> Self {
        let mut rules = Self::default();
        let (late, trusted): (Vec<&Sop>, _) = sops.iter().partition(|sop| sop.only_tightens);
        for sop in trusted.into_iter().chain(late) {
            let may_add = |is_open: bool| is_open || !sop.only_tightens;
            let by = &Author::Sop(sop.title.clone());
            declare(&mut rules.deny_tools, by, sop.deny_tools.clone());
            declare(&mut rules.requires_before, by, sop.requires_before.clone());
            declare(&mut rules.forbid_after, by, sop.forbid_after.clone());
            declare(&mut rules.max_calls, by, sop.max_calls.clone());
            declare(&mut rules.forbid_with, by, sop.forbid_with.clone());
            let hooks = sop.hook_rules.iter().filter(|hook| binds(&hook.roles, role));
            declare(&mut rules.hook_rules, by, hooks.cloned());
            declare(&mut rules.holds, by, sop.review_before.iter().map(|s| (s.clone(), None)));
            let mut lanes = sop.closed_lanes.clone();
            if !lanes.is_empty() && sop.risk_tier >= Some(RiskTier::High) {
                lanes.push(Lane::ReversibleWide);
            }
            declare(&mut rules.holds, by, closed(&lanes, &sop.open_actions));

            if may_add(rules.scope_paths.is_empty()) {
                declare(&mut rules.scope_paths, by, sop.scope_paths.clone());
            }
            if may_add(rules.allow_harnesses.is_empty()) {
                rules.allow_harnesses.extend_from_slice(&sop.allow_harnesses);
            }
            if may_add(rules.plan_steps.is_empty()) {
                rules.plan_steps.extend_from_slice(&sop.plan_steps);
            }
            if may_add(rules.sql_guard.is_none()) {
                rules.sql_allow_dsns.extend_from_slice(&sop.sql_allow_dsns);
            }
            let implied = (!sop.sql_allow_dsns.is_empty()).then_some(SqlGuard::Refuse);
            rules.sql_guard = rules.sql_guard.max(sop.sql_guard.or(implied));
            rules.enforces_plan |= sop.enforces_plan;
            rules.enforces_scope |= sop.enforces_scope;
            rules.pauses |= sop.pauses;
        }
        rules
    }

    /// With the workspace's lanes, and the floors under each key that none of `sops` declares.
    pub(crate) fn in_force(sops: &[&Sop], role: Option<&str>, lanes: &[Lane]) -> Self {
        let mut rules = Self::of(sops, role);
        declare(&mut rules.holds, &Author::PolicyFile, closed(lanes, &[]));
        let replaces = |orders: fn(&Sop) -> &[Order]| {
            sops.iter().any(|sop| !sop.only_tightens && !orders(sop).is_empty())
        };
        let replaced = [replaces(|sop| &sop.requires_before), replaces(|sop| &sop.forbid_after)];
        for (key, orders, floors, is_replaced) in [
            ("requires_before", &mut rules.requires_before, REQUIRED, replaced[0]),
            ("forbid_after", &mut rules.forbid_after, FORBIDDEN, replaced[1]),
        ] {
            for (first, then) in floors {
                let [first, then] = [first, then].map(Subject::Action);
                let floor = Order { first, then, adjacent: false, must_pass: false };
                // Adjacency asks for more of a prerequisite, and forbids less of a successor.
                let restates = |Declared { rule, .. }: &Declared<Order>| {
                    (&rule.first, &rule.then) == (&floor.first, &floor.then)
                        && (floors == REQUIRED || !rule.adjacent)
                };
                match (orders.iter().any(restates), is_replaced) {
                    (true, _) => {}
                    (false, true) => rules.dropped_floors.push(format!("{key}.{floor}")),
                    (false, false) => declare(orders, &Author::Floor, [floor]),
                }
            }
        }
        rules
    }
}

fn declare<T>(to: &mut Vec<Declared<T>>, by: &Author, rules: impl IntoIterator<Item = T>) {
    to.extend(rules.into_iter().map(|rule| Declared { rule, by: by.clone() }));
}

fn closed(lanes: &[Lane], open: &[Action]) -> impl Iterator<Item = (Subject, Option<Lane>)> {
    let is_closed = |action: &Action| lanes.contains(&action.lane()) && !open.contains(action);
    let actions = Action::ALL.into_iter().filter(is_closed);
    actions.map(|action| (Subject::Action(action), Some(action.lane())))
}
