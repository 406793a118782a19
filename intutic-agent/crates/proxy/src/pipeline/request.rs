//! Checks the agent's request, and turns it into one that may be sent.

use bytes::Bytes;
use http::header::{ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_LENGTH, TRAILER};
use http::request::Parts;
use http::{HeaderValue, Request};
use hyper::body::{Body, Incoming};
use intutic_dlp::Report;
use intutic_egress::Grant;
use intutic_policy::judge::{McpJudgement, RequestHold};
use intutic_wire::json::Document;
use intutic_wire::{Protocol, Refusal, RefusalReply, Ungated, mcp};

use super::body::read_start;
use super::head::{self, Scheme};
use super::response::Expected;
use super::scan::{Scan, refuse_blocked, refuse_match};
use super::signing::Signing;
use super::upload::{Outgoing, Upload};
use super::{Cleared, Exchange, Pipeline, Stop, identity, ungated, websocket};

/// A body up to this size is scanned whole before any of the request leaves. A larger one streams.
const MAX_HELD_BYTES: u64 = 1 << 20;

impl Pipeline {
    pub(crate) async fn clear(
        &self,
        grant: &Grant,
        scheme: Scheme,
        exchange: &Exchange,
        request: Request<Incoming>,
    ) -> Result<(Cleared, Expected), Stop> {
        let (mut head, mut body) = request.into_parts();
        let with_body = (!body.is_end_stream()).then(|| grant.with_body());
        let grant = with_body.as_ref().unwrap_or(grant);
        let ask = grant.asks(&head::methods(&head), head.uri.path());
        let (in_head, signing) = self.clear_head(grant, scheme, exchange, &mut head)?;
        let protocol = Protocol::recognise(&head.method, head.uri.path())
            .filter(|protocol| !ungated::is_lookalike(*protocol, exchange.host(), &head));
        // The engine refuses a model request itself, so that it is recorded as one.
        if protocol.is_none() {
            self.refuse_if_killed()?;
        }
        let mut start = Vec::new();
        let mut forge =
            self.clear_forge((grant, scheme), exchange, &mut head, (&mut start, &mut body)).await?;
        let hold = forge.hold.take().or_else(|| ask.map(RequestHold::of_egress));
        let held =
            self.clear_action(exchange, hold.as_ref(), &mut head, (&mut start, &mut body)).await;
        let mut held = held.map_err(|stop| forge.explain(stop))?;
        if held.is_none() && protocol.is_none() && signing.as_ref().is_some_and(Signing::needs_body)
        {
            let limit = self.limits.model.request_bytes;
            held = Some(
                self.read_whole(exchange, &head, std::mem::take(&mut start), &mut body, limit)
                    .await?,
            );
        }
        let (mut body, mut expected) = match (protocol, held) {
            (Some(protocol), Some(sent)) => {
                self.clear_model_body(protocol, exchange, &mut head, &sent).await?
            }
            (Some(protocol), None) => {
                let limit = self.limits.model.request_bytes;
                let sent = self.read_whole(exchange, &head, start, &mut body, limit).await;
                let sent = sent.inspect_err(|_| exchange.note_protocol(protocol))?;
                self.clear_model_body(protocol, exchange, &mut head, &sent).await?
            }
            (None, Some(sent)) if !sent.is_empty() => {
                self.clear_read(exchange, &mut head, &sent).await?
            }
            (None, Some(_)) => (Outgoing::empty(), Expected::Plain),
            (None, None) => self.clear_body(exchange, &mut head, start, body).await?,
        };
        // Only model requests may be redacted. If this turned out to be another API, refuse it
        // instead.
        if let Some(found) = in_head.findings.first()
            && !matches!(expected, Expected::Model(_) | Expected::UngatedModel)
        {
            return Err(refuse_match(found, "the URL or a header"));
        }
        if let (Expected::Plain, Some(context)) = (&expected, self.redirects.take(&head.uri)) {
            exchange.note_protocol(context.protocol());
            expected = Expected::Model(context);
        }
        if let (Expected::Plain, Some(of_forge)) = (&expected, forge.expected) {
            expected = of_forge;
        }
        self.clear_ungated(exchange, &head, &expected)?;
        if self.vault.guards(exchange.host()) && !matches!(expected, Expected::Model(_)) {
            // Masking needs decoded bytes, and a download should arrive unchanged, so ask for no
            // compression.
            head.headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        }
        identity::remove_headers(&mut head);
        if let Some(signing) = signing {
            signing.sign(exchange, &mut head, &mut body).await?;
        }
        Ok((Cleared::new(head, body), expected))
    }

    fn clear_head(
        &self,
        grant: &Grant,
        scheme: Scheme,
        exchange: &Exchange,
        head: &mut Parts,
    ) -> Result<(Report, Option<Signing<'_>>), Stop> {
        let is_websocket = head::is_websocket(&head.headers);
        head::normalise(head, grant, scheme)?;
        if is_websocket {
            websocket::prepare(exchange.host(), head)?;
        }
        let report = self.scan_head(exchange, head)?;
        let signing = self.take_signature(grant, scheme, head)?;
        // Last, so that the real key is neither scanned nor logged.
        match self.vault.swap(exchange.host(), grant.port(), scheme == Scheme::Https, head) {
            Ok(_) => Ok((report, signing)),
            Err(error) => {
                Err(Stop::refused(403, "credential_denied", "credentials.bound_host", error))
            }
        }
    }

    async fn clear_body(
        &self,
        exchange: &Exchange,
        head: &mut Parts,
        mut start: Vec<u8>,
        mut body: Incoming,
    ) -> Result<(Outgoing, Expected), Stop> {
        if start.is_empty() && body.is_end_stream() {
            return Ok((Outgoing::empty(), Expected::Plain));
        }
        let declared = body.size_hint().exact().map(|rest| rest + start.len() as u64);
        let suspect = Protocol::suspect(head.uri.path());
        let is_held = if head.headers.contains_key(TRAILER) {
            false
        } else if declared.is_some_and(|length| length <= MAX_HELD_BYTES) {
            true
        } else {
            // Only these can hold a tool call or a conversation, which must be judged whole.
            head::is_json(&head.headers)
                && (suspect.is_some()
                    || Ungated::at(head.uri.path()).is_some()
                    || head::is_from_mcp_client(&head.headers)
                    || read_start(&mut body, &mut start).await?
                    || mcp::may_begin(&start))
        };
        if !is_held {
            let scan = Scan::new(self, exchange, head, false)?;
            let upload = Upload::new(start, body, scan, exchange.clone(), self);
            return Ok((Outgoing::streamed(upload), Expected::Plain));
        }

        let limit = self.limits.model.request_bytes.max(MAX_HELD_BYTES as usize);
        let sent = self.read_whole(exchange, head, start, &mut body, limit).await?;
        self.clear_read(exchange, head, &sent).await
    }

    async fn clear_read(
        &self,
        exchange: &Exchange,
        head: &mut Parts,
        sent: &Bytes,
    ) -> Result<(Outgoing, Expected), Stop> {
        let limits = self.limits.model;
        let is_spoken = |protocol: &Protocol| {
            let decoded = self.decode(head, sent);
            decoded.is_ok_and(|decoded| {
                self.host.work(decoded.len(), || {
                    protocol.is_plainly_spoken_by(&decoded, limits.json_depth)
                }) || *protocol == Protocol::Ollama
                    && ungated::is_addressed_to_ollama(exchange.host(), head)
                    && ungated::is_for_model(head, &decoded)
            })
        };
        match Protocol::suspect(head.uri.path()).filter(is_spoken) {
            Some(protocol) => self.clear_model_body(protocol, exchange, head, sent).await,
            None => self.clear_whole(exchange, head, sent),
        }
    }

    pub(super) fn clear_whole(
        &self,
        exchange: &Exchange,
        head: &mut Parts,
        body: &Bytes,
    ) -> Result<(Outgoing, Expected), Stop> {
        // A body that cannot be decoded within the limit is not MCP. The scan below deals with it.
        let decoded = self.decode_last(exchange, head, body).unwrap_or_default();
        self.host.work(decoded.len(), || self.clear_decoded(exchange, head, body, &decoded))
    }

    fn clear_decoded(
        &self,
        exchange: &Exchange,
        head: &mut Parts,
        body: &Bytes,
        decoded: &[u8],
    ) -> Result<(Outgoing, Expected), Stop> {
        let expected = match self.host.judge_mcp(|| exchange.caller(), decoded) {
            Some(McpJudgement { findings, refusal, watch }) => {
                exchange.note_mcp(watch.reports());
                exchange.note_findings(&findings);
                if let Some((refusal, reply)) = refusal {
                    return Err(Stop::RefusedWith(refusal, reply.into()));
                }
                Expected::Mcp(Box::new(watch))
            }
            None if self.vault.renews_login(exchange.host(), &head.uri, decoded) => Expected::Login,
            None if ungated::is_for_model(head, decoded) => Expected::UngatedModel,
            None => Expected::Plain,
        };

        let is_for_model = matches!(expected, Expected::UngatedModel);
        if is_for_model
            && !intutic_dlp::is_signed(head)
            && let Some((redacted, report)) = intutic_dlp::redact_json(&self.scanner, decoded)
        {
            exchange.note_scan(&report);
            refuse_blocked(&report, "the body")?;
            if report.changed() {
                head.headers.remove(CONTENT_ENCODING);
                return Ok((with_length(head, vec![redacted.into()]), expected));
            }
        }
        let scanned = Scan::new(self, exchange, head, is_for_model)?.whole(body);
        scanned.map_err(|stop| match (stop, &expected) {
            (Stop::Refused(refusal), Expected::Mcp(_)) => self.refuse_mcp(refusal, decoded),
            (stop, _) => stop,
        })?;
        Ok((with_length(head, vec![body.clone()]), expected))
    }

    /// Returns the refusal as a failed MCP call, which the client passes on to the model.
    fn refuse_mcp(&self, refusal: Refusal, request: &[u8]) -> Stop {
        let Ok(request) = Document::parse(request, self.limits.model.json_depth) else {
            return refusal.into();
        };
        let reply = RefusalReply::json_rpc(mcp::refusal_body(&request, &refusal.message));
        Stop::RefusedWith(refusal, reply.into())
    }

    fn scan_head(&self, exchange: &Exchange, head: &mut Parts) -> Result<Report, Stop> {
        let (scanner, credentials, path) = (&self.scanner, &self.credentials, head.uri.path());
        let report = match Protocol::recognise(&head.method, path).is_some()
            || Ungated::at(path).is_some()
        {
            true => intutic_dlp::redact_head(scanner, credentials, exchange.host(), head),
            false => intutic_dlp::scan_head(scanner, credentials, exchange.host(), head),
        };
        exchange.note_scan(&report);
        refuse_blocked(&report, "the URL or a header").map(|()| report)
    }
}

pub(super) fn with_length(head: &mut Parts, pieces: Vec<Bytes>) -> Outgoing {
    let length: usize = pieces.iter().map(Bytes::len).sum();
    if length > 0 || !head.method.is_safe() {
        head.headers.insert(CONTENT_LENGTH, length.into());
    }
    Outgoing::whole(pieces)
}
