//! Decides whether the sandbox's files explain why a command failed, and says what would open them.

use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use intutic_dlp::Scanner;
use intutic_policy::judge::{PathError, Symptom};
use intutic_sandbox::{Access, View, real_path};
use nix::unistd::{AccessFlags, access};

use super::is_matched;
use crate::config::{Config, Lock};
use crate::git::Repository;
use crate::support::locations::{Locations, is_kernel_folder};
use crate::support::terminal::shell_word;

const MAX_PATH_BYTES: usize = 256;
const NEVER_OPEN: &str = "it is intutic's own, and no flag opens it";

pub(in crate::run) struct Diagnosis {
    view: View,
    workspace: PathBuf,
    /// The policy's `hide` and `read_only`.
    hide: Vec<PathBuf>,
    read_only: Vec<PathBuf>,
    /// intutic's own files, which nothing opens.
    own: Vec<PathBuf>,
    scanner: Arc<Scanner>,
    may_grant_sockets: bool,
}

impl Diagnosis {
    /// `hidden` are the run's state, evidence and key.
    pub(in crate::run) fn new(
        view: View,
        config: &Config,
        hidden: impl Iterator<Item = PathBuf>,
        scanner: Arc<Scanner>,
    ) -> Self {
        let workspace = config.workspace.clone();
        let absolute = |paths: &[PathBuf]| paths.iter().map(|own| workspace.join(own)).collect();
        let (hide, read_only) = (absolute(&config.access.hide), absolute(&config.access.read_only));
        let own = hidden.chain(config.guarded_paths()).chain(std::env::current_exe());
        let own = own.map(|path| real_path(&path)).collect();
        let may_grant_sockets = !config.managed.is_locked(Lock::HostSockets);
        Self { view, workspace, hide, read_only, own, scanner, may_grant_sockets }
    }

    /// What the sandbox does that causes `symptom`, in words that follow "the sandbox".
    pub(in crate::run) fn cause(&self, symptom: &Symptom) -> Option<String> {
        match symptom {
            Symptom::Unsigned => self.signing(),
            Symptom::Path(error, paths) => (paths.iter())
                .filter(|path| path.len() <= MAX_PATH_BYTES)
                .find_map(|path| self.at(Path::new(path), *error)),
        }
    }

    fn at(&self, named: &Path, error: PathError) -> Option<String> {
        // A link is followed only where the agent cannot have made it.
        let path = &match self.view.access(named) {
            Access::Write => return None,
            Access::Read if error != PathError::None => real_path(named),
            _ => named.to_owned(),
        };
        if is_kernel_folder(path) {
            return None;
        }
        match (self.view.access(path), error) {
            _ if self.view.is_hidden(path) => self.hidden(path),
            (Access::None, PathError::Missing) => self.absent(path),
            // Whether a private `/tmp` has the file cannot be seen from here, so only an error tells.
            (Access::None, _) if !self.view.is_stored(path) => None,
            (Access::None, PathError::Unknown) => self.absent(path),
            // A file that is yet to be made needs its folder.
            (Access::None, PathError::ReadOnly) => {
                self.absent(path).or_else(|| self.absent(path.parent()?))
            }
            (Access::Read, PathError::ReadOnly) => self.unwritable(path),
            // The agent's copy of a guarded folder that git tracks has no write permission.
            (Access::Read, PathError::Forbidden) if path.starts_with(&self.workspace) => {
                self.unwritable(path)
            }
            _ => None,
        }
    }

    /// Only the hidden file or folder itself is named, so nothing is said of what lies in it.
    fn hidden(&self, path: &Path) -> Option<String> {
        let top = path.ancestors().take_while(|own| self.view.is_hidden(own)).last()?;
        let way_out = self.way_to_read(top);
        top.exists().then(|| format!("hides {}, which looks empty; {way_out}", self.shown(top)))
    }

    fn absent(&self, path: &Path) -> Option<String> {
        let is_inside = match self.view.storage(path) {
            Some(stored) => stored.symlink_metadata().is_ok(),
            None => self.view.boundaries().iter().any(|(own, ..)| own.starts_with(path)),
        };
        if is_inside {
            return None;
        }
        let is_secret = |own: &&Path| self.is_own(own) || self.is_hidden_by_policy(own);
        let path = path.ancestors().take_while(is_secret).last().unwrap_or(path);
        let (shown, way_out) = (self.shown(path), self.way_to_read(path));
        path.exists().then(|| format!("leaves out {shown}, which exists outside; {way_out}"))
    }

    fn unwritable(&self, path: &Path) -> Option<String> {
        let existing = path.ancestors().find(|own| own.exists())?;
        // What the user cannot write either is not the sandbox's doing.
        if self.view.is_writable(path) || access(existing, AccessFlags::W_OK).is_err() {
            return None;
        }
        // A guard is lifted only by naming it exactly.
        let top =
            path.ancestors().take_while(|own| self.view.access(own) == Access::Read).last()?;
        let is_guard = top.parent().is_some_and(|own| self.view.access(own) == Access::Write);
        let path = if is_guard { top } else { existing };
        let shown = self.shown(path);
        let way_out = if self.is_own(path) {
            NEVER_OPEN.to_owned()
        } else if self.read_only.iter().any(|own| is_matched(own, path)) {
            "to open it, take it out of `read_only` under [files] in the policy".to_owned()
        } else if path.parent().is_none() {
            "to open a folder there, make it and run with --write FOLDER".to_owned()
        } else {
            format!("to open it, run with --write {shown}")
        };
        Some(format!("makes {shown} read-only; {way_out}"))
    }

    fn way_to_read(&self, path: &Path) -> String {
        let shown = self.shown(path);
        if self.is_own(path) {
            NEVER_OPEN.to_owned()
        } else if self.is_hidden_by_policy(path) {
            "to show it, take it out of `hide` under [files] in the policy".to_owned()
        } else if path.metadata().is_ok_and(|about| about.file_type().is_socket()) {
            match self.may_grant_sockets {
                true => {
                    format!("to reach it, at the grade `degraded`, run with --host-socket {shown}")
                }
                false => "only the managed policy can grant a host socket".to_owned(),
            }
        } else {
            format!("to show it, run with --read {shown} (or --write)")
        }
    }

    fn signing(&self) -> Option<String> {
        let settings = Repository::at(&self.workspace)?.settings_in_force();
        let value = |key: &str| settings.get(key).map(|own| own.to_ascii_lowercase());
        let is_on =
            |key: &&str| value(key).is_some_and(|own| matches!(&*own, "true" | "yes" | "on" | "1"));
        let key = ["commit.gpgsign", "tag.gpgsign"].into_iter().find(is_on)?;
        if value("gpg.format").as_deref() == Some("ssh") {
            return Some(format!(
                "hides the SSH key that {key} needs, so git cannot sign; to let it, add the key \
                 to your ssh-agent with `ssh-add`, and start the run again"
            ));
        }
        let locations = Locations::of_caller();
        let keys = ["$GNUPGHOME", "~/.gnupg"].iter().flat_map(|own| locations.find(own)).next()?;
        (keys.exists() && self.view.access(&real_path(&keys)) == Access::None).then(|| {
            format!(
                "hides the GPG key that {key} needs, so git cannot sign; commit outside it, sign \
                 with an SSH key (gpg.format = ssh), or turn {key} off for this repository"
            )
        })
    }

    fn is_own(&self, path: &Path) -> bool {
        self.own.iter().any(|own| path.starts_with(own))
    }

    fn is_hidden_by_policy(&self, path: &Path) -> bool {
        self.hide.iter().any(|pattern| is_matched(pattern, path))
    }

    /// The path as a word for a shell, with no secret in it.
    fn shown(&self, path: &Path) -> String {
        self.scanner.scrub(&shell_word(path)).into_owned()
    }
}
