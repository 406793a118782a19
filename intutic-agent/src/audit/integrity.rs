//! Reads a session's evidence once, and says whether it can be relied on.

use std::fmt;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind};
use std::path::Path;

use intutic_evidence::event::{Event, Start};
use intutic_evidence::predicate::Traffic;
use intutic_evidence::{
    ATTESTATION_FILE, Failure, LOG_FILE, Line, Predicate, PublicKey, Reader, Signed,
};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::home::is_running;

/// A cause can quote the evidence, which anybody may have written.
const CAUSE_CHARS: usize = 1000;

/// How far a run has got. This says nothing about whether its evidence is valid.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Status {
    Live,
    Sealed,
    #[default]
    Unsealed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Integrity {
    /// A trusted key signed exactly this log, for this session.
    Verified,
    /// The run is going on, and its log has no fault so far.
    Live,
    /// The evidence was changed, in part deleted, or is another session's.
    Damaged,
    /// The run is known to have started, and its evidence is not there.
    Missing,
    /// The run ended without signing its log.
    Unsealed,
    UnknownSigner,
    /// The evidence could not be read, so it may be intact.
    #[default]
    Unreadable,
}

/// Receives each line of a log while it is checked.
pub(super) type OnLine<'a> = &'a mut dyn FnMut(Line);

#[derive(Default)]
pub(super) struct Checked {
    pub(super) status: Status,
    pub(super) integrity: Integrity,
    /// Why the session is not verified.
    pub(super) error: Option<String>,
    /// What a trusted key signed for this session, even if the log no longer matches it.
    pub(super) attested: Option<Predicate>,
    pub(super) signer: Option<String>,
    /// The fingerprint of the key that signed.
    pub(super) key: Option<String>,
    /// What a start notice with a trusted signature says of a session that is not verified.
    pub(super) noticed: Option<(Timestamp, Box<Start>)>,
    /// The log's first record. This field and the next are only claims unless there is `attested`.
    pub(super) start: Option<(Timestamp, Box<Start>)>,
    pub(super) traffic: Traffic,
    /// The session whose evidence was found in place of this one's.
    pub(super) other_session: Option<String>,
}

pub(super) struct Rejection(pub(super) Integrity, String);

impl Status {
    pub(crate) fn of(folder: &Path) -> Self {
        // In this order, a run that ends in between does not seem unsealed.
        match (is_running(folder), folder.join(ATTESTATION_FILE).exists()) {
            (_, true) => Self::Sealed,
            (true, false) => Self::Live,
            (false, false) => Self::Unsealed,
        }
    }
}

impl Integrity {
    /// Whether the evidence has all that the session has done.
    pub(crate) fn is_reliable(self) -> bool {
        matches!(self, Self::Verified | Self::Live)
    }
}

impl fmt::Display for Integrity {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Verified => "verified",
            Self::Live => "live",
            Self::Damaged => "damaged",
            Self::Missing => "missing",
            Self::Unsealed => "unsealed",
            Self::UnknownSigner => "unknown signer",
            Self::Unreadable => "unreadable",
        })
    }
}

impl Checked {
    /// Checks the evidence in `folder`, which must be that of the session `id` if one is given.
    pub(super) fn read(
        folder: &Path,
        id: Option<&str>,
        keys: &[PublicKey],
        on_line: OnLine<'_>,
    ) -> Self {
        // The status is found before the log is read. Otherwise a run that is sealed in between
        // would seem to have a truncated log.
        let mut own = Self { status: Status::of(folder), ..Self::default() };
        match own.verify(folder, keys, on_line) {
            Ok(()) => own.integrity = Integrity::Verified,
            Err(Rejection(integrity, cause)) => own.reject(integrity, cause),
        }
        let named = own.attested.as_ref().map(|own| &own.run.session);
        let named = named.or(own.start.as_ref().map(|(_, run)| &run.session));
        if let Some(other) = named.filter(|named| id.is_some_and(|id| id != *named)).cloned() {
            own = Self { status: own.status, ..Self::default() };
            own.reject(Integrity::Damaged, format!("its evidence is that of session {other}"));
            own.other_session = Some(other);
        }
        // What was signed says more about a session than a log that was changed afterwards.
        if let Some(signed) = own.attested.as_ref().filter(|_| own.integrity != Integrity::Verified)
        {
            own.start = Some((signed.started, Box::new(signed.run.clone())));
            own.traffic = signed.traffic.clone();
        }
        own
    }

    /// Whether the attestation is signed by `key`, or by another key with the same name.
    pub(super) fn is_signed_by(&self, key: &PublicKey) -> bool {
        key.name().is_some_and(|name| self.signer.as_deref() == Some(name))
            || self.key == Some(key.fingerprint())
    }

    pub(super) fn rejected(integrity: Integrity, cause: impl fmt::Display) -> Self {
        let mut own = Self::default();
        own.reject(integrity, cause);
        own
    }

    pub(super) fn reject(&mut self, integrity: Integrity, cause: impl fmt::Display) {
        let cause = format!("{cause:#}").chars().take(CAUSE_CHARS).collect();
        (self.integrity, self.error) = (integrity, Some(cause));
    }

    fn verify(
        &mut self,
        folder: &Path,
        keys: &[PublicKey],
        on_line: OnLine<'_>,
    ) -> Result<(), Rejection> {
        let (log, mut fault): (Box<dyn BufRead>, _) = match open_regular(&folder.join(LOG_FILE))? {
            Some(log) => (Box::new(BufReader::with_capacity(64 << 10, log)), None),
            None => (Box::new(io::empty()), Some(Rejection::of(&Failure::NoLog))),
        };
        let mut reader = Reader::new(log);
        while let Some(line) = reader.next_line()? {
            if let (1, Some((time, Event::Start(start)))) = (line.number, &line.record) {
                self.start = Some((*time, start.clone()));
            }
            fault = fault.or_else(|| line.fault.as_ref().map(Rejection::of));
            on_line(line);
        }
        if let Some(line) = reader.cut().filter(|_| self.status != Status::Live) {
            // A run that is killed may leave half a line, which is no sign of tampering.
            let cut = line.fault.as_ref().filter(|_| self.status == Status::Sealed);
            fault = fault.or(cut.map(Rejection::of));
            on_line(line);
        }
        self.traffic = reader.traffic();
        if self.status != Status::Sealed || open_regular(&folder.join(ATTESTATION_FILE))?.is_none()
        {
            let is_live = self.status == Status::Live;
            let integrity = if is_live { Integrity::Live } else { Integrity::Unsealed };
            return Err(fault.unwrap_or(Rejection(integrity, Failure::Unsealed.to_string())));
        }
        match reader.authenticate(folder, keys) {
            Ok(Signed { predicate, signer, key }) => {
                (self.attested, self.signer, self.key) = (Some(predicate), signer, Some(key));
                fault.map_or(Ok(()), Err)
            }
            // A newer log has records that this release would take for faults.
            Err(failure @ Failure::NewerFormat(_)) => Err(Rejection::of(&failure)),
            // These are found only after the signature has been accepted.
            Err(failure @ (Failure::Cut { .. } | Failure::LogChanged)) => {
                self.attested = intutic_evidence::claimed(folder).ok();
                Err(fault.unwrap_or(Rejection::of(&failure)))
            }
            Err(failure) => Err(fault.unwrap_or(Rejection::of(&failure))),
        }
    }
}

impl Rejection {
    pub(super) fn of(failure: &Failure) -> Self {
        let integrity = match failure {
            Failure::Io(_) | Failure::NewerFormat(_) => Integrity::Unreadable,
            Failure::NoKey | Failure::OtherKey { .. } | Failure::UnknownSigner { .. } => {
                Integrity::UnknownSigner
            }
            _ => Integrity::Damaged,
        };
        Self(integrity, failure.to_string())
    }
}

impl From<io::Error> for Rejection {
    fn from(error: io::Error) -> Self {
        Self::of(&error.into())
    }
}

/// Gives `None` unless `path` is a regular file. A named pipe in its place would block for ever.
fn open_regular(path: &Path) -> io::Result<Option<File>> {
    match path.metadata() {
        Ok(about) => about.is_file().then(|| File::open(path)).transpose(),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}
