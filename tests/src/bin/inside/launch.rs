use std::collections::BTreeMap;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::Result;
use caps::{CapSet, Capability};
use intutic_tests::sys;
use nix::libc;
use nix::sched::{CloneFlags, unshare};
use nix::sys::personality::{self, Persona};
use nix::unistd::{Gid, Uid, setgid, setgroups, setsid, setuid};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Become this user, with a group of the same number and one more
    #[arg(long)]
    user: Option<u32>,
    /// Lead a new session on the terminal that is standard input
    #[arg(long)]
    on_terminal: bool,
    /// As on a kernel that has no Landlock
    #[arg(long)]
    without_landlock: bool,
    /// As in a container that withholds it
    #[arg(long)]
    without_capability: Option<Capability>,
    /// As in a rootless container
    #[arg(long)]
    in_user_namespace: bool,
    /// The kernel reports itself as 2.6
    #[arg(long)]
    old_kernel: bool,
    #[arg(last = true, required = true)]
    command: Vec<String>,
}

pub(crate) fn run(args: Args) -> Result<()> {
    if args.on_terminal {
        setsid()?;
        sys::call(libc::SYS_ioctl, [0, libc::TIOCSCTTY as _, 0])?;
    }
    if args.without_landlock {
        let calls = BTreeMap::from([(libc::SYS_landlock_create_ruleset, Vec::new())]);
        let absent = SeccompAction::Errno(libc::ENOSYS as u32);
        let arch = std::env::consts::ARCH.try_into()?;
        let filter: BpfProgram =
            SeccompFilter::new(calls, SeccompAction::Allow, absent, arch)?.try_into()?;
        seccompiler::apply_filter(&filter)?;
    }
    if let Some(capability) = args.without_capability {
        caps::drop(None, CapSet::Bounding, capability)?;
    }
    if args.in_user_namespace {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        std::fs::write("/proc/self/uid_map", "0 0 1")?;
    }
    if args.old_kernel {
        personality::set(Persona::UNAME26)?;
    }
    if let Some(id) = args.user {
        if args.on_terminal {
            std::os::unix::fs::fchown(std::io::stdin(), Some(id), None)?;
        }
        setgroups(&[Gid::from_raw(id), Gid::from_raw(id + 1)])?;
        setgid(Gid::from_raw(id))?;
        setuid(Uid::from_raw(id))?;
    }
    Err(Command::new(&args.command[0]).args(&args.command[1..]).exec().into())
}
