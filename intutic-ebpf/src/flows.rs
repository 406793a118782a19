//! Records each steered TCP connection as it opens, and its byte counts as it closes.

use aya_ebpf::bindings::{
    BPF_SOCK_OPS_STATE_CB, BPF_SOCK_OPS_STATE_CB_FLAG, BPF_SOCK_OPS_TCP_CONNECT_CB, BPF_TCP_CLOSE,
};
use aya_ebpf::macros::sock_ops;
use aya_ebpf::programs::SockOpsContext;
use intutic_common::{Address, Counter, Endpoint, Event, Process, kind};

use crate::host_ports::is_for_proxy;
use crate::ledger::{count, counted, record};
use crate::owners::{OWNERS, is_nested, owner_of, socket_cookie};
use crate::{AF_INET, ALLOW, address6, field};

#[sock_ops]
fn flows(context: SockOpsContext) -> u32 {
    match context.op() {
        BPF_SOCK_OPS_TCP_CONNECT_CB => opening(&context),
        BPF_SOCK_OPS_STATE_CB if context.arg(1) == BPF_TCP_CLOSE => closing(&context),
        _ => {}
    }
    ALLOW as u32
}

#[inline(always)]
fn opening(context: &SockOpsContext) {
    let ops = context.ops;
    let cookie = socket_cookie(context);
    let process = owner_of(cookie).map_or(Process::UNKNOWN, |owner| owner.process);
    let _ = OWNERS.remove(cookie);
    if is_nested(context) {
        return count(Counter::NestedFlows);
    }

    let mut event = Event::new(kind::CONNECT, cookie, process);
    let v4 = (Address::from_v4(field!(ops, local_ip4)), Address::from_v4(field!(ops, remote_ip4)));
    let v6 = (address6!(ops, local_ip6), address6!(ops, remote_ip6));
    // An IPv6 socket that dials a mapped address has only its IPv4 source set by now.
    let (source, destination) =
        if field!(ops, family) == AF_INET || v6.1.is_v4() { v4 } else { v6 };
    event.source = Endpoint { address: source, port: field!(ops, local_port) };
    event.destination =
        Endpoint { address: destination, port: u32::from_be(field!(ops, remote_port)) };
    if !is_for_proxy(event.destination) {
        return count(Counter::LoopbackFlows);
    }

    count(Counter::SteeredFlows);
    event.lost_process_events = counted(Counter::LostProcessEvents);
    record(&event);
    // Other programs on a parent cgroup may have asked for callbacks of their own.
    let flags = context.cb_flags() | BPF_SOCK_OPS_STATE_CB_FLAG;
    if context.set_cb_flags(flags as i32).is_err() {
        // The close will go unseen. A log line here would take the verifier longer than all the rest.
        count(Counter::LostEvents);
    }
}

/// Also runs for a socket that was steered once and reused, or whose callbacks someone else
/// asked for. User space ignores a close that has no open flow.
#[inline(always)]
fn closing(context: &SockOpsContext) {
    let ops = context.ops;
    let mut event = Event::new(kind::CLOSE, socket_cookie(context), Process::UNKNOWN);
    let in_flight = field!(ops, snd_nxt).wrapping_sub(field!(ops, snd_una));
    event.state = context.arg(0);
    event.acked = field!(ops, bytes_acked);
    event.sent = event.acked + u64::from(in_flight);
    event.received = field!(ops, bytes_received);
    record(&event);
}
