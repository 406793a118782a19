//! `intutic sessions`.

use anyhow::Result;
use clap::Args;
use intutic_policy::budget::Usd;
use jiff::tz::TimeZone;

use crate::audit::brief::Brief;
use crate::audit::listing::{Listing, SessionFilter};
use crate::audit::source::{SessionSource, SourceArguments};
use crate::audit::title::title;
use crate::config::this_workspace;
use crate::evidence_store::Location;
use crate::home::State;
use crate::support::terminal::{self, counted};

/// The most characters of a task or a name, so that one odd session cannot widen every row.
const CELL_CHARS: usize = 60;
/// The most sessions that are named below the table as not searched.
const NAMED_UNSEARCHED: usize = 10;

/// A heading, whether the column is shown, and what it says of a session.
type Column<'a> = (&'a str, bool, &'a dyn Fn(&Brief) -> String);

#[derive(Args)]
pub(crate) struct SessionsArguments {
    /// List only this workspace's sessions
    #[arg(long)]
    pub(crate) here: bool,
    #[command(flatten)]
    pub(crate) filter: SessionFilter,
    #[command(flatten)]
    pub(crate) source: SourceArguments,
    /// Print them as a JSON object
    #[arg(long)]
    pub(crate) json: bool,
}

pub(crate) fn list(
    SessionsArguments { here, filter, source, json }: &SessionsArguments,
) -> Result<u8> {
    let workspace = here.then(this_workspace).transpose()?;
    let sessions = SessionSource::open(&State::of_a_person()?, source)?;
    let listing = sessions.list(workspace.as_deref(), filter)?;
    if *json {
        return terminal::print_json(&listing);
    }
    let is_stored = source.from.is_some();
    terminal::print_lines(&match listing.sessions.is_empty() {
        true => vec![why_empty(&listing, source.from.as_ref())],
        false => table(&listing.sessions, filter, is_stored),
    })?;
    terminal::print_lines(&remarks(&listing, filter))?;
    Ok(0)
}

/// A mistyped store must not pass for a clean result.
fn why_empty(Listing { total, known, .. }: &Listing, store: Option<&Location>) -> String {
    match (known, total, store) {
        (0, _, Some(store)) => format!("{store} holds no session at all; check the address"),
        (0, _, None) => "there is no session; `intutic run -- COMMAND` records one".to_owned(),
        (_, 0, _) => format!("no session matches, out of {known}"),
        _ => format!(
            "this page is empty, since the list has only {}",
            counted(*total as u64, "session")
        ),
    }
}

fn table(sessions: &[Brief], filter: &SessionFilter, is_stored: bool) -> Vec<String> {
    fn cell(value: Option<impl ToString>) -> String {
        value.map_or("-".to_owned(), |value| format!("{:.CELL_CHARS$}", value.to_string()))
    }
    let zone = TimeZone::system();
    let started = |own: &Brief| Some(zone.to_datetime(own.started?).strftime("%F %R").to_string());
    let has_signers = is_stored || sessions.iter().any(|own| own.signer.is_some());
    let columns: [Column; _] = [
        ("SESSION", true, &|own| own.id.clone()),
        ("STARTED", true, &|own| cell(started(own))),
        ("GRADE", true, &|own| own.grade.map_or(own.integrity.to_string(), |own| own.to_string())),
        ("USER", has_signers, &|own| cell(own.origin.user.as_ref())),
        ("SIGNER", has_signers, &|own| cell(own.signer.as_ref())),
        ("EXIT", true, &|own| cell(own.exit_status)),
        ("TURNS", true, &|own| cell(own.turns)),
        ("COST", true, &|own| cell(own.cost_usd.and_then(Usd::from_dollars))),
        ("PROBLEMS", true, &|own| cell(own.problems)),
        ("HOST", filter.host.is_some(), &|own| contact(own, filter).to_owned()),
        ("TASK", true, &|own| cell(Some(task(own)))),
        ("WORKSPACE", !is_stored, &|own| own.workspace.clone()),
        ("REPO", is_stored, &|own| cell(own.origin.git_remote.as_ref())),
    ];
    let columns = Vec::from_iter(columns.into_iter().filter(|(_, is_shown, _)| *is_shown));
    let head = Vec::from_iter(columns.iter().map(|(name, ..)| (*name).to_owned()));
    let rows = sessions.iter().map(|own| Vec::from_iter(columns.iter().map(|(.., of)| of(own))));
    terminal::columns(&Vec::from_iter([head].into_iter().chain(rows)))
}

/// The task, or else the command without its program's folder.
fn task(brief: &Brief) -> String {
    let program = brief.command.iter().take(1).filter_map(|path| path.rsplit('/').next());
    let words = program.map(str::to_owned).chain(brief.command.iter().skip(1).cloned());
    title(brief.task.as_deref(), &Vec::from_iter(words))
}

/// What came of the session's connections to the host that `--host` names.
fn contact(brief: &Brief, filter: &SessionFilter) -> &'static str {
    let was_reached = filter.contacts(brief).any(|to| to.reached > 0);
    match (was_reached, filter.contacts(brief).any(|to| to.refused > 0)) {
        (true, true) => "reached, refused",
        (true, false) => "reached",
        (false, true) => "refused",
        (false, false) => "no request",
    }
}

fn remarks(listing: &Listing, filter: &SessionFilter) -> Vec<String> {
    let Listing { total, sessions, unsearched, notes, .. } = listing;
    let faulty = sessions.iter().filter(|own| !own.integrity.is_reliable());
    let causes = faulty.filter_map(|own| Some(format!("{}: {}", own.id, own.error.as_ref()?)));
    let kept = |own: &Brief| Some(format!("the copy of {} is in {}", own.id, own.copy.as_ref()?));
    let next = filter.offset.saturating_add(sessions.len());
    let more =
        (next < *total).then(|| format!("{} more; go on with --offset {next}", total - next));
    let named = unsearched.iter().take(NAMED_UNSEARCHED);
    causes
        .chain(sessions.iter().filter_map(kept))
        .chain(more)
        .chain(notes.iter().cloned())
        .chain(named.map(|own| format!("  {}  {}", own.id, own.integrity)))
        .collect()
}
