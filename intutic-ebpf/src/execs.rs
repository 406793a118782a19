//! Records each program that starts in the sandbox: its arguments, its folder and its executable.

use core::mem::offset_of;

use aya_ebpf::helpers::generated::{bpf_probe_read_kernel_str, bpf_probe_read_user};
use aya_ebpf::macros::{map, raw_tracepoint};
use aya_ebpf::maps::{PerCpuArray, ProgramArray};
use aya_ebpf::programs::RawTracePointContext;
use intutic_common::process::{KernelLayout, MAX_ARGUMENT_BYTES, ProcessEvent, ROOT_NAME};
use intutic_common::{Counter, kind};

use crate::kernel::{Pointer, layout_if_in_sandbox};
use crate::ledger::{count, record_of_process};
use crate::processes::event;

/// The longest path, and so the longest name, with its NUL.
const PATH_BYTES: usize = 4096;
const TEXT_BYTES: usize = MAX_ARGUMENT_BYTES + 3 * PATH_BYTES;
/// The kernel allows 33 tail calls, so the two paths may have about 130 names and mounts in all.
const STEPS_PER_CALL: usize = 4;

/// A record that is being written. The kernel never runs a tracepoint's program twice at once on
/// one processor.
#[map]
static DRAFT: PerCpuArray<Draft> = PerCpuArray::with_max_entries(1, 0);

/// Holds `walk_paths`. The verifier checks a loop once for each round, which would delay every
/// start, but checks a program that calls itself only once.
#[map]
static WALK_PATHS: ProgramArray = ProgramArray::with_max_entries(1, 0);

#[repr(C)]
struct Draft {
    /// How far the walk towards the root has come.
    at: Path,
    /// The path to walk next, if its entry is not null.
    next: Path,
    /// How much of `text` is written.
    length: usize,
    /// The record starts here.
    event: ProcessEvent,
    text: [u8; TEXT_BYTES],
}

#[derive(Clone, Copy)]
struct Path {
    mount: Pointer,
    entry: Pointer,
}

#[raw_tracepoint(tracepoint = "sched_process_exec")]
fn sched_process_exec(context: RawTracePointContext) {
    let Some(layout) = layout_if_in_sandbox() else { return };
    let Some(draft) = draft() else { return };
    count(Counter::Execs);
    let (task, program) = (Pointer(context.arg(0)), Pointer(context.arg(2)));
    let memory = task.pointer(layout.task_mm);
    let start = memory.pointer(layout.mm_arg_start).0;
    let length = memory.pointer(layout.mm_arg_end).0.wrapping_sub(start);
    let length = length.min(MAX_ARGUMENT_BYTES as u64) as u32;
    // SAFETY: `text` is longer than `length`, and the helper checks the address that it reads.
    if unsafe { bpf_probe_read_user(draft.text.as_mut_ptr().cast(), length, start as _) } < 0 {
        return count(Counter::LostProcessEvents);
    }
    (draft.event, draft.length) = (event(kind::EXEC, length), length as usize);
    draft.add_string(program.pointer(layout.binprm_filename));
    draft.at = Path::read(task.pointer(layout.task_fs).inner(layout.fs_pwd), layout);
    draft.next = Path::read(memory.pointer(layout.mm_exe_file).inner(layout.file_path), layout);
    walk_on(&context, draft);
}

/// This program is not attached. It runs only as a tail call.
#[raw_tracepoint]
fn walk_paths(context: RawTracePointContext) {
    let Some(layout) = layout_if_in_sandbox() else { return };
    let Some(draft) = draft() else { return };
    for _ in 0..STEPS_PER_CALL {
        if !draft.climb(layout) {
            draft.add_root();
            (draft.at, draft.next.entry) = (draft.next, Pointer::NULL);
            break;
        }
    }
    walk_on(&context, draft);
}

/// Goes on with the walk. Once that is over, or out of tail calls, it sends the record.
#[inline(always)]
fn walk_on(context: &RawTracePointContext, draft: &Draft) {
    if draft.at.entry != Pointer::NULL {
        // SAFETY: nothing on the stack needs to be dropped.
        unsafe { WALK_PATHS.tail_call(context, 0) };
    }
    let length = size_of::<ProcessEvent>() + draft.length().min(TEXT_BYTES);
    let record = core::ptr::from_ref(draft).cast::<u8>();
    // SAFETY: `text` directly follows `event`, and neither has padding.
    record_of_process(unsafe {
        core::slice::from_raw_parts(record.add(offset_of!(Draft, event)), length)
    });
}

#[inline(always)]
fn draft() -> Option<&'static mut Draft> {
    // SAFETY: the entry lives as long as the map, and only one program at a time uses it.
    DRAFT.get_ptr_mut(0).map(|draft| unsafe { &mut *draft })
}

impl Path {
    #[inline(always)]
    fn read(path: Pointer, layout: &KernelLayout) -> Self {
        Self { mount: path.pointer(layout.path_mnt), entry: path.pointer(layout.path_dentry) }
    }
}

impl Draft {
    /// Moves to the parent folder, or out of a mount. Returns false at the root.
    #[inline(always)]
    fn climb(&mut self, layout: &KernelLayout) -> bool {
        let Path { mount, entry } = self.at;
        if entry == mount.pointer(layout.vfsmount_root) {
            let mount = mount.outer(layout.mount_mnt);
            let parent = mount.pointer(layout.mount_parent);
            let entry = mount.pointer(layout.mount_mountpoint);
            self.at = Path { mount: parent.inner(layout.mount_mnt), entry };
            return parent != mount;
        }
        self.add_string(entry.pointer(layout.dentry_name));
        self.at.entry = entry.pointer(layout.dentry_parent);
        // A file that is in no folder, such as a memfd, is its own parent.
        self.at.entry != entry
    }

    /// The read is volatile, so that the verifier sees each check of the length before its use.
    #[inline(always)]
    fn length(&self) -> usize {
        // SAFETY: the pointer comes from a reference.
        unsafe { core::ptr::read_volatile(&self.length) }
    }

    /// The next [`PATH_BYTES`] of `text`. Once those run out, nothing more is added.
    #[inline(always)]
    fn room(&mut self) -> Option<&mut [u8; PATH_BYTES]> {
        let length = self.length();
        // SAFETY: `text` has that many bytes after `length`.
        (length <= TEXT_BYTES - PATH_BYTES)
            .then(|| unsafe { &mut *self.text.as_mut_ptr().add(length).cast() })
    }

    #[inline(always)]
    fn add_string(&mut self, string: Pointer) {
        let Some(room) = self.room() else { return };
        // SAFETY: the helper writes no more than `room` holds, and checks the address that it reads.
        let added = unsafe {
            bpf_probe_read_kernel_str(room.as_mut_ptr().cast(), PATH_BYTES as u32, string.0 as _)
        };
        // After a failure the helper has written an empty string.
        self.length += added.max(1) as usize;
    }

    #[inline(always)]
    fn add_root(&mut self) {
        let Some(room) = self.room() else { return };
        (room[0], room[1]) = (ROOT_NAME, 0);
        self.length += 2;
    }
}
