//! The sessions of an evidence store.

use std::collections::BTreeMap;
use std::fs::{File, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use intutic_evidence::{ATTESTATION_FILE, Failure, PublicKey, StartNotice};
use tempfile::TempDir;

use super::objects::{Object, Objects};
use crate::audit::integrity::{Checked, Integrity, OnLine, Rejection};
use crate::evidence_store::{EvidenceStore, Location, Part};
use crate::home::AuditSecrets;
use crate::support::{digest, files};

const MAX_NOTICE_BYTES: u64 = 16 << 20;
const LARGE_OBJECT_BYTES: u64 = 8 << 20;
const NOT_SEALED: &str = "its start was reported, but the store has no sealed session: the run \
    was killed, is still going on or waits to be sent, or its attestation was deleted";

pub(super) struct Store {
    /// The same for each way to write one store's address.
    pub(super) address: String,
    objects: Objects,
    /// Held while a large session is checked, so that the copies cannot fill the disk together.
    large_copy: Mutex<()>,
}

/// One session's objects. It has none if all were deleted.
#[derive(Default)]
pub(super) struct Stored(BTreeMap<Part, Object>);

impl Store {
    pub(super) fn open(location: &Location) -> Result<Self> {
        let store = EvidenceStore::open(location, &AuditSecrets::for_reading());
        let store = store.with_context(|| cannot_read(&location.to_string()))?;
        let address = match &store {
            EvidenceStore::Folder(real) => real.display().to_string(),
            EvidenceStore::Bucket { .. } => location.to_string(),
        };
        Ok(Self { address, objects: Objects::new(store)?, large_copy: Mutex::default() })
    }

    /// Takes the arguments of [`Objects::list`], and gives each session's objects by its id.
    pub(super) fn list(
        &self,
        only: Option<&str>,
        known: &[&str],
    ) -> Result<BTreeMap<String, Stored>> {
        let mut sessions = BTreeMap::<_, Stored>::new();
        for object in self.objects.list(only, known).with_context(|| cannot_read(&self.address))? {
            sessions
                .entry(object.session.clone())
                .or_default()
                .0
                .entry(object.part)
                .or_insert(object);
        }
        Ok(sessions)
    }

    /// Downloads a session's objects and checks them, as [`Stored::check`] does.
    pub(super) fn check(
        &self,
        (id, stored): (&str, &Stored),
        first: &mut Option<String>,
        keys: &[PublicKey],
        on_line: OnLine<'_>,
    ) -> Checked {
        let is_large = stored.0.values().any(|own| own.size > LARGE_OBJECT_BYTES);
        let _alone = is_large.then(|| self.large_copy.lock());
        let checked = self
            .copy(id, stored)
            .and_then(|copy| stored.check((id, copy.path()), first, keys, on_line));
        checked.unwrap_or_else(|error| Checked::rejected(Integrity::Unreadable, error))
    }

    /// Makes a private evidence folder of a session's objects.
    pub(super) fn copy(&self, id: &str, stored: &Stored) -> Result<TempDir> {
        let private = Permissions::from_mode(0o700);
        let copy = tempfile::Builder::new().prefix("intutic-").permissions(private).tempdir()?;
        for (part, object) in &stored.0 {
            let downloaded = self.objects.download(object, &copy.path().join(part.file()));
            downloaded.with_context(|| format!("cannot read {}", part.name(id)))?;
        }
        Ok(copy)
    }
}

impl Stored {
    /// A text that differs once any of the objects has changed, come or gone.
    pub(super) fn stamp(&self) -> Option<String> {
        let of = |part| self.0.get(&part).map_or(Some(""), |own| own.stamp.as_deref());
        let [start, log, attestation] = Part::ALL.map(of);
        Some([start?, log?, attestation?].join(" "))
    }

    /// Checks the copies of the objects in `folder`. `first` is the digest of an attestation that
    /// was verified for the session earlier, and is set if this is the first.
    pub(super) fn check(
        &self,
        (id, folder): (&str, &Path),
        first: &mut Option<String>,
        keys: &[PublicKey],
        on_line: OnLine<'_>,
    ) -> Result<Checked> {
        let mut checked = self.check_alone(folder, id, keys, on_line);
        if self.0.contains_key(&Part::Attestation) {
            let found = digest::of_stream(File::open(folder.join(ATTESTATION_FILE))?)?;
            match first {
                None if checked.integrity == Integrity::Verified => *first = Some(found),
                Some(first) if *first != found && checked.integrity != Integrity::Damaged => {
                    checked
                        .reject(Integrity::Damaged, "it was replaced after it had been verified");
                }
                _ => {}
            }
        } else if first.is_some() && !self.0.is_empty() && checked.integrity != Integrity::Damaged {
            let cause = format!("{ATTESTATION_FILE} was deleted after it had been verified");
            checked.reject(Integrity::Missing, cause);
        }
        Ok(checked)
    }

    fn check_alone(
        &self,
        folder: &Path,
        id: &str,
        keys: &[PublicKey],
        on_line: OnLine<'_>,
    ) -> Checked {
        let has = |part| self.0.contains_key(&part);
        let mut checked = match has(Part::Log) || has(Part::Attestation) {
            true => Checked::read(folder, Some(id), keys, on_line),
            false if has(Part::Start) => Checked::rejected(Integrity::Unsealed, NOT_SEALED),
            false => Checked::rejected(Integrity::Missing, "it was deleted from the store"),
        };
        if has(Part::Start) {
            let notice = files::read(&folder.join(Part::Start.file()), MAX_NOTICE_BYTES);
            add_notice(&mut checked, &notice.unwrap_or_default(), id, keys);
        } else if checked.integrity == Integrity::Unsealed {
            checked.reject(Integrity::UnknownSigner, "it has only a log, which nobody has signed");
        }
        checked
    }
}

/// Compares a session with its start notice, which stands in for a session that was never sealed.
fn add_notice(checked: &mut Checked, signed: &[u8], id: &str, keys: &[PublicKey]) {
    let (is_verified, is_unsealed) =
        (checked.integrity == Integrity::Verified, checked.integrity == Integrity::Unsealed);
    match StartNotice::open(signed, keys) {
        Ok((notice, _)) if notice.run.session != id => {
            let cause = format!("its start notice is that of session {}", notice.run.session);
            checked.reject(Integrity::Damaged, cause);
        }
        Ok((_, key)) if is_verified && checked.is_signed_by(key) => {}
        Ok((StartNotice { time, run, .. }, key)) => {
            if is_unsealed {
                checked.reject(Integrity::Missing, NOT_SEALED);
            } else if is_verified || checked.integrity == Integrity::UnknownSigner {
                checked
                    .reject(Integrity::Damaged, "it was sealed by another signer than started it");
            }
            checked.noticed = Some((time, Box::new(run)));
            checked.signer = key.name().map(str::to_owned);
        }
        Err(failure) if is_verified || is_unsealed => {
            let cause = match &failure {
                Failure::Malformed(_) => "it is malformed".to_owned(),
                other => other.to_string(),
            };
            let integrity =
                if is_verified { Integrity::Damaged } else { Rejection::of(&failure).0 };
            checked.reject(integrity, format!("its start notice is not valid: {cause}"));
            let claimed =
                StartNotice::claimed(signed).ok().map(|own| (own.time, Box::new(own.run)));
            checked.start = checked.start.take().or(claimed);
        }
        Err(_) => {}
    }
}

fn cannot_read(address: &str) -> String {
    format!("cannot read the evidence store {address}")
}
