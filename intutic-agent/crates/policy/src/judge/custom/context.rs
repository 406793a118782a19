//! Builds the JSON object that a custom rule is given.

use std::collections::BTreeSet;
use std::io::Write;

use serde::Serialize;

use super::Rules;
use crate::budget::{BYTES_OF_A_TOKEN, BudgetStatus, Usd};
use crate::calls::{Activity, Ledger, order_entries};
use crate::graph::Liveness;
use crate::policy::ActivePolicy;
use crate::rules::RULE_FIELDS;
use crate::rules::sop::{Author, Declared, Order};
use crate::session::{RuleContext, Stage};

/// The value of `budget_remaining_usd` with no daily cap. Zero would mean that nothing is left.
const NO_CAP: f64 = 1e9;

impl Rules<'_> {
    /// Returns the JSON, with only the members in `fields` if the rule lists any.
    pub(super) fn context(
        &self,
        fields: Option<&[String]>,
        rule_context: &RuleContext,
        ledger: &Ledger,
        stage: Stage<'_>,
    ) -> Vec<u8> {
        let Self { engine, policy, answers } = self;
        let mut object = Object { out: Vec::with_capacity(1024), fields };
        let RuleContext { model, harness, tools, bytes, .. } = rule_context;
        object
            .put("stage", || if matches!(stage, Stage::Call { .. }) { "call" } else { "request" });
        object.put("session_id", || &engine.membership.session);
        object.put("workspace_id", || &engine.place.root);
        object.put("virtual_key_prefix", || "");
        object.put("model", || model);
        object.put_unless_empty("harness", || harness);
        object.put("risk_tier", || format!("{:?}", policy.rules.risk_tier));
        object.put_unless_empty("sandbox_attested", || answers.is_attested);
        object.put("estimated_input_tokens", || bytes.div_ceil(BYTES_OF_A_TOKEN));
        object.put_json("tools", || format!("[{}]", tools.join(",")));
        object.put_unless_empty("tool_contract_changed", || rule_context.has_contract_changed);
        object.put("transition_baseline", || policy.source.transitions.as_deref());
        object.graph(rule_context);
        object.declarations(policy);
        object.findings(rule_context, stage);
        self.put_calls(&mut object, rule_context, ledger, stage);
        object.finish()
    }

    /// The call that is being judged counts as already made, as it would in the next request.
    fn put_calls(
        &self,
        object: &mut Object<'_>,
        rule_context: &RuleContext,
        ledger: &Ledger,
        stage: Stage<'_>,
    ) {
        object
            .put_json("tool_calls", || format!("[{}]", rule_context.calls(stage, true).join(",")));
        object
            .put_json("new_calls", || format!("[{}]", rule_context.calls(stage, false).join(",")));
        let (pending, new, changes) = match stage {
            Stage::Call { call, .. } => {
                let entries = Vec::from_iter(order_entries(call));
                (entries.clone(), entries, &call.reading.manifest[..])
            }
            Stage::Request => {
                let Activity { tools, manifest } = &rule_context.activity;
                (Vec::new(), tools.iter().map(String::as_str).collect(), &manifest[..])
            }
            Stage::Past | Stage::Bare => Default::default(),
        };
        object.put_unless_empty("new_tool_calls", || new);
        object.put_unless_empty("changes", || changes);
        let has_past = !matches!(stage, Stage::Bare);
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
            ledger.order.calls_in_last_minute(self.answers.now) + usize::from(!pending.is_empty())
        });
    }
}

/// A JSON object under construction. It computes only the members that the rule reads.
struct Object<'a> {
    out: Vec<u8>,
    fields: Option<&'a [String]>,
}

impl Object<'_> {
    fn graph(&mut self, RuleContext { node, graph, spending, .. }: &RuleContext) {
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
        let BudgetStatus { caps, day_spent, run_spent, .. } = spending;
        // Always write a decimal point and never an exponent, since some parsers accept nothing
        // else.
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

    fn declarations(&mut self, ActivePolicy { rules, .. }: &ActivePolicy) {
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
        self.put_unless_empty("allowed_harnesses", || rules.list(|own| &own.allow_harnesses));
        self.put_unless_empty("plan_steps", || {
            Vec::from_iter(rules.list(|own| &own.plan_steps).iter().map(ToString::to_string))
        });
        self.put_unless_empty("scope_paths", || {
            each(rules.list(|own| &own.scope_paths), |path| path)
        });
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

    fn findings(&mut self, rule_context: &RuleContext, stage: Stage<'_>) {
        let is_bare = matches!(stage, Stage::Bare);
        let is_current = !is_bare && !matches!(stage, Stage::Past);
        let injections = rule_context.injections.iter().filter(|_| is_current);
        self.put("dlp_findings", || if is_bare { &[] } else { &rule_context.dlp[..] });
        self.put_unless_empty("injection_findings", || {
            BTreeSet::from_iter(injections.clone().map(|(_, technique)| technique))
        });
        self.put_unless_empty("injection_sources", || {
            BTreeSet::from_iter(injections.map(|(source, _)| source))
        });
        self.put("corroborating_detectors", || {
            if is_current { rule_context.corroborating } else { 0 }
        });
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
        debug_assert!(RULE_FIELDS.contains(&field), "{field} is not listed");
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
