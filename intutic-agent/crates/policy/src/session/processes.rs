//! What the engine knows from the kernel of the sandbox's processes.

use std::sync::{Arc, Mutex, PoisonError};

use intutic_actions::{Act, Extent};

use super::{FEW, RuleContext};
use crate::calls::{Call, Step};
use crate::id::Id;
use crate::recent::Recent;

#[derive(Default)]
pub(crate) struct Processes {
    /// Whether the kernel reports them. If so, its word on tests replaces that of a call's result.
    pub(crate) are_witnessed: bool,
    /// The latest test run, if it passed and no process has taken an action since: the number of
    /// the call that started it, if one did, and its position in that call.
    pub(crate) latest_pass: Option<(Option<u64>, usize)>,
    /// For each agent, whether a process of its calls has failed since its latest request.
    pub(crate) have_failed: Recent<bool, FEW>,
}

/// A tool call as its processes know it. They keep it after the call has returned.
pub struct StartedCall {
    pub(crate) number: u64,
    pub(crate) call: Arc<Call>,
    pub(crate) node: Id,
    pub(crate) runner: Id,
    pub(crate) previous: Option<Arc<Step>>,
    pub(crate) rule_context: Option<Arc<RuleContext>>,
    /// Whether a person approved the call.
    pub(crate) is_approved: bool,
    /// The indexes of the call's acts that a process has taken.
    pub(crate) taken: Mutex<Vec<usize>>,
}

impl StartedCall {
    /// The call's number, as in the log.
    pub fn number(&self) -> u64 {
        self.number
    }

    /// The indexes of the call's acts that are `act`. A tool that shows no command, such as an MCP
    /// server's, may take its action with any.
    pub(crate) fn showing<'a>(&'a self, act: &'a Act) -> impl Iterator<Item = usize> + 'a {
        let is_it = |own: &Act| match self.call.reading.runs() {
            true => own.shows(act),
            false => {
                own.action == act.action
                    && (own.extent == Extent::Full || act.extent < Extent::Full)
            }
        };
        let acts = self.call.reading.acts.iter().enumerate();
        acts.filter_map(move |(index, own)| is_it(own).then_some(index))
    }

    /// An act that was counted with the call and that no process has taken yet, if it is `act`.
    pub(crate) fn untaken(&self, act: &Act) -> Option<usize> {
        let taken = self.taken.lock().unwrap_or_else(PoisonError::into_inner);
        self.showing(act).find(|index| !taken.contains(index))
    }

    /// Returns whether `act` was counted with the call. It is so only once.
    pub(crate) fn take(&self, act: &Act) -> bool {
        let index = self.untaken(act);
        self.taken.lock().unwrap_or_else(PoisonError::into_inner).extend(index);
        index.is_some()
    }

    /// The positions of the call's commands that run one of the project's scripts.
    pub(crate) fn scripts(&self) -> impl Iterator<Item = usize> {
        let programs = self.call.reading.programs.iter();
        programs.filter_map(|(guards, is_script)| is_script.then_some(guards.end))
    }
}
