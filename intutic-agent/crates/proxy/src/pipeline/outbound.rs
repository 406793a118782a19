//! Judges git pushes and package uploads, whichever program makes them, and the requests that an
//! egress rule or a forge's rule holds for a person.

use std::time::Duration;

use bytes::Bytes;
use http::header::USER_AGENT;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use intutic_actions::{WireKind, on_wire};
use intutic_policy::judge::{RequestHold, WireJudgement};
use intutic_wire::{Refusal, RefusalReply};
use tokio::time::timeout;

use super::{Exchange, Pipeline, Stop, held};

/// How long a refused client may take to finish sending.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);

impl Pipeline {
    /// Returns the whole body if it had to be read for an approval. Otherwise any bytes that were
    /// read are left in `start`. `ask` is why the request is held, if it is.
    pub(super) async fn clear_action(
        &self,
        exchange: &Exchange,
        ask: Option<&RequestHold>,
        head: &mut Parts,
        (start, body): (&mut Vec<u8>, &mut Incoming),
    ) -> Result<Option<Bytes>, Stop> {
        let mut act = on_wire(&head.method, head.uri.path(), &head.headers);
        let is_push = act.is_some_and(|act| act.kind == WireKind::GitPush);
        // Before a large push, git tests its login with a body of four bytes, which can change no
        // ref.
        let is_gits =
            is_push && head.uri.query().is_none() && head.uri.path().ends_with("/git-receive-pack");
        if is_gits && body.size_hint().exact() == Some(4) {
            return Ok(None);
        }
        if let Some(push) = act.as_mut().filter(|_| is_push) {
            match self.read_push(exchange, head, (start, body), push).await {
                Err(Stop::Refused(refusal)) => {
                    return Err(refuse(exchange, refusal, is_push, head, body).await);
                }
                read => read?,
            }
        }
        let judge = |act, details: Option<&_>| {
            self.host.judge_action(
                (&exchange.caller(), exchange.sender().image.as_deref()),
                act,
                details,
            )
        };
        let mut judged = act.map(|act| judge(act, None));
        let is_held = judged.as_ref().is_some_and(|own| own.is_held);
        let is_asked = ask.is_some() && judged.as_ref().is_none_or(|own| own.outcome.is_ok());
        if let Some(Ok(pass)) = judged.as_ref().map(|own| &own.outcome) {
            exchange.note_pass(*pass);
        }
        let (mut sent, mut asked) = (None, Ok(()));
        if is_held || is_asked {
            let limit = self.limits.model.request_bytes;
            let whole = self.read_whole(exchange, head, std::mem::take(start), body, limit).await?;
            let whole = sent.insert(whole);
            held::drop_approval_id(head);
            let decoded = self.decode(head, whole)?;
            let mut request =
                self.host.work(decoded.len(), || held::details(head, &decoded, is_gits));
            // The address alone would stand for a push of any ref.
            request.line.take_if(|_| is_push && !is_gits);
            // The log has no query and no body, so the sender's command tells requests apart.
            if let Some(image) = &exchange.sender().image {
                request.summary +=
                    &format!(", from {}", image.program.recorded(self.host.engine()));
            }
            // One approval answers both kinds of hold.
            match act.filter(|_| is_held) {
                Some(act) => {
                    let again = || judge(act, Some(&request));
                    let again = self.with_person(again, |own| own.outcome.as_ref().err()).await;
                    again.outcome.iter().for_each(|pass| exchange.note_pass(*pass));
                    judged = Some(again);
                }
                None => {
                    let judge = || ask.map_or(Ok(()), |hold| self.host.judge_held(hold, &request));
                    asked = self.with_person(judge, |own| own.as_ref().err()).await;
                }
            }
        }
        let outcome = judged.map_or(Ok(()), |WireJudgement { findings, outcome, .. }| {
            exchange.note_findings(&findings);
            outcome.map(drop)
        });
        match outcome.and(asked) {
            Ok(()) => Ok(sent),
            Err(refusal) => Err(refuse(exchange, refusal, is_push, head, body).await),
        }
    }
}

async fn refuse(
    exchange: &Exchange,
    refusal: Refusal,
    is_push: bool,
    head: &Parts,
    body: &mut Incoming,
) -> Stop {
    let is_git =
        head.headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git/"));
    let stop = match (is_push && is_git).then(|| fatal_for_git(&refusal.message)) {
        Some(reply) => Stop::RefusedWith(refusal, reply.into()),
        None => refusal.into(),
    };
    exchange.note_stop(&stop);
    // These clients read the answer only once they have sent everything.
    let _ = timeout(DRAIN_TIMEOUT, async { while let Some(Ok(_)) = body.frame().await {} }).await;
    stop
}

/// Git shows only the status of an HTTP error, but it prints what comes on side band 3, and fails.
pub(super) fn fatal_for_git(message: &str) -> RefusalReply {
    let body = format!("{:04x}\u{3}{message}0000", message.len() + 5).into_bytes();
    RefusalReply { status: 200, content_type: "application/x-git-receive-pack-result", body }
}
