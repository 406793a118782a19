//! What a turn did, for its trace.

use intutic_actions::Change;

/// The calls that appear for the first time in a request's history. It may contain a secret until
/// [`Engine::scrub_activity`](crate::Engine::scrub_activity) has been applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Activity {
    /// Each call's name, and then its action tokens.
    pub tools: Vec<String>,
    pub manifest: Vec<Change>,
}
