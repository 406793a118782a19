//! What a detector is given to look at.

use std::collections::BTreeSet;
use std::sync::Arc;

use intutic_actions::Act;

use super::{RawFinding, Threshold, Tuning};
use crate::budget::{BudgetStatus, Limit};
use crate::calls::{Call, Ledger, Step, Steps, Toolset};
use crate::finding::Disposition;
use crate::graph::{GraphView, Node, Overlap};
use crate::id::Id;
use crate::rules::Transitions;
use crate::rules::commands::CommandGate;
use crate::rules::sop::{Material, Rules, Subject};

/// The rules and settings that one detector works with.
pub(crate) struct Setup<'a> {
    pub(crate) id: &'static str,
    pub(crate) rules: &'a Rules,
    pub(crate) tuning: &'a Tuning,
    pub(crate) gate: &'a CommandGate,
    pub(crate) transitions: Option<&'a Transitions>,
    /// Whether `rules` are those of one shadow SOP.
    pub(crate) is_shadow: bool,
}

impl Setup<'_> {
    pub(super) fn value(&self, threshold: &Threshold) -> f64 {
        self.tuning.value(self.id, threshold)
    }

    pub(super) fn count(&self, threshold: &Threshold) -> usize {
        self.value(threshold) as usize
    }

    /// An id that is equal for two steps that count as the same call.
    pub(super) fn identity(&self, step: &Step) -> Id {
        if self.tuning.compares_names { Id::quick([&*step.name]) } else { step.signature }
    }

    pub(super) fn is_stale(&self, step: &Step) -> bool {
        self.tuning.compares_names || step.is_stale
    }

    /// Returns up to `most` of the latest steps in which to look for a cycle, if the newest repeats
    /// an earlier one. They start after the last wait, because polling a job is not a cycle.
    pub(super) fn cycle_window<'t>(
        &self,
        steps: &'t Steps,
        most: usize,
    ) -> Option<&'t [Arc<Step>]> {
        let turn = steps.turn();
        let steps = turn.iter().rev().take(most);
        let count = steps.take_while(|step| self.tuning.compares_names || !step.waits).count();
        let steps = &turn[turn.len() - count..];
        self.is_stale(steps.last()?).then_some(steps)
    }

    /// An id that is equal for the same set of calls, in any order.
    pub(super) fn topic_of(&self, steps: &[Arc<Step>]) -> Id {
        let identities = BTreeSet::from_iter(steps.iter().map(|step| self.identity(step)));
        identities.iter().map(Id::as_bytes).fold(Id::default(), Id::quick_child)
    }

    pub(super) fn sameness(&self) -> &'static str {
        if self.tuning.compares_names { "" } else { " with the same arguments and result" }
    }
}

/// A call, and what the session had done before it.
pub(crate) struct Attempt<'a> {
    pub(crate) call: &'a Call,
    pub(crate) arguments: &'a str,
    pub(crate) ledger: &'a Ledger,
    pub(crate) previous: Option<&'a Step>,
    /// For an action that no call shows: present if tests ran before it in the same call, and true
    /// if they are known to have passed.
    pub(crate) behind_tests: Option<bool>,
    pub(crate) seen: Seen,
    pub(crate) now: u64,
    pub(crate) origin: Origin,
}

/// Where an action is seen.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Seen {
    InCall,
    /// In a process's arguments or in its traffic.
    InProcess,
    /// The same, for a process that a test run has started. Those tests cannot have ended yet.
    InSuite(Suite),
    /// In a process, after it was judged in its call. Only the tests' result can be new.
    Again,
}

/// What a test suite deploys to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Suite {
    /// A test runner deploys to a host port, such as a throwaway cluster's.
    Local,
    Other,
}

/// Where a call comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Origin {
    /// A model's reply, or a program that may be doing what a model asked.
    Agent,
    /// The command that the person gave `intutic run`.
    Person,
    /// A conversation's history. The call has run already, and no gate saw it.
    History,
}

impl<'a> Attempt<'a> {
    /// A call that an agent makes at the time `now`.
    pub(crate) fn new(
        call: &'a Call,
        arguments: &'a str,
        ledger: &'a Ledger,
        previous: Option<&'a Step>,
        now: u64,
    ) -> Self {
        let (seen, origin) = (Seen::InCall, Origin::Agent);
        Self { call, arguments, ledger, previous, now, behind_tests: None, seen, origin }
    }

    /// Whether any action or edit of the call is at one of these positions.
    pub(super) fn acts_within(&self, positions: std::ops::Range<usize>) -> bool {
        let acts = self.call.reading.acts.iter().map(|act| act.position);
        acts.chain(self.call.edits()).any(|position| positions.contains(&position))
    }

    /// Describes the first occurrence of `subject` in the call, for a message.
    pub(super) fn describe(&self, subject: &Subject) -> String {
        self.describe_act(subject, self.call.occurrences(subject).first().copied().flatten())
    }

    /// Describes the occurrence `act` of `subject`, for a message.
    pub(super) fn describe_act(&self, subject: &Subject, act: Option<&Act>) -> String {
        match act {
            Some(act) if self.call.name.is_empty() && act.words.is_empty() => {
                format!("{} ({subject})", act.command)
            }
            Some(act) => format!("`{}` ({subject})", act.command),
            _ => format!("`{subject}`"),
        }
    }
}

/// A text that the model is to read.
pub(crate) struct InputText<'a> {
    pub(crate) source: Source<'a>,
    pub(crate) techniques: &'a [&'static str],
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Prompt,
    System,
    /// The result of the tool with this name.
    Result(&'a str),
    Description(&'a str),
}

/// A request as a whole.
pub(crate) struct RequestView<'a> {
    pub(crate) harness: &'a str,
    /// The size of the context, without images and ciphertext.
    pub(crate) bytes: u64,
    /// The DLP patterns that match in the request.
    pub(crate) patterns: &'a BTreeSet<&'static str>,
    pub(crate) materials: &'a BTreeSet<Material>,
    pub(crate) toolset: &'a Toolset,
    pub(crate) steps: &'a Steps,
    pub(crate) ledger: &'a Ledger,
    pub(crate) node: &'a Node,
    pub(crate) graph: &'a GraphView,
    pub(crate) overlap: Option<&'a Overlap>,
    pub(crate) spending: &'a BudgetStatus,
}

impl RequestView<'_> {
    /// Returns a denial if the request does not fit under `limit`, which the message calls `name`.
    pub(super) fn over(
        &self,
        limit: Limit,
        rule: &str,
        name: &str,
        advice: &'static str,
    ) -> Option<RawFinding> {
        let reason = self.spending.describe(self.spending.short_of(limit)?, name);
        Some(RawFinding::new(Disposition::Deny, rule, reason, advice).lasting_for(self.node))
    }
}
