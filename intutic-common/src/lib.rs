//! Types shared by the eBPF programs and user space.
