//! The allocator, and what keeps its memory small.
//!
//! Its `no_thp` feature is not used: that sets a flag which the agent would inherit.

use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: MiMalloc = MiMalloc;

/// Before the first allocation.
pub(crate) fn ask_for_no_huge_pages() {
    mimalloc::option_set_enabled(mimalloc::sys::mi_option_allow_thp, false);
}

/// Some kernels give them unasked. Children inherit this, so it waits until the sandbox has started.
pub(crate) fn refuse_huge_pages() {
    // A failure costs only memory.
    let _ = nix::sys::prctl::set_thp_disable(true);
}

/// Gives the kernel the free pages, ours and the C libraries'.
pub(crate) fn trim() {
    mimalloc::collect(true);
    intutic_sandbox::trim_heap();
}
