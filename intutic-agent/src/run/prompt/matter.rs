//! What a question is about: how it is put to the person, and how an answer is carried out.

use std::path::Path;

use anyhow::Result;
use intutic_egress::{Egress, Rule, spelled};
use intutic_evidence::event::{ApprovalState, Event};
use intutic_host::Journal;
use intutic_host::approvals::{Answer, Approval, Lasting};
use intutic_host::questions::NewHost;
use intutic_policy::judge::ApprovalSubject;
use nix::unistd::geteuid;

use super::page::{Choice, Page};
use crate::audit::approvals::ApprovalStore;
use crate::config::{self, Change, quotable};
use crate::home::trail;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Reply {
    pub(super) is_approval: bool,
    pub(super) lasting: Lasting,
}

pub(super) trait Matter {
    fn page(&self, choices: Vec<Choice>) -> Page;
    fn can_take(&self, reply: Reply) -> bool;
    /// Whether it still needs an answer, which could also come from another terminal.
    fn is_open(&self) -> bool;
    fn carry_out(&self, reply: Reply) -> Result<()>;
}

impl Reply {
    pub(super) const ALLOW_ONCE: Self = Self { is_approval: true, lasting: Lasting::Once };
    pub(super) const DENY_ONCE: Self = Self { is_approval: false, lasting: Lasting::Once };

    /// The four choices, in their fixed order. The last is the longest denial that is possible.
    pub(super) fn choices(matter: &dyn Matter) -> [Self; 4] {
        let allow = |lasting| Self { is_approval: true, lasting };
        let denials =
            [Lasting::Always, Lasting::Session].map(|lasting| Self { is_approval: false, lasting });
        let deny = denials.into_iter().find(|own| matter.can_take(*own));
        let [session, always] = [Lasting::Session, Lasting::Always].map(allow);
        [Self::ALLOW_ONCE, session, always, deny.unwrap_or(Self::DENY_ONCE)]
    }

    pub(super) fn label(self) -> &'static str {
        match (self.is_approval, self.lasting) {
            (true, Lasting::Once) => "Allow once",
            (true, Lasting::Session) => "Allow for this session",
            (true, Lasting::Always) => "Always allow in this project",
            (false, Lasting::Once) => "Deny",
            (false, Lasting::Session) => "Deny for this session",
            (false, Lasting::Always) => "Never allow in this project",
        }
    }
}

pub(super) struct HostMatter<'a> {
    pub(super) new: &'a NewHost,
    pub(super) workspace: &'a Path,
    pub(super) egress: &'a Egress,
    pub(super) journal: &'a Journal,
}

impl HostMatter<'_> {
    pub(super) fn rule(&self) -> String {
        spelled(&self.new.host, self.new.port)
    }
}

impl Matter for HostMatter<'_> {
    fn page(&self, choices: Vec<Choice>) -> Page {
        let NewHost { program, request, .. } = self.new;
        let traffic = match request {
            Some(request) => ("Request", request.clone()),
            None => (
                "Note",
                "Unless it is HTTP, the traffic is relayed unread, and the run's grade is then \
                 proxy-only."
                    .to_owned(),
            ),
        };
        let facts = vec![traffic, ("Program", program.clone())];
        Page { title: "Allow this new host?", subject: self.rule(), facts, choices, failure: None }
    }

    fn can_take(&self, reply: Reply) -> bool {
        reply.lasting != Lasting::Always || config::policy_to_save(self.workspace).is_ok()
    }

    fn is_open(&self) -> bool {
        self.egress.offer(&self.new.host, self.new.port).is_some()
    }

    fn carry_out(&self, Reply { is_approval, lasting }: Reply) -> Result<()> {
        let rule = self.rule().parse::<Rule>()?;
        if lasting == Lasting::Always {
            let change = if is_approval { Change::Allow } else { Change::Deny };
            config::save(self.workspace, &change(rule.clone()))?;
        }
        let once = lasting == Lasting::Once;
        if is_approval {
            let (rule, uid) = (quotable(&self.rule()), geteuid().as_raw());
            self.journal.announce(&Event::Allowed { rule, uid, once })?;
        }
        match is_approval {
            _ if once => {}
            true => self.egress.allow(rule),
            false => self.egress.deny(rule),
        }
        Ok(())
    }
}

pub(super) struct HeldMatter {
    store: ApprovalStore,
    pub(super) approval: Approval,
    detail: String,
}

impl HeldMatter {
    /// Finds none that the person at this terminal may not approve.
    pub(super) fn find(id: &str) -> Result<Option<Self>> {
        let store = ApprovalStore::open()?;
        let found = store.find(id)?.filter(|own| own.approvers.is_none());
        let found = found.map(|own| store.detail(id).map(|detail| (own, detail)));
        Ok(found.transpose()?.map(|(approval, detail)| Self { store, approval, detail }))
    }
}

impl Matter for HeldMatter {
    fn page(&self, choices: Vec<Choice>) -> Page {
        let Approval { id, rule, reason, canary, .. } = &self.approval;
        // The line that a lasting answer covers is also the clearest name for the action.
        let line = self.approval.line_to_save(false);
        let mut facts = vec![("Reason", reason.clone())];
        facts.extend((!canary.is_empty()).then(|| ("Canary", canary.join(", "))));
        if line.is_some() && self.approval.subject == ApprovalSubject::Request {
            facts.push(("Note", "Answers 2 to 4 hold whatever the headers and body.".to_owned()));
        }
        facts.extend(line.map(|_| ("In full", self.detail.clone())));
        facts.push(("Rule", format!("{rule} ({id})")));
        let subject = line.unwrap_or(&self.detail).to_owned();
        Page { title: "Allow this action?", subject, facts, choices, failure: None }
    }

    fn can_take(&self, Reply { is_approval, lasting }: Reply) -> bool {
        let has_policy = || config::policy_to_save(Path::new(&self.approval.workspace)).is_ok();
        self.approval.can_last(lasting, is_approval).is_ok()
            && (lasting != Lasting::Always || has_policy())
    }

    fn is_open(&self) -> bool {
        let found = self.store.find(&self.approval.id).ok().flatten();
        found.is_some_and(|own| own.state == ApprovalState::Pending)
    }

    fn carry_out(&self, Reply { is_approval, lasting }: Reply) -> Result<()> {
        let answer = Answer { is_approval, lasting, actor: trail::this_user(), note: None };
        Ok(self.store.resolve(&self.approval.id, answer).map(drop)?)
    }
}
