//! The list of a run's test commands, each with its latest run.

use serde::{Deserialize, Serialize};

use crate::event::{ChangedFiles, SinceTest, TestRun};

/// The most test commands that a predicate lists. The log has every run.
const LISTED: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCommands {
    /// In the order in which their latest runs ended.
    #[serde(rename = "tests", default, skip_serializing_if = "Vec::is_empty")]
    pub listed: Vec<TestCommand>,
    /// How often the oldest command was dropped from a full list.
    #[serde(rename = "dropped_tests", default, skip_serializing_if = "is_zero")]
    pub dropped: u64,
}

/// One command in one folder.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct TestCommand {
    #[serde(flatten)]
    pub latest: TestRun,
    pub runs: u64,
    /// The files of the final tree that changed after the latest run started.
    #[serde(flatten)]
    pub since: ChangedFiles,
}

impl TestCommands {
    /// Gives the run that `run` displaces from the list, if any.
    pub fn add(&mut self, run: &TestRun) -> Option<TestRun> {
        let same = self.listed.iter().position(|TestCommand { latest, .. }| {
            latest.command == run.command && latest.folder == run.folder
        });
        let runs = same.map_or(0, |at| self.listed[at].runs) + 1;
        let is_full = same.is_none() && self.listed.len() == LISTED;
        self.dropped += u64::from(is_full);
        let displaced = same.or(is_full.then_some(0)).map(|at| self.listed.remove(at).latest);
        let since =
            ChangedFiles::unknown("the tree was not compared with this test run".to_owned());
        self.listed.push(TestCommand { latest: run.clone(), runs, since });
        displaced
    }

    pub(crate) fn note_changes(&mut self, changes: &[SinceTest]) {
        for test in &mut self.listed {
            if let Some(own) = changes.iter().find(|own| own.exec == test.latest.exec) {
                test.since = own.changed.clone();
            }
        }
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}
