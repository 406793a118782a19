//! Each case changes a real folder with shell commands, at chosen moments around a test's start.

use std::collections::HashMap;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, thread};

use intutic_evidence::event::{ChangedFiles, Event, Exec, TestRun};
use intutic_host::Follower;
use intutic_sandbox::View;
use jiff::Timestamp;
use tempfile::TempDir;

use super::{FinalTree, changes};
use crate::config::SnapshotLimits;
use crate::git::Repository;
use crate::support::progress::Progress;
use crate::workspace::scan;
use crate::workspace::scope::Scope;
use crate::workspace::snapshot::{Snapshot, Stamp};
use crate::workspace::store::Store;
use crate::workspace::test_listings::{AroundStart, TestListings, TestedTree, TreeListing};

const FILES: &str = "mkdir -p src/deep lib/cache; echo a >src/a; echo b >src/deep/b; echo c >c
    echo d >lib/cache/d; ln -s c link; printf '*.log\\nvendor\\n' >.gitignore";
const COMMIT: &str = "git init -q; git add -A; git commit -qm first";

struct Workspace {
    folder: TempDir,
    scope: Scope,
    store: Store,
    before: Snapshot,
}

impl Workspace {
    fn new(set_up: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let [root, store] = ["work", "store"].map(|name| folder.path().join(name));
        [&root, &store.join("objects")].iter().for_each(|own| fs::create_dir_all(own).unwrap());
        shell(&folder, &format!("{FILES}\n{set_up}"));
        pass_a_tick();
        let (root, limits) = (root.canonicalize().unwrap(), SnapshotLimits::default());
        let repository = Repository::at(&root);
        let scope = Scope::new(&root, repository.as_ref(), &View::new().unwrap(), false, limits);
        let store = Store::at(&store).unwrap();
        let before = scan::take(&scope, &store, &Snapshot::default(), &Progress::default());
        Self { before: before.unwrap().0, folder, scope, store }
    }

    fn compare(&self, tests: &[TestedTree]) -> Vec<ChangedFiles> {
        let Self { scope, store, before, .. } = self;
        let (after, _) = scan::take(scope, store, before, &Progress::default()).unwrap();
        let changes = changes(tests, &FinalTree::of(scope, store, [before, &after]));
        changes.into_iter().map(|own| own.changed).collect()
    }

    /// Runs the three scripts before the start, between the start and the listing, and after the
    /// listing. A test that `is_instant` ends as it starts, and any other ends with the listing.
    fn changed(&self, [first, unseen, last]: [&str; 3], is_instant: bool) -> ChangedFiles {
        shell(&self.folder, first);
        if is_instant {
            pass_a_tick();
        }
        let started = Timestamp::now();
        if !is_instant {
            pass_a_tick();
        }
        shell(&self.folder, unseen);
        let (root, finished) = (self.before.0[0].clone(), started);
        let earlier = Arc::new(TreeListing { root, recent_folders: HashMap::new(), finished });
        let (root, recent_folders) =
            scan::list_working_tree(&self.scope, &earlier.root, started).unwrap();
        let later = Arc::new(TreeListing { root, recent_folders, finished });
        pass_a_tick();
        let ended = if is_instant { started } else { Timestamp::now() };
        shell(&self.folder, last);
        let run = TestRun { started, ended, ..TestRun::default() };
        self.compare(&[TestedTree { run, listings: Ok(AroundStart { earlier, later }) }]).remove(0)
    }
}

fn shell(folder: &TempDir, script: &str) {
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).current_dir(folder.path().join("work")).env_clear();
    shell.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", folder.path());
    for role in ["AUTHOR", "COMMITTER"] {
        shell.env(format!("GIT_{role}_NAME"), "Test");
        shell.env(format!("GIT_{role}_EMAIL"), "test@example.com");
    }
    assert!(shell.status().unwrap().success(), "{script}");
}

fn pass_a_tick() {
    thread::sleep(Duration::from_millis(25));
}

#[track_caller]
fn assert_changed(set_up: &str, is_instant: bool, cases: &[([&str; 3], &str)]) {
    for (scripts, expected) in cases {
        let mut changed = Workspace::new(set_up).changed(*scripts, is_instant);
        changed.files.sort();
        assert_eq!((changed.error, &*changed.files.join(" ")), (None, *expected), "{scripts:?}");
        assert_eq!(changed.changed_files, Some(changed.files.len() as u64));
    }
}

#[test]
fn every_kind_of_change_after_the_listing_counts() {
    let cases = [
        (["", "", "echo x >>src/a; touch new"], "new src/a"),
        (["echo x >src/new", "", "rm src/new c"], "c src/new"),
        (["", "", "mv src/deep src/other"], "src/deep/b src/other/b"),
        (["", "", "chmod +x c; ln -sf src/a link"], "c link"),
        (["", "", "rm c; mkdir c; touch c/x"], "c c/x"),
        (["touch -d 2020-01-01 c", "", "echo x >c; touch -d 2020-01-01 c"], "c"),
    ];
    [COMMIT, ""].iter().for_each(|set_up| assert_changed(set_up, false, &cases));
}

#[test]
fn earlier_work_caches_and_identical_content_do_not_count() {
    let caches = "mkdir -p src/__pycache__ vendor; touch src/__pycache__/a vendor/a a.log";
    let cases = [
        (["sed -i s/a/x/ src/a; rm c; mv src/deep far; ln -sf far link", "", ""], ""),
        (["echo x >src/a; echo y >src/new", caches, ""], ""),
        (["", "", caches], ""),
        (["echo x >c", "", "touch c src/a; cp c twin; mv twin c; mkdir empty; chmod 600 c"], ""),
        (["", "mkdir work; touch work/a scratch", "rm -r work scratch"], ""),
    ];
    [COMMIT, ""].iter().for_each(|set_up| assert_changed(set_up, false, &cases));
}

#[test]
fn git_decides_what_counts_and_its_own_work_does_not() {
    let vendored = "mkdir vendor; touch vendor/a vendor/b";
    let tracked = &format!("{vendored}; git add -f vendor/a");
    let cases = [
        (["echo x >c; touch new", "", "git add -A; git commit -qm next; git gc -q"], ""),
        (["echo x >c; touch new", "", "git stash -qu; git stash pop -q"], ""),
        (["echo x >c; git stash -q", "", "git stash pop -q"], "c"),
        (["echo x >c; git stash -q", "git stash pop -q", ""], "c"),
        (["", "", "echo x >lib/cache/d; touch lib/cache/new"], "lib/cache/d lib/cache/new"),
        ([tracked, "", "echo x >vendor/a; echo x >vendor/b"], "vendor/a"),
        ([tracked, "", "rm -r vendor"], "vendor/a"),
        ([vendored, "", "echo x >vendor/b; git add -f vendor"], "vendor/b"),
    ];
    assert_changed(COMMIT, false, &cases);
}

#[test]
fn a_change_between_the_start_and_the_listing_counts() {
    let cases = [
        (["", "echo x >>src/a; touch new", ""], "new src/a"),
        (["", "rm c; rm -r src/deep", ""], "c src/deep/b"),
        (["", "mv src far", ""], "far/a far/deep/b src/a src/deep/b"),
        (["", "ln -sf src link", ""], "link"),
        (["mkdir twin; echo x >twin/b", "rm -r src/deep; mv twin src/deep", ""], "src/deep/b"),
    ];
    assert_changed(COMMIT, false, &cases);
}

#[test]
fn a_change_right_after_an_instant_test_counts() {
    let cases = [
        (["echo x >c", "", ""], ""),
        (["echo x >c", "mkdir .pytest_cache", ""], ""),
        (["", "echo x >c", ""], "c"),
        (["touch src/helper", "rm src/helper", ""], "src/"),
    ];
    assert_changed(COMMIT, true, &cases);
}

#[test]
fn a_time_in_whole_seconds_may_be_two_seconds_early() {
    let second = 1_000_000_000;
    let workspace = Workspace::new("");
    let (root, finished) = (workspace.before.0[0].clone(), Timestamp::MIN);
    let later = &TreeListing { root, recent_folders: HashMap::new(), finished };
    let tree = &FinalTree { root: &later.root, indexes: Vec::new(), has_saves: false };
    let stamp = Stamp { size: 0, inode: 0, modified: 0, changed: 10 * second };
    let predates = |ended| {
        let (path, count, named) = Default::default();
        let started = 10 * second + 1;
        super::Walk { tree, later, started, ended, path, count, named }.predates(&stamp)
    };
    assert_eq!([11 * second, 13 * second].map(predates), [false, true]);
}

#[test]
fn a_deep_folder_that_the_scans_share_is_walked_once() {
    let deep = format!("mkdir -p {0}; touch {0}a", "d/".repeat(100));
    assert_changed(&deep, false, &[(["", "", "rm c"], "c")]);
}

#[test]
fn what_cannot_be_known_is_said() {
    let too_deep = format!("mkdir -p {}", "d/".repeat(130));
    for (last, cause) in [("echo x >.git/index", "index"), (&*too_deep, "cannot be listed")] {
        let changed = Workspace::new(COMMIT).changed(["", "", last], false);
        assert!(changed.changed_files.is_none() && changed.error.unwrap().contains(cause));
    }
}

#[test]
fn the_latest_run_of_each_command_is_followed() {
    let (workspace, listings) = (Workspace::new(COMMIT), TestListings::default());
    listings.begin(&workspace.scope, &workspace.before);
    let run = |exec, name: &str, is_announced: bool| {
        let (started, actions) = (Timestamp::now(), vec!["action:run_tests".to_owned()]);
        let start = Exec { exec, started, actions, ..Exec::default() };
        if is_announced {
            listings.follow(started, &Event::Exec(Box::new(start)));
        }
        pass_a_tick();
        let (command, ended) = (vec![name.to_owned()], Timestamp::now());
        let run = TestRun { exec, command, started, ended, ..TestRun::default() };
        listings.follow(ended, &Event::Test(Box::new(run)));
    };
    run(1, "pytest", true);
    run(2, "jest", true);
    shell(&workspace.folder, "seq 12 | xargs touch");
    run(3, "pytest", true);
    run(4, "mocha", false);

    let tests = listings.finish();
    assert_eq!(Vec::from_iter(tests.iter().map(|test| test.run.exec)), [2, 3, 4]);
    let counts =
        workspace.compare(&tests).into_iter().map(|own| (own.changed_files, own.files.len()));
    assert_eq!(Vec::from_iter(counts), [(Some(12), 10), (Some(0), 0), (None, 0)]);
}
