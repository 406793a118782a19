//! Finds the device nodes that `--device` and the policy grant.
//!
//! The checks here are for clear errors. The sandbox mounts the host's own nodes, so it is the kernel
//! that keeps the caller from a device which they could not open on the host.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use intutic_sandbox::{Access, View, real_path};
use nix::unistd::{AccessFlags, access};

use crate::config::Config;
use crate::support::{files, terminal, wildcard};

/// Each granted node, with a path at which the agent finds it. A node that was named by a link is
/// there under both names.
pub(super) fn granted(config: &Config, view: &View) -> Result<Vec<(OsString, OsString)>> {
    let mut devices = BTreeSet::new();
    for named in &config.access.devices {
        for path in nodes(&config.workspace.join(named))? {
            let real = real_path(&path);
            ensure!(
                !view.has_writable_link(&path),
                "devices: {} leads through a link, which an agent could have made; name {}",
                path.display(),
                real.display()
            );
            if path.starts_with("/dev") || view.access(&path) == Access::None {
                devices.insert((real.clone().into(), path.into()));
            }
            devices.insert((real.clone().into(), real.into()));
        }
    }
    Ok(Vec::from_iter(devices))
}

/// A pattern or a folder stands for those of its devices that the caller can open. It may have none,
/// so that one policy serves machines with and without a GPU.
fn nodes(named: &Path) -> Result<Vec<PathBuf>> {
    let shown = named.display();
    if !wildcard::is_pattern(named) && !named.is_dir() {
        check(named).map_err(|cause| anyhow!("devices: cannot use {shown}: {cause}"))?;
        return Ok(vec![named.to_owned()]);
    }
    let mut nodes = Vec::new();
    for path in wildcard::expand(Path::new("/"), named, |_| true) {
        ensure!(real_path(&path) != Path::new("/dev"), "devices: name the devices in {shown}");
        nodes.extend(if path.is_dir() { files::entries(&path) } else { vec![path] });
    }
    nodes.retain(|path| check(path).is_ok());
    if nodes.is_empty() {
        terminal::say(format_args!("devices: {shown} has no device that you can open"));
    }
    Ok(nodes)
}

/// The device is not opened, since that can start or reset it.
fn check(path: &Path) -> Result<()> {
    let kind = path.metadata()?.file_type();
    ensure!(kind.is_char_device() || kind.is_block_device(), "it is not a device");
    ensure!(
        [AccessFlags::R_OK, AccessFlags::W_OK].into_iter().any(|mode| access(path, mode).is_ok()),
        "you may not open it yourself; join the group that owns it"
    );
    Ok(())
}
