//! Lists the working tree whenever a test command starts, so that the end of the run can tell what
//! has changed since. File times alone would not show a deleted file or a renamed folder.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::{io, iter, mem};

use intutic_actions::Action;
use intutic_evidence::event::{Event, TestRun};
use intutic_evidence::predicate::TestCommands;
use intutic_host::Follower;
use jiff::Timestamp;

use super::scan;
use super::scope::Scope;
use super::snapshot::{Node, Snapshot, Stamp};

/// The most test starts whose listings are kept. A start may never be followed by an end.
const MAX_UNFINISHED: usize = 1024;
/// How many of the latest listings are kept, as the earlier listing for a test that starts next.
const KEPT_LISTINGS: usize = 4;
/// The same as for a scan's own threads, since listings are walked recursively.
const STACK_BYTES: usize = 8 << 20;

/// Follows the run's log. Its thread starts only with the first test.
#[derive(Default)]
pub(crate) struct TestListings(Mutex<Stage>);

#[derive(Default)]
enum Stage {
    #[default]
    Off,
    Ready(Box<Lister>),
    Running(Sender<Notice>, JoinHandle<Vec<TestedTree>>),
}

enum Notice {
    Started { exec: u64, time: Timestamp },
    Ended(Box<TestRun>),
}

/// The working tree, read while the agent may have been changing it.
pub(super) struct TreeListing {
    pub(super) root: Node,
    /// The folders that may have changed between a test's start and the reading of their entries,
    /// by relative path. Each stamp was taken after that reading.
    pub(super) recent_folders: HashMap<Vec<u8>, Stamp>,
    pub(super) finished: Timestamp,
}

/// The two listings on either side of a test's start.
#[derive(Clone)]
pub(super) struct AroundStart {
    pub(super) earlier: Arc<TreeListing>,
    pub(super) later: Arc<TreeListing>,
}

/// The latest run of a test command, with its listings or the reason why it has none.
pub(super) struct TestedTree {
    pub(super) run: TestRun,
    pub(super) listings: Result<AroundStart, String>,
}

struct Lister {
    scope: Scope,
    /// The run's first snapshot, then the latest listings.
    listings: VecDeque<Arc<TreeListing>>,
    unfinished: BTreeMap<u64, Result<AroundStart, String>>,
    finished: HashMap<u64, Result<AroundStart, String>>,
    /// The same list as the attestation's, which says whose listings are still needed.
    commands: TestCommands,
}

impl TestListings {
    pub(super) fn begin(&self, scope: &Scope, before: &Snapshot) {
        let Some(root) = before.0.first().cloned() else { return };
        let first = TreeListing { root, recent_folders: HashMap::new(), finished: Timestamp::MIN };
        *self.stage() = Stage::Ready(Box::new(Lister {
            scope: scope.clone(),
            listings: VecDeque::from([Arc::new(first)]),
            unfinished: BTreeMap::new(),
            finished: HashMap::new(),
            commands: TestCommands::default(),
        }));
    }

    /// Waits for the last listing. The attestation says of any test run that is missing from the
    /// result that the tree was not compared with it.
    pub(super) fn finish(&self) -> Vec<TestedTree> {
        let Stage::Running(notices, thread) = mem::take(&mut *self.stage()) else {
            return Vec::new();
        };
        drop(notices);
        thread.join().unwrap_or_default()
    }

    fn stage(&self) -> MutexGuard<'_, Stage> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Follower for TestListings {
    fn follow(&self, _: Timestamp, event: &Event) {
        let is_test = |token: &String| token == Action::RunTests.token();
        let notice = match event {
            Event::Exec(own) if own.actions.iter().any(is_test) => {
                Notice::Started { exec: own.exec, time: own.started }
            }
            Event::Test(run) => Notice::Ended(run.clone()),
            _ => return,
        };
        let mut stage = self.stage();
        *stage = match mem::take(&mut *stage) {
            Stage::Ready(lister) => lister.spawn().unwrap_or_default(),
            other => other,
        };
        if let Stage::Running(notices, _) = &*stage {
            let _ = notices.send(notice);
        }
    }
}

impl Lister {
    fn spawn(self) -> io::Result<Stage> {
        let (sender, notices) = mpsc::channel();
        let thread =
            thread::Builder::new().name("test listings".to_owned()).stack_size(STACK_BYTES);
        Ok(Stage::Running(sender, thread.spawn(move || self.serve(&notices))?))
    }

    fn serve(mut self, notices: &Receiver<Notice>) -> Vec<TestedTree> {
        while let Ok(first) = notices.recv() {
            // All the tests that started during the last listing share the next one.
            let (mut starts, mut ends) = (Vec::new(), Vec::new());
            for notice in iter::once(first).chain(notices.try_iter()) {
                match notice {
                    Notice::Started { exec, time } => starts.push((exec, time)),
                    Notice::Ended(run) => ends.push(run),
                }
            }
            self.list(&starts);
            ends.iter().for_each(|run| self.end(run));
            while self.unfinished.len() > MAX_UNFINISHED {
                self.unfinished.pop_first();
            }
        }
        let unlisted = || Err("the workspace was not listed when the test started".to_owned());
        let runs = self.commands.listed.into_iter().map(|test| test.latest);
        runs.map(|run| TestedTree {
            listings: self.finished.remove(&run.exec).unwrap_or_else(unlisted),
            run,
        })
        .collect()
    }

    fn list(&mut self, starts: &[(u64, Timestamp)]) {
        let Some(since) = starts.iter().map(|(_, time)| *time).min() else { return };
        let last = &self.listings[self.listings.len() - 1];
        let listing = scan::list_working_tree(&self.scope, &last.root, since)
            .map(|(root, recent_folders)| {
                Arc::new(TreeListing { root, recent_folders, finished: Timestamp::now() })
            })
            .map_err(|error| format!("the workspace could not be listed: {error}"));
        for (exec, time) in starts {
            let earlier = self.listings.iter().rfind(|own| own.finished <= *time);
            let earlier = earlier.unwrap_or(&self.listings[0]).clone();
            self.unfinished
                .insert(*exec, listing.clone().map(|later| AroundStart { earlier, later }));
        }
        self.listings.extend(listing);
        if self.listings.len() > 1 + KEPT_LISTINGS {
            self.listings.remove(1);
        }
    }

    fn end(&mut self, run: &TestRun) {
        if let Some(displaced) = self.commands.add(run) {
            self.finished.remove(&displaced.exec);
        }
        self.finished.extend(self.unfinished.remove_entry(&run.exec));
    }
}
