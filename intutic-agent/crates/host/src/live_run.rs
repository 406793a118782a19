//! One run's entry in the list of live runs, and whether `intutic kill` has ended it.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use intutic_evidence::event::Event;
use intutic_store::Records;

use crate::folder::StateFolder;
use crate::journal::Journal;
use crate::registry::{self, Entry};
use crate::shared_state::SharedState;
use crate::wake::wake_all;

pub struct LiveRun {
    pub shared: SharedState,
    pub journal: Arc<Journal>,
    pub session: String,
    pub(crate) state: StateFolder,
    entry: Entry,
    /// Set once this run has logged that `intutic kill` ended it.
    killed: OnceLock<()>,
    /// The state folder's count of kills when this machine's store was last read.
    kills_seen: AtomicU64,
}

impl LiveRun {
    /// Fails if `intutic kill` has ended the graph, because no run may join such a graph again.
    pub fn check_graph(shared: &SharedState, graph: &str) -> Result<()> {
        let is_killed = |records| matches!(registry::kill_of(records, graph, None), Ok(Some(_)));
        if is_killed(shared.local()) || shared.remote().is_some_and(is_killed) {
            bail!("the graph {graph} was ended with `intutic kill`; give --graph another ID");
        }
        Ok(())
    }

    pub fn new(
        state: StateFolder,
        shared: SharedState,
        journal: Arc<Journal>,
        session: &str,
        graph: Option<&str>,
        workspace: &str,
    ) -> Self {
        let entry =
            Entry { graph: graph.map(str::to_owned), workspace: workspace.to_owned(), seen: 0 };
        let (killed, kills_seen) = (OnceLock::new(), AtomicU64::new(u64::MAX));
        Self { state, shared, journal, session: session.to_owned(), entry, killed, kills_seen }
    }

    /// The workspace's path, with any secret removed.
    pub fn workspace(&self) -> &str {
        &self.entry.workspace
    }

    /// Adds the run to the list of live runs, or removes it. Each store logs its own failures.
    pub fn list(&self, is_live: bool) {
        for records in [self.shared.local()].into_iter().chain(self.shared.remote()) {
            let _ = registry::enter(records, &self.session, is_live.then_some(&self.entry));
        }
    }

    /// Asks only this machine, which is fast enough for any request. The store is read only if
    /// something has been killed since the last time.
    pub fn is_killed_here(&self) -> bool {
        let kills = self.state.kills();
        if self.kills_seen.load(Ordering::Acquire) != kills {
            self.is_killed_in(self.shared.local());
            self.kills_seen.store(kills, Ordering::Release);
        }
        self.killed.get().is_some()
    }

    /// Reads the stores in any case, since a kill may not have been counted or a read may have failed.
    pub fn look_for_kill(&self) {
        self.kills_seen.store(u64::MAX, Ordering::Release);
        self.is_killed();
    }

    pub fn is_killed(&self) -> bool {
        self.is_killed_here()
            || self.shared.remote().is_some_and(|remote| self.is_killed_in(remote))
    }

    fn is_killed_in(&self, records: &dyn Records) -> bool {
        if self.killed.get().is_none()
            && let Ok(Some(kill)) =
                registry::kill_of(records, &self.session, self.entry.graph.as_deref())
        {
            self.killed.get_or_init(|| {
                self.journal.record(&Event::Killed { id: kill.id, uid: kill.uid });
            });
            wake_all(&self.state);
        }
        self.killed.get().is_some()
    }
}
