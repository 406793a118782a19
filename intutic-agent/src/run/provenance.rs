//! The log's first record: what is about to run, and under what.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::path::Path;

use anyhow::{Context, Result};
use intutic_evidence::FORMAT_VERSION;
use intutic_evidence::event::{Input, InputKind, Start};
use intutic_policy::dlp::Scanner;
use regex::Regex;
use sha2::{Digest, Sha256};

use crate::capture;
use crate::cli::RunArguments;
use crate::config::Config;

/// The sandbox does not start without each of these.
const PROTECTIONS: [&str; 11] = [
    "network-namespace",
    "mount-namespace",
    "pid-namespace",
    "ipc-namespace",
    "cgroup-namespace",
    "ebpf-steering",
    "ebpf-witnesses",
    "no-capabilities",
    "no-new-privs",
    "seccomp",
    "read-only-kernel-filesystems",
];

/// A URL's query, its password, and the value in an option like curl's `-H`.
const PRIVATE_PARTS: &str = concat!(
    r#"((?-u:[\w.-]+[.:][\w-]+|\])(?:/[^\x00-\x20?'"]*)?\?)[^\x00-\x20'"]+"#,
    r#"|(://[^\x00-\x20/:@]*:)[^\x00-\x20/@]+(@)"#,
    r#"|((?:^| )(?:-H|--header)[ =]*['"]?[A-Za-z0-9_-]+: *)[^'"\n]+"#,
);

pub(super) fn describe(
    arguments: &RunArguments,
    config: &Config,
    session: &str,
    has_landlock: bool,
    scanner: &Scanner,
) -> Result<Start> {
    let scrub = |text: &str| scanner.scrub(text).into_owned();
    let command: Vec<_> =
        arguments.command.iter().map(|word| scrub(&word.to_string_lossy())).collect();
    let sockets = if has_landlock { "landlock-unix-sockets" } else { "masked-unix-sockets" };
    let built_in = [
        (InputKind::Binary, "intutic", binary_digest().context("cannot read our own executable")?),
        (InputKind::Ebpf, "intutic.bpf.o", hex::encode(Sha256::digest(capture::OBJECT))),
    ];
    let built_in =
        built_in.map(|(kind, name, sha256)| Input { kind, name: name.to_owned(), sha256 });
    let fitted = config.fitted.iter().map(|fitted| &fitted.input);
    let loaded = config
        .inputs
        .iter()
        .chain(fitted)
        .map(|input| Input { name: scrub(&input.name), ..input.clone() });
    let monitoring = arguments.monitor.then(|| "egress.default_deny".to_owned());
    let bound_variables: BTreeSet<_> =
        config.bindings.iter().map(|binding| binding.variable.clone()).collect();
    Ok(Start {
        format_version: FORMAT_VERSION,
        session: session.to_owned(),
        intutic_version: env!("CARGO_PKG_VERSION").to_owned(),
        command: without_private_parts(command)?,
        uid: nix::unistd::geteuid().as_raw(),
        role: arguments.role.as_deref().map(scrub),
        graph: arguments.graph.as_deref().map(scrub),
        budget: config
            .budget
            .caps
            .listed()
            .into_iter()
            .map(|(key, cap)| (key.to_owned(), cap))
            .collect(),
        monitor: arguments.monitor,
        egress_rules: config.rules.iter().map(ToString::to_string).collect(),
        kernel: nix::sys::utsname::uname()?.release().to_string_lossy().into_owned(),
        protections: PROTECTIONS.into_iter().chain([sockets]).map(str::to_owned).collect(),
        guards_off: monitoring
            .into_iter()
            .chain(config.guards_off(arguments.role.as_deref()))
            .collect(),
        bound_variables: Vec::from_iter(bound_variables),
        git_commit: git_commit(&config.workspace),
        inputs: built_in.into_iter().chain(loaded).collect(),
    })
}

/// Evidence holds no query string or header value, and a command line can have both.
fn without_private_parts(mut command: Vec<String>) -> Result<Vec<String>> {
    if !command.iter().any(|word| word.contains(['?', ':'])) {
        return Ok(command);
    }
    let private_parts = Regex::new(PRIVATE_PARTS)?;
    let mut follows_header_option = false;
    for word in &mut command {
        let is_header_option = word == "-H" || word == "--header";
        *word = match word.split_once(':') {
            Some((name, _)) if follows_header_option => format!("{name}: [REDACTED]"),
            _ => private_parts.replace_all(word, "${1}${2}${4}[REDACTED]${3}").into_owned(),
        };
        follows_header_option = is_header_option;
    }
    Ok(command)
}

fn binary_digest() -> io::Result<String> {
    let mut binary = BufReader::with_capacity(128 << 10, File::open("/proc/self/exe")?);
    let mut digest = Sha256::new();
    while let chunk @ [_, ..] = binary.fill_buf()? {
        digest.update(chunk);
        let length = chunk.len();
        binary.consume(length);
    }
    Ok(hex::encode(digest.finalize()))
}

/// Read from the files, because running git here would run what the repository configures.
fn git_commit(workspace: &Path) -> Option<String> {
    let read = |path: &Path| {
        let text = path.is_file().then(|| fs::read_to_string(path).ok())??;
        Some(text.trim().to_owned())
    };
    let dot_git = workspace.join(".git");
    let git = match read(&dot_git) {
        Some(pointer) => workspace.join(pointer.strip_prefix("gitdir: ")?),
        None => dot_git,
    };
    let common = git.join(read(&git.join("commondir")).unwrap_or_default());
    let head = read(&git.join("HEAD"))?;
    let commit = match head.strip_prefix("ref: ") {
        None => head,
        Some(reference) if !reference.starts_with("refs/") || reference.contains("..") => {
            return None;
        }
        Some(reference) => read(&common.join(reference)).or_else(|| {
            let packed = read(&common.join("packed-refs"))?;
            let mut entries = packed.lines().filter_map(|line| line.split_once(' '));
            Some(entries.find(|(_, name)| *name == reference)?.0.to_owned())
        })?,
    };
    hex::decode(&commit).is_ok_and(|id| matches!(id.len(), 20 | 32)).then_some(commit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn queries_passwords_and_header_values_leave_the_command() {
        for (given, kept) in [
            (&["curl", "https://example.com/a?b=c"][..], "curl https://example.com/a?[REDACTED]"),
            (&["curl", "example.com?b=c", "-v"], "curl example.com?[REDACTED] -v"),
            (&["curl", "-H", "X-Key: a b", "x:y"], "curl -H X-Key: [REDACTED] x:y"),
            (&["sh", "-c", "curl -H 'X-Key: a b' x"], "sh -c curl -H 'X-Key: [REDACTED]' x"),
            (
                &["git", "clone", "https://me:pw@example.com"],
                "git clone https://me:[REDACTED]@example.com",
            ),
            (&["claude", "-p", "is main.rs done? note: no"], "claude -p is main.rs done? note: no"),
        ] {
            let command = given.iter().map(|word| (*word).to_owned()).collect();
            assert_eq!(without_private_parts(command).unwrap().join(" "), kept);
        }
    }

    #[test]
    fn the_commit_is_found_loose_packed_detached_and_from_a_worktree() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            let path = root.path().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, format!("{text}\n")).unwrap();
        };
        let commit_of = |folder: &str| git_commit(&root.path().join(folder));
        let [packed, loose, detached] = ["a", "b", "c"].map(|digit| digit.repeat(40));

        write("main/.git/HEAD", "ref: refs/heads/main");
        assert_eq!(commit_of("main"), None);
        write("main/.git/packed-refs", &format!("# sorted\n{packed} refs/heads/main"));
        assert_eq!(commit_of("main"), Some(packed));
        write("main/.git/refs/heads/main", &loose);
        assert_eq!(commit_of("main"), Some(loose.clone()));

        write("tree/.git", "gitdir: ../main/.git/worktrees/tree");
        write("main/.git/worktrees/tree/commondir", "../..");
        write("main/.git/worktrees/tree/HEAD", "ref: refs/heads/main");
        assert_eq!(commit_of("tree"), Some(loose));
        write("main/.git/worktrees/tree/HEAD", &detached);
        assert_eq!(commit_of("tree"), Some(detached));
    }
}
