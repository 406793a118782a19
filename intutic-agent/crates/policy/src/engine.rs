//! The path of a model request: parse, DLP, detectors, verdict, edits.

use std::cell::LazyCell;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use intutic_wire::json::{self, Document};
use intutic_wire::{Edit, Limits, Protocol, Purpose, Request, ToolCall, splice};

use crate::chain::Chain;
use crate::conversation::{Conversation, is_side_request};
use crate::detectors::{DETECTORS, Objection};
use crate::dlp::Scanner;
use crate::response::Keep;
use crate::secrets::Secrets;
use crate::session::{Id, RefusedItem, Session};
use crate::sop::{Rules, Sop};
use crate::verdict::{self, Charge, Decision, Source, Verdict};
use crate::{Context, Finding, Handling, OnWithhold, Refusal, notes};

/// The most of a name or a reason that is reported: the traffic chooses their length.
const REPORTED_BYTES: usize = 512;

/// The policy and the memory of one session. Any number of threads may share it.
pub struct Engine {
    pub(crate) scanner: Arc<Scanner>,
    pub(crate) rules: Rules,
    pub(crate) limits: Limits,
    pub(crate) on_withhold: OnWithhold,
    /// Whether a model or its client has been given a placeholder.
    pub(crate) has_redacted: AtomicBool,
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
    /// For [`crate::ResponseGate::for_request`].
    pub context: Context,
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
        let (on_withhold, has_redacted, session) = Default::default();
        Self { scanner, rules, limits, on_withhold, has_redacted, prose, session }
    }

    #[must_use]
    pub fn on_withhold(self, on_withhold: OnWithhold) -> Self {
        Self { on_withhold, ..self }
    }

    /// Takes what earlier runs refused, so that a resumed conversation can move on from it.
    pub fn recall_refusals(&self, earlier: &[RefusedItem]) {
        self.session().recall(earlier);
    }

    /// What a later run needs for [`Self::recall_refusals`].
    pub fn new_refusals(&self) -> Vec<RefusedItem> {
        self.session().newly_refused.clone()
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
        let unreadable = |status, code, rule, cause: &str| Judgement {
            model: None,
            findings: Vec::new(),
            verdict: Verdict::Killed,
            opaque_bytes: 0,
            outcome: cannot_check(status, code, rule, cause),
            context: Context::new(protocol),
        };
        let body = if body.is_empty() && protocol.retrieves(path) { b"{}" } else { body };
        if body.len() > request_bytes {
            let cause = format!("it is over the limit of {request_bytes} bytes");
            return Some(unreadable(413, "request_too_large", "limits.request_bytes", &cause));
        }
        match Document::parse(body, json_depth) {
            Ok(document) => {
                Some(self.judge(protocol, &protocol.read_request(path, &document)?, headers, body))
            }
            Err(_) if is_another_format(headers, body) => None,
            Err(error) => {
                let too_deep = matches!(error, json::Error::TooDeep { .. });
                let rule = if too_deep { "limits.json_depth" } else { "request.json" };
                Some(unreadable(400, "invalid_request_error", rule, &error.to_string()))
            }
        }
    }

    fn judge(
        &self,
        protocol: Protocol,
        request: &Request<'_>,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Judgement {
        let side = is_side_request(request, headers);
        let secrets = Secrets::of_request(body, request, &self.scanner);
        let before = Chain::before(request, self);
        let opening = before.as_ref().map(|chain| chain.history);
        let conversation = LazyCell::new(|| Conversation::of(request, headers, opening));
        let chain = (request.stored || before.is_some())
            .then(|| Chain::extend(before.as_deref(), conversation.history, request));

        let mut charges: Vec<_> = secrets.charges().collect();
        match &chain {
            _ if side => {}
            Some(chain) if before.is_some() => charges.extend(self.detect_in(chain, request)),
            _ => charges.extend(self.detect(request)),
        }
        let decision = self.decide(&conversation, &mut charges, &secrets);

        let mut context = Context::new(protocol);
        context.streams = request.streams;
        if !side && !request.structured {
            let advice =
                secrets.advice().map(|(id, text)| (conversation.node.child(id.as_bytes()), text));
            context
                .advice
                .extend(advice.filter(|(id, _)| self.session().advised.get(*id).is_none()));
        }
        let name = request.conversation.as_ref().map(|name| Id::of(&[name.as_bytes()]));
        context.keep = match chain {
            _ if request.purpose == Purpose::Retrieve => Keep::Again,
            Some(chain) if request.stored => Keep::After(Arc::new(chain), name),
            _ => Keep::No,
        };

        let (verdict, outcome) = match decision.refusal {
            Some((verdict, refusal)) => (verdict, Outcome::Refuse(refusal)),
            None => {
                let mut edits = secrets.redactions;
                self.has_redacted.fetch_or(!edits.is_empty(), Ordering::Relaxed);
                if !side {
                    edits.extend(notes::refusals(request, &decision.moved_on));
                }
                notes::supersede(&mut edits, notes::withheld_calls(request, &self.scanner));
                if let Some(before) = before {
                    notes::supersede(&mut edits, before.answer_withheld(request));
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
            context,
        }
    }

    /// The first objection to a call that has yet to run, with its code. Each one is a finding.
    pub(crate) fn object_to(
        &self,
        call: &ToolCall<'_>,
        findings: &mut Vec<Finding>,
    ) -> Option<(&'static str, Objection)> {
        let mut first = None;
        for detector in DETECTORS {
            let Some(on_call) = &detector.on_call else { continue };
            let Some(mut objection) = (on_call.check)(call, &self.rules) else { continue };
            objection.reason = self.reportable(&objection.reason);
            findings.push(detector.finding(&objection, true));
            first.get_or_insert((on_call.code, objection));
        }
        first
    }

    /// Runs the detectors on remembered steps, and on any calls that `request` brings itself.
    fn detect_in(&self, chain: &Chain, request: &Request<'_>) -> Vec<Charge> {
        let mut charges = self.detect(request);
        let body = chain.as_request();
        if let Ok(document) = Document::parse(body.as_bytes(), self.limits.json_depth)
            && let Some(recalled) = Protocol::OpenAiResponses.read_request("", &document)
        {
            // The provider keeps a note once it is sent, so what is over needs none.
            let current = self.detect(&recalled).into_iter().filter(|charge| !charge.over);
            charges.extend(current.map(|charge| Charge { at: 0, ..charge }));
        }
        charges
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

    /// A clean request takes no lock.
    fn decide<'a>(
        &self,
        conversation: &LazyCell<Conversation, impl FnOnce() -> Conversation>,
        charges: &'a mut [Charge],
        secrets: &Secrets,
    ) -> Decision<'a> {
        let mut decision = Decision::default();
        if !charges.is_empty() {
            for charge in &mut *charges {
                charge.item = conversation.history.child(charge.item.as_bytes());
            }
            decision = verdict::decide(&mut self.session(), conversation, charges);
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

    /// Text from the traffic, made fit for a log or a message.
    pub(crate) fn reportable(&self, text: &str) -> String {
        self.scanner.scrub_and_cut(text, REPORTED_BYTES).replace(char::is_control, " ")
    }
}

fn forward(verdict: Verdict, body: &[u8], edits: Vec<Edit>) -> (Verdict, Outcome) {
    if edits.is_empty() {
        return (verdict, Outcome::Forward { edited_body: None });
    }
    match splice(body, edits) {
        Ok(edited) => (verdict, Outcome::Forward { edited_body: Some(edited.into_owned()) }),
        Err(error) => (
            Verdict::Killed,
            cannot_check(400, "dlp_policy_violation", "dlp.splice", &error.to_string()),
        ),
    }
}

fn cannot_check(status: u16, code: &'static str, rule: &str, cause: &str) -> Outcome {
    let message =
        format!("intutic cannot check this request and did not send it ({rule}): {cause}.");
    Outcome::Refuse(Refusal { status, code, rule: rule.to_owned(), message })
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
