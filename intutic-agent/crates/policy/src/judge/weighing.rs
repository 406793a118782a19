//! Weighs the findings on something that has not run yet: a call, a process or a request. Holds
//! are put to a person, approved ones are set aside, and the gravest of the rest stops it.

use std::sync::MutexGuard;

use super::approval::holds;
use super::verdict::report_once;
use super::{Answers, ApprovalRequest, ApprovalStatus, Question};
use crate::detectors::{PendingFinding, RawFinding};
use crate::finding::{Disposition, Finding};
use crate::id::Id;
use crate::session::Session;

pub(super) struct Weighed {
    /// The most serious finding that stops it.
    pub(super) stop: Option<PendingFinding>,
    /// Whether only holds would stop it without an approval.
    pub(super) is_held: bool,
    pub(super) approval: Option<ApprovalStatus>,
    /// The first of the holds that `approval` has cleared.
    pub(super) approved: Option<RawFinding>,
    /// The findings to report.
    pub(super) findings: Vec<Finding>,
}

/// Weighs `pending`, and removes the approved holds from it. With no `ask`, nobody is asked.
///
/// The lock comes back unless there is a question, so the caller can count what may run before
/// another agent is judged.
pub(super) fn weigh<'a>(
    (mut session, node): (MutexGuard<'a, Session>, Id),
    pending: &mut Vec<PendingFinding>,
    answers: &Answers,
    ask: Option<impl FnOnce(&[&RawFinding]) -> ApprovalRequest>,
) -> Result<(MutexGuard<'a, Session>, Weighed), Question> {
    let (holds, mut approval) = (holds(pending), None);
    let is_held = holds.is_some();
    if let Some((ask, holds)) = ask.zip(holds) {
        approval = answers.approval_of(&holds);
        if approval.is_none() {
            drop(session);
            return Err(Question::Approval(ask(&holds).into()));
        }
    }

    let is_granted = approval.as_ref().is_some_and(ApprovalStatus::is_granted);
    let cleared = Vec::from_iter(pending.extract_if(.., |finding| is_granted && finding.stops()));
    let mut findings = Vec::from_iter(cleared.iter().filter_map(PendingFinding::stopping_finding));
    let approved = cleared.into_iter().next().map(|finding| finding.raw);

    // A hold ranks lowest, because a person could approve it.
    let rank = |disposition| (disposition != Disposition::Ask, disposition);
    let stopping = pending.iter().filter(|finding| finding.stops());
    let stop = stopping.rev().max_by_key(|finding| rank(finding.raw.disposition)).cloned();
    findings.extend(pending.iter().filter_map(|finding| match stop {
        // A call that is stopped needs no advice.
        Some(_) => finding.stopping_finding(),
        None => report_once(finding, &mut session, node),
    }));
    Ok((session, Weighed { stop, is_held, approval, approved, findings }))
}
