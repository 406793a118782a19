//! Drops every packet for an outside address that is neither TCP nor DNS.

use aya_ebpf::macros::cgroup_skb;
use aya_ebpf::programs::SkBuffContext;
use intutic_common::{Address, Counter, DNS_PORT, Endpoint, Event, Process, kind};

use crate::ledger::{count, record};
use crate::owners::{OWNERS, owner_of, socket_cookie};
use crate::{ALLOW, IPPROTO_TCP, IPPROTO_UDP, REFUSE};

const IPV6_HEADER_LENGTH: usize = 40;

struct Datagram {
    source: Endpoint,
    destination: Endpoint,
}

#[cgroup_skb(egress)]
fn datagrams(context: SkBuffContext) -> i32 {
    judge(&context).unwrap_or_else(|| {
        count(Counter::RefusedDatagrams);
        REFUSE
    })
}

#[inline(always)]
fn judge(context: &SkBuffContext) -> Option<i32> {
    let first = context.load::<u8>(0).ok()?;
    let is_v4 = first >> 4 == 4;
    let protocol = u32::from(context.load::<u8>(if is_v4 { 9 } else { 6 }).ok()?);
    if protocol == IPPROTO_TCP {
        return Some(ALLOW);
    }

    let cookie = socket_cookie(context);
    let owner = owner_of(cookie);
    if owner.is_some_and(|owner| owner.nested != 0) {
        return Some(ALLOW);
    }
    let header_length = if is_v4 { usize::from(first & 0xf) * 4 } else { IPV6_HEADER_LENGTH };
    let ports = (protocol == IPPROTO_UDP).then_some(header_length);
    let Datagram { source, destination } = read_datagram(context, is_v4, ports)?;
    if !destination.is_steered() {
        return Some(ALLOW);
    }

    let is_dns = destination.port == u32::from(DNS_PORT);
    let is_reported = owner.is_some_and(|owner| {
        owner.reported.port == destination.port
            && owner.reported.address.equals(destination.address)
    });
    if !is_reported {
        let kind = if is_dns { kind::DNS_DATAGRAM } else { kind::REFUSED_DATAGRAM };
        let process = owner.map_or(Process::UNKNOWN, |owner| owner.process);
        record(&Event { source, destination, ..Event::new(kind, cookie, process) });
        if let Some(owner) = OWNERS.get_ptr_mut(cookie) {
            // SAFETY: an LRU map never frees an entry; a racing write costs one extra event.
            unsafe { (*owner).reported = destination };
        }
    }
    is_dns.then_some(ALLOW)
}

#[inline(always)]
fn read_datagram(context: &SkBuffContext, is_v4: bool, ports: Option<usize>) -> Option<Datagram> {
    let [source, destination] = if is_v4 {
        let [source, destination] = context.load::<[u32; 2]>(12).ok()?;
        [Address::from_v4(source), Address::from_v4(destination)]
    } else {
        context.load::<[Address; 2]>(8).ok()?
    };
    let [source_port, destination_port] = match ports {
        Some(offset) => context.load::<[u16; 2]>(offset).ok()?,
        None => [0, 0],
    };
    Some(Datagram {
        source: Endpoint { address: source, port: u16::from_be(source_port).into() },
        destination: Endpoint { address: destination, port: u16::from_be(destination_port).into() },
    })
}
