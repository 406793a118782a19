//! Which of a workspace's files a search may read, and an excerpt of one.

use std::path::{Path, PathBuf};

use anyhow::Result;
use intutic_actions::is_secret_path;
use serde::Serialize;

use super::{Candidates, Source};
use crate::audit::REPORT_VERSION;
use crate::config::{Config, Diagnostic, quotable};
use crate::git::Repository;
use crate::home::State;
use crate::support::terminal::counted;
use crate::support::{files, wildcard};

const MAX_FILE_BYTES: u64 = 2 << 20;
/// An excerpt has this many lines on each side of the one that was asked for.
const EXCERPT_LINES: usize = 200;

#[derive(Serialize)]
pub(crate) struct Excerpt {
    version: u32,
    /// The number of the first of `lines`.
    start: usize,
    lines: Vec<String>,
    /// How many lines the whole file has.
    total: usize,
}

/// Why no file may be shown, if that is so. A policy that cannot be read may be the one that hides
/// a path or describes a secret. An SOP or a WASM rule can do neither.
pub(super) fn obstacle(config: &Config) -> Option<String> {
    let is_of_a_rule = |error: &&Diagnostic| {
        let extension = Path::new(&error.place.file).extension().unwrap_or_default();
        ["md", "wasm"].iter().any(|own| extension.eq_ignore_ascii_case(own))
    };
    config.errors().find(|error| !is_of_a_rule(error)).map(|error| quotable(&error.to_string()))
}

pub(super) fn add_tracked(candidates: &mut Candidates<'_>, config: &Config) -> Result<()> {
    let tracked = tracked(config).unwrap_or_else(|cause| {
        candidates.notes.push(format!("no files were searched, since {cause}"));
        Vec::new()
    });
    let mut large = 0;
    for (name, path) in tracked {
        match read(&path) {
            Ok(Some(text)) => candidates.add_file(Source::Files, &name, &text)?,
            Ok(None) => {}
            Err(_) => large += 1,
        }
    }
    candidates.notes.extend(
        (large > 0)
            .then(|| format!("left out {} over 2 MiB or unreadable", counted(large, "file"))),
    );
    Ok(())
}

/// The lines around `line` of the SOP or tracked file that a passage cites as `name`, with secrets
/// removed. Gives `None` for any file that a search would not read.
pub(crate) fn excerpt(folder: &Path, name: &str, line: usize) -> Result<Option<Excerpt>> {
    let config = Config::read_in(folder, None, None, None);
    obstacle(&config).map_or(Ok(()), |cause| Err(anyhow::Error::msg(cause)))?;
    let sop = config.sop_texts().find(|(own, _)| *own == name).map(|(_, text)| text.to_owned());
    let file = || {
        let (_, path) = tracked(&config).ok()?.into_iter().find(|(own, _)| own == name)?;
        read(&path).ok()?
    };
    let Some(text) = sop.or_else(file) else { return Ok(None) };
    let scanner = config.scanner_for_reading()?;
    let text = scanner.scrub_keeping_lines(text.trim_start_matches('\u{feff}'));
    let total = text.lines().count();
    let start = line.min(total).saturating_sub(EXCERPT_LINES).max(1);
    let lines = text.lines().skip(start - 1).take(2 * EXCERPT_LINES + 1).map(str::to_owned);
    Ok(Some(Excerpt { version: REPORT_VERSION, start, lines: lines.collect(), total }))
}

/// The name and path of each file that git tracks, less the SOPs and what is secret or hidden.
fn tracked(config: &Config) -> Result<Vec<(String, PathBuf)>, String> {
    let root = &config.workspace;
    let names = Repository::at(root).ok_or("this is no git repository")?.tracked_files();
    let names = names.map_err(|error| format!("git's index cannot be read: {error}"))?;
    let hidden =
        config.access.hide.iter().map(|path| root.join(path)).filter(|own| !root.starts_with(own));
    let hidden = Vec::from_iter(hidden.chain(State::private_folders()));
    let sops = Vec::from_iter(config.sop_texts().map(|(name, _)| name));
    let all = names.iter().map(|name| (name.to_string_lossy().into_owned(), root.join(name)));
    let readable = all.filter(|(name, path)| {
        // A link or a `..` could lead to any file of the user's.
        path.starts_with(root)
            && path.canonicalize().is_ok_and(|real| real == *path)
            && !is_secret_path(name)
            && !sops.contains(&name.as_str())
            && !hidden.iter().any(|own| wildcard::covers(own, path))
    });
    Ok(readable.collect())
}

/// Gives `None` for a binary file.
fn read(path: &Path) -> Result<Option<String>> {
    let bytes = files::read(path, MAX_FILE_BYTES)?;
    Ok((!bytes.contains(&0)).then(|| String::from_utf8_lossy(&bytes).into_owned()))
}
