//! What the checks report: findings for the log, and refusals for the client.

use crate::dlp::{self, Pattern};

/// An answer that the client gets in place of the provider's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub status: u16,
    pub code: &'static str,
    pub rule: String,
    /// Names the rule and the way out.
    pub message: String,
}

/// Something that a check saw. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub detector_id: &'static str,
    /// The anomaly category, such as `LOOP_DETECTED`.
    pub kind: &'static str,
    pub disposition: Disposition,
    pub reason: String,
    /// The DLP pattern that matched.
    pub pattern: Option<&'static str>,
    /// What became of the match.
    pub handling: Option<Handling>,
    /// False if the session has already reported this secret or this call.
    pub new: bool,
}

impl Finding {
    pub(crate) fn secret(pattern: &'static Pattern, handling: Handling, new: bool) -> Self {
        let (disposition, fate) = match handling {
            Handling::Redacted => (Disposition::Steer, "was redacted"),
            Handling::Blocked => (Disposition::Kill, "was in a request that was refused"),
            Handling::Reported => (Disposition::Steer, "is in a field that must not be changed"),
        };
        Self {
            detector_id: "dlp",
            kind: "DATA_EXFILTRATION",
            disposition,
            reason: format!("a match of {} {fate}", pattern.name),
            pattern: Some(pattern.name),
            handling: Some(handling),
            new,
        }
    }
}

impl From<&dlp::Finding> for Finding {
    fn from(found: &dlp::Finding) -> Self {
        let handling = match found.outcome {
            dlp::Outcome::Redacted => Handling::Redacted,
            dlp::Outcome::Blocked => Handling::Blocked,
        };
        Self::secret(found.pattern, handling, true)
    }
}

/// What a finding asks for, mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Disposition {
    Steer,
    Reask,
    Kill,
}

impl Disposition {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Steer => "steer",
            Self::Reask => "reask",
            Self::Kill => "kill",
        }
    }
}

/// What became of a secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Handling {
    /// A placeholder was sent in its place.
    Redacted,
    /// The request was refused.
    Blocked,
    /// It passed as it was: in a signed or opaque field, or in a call that the model just wrote.
    Reported,
}
