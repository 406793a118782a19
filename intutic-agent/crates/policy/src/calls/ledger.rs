//! What all the session's agents have done. Nothing expires from it, so an agent cannot push out a
//! count, a prerequisite or a taint by making many other calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use intutic_actions::{Action, Actions};
use serde::{Deserialize, Serialize};

use super::Call;
use super::call::Shape;
use super::order::CallOrder;
use crate::rules::commands::Written;
use crate::rules::sop::{Material, Subject};

/// Past this many kinds of call, tools are no longer counted, and each is treated as over any
/// ceiling.
const KINDS: usize = 4096;

#[derive(Debug, Default)]
pub(crate) struct Ledger {
    own: Tally,
    /// The counts of the earlier runs whose conversations this run resumes, by session id.
    earlier: BTreeMap<String, Tally>,
    /// The counts of the other runs in the graph, by session id.
    pub(crate) peers: BTreeMap<String, Tally>,
    pub(crate) order: CallOrder,
    pub(crate) written: Written,
    calls: u64,
    last_edit: Option<Moment>,
    last_test: Option<Moment>,
    /// When the tests passed, if their latest run did and no file has changed since.
    pub(crate) passed_at: Option<u64>,
    /// Whether the kernel should have seen how the latest tests ended, and did not. They then count
    /// for a call, whose tool may run elsewhere, but not for a process.
    pub(crate) are_tests_unproved: bool,
}

/// A call's number in the session, and a command's position in the call.
pub(crate) type Moment = (u64, usize);

/// One run's counts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Tally {
    kinds: Vec<Kind>,
    has_overflowed: bool,
    /// The count of each action, by its token.
    actions: BTreeMap<String, Count>,
    saw_secrets: bool,
    saw_pii: bool,
    /// Whether the latest test run with a known result failed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    tests_failed: Option<bool>,
}

/// The calls of one shape.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Kind {
    tools: Vec<String>,
    #[serde(with = "tokens")]
    actions: Actions,
    count: Count,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Count {
    /// How many calls were let through, less those that are known to have been declined.
    made: u64,
    /// Whether a result has shown that one of the calls ran.
    has_run: bool,
}

impl Kind {
    fn shape(&self) -> Shape {
        Shape { tools: Arc::from(&self.tools[..]), actions: self.actions }
    }
}

impl Ledger {
    /// Counts a call that may now run, and returns its number.
    pub(crate) fn admit(&mut self, call: &Call, now: u64) -> u64 {
        self.calls += 1;
        self.own.recount(call, |made| made + 1);
        self.order.add(self.calls, call, now);
        call.screening.iter().for_each(|screening| self.written.add(&call.reading, screening));
        if let Some(position) = call.edits().max() {
            (self.last_edit, self.passed_at) = (Some((self.calls, position)), None);
        }
        self.calls
    }

    /// How many calls have been admitted. It never falls, so a change shows that another call was.
    pub(crate) fn admitted(&self) -> u64 {
        self.calls
    }

    /// Removes a call that never ran from the counts.
    pub(crate) fn retract(&mut self, number: u64, call: &Call) {
        self.own.recount(call, |made| made.saturating_sub(1));
        self.order.retract(number, call, true);
    }

    /// Removes the actions of a call that ran but had no effect from the counts.
    pub(crate) fn retract_acts(&mut self, number: u64, call: &Call) {
        self.own.recount_acts(call, |made| made.saturating_sub(1));
        self.order.retract(number, call, false);
    }

    pub(crate) fn note_run(&mut self, call: &Call, actions: Actions) {
        if let Some(count) = self.own.kind(&call.shape) {
            count.has_run = true;
        }
        actions.iter().for_each(|action| self.own.action(action).has_run = true);
    }

    /// Results may come back in any order, and only the result of the latest test run counts.
    pub(crate) fn note_tests(&mut self, run: Moment, passed_at: Option<u64>, failed: Option<bool>) {
        if self.last_test <= Some(run) {
            self.own.tests_failed = failed.or(self.own.tests_failed);
            self.last_test = Some(run);
            self.passed_at = passed_at.filter(|_| self.last_edit <= Some(run));
        }
    }

    /// Notes the end of a test process that started at `run`. The latest to end counts.
    pub(crate) fn note_test_process(&mut self, run: Moment, has_passed: bool, now: u64) {
        self.own.action(Action::RunTests).has_run = true;
        (self.last_test, self.are_tests_unproved) = (None, false);
        self.note_tests(run, has_passed.then_some(now), Some(!has_passed));
    }

    /// Whether a call after the one with this number may have changed a file.
    pub(crate) fn has_edit_after(&self, number: u64) -> bool {
        self.last_edit.is_some_and(|(call, _)| call > number)
    }

    /// This run's own result takes priority. Without one, the other run that began last decides.
    pub(crate) fn have_tests_failed(&self) -> bool {
        self.tallies().filter_map(|tally| tally.tests_failed).last().unwrap_or(false)
    }

    pub(crate) fn taint(&mut self, material: Material) {
        match material {
            Material::Secrets => self.own.saw_secrets = true,
            Material::Pii => self.own.saw_pii = true,
        }
    }

    pub(crate) fn is_tainted(&self, material: Material) -> bool {
        self.tallies().any(|tally| match material {
            Material::Secrets => tally.saw_secrets,
            Material::Pii => tally.saw_pii,
        })
    }

    pub(crate) fn made(&self, subject: &Subject) -> u64 {
        if matches!(subject, Subject::Tool(_)) && self.tallies().any(|tally| tally.has_overflowed) {
            return u64::MAX;
        }
        self.counts(subject).iter().map(|count| count.made).fold(0, u64::saturating_add)
    }

    pub(crate) fn has_run(&self, subject: &Subject) -> bool {
        self.counts(subject).iter().any(|count| count.has_run)
    }

    /// How many calls followed `plan`, and how many there were.
    pub(crate) fn adherence(&self, plan: &[Subject]) -> (u64, u64) {
        self.kinds().fold((0, 0), |(on_plan, all), kind| {
            let made = kind.count.made;
            let followed = if kind.shape().follows(plan) { made } else { 0 };
            (on_plan.saturating_add(followed), all.saturating_add(made))
        })
    }

    /// Returns the counts of the resumed runs, and those of this run under the name `run`.
    pub(crate) fn shares(&self, run: &str) -> BTreeMap<String, Tally> {
        let mut shares = self.earlier.clone();
        shares.insert(run.to_owned(), self.own.clone());
        shares
    }

    /// Adds earlier runs' counts. Each run counts once, however many of its conversations are
    /// resumed.
    pub(crate) fn resume(&mut self, shares: BTreeMap<String, Tally>, passed_at: Option<u64>) {
        self.earlier.extend(shares);
        if self.last_edit.or(self.last_test).is_none() {
            self.passed_at = passed_at;
        }
    }

    /// Returns this run's counts, with the call `intent` included.
    pub(crate) fn own_with(&self, intent: Option<&Call>) -> Tally {
        let mut own = self.own.clone();
        intent.into_iter().for_each(|call| own.recount(call, |made| made + 1));
        own
    }

    /// Returns each action of the other runs once, followed by this run's calls in order.
    pub(crate) fn sequence(&self) -> Vec<&str> {
        let kinds = self.others().flat_map(|tally| &tally.kinds).filter(|kind| kind.count.made > 0);
        let mut sequence = Vec::new();
        for token in kinds.flat_map(|kind| kind.actions.iter()).map(Action::token) {
            sequence.extend((!sequence.contains(&token)).then_some(token));
        }
        sequence.extend(self.order.sequence());
        sequence
    }

    /// Returns the counts of this run's tools, and of every run's actions.
    pub(crate) fn counts_by_name(&self) -> BTreeMap<&str, u64> {
        let mut counts = BTreeMap::from_iter(self.order.counts());
        let actions = self.others().flat_map(|tally| &tally.actions);
        for (token, count) in actions.filter(|(_, count)| count.made > 0) {
            let total = counts.entry(token).or_default();
            *total = total.saturating_add(count.made);
        }
        counts
    }

    fn counts(&self, subject: &Subject) -> Vec<Count> {
        match subject {
            Subject::Action(action) => {
                self.tallies().filter_map(|t| t.actions.get(action.token()).copied()).collect()
            }
            Subject::Tool(tool) => {
                let tool = tool.to_lowercase();
                self.kinds().filter(|kind| kind.tools.contains(&tool)).map(|k| k.count).collect()
            }
        }
    }

    fn kinds(&self) -> impl Iterator<Item = &Kind> {
        self.tallies().flat_map(|tally| &tally.kinds)
    }

    fn tallies(&self) -> impl Iterator<Item = &Tally> {
        self.others().chain([&self.own])
    }

    /// A run that is both resumed and a peer counts once.
    fn others(&self) -> impl Iterator<Item = &Tally> {
        let earlier = self.earlier.iter().filter(|(run, _)| !self.peers.contains_key(*run));
        earlier.chain(&self.peers).map(|(_, tally)| tally)
    }
}

impl Tally {
    fn recount(&mut self, call: &Call, change: impl Fn(u64) -> u64) {
        if let Some(count) = self.kind(&call.shape) {
            count.made = change(count.made);
        }
        self.recount_acts(call, change);
    }

    fn recount_acts(&mut self, call: &Call, change: impl Fn(u64) -> u64) {
        for act in &call.reading.acts {
            let count = self.action(act.action);
            count.made = change(count.made);
        }
    }

    fn action(&mut self, action: Action) -> &mut Count {
        self.actions.entry(action.token().to_owned()).or_default()
    }

    fn kind(&mut self, shape: &Shape) -> Option<&mut Count> {
        let is_same = |kind: &Kind| kind.actions == shape.actions && kind.tools == *shape.tools;
        let index = self.kinds.iter().position(is_same).unwrap_or(self.kinds.len());
        if index == KINDS {
            self.has_overflowed = true;
        } else if index == self.kinds.len() {
            let (tools, actions) = (shape.tools.to_vec(), shape.actions);
            self.kinds.push(Kind { tools, actions, count: Count::default() });
        }
        self.kinds.get_mut(index).map(|kind| &mut kind.count)
    }
}

/// Stores a set of actions by their tokens, which stay valid if the actions are renumbered.
mod tokens {
    use serde::{Deserialize, Deserializer, Serializer};

    use intutic_actions::{Action, Actions};

    pub(super) fn serialize<S: Serializer>(actions: &Actions, to: S) -> Result<S::Ok, S::Error> {
        to.collect_seq(actions.iter().map(Action::token))
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Actions, D::Error> {
        Ok(Vec::<String>::deserialize(from)?.iter().filter_map(|t| Action::from_token(t)).collect())
    }
}
