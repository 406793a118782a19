//! Takes a run's two snapshots, and works out what the run changed.

use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use intutic_actions::is_secret_path;
use intutic_evidence::event::{Diff, GainedCommit, RunChanges, SinceTest};
use intutic_sandbox::signals::Signals;

use super::changes::{Change, Comparison, Role, unpack_refs};
use super::history::TreeItem;
use super::isolated_changes::Outcome;
use super::isolation::{Isolation, IsolationReport};
use super::latest::LatestSnapshot;
use super::listing::{Item, some_of, tally};
use super::losses::{self, is_build_output, is_in_build_folder};
use super::record::Record;
use super::reverts::{self, Edit};
use super::run_changes::{Detail, Lister};
use super::scope::Scope;
use super::scratch::{self, TemporaryFolder};
use super::since_test::{self, FinalTree};
use super::snapshot::{FileState, Snapshot};
use super::staging::Staging;
use super::store::Store;
use super::test_listings::TestListings;
use super::tree::Tree;
use super::{gained_commits, saves, scan, sweep};
use crate::home::State;
use crate::support::digest;
use crate::support::progress::Progress;
use crate::support::terminal::{self, counted};

const NOT_RECORDED: &str = "the workspace could not be recorded at the end";

type Rows = Vec<(&'static str, Vec<String>)>;

/// The snapshots of one run. If it is dropped before the agent has started, no record is left.
pub(crate) struct Recording {
    pub(super) state: State,
    pub(super) store: Store,
    pub(super) record: Record,
    pub(super) isolation: Option<Isolation>,
    _live: File,
    before: Snapshot,
    test_listings: Arc<TestListings>,
    has_started: bool,
}

/// What the run did to the workspace.
pub(crate) struct Ending {
    /// The attested diff, or `None` outside a repository.
    pub(crate) diff: Option<Result<Diff, String>>,
    /// The changed files, relative to the root. Build output and ignored files are left out, except
    /// for ignored files that hold secrets.
    pub(crate) changed: Result<Vec<PathBuf>, String>,
    pub(crate) work: Work,
    pub(crate) patch_sha256: Option<String>,
    /// What changed after the latest run of each test command started. Its text is not scrubbed.
    pub(crate) since_tests: Vec<SinceTest>,
    /// The labelled lines that the run's summary prints.
    pub(crate) rows: Rows,
}

/// What tells the run's own work from what was there before. Only `at_start` is not yet scrubbed.
#[derive(Default)]
pub(crate) struct Work {
    pub(crate) at_start: Option<Diff>,
    pub(crate) by_run: Option<RunChanges>,
    pub(crate) commits: Vec<GainedCommit>,
}

/// The repository at the end of a run, and the files of its commit at the start.
struct Staged<'a> {
    staging: Staging<'a>,
    tree: Tree,
    committed: Vec<TreeItem>,
}

impl Recording {
    pub(crate) fn begin(
        (state, session): (&State, &str),
        scope: &Scope,
        latest: LatestSnapshot,
        isolation: Option<Isolation>,
        signals: &Signals,
    ) -> Result<Self> {
        let store = Store::open(state, scope.root())?;
        store.check_version()?;
        let (before, id, unkept) =
            Progress::show("recording the workspace", Some(signals), |progress| -> Result<_> {
                let LatestSnapshot { snapshot: last, id: last_id } = latest.refreshed(&store);
                let (before, unkept) = scan::take(scope, &store, &last, progress)?;
                let id = if before == last { last_id } else { store.save(&before)? };
                progress.add(0, 0)?;
                Ok((before, id, unkept))
            })
            // A failed snapshot may have filled the disk, so delete what it stored.
            .inspect_err(|_| _ = sweep::sweep(state, &store, scope.limits, &Progress::default()))
            .with_context(|| {
                format!(
                    "the agent was not started, since no snapshot can be kept in {}",
                    store.folder.display()
                )
            })?;
        if unkept > 0 {
            let files = counted(unkept, "file");
            terminal::say(format_args!(
                "the snapshot has no room for {files}; free some disk, or raise `max_size` under [snapshots]"
            ));
        }
        if !scope.is_isolated() {
            reverts::notice(state, &store, (&before, &id))
                .unwrap_or_else(|error| terminal::say(format_args!("{error:#}")));
            let is_dead = |own: &Record| !own.scope.is_isolated() && !own.is_live(&store);
            for mut dead in store.open_records().into_iter().filter(is_dead) {
                (dead.after, dead.is_late) = (Some(id.clone()), true);
                dead.close(&store)?;
            }
        }
        let record = Record::new(session, scope, id);
        let live = update_summary(&store, scope, &record.before).and_then(|()| record.open(&store));
        let _live = live.with_context(|| {
            format!("the agent was not started, since {} cannot be written", store.folder.display())
        })?;
        Ok(Self {
            state: state.clone(),
            store,
            record,
            isolation,
            _live,
            before,
            test_listings: Arc::default(),
            has_started: false,
        })
    }

    /// Call this just before the agent starts. `test_listings` must follow the run's log.
    pub(crate) fn start(&mut self, test_listings: Arc<TestListings>) {
        test_listings.begin(&self.record.scope, &self.before);
        self.test_listings = test_listings;
        self.has_started = true;
        self.isolation.iter_mut().for_each(Isolation::begin);
        // The open record protects this run's snapshot, so other runs may now delete old ones.
        let _ = self.store.lock.unlock();
    }

    /// The folder for files that would otherwise be lost with the sandbox.
    pub(crate) fn scratch_folder(&self) -> PathBuf {
        self.store.scratch_folder(&self.record.id)
    }

    /// Takes the second snapshot. Call this once the sandbox is empty. `has_kept_out` says that the
    /// agent made changes which no snapshot shows.
    pub(crate) fn end(
        &mut self,
        temporary: &[TemporaryFolder],
        has_kept_out: bool,
        detail: Detail<'_>,
        signals: &Signals,
    ) -> Ending {
        self.isolation.iter_mut().for_each(|own| own.has_kept_out = has_kept_out);
        Progress::show("recording what the run changed", Some(signals), |progress| {
            let mut ending = self.examine(detail, progress);
            let labelled = ending
                .rows
                .iter()
                .filter(|(label, _)| ["patch", "branch", "deleted"].contains(label));
            let result = labelled.flat_map(|(label, lines)| {
                lines.iter().map(move |line| format!("{label}: {line}"))
            });
            self.record.result = result.collect();
            let saved = scratch::save(temporary, &self.scratch_folder(), progress);
            self.store.count_added(saved.bytes);
            self.record.scratch_bytes = saved.bytes;
            ending.rows.push(("temporary", saved.lines));
            // With no second snapshot the record stays open, and is later compared with the
            // workspace as it is then.
            if let Some(after) = &self.record.after {
                let _ = self
                    .record
                    .close(&self.store)
                    .and_then(|()| update_summary(&self.store, &self.record.scope, after));
            }
            ending
        })
    }

    fn examine(&mut self, detail: Detail<'_>, progress: &Progress) -> Ending {
        let tests = self.test_listings.finish();
        let Self { state, store, record: Record { scope, .. }, before, .. } = self;
        let after =
            store.lock.lock_shared().and_then(|()| scan::take(scope, store, before, progress));
        let start = before.clone();
        let has_saves =
            after.as_ref().is_ok_and(|(after, _)| saves::backdate(before, after, scope, state));
        let since_tests = match &after {
            _ if tests.is_empty() => Vec::new(),
            Ok((after, _)) => {
                let tree = FinalTree::of(scope, store, [before, after]);
                since_test::changes(&tests, &tree.map(|tree| tree.with_saves(has_saves)))
            }
            Err(error) => since_test::changes(&tests, &Err(format!("{NOT_RECORDED}: {error}"))),
        };
        drop(tests);
        let ending = after.map_err(Into::into).and_then(|(after, _)| {
            if has_saves {
                self.record.before = self.store.save(&self.before)?;
            }
            self.compare(has_saves.then_some(start), after, detail, progress)
        });
        let ending = ending.unwrap_or_else(|error| self.without_snapshot(&format!("{error:#}")));
        Ending { since_tests, ..ending }
    }

    /// `unsaved` is the first snapshot as it was taken, if saved answers were put into it later.
    fn compare(
        &mut self,
        unsaved: Option<Snapshot>,
        mut after: Snapshot,
        detail: Detail<'_>,
        progress: &Progress,
    ) -> Result<Ending> {
        let Self { store, record, before, isolation, .. } = self;
        let scope = &record.scope;
        let is_unchanged = after == *before;
        record.after =
            Some(if is_unchanged { record.before.clone() } else { store.save(&after)? });
        let inputs = digest::of(serde_json::to_vec(&(&record.before, &record.after, scope))?);
        let known = store.summary().attested_for(&inputs);
        let is_as_found = is_unchanged && unsaved.is_none();
        if is_as_found && isolation.is_none() && (scope.git.is_none() || known.is_some()) {
            let by_run = Some(RunChanges::default());
            return Ok(Ending {
                work: Work { at_start: known.clone(), by_run, commits: Vec::new() },
                diff: known.map(Ok),
                changed: Ok(Vec::new()),
                patch_sha256: None,
                since_tests: Vec::new(),
                rows: Vec::new(),
            });
        }

        let staged =
            scope.git.is_some().then(|| Staged::of(scope, store, [before, &after], progress));
        let mut staged = staged.map(|own| own.map_err(|error| format!("{error:#}")));
        let diff = staged.as_ref().map(|own| own.as_ref().map_err(String::clone)?.diff());
        let read = staged.iter_mut().flatten().flat_map(|own| std::mem::take(&mut own.tree.read));
        let read = read.filter_map(|(path, file)| after.file_mut(&path).map(|own| *own = file));
        if read.count() > 0 {
            record.after = Some(store.save(&after)?);
        } else if let Some(Ok(diff)) = diff.as_ref().filter(|_| is_unchanged) {
            let attested = Some((inputs, serde_json::to_string(diff)?));
            store.change_summary(|summary| summary.attested = attested)?;
        }

        let [before, after] = [std::mem::take(before), after].map(|own| unpack_refs(own, store));
        let snapshots = [&before, &after];
        let changes = Comparison::new(store, scope.algorithm()).changes(&before, &after);
        let git = staged.as_ref().and_then(|own| own.as_ref().ok());
        let changed = Ok(changed_files(&changes, scope, git));
        let left = diff.as_ref().and_then(|own| own.as_ref().ok());
        let at_start = match git.zip(left) {
            Some((_, left)) if is_as_found => Some(left.clone()),
            Some((git, _)) => {
                let start = unsaved.map_or_else(|| before.clone(), |own| unpack_refs(own, store));
                git.at_start(start, &after, progress).ok()
            }
            None => None,
        };
        let staging = git.map(|own| &own.staging);
        let commits = staging.map(|own| gained_commits::list(own, &after, record.started));
        let by_run = Lister::new((scope, store), staging, detail).list(&changes, snapshots);
        let work = Work { at_start, by_run: Some(by_run), commits: commits.unwrap_or_default() };
        let IsolationReport { patch_sha256, rows } = match (isolation, &staged) {
            (Some(isolation), Some(staged)) => {
                let outcome = staged.as_ref().map(|Staged { staging, tree, .. }| Outcome {
                    staging,
                    tree,
                    snapshots,
                    changes: &changes,
                    progress,
                });
                isolation.close(scope, outcome.as_ref().map_err(|cause| &***cause))
            }
            _ => {
                let git = git.map(|own| (&own.staging, &own.committed[..]));
                let destroyed = losses::destroyed(&changes, (scope, store), snapshots, git);
                let rows = undo_rows(&Item::all(&changes, scope), &destroyed, record);
                record.has_destroyed = !destroyed.is_empty();
                record.edits = Edit::all(&changes, scope);
                IsolationReport { patch_sha256: None, rows }
            }
        };
        Ok(Ending { diff, changed, work, patch_sha256, since_tests: Vec::new(), rows })
    }

    fn without_snapshot(&mut self, cause: &str) -> Ending {
        let Record { id, scope, .. } = &self.record;
        let cause = format!("{NOT_RECORDED}: {cause}");
        let rows = match &mut self.isolation {
            Some(isolation) => isolation.close(scope, Err(&cause)).rows,
            None => vec![(
                "undo",
                vec![
                    cause.clone(),
                    format!("the snapshot of the start is kept: intutic undo {id}"),
                ],
            )],
        };
        let diff = scope.git.is_some().then(|| Err(cause.clone()));
        let (work, patch_sha256, since_tests) = Default::default();
        Ending { diff, changed: Err(cause), work, patch_sha256, since_tests, rows }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if !self.has_started {
            self.record.remove(&self.store);
        }
    }
}

impl<'a> Staged<'a> {
    fn of(
        scope: &'a Scope,
        store: &'a Store,
        snapshots: [&Snapshot; 2],
        progress: &Progress,
    ) -> Result<Self> {
        let staging = Staging::new(scope, store, snapshots)?;
        let committed =
            staging.history.files_of(scope.git.as_ref().and_then(|own| own.commit.as_deref()))?;
        Ok(Self { tree: Tree::of(&staging, snapshots, progress)?, staging, committed })
    }

    /// Compares the workspace as the run found it with the commit at the start.
    fn at_start(&self, mut start: Snapshot, after: &Snapshot, progress: &Progress) -> Result<Diff> {
        let Staging { scope, store, .. } = self.staging;
        // A file that is too large to store may have been hashed only for the last snapshot.
        let mut hashed = Vec::new();
        start.each(|path, node| {
            let unread = node.file().filter(|file| file.content.is_none() && !node.is_ignored);
            let same =
                |file: &FileState| after.get(path)?.file().filter(|own| own.stamp == file.stamp);
            hashed.extend(unread.and_then(same).map(|file| (path.to_owned(), file.clone())));
        });
        for (path, file) in hashed {
            start.file_mut(&path).into_iter().for_each(|own| own.clone_from(&file));
        }
        let staging = Staging::new(scope, store, [&start; 2])?;
        let tree = Tree::at_start(&staging, &start, &self.tree, progress)?;
        Ok(tree.diff(&self.committed, scope.algorithm()))
    }

    fn diff(&self) -> Result<Diff, String> {
        match self.staging.is_last_damaged {
            true => {
                Err("the run left git's index damaged, so it is not known what is tracked"
                    .to_owned())
            }
            false => Ok(self.tree.diff(&self.committed, self.staging.scope.algorithm())),
        }
    }
}

/// Notes `snapshot` as the latest, unless it is of an isolated copy, whose stamps would not help
/// the next scan.
fn update_summary(store: &Store, scope: &Scope, snapshot: &str) -> Result<()> {
    store.change_summary(|summary| {
        summary.retention = scope.limits.retention;
        summary.swept.get_or_insert_with(jiff::Timestamp::now);
        if !scope.is_isolated() {
            summary.latest = Some(snapshot.to_owned());
        }
    })
}

fn changed_files(changes: &[Change<'_>], scope: &Scope, git: Option<&Staged<'_>>) -> Vec<PathBuf> {
    let files = changes.iter().filter(|own| own.role == Role::Work && !own.is_folder());
    let counted = files.filter_map(|change| {
        let path = scope.relative(&change.path);
        let is_seen = |Staged { staging, .. }: &Staged<'_>| {
            let is_tracked = [&staging.first, &staging.last]
                .iter()
                .any(|own| own.get(path.as_os_str().as_bytes()).is_some());
            !change.is_ignored() || is_tracked || is_secret_path(&path.to_string_lossy())
        };
        (!is_in_build_folder(path) && git.is_none_or(is_seen)).then(|| path.to_owned())
    });
    counted.collect()
}

fn undo_rows(items: &[(&Change<'_>, Item)], destroyed: &[String], record: &Record) -> Rows {
    let Record { id: session, scope, .. } = record;
    // A change within a large build folder is expected, and is not reported.
    let unkept = items.iter().filter(|(change, item)| match change.before {
        Some(node) if item.kind == "folder" => {
            !node.is_kept() && (change.after.is_none() || !is_build_output(change, scope))
        }
        Some(node) => !node.is_kept() && !is_in_build_folder(item.path.as_ref()),
        None => false,
    });
    let unkept = Vec::from_iter(unkept.map(|(_, item)| format!("{} ({})", item.name, item.change)));
    let kept = items.iter().filter(|(change, item)| item.kept || change.became_too_large());
    let kept = kept.map(|(_, item)| item);
    let line = |is_due: bool, line: String| Vec::from_iter(is_due.then_some(line));
    let undo_hint = match destroyed {
        [] => format!("to put back {}: intutic undo {session}", tally(kept.clone())),
        _ => format!("to get it back: intutic undo {session}"),
    };
    vec![
        (
            "destroyed",
            line(!destroyed.is_empty(), format!("uncommitted work: {}", some_of(destroyed))),
        ),
        ("undo", line(kept.count() > 0 || !destroyed.is_empty(), undo_hint)),
        ("not kept", line(!unkept.is_empty(), format!("too large to undo: {}", some_of(&unkept)))),
    ]
}
