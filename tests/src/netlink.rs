//! Configures the loopback device of the calling thread's network namespace.

use std::io;
use std::net::{IpAddr, Ipv6Addr, UdpSocket};
use std::os::fd::AsRawFd;

use nix::libc;
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

use crate::process::wait_until;

/// The same in every namespace.
const LOOPBACK_INDEX: u32 = 1;
const HEADER_LEN: usize = 16;

pub fn raise_loopback() -> io::Result<()> {
    // struct ifinfomsg: family and type, index, flags, mask of the flags to change.
    let up = libc::IFF_UP as u32;
    request(libc::RTM_SETLINK, 0, [0, LOOPBACK_INDEX, up, up].map(u32::to_ne_bytes).as_flattened())
}

pub(crate) fn add_address(address: IpAddr) -> io::Result<()> {
    let (family, octets) = match address {
        IpAddr::V4(address) => (libc::AF_INET, address.octets().to_vec()),
        IpAddr::V6(address) => (libc::AF_INET6, address.octets().to_vec()),
    };
    let prefix_len = 8 * octets.len() as u8;
    // struct ifaddrmsg, then one attribute.
    let payload = [
        &[family as u8, prefix_len, libc::IFA_F_NODAD as u8, libc::RT_SCOPE_UNIVERSE][..],
        &LOOPBACK_INDEX.to_ne_bytes(),
        &(4 + octets.len() as u16).to_ne_bytes(),
        &libc::IFA_LOCAL.to_ne_bytes(),
        &octets,
    ];
    request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &payload.concat())?;
    if address.is_ipv6() {
        // The kernel adds the local route a moment later. Connecting a UDP socket sends nothing.
        let socket = UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))?;
        wait_until("a route to a new address", || socket.connect((address, 1)).is_ok());
    }
    Ok(())
}

fn request(kind: u16, flags: i32, payload: &[u8]) -> io::Result<()> {
    let socket = socket::socket(
        AddressFamily::Netlink,
        SockType::Raw,
        SockFlag::SOCK_CLOEXEC,
        SockProtocol::NetlinkRoute,
    )?;
    let message = [
        &((HEADER_LEN + payload.len()) as u32).to_ne_bytes()[..],
        &kind.to_ne_bytes(),
        &((flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16).to_ne_bytes(),
        &[0; 8], // sequence number and port
        payload,
    ];
    socket::send(socket.as_raw_fd(), &message.concat(), MsgFlags::empty())?;

    // The acknowledgement opens with a header and a negated errno.
    let mut reply = [0; HEADER_LEN + 4];
    socket::recv(socket.as_raw_fd(), &mut reply, MsgFlags::empty())?;
    let [.., a, b, c, d] = reply;
    match i32::from_ne_bytes([a, b, c, d]) {
        0 => Ok(()),
        negated => Err(io::Error::from_raw_os_error(-negated)),
    }
}
