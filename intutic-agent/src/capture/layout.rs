//! Finds out where this kernel keeps what the process witness reads.
//!
//! Whoever chooses these offsets can read any of the kernel's memory. So only the supervisor finds
//! them, and only root can write their cache.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};

use anyhow::{Context, Result};
use intutic_common::process::KernelLayout;
use tempfile::NamedTempFile;

use super::btf::Btf;

const TYPES: &str = "/sys/kernel/btf/vmlinux";
/// Reading the kernel's types would add several milliseconds to every start.
const CACHE_FOLDER: &str = "/run";
/// It has the id of the boot, and then the layout. The name carries the format's version.
const CACHE: &str = "/run/intutic-kernel-layout.v1";

/// Checks, without root, that the kernel describes all that the process witness reads.
pub(crate) fn can_witness_processes() -> Result<String> {
    open().and_then(read).context("actions inside scripts will not be judged")?;
    Ok("the kernel describes its types, so processes can be witnessed".to_owned())
}

fn open() -> Result<File> {
    File::open(TYPES)
        .with_context(|| format!("cannot open {TYPES} (it needs CONFIG_DEBUG_INFO_BTF)"))
}

pub(super) fn of_this_kernel() -> Result<KernelLayout> {
    let types = open()?;
    let boot = fs::read("/proc/sys/kernel/random/boot_id").context("cannot read the boot's id")?;
    if let Some(layout) = cached(&boot) {
        return Ok(layout);
    }
    let layout = read(types).with_context(|| format!("cannot use {TYPES}"))?;
    // Without the cache, the next start is only slower.
    let _ = save(&boot, &layout);
    Ok(layout)
}

fn cached(boot: &[u8]) -> Option<KernelLayout> {
    let flags = nix::libc::O_NOFOLLOW | nix::libc::O_NONBLOCK;
    let mut file = File::options().read(true).custom_flags(flags).open(CACHE).ok()?;
    file.metadata().ok().filter(|about| about.uid() == 0 && about.mode() & 0o022 == 0)?;
    let mut bytes = Vec::new();
    file.read_to_end(&mut bytes).ok()?;
    bytemuck::try_pod_read_unaligned(bytes.strip_prefix(boot)?).ok()
}

fn save(boot: &[u8], layout: &KernelLayout) -> io::Result<()> {
    let mut file = NamedTempFile::new_in(CACHE_FOLDER)?;
    file.write_all(&[boot, bytemuck::bytes_of(layout)].concat())?;
    Ok(file.persist(CACHE).map(drop)?)
}

fn read(mut types: File) -> Result<KernelLayout> {
    let mut bytes = Vec::new();
    types.read_to_end(&mut bytes)?;
    let btf = Btf::parse(&bytes)?;
    let at = |structure, field| btf.offset(structure, field);
    Ok(KernelLayout {
        task_pid: at("task_struct", "pid")?,
        task_tgid: at("task_struct", "tgid")?,
        task_mm: at("task_struct", "mm")?,
        task_fs: at("task_struct", "fs")?,
        task_signal: at("task_struct", "signal")?,
        task_exit_code: at("task_struct", "exit_code")?,
        signal_live: at("signal_struct", "live")?,
        signal_group_exit_code: at("signal_struct", "group_exit_code")?,
        mm_arg_start: at("mm_struct", "arg_start")?,
        mm_arg_end: at("mm_struct", "arg_end")?,
        mm_exe_file: at("mm_struct", "exe_file")?,
        binprm_filename: at("linux_binprm", "filename")?,
        fs_pwd: at("fs_struct", "pwd")?,
        file_path: at("file", "f_path")?,
        path_mnt: at("path", "mnt")?,
        path_dentry: at("path", "dentry")?,
        dentry_parent: at("dentry", "d_parent")?,
        dentry_name: at("dentry", "d_name")? + at("qstr", "name")?,
        vfsmount_root: at("vfsmount", "mnt_root")?,
        mount_mnt: at("mount", "mnt")?,
        mount_parent: at("mount", "mnt_parent")?,
        mount_mountpoint: at("mount", "mnt_mountpoint")?,
    })
}
