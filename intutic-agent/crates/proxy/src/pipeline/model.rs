//! A request to a model: its judgement, and its wait for room in a budget.

use std::time::Duration;

use bytes::Bytes;
use http::StatusCode;
use http::header::CONTENT_ENCODING;
use http::request::Parts;
use intutic_host::CROWDED;
use intutic_policy::budget::Quote;
use intutic_policy::judge::{Judgement, Outcome, RequestHead};
use intutic_wire::Protocol;
use tokio::time::{Instant, sleep, timeout_at};

use super::request::with_length;
use super::response::Expected;
use super::scan::DLP_REFUSAL;
use super::upload::Outgoing;
use super::{Exchange, Pipeline, Stop, ungated};

/// How long a request waits for room in a budget, or for a store to recover. Every known client
/// waits this long without timing out.
const BUDGET_TIMEOUT: Duration = Duration::from_secs(120);
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(50);

impl Pipeline {
    pub(super) async fn clear_model_body(
        &self,
        protocol: Protocol,
        exchange: &Exchange,
        head: &mut Parts,
        sent: &Bytes,
    ) -> Result<(Outgoing, Expected), Stop> {
        let judged = self.judge(protocol, exchange, head, sent).await;
        let Some(mut judgement) = judged.inspect_err(|_| exchange.note_protocol(protocol))? else {
            self.refuse_if_killed()?;
            return self.clear_whole(exchange, head, sent);
        };
        exchange.note_protocol(judgement.context.protocol());
        exchange.note_judgement(&mut judgement);
        let body = match judgement.outcome {
            Outcome::Refuse(refusal) => return Err(refusal.into()),
            Outcome::Forward { edited_body: None } => vec![sent.clone()],
            Outcome::Forward { edited_body: Some(_) } if intutic_dlp::is_signed(head) => {
                if judgement.is_redacted {
                    let cause =
                        "the request is signed, so it cannot be redacted; take the secret out";
                    return Err(Stop::refused(400, DLP_REFUSAL, "dlp.signed_request", cause));
                }
                exchange.note_error(
                    "the request is signed, so the SOP text and our notes were left out",
                );
                vec![sent.clone()]
            }
            Outcome::Forward { edited_body: Some(edited) } => {
                head.headers.remove(CONTENT_ENCODING);
                edited
            }
        };
        Ok((with_length(head, body), Expected::Model(judgement.context)))
    }

    async fn judge(
        &self,
        protocol: Protocol,
        exchange: &Exchange,
        head: &Parts,
        sent: &Bytes,
    ) -> Result<Option<Judgement>, Stop> {
        let decoded = self.decode_last(exchange, head, sent)?;
        // Web applications have Ollama's paths too, and its framing would break their replies.
        if protocol == Protocol::Ollama
            && !ungated::is_addressed_to_ollama(exchange.host(), head)
            && !protocol.is_plainly_spoken_by(&decoded, self.limits.model.json_depth)
        {
            return Ok(None);
        }
        let (caller, path) = (exchange.caller(), head.uri.path());
        let head = RequestHead { caller, protocol, path, headers: &head.headers };
        let deadline = Instant::now() + BUDGET_TIMEOUT.min(self.limits.idle);
        // Queue behind the requests that already wait, or one that must run alone would starve.
        let mut place = None;
        if self.budget_queue.try_lock().is_err() {
            place = timeout_at(deadline, self.budget_queue.lock()).await.ok();
        }
        loop {
            let judge = || {
                let mut judgement = self.host.judge_request(head, &decoded)?;
                exchange.record_prompts(std::mem::take(&mut judgement.prompts));
                Some(judgement)
            };
            let judgement = self.in_flight.judge(decoded.len(), judge).await;
            if let Some(Judgement { outcome: Outcome::Refuse(refusal), .. }) = &judgement
                && self.is_answered_in_place(Some(refusal)).await
            {
                continue;
            }
            let Some(Judgement { waits_for: Some(quote), outcome, .. }) = &judgement else {
                return Ok(judgement);
            };
            if place.is_none() {
                place = timeout_at(deadline, self.budget_queue.lock()).await.ok();
            }
            if !self.wait_for_room(quote, deadline).await {
                return match outcome {
                    // Answer with a failure rather than a refusal, so that the client retries.
                    Outcome::Refuse(refusal) if refusal.rule == CROWDED => {
                        Err(Stop::failed(StatusCode::SERVICE_UNAVAILABLE, &refusal.message))
                    }
                    _ => Ok(judgement),
                };
            }
        }
    }

    async fn wait_for_room(&self, quote: &Quote, deadline: Instant) -> bool {
        tracing::info!("a request waits for room in a budget, or for the store of a shared cap");
        let mut pause = FIRST_PAUSE;
        while Instant::now() < deadline {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(2 * pause);
            if !self.host.is_crowded(quote) {
                return true;
            }
        }
        false
    }
}
