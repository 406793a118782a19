//! Moves the calling thread into namespaces of its own, with a private `/etc` and `/run`.

use std::fs::{self, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, unshare};

use crate::netlink;

const NONE: Option<&str> = None;

/// The namespace's own `/etc`. It exists only once the machine's is out of sight.
pub(crate) struct Etc {
    device: u64,
}

pub(crate) fn enter() -> Result<Etc> {
    unshare(CloneFlags::CLONE_NEWNET | CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FS).context(
        "cannot make namespaces, which takes root with CAP_SYS_ADMIN (`cargo xtask` asks sudo)",
    )?;
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)
        .context("cannot make the mounts private")?;
    let mounts = fs::read_to_string("/proc/thread-self/mountinfo")?;
    ensure!(!mounts.contains(" shared:"), "a mount is still shared with the machine");

    // This hides the sockets of nscd and systemd-resolved, which would answer from outside.
    mount_tmpfs("/run")?;
    let etc = replace_etc()?;
    netlink::raise_loopback().context("cannot bring up loopback, which takes CAP_NET_ADMIN")?;
    Ok(etc)
}

/// A copy, not an overlay: the kernel stacks only two overlays, and a container's root and the
/// sandbox may need both.
fn replace_etc() -> Result<Etc> {
    const STAGE: &str = "/run/etc";
    fs::create_dir(STAGE)?;
    mount_tmpfs(STAGE)?;
    let device = fs::metadata(STAGE)?.dev();
    let copied = Command::new("cp").args(["-RPp", "/etc/.", STAGE]).status();
    ensure!(copied.context("cannot start cp")?.success(), "cannot copy /etc");
    mount(Some(STAGE), "/etc", NONE, MsFlags::MS_MOVE, NONE).context("cannot mount over /etc")?;
    fs::remove_dir(STAGE)?;
    Ok(Etc { device })
}

fn mount_tmpfs(target: &str) -> Result<()> {
    mount(Some("tmpfs"), target, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))
        .with_context(|| format!("cannot mount a tmpfs on {target}"))
}

impl Etc {
    /// Replaces `/etc/NAME`. A link there is replaced too, never followed: it may lead outside.
    pub(crate) fn write(&self, name: &str, contents: &[u8], mode: u32) -> Result<()> {
        let path = Path::new("/etc").join(name);
        let folder = path.parent().context("it has no folder")?;
        let existing = folder.ancestors().find_map(|own| fs::metadata(own).ok());
        ensure!(
            existing.is_some_and(|own| own.dev() == self.device),
            "it is outside the test network's /etc"
        );
        fs::create_dir_all(folder)?;
        match fs::remove_file(&path) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        let mut file = fs::File::create_new(&path)?;
        file.set_permissions(Permissions::from_mode(mode))?;
        Ok(file.write_all(contents)?)
    }
}
