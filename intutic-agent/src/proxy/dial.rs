//! Connects to a granted host from our own namespace, at an address that the rules have checked.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use intutic_policy::Refusal;
use intutic_policy::egress::{Egress, Grant, Host};
use nix::sys::socket::{setsockopt, sockopt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::sniff::Stream;
use crate::tls::{H2, HTTP_1_1};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long one address has before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(250);

const PROBE_SECONDS: u32 = 20;
const UNANSWERED_MILLISECONDS: u32 = 90_000;

pub(super) enum Transport {
    Plain,
    Tls { protocols: Vec<Vec<u8>> },
}

impl Transport {
    pub(super) fn is_for_http(&self) -> bool {
        let is_http = |protocol: &Vec<u8>| protocol == H2 || protocol == HTTP_1_1;
        matches!(self, Self::Tls { protocols } if protocols.iter().any(is_http))
    }
}

pub(super) struct Connection {
    pub(super) stream: Stream,
    pub(super) chose_h2: bool,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    /// Our decision: trying again will not help.
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("{0}")]
    Failed(String),
    /// The server may have had the request.
    #[error("{0}")]
    CutOff(String),
}

pub(super) struct Dialer {
    egress: Arc<Egress>,
    tls: Arc<ClientConfig>,
}

impl Dialer {
    pub(super) fn new(egress: Arc<Egress>, tls: Arc<ClientConfig>) -> Self {
        Self { egress, tls }
    }

    pub(super) async fn dial(
        &self,
        grant: &Grant,
        transport: &Transport,
    ) -> Result<Connection, UpstreamError> {
        let dial = async {
            let addresses = self.addresses(grant).await?;
            let stream =
                connect(addresses).await.map_err(|error| failed("connect to", grant, error))?;
            match transport {
                Transport::Plain => Ok(Connection { stream: Stream::new(stream), chose_h2: false }),
                Transport::Tls { protocols } => self.handshake(grant, stream, protocols).await,
            }
        };
        let dialled = timeout(CONNECT_TIMEOUT, dial).await;
        dialled.unwrap_or_else(|_| Err(failed("connect to", grant, io::ErrorKind::TimedOut.into())))
    }

    /// Resolved for each connection, and only these very addresses are dialled, so a name cannot
    /// change its answer between the check and the connection.
    async fn addresses(&self, grant: &Grant) -> Result<Vec<SocketAddr>, UpstreamError> {
        let mut addresses: Vec<_> = match grant.host() {
            Host::Address(address) => vec![SocketAddr::new(*address, grant.port())],
            Host::Name(name) => {
                let resolved = lookup_host((name.as_str(), grant.port())).await;
                resolved.map_err(|error| failed("resolve", grant, error))?.collect()
            }
        };
        let mut first_refusal = None;
        addresses.retain(|address| {
            let checked = self.egress.check_address(grant, address.ip());
            checked.map_err(|refusal| first_refusal.get_or_insert(refusal)).is_ok()
        });
        match first_refusal {
            Some(refusal) if addresses.is_empty() => Err(UpstreamError::Refused(refusal)),
            _ => Ok(addresses),
        }
    }

    async fn handshake(
        &self,
        grant: &Grant,
        stream: TcpStream,
        protocols: &[Vec<u8>],
    ) -> Result<Connection, UpstreamError> {
        let handshake = async {
            let name = ServerName::try_from(grant.host().to_string()).map_err(io::Error::other)?;
            let connector = TlsConnector::from(self.tls.clone());
            connector.with_alpn(protocols.to_vec()).connect(name, stream).await
        };
        match handshake.await {
            Ok(stream) => {
                let chose_h2 = stream.get_ref().1.alpn_protocol() == Some(H2);
                Ok(Connection { stream: Stream::new(stream), chose_h2 })
            }
            Err(error) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(cause)) => untrusted(grant, cause),
                _ => failed("agree on TLS with", grant, error),
            }),
        }
    }
}

/// The first address to answer wins, so a dead IPv6 route costs a moment and not a timeout.
async fn connect(addresses: Vec<SocketAddr>) -> io::Result<TcpStream> {
    let (mut waiting, mut attempts) = (addresses.into_iter(), JoinSet::new());
    let mut last_error = io::Error::other("it has no address");
    loop {
        if let Some(address) = waiting.next() {
            attempts.spawn(TcpStream::connect(address));
        }
        match timeout(HEAD_START, attempts.join_next()).await {
            Ok(Some(Ok(Ok(stream)))) => return tune(&stream).map(|()| stream),
            Ok(Some(Ok(Err(error)))) => last_error = error,
            Ok(None) => return Err(last_error),
            Ok(Some(Err(_))) | Err(_) => {}
        }
    }
}

/// After a change of network, a pooled connection would otherwise swallow every retry for a
/// quarter of an hour. The probes also keep a quiet relay alive behind NAT.
fn tune(stream: &TcpStream) -> io::Result<()> {
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &PROBE_SECONDS)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &PROBE_SECONDS)?;
    setsockopt(stream, sockopt::TcpUserTimeout, &UNANSWERED_MILLISECONDS)?;
    stream.set_nodelay(true)
}

fn failed(step: &str, grant: &Grant, error: io::Error) -> UpstreamError {
    UpstreamError::Failed(format!(
        "cannot {step} {}: {error}",
        grant.host().with_port(grant.port())
    ))
}

fn untrusted(grant: &Grant, cause: &rustls::CertificateError) -> UpstreamError {
    let rule = "tls.upstream_certificate";
    let message = format!(
        "intutic refused this ({rule}): the certificate of {} is not trusted ({cause}); if a \
         private CA issued it, name that CA's file in SSL_CERT_FILE when you start intutic",
        grant.host()
    );
    UpstreamError::Refused(Refusal {
        status: 502,
        code: "upstream_untrusted",
        rule: rule.to_owned(),
        message,
    })
}
