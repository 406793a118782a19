//! What a turn did, for its trace.

use std::fmt;

use intutic_actions::Change;

/// The calls that appear for the first time in a request's history.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Each call's name, and then its action tokens.
    pub tools: Vec<String>,
    pub manifest: Vec<Change>,
}

/// An activity that may contain a secret. Only [`crate::Engine::scrub_activity`] opens it, which is
/// a step of its own so that a reply need not wait for it.
#[derive(Clone, Default)]
pub struct UnscrubbedActivity(pub(crate) Activity);

impl fmt::Debug for UnscrubbedActivity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("UnscrubbedActivity").finish_non_exhaustive()
    }
}
