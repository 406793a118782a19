//! Hands every TCP connection for an outside address, or a host port, to the proxy's listener.

use aya_ebpf::bindings::sk_action::{SK_DROP, SK_PASS};
use aya_ebpf::macros::{map, sk_lookup};
use aya_ebpf::maps::SockMap;
use aya_ebpf::programs::SkLookupContext;
use aya_log_ebpf::warn;
use intutic_common::{Address, Endpoint};

use crate::host_ports::is_for_proxy;
use crate::{AF_INET, IPPROTO_TCP, address6, field};

#[map]
static LISTENER: SockMap = SockMap::with_max_entries(1, 0);

#[sk_lookup]
fn steer(context: SkLookupContext) -> u32 {
    let lookup = context.lookup;
    if field!(lookup, protocol) != IPPROTO_TCP {
        return SK_PASS;
    }
    let (v4, v6) = (Address::from_v4(field!(lookup, local_ip4)), address6!(lookup, local_ip6));
    let address = if field!(lookup, family) == AF_INET { v4 } else { v6 };
    if !is_for_proxy(Endpoint { address, port: field!(lookup, local_port) }) {
        return SK_PASS;
    }
    match LISTENER.redirect_sk_lookup(&context, 0, 0) {
        Ok(()) => SK_PASS,
        Err(error) => {
            warn!(&context, "no listener took a connection: error {}", error);
            SK_DROP
        }
    }
}
