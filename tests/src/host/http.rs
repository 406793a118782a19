//! TLS and HTTP on one connection to a test host.

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::Arc;

use http::header::HOST;
use http::{HeaderMap, Request, Response};
use http_body_util::BodyExt;
use hyper::body::{Body as _, Incoming};
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::ServerConfig;
use rustls::crypto::aws_lc_rs;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio_rustls::TlsAcceptor;

use super::{RecordedRequest, Trace};
use crate::Identity;
use crate::body::{self, Body, Error};
use crate::recorder::Shared;

type Reply = Pin<Box<dyn Future<Output = Response<Body>> + Send>>;

pub(super) struct Server {
    pub(super) handler: Box<dyn Fn(Request<Body>) -> Reply + Send + Sync>,
    pub(super) tls: TlsAcceptor,
    pub(super) records_requests: bool,
    pub(super) trace: Shared<Trace>,
}

pub(super) fn acceptor(identity: &Identity, http1_only: bool) -> TlsAcceptor {
    let certificate = CertificateDer::from_pem_slice(identity.certificate.as_bytes());
    let key = PrivateKeyDer::from_pem_slice(identity.key.as_bytes());
    let mut config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into())
        .with_safe_default_protocol_versions()
        .expect("the default versions")
        .with_no_client_auth()
        .with_single_cert(vec![certificate.expect("PEM")], key.expect("PEM"))
        .expect("a matching key");
    if !http1_only {
        config.alpn_protocols.push(b"h2".to_vec());
    }
    config.alpn_protocols.push(b"http/1.1".to_vec());
    Arc::new(config).into()
}

impl Server {
    pub(super) async fn serve_plain(
        self: Arc<Self>,
        stream: TcpStream,
        id: usize,
    ) -> Result<(), Error> {
        self.serve(stream, id, false).await
    }

    pub(super) async fn serve_tls(
        self: Arc<Self>,
        stream: TcpStream,
        id: usize,
    ) -> Result<(), Error> {
        let stream = self.tls.accept(stream).await?;
        let (_, session) = stream.get_ref();
        self.trace.lock().connections[id].server_name = session.server_name().map(str::to_owned);
        let is_h2 = session.alpn_protocol() == Some(b"h2");
        self.serve(stream, id, is_h2).await
    }

    async fn serve(
        self: Arc<Self>,
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        connection: usize,
        is_h2: bool,
    ) -> Result<(), Error> {
        let service = service_fn(move |request: Request<Incoming>| {
            let request = if self.records_requests {
                self.record(request, connection)
            } else {
                request.map(|incoming| incoming.map_err(Error::from).boxed())
            };
            let reply = (self.handler)(request);
            async move { Ok::<_, Infallible>(reply.await) }
        });
        let stream = TokioIo::new(stream);
        if is_h2 {
            http2::Builder::new(TokioExecutor::new()).serve_connection(stream, service).await?;
        } else {
            let mut http1 = http1::Builder::new();
            http1.half_close(true).serve_connection(stream, service).with_upgrades().await?;
        }
        Ok(())
    }

    fn record(&self, request: Request<Incoming>, connection: usize) -> Request<Body> {
        let uri = request.uri();
        let host = request.headers().get(HOST).and_then(|host| host.to_str().ok());
        let mut trace = self.trace.lock();
        let index = trace.requests.len();
        trace.requests.push(RecordedRequest {
            connection,
            method: request.method().clone(),
            target: uri.path_and_query().map(ToString::to_string).unwrap_or_default(),
            authority: uri.authority().map(|name| name.as_str()).or(host).map(str::to_owned),
            version: request.version(),
            headers: request.headers().clone(),
            body: Vec::new(),
            trailers: HeaderMap::new(),
            complete: request.body().is_end_stream(),
        });
        request.map(|incoming| tee(incoming, self.trace.clone(), index))
    }
}

/// Passes `incoming` on frame by frame, each one recorded before the handler sees it.
fn tee(mut incoming: Incoming, trace: Shared<Trace>, index: usize) -> Body {
    let (mut sender, body) = body::channel();
    tokio::spawn(async move {
        while let Some(frame) = incoming.frame().await {
            let frame = match frame {
                Ok(frame) => frame,
                Err(error) => return sender.abort(error.into()),
            };
            if let Some(data) = frame.data_ref() {
                trace.lock().requests[index].body.extend_from_slice(data);
            } else if let Some(trailers) = frame.trailers_ref() {
                trace.lock().requests[index].trailers = trailers.clone();
            }
            // The handler may have lost interest; the record has not.
            let _ = sender.send(frame).await;
        }
        trace.lock().requests[index].complete = true;
    });
    body
}
