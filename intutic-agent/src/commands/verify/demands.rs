//! The conditions that `verify` can set for a run, besides its signature and its grade.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use intutic_egress::{Host, spelled};
use intutic_evidence::Predicate;
use intutic_evidence::event::InputKind;
use intutic_evidence::predicate::Destination;
use jiff::{SignedDuration, Timestamp};

use super::VerifyArguments;
use super::managed::ManagedDemand;
use crate::audit::fail_on::Class;
use crate::support::{digest, files};

/// How far the signer's clock may be ahead of ours.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_mins(5);
const MAX_FILE_BYTES: u64 = 16 << 20;

pub(super) struct Demands<'a> {
    arguments: &'a VerifyArguments,
    /// Each file of `--policy`, with its digest.
    files: Vec<(PathBuf, String)>,
    managed: Option<ManagedDemand>,
}

impl<'a> Demands<'a> {
    pub(super) fn read(arguments: &'a VerifyArguments) -> Result<Self> {
        let digested = |path: PathBuf| {
            let bytes = files::read(&path, MAX_FILE_BYTES)
                .with_context(|| format!("cannot read {}, which --policy names", path.display()))?;
            Ok((path, digest::of(bytes)))
        };
        let files = arguments.policy.iter().flat_map(|path| rule_files(path)).map(digested);
        let managed = arguments.managed.as_deref().map(ManagedDemand::read).transpose()?;
        Ok(Self { arguments, managed, files: files.collect::<Result<_>>()? })
    }

    /// Describes the first condition that the run does not meet, if any. Of several sessions, only
    /// the last must meet the conditions on the result.
    pub(super) fn unmet(&self, predicate: &Predicate, is_last: bool) -> Option<String> {
        let VerifyArguments { isolated, fail_on, .. } = self.arguments;
        let in_place = *isolated && !predicate.run.isolated;
        (is_last.then(|| self.other_result(predicate)).flatten())
            .or_else(|| in_place.then(|| "the run was made without --isolate".to_owned()))
            .or_else(|| self.other_policy(predicate))
            .or_else(|| self.managed.as_ref()?.unmet(predicate))
            .or_else(|| self.too_old(predicate))
            .or_else(|| self.other_host(predicate))
            .or_else(|| Class::failure(fail_on, predicate))
    }

    fn other_result(&self, predicate: &Predicate) -> Option<String> {
        let VerifyArguments { commit, tree, tested, .. } = self.arguments;
        let diff = predicate.changes.as_ref().and_then(|changes| changes.diff.as_ref());
        let inexact = tree.as_ref().and(diff).and_then(|diff| diff.inexact.first());
        (differs("started from the commit", commit, predicate.run.git_commit.as_ref()))
            .or_else(|| {
                inexact.map(|at| format!("the tree that the run left is not known at {at}"))
            })
            .or_else(|| differs("left the tree", tree, diff.map(|diff| &diff.tree)))
            .or_else(|| tested.iter().find_map(|demand| demand.unmet(predicate)))
    }

    fn other_policy(&self, Predicate { run, traffic, .. }: &Predicate) -> Option<String> {
        self.arguments.policy.first()?;
        let is_whole = self.arguments.policy.iter().any(|path| path.is_dir());
        let used = Vec::from_iter(run.inputs.iter().filter(|input| match input.kind {
            InputKind::Policy => true,
            InputKind::Sop | InputKind::Wasm => is_whole,
            _ => false,
        }));
        let known = BTreeSet::from_iter(self.files.iter().map(|(_, sha256)| sha256));
        if let Some((path, _)) =
            self.files.iter().find(|(_, own)| used.iter().all(|input| input.sha256 != *own))
        {
            return Some(format!("the run did not use {} as it is here", path.display()));
        }
        if let Some(other) = used.iter().find(|input| !known.contains(&input.sha256)) {
            return Some(format!(
                "the run also used {} ({:.12}), which --policy does not name",
                other.name, other.sha256
            ));
        }
        let flags = run.widened_by.iter().map(|flag| format!("the flag for {flag}"));
        let later = traffic.allowed_later.iter().map(|rule| format!("`intutic allow {rule}`"));
        flags.chain(later).next().map(|more| format!("the run went beyond its policy, with {more}"))
    }

    fn too_old(&self, predicate: &Predicate) -> Option<String> {
        let (most, age) =
            (self.arguments.max_age?, Timestamp::now().duration_since(predicate.ended));
        let ended = format!("the run ended at {:.0}", predicate.ended);
        match age < -CLOCK_SKEW {
            true => Some(format!("{ended}, which is in the future")),
            false => (age.is_positive() && age.unsigned_abs() > most)
                .then(|| format!("{ended}, which is past --max-age")),
        }
    }

    fn other_host(&self, predicate: &Predicate) -> Option<String> {
        let rules = &self.arguments.allow_only;
        rules.first()?;
        // An upload that DLP interrupted has partly reached its host.
        let was_reached = |to: &&Destination| {
            to.forwarded > 0 || to.refusals.keys().any(|rule| rule.starts_with("dlp."))
        };
        predicate.traffic.destinations.iter().filter(was_reached).find_map(|to| {
            let name = match Host::parse(&to.host) {
                Some(host) if rules.iter().any(|rule| rule.allows(&host, to.port)) => return None,
                Some(host) => spelled(&host, to.port),
                None => to.host.clone(),
            };
            Some(format!("the run reached {name}, which --allow-only does not name"))
        })
    }
}

/// Describes a mismatch between two git ids. `wanted` may be abbreviated.
fn differs(what: &str, wanted: &Option<String>, found: Option<&String>) -> Option<String> {
    let wanted = wanted.as_ref()?;
    match found {
        Some(found) if found.starts_with(wanted) => None,
        Some(found) => Some(format!("the run {what} {found}, not {wanted}")),
        None => Some(format!("the evidence does not say that the run {what} {wanted}")),
    }
}

/// Lists `path` itself if it is a file, or else the files that a run reads from that `.intutic`
/// folder.
fn rule_files(path: &Path) -> Vec<PathBuf> {
    if !path.is_dir() {
        return vec![path.to_owned()];
    }
    let of = |folder: &str, extension: &'static str| {
        let root = path.join(folder);
        files::below(&root).into_iter().filter(move |file| {
            let inner = file.strip_prefix(&root).unwrap_or(file);
            !inner.iter().any(|part| part.as_encoded_bytes().starts_with(b"."))
                && file.extension().is_some_and(|own| own.eq_ignore_ascii_case(extension))
        })
    };
    let policy = Some(path.join("policy.toml")).filter(|file| file.exists());
    let rules = of("wasm", "wasm").filter(|file| file.parent() == Some(&path.join("wasm")));
    policy.into_iter().chain(of("sops", "md")).chain(rules).collect()
}
