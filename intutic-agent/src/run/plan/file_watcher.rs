//! Does the work that mounts alone cannot do while the agent runs: it restores lost mounts, syncs
//! private copies with the host and renames forbidden files. At the end it reports what was kept
//! from the host.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use intutic_dlp::Scanner;
use intutic_evidence::event::{Changes, Digests};
use intutic_sandbox::{Appearance, Guards, Repair, View};

use super::agent_files::AgentFiles;
use super::guarded_copies::GuardedCopies;
use super::home_layer::HomeLayer;
use super::read_only_files::ReadOnlyFiles;
use crate::config::POLICY_FILE;
use crate::git::Mirror;
use crate::home::{StaleFiles, State, Trust};
use crate::support::{digest, files};
use crate::workspace::Scope;

pub(in crate::run) const LISTED: usize = 200;
pub(in crate::run) const MAX_NAME_BYTES: usize = 512;

/// A policy that holds only a few saved answers is no larger than this.
const MAX_SAVED_BYTES: u64 = 64 << 10;
/// How long to wait for the sandbox's init process to report who created a reserved file.
const CREATOR_TIMEOUT: Duration = Duration::from_millis(200);

/// Who created the file at a reserved path.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::run) enum Creator {
    User,
    Agent,
    /// The file was first seen at this time, and init has not reported its creator.
    Unknown(Instant),
}

pub(in crate::run) struct FileWatcher {
    pub(in crate::run) guards: Guards,
    pub(in crate::run) mirrors: Vec<Mirror>,
    /// See [`super::confinement::Confinement::forbidden`].
    pub(in crate::run) forbidden: Vec<PathBuf>,
    /// The places where a `.intutic` folder would apply but does not exist yet.
    pub(in crate::run) missing_rule_folders: Vec<PathBuf>,
    pub(in crate::run) agent_files: AgentFiles,
    pub(in crate::run) home_layer: HomeLayer,
    pub(in crate::run) workspace: PathBuf,
    pub(in crate::run) state: State,
    pub(in crate::run) set_aside: Vec<String>,
    /// The `forbidden` paths that the user may create, each with the creator of what is there now.
    pub(in crate::run) creators: BTreeMap<PathBuf, Option<Creator>>,
    pub(in crate::run) view: View,
    pub(in crate::run) guarded_copies: Option<GuardedCopies>,
    pub(in crate::run) read_only_files: Option<ReadOnlyFiles>,
    pub(in crate::run) scope: Scope,
}

impl FileWatcher {
    /// Switches to the copy that `--isolate` made, so that nothing reaches the real repository.
    pub(in crate::run) fn isolate(&mut self) {
        self.mirrors.iter_mut().for_each(|mirror| mirror.move_to(self.scope.place(mirror.real())));
        self.creators.retain(|path, _| self.scope.place(path) == *path);
        self.forbidden.iter_mut().for_each(|path| *path = self.scope.place(path));
        self.missing_rule_folders.clear();
    }

    /// Records who created a reserved file. A file of the user's stays, and is guarded from now on.
    pub(in crate::run) fn record_creator(
        &mut self,
        Appearance { path, is_from_outside }: &Appearance,
    ) {
        if let Some(creator) = self.creators.get_mut(Path::new(path)) {
            *creator = Some(if *is_from_outside { Creator::User } else { Creator::Agent });
            if *is_from_outside {
                self.guards.protect(&mut self.view, path.as_ref());
            }
        }
    }

    /// Syncs with the host, and gives any mounts that must be restored. A step that fails is tried
    /// again at the next call, and reported at the end.
    pub(in crate::run) fn poll(&mut self, work_folder: &File) -> Option<Repair> {
        self.sync(work_folder, CREATOR_TIMEOUT);
        self.guards.lost()
    }

    /// Call this once the sandbox is empty. It makes intutic's last changes to the workspace, and
    /// saves in `scratch` what the agent changed in a guarded folder.
    pub(in crate::run) fn close(
        mut self,
        work_folder: &File,
        scratch: &Path,
        scanner: &Scanner,
    ) -> Changes {
        let scrub = |text: &str| scanner.scrub_and_cut(text, MAX_NAME_BYTES);
        let mut failures = self.sync(work_folder, Duration::ZERO);
        let moved = |path: &Path| self.scope.place(path);
        let (mut agent_files, mut in_layer) =
            self.agent_files.compare(scrub, moved, &self.home_layer);
        agent_files.retain(|name, own| name != POLICY_FILE || !self.is_saved(own));
        in_layer.extend(self.home_layer.leftovers.found());
        failures.extend(self.home_layer.close().err().map(|error| format!("{error:#}")));
        let settings = self.mirrors.iter().flat_map(|mirror| {
            mirror.kept_out().iter().map(|key| format!("{key} in {}", self.name(mirror.real())))
        });
        let in_copies = self.close_tracked_files(scratch);
        let kept_out = failures.into_iter().chain(self.set_aside.clone()).chain(settings);
        let kept_out =
            kept_out.chain(in_copies).chain(in_layer).take(LISTED).map(|line| scrub(&line));
        Changes { agent_files, kept_out: kept_out.collect(), ..Changes::default() }
    }

    /// Reports on the guarded files that git tracks, and notes for the next run which of them are
    /// out of date on the host.
    fn close_tracked_files(&self, scratch: &Path) -> Vec<String> {
        let (mut lines, mut stale) = (Vec::new(), StaleFiles::new());
        lines.extend(self.read_only_files.iter().flat_map(|files| files.close(&mut stale)));
        lines.extend(
            self.guarded_copies.iter().flat_map(|copies| copies.close(scratch, &mut stale)),
        );
        let has_guards = self.read_only_files.is_some() || self.guarded_copies.is_some();
        if has_guards && !self.scope.is_isolated() {
            let saved = self.state.set_stale_files(&self.workspace, stale);
            lines.extend(saved.err().map(|error| format!("{error:#}")));
        }
        lines
    }

    /// Syncs the private copies and renames forbidden files. Describes each step that failed.
    fn sync(&mut self, work_folder: &File, creator_timeout: Duration) -> Vec<String> {
        let mut failures = self.home_layer.sync_logins();
        for index in 0..self.mirrors.len() {
            if let Err(error) = self.mirrors[index].sync(work_folder) {
                failures.push(format!(
                    "the changes to {}: {error}",
                    self.name(self.mirrors[index].real())
                ));
            }
        }
        // A failure here is reported at the end, as a difference between the copy and the host.
        self.guarded_copies.iter_mut().for_each(|copy| _ = copy.follow_host());
        for (path, creator) in &mut self.creators {
            let unknown = Creator::Unknown(Instant::now());
            *creator = path.symlink_metadata().is_ok().then(|| creator.unwrap_or(unknown));
        }
        let is_agents = |path: &&PathBuf| match self.creators.get(*path) {
            Some(None | Some(Creator::User)) => false,
            Some(Some(Creator::Unknown(since))) => since.elapsed() >= creator_timeout,
            Some(Some(Creator::Agent)) | None => path.symlink_metadata().is_ok(),
        };
        for path in self.forbidden.iter().filter(is_agents) {
            // It may be work that the user wants, so it is not deleted.
            let names =
                (0..).map(|number| path.with_added_extension(format!("set-aside-{number}")));
            let aside = names.take(LISTED).find(|name| name.symlink_metadata().is_err());
            let outcome = match &aside {
                Some(aside) => {
                    fs::rename(path, aside).map(|()| format!("now {}", self.name(aside)))
                }
                None => fs::remove_file(path).map(|()| "now deleted".to_owned()),
            };
            match outcome {
                Ok(_) if self.set_aside.len() >= LISTED => {}
                Ok(outcome) => self.set_aside.push(format!("{}, {outcome}", self.name(path))),
                Err(error) => {
                    failures.push(format!("NOT {}, so delete it: {error}", self.name(path)))
                }
            }
        }
        self.missing_rule_folders.retain(|folder| {
            if folder.symlink_metadata().is_err() {
                return true;
            }
            let is_saved = self.state.change_trust(|trust| {
                trust.suspects.insert(Trust::key(folder));
                let policy = folder.join("policy.toml");
                let text = files::read(&policy, MAX_SAVED_BYTES);
                text.is_ok_and(|text| trust.was_saved(&policy, None, &digest::of(text)))
            });
            // A folder that was made for a saved answer is the user's, and is guarded from now on.
            if matches!(is_saved, Ok(true)) {
                self.guards.protect(&mut self.view, folder);
            }
            is_saved.map_err(|error| failures.push(format!("{error:#}"))).is_err()
        });
        failures
    }

    /// Whether the project's policy has changed only by the answers that a person saved.
    fn is_saved(&self, Digests { before, after }: &Digests) -> bool {
        let (path, trust) = (self.workspace.join(POLICY_FILE), self.state.trust().ok());
        trust
            .zip(after.as_ref())
            .is_some_and(|(own, after)| own.was_saved(&path, before.as_deref(), after))
    }

    fn name(&self, path: &Path) -> String {
        path.strip_prefix(self.scope.place(&self.workspace)).unwrap_or(path).display().to_string()
    }
}
