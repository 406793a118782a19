//! DNS over UDP and TCP, at whatever address the agent chose.

use std::io::{self, IoSlice, IoSliceMut};
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::sync::Arc;

use intutic_evidence::event::Process;
use intutic_wire::dns::fit_datagram;
use nix::libc::{in_pktinfo, in6_pktinfo};
use nix::sys::socket::{
    ControlMessage, ControlMessageOwned, MsgFlags, SockaddrStorage, recvmsg, sendmsg,
};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, Interest};
use tokio::net::UdpSocket;
use tokio::sync::Semaphore;

use super::Resolver;
use crate::witness::{Witness, with_retries};

pub(super) const MAX_DATAGRAM_BYTES: usize = 4096;
/// How many datagrams may wait for a real name server at once.
const MAX_WAITING: usize = 256;

struct Datagram {
    length: usize,
    source: SockaddrStorage,
    /// The address that the query was sent to. The answer must appear to come from there.
    destination: ControlMessageOwned,
}

/// A datagram that gets no answer counts as lost, and the client asks again.
pub(crate) async fn serve_datagrams(
    resolver: &Arc<Resolver>,
    socket: UdpSocket,
    witness: &dyn Witness,
) {
    let (socket, waiting) = (Arc::new(socket), Arc::new(Semaphore::new(MAX_WAITING)));
    let mut buffer = [0; MAX_DATAGRAM_BYTES];
    loop {
        let received = socket.async_io(Interest::READABLE, || receive(&socket, &mut buffer)).await;
        let Ok(datagram) = received else { continue };
        let Some(source) = canonical(&datagram.source) else { continue };
        let process = with_retries(|| witness.dns_sender(source)).await;
        let query = &buffer[..datagram.length];
        let Some(question) = resolver.real_question(query) else {
            if let Some(answer) = resolver.answer(query, process.as_ref()) {
                let _ = reply(&socket, &datagram, &answer);
            }
            continue;
        };
        // A slow name server must not hold up the other lookups.
        let Ok(place) = waiting.clone().try_acquire_owned() else { continue };
        let (resolver, socket, query) = (resolver.clone(), socket.clone(), query.to_vec());
        tokio::spawn(async move {
            let answer = resolver.answer_from_server(&query, &question, process.as_ref()).await;
            if let Some(answer) = answer.and_then(fit_datagram) {
                let _ = reply(&socket, &datagram, &answer);
            }
            drop(place);
        });
    }
}

pub(crate) async fn serve_stream(
    resolver: &Resolver,
    mut stream: impl AsyncRead + AsyncWrite + Unpin,
    process: &Process,
) -> io::Result<()> {
    while let Some(query) = read_framed(&mut stream).await? {
        let answer = match resolver.real_question(&query) {
            Some(question) => resolver.answer_from_server(&query, &question, Some(process)).await,
            None => resolver.answer(&query, Some(process)),
        };
        let answer = answer.ok_or_else(|| io::Error::other("this is not a DNS query"))?;
        stream.write_all(&framed(&answer)).await?;
    }
    Ok(())
}

/// Over TCP, each message follows its length.
pub(super) fn framed(message: &[u8]) -> Vec<u8> {
    [&(message.len() as u16).to_be_bytes(), message].concat()
}

/// Returns `None` at the end of the stream.
pub(super) async fn read_framed(
    stream: &mut (impl AsyncRead + Unpin),
) -> io::Result<Option<Vec<u8>>> {
    let Ok(length) = stream.read_u16().await else { return Ok(None) };
    let mut message = vec![0; length.into()];
    stream.read_exact(&mut message).await?;
    Ok(Some(message))
}

fn receive(socket: &UdpSocket, buffer: &mut [u8]) -> io::Result<Datagram> {
    let mut control = nix::cmsg_space!(in6_pktinfo, in_pktinfo);
    let mut buffers = [IoSliceMut::new(buffer)];
    let message = recvmsg(socket.as_raw_fd(), &mut buffers, Some(&mut control), MsgFlags::empty())?;
    let (source, destination) =
        message.address.zip(message.cmsgs()?.next()).ok_or(io::ErrorKind::InvalidData)?;
    Ok(Datagram { length: message.bytes, source, destination })
}

fn reply(socket: &UdpSocket, query: &Datagram, answer: &[u8]) -> nix::Result<usize> {
    let from_v4;
    let from = match &query.destination {
        ControlMessageOwned::Ipv6PacketInfo(info) => ControlMessage::Ipv6PacketInfo(info),
        ControlMessageOwned::Ipv4PacketInfo(info) => {
            from_v4 = in_pktinfo { ipi_spec_dst: info.ipi_addr, ..*info };
            ControlMessage::Ipv4PacketInfo(&from_v4)
        }
        _ => return Err(nix::Error::EINVAL),
    };
    let answer = [IoSlice::new(answer)];
    sendmsg(socket.as_raw_fd(), &answer, &[from], MsgFlags::empty(), Some(&query.source))
}

fn canonical(address: &SockaddrStorage) -> Option<SocketAddr> {
    let v6 = address.as_sockaddr_in6().map(|v6| (v6.ip().to_canonical(), v6.port()).into());
    v6.or_else(|| address.as_sockaddr_in().map(|v4| (*v4).into()))
}
