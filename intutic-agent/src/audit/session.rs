//! Collects everything that is shown of one session, in one pass over its log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;
use intutic_evidence::event::{End, Event, RunChanges, Start};
use intutic_evidence::predicate::{Destination, Ledgers};
use intutic_evidence::{ATTESTATION_FILE, Grade, LOG_FILE, Line, PublicKey};
use jiff::Timestamp;
use serde::Serialize;

use super::REPORT_VERSION;
use super::findings::{self, Found, Ruled};
use super::graph::{Agent, Graph, Point, Usage};
use super::integrity::{Checked, Integrity, OnLine, Status};
use super::source::SourceArguments;
use super::timeline::{Row, Timeline};
use crate::home::State;

/// The most findings that are listed separately. The timeline has all of them.
const LISTED_FINDINGS: usize = 500;
const LISTED_BREAKS: usize = 20;

#[derive(Args)]
pub(crate) struct Named {
    /// A session's id, the start or end of one, or an --out folder [default: this workspace's
    /// latest]
    #[arg(value_name = "SESSION")]
    pub(crate) session: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) source: SourceArguments,
}

#[derive(Default, Serialize)]
pub(crate) struct Session {
    version: u32,
    pub(crate) id: String,
    pub(crate) status: Status,
    pub(crate) verification: Verification,
    /// The start of the first prompt that a person gave.
    pub(crate) task: Option<String>,
    /// The first record, or what was signed about the run if the log is damaged or missing.
    pub(crate) run: Option<Box<Start>>,
    pub(crate) started: Option<Timestamp>,
    /// The time of the latest record.
    latest: Option<Timestamp>,
    pub(crate) exit_status: Option<u8>,
    pub(crate) records: u64,
    pub(crate) breaks: Vec<Break>,
    pub(crate) usage: Usage,
    pub(crate) processes: ProcessCounts,
    agents: Vec<Agent>,
    spend: Vec<Point>,
    /// The destinations, sorted with the most traffic first.
    hosts: Vec<Destination>,
    pub(crate) finding_count: usize,
    findings: Vec<Ruled>,
    /// The number of rows in the whole timeline, which `timeline` may have only some of.
    rows: usize,
    pub(crate) timeline: Vec<Row>,
    /// The files that the run changed, once it has ended.
    pub(crate) changes: Option<RunChanges>,
}

#[derive(Default, Serialize)]
pub(crate) struct ProcessCounts {
    /// If false, the timeline matches processes to calls by time.
    pub(crate) witnessed: bool,
    pub(crate) recorded: u64,
    /// This count and the next are 0 until the run has ended.
    pub(crate) only_counted: u64,
    pub(crate) lost_events: u64,
}

#[derive(Serialize)]
pub(crate) struct Break {
    line: u64,
    pub(crate) cause: String,
}

/// Whether the signature and the log are valid. Further conditions are checked only by
/// `intutic verify`.
#[derive(Default, Serialize)]
pub(crate) struct Verification {
    pub(crate) valid: bool,
    pub(crate) integrity: Integrity,
    pub(crate) error: Option<String>,
    /// The name that the signers file gives the key that signed.
    pub(crate) signer: Option<String>,
    pub(crate) grade: Option<Grade>,
    pub(crate) reasons: Vec<String>,
    ledgers: Option<Ledgers>,
    checked: Timestamp,
}

impl Session {
    /// Reads the evidence in a folder, whichever session's it is.
    pub(crate) fn read(folder: &Path, keys: &[PublicKey]) -> Result<Self> {
        ensure!(
            [LOG_FILE, ATTESTATION_FILE].iter().any(|name| folder.join(name).exists()),
            "{} has no {LOG_FILE}; give a run's --out folder",
            folder.display()
        );
        let id = super::sessions::start_of(folder).map(|(_, run)| run.session);
        let id = id.unwrap_or_else(|| folder.file_name().unwrap_or_default().display().to_string());
        Ok(Self::collect(&id, |on_line| Checked::read(folder, None, keys, on_line)))
    }

    /// Builds the session from the lines that `check` reads, and from its result.
    pub(super) fn collect(id: &str, check: impl FnOnce(OnLine<'_>) -> Checked) -> Self {
        let empty = || Self { version: REPORT_VERSION, id: id.to_owned(), ..Self::default() };
        let (mut own, mut timeline, mut graph) = (empty(), Timeline::default(), Graph::default());
        let checked = check(&mut |line: Line| {
            timeline.add(&line);
            own.records = line.number;
            if let Some(fault) = line.fault.filter(|_| own.breaks.len() < LISTED_BREAKS) {
                own.breaks.push(Break { line: line.number, cause: fault.to_string() });
            }
            if let Some((time, event)) = line.record {
                own.add(time, event, &mut graph);
            }
        });
        if checked.other_session.is_some() {
            (own, timeline, graph) = (empty(), Timeline::default(), Graph::default());
        }
        let Checked { status, integrity, error, attested, signer, noticed, start, traffic, .. } =
            checked;
        if let Some((time, run)) = noticed.or(start) {
            (own.started, own.run) = (Some(time), Some(run));
        }
        let (valid, checked) = (integrity == Integrity::Verified, Timestamp::now());
        let verified = attested.filter(|_| valid);
        let (grade, ledgers, reasons) = verified
            .map_or(Default::default(), |own| (Some(own.grade), Some(own.ledgers), own.reasons));
        own.verification =
            Verification { valid, integrity, error, signer, grade, reasons, ledgers, checked };
        (own.status, own.task, own.hosts) = (status, traffic.task, traffic.destinations);
        own.hosts.sort_by_key(|to| {
            std::cmp::Reverse(to.totals.bytes_sent.saturating_add(to.totals.bytes_received))
        });
        let timeline = timeline.into_rows();
        let (usage, agents, spend) = (graph.total, graph.agents(), graph.spend());
        Self { usage, agents, spend, rows: timeline.len(), timeline, ..own }
    }

    /// Adds the findings' snippets and rulings, which are in this machine's audit trail and not in
    /// the log.
    #[must_use]
    pub(crate) fn annotated(mut self, state: &State) -> Self {
        let Some((run, first)) = self.run.as_ref().zip(self.findings.first()) else { return self };
        let (trail, first) = (state.trail(run.workspace.as_ref()), first.time);
        let later =
            findings::read(&trail).take_while(|own| own.time.as_second() + 60 >= first.as_second());
        let own = later.filter(|own| own.found.session == self.id);
        let mut known = HashMap::<_, _>::from_iter(own.map(|own| (own.found.id.clone(), own)));
        for own in &mut self.findings {
            if let Some(Ruled { found, ruling, ruled_by, .. }) = known.remove(&own.found.id) {
                (own.found.snippet, own.ruling, own.ruled_by) = (found.snippet, ruling, ruled_by);
            }
        }
        self
    }

    fn add(&mut self, time: Timestamp, event: Event, graph: &mut Graph) {
        self.started.get_or_insert(time);
        self.latest = Some(time);
        let found = Found::all(&self.id, time, &event);
        self.finding_count += found.len();
        let listed = found.take(LISTED_FINDINGS - self.findings.len());
        self.findings.extend(listed.map(|found| Ruled {
            time,
            found,
            ruling: None,
            ruled_by: None,
        }));
        match event {
            Event::Start(start) if self.run.is_none() => {
                self.processes.witnessed = start.witnesses_processes();
                self.run = Some(start);
            }
            Event::Llm(llm) => graph.add(time, &llm),
            Event::Changes(changes) => self.changes = changes.by_run,
            Event::Exec(_) => self.processes.recorded += 1,
            Event::End(End { exit_status, counters }) => {
                self.exit_status = Some(exit_status);
                self.processes.only_counted =
                    counters.execs.saturating_sub(self.processes.recorded);
                self.processes.lost_events = counters.lost_process_events;
            }
            _ => {}
        }
    }
}
