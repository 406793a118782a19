//! The commands that run tests.

use crate::actions::options::{Options, has_flag, subcommand};
use crate::actions::text::{listed, words};

const RUNNERS: &str = "pytest py.test unittest nose2 nosetests tox nox vitest jest mocha ava rspec \
    phpunit pest ctest gotestsum ginkgo bats prove behave cucumber";
const SUBCOMMANDS: [(&str, &str); 11] = [
    ("cargo", "test|t|llvm-cov|tarpaulin"),
    ("cargo", "nextest run"),
    ("cargo", "xtask|insta|miri test"),
    ("dune", "runtest|test"),
    ("lerna", "run test"),
    ("react-scripts django poe terraform tofu karma", "test"),
    ("helm", "unittest"),
    ("npm pnpm yarn bun", "t"),
    ("cypress", "run"),
    ("php", "artisan test"),
    (
        "go dotnet bazel bazelisk deno mix swift playwright flutter dart stack cabal zig forge ng \
         rails meson hatch lein artisan manage.py django-admin setup.py",
        "test",
    ),
];
/// These run a project's own scripts by name.
const SCRIPT_RUNNERS: &str = "npm pnpm yarn bun mise composer deno pdm pixi";
/// These take any number of targets.
pub(crate) const BUILD_TOOLS: &str = "make gmake just task rake gradle gradlew mvn mvnw sbt ninja turbo nx \
    xcodebuild cmake";
/// With one of these a runner runs nothing.
const IDLE_FLAGS: &str = "--version --collect-only --co --no-run --list -list --listTests \
    --fixtures --markers --notest --showConfig -DskipTests -Dmaven.test.skip";

pub(super) fn has(name: &str) -> bool {
    let lists = SUBCOMMANDS.iter().map(|(programs, _)| *programs);
    lists.chain([RUNNERS, SCRIPT_RUNNERS, BUILD_TOOLS]).any(|list| listed(list, name))
}

pub(super) fn runs_tests(name: &str, argv: &[String]) -> bool {
    let args = &argv[1..];
    let is_idle = || match name {
        _ if has_flag(args, IDLE_FLAGS) || args == ["-V"] => true,
        "go" => has_flag(args, "-c"),
        "tox" | "nox" => Options::of(args, "e s")
            .value("e s")
            .is_some_and(|task| listed("lint docs format typing mypy", task)),
        _ => false,
    };
    let by_subcommand = || {
        let mut rows = SUBCOMMANDS.iter();
        rows.any(|(programs, phrase)| listed(programs, name) && subcommand(args, phrase).is_some())
    };
    let by_script = || {
        let operands = Options::of(args, "C F w filter workspace prefix cwd dir registry").operands;
        let named = match &operands[..] {
            ["workspace", _, rest @ ..] | ["workspaces", "foreach", rest @ ..] | rest => rest,
        };
        let script = named.iter().find(|word| !listed("run run-script task", word));
        script.is_some_and(|script| names_tests(script))
    };
    let runs = listed(RUNNERS, name)
        || by_subcommand()
        || listed(SCRIPT_RUNNERS, name) && by_script()
        || listed(BUILD_TOOLS, name) && builds_tests(name, args)
        || listed("node tsx", name) && has_flag(args, "--test")
        || is_test_script(name, &argv[0]);
    runs && !is_idle()
}

/// Whether it runs a file or a target of the project's own, which could do anything.
pub(super) fn runs_script(name: &str, argv: &[String]) -> bool {
    let installs = subcommand(&argv[1..], "ci|install|i|sync").is_some();
    argv[0].contains(['/', '.'])
        || listed(BUILD_TOOLS, name)
        || listed(SCRIPT_RUNNERS, name) && !installs
}

fn builds_tests(name: &str, args: &[String]) -> bool {
    let options = Options::of(args, "C f x exclude-task pl");
    let is_test = |target: &&str| match name {
        "mvn" | "mvnw" => listed("test verify package install", target),
        "gradle" | "gradlew" => listed("check build", target) || names_tests(target),
        _ => listed("check spec", target) || names_tests(target),
    };
    let skips = options.has("n just-print") || options.values("x exclude-task").any(names_tests);
    options.operands.iter().any(is_test) && !skips
}

/// Whether a build tool's target does no more than build and test.
pub(crate) fn is_test_target(target: &str) -> bool {
    listed("check spec verify", target) || names_tests(target)
}

/// `test`, `test:unit`, `unit-tests` and `:app:jvmTest`, but not `build:test` or `latest`.
fn names_tests(target: &str) -> bool {
    let is_test = |word: &str| {
        let rest = word.strip_prefix("test");
        listed("tests unittest unittests e2e", word)
            || rest.is_some_and(|rest| !rest.starts_with(char::is_lowercase))
            || word.ends_with("Test") && !word.starts_with("assemble")
    };
    let other_work = "build clean lint install setup deps data deploy publish release";
    !target.contains(['=', '/', '@'])
        && words(target).any(is_test)
        && !words(target).any(|word| listed(other_work, word))
}

/// A project's own runner, such as `tests/runtests.py`, `bin/test` or `./run_tests.sh`.
fn is_test_script(name: &str, path: &str) -> bool {
    let (stem, extension) = name.rsplit_once('.').unwrap_or((name, ""));
    let is_file = listed("sh py js rb", extension) || extension.is_empty() && path.contains('/');
    let is_named = listed("test tests runtests run_tests run-tests", stem)
        || listed("py rb", extension) && (stem.starts_with("test_") || stem.ends_with("_test"))
        || stem == "run"
            && path.split('/').rev().nth(1).is_some_and(|folder| listed("test tests", folder));
    is_file && is_named && !listed("/bin/test /usr/bin/test", path)
}
