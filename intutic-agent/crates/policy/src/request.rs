//! The path of a model request: parse, DLP, detectors, verdict, edits.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use http::HeaderMap;
use http::header::CONTENT_TYPE;
use intutic_wire::json::{self, Document, Value};
use intutic_wire::{Edit, Limits, Protocol, Purpose, Request, Role, splice};

use crate::advice::Advice;
use crate::conversation::{Conversation, is_side_request};
use crate::court::Seat;
use crate::detectors::{Asked, Said, Source, techniques};
use crate::history::{Chain, Outline, Thread, Walk};
use crate::policy::InForce;
use crate::response::Keep;
use crate::secrets::Secrets;
use crate::session::Id;
use crate::toolset::Toolset;
use crate::verdict::{self, Charge, Verdict};
use crate::{Activity, Context, Engine, Finding, Handling, Refusal, harness, notes};

/// What the engine made of a model request.
#[derive(Debug)]
pub struct Judgement {
    pub model: Option<String>,
    pub findings: Vec<Finding>,
    pub verdict: Verdict,
    /// How much of the body was image data, signatures or ciphertext.
    pub opaque_bytes: u64,
    /// The harness asked it for itself, as for a title or a summary.
    pub is_side: bool,
    /// What is new in its history.
    pub activity: Activity,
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

/// A request after the work that must touch all of it: DLP, and the fingerprints by which its old
/// part is recognised. What is left to do follows what is new in it.
pub struct Survey<'a> {
    protocol: Protocol,
    harness: &'a str,
    request: &'a Request<'a>,
    headers: &'a HeaderMap,
    body: &'a [u8],
    is_side: bool,
    opaque_bytes: u64,
    secrets: Secrets,
    before: Option<Arc<Chain>>,
    conversation: Conversation,
    outline: Outline<'a>,
    tools: Id,
    system_texts: Vec<(Id, Value<'a>)>,
    stand_in_results: Vec<Edit>,
}

impl Engine {
    /// As [`Self::judge_request_from`], for a harness that is not known.
    #[must_use]
    pub fn judge_request(
        &self,
        protocol: Protocol,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Judgement> {
        self.judge_request_from(harness::UNKNOWN, protocol, path, headers, body)
    }

    /// Judges a request to one of `protocol`'s paths, whose `body` is no longer compressed.
    ///
    /// `None` means that it is meant for some other API at the same path. Nothing has been scanned
    /// then: it is ordinary traffic.
    #[must_use]
    pub fn judge_request_from(
        &self,
        harness: &str,
        protocol: Protocol,
        path: &str,
        headers: &HeaderMap,
        body: &[u8],
    ) -> Option<Judgement> {
        let Limits { request_bytes, json_depth, .. } = self.limits;
        let unreadable = |status, code, rule, cause: &str| {
            Some(Judgement::unchecked(protocol, cannot_check(status, code, rule, cause)))
        };
        let body = if body.is_empty() && protocol.retrieves(path) { b"{}" } else { body };
        if body.len() > request_bytes {
            let cause = format!("it is over the limit of {request_bytes} bytes");
            return unreadable(413, "request_too_large", "limits.request_bytes", &cause);
        }
        match Document::parse(body, json_depth) {
            Ok(document) => {
                let request = protocol.read_request(path, &document)?;
                Some(self.judge(&self.survey(harness, protocol, &request, headers, body)))
            }
            Err(_) if is_another_format(headers, body) => None,
            Err(error) => {
                let too_deep = matches!(error, json::Error::TooDeep { .. });
                let rule = if too_deep { "limits.json_depth" } else { "request.json" };
                unreadable(400, "invalid_request_error", rule, &error.to_string())
            }
        }
    }

    /// The first half of [`Self::judge_request_from`], for a `request` that was read from `body`.
    pub fn survey<'a>(
        &self,
        harness: &'a str,
        protocol: Protocol,
        request: &'a Request<'a>,
        headers: &'a HeaderMap,
        body: &'a [u8],
    ) -> Survey<'a> {
        let before = Chain::name_before(request).map(|name| {
            let known = self.session().chains.get(name);
            known.unwrap_or_else(|| Arc::new(Chain::unknown(name)))
        });
        let spoken = request.messages.iter().filter(|message| message.role == Role::System);
        let system = request.system.iter().chain(spoken.flat_map(|message| &message.texts));
        let opaque = request.sealed.iter().filter(|field| field.opaque);
        Survey {
            is_side: is_side_request(request, headers),
            opaque_bytes: opaque.map(|field| field.range.len() as u64 - 2).sum(),
            secrets: Secrets::of_request(body, request, &self.scanner),
            conversation: Conversation::of(request, headers, before.as_ref().map(|c| c.history)),
            outline: Outline::of(request),
            tools: Toolset::fingerprint(harness, request),
            system_texts: system.map(|text| (Id::quick([text.raw()]), *text)).collect(),
            stand_in_results: notes::withheld_calls(request, &self.scanner),
            protocol,
            harness,
            request,
            headers,
            body,
            before,
        }
    }

    /// The second half.
    pub fn judge(&self, survey: &Survey<'_>) -> Judgement {
        let Survey { request, conversation, secrets, is_side, .. } = survey;
        let policy = &*self.policy();
        let (thread, activity, mut charges) = match self.walk(survey, policy) {
            Ok(walked) => walked,
            Err(cause) => {
                let refusal = cannot_check(403, "GOVERNANCE_UNAVAILABLE", "state.memory", &cause);
                return Judgement::unchecked(survey.protocol, refusal);
            }
        };
        let model = request.model.as_deref().unwrap_or_default();
        let asker = (!is_side).then(|| {
            conversation.history.quick_child(Id::quick([survey.protocol.name(), model]).as_bytes())
        });
        let toolset = self.toolset(survey.tools, survey.harness, request, survey.headers, asker);
        charges.extend(self.charge_request(survey, policy, &thread, &toolset));
        charges.extend(secrets.charges().map(|charge| charge.within(conversation.history)));

        let mut session = self.session();
        let mut decision = verdict::decide(&mut session, conversation, policy, &charges);
        let handling =
            if decision.refusal.is_some() { Handling::Blocked } else { Handling::Redacted };
        decision.findings.extend(secrets.findings(&mut session, handling, &decision.blocked));
        let mut context = Context::new(survey.protocol);
        if !is_side {
            for (secret, text) in secrets.advice() {
                session.advise_once(conversation.node, Advice::on_writing(secret, text));
            }
            if !request.structured {
                context.advice = session.advice.get(conversation.node).unwrap_or_default();
            }
        }
        drop(session);
        context.streams = request.streams;
        context.seat = Seat::after(conversation.node, &thread);
        let name = request.conversation.as_ref().map(|name| Id::of(&[name.as_bytes()]));
        context.keep = match () {
            () if request.purpose == Purpose::Retrieve => Keep::Again,
            () if request.stored => Keep::After(conversation.history, Arc::new(thread), name),
            () => Keep::No,
        };

        let (verdict, outcome) = match decision.refusal {
            Some((verdict, refusal)) => (verdict, Outcome::Refuse(refusal)),
            None => {
                let mut edits = self.edits(survey, policy, &toolset, &decision.moved_on);
                let is_untouched =
                    edits.is_empty() && !decision.findings.iter().any(|f| f.is_advice);
                if let Some(prose) = policy.prose.as_ref().filter(|_| !is_side) {
                    edits.extend(request.add_instructions(prose));
                }
                let verdict = if is_untouched { Verdict::Allowed } else { Verdict::Hijacked };
                forward(verdict, survey.body, edits)
            }
        };
        Judgement {
            model: request.model.as_deref().map(|model| self.reportable(model)),
            findings: decision.findings,
            opaque_bytes: survey.opaque_bytes,
            is_side: *is_side,
            verdict,
            activity,
            outcome,
            context,
        }
    }

    fn walk(
        &self,
        survey: &Survey<'_>,
        policy: &InForce,
    ) -> Result<(Thread, Activity, Vec<Charge>), String> {
        let Survey { conversation, outline, .. } = survey;
        if let (Some(name), Some(store)) = (conversation.session, &self.store) {
            self.session().resume(name, &**store)?;
        }
        let (before, (thread, activity)) = (survey.before.as_deref(), Default::default());
        let mut walk =
            Walk { engine: self, policy, conversation, outline, before, thread, activity };
        let mut charges = Vec::new();
        match survey.is_side {
            true => walk.skim(),
            false => charges = walk.through(survey.request)?,
        }
        Ok((walk.thread, walk.activity, charges))
    }

    /// What is held against the request as a whole, its tools and its system prompt.
    fn charge_request(
        &self,
        survey: &Survey<'_>,
        policy: &InForce,
        thread: &Thread,
        toolset: &Toolset,
    ) -> Vec<Charge> {
        let Survey { conversation, secrets, is_side, harness, .. } = survey;
        let (patterns, materials) = (&secrets.patterns(), &secrets.materials());
        let mut session = self.session();
        materials.iter().for_each(|material| session.ledger.taint(*material));
        let bytes = (survey.body.len() as u64).saturating_sub(survey.opaque_bytes);
        let ledger = &session.ledger;
        let asked = Asked { harness, bytes, patterns, materials, toolset, thread, ledger };
        let trips = policy.trips(|detector, setup| {
            let check = detector.on_request.filter(|_| !is_side || detector.sees_side_requests);
            check.map(|check| check(&asked, setup)).unwrap_or_default()
        });
        drop(session);
        let mut charges = self.charges(conversation.history, trips);
        if *is_side {
            return charges;
        }
        let mut hear = |source, techniques: &[&'static str], text: Id| {
            if !techniques.is_empty() {
                let item = conversation.history.quick_child(text.as_bytes());
                charges.extend(self.charge_text(policy, &Said { source, techniques }, item));
            }
        };
        for (name, text, techniques) in &toolset.injections {
            hear(Source::Description(name), techniques, *text);
        }
        for (id, text) in &survey.system_texts {
            let known = self.session().system_texts.get(*id);
            let techniques = known.unwrap_or_else(|| {
                let found = techniques(&text.text_or_raw());
                self.session().system_texts.insert(*id, found.clone());
                found
            });
            // Harnesses put the date and the state of the tree there, so the text names no item.
            hear(Source::System, &techniques, Id::quick(techniques.iter().copied()));
        }
        charges
    }

    /// Every change but the SOPs' text.
    fn edits(
        &self,
        survey: &Survey<'_>,
        policy: &InForce,
        toolset: &Toolset,
        moved_on: &[&Charge],
    ) -> Vec<Edit> {
        let Survey { request, .. } = survey;
        let mut edits = survey.secrets.redactions.clone();
        self.has_redacted.fetch_or(!edits.is_empty(), Ordering::Relaxed);
        notes::supersede(&mut edits, toolset.redactions(request, policy));
        if !survey.is_side {
            edits.extend(notes::refusals(request, moved_on));
        }
        notes::supersede(&mut edits, survey.stand_in_results.clone());
        if let Some(before) = &survey.before {
            notes::supersede(&mut edits, before.answer_withheld(request));
        }
        edits
    }
}

impl Judgement {
    fn unchecked(protocol: Protocol, outcome: Outcome) -> Self {
        let (model, findings, opaque_bytes, is_side, activity) = Default::default();
        let (verdict, context) = (Verdict::Killed, Context::new(protocol));
        Self { model, findings, verdict, opaque_bytes, is_side, activity, outcome, context }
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
