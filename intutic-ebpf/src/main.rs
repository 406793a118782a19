//! The eBPF programs that steer and witness a sandbox's traffic, and witness its processes. They
//! hold no policy.
//!
//! The oldest kernel with every helper used here is 5.15.

#![no_std]
#![no_main]
#![feature(core_intrinsics)]
#![expect(internal_features, reason = "the BPF target has no stable atomic add")]

mod datagrams;
mod execs;
mod flows;
mod host_ports;
mod kernel;
mod ledger;
mod owners;
mod processes;
mod sockets;
mod steer;

const AF_INET: u32 = 2;
const IPPROTO_TCP: u32 = 6;
const IPPROTO_UDP: u32 = 17;

/// What a cgroup program returns.
const ALLOW: i32 = 1;
const REFUSE: i32 = 0;

/// Reads one field of a program's context.
///
/// The verifier takes only whole-field loads at fixed offsets from a context, so the read is
/// volatile. Read the fields of both arms before a branch, or the compiler makes them one load at
/// a computed offset.
macro_rules! field {
    ($context:expr, $name:ident $([$index:literal])?) => {{
        // SAFETY: the kernel keeps a program's context valid and aligned for the whole call.
        unsafe { core::ptr::read_volatile(&raw const (*$context).$name$([$index])?) }
    }};
}
use field;

/// Reads an IPv6 address from a program's context.
macro_rules! address6 {
    ($context:expr, $name:ident) => {
        intutic_common::Address([
            crate::field!($context, $name[0]),
            crate::field!($context, $name[1]),
            crate::field!($context, $name[2]),
            crate::field!($context, $name[3]),
        ])
    };
}
use address6;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // Never reached: the verifier would refuse a program that could get here.
    loop {}
}

#[unsafe(link_section = "license")]
#[unsafe(no_mangle)]
static LICENSE: [u8; 13] = *b"Dual MIT/GPL\0";
