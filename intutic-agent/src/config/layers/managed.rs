//! The last step of merging, in which the managed files undo what the others may not change.

use intutic_policy::ManagedHolds;

use super::MergedPolicies;
use crate::config::managed::{Managed, ManagedRules};
use crate::config::merge::{Layer, keep_managed};
use crate::config::policy_file::PolicyFile;
use crate::config::sections::locks::Lock;

impl MergedPolicies {
    /// `file` is the managed policy, which is empty if there are only SOPs and WASM `rules`.
    pub(super) fn enforce_managed(
        &mut self,
        name: &str,
        mut file: PolicyFile,
        rules: &ManagedRules,
    ) {
        self.managed = Managed::new(name, &file, rules);
        let (owns_command_gate, judges_calls) =
            (file.commands.is_present(), rules.judge_calls(&file));
        let locks_approval = self.managed.is_locked(Lock::SelfApproval);

        // A rule in the policy file is enforced by the same detector as its key in an SOP.
        let mut keys = rules.sops.keys.clone();
        keys.extend(
            (locks_approval || !file.gate.closed_lanes.is_empty()).then_some("closed_lanes"),
        );
        file.detectors.0.keep_on(&keys, rules.has_wasm, file.budget.has_caps());
        if judges_calls {
            file.detectors.0.keep_unread_commands_withheld();
        }

        let merged = &mut self.policy;
        let mut left_out = merged.merge(&file, Layer::Managed { owns_command_gate, judges_calls });
        let holds_calls = keys.iter().any(|key| ["closed_lanes", "review_before"].contains(key));
        let holds = match () {
            () if owns_command_gate || holds_calls => ManagedHolds::Everything,
            () if file.egress.asks() => ManagedHolds::Requests,
            () => ManagedHolds::Nothing,
        };
        left_out.push(merged.approvals.keep_holds(&file.approvals, holds));

        let (gate, own) = (&mut merged.gate, &file.gate);
        if judges_calls || file.budget.has_caps() {
            left_out.push(keep_managed(&mut gate.accepted_ungated, &own.accepted_ungated, |api| {
                format!("accept {api} ungated")
            }));
        }
        if locks_approval {
            left_out.push(keep_managed(&mut gate.open_actions, &own.open_actions, |action| {
                format!("open {}", action.token())
            }));
        }
        if rules.sops.has_prose && gate.sends_no_prose && !own.sends_no_prose {
            gate.sends_no_prose = false;
            left_out.push(vec!["send no prose".to_owned()]);
        }
        // A price of nothing would never reach a cap.
        if file.budget.caps_dollars() {
            left_out.push(merged.prices.keep_managed());
        }
        for left_out in left_out.iter().filter(|it| !it.is_empty()) {
            let left_out = left_out.join(", ");
            self.notes.push(format!("{name} overrides other policies, so left out {left_out}"));
        }
    }
}
