//! Finds this machine's sessions by name and by workspace, without verifying them.

use std::fs::File;
use std::io::BufReader;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use intutic_evidence::event::{Event, Start};
use intutic_evidence::{LOG_FILE, Reader};
use jiff::Timestamp;

use crate::config::this_workspace;
use crate::home::{Listed, State, is_running};

/// An id has its time only to the second, so this many of the newest are compared to find the
/// latest session.
const LATEST_CANDIDATES: usize = 8;

pub(crate) fn open_log(folder: &Path) -> Result<Reader<BufReader<File>>> {
    let path = folder.join(LOG_FILE);
    anyhow::ensure!(
        path.is_file(),
        "{} has no {LOG_FILE}; give a run's --out folder",
        folder.display()
    );
    let log = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(Reader::new(BufReader::with_capacity(64 << 10, log)))
}

pub(crate) fn start_of(folder: &Path) -> Option<(Timestamp, Box<Start>)> {
    match open_log(folder).ok()?.next_line().ok()??.record? {
        (time, Event::Start(start)) => Some((time, start)),
        _ => None,
    }
}

impl State {
    /// Whether the run is still going on.
    pub(crate) fn is_running(&self, session: &str) -> bool {
        // An `--out` folder may hold a later run by now.
        let is_own = |folder| start_of(folder).is_none_or(|(_, run)| run.session == session);
        self.session(session)
            .as_ref()
            .is_some_and(|own| is_running(&own.folder) && is_own(&own.folder))
    }
}

/// Lists the workspace's sessions that have a log, newest first.
pub(crate) fn of_workspace(state: &State, workspace: &Path) -> impl Iterator<Item = Listed> {
    let all = started_in(state, workspace).map(|(_, listed)| listed);
    all.filter(|own| own.folder.join(LOG_FILE).is_file())
}

/// Either file may place a session in the workspace, so that damage to one does not hide it.
fn started_in(state: &State, workspace: &Path) -> impl Iterator<Item = (Timestamp, Listed)> {
    state.sessions().filter_map(move |listed| {
        let is_here =
            |run: &Start| run.session == listed.id && workspace.as_os_str() == &*run.workspace;
        let logged = start_of(&listed.folder).filter(|(_, run)| is_here(run));
        let time = logged.map(|(time, _)| time).or_else(|| {
            let claimed = intutic_evidence::claimed(&listed.folder).ok()?;
            is_here(&claimed.run).then_some(claimed.started)
        })?;
        Some((time, listed))
    })
}

/// Finds a session's evidence folder by a path or a part of an id. With no name, it finds this
/// workspace's latest session.
pub(crate) fn find(state: &State, name: Option<&Path>) -> Result<PathBuf> {
    match name {
        Some(folder) if folder.is_dir() => Ok(folder.to_owned()),
        name => Ok(named(state, name)?.folder),
    }
}

/// Like [`find`], for a name that is not a path.
pub(super) fn named(state: &State, name: Option<&Path>) -> Result<Listed> {
    let Some(name) = name else {
        let workspace = this_workspace()?;
        let latest = started_in(state, &workspace).take(LATEST_CANDIDATES).max_by_key(|own| own.0);
        return latest
            .map(|(_, listed)| listed)
            .context("this workspace has no session; `intutic sessions` lists the others");
    };
    let part = name.to_string_lossy();
    only_match(state.sessions(), |own| &own.id, &part)?.with_context(|| {
        format!("{part:?} is neither a folder nor a session; `intutic sessions` lists them")
    })
}

/// The session whose id is `part`, or else the only one whose id starts or ends with it.
pub(super) fn only_match<T>(
    all: impl Iterator<Item = T>,
    id: impl Fn(&T) -> &String,
    part: &str,
) -> Result<Option<T>> {
    let mut found =
        Vec::from_iter(all.filter(|own| id(own).starts_with(part) || id(own).ends_with(part)));
    match found.iter().position(|own| id(own) == part) {
        Some(exact) => Ok(Some(found.swap_remove(exact))),
        None if found.len() <= 1 => Ok(found.pop()),
        None => bail!("{} sessions match {part:?}; give more of the id", found.len()),
    }
}
