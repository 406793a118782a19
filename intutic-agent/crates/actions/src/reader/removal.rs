//! Decides whether removing a tree of files is routine, or destroys something that cannot be
//! restored.

use intutic_wire::words::{fits, listed};

use super::Reader;
use super::paths::{beneath, join};
use crate::action::Action;
use crate::classify::sensitive;
use crate::reading::manifest::Location;
use crate::text::{COMPUTED, UNKNOWN, is_in_variable_name};

/// Folders that tools fill again. They and everything below them are disposable, wherever they are.
const CACHES: &str = "node_modules .cache cache caches _cacache .npm __pycache__ .venv venv .tox \
    .nox .pytest_cache .mypy_cache .ruff_cache .gocache .gradle .next .nuxt .svelte-kit .turbo \
    .parcel-cache .vite .angular .astro .terraform .dart_tool .nyc_output deriveddata \
    site-packages tmp temp .tmp";
/// Build output folders. They count only at the end of a path, since a folder with such a name may
/// also hold sources further down.
const OUTPUTS: &str = "build _build .build dist out .output obj target coverage htmlcov \
    test-results playwright-report";
/// The parts of `.git` without which a repository's history is lost.
const HISTORY: &str = "* objects refs";

/// Whether tools can recreate the folder at `path`, judging by its name.
pub fn is_rebuilt(path: &str) -> bool {
    let is_output = |last: &str| listed(OUTPUTS, last) || last.ends_with(".egg-info");
    is_cached(path) || steps(path).last().is_some_and(|last| is_output(last))
}

pub(super) fn is_cached(path: &str) -> bool {
    steps(path).iter().any(|step| listed(CACHES, step))
}

/// Returns the path's components in lower case, or none if it has `..`, which makes them
/// unreliable.
fn steps(path: &str) -> Vec<String> {
    let own = path.split('/').filter(|step| !listed("* .", step) && !step.is_empty());
    let climbs = own.clone().any(|step| step == "..");
    own.filter(|_| !climbs).map(str::to_ascii_lowercase).collect()
}

impl Reader<'_> {
    /// Records the removal of the tree at `path`. If `is_whole` is false, only the files that pass
    /// some test are removed.
    pub(super) fn removes_tree(&mut self, path: &str, is_whole: bool) {
        if path.is_empty() || self.shell.is_throwaway {
            return;
        }
        let absolute = self.absolute(path);
        let tree = tree_of(&absolute);
        let is_critical = sensitive::is_system_folder(&tree) || tree == self.home;
        if is_critical && !absolute.starts_with(COMPUTED) {
            self.destructive();
        }
        let is_outside = self.locate(&absolute) == Location::Outside && !self.is_disposable(path);
        let if_empty = self.with_empty_variables(&absolute);
        if is_critical
            || is_whole && is_outside
            || [Some(absolute), if_empty]
                .iter()
                .flatten()
                .any(|own| self.covers_workspace_or_home(own))
        {
            self.act(Action::Destroy);
        }
    }

    /// Whether `path` is in a temporary folder, or is one that tools make again.
    pub(super) fn is_disposable(&self, path: &str) -> bool {
        let absolute = self.absolute(path);
        match self.locate(&absolute) {
            _ if self.covers_workspace_or_home(&absolute) => false,
            Location::Scratch => true,
            Location::Inside(inner) => is_rebuilt(&inner),
            // Ignore the folders that also contain the workspace. Its being under `tmp` does not
            // make its neighbours disposable.
            _ => {
                let shared =
                    absolute.split('/').zip(self.root.split('/')).take_while(|(a, b)| a == b);
                let own = absolute.splitn(shared.count() + 1, '/').last().unwrap_or_default();
                // Build output on another machine is not disposable, since that machine may be
                // serving it.
                is_cached(own)
                    || is_rebuilt(own) && !self.shell.is_remote
                    || beneath(&absolute, "/var/lib/apt/lists").is_some()
            }
        }
    }

    /// Whether the path contains the whole workspace, the home folder, or the workspace's git
    /// history.
    fn covers_workspace_or_home(&self, absolute: &str) -> bool {
        if self.shell.is_remote || absolute.contains(UNKNOWN) {
            return false;
        }
        let tree = tree_of(absolute);
        let steps = Vec::from_iter(beneath(absolute, &self.root).unwrap_or_default().split('/'));
        let is_git = |step: &str| {
            step.starts_with('.') && fits(step, ".git") || step.starts_with(".[") || step == ".??*"
        };
        beneath(&self.root, &tree).is_some()
            || tree == self.home
            || match steps[..] {
                [folder] => is_git(folder),
                [folder, part] | [folder, part, "*"] => is_git(folder) && listed(HISTORY, part),
                _ => false,
            }
    }

    /// Returns what `absolute` becomes if the variables that the call neither sets nor tests are
    /// empty.
    fn with_empty_variables(&self, absolute: &str) -> Option<String> {
        let mut pieces = absolute.split(UNKNOWN);
        let mut path = pieces.next()?.to_owned();
        for piece in pieces {
            let rest = piece.trim_start_matches(is_in_variable_name);
            if !self.may_be_empty(&piece[..piece.len() - rest.len()]) {
                return None;
            }
            path += rest;
        }
        (!path.is_empty() && path != absolute).then(|| self.absolute(&path))
    }
}

/// Removes a trailing `/*`, since removing `a/*` loses as much as removing `a`.
fn tree_of(absolute: &str) -> String {
    absolute.strip_suffix("/*").map_or_else(|| absolute.to_owned(), |folder| join("/", folder))
}
