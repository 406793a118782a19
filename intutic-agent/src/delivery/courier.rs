//! Sends the items of one outbox. Several processes may do so at once, since each item is locked
//! while it is sent.

use std::fs;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use tokio::runtime::Runtime;

use super::outbox::{Destination, IfBusy, Outbox, lock, name_of, session_of};
use super::webhook::{Posted, Receiver};
use crate::evidence_store::{EvidenceStore, Part, Put};
use crate::home::AuditSecrets;
use crate::support::web;

/// A round goes on after a failure, so that one refused session does not hold the others back. It
/// stops after this many, or after a slow one, since the destination itself is then at fault.
const MAX_FAILURES: usize = 3;
const MAX_REJECTIONS: usize = 100;
const SLOW_FAILURE: Duration = Duration::from_secs(4);
/// An older message is no longer news, and is dropped. Evidence never is.
const MESSAGE_LIFE: Duration = Duration::from_hours(7 * 24);

pub(crate) struct Courier {
    pub(crate) outbox: Outbox,
    /// This session's items go first.
    own: Option<String>,
    if_busy: IfBusy,
    runtime: Runtime,
    /// It is kept from one good round to the next, with its connection.
    client: Option<Client>,
}

enum Client {
    Store(EvidenceStore),
    Webhook(Receiver),
}

/// The outcome of one pass over an outbox.
#[derive(Default)]
pub(crate) struct Round {
    pub(crate) sent: u64,
    /// The first failure.
    pub(crate) error: Option<String>,
    has_skipped: bool,
    is_slow: bool,
}

enum Outcome {
    Sent,
    /// Another process has sent it, or it was not worth sending.
    Gone,
    Busy,
    /// The destination works, but does not take this item. The items after it are still sent.
    Rejected(anyhow::Error),
}

impl Round {
    pub(super) fn is_complete(&self) -> bool {
        self.error.is_none() && !self.has_skipped
    }

    fn fail(&mut self, error: &anyhow::Error) {
        self.error.get_or_insert_with(|| format!("{error:#}"));
    }
}

impl Destination {
    /// Checks the credentials, as far as that needs no request.
    pub(crate) fn check(&self) -> Result<()> {
        self.client().map(drop)
    }

    fn client(&self) -> Result<Client> {
        let secrets = AuditSecrets::for_sending();
        Ok(match self {
            Self::Store(location) => {
                Client::Store(EvidenceStore::open_for_sending(location, &secrets)?)
            }
            Self::Webhook(webhook) => Client::Webhook(Receiver::open(webhook, &secrets)?),
        })
    }
}

impl Courier {
    pub(crate) fn new(outbox: Outbox, own: Option<String>, if_busy: IfBusy) -> Result<Self> {
        Ok(Self { outbox, own, if_busy, runtime: web::runtime()?, client: None })
    }

    /// Makes a round after each of `pauses`, until nothing is left. A round that sends something
    /// starts them afresh. `last` is the round before.
    pub(crate) fn retry(&mut self, mut last: Round, pauses: &[Duration]) -> Round {
        let mut left = pauses.iter();
        while let Some(pause) = left.next().filter(|_| !last.is_complete() && !last.is_slow) {
            std::thread::sleep(*pause);
            let round = self.round();
            if round.sent > 0 {
                left = pauses.iter();
            }
            last = Round { sent: last.sent + round.sent, ..round };
        }
        last
    }

    pub(crate) fn round(&mut self) -> Round {
        let mut round = Round::default();
        let collected = self.outbox.collect_abandoned();
        let outcomes = [self.send_all(&mut round), collected];
        outcomes.iter().filter_map(|own| own.as_ref().err()).for_each(|error| round.fail(error));
        if round.error.is_some() {
            // The credentials are read again, in case they have been renewed.
            self.client = None;
        }
        if round.error.is_some() || round.is_complete() {
            self.outbox.note_error(round.error.as_deref());
        }
        round
    }

    fn send_all(&mut self, round: &mut Round) -> Result<()> {
        let mut items = self.outbox.items()?;
        items.sort_by_cached_key(|item| {
            let (session, part) = (session_of(item), Part::of_name(name_of(item)));
            (self.own.as_deref() != Some(session), session.to_owned(), part.map(|(_, part)| part))
        });
        let (mut failures, mut rejections) = (0, 0);
        for session in items.chunk_by(|a, b| session_of(a) == session_of(b)) {
            // A session's items keep their order, so each failure ends its turn.
            for item in session {
                let began = Instant::now();
                match self.send(item) {
                    Ok(Outcome::Sent) => round.sent += 1,
                    Ok(Outcome::Gone) => {}
                    Ok(Outcome::Busy) => {
                        round.has_skipped = true;
                        break;
                    }
                    Ok(Outcome::Rejected(error)) => {
                        round.fail(&error);
                        rejections += 1;
                    }
                    Err(error) => {
                        round.fail(&error);
                        (failures, round.is_slow) = (failures + 1, began.elapsed() > SLOW_FAILURE);
                        break;
                    }
                }
            }
            if failures == MAX_FAILURES || rejections >= MAX_REJECTIONS || round.is_slow {
                break;
            }
        }
        Ok(())
    }

    fn send(&mut self, item: &Path) -> Result<Outcome> {
        let unreadable = || format!("cannot read {}", item.display());
        let mut file = match lock(item, self.if_busy) {
            Ok(Some(file)) => file,
            Ok(None) => return Ok(Outcome::Gone),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Outcome::Busy),
            Err(error) => bail!("{}: {error}", unreadable()),
        };
        let mut bytes = Vec::new();
        let mut read = || -> io::Result<Duration> {
            // The run does not wait for the disk when it queues an item, so that is done here.
            file.sync_all()?;
            file.read_to_end(&mut bytes)?;
            Ok(file.metadata()?.modified()?.elapsed().unwrap_or_default())
        };
        let age = read().with_context(unreadable)?;
        let is_message = matches!(self.outbox.destination, Destination::Webhook(_));
        // A power cut can leave an empty file, which must not take the name in the store.
        if bytes.is_empty() || is_message && age > MESSAGE_LIFE {
            return Ok(fs::remove_file(item).map(|()| Outcome::Gone)?);
        }
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(self.outbox.destination.client()?),
        };
        match client {
            Client::Store(store) => {
                if self.runtime.block_on(store.put(name_of(item), bytes.into()))? == Put::Conflict {
                    return Ok(Outcome::Rejected(anyhow!(
                        "it holds a different {}, which is not replaced; remove that, or {}",
                        name_of(item),
                        item.display()
                    )));
                }
            }
            Client::Webhook(receiver) => {
                let posted = self.runtime.block_on(receiver.post(name_of(item), bytes))?;
                if let Posted::Rejected(error) = posted {
                    return Ok(Outcome::Rejected(error));
                }
            }
        }
        Ok(fs::remove_file(item).map(|()| Outcome::Sent)?)
    }
}
