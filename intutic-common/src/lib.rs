//! Types shared by the eBPF programs and user space.
//!
//! The checked-in eBPF object is built from this crate: run `cargo xtask ebpf` after a change.

#![no_std]

pub mod process;

use core::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

/// Traffic to this port reaches the proxy at every address, loopback included.
pub const DNS_PORT: u16 = 53;

pub const MAX_HOST_PORTS: u32 = 64;

/// The sandbox's addresses beside loopback, without which `AI_ADDRCONFIG` look-ups fail.
pub const OWN_V4: Ipv4Addr = Ipv4Addr::new(198, 19, 255, 254);
pub const OWN_V6: Ipv6Addr = Ipv6Addr::new(0xfd69, 0x6e74, 0x7574, 0, 0, 0, 0, 1);

/// An IPv6 or IPv4-mapped address, as the kernel's words in network order.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "user", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Address(pub [u32; 4]);

impl Address {
    pub const UNSPECIFIED: Self = Self([0; 4]);
    const MAPPED: u32 = 0xffff_u32.to_be();

    pub const fn from_v4(word: u32) -> Self {
        Self([0, 0, Self::MAPPED, word])
    }

    const fn from_v6(address: Ipv6Addr) -> Self {
        let bits = address.to_bits();
        Self([
            ((bits >> 96) as u32).to_be(),
            ((bits >> 64) as u32).to_be(),
            ((bits >> 32) as u32).to_be(),
            (bits as u32).to_be(),
        ])
    }

    #[inline(always)]
    pub const fn is_v4(self) -> bool {
        self.0[0] == 0 && self.0[1] == 0 && self.0[2] == Self::MAPPED
    }

    /// Word by word, because comparing arrays calls `memcmp`, which BPF lacks.
    #[inline(always)]
    pub const fn equals(self, other: Self) -> bool {
        let (Self(a), Self(b)) = (self, other);
        (a[0] ^ b[0]) | (a[1] ^ b[1]) | (a[2] ^ b[2]) | (a[3] ^ b[3]) == 0
    }

    /// Whether the address is the sandbox's own.
    #[inline(always)]
    pub const fn is_inside(self) -> bool {
        if self.is_v4() {
            let bits = u32::from_be(self.0[3]);
            bits >> 24 == 127 || bits == OWN_V4.to_bits()
        } else {
            self.equals(const { Self::from_v6(Ipv6Addr::LOCALHOST) })
                || self.equals(const { Self::from_v6(OWN_V6) })
        }
    }

    pub fn to_ip(self) -> IpAddr {
        let bits = self.0.iter().fold(0, |bits, word| bits << 32 | u128::from(u32::from_be(*word)));
        Ipv6Addr::from_bits(bits).to_canonical()
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "user", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Endpoint {
    pub address: Address,
    /// In host order.
    pub port: u32,
}

impl Endpoint {
    pub const UNSPECIFIED: Self = Self { address: Address::UNSPECIFIED, port: 0 };

    /// Whether a TCP connection to here is the proxy's, whichever host ports are granted.
    #[inline(always)]
    pub const fn is_steered(self) -> bool {
        self.port == DNS_PORT as u32 || !self.address.is_inside()
    }

    pub fn to_socket_addr(self) -> SocketAddr {
        SocketAddr::new(self.address.to_ip(), self.port as u16)
    }
}

#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "user", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Process {
    /// In the machine's root pid namespace; 0 if the kernel could not tell.
    pub pid: u32,
    /// The calling thread's name, padded with NULs.
    pub name: [u8; 16],
}

impl Process {
    pub const UNKNOWN: Self = Self { pid: 0, name: [0; 16] };
}

/// The kinds of record in the ring buffer. Each record starts with its kind.
pub mod kind {
    /// A steered TCP connection is about to send its SYN.
    pub const CONNECT: u32 = 1;
    /// That connection has closed.
    pub const CLOSE: u32 = 2;
    /// A socket sent its first datagram to this DNS address.
    pub const DNS_DATAGRAM: u32 = 3;
    /// A socket's first datagram to this outside address was dropped.
    pub const REFUSED_DATAGRAM: u32 = 4;
    /// An IP socket that is neither TCP nor UDP was refused.
    pub const REFUSED_SOCKET: u32 = 5;

    /// This kind and those below are of a [`ProcessEvent`](crate::process::ProcessEvent).
    pub const FORK: u32 = 6;
    pub const EXEC: u32 = 7;
    pub const EXIT: u32 = 8;
}

/// A record about a socket.
#[repr(C)]
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "user", derive(bytemuck::Pod, bytemuck::Zeroable))]
pub struct Event {
    pub kind: u32,
    /// The TCP state that a flow closed from, or a refused socket's type.
    pub state: u32,
    pub cookie: u64,
    /// At close, in TCP sequence numbers, which count a SYN and a FIN as one each.
    pub sent: u64,
    pub acked: u64,
    pub received: u64,
    /// When a flow opens: how many process events were lost before. Its program's exec may be one.
    pub lost_process_events: u64,
    /// A refused socket's protocol.
    pub protocol: u32,
    pub process: Process,
    pub source: Endpoint,
    pub destination: Endpoint,
}

impl Event {
    #[inline(always)]
    pub const fn new(kind: u32, cookie: u64, process: Process) -> Self {
        Self {
            cookie,
            sent: 0,
            acked: 0,
            received: 0,
            lost_process_events: 0,
            kind,
            state: 0,
            protocol: 0,
            process,
            source: Endpoint::UNSPECIFIED,
            destination: Endpoint::UNSPECIFIED,
        }
    }
}

/// Slots of the counter array, which stays exact when the ring buffer overflows.
#[repr(u32)]
#[derive(Clone, Copy, Debug)]
pub enum Counter {
    SteeredFlows,
    LoopbackFlows,
    NestedFlows,
    RefusedDatagrams,
    RefusedSockets,
    LostEvents,
    Execs,
    LostProcessEvents,
}

impl Counter {
    pub const SLOTS: u32 = Self::LostProcessEvents as u32 + 1;
}
