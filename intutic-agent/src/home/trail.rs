//! A workspace's audit trail, findings and reverts. Each is a series of append-only files of JSON
//! lines, with one file for each day.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_host::approvals::Lasting;
use intutic_host::{make_folder, workspace_digest};
use jiff::Timestamp;
use nix::unistd::{Uid, User};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::State;

const VERSION: u32 = 1;
const CHUNK_BYTES: u64 = 64 << 10;

#[derive(Clone)]
pub(crate) struct Trail {
    folder: PathBuf,
}

/// A type of record that has its own series of files, whose names start with `NAME`.
pub(crate) trait Series: Serialize + DeserializeOwned {
    const NAME: &str;
}

/// A decision, an approval or a change of policy. It holds no secret.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub(crate) event: String,
    pub(crate) actor: String,
    pub(crate) summary: String,
    pub(crate) rule: Option<String>,
    pub(crate) reason: Option<String>,
    pub(crate) session: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approval_id: Option<String>,
    /// The answer, in an `approval_resolved` entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) approved: Option<bool>,
    /// What the person wrote with that answer. `reason` has it too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
    /// How long that answer lasts, if for more than once.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) lasting: Option<Lasting>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) canary: Vec<String>,
}

impl Series for Entry {
    const NAME: &str = "audit";
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Stamped<T> {
    version: u32,
    pub(crate) time: Timestamp,
    #[serde(flatten)]
    pub(crate) record: T,
}

/// A file and the offset of a line in it. Later lines compare as greater.
pub(crate) type Position = (PathBuf, u64);

impl<T> Stamped<T> {
    pub(crate) fn at(time: Timestamp, record: T) -> Self {
        Self { version: VERSION, time, record }
    }
}

impl Entry {
    /// A person's answer to an approval, in a word.
    pub(crate) fn answer(&self) -> Option<&'static str> {
        self.approved.map(|approved| if approved { "approved" } else { "denied" })
    }

    /// An entry for a change of policy by the user who runs this command.
    pub(crate) fn policy_update(rule: &str, summary: String, reason: String) -> Self {
        let (event, actor) = ("policy_update".to_owned(), this_user());
        Self {
            event,
            actor,
            summary,
            rule: Some(rule.into()),
            reason: Some(reason),
            ..Self::default()
        }
    }
}

pub(crate) fn this_user() -> String {
    user_name(nix::unistd::getuid().as_raw())
}

pub(crate) fn user_name(uid: u32) -> String {
    User::from_uid(Uid::from_raw(uid)).ok().flatten().map_or(format!("uid {uid}"), |user| user.name)
}

impl State {
    pub(crate) fn trail(&self, workspace: &Path) -> Trail {
        Trail { folder: self.folder.join("audit").join(workspace_digest(workspace)) }
    }
}

impl Trail {
    /// Appends a record with a single write, so that the lines of concurrent runs never mix.
    pub(crate) fn append<T: Series>(&self, record: &T) -> Result<()> {
        let time = Timestamp::now();
        let path = self.file::<T>(time);
        let append = || -> Result<()> {
            let mut line = serde_json::to_vec(&Stamped::at(time, record))?;
            let open =
                || File::options().read(true).append(true).create(true).mode(0o600).open(&path);
            let mut file = open().or_else(|_| make_folder(&self.folder).and_then(|()| open()))?;
            // A full disk may have left half a line, which must not spoil this one.
            let mut last = [b'\n'];
            file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
            line.splice(..0, (last != [b'\n']).then_some(b'\n'));
            line.push(b'\n');
            Ok(file.write_all(&line)?)
        };
        append().with_context(|| format!("cannot add to the audit trail {}", path.display()))
    }

    /// Appends `entry`, and then makes the change that it describes. If that fails, a second entry
    /// says so, since the first cannot be taken back.
    pub(crate) fn announce(&self, entry: Entry, change: impl FnOnce() -> Result<()>) -> Result<()> {
        self.append(&entry)?;
        change().inspect_err(|error| {
            let reason = Some(format!("{error:#}"));
            drop(self.append(&Entry { event: "save_failed".to_owned(), reason, ..entry }));
        })
    }

    /// Reads the records, newest first. An unreadable line gives an error with its file and offset.
    pub(crate) fn read<T: Series>(
        &self,
    ) -> impl Iterator<Item = (Position, Result<Stamped<T>, String>)> + use<T> {
        self.files::<T>().into_iter().rev().flat_map(|path| {
            Backwards::open(&path).map(move |(offset, line)| {
                let record = line.and_then(|line| match serde_json::from_slice(&line)? {
                    record @ Stamped { version: VERSION, .. } => Ok(record),
                    Stamped { version, .. } => {
                        Err(io::Error::other(format!("it has version {version}")))
                    }
                });
                let place = || format!("{} cannot be read at byte {offset}", path.display());
                ((path.clone(), offset), record.map_err(|error| format!("{}: {error}", place())))
            })
        })
    }

    /// Deletes the files of the days before the day of `time`, and returns how many there were.
    pub(crate) fn forget_before<T: Series>(&self, time: Timestamp) -> io::Result<u64> {
        let first_kept = self.file::<T>(time);
        let old = self.files::<T>().into_iter().filter(|path| *path < first_kept);
        old.map(|path| fs::remove_file(path).map(|()| 1)).sum()
    }

    fn file<T: Series>(&self, time: Timestamp) -> PathBuf {
        self.folder.join(format!("{}-{}.jsonl", T::NAME, time.strftime("%Y-%m-%d")))
    }

    fn files<T: Series>(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let own = entries.filter(|entry| {
            entry
                .file_name()
                .to_str()
                .is_some_and(|name| name.starts_with(T::NAME) && name.ends_with(".jsonl"))
        });
        let mut files = Vec::from_iter(own.map(|entry| entry.path()));
        files.sort();
        files
    }
}

/// Iterates over a file's lines from last to first, each with its offset.
struct Backwards {
    file: Option<io::Result<File>>,
    /// The bytes that have been read but not yet returned. `start` is their offset in the file.
    rest: Vec<u8>,
    start: u64,
}

impl Backwards {
    fn open(path: &Path) -> Self {
        let start = fs::metadata(path).map_or(0, |about| about.len());
        Self { file: Some(File::open(path)), rest: Vec::new(), start }
    }

    fn read_more(&mut self, file: &File) -> io::Result<()> {
        let length = CHUNK_BYTES.max(self.rest.len() as u64).min(self.start);
        let mut chunk = vec![0; length as usize];
        self.start -= length;
        file.read_exact_at(&mut chunk, self.start)?;
        self.rest.splice(..0, chunk);
        Ok(())
    }
}

impl Iterator for Backwards {
    type Item = (u64, io::Result<Vec<u8>>);

    fn next(&mut self) -> Option<Self::Item> {
        let file = match self.file.take()? {
            Ok(file) => file,
            Err(error) => return Some((0, Err(error))),
        };
        loop {
            self.rest.truncate(self.rest.trim_ascii_end().len());
            let line_start = self.rest.iter().rposition(|byte| *byte == b'\n').map(|end| end + 1);
            if let Some(at) = line_start.or((self.start == 0).then_some(0)) {
                self.file = Some(Ok(file));
                let line = self.rest.split_off(at);
                return (!line.is_empty()).then_some((self.start + at as u64, Ok(line)));
            }
            if let Err(error) = self.read_more(&file) {
                return Some((self.start, Err(error)));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_come_back_newest_first_around_a_torn_line() {
        let home = tempfile::tempdir().unwrap();
        let trail = State { folder: intutic_host::StateFolder(home.path().to_owned()) }
            .trail("/work".as_ref());
        let entry = |n: usize| Entry { summary: format!("{n:0>700}"), ..Entry::default() };
        (0..200).for_each(|n| trail.append(&entry(n)).unwrap());
        let path = trail.files::<Entry>().pop().unwrap();
        File::options().append(true).open(path).unwrap().write_all(b"{\"version\":1,\"ti").unwrap();
        trail.append(&entry(200)).unwrap();

        let read = trail.read::<Entry>().map(|(_, own)| own.ok()?.record.summary.parse().ok());
        let expected = [Some(200), None].into_iter().chain((0..200).rev().map(Some));
        assert_eq!(Vec::<Option<usize>>::from_iter(read), Vec::from_iter(expected));
    }
}
