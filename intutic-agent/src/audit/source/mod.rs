//! Where sessions are read from: this machine, or an evidence store. Each one is verified, and an
//! index keeps the result for as long as the session's files and its signer's keys are unchanged.

mod index;
mod local;
mod objects;
mod store;
mod trust;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use intutic_evidence::PublicKey;
use rayon::prelude::*;
use tempfile::TempDir;

use self::index::{Index, Indexed};
use self::store::{Store, Stored};
use self::trust::Trust;
use super::brief::Brief;
use super::integrity::{Checked, Integrity, OnLine};
use super::listing::{Listing, SessionFilter};
use super::session::Session;
use super::sessions;
use crate::evidence_store::Location;
use crate::home::{Listed, State, TrustedKeys};
use crate::support::progress::Progress;
use crate::support::terminal::counted;

/// The index is written after each so many sessions, so that an interrupted query is not wasted.
const BATCH: usize = 512;
const NO_SUCH_SESSION: &str = "there is no such session; `intutic sessions` lists them";

#[derive(Args, Clone, Default)]
pub(crate) struct SourceArguments {
    /// Read the sessions of this evidence store: a folder, or s3://BUCKET/PREFIX
    #[arg(long, value_name = "STORE")]
    pub(crate) from: Option<Location>,
    #[command(flatten)]
    pub(crate) keys: TrustedKeys,
}

/// Its methods block, and must not be called from an async task.
pub(crate) struct SessionSource {
    state: State,
    store: Option<Store>,
    index: Index,
    key_files: TrustedKeys,
    /// The keys, if they are not to be read again, as when they came through a pipe.
    fixed_keys: Option<Vec<PublicKey>>,
    always_trusts_own_key: bool,
}

/// A session that has yet to be read.
enum Entry<'a> {
    Local(Listed),
    Stored(&'a Store, String, Stored),
}

impl SessionSource {
    pub(crate) fn open(state: &State, arguments: &SourceArguments) -> Result<Self> {
        let SourceArguments { from, keys: key_files } = arguments.clone();
        let (keys, store) = (key_files.read()?, from.as_ref().map(Store::open).transpose()?);
        ensure!(
            store.is_none() || !keys.is_empty() || state.public_key()?.is_some(),
            "say who may have signed the store's sessions, with --signers FILE"
        );
        let is_piped = !key_files.key.iter().chain(&key_files.signers).all(|path| path.is_file());
        Ok(Self { key_files, ..Self::new(state, store, is_piped.then_some(keys)) })
    }

    /// A store, with keys that have been read already.
    pub(crate) fn of_store(state: &State, location: &Location, keys: &[PublicKey]) -> Result<Self> {
        Ok(Self::new(state, Some(Store::open(location)?), Some(keys.to_vec())))
    }

    fn new(state: &State, store: Option<Store>, fixed_keys: Option<Vec<PublicKey>>) -> Self {
        Self {
            state: state.clone(),
            index: Index::at(state.index_file(store.as_ref().map(|own| &*own.address))),
            store,
            key_files: TrustedKeys::default(),
            fixed_keys,
            always_trusts_own_key: false,
        }
    }

    /// Trusts the state folder's key on this machine's sessions even if other keys were given.
    #[must_use]
    pub(crate) fn and_own_key(self) -> Self {
        Self { always_trusts_own_key: self.store.is_none(), ..self }
    }

    /// The evidence store's address, unless the sessions are this machine's.
    pub(crate) fn store(&self) -> Option<String> {
        self.store.as_ref().map(|own| own.address.clone())
    }

    /// Lists the sessions of one workspace, or of all.
    pub(crate) fn list(&self, workspace: Option<&Path>, filter: &SessionFilter) -> Result<Listing> {
        let (all, notes) = self.briefs(None)?;
        let mut listing = Listing::new(all, workspace, filter, notes);
        for brief in listing.sessions.iter_mut().filter(|_| self.store.is_none()) {
            let copy = Some(self.state.copy_folder(&brief.id)).filter(|copy| copy.exists());
            brief.copy = copy.map(|own| own.display().to_string());
        }
        Ok(listing)
    }

    /// One session's row. It costs little while the session is unchanged.
    pub(crate) fn brief(&self, id: &str) -> Result<Option<Brief>> {
        Ok(self.briefs(Some(id))?.0.pop())
    }

    pub(crate) fn workspaces(&self) -> Result<BTreeSet<PathBuf>> {
        let all = self.briefs(None)?.0.into_iter().map(|own| own.workspace);
        Ok(all.filter(|own| !own.is_empty()).map(PathBuf::from).collect())
    }

    /// Reads and verifies the session with this whole id.
    pub(crate) fn read(&self, id: &str) -> Result<Option<Session>> {
        let (mut known, trust) = (self.known(Some(id), &mut Vec::new()), self.trust()?);
        let Some(entry) = self.entries(Some(id), &known)?.pop() else { return Ok(None) };
        let mut first = known.remove(id).and_then(|own| own.attestation);
        let session = Session::collect(id, |lines| entry.check(&mut first, &trust.keys, lines));
        Ok(Some(if self.store.is_some() { session } else { session.annotated(&self.state) }))
    }

    /// Reads the session that a person names: by a part of its id or by its folder, or with no name
    /// the latest.
    pub(crate) fn find(&self, name: Option<&Path>) -> Result<Session> {
        let id = match (&self.store, name) {
            (None, Some(folder)) if folder.is_dir() => {
                return Ok(Session::read(folder, &self.trust()?.keys)?.annotated(&self.state));
            }
            (None, name) => Some(sessions::named(&self.state, name)?.id),
            (Some(_), name) => self.stored_id(name)?,
        };
        id.map(|id| self.read(&id)).transpose()?.flatten().context(NO_SUCH_SESSION)
    }

    /// A copy of the stored session that a person names, or why that session is not verified.
    pub(crate) fn copy(&self, name: &Path) -> Result<Result<TempDir, String>> {
        let id = self.stored_id(Some(name))?.context(NO_SUCH_SESSION)?;
        let mut known = self.known(Some(&id), &mut Vec::new());
        let Some(Entry::Stored(store, _, stored)) = self.entries(Some(&id), &known)?.pop() else {
            bail!(NO_SUCH_SESSION);
        };
        let (copy, mut first) =
            (store.copy(&id, &stored)?, known.remove(&id).and_then(|own| own.attestation));
        let checked =
            stored.check((&id, copy.path()), &mut first, &self.trust()?.keys, &mut drop)?;
        Ok(checked.error.map_or(Ok(copy), |cause| Err(format!("session {id}: {cause}"))))
    }

    fn stored_id(&self, name: Option<&Path>) -> Result<Option<String>> {
        let all = self.entries(None, &self.known(None, &mut Vec::new()))?;
        let ids = all.iter().map(|entry| entry.id().to_owned());
        match name {
            Some(part) => sessions::only_match(ids, |id| id, &part.to_string_lossy()),
            None => Ok(ids.max_by_key(|id| crate::home::time_of_session(id))),
        }
    }

    /// The keys are read again each time, since they may change while the console is running.
    fn trust(&self) -> Result<Trust> {
        let mut keys = self.fixed_keys.clone().map_or_else(|| self.key_files.read(), Ok)?;
        if keys.is_empty() || self.always_trusts_own_key {
            keys.extend(self.state.public_key()?);
        }
        Ok(Trust::new(keys))
    }

    /// The index's rows. A query works without them.
    fn known(&self, only: Option<&str>, notes: &mut Vec<String>) -> HashMap<String, Indexed> {
        let (known, was_damaged) = self.index.read(only).unwrap_or_else(|error| {
            notes.push(format!("the index cannot be read: {error:#}"));
            Default::default()
        });
        let loss = self.store.as_ref().map_or("", |_| ", so earlier deletions no longer show");
        notes.extend(
            was_damaged.then(|| format!("the index could not be used, and was rebuilt{loss}")),
        );
        known
    }

    fn entries(
        &self,
        only: Option<&str>,
        known: &HashMap<String, Indexed>,
    ) -> Result<Vec<Entry<'_>>> {
        let Some(store) = &self.store else {
            return Ok(local::list(&self.state, only).into_iter().map(Entry::Local).collect());
        };
        let mut ids = Vec::from_iter(known.keys().map(String::as_str));
        ids.sort_unstable();
        let mut stored = store.list(only, &ids)?;
        for (id, _) in known.iter().filter(|(_, own)| own.was_vouched_for()) {
            stored.entry(id.clone()).or_default();
        }
        Ok(stored.into_iter().map(|(id, objects)| Entry::Stored(store, id, objects)).collect())
    }

    /// Every row, or only that of the session `only`, with any remarks on the index.
    fn briefs(&self, only: Option<&str>) -> Result<(Vec<Brief>, Vec<String>)> {
        let (trust, mut notes) = (self.trust()?, Vec::new());
        let mut known = self.known(only, &mut notes);
        let entries = self.entries(only, &known)?;
        let (mut briefs, mut stale) = (Vec::with_capacity(entries.len()), Vec::new());
        // Each stamp is taken before its files are read, so that a change in between is noticed by
        // the next query.
        let stamps: Vec<_> = entries.par_iter().map(Entry::stamp).collect();
        for (entry, stamp) in entries.iter().zip(stamps) {
            match known.remove(entry.id()) {
                Some(row) if row.is_current(stamp.as_deref(), &trust) => briefs.push(row.brief),
                earlier => stale.push((entry, stamp, earlier)),
            }
        }
        let mut failure = self.index.write([], &Vec::from_iter(known.keys())).err();
        let count = stale.len() as u64;
        let verify = |_: &Progress| -> Result<()> {
            // A store's sessions are mostly waited for, so they get more threads than there are cores.
            let most = if self.store.is_some() {
                objects::PARALLEL_REQUESTS
            } else {
                rayon::current_num_threads()
            };
            let threads =
                rayon::ThreadPoolBuilder::new().num_threads(most.min(stale.len())).build()?;
            while !stale.is_empty() {
                let batch = stale.split_off(stale.len().saturating_sub(BATCH)).into_par_iter();
                let rows =
                    batch.map(|(entry, stamp, earlier)| entry.verify(stamp, earlier, &trust));
                let rows: Vec<_> = threads.install(|| rows.collect());
                let lasting = rows.iter().filter(|row| row.is_lasting());
                failure = failure.take().or_else(|| self.index.write(lasting, &[]).err());
                briefs.extend(rows.into_iter().map(|row| row.brief));
            }
            Ok(())
        };
        if count > 0 {
            Progress::show(&format!("verifying {}", counted(count, "session")), None, verify)?;
        }
        notes.extend(failure.map(|error| format!("the index cannot be written: {error:#}")));
        Ok((briefs, notes))
    }
}

impl Entry<'_> {
    fn id(&self) -> &str {
        match self {
            Self::Local(listed) => &listed.id,
            Self::Stored(_, id, _) => id,
        }
    }

    fn stamp(&self) -> Option<String> {
        match self {
            Self::Local(listed) => local::stamp(listed),
            Self::Stored(_, _, stored) => stored.stamp(),
        }
    }

    fn check(&self, first: &mut Option<String>, keys: &[PublicKey], lines: OnLine<'_>) -> Checked {
        match self {
            Self::Local(listed) => local::check(listed, keys, lines),
            Self::Stored(store, id, stored) => store.check((id, stored), first, keys, lines),
        }
    }

    fn verify(&self, stamp: Option<String>, earlier: Option<Indexed>, trust: &Trust) -> Indexed {
        let earlier =
            earlier.filter(|own| matches!(self, Self::Stored(..)) && own.was_vouched_for());
        let mut attestation = earlier.as_ref().and_then(|own| own.attestation.clone());
        let (place, workspace) = match self {
            Self::Local(own) => (own.folder.display().to_string(), own.workspace.as_ref()),
            Self::Stored(store, ..) => (store.address.clone(), None),
        };
        let mut brief = Brief::collect(self.id(), place, |lines| {
            self.check(&mut attestation, &trust.keys, lines)
        });
        if let Some(workspace) = workspace {
            brief.workspace.clone_from(workspace);
        }
        // A filter can still find a session by what it was known to hold before it was lost.
        if let Some(earlier) = earlier
            && matches!(brief.integrity, Integrity::Damaged | Integrity::Missing)
            && (earlier.attestation.is_some() || brief.command.is_empty())
        {
            let Brief { status, integrity, error, .. } = brief;
            brief = Brief { status, integrity, error, grade: None, ..earlier.brief };
        }
        Indexed { stamp, trust: trust.digest_for(&brief).to_owned(), attestation, brief }
    }
}

impl Indexed {
    fn is_current(&self, stamp: Option<&str>, trust: &Trust) -> bool {
        stamp.is_some()
            && self.stamp.as_deref() == stamp
            && self.trust == trust.digest_for(&self.brief)
    }

    /// A live session is still growing, and an unreadable one is tried again.
    fn is_lasting(&self) -> bool {
        !matches!(self.brief.integrity, Integrity::Live | Integrity::Unreadable)
    }

    /// Whether a trusted key has shown that the session took place. It is then reported as missing
    /// once it is deleted from a store.
    fn was_vouched_for(&self) -> bool {
        let Brief { signer, integrity, .. } = &self.brief;
        self.attestation.is_some() || signer.is_some() || *integrity == Integrity::Missing
    }
}
