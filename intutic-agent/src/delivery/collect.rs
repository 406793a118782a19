//! Queues what a run leaves at its end. The run does that itself. If it is killed, whichever
//! process next finds its marker unlocked does it instead.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, ErrorKind, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_evidence::event::Event;
use intutic_evidence::{ATTESTATION_FILE, Reader, Sealed};
use intutic_host::read_versioned;
use serde::{Deserialize, Serialize};

use super::outbox::{Destination, IfBusy, Outbox, VERSION, lock};
use super::webhook::{About, Report};
use crate::evidence_store::Part;
use crate::support::files;

/// The contents of a run's marker.
#[derive(Serialize, Deserialize)]
pub(super) struct Marker {
    pub(super) version: u32,
    /// The evidence folder, as bytes, since its path need not be UTF-8.
    pub(super) folder: OsString,
    pub(super) about: About,
}

impl Outbox {
    /// Collects each run that has ended without doing so.
    pub(crate) fn collect_abandoned(&self) -> Result<()> {
        // With one collector at a time, a locked marker always means a live run.
        let collecting = File::open(&self.folder)?;
        collecting.lock()?;
        let outcomes = self.markers().into_iter().map(|path| {
            let collect = || match lock(&path, IfBusy::Skip) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => Ok(()),
                held => held?.map_or(Ok(()), |_held| self.collect(&path)),
            };
            collect().with_context(|| format!("cannot queue the run in {}", path.display()))
        });
        Vec::from_iter(outcomes).into_iter().collect()
    }

    /// Queues a run's own evidence. The log is read through the run's descriptor, since the user
    /// may have moved its folder.
    pub(super) fn collect_sealed(&self, log: &File, sealed: &Sealed) -> io::Result<()> {
        let session = &sealed.predicate.run.session;
        if let Destination::Store(_) = self.destination {
            let log = File::open(format!("/proc/self/fd/{}", log.as_raw_fd()))?;
            self.add(&Part::Log.name(session), log)?;
            self.add(&Part::Attestation.name(session), &*sealed.attestation)?;
        }
        fs::remove_file(self.marker(session))
    }

    /// The caller holds the lock on the marker at `path`.
    fn collect(&self, path: &Path) -> Result<()> {
        let Some(Marker { folder, about, .. }) = read_versioned(path, VERSION)? else {
            return Ok(());
        };
        let folder = PathBuf::from(folder);
        let log = log_of(&folder, &about.session)?;
        match (&self.destination, log) {
            (Destination::Store(_), Some(log)) => {
                self.add(&Part::Log.name(&about.session), log)?;
                if let Some(attestation) = open(&folder, Part::Attestation)? {
                    self.add(&Part::Attestation.name(&about.session), attestation)?;
                }
            }
            (Destination::Store(_), None) => {}
            (Destination::Webhook(_), Some(_)) if folder.join(ATTESTATION_FILE).exists() => {}
            (Destination::Webhook(_), _) => about.queue(self, "unsealed", &Report::Unsealed)?,
        }
        Ok(fs::remove_file(path)?)
    }
}

/// Gives `None` if the log is gone. The user may have deleted an `--out` folder or reused it.
fn log_of(folder: &Path, session: &str) -> io::Result<Option<File>> {
    let Some(mut log) = open(folder, Part::Log)? else { return Ok(None) };
    let first = Reader::new(BufReader::new(&log)).next_line()?.and_then(|line| line.record);
    log.rewind()?;
    Ok(matches!(first, Some((_, Event::Start(start))) if start.session == session).then_some(log))
}

/// No link is followed, since a later agent may have been able to write to an `--out` folder.
fn open(folder: &Path, part: Part) -> io::Result<Option<File>> {
    match folder.join(part.file()).symlink_metadata() {
        Ok(own) if own.is_file() => files::open_in(&File::open(folder)?, part.file()).map(Some),
        Err(error) if !matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Err(error)
        }
        _ => Ok(None),
    }
}
