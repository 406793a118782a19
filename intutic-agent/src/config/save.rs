//! Adds a person's answer to the project's policy.
//!
//! The same entry goes into the file and into its last trusted version. So the entry applies, and
//! whatever else has changed in the file stays untrusted.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use intutic_egress::Rule;

use super::policy_file::PolicyFile;
use super::source::{Kind, Source};
use super::{quotable, splice};
use crate::home::trail::Entry;
use crate::home::{State, Trust};
use crate::support::{digest, disk, files};

/// The project's policy, relative to the workspace.
pub(crate) const POLICY_FILE: &str = ".intutic/policy.toml";
const NEW_FILE: &str = "# intutic's policy for this project. `intutic check` reports its faults.\n\
    version = 1\n";
const NO_PLACE: &str = "the policy has no place for the entry";
const MOST_BYTES: u64 = 64 << 20;

pub(crate) enum Change {
    Allow(Rule),
    Deny(Rule),
    /// Approves the action that has this line.
    Always(String),
    Never(String),
}

pub(crate) struct Saved {
    pub(crate) path: PathBuf,
    /// The file has other changes, which are still not trusted.
    pub(crate) has_untrusted_rest: bool,
}

impl Change {
    /// The section and the key of the list, and the item.
    fn entry(&self) -> ((&'static str, &'static str), String) {
        match self {
            Self::Allow(rule) => (("egress", "allow"), rule.to_string()),
            Self::Deny(rule) => (("egress", "deny"), rule.to_string()),
            Self::Always(line) => (("approvals", "always"), line.clone()),
            Self::Never(line) => (("approvals", "never"), line.clone()),
        }
    }

    fn widens(&self) -> bool {
        matches!(self, Self::Allow(_) | Self::Always(_))
    }

    fn applied(&self, text: &str, path: &Path) -> Result<String> {
        let (list, item) = self.entry();
        // A list of rules is split at commas, which would make this two rules.
        ensure!(list.0 != "egress" || !item.contains(','), "a saved rule can have no comma");
        check(text, path)?;
        let changed = splice::with_item(text, list, &item).context(NO_PLACE)?;
        check(&changed, path).map(|()| changed)
    }
}

impl fmt::Display for Change {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ((_, key), item) = self.entry();
        write!(formatter, "{key} {item}")
    }
}

/// The file that [`save`] changes. It fails if `workspace` can have no policy of its own.
pub(crate) fn policy_to_save(workspace: &Path) -> Result<PathBuf> {
    let folder = workspace.join(".intutic");
    ensure!(
        !State::private_folders().contains(&folder.canonicalize().unwrap_or(folder)),
        "{} is no project: its {POLICY_FILE} is your own policy, for all projects; edit that, or \
         work in a project's folder",
        workspace.display()
    );
    Ok(workspace.join(POLICY_FILE))
}

/// Makes `change` in the policy at the root of `workspace`, and notes it in the audit trail. It
/// does not tell a live run of a new egress rule.
pub(crate) fn save(workspace: &Path, change: &Change) -> Result<Saved> {
    let (state, path) = (State::of_a_person()?, policy_to_save(workspace)?);
    // The lock on what is trusted also puts concurrent saves in order.
    let is_trusted = state.change_trust(|trust| {
        trust.enter(workspace);
        write(&path, change, trust).with_context(|| format!("cannot save to {}", path.display()))
    })??;
    let reason = format!("it was saved to {POLICY_FILE}");
    let entry = Entry::policy_update("save", quotable(&change.to_string()), reason);
    state.trail(workspace).append(&entry)?;
    Ok(Saved { path, has_untrusted_rest: !is_trusted })
}

/// If the policy of `workspace` has nothing but saved answers, replaces it by `policy` with those
/// answers added, and returns true. The new text is not trusted.
pub(crate) fn replace_saved(workspace: &Path, policy: &str) -> Result<bool> {
    let (Some(state), path) = (State::existing(), workspace.join(POLICY_FILE)) else {
        return Ok(false);
    };
    let _lock = state.folder.lock()?;
    let old = files::read(&path, MOST_BYTES).unwrap_or_default();
    if !state.trust()?.was_saved(&path, None, &digest::of(&old)) {
        return Ok(false);
    }
    let (old, mut new) = (str::from_utf8(&old)?.parse::<toml::Table>()?, policy.to_owned());
    for (section, lists) in old.iter().filter_map(|(name, own)| Some((name, own.as_table()?))) {
        for (key, items) in lists {
            for item in items.as_array().into_iter().flatten().filter_map(toml::Value::as_str) {
                new = splice::with_item(&new, (section, key), item).context(NO_PLACE)?;
            }
        }
    }
    disk::replace(&path, 0o644, |file| file.write_all(new.as_bytes()))?;
    Ok(true)
}

/// Returns whether the whole file is trusted.
fn write(path: &Path, change: &Change, trust: &mut Trust) -> Result<bool> {
    let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let (old, mode) = match disk::open_file(&real) {
        Err(error) if error.kind() == ErrorKind::NotFound => (None, 0o644),
        file => {
            let file = file?;
            let mode = file.metadata()?.mode() & 0o777;
            let text = String::from_utf8(files::read_opened(file, MOST_BYTES)?);
            (Some(text.context("it is not UTF-8")?), mode)
        }
    };
    let is_trusted = old.as_ref().is_none_or(|text| trust.accepts(path, &digest::of(text)));
    // An agent or a repository could point a link at any file of the user's.
    ensure!(
        real == path || old.is_some() && is_trusted,
        "a link leads to {}; read that, and run `intutic trust`",
        real.display()
    );
    let new = change.applied(old.as_deref().unwrap_or(NEW_FILE), path)?;
    let trusted = match trust.last_text(path) {
        _ if is_trusted => Some(new.clone()),
        Some(last) => Some(change.applied(last, path)?),
        None if change.widens() => Some(change.applied("version = 1\n", path)?),
        None => None,
    };
    if old.as_ref() != Some(&new) {
        disk::replace(&real, mode, |file| {
            file.write_all(new.as_bytes()).and_then(|()| file.sync_data())
        })?;
        trust.note_save(path, old.as_deref(), &new);
    }
    match &trusted {
        Some(text) if change.widens() => trust.widen(path, text),
        Some(text) => trust.grant(path, text),
        None => {}
    }
    Ok(trusted == Some(new))
}

fn check(text: &str, path: &Path) -> Result<()> {
    let (path, name, text) = (path.to_owned(), POLICY_FILE.to_owned(), text.to_owned());
    let source = Source { kind: Kind::ProjectPolicy, path, name, text, is_read_only: false };
    match PolicyFile::parse(&source).1.first() {
        Some(error) => bail!(quotable(&error.to_string())),
        None => Ok(()),
    }
}
