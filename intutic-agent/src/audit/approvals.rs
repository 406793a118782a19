//! Lists and answers approvals, for the commands and for the console.

use std::path::Path;

use anyhow::{Context, Error, Result};
use intutic_evidence::event::ApprovalState;
use intutic_host::SharedState;
use intutic_host::approvals::{self, Answer, Approval, Lasting, SigningRequest, Unresolved};
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::config::{self, Change, quotable};
use crate::home::State;
use crate::home::trail::Entry;
use crate::support::terminal::counted;

const REPORT_VERSION: u32 = 1;

pub(crate) struct ApprovalStore {
    state: State,
    shared: SharedState,
}

impl ApprovalStore {
    pub(crate) fn open() -> Result<Self> {
        let state = State::of_a_person()?;
        Ok(Self { shared: state.shared(None)?, state })
    }

    /// Lists the open approvals, each with the full text of its action.
    pub(crate) fn list(&self) -> Result<Vec<(Approval, String)>> {
        let open = approvals::open(self.shared.local()).map_err(Error::msg)?;
        open.into_iter().map(|own| self.detail(&own.id).map(|all| (own, all))).collect()
    }

    pub(crate) fn find(&self, id: &str) -> Result<Option<Approval>> {
        let open = approvals::open(self.shared.local()).map_err(Error::msg)?;
        Ok(open.into_iter().find(|own| own.id == id))
    }

    pub(crate) fn detail(&self, id: &str) -> Result<String> {
        approvals::detail(self.shared.local(), id).map_err(Error::msg)
    }

    /// Whether every run that asked for `approval` has ended, or has died.
    pub(crate) fn is_run_over(&self, approval: &Approval) -> bool {
        !approval.waiting.iter().any(|session| self.state.is_running(session))
    }

    /// What a second person signs to approve `id`.
    pub(crate) fn signing_request(&self, id: &str) -> Result<(Approval, SigningRequest)> {
        let approval = self.find(id.trim())?.ok_or_else(|| Unresolved::Unknown(id.to_owned()))?;
        let request = SigningRequest::of(&approval, &self.detail(&approval.id)?)
            .with_context(|| format!("{id} needs no second person; run `intutic approve {id}`"))?;
        Ok((approval, request))
    }

    /// Stores a second person's signature, and returns their name. The run checks it again.
    pub(crate) fn attach_signature(&self, id: &str, signature: &str) -> Result<String> {
        let (approval, request) = self.signing_request(id)?;
        let name = approval.signer(&request.sha256(), signature).with_context(|| {
            format!("that is not the signature of another approver on the request for {id}")
        })?;
        approvals::attach_signature(self.shared.local(), &approval.id, signature)
            .map_err(Error::msg)?;
        Ok(name)
    }

    /// Stores the answer, wakes the calls that wait for it, and saves one that lasts always.
    pub(crate) fn resolve(&self, id: &str, answer: Answer) -> Result<Approval, Unresolved> {
        let note = answer.note.as_deref().map(str::trim).filter(|note| !note.is_empty());
        let answer = Answer { note: note.map(quotable), ..answer };
        approvals::resolve(&self.state.folder, self.shared.local(), id.trim(), &answer, |own| {
            if let Some(line) = own.line_to_save(answer.is_approval)
                && answer.lasting == Lasting::Always
            {
                let change = if answer.is_approval { Change::Always } else { Change::Never };
                config::save(Path::new(&own.workspace), &change(line.to_owned()))
                    .map_err(|error| format!("{error:#}"))?;
            }
            let entry = Entry {
                event: "approval_resolved".to_owned(),
                actor: answer.actor.clone(),
                summary: own.summary.clone(),
                rule: Some(own.rule.clone()),
                reason: own.note.clone().or(Some(own.reason.clone())),
                session: Some(own.session.clone()),
                approval_id: Some(own.id.clone()),
                approved: Some(answer.is_approval),
                note: own.note.clone(),
                canary: own.canary.clone(),
                lasting: Some(answer.lasting).filter(|lasting| *lasting != Lasting::Once),
            };
            let trail = self.state.trail(Path::new(&own.workspace));
            trail.append(&entry).map_err(|error| format!("{error:#}"))
        })
    }

    pub(crate) fn as_json(&self, approval: &Approval, detail: Option<&str>) -> Value {
        let Approval { id, state, workspace, session, subject, summary, rule, reason, .. } =
            approval;
        let time = |seconds: u64| Timestamp::from_second(seconds.cast_signed()).ok();
        json!({
            "approval_id": id, "state": state, "workspace": workspace, "session": session,
            "subject": subject, "summary": summary, "detail": detail, "rule": rule, "reason": reason,
            "canary": approval.canary, "asked": time(approval.asked), "expires": time(approval.expires),
            "actor": approval.actor, "note": approval.note, "lasting": approval.lasting,
            "line": approval.line_to_save(false), "run_is_over": self.is_run_over(approval),
            "approvers": approval.approvers.as_ref().map(|approvers| approvers.names()),
        })
    }

    pub(crate) fn report(&self, listed: &[(Approval, String)]) -> Value {
        let listed = listed.iter().map(|(approval, detail)| self.as_json(approval, Some(detail)));
        json!({"version": REPORT_VERSION, "approvals": Vec::from_iter(listed)})
    }
}

/// Whether `approval` was granted, and a denial would still take it back.
pub(crate) fn can_be_withdrawn(approval: &Approval) -> bool {
    approval.state == ApprovalState::Approved && approval.lasting != Lasting::Always
}

pub(crate) fn time_left(approval: &Approval) -> String {
    match approval.expires.saturating_sub(Timestamp::now().as_second().unsigned_abs()) {
        seconds @ ..120 => counted(seconds, "second"),
        seconds => counted(seconds.div_ceil(60), "minute"),
    }
}
