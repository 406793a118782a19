//! One HTTP connection.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{Request, Response, Uri};
use hyper::body::Incoming;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use intutic_tests::body::{self, Body};
use intutic_tests::{PROVIDER_HOST, fake};
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::ServerName;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

static ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

/// How to reach a URL.
#[derive(clap::Args)]
pub(crate) struct Route {
    /// Insist on HTTP/2
    #[arg(long)]
    h2: bool,
    /// Send and verify this TLS name instead of the URL's; an address sends no SNI
    #[arg(long, value_name = "NAME")]
    sni: Option<String>,
    /// Connect here instead of to the URL's host and port
    #[arg(long, value_name = "HOST:PORT")]
    connect: Option<String>,
    /// Stay silent for this long after the TLS handshake
    #[arg(long, value_name = "MILLISECONDS")]
    pause: Option<u64>,
}

impl Route {
    /// Looks the host up now, so that no connection has to.
    pub(crate) async fn resolve(&mut self, url: &Uri) -> Result<()> {
        if self.connect.is_none() {
            let mut found = tokio::net::lookup_host((url.host().unwrap_or_default(), 443)).await?;
            self.connect = found.find(|address| address.is_ipv4()).map(|own| own.to_string());
        }
        Ok(())
    }
}

pub(crate) enum Client {
    Http1(http1::SendRequest<Body>),
    Http2(http2::SendRequest<Body>),
}

impl Client {
    pub(crate) async fn connect(url: &Uri, route: &Route) -> Result<Self> {
        let host = url.host().context("the URL has no host")?;
        let is_tls = url.scheme_str() == Some("https");
        let port = url.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
        let address = route.connect.clone().unwrap_or_else(|| format!("{host}:{port}"));
        let stream = TcpStream::connect(&address).await;
        let stream = stream.with_context(|| format!("cannot connect to {address}"))?;
        stream.set_nodelay(true)?;
        if !is_tls {
            return Self::handshake(stream, route.h2).await;
        }

        let protocol = if route.h2 { "h2" } else { "http/1.1" };
        let name = route.sni.as_deref().unwrap_or(host);
        let stream = start_tls(stream, name, vec![protocol.into()]).await?;
        if let Some(pause) = route.pause {
            tokio::time::sleep(Duration::from_millis(pause)).await;
        }
        let agreed_h2 = stream.get_ref().1.alpn_protocol() == Some(b"h2");
        ensure!(agreed_h2 == route.h2, "the server did not agree to h2");
        Self::handshake(stream, route.h2).await
    }

    async fn handshake(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        h2: bool,
    ) -> Result<Self> {
        let stream = TokioIo::new(stream);
        if h2 {
            let (sender, connection) = http2::handshake(TokioExecutor::new(), stream).await?;
            tokio::spawn(connection);
            Ok(Self::Http2(sender))
        } else {
            let (sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            Ok(Self::Http1(sender))
        }
    }

    /// Sends a request that has an absolute URL. A `Host` header of its own is left as it is.
    pub(crate) async fn send(&mut self, request: Request<Bytes>) -> Result<Response<Incoming>> {
        self.stream(request.map(body::full)).await
    }

    pub(crate) async fn stream(
        &mut self,
        mut request: Request<Body>,
    ) -> Result<Response<Incoming>> {
        let response = match self {
            Self::Http1(sender) => {
                let url = std::mem::take(request.uri_mut());
                let authority = url.authority().context("the URL has no host")?;
                request.headers_mut().entry(HOST).or_insert(authority.as_str().parse()?);
                *request.uri_mut() =
                    url.path_and_query().cloned().map(Uri::from).unwrap_or_default();
                sender.ready().await?;
                sender.send_request(request).await
            }
            Self::Http2(sender) => sender.send_request(request).await,
        };
        response.context("no response")
    }
}

pub(crate) async fn start_tls(
    stream: TcpStream,
    name: &str,
    protocols: Vec<Vec<u8>>,
) -> Result<TlsStream<TcpStream>> {
    let mut config = ClientConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(ROOTS.clone())
        .with_no_client_auth();
    config.alpn_protocols = protocols;
    let name = ServerName::try_from(name.trim_matches(['[', ']']).to_owned())?;
    let stream = TlsConnector::from(Arc::new(config)).connect(name, stream).await;
    stream.context("the TLS handshake failed")
}

pub(crate) fn messages_url() -> Uri {
    format!("https://{PROVIDER_HOST}/v1/messages").parse().expect("a valid URL")
}

/// A request to Anthropic's Messages API, with a made-up key.
pub(crate) fn messages_request(body: impl Into<Bytes>) -> Result<Request<Bytes>> {
    let request = Request::post(messages_url())
        .header(CONTENT_TYPE, "application/json")
        .header("anthropic-version", "2023-06-01")
        .header("x-api-key", fake::anthropic_api_key());
    Ok(request.body(body.into())?)
}
