//! The methods and the path to which a rule is limited.

use intutic_wire::words::fits;
use percent_encoding::percent_decode_str;

use super::RuleError;

const METHODS: [&str; 17] = [
    "GET",
    "HEAD",
    "POST",
    "PUT",
    "PATCH",
    "DELETE",
    "OPTIONS",
    "TRACE",
    "QUERY",
    "PROPFIND",
    "PROPPATCH",
    "MKCOL",
    "COPY",
    "MOVE",
    "LOCK",
    "UNLOCK",
    "REPORT",
];

/// The methods that change nothing at a server.
const READING_METHODS: [&str; 3] = ["GET", "HEAD", "OPTIONS"];

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Scope {
    /// The allowed methods. An empty list allows any.
    methods: Vec<&'static str>,
    /// A path matches if it begins with these segments. A `*` matches any part of one segment.
    segments: Vec<String>,
}

impl Scope {
    pub(crate) fn parse<'a>(
        methods: impl Iterator<Item = &'a str>,
        path: &str,
    ) -> Result<Self, RuleError> {
        let methods = methods.map(known_method).collect::<Option<_>>().ok_or(RuleError::Method)?;
        let mut segments =
            segments(path).filter(|_| !path.contains(['?', '#'])).ok_or(RuleError::Path)?;
        // A trailing `*` is redundant, since a path covers everything below it.
        while segments.last().is_some_and(|last| last.bytes().all(|byte| byte == b'*')) {
            segments.pop();
        }
        Ok(Self { methods, segments })
    }

    pub(crate) fn is_whole(&self) -> bool {
        *self == Self::default()
    }

    pub(crate) fn only_reads(&self) -> bool {
        !self.methods.is_empty() && self.methods.iter().all(|own| READING_METHODS.contains(own))
    }

    /// Adds HEAD to GET, of which it is a part.
    pub(super) fn with_head(mut self) -> Self {
        if self.methods.contains(&"GET") && !self.methods.contains(&"HEAD") {
            self.methods.push("HEAD");
        }
        self
    }

    /// The strict match, for allowing: whether the request is within the scope for every one of
    /// `methods` that a server might take it for.
    pub(crate) fn admits(&self, methods: &[&str], path: &str) -> bool {
        let is_within = |given: Vec<String>| {
            given.len() >= self.segments.len()
                && self.segments.iter().zip(&given).all(|(own, given)| fits(own, given))
        };
        (self.methods.is_empty() || methods.iter().all(|method| self.methods.contains(method)))
            && (self.segments.is_empty() || segments(path).is_some_and(is_within))
    }

    /// The loose match, for asking: whether any server could take the request for one within the
    /// scope.
    pub(crate) fn may_cover(&self, methods: &[&str], path: &str) -> bool {
        let is_own =
            |method: &&str| self.methods.iter().any(|own| own.eq_ignore_ascii_case(method));
        let is_within = |given: Vec<String>| {
            let mut given = given.iter().map(|step| step.split(';').next().unwrap_or(step));
            let mut own = self.segments.iter().map(|step| step.to_lowercase());
            own.all(|own| given.next().is_some_and(|step| fits(&own, &step.to_lowercase())))
        };
        (self.methods.is_empty() || methods.iter().any(is_own))
            && segments(path).is_none_or(is_within)
    }
}

/// The method that `word` names in any letter case, if a rule can have it.
pub fn known_method(word: &str) -> Option<&'static str> {
    METHODS.into_iter().find(|own| own.eq_ignore_ascii_case(word))
}

/// Decodes `path` and splits it into segments. Returns `None` if any server could read a `..` in
/// it.
fn segments(path: &str) -> Option<Vec<String>> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let once = decode(path);
    let steps_up =
        |part: &str| part.trim().starts_with("..") && part.trim().bytes().all(|b| b == b'.');
    let is_plain = !decode(&once).split(['/', '\\', ';', '\0']).any(steps_up);
    let parts = once.split('/').filter(|part| !matches!(*part, "" | "."));
    is_plain.then(|| parts.map(str::to_owned).collect())
}
