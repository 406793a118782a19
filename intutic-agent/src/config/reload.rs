//! Reads the policy, the SOPs and the rules again while the agent runs.
//!
//! If a file is read-only in the sandbox, only the user can have changed it, so its new text
//! replaces the old. The agent may have written any other file, so every version of such a file
//! stays in force, and a new version can only add rules.

use std::sync::Arc;

use intutic_evidence::event::Input;
use intutic_policy::{Policy, Transitions};

use super::project::Project;
use super::scan::{ENTRY_BYTES, Scan, total_bytes};
use super::source::{Kind, Source};
use super::wasm::RuleLoader;
use super::{Config, quotable};
use crate::home::{State, Trust};
use crate::support::digest;

pub(crate) struct Reloader {
    project: Arc<Project>,
    loader: Arc<RuleLoader>,
    transitions: Option<Arc<Transitions>>,
    role: Option<String>,
    file_limit: usize,
    last_scan: Scan,
    /// The latest scan that was loaded or reported as faulty.
    last_handled: Scan,
    /// The files that the agent can write, as they were when the run started.
    writable_at_start: Vec<Source>,
    /// Every later version of a file that the agent can write.
    late: Vec<Source>,
    in_force: Vec<Input>,
    state: State,
    /// What the user trusts, which only the user can change, and when that was read.
    trust: Trust,
    trust_stamp: Option<(u64, i64, i64)>,
    trusted_in_force: Vec<Input>,
}

pub(crate) enum Reload {
    Loaded {
        policy: Box<Policy>,
        inputs: Vec<Input>,
        guards_off: Vec<String>,
    },
    /// A changed file has this error, so its earlier rules stay in force.
    Failed(String),
}

impl Config {
    pub(crate) fn reloader(&self, role: Option<&str>, state: &State) -> Reloader {
        let writable = self.scan.sources.iter().filter(|source| !source.is_read_only);
        Reloader {
            project: self.project.clone(),
            loader: self.loader.clone(),
            transitions: self.fitted.as_ref().map(|fitted| fitted.transitions.clone()),
            role: role.map(str::to_owned),
            file_limit: self.limits.policy_file_bytes,
            last_scan: self.scan.clone(),
            last_handled: self.scan.clone(),
            writable_at_start: writable.cloned().collect(),
            late: Vec::new(),
            in_force: self.inputs.clone(),
            state: state.clone(),
            trust: self.project.trust.clone(),
            trust_stamp: self.project.trust_stamp,
            trusted_in_force: self.trusted.clone(),
        }
    }
}

impl Reloader {
    /// Acts on a change only after two scans in a row agree, so that no half-saved file is loaded.
    pub(crate) fn poll(&mut self) -> Vec<Reload> {
        let scan = self.project.scan_again(self.file_limit);
        if scan != self.last_scan {
            self.last_scan = scan;
            return Vec::new();
        }
        if !self.follow_trust() && scan == self.last_handled {
            return Vec::new();
        }
        self.last_handled = scan.clone();
        let (read_only, writable): (Vec<_>, _) =
            scan.sources.into_iter().partition(|s| s.is_read_only);
        let read_errors = scan.problems.iter().filter(|problem| problem.diagnostic.is_error());
        let mut problems =
            Vec::from_iter(read_errors.clone().map(|problem| problem.diagnostic.to_string()));
        problems.extend(writable.into_iter().filter_map(|source| self.add_late(source).err()));

        let sources = [self.writable_at_start.clone(), read_only].concat();
        let config = self.resolve(&sources, &self.late);
        let is_complete = read_errors.clone().all(|problem| !problem.is_read_only);
        problems.extend(config.errors().map(ToString::to_string));
        let mut changes =
            Vec::from_iter(problems.first().map(|problem| Reload::Failed(quotable(problem))));
        let is_same = config.inputs.len() == self.in_force.len()
            && config.inputs.iter().all(|input| self.in_force.contains(input))
            && config.trusted == self.trusted_in_force;
        if is_complete && config.errors().next().is_none() && !is_same {
            self.in_force.clone_from(&config.inputs);
            self.trusted_in_force.clone_from(&config.trusted);
            let policy = Policy { transitions: self.transitions.clone(), ..config.policy() };
            let named = |input: Input| Input { name: quotable(&input.name), ..input };
            changes.push(Reload::Loaded {
                guards_off: policy.guards_off(self.role.as_deref()),
                inputs: config.inputs.into_iter().map(named).collect(),
                policy: Box::new(policy),
            });
        }
        changes
    }

    /// Reads what is trusted again if that has changed. Returns whether it matters to this project.
    fn follow_trust(&mut self) -> bool {
        let stamp = self.state.trust_stamp();
        if std::mem::replace(&mut self.trust_stamp, stamp) == stamp {
            return false;
        }
        let Ok(newer) = self.state.trust() else { return false };
        let sources = self.last_scan.sources.iter().filter(|source| source.is_policy());
        let standing = |trust: &Trust| {
            Vec::from_iter(sources.clone().map(|Source { path, text, .. }| {
                (trust.accepts(path, &digest::of(text)), trust.last_text(path).map(digest::of))
            }))
        };
        let before = standing(&self.trust);
        self.trust.update(newer);
        before != standing(&self.trust)
    }

    fn resolve(&self, sources: &[Source], late: &[Source]) -> Config {
        Config::resolve(sources, late, self.role.as_deref(), &self.loader, &self.trust)
    }

    /// Adds a new version of a file that the agent can write. It is checked by itself first, so
    /// that an error in it cannot block the user's own changes.
    fn add_late(&mut self, source: Source) -> Result<(), String> {
        let known = self.writable_at_start.iter().chain(&self.late);
        if known
            .clone()
            .any(|known| known.name == source.name && known.content() == source.content())
        {
            return Ok(());
        }
        // Compiling has no limit on time or memory, so the agent must not be able to start it.
        if matches!(source.kind, Kind::Rule { .. }) {
            let name = source.name;
            return Err(format!("the agent could have written {name}; it loads in the next run"));
        }
        let bytes: usize = self.late.iter().map(|late| late.content().len().max(ENTRY_BYTES)).sum();
        if bytes > total_bytes(self.file_limit) {
            return Err(format!("{} has changed too often; start a new run", source.name));
        }
        let alone = self.resolve(&[], std::slice::from_ref(&source));
        if let Some(error) = alone.errors().next() {
            return Err(error.to_string());
        }
        self.late.push(source);
        Ok(())
    }
}
