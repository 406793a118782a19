//! The contents of a policy, SOP or rule file. A file is read only once, so that the digest in the
//! evidence is of the very bytes that were applied.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;

use intutic_evidence::event::{Input, InputKind};

use super::diagnostic::{Diagnostic, Place};
use crate::support::digest;

const RULE_BYTES: usize = 10 << 20;

#[derive(Clone, PartialEq)]
pub(super) enum Kind {
    /// The file that `--policy` names.
    GivenPolicy,
    ProjectPolicy,
    /// The user's own policy, for all projects.
    UserPolicy,
    /// The administrator's policy for the whole machine.
    ManagedPolicy,
    Sop {
        title: String,
        is_managed: bool,
    },
    /// A WASM rule. Its bytes are in `module`, and the source's `text` is empty.
    Rule {
        file: String,
        module: Vec<u8>,
        is_managed: bool,
    },
}

#[derive(Clone, PartialEq)]
pub(super) struct Source {
    pub(super) kind: Kind,
    pub(super) path: PathBuf,
    /// The path for messages, which is relative if the file is in the workspace.
    pub(super) name: String,
    pub(super) text: String,
    /// Every path to the file is read-only in the sandbox, so the agent cannot have written it.
    pub(super) is_read_only: bool,
}

impl Kind {
    pub(super) fn is_managed(&self) -> bool {
        match self {
            Self::GivenPolicy | Self::ProjectPolicy | Self::UserPolicy => false,
            Self::ManagedPolicy => true,
            Self::Sop { is_managed, .. } | Self::Rule { is_managed, .. } => *is_managed,
        }
    }

    /// The greatest size of such a file. `text_limit` is the limit for a policy or an SOP.
    pub(super) fn limit(&self, text_limit: usize) -> usize {
        if matches!(self, Self::Rule { .. }) { RULE_BYTES } else { text_limit }
    }
}

impl Source {
    pub(super) fn is_policy(&self) -> bool {
        matches!(self.kind, Kind::GivenPolicy | Kind::ProjectPolicy | Kind::UserPolicy)
    }

    pub(super) fn content(&self) -> &[u8] {
        if let Kind::Rule { module, .. } = &self.kind { module } else { self.text.as_bytes() }
    }

    pub(super) fn input(&self) -> Input {
        let kind = match self.kind {
            Kind::GivenPolicy | Kind::ProjectPolicy | Kind::UserPolicy => InputKind::Policy,
            Kind::ManagedPolicy => InputKind::Managed,
            Kind::Sop { is_managed: true, .. } => InputKind::ManagedSop,
            Kind::Rule { is_managed: true, .. } => InputKind::ManagedWasm,
            Kind::Sop { .. } => InputKind::Sop,
            Kind::Rule { .. } => InputKind::Wasm,
        };
        Input { kind, name: self.name.clone(), sha256: digest::of(self.content()) }
    }

    pub(super) fn lines(&self) -> impl Iterator<Item = &str> {
        self.text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'))
    }
}

/// Returns the file's text. For a WASM rule, it puts the bytes in `kind` and returns no text.
pub(super) fn read(
    name: &str,
    kind: &mut Kind,
    file: File,
    limit: usize,
) -> Result<String, Diagnostic> {
    let mut bytes = Vec::new();
    file.take(kind.limit(limit) as u64 + 1)
        .read_to_end(&mut bytes)
        .map_err(|error| unreadable(name, &error))?;
    if let Kind::Rule { module, .. } = kind {
        if bytes.len() > RULE_BYTES {
            return Err(Place::whole_file(name)
                .error(format!("{name} is over 10 MiB; build it with --optimize")));
        }
        *module = bytes;
        return Ok(String::new());
    }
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
    Place::whole_file(name).error(format!("cannot read {name}: {error}"))
}

pub(super) fn too_long(name: &str, limit: usize) -> Diagnostic {
    Place::whole_file(name)
        .error(format!("{name} is over {limit} bytes (limits.policy_file_bytes)"))
}
