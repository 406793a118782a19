//! The kernel's side of the evidence: events, and counters that no overflow can skew.

use core::intrinsics::{AtomicOrdering, atomic_xadd};

use aya_ebpf::bindings::BPF_RB_AVAIL_DATA;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, RingBuf};
use intutic_common::{Counter, Event};

const BUFFER_BYTES: u32 = 2 << 20;
/// Process events leave the rest of the buffer free, so that a storm of them costs no connection
/// its record.
const PROCESS_BYTES: u64 = BUFFER_BYTES as u64 / 4 * 3;

/// Holds the opening and closing of more connections than the proxy takes at once. Process events
/// share it, so that a program's exec is always read before its connections.
#[map]
static EVENTS: RingBuf = RingBuf::with_byte_size(BUFFER_BYTES, 0);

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

#[inline(always)]
pub(crate) fn record_of_process<T: ?Sized>(event: &T) {
    if EVENTS.query(BPF_RB_AVAIL_DATA.into()) > PROCESS_BYTES
        || EVENTS.output::<T>(event, 0).is_err()
    {
        count(Counter::LostProcessEvents);
    }
}

#[inline(always)]
pub(crate) fn counted(counter: Counter) -> u64 {
    COUNTERS.get(counter as u32).copied().unwrap_or(0)
}
