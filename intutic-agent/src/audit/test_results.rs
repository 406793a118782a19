//! Describes a run's test commands, for the summary and for `verify`.

use intutic_evidence::Predicate;
use intutic_evidence::event::{ChangedFiles, TestRun};
use intutic_evidence::predicate::TestCommand;

use crate::support::terminal::counted;

const NAMED_FILES: usize = 3;
const MAX_COMMAND_BYTES: usize = 120;

/// One line for each test command, the latest first.
pub(crate) fn lines(predicate: &Predicate) -> Vec<String> {
    predicate.tests.listed.iter().rev().map(line).collect()
}

/// Says why the evidence may lack some of the run's processes, if it may.
pub(crate) fn gap(Predicate { run, ledgers, .. }: &Predicate) -> Option<String> {
    match (&run.unwitnessed, ledgers.counters.lost_process_events) {
        (Some(cause), _) => Some(format!("the kernel did not witness processes: {cause}")),
        _ if !run.witnesses_processes() => Some("the run did not witness processes".to_owned()),
        (None, 0) => None,
        (None, lost) => Some(format!("the kernel lost {}", counted(lost, "process event"))),
    }
}

/// The command, with its folder unless that is the workspace's root.
pub(crate) fn name(TestRun { command, folder, .. }: &TestRun) -> String {
    let command = command.join(" ");
    let (shown, rest) = command.split_at(command.floor_char_boundary(MAX_COMMAND_BYTES));
    let more = if rest.is_empty() { "" } else { "…" };
    match folder.as_str() {
        "." => format!("`{shown}{more}`"),
        TestRun::REMOTE => format!("`{shown}{more}` on another machine or in a container"),
        folder => format!("`{shown}{more}` in {folder}"),
    }
}

pub(crate) fn outcome(run: &TestRun) -> String {
    match (run.passed, run.status) {
        (true, _) => "passed".to_owned(),
        (false, 0) => "hid a test runner's failure behind exit 0".to_owned(),
        (false, status) => format!("failed with exit {status}"),
    }
}

pub(crate) fn changed_names(ChangedFiles { changed_files, files, .. }: &ChangedFiles) -> String {
    let named = &files[..files.len().min(NAMED_FILES)];
    match changed_files.unwrap_or_default().saturating_sub(named.len() as u64) {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

fn line(TestCommand { latest, runs, since }: &TestCommand) -> String {
    let runs = if *runs > 1 { format!(" (the last of {runs} runs)") } else { String::new() };
    let since = match since.changed_files {
        _ if !latest.is_in_workspace() => "it ran outside the workspace".to_owned(),
        Some(0) => "no file changed since".to_owned(),
        Some(count) => {
            format!("{} changed since: {}", counted(count, "file"), changed_names(since))
        }
        None => {
            format!("changes since are not known: {}", since.error.as_deref().unwrap_or_default())
        }
    };
    format!("{} {}{runs}; {since}", name(latest), outcome(latest))
}
