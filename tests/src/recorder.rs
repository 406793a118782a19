//! Server sockets whose arrivals are written down before anyone can look.

use std::future::poll_fn;
use std::net::SocketAddr;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex, MutexGuard};
use std::task::{Poll, ready};

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use tokio::io::ReadBuf;
use tokio::net::{TcpListener, TcpSocket, TcpStream, UdpSocket};

use crate::process::{lock, wait_until};

/// Room for a burst of connections: a dropped SYN costs a second.
const BACKLOG: u32 = 4096;

/// A record `R` of what came to some sockets.
///
/// A test that asserts "no trace" must not miss what the kernel has queued and the server has yet
/// to take. So arrivals are taken under the record's lock, and a reader waits for empty queues.
#[derive(Default)]
pub(crate) struct Recorder<R> {
    record: Mutex<R>,
    sockets: Mutex<Vec<OwnedFd>>,
}

impl<R: Clone> Recorder<R> {
    pub(crate) fn listen(&self, address: SocketAddr) -> TcpListener {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() };
        let listener = socket.and_then(|socket| {
            socket.bind(address)?;
            socket.listen(BACKLOG)
        });
        self.watch(listener.unwrap_or_else(|error| panic!("cannot listen on {address}: {error}")))
    }

    pub(crate) fn bind(&self, address: SocketAddr) -> UdpSocket {
        let socket = std::net::UdpSocket::bind(address).and_then(|socket| {
            socket.set_nonblocking(true)?;
            UdpSocket::from_std(socket)
        });
        self.watch(socket.unwrap_or_else(|error| panic!("cannot bind {address}: {error}")))
    }

    fn watch<S: AsFd>(&self, socket: S) -> S {
        lock(&self.sockets).push(socket.as_fd().try_clone_to_owned().expect("a descriptor"));
        socket
    }

    pub(crate) async fn accept<T>(
        &self,
        listener: &TcpListener,
        note: impl Fn(&mut R, SocketAddr) -> T,
    ) -> (TcpStream, T) {
        poll_fn(|context| {
            let mut record = self.lock();
            let (stream, peer) = ready!(listener.poll_accept(context)).expect("a connection");
            stream.set_nodelay(true).expect("a TCP socket");
            Poll::Ready((stream, note(&mut record, peer)))
        })
        .await
    }

    pub(crate) async fn receive<T>(
        &self,
        socket: &UdpSocket,
        note: impl Fn(&mut R, &[u8], SocketAddr) -> T,
    ) -> T {
        let mut buffer = vec![0; u16::MAX.into()];
        poll_fn(|context| {
            let mut record = self.lock();
            let mut datagram = ReadBuf::new(&mut buffer);
            let peer = ready!(socket.poll_recv_from(context, &mut datagram)).expect("a datagram");
            Poll::Ready(note(&mut record, datagram.filled(), peer))
        })
        .await
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, R> {
        lock(&self.record)
    }

    /// The record, with every connection and datagram that has reached the kernel so far.
    pub(crate) fn settled(&self) -> R {
        let sockets = lock(&self.sockets);
        let mut queues: Vec<_> =
            sockets.iter().map(|socket| PollFd::new(socket.as_fd(), PollFlags::POLLIN)).collect();
        wait_until("a test server to catch up", || poll(&mut queues, PollTimeout::ZERO) == Ok(0));
        self.lock().clone()
    }
}

pub(crate) type Shared<R> = Arc<Recorder<R>>;
