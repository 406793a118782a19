//! The stores through which runs share state: this machine's, and any Valkey that a policy names.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use anyhow::{Result, anyhow, bail};
use intutic_evidence::event::Event;
use intutic_policy::budget::Day;
use intutic_policy::{Change, Key, Membership, Records};
use intutic_store::{Sqlite, Valkey};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::State;
use crate::config::Sharing;
use crate::journal::Journal;

const FILE: &str = "state.sqlite";

pub(crate) struct Commons {
    local: Arc<Watched<Sqlite>>,
    remote: Option<Arc<Watched<Valkey>>>,
    /// Names the Valkey among any others that this machine's runs use.
    remote_name: String,
    zone: TimeZone,
}

/// A store whose failures, and recoveries, go in the run's log.
struct Watched<S> {
    store: S,
    name: &'static str,
    /// It may keep a thread waiting, which must then hand its other work to another.
    is_remote: bool,
    journal: OnceLock<Arc<Journal>>,
    is_lost: AtomicBool,
    first_failure: OnceLock<String>,
}

impl Commons {
    /// A Valkey that is away is no error, but one that refuses us is.
    pub(crate) fn open(state: &State, sharing: Option<&Sharing>) -> Result<Self> {
        let local = Sqlite::open(&state.folder.join(FILE)).map_err(|cause| {
            anyhow!("{cause}; if it is damaged, delete it, which forgets today's spend")
        })?;
        let local = Watched::new(local, "sqlite", false);
        let Some(sharing @ Sharing { address, namespace, .. }) = sharing else {
            return Ok(Self {
                local,
                remote: None,
                remote_name: String::new(),
                zone: TimeZone::system(),
            });
        };
        let valkey = Valkey::new(sharing.address_with_password()?, namespace);
        if let Some(refusal) = valkey.reconnect().err().filter(|failure| failure.is_refusal) {
            bail!("{}; check [state] in the policy, its password and SSL_CERT_FILE", refusal.cause);
        }
        let remote = Some(Watched::new(valkey, "valkey", true));
        // The machines that share a cap must agree on when its day begins.
        Ok(Self {
            local,
            remote,
            remote_name: format!("{address}/{namespace}"),
            zone: TimeZone::UTC,
        })
    }

    pub(crate) fn report_to(&self, journal: &Arc<Journal>) {
        let _ = self.local.journal.set(journal.clone());
        self.remote.iter().for_each(|remote| _ = remote.journal.set(journal.clone()));
    }

    pub(crate) fn local(&self) -> &dyn Records {
        &*self.local
    }

    pub(crate) fn remote(&self) -> Option<&dyn Records> {
        self.remote.as_deref().map(|remote| remote as _)
    }

    /// Runs `work`, which may wait for Valkey or for whoever does, without holding up other tasks.
    pub(crate) fn waiting<T>(&self, work: impl FnOnce() -> T) -> T {
        if self.remote.is_some() { tokio::task::block_in_place(work) } else { work() }
    }

    /// Where spend and graphs are kept.
    pub(crate) fn shared(&self) -> &dyn Records {
        self.remote().unwrap_or(self.local())
    }

    pub(crate) fn membership(&self, session: &str, graph: Option<&str>) -> Membership {
        let local: Arc<dyn Records> = self.local.clone();
        let spool = Key::passing(format!("unsent:{}", self.remote_name));
        Membership {
            session: session.to_owned(),
            graph: graph.map(str::to_owned),
            spool: self.remote.is_some().then(|| (local.clone(), spool)),
            records: Some(self.remote.clone().map_or(local, |remote| remote)),
        }
    }

    pub(crate) fn today(&self) -> Day {
        let now = Timestamp::now();
        Day::at(now.as_second().try_into().unwrap_or(0), self.zone.to_offset(now).seconds())
    }

    /// Tries Valkey again if it is away.
    pub(crate) fn reconnect(&self) {
        if let Some(remote) = self.remote.as_ref().filter(|remote| remote.store.is_away()) {
            let _ = remote.watch(|valkey| valkey.reconnect().map_err(|failure| failure.cause));
        }
    }

    /// How many times a store has come back, which may have been with nothing in it.
    pub(crate) fn connections(&self) -> u64 {
        self.remote.as_ref().map_or(0, |remote| remote.store.connections())
    }

    pub(crate) fn failures(&self) -> impl Iterator<Item = &String> {
        let remote = self.remote.iter().filter_map(|remote| remote.first_failure.get());
        remote.chain(self.local.first_failure.get())
    }
}

impl<S> Watched<S> {
    fn new(store: S, name: &'static str, is_remote: bool) -> Arc<Self> {
        let (journal, is_lost, first_failure) = Default::default();
        Arc::new(Self { store, name, is_remote, journal, is_lost, first_failure })
    }

    fn watch<T>(&self, work: impl FnOnce(&S) -> Result<T, String>) -> Result<T, String> {
        let outcome = match self.is_remote {
            true => tokio::task::block_in_place(|| work(&self.store)),
            false => work(&self.store),
        };
        if let Some(journal) = self.journal.get()
            && self.is_lost.swap(outcome.is_err(), Ordering::Relaxed) != outcome.is_err()
        {
            let store = self.name.to_owned();
            journal.record(&match &outcome {
                Ok(_) => Event::StateRestored { store },
                Err(cause) => {
                    self.first_failure.get_or_init(|| cause.clone());
                    Event::StateLost { store, cause: cause.clone() }
                }
            });
        }
        outcome
    }
}

impl<S: Records> Records for Watched<S> {
    fn read(&self, keys: &[Key]) -> Result<(Vec<Option<String>>, u64), String> {
        self.watch(|store| store.read(keys))
    }

    fn update(&self, keys: &[Key], change: Change<'_>) -> Result<(), String> {
        self.watch(|store| store.update(keys, change))
    }

    fn publish(&self, session: &str, trace: &str) -> Result<(), String> {
        self.watch(|store| store.publish(session, trace))
    }
}
