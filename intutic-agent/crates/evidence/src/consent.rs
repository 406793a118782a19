//! An approver's signature on one held action of someone else's run.

use serde::Serialize;

use crate::event::{Approval, Countersignature};
use crate::keys::{PublicKey, SigningKey};

/// Nothing else that a key signs begins like this.
const PREFIX: &str = "intutic approval v1\n";

/// What the approver signs. The evidence has all of it, so that anyone can check the signature.
#[derive(Serialize)]
pub struct Consent<'a> {
    pub session: &'a str,
    /// The login name of the run's owner.
    pub owner: &'a str,
    pub approval_id: &'a str,
    pub summary: &'a str,
    /// The digest of all that the approver was shown.
    pub request_sha256: &'a str,
}

impl Consent<'_> {
    /// Returns the signature in hexadecimal.
    pub fn sign(&self, key: &SigningKey) -> String {
        hex::encode(key.sign(&self.message()))
    }

    /// The name of the approver who made `signature`. The owner's own key does not count.
    pub fn signer<'k>(&self, signature: &str, approvers: &'k [PublicKey]) -> Option<&'k str> {
        let (signature, message) = (hex::decode(signature.trim()).ok()?, self.message());
        let name = approvers.iter().find(|key| key.has_signed(&message, &signature))?.name()?;
        (!is_same_person(name, self.owner)).then_some(name)
    }

    fn message(&self) -> Vec<u8> {
        [PREFIX.as_bytes(), &serde_json::to_vec(self).unwrap_or_default()].concat()
    }
}

/// Whether two names are one person's. Either may be a login name or a mail address.
pub fn is_same_person(a: &str, b: &str) -> bool {
    let login = |name: &str| name.split('@').next().unwrap_or(name).to_lowercase();
    login(a) == login(b)
}

impl Approval {
    /// Whether its actor is one of `approvers`, and signed for this very action of `session`.
    pub fn is_countersigned(&self, session: &str, approvers: &[PublicKey]) -> bool {
        let Self { approval_id, summary, actor, .. } = self;
        self.countersignature.as_ref().is_some_and(|own| {
            let Countersignature { owner, request_sha256, signature } = own;
            let consent = Consent { session, owner, approval_id, summary, request_sha256 };
            actor.is_some() && consent.signer(signature, approvers) == actor.as_deref()
        })
    }
}
