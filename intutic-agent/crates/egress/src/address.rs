//! Classifies an IP address as public, private or link-local.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reach {
    Public,
    /// This machine, or a network behind it.
    Private,
    /// A link-local address or a metadata service, where clouds serve credentials.
    LinkLocal,
    /// Unspecified, multicast or broadcast.
    Nowhere,
}

/// Metadata services that live outside the link-local ranges.
const METADATA_V4: [Ipv4Addr; 2] =
    [Ipv4Addr::new(100, 100, 100, 200), Ipv4Addr::new(168, 63, 129, 16)];
const METADATA_V6: [Ipv6Addr; 2] = [
    Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254),
    Ipv6Addr::new(0xfd20, 0xce, 0, 0, 0, 0, 0, 0x254),
];

pub(super) fn reach(address: IpAddr) -> Reach {
    match address.to_canonical() {
        IpAddr::V4(v4) => reach_v4(v4),
        IpAddr::V6(v6) => reach_v6(v6),
    }
}

fn reach_v4(address: Ipv4Addr) -> Reach {
    match address.octets() {
        _ if address.is_link_local() || METADATA_V4.contains(&address) => Reach::LinkLocal,
        [0 | 224..=239, ..] | [255, 255, 255, 255] => Reach::Nowhere,
        _ if address.is_private() || address.is_loopback() => Reach::Private,
        // Carrier NAT, protocol assignments, benchmarking, reserved.
        [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..] | [240..=255, ..] => {
            Reach::Private
        }
        _ => Reach::Public,
    }
}

/// The IPv4 address that a NAT64 or 6to4 address leads to.
pub(super) fn embedded(address: IpAddr) -> Option<Ipv4Addr> {
    let IpAddr::V6(address) = address else { return None };
    match address.segments() {
        [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
            Some((u32::from(high) << 16 | u32::from(low)).into())
        }
        _ => None,
    }
}

fn reach_v6(address: Ipv6Addr) -> Reach {
    match address.segments() {
        _ if address.is_unicast_link_local() || METADATA_V6.contains(&address) => Reach::LinkLocal,
        _ if address.is_unspecified() || address.is_multicast() => Reach::Nowhere,
        _ if let Some(inner) = embedded(address.into()) => reach_v4(inner),
        [0x2000..=0x3fff, ..] => Reach::Public,
        _ => Reach::Private,
    }
}
