//! Scans a request body of any size and type as it streams.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_TYPE};
use http::request::Parts;
use intutic_wire::coding::{CodingError, Decoder};

use super::content::{Content, opens_json};
use super::credentials::{Credentials, Place};
use super::hit::{Hit, Quoting};
use super::pattern::{Action, Pattern};
use super::report::{Outcome, Report};
use super::scanner::Scanner;
use super::stream::{CANDIDATE_LIMIT, Settled, Stream};
use super::transport::{Encoded, Frames, RATIO};

/// Whether redaction may change the body's length.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Free,
    /// The length is already declared, so a mask is exactly as long as what it hides.
    Fixed,
}

/// Why a body must not be sent, or not be completed.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body holds a match of {}, which is never sent", .0.name)]
    Blocked(&'static Pattern),
    #[error("the body holds a match of {}, and is {body}, so it cannot be redacted", pattern.name)]
    Unspliceable { pattern: &'static Pattern, body: &'static str },
    #[error("over {} MiB of the body cannot be cleared: it is one possible secret, or encoded padding", CANDIDATE_LIMIT >> 20)]
    CandidateTooLong,
    #[error("the body expands more than {RATIO} times when decoded")]
    Ratio,
    #[error("the body is declared as gRPC but is not framed as gRPC")]
    Framing,
    #[error(transparent)]
    Coding(#[from] CodingError),
}

/// Scans one body that is not a model request, in bounded memory. How it is split changes nothing.
pub struct BodyScan {
    scanner: Arc<Scanner>,
    plain: Plain,
    transport: Transport,
    failure: Option<BodyError>,
}

enum Transport {
    Plain,
    Grpc(Frames),
    Encoded(Box<Encoded>),
}

impl BodyScan {
    pub fn new(
        scanner: Arc<Scanner>,
        credentials: Arc<Credentials>,
        host: &str,
        head: &Parts,
        length: Length,
    ) -> Result<Self, BodyError> {
        let content_type = head
            .headers
            .get(CONTENT_TYPE)
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default();
        let mut parameters = content_type.split(';').map(str::trim);
        let media = parameters.next().unwrap_or_default().to_ascii_lowercase();
        let boundary = parameters
            .filter_map(|parameter| parameter.split_once('='))
            .find(|(name, _)| {
                media.starts_with("multipart/") && name.eq_ignore_ascii_case("boundary")
            })
            .map(|(_, boundary)| boundary.trim_matches('"'));

        let codings: Vec<_> =
            head.headers.get_all(CONTENT_ENCODING).iter().map(|value| value.as_bytes()).collect();
        // aws-chunked is framing around the bytes themselves.
        let codings: Vec<_> =
            codings.into_iter().filter(|coding| *coding != b"aws-chunked").collect();
        let transport = match Decoder::for_encoding(&codings.join(&b','))? {
            Some(decoder) => Transport::Encoded(Box::new(Encoded::new(decoder))),
            None if is_grpc(&media) => Transport::Grpc(Frames::default()),
            None => Transport::Plain,
        };
        let sealed = match transport {
            Transport::Encoded(_) => Some("compressed"),
            _ if is_signed(head) => Some("signed or digested"),
            _ if media.starts_with("application/x-git-") || media.contains("protobuf") => {
                Some("binary")
            }
            _ => None,
        };
        let place = credentials.place_of_body(host, head.uri.path());
        let mut plain = Plain::for_message(credentials, host, sealed);
        plain.may_be_form = media == "application/x-www-form-urlencoded";
        plain.judge = Judge { place, length, content: Content::new(boundary), ..plain.judge };
        Ok(Self { scanner, plain, transport, failure: None })
    }

    /// Appends to `out` whatever is cleared to be sent. After an error, every call fails.
    pub fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), BodyError> {
        self.guarded(out, |scanner, plain, transport, out| match transport {
            Transport::Plain => plain.push(scanner, chunk, out),
            Transport::Grpc(frames) => frames.push(scanner, plain, chunk, out),
            Transport::Encoded(encoded) => encoded.push(scanner, plain, chunk, out),
        })
    }

    /// Ends the body, and appends what was held back.
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), BodyError> {
        self.guarded(out, |scanner, plain, transport, out| match transport {
            Transport::Plain | Transport::Grpc(_) => plain.flush(scanner, out),
            Transport::Encoded(encoded) => encoded.finish(scanner, plain, out),
        })
    }

    /// What has been found so far, also after an error.
    pub fn report(&self) -> Report {
        self.plain.report()
    }

    fn guarded(
        &mut self,
        out: &mut Vec<u8>,
        work: impl FnOnce(&Scanner, &mut Plain, &mut Transport, &mut Vec<u8>) -> Result<(), BodyError>,
    ) -> Result<(), BodyError> {
        if self.failure.is_none() {
            let start = out.len();
            self.failure = work(&self.scanner, &mut self.plain, &mut self.transport, out).err();
            if let Some(failure) = &self.failure {
                out.truncate(start);
                if let BodyError::Blocked(pattern) | BodyError::Unspliceable { pattern, .. } =
                    failure
                {
                    self.plain.judge.report.add(pattern, Outcome::Blocked);
                }
            }
        }
        self.failure.clone().map_or(Ok(()), Err)
    }
}

fn is_grpc(media: &str) -> bool {
    let base = media.split('+').next().unwrap_or_default();
    matches!(base, "application/grpc" | "application/grpc-web" | "application/connect")
}

/// Whether the head vouches for the body's exact bytes.
pub fn is_signed(head: &Parts) -> bool {
    let vouches = |(name, value): (&http::HeaderName, &http::HeaderValue)| match name.as_str() {
        "content-md5" | "digest" | "content-digest" | "repr-digest" | "x-goog-hash"
        | "x-amz-trailer" => true,
        "x-amz-content-sha256" => value != "UNSIGNED-PAYLOAD",
        name => ["x-amz-checksum-", "x-checksum-", "x-hub-signature"]
            .iter()
            .any(|start| name.starts_with(start)),
    };
    // SigV4 signs the body's digest unless that header says otherwise.
    let sigv4 =
        head.headers.get(AUTHORIZATION).is_some_and(|value| value.as_bytes().starts_with(b"AWS4-"));
    head.headers.iter().any(vouches)
        || sigv4 && !head.headers.contains_key("x-amz-content-sha256")
        || head
            .uri
            .query()
            .is_some_and(|query| query.split('&').any(|pair| pair.starts_with("digest=")))
}

/// The body's content, with any content encoding undone.
pub(super) struct Plain {
    pub(super) stream: Stream,
    judge: Judge,
    /// Declared as a form, as `curl -d` declares JSON too.
    may_be_form: bool,
    /// Whether more than white space has been seen.
    opened: bool,
}

impl Plain {
    /// For content that no head describes. `sealed` says why it may not change, if that is so.
    pub(super) fn for_message(
        credentials: Arc<Credentials>,
        host: &str,
        sealed: Option<&'static str>,
    ) -> Self {
        let judge = Judge {
            credentials,
            host: host.to_owned(),
            place: Place::Elsewhere,
            length: Length::Free,
            sealed,
            form: false,
            content: Content::default(),
            report: Report::default(),
        };
        Self { stream: Stream::new(), judge, may_be_form: false, opened: false }
    }

    pub(super) fn report(&self) -> Report {
        Report { opaque_bytes: self.judge.content.opaque_bytes(), ..self.judge.report.clone() }
    }

    pub(super) fn push(
        &mut self,
        scanner: &Scanner,
        bytes: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), BodyError> {
        if !self.opened
            && let Some(json) = opens_json(bytes)
        {
            let form = self.may_be_form && !json;
            (self.opened, self.stream.quoted) = (true, json);
            (self.judge.form, self.stream.escapes.plus) = (form, form);
        }
        self.stream.push(scanner, bytes, |settled: Settled<'_>| self.judge.settle(settled, out))
    }

    pub(super) fn flush(&mut self, scanner: &Scanner, out: &mut Vec<u8>) -> Result<(), BodyError> {
        self.stream.flush(scanner, |settled: Settled<'_>| self.judge.settle(settled, out))
    }

    /// Judges a stretch of the body's encoded bytes, where only an unmistakable secret counts.
    pub(super) fn check_envelope(&self, settled: &Settled<'_>) -> Result<(), BodyError> {
        let Judge { credentials, host, place, .. } = &self.judge;
        match settled {
            Settled::Hit { hit, text, .. }
                if hit.firm && !credentials.passes(host, *place, hit, text) =>
            {
                Err(match hit.pattern.action {
                    Action::Block => BodyError::Blocked(hit.pattern),
                    Action::Redact => {
                        BodyError::Unspliceable { pattern: hit.pattern, body: "compressed" }
                    }
                })
            }
            _ => Ok(()),
        }
    }
}

/// Decides what becomes of each hit.
struct Judge {
    credentials: Arc<Credentials>,
    host: String,
    place: Place,
    length: Length,
    /// Why no byte of the body may change, if that is so.
    sealed: Option<&'static str>,
    form: bool,
    content: Content,
    report: Report,
}

impl Judge {
    fn settle(&mut self, settled: Settled<'_>, out: &mut Vec<u8>) -> Result<(), BodyError> {
        let raw = match settled {
            Settled::Clean(raw) => {
                out.extend_from_slice(raw);
                raw
            }
            Settled::Hit { mut hit, raw, text } => {
                // Binary content is full of numbers and of words that run together.
                let by_chance = self.content.is_binary() && !hit.firm;
                if by_chance
                    || !self.content.json.fit(&mut hit)
                    || self.credentials.passes(&self.host, self.place, &hit, text)
                {
                    out.extend_from_slice(raw);
                } else {
                    self.redact(hit, out)?;
                }
                raw
            }
        };
        self.content
            .advance(raw)
            .map_err(|pattern| BodyError::Unspliceable { pattern, body: "binary" })
    }

    fn redact(&mut self, mut hit: Hit, out: &mut Vec<u8>) -> Result<(), BodyError> {
        let pattern = hit.pattern;
        if pattern.action == Action::Block {
            return Err(BodyError::Blocked(pattern));
        }
        if let Some(body) = self.sealed.or(self.content.is_binary().then_some("binary")) {
            return Err(BodyError::Unspliceable { pattern, body });
        }
        if self.form {
            hit.quoting = Quoting::Percent;
        }
        match self.length {
            Length::Free => out.extend_from_slice(hit.replacement()),
            Length::Fixed => out.extend(mask(&hit)),
        }
        self.content.note_redaction(pattern);
        self.report.add(pattern, Outcome::Redacted);
        Ok(())
    }
}

/// The placeholder if it fits, and stars up to the hit's length.
fn mask(hit: &Hit) -> Vec<u8> {
    let quote: &[u8] = if hit.quoting == Quoting::JsonString { b"\"" } else { b"" };
    let (placeholder, length) = (hit.replacement(), hit.range.len());
    let mut mask = if placeholder.len() <= length {
        &placeholder[..placeholder.len() - quote.len()]
    } else {
        quote
    }
    .to_vec();
    mask.resize(length - quote.len(), b'*');
    mask.extend_from_slice(quote);
    mask
}
