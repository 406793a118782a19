//! One run's entry among the live runs, and whether it has been killed.

use std::sync::{Arc, OnceLock};

use anyhow::{Result, bail};
use intutic_evidence::event::Event;
use intutic_policy::Records;

use super::Commons;
use super::registry::{self, Entry};
use crate::journal::Journal;

pub(crate) struct Presence {
    pub(crate) commons: Commons,
    pub(crate) journal: Arc<Journal>,
    pub(crate) session: String,
    entry: Entry,
    /// Set once the kill is in the log.
    killed: OnceLock<()>,
}

impl Presence {
    /// A graph that was killed stays so.
    pub(crate) fn check_graph(commons: &Commons, graph: &str) -> Result<()> {
        let is_killed = |records| matches!(registry::kill_of(records, graph, None), Ok(Some(_)));
        if is_killed(commons.local()) || commons.remote().is_some_and(is_killed) {
            bail!("the graph {graph} was ended with `intutic kill`; give --graph another ID");
        }
        Ok(())
    }

    pub(crate) fn new(
        commons: Commons,
        journal: Arc<Journal>,
        session: &str,
        graph: Option<&str>,
        workspace: &str,
    ) -> Self {
        let entry =
            Entry { graph: graph.map(str::to_owned), workspace: workspace.to_owned(), seen: 0 };
        Self { commons, journal, session: session.to_owned(), entry, killed: OnceLock::new() }
    }

    /// With no secret in it.
    pub(crate) fn workspace(&self) -> &str {
        &self.entry.workspace
    }

    /// Lists the run, or with `false` takes it off the list. A store reports its own failures.
    pub(crate) fn list(&self, is_live: bool) {
        for records in [self.commons.local()].into_iter().chain(self.commons.remote()) {
            let _ = registry::enter(records, &self.session, is_live.then_some(&self.entry));
        }
    }

    /// Asks only this machine's store, which is quick enough for any request.
    pub(crate) fn is_killed_here(&self) -> bool {
        self.is_killed_in(self.commons.local())
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.is_killed_here()
            || self.commons.remote().is_some_and(|remote| self.is_killed_in(remote))
    }

    fn is_killed_in(&self, records: &dyn Records) -> bool {
        if self.killed.get().is_none()
            && let Ok(Some(kill)) =
                registry::kill_of(records, &self.session, self.entry.graph.as_deref())
        {
            self.killed
                .get_or_init(|| self.journal.record(&Event::Killed { id: kill.id, uid: kill.uid }));
        }
        self.killed.get().is_some()
    }
}
