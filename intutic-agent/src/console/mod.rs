//! The console: a web page and its JSON API, served on loopback.

mod assets;
mod guard;
mod policy;
mod report;
mod request;
mod routes;

use std::convert::Infallible;
use std::fmt::Display;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, Limited};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use serde_json::json;
use tokio::net::TcpListener;

use self::guard::Guard;
pub(crate) use self::report::page;
use self::routes::Routes;
use crate::audit::source::SourceArguments;
use crate::support::terminal;

const MAX_BODY_BYTES: usize = 64 << 10;
const JSON: &str = "application/json";
const ACCEPT_RETRY: Duration = Duration::from_millis(100);
const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
    ),
    ("cache-control", "no-store"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "same-origin"),
    ("x-content-type-options", "nosniff"),
];

struct Console {
    guard: Guard,
    routes: Routes,
}

/// An error response.
struct Problem {
    status: StatusCode,
    message: String,
}

impl Problem {
    fn new(status: StatusCode, cause: impl Display) -> Self {
        Self { status, message: format!("{cause:#}") }
    }

    fn wrong_call(cause: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, cause)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, error.into())
    }
}

/// Serves until the process is ended. `json` says whether the address is printed as JSON.
pub(crate) fn serve(port: Option<u16>, source: &SourceArguments, json: bool) -> Result<u8> {
    let console = Arc::new(Console { guard: Guard::new()?, routes: Routes::new(source)? });
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port.unwrap_or(0))).await;
        let listener = listener.context("cannot listen; give --port another, or leave it out")?;
        let (origin, token) = (format!("http://{}", listener.local_addr()?), &console.guard.token);
        let url = format!("{origin}/#token={token}");
        terminal::say(
            "the console is up until you press Ctrl-C; whoever has this link acts as you",
        );
        terminal::print(&match json {
            true => format!("{}\n", json!({"url": url, "origin": origin, "token": token})),
            false => url + "\n",
        })?;
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_RETRY).await;
                continue;
            };
            let console = console.clone();
            let service = service_fn(move |request| respond(console.clone(), request));
            let mut builder = http1::Builder::new();
            tokio::spawn(
                builder.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), service),
            );
        }
    })
}

async fn respond(
    console: Arc<Console>,
    request: Request<Incoming>,
) -> Result<Response<Full<Bytes>>, Infallible> {
    let (status, (media_type, body)) = match answer(console, request).await {
        Ok(content) => (StatusCode::OK, content),
        Err(Problem { status, message }) => {
            (status, (JSON, json!({ "error": message }).to_string().into()))
        }
    };
    let mut response = Response::new(Full::new(body));
    *response.status_mut() = status;
    for (name, value) in HEADERS.into_iter().chain([("content-type", media_type)]) {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    Ok(response)
}

async fn answer(
    console: Arc<Console>,
    request: Request<Incoming>,
) -> Result<(&'static str, Bytes), Problem> {
    let (head, body) = request.into_parts();
    Guard::check_site(&head.headers)?;
    if let Some((media_type, text)) =
        assets::find(head.uri.path()).filter(|_| head.method == Method::GET)
    {
        return Ok((media_type, text.into()));
    }
    console.guard.check_token(&head.headers)?;
    let body = Limited::new(body, MAX_BODY_BYTES).collect().await.map_err(|_| {
        Problem::new(
            StatusCode::PAYLOAD_TOO_LARGE,
            format!("a body may have {MAX_BODY_BYTES} bytes"),
        )
    })?;
    let routed =
        tokio::task::spawn_blocking(move || console.routes.answer(&head, &body.to_bytes()));
    Ok((JSON, routed.await??.into()))
}
