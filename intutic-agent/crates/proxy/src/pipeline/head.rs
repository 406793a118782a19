//! Checks which host a request names, and removes the headers that apply to one connection only.

use http::header::{
    ACCEPT, CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, COOKIE, EXPECT, HOST, PROXY_AUTHORIZATION,
    TE, TRANSFER_ENCODING, UPGRADE,
};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderValue, Method, Uri, Version};
use intutic_egress::{Grant, known_method};
use percent_encoding::percent_decode_str;

use super::Stop;

/// The protocol that the agent used, which is also used upstream.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Scheme {
    Https,
    Http,
    /// Cleartext h2 with no upgrade, as gRPC uses.
    H2c,
}

/// Refuses what cannot be inspected or is addressed to another host, and leaves a head with an
/// absolute URI and only end-to-end headers.
pub(super) fn normalise(head: &mut Parts, grant: &Grant, scheme: Scheme) -> Result<(), Stop> {
    refuse_tunnels(head)?;
    let authority = agreed_authority(head, grant, scheme)?;
    grant.check_request(&methods(head), head.uri.path())?;

    let path = head.uri.path_and_query().cloned().unwrap_or(PathAndQuery::from_static("/"));
    let scheme = if scheme == Scheme::Https { "https" } else { "http" };
    let uri = Uri::builder().scheme(scheme).authority(authority).path_and_query(path).build();
    head.uri = uri.map_err(|error| malformed(&error.to_string()))?;

    let wants_trailers = tokens(&head.headers, TE).any(|token| token == "trailers");
    remove_connection_headers(&mut head.headers);
    // By the time the request is forwarded, the proxy has answered `Expect` itself.
    for name in [EXPECT, PROXY_AUTHORIZATION, TE] {
        head.headers.remove(name);
    }
    if wants_trailers {
        head.headers.insert(TE, HeaderValue::from_static("trailers"));
    }
    if head.version == Version::HTTP_2 {
        join_cookies(&mut head.headers);
    }
    Ok(())
}

/// Returns every method that a server could take the request to have. A WebSocket counts as a POST,
/// because it sends data.
pub(super) fn methods(head: &Parts) -> Vec<&str> {
    let overrides = ["x-http-method-override", "x-http-method", "x-method-override"];
    // CGI and its heirs read `_` in a header's name as `-`.
    let is_override =
        |name: &str| name.starts_with('x') && overrides.contains(&&*name.replace('_', "-"));
    let claimed = head.headers.iter().filter(|(name, _)| is_override(name.as_str()));
    let claimed = claimed.map(|(_, method)| method.to_str().unwrap_or("?").trim());
    let pairs = head
        .uri
        .query()
        .unwrap_or_default()
        .split(['&', ';'])
        .filter_map(|own| own.split_once('='));
    let decoded = |text| percent_decode_str(text).decode_utf8_lossy();
    // PHP reads `.` in a parameter's name as `_`.
    let in_query =
        pairs.filter(|(name, _)| matches!(&*decoded(name), "_method" | ".method" | "$httpMethod"));
    let in_query = in_query.filter_map(|(_, method)| known_method(decoded(method).trim()));
    let upgrade = is_websocket(&head.headers).then_some("POST");
    [head.method.as_str()]
        .into_iter()
        .chain(claimed)
        .chain(in_query.map(|own| -> &str { own }))
        .chain(upgrade)
        .collect()
}

pub(super) fn remove_connection_headers(headers: &mut HeaderMap) {
    // With a transfer coding, `Content-Length` does not give the body's length.
    if headers.remove(TRANSFER_ENCODING).is_some() {
        headers.remove(CONTENT_LENGTH);
    }
    let listed: Vec<_> = tokens(headers, CONNECTION).collect();
    let always = ["connection", "keep-alive", "proxy-connection", "upgrade"];
    // Listing a `content-` header in `Connection` must not hide it from the scanner.
    let listed = listed.iter().map(String::as_str).filter(|name| !name.starts_with("content-"));
    for name in listed.chain(always) {
        headers.remove(name);
    }
}

pub(crate) fn is_websocket(headers: &HeaderMap) -> bool {
    tokens(headers, UPGRADE).any(|token| token == "websocket")
}

pub(super) fn is_json(headers: &HeaderMap) -> bool {
    tokens(headers, CONTENT_TYPE).any(|token| token.split(';').next() == Some("application/json"))
}

/// Whether the headers are those of an MCP client, which accepts both JSON and an event stream.
pub(super) fn is_from_mcp_client(headers: &HeaderMap) -> bool {
    let accepts = |media_type| tokens(headers, ACCEPT).any(|token| token.starts_with(media_type));
    headers.keys().any(|name| name.as_str().starts_with("mcp-"))
        || accepts("text/event-stream") && accepts("application/json")
}

fn refuse_tunnels(head: &Parts) -> Result<(), Stop> {
    if head.method == Method::CONNECT {
        let cause =
            "a CONNECT tunnel cannot be inspected; connect to the host itself, with no proxy";
        return Err(Stop::refused(403, "egress_denied", "egress.connect", cause));
    }
    if tokens(&head.headers, TRANSFER_ENCODING).any(|token| token != "chunked") {
        return Err(malformed("the only transfer coding that can be inspected is chunked"));
    }
    Ok(())
}

/// Every place where the request names a host must name the granted one.
fn agreed_authority(head: &Parts, grant: &Grant, scheme: Scheme) -> Result<Authority, Stop> {
    let mut hosts = head.headers.get_all(HOST).iter();
    let host = hosts.next().map(|host| Authority::try_from(host.as_bytes())).transpose();
    let host = host.map_err(|_| malformed("its Host header is not a host"))?;
    if hosts.next().is_some() {
        return Err(malformed("it has two Host headers"));
    }
    let claims = [("Host", host.as_ref()), ("URL", head.uri.authority())];
    for (field, authority) in claims.iter().filter_map(|(field, claim)| Some((field, (*claim)?))) {
        // The rest of an authority would go upstream unscanned.
        let port = authority.as_str().strip_prefix(authority.host());
        if !port.is_some_and(|port| port.is_empty() || authority.port_u16().is_some()) {
            return Err(malformed(&format!("its {field} has more than a host and a port")));
        }
        grant.check_name(field, authority.host())?;
    }
    match host.or_else(|| head.uri.authority().cloned()) {
        Some(authority) => Ok(authority),
        None if head.version == Version::HTTP_10 => {
            let authority = grant.host().with_port(grant.port());
            let usual_port = if scheme == Scheme::Https { ":443" } else { ":80" };
            let authority = authority.strip_suffix(usual_port).unwrap_or(&authority).parse();
            authority.map_err(|_| malformed("it names no host"))
        }
        None => Err(malformed("it has no Host header")),
    }
}

/// Joins `Cookie` headers. h2 may send one for each cookie, which HTTP/1.1 servers do not expect.
fn join_cookies(headers: &mut HeaderMap) {
    let cookies: Vec<_> = headers.get_all(COOKIE).iter().map(HeaderValue::as_bytes).collect();
    if cookies.len() > 1
        && let Ok(joined) = HeaderValue::from_bytes(&cookies.join(&b"; "[..]))
    {
        headers.insert(COOKIE, joined);
    }
}

/// The lower-cased items of a comma-separated header.
fn tokens(headers: &HeaderMap, name: http::HeaderName) -> impl Iterator<Item = String> {
    let items = headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|byte| *byte == b','));
    items.map(|item| String::from_utf8_lossy(item.trim_ascii()).to_ascii_lowercase())
}

/// Every `Content-Encoding` header as one value.
pub(super) fn content_encoding(headers: &HeaderMap) -> Vec<u8> {
    tokens(headers, http::header::CONTENT_ENCODING).collect::<Vec<_>>().join(",").into_bytes()
}

pub(super) fn malformed(cause: &str) -> Stop {
    Stop::refused(
        400,
        "invalid_request_error",
        "request.http",
        format!("the request is malformed: {cause}"),
    )
}
