//! What a tool call does, read from its arguments.

mod code;
mod guards;
mod listing;
mod manifest;
pub(crate) mod options;
mod outcome;
mod patch;
mod programs;
mod reader;
mod sensitive;
mod sql;
mod summary;
pub(crate) mod text;
mod token;
mod tools;
mod url;
mod walk;
mod wire;

use std::ops::Range;

pub(crate) use listing::{Invocation, Listing};
pub use manifest::{Change, Location, Op, Risk, TargetKind};
pub use outcome::{CallResult, Fate};
pub(crate) use programs::{BUILD_TOOLS, is_test_target};
pub use token::{Action, Actions, Lane};
pub(crate) use tools::timeout;
pub use wire::{WireAct, WireKind, on_wire};

/// Reads a call to `tool`, whose `arguments` are JSON, or free text for a custom tool.
pub fn read(tool: &str, arguments: &str, place: &Place, limits: Limits) -> Reading {
    read_listing(tool, arguments, place, limits, false)
}

pub(crate) fn read_listing(
    tool: &str,
    arguments: &str,
    place: &Place,
    limits: Limits,
    is_listed: bool,
) -> Reading {
    let mut reader = reader::Reader::new(tool, arguments.len(), place, limits);
    reader.reading.listing = is_listed.then(Listing::default);
    reader.call(tool, arguments);
    reader.finish()
}

/// Whether the file at `path` holds secrets, to go by its name.
pub fn is_secret_path(path: &str) -> bool {
    sensitive::risks(path).contains(&Risk::SecretPath)
}

/// Where a call is made. Every path is absolute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The workspace.
    pub root: String,
    /// The shell's working folder.
    pub folder: String,
    pub home: String,
}

impl Default for Place {
    fn default() -> Self {
        Self { root: "/workspace".into(), folder: "/workspace".into(), home: "/home/user".into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// The length of a command or script, and how far its variables and functions may expand it.
    pub command_bytes: usize,
    /// How deep commands may lie in one another.
    pub command_depth: usize,
}

impl Limits {
    /// A greater `command_depth` counts as this, which fits the stack of any thread.
    pub const GREATEST_DEPTH: usize = 128;
}

impl Default for Limits {
    fn default() -> Self {
        Self { command_bytes: 1 << 20, command_depth: 64 }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    /// In the order in which they would run, one for each command and action.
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
    /// It only waits or polls.
    pub waits: bool,
    /// Where a `cd` leaves a shell that outlives the call.
    pub folder_after: Option<String>,
    /// Of its first commands.
    pub(crate) quotes: Vec<String>,
    /// How many more there are.
    pub(crate) unquoted: usize,
    pub(crate) listing: Option<Listing>,
    /// The longest that it asks a command to be given, in milliseconds.
    pub(crate) timeout: Option<u64>,
    pub(crate) ending: outcome::Ending,
    /// The guards of each command that could do more than its name shows, and whether it runs the
    /// project's own code.
    pub(crate) programs: Vec<(Range<usize>, bool)>,
}

impl Reading {
    /// Whether it runs a command or code, or types into one.
    pub(crate) fn runs(&self) -> bool {
        self.manifest.iter().any(|change| change.op == Op::Execute)
            || !self.commands.is_empty()
            || self.unparsed.is_some()
    }

    /// The test run that must succeed before any of its scripts or other actions starts.
    pub(crate) fn tests_before_all(&self) -> Option<&Act> {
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

impl Act {
    /// False behind something that always fails, as in `false && git push`.
    pub(crate) fn can_run(&self) -> bool {
        self.reach != guards::Reach::Never
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Act {
    pub action: Action,
    /// The index of its simple command in the call.
    pub position: usize,
    /// A short quote.
    pub command: String,
    /// The positions of the commands that `&&` or `set -e` puts before it.
    pub guards: Range<usize>,
    /// Its failure stops the acts that it guards.
    pub status_counts: bool,
    pub(crate) reach: guards::Reach,
    /// The programs that must exist for it to run: its own and those that wrap it.
    pub(crate) programs: Vec<String>,
}

/// Each holds a short quote.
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
