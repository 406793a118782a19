//! Ties a socket to its process. The hooks that see ports and packets cannot ask who is calling.

use aya_ebpf::helpers::{
    bpf_get_current_comm, bpf_get_current_pid_tgid, bpf_get_netns_cookie, bpf_get_socket_cookie,
};
use aya_ebpf::macros::{cgroup_sock_addr, map};
use aya_ebpf::maps::LruHashMap;
use aya_ebpf::programs::SockAddrContext;
use aya_ebpf::{EbpfContext, Global};
use intutic_common::{Endpoint, Process};

use crate::ALLOW;

/// The cookie of the sandbox's network namespace, set at load.
#[unsafe(no_mangle)]
static NETNS: Global<u64> = Global::new(0);

/// By socket cookie. A TCP socket's entry lasts only until its SYN.
#[map]
pub(crate) static OWNERS: LruHashMap<u64, Owner> = LruHashMap::with_max_entries(4096, 0);

#[repr(C)]
#[derive(Clone, Copy)]
pub(crate) struct Owner {
    pub(crate) process: Process,
    /// Non-zero for a socket in a network namespace that the agent made.
    pub(crate) nested: u32,
    /// Where the socket's last recorded datagram was going, so that a flood is one event.
    pub(crate) reported: Endpoint,
}

#[inline(always)]
pub(crate) fn current_process() -> Process {
    let pid = (bpf_get_current_pid_tgid() >> 32) as u32;
    Process { pid, name: bpf_get_current_comm().unwrap_or_default() }
}

#[inline(always)]
pub(crate) fn socket_cookie(context: &impl EbpfContext) -> u64 {
    // SAFETY: the helper takes the program's own context, which the verifier checks.
    unsafe { bpf_get_socket_cookie(context.as_ptr()) }
}

#[inline(always)]
pub(crate) fn is_nested(context: &impl EbpfContext) -> bool {
    // SAFETY: as in `socket_cookie`.
    unsafe { bpf_get_netns_cookie(context.as_ptr()) != NETNS.load() }
}

#[inline(always)]
pub(crate) fn owner_of(cookie: u64) -> Option<Owner> {
    // SAFETY: an LRU map never frees an entry, so the copy reads valid memory, and every bit
    // pattern is an `Owner`.
    unsafe { OWNERS.get(cookie).copied() }
}

#[inline(always)]
fn note_owner(context: &SockAddrContext) -> i32 {
    let cookie = socket_cookie(context);
    let process = current_process();
    if owner_of(cookie).is_some_and(|owner| owner.process.pid == process.pid) {
        return ALLOW;
    }
    let nested = u32::from(is_nested(context));
    let owner = Owner { process, nested, reported: Endpoint::UNSPECIFIED };
    // Without an entry, the socket's events are recorded with an unknown process.
    let _ = OWNERS.insert(cookie, owner, 0);
    ALLOW
}

#[cgroup_sock_addr(connect4)]
fn connect4(context: SockAddrContext) -> i32 {
    note_owner(&context)
}

#[cgroup_sock_addr(connect6)]
fn connect6(context: SockAddrContext) -> i32 {
    note_owner(&context)
}

#[cgroup_sock_addr(sendmsg4)]
fn sendmsg4(context: SockAddrContext) -> i32 {
    note_owner(&context)
}

#[cgroup_sock_addr(sendmsg6)]
fn sendmsg6(context: SockAddrContext) -> i32 {
    note_owner(&context)
}
