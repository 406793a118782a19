//! The three route-netlink requests that set up loopback.

use std::net::IpAddr;
use std::os::fd::OwnedFd;

use nix::errno::Errno;
use nix::sys::socket::{AddressFamily, SockFlag, SockProtocol, SockType, socket};
use nix::unistd::{read, write};

/// Loopback's index in every network namespace.
const LOOPBACK: u32 = 1;
const HEADER_BYTES: usize = 16;

pub(crate) struct Netlink(OwnedFd);

impl Netlink {
    pub(crate) fn open() -> nix::Result<Self> {
        let protocol = SockProtocol::NetlinkRoute;
        socket(AddressFamily::Netlink, SockType::Raw, SockFlag::SOCK_CLOEXEC, protocol).map(Self)
    }

    pub(crate) fn raise_loopback(&self) -> nix::Result<()> {
        // struct ifinfomsg: family and type, index, flags, the flags to change.
        let up = libc::IFF_UP as u32;
        let link = [0, LOOPBACK, up, up].map(u32::to_ne_bytes).concat();
        self.request(libc::RTM_NEWLINK, 0, &link, &[])
    }

    pub(crate) fn add_address(&self, address: IpAddr) -> nix::Result<()> {
        let (family, octets) = encode(address);
        // struct ifaddrmsg: family, prefix length, flags, scope, index.
        let head = [family, octets.len() as u8 * 8, libc::IFA_F_NODAD as u8, 0];
        let message = [head, LOOPBACK.to_ne_bytes()].concat();
        self.request(libc::RTM_NEWADDR, libc::NLM_F_CREATE, &message, &[(libc::IFA_LOCAL, &octets)])
    }

    /// Makes every address of `source`'s family local.
    pub(crate) fn add_local_default_route(&self, source: IpAddr) -> nix::Result<()> {
        let (family, octets) = encode(source);
        // struct rtmsg: family, two prefix lengths and TOS; table, protocol, scope and type; flags.
        let kind = [libc::RT_TABLE_LOCAL, libc::RTPROT_BOOT, libc::RT_SCOPE_HOST, libc::RTN_LOCAL];
        let message = [[family, 0, 0, 0], kind, [0; 4]].concat();
        let attributes =
            [(libc::RTA_OIF, &LOOPBACK.to_ne_bytes()[..]), (libc::RTA_PREFSRC, &octets)];
        self.request(libc::RTM_NEWROUTE, libc::NLM_F_CREATE, &message, &attributes)
    }

    /// Every value here is a multiple of four bytes long, so none needs padding.
    fn request(
        &self,
        kind: u16,
        flags: i32,
        message: &[u8],
        attributes: &[(u16, &[u8])],
    ) -> nix::Result<()> {
        let mut body = message.to_vec();
        for (name, value) in attributes {
            body.extend([value.len() as u16 + 4, *name].map(u16::to_ne_bytes).concat());
            body.extend(*value);
        }
        let length = ((HEADER_BYTES + body.len()) as u32).to_ne_bytes();
        let flags = (flags | libc::NLM_F_REQUEST | libc::NLM_F_ACK) as u16;
        let request = [&length[..], &kind.to_ne_bytes(), &flags.to_ne_bytes(), &[0; 8], &body];
        write(&self.0, &request.concat())?;

        let mut reply = [0; 256];
        let length = read(&self.0, &mut reply)?;
        let code = reply[..length].get(HEADER_BYTES..).and_then(<[u8]>::first_chunk);
        match i32::from_ne_bytes(*code.ok_or(Errno::EBADMSG)?) {
            0 => Ok(()),
            negated => Err(Errno::from_raw(-negated)),
        }
    }
}

fn encode(address: IpAddr) -> (u8, Vec<u8>) {
    match address {
        IpAddr::V4(v4) => (libc::AF_INET as u8, v4.octets().into()),
        IpAddr::V6(v6) => (libc::AF_INET6 as u8, v6.octets().into()),
    }
}
