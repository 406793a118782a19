//! The agents of a graph: who they are, which are live, and what they hear of one another.
//!
//! A graph that only this run is in is kept in memory. One that runs join is kept in the store as
//! well, and the copy in memory goes on serving while the store is away.

mod brief;
mod broadcast;
mod claims;
mod in_step;
mod kind;
mod node;
mod roster;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use brief::Overlap;
pub(crate) use broadcast::{MOST_NOTICES, plain_name};
pub use claims::Prefix;
pub(crate) use kind::Capability;
pub use kind::Kind;
pub use node::{Caller, Claim, Launch, Placement};
pub(crate) use node::{END_OF_TASK, Node, Parentage};
pub(crate) use roster::{Liveness, Surroundings, VisitRules};

use self::brief::Briefs;
use self::roster::{Roster, State};
use crate::records::Record;
use crate::session::{Id, Recent};
use crate::{Key, Records};

/// The agent names graphs too, so this many of those are kept.
const GRAPHS: usize = 256;

/// Where a run stands among others.
#[derive(Clone)]
pub struct Membership {
    /// Names this run among all.
    pub session: String,
    /// The graph that it shares with other runs.
    pub graph: Option<String>,
    pub records: Option<Arc<dyn Records>>,
    /// Where spend waits on this machine while `records` are away.
    pub spool: Option<(Arc<dyn Records>, Key)>,
}

impl Default for Membership {
    fn default() -> Self {
        Self { session: "session".to_owned(), graph: None, records: None, spool: None }
    }
}

impl Membership {
    /// The record of the run's graph for `part`.
    pub(crate) fn key(&self, part: &str) -> Key {
        Key::passing(format!("graph:{}:{part}", self.graph.as_ref().unwrap_or(&self.session)))
    }

    fn shared(&self) -> Option<&dyn Records> {
        self.graph.as_ref().and(self.records.as_deref())
    }
}

#[derive(Default)]
pub(crate) struct Graphs {
    pub(crate) membership: Membership,
    own: Mutex<Recent<Arc<Mutex<Graph>>, GRAPHS>>,
    /// By node and prompt.
    overlaps: Mutex<Recent<Option<Overlap>, 4096>>,
    /// Held from telling the graph of a call until the call is ruled on.
    turn: Mutex<()>,
}

#[derive(Default)]
struct Graph {
    roster: Roster,
    briefs: Briefs,
}

impl Graphs {
    pub(crate) fn new(membership: Membership) -> Self {
        Self { membership, ..Self::default() }
    }

    /// Notes a request of `node`, and takes what waits for it.
    pub(crate) fn visit(&self, node: &Node, rules: VisitRules, now: u64) -> Surroundings {
        let run = &self.membership.session;
        let visit = |roster: &mut Roster, now| roster.visit(node, run, rules, now);
        let own = visit(&mut lock(&self.graph(&node.graph)).roster, now);
        match self.change_shared("nodes", visit) {
            Some(shared) => shared.with(own),
            None => own,
        }
    }

    /// A sub-agent that has given its answer no longer counts towards the fan-out.
    pub(crate) fn rest(&self, node: &Node) {
        self.set_state(&node.graph, |name| name == node.name, State::Resting);
    }

    pub(crate) fn retire(&self, names: &[String]) {
        self.set_state(self.name(), |name| names.iter().any(|own| own == name), State::Ended);
    }

    /// Keeps the run's own node live in a shared graph, so that it hears what the others trip.
    pub(crate) fn tend(&self) {
        let run = &self.membership.session;
        self.change_shared("nodes", |roster: &mut Roster, now| roster.attend(run, now));
    }

    pub(crate) fn leave(&self) {
        self.set_state(self.name(), |_| true, State::Ended);
    }

    fn name(&self) -> &str {
        self.membership.graph.as_ref().unwrap_or(&self.membership.session)
    }

    fn set_state(&self, graph: &str, is_meant: impl Fn(&str) -> bool, state: State) {
        let run = &self.membership.session;
        let set = |roster: &mut Roster, _| roster.set_state(run, &is_meant, state);
        set(&mut lock(&self.graph(graph)).roster, 0);
        self.change_shared("nodes", set);
    }

    fn graph(&self, name: &str) -> Arc<Mutex<Graph>> {
        let (graphs, name) = (&mut lock(&self.own), Id::quick([name]));
        graphs.get(name).unwrap_or_else(|| {
            let graph = Arc::<Mutex<Graph>>::default();
            graphs.insert(name, graph.clone());
            graph
        })
    }

    /// `None` if the graph is not shared, or the store is away, which the store reports itself.
    fn change_shared<T: Record, R>(
        &self,
        part: &str,
        change: impl FnMut(&mut T, u64) -> R,
    ) -> Option<R> {
        self.membership.shared()?.change_one(self.membership.key(part), change).ok()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
