//! The answers that a policy gives to held actions, so that no person is asked.

/// An entry of `always` or `never`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StandingAnswer {
    /// The action's line: see [`crate::judge::ApprovalRequest::line`].
    pub line: String,
    /// The name of the policy file that has the entry.
    pub file: String,
}

#[derive(Clone, Debug, Default)]
pub struct StandingAnswers {
    pub always: Vec<StandingAnswer>,
    pub never: Vec<StandingAnswer>,
    pub managed_holds: ManagedHolds,
}

/// What the managed policy may hold. A user can approve that only once at a time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ManagedHolds {
    #[default]
    Nothing,
    Requests,
    Everything,
}

impl ManagedHolds {
    pub fn include(self, is_request: bool) -> bool {
        self == Self::Everything || self == Self::Requests && is_request
    }
}

impl StandingAnswers {
    /// The entry that answers the action with this `line`, and whether it approves. A denial wins,
    /// and also covers the graver forms of its action, whose lines add a remark.
    pub(crate) fn find(&self, line: &str) -> Option<(bool, StandingAnswer)> {
        let denies = |entry: &&StandingAnswer| {
            line.strip_prefix(&entry.line)
                .is_some_and(|rest| rest.is_empty() || rest.starts_with(" # "))
        };
        let approval = || Some((true, self.always.iter().find(|entry| entry.line == line)?));
        let found = self.never.iter().find(denies).map(|entry| (false, entry)).or_else(approval);
        found.map(|(is_approval, entry)| (is_approval, entry.clone()))
    }
}
