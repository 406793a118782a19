//! Keeps the ledgers of a graph's runs in step, so that order, counts and taint hold across them.

use std::collections::BTreeMap;

use super::lock;
use crate::Engine;
use crate::call::Call;
use crate::session::Tally;

impl Engine {
    /// Runs `rule`, which may count `call`, with no other ruling of this graph between.
    ///
    /// The graph is told of the call in the very step that reads the others' counts. So of two runs
    /// that race for the last call under a ceiling, the second always sees the first.
    pub(crate) fn in_turn<T>(&self, call: &Call, rule: impl FnOnce() -> T) -> T {
        if self.graphs.membership.graph.is_none() && self.policy().source.rules.is_empty() {
            return rule();
        }
        let _turn = lock(&self.graphs.turn);
        let told = self.exchange_ledgers(Some(call));
        let ruling = rule();
        if told.is_some_and(|told| told != self.session().ledger.own_with(None)) {
            self.exchange_ledgers(None);
        }
        ruling
    }

    pub(crate) fn share_ledger(&self) {
        if self.graphs.membership.graph.is_some() {
            let _turn = lock(&self.graphs.turn);
            self.exchange_ledgers(None);
        }
    }

    /// Gives what the graph was told.
    fn exchange_ledgers(&self, intent: Option<&Call>) -> Option<Tally> {
        let run = &self.graphs.membership.session;
        self.graphs.membership.shared()?;
        let own = self.session().ledger.own_with(intent);
        let peers =
            self.graphs.change_shared("ledger", |all: &mut BTreeMap<String, Tally>, _| {
                all.remove(run);
                let peers = all.clone();
                all.extend((own != Tally::default()).then(|| (run.clone(), own.clone())));
                peers
            })?;
        self.session().ledger.peers = peers;
        Some(own)
    }
}
