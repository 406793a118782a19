//! Reads the kernel's own structures, whose layout differs from one build to the next.

use aya_ebpf::helpers::bpf_probe_read_kernel;
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray};
use intutic_common::process::KernelLayout;

/// The one entry of each map is set before any program is attached.
#[map]
static SANDBOX: CgroupArray = CgroupArray::with_max_entries(1, 0);
#[map]
static LAYOUT: Array<KernelLayout> = Array::with_max_entries(1, 0);

/// Returns `None` unless the current task is in the sandbox's cgroup, or in one below it.
///
/// A tracepoint fires for the whole machine. No field can be found without the layout, so nothing
/// is read of any other task.
#[inline(always)]
pub(crate) fn layout_if_in_sandbox() -> Option<&'static KernelLayout> {
    if SANDBOX.current_task_under_cgroup(0) != Ok(true) {
        return None;
    }
    LAYOUT.get(0)
}

/// The address of a structure in the kernel's memory.
#[repr(transparent)]
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Pointer(pub(crate) u64);

impl Pointer {
    pub(crate) const NULL: Self = Self(0);

    /// The structure that is embedded in this one at `offset`.
    #[inline(always)]
    pub(crate) fn inner(self, offset: u32) -> Self {
        Self(self.0.wrapping_add(offset.into()))
    }

    /// The structure in which this one is embedded at `offset`.
    #[inline(always)]
    pub(crate) fn outer(self, offset: u32) -> Self {
        Self(self.0.wrapping_sub(offset.into()))
    }

    #[inline(always)]
    pub(crate) fn pointer(self, offset: u32) -> Self {
        Self(self.read(offset))
    }

    #[inline(always)]
    pub(crate) fn number(self, offset: u32) -> u32 {
        self.read(offset)
    }

    /// Gives 0 for memory that cannot be read.
    #[inline(always)]
    fn read<T: Default + Into<u64>>(self, offset: u32) -> T {
        // SAFETY: the helper checks the address, and every bit pattern is an integer.
        unsafe { bpf_probe_read_kernel(self.inner(offset).0 as *const T) }.unwrap_or_default()
    }
}
