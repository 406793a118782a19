//! The stored approvals: those that wait for a person, and answered ones that have not been used.

use std::time::Duration;

use intutic_evidence::event::ApprovalState;
use intutic_policy::judge::{ApprovalRequest, ApprovalSubject};
use intutic_store::{Key, Records};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{Approvers, Lasting};
use crate::folder::StateFolder;
use crate::wake::wake_all;

/// The most pending approvals in one workspace. An agent could ask for more than anyone can read.
const MOST_PENDING: usize = 100;
/// For this many seconds, a retry of a denied action is denied without asking again.
const DENIAL_STANDS: u64 = 300;
/// For this many seconds, a saved answer applies to the runs that asked. By then they have reloaded
/// the policy, from which the user can also remove it.
const SAVED_STANDS: u64 = 300;
/// An answer for a session is removed when that ends, or after this many seconds if its run dies.
const SESSION_STANDS: u64 = 30 * 24 * 3600;
/// The most runs that are noted as waiting for one approval.
const MOST_WAITING: usize = 32;
pub const ID_PREFIX: &str = "ap-";

#[derive(Clone, Serialize, Deserialize)]
pub struct Approval {
    pub id: String,
    pub state: ApprovalState,
    pub workspace: String,
    /// The run that asked first.
    pub session: String,
    pub subject: ApprovalSubject,
    pub summary: String,
    pub rule: String,
    pub reason: String,
    pub canary: Vec<String>,
    /// When it was asked for, in seconds since 1970.
    pub asked: u64,
    pub expires: u64,
    pub actor: Option<String>,
    pub note: Option<String>,
    /// How long the answer lasts.
    #[serde(default)]
    pub lasting: Lasting,
    /// The fields of the same names in [`ApprovalRequest`].
    #[serde(default)]
    pub(super) line: Option<String>,
    #[serde(default)]
    pub(super) is_managed: bool,
    /// The live runs that asked before it was answered. A lasting answer applies to them.
    #[serde(default)]
    pub waiting: Vec<String>,
    /// Who may approve, if the run's owner may not.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approvers: Option<Approvers>,
    /// What one of them is said to have signed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) signature: Option<String>,
    /// Whether [`take`] has just created it, so that none of it comes from the store.
    #[serde(skip)]
    pub(super) is_new: bool,
    pub(super) digest: String,
    /// How many seconds it stays pending, and how many it stays usable once it is granted.
    pub(super) lifetime: u64,
}

/// The run that asks for approvals.
pub struct Asker {
    pub workspace: String,
    pub session: String,
    pub expiry: Duration,
    pub approvers: Option<Approvers>,
}

pub struct Answer {
    pub is_approval: bool,
    pub lasting: Lasting,
    pub actor: String,
    pub note: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unresolved {
    #[error(
        "there is no open approval {0:?}: it may have expired or been used; `intutic approvals` \
         lists those that are open"
    )]
    Unknown(String),
    #[error("{0}")]
    Settled(String),
    #[error("{0}")]
    Failed(String),
}

/// Returns the approvals that have not expired, oldest first.
pub fn open(records: &dyn Records) -> Result<Vec<Approval>, String> {
    let (mut all, now): (Vec<Approval>, _) = records.read_one(index_key())?;
    all.retain(|own| now < own.expires);
    Ok(all)
}

/// Returns the full text of the action, to show to a person.
pub fn detail(records: &dyn Records, id: &str) -> Result<String, String> {
    Ok(records.read_one(detail_key(id, 0))?.0)
}

/// Returns the answer to this action, or else its pending approval, which is created if need be. An
/// approval that was granted once is removed from the store.
pub(super) fn take(
    records: &dyn Records,
    request: &ApprovalRequest,
    asker: &Asker,
) -> Result<Approval, String> {
    let (id, lifetime) = (new_id()?, asker.expiry.as_secs());
    let approval = records.change_one(index_key(), |all: &mut Vec<Approval>, now| {
        all.retain(|own| now < own.expires);
        let is_here = |own: &Approval| own.workspace == asker.workspace;
        let exact = all.iter().position(|own| {
            is_here(own) && own.digest == request.digest && own.lasting == Lasting::Once
        });
        let new = Approval::pending(&id, request, asker, now);
        match (exact, standing(all, request, &new)) {
            (Some(at), _) if all[at].state == ApprovalState::Denied => return Ok(all[at].clone()),
            // The standing answer also settles what was asked before it was given.
            (Some(at), Some(answer)) => return Ok(Approval { id: all.remove(at).id, ..answer }),
            (None, Some(answer)) => return Ok(answer),
            (Some(at), None) if all[at].state == ApprovalState::Approved => {
                return Ok(all.remove(at));
            }
            (Some(at), None) => {
                let waiting = &mut all[at].waiting;
                waiting.retain(|session| *session != asker.session);
                waiting.push(asker.session.clone());
                waiting.drain(..waiting.len().saturating_sub(MOST_WAITING));
                return Ok(all[at].clone());
            }
            (None, None) => {}
        }
        let pending = all.iter().filter(|own| is_here(own) && own.state == ApprovalState::Pending);
        if pending.count() >= MOST_PENDING {
            return Err(format!("{MOST_PENDING} approvals are pending already; answer some"));
        }
        all.push(new.clone());
        Ok(Approval { is_new: true, ..new })
    })??;
    if approval.id == id {
        let key = detail_key(&id, 2 * lifetime + DENIAL_STANDS);
        records.change_one(key, |detail: &mut String, _| detail.clone_from(&request.detail))?;
    }
    Ok(approval)
}

/// The lasting answer that a person or the policy has given to `new`. A denial wins.
fn standing(all: &[Approval], request: &ApprovalRequest, new: &Approval) -> Option<Approval> {
    let covers = |own: &&Approval| {
        own.lasting != Lasting::Once
            && own.waiting.contains(&new.session)
            && own.line == new.line
            && (own.line.is_some() || own.digest == new.digest)
            && (own.state == ApprovalState::Denied || !new.is_managed)
    };
    let of_people = all.iter().filter(covers).map(|own| {
        let Approval { id, state, actor, note, .. } = own.clone();
        Approval { id, state, actor, note, ..new.clone() }
    });
    let of_policy = request.standing.iter().map(|(is_approval, entry)| Approval {
        // Each use has the same id, so that the attestation lists the entry once.
        id: format!("{ID_PREFIX}{}", hex::encode(&Sha256::digest(&entry.line)[..5])),
        state: if *is_approval { ApprovalState::Approved } else { ApprovalState::Denied },
        actor: Some(entry.file.clone()),
        note: (!is_approval).then(|| "it is never approved in this project".to_owned()),
        ..new.clone()
    });
    of_people.chain(of_policy).min_by_key(|own| own.state != ApprovalState::Denied)
}

/// Notes that a run has ended, which ends the answers that were given for it.
pub(super) fn leave(records: &dyn Records, session: &str) -> Result<(), String> {
    records.change_one(index_key(), |all: &mut Vec<Approval>, _| {
        all.iter_mut().for_each(|own| own.waiting.retain(|other| other != session));
        all.retain(|own| own.lasting != Lasting::Session || !own.waiting.is_empty());
        // Only the run that asked would accept a signature.
        all.retain(|own| own.approvers.is_none() || own.session != session);
    })
}

/// Stores an approver's signature, after which [`resolve`] takes the approval.
pub fn attach_signature(records: &dyn Records, id: &str, signature: &str) -> Result<(), String> {
    records.change_one(index_key(), |all: &mut Vec<Approval>, _| {
        for own in all.iter_mut().filter(|own| own.id == id) {
            own.signature = Some(signature.to_owned());
        }
    })
}

impl Approval {
    fn pending(id: &str, request: &ApprovalRequest, asker: &Asker, now: u64) -> Self {
        let lifetime = asker.expiry.as_secs();
        Self {
            id: id.to_owned(),
            state: ApprovalState::Pending,
            workspace: asker.workspace.clone(),
            session: asker.session.clone(),
            subject: request.subject,
            summary: request.summary.clone(),
            rule: request.rule.clone(),
            reason: request.reason.clone(),
            canary: request.canary.iter().map(|name| (*name).to_owned()).collect(),
            asked: now,
            expires: now + lifetime,
            actor: None,
            note: None,
            lasting: Lasting::Once,
            line: request.line.clone(),
            is_managed: request.is_managed,
            waiting: vec![asker.session.clone()],
            approvers: asker.approvers.clone(),
            signature: None,
            is_new: false,
            digest: request.digest.clone(),
            lifetime,
        }
    }

    pub(super) fn pending_until(&self) -> u64 {
        self.asked.saturating_add(self.lifetime)
    }

    /// Says why `answer` cannot be given, if it cannot.
    fn objection(&self, Answer { is_approval, lasting, .. }: &Answer) -> Option<String> {
        let (id, actor) = (&self.id, self.actor.as_deref().unwrap_or_default());
        let is_longer = *lasting > self.lasting;
        let unsigned = self.approvers.as_ref().filter(|_| self.signature.is_none());
        match (self.state, is_approval) {
            (ApprovalState::Pending, true) if let Some(approvers) = unsigned => {
                Some(approvers.instructions(id))
            }
            (ApprovalState::Denied, _) if *is_approval || !is_longer => {
                Some(format!("{actor} has already denied {id}"))
            }
            (ApprovalState::Approved, true) if !is_longer => {
                Some(format!("{actor} has already approved {id}"))
            }
            _ if self.lasting == Lasting::Always && *lasting != Lasting::Always => {
                Some(format!("{actor} has saved {id} in the policy; remove it from `always` there"))
            }
            _ => (self.can_last(*lasting, *is_approval).err())
                .map(|cause| format!("the answer to {id} cannot last that long: {cause}")),
        }
    }
}

/// Stores a person's answer, but only if `record` succeeds. A granted approval can still be denied
/// until it is used.
pub fn resolve(
    state: &StateFolder,
    records: &dyn Records,
    id: &str,
    answer: &Answer,
    record: impl Fn(&Approval) -> Result<(), String>,
) -> Result<Approval, Unresolved> {
    let resolved = records.change_one(index_key(), |all: &mut Vec<Approval>, now| {
        let own = all.iter_mut().find(|own| own.id == id && now < own.expires);
        let own = own.ok_or_else(|| Unresolved::Unknown(id.to_owned()))?;
        if let Some(objection) = own.objection(answer) {
            return Err(Unresolved::Settled(objection));
        }
        let Answer { is_approval, lasting, actor, note } = answer;
        let state = if *is_approval { ApprovalState::Approved } else { ApprovalState::Denied };
        let lasts = match lasting {
            _ if *is_approval && own.approvers.is_some() => own.pending_until().saturating_sub(now),
            Lasting::Once if *is_approval => own.lifetime,
            Lasting::Once => DENIAL_STANDS,
            Lasting::Session => SESSION_STANDS,
            Lasting::Always => SAVED_STANDS,
        };
        let (expires, lasting) = (now + lasts, *lasting);
        let (actor, note) = (Some(actor.clone()), note.clone());
        let resolved = Approval { state, expires, lasting, actor, note, ..own.clone() };
        record(&resolved).map_err(Unresolved::Failed)?;
        *own = resolved.clone();
        Ok(resolved)
    });
    resolved.map_err(Unresolved::Failed)?.inspect(|_| wake_all(state))
}

fn new_id() -> Result<String, String> {
    let mut random = [0; 5];
    aws_lc_rs::rand::fill(&mut random).map_err(|_| "there is no randomness for an id")?;
    Ok(format!("{ID_PREFIX}{}", hex::encode(random)))
}

fn index_key() -> Key {
    Key { name: "approvals".to_owned(), lifetime: None }
}

fn detail_key(id: &str, lifetime: u64) -> Key {
    Key { name: format!("approval:{id}"), lifetime: Some(lifetime) }
}
