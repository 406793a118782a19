//! Git pushes and package uploads, which the ordering rules gate whichever script makes them.

use std::time::Duration;

use http::header::USER_AGENT;
use http::request::Parts;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use intutic_policy::actions::{WireKind, on_wire};
use intutic_policy::{RefusalReply, WireJudgement};
use tokio::time::timeout;

use super::{Exchange, Pipeline, Stop};

/// How long a refused client may take to finish sending.
const DRAIN_PATIENCE: Duration = Duration::from_secs(30);

impl Pipeline {
    pub(super) async fn clear_action(
        &self,
        exchange: &Exchange,
        head: &Parts,
        mut body: Incoming,
    ) -> Result<Incoming, Stop> {
        let Some(act) = on_wire(&head.method, head.uri.path(), &head.headers) else {
            return Ok(body);
        };
        let is_push = act.kind == WireKind::GitPush;
        // Before a large push, git tries its login with four bytes, which can change no ref.
        if is_push && body.size_hint().exact() == Some(4) {
            return Ok(body);
        }
        let WireJudgement { findings, outcome } =
            self.engine.judge_wire_of(&exchange.caller(), act);
        exchange.note_findings(&findings);
        let refusal = match outcome.map(|pass| exchange.note_pass(pass)) {
            Ok(()) => return Ok(body),
            Err(refusal) => refusal,
        };
        let is_git =
            head.headers.get(USER_AGENT).is_some_and(|agent| agent.as_bytes().starts_with(b"git/"));
        let stop = match (is_push && is_git).then(|| fatal_for_git(&refusal.message)) {
            Some(reply) => Stop::RefusedWith(refusal, reply),
            None => refusal.into(),
        };
        exchange.note_stop(&stop);
        // These clients read the answer only once they have sent everything.
        let _ =
            timeout(DRAIN_PATIENCE, async { while let Some(Ok(_)) = body.frame().await {} }).await;
        Err(stop)
    }
}

/// Git shows only the status of an HTTP error, but it prints what comes on side band 3, and fails.
fn fatal_for_git(message: &str) -> RefusalReply {
    let body = format!("{:04x}\u{3}{message}0000", message.len() + 5).into_bytes();
    RefusalReply { status: 200, content_type: "application/x-git-receive-pack-result", body }
}
