//! `verify --managed`: the run must have had exactly these managed files, from start to end.

use std::path::Path;

use anyhow::{Context, Result};
use intutic_evidence::event::{Approval, ApprovalState, Input, InputKind};
use intutic_evidence::{Predicate, is_same_person};

use crate::config::{Lock, ManagedFiles};

pub(super) struct ManagedDemand {
    files: ManagedFiles,
    /// A folder was named, so the SOPs and the WASM rules are demanded too.
    is_whole: bool,
}

impl ManagedDemand {
    pub(super) fn read(path: &Path) -> Result<Self> {
        Ok(Self { files: ManagedFiles::read(path).context("--managed")?, is_whole: path.is_dir() })
    }

    pub(super) fn unmet(&self, predicate: &Predicate) -> Option<String> {
        let (demanded, inputs) = (&self.files.inputs, &predicate.run.inputs);
        let counts =
            |own: &&Input| own.kind == InputKind::Managed || self.is_whole && own.kind.is_managed();
        let is_among = |all: &[Input], own: &Input| {
            all.iter().any(|other| (other.kind, &other.sha256) == (own.kind, &own.sha256))
        };
        if predicate.traffic.managed_changed {
            return Some("the managed files changed during the run".to_owned());
        }
        if let Some(Input { name, .. }) = demanded.iter().find(|own| !is_among(inputs, own)) {
            return Some(format!("the run's managed files did not have {name} as it is here"));
        }
        if let Some(own) = inputs.iter().filter(counts).find(|own| !is_among(demanded, own)) {
            let Input { name, sha256, .. } = own;
            return Some(format!("the run also had {name} ({sha256:.12}), which --managed lacks"));
        }
        self.missing_lock(predicate).or_else(|| self.unsigned_approval(predicate))
    }

    /// An earlier release reads some policies without locking what they need.
    fn missing_lock(&self, Predicate { run, .. }: &Predicate) -> Option<String> {
        let lock = self.files.managed.locks().into_iter().find(|lock| !run.is_locked(lock))?;
        Some(format!("the run did not lock `{lock}`, as the managed policy does"))
    }

    fn unsigned_approval(&self, Predicate { run, traffic, .. }: &Predicate) -> Option<String> {
        let managed = Some(&self.files.managed).filter(|own| own.is_locked(Lock::SelfApproval))?;
        let policy = run.inputs.iter().find(|own| own.kind == InputKind::Managed);
        let is_sound = |own: &&Approval| {
            let actor = own.actor.as_deref().unwrap_or_default();
            let is_owners =
                run.origin.user.as_ref().is_some_and(|user| is_same_person(user, actor));
            policy.is_some_and(|policy| policy.name == actor)
                || !is_owners && own.is_countersigned(&run.session, &managed.approvers)
        };
        let mut used = traffic.approvals.iter().filter(|own| own.state == ApprovalState::Approved);
        let Approval { approval_id, summary, .. } = used.find(|own| !is_sound(own))?;
        Some(format!("no other approver signed {approval_id} ({summary})"))
    }
}
