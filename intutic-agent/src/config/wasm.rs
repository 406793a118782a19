//! Compiles the WASM rules: the managed ones, and then a project's.

use std::path::Path;
use std::sync::{Arc, OnceLock};

use intutic_wasm::{Files, Host, Log, Settings};

use super::Config;
use super::diagnostic::Place;
use super::scan::MANAGED_PREFIX;
use super::source::{Kind, Source};
use crate::home::State;

/// Rules run in the order of the number that starts their file name, as in `20_deploy.wasm`. A file
/// with no such number gets this one.
const DEFAULT_RANK: u64 = 100;

/// One WASM host serves a run and all its reloads, so it keeps the limits that the run started
/// with.
#[derive(Default)]
pub(super) struct RuleLoader {
    settings: Settings,
    host: OnceLock<Host>,
}

impl RuleLoader {
    pub(super) fn new(workspace: &Path, log: Option<Log>) -> Self {
        let files = Files { root: workspace.to_owned(), hidden: State::private_folders() };
        Self {
            settings: Settings { files: Some(files), log, ..Settings::default() },
            host: OnceLock::new(),
        }
    }
}

impl Config {
    pub(super) fn load_rules<'a>(
        &mut self,
        sources: impl Iterator<Item = &'a Source>,
        loader: &RuleLoader,
    ) {
        let settings = || Settings { limits: self.limits.rules, ..loader.settings.clone() };
        let host = loader.host.get_or_init(|| Host::new(settings()));
        let mut files = Vec::from_iter(sources.filter_map(|source| match &source.kind {
            Kind::Rule { file, module, .. } => Some((file, module, source)),
            _ => None,
        }));
        files.sort_by_key(|(file, _, source)| (!source.kind.is_managed(), rank(file), *file));
        for (file, module, source @ Source { name, .. }) in files {
            self.inputs.push(source.input());
            let prefix = if source.kind.is_managed() { MANAGED_PREFIX } else { "local:" };
            match host.load(&format!("{prefix}{file}"), module) {
                Ok(rule) => self.wasm.push(Arc::new(rule)),
                Err(problem) => {
                    let error = Place::whole_file(name).error(format!("{name}: {problem}"));
                    self.diagnostics.push(error);
                }
            }
        }
    }
}

fn rank(file: &str) -> u64 {
    file.split_once('_').and_then(|(number, _)| number.parse().ok()).unwrap_or(DEFAULT_RANK)
}
