//! Why a request goes no further, and the response that says so.

use std::fmt::Display;
use std::time::Duration;

use bytes::Bytes;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderMap, HeaderValue, Response, StatusCode};
use intutic_policy::Refusal;

pub(crate) enum Stop {
    /// Our decision about this request.
    Refused(Refusal),
    /// Our decision about its whole connection, which is on record already.
    FlowDenied(Refusal),
    /// Something broke, and the client may try again.
    Failed { status: StatusCode, cause: String },
}

impl Stop {
    pub(super) fn refused(
        status: u16,
        code: &'static str,
        rule: &str,
        cause: impl Display,
    ) -> Self {
        let message = format!("intutic refused this ({rule}): {cause}");
        Self::Refused(Refusal { status, code, rule: rule.to_owned(), message })
    }

    pub(crate) fn failed(status: StatusCode, cause: impl Into<String>) -> Self {
        Self::Failed { status, cause: cause.into() }
    }

    pub(crate) fn idle(limit: Duration) -> Self {
        Self::failed(StatusCode::GATEWAY_TIMEOUT, idle_cause(limit))
    }
}

impl From<Refusal> for Stop {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

pub(super) fn idle_cause(limit: Duration) -> String {
    format!("the server sent nothing for {} s (limits.idle_seconds)", limit.as_secs())
}

/// In the error shape that a client of `path` expects.
pub(crate) fn refusal_response(path: &str, refusal: &Refusal) -> Response<Bytes> {
    let status = StatusCode::from_u16(refusal.status).unwrap_or(StatusCode::FORBIDDEN);
    let mut response = error_response(path, status, refusal.code, &refusal.message);
    mark_refusal(response.headers_mut(), refusal.code, &refusal.rule);
    response.headers_mut().insert("x-should-retry", HeaderValue::from_static("false"));
    response
}

pub(super) fn error_response(
    path: &str,
    status: StatusCode,
    code: &str,
    message: &str,
) -> Response<Bytes> {
    let mut response =
        Response::new(Bytes::from(intutic_wire::error_body(path, status.as_u16(), code, message)));
    *response.status_mut() = status;
    let length = response.body().len().into();
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response.headers_mut().insert(CONTENT_LENGTH, length);
    response
}

/// A rule can hold a tool's name, so it is escaped to stay one header.
pub(super) fn mark_refusal(headers: &mut HeaderMap, code: &str, rule: &str) {
    for (name, text) in [("x-intutic-refusal", code), ("x-intutic-refusal-rule", rule)] {
        if let Ok(value) = HeaderValue::try_from(text.escape_default().to_string()) {
            headers.insert(name, value);
        }
    }
}
