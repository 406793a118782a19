//! Searches the SOPs, the tracked files and the session logs, for `intutic search` and the console.
//! Each result is a quoted passage with its file and lines.

mod files;
mod logs;
mod query;

use std::path::Path;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use intutic_dlp::Scanner;
use intutic_store::TextIndex;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub(crate) use self::files::excerpt;
pub(crate) use self::query::Query;
use self::query::indexed;
use crate::audit::REPORT_VERSION;
use crate::audit::source::SessionSource;
use crate::config::{Config, quotable};

pub(crate) const DEFAULT_LIMIT: usize = 8;
const MOST_PASSAGES: usize = 100;
/// A passage ends at the first empty line after `FEWEST_LINES`, and never has more than
/// `MOST_LINES`.
const FEWEST_LINES: usize = 4;
const MOST_LINES: usize = 16;
const SHOWN_LINE_BYTES: usize = 400;
/// The most bytes of each source that one search indexes.
const INDEXED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize, ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Source {
    Sops,
    Files,
    Logs,
}

pub(crate) struct Search<'a> {
    pub(crate) query: Query,
    /// Empty for all.
    pub(crate) sources: &'a [Source],
    /// Only the sessions that started before this are searched.
    pub(crate) until: Option<Timestamp>,
    pub(crate) limit: usize,
}

#[derive(Serialize)]
pub(crate) struct Results {
    version: u32,
    pub(crate) grounded: bool,
    pub(crate) passages: Vec<Passage>,
    /// Passages from logs that nobody has signed yet. Anybody could have written them, so they
    /// ground nothing.
    pub(crate) unverified: Vec<Passage>,
    /// The part of each term that all of its forms have, for highlighting.
    stems: Vec<String>,
    /// Notes on what was not searched.
    pub(crate) notes: Vec<String>,
}

#[derive(Clone, Serialize)]
pub(crate) struct Passage {
    pub(crate) citation: String,
    source: Source,
    path: String,
    pub(crate) start: usize,
    end: usize,
    pub(crate) text: String,
    session: Option<String>,
}

/// Where a passage is from.
struct Cited<'a> {
    source: Source,
    path: &'a str,
    /// The number of its first line.
    start: usize,
    session: Option<&'a str>,
    is_verified: bool,
}

/// The passages that may match the query. Secrets are removed before indexing, so that nobody can
/// use a query to test a guess at one.
struct Candidates<'a> {
    query: &'a Query,
    scanner: Scanner,
    index: TextIndex,
    /// Each with whether it is verified.
    passages: Vec<(Passage, bool)>,
    bytes_left: usize,
    notes: Vec<String>,
}

impl Search<'_> {
    /// Searches `sessions`, and unless those are in an evidence store, the workspace of `folder`.
    pub(crate) fn run(&self, sessions: &SessionSource, folder: &Path) -> Result<Results> {
        let Self { query, sources, until, limit } = self;
        let mut wanted = Source::value_variants().to_vec();
        wanted.retain(|own| sources.is_empty() || sources.contains(own));
        let config = Config::read_in(folder, None, None, None);
        let mut notes = Vec::new();
        if sessions.store().is_some() {
            ensure!(wanted.contains(&Source::Logs), "an evidence store has only logs to search");
            wanted = vec![Source::Logs];
        } else if let Some(cause) = files::obstacle(&config) {
            // A log was scrubbed when it was written, under a policy that could be read.
            ensure!(wanted.contains(&Source::Logs), cause);
            wanted = vec![Source::Logs];
            notes.push(format!("only the logs were searched, since {cause}"));
        } else if let Some(error) = config.errors().next() {
            notes.push(format!("no run will start here: {}", quotable(&error.to_string())));
        }
        let (scanner, index) = (config.scanner_for_reading()?, TextIndex::new()?);
        let mut candidates =
            Candidates { query, scanner, index, passages: Vec::new(), bytes_left: 0, notes };
        for source in wanted {
            candidates.bytes_left = INDEXED_BYTES;
            match source {
                Source::Sops => config
                    .sop_texts()
                    .try_for_each(|(name, text)| candidates.add_file(source, name, text))?,
                Source::Files => files::add_tracked(&mut candidates, &config)?,
                Source::Logs => logs::add(&mut candidates, sessions, &config.workspace, *until)?,
            }
            if candidates.bytes_left == 0 {
                let note = "so much may match that not all was searched; add a word";
                candidates.notes.push(note.to_owned());
            }
        }
        candidates.best((*limit).clamp(1, MOST_PASSAGES))
    }
}

impl Candidates<'_> {
    fn best(self, limit: usize) -> Result<Results> {
        let terms = Vec::from_iter(self.query.terms.iter().map(|term| indexed(term).into_owned()));
        let found = self.index.find(&terms, self.query.needed())?;
        let [passages, unverified] = [true, false].map(|wanted| {
            let all = found.iter().map(|id| &self.passages[*id as usize]);
            let own = all.filter(|(_, is_verified)| *is_verified == wanted);
            Vec::from_iter(own.take(limit).map(|(passage, _)| passage.clone()))
        });
        let (grounded, stems, mut notes) = (!passages.is_empty(), self.query.stems(), self.notes);
        let (shown, all) = (passages.len() + unverified.len(), found.len());
        notes
            .extend((shown < all).then(|| format!("these are the best {shown} of {all} passages")));
        Ok(Results { version: REPORT_VERSION, grounded, passages, unverified, stems, notes })
    }

    fn add_file(&mut self, source: Source, path: &str, text: &str) -> Result<()> {
        if !self.query.may_match(text) {
            return Ok(());
        }
        let (path, text) = (self.scrub(path), self.scrub(text.trim_start_matches('\u{feff}')));
        let (lines, mut start) = (Vec::from_iter(text.lines()), 0);
        let is_empty = |at: &usize| lines[*at].trim().is_empty();
        while let Some(first) = (start..lines.len()).find(|at| !is_empty(at)) {
            let most = lines.len().min(first + MOST_LINES);
            start = (first + FEWEST_LINES..most).find(is_empty).unwrap_or(most);
            let last = (first..start).rfind(|at| !is_empty(at)).unwrap_or(first);
            let cited =
                Cited { source, path: &path, start: first + 1, session: None, is_verified: true };
            self.add(&cited, &lines[first..=last])?;
        }
        Ok(())
    }

    /// Indexes one passage. `lines` must be free of secrets.
    fn add(&mut self, cited: &Cited<'_>, lines: &[&str]) -> Result<()> {
        let (&Cited { source, path, start, session, is_verified }, whole) =
            (cited, lines.join("\n"));
        if self.bytes_left == 0 || !self.query.may_match(&whole) {
            return Ok(());
        }
        self.bytes_left = self.bytes_left.saturating_sub(whole.len() + path.len());
        self.index.add(self.passages.len() as u32, &indexed(&whole))?;
        let text = Vec::from_iter(lines.iter().map(|line| self.shortened(line))).join("\n");
        let (end, session) = (start + lines.len() - 1, session.map(str::to_owned));
        let (citation, path) = (format!("{path}:{start}-{end}"), path.to_owned());
        let passage = Passage { citation, source, path, start, end, text, session };
        self.passages.push((passage, is_verified));
        Ok(())
    }

    /// Cuts a long line down to the part around its first match.
    fn shortened(&self, line: &str) -> String {
        let found = self.query.first_match(line).unwrap_or_default();
        let latest = line.len().saturating_sub(SHOWN_LINE_BYTES);
        let from = line.ceil_char_boundary(found.saturating_sub(SHOWN_LINE_BYTES / 2).min(latest));
        let to = line.floor_char_boundary(from + SHOWN_LINE_BYTES);
        let [before, after] =
            [from > 0, to < line.len()].map(|is_cut| if is_cut { "…" } else { "" });
        format!("{before}{}{after}", &line[from..to])
    }

    fn scrub(&self, text: &str) -> String {
        self.scanner.scrub_keeping_lines(text)
    }
}
