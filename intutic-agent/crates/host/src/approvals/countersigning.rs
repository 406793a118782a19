//! Approvals that only a second person can give, by signing the held action with their own key.
//!
//! The run's owner can edit the stored approvals, so the run believes none of them. It remembers
//! what it asked, checks the signature against that, and forgets the question once it is answered.

use std::collections::HashMap;
use std::sync::Mutex;

use intutic_evidence::event::Countersignature;
use intutic_evidence::{Consent, PublicKey, SigningKey, is_same_person};
use intutic_policy::judge::ApprovalRequest;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::Approval;
use crate::blocking::lock;

pub const REQUEST_VERSION: u32 = 1;

/// Who may approve, as it is stored with a pending approval.
#[derive(Clone, Serialize, Deserialize)]
pub struct Approvers {
    /// The managed policy's path.
    file: String,
    /// The login name of the run's owner.
    owner: String,
    /// The keys, as the text of a signers file.
    signers: String,
}

/// All that an approver is shown and signs for. It contains no secret.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SigningRequest {
    pub version: u32,
    pub approval_id: String,
    pub session: String,
    pub owner: String,
    pub workspace: String,
    pub summary: String,
    pub rule: String,
    pub reason: String,
    pub canary: Vec<String>,
    pub detail: String,
    /// When the signature stops counting, in seconds since 1970.
    pub expires: u64,
}

/// A run's memory of what it has asked.
#[derive(Default)]
pub(super) struct Asked(Mutex<HashMap<String, Question>>);

struct Question {
    /// The approval as the run created it.
    approval: Approval,
    request_sha256: String,
}

impl Approvers {
    /// Leaves out the keys of the `owner`, who signs the run's evidence with `own_key`.
    pub fn new(file: &str, keys: &[PublicKey], (owner, own_key): (&str, &PublicKey)) -> Self {
        let own_key = keys.iter().find(|key| key.fingerprint() == own_key.fingerprint());
        let own_names =
            Vec::from_iter(own_key.and_then(PublicKey::name).into_iter().chain([owner]));
        let entries = keys.iter().filter_map(|key| {
            let is_other = |name: &&str| !own_names.iter().any(|own| is_same_person(own, name));
            key.to_signers_entry(key.name().filter(is_other)?).ok()
        });
        Self { file: file.to_owned(), owner: owner.to_owned(), signers: entries.collect() }
    }

    pub fn names(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.keys().iter().filter_map(|key| Some(key.name()?.to_owned())));
        names.sort();
        names.dedup();
        names
    }

    /// Tells the owner how the approval `id` can be given.
    pub fn instructions(&self, id: &str) -> String {
        let locked = format!("the managed policy {} forbids approving one's own agent", self.file);
        match self.names().join(" or ") {
            nobody if nobody.is_empty() => format!("{locked}, and names no other approver"),
            names => format!(
                "{locked}; keep the run open, and send the output of `intutic approvals {id} \
                 --request` to {names}, who signs it with `intutic countersign`"
            ),
        }
    }

    fn keys(&self) -> Vec<PublicKey> {
        PublicKey::all_from_signers(self.signers.as_bytes()).unwrap_or_default()
    }
}

impl SigningRequest {
    /// Returns `None` for an approval that needs no second person.
    pub fn of(approval: &Approval, detail: &str) -> Option<Self> {
        let expires = approval.pending_until();
        let Approval { id, session, workspace, summary, rule, reason, canary, approvers, .. } =
            approval.clone();
        Some(Self {
            version: REQUEST_VERSION,
            approval_id: id,
            owner: approvers?.owner,
            detail: detail.to_owned(),
            session,
            workspace,
            summary,
            rule,
            reason,
            canary,
            expires,
        })
    }

    pub fn sign(&self, key: &SigningKey) -> String {
        let Self { session, owner, approval_id, summary, .. } = self;
        Consent { session, owner, approval_id, summary, request_sha256: &self.sha256() }.sign(key)
    }

    pub fn sha256(&self) -> String {
        hex::encode(Sha256::digest(serde_json::to_vec(self).unwrap_or_default()))
    }
}

impl Approval {
    /// The approver who signed the request that has this digest, if one did.
    pub fn signer(&self, request_sha256: &str, signature: &str) -> Option<String> {
        let Self { id: approval_id, session, summary, .. } = self;
        let approvers @ Approvers { owner, .. } = self.approvers.as_ref()?;
        let consent = Consent { session, owner, approval_id, summary, request_sha256 };
        consent.signer(signature, &approvers.keys()).map(str::to_owned)
    }
}

impl Asked {
    /// `approval` must be one that this run has just created.
    pub(super) fn remember(&self, approval: &Approval, action: &ApprovalRequest) {
        let Some(request) = SigningRequest::of(approval, &action.detail) else { return };
        let mut asked = lock(&self.0);
        asked.retain(|_, own| own.is_open());
        let question = Question { approval: approval.clone(), request_sha256: request.sha256() };
        asked.insert(approval.id.clone(), question);
    }

    /// Uses up the question that `stored` claims to answer. If an approver signed for this very
    /// action, returns the approval as it was asked, with that person as its actor.
    pub(super) fn redeem(
        &self,
        stored: &Approval,
        action: &ApprovalRequest,
    ) -> Option<(Approval, Countersignature)> {
        let question = lock(&self.0).remove(&stored.id);
        let Question { approval, request_sha256, .. } =
            question.filter(|own| own.is_open() && own.approval.digest == action.digest)?;
        let signature = stored.signature.as_deref()?.trim().to_owned();
        let actor = Some(approval.signer(&request_sha256, &signature)?);
        let owner = approval.approvers.as_ref()?.owner.clone();
        let approved = Approval { state: stored.state, actor, ..approval };
        Some((approved, Countersignature { owner, request_sha256, signature }))
    }
}

impl Question {
    fn is_open(&self) -> bool {
        Timestamp::now().as_second().unsigned_abs() < self.approval.pending_until()
    }
}
