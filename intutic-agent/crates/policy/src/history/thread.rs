//! What is kept of one conversation up to some point. A turn starts from the copy that the turn
//! before left, so its cost follows what is new in it.

use std::sync::Arc;

use crate::call::{Call, Step};
use crate::verdict::Charge;

/// How many steps the sequence detectors can look back.
pub(crate) const WINDOW: usize = 64;

#[derive(Clone, Default)]
pub(crate) struct Thread {
    /// The latest ones, oldest first.
    pub(crate) steps: Vec<Arc<Step>>,
    /// How many of them came after the model's last answer.
    in_turn: usize,
    pub(crate) calls: u64,
    /// How many of those no gate had seen.
    pub(crate) ungated: u64,
    /// The last call that ran and did more than wait.
    pub(crate) previous: Option<Arc<Step>>,
    /// Where its shell is, if not where the run began.
    pub(crate) folder: Option<Arc<str>>,
    /// A test run that was sent to the background, with its number in the ledger.
    pub(super) testing: Option<(Arc<Call>, u64)>,
    /// Each with the entry that it is about.
    pub(super) charges: Vec<(usize, Charge)>,
}

impl Thread {
    /// A call made once for each of five prompts is no loop, so these are all that a loop can span.
    pub(crate) fn turn(&self) -> &[Arc<Step>] {
        &self.steps[self.steps.len() - self.in_turn..]
    }

    pub(super) fn end_turn(&mut self) {
        self.in_turn = 0;
    }

    pub(super) fn push(&mut self, mut step: Step) {
        step.is_stale = self.turn().iter().any(|earlier| earlier.signature == step.signature);
        let step = Arc::new(step);
        if !step.waits && !step.made.tools.is_empty() {
            self.previous = Some(step.clone());
        }
        if self.steps.len() == WINDOW {
            self.steps.remove(0);
        }
        self.steps.push(step);
        self.in_turn = WINDOW.min(self.in_turn + 1);
        self.calls += 1;
    }
}
