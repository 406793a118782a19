//! The sandbox's own ports that stand for a service on the host.

use aya_ebpf::macros::map;
use aya_ebpf::maps::HashMap;
use intutic_common::{Endpoint, MAX_HOST_PORTS};

/// Filled before any program is attached, and never changed.
#[map]
static HOST_PORTS: HashMap<u32, u8> = HashMap::with_max_entries(MAX_HOST_PORTS, 0);

/// Steering and witnessing both ask this, so neither can see a flow that the other misses.
#[inline(always)]
pub(crate) fn is_for_proxy(destination: Endpoint) -> bool {
    destination.is_steered() || HOST_PORTS.get_ptr(destination.port).is_some()
}
