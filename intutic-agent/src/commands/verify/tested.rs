//! `--tested`: the demand that tests passed on the tree that the run left.

use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use intutic_evidence::Predicate;
use intutic_evidence::event::TestRun;
use intutic_evidence::predicate::TestCommand;

use crate::audit::test_results::{self, changed_names, outcome};
use crate::support::terminal::counted;

/// The value of a `--tested` that has none. No argument can contain this character.
pub(super) const ANY_COMMAND: &str = "\0";

/// One `--tested` flag.
#[derive(Clone, Default)]
pub(crate) struct Tested {
    pub(super) typed: String,
    /// The first words of the test command. With none, every test command matches.
    words: Vec<String>,
}

impl FromStr for Tested {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let as_typed = || text.split_whitespace().map(str::to_owned).collect();
        let words = match text.trim() {
            ANY_COMMAND => Vec::new(),
            "" => return Err("name a test command, or give the flag no value"),
            _ if text.split_whitespace().any(|word| word == "&&" || word.ends_with(';')) => {
                return Err("name one test command, and repeat the flag for each other");
            }
            _ => intutic_actions::test_command(text).unwrap_or_else(as_typed),
        };
        Ok(Self { typed: text.to_owned(), words })
    }
}

impl Tested {
    /// Says why the run does not meet this demand, if it does not.
    pub(super) fn unmet(&self, predicate: &Predicate) -> Option<String> {
        if let Some(gap) = test_results::gap(predicate) {
            return Some(format!("it is not known which tests ran, since {gap}"));
        }
        let workspace = Path::new(&predicate.run.workspace);
        let all = predicate.tests.listed.iter();
        let matching = Vec::from_iter(all.filter(|test| self.matches(&test.latest, workspace)));
        let Some(last) = matching.last() else { return Some(self.none_ran(predicate)) };
        shortfall(last)
            .or_else(|| self.wider_failure(&matching, &last.latest))
            .or_else(|| self.maybe_dropped(&matching, predicate))
    }

    fn matches(&self, run: &TestRun, workspace: &Path) -> bool {
        let Some((wanted, arguments)) = self.words.split_first() else { return true };
        run.command.split_first().is_some_and(|(program, given)| {
            let path = resolved(&workspace.join(&run.folder).join(program));
            let is_same = program == wanted
                || path == resolved(&workspace.join(wanted))
                || path.file_name() == Some(wanted.as_ref());
            let [given, arguments] = [given, arguments].map(|own| without_run(program, own));
            is_same && given.starts_with(arguments)
        })
    }

    /// Whether a matching run has no further arguments.
    fn is_exactly(&self, run: &TestRun) -> bool {
        run.command.len() == self.words.len()
    }

    fn none_ran(&self, Predicate { tests, .. }: &Predicate) -> String {
        let Some(last) = tests.listed.last() else { return "no test command ran".to_owned() };
        let among = match tests.dropped {
            0 => String::new(),
            _ => format!(" among the last {}", tests.listed.len()),
        };
        let (wanted, last) = (self.words.join(" "), test_results::name(&last.latest));
        format!("no test command{among} starts with `{wanted}`; the last one was {last}")
    }

    /// A failure on the final tree stands if only a part of those tests, or other tests, passed later.
    fn wider_failure(&self, matching: &[&TestCommand], last: &TestRun) -> Option<String> {
        let is_wider = |run: &TestRun| {
            self.is_exactly(run)
                || self.words.is_empty() && run.command.first() != last.command.first()
                || run.folder == last.folder
                    && run.command.iter().all(|own| last.command.contains(own))
        };
        let TestCommand { latest: failed, .. } = matching.iter().rfind(|test| {
            let run = &test.latest;
            !run.passed && run.is_in_workspace() && may_be_on_final_tree(test) && is_wider(run)
        })?;
        let [name, last] = [failed, last].map(test_results::name);
        Some(format!("{name} {} on the final tree, and only {last} passed later", outcome(failed)))
    }

    /// Such a failure could also be among the commands that were dropped from a full list.
    fn maybe_dropped(&self, matching: &[&TestCommand], predicate: &Predicate) -> Option<String> {
        let tests = &predicate.tests;
        let is_listed = matching.iter().any(|test| self.is_exactly(&test.latest));
        let is_in_doubt = tests.dropped > 0 && may_be_on_final_tree(tests.listed.first()?);
        (is_in_doubt && !is_listed && !self.words.is_empty()).then(|| {
            format!(
                "it is not known whether `{}` itself failed on the final tree, since only the last \
                 {} test commands are listed",
                self.words.join(" "),
                tests.listed.len()
            )
        })
    }
}

fn shortfall(TestCommand { latest, since, .. }: &TestCommand) -> Option<String> {
    let name = test_results::name(latest);
    Some(match since.changed_files {
        _ if !latest.passed => format!("the last run of {name} {}", outcome(latest)),
        _ if !latest.is_in_workspace() => format!("{name} ran outside the workspace"),
        Some(0) => return None,
        Some(count) => {
            let (files, names) = (counted(count, "file"), changed_names(since));
            format!(
                "{files} changed after {name} last started: {names}; if the tests write them, have git ignore them"
            )
        }
        None => {
            let cause = since.error.as_deref().unwrap_or_default();
            format!("it is not known whether files changed after {name} last started: {cause}")
        }
    })
}

/// `npm run test` is `npm test`.
fn without_run<'a>(program: &str, arguments: &'a [String]) -> &'a [String] {
    match arguments {
        [verb, rest @ ..] if verb == "run" && ["npm", "pnpm", "yarn"].contains(&program) => rest,
        all => all,
    }
}

fn may_be_on_final_tree(test: &TestCommand) -> bool {
    test.since.changed_files.is_none_or(|count| count == 0)
}

/// Removes `.` and `..` without looking at the disk, since the run may have been on another machine.
fn resolved(path: &Path) -> PathBuf {
    let mut resolved = PathBuf::new();
    for step in path.components() {
        match step {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            name => resolved.push(name),
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use intutic_evidence::event::{
        ChangedFiles, Changes, Counters, End, Event, PROCESS_WITNESS, SinceTest, Start,
    };
    use intutic_evidence::{Log, SigningKey};
    use jiff::Timestamp;

    use super::*;

    /// Each run is a command, its folder, its status, and how many files changed since.
    fn predicate(runs: &[(&str, &str, u8, Option<u64>)]) -> Predicate {
        let (workspace, protections) = ("/app".to_owned(), vec![PROCESS_WITNESS.to_owned()]);
        let start = Start { workspace, protections, ..Start::default() };
        let (mut events, mut since_tests) = (vec![Event::Start(Box::new(start))], Vec::new());
        for (exec, &(command, folder, status, changed_files)) in (0..).zip(runs) {
            let command = command.split(' ').map(str::to_owned).collect();
            let (folder, passed) = (folder.to_owned(), status == 0);
            let run = TestRun { exec, command, folder, status, passed, ..TestRun::default() };
            events.push(Event::Test(Box::new(run)));
            let files = Vec::from_iter((changed_files > Some(0)).then(|| "a.py".to_owned()));
            let changed = ChangedFiles { changed_files, files, error: None };
            since_tests.extend(changed_files.map(|_| SinceTest { exec, changed }));
        }
        events.push(Event::Changes(Box::new(Changes { since_tests, ..Changes::default() })));
        events.push(Event::End(End { exit_status: 0, counters: Counters::default() }));
        let mut log = Log::new(Vec::new());
        events.iter().for_each(|event| log.append(Timestamp::UNIX_EPOCH, event).unwrap());
        let key = SigningKey::from_pem(SigningKey::generate_pem().unwrap().as_bytes()).unwrap();
        log.seal(&key).unwrap().predicate
    }

    /// An empty `cause` means that the demand is met.
    #[track_caller]
    fn assert_unmet(predicate: &Predicate, command: &str, cause: &str) {
        let said = command.parse::<Tested>().unwrap().unmet(predicate).unwrap_or_default();
        assert!(said.contains(cause) && said.is_empty() == cause.is_empty(), "{command}: {said}");
    }

    const CLEAN: Option<u64> = Some(0);

    #[test]
    fn the_last_matching_run_decides() {
        let own = predicate(&[
            ("pytest -q", ".", 1, CLEAN),
            ("jest", "web", 0, Some(3)),
            ("go test", "/tmp", 0, CLEAN),
            ("mocha", ".", 0, None),
            ("make ci", ".", 2, CLEAN),
            ("pytest -q", ".", 0, CLEAN),
        ]);
        for (command, cause) in [
            (ANY_COMMAND, "`make ci` failed with exit 2 on the final tree"),
            ("pytest", ""),
            ("pytest -x", "no test command starts with `pytest -x`; the last one was `pytest -q`"),
            ("py", "no test command starts"),
            ("jest", "3 files changed after `jest` in web last started: a.py and 2 more"),
            ("go test", "`go test` in /tmp ran outside the workspace"),
            ("mocha", "not known whether files changed after `mocha` last started: the tree was"),
            ("make ci", "the last run of `make ci` failed with exit 2"),
        ] {
            assert_unmet(&own, command, cause);
        }
        let npm = predicate(&[("npm test", ".", 0, CLEAN)]);
        [ANY_COMMAND, "npm run test"].iter().for_each(|command| assert_unmet(&npm, command, ""));
        assert_unmet(&predicate(&[]), ANY_COMMAND, "no test command ran");
    }

    #[test]
    fn a_script_matches_however_its_path_is_spelled() {
        for (ran, folder) in
            [("./run_tests.sh", "."), ("/app/run_tests.sh", "."), ("../run_tests.sh", "src")]
        {
            let own = predicate(&[(ran, folder, 0, CLEAN)]);
            for command in ["./run_tests.sh", "run_tests.sh", "/app/run_tests.sh"] {
                assert_unmet(&own, command, "");
            }
        }
    }

    #[test]
    fn a_part_of_the_tests_does_not_outweigh_a_failure_on_the_final_tree() {
        let after = |changed| {
            predicate(&[("cargo test", ".", 101, changed), ("cargo test one", ".", 0, CLEAN)])
        };
        for command in ["cargo test", ANY_COMMAND] {
            assert_unmet(&after(CLEAN), command, "`cargo test` failed with exit 101 on the final");
            assert_unmet(&after(Some(1)), command, "");
        }
        assert_unmet(&after(CLEAN), "cargo test one", "");
        let narrowed =
            predicate(&[("pytest -q", ".", 1, CLEAN), ("pytest a.py -q", ".", 0, CLEAN)]);
        assert_unmet(&narrowed, "pytest", "`pytest -q` failed with exit 1 on the final tree");
        assert!("pytest && jest".parse::<Tested>().is_err());
    }

    #[test]
    fn a_full_list_keeps_the_latest_and_hides_no_failure() {
        let names = Vec::from_iter((0..300).map(|number| format!("cargo test {number}")));
        let parts = names.iter().map(|name| (&**name, ".", 0, CLEAN));
        let own =
            predicate(&Vec::from_iter([("cargo test", ".", 1, CLEAN)].into_iter().chain(parts)));
        assert_eq!((own.tests.listed.len(), own.tests.dropped), (256, 45));
        assert_unmet(&own, "cargo test 299", "");
        assert_unmet(&own, "cargo test 0", "no test command among the last 256");
        assert_unmet(&own, "cargo test", "not known whether `cargo test` itself failed");
    }

    #[test]
    fn nothing_is_claimed_without_a_whole_witness() {
        let mut own = predicate(&[("pytest", ".", 0, CLEAN)]);
        own.ledgers.counters.lost_process_events = 2;
        assert_unmet(&own, "pytest", "the kernel lost 2 process events");
        own.run.protections.clear();
        assert_unmet(&own, "pytest", "did not witness processes");
        own.run.unwitnessed = Some("it has no BTF".to_owned());
        assert_unmet(&own, "pytest", "did not witness processes: it has no BTF");
    }
}
