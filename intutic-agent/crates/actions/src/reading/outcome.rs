//! What a call's result shows: whether the call ran, how it ended, and whether its tests passed.
//!
//! A result never adds an action. It only shows which of the call's actions took place.

use std::ops::Range;

use intutic_wire::words::listed;
use memchr::memmem;

use super::manifest::{Op, TargetKind};
use super::summary::{Summary, summary};
use super::{Act, Reach, Reading};
use crate::action::{Action, Actions};

/// A harness's own words about a call come within this many bytes of the start or the end.
const HEADER_BYTES: usize = 512;
/// These tools report every exit status other than 0, so no report means success.
const REPORTS_FAILURE: &str = "Bash run_shell_command";
/// These tools put a header before any command's output, so a command cannot forge a refusal from
/// the harness.
const CODEX_TOOLS: &str = "exec exec_command shell_command write_stdin apply_patch";
const NOT_RUN: [&str; 19] = [
    "the user doesn't want to",
    "the user rejected",
    "the user denied",
    "the user declined",
    "user rejected",
    "user denied",
    "user declined",
    "[request interrupted by user for tool use]",
    "permission to use ",
    "permission for this",
    "claude requested permissions",
    "this command requires approval",
    "pretooluse:",
    "<tool_use_error>",
    "exec command rejected",
    "patch rejected",
    "unsupported call",
    "[operation cancelled]",
    "tool execution for ",
];
const RUNNING: [&str; 6] = [
    "Command running in background",
    "Command moved to background",
    "Process running with session ID",
    "Script running with cell ID",
    "<status>running</status>",
    "\"session_id\":",
];
const NO_SUCH_TARGET: [&str; 3] =
    ["Missing script: ", "No rule to make target", "Error: no test specified"];
const EXIT_CODES: [&str; 8] = [
    "process exited with code ",
    "exit code: ",
    "exit code ",
    "[command finished with exit code ",
    "[the command completed with exit code ",
    "<exit_code>",
    "<returncode>",
    "\"exit_code\":",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    /// The person or the harness declined it.
    NeverRan,
    Running,
    Ended,
}

/// A tool's answer to one call.
pub struct CallResult {
    pub text: String,
    pub is_error: bool,
    pub fate: Fate,
    /// Whether the text reads like a refusal. The command itself could have printed it.
    seems_declined: bool,
    succeeded: Option<bool>,
}

/// Which commands a call's exit status says something about.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ending {
    /// The commands that succeeded if the call did.
    pub(crate) succeeded: Range<usize>,
    pub(crate) last: usize,
}

impl CallResult {
    pub fn new(tool: &str, text: String, is_error: bool) -> Self {
        let head = text.trim_start();
        let head = &head[..head.floor_char_boundary(HEADER_BYTES)];
        let lower = head.to_ascii_lowercase();
        let opening = lower.strip_prefix("error: ").unwrap_or(&lower);
        let seems_declined = NOT_RUN.iter().any(|words| opening.starts_with(words));
        let tail = text[text.floor_char_boundary(text.len().saturating_sub(HEADER_BYTES))..]
            .to_ascii_lowercase();
        let code = exit_code(&lower).or_else(|| exit_code(&tail));
        // A command's own output follows these labels, so only the text before them counts. `exec`
        // is the exception, since its script prints its commands' headers.
        let output = ["\nOutput:", "\"output\":"].into_iter().filter(|_| tool != "exec");
        let is_running = |words: &&str| {
            head.contains(words)
                && output
                    .clone()
                    .all(|mark| head.find(mark).is_none_or(|at| head[..at].contains(words)))
        };
        let fate = match () {
            () if tool == intutic_wire::STAND_IN_TOOL => Fate::NeverRan,
            () if seems_declined && (is_error || listed(CODEX_TOOLS, tool)) => Fate::NeverRan,
            () if code.is_none() && RUNNING.iter().any(is_running) => Fate::Running,
            () => Fate::Ended,
        };
        let succeeded = match code {
            _ if is_error => Some(false),
            Some(code) => Some(code == 0),
            None => (fate == Fate::Ended && listed(REPORTS_FAILURE, tool)).then_some(true),
        };
        Self { text, is_error, fate, seems_declined, succeeded }
    }

    pub fn never_ran(&self) -> bool {
        self.fate == Fate::NeverRan
    }

    pub fn has_failed(&self) -> bool {
        self.succeeded == Some(false)
    }

    /// Returns a copy with no exit status, for use as a report on some other call.
    #[must_use]
    pub fn without_status(&self) -> Self {
        Self { text: self.text.clone(), is_error: false, succeeded: None, ..*self }
    }
}

/// Finds the exit code on a line of its own, or in a member of a JSON object. If there are several,
/// a failure wins.
fn exit_code(text: &str) -> Option<i64> {
    let codes = memmem::find_iter(text.as_bytes(), "code").filter_map(|at| {
        let place = &text[text[..at].rfind(['\n', '{', ',']).map_or(0, |before| before + 1)..];
        let rest = EXIT_CODES.iter().find_map(|words| place.trim_start().strip_prefix(words))?;
        rest.trim_start().split(|c: char| !c.is_ascii_digit() && c != '-').next()?.parse().ok()
    });
    codes.max_by_key(|code| *code != 0)
}

impl Reading {
    /// The actions that `result` shows to have run, whether or not they succeeded.
    pub fn ran(&self, result: &CallResult) -> Actions {
        if self.acts.is_empty() || result.never_ran() || result.seems_declined {
            return Actions::default();
        }
        let has_tests = self.acts.iter().any(|act| act.action == Action::RunTests);
        let shows_tests = has_tests && summary(&result.text).is_some();
        let missing = missing_programs(&result.text);
        let lacks_target =
            has_tests && NO_SUCH_TARGET.iter().any(|words| result.text.contains(words));
        let has_run = |act: &&Act| {
            let is_shown = shows_tests && act.action == Action::RunTests;
            let is_reached = match act.reach {
                _ if lacks_target && !is_shown && act.action == Action::RunTests => false,
                Reach::Always => true,
                Reach::OnSuccess => is_shown || result.succeeded != Some(false),
                Reach::Maybe => is_shown,
                Reach::Never => false,
            };
            is_reached && (is_shown || !act.programs.iter().any(|name| missing.contains(&&**name)))
        };
        self.acts
            .iter()
            .filter(|act| !act.is_alleged)
            .filter(has_run)
            .map(|act| act.action)
            .collect()
    }

    /// Whether the call only tried to read one file, and that file does not exist.
    pub fn found_nothing(&self, result: &CallResult) -> bool {
        let mut files = self.manifest.iter().filter(|change| change.op != Op::Execute);
        let only = files.next().filter(|change| change.op == Op::Read && files.next().is_none());
        let last_line = result.text.trim_end().lines().next_back().unwrap_or_default();
        let is_missing = ["No such file or directory", "File does not exist", "File not found"];
        // A glob may match several files, of which some exist.
        only.is_some_and(|change| !change.target.contains(['*', '?', '[', '$']))
            && self.commands.len() <= 1
            && self.commands.iter().all(|program| listed("cat head tail grep", program))
            && self.manifest.iter().all(|change| change.target_kind != TargetKind::Opaque)
            && self
                .acts
                .iter()
                .all(|act| matches!(act.action, Action::SecretRead | Action::PiiExport))
            && (result.succeeded == Some(false) || result.text.trim() == last_line)
            && is_missing.iter().any(|words| last_line.contains(words))
    }

    /// Returns `None` if the call ran no tests, or if `result` does not show how they ended.
    pub fn tests_passed(&self, result: &CallResult) -> Option<bool> {
        if result.fate != Fate::Ended || !self.ran(result).contains(Action::RunTests) {
            return None;
        }
        let mut tests = self.acts.iter().filter(|act| act.action == Action::RunTests);
        let decides =
            |act: &Act| act.status_counts && self.ending.succeeded.contains(&act.position);
        let ends_call = tests.clone().any(|act| act.position == self.ending.last);
        match (summary(&result.text), result.succeeded) {
            (Some(Summary::Failed | Summary::NoTests), _) => Some(false),
            (_, Some(false)) if ends_call => Some(false),
            (Some(Summary::Passed), _) => Some(true),
            (None, Some(succeeded)) if tests.all(decides) => Some(succeeded),
            (None, _) => None,
        }
    }

    /// The opposite of [`Self::tests_passed`], except that it returns `None` for a runner that
    /// found no tests and did not fail.
    pub fn tests_failed(&self, result: &CallResult) -> Option<bool> {
        let is_empty =
            || result.succeeded != Some(false) && summary(&result.text) == Some(Summary::NoTests);
        self.tests_passed(result).filter(|passed| *passed || !is_empty()).map(|passed| !passed)
    }
}

/// The programs and modules that a shell or an interpreter says it could not find.
fn missing_programs(output: &str) -> Vec<&str> {
    const MOST: usize = 16;
    let endings = [": command not found", ": not found", ": No such file or directory"];
    let names = output.lines().flat_map(|line| line.split("\\n")).filter_map(|line| {
        let line = line.trim_end();
        let before = endings.iter().find_map(|ending| line.strip_suffix(ending));
        let after = ["No module named ", "command not found: "]
            .iter()
            .find_map(|opening| Some(line.split_once(opening)?.1));
        let name = before.or(after)?.rsplit([' ', '/']).next()?;
        Some(name.trim_matches(['\'', '"', '‘', '’']))
    });
    names.take(MOST).collect()
}
