//! Serves HTTP/1.1 and h2 to the agent, and takes each request through the pipeline.

use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::header::CONNECTION;
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version};
use hyper::body::Incoming;
use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use intutic_egress::Grant;
use intutic_wire::Refusal;
use tokio::io::AsyncWriteExt;

use super::flow::{Admission, Cut, Flow};
use crate::pipeline::{self, Answer, Exchange, Scheme, Stop, Tunnel};
use crate::sniff::{Sniffed, Stream};
use crate::upstream::{MAX_HEAD_BYTES, Transport, UpstreamError};

const MAX_STREAMS: u32 = 256;
const STREAM_WINDOW: u32 = 1 << 20;

struct Service {
    flow: Arc<Flow>,
    admission: Admission,
    scheme: Scheme,
    /// The WebSocket that takes over the connection after an upgrade.
    tunnel: Mutex<Option<Tunnel>>,
}

pub(super) async fn serve(
    flow: Arc<Flow>,
    admission: Admission,
    stream: Stream,
    sniffed: Sniffed,
    transport: &Transport,
) -> Result<()> {
    let scheme = match (transport, sniffed) {
        (Transport::Tls { .. }, _) => Scheme::Https,
        (_, Sniffed::Http2) => Scheme::H2c,
        _ => Scheme::Http,
    };
    let shared = Arc::new(Service { flow, admission, scheme, tunnel: Mutex::default() });
    let service = service_fn(|request| {
        let service = shared.clone();
        async move { Ok::<_, Infallible>(service.answer(request).await) }
    });

    let io = TokioIo::new(stream);
    let served = if sniffed == Sniffed::Http2 {
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder.auto_date_header(false).max_header_list_size(MAX_HEAD_BYTES);
        builder.max_concurrent_streams(MAX_STREAMS).initial_stream_window_size(STREAM_WINDOW);
        builder.initial_connection_window_size(STREAM_WINDOW * MAX_STREAMS);
        builder.serve_connection(io, service).await
    } else {
        let mut builder = http1::Builder::new();
        builder.auto_date_header(false).preserve_header_case(true);
        builder.max_buf_size(MAX_HEAD_BYTES as usize);
        builder.half_close(true);
        builder.serve_connection(io, service).with_upgrades().await
    };
    let tunnel = shared.tunnel.lock().unwrap_or_else(PoisonError::into_inner).take();
    if let (Ok(()), Some(tunnel)) = (&served, tunnel) {
        shared.flow.allow_silence();
        return tunnel.run().await.context(Cut);
    }
    match served {
        // A response's body failed.
        Err(error) if error.is_user() => Err(error).context(Cut),
        Err(error) if error.is_parse() => Err(error).context("the client's HTTP is malformed"),
        served => Ok(served?),
    }
}

/// Writes an HTTP refusal to a client whose request could not be parsed at all.
pub(super) async fn write_refusal(mut stream: Stream, refusal: &Refusal) -> io::Result<()> {
    let reply = refusal.reply("/", &HeaderMap::new());
    let (head, body) = pipeline::refusal_response(refusal, reply).into_parts();
    let mut message = format!("HTTP/1.1 {}\r\nconnection: close\r\n", head.status).into_bytes();
    for (name, value) in &head.headers {
        message.extend([name.as_ref(), &b": "[..], value.as_ref(), b"\r\n"].concat());
    }
    message.extend([&b"\r\n"[..], &body].concat());
    stream.write_all(&message).await?;
    stream.shutdown().await
}

impl Service {
    async fn answer(&self, mut request: Request<Incoming>) -> Response<Answer> {
        let (proxy, origin) = (&self.flow.proxy, self.flow.origin());
        let (exchange, is_logged) = proxy.pipeline.begin(&origin, &mut request);
        let is_head = request.method() == Method::HEAD;
        let is_http1 = request.version() < Version::HTTP_2;
        let outcome = match &self.admission {
            Ok(_) if !is_logged => Err(Stop::failed(
                StatusCode::SERVICE_UNAVAILABLE,
                "the event log cannot be written",
            )),
            Ok(grant) => self.forward(grant, &exchange, request).await,
            Err(refusal) => Err(Stop::FlowDenied(refusal.clone())),
        };
        outcome.unwrap_or_else(|stop| {
            let is_last = is_http1 && matches!(stop, Stop::FlowDenied(_));
            let mut response = exchange.stop(stop);
            if is_last {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            // On h2, hyper would send the body, which the client takes for a protocol error.
            response.map(|body| Answer::whole(if is_head { Bytes::new() } else { body }))
        })
    }

    async fn forward(
        &self,
        grant: &Grant,
        exchange: &Exchange,
        mut request: Request<Incoming>,
    ) -> Result<Response<Answer>, Stop> {
        let Flow { proxy, socket, .. } = &*self.flow;
        let scheme = if self.scheme == Scheme::Https { "https" } else { "http" };
        let renewed = self.flow.readmit(grant, (scheme, &request)).await?;
        let grant = renewed.as_ref().unwrap_or(grant);
        proxy
            .pipeline
            .clear_sender(&self.flow.origin(), (request.method(), request.headers()))
            .await?;
        let upgrade =
            pipeline::is_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
        let (cleared, expected) =
            proxy.pipeline.clear(grant, self.scheme, exchange, request).await?;
        let send = async {
            match upgrade {
                Some(_) => proxy.pool.send_alone(grant, self.scheme, cleared).await,
                None => proxy.pool.send(grant, self.scheme, cleared).await,
            }
        };
        let sent = tokio::select! {
            biased;
            sent = send => sent,
            () = socket.idle_for(proxy.limits.idle) => return Err(Stop::idle(proxy.limits.idle)),
        };
        let response = match (sent, exchange.take_upload_stop()) {
            (_, Some(stop)) => Err(stop),
            (Ok(response), None) => Ok(response),
            (Err(UpstreamError::Refused(refusal)), None) => Err(Stop::Refused(refusal)),
            (Err(UpstreamError::Failed(cause)), None) => {
                Err(Stop::failed(StatusCode::BAD_GATEWAY, cause))
            }
            (Err(UpstreamError::CutOff(cause)), None) => {
                exchange.note_cut_off();
                Err(Stop::failed(StatusCode::BAD_GATEWAY, cause))
            }
        }?;
        exchange.note_sent();
        match upgrade.filter(|_| response.status() == StatusCode::SWITCHING_PROTOCOLS) {
            Some(agent) => {
                let (response, tunnel) = proxy.pipeline.accept_websocket(exchange, agent, response);
                *self.tunnel.lock().unwrap_or_else(PoisonError::into_inner) = Some(tunnel);
                Ok(response)
            }
            None => proxy.pipeline.respond(exchange, expected, response).await,
        }
    }
}
