//! Questions about an act that a process takes.

use super::Act;
use crate::action::Action;
use crate::catalog::{Fact, Program};
use crate::text::UNKNOWN;

/// A command with more words than this is compared exactly, which keeps the time linear.
const MOST_EXPANDED_WORDS: usize = 256;

impl Act {
    /// Whether this act of a call is the act that a process takes.
    pub fn shows(&self, of_process: &Self) -> bool {
        let (written, actual) = (&*self.words, &*of_process.words);
        self.action == of_process.action
            && self.can_run()
            && written.first() == actual.first()
            && (written == actual
                || written.len() <= MOST_EXPANDED_WORDS && expands_to(written, actual))
    }

    /// Whether a test runner takes the act itself, and not a script or a target that may start one.
    pub fn is_by_runner(&self) -> bool {
        let tests = |fact| {
            matches!(fact, Fact::Does(Action::RunTests, _) | Fact::DoesWith(Action::RunTests, ..))
        };
        self.has_fact(tests) && !self.has_fact(|fact| fact == Fact::RunsScripts)
    }

    /// Whether its program has done nothing unless it started another.
    pub fn needs_child(&self) -> bool {
        self.has_fact(|fact| fact == Fact::OnlyStarts)
    }

    /// Whether it is what a framework does to its database, which may be the sandbox's own.
    pub fn is_on_database(&self) -> bool {
        matches!(self.action, Action::Destroy | Action::Migrate)
            && self.has_fact(|fact| matches!(fact, Fact::Resets(_) | Fact::ResetsWith(..)))
    }

    fn has_fact(&self, is_it: impl Fn(Fact) -> bool) -> bool {
        self.words.first().is_some_and(|name| Program::named(name).facts().any(is_it))
    }
}

/// Whether a shell can turn `written` into `actual`. A word that it still has to expand may become
/// any number of words, which all start as it does.
fn expands_to(written: &[String], actual: &[String]) -> bool {
    // Whether the written words so far can account for exactly this many of the actual ones.
    let mut fits = Vec::from_iter((0..=actual.len()).map(|count| count == 0));
    for word in written {
        match start_if_expanded(word) {
            Some(start) => (0..actual.len())
                .for_each(|at| fits[at + 1] |= fits[at] && actual[at].starts_with(start)),
            None => {
                (0..actual.len())
                    .rev()
                    .for_each(|at| fits[at + 1] = fits[at] && actual[at] == *word);
                fits[0] = false;
            }
        }
    }
    fits[actual.len()]
}

/// The text before the word's first expansion, if it has one.
fn start_if_expanded(word: &str) -> Option<&str> {
    // SQL, JSON and URLs have these characters too, but in quotes.
    let may_be_pattern = !word.contains([' ', '"', ':']);
    let is_expansion = |c| c == UNKNOWN || may_be_pattern && "*?[{~".contains(c);
    word.find(is_expansion).map(|at| &word[..at])
}
