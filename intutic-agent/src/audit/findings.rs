//! A workspace's findings with their snippets, and the rulings in which a person marks a finding as
//! true or false.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use intutic_evidence::event::{Event, Finding};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::home::trail::{Entry, Series, Trail};

#[derive(Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Note {
    Finding(Box<Found>),
    /// A person's ruling. If a finding has several, the latest counts.
    Ruling {
        id: String,
        ruling: Option<bool>,
        actor: String,
    },
}

impl Series for Note {
    const NAME: &str = "findings";
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Found {
    pub(crate) id: String,
    pub(crate) session: String,
    #[serde(flatten)]
    pub(crate) finding: Finding,
    /// The text around the finding, with secrets removed.
    pub(crate) snippet: Option<String>,
}

#[derive(Serialize)]
pub(crate) struct Ruled {
    pub(crate) time: Timestamp,
    #[serde(flatten)]
    pub(crate) found: Found,
    /// Whether a person has ruled the finding true or false.
    pub(crate) ruling: Option<bool>,
    pub(crate) ruled_by: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Rate {
    detector_id: String,
    findings: u64,
    ruled_true: u64,
    ruled_false: u64,
    /// The share of false findings among those that have a ruling.
    false_rate: Option<f64>,
}

impl Found {
    /// The findings in the record that was written at `time`.
    pub(super) fn all(
        session: &str,
        time: Timestamp,
        event: &Event,
    ) -> impl ExactSizeIterator<Item = Self> {
        let (record, findings) = match (event, event.exchange()) {
            // An action has no number of its own, and one process can get several verdicts.
            (Event::Action(own), _) => {
                (format!("{}-{}", own.exec, time.as_microsecond()), &own.findings[..])
            }
            (_, Some(own)) => (own.request.to_string(), &own.findings[..]),
            _ => Default::default(),
        };
        findings.iter().enumerate().map(move |(number, finding)| Self {
            id: format!("{session}-{record}-{number}"),
            session: session.to_owned(),
            snippet: finding.snippet.clone(),
            finding: finding.clone(),
        })
    }
}

/// Reads the findings, newest first. A damaged line is skipped, which loses only a snippet or a
/// ruling, since the sessions' logs have the findings too.
pub(crate) fn read(trail: &Trail) -> impl Iterator<Item = Ruled> {
    let mut rulings = HashMap::new();
    trail.read::<Note>().filter_map(move |(_, note)| {
        let note = note.ok()?;
        match note.record {
            Note::Ruling { id, ruling, actor } => {
                rulings.entry(id).or_insert((ruling, ruling.and(Some(actor))));
                None
            }
            Note::Finding(found) => {
                let (ruling, ruled_by) = rulings.remove(&found.id).unwrap_or_default();
                Some(Ruled { time: note.time, found: *found, ruling, ruled_by })
            }
        }
    })
}

/// Totals the findings by detector. The detector with the most comes first.
pub(crate) fn rates(findings: &[Ruled]) -> Vec<Rate> {
    let mut rates = BTreeMap::<_, Rate>::new();
    for Ruled { found, ruling, .. } in findings {
        let rate = rates.entry(&found.finding.detector_id).or_default();
        rate.findings += 1;
        rate.ruled_true += u64::from(*ruling == Some(true));
        rate.ruled_false += u64::from(*ruling == Some(false));
    }
    let mut rates = Vec::from_iter(rates.into_iter().map(|(id, rate)| {
        let ruled = rate.ruled_true + rate.ruled_false;
        let false_rate = (ruled > 0).then(|| rate.ruled_false as f64 / ruled as f64);
        Rate { detector_id: id.clone(), false_rate, ..rate }
    }));
    rates.sort_by_key(|rate| std::cmp::Reverse(rate.findings));
    rates
}

/// Records a ruling, or withdraws the earlier one if `ruling` is `None`. Gives `None` if there is
/// no such finding.
pub(crate) fn rule(
    trail: &Trail,
    id: &str,
    ruling: Option<bool>,
    actor: &str,
) -> Result<Option<Ruled>> {
    let Some(ruled) = read(trail).find(|own| own.found.id == id) else { return Ok(None) };
    let Finding { detector_id, rule, reason, .. } = &ruled.found.finding;
    let entry = Entry {
        event: "finding_ruled".to_owned(),
        actor: actor.to_owned(),
        summary: match ruling {
            Some(ruling) => format!("a finding of {detector_id} is {ruling}"),
            None => format!("a finding of {detector_id} has no ruling"),
        },
        rule: Some(rule.clone()),
        reason: Some(reason.clone()),
        session: Some(ruled.found.session.clone()),
        ..Entry::default()
    };
    let note = Note::Ruling { id: id.to_owned(), ruling, actor: actor.to_owned() };
    trail.announce(entry, || trail.append(&note))?;
    Ok(Some(Ruled { ruling, ruled_by: ruling.map(|_| actor.to_owned()), ..ruled }))
}
