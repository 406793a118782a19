//! Records each process of the sandbox as it begins and as it ends.

use aya_ebpf::helpers::{bpf_get_current_pid_tgid, bpf_ktime_get_ns};
use aya_ebpf::macros::raw_tracepoint;
use aya_ebpf::programs::RawTracePointContext;
use intutic_common::process::ProcessEvent;
use intutic_common::{Counter, kind};

use crate::kernel::{Pointer, layout_if_in_sandbox};
use crate::ledger::{counted, record_of_process};

#[raw_tracepoint(tracepoint = "sched_process_fork")]
fn sched_process_fork(context: RawTracePointContext) {
    let Some(layout) = layout_if_in_sandbox() else { return };
    let child = Pointer(context.arg(1));
    let pid = child.number(layout.task_pid);
    // Any other child is a thread.
    if pid == child.number(layout.task_tgid) {
        record_of_process(&event(kind::FORK, pid));
    }
}

/// This fires for each thread, and before a parent can learn of the exit.
#[raw_tracepoint(tracepoint = "sched_process_exit")]
fn sched_process_exit(context: RawTracePointContext) {
    let Some(layout) = layout_if_in_sandbox() else { return };
    let task = Pointer(context.arg(0));
    let signal = task.pointer(layout.task_signal);
    if signal.number(layout.signal_live) != 0 {
        return;
    }
    // Older kernels set the group's status only for `exit_group` and for a fatal signal.
    let status = match signal.number(layout.signal_group_exit_code) {
        0 => task.number(layout.task_exit_code),
        status => status,
    };
    record_of_process(&event(kind::EXIT, status));
}

#[inline(always)]
pub(crate) fn event(kind: u32, value: u32) -> ProcessEvent {
    ProcessEvent {
        kind,
        pid: (bpf_get_current_pid_tgid() >> 32) as u32,
        value,
        lost: counted(Counter::LostProcessEvents) as u32,
        // SAFETY: the helper takes no argument and cannot fail.
        time: unsafe { bpf_ktime_get_ns() },
    }
}
