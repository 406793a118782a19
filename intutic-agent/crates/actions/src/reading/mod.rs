//! The result of reading a tool call.

pub(crate) mod listing;
pub(crate) mod manifest;
pub(crate) mod outcome;
mod process;
mod summary;
pub(crate) mod wire;

use std::ops::Range;
use std::sync::Arc;

use self::listing::Listing;
use self::manifest::{Change, Op};
use crate::action::Action;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// One act for each action of each command, in the order in which they would run.
    pub acts: Vec<Act>,
    pub manifest: Vec<Change>,
    pub hazards: Vec<Hazard>,
    pub sql: Vec<DestructiveSql>,
    /// The harness's tools that a script calls.
    pub tools: Vec<String>,
    /// The program of each simple command.
    pub commands: Vec<String>,
    /// Why a command could not be parsed, so that its words were matched instead.
    pub unparsed: Option<String>,
    /// The limit that stopped the reading, which is then incomplete.
    pub over_limit: Option<String>,
    /// Whether the call only waits or polls.
    pub waits: bool,
    /// The new working folder, if the call changes it in a shell that outlives the call.
    pub folder_after: Option<String>,
    /// A tool that the call uses, which is not known to be read-only and whose effect the reading
    /// does not show.
    pub unknown_tool: Option<String>,
    /// Whether the call gives a tool new text for a file, even if it does not show which file.
    pub gives_content: bool,
    /// The patterns that the call searches for. They are not written to any file.
    pub sought: Vec<String>,
    /// The call's commands as they were written, one after another. It may hold a secret, and has
    /// only as much as [`crate::record::command`] reads.
    pub written: String,
    /// The folder in which the first of them runs.
    pub folder: Option<String>,
    pub listing: Option<Listing>,
    /// The longest timeout that the call asks for, in milliseconds.
    pub timeout: Option<u64>,
    pub ending: outcome::Ending,
    /// For each command that could do more than its name shows, its guards and whether it runs the
    /// project's own code.
    pub programs: Vec<(Range<usize>, bool)>,
}

impl Reading {
    /// Whether the call runs a command or code, or types into a running program.
    pub fn runs(&self) -> bool {
        self.manifest.iter().any(|change| change.op == Op::Execute)
            || !self.commands.is_empty()
            || self.unparsed.is_some()
    }

    /// Whether the call runs one of the project's own files or targets, which could do anything.
    pub fn runs_script(&self) -> bool {
        self.programs.iter().any(|(_, is_script)| *is_script)
    }

    /// Returns the test run, if any, that must succeed before the call's scripts and other actions
    /// start.
    pub fn tests_before_all(&self) -> Option<&Act> {
        let (tests, others): (Vec<_>, Vec<_>) =
            self.acts.iter().partition(|act| act.action == Action::RunTests);
        let others = others.iter().map(|act| (&act.guards, true));
        let all =
            self.programs.iter().map(|(guards, is_script)| (guards, *is_script)).chain(others);
        let (last, _) = all.clone().max_by_key(|(guards, _)| guards.end)?;
        let scripts = all.filter_map(|(guards, is_script)| is_script.then_some(guards));
        let shared = scripts.fold(last.clone(), |a, b| a.start.max(b.start)..a.end.min(b.end));
        tests.into_iter().rfind(|act| shared.contains(&act.position))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Act {
    pub action: Action,
    pub extent: Extent,
    /// The index of its simple command in the call.
    pub position: usize,
    /// A short quote of the command.
    pub command: String,
    /// The name of the program that takes it, and that program's arguments. Wrappers and
    /// interpreters are left out. It is empty for an act that no command takes.
    pub words: Arc<[String]>,
    /// Whether its command runs on another machine or in a container.
    pub is_remote: bool,
    /// The positions of the commands that must succeed for it to run, because of `&&` or `set -e`.
    pub guards: Range<usize>,
    /// Whether its failure stops the acts that it guards.
    pub status_counts: bool,
    pub(crate) reach: Reach,
    /// Whether only an untrusted policy says that the command is this action. If so, it satisfies
    /// no prerequisite.
    pub is_alleged: bool,
    /// The programs that must exist for it to run: its own and those that wrap it.
    pub(crate) programs: Vec<String>,
}

impl Act {
    /// Returns false if the act follows something that always fails, as in `false && git push`.
    pub fn can_run(&self) -> bool {
        self.reach != Reach::Never
    }
}

/// How far an act reaches, from least to most. The built-in rule that tests must run first covers
/// only `Full`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Extent {
    /// A tag that is made and not pushed.
    Local,
    /// A push of source.
    Push,
    PushToDefault,
    Full,
}

/// A dangerous command, with a short quote of it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hazard {
    Destructive(String),
    Exfiltration(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DestructiveSql {
    /// Its kind, such as `DROP TABLE` or `DELETE without WHERE`.
    pub statement: String,
    /// The database, normalised and with no password. `None` if the command does not show it.
    pub target: Option<String>,
}

/// Under what condition a command runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    #[default]
    Always,
    /// It runs only if earlier commands succeed.
    OnSuccess,
    /// It is on a branch that may not be taken.
    Maybe,
    Never,
}
