//! Reads the policy, the SOPs and the rules again while the agent runs.
//!
//! A file that the sandbox has read-only is the user's, and its new text replaces the old. Any
//! other may be the agent's: each version of it stays in force, and a new one only adds rules.

use std::sync::Arc;

use intutic_evidence::event::Input;
use intutic_policy::{Policy, Transitions};

use super::project::Project;
use super::scan::{ENTRY_BYTES, Scan, total_bytes};
use super::source::{Kind, Source};
use super::wasm::Loader;
use super::{Config, quotable};

pub(crate) struct Reloader {
    project: Arc<Project>,
    loader: Arc<Loader>,
    transitions: Option<Arc<Transitions>>,
    role: Option<String>,
    file_limit: usize,
    /// The latest reading, and the latest that was acted on.
    seen: Scan,
    settled: Scan,
    /// The unguarded files of the start, and the versions that have appeared since.
    original: Vec<Source>,
    late: Vec<Source>,
    in_force: Vec<Input>,
}

pub(crate) enum Change {
    Loaded {
        policy: Box<Policy>,
        inputs: Vec<Input>,
        guards_off: Vec<String>,
    },
    /// What was in force stays.
    Failed(String),
}

impl Config {
    pub(crate) fn reloader(&self, role: Option<&str>) -> Reloader {
        Reloader {
            project: self.project.clone(),
            loader: self.loader.clone(),
            transitions: self.fitted.as_ref().map(|fitted| fitted.transitions.clone()),
            role: role.map(str::to_owned),
            file_limit: self.limits.policy_file_bytes,
            seen: self.scan.clone(),
            settled: self.scan.clone(),
            original: self.scan.sources.iter().filter(|s| !s.is_guarded).cloned().collect(),
            late: Vec::new(),
            in_force: self.inputs.clone(),
        }
    }
}

impl Reloader {
    /// A change counts once two readings agree, so that a half-saved file is never loaded.
    pub(crate) fn poll(&mut self) -> Vec<Change> {
        let scan = self.project.scan_again(self.file_limit);
        if scan != self.seen {
            self.seen = scan;
            return Vec::new();
        }
        if scan == self.settled {
            return Vec::new();
        }
        self.settled = scan.clone();
        let (guarded, unguarded): (Vec<_>, _) =
            scan.sources.into_iter().partition(|s| s.is_guarded);
        let read_faults = scan.faults.iter().filter(|fault| fault.diagnostic.is_error());
        let mut faults =
            Vec::from_iter(read_faults.clone().map(|fault| fault.diagnostic.to_string()));
        faults.extend(unguarded.into_iter().filter_map(|source| self.add_late(source).err()));

        let sources = [self.original.clone(), guarded].concat();
        let config = self.resolve(&sources, &self.late);
        let is_whole = read_faults.clone().all(|fault| !fault.is_guarded);
        faults.extend(config.errors().map(ToString::to_string));
        let mut changes =
            Vec::from_iter(faults.first().map(|fault| Change::Failed(quotable(fault))));
        let is_same = config.inputs.len() == self.in_force.len()
            && config.inputs.iter().all(|input| self.in_force.contains(input));
        if is_whole && config.errors().next().is_none() && !is_same {
            self.in_force.clone_from(&config.inputs);
            let policy = Policy { transitions: self.transitions.clone(), ..config.policy() };
            let named = |input: Input| Input { name: quotable(&input.name), ..input };
            changes.push(Change::Loaded {
                guards_off: policy.guards_off(self.role.as_deref()),
                inputs: config.inputs.into_iter().map(named).collect(),
                policy: Box::new(policy),
            });
        }
        changes
    }

    fn resolve(&self, sources: &[Source], late: &[Source]) -> Config {
        Config::resolve(sources, late, self.role.as_deref(), &self.loader, &self.project.trust)
    }

    /// Each is checked alone, so that a faulty one cannot hold up the user's own changes.
    fn add_late(&mut self, source: Source) -> Result<(), String> {
        let known = self.original.iter().chain(&self.late);
        if known
            .clone()
            .any(|known| known.name == source.name && known.content() == source.content())
        {
            return Ok(());
        }
        // Compiling has no limit on its time or memory.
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
