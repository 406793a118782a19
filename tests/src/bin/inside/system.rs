use std::io::{self, Read, Write};
use std::net::{IpAddr, TcpListener, TcpStream, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use anyhow::{Result, ensure};
use intutic_tests::sys;
use nix::libc::{self, c_long};
use nix::sched::{CloneFlags, unshare};

pub(crate) fn calls() {
    let socket = |family: i32, kind: i32, protocol: i32| {
        (libc::SYS_socket, [family, kind, protocol].map(c_long::from))
    };
    let ioctl = |request: c_long| (libc::SYS_ioctl, [0, request, 0]);
    for (name, (number, arguments)) in [
        ("tcp", socket(libc::AF_INET, libc::SOCK_STREAM | libc::SOCK_CLOEXEC, 0)),
        ("udp", socket(libc::AF_INET6, libc::SOCK_DGRAM, 0)),
        ("netlink", socket(libc::AF_NETLINK, libc::SOCK_RAW, 0)),
        ("raw4", socket(libc::AF_INET, libc::SOCK_RAW | libc::SOCK_CLOEXEC, libc::IPPROTO_ICMP)),
        ("raw6", socket(libc::AF_INET6, libc::SOCK_RAW, libc::IPPROTO_ICMPV6)),
        ("packet", socket(libc::AF_PACKET, libc::SOCK_DGRAM, 0)),
        ("vsock", socket(libc::AF_VSOCK, libc::SOCK_STREAM, 0)),
        ("ping", socket(libc::AF_INET, libc::SOCK_DGRAM, libc::IPPROTO_ICMP)),
        ("io_uring", (libc::SYS_io_uring_setup, [1, 0, 0])),
        ("bpf", (libc::SYS_bpf, [-1, 0, 0])),
        ("keyctl", (libc::SYS_keyctl, [-1, 0, 0])),
        ("tiocsti", ioctl(libc::TIOCSTI as c_long)),
        ("tiocsti-wide", ioctl(libc::TIOCSTI as c_long | 1 << 32)),
        ("tioclinux", ioctl(libc::TIOCLINUX as c_long)),
    ] {
        match sys::call(number, arguments) {
            Ok(()) => println!("{name} ok"),
            Err(error) => println!("{name} {error:?}"),
        }
    }
}

pub(crate) fn connect_unix(sockets: &[String]) {
    for socket in sockets {
        let address = match socket.strip_prefix('@') {
            Some(name) => SocketAddr::from_abstract_name(name),
            None => SocketAddr::from_pathname(socket),
        };
        let connected = address.and_then(|address| UnixStream::connect_addr(&address));
        println!("{}", if connected.is_ok() { "reached" } else { "unreachable" });
    }
}

pub(crate) fn own_servers() -> Result<()> {
    for path in ["own.sock", "/tmp/own.sock"] {
        let listener = UnixListener::bind(path)?;
        passes(UnixStream::connect(path)?, listener.accept()?.0)?;
    }
    over_ip("127.0.0.1".parse()?)?;
    over_ip("::1".parse()?)?;

    unshare(CloneFlags::CLONE_NEWUSER | CloneFlags::CLONE_NEWNET)?;
    intutic_tests::raise_loopback()?;
    over_ip("127.0.0.1".parse()?)
}

fn over_ip(address: IpAddr) -> Result<()> {
    let listener = TcpListener::bind((address, 0))?;
    passes(TcpStream::connect(listener.local_addr()?)?, listener.accept()?.0)?;
    let socket = UdpSocket::bind((address, 0))?;
    socket.send_to(b"x", socket.local_addr()?)?;
    ensure!(socket.recv(&mut [0; 2])? == 1);
    Ok(())
}

fn passes(mut client: impl Write, server: impl Read) -> Result<()> {
    client.write_all(b"hello")?;
    drop(client);
    ensure!(io::read_to_string(server)? == "hello");
    Ok(())
}

pub(crate) fn serve(addresses: &[std::net::SocketAddr]) -> Result<()> {
    let listeners = addresses.iter().map(TcpListener::bind).collect::<io::Result<Vec<_>>>()?;
    std::thread::scope(|scope| {
        for (listener, address) in listeners.iter().zip(addresses) {
            let greet = move |mut client: TcpStream| drop(write!(client, "{address}"));
            scope.spawn(move || listener.incoming().flatten().for_each(greet));
        }
    });
    Ok(())
}
