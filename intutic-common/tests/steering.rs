use std::net::{IpAddr, SocketAddr};

use intutic_common::{Address, Endpoint, OWN_V4, OWN_V6};

fn endpoint(address: SocketAddr) -> Endpoint {
    let octets = match address.ip() {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().octets(),
        IpAddr::V6(v6) => v6.octets(),
    };
    let words = std::array::from_fn(|index| u32::from_ne_bytes(octets.as_chunks().0[index]));
    Endpoint { address: Address(words), port: address.port().into() }
}

#[test]
fn only_the_sandboxs_own_servers_are_left_alone() {
    let own = [format!("{OWN_V4}:80"), format!("[{OWN_V6}]:80")];
    for text in ["127.0.0.1:80", "127.9.9.9:443", "[::1]:3000", &own[0], &own[1]] {
        assert!(!endpoint(text.parse().unwrap()).is_steered(), "{text}");
    }
    for text in ["192.0.2.1:80", "[2001:db8::1]:443", "[::2]:80", "127.0.0.53:53", "[::1]:53"] {
        assert!(endpoint(text.parse().unwrap()).is_steered(), "{text}");
    }
}

#[test]
fn an_endpoint_reads_back_as_written() {
    for text in ["192.0.2.1:80", "[2001:db8::1:2]:65535"] {
        let address = text.parse().unwrap();
        assert_eq!(endpoint(address).to_socket_addr(), address);
    }
}
