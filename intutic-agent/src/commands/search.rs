//! `intutic search`.

use anyhow::Result;
use clap::Args;
use jiff::Timestamp;

use crate::audit::listing::moment;
use crate::audit::search::{Passage, Query, Search, Source};
use crate::audit::source::{SessionSource, SourceArguments};
use crate::home::State;
use crate::support::terminal;

#[derive(Args)]
pub(crate) struct SearchArguments {
    #[arg(required = true, value_name = "WORD")]
    pub(crate) words: Vec<String>,
    /// Search only these sources
    #[arg(long = "in", value_enum, value_delimiter = ',', value_name = "SOURCE")]
    pub(crate) sources: Vec<Source>,
    #[command(flatten)]
    pub(crate) sessions: SourceArguments,
    /// Search the logs of sessions that started longer ago than this time, or before this date
    #[arg(long, value_name = "TIME", value_parser = moment)]
    pub(crate) until: Option<Timestamp>,
    /// Give at most this many passages
    #[arg(long, value_name = "N", default_value_t = crate::audit::search::DEFAULT_LIMIT)]
    pub(crate) limit: usize,
    /// Print the result as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

/// Exits 1 if nothing matches, as grep does.
pub(crate) fn search(
    SearchArguments { words, sources, sessions, until, limit, json }: &SearchArguments,
) -> Result<u8> {
    let query = Query::parse(&words.join(" "))?;
    let sessions = SessionSource::open(&State::of_a_person()?, sessions)?.and_own_key();
    let search = Search { query, sources, until: *until, limit: *limit };
    let results = search.run(&sessions, &std::env::current_dir()?)?;
    if *json {
        terminal::print_json(&results)?;
    } else {
        let verified = results.passages.iter().flat_map(|own| shown(own, ""));
        let caveat = " (NOT verified: its session is not sealed)";
        let unverified = results.unverified.iter().flat_map(|own| shown(own, caveat));
        terminal::print_lines(&Vec::from_iter(verified.chain(unverified)))?;
        results.notes.iter().for_each(terminal::say);
        if !results.grounded {
            let what = if results.unverified.is_empty() { "nothing" } else { "nothing verified" };
            terminal::say(format_args!("{what} matches (grounded: false)"));
        }
    }
    Ok((!results.grounded).into())
}

fn shown(Passage { citation, start, text, .. }: &Passage, caveat: &str) -> Vec<String> {
    let lines = text.split('\n').zip(*start..);
    let lines = lines.map(|(line, n)| format!("{n:>6} | {}", line.replace('\t', "    ")));
    [format!("{citation}{caveat}")].into_iter().chain(lines).chain([String::new()]).collect()
}
