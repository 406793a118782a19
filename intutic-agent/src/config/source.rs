//! A policy or SOP file, read once so that what is attested is what was applied.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use intutic_evidence::event::{Input, InputKind};
use sha2::{Digest, Sha256};

use super::diagnostic::{Diagnostic, Place};

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    /// The file that `--policy` names.
    GivenPolicy,
    ProjectPolicy,
    Sop {
        title: String,
    },
}

#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub(super) kind: Kind,
    pub(super) path: PathBuf,
    /// Relative to the workspace, if it is in it.
    pub(super) name: String,
    pub(super) text: String,
    /// The sandbox has it read-only by every way that leads to it.
    pub(super) is_guarded: bool,
}

impl Source {
    pub(super) fn is_sop(&self) -> bool {
        matches!(self.kind, Kind::Sop { .. })
    }

    pub(super) fn input(&self) -> Input {
        let kind = if self.is_sop() { InputKind::Sop } else { InputKind::Policy };
        Input { kind, name: self.name.clone(), sha256: hex::encode(Sha256::digest(&self.text)) }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
    }
}

pub(super) fn read(name: &str, file: File, limit: usize) -> Result<String, Diagnostic> {
    let mut bytes = Vec::new();
    file.take(limit as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(name, &error))?;
    if bytes.len() > limit {
        return Err(too_long(name, limit));
    }
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = Some(valid.split(|byte| *byte == b'\n').count());
        Place { file: name.to_owned(), line }.error("this is not UTF-8; save the file as UTF-8")
    })
}

pub(super) fn unreadable(name: &str, error: &io::Error) -> Diagnostic {
    Place::whole(name).error(format!("cannot read {name}: {error}"))
}

pub(super) fn too_long(name: &str, limit: usize) -> Diagnostic {
    Place::whole(name).error(format!("{name} is over {limit} bytes (limits.policy_file_bytes)"))
}
