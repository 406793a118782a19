//! Scans a request's method, target and headers.

use http::header::{HOST, HeaderName, HeaderValue};
use http::request::Parts;
use http::uri::{PathAndQuery, Uri};

use super::credentials::{Credentials, Place};
use super::hit::{Hit, Quoting, splice};
use super::pattern::{Action, CARD};
use super::pii::names_another_number;
use super::report::{Outcome, Report};
use super::scanner::{Scanner, Window};
use super::view::Escapes;

pub(super) const AUTHORISATION_HEADERS: [&str; 8] = [
    "authorization",
    "x-api-key",
    "x-goog-api-key",
    "api-key",
    "apikey",
    "private-token",
    "x-auth-token",
    "x-amz-security-token",
];

/// Redacts `head` in place, and leaves every other byte as it was. If the report names a
/// [blocked](Report::blocked) pattern, the request must not be sent.
pub fn scan_head(
    scanner: &Scanner,
    credentials: &Credentials,
    host: &str,
    head: &mut Parts,
) -> Report {
    let mut scan = HeadScan { scanner, credentials, host, report: Report::default() };
    scan.name(head.method.as_str().as_bytes());
    scan.name(host.as_bytes());
    scan.target(&mut head.uri);
    for (name, value) in &mut head.headers {
        scan.header(name, value);
    }
    scan.report
}

struct HeadScan<'a> {
    scanner: &'a Scanner,
    credentials: &'a Credentials,
    host: &'a str,
    report: Report,
}

impl HeadScan<'_> {
    /// The hits that may not pass.
    fn hits(&self, raw: &[u8], escapes: Escapes, place: Place) -> Vec<Hit> {
        let mut scanned = self.scanner.scan_window(Window::whole(raw, escapes));
        scanned.hits.retain(|hit| !self.credentials.passes(self.host, place, hit, &scanned.text));
        scanned.hits
    }

    fn record(&mut self, hits: &[Hit], redacted: bool) {
        for hit in hits {
            let redacted = redacted && hit.pattern.action == Action::Redact;
            self.report
                .add(hit.pattern, if redacted { Outcome::Redacted } else { Outcome::Blocked });
        }
    }

    /// A name cannot hold a placeholder and still mean the same.
    fn name(&mut self, name: &[u8]) {
        self.record(&self.hits(name, Escapes::ANY, Place::Elsewhere), false);
    }

    fn target(&mut self, uri: &mut Uri) {
        if let Some((userinfo, _)) =
            uri.authority().and_then(|authority| authority.as_str().rsplit_once('@'))
        {
            self.name(userinfo.as_bytes());
        }
        let (path, query) = (uri.path().as_bytes(), uri.query().unwrap_or_default().as_bytes());
        let mut in_path = self.hits(path, Escapes::ANY, Place::Elsewhere);
        let mut in_query = self.hits(query, Escapes { plus: true, ..Escapes::ANY }, Place::Query);
        if in_path.is_empty() && in_query.is_empty() {
            return;
        }
        in_path.iter_mut().chain(&mut in_query).for_each(|hit| hit.quoting = Quoting::Percent);
        let mut target = splice(path, &in_path);
        if uri.query().is_some() {
            target.push(b'?');
            target.extend(splice(query, &in_query));
        }
        let redacted = PathAndQuery::try_from(target).ok().and_then(|target| {
            let mut parts = uri.clone().into_parts();
            parts.path_and_query = Some(target);
            Uri::from_parts(parts).ok()
        });
        self.record(
            &[in_path, in_query].concat(),
            redacted.map(|redacted| *uri = redacted).is_some(),
        );
    }

    fn header(&mut self, name: &HeaderName, value: &mut HeaderValue) {
        self.name(name.as_ref());
        if name == HOST {
            // The host itself has been scanned.
            if !value.as_bytes().eq_ignore_ascii_case(self.host.as_bytes()) {
                self.name(value.as_bytes());
            }
            return;
        }
        let place = if AUTHORISATION_HEADERS.contains(&name.as_str()) {
            Place::Authorisation
        } else {
            Place::Elsewhere
        };
        let mut hits = self.hits(value.as_bytes(), Escapes::ANY, place);
        hits.retain(|hit| hit.firm || *hit.pattern != CARD || !names_another_number(name.as_ref()));
        if hits.is_empty() {
            return;
        }
        let redacted =
            HeaderValue::from_bytes(&splice(value.as_bytes(), &hits)).map(|mut redacted| {
                redacted.set_sensitive(value.is_sensitive());
                *value = redacted;
            });
        self.record(&hits, redacted.is_ok());
    }
}
