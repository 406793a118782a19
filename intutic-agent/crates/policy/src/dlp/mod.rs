//! Finds secrets and personal data in requests. The scanner is not written yet: this is its API.
#![expect(missing_docs, unused, clippy::todo, reason = "the API precedes its implementation")]

mod report;
pub use report::{Finding, Outcome, Report};
use std::{borrow::Cow, ops::Range, sync::Arc};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Block,
    Redact,
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Category {
    Secret,
    Credential,
    Pii,
}
impl Category {
    pub fn as_str(self) -> &'static str {
        todo!()
    }
}
#[derive(Debug, PartialEq, Eq)]
pub struct Pattern {
    pub name: &'static str,
    pub category: Category,
    pub action: Action,
}
/// `Json` takes a whole document, or one value with its quotes.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escaping {
    None,
    Json,
    Url,
    Form,
}
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Hit {
    pub pattern: &'static Pattern,
    pub range: Range<usize>,
}
impl Hit {
    pub fn replacement(&self) -> &'static [u8] {
        todo!()
    }
}
#[derive(Default)]
pub struct Scanner(());
impl Scanner {
    pub fn new() -> Self {
        Self(())
    }
    pub fn scan(&self, raw: &[u8], escaping: Escaping) -> Vec<Hit> {
        todo!()
    }
    pub fn scrub<'a>(&self, text: &'a str) -> Cow<'a, str> {
        todo!()
    }
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Provider {
    Anthropic,
    OpenAi,
    Google,
}
pub struct Credentials(());
impl Credentials {
    pub fn new(extra_issuers: impl IntoIterator<Item = (Provider, String)>) -> Self {
        Self(())
    }
    pub fn note_response(&self, host: &str, headers: &http::HeaderMap) {
        todo!()
    }
}
pub fn scan_head(
    scanner: &Scanner,
    credentials: &Credentials,
    host: &str,
    head: &mut http::request::Parts,
) -> Report {
    todo!()
}
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Length {
    Free,
    Fixed,
}
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum BodyError {
    #[error("the body holds a match of {}, which is never sent", .0.name)]
    Blocked(&'static Pattern),
    #[error("the body holds a match of {}, and is {body}, so it cannot be redacted", pattern.name)]
    Unspliceable { pattern: &'static Pattern, body: &'static str },
    #[error("too long")]
    CandidateTooLong,
    #[error("ratio")]
    Ratio,
    #[error("the body is declared as gRPC but is not framed as gRPC")]
    Framing,
    #[error(transparent)]
    Coding(#[from] intutic_wire::coding::CodingError),
}
pub struct BodyScan(Report);
impl BodyScan {
    pub fn new(
        scanner: Arc<Scanner>,
        credentials: Arc<Credentials>,
        host: &str,
        head: &http::request::Parts,
        length: Length,
    ) -> Result<Self, BodyError> {
        todo!()
    }
    pub fn push(&mut self, chunk: &[u8], out: &mut Vec<u8>) -> Result<(), BodyError> {
        todo!()
    }
    pub fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), BodyError> {
        todo!()
    }
    pub fn report(&self) -> Report {
        todo!()
    }
}
