//! The allow-list: commands that only read, and those that run the project's tests and checks.

use super::CommandGate;
use super::pattern::has_option;
use crate::actions::options::Options;
use crate::actions::text::{UNKNOWN, listed};
use crate::actions::{Invocation, Listing, Reading, is_test_target};

/// No argument makes these change a file or run a program.
const READERS: &str = "ls cat head tail wc grep egrep fgrep pwd echo true false : test [ which type \
    stat du df date basename dirname realpath readlink cut tr nl tac rev diff cmp comm column jq od \
    sha256sum sha1sum md5sum seq sleep wait cd pushd popd id whoami uname nproc ps printf set exit \
    export local read unset";
/// These add nothing to the command that they run, which is judged by itself.
const WRAPPERS: &str = "env time timeout nice nohup command stdbuf xargs python pypy uv poetry \
    pipenv pdm bundle npx npm pnpm yarn coverage";
const SHELLS: &str = "bash sh zsh dash";
const CHECKERS: [&str; 12] = [
    "cargo check",
    "cargo clippy",
    "cargo tree",
    "cargo metadata",
    "cargo fmt --check",
    "go vet",
    "go list",
    "ruff check",
    "mypy",
    "tsc --noEmit",
    "npm ls",
    "pip list",
];
const GIT_QUERIES: &str = "status diff log show blame grep describe shortlog rev-parse rev-list \
    ls-files ls-tree cat-file merge-base";
const GIT_LISTS: &str = "-a -r -v -vv -l --all --list --show-current";
const BUILD_TOOLS: &str = "make gmake just task rake gradle gradlew mvn mvnw sbt ninja";
/// With one of these a test runner or a wrapper starts a program of the caller's choice.
const RUNS_ANOTHER: &str = "-exec -toolexec -vettool --config --script-shell --node-options --eval \
    --with --from --package --call --python --basetemp --init-script";
/// Any other variable in capitals may name a program to run, or code to load.
const INERT_VARIABLES: &str = "CI DEBUG TZ LANG LC_ALL TERM COLUMNS NO_COLOR FORCE_COLOR IFS \
    NODE_ENV RAILS_ENV RUST_BACKTRACE RUST_LOG CARGO_TERM_COLOR CGO_ENABLED PYTHONPATH \
    PYTHONUNBUFFERED PYTHONDONTWRITEBYTECODE PYTHONHASHSEED DJANGO_SETTINGS_MODULE";
const SYSTEM_FOLDERS: &str = "/bin /usr/bin /usr/local/bin";

/// As a noun phrase.
pub(super) fn first_unlisted(
    gate: &CommandGate,
    reading: &Reading,
    listing: &Listing,
) -> Option<String> {
    let is_added = |own: &Invocation| gate.allow.iter().any(|pattern| pattern.begins(own));
    let is_inert = |name: &&String| {
        let is_own = !name.contains(char::is_uppercase) && !name.starts_with("npm_config");
        is_own || listed(INERT_VARIABLES, name)
    };
    if reading.unparsed.is_some() {
        Some("a command that cannot be parsed".to_owned())
    } else if let Some(own) =
        listing.invocations.iter().find(|own| !is_listed(own) && !is_added(own))
    {
        Some(format!("`{}`", own.quote))
    } else if listing.runs_code && !listing.invocations.iter().any(is_added) {
        Some("code that is not a shell command".to_owned())
    } else {
        listing.assigned.iter().find(|name| !is_inert(name)).map(|name| format!("setting {name}"))
    }
}

fn is_listed(own: &Invocation) -> bool {
    let (name, args) = (&*own.name, own.args());
    let folder = own.argv[0].rsplit_once('/').map(|(folder, _)| folder);
    let is_installed = folder.is_none_or(|folder| listed(SYSTEM_FOLDERS, folder));
    if is_installed && listed(READERS, name) {
        return true;
    }
    let runs_another = |arg: &String| listed(RUNS_ANOTHER, arg.split('=').next().unwrap_or(arg));
    if listed(SHELLS, name) && own.wraps {
        let (options, _) = Options::leading(args, "o O");
        return is_installed
            && !options.has("rcfile init-file")
            && (options.has("c") || own.runs_tests);
    }
    // What is not spelled out could be any option.
    if args.iter().any(|arg| arg.starts_with(UNKNOWN) || runs_another(arg)) && name != "xargs" {
        return false;
    }
    if !is_installed && !own.is_projects_own {
        return false;
    }
    let starts_with = |phrase: &&str| {
        let mut words = phrase.split(' ');
        words.next() == Some(name)
            && words.enumerate().all(|(at, word)| args.get(at).is_some_and(|arg| arg == word))
    };
    match name {
        _ if own.wraps && listed(WRAPPERS, name) => {
            name != "time" || !has_option(args, "o", "output")
        }
        _ if own.runs_tests && listed(BUILD_TOOLS, name) => {
            let options = Options::of(args, "C j pl");
            !options.has("f file makefile E I")
                && options.operands.iter().all(|t| is_test_target(t))
        }
        _ if own.runs_tests && !own.wraps => true,
        _ if CHECKERS.iter().any(starts_with) => !has_option(args, "", "fix"),
        _ if !is_installed => false,
        _ if args == ["--version"] => true,
        "git" => only_asks_git(args),
        "rg" => !args.iter().any(|arg| arg.starts_with("--pre") || arg.starts_with("--hostname")),
        "find" => !args.iter().any(|arg| listed("-delete -fls", arg) || arg.starts_with("-fprint")),
        "sort" => !has_option(args, "o", "output compress-program"),
        "uniq" => Options::of(args, "f s w").operands.len() < 2,
        "tree" => !has_option(args, "oR", ""),
        "command" => args.first().is_some_and(|flag| listed("-v -V", flag)),
        "sed" => only_prints_lines(args),
        "source" | "." => matches!(args, [path] if path.ends_with("bin/activate")),
        _ => false,
    }
}

fn only_asks_git(args: &[String]) -> bool {
    let (global, rest) = Options::leading(args, "C");
    let is_plain = args[..args.len() - rest.len()].iter().all(|arg| {
        listed("-C --no-pager -P", arg) || global.values("C").any(|folder| folder == arg)
    });
    let Some((verb, args)) = rest.split_first().filter(|_| is_plain) else { return false };
    match verb.as_str() {
        "branch" | "tag" | "remote" => args.iter().all(|arg| listed(GIT_LISTS, arg)),
        "stash" | "worktree" => args == ["list"],
        _ => listed(GIT_QUERIES, verb) && !has_option(args, "O", "output open-files-in-pager"),
    }
}

/// As in `sed -n 10,20p FILE`. A script of any other kind may write or run something.
fn only_prints_lines(args: &[String]) -> bool {
    let is_range =
        |script: &String| script.chars().all(|c| c.is_ascii_digit() || ",;p$ +".contains(c));
    matches!(args, [flag, script, files @ ..]
        if flag == "-n" && is_range(script) && !files.iter().any(|file| file.starts_with('-')))
}
