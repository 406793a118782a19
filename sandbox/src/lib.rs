//! Namespaces, mounts, cgroup, capabilities, seccomp and init. Everything here is synchronous.
//!
//! The caller describes a sandbox as a [`Plan`], without privilege. A root process then builds it:
//!
//! 1. [`check_host`] refuses a machine that cannot run a sandbox.
//! 2. [`Cgroup::create`] makes the cgroup, and starts a janitor that removes it however we exit.
//! 3. [`Network::enter`] makes the network namespace and the proxy's sockets in it.
//! 4. [`Init::spawn`] starts pid 1, which becomes the caller, arranges the mounts, gives up every
//!    privilege and waits for [`Order::Start`].
//!
//! A plan is not trusted: each path in it is used with the caller's own rights.

mod caller;
mod ceilings;
mod cgroup;
mod channel;
mod confine;
mod error;
mod freezer;
mod guards;
mod host;
mod host_sockets;
mod init;
mod mountinfo;
mod mounts;
mod netlink;
mod network;
mod overlays;
mod paths;
mod plan;
mod reserved;
mod seccomp;
pub mod signals;
mod sys;
mod terminal;
mod view;

pub use caller::Caller;
pub use ceilings::{Ceiling, Ceilings};
pub use cgroup::Cgroup;
pub use channel::{Channel, wait_readable};
pub use confine::{Landlock, drop_capabilities};
pub use error::{Error, Result};
pub use freezer::{Freezer, Frozen};
pub use guards::{Guards, Repair};
pub use host::{check_host, prerequisites};
pub use host_sockets::HostSockets;
pub use init::{Init, Notice, Order, SSH_AGENT_SOCKET, explain_exec_failure};
pub use network::Network;
pub use paths::{existing_path, real_path};
pub use plan::Plan;
pub use reserved::Appearance;
pub use sys::{Change, is_opaque, trim_heap, wait};
pub use terminal::{WindowSize, open_terminal};
pub use view::storage::MountPoint;
pub use view::{Access, FILES_FOLDER, View, WORK_FOLDER};
