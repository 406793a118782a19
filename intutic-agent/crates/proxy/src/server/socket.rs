//! Our end of the agent's connection, and the proxy's count of what crossed it.

use std::io::{self, ErrorKind, IoSlice};
use std::os::fd::AsRawFd;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use nix::sys::socket::{Shutdown, shutdown};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::net::TcpStream;

/// How long a silent agent has to take our last bytes and close its own side.
const LINGER: Duration = Duration::from_secs(2);
/// The same limit for an agent that keeps sending.
const LONGEST_LINGER: Duration = Duration::from_secs(30);

/// Clones share one socket, so the flow can still close it after TLS and HTTP are done with it.
#[derive(Clone)]
pub(super) struct AgentSocket(Arc<Shared>);

struct Shared {
    stream: TcpStream,
    read: AtomicU64,
    written: AtomicU64,
    has_ended: AtomicBool,
    has_failed: AtomicBool,
}

impl AgentSocket {
    pub(super) fn new(stream: TcpStream) -> Self {
        // It fails only on a socket that is already dead.
        let _ = stream.set_nodelay(true);
        let (read, written, has_ended, has_failed) = Default::default();
        Self(Arc::new(Shared { stream, read, written, has_ended, has_failed }))
    }

    /// Bytes read and written.
    pub(super) fn counts(&self) -> (u64, u64) {
        (self.0.read.load(Relaxed), self.0.written.load(Relaxed))
    }

    /// Whether the agent closed its side normally. A reset socket also reads as ended, after its
    /// error.
    pub(super) fn has_read_to_end(&self) -> bool {
        self.0.has_ended.load(Relaxed) && !self.has_failed()
    }

    pub(super) fn has_failed(&self) -> bool {
        self.0.has_failed.load(Relaxed)
    }

    /// Returns once no byte has been read or written for between `time` and 1.25 times that.
    pub(super) async fn idle_for(&self, time: Duration) {
        let (mut counts, mut quiet_quarters) = (self.counts(), 0);
        while quiet_quarters < 4 {
            tokio::time::sleep(time / 4).await;
            let earlier = std::mem::replace(&mut counts, self.counts());
            quiet_quarters = if earlier == counts { quiet_quarters + 1 } else { 0 };
        }
    }

    /// Closes our side, and reads until the agent's FIN. Closing with unread data would reset the
    /// connection, which could lose our answer.
    pub(super) async fn close(&mut self) {
        self.close_lingering(LINGER).await;
    }

    async fn close_lingering(&mut self, linger: Duration) {
        let _ = self.shutdown().await;
        let (watched, mut sink) = (self.clone(), tokio::io::sink());
        tokio::select! {
            _ = tokio::time::timeout(LONGEST_LINGER, tokio::io::copy(self, &mut sink)) => {}
            () = watched.idle_for(linger) => {}
        }
    }

    /// Makes the close a reset, so that the agent never takes a broken connection for an orderly
    /// end.
    pub(super) fn abort(&self) {
        let _ = self.0.stream.set_zero_linger();
    }

    fn poll_send(
        &self,
        context: &mut Context,
        send: impl Fn(&TcpStream) -> io::Result<usize>,
    ) -> Poll<io::Result<usize>> {
        loop {
            ready!(self.0.stream.poll_write_ready(context))?;
            if let Some(result) = self.count(send(&self.0.stream), &self.0.written) {
                return Poll::Ready(result);
            }
        }
    }

    /// Adds the bytes of one read or write to `total`. Returns `None` if it must be tried again.
    fn count(&self, result: io::Result<usize>, total: &AtomicU64) -> Option<io::Result<usize>> {
        match &result {
            Ok(bytes) => drop(total.fetch_add(*bytes as u64, Relaxed)),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return None,
            Err(_) => self.0.has_failed.store(true, Relaxed),
        }
        Some(result)
    }
}

impl AsyncRead for AgentSocket {
    fn poll_read(
        self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let has_room = buffer.remaining() > 0;
        loop {
            ready!(self.0.stream.poll_read_ready(context))?;
            if let Some(result) = self.count(self.0.stream.try_read_buf(buffer), &self.0.read) {
                if result? == 0 && has_room {
                    self.0.has_ended.store(true, Relaxed);
                }
                return Poll::Ready(Ok(()));
            }
        }
    }
}

impl AsyncWrite for AgentSocket {
    fn poll_write(
        self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, |stream| stream.try_write(bytes))
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        self.poll_send(context, |stream| stream.try_write_vectored(slices))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context) -> Poll<io::Result<()>> {
        // It fails only if the agent has closed already.
        let _ = shutdown(self.0.stream.as_raw_fd(), Shutdown::Write);
        Poll::Ready(Ok(()))
    }
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    #[tokio::test]
    async fn a_close_outlasts_its_linger_while_the_agent_sends_and_ends_at_its_silence() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut agent = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        agent.set_nodelay(true).unwrap();
        let mut ours = AgentSocket::new(listener.accept().await.unwrap().0);
        let trickle = async {
            for _ in 0..40 {
                tokio::time::sleep(Duration::from_millis(10)).await;
                agent.write_all(b"a").await.unwrap();
            }
        };
        tokio::join!(ours.close_lingering(Duration::from_millis(100)), trickle);
        assert_eq!((ours.counts(), ours.has_read_to_end()), ((40, 0), false));
    }
}
