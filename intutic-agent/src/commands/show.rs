//! `intutic show`.

use std::io::IsTerminal;

use anyhow::Result;
use clap::Args;
use intutic_evidence::event::Start;
use intutic_policy::budget::Usd;
use jiff::tz::TimeZone;

use crate::audit::changed_files;
use crate::audit::filter::RowFilter;
use crate::audit::integrity::Integrity;
use crate::audit::session::{Named, ProcessCounts, Session, Verification};
use crate::audit::source::SessionSource;
use crate::audit::timeline::{Row, Tone};
use crate::audit::title::origin_lines;
use crate::home::State;
use crate::support::terminal::{self, counted, plain, plain_lines};

#[derive(Args)]
pub(crate) struct ShowArguments {
    #[command(flatten)]
    pub(crate) timeline: TimelineArguments,
    /// Also print the diff of each file that the run changed
    #[arg(long)]
    pub(crate) diff: bool,
}

#[derive(Args)]
pub(crate) struct TimelineArguments {
    #[command(flatten)]
    pub(crate) named: Named,
    #[command(flatten)]
    pub(crate) filter: RowFilter,
    /// Print JSON: one object for `show`, and one a line for `tail`
    #[arg(long)]
    pub(crate) json: bool,
}

pub(super) struct Printer {
    zone: TimeZone,
    has_colour: bool,
}

pub(crate) fn show(ShowArguments { timeline, diff }: &ShowArguments) -> Result<u8> {
    let TimelineArguments { named, filter, json } = timeline;
    let source = SessionSource::open(&State::of_a_person()?, &named.source)?;
    let mut session = source.find(named.session.as_deref())?;
    filter.apply(&mut session.timeline);
    if *json {
        return terminal::print_json(&session);
    }
    let printer = Printer::new();
    let rows = session.timeline.iter().map(|row| printer.line(row) + "\n");
    terminal::print(&(plain_lines(&opening(&session, &printer.zone)) + &String::from_iter(rows)))?;
    if let Some(changes) = session.changes.as_ref().filter(|_| *diff || filter.is_empty()) {
        terminal::print(&changed_files::text(changes, *diff))?;
    }
    Ok(0)
}

fn opening(session: &Session, zone: &TimeZone) -> Vec<String> {
    let Session { id, run, started, usage, records, finding_count, .. } = session;
    let mut lines = vec![format!("session {id}")];
    lines.extend(session.task.iter().map(|task| format!("  task      {task}")));
    if let Some((run, started)) = run.as_ref().zip(*started) {
        let started = zone.to_datetime(started);
        lines.push(format!(
            "  started   {} in {}",
            started.strftime("%Y-%m-%d %H:%M:%S"),
            run.workspace
        ));
        lines.extend(origin_lines(&run.origin).map(|(label, line)| format!("  {label:<9} {line}")));
        lines.extend(run.prompts_off.then(|| "  prompts   not recorded, by policy".to_owned()));
        lines.extend(run.autonomy.iter().map(|mode| format!("  autonomy  {mode}")));
    }
    let totals = [
        counted(usage.turns, "turn"),
        format!("{} ({} withheld)", counted(usage.calls, "call"), usage.withheld),
        counted(*finding_count as u64, "finding"),
        Usd::from_dollars(usage.cost_usd).unwrap_or(Usd::ZERO).to_string(),
        counted(*records, "record"),
    ];
    lines.push(format!("  totals    {}", totals.join(", ")));
    if let Some(run) = run {
        lines.push(format!("  processes {}", processes(&session.processes, run)));
    }
    let Verification { valid, signer, .. } = &session.verification;
    lines.extend(signer.iter().filter(|_| !valid).map(|name| format!("  signer    {name}")));
    lines.push(format!("  evidence  {}", evidence_status(session)));
    lines.extend(session.verification.reasons.iter().map(|reason| format!("            {reason}")));
    lines.push(String::new());
    lines
}

fn processes(counts: &ProcessCounts, run: &Start) -> String {
    let ProcessCounts { witnessed, recorded, only_counted, lost_events } = *counts;
    if !witnessed {
        let cause = run.unwitnessed.as_ref().map(|cause| format!(": {cause}"));
        return format!("not witnessed, so matched to calls by time{}", cause.unwrap_or_default());
    }
    let parts = [
        Some(format!("{recorded} recorded")),
        (only_counted > 0).then(|| format!("{only_counted} more only counted")),
        (lost_events > 0).then(|| format!("{} lost", counted(lost_events, "event"))),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}

pub(super) fn evidence_status(session: &Session) -> String {
    match &session.verification {
        Verification { grade: Some(grade), signer: Some(name), .. } => {
            format!("verified, grade {grade}, signed by {name}")
        }
        Verification { grade: Some(grade), .. } => format!("verified, grade {grade}"),
        Verification { integrity: Integrity::Live, .. } => "live, so not yet sealed".to_owned(),
        Verification { integrity, error, .. } => {
            format!("NOT verified: {} ({integrity})", error.as_deref().unwrap_or_default())
        }
    }
}

impl Printer {
    pub(super) fn new() -> Self {
        let has_colour = std::io::stdout().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        Self { zone: TimeZone::system(), has_colour }
    }

    pub(super) fn line(&self, row: &Row) -> String {
        let time = self.zone.to_datetime(row.time).strftime("%H:%M:%S").to_string();
        let kind = row.kind_name();
        let colour = match row.tone {
            Tone::Plain => "0",
            Tone::Good => "32",
            Tone::Warning => "33",
            Tone::Bad => "31",
        };
        let part = |colour: &str, (open, close): (&str, &str), text: &str| match plain(text) {
            text if text.is_empty() => text,
            text if self.has_colour => format!(" \x1b[{colour}m{open}{text}{close}\x1b[0m"),
            text => format!(" {open}{text}{close}"),
        };
        let (outcome, detail) =
            (part(colour, ("[", "]"), row.shown_outcome()), part("2", (" (", ")"), &row.detail));
        format!("{time}  {}{kind}{outcome} {}{detail}", "  ".repeat(row.depth), plain(&row.title))
    }
}
