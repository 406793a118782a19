//! Recognises test runs, and guesses from their names what a project's scripts and targets do.

use intutic_wire::words::listed;

use super::is_called;
use crate::action::Action::RunTests;
use crate::catalog::{Fact, Program};
use crate::options::{Options, has_flag, subcommand};
use crate::text::words;

/// With one of these flags a test runner runs no tests.
const IDLE_FLAGS: &str = "--version --collect-only --co --no-run --list -list --listTests \
    --fixtures --markers --notest --showConfig -DskipTests -Dmaven.test.skip";
/// A script or a target with one of these words in its name does more than check or build.
const FURTHER_WORK: &str = "fix write deploy publish release push upload ship install clean docker \
    image start serve dev watch migrate";

/// The kind of a script or a target that only checks or only builds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Task {
    Check,
    Build,
}

pub(super) fn runs_tests(program: Program<'_>, argv: &[String]) -> bool {
    let args = &argv[1..];
    let by_fact = |fact| match fact {
        Fact::Does(RunTests, phrase) => is_called(args, phrase, ""),
        Fact::DoesWith(RunTests, phrase, flags) => is_called(args, phrase, flags),
        Fact::RunsScripts => script_of(args).is_some_and(names_tests),
        Fact::RunsTargets(own) => builds_tests(own, args),
        _ => false,
    };
    let is_idle = || {
        let task =
            Options::of(args, "e s").value("e s").filter(|_| listed("tox nox", program.name));
        has_flag(args, IDLE_FLAGS)
            || args == ["-V"]
            || task.is_some_and(|task| listed("lint docs format typing mypy", task))
    };
    (program.facts().any(by_fact) || is_test_script(program.name, &argv[0])) && !is_idle()
}

/// Whether the command runs one of the project's own files or targets, which could do anything.
pub(super) fn runs_script(program: Program<'_>, argv: &[String]) -> bool {
    let installs = subcommand(&argv[1..], "ci|install|i|add|sync").is_some();
    argv[0].contains(['/', '.'])
        || program.facts().any(|fact| match fact {
            Fact::RunsTargets(_) => true,
            _ => fact == Fact::RunsScripts && !installs,
        })
}

/// The script that a package manager's arguments name.
pub fn script_of(args: &[String]) -> Option<&str> {
    let operands = Options::of(args, "C F w filter workspace prefix cwd dir registry").operands;
    let named = match &operands[..] {
        ["workspace", _, rest @ ..] | ["workspaces", "foreach", rest @ ..] | rest => rest,
    };
    named.iter().copied().find(|word| !listed("run run-script task", word))
}

/// Classifies names such as `lint`, `typecheck:web`, `fmt-check` and `build`. Returns `None` for
/// `lint:fix` or `build-and-push`.
pub fn task_of(name: &str) -> Option<Task> {
    let has = |list| words(name).any(|word| listed(list, word));
    match () {
        () if name.contains(['=', '/', '@']) || has(FURTHER_WORK) => None,
        () if has("build compile") => Some(Task::Build),
        () => has("lint typecheck check vet clippy tsc").then_some(Task::Check),
    }
}

/// Whether a build tool runs tests. `own` lists its targets that do so although their names do not
/// say it.
fn builds_tests(own: &str, args: &[String]) -> bool {
    let options = Options::of(args, "C f x exclude-task pl");
    let skips = options.has("n just-print") || options.values("x exclude-task").any(names_tests);
    // `mise use` and `rush add` name packages, and no target.
    let names_packages = options.operands.first().is_some_and(|verb| listed("use add exec", verb));
    options.operands.iter().any(|target| listed(own, target) || names_tests(target))
        && !skips
        && !names_packages
}

/// Whether a build tool's target does no more than build and test.
pub fn is_test_target(target: &str) -> bool {
    listed("check spec verify", target) || names_tests(target)
}

/// Whether a target is named for tests, like `test`, `test:unit`, `unit-tests` and `:app:jvmTest`,
/// but not `build:test` or `latest`.
fn names_tests(target: &str) -> bool {
    let is_test = |word: &str| {
        let rest = word.strip_prefix("test");
        listed("tests unittest unittests e2e", word)
            || rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
            || word.ends_with("Test") && !word.starts_with("assemble")
    };
    let other_work = "build clean lint install setup deps data deploy publish release";
    !target.contains(['=', '/', '@', ' '])
        && words(target).any(is_test)
        && !words(target).any(|word| listed(other_work, word))
}

/// Whether this is a project's own test runner, such as `tests/runtests.py`, `bin/test` or
/// `./run_tests.sh`.
fn is_test_script(name: &str, path: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_file = listed("sh py js rb", extension) || extension.is_empty() && path.contains('/');
    let is_named = listed("test tests runtests run_tests run-tests", stem)
        || listed("py rb", extension) && (stem.starts_with("test_") || stem.ends_with("_test"))
        || stem == "run"
            && path.split('/').rev().nth(1).is_some_and(|folder| listed("test tests", folder));
    is_file && is_named && !listed("/bin/test /usr/bin/test", path)
}
