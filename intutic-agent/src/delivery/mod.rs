//! Sends a run's evidence to the evidence store, and its notable events to the webhook.
//!
//! The run itself only writes files to an `outbox`. A `sender` process sends them with a `courier`,
//! and so do later runs and `intutic upload` if that fails. `collect` queues a run's last files.

mod collect;
mod courier;
mod outbox;
mod sender;
mod webhook;

use std::fs::File;
use std::path::Path;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use intutic_evidence::event::{Event, Start};
use intutic_evidence::{Sealed, SigningKey, StartNotice};
use intutic_host::Follower;
use jiff::Timestamp;

use self::collect::Marker;
pub(crate) use self::courier::Courier;
pub(crate) use self::outbox::{Destination, IfBusy, Outbox};
use self::sender::Sender;
pub(crate) use self::sender::{SenderArguments, keep_new_files_private, send};
use self::webhook::{About, Report, Reporter};
use crate::evidence_store::Part;
use crate::home::State;

/// At its end, a run waits until its oldest unsent item is this old, so that its summary can
/// usually say "sent". A destination that is already behind gets no wait at all.
const PATIENCE: Duration = Duration::from_millis(500);

/// A run's deliveries. It does nothing until [`Self::begin`].
#[derive(Default)]
pub(crate) struct Delivery {
    begun: OnceLock<(About, Vec<Route>)>,
    reporter: Mutex<Reporter>,
    /// The first failure to queue something.
    complaint: OnceLock<String>,
}

struct Route {
    outbox: Outbox,
    marker: File,
    sender: Option<Sender>,
}

impl Delivery {
    /// Call this before the agent starts, so that no run can go unnoticed.
    pub(crate) fn begin(
        &self,
        (state, destinations): (&State, Vec<Destination>),
        (start, key): (&Start, &SigningKey),
        evidence: &Path,
    ) -> Result<()> {
        let (about, session) = (About::of(start), &start.session);
        let route = |destination| -> Result<Route> {
            let outbox = Outbox::create(state, destination)?;
            let marker =
                Marker { version: outbox::VERSION, folder: evidence.into(), about: about.clone() };
            let marker = outbox.mark(session, &serde_json::to_vec(&marker)?)?;
            if let Destination::Store(_) = outbox.destination {
                let notice = StartNotice::new(Timestamp::now(), start.clone()).sign(key)?;
                outbox.add(&Part::Start.name(session), &*notice)?;
            }
            let sender = Sender::start(&outbox, session).context("cannot start the sender");
            Ok(Route { sender: self.or_complain(sender), outbox, marker })
        };
        let routes = destinations.into_iter().map(route).collect::<Result<_>>();
        let _ = self.begun.set((about, routes.context("cannot queue the run's start")?));
        Ok(())
    }

    /// Queues the sealed evidence and the last messages.
    pub(crate) fn end(&self, log: &File, sealed: &Sealed) {
        self.report(|reporter| reporter.at_end(&sealed.predicate));
        for Route { outbox, marker, sender } in self.routes() {
            let collected = outbox.collect_sealed(log, sealed);
            self.or_complain(collected.context("cannot queue the evidence yet"));
            let _ = marker.unlock();
            sender.iter().for_each(Sender::release);
        }
    }

    /// The summary's rows. Call this after [`Self::end`].
    pub(crate) fn rows(&self) -> Vec<(&'static str, Vec<String>)> {
        let now = SystemTime::now();
        let deadline =
            |route: &Route| route.outbox.oldest().map_or(now, |own| own.min(now) + PATIENCE);
        let deadlines = Vec::from_iter(self.routes().map(deadline));
        let row = |(Route { outbox, sender, .. }, deadline): (&Route, SystemTime)| {
            let left = deadline.duration_since(SystemTime::now()).unwrap_or_default();
            sender.iter().for_each(|sender| sender.wait(left.min(PATIENCE)));
            let lines = match (outbox.backlog(), &outbox.destination) {
                (Some(backlog), _) => {
                    vec![backlog, "later runs try again, and so does `intutic upload`".to_owned()]
                }
                (None, Destination::Store(store)) if self.complaint.get().is_none() => {
                    vec![format!("sent to {store}")]
                }
                (None, _) => Vec::new(),
            };
            (outbox.destination.key(), lines)
        };
        self.routes().zip(deadlines).map(row).collect()
    }

    pub(crate) fn complaint(&self) -> Option<String> {
        self.complaint.get().cloned()
    }

    fn routes(&self) -> impl Iterator<Item = &Route> {
        self.begun.get().into_iter().flat_map(|(_, routes)| routes)
    }

    fn report(&self, choose: impl FnOnce(&mut Reporter) -> Vec<Report>) {
        let is_webhook = |own: &&Route| matches!(own.outbox.destination, Destination::Webhook(_));
        let (Some((about, _)), Some(route)) = (self.begun.get(), self.routes().find(is_webhook))
        else {
            return;
        };
        let mut reporter = self.reporter.lock().unwrap_or_else(PoisonError::into_inner);
        for report in choose(&mut reporter) {
            let queued = about.queue(&route.outbox, &reporter.next_number(), &report);
            self.or_complain(queued.context("cannot queue a message for the webhook"));
            route.sender.iter().for_each(Sender::wake);
        }
    }

    fn or_complain<T>(&self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.complaint.get_or_init(|| format!("{error:#}"))).ok()
    }
}

impl Follower for Delivery {
    fn follow(&self, time: Timestamp, event: &Event) {
        self.report(|reporter| reporter.of_event(time, event));
    }
}
