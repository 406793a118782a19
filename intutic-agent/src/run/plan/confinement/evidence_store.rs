//! Keeps a shared folder of evidence, and the credentials of a store or a webhook, from the agent.
//! No grant shows them.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use intutic_sandbox::real_path;
use nix::sys::statfs::statfs;

use super::Planner;
use crate::config::Config;
use crate::evidence_store::Location;
use crate::home::AuditSecrets;
use crate::support::{locations, terminal};

const SHARE_TIMEOUT: Duration = Duration::from_millis(500);

impl Planner<'_> {
    pub(super) fn hide_evidence_store(&mut self, config: &Config) -> Result<()> {
        let folder = config.oversight.upload.as_ref().and_then(Location::folder);
        let folder = folder.map(|folder| self.place_to_hide(folder));
        for path in AuditSecrets::files().chain(folder) {
            ensure!(
                !self.contains_workspace_or_home(&path),
                "{} is hidden from the agent, but holds its workspace or home; give `upload` a \
                 folder of its own",
                path.display()
            );
            if !locations::is_kernel_folder(&real_path(&path)) {
                self.view.pin_links(&path);
                self.view.hide(&path);
            }
        }
        Ok(())
    }

    /// Hiding a folder on a share that is down would wait for the share, so the folder that holds
    /// its mount point is hidden instead, unless the agent needs that.
    fn place_to_hide(&self, folder: &Path) -> PathBuf {
        let is_needed = |above: &Path| {
            self.contains_workspace_or_home(above)
                || self.granted.iter().chain(&self.read).any(|own| own.starts_with(above))
        };
        let Some(above) = above_dead_share(folder).filter(|own| !is_needed(own)) else {
            return folder.to_owned();
        };
        let (folder, hidden) = (folder.display(), above.display());
        terminal::say(format_args!("{folder} does not answer, so all of {hidden} is hidden"));
        above
    }
}

/// If the way to `folder` crosses a mount that does not answer, this is the folder before it.
fn above_dead_share(folder: &Path) -> Option<PathBuf> {
    let ((sender, receiver), folder) = (mpsc::channel(), folder.to_owned());
    let walk = move || {
        // This thread may never return, so it must not keep what the others will drop.
        intutic_sandbox::drop_capabilities().ok()?;
        let mut above = PathBuf::from("/");
        for name in folder.iter().skip(1) {
            let next = above.join(name);
            sender.send(Some(above)).ok()?;
            // A link may lead anywhere, so hiding the folder that holds it would hide nothing.
            if next.read_link().is_ok() {
                sender.send(None).ok()?;
            }
            // Unlike `stat`, this is never answered from a cache.
            above = match statfs(&next).map_err(io::Error::from).and_then(|_| next.canonicalize()) {
                Ok(real) => real,
                Err(error) if is_answer(error.kind()) => break,
                Err(_) => return None,
            };
        }
        sender.send(None).ok()
    };
    let walker = thread::Builder::new().spawn(walk).ok()?;
    let (deadline, mut last) = (Instant::now() + SHARE_TIMEOUT, None);
    loop {
        match receiver.recv_timeout(deadline.saturating_duration_since(Instant::now())) {
            Ok(step) => last = step,
            Err(RecvTimeoutError::Timeout) => return last,
            Err(RecvTimeoutError::Disconnected) => return walker.join().ok().and(last),
        }
    }
}

fn is_answer(error: ErrorKind) -> bool {
    matches!(error, ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::PermissionDenied)
}
