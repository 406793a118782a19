//! Giving up privilege, in steps that cannot be undone.

use caps::{CapSet, Capability, CapsHashSet};
use landlock::{
    AccessFs, CompatLevel, Compatible, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use nix::sys::prctl;
use nix::unistd::{setgroups, setresgid, setresuid};

use crate::error::{Result, Step};
use crate::plan::Caller;

/// Takes the caller's identity, keeping only what building the mounts needs.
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

/// Whether this kernel can refuse every Unix socket that was bound outside the sandbox.
pub fn landlock_guards_sockets() -> bool {
    ruleset().is_ok()
}

/// Refuses those sockets, and signals to processes outside. No file access is restricted.
pub(crate) fn apply_landlock() -> Result<()> {
    let root = PathFd::new("/").step("open /")?;
    // Any ruleset forbids moving files between folders unless it grants that.
    ruleset()
        .and_then(|ruleset| ruleset.add_rule(PathBeneath::new(root, AccessFs::Refer)))
        .and_then(RulesetCreated::restrict_self)
        .map(drop)
        .step("apply Landlock")
}

fn ruleset() -> std::result::Result<RulesetCreated, RulesetError> {
    Ruleset::default()
        .set_compatibility(CompatLevel::HardRequirement)
        .handle_access(AccessFs::ResolveUnix | AccessFs::Refer)?
        .scope(Scope::AbstractUnixSocket | Scope::Signal)?
        .create()
}
