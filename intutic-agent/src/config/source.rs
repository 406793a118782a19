//! A policy or SOP file, read once so that what is attested is what was applied.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use intutic_evidence::event::{Input, InputKind};
use sha2::{Digest, Sha256};

pub(super) struct Source {
    pub(super) path: PathBuf,
    /// Relative to the workspace, if it is in it.
    pub(super) name: String,
    pub(super) text: String,
}

impl Source {
    pub(super) fn read(path: &Path, workspace: &Path, limit: usize) -> Result<Self> {
        let name = path.strip_prefix(workspace).unwrap_or(path).display().to_string();
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(limit as u64 + 1).read_to_end(&mut bytes))
            .with_context(|| format!("cannot read {name}"))?;
        ensure!(bytes.len() <= limit, "{name} is over {limit} bytes (limits.policy_file_bytes)");
        let text = String::from_utf8(bytes).map_err(|error| {
            let line = line_at(error.as_bytes(), error.utf8_error().valid_up_to());
            anyhow!("{name}:{line}: this is not UTF-8; save the file as UTF-8")
        })?;
        Ok(Self { path: path.to_owned(), name, text })
    }

    pub(super) fn input(&self, kind: InputKind) -> Input {
        Input { kind, name: self.name.clone(), sha256: hex::encode(Sha256::digest(&self.text)) }
    }

    /// `file:line` of a byte of the text.
    pub(super) fn locate(&self, offset: usize) -> String {
        format!("{}:{}", self.name, line_at(self.text.as_bytes(), offset))
    }
}

fn line_at(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|byte| **byte == b'\n').count()
}
