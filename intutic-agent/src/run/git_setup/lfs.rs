//! Installs the hook by which Git LFS uploads its files' content, which git-lfs cannot do from the
//! sandbox. Without it a push succeeds, and the remote gets only pointers.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;
use std::sync::OnceLock;

use crate::support::files;
use crate::workspace::Scope;

/// git-lfs recognises this as its own hook, and may later replace it with a longer one.
const HOOK: &str = "#!/bin/sh\ngit lfs pre-push \"$@\"\n";

pub(in crate::run) struct LfsHook {
    /// The folder in which git-lfs keeps the content.
    objects: PathBuf,
    hook: PathBuf,
    outcome: OnceLock<io::Result<()>>,
}

impl LfsHook {
    /// Returns `None` if the user has no git-lfs to run the hook with, or the hooks are shared with
    /// other repositories.
    pub(in crate::run) fn of(scope: &Scope) -> Option<Self> {
        let repository = scope.placed_repository()?;
        files::on_path("git-lfs").next()?;
        let folder = match repository.settings_in_force().get("core.hookspath") {
            // A folder that exists now is mounted, so the agent cannot put a link in its place.
            Some(named) => (repository.root.join(named).canonicalize().ok())
                .filter(|folder| folder.starts_with(&repository.root))?,
            None => repository.common.join("hooks"),
        };
        let (objects, hook) = (repository.common.join("lfs/objects"), folder.join("pre-push"));
        Some(Self { objects, hook, outcome: OnceLock::new() })
    }

    /// Like git-lfs, this leaves a hook that exists as it is.
    pub(in crate::run) fn install_if_needed(&self) {
        let has_content = fs::read_dir(&self.objects).is_ok_and(|mut own| own.next().is_some());
        if has_content && self.hook.symlink_metadata().is_err() {
            self.outcome.get_or_init(|| {
                let mut file =
                    File::options().write(true).create_new(true).mode(0o755).open(&self.hook)?;
                file.write_all(HOOK.as_bytes())
            });
        }
    }

    /// Installs the hook for the user's own next push, and returns what to tell them.
    pub(in crate::run) fn close(&self) -> Option<String> {
        self.install_if_needed();
        Some(match self.outcome.get()? {
            Ok(()) => {
                "the repository now has Git LFS files, so it got git-lfs's pre-push hook".into()
            }
            Err(error) => format!(
                "cannot write git-lfs's pre-push hook ({error}); run `git lfs install`, and `git \
                 lfs push --all` for what has been pushed"
            ),
        })
    }
}
