//! One session, as a row of a list.

use std::collections::BTreeSet;
use std::time::Duration;

use intutic_evidence::Grade;
use intutic_evidence::event::{Origin, Start};
use intutic_evidence::predicate::Destination;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::fail_on::Class;
use super::integrity::{Checked, Integrity, OnLine, Status};
use super::problems::Problems;
use crate::home::time_of_session;

/// How long after its id was made a run usually writes its first record, at most.
const SETUP_TIME: Duration = Duration::from_secs(60);

/// Unless `integrity` is `Verified`, the values are only what the evidence claims.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Brief {
    pub(crate) id: String,
    /// Where the evidence is: a path, or an address in an evidence store.
    pub(crate) folder: String,
    pub(crate) status: Status,
    pub(crate) integrity: Integrity,
    /// Why the session is not verified.
    pub(crate) error: Option<String>,
    /// The name that the signers file gives the key that signed.
    pub(crate) signer: Option<String>,
    /// Empty if it is not known.
    pub(crate) workspace: String,
    pub(crate) command: Vec<String>,
    pub(crate) task: Option<String>,
    pub(crate) started: Option<Timestamp>,
    pub(crate) ended: Option<Timestamp>,
    /// Only a verified session has a grade.
    pub(crate) grade: Option<Grade>,
    pub(crate) exit_status: Option<u8>,
    pub(crate) turns: Option<u64>,
    pub(crate) cost_usd: Option<f64>,
    pub(crate) problems: Option<u64>,
    pub(crate) hosts: Vec<Contact>,
    /// Every name that `--finding` matches.
    pub(crate) findings: BTreeSet<String>,
    /// The folder with what remains of the session's `--isolate` copy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) copy: Option<String>,
    #[serde(flatten)]
    pub(crate) origin: Origin,
}

/// How many requests and connections to one host were let through, and how many were not.
#[derive(Serialize, Deserialize)]
pub(crate) struct Contact {
    pub(crate) host: String,
    pub(crate) port: u16,
    pub(crate) reached: u64,
    pub(crate) refused: u64,
}

impl Brief {
    /// Builds the row from the lines that `check` reads, and from its result.
    pub(super) fn collect(
        id: &str,
        folder: String,
        check: impl FnOnce(OnLine<'_>) -> Checked,
    ) -> Self {
        let mut problems = Problems::default();
        let Checked {
            status,
            integrity,
            error,
            attested,
            signer,
            noticed,
            start,
            traffic,
            other_session,
            ..
        } = check(&mut |line| line.record.iter().for_each(|(_, event)| problems.add(event)));
        let is_vouched_for = attested.is_some() || noticed.is_some();
        let is_doubtful = integrity == Integrity::Damaged && !is_vouched_for;
        let is_whole =
            !matches!(integrity, Integrity::Damaged | Integrity::Missing | Integrity::Unreadable);
        let (started, run) = noticed.or(start).unzip();
        // A forged time must not move a session out of the range that is searched.
        let named_time = time_of_session(id);
        let is_plausible = |time: &Timestamp| {
            named_time.is_none_or(|named| time.duration_since(named).unsigned_abs() < SETUP_TIME)
        };
        let started = started.filter(|time| is_vouched_for || is_plausible(time)).or(named_time);
        let Start { workspace, command, origin, .. } = *run.unwrap_or_default();
        let classes =
            Class::found_in(&traffic, attested.as_ref().and_then(|own| own.changes.as_ref()));
        let named = problems.names.into_iter().filter(|_| other_session.is_none());
        let verified = attested.as_ref().filter(|_| integrity == Integrity::Verified);
        Self {
            id: id.to_owned(),
            folder,
            status,
            integrity,
            error,
            signer,
            workspace: if is_doubtful { String::new() } else { workspace },
            command,
            task: traffic.task,
            started,
            ended: verified.map(|own| own.ended),
            grade: verified.map(|own| own.grade),
            exit_status: verified.map(|own| own.exit_status),
            turns: is_whole.then_some(traffic.model_exchanges),
            cost_usd: is_whole.then_some(traffic.cost_usd),
            problems: is_whole.then_some(problems.count),
            hosts: traffic.destinations.iter().map(Contact::of).collect(),
            findings: named.chain(classes).collect(),
            copy: None,
            origin,
        }
    }
}

impl Contact {
    fn of(to: &Destination) -> Self {
        let refused = to.notable_refusals().fold(0, |sum: u64, (_, n)| sum.saturating_add(*n));
        Self { host: to.host.clone(), port: to.port, reached: to.forwarded, refused }
    }
}
