//! The allow-list: commands that only read, and those that run the project's tests and checks.

use super::CommandGate;
use super::pattern::has_option;
use crate::actions::options::Options;
use crate::actions::text::{UNKNOWN, listed};
use crate::actions::{BUILD_TOOLS, Invocation, Listing, Reading, is_test_target};

/// No argument makes these change a file or run a program.
const READERS: &str = "ls cat head tail wc grep egrep fgrep pwd echo true false : which type stat \
    du df date basename dirname realpath readlink cut tr nl tac rev diff cmp comm column jq od \
    sha256sum sha1sum md5sum seq sleep cd pushd popd id whoami uname nproc ps set exit";
/// These add nothing to the command that they run, which is judged by itself.
const WRAPPERS: &str = "env time timeout nice nohup command stdbuf xargs python pypy coverage";
/// The same, but they may fetch a package of that command's name.
const LAUNCHERS: &str = "uv poetry pipenv pdm bundle npx npm pnpm yarn";
const SHELLS: &str = "bash sh zsh dash";
const CHECKERS: [&str; 11] = [
    "cargo check",
    "cargo clippy",
    "cargo tree",
    "cargo metadata",
    "go vet",
    "go list",
    "ruff check",
    "mypy",
    "tsc --noEmit",
    "npm ls",
    "pip list",
];
const GIT_QUERIES: &str = "status diff log show blame describe shortlog rev-parse rev-list \
    ls-files ls-tree cat-file merge-base";
const GIT_LISTS: &str = "-a -r -v -vv -l --all --list --show-current";
/// With one of these a test runner or a checker starts a program of the caller's choice, or writes
/// where the caller says.
const UNSAFE_OPTIONS: &str = "--script-shell --node-options --eval --with --from --call --python \
    --basetemp --init-script --raw-command --post-run-command -o --output --output-file \
    --outputFile --junitxml --junit-xml --junitfile --log-file --target-dir --fix --fix-only \
    --add-noqa --install-types --updateSnapshot --update";
/// Go's own, which it takes with one dash or two, and those for a test with `test.` in front.
const UNSAFE_IN_GO: &str = "exec toolexec vettool ldflags gcflags asmflags gccgoflags compiler \
    overlay modfile pkgdir o outputdir coverprofile cpuprofile memprofile blockprofile \
    mutexprofile trace testlogfile fuzzcachedir gocoverdir";
/// The same for some programs only.
const UNSAFE_FOR: [(&str, &str); 3] =
    [("cargo", "--config"), (LAUNCHERS, "--package"), ("jest vitest npm pnpm yarn", "-u")];
const IDLE_RUNS: &str = "--collect-only --co --no-run --list --listTests";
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
    let is_permitted =
        |own: &Invocation| is_reader(own) || !listing.expands && (is_listed(own) || is_added(own));
    let is_inert = |name: &&String| {
        let is_own = !name.contains(char::is_uppercase) && !name.starts_with("npm_config");
        is_own || listed(INERT_VARIABLES, name)
    };
    if reading.unparsed.is_some() {
        Some("a command that cannot be parsed".to_owned())
    } else if let Some(own) = listing.invocations.iter().find(|own| !is_permitted(own)) {
        Some(format!("`{}`", own.quote))
    } else if let Some(doubt) = listing.doubt {
        Some(doubt.to_owned())
    } else if listing.runs_code && !listing.invocations.iter().any(is_added) {
        Some("code that is not a shell command".to_owned())
    } else {
        listing.assigned.iter().find(|name| !is_inert(name)).map(|name| format!("setting {name}"))
    }
}

fn is_installed(own: &Invocation) -> bool {
    own.argv[0].rsplit_once('/').is_none_or(|(folder, _)| listed(SYSTEM_FOLDERS, folder))
}

/// `$[ ]` is arithmetic, which the parser takes for text.
fn is_reader(own: &Invocation) -> bool {
    is_installed(own) && listed(READERS, &own.name) && !own.argv.iter().any(|w| w.contains("$["))
}

fn is_listed(own: &Invocation) -> bool {
    let (name, args, is_installed) = (&*own.name, own.args(), is_installed(own));
    if listed(SHELLS, name) && own.wraps {
        let (options, _) = Options::leading(args, "o O");
        return is_installed
            && !options.has("rcfile init-file")
            && (options.has("c") || own.runs_tests);
    }
    // What is not spelled out could be any option.
    let is_unknown = |arg: &String| arg.contains(UNKNOWN) || arg.contains("$[");
    let options = if name == "printf" { &args[..args.len().min(1)] } else { args };
    if options.iter().any(is_unknown) && name != "xargs" || !is_installed && !own.is_projects_own {
        return false;
    }
    let has =
        |list: &str| args.iter().any(|arg| listed(list, arg.split('=').next().unwrap_or(arg)));
    let is_safe = !(has(UNSAFE_OPTIONS)
        || listed("go gotestsum ginkgo", name) && args.iter().any(|arg| is_unsafe_in_go(arg))
        || UNSAFE_FOR.iter().any(|(programs, options)| listed(programs, name) && has(options)));
    let starts_with = |phrase: &&str| {
        let mut words = phrase.split(' ');
        words.next() == Some(name)
            && words.enumerate().all(|(at, word)| args.get(at).is_some_and(|arg| arg == word))
    };
    match name {
        _ if own.wraps && listed(WRAPPERS, name) => {
            name != "time" || !has_option(args, "o", "output")
        }
        _ if own.wraps && listed(LAUNCHERS, name) => {
            let checks = |phrase: &&str| phrase.split(' ').all(has);
            is_safe && (own.runs_tests || CHECKERS.iter().any(checks))
        }
        _ if own.runs_tests && listed(BUILD_TOOLS, name) => {
            let options = Options::of(args, "C j pl");
            is_safe
                && !options.has("f file makefile E I")
                && options.operands.iter().all(|own| is_test_target(own) || *own == "run")
        }
        "tox" | "nox" if own.runs_tests => args.iter().all(|arg| {
            listed("-e -s -q -p", arg)
                || arg.starts_with("py") && !arg.contains(',')
                || is_test_target(arg)
        }),
        _ if own.runs_tests && !own.wraps || CHECKERS.iter().any(starts_with) => is_safe,
        "pytest" | "jest" => is_safe && has(IDLE_RUNS),
        _ if !is_installed => false,
        _ if args == ["--version"] => true,
        "cargo" if starts_with(&"cargo test") => is_safe && has(IDLE_RUNS),
        "cargo" => starts_with(&"cargo fmt") && is_safe && has("--check"),
        "git" => only_asks_git(args),
        "rg" => !args.iter().any(|arg| arg.starts_with("--pre") || arg.starts_with("--hostname")),
        "find" => !args.iter().any(|arg| listed("-delete -fls", arg) || arg.starts_with("-fprint")),
        "sort" => !has_option(args, "o", "output compress-program"),
        "uniq" => Options::of(args, "f s w").operands.len() < 2,
        "tree" => !has_option(args, "oR", ""),
        "command" => args.first().is_some_and(|flag| listed("-v -V", flag)),
        "sed" => only_prints_lines(args),
        "source" | "." => matches!(args, [path] if path.ends_with("bin/activate")),
        // Bash runs a substitution in the subscript of a variable that these are given.
        "printf" => !has_option(options, "v", ""),
        "test" | "[" => !has("-v"),
        "export" | "local" | "read" | "unset" | "wait" => args
            .iter()
            .all(|arg| arg == "-r" || crate::shell::is_name(arg.split('=').next().unwrap_or(arg))),
        _ => false,
    }
}

fn is_unsafe_in_go(arg: &str) -> bool {
    let option = arg.split('=').next().unwrap_or(arg).trim_start_matches('-');
    arg.starts_with('-') && listed(UNSAFE_IN_GO, option.strip_prefix("test.").unwrap_or(option))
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
        "grep" => !has_option(args, "O", "output open-files-in-pager"),
        _ => listed(GIT_QUERIES, verb) && !has_option(args, "", "output"),
    }
}

/// As in `sed -n 10,20p FILE`. A script of any other kind may write or run something.
fn only_prints_lines(args: &[String]) -> bool {
    let is_range =
        |script: &String| script.chars().all(|c| c.is_ascii_digit() || ",;p$ +".contains(c));
    matches!(args, [flag, script, files @ ..]
        if flag == "-n" && is_range(script) && !files.iter().any(|file| file.starts_with('-')))
}
