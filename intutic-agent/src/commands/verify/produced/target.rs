//! The commits that `--produced` names, in the repository around the working folder.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use intutic_wire::git::Id;

use crate::audit::note::{self, NOTES_REF};
use crate::git::{ObjectStore, RangeCommit, Repository, commits_between};

const MAX_OBJECT_BYTES: usize = 128 << 20;
/// Git moves notes into folders named by the first digits of their commits as they grow in number.
const MAX_NOTE_FOLDERS: usize = 4;

pub(super) struct Target {
    repository: Repository,
    objects: ObjectStore,
    /// The newest comes first. There is at least one.
    pub(super) commits: Vec<RangeCommit>,
}

impl Target {
    /// `text` is `REV` or `BASE..REV`.
    pub(super) fn find(text: &str) -> Result<Self> {
        ensure!(!text.is_empty() && !text.contains("..."), "write REV, or BASE..REV with two dots");
        let repository = std::env::current_dir()?.ancestors().find_map(Repository::at);
        let repository =
            repository.context("run this in the git repository that has the commit")?;
        let objects = ObjectStore::at(repository.common.join("objects"), MAX_OBJECT_BYTES)?;
        let named = |name| repository.commit_named(&objects, name);
        let read = |id| objects.read_checked(id);
        let commits = match text.split_once("..") {
            Some((base, tip)) => commits_between(read, Some(named(base)?), named(tip)?)?,
            None => {
                let id = named(text)?;
                Vec::from_iter(read(id).and_then(|object| RangeCommit::of(id, &object)))
            }
        };
        ensure!(!commits.is_empty(), "there is no commit in it");
        Ok(Self { repository, objects, commits })
    }

    /// The commits from `start` to `tip`, or `None` unless `start` is an ancestor of `tip`. With no
    /// `start` they are the whole history.
    pub(super) fn since(&self, start: Option<Id>, tip: Id) -> Result<Option<Vec<RangeCommit>>> {
        let commits = commits_between(|id| self.objects.read_checked(id), start, tip)?;
        let is_parent = |start| commits.iter().any(|commit| commit.parents.contains(&start));
        Ok(start.is_none_or(is_parent).then_some(commits))
    }

    /// Whether each file of `commit` is as in `start` or as in `end`, as when one change is split
    /// into several commits.
    pub(super) fn is_step_between(&self, start: Id, commit: Id, end: Id) -> bool {
        let differences = |pair| self.objects.differences(pair, &[PathBuf::new()]);
        let both = differences([start, commit]).zip(differences([commit, end]));
        both.is_some_and(|(done, left)| done.keys().all(|path| !left.contains_key(path)))
    }

    /// The different lines of evidence in the commits' notes, each with a commit that has it.
    pub(super) fn noted_evidence(&self) -> Result<BTreeMap<String, Id>> {
        let Some(notes) = self.repository.target(NOTES_REF) else { return Ok(BTreeMap::new()) };
        let mut lines = BTreeMap::new();
        for RangeCommit { id, .. } in &self.commits {
            let unreadable =
                || format!("the note of {id:.12} in {NOTES_REF} is missing or damaged");
            for folders in 0..=MAX_NOTE_FOLDERS {
                let mut path = id.to_string();
                (0..folders).for_each(|depth| path.insert(3 * depth + 2, '/'));
                let entry = self.objects.entry_at(notes, path.as_ref()).with_context(unreadable)?;
                if let Some((_, blob)) = entry {
                    let content = self.objects.read_checked(blob).with_context(unreadable)?.content;
                    let note = String::from_utf8_lossy(&content);
                    lines.extend(note::lines(&note).map(|line| (line.to_owned(), *id)));
                    break;
                }
            }
        }
        Ok(lines)
    }
}
