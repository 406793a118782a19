//! The kernel's side of the evidence: events, and counters that no overflow can skew.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use intutic_common::{Counter, Event};

/// Holds the opening and closing of more connections than the proxy takes at once.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(2 << 20, 0);

#[map]
static COUNTERS: Array<u64> = Array::with_max_entries(Counter::SLOTS, 0);

#[inline(always)]
pub(crate) fn count(counter: Counter) {
    if let Some(slot) = COUNTERS.get_ptr_mut(counter as u32) {
        // SAFETY: an array map's slots are aligned, live as long as the map, and are written
        // only by this atomic add.
        unsafe { atomic_xadd::<u64, u64, { AtomicOrdering::Relaxed }>(slot, 1) };
    }
}

#[inline(always)]
pub(crate) fn record(event: &Event) {
    if EVENTS.output::<Event>(event, 0).is_err() {
        count(Counter::LostEvents);
    }
}
