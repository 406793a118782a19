//! The names of a session's objects.
//!
//! They all lie directly in the store, and start with the session's id. So one listing gives them
//! in the order of time, and no user owns a subfolder that the others must write to.

use intutic_evidence::{ATTESTATION_FILE, LOG_FILE};

const VERSION: &str = ".v1.";

/// The parts are sent in this order, so an attestation's log is always there before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    Start,
    Log,
    Attestation,
}

impl Part {
    pub(crate) const ALL: [Self; 3] = [Self::Start, Self::Log, Self::Attestation];

    pub(crate) fn file(self) -> &'static str {
        match self {
            Self::Start => "start.json",
            Self::Log => LOG_FILE,
            Self::Attestation => ATTESTATION_FILE,
        }
    }

    pub(crate) fn name(self, session: &str) -> String {
        format!("{session}{VERSION}{}", self.file())
    }

    /// The session and the part that `name` stands for, if it is one of ours.
    pub(crate) fn of_name(name: &str) -> Option<(&str, Self)> {
        let (session, file) = name.split_once(VERSION)?;
        let is_plain = session.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let part = Self::ALL.into_iter().find(|part| part.file() == file)?;
        (is_plain && !session.is_empty()).then_some((session, part))
    }
}
