//! A collector's address, and one export to it.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use http::header::{CONTENT_TYPE, HOST};
use http::{HeaderMap, Request, Uri};
use http_body_util::Full;
use hyper_util::rt::TokioIo;
use rustls::ClientConfig;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;

const TRACES_PATH: &str = "/v1/traces";

#[derive(Clone, PartialEq)]
pub(crate) struct Collector {
    is_tls: bool,
    authority: http::uri::Authority,
    path: String,
}

impl FromStr for Collector {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mend = "write the URL of an OTLP/HTTP collector, such as http://localhost:4318";
        let uri = text.trim().parse::<Uri>().or(Err(mend))?;
        let is_tls =
            ["http", "https"].iter().position(|own| uri.scheme_str() == Some(own)).ok_or(mend)?
                == 1;
        let authority = uri.authority().ok_or(mend)?.clone();
        if authority.as_str().contains('@') || uri.query().is_some() {
            return Err(
                "leave out the login and the query; INTUTIC_OTLP_HEADERS takes a credential",
            );
        }
        (authority.as_str() == authority.host() || authority.port_u16().is_some())
            .then_some(())
            .ok_or(mend)?;
        let base = uri.path().trim_end_matches('/').trim_end_matches(TRACES_PATH);
        Ok(Self { is_tls, authority, path: format!("{base}{TRACES_PATH}") })
    }
}

impl fmt::Display for Collector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = if self.is_tls { "https" } else { "http" };
        write!(f, "{scheme}://{}{}", self.authority, self.path)
    }
}

impl Collector {
    pub(super) async fn export(
        &self,
        tls: &Arc<ClientConfig>,
        headers: &HeaderMap,
        body: Bytes,
    ) -> Result<()> {
        let mut request = Request::post(&self.path)
            .header(HOST, self.authority.as_str())
            .header(CONTENT_TYPE, "application/x-protobuf")
            .body(Full::new(body))?;
        request.headers_mut().extend(headers.clone());
        let host = self.authority.host().trim_matches(['[', ']']);
        let port = self.authority.port_u16().unwrap_or(if self.is_tls { 443 } else { 80 });
        let stream = TcpStream::connect((host, port)).await?;
        match self.is_tls {
            true => {
                send(
                    TlsConnector::from(tls.clone())
                        .connect(host.to_owned().try_into()?, stream)
                        .await?,
                    request,
                )
                .await
            }
            false => send(stream, request).await,
        }
    }
}

async fn send(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    request: Request<Full<Bytes>>,
) -> Result<()> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    let mut response = std::pin::pin!(sender.send_request(request));
    let response = tokio::select! {
        response = &mut response => response,
        _ = connection => response.await,
    };
    let status =
        response.context("it did not answer in HTTP/1.1, as a gRPC port would not")?.status();
    ensure!(status.is_success(), "it answered {status}");
    Ok(())
}
