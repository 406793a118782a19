//! The path of a model request: parse, DLP, detectors, verdict, edits.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use intutic_wire::json::{self, Document};
use intutic_wire::{Edit, Limits, Protocol, Request, Role, splice};

use crate::conversation::{Conversation, is_side_request};
use crate::detectors::DETECTORS;
use crate::dlp::{Escaping, Scanner};
use crate::secrets::Secrets;
use crate::session::{Id, Session};
use crate::sop::{Rules, Sop};
use crate::verdict::{self, Charge, Decision, Source, Verdict};
use crate::{Finding, Handling, Refusal};

/// The most of a name or a reason that is reported: the traffic chooses their length.
const REPORTED_BYTES: usize = 512;

/// The policy and the memory of one session. Any number of threads may share it.
pub struct Engine {
    pub(crate) scanner: Arc<Scanner>,
    pub(crate) rules: Rules,
    pub(crate) limits: Limits,
    prose: Option<String>,
    session: Mutex<Session>,
}

/// What the engine made of a model request.
#[derive(Debug)]
pub struct Judgement {
    pub model: Option<String>,
    pub findings: Vec<Finding>,
    pub verdict: Verdict,
    /// How much of the body was image data, signatures or ciphertext.
    pub opaque_bytes: u64,
    pub outcome: Outcome,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Outcome {
    Refuse(Refusal),
    /// Send `edited_body`, or with `None` the very bytes that the client sent.
    Forward {
        edited_body: Option<Vec<u8>>,
    },
}

impl Engine {
    /// An engine that enforces those of `sops` that apply to `role`.
    pub fn new(scanner: Arc<Scanner>, sops: Vec<Sop>, role: Option<&str>, limits: Limits) -> Self {
        let rules = Rules::new(sops, role);
        let prose = rules.prose(&scanner);
        Self { scanner, rules, limits, prose, session: Mutex::default() }
    }

    /// Judges a request to one of `protocol`'s paths, whose `body` is no longer compressed.
    ///
    /// `None` means that it is meant for some other API at the same path. Nothing has been scanned
    /// then: it is ordinary traffic.
    #[must_use]
    pub fn judge_request(
        &self,
        protocol: Protocol,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Judgement> {
        let Limits { request_bytes, json_depth, .. } = self.limits;
        if body.len() > request_bytes {
            let cause = format!("it is over the limit of {request_bytes} bytes");
            return Some(unreadable(413, "request_too_large", "limits.request_bytes", &cause));
        }
        match Document::parse(body, json_depth) {
            Ok(document) => {
                Some(self.judge(&protocol.read_request(path, &document)?, headers, body))
            }
            Err(_) if is_another_format(headers, body) => None,
            Err(error) => {
                let too_deep = matches!(error, json::Error::TooDeep { .. });
                let rule = if too_deep { "limits.json_depth" } else { "request.json" };
                Some(unreadable(400, "invalid_request_error", rule, &error.to_string()))
            }
        }
    }

    fn judge(&self, request: &Request<'_>, headers: &HeaderMap, body: &[u8]) -> Judgement {
        let side = is_side_request(request, headers);
        let secrets = Secrets::sort(body, self.scanner.scan(body, Escaping::Json), &request.sealed);
        let mut charges: Vec<_> = secrets.charges().collect();
        if !side {
            charges.extend(self.detect(request));
        }
        let decision = self.decide(request, headers, &mut charges, &secrets);

        let (verdict, outcome) = match decision.refusal {
            Some((verdict, refusal)) => (verdict, Outcome::Refuse(refusal)),
            None => {
                let mut edits = secrets.redactions;
                if !side {
                    edits.extend(notes(request, &decision.moved_on));
                }
                let verdict = if edits.is_empty() { Verdict::Allowed } else { Verdict::Hijacked };
                if !side && let Some(prose) = &self.prose {
                    edits.extend(request.add_instructions(prose));
                }
                forward(verdict, body, edits)
            }
        };
        let opaque = request.sealed.iter().filter(|field| field.opaque);
        Judgement {
            model: request.model.as_deref().map(|model| self.reportable(model)),
            findings: decision.findings,
            verdict,
            opaque_bytes: opaque.map(|field| field.range.len() as u64 - 2).sum(),
            outcome,
        }
    }

    /// Runs every detector: a request that trips three says more than one that trips one.
    fn detect(&self, request: &Request<'_>) -> Vec<Charge> {
        let mut charges = Vec::new();
        for detector in DETECTORS {
            for mut trip in (detector.on_request)(request, &self.rules) {
                let call = &request.calls[trip.call];
                // The position is part of the name, because not every provider's ids are unique.
                let position = (trip.call as u64).to_le_bytes();
                trip.objection.reason = self.reportable(&trip.objection.reason);
                charges.push(Charge {
                    item: Id::of(&[detector.id.as_bytes(), call.id.as_bytes(), &position]),
                    at: request.messages[call.message].range().start,
                    over: trip.over,
                    source: Source::Detector(detector),
                    objection: trip.objection,
                });
            }
        }
        charges
    }

    /// The only step that takes the lock, and a clean request skips it.
    fn decide<'a>(
        &self,
        request: &Request<'_>,
        headers: &HeaderMap,
        charges: &'a mut [Charge],
        secrets: &Secrets,
    ) -> Decision<'a> {
        let mut decision = Decision::default();
        if !charges.is_empty() {
            let conversation = Conversation::of(request, headers);
            for charge in &mut *charges {
                charge.item = conversation.history.child(charge.item.as_bytes());
            }
            decision = verdict::decide(&mut self.session(), &conversation, charges);
        }
        if !secrets.is_empty() {
            let handling =
                if decision.refusal.is_some() { Handling::Blocked } else { Handling::Redacted };
            let findings = secrets.findings(&mut self.session(), handling, &decision.blocked);
            decision.findings.extend(findings);
        }
        decision
    }

    pub(crate) fn session(&self) -> MutexGuard<'_, Session> {
        // Each update is a single insertion, so a panic elsewhere leaves nothing half done.
        self.session.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Text from the traffic, made fit for a log or a message. Cutting first could hide a secret.
    pub(crate) fn reportable(&self, text: &str) -> String {
        let text = self.scanner.scrub(text);
        text[..text.floor_char_boundary(REPORTED_BYTES)].replace(char::is_control, " ")
    }
}

/// Tells the model of each earlier refusal, in the first user message at or after its cause. The
/// place is the same every turn, which keeps the prompt cache warm.
fn notes(request: &Request<'_>, moved_on: &[&Charge]) -> Vec<Edit> {
    if moved_on.is_empty() {
        return Vec::new();
    }
    let users: Vec<_> = request.messages.iter().filter(|m| m.role == Role::User).collect();
    let Some(last) = users.len().checked_sub(1) else { return Vec::new() };
    let mut notes = BTreeMap::<usize, BTreeSet<String>>::new();
    for charge in moved_on {
        let next = users.partition_point(|message| message.range().end <= charge.at);
        notes.entry(next.min(last)).or_default().insert(charge.note());
    }
    notes
        .into_iter()
        .flat_map(|(user, notes)| request.add_note(users[user], &Vec::from_iter(notes).join("\n")))
        .collect()
}

fn forward(verdict: Verdict, body: &[u8], edits: Vec<Edit>) -> (Verdict, Outcome) {
    if edits.is_empty() {
        return (verdict, Outcome::Forward { edited_body: None });
    }
    match splice(body, edits) {
        Ok(edited) => (verdict, Outcome::Forward { edited_body: Some(edited.into_owned()) }),
        Err(error) => {
            let refused = unreadable(400, "dlp_policy_violation", "dlp.splice", &error.to_string());
            (refused.verdict, refused.outcome)
        }
    }
}

fn unreadable(status: u16, code: &'static str, rule: &str, cause: &str) -> Judgement {
    let message =
        format!("intutic cannot check this request and did not send it ({rule}): {cause}.");
    Judgement {
        model: None,
        findings: Vec::new(),
        verdict: Verdict::Killed,
        opaque_bytes: 0,
        outcome: Outcome::Refuse(Refusal { status, code, rule: rule.to_owned(), message }),
    }
}

/// Whether a body that is not JSON never claimed to be, as with a form posted to a mail API.
fn is_another_format(headers: &HeaderMap, body: &[u8]) -> bool {
    let declared = headers.get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
    // A lax server would look past a byte-order mark, or the zero bytes of UTF-16.
    let opens_object = body.iter().find(|byte| byte.is_ascii_graphic()) == Some(&b'{');
    declared.is_some_and(|media_type| !media_type.to_ascii_lowercase().contains("json"))
        && !opens_object
        && !headers.contains_key("anthropic-version")
}
