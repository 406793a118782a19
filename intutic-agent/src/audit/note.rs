//! Evidence as the text of a git note. Each session is one line, so that git can append and merge
//! notes: a tag with the format's version, then the attestation and the log, each gzipped and in
//! base64.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use intutic_evidence::{ATTESTATION_FILE, LOG_FILE};

pub(crate) const NOTES_REF: &str = "refs/notes/intutic";
const TAG: &str = "intutic-evidence-v1";
const TAG_OF_ANY_VERSION: &str = "intutic-evidence-v";
const FILES: [&str; 2] = [ATTESTATION_FILE, LOG_FILE];
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The line for the sealed session in `folder`.
pub(crate) fn pack(folder: &Path) -> Result<String> {
    let mut line = TAG.to_owned();
    for name in FILES {
        let mut packed = GzEncoder::new(Vec::new(), Compression::default());
        copy(File::open(folder.join(name))?, &mut packed).context(name)?;
        line.push(' ');
        STANDARD.encode_string(packed.finish()?, &mut line);
    }
    Ok(line + "\n")
}

/// The lines of a note that hold evidence. People may have added others.
pub(crate) fn lines(note: &str) -> impl Iterator<Item = &str> {
    note.lines().map(str::trim).filter(|line| line.starts_with(TAG_OF_ANY_VERSION))
}

/// Writes the two files of `line` to `folder`, without checking what they hold.
pub(crate) fn unpack(line: &str, folder: &Path) -> Result<()> {
    let parts = match Vec::from_iter(line.splitn(4, ' '))[..] {
        [TAG, attestation, log] => [attestation, log],
        [TAG, ..] => bail!("it does not hold two files"),
        _ => bail!("it was written by a later version of intutic"),
    };
    for (name, part) in FILES.into_iter().zip(parts) {
        let packed = STANDARD.decode(part).context(name)?;
        copy(GzDecoder::new(&packed[..]), &mut File::create(folder.join(name))?).context(name)?;
    }
    Ok(())
}

fn copy(from: impl Read, to: &mut impl io::Write) -> Result<()> {
    let length = io::copy(&mut from.take(MAX_FILE_BYTES + 1), to)?;
    ensure!(
        length <= MAX_FILE_BYTES,
        "it is over the {} MiB that a note may hold",
        MAX_FILE_BYTES >> 20
    );
    Ok(())
}
