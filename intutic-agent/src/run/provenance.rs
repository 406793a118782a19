//! Builds the log's first record, which says what is about to run and under which rules.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use intutic_actions::record;
use intutic_dlp::Scanner;
use intutic_evidence::FORMAT_VERSION;
use intutic_evidence::event::{Input, InputKind, Start};
use intutic_sandbox::Landlock;

use crate::capture;
use crate::config::Config;
use crate::git::Repository;
use crate::home::State;
use crate::run::{RunArguments, origin};
use crate::support::digest;

/// The protections that every run has. The sandbox does not start if one is missing.
const PROTECTIONS: [&str; 12] = [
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
    "read-only-root",
];

pub(super) fn describe(
    arguments: &RunArguments,
    config: &Config,
    session: &str,
    (landlock, state): (Landlock, &State),
    scanner: &Scanner,
) -> Result<Start> {
    let scrub = |text: &str| scanner.scrub(text).into_owned();
    let command = arguments.command.iter().map(|word| word.to_string_lossy().into_owned());
    let (command, prompts_off) = (Vec::from_iter(command), config.oversight.prompts_off);
    let command = if prompts_off { record::without_operands(&command) } else { command };
    let of_the_kernel: &[_] = match landlock {
        Landlock::FilesAndSockets => &["landlock-files", "landlock-unix-sockets"],
        Landlock::Files => &["landlock-files", "masked-unix-sockets"],
        Landlock::Absent => &["masked-unix-sockets"],
    };
    let allowed = arguments.allow.iter().chain(&arguments.ask).map(|rule| format!("allow {rule}"));
    let autonomy = config.gate().autonomy().map(|mode| mode.to_string());
    let laxer = autonomy.iter().filter(|_| config.gate_of_files().is_widened_by(config.chosen));
    let allowed = allowed.chain(laxer.map(|mode| format!("autonomy {mode}")));
    let scrub_all = |texts: Vec<String>| texts.iter().map(|text| scrub(text)).collect();
    let built_in = [
        (
            InputKind::Binary,
            "intutic",
            state.binary_digest().context("cannot read our own executable")?,
        ),
        (InputKind::Ebpf, "intutic.bpf.o", digest::of(capture::OBJECT)),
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
    let repository = Repository::at(&config.workspace);
    Ok(Start {
        format_version: FORMAT_VERSION,
        session: session.to_owned(),
        intutic_version: env!("CARGO_PKG_VERSION").to_owned(),
        command: record::words(scanner, &command),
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
        egress_rules: scrub_all(config.rules.iter().map(ToString::to_string).collect()),
        kernel: nix::sys::utsname::uname()?.release().to_string_lossy().into_owned(),
        protections: PROTECTIONS
            .into_iter()
            .chain(of_the_kernel.iter().copied())
            .map(str::to_owned)
            .collect(),
        guards_off: monitoring
            .into_iter()
            .chain(config.guards_off(arguments.role.as_deref()))
            .collect(),
        locks: config.managed.locks(),
        bound_variables: Vec::from_iter(bound_variables),
        git_commit: repository.as_ref().and_then(Repository::commit),
        workspace: scrub(&config.workspace.to_string_lossy()),
        widened_by: scrub_all(allowed.chain(arguments.access()?.widened()).collect()),
        access: config
            .access
            .listed()
            .into_iter()
            .map(|(key, own)| (key.to_owned(), scrub_all(own)))
            .collect(),
        upstream_proxies: Vec::new(),
        unwitnessed: None,
        origin: origin::find(repository.as_ref(), scanner),
        prompts_off,
        isolated: arguments.isolate,
        inputs: built_in.into_iter().chain(loaded).collect(),
        autonomy,
    })
}
