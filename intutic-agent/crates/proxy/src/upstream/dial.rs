//! Connects to a granted host from our own namespace, at an address that the rules have checked.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use intutic_egress::{Egress, Grant, Host};
use intutic_wire::Refusal;
use nix::sys::socket::{setsockopt, sockopt};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::chain::{Chain, Hop};
use crate::sniff::Stream;
use crate::tls::{H2, HTTP_1_1};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a connection attempt runs before the next address is tried in parallel.
const HEAD_START: Duration = Duration::from_millis(250);

/// With an upstream proxy, how long our own lookup may take before the name is left to that proxy.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(1);

pub(crate) const LOOPBACKS: [IpAddr; 2] =
    [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];

const PROBE_SECONDS: u32 = 20;
const UNANSWERED_MILLISECONDS: u32 = 90_000;

pub(crate) enum Transport {
    Plain,
    /// Cleartext HTTP/1.1 with no upgrade, which an upstream proxy can forward without a tunnel.
    PlainHttp,
    Tls {
        protocols: Vec<Vec<u8>>,
    },
}

impl Transport {
    pub(crate) fn is_for_http(&self) -> bool {
        let is_http = |protocol: &Vec<u8>| protocol == H2 || protocol == HTTP_1_1;
        matches!(self, Self::Tls { protocols } if protocols.iter().any(is_http))
    }
}

pub(crate) struct Connection {
    pub(crate) stream: Stream,
    pub(crate) chose_h2: bool,
    /// The upstream proxy that the stream ends at, if any. It needs each request's absolute URL.
    pub(crate) forwarder: Option<Hop>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum UpstreamError {
    /// intutic refused the connection, so trying again will not help.
    #[error("{}", .0.message)]
    Refused(Refusal),
    #[error("{0}")]
    Failed(String),
    /// The connection broke, and the server may have received the request.
    #[error("{0}")]
    CutOff(String),
}

pub(crate) struct Dialer {
    egress: Arc<Egress>,
    tls: Arc<ClientConfig>,
    chain: Chain,
}

impl Dialer {
    pub(crate) fn new(egress: Arc<Egress>, tls: Arc<ClientConfig>, chain: Chain) -> Self {
        Self { egress, tls, chain }
    }

    pub(crate) async fn dial(
        &self,
        grant: &Grant,
        transport: &Transport,
    ) -> Result<Connection, UpstreamError> {
        let (host, port) = (grant.host(), grant.port());
        let dial = async {
            let hop = self.chain.hop(grant, matches!(transport, Transport::PlainHttp));
            let mut stream = match &hop {
                Some(hop) => self.reach(hop, grant).await?,
                None => connect_to(self.addresses(grant).await?, host, port).await?,
            };
            match (transport, hop) {
                // Few proxies give a tunnel to port 80.
                (Transport::PlainHttp, forwarder) => {
                    return Ok(Connection { stream, chose_h2: false, forwarder });
                }
                (_, Some(hop)) => tunnel(&hop, &mut stream, grant).await?,
                (_, None) => {}
            }
            match transport {
                Transport::Tls { protocols } => self.handshake(host, port, stream, protocols).await,
                _ => Ok(Connection { stream, chose_h2: false, forwarder: None }),
            }
        };
        let dialled = timeout(CONNECT_TIMEOUT, dial).await;
        dialled.unwrap_or_else(|_| {
            Err(failed("connect to", host, port, io::ErrorKind::TimedOut.into()))
        })
    }

    /// Connects to the upstream proxy. That proxy resolves the name itself, and often only it can.
    /// So our own lookup refuses the name if its addresses are denied, but may usually fail.
    async fn reach(&self, hop: &Hop, grant: &Grant) -> Result<Stream, UpstreamError> {
        let ips = |addresses: &[SocketAddr]| Vec::from_iter(addresses.iter().map(SocketAddr::ip));
        let found = timeout(LOOKUP_TIMEOUT, resolve(grant.host(), grant.port())).await;
        let found = found.ok().and_then(Result::ok).unwrap_or_default();
        self.egress.check_through_proxy(grant, &ips(&found)).map_err(UpstreamError::Refused)?;
        self.permitted(grant, found)?;
        let own = resolve(&hop.host, hop.port).await?;
        self.egress.check_proxy(&hop.host, hop.port, &ips(&own)).map_err(UpstreamError::Refused)?;
        let stream = connect_to(own, &hop.host, hop.port).await?;
        match hop.is_tls {
            true => Ok(self.handshake(&hop.host, hop.port, stream, &[]).await?.stream),
            false => Ok(stream),
        }
    }

    /// Resolves the host, and returns the permitted addresses. Only these exact addresses are
    /// dialled, so DNS cannot change its answer between the check and the connection.
    async fn addresses(&self, grant: &Grant) -> Result<Vec<SocketAddr>, UpstreamError> {
        if grant.is_host_port() {
            return Ok(LOOPBACKS.map(|address| SocketAddr::new(address, grant.port())).into());
        }
        self.permitted(grant, resolve(grant.host(), grant.port()).await?)
    }

    fn permitted(
        &self,
        grant: &Grant,
        mut addresses: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, UpstreamError> {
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
        host: &Host,
        port: u16,
        stream: Stream,
        protocols: &[Vec<u8>],
    ) -> Result<Connection, UpstreamError> {
        let handshake = async {
            let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
            let connector = TlsConnector::from(self.tls.clone());
            connector.with_alpn(protocols.to_vec()).connect(name, stream).await
        };
        match handshake.await {
            Ok(stream) => {
                let chose_h2 = stream.get_ref().1.alpn_protocol() == Some(H2);
                Ok(Connection { stream: Stream::new(stream), chose_h2, forwarder: None })
            }
            Err(error) => Err(match error.get_ref().and_then(|inner| inner.downcast_ref()) {
                Some(rustls::Error::InvalidCertificate(cause)) => untrusted(host, cause),
                _ => failed("agree on TLS with", host, port, error),
            }),
        }
    }
}

async fn resolve(host: &Host, port: u16) -> Result<Vec<SocketAddr>, UpstreamError> {
    match host {
        Host::Address(address) => Ok(vec![SocketAddr::new(*address, port)]),
        Host::Name(name) => {
            let resolved = lookup_host((name.as_str(), port)).await;
            Ok(resolved.map_err(|error| failed("resolve", host, port, error))?.collect())
        }
    }
}

async fn connect_to(
    addresses: Vec<SocketAddr>,
    host: &Host,
    port: u16,
) -> Result<Stream, UpstreamError> {
    connect(addresses)
        .await
        .map(Stream::new)
        .map_err(|error| failed("connect to", host, port, error))
}

async fn tunnel(hop: &Hop, stream: &mut Stream, grant: &Grant) -> Result<(), UpstreamError> {
    let status = hop.tunnel(stream, grant).await;
    let status = status.map_err(|error| failed("get a tunnel from", &hop.host, hop.port, error))?;
    let (proxy, target) = (hop.host.with_port(hop.port), grant.host().with_port(grant.port()));
    let answered = format!("the proxy {proxy} answered {status} for {target}");
    let cure = match status {
        200..300 => return Ok(()),
        407 => "give it USER:PASSWORD@ in HTTPS_PROXY; only Basic authentication is spoken",
        400..500 => "ask its owner, or name the host in NO_PROXY",
        _ => return Err(UpstreamError::Failed(answered)),
    };
    Err(refused("upstream_proxy", "egress.upstream_proxy", &format!("{answered}; {cure}")))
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

/// Sets TCP keep-alive and timeouts. After a change of network, a dead pooled connection would
/// otherwise take every retry for 15 minutes. The probes also keep a quiet relay alive behind NAT.
fn tune(stream: &TcpStream) -> io::Result<()> {
    setsockopt(stream, sockopt::KeepAlive, &true)?;
    setsockopt(stream, sockopt::TcpKeepIdle, &PROBE_SECONDS)?;
    setsockopt(stream, sockopt::TcpKeepInterval, &PROBE_SECONDS)?;
    setsockopt(stream, sockopt::TcpUserTimeout, &UNANSWERED_MILLISECONDS)?;
    stream.set_nodelay(true)
}

fn failed(step: &str, host: &Host, port: u16, error: io::Error) -> UpstreamError {
    UpstreamError::Failed(format!("cannot {step} {}: {error}", host.with_port(port)))
}

fn untrusted(host: &Host, cause: &rustls::CertificateError) -> UpstreamError {
    let cause = format!(
        "the certificate of {host} is not trusted ({cause}); if a private CA issued it, name that \
         CA's file in SSL_CERT_FILE when you start intutic"
    );
    refused("upstream_untrusted", "tls.upstream_certificate", &cause)
}

fn refused(code: &'static str, rule: &str, cause: &str) -> UpstreamError {
    let message = format!("intutic refused this ({rule}): {cause}");
    UpstreamError::Refused(Refusal::new(502, code, rule, message))
}
