//! The eBPF programs. The supervisor loads and watches them, and [`KernelWitness`] reads their
//! events for the log and the proxy.

mod btf;
mod layout;
mod process_events;
mod programs;
pub(crate) mod supervisor;
mod tracepoints;
mod witness;

pub(crate) use layout::can_witness_processes;
pub(crate) use programs::{OBJECT, Programs};
pub(crate) use witness::KernelWitness;
