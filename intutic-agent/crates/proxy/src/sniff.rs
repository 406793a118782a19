//! Detects a connection's protocol from its first bytes, without consuming them.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::{Buf, BytesMut};
use rustls::server::Acceptor;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

/// A request line that is longer is left for the HTTP parser to refuse.
const MAX_LINE_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 4096;

pub(crate) trait Io: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Io for T {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Sniffed {
    Tls,
    Http1,
    Http2,
    Other,
    /// The peer closed the connection without sending a byte.
    Nothing,
}

/// A stream whose first bytes can be looked at and are then read again.
pub(crate) struct Stream {
    io: Box<dyn Io>,
    peeked: BytesMut,
}

impl Stream {
    pub(crate) fn new(io: impl Io + 'static) -> Self {
        Self { io: Box::new(io), peeked: BytesMut::new() }
    }

    /// Detects the protocol. It is cancel-safe: no bytes are lost.
    pub(crate) async fn sniff(&mut self) -> io::Result<Sniffed> {
        loop {
            if let Some(sniffed) = classify(&self.peeked) {
                return Ok(sniffed);
            }
            if !self.peek_more().await? {
                return Ok(if self.has_spoken() { Sniffed::Other } else { Sniffed::Nothing });
            }
        }
    }

    /// Returns the server name in a TLS hello, without consuming the hello.
    pub(crate) async fn server_name(&mut self) -> io::Result<Option<String>> {
        let (mut acceptor, mut given) = (Acceptor::default(), 0);
        loop {
            if given == self.peeked.len() && (given > MAX_LINE_BYTES || !self.peek_more().await?) {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            given += acceptor.read_tls(&mut &self.peeked[given..])?;
            if let Some(hello) = acceptor.accept().map_err(|(error, _)| io::Error::other(error))? {
                return Ok(hello.client_hello().server_name().map(str::to_owned));
            }
        }
    }

    /// Reads the head of an HTTP message, and nothing of what follows.
    pub(crate) async fn take_head(&mut self) -> io::Result<BytesMut> {
        loop {
            if let Some(end) = self.peeked.windows(4).position(|bytes| bytes == b"\r\n\r\n") {
                return Ok(self.peeked.split_to(end + 4));
            }
            if self.peeked.len() > MAX_LINE_BYTES || !self.peek_more().await? {
                return Err(io::Error::other("its answer is cut short, or too long"));
            }
        }
    }

    pub(crate) fn has_spoken(&self) -> bool {
        !self.peeked.is_empty()
    }

    /// Returns the bytes that have been looked at, which are then not read again.
    pub(crate) fn take_peeked(&mut self) -> BytesMut {
        self.peeked.split()
    }

    /// Buffers more bytes. Returns `false` at the end of the stream.
    pub(crate) async fn peek_more(&mut self) -> io::Result<bool> {
        self.peeked.reserve(READ_BYTES);
        let read = self.io.read_buf(&mut self.peeked).await;
        Ok(read.or_else(as_end)? > 0)
    }
}

/// Treats an unexpected EOF as a normal end, since many peers close TCP without closing TLS first.
/// HTTP's own framing still reveals a truncated message.
fn as_end<T: Default>(error: io::Error) -> io::Result<T> {
    if error.kind() == ErrorKind::UnexpectedEof { Ok(T::default()) } else { Err(error) }
}

/// Returns `None` if more bytes are needed. HTTP needs a whole request line, because Redis and
/// other protocols also begin with `GET `.
fn classify(bytes: &[u8]) -> Option<Sniffed> {
    match bytes {
        [] | [0x16] => return None,
        [0x16, 3, ..] => return Some(Sniffed::Tls),
        _ => {}
    }
    let is_method = |byte: &&u8| byte.is_ascii_alphabetic() || b"-_".contains(byte);
    let rest = match &bytes[bytes.iter().take_while(is_method).count()..] {
        _ if bytes.len() > MAX_LINE_BYTES => return Some(Sniffed::Http1),
        [] => return None,
        [b' ', rest @ ..] => rest,
        _ => return Some(Sniffed::Other),
    };
    let line = &rest[..rest.iter().position(u8::is_ascii_control)?];
    Some(if bytes.starts_with(b"PRI * HTTP/2.0\r") {
        Sniffed::Http2
    } else if line.ends_with(b" HTTP/1.1") || line.ends_with(b" HTTP/1.0") {
        Sniffed::Http1
    } else {
        Sniffed::Other
    })
}

impl AsyncRead for Stream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.peeked.is_empty() {
            return Pin::new(&mut self.io)
                .poll_read(context, buffer)
                .map(|read| read.or_else(as_end));
        }
        let length = self.peeked.len().min(buffer.remaining());
        buffer.put_slice(&self.peeked[..length]);
        self.peeked.advance(length);
        if self.peeked.is_empty() {
            self.peeked = BytesMut::new();
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Stream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        slices: &[IoSlice],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.io).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.io.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.io).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefix_of_an_opening_is_taken_for_something_else() {
        for (opening, sniffed) in [
            (&b"\x16\x03\x01\x02\x00"[..], Sniffed::Tls),
            (b"GET /a%20b?c HTTP/1.1\r\nHost: example.com\r\n", Sniffed::Http1),
            (b"M-SEARCH * HTTP/1.0\n", Sniffed::Http1),
            (b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n", Sniffed::Http2),
            (b"SSH-2.0-OpenSSH_9.2p1 Debian\r\n", Sniffed::Other),
            (b"GET key\r\n", Sniffed::Other),
            (b"GET / HTTP/9.9\r\n", Sniffed::Other),
            (b"\0\0\0\x08\x04\xd2\x16\x2f", Sniffed::Other),
        ] {
            assert_eq!(classify(opening), Some(sniffed));
            for length in 0..opening.len() {
                assert!(classify(&opening[..length]).is_none_or(|early| early == sniffed));
            }
        }
    }
}
