//! Gives up privileges, in steps that cannot be undone.

use std::ffi::OsString;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use caps::{CapSet, Capability, CapsHashSet};
use landlock::{
    ABI, AccessFs, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope, path_beneath_rules,
};
use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::prctl;
use nix::sys::stat::fstat;
use nix::unistd::{setgroups, setresgid, setresuid};
use serde::{Deserialize, Serialize};

use crate::caller::Caller;
use crate::error::{Result, Step};
use crate::view::View;

/// Switches to the caller's user and groups, and keeps only the capabilities that building the
/// mounts needs.
pub(crate) fn become_caller(caller: &Caller) -> Result<()> {
    caps::clear(None, CapSet::Bounding).step("clear the capability bounding set")?;
    prctl::set_keepcaps(true).step("keep capabilities")?;
    setgroups(&caller.groups).step("take the caller's groups")?;
    setresgid(caller.gid, caller.gid, caller.gid).step("take the caller's group")?;
    setresuid(caller.uid, caller.uid, caller.uid).step("take the caller's user")?;
    prctl::set_dumpable(false).step("forbid tracing")?;

    let kept = CapsHashSet::from([Capability::CAP_SYS_ADMIN, Capability::CAP_MKNOD]);
    caps::set(None, CapSet::Effective, &kept).step("narrow the capabilities")
}

/// Leaves this thread, and those it starts later, with no capability and no way to gain one.
pub fn drop_capabilities() -> Result<()> {
    for set in [CapSet::Ambient, CapSet::Inheritable, CapSet::Effective, CapSet::Permitted] {
        caps::clear(None, set).step("drop the capabilities")?;
    }
    prctl::set_no_new_privs().step("set no_new_privs")?;
    prctl::set_dumpable(false).step("forbid tracing")
}

/// What this kernel's Landlock can do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Landlock {
    Absent,
    Files,
    /// Landlock can also refuse every Unix socket that was bound outside the sandbox.
    FilesAndSockets,
}

impl Landlock {
    pub fn detect() -> Self {
        let levels = [Self::FilesAndSockets, Self::Files];
        levels.into_iter().find(|level| level.ruleset().is_ok()).unwrap_or(Self::Absent)
    }

    /// Refuses the same writes as the mounts do. It also covers ways around the mounts, such as
    /// opening a standard stream again through `/proc`. If the kernel supports it, signals to
    /// outside processes are refused too.
    pub(crate) fn apply(self, view: &View, devices: &[(OsString, OsString)]) -> Result<()> {
        if self == Self::Absent {
            return Ok(());
        }
        let layers = view.layers.iter().filter(|(_, layer)| layer.takes_writes());
        let is_for_writing = |stream: &BorrowedFd<'_>| {
            let flags = fcntl(stream, FcntlArg::F_GETFL).unwrap_or(libc::O_RDONLY);
            let kind = fstat(stream).map_or(0, |file| file.st_mode & libc::S_IFMT);
            let is_named = matches!(kind, libc::S_IFREG | libc::S_IFCHR);
            is_named && flags & libc::O_ACCMODE != libc::O_RDONLY
        };
        let write = AccessFs::from_write(ABI::V3);
        let restrict = || {
            let mut ruleset = self.ruleset()?.set_compatibility(CompatLevel::BestEffort);
            ruleset = ruleset.add_rules(path_beneath_rules(["/dev", "/proc", "/run"], write))?;
            ruleset = ruleset.add_rules(path_beneath_rules(layers.map(|(at, _)| at), write))?;
            let devices = devices.iter().map(|(_, at)| at);
            ruleset = ruleset.add_rules(path_beneath_rules(devices, AccessFs::WriteFile))?;
            let streams = (io::stdin(), io::stdout(), io::stderr());
            for stream in [streams.0.as_fd(), streams.1.as_fd(), streams.2.as_fd()] {
                // An error is ignored. A stream with no name in any folder cannot have a rule, and
                // needs none.
                if is_for_writing(&stream) {
                    let rule = PathBeneath::new(stream, AccessFs::WriteFile | AccessFs::Truncate);
                    let _ = (&mut ruleset).add_rule(rule);
                }
            }
            if self == Self::FilesAndSockets {
                ruleset =
                    ruleset.add_rules(path_beneath_rules(&view.sockets, AccessFs::ResolveUnix))?;
            }
            ruleset.restrict_self()
        };
        restrict().map(drop).step("apply Landlock")
    }

    fn ruleset(self) -> std::result::Result<RulesetCreated, RulesetError> {
        let mut ruleset = Ruleset::default()
            .set_compatibility(CompatLevel::HardRequirement)
            .handle_access(AccessFs::from_write(ABI::V2))?;
        if self == Self::FilesAndSockets {
            ruleset = ruleset
                .handle_access(AccessFs::ResolveUnix)?
                .scope(Scope::AbstractUnixSocket | Scope::Signal)?;
        }
        ruleset
            .set_compatibility(CompatLevel::BestEffort)
            .handle_access(AccessFs::Truncate)?
            .create()
    }
}
