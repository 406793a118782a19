//! Something wrong with a policy or SOP file, and where.

use std::fmt;

use intutic_policy::SopError;
use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Diagnostic {
    pub(crate) severity: Severity,
    #[serde(flatten)]
    pub(crate) place: Place,
    /// The problem, and after a `;` its mend.
    pub(crate) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Severity {
    /// The file cannot be used.
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(crate) struct Place {
    pub(crate) file: String,
    /// Counted from 1. A fault of the whole file has none, and its message names the file.
    pub(crate) line: Option<usize>,
}

impl Place {
    pub(super) fn whole(file: &str) -> Self {
        Self { file: file.to_owned(), line: None }
    }

    pub(super) fn error(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Error, place: self, message: message.into() }
    }

    pub(super) fn warning(self, message: impl Into<String>) -> Diagnostic {
        Diagnostic { severity: Severity::Warning, ..self.error(message) }
    }

    /// `file:line: `, to go before a message.
    pub(crate) fn prefix(&self) -> String {
        self.line.map_or_else(String::new, |line| format!("{}:{line}: ", self.file))
    }
}

impl Diagnostic {
    pub(super) fn of_sop(severity: Severity, fault: SopError) -> Self {
        let SopError { file, line, problem, mend } = fault;
        let place = Place { file, line: Some(line) };
        Self { severity, place, message: format!("{problem}; {mend}") }
    }

    pub(super) fn of_state(error: &anyhow::Error) -> Self {
        Place::whole("").error(format!("{error:#}"))
    }

    pub(crate) fn is_error(&self) -> bool {
        self.severity == Severity::Error
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = if self.is_error() { "" } else { "warning: " };
        write!(f, "{}{label}{}", self.place.prefix(), self.message)
    }
}
