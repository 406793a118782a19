//! The JSON object that a rule is given.

use std::collections::BTreeSet;
use std::io::Write;

use serde::Serialize;

use super::{Backdrop, Stage};
use crate::budget::{BYTES_OF_A_TOKEN, Standing, Usd};
use crate::graph::Liveness;
use crate::policy::InForce;
use crate::session::trail_entries;
use crate::sop::{Author, Declared, Order};
use crate::{Activity, Engine};

/// What `budget_remaining_usd` is with no daily cap. Rules take zero to mean that none is left.
const NO_CAP: f64 = 1e9;

pub const FIELDS: [&str; 45] = [
    "stage",
    "session_id",
    "workspace_id",
    "virtual_key_prefix",
    "model",
    "harness",
    "risk_tier",
    "sandbox_attested",
    "estimated_input_tokens",
    "tools",
    "tool_contract_changed",
    "tool_calls",
    "new_calls",
    "new_tool_calls",
    "changes",
    "tool_sequence",
    "tool_call_counts",
    "calls_last_60s",
    "transition_baseline",
    "dlp_findings",
    "injection_findings",
    "injection_sources",
    "corroborating_detectors",
    "node_id",
    "agent_role",
    "graph_id",
    "parent_session_id",
    "depth",
    "parent_alive",
    "graph_node_count",
    "budget_remaining_usd",
    "graph_spend_usd",
    "graph_budget_usd",
    "workflow_spend_usd",
    "workflow_budget_usd",
    "denied_tools",
    "denied_tool_sources",
    "allowed_harnesses",
    "plan_steps",
    "scope_paths",
    "review_before",
    "requires_before",
    "forbid_after",
    "max_calls",
    "forbid_with",
];

impl Engine {
    pub(super) fn context(
        &self,
        fields: Option<&[String]>,
        policy: &InForce,
        backdrop: &Backdrop,
        stage: Stage<'_>,
    ) -> Vec<u8> {
        let mut object = Object { out: Vec::with_capacity(1024), fields };
        let Backdrop { model, harness, tools, bytes, .. } = backdrop;
        object
            .put("stage", || if matches!(stage, Stage::Call { .. }) { "call" } else { "request" });
        object.put("session_id", || &self.graphs.membership.session);
        object.put("workspace_id", || &self.place.root);
        object.put("virtual_key_prefix", || "");
        object.put("model", || model);
        object.put_unless_empty("harness", || harness);
        object.put("risk_tier", || format!("{:?}", policy.rules.risk_tier));
        object.put_unless_empty("sandbox_attested", || {
            self.store.as_ref().is_none_or(|s| s.is_attested())
        });
        object.put("estimated_input_tokens", || bytes.div_ceil(BYTES_OF_A_TOKEN));
        object.put_json("tools", || format!("[{}]", tools.join(",")));
        object.put_unless_empty("tool_contract_changed", || backdrop.has_contract_changed);
        object.put("transition_baseline", || policy.source.transitions.as_deref());
        object.graph(backdrop);
        object.declarations(policy);
        object.findings(backdrop, stage);
        self.put_calls(&mut object, backdrop, stage);
        object.finish()
    }

    /// A call that is being judged counts as made, as it would in the request after it.
    fn put_calls(&self, object: &mut Object<'_>, backdrop: &Backdrop, stage: Stage<'_>) {
        object.put_json("tool_calls", || format!("[{}]", backdrop.calls(stage, true).join(",")));
        object.put_json("new_calls", || format!("[{}]", backdrop.calls(stage, false).join(",")));
        let (pending, new, changes) = match stage {
            Stage::Call { call, .. } => {
                let entries = Vec::from_iter(trail_entries(call));
                (entries.clone(), entries, &call.reading.manifest[..])
            }
            Stage::Request => {
                let Activity { tools, manifest } = &backdrop.activity;
                (Vec::new(), tools.iter().map(String::as_str).collect(), &manifest[..])
            }
            Stage::Past | Stage::Bare => Default::default(),
        };
        object.put_unless_empty("new_tool_calls", || new);
        object.put_unless_empty("changes", || changes);
        let (ledger, has_past) = (&self.session().ledger, !matches!(stage, Stage::Bare));
        object.put("tool_sequence", || {
            Vec::from_iter(
                ledger.sequence().into_iter().filter(|_| has_past).chain(pending.clone()),
            )
        });
        object.put_unless_empty("tool_call_counts", || {
            let mut counts = if has_past { ledger.counts_by_name() } else { Default::default() };
            pending.iter().for_each(|entry| *counts.entry(entry).or_default() += 1);
            Vec::from_iter(counts)
        });
        object.put("calls_last_60s", || {
            ledger.trail.calls_in_last_minute(self.now()) + usize::from(!pending.is_empty())
        });
    }
}

/// Works out only the members that the rule reads.
struct Object<'a> {
    out: Vec<u8>,
    fields: Option<&'a [String]>,
}

impl Object<'_> {
    fn graph(&mut self, Backdrop { node, graph, spending, .. }: &Backdrop) {
        self.put("node_id", || &node.name);
        self.put("agent_role", || node.role.as_deref().unwrap_or_default());
        self.put("graph_id", || &node.graph);
        self.put("parent_session_id", || node.parent_name().unwrap_or_default());
        self.put("depth", || node.depth);
        self.put("parent_alive", || match graph.parent? {
            Liveness::NeverSeen => None,
            parent => Some(parent == Liveness::Live),
        });
        self.put("graph_node_count", || (graph.live > 0).then_some(graph.live));
        let Standing { caps, day_spent, run_spent, .. } = spending;
        // Always with a point and never with an exponent, which is all that some parsers take.
        let dollars = |amount: Usd| format!("{:.6}", amount.dollars());
        let left = || caps.daily.map_or(format!("{NO_CAP:.1}"), |cap| dollars(cap - *day_spent));
        self.put_json("budget_remaining_usd", left);
        self.put_json("graph_spend_usd", || dollars(*run_spent));
        self.put_json("graph_budget_usd", || caps.node.map_or("null".to_owned(), dollars));
        if let Some(cap) = caps.run {
            self.put_json("workflow_spend_usd", || dollars(*run_spent));
            self.put_json("workflow_budget_usd", || dollars(cap));
        }
    }

    fn declarations(&mut self, InForce { rules, .. }: &InForce) {
        fn each<'a, T, U>(list: &'a [Declared<T>], show: impl Fn(&'a T) -> U) -> Vec<U> {
            let declared = list.iter().filter(|own| !matches!(own.by, Author::Floor));
            declared.map(|own| show(&own.rule)).collect()
        }
        let order = |own: &Order| (own.first.to_string(), own.then.to_string(), own.adjacent);
        self.put_unless_empty("denied_tools", || each(&rules.deny_tools, |tool| tool));
        self.put_unless_empty("denied_tool_sources", || {
            Vec::from_iter(rules.deny_tools.iter().filter_map(|own| match &own.by {
                Author::Sop(title) => Some((&own.rule, title)),
                _ => None,
            }))
        });
        self.put_unless_empty("allowed_harnesses", || &rules.allow_harnesses);
        self.put_unless_empty("plan_steps", || {
            Vec::from_iter(rules.plan_steps.iter().map(ToString::to_string))
        });
        self.put_unless_empty("scope_paths", || each(&rules.scope_paths, |path| path));
        self.put_unless_empty("review_before", || each(&rules.holds, |(held, _)| held.to_string()));
        self.put_unless_empty("requires_before", || each(&rules.requires_before, order));
        self.put_unless_empty("forbid_after", || each(&rules.forbid_after, order));
        self.put_unless_empty("max_calls", || {
            each(&rules.max_calls, |own| (own.subject.to_string(), own.most))
        });
        self.put_unless_empty("forbid_with", || {
            each(&rules.forbid_with, |own| (own.material.to_string(), own.subject.to_string()))
        });
    }

    fn findings(&mut self, backdrop: &Backdrop, stage: Stage<'_>) {
        let is_bare = matches!(stage, Stage::Bare);
        let is_current = !is_bare && !matches!(stage, Stage::Past);
        let injections = backdrop.injections.iter().filter(|_| is_current);
        self.put("dlp_findings", || if is_bare { &[] } else { &backdrop.dlp[..] });
        self.put_unless_empty("injection_findings", || {
            BTreeSet::from_iter(injections.clone().map(|(_, technique)| technique))
        });
        self.put_unless_empty("injection_sources", || {
            BTreeSet::from_iter(injections.map(|(source, _)| source))
        });
        self.put("corroborating_detectors", || if is_current { backdrop.corroborating } else { 0 });
    }

    fn put<T: Serialize>(&mut self, field: &str, value: impl FnOnce() -> T) {
        self.put_json(field, || text(&value()));
    }

    fn put_unless_empty<T: Serialize>(&mut self, field: &str, value: impl FnOnce() -> T) {
        let json = reads(self.fields, field).then(|| text(&value()));
        if let Some(json) = json.filter(|json| !["[]", "\"\"", "false"].contains(&&**json)) {
            self.put_json(field, || json);
        }
    }

    fn put_json(&mut self, field: &str, json: impl FnOnce() -> String) {
        debug_assert!(FIELDS.contains(&field), "{field} is not listed");
        if reads(self.fields, field) {
            let before = if self.out.is_empty() { '{' } else { ',' };
            let _ = write!(self.out, "{before}\"{field}\":{}", json());
        }
    }

    fn finish(mut self) -> Vec<u8> {
        self.out.extend_from_slice(if self.out.is_empty() { b"{}" } else { b"}" });
        self.out
    }
}

pub(super) fn reads(fields: Option<&[String]>, field: &str) -> bool {
    fields.is_none_or(|fields| fields.iter().any(|own| own == field))
}

fn text(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_else(|_| "null".to_owned())
}
