//! The deny-list.

use super::CommandGate;
use super::pattern::has_option;
use crate::actions::options::{Options, subcommand};
use crate::actions::text::{UNKNOWN, listed};
use crate::actions::{Invocation, Listing, Reading, Risk};

const PUSH: &str = "git push";
const PIPED_DOWNLOAD: &str = "curl | sh";
const SECRET_PATHS: &str = "secret paths";

const INTERPRETERS: &str = "bash sh zsh dash ksh ash fish python pypy node nodejs perl ruby php";
/// Their arguments are text to them.
const PRINTERS: &str = "echo printf grep egrep fgrep rg git";

type Test = fn(&Invocation) -> bool;

const COMMANDS: [(&str, Test); 9] = [
    ("rm -rf", |own| {
        own.name == "rm"
            && has_option(own.args(), "rR", "recursive")
            && has_option(own.args(), "f", "force")
    }),
    ("sudo", |own| listed("sudo doas su pkexec", &own.name)),
    (PUSH, |own| {
        let rest = Options::leading(own.args(), "C c git-dir work-tree namespace").1;
        let is_push = |phrase| subcommand(rest, phrase).is_some();
        own.name == "git" && ["push|send-pack", "subtree|lfs push"].into_iter().any(is_push)
    }),
    ("cloud CLIs", |own| {
        listed("aws gcloud gsutil bq az doctl oci ibmcloud aliyun flyctl heroku", &own.name)
    }),
    ("kubectl", |own| listed("kubectl oc", &own.name)),
    ("terraform apply", |own| {
        listed("terraform tofu terragrunt", &own.name)
            && subcommand(own.args(), "apply|destroy").is_some()
    }),
    ("ssh", |own| own.name == "ssh"),
    ("scp", |own| listed("scp sftp", &own.name)),
    ("--latest", |own| {
        let floats = |word: &String| word == "--latest" || word.ends_with("@latest");
        !listed(PRINTERS, &own.name) && own.argv.iter().any(floats)
    }),
];

pub(super) fn names() -> impl Iterator<Item = &'static str> + Clone {
    COMMANDS.into_iter().map(|(name, _)| name).chain([PIPED_DOWNLOAD, SECRET_PATHS])
}

/// The rule and the reason for the first part that is denied.
pub(super) fn find(
    gate: &CommandGate,
    reading: &Reading,
    listing: &Listing,
) -> Option<(String, String)> {
    let mut has_downloaded = false;
    for own in &listing.invocations {
        let built_in = COMMANDS.iter().map(|(name, test)| (*name, test(own))).chain([
            (PIPED_DOWNLOAD, has_downloaded && is_hidden(own)),
            (SECRET_PATHS, !listed(PRINTERS, &own.name) && own.argv.iter().any(|w| is_secret(w))),
        ]);
        let built_in = built_in.filter(|(name, applies)| *applies && gate.keeps(name));
        let added = gate.deny.iter().filter(|pattern| pattern.covers(own));
        let mut entries =
            built_in.map(|(name, _)| name.to_owned()).chain(added.map(ToString::to_string));
        if let Some(entry) = entries.next() {
            return Some(denial(&entry, &format!("`{}`", own.quote)));
        }
        has_downloaded |= listed("curl wget", &own.name);
    }
    let mut paths = reading.manifest.iter().filter(|_| gate.keeps(SECRET_PATHS));
    let secret = paths.find(|change| {
        let is_elsewhere = [Risk::SecretPath, Risk::OutsideRepo].map(|r| change.risk.contains(&r));
        is_elsewhere == [true; 2]
            || change.target_kind == crate::actions::TargetKind::Path && is_secret(&change.target)
    });
    secret.map(|change| denial(SECRET_PATHS, &format!("`{}`", change.target)))
}

pub(super) fn of_push(gate: &CommandGate) -> Option<(String, String)> {
    let argv = PUSH.split(' ').map(str::to_owned).collect();
    let push = Invocation { name: "git".to_owned(), argv, ..Invocation::default() };
    let is_denied = gate.keeps(PUSH) || gate.deny.iter().any(|pattern| pattern.covers(&push));
    is_denied.then(|| denial(PUSH, "a git push"))
}

/// Whether it runs a program, or a script, that another command supplies.
pub(super) fn is_hidden(own: &Invocation) -> bool {
    let is_supplied = |path: &String| path.starts_with("/dev/fd/") || path == "/dev/stdin";
    let is_sourced = listed("source .", &own.name);
    let (options, operands) = Options::leading(own.args(), "");
    let reads_script = match operands.first() {
        Some(path) if path != "-" && !options.has("s") => {
            is_supplied(path) || options.has("c e") && path.starts_with(UNKNOWN)
        }
        _ => own.is_fed && !own.wraps,
    };
    own.name.contains(UNKNOWN)
        || is_supplied(&own.argv[0])
        || (is_sourced || listed(INTERPRETERS, &own.name)) && reads_script
}

fn is_secret(word: &str) -> bool {
    let path = word.rsplit(['=', '@']).next().unwrap_or(word);
    !path.contains(char::is_whitespace)
        && (path.split('/').any(|step| step == ".ssh") || path.contains(".aws/credentials"))
}

fn denial(entry: &str, what: &str) -> (String, String) {
    let words =
        entry.split(|c: char| c.is_whitespace() || c == '|').filter(|word| !word.is_empty());
    let name = Vec::from_iter(words.map(|word| word.trim_start_matches('-'))).join("_");
    (
        format!("commands.deny.{}", name.to_lowercase()),
        format!("{what} is on the deny-list ({entry})"),
    )
}
