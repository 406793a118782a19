//! Loads and attaches the programs that witness processes. A run can do without them.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use aya::Ebpf;
use aya::maps::{Array, CgroupArray, Map, ProgramArray};
use aya::programs::RawTracePoint;
use intutic_common::process::KernelLayout;
use intutic_sandbox::Cgroup;

use super::layout;

/// Each program has the name of its tracepoint.
pub(super) const TRACEPOINTS: [&str; 3] =
    ["sched_process_fork", "sched_process_exec", "sched_process_exit"];
const WALK_PATHS: &str = "walk_paths";

/// Attaches all of the programs, or none.
pub(super) fn attach(ebpf: &mut Ebpf, cgroup: &Cgroup) -> Result<()> {
    try_attach(ebpf, cgroup).inspect_err(|_| {
        for name in TRACEPOINTS {
            // This fails for a program that was never loaded.
            let _ = program(ebpf, name).map(RawTracePoint::unload);
        }
    })
}

/// How often the kernel skipped one of the programs, because it had been preempted on the same
/// processor. The task may not have been the sandbox's, but that cannot be told.
pub(super) fn skipped_runs(ebpf: &Ebpf) -> u64 {
    let skipped = |name: &&str| -> Option<u64> {
        let descriptor = ebpf.program(name)?.fd().ok()?.as_fd().as_raw_fd();
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{descriptor}")).ok()?;
        info.lines().find_map(|line| line.strip_prefix("recursion_misses:"))?.trim().parse().ok()
    };
    TRACEPOINTS.iter().filter_map(skipped).sum()
}

fn try_attach(ebpf: &mut Ebpf, cgroup: &Cgroup) -> Result<()> {
    type Words = [u32; size_of::<KernelLayout>() / 4];
    let layout: Words = bytemuck::cast(layout::of_this_kernel()?);
    Array::<_, Words>::try_from(map(ebpf, "LAYOUT")?)?.set(0, layout, 0)?;
    CgroupArray::try_from(map(ebpf, "SANDBOX")?)?.set(0, cgroup.as_fd(), 0)?;
    for name in TRACEPOINTS.into_iter().chain([WALK_PATHS]) {
        program(ebpf, name)?.load().with_context(|| {
            format!(
                "cannot load the eBPF program {name} (it needs CONFIG_BPF_EVENTS, and no lockdown)"
            )
        })?;
    }
    let walk = program(ebpf, WALK_PATHS)?.fd()?.try_clone()?;
    ProgramArray::try_from(map(ebpf, "WALK_PATHS")?)?.set(0, &walk, 0)?;
    for name in TRACEPOINTS {
        let attached = program(ebpf, name)?.attach(name);
        attached.with_context(|| format!("cannot attach to the tracepoint {name}"))?;
    }
    Ok(())
}

fn program<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut RawTracePoint> {
    let program = ebpf.program_mut(name);
    Ok(program.with_context(|| format!("the eBPF object has no program {name}"))?.try_into()?)
}

fn map<'a>(ebpf: &'a mut Ebpf, name: &str) -> Result<&'a mut Map> {
    ebpf.map_mut(name).with_context(|| format!("the eBPF object has no map {name}"))
}
