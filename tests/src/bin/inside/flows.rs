use std::io::{self, ErrorKind, Read, Write};
use std::net::{Shutdown, SocketAddr, SocketAddrV6, TcpStream, ToSocketAddrs, UdpSocket};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use nix::libc;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::socket::{
    AddressFamily, MsgFlags, SockFlag, SockType, SockaddrStorage, bind, connect, send, setsockopt,
    socket, sockopt,
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A plain HTTP server that answers /large at length and never reads the body of /stall
    #[arg(value_name = "HOST:PORT")]
    server: String,
    ending: Ending,
    count: u32,
    /// Print `held` after the last, and exit only once this file is there
    #[arg(long, value_name = "FILE")]
    until: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Ending {
    Orderly,
    HalfClose,
    Silent,
    ResetAtOnce,
    ResetAfterSending,
    UnreadResponse,
    OpenAtExit,
    UnsentAtExit,
    /// Each is answered, and stays open
    Kept,
    /// A large response is asked for, and never read
    Stalled,
    /// The request is sent a byte at a time, over some seconds
    Trickled,
    /// A body trickles on after the refusal, which must still be there to read
    RefusedSlowly,
    Urgent,
    MappedAddress,
    /// Resets, each with the four-tuple of the one before
    SamePort,
}

pub(crate) fn run(args: &Args) -> Result<()> {
    let mut addresses = args.server.to_socket_addrs()?;
    let address = addresses.find(SocketAddr::is_ipv4).context("no IPv4 address")?;
    let head =
        |line: &str, more: &str| format!("{line} HTTP/1.1\r\nhost: {}\r\n{more}\r\n", args.server);
    let closing = head("GET /", "connection: close\r\n");
    let (_, most) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, most, most)?;
    for round in 0..args.count {
        let mut stream = match (args.ending, address) {
            (Ending::SamePort, _) => from_fixed_port(address)?,
            (Ending::MappedAddress, SocketAddr::V4(v4)) => {
                TcpStream::connect(SocketAddrV6::new(v4.ip().to_ipv6_mapped(), v4.port(), 0, 0))?
            }
            _ => TcpStream::connect(address)?,
        };
        match args.ending {
            Ending::Orderly | Ending::MappedAddress => {
                stream.write_all(closing.as_bytes())?;
                expect_success(stream)?;
            }
            Ending::HalfClose => {
                stream.write_all(head("GET /", "").as_bytes())?;
                stream.shutdown(Shutdown::Write)?;
                expect_success(stream)?;
            }
            Ending::Silent => {}
            Ending::ResetAtOnce => reset(stream)?,
            Ending::ResetAfterSending | Ending::SamePort => {
                stream.write_all(&closing.as_bytes()[..round as usize % closing.len()])?;
                reset(stream)?;
            }
            Ending::UnreadResponse => {
                stream.write_all(head("GET /large", "").as_bytes())?;
                stream.read_exact(&mut [0])?;
            }
            Ending::OpenAtExit => {
                stream.write_all(head("GET /", "").as_bytes())?;
                std::mem::forget(stream);
            }
            Ending::UnsentAtExit => {
                stream
                    .write_all(head("POST /stall", "content-length: 1000000000\r\n").as_bytes())?;
                fill(&mut stream)?;
                std::mem::forget(stream);
            }
            Ending::Kept => {
                stream.write_all(head("GET /", "").as_bytes())?;
                let mut status = [0; 12];
                stream.read_exact(&mut status)?;
                ensure!(status == *b"HTTP/1.1 200", "{}", status.escape_ascii());
                std::mem::forget(stream);
            }
            Ending::Stalled => {
                stream.write_all(head("GET /large", "").as_bytes())?;
                std::mem::forget(stream);
            }
            Ending::Trickled => {
                stream.set_nodelay(true)?;
                for byte in closing.bytes() {
                    stream.write_all(&[byte])?;
                    std::thread::sleep(Duration::from_millis(100));
                }
                expect_success(stream)?;
            }
            Ending::RefusedSlowly => {
                stream.write_all(head("POST /", "content-length: 40\r\n").as_bytes())?;
                for _ in 0..40 {
                    std::thread::sleep(Duration::from_millis(10));
                    stream.write_all(b"a")?;
                }
                let response = io::read_to_string(&mut stream)?;
                ensure!(response.starts_with("HTTP/1.1 403"), "{response}");
            }
            Ending::Urgent => {
                let (first, last) = closing.as_bytes().split_at(closing.len() - 1);
                send(stream.as_raw_fd(), first, MsgFlags::MSG_OOB)?;
                stream.write_all(last)?;
                expect_success(stream)?;
            }
        }
    }
    if let Some(file) = &args.until {
        println!("held");
        intutic_tests::wait_until("the file", || file.exists());
    }
    Ok(())
}

pub(crate) fn datagrams(to: SocketAddr, count: u32) -> Result<()> {
    for _ in 0..count {
        let _ = UdpSocket::bind("0.0.0.0:0")?.send_to(b"x", to);
    }
    Ok(())
}

fn expect_success(mut stream: TcpStream) -> Result<()> {
    let response = io::read_to_string(&mut stream)?;
    ensure!(response.starts_with("HTTP/1.1 200"), "{response}");
    Ok(())
}

fn reset(stream: TcpStream) -> Result<()> {
    Ok(setsockopt(&stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 })?)
}

/// Writes until every buffer on the way is full.
fn fill(stream: &mut TcpStream) -> Result<()> {
    stream.set_write_timeout(Some(Duration::from_millis(200)))?;
    for _ in 0..10_000 {
        match stream.write(&b"line of text\n".repeat(5000)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(()),
            written => written?,
        };
    }
    anyhow::bail!("the server kept reading")
}

fn from_fixed_port(address: SocketAddr) -> Result<TcpStream> {
    let socket = socket(AddressFamily::Inet, SockType::Stream, SockFlag::empty(), None)?;
    setsockopt(&socket, sockopt::ReuseAddr, &true)?;
    bind(socket.as_raw_fd(), &SockaddrStorage::from(SocketAddr::from(([127, 0, 0, 1], 20_000))))?;
    connect(socket.as_raw_fd(), &SockaddrStorage::from(address))?;
    Ok(socket.into())
}
