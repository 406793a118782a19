//! The scan of a body that is never changed, and the refusals that a match leads to.

use std::fmt::Display;

use http::request::Parts;
use intutic_actions::{WireKind, on_wire};
use intutic_dlp::{BodyError, BodyScan, Finding, Outcome, Report, Traffic};

use super::outbound::fatal_for_git;
use super::{Exchange, Pipeline, Stop};

pub(super) const DLP_REFUSAL: &str = "dlp_policy_violation";
/// How many steps of a push's scan use `block_in_place`. Each use may start a new thread on a busy
/// machine, and a large push has thousands of steps.
const HANDOVERS: u8 = 8;

/// The scan of one request body. Its findings are added to the exchange when it is dropped.
pub(super) struct Scan {
    body: BodyScan,
    exchange: Exchange,
    is_push: bool,
    /// Whether any of the body has been cleared. If not, none of it counts as sent.
    has_released: bool,
    handovers: u8,
}

impl Scan {
    pub(super) fn new(
        pipeline: &Pipeline,
        exchange: &Exchange,
        head: &Parts,
        is_for_model: bool,
    ) -> Result<Self, Stop> {
        let traffic = match on_wire(&head.method, head.uri.path(), &head.headers) {
            _ if is_for_model => Traffic::Model,
            Some(act) if act.kind == WireKind::GitPush => {
                Traffic::GitPush(exchange.sender().pid().and_then(pipeline.repository_of))
            }
            Some(_) => Traffic::Package,
            None => Traffic::Other,
        };
        let is_push = matches!(traffic, Traffic::GitPush(_));
        let (scanner, credentials) = (pipeline.scanner.clone(), pipeline.credentials.clone());
        let body = BodyScan::new(scanner, credentials, exchange.host(), head, traffic)?;
        Ok(Self { body, exchange: exchange.clone(), is_push, has_released: false, handovers: 0 })
    }

    pub(super) fn is_push(&self) -> bool {
        self.is_push
    }

    pub(super) fn whole(mut self, body: &[u8]) -> Result<(), Stop> {
        let mut cleared = Vec::new();
        let scanned = self.push(body, &mut cleared).and_then(|()| self.finish(&mut cleared));
        self.has_released = scanned.is_ok();
        scanned
    }

    pub(super) fn push(&mut self, chunk: &[u8], cleared: &mut Vec<u8>) -> Result<(), Stop> {
        self.run(|scan| scan.push(chunk, cleared))?;
        self.has_released |= !cleared.is_empty();
        Ok(())
    }

    pub(super) fn finish(&mut self, cleared: &mut Vec<u8>) -> Result<(), Stop> {
        self.run(|scan| scan.finish(cleared))?;
        self.has_released = true;
        Ok(())
    }

    fn run(
        &mut self,
        step: impl FnOnce(&mut BodyScan) -> Result<(), BodyError>,
    ) -> Result<(), Stop> {
        if !self.is_push {
            return Ok(step(&mut self.body)?);
        }
        // The scan of a push reads files, and after a match it may search the whole repository.
        let scanned = if self.handovers < HANDOVERS {
            self.handovers += 1;
            tokio::task::block_in_place(|| step(&mut self.body))
        } else {
            step(&mut self.body)
        };
        scanned.map_err(|error| {
            let advice = "nothing was pushed. Take it out of that commit, since a later commit \
                that removes it is not enough";
            match refuse_body(&error, advice) {
                Stop::Refused(refusal) => {
                    let reply = fatal_for_git(&refusal.message);
                    Stop::RefusedWith(refusal, reply.into())
                }
                other => other,
            }
        })
    }
}

impl Drop for Scan {
    fn drop(&mut self) {
        let report = self.body.report();
        let opaque_bytes = if self.has_released { report.opaque_bytes } else { 0 };
        self.exchange.note_scan(&Report { opaque_bytes, ..report });
    }
}

pub(super) fn refuse_blocked(report: &Report, place: &str) -> Result<(), Stop> {
    let blocked = report.findings.iter().find(|found| found.outcome == Outcome::Blocked);
    blocked.map_or(Ok(()), |found| Err(refuse_match(found, place)))
}

pub(super) fn refuse_match(found: &Finding, place: &str) -> Stop {
    let (pattern, fingerprint) = (found.pattern, found.fingerprints.first().copied());
    BodyError::Found { pattern, fingerprint, place: Some(place.to_owned()) }.into()
}

fn refuse_body(error: &BodyError, advice: impl Display) -> Stop {
    match error {
        BodyError::Found { pattern, fingerprint, .. } => {
            let rule = format!("dlp.{}", pattern.name);
            Stop::refused(
                400,
                DLP_REFUSAL,
                &rule,
                format!("{error}; {advice}{}", pattern.ways_out(*fingerprint)),
            )
        }
        _ => Stop::refused(400, "invalid_request_error", "dlp.unscannable", error),
    }
}

impl From<BodyError> for Stop {
    fn from(error: BodyError) -> Self {
        refuse_body(&error, "take it out")
    }
}
