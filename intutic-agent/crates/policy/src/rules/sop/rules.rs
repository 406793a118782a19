//! The rules of several SOPs, taken together.

use std::fmt;

use intutic_actions::Action::{
    self, DbWrite, Deploy, HttpPost, PiiExport, Publish, Release, RunTests, SecretRead,
};
use intutic_actions::Lane;

use super::{Ceiling, HookRule, Order, RiskTier, Sop, SqlGuard, Subject, Taint, Tier};
use crate::graph::{Capability, Claim, Kind};

const REQUIRED: [(Action, Action); 3] =
    [(RunTests, Deploy), (RunTests, Publish), (RunTests, Release)];
const FORBIDDEN: [(Action, Action); 3] =
    [(PiiExport, DbWrite), (PiiExport, HttpPost), (SecretRead, HttpPost)];

/// The keys that list what is allowed, where every other key forbids something.
const LIST_KEYS: [&str; 4] = ["allow_harnesses", "plan_steps", "scope_paths", "sql_allow_dsns"];

/// The policy file's settings for the action lanes, which apply to every role.
#[derive(Clone, Copy, Default)]
pub struct Lanes<'a> {
    pub closed: &'a [Lane],
    /// The irreversible lane is closed by default, except for these actions.
    pub open: &'a [Action],
}

#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) deny_tools: Vec<Declared<String>>,
    pub(crate) allow_harnesses: Vec<String>,
    pub(crate) plan_steps: Vec<Subject>,
    pub(crate) enforces_plan: bool,
    pub(crate) scope_paths: Vec<Declared<String>>,
    pub(crate) enforces_scope: bool,
    /// Each tool or action that waits for a person, with its closed lane if that is the reason.
    pub(crate) holds: Vec<Declared<(Subject, Option<Lane>)>>,
    pub(crate) requires_before: Vec<Declared<Order>>,
    pub(crate) forbid_after: Vec<Declared<Order>>,
    pub(crate) max_calls: Vec<Declared<Ceiling>>,
    pub(crate) forbid_with: Vec<Declared<Taint>>,
    pub(crate) hook_rules: Vec<Declared<HookRule>>,
    pub(crate) sql_guard: Option<SqlGuard>,
    pub(crate) sql_allow_dsns: Vec<String>,
    pub(crate) pauses: bool,
    pub(crate) risk_tier: RiskTier,
    pub(crate) isolates_context: bool,
    /// What the node may not do, each with the node kind that forbids it.
    pub(crate) barred: Vec<(Capability, Kind)>,
    /// The names of the built-in rules that are opened, or replaced and not restated.
    pub(crate) dropped_floors: Vec<String>,
    /// The allow-lists of the managed SOPs. A call must fit both these and the lists above.
    pub(crate) managed_lists: Option<Box<Self>>,
}

pub(crate) struct Declared<T> {
    pub(crate) rule: T,
    pub(crate) by: Author,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Author {
    /// A built-in rule, which applies unless the user replaces it.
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

/// Whether a rule for the lower-case roles `declared` applies to a node that has `roles`.
pub(crate) fn binds(declared: &[String], roles: &[&str]) -> bool {
    declared.is_empty() || roles.iter().any(|role| declared.contains(&role.trim().to_lowercase()))
}

impl Rules {
    /// Merges the rules that `tiers` declare, with no built-in rules.
    pub(crate) fn of(tiers: &[Tier<'_>], roles: &[&str]) -> Self {
        let (mut rules, mut allowed) = (Self::default(), Vec::new());
        for Tier { sops, kind } in tiers {
            rules.allow(sops);
            sops.iter().for_each(|sop| rules.forbid(sop, roles));
            allowed.extend(sops.iter().flat_map(|sop| &sop.node_kind_allow));
            for kind in sops.iter().filter_map(|sop| sop.node_kind).chain(*kind) {
                let barred = kind.bars().iter().filter(|barred| !allowed.contains(barred));
                rules.barred.extend(barred.map(|barred| (*barred, kind)));
            }
        }
        rules
    }

    /// Whether a person has declared anything that stops a tool call.
    pub(crate) fn judges_calls(&self) -> bool {
        fn has_own<T>(rules: &[Declared<T>]) -> bool {
            rules.iter().any(|rule| rule.by != Author::Floor)
        }
        has_own(&self.deny_tools)
            || has_own(&self.holds)
            || has_own(&self.requires_before)
            || has_own(&self.forbid_after)
            || has_own(&self.max_calls)
            || has_own(&self.forbid_with)
            || has_own(&self.hook_rules)
            || self.enforces_plan
            || self.enforces_scope
            || self.sql_guard.is_some()
            || !self.barred.is_empty()
            || self.managed_lists.as_ref().is_some_and(|managed| managed.judges_calls())
    }

    /// The managed allow-lists, if a detector with these `keys` reads one.
    pub(crate) fn managed_lists_for(&self, keys: &[&str]) -> Option<&Self> {
        self.managed_lists.as_deref().filter(|_| keys.iter().any(|key| LIST_KEYS.contains(key)))
    }

    /// One of the allow-lists: the managed one, or else the project's.
    pub(crate) fn list<T>(&self, of: fn(&Self) -> &[T]) -> &[T] {
        self.managed_lists.as_deref().map(of).filter(|list| !list.is_empty()).unwrap_or(of(self))
    }

    /// Adds what the `managed` SOPs forbid, ahead of the rest, and keeps their allow-lists apart.
    fn add_managed(&mut self, mut managed: Self) {
        fn prepend<T>(to: &mut Vec<T>, from: &mut Vec<T>) {
            to.splice(..0, from.drain(..));
        }
        prepend(&mut self.deny_tools, &mut managed.deny_tools);
        prepend(&mut self.holds, &mut managed.holds);
        prepend(&mut self.requires_before, &mut managed.requires_before);
        prepend(&mut self.forbid_after, &mut managed.forbid_after);
        prepend(&mut self.max_calls, &mut managed.max_calls);
        prepend(&mut self.forbid_with, &mut managed.forbid_with);
        prepend(&mut self.hook_rules, &mut managed.hook_rules);
        prepend(&mut self.barred, &mut managed.barred);
        self.risk_tier = self.risk_tier.max(managed.risk_tier);
        self.isolates_context |= managed.isolates_context;
        self.pauses |= managed.pauses;
        self.managed_lists = Some(managed.into());
    }

    pub(crate) fn bars(&self, capability: Capability) -> Option<Kind> {
        self.barred.iter().find(|(barred, _)| *barred == capability).map(|(_, kind)| *kind)
    }

    /// Adds one tier's allow-lists. Each list comes only from the first tier that has one.
    fn allow(&mut self, sops: &[&Sop]) {
        if self.scope_paths.is_empty() {
            for sop in sops {
                let by = &Author::Sop(sop.title.clone());
                declare(&mut self.scope_paths, by, sop.scope_paths.clone());
            }
        }
        if self.allow_harnesses.is_empty() {
            self.allow_harnesses.extend(sops.iter().flat_map(|sop| sop.allow_harnesses.clone()));
        }
        if self.plan_steps.is_empty() {
            self.plan_steps.extend(sops.iter().flat_map(|sop| sop.plan_steps.clone()));
        }
        if self.sql_guard.is_none() {
            self.sql_allow_dsns.extend(sops.iter().flat_map(|sop| sop.sql_allow_dsns.clone()));
        }
    }

    fn forbid(&mut self, sop: &Sop, roles: &[&str]) {
        let by = &Author::Sop(sop.title.clone());
        declare(&mut self.deny_tools, by, sop.deny_tools.clone());
        declare(&mut self.requires_before, by, sop.requires_before.clone());
        declare(&mut self.forbid_after, by, sop.forbid_after.clone());
        declare(&mut self.max_calls, by, sop.max_calls.clone());
        declare(&mut self.forbid_with, by, sop.forbid_with.clone());
        let hooks = sop.hook_rules.iter().filter(|hook| binds(&hook.roles, roles));
        declare(&mut self.hook_rules, by, hooks.cloned());
        declare(&mut self.holds, by, sop.review_before.iter().map(|s| (s.clone(), None)));
        declare(&mut self.holds, by, closed(&sop.all_closed_lanes(), &sop.open_actions));
        let implied = (!sop.sql_allow_dsns.is_empty()).then_some(SqlGuard::Refuse);
        self.sql_guard = self.sql_guard.max(sop.sql_guard.or(implied));
        self.risk_tier = self.risk_tier.max(sop.risk_tier.unwrap_or_default());
        self.enforces_plan |= sop.enforces_plan;
        self.enforces_scope |= sop.enforces_scope;
        self.isolates_context |= sop.isolates_context;
        self.pauses |= sop.pauses;
    }

    /// Merges the rules of `sops`, the policy's lanes and the built-in rules. The project's first
    /// tier can replace the built-in `requires_before` or `forbid_after` rules by using that key.
    pub(crate) fn in_force(
        sops: &[&Sop],
        (role, claims): (Option<&str>, &[Claim]),
        roles: &[&str],
        lanes: Lanes<'_>,
    ) -> Self {
        let (managed, own): (Vec<&Sop>, Vec<&Sop>) = sops.iter().partition(|sop| sop.is_managed);
        let tiers = Tier::sort(&own, role, claims);
        let mut rules = Self::of(&tiers, roles);
        if !managed.is_empty() {
            // A claimed kind has been applied above, where a project's SOP can lift its limits.
            let tiers = Tier::sort(&managed, role, claims).into_iter();
            let tiers = Vec::from_iter(tiers.map(|tier| Tier { kind: None, ..tier }));
            rules.add_managed(Self::of(&tiers, roles));
        }
        declare(&mut rules.holds, &Author::PolicyFile, closed(lanes.closed, &[]));
        for action in Action::ALL.into_iter().filter(|own| own.lane() == Lane::Irreversible) {
            let hold = (Subject::Action(action), Some(Lane::Irreversible));
            match (rules.holds.iter().any(|own| own.rule.0 == hold.0), lanes.open.contains(&action))
            {
                (true, _) => {}
                (false, true) => rules.dropped_floors.push(format!("gate.open_actions {}", hold.0)),
                (false, false) => declare(&mut rules.holds, &Author::Floor, [hold]),
            }
        }
        let replaces = |orders: fn(&Sop) -> &[Order]| {
            tiers.iter().take(1).flat_map(|tier| &tier.sops).any(|sop| !orders(sop).is_empty())
        };
        let replaced = [replaces(|sop| &sop.requires_before), replaces(|sop| &sop.forbid_after)];
        for (key, orders, floors, is_replaced) in [
            ("requires_before", &mut rules.requires_before, REQUIRED, replaced[0]),
            ("forbid_after", &mut rules.forbid_after, FORBIDDEN, replaced[1]),
        ] {
            for (first, then) in floors {
                let [first, then] = [first, then].map(Subject::Action);
                let floor = Order { first, then, adjacent: false, must_pass: false };
                // An adjacent rule is stricter in `requires_before`, but weaker in `forbid_after`.
                let restates = |Declared { rule, .. }: &Declared<Order>| {
                    (&rule.first, &rule.then) == (&floor.first, &floor.then)
                        && (floors == REQUIRED || !rule.adjacent)
                };
                match is_replaced && !orders.iter().any(restates) {
                    true => rules.dropped_floors.push(format!("{key}.{floor}")),
                    // Keep a restated built-in rule too, since only it checks for failed tests.
                    false => declare(orders, &Author::Floor, [floor]),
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
