//! The session and the paths that `intutic diff` or `intutic undo` is asked about.

use std::cell::OnceCell;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use intutic_sandbox::real_path;

use super::changes::{Change, Comparison, Role, unpack_refs};
use super::record::Record;
use super::snapshot::Snapshot;
use super::store::Store;
use super::{saves, scan};
use crate::git::Index;
use crate::home::State;
use crate::support::progress::Progress;

#[derive(Args)]
pub(crate) struct Selection {
    /// A session's id, the start or end of one, or its --out folder [default: this workspace's
    /// latest run]; then any files or folders to limit the command to
    #[arg(value_name = "SESSION|PATH")]
    pub(crate) words: Vec<PathBuf>,
    /// Files or folders, even if they look like a session
    #[arg(last = true, value_name = "PATH")]
    pub(crate) paths: Vec<PathBuf>,
}

pub(super) struct Selected {
    pub(super) store: Store,
    pub(super) record: Record,
    /// The absolute paths that the user named. An empty list means the whole workspace.
    pub(super) paths: Vec<PathBuf>,
    /// The session's snapshots, with their refs unpacked.
    pub(super) before: Snapshot,
    pub(super) after: Snapshot,
    index: OnceCell<Index>,
}

impl Selected {
    /// If no session is named, selects the latest run that changed one of the named paths. A run
    /// for which `is_preferred` is false is selected only if there is no other.
    pub(super) fn find(
        state: &State,
        selection: &Selection,
        is_preferred: fn(&Record) -> bool,
    ) -> Result<Self> {
        let named =
            selection.words.first().map(|word| Store::find(state, word)).transpose()?.flatten();
        let words =
            selection.words.iter().skip(usize::from(named.is_some())).chain(&selection.paths);
        let paths = words.map(|word| absolute(word)).collect::<Result<Vec<_>>>()?;
        let is_named = named.is_some();
        let (store, records) = match named {
            Some((store, record)) => (store, vec![record]),
            None => {
                let store = Store::here(state)?;
                let mut records = store.records(usize::MAX);
                records.retain(|own| own.undoes.is_none());
                if records.iter().any(is_preferred) {
                    records.retain(is_preferred);
                }
                (store, records)
            }
        };
        store.check_version()?;
        let (mut latest, mut is_known) = (None, vec![false; paths.len()]);
        for record in records {
            let own = Self::load(state, Store::at(&store.folder)?, record, paths.clone())?;
            for (path, is_known) in paths.iter().zip(&mut is_known) {
                *is_known |= own.before.get(path).or(own.after.get(path)).is_some();
            }
            if paths.is_empty() || !own.changes().is_empty() {
                latest = Some(own);
                break;
            }
            latest.get_or_insert(own);
        }
        let own = latest.context("this workspace has no snapshot; each `intutic run` takes one")?;
        for (path, is_known) in paths.iter().zip(is_known) {
            let kind = if is_named { "no file" } else { "neither a session nor a file" };
            let name = own.record.scope.name(path, false);
            ensure!(
                is_known,
                "{name} is {kind} that a snapshot has; `intutic sessions` lists the sessions"
            );
        }
        Ok(own)
    }

    fn load(state: &State, store: Store, record: Record, paths: Vec<PathBuf>) -> Result<Self> {
        let (before, after) =
            Progress::show("reading the snapshots", None, |progress| -> Result<_> {
                let mut before = store.load(&record.before)?;
                let after = match &record.after {
                    Some(id) => store.load(id)?,
                    None => {
                        let scanned = scan::take(&record.scope, &store, &before, progress);
                        store.change_summary(|_| {})?;
                        scanned.context("cannot read the workspace")?.0
                    }
                };
                // A run that reached its end has done this itself.
                if record.after.is_none() || record.is_late {
                    saves::backdate(&mut before, &after, &record.scope, state);
                }
                Ok((unpack_refs(before, &store), unpack_refs(after, &store)))
            })?;
        Ok(Self { store, record, paths, before, after, index: OnceCell::new() })
    }

    pub(super) fn comparison(&self) -> Comparison<'_> {
        Comparison::new(&self.store, self.record.scope.algorithm())
    }

    /// The index as the session left it.
    pub(super) fn index(&self) -> &Index {
        let read = || self.comparison().index(&self.after, &self.record.scope.repository()?.git);
        self.index.get_or_init(|| read().unwrap_or_default())
    }

    /// The changes at or below the named paths, and any file or link that replaced a folder above
    /// one of them.
    pub(super) fn changes(&self) -> Vec<Change<'_>> {
        let mut changes = self.comparison().changes(&self.before, &self.after);
        // A snapshot taken by a later run may include paths that were hidden from this one.
        changes.retain(|own| {
            !self.record.scope.hidden.iter().any(|hidden| own.path.starts_with(hidden))
        });
        let is_in_the_way = |change: &Change<'_>| {
            change.role == Role::Work
                && !change.is_folder()
                && self.paths.iter().any(|path| path.starts_with(&change.path))
        };
        changes.retain(|own| self.paths.is_empty() || self.names(&own.path) || is_in_the_way(own));
        changes
    }

    /// Whether the user named `path`, or a folder above it.
    pub(super) fn names(&self, path: &Path) -> bool {
        self.paths.iter().any(|named| path.starts_with(named))
    }

    /// Names the large folders that the first snapshot recorded only in part.
    pub(super) fn unrecorded(&self) -> Vec<String> {
        let mut found = Vec::<PathBuf>::new();
        self.before.each(|path, node| {
            let is_meant = self.paths.is_empty() || self.names(path);
            if node.is_partial()
                && is_meant
                && found.last().is_none_or(|last| !path.starts_with(last))
            {
                found.push(path.to_owned());
            }
        });
        found.iter().map(|path| self.record.scope.name(path, true)).collect()
    }
}

/// Makes `word` absolute. Links below the working folder are not resolved, since such a link may be
/// the very thing to undo.
fn absolute(word: &Path) -> Result<PathBuf> {
    let here = std::env::current_dir().context("there is no working folder")?;
    let mut path = PathBuf::new();
    for step in here.join(word).components() {
        match step {
            Component::ParentDir => _ = path.pop(),
            step => path.push(step),
        }
    }
    Ok(match path.parent().zip(path.file_name()) {
        Some((folder, name)) if word.is_absolute() && !path.starts_with(here) => {
            real_path(folder).join(name)
        }
        _ => path,
    })
}
