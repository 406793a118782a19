//! A run's side of approvals: it asks a person, waits for the answer, and logs both.

mod countersigning;
mod lasting;
mod records;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use countersigning::Asked;
pub use countersigning::{Approvers, REQUEST_VERSION, SigningRequest};
use intutic_evidence::event::{self, ApprovalState, Countersignature, Event};
use intutic_policy::judge::{ApprovalRequest, ApprovalStatus, Approver};
use intutic_store::Records;
use jiff::Timestamp;
pub use lasting::Lasting;
pub use records::{
    Answer, Approval, Asker, ID_PREFIX, Unresolved, attach_signature, detail, open, resolve,
};

use crate::blocking::lock;
use crate::environment::Wakeup;
use crate::live_run::LiveRun;
use crate::wake::Listener;

/// Tells the person about a pending approval whose call waits.
pub type Notify = Box<dyn Fn(&Approval) + Send + Sync>;

pub struct Approvals {
    /// How long a held call waits in its stream.
    pub(crate) wait: Duration,
    run: Arc<LiveRun>,
    asker: Asker,
    notify: Notify,
    /// The state in which this run last logged each approval, by its id.
    logged: Mutex<HashMap<String, ApprovalState>>,
    asked: Asked,
}

impl Approvals {
    pub fn new(run: Arc<LiveRun>, asker: Asker, wait: Duration, notify: Notify) -> Self {
        Self { wait, run, asker, notify, logged: Mutex::default(), asked: Asked::default() }
    }

    /// Uses up a granted approval for this action, or asks for one, and logs the result.
    pub(crate) fn ask(&self, request: &ApprovalRequest) -> ApprovalStatus {
        let taken = take(self.run.shared.local(), request, &self.asker, &self.asked);
        let (approval, countersignature) = match taken {
            Ok(taken) => taken,
            Err(cause) => return ApprovalStatus::Unavailable(cause),
        };
        let (id, state) = (approval.id.clone(), approval.state);
        let mut logged = lock(&self.logged);
        if logged.insert(id.clone(), state) != Some(state) || state != ApprovalState::Pending {
            let event = event_of(&approval, state, countersignature);
            if let Err(error) = self.run.journal.announce(&event) {
                return ApprovalStatus::Unavailable(error.to_string());
            }
        }
        let approver =
            if self.asker.approvers.is_some() { Approver::SecondPerson } else { Approver::Owner };
        match state {
            ApprovalState::Pending => ApprovalStatus::Pending(id, approver),
            ApprovalState::Approved => ApprovalStatus::Granted(id),
            ApprovalState::Denied => ApprovalStatus::Denied(id, approval.note),
        }
    }

    /// Logs the answers that came after their calls had stopped waiting, and ends those that were
    /// given for this session. An approval that was not used stays pending, and gets its actor.
    pub(crate) fn close(&self) {
        let (logged, records) = (lock(&self.logged), self.run.shared.local());
        if logged.is_empty() {
            return;
        }
        for own in open(records).unwrap_or_default() {
            let is_denied = own.state == ApprovalState::Denied;
            // A signature is checked only when it is used.
            let is_believed = self.asker.approvers.is_none() || is_denied;
            if own.actor.is_some()
                && is_believed
                && logged.get(&own.id) == Some(&ApprovalState::Pending)
            {
                let state = if is_denied { own.state } else { ApprovalState::Pending };
                self.run.journal.record(&event_of(&own, state, None));
            }
        }
        if let Err(error) = records::leave(records, &self.run.session) {
            tracing::warn!("this session's answers stay stored until they expire: {error}");
        }
    }

    pub(crate) fn notify(&self, id: &str) {
        tracing::info!("a call waits for the approval {id}");
        self.find(id).iter().for_each(&self.notify);
    }

    pub(crate) fn wakeup(&self, id: &str, until: Instant) -> Wakeup {
        // Listen before reading the approval, so that an answer given in between is not missed.
        let listener = Listener::new(&self.run.state);
        let pending = self.find(id).filter(|approval| approval.state == ApprovalState::Pending);
        let Some(Approval { expires, .. }) = pending.filter(|_| !self.run.is_killed_here()) else {
            return Box::pin(std::future::ready(()));
        };
        let left = expires.saturating_sub(Timestamp::now().as_second().unsigned_abs());
        let until = until.min(Instant::now() + Duration::from_secs(left));
        let woken = async move {
            if let Err(error) = async { listener?.woken().await }.await {
                tracing::warn!("an answer will be noticed only when the call's wait ends: {error}");
                std::future::pending().await
            }
        };
        Box::pin(async move { drop(tokio::time::timeout_at(until.into(), woken).await) })
    }

    fn find(&self, id: &str) -> Option<Approval> {
        open(self.run.shared.local()).ok()?.into_iter().find(|approval| approval.id == id)
    }
}

fn event_of(
    Approval { id, actor, summary, rule, reason, .. }: &Approval,
    state: ApprovalState,
    countersignature: Option<Countersignature>,
) -> Event {
    let [approval_id, summary, rule, reason] = [id, summary, rule, reason].map(String::clone);
    let actor = actor.clone();
    let record =
        event::Approval { approval_id, state, actor, summary, rule, reason, countersignature };
    Event::Approval(record.into())
}

/// Like [`records::take`]. If a second person must approve, an approval counts only with their
/// signature, or as a standing answer, which only the managed policy can then give.
fn take(
    records: &dyn Records,
    request: &ApprovalRequest,
    asker: &Asker,
    asked: &Asked,
) -> Result<(Approval, Option<Countersignature>), String> {
    if asker.approvers.is_none() {
        return Ok((records::take(records, request, asker)?, None));
    }
    let mut request = request.clone();
    (request.digest, request.is_managed) = (format!("{} {}", asker.session, request.digest), true);
    // Taking an approval that does not hold up removes it, so the second round asks again.
    for _ in 0..2 {
        let approval = records::take(records, &request, asker)?;
        if approval.is_new {
            asked.remember(&approval, &request);
        }
        match approval.state {
            ApprovalState::Pending => return Ok((Approval { actor: None, ..approval }, None)),
            ApprovalState::Denied => return Ok((approval, None)),
            ApprovalState::Approved if request.standing.is_some() => return Ok((approval, None)),
            ApprovalState::Approved => {
                if let Some((approval, signature)) = asked.redeem(&approval, &request) {
                    return Ok((approval, Some(signature)));
                }
            }
        }
    }
    Err("the stored approvals have no approver's signature".to_owned())
}
