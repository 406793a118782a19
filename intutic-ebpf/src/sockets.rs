//! Refuses IP sockets that the other programs could not witness, such as SCTP and MPTCP.

use aya_ebpf::macros::cgroup_sock;
use aya_ebpf::programs::SockContext;
use intutic_common::{Counter, Event, kind};

use crate::ledger::{count, record};
use crate::owners::current_process;
use crate::{ALLOW, IPPROTO_TCP, IPPROTO_UDP, REFUSE, field};

const SOCK_STREAM: u32 = 1;
const SOCK_DGRAM: u32 = 2;

#[cgroup_sock(sock_create)]
fn sockets(context: SockContext) -> i32 {
    let (state, protocol) = (field!(context.sock, type_), field!(context.sock, protocol));
    if matches!((state, protocol), (SOCK_STREAM, IPPROTO_TCP) | (SOCK_DGRAM, IPPROTO_UDP)) {
        return ALLOW;
    }
    count(Counter::RefusedSockets);
    record(&Event { state, protocol, ..Event::new(kind::REFUSED_SOCKET, 0, current_process()) });
    REFUSE
}
