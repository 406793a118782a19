//! The command gate: which commands an agent may run, and which files it may write.

mod allowed;
mod canary;
mod clamp;
mod denied;
mod pattern;
mod protected;
mod settings;

use std::collections::HashSet;

pub use pattern::CommandPattern;
pub use protected::PathPattern;
pub use settings::{Autonomy, CommandGate, WriteCaps};

use crate::actions::{Change, Listing, Location, Reading};
use crate::session::Id;

/// What the gate makes of one call, whatever came before it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Screening {
    pub(crate) runs: bool,
    /// The rule and the reason.
    pub(crate) denied: Option<(String, String)>,
    pub(crate) canary: Vec<&'static str>,
    /// The first part that is not on the allow-list, as a noun phrase.
    pub(crate) unlisted: Option<String>,
    /// What it runs cannot be told from its text, so the deny-list says nothing of it.
    pub(crate) is_opaque: bool,
    pub(crate) writes: Vec<Write>,
    /// What its writes hold together, at the most.
    pub(crate) bytes: u64,
}

#[derive(Clone, Debug)]
pub(crate) struct Write {
    pub(crate) target: String,
    file: Id,
    /// Where the call does not show them, the length of its arguments.
    pub(crate) bytes: u64,
}

/// What a run's calls have written.
#[derive(Debug, Default)]
pub(crate) struct Written {
    files: HashSet<Id>,
    bytes: u64,
}

impl Written {
    pub(crate) fn add(&mut self, screening: &Screening) {
        self.files.extend(screening.writes.iter().map(|write| write.file));
        self.bytes += screening.bytes;
    }

    /// The files and the bytes, with those of `screening`.
    pub(crate) fn with(&self, screening: &Screening) -> (u64, u64) {
        let named = screening.writes.iter().map(|write| write.file);
        let new = HashSet::<_>::from_iter(named.filter(|file| !self.files.contains(file)));
        ((self.files.len() + new.len()) as u64, self.bytes + screening.bytes)
    }
}

impl CommandGate {
    /// `None` for a call that neither runs nor writes anything, and is not denied.
    pub(crate) fn screen(
        &self,
        reading: &Reading,
        listing: &Listing,
        arguments: &str,
    ) -> Option<Screening> {
        let changes = Vec::from_iter(reading.manifest.iter().filter(|change| is_write(change)));
        let writes = Vec::from_iter(changes.iter().map(|change| Write::of(change, arguments)));
        let runs = reading.runs() || listing.runs_code;
        let denied = denied::find(self, reading, listing)
            .or_else(|| protected::find(self, &changes, listing));
        if !runs && writes.is_empty() && denied.is_none() {
            return None;
        }
        let is_opaque =
            reading.unparsed.is_some() || listing.invocations.iter().any(denied::is_hidden);
        let bytes = writes.iter().map(|write| write.bytes).sum::<u64>();
        Some(Screening {
            canary: canary::phrasings(arguments),
            unlisted: allowed::first_unlisted(self, reading, listing),
            bytes: bytes.min(arguments.len() as u64),
            runs,
            denied,
            is_opaque,
            writes,
        })
    }

    /// For a push that a script makes, which only the proxy sees.
    pub(crate) fn screen_push(&self) -> Option<Screening> {
        let denied = self.autonomy().and(denied::of_push(self))?;
        Some(Screening { denied: Some(denied), ..Screening::default() })
    }
}

impl Write {
    fn of(change: &Change, arguments: &str) -> Self {
        let path = match &change.location {
            Location::Inside(path) => path,
            _ => &change.target,
        };
        let bytes = change.bytes.unwrap_or(arguments.len()) as u64;
        Self { target: change.target.clone(), file: Id::of(&[path.as_bytes()]), bytes }
    }
}

fn is_write(change: &Change) -> bool {
    let streams = ["/dev/null", "/dev/stdout", "/dev/stderr", "/dev/tty", "/dev/fd/1", "/dev/fd/2"];
    change.op.changes_files() && !streams.contains(&&*change.target)
}
