//! The description of a sandbox: what to run, and with which files and limits.

use std::ffi::OsString;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::stat::{Mode, umask};
use serde::{Deserialize, Serialize};

use crate::ceilings::Ceilings;
use crate::confine::Landlock;
use crate::error::{Result, Step};
use crate::view::View;

/// The limits that sudo and PAM change on the way to the sandbox.
const LIMITS: [Resource; 9] = [
    Resource::RLIMIT_AS,
    Resource::RLIMIT_CORE,
    Resource::RLIMIT_CPU,
    Resource::RLIMIT_DATA,
    Resource::RLIMIT_FSIZE,
    Resource::RLIMIT_MEMLOCK,
    Resource::RLIMIT_NOFILE,
    Resource::RLIMIT_NPROC,
    Resource::RLIMIT_STACK,
];

#[derive(Serialize, Deserialize)]
pub struct Plan {
    pub(crate) command: Vec<OsString>,
    pub(crate) environment: Vec<(OsString, OsString)>,
    pub(crate) working_folder: OsString,
    pub(crate) view: View,
    pub(crate) landlock: Landlock,
    pub ceilings: Ceilings,
    /// Paths that do not exist yet. If a file appears at one, init reports who made it.
    pub reserved: Vec<OsString>,
    /// Whether init listens at [`crate::SSH_AGENT_SOCKET`].
    pub has_ssh_agent: bool,
    /// The loopback ports that are steered to the proxy.
    pub host_ports: Vec<u16>,
    /// The host's device nodes that the agent may use, each with its path in the sandbox.
    pub devices: Vec<(OsString, OsString)>,
    umask: u32,
    limits: Vec<(u64, u64)>,
}

impl Plan {
    /// Takes the working folder, umask and resource limits from this process. Unless Landlock can
    /// refuse the host's sockets, the view must hide them.
    pub fn new(
        command: Vec<OsString>,
        environment: Vec<(OsString, OsString)>,
        view: View,
        landlock: Landlock,
    ) -> Result<Self> {
        let mask = umask(Mode::S_IRWXG | Mode::S_IRWXO);
        umask(mask);
        let limits: nix::Result<_> = LIMITS.into_iter().map(getrlimit).collect();
        Ok(Self {
            command,
            environment,
            working_folder: std::env::current_dir().step("find the working folder")?.into(),
            view,
            landlock,
            ceilings: Ceilings::default(),
            reserved: Vec::new(),
            has_ssh_agent: false,
            host_ports: Vec::new(),
            devices: Vec::new(),
            umask: mask.bits(),
            limits: limits.step("read the resource limits")?,
        })
    }

    /// Restores the caller's umask and resource limits. It runs without privilege, so a plan cannot
    /// raise a hard limit.
    pub(crate) fn restore_process_settings(&self) -> Result<()> {
        umask(Mode::from_bits_truncate(self.umask));
        for (resource, &(soft, hard)) in LIMITS.into_iter().zip(&self.limits) {
            let (_, ceiling) = getrlimit(resource).step("read the resource limits")?;
            setrlimit(resource, soft.min(ceiling), hard.min(ceiling))
                .step(format_args!("restore {resource:?}"))?;
        }
        Ok(())
    }
}
