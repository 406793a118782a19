//! Git pushes and package uploads, which the ordering rules gate whichever script makes them.

use http::header::USER_AGENT;
use http::request::Parts;
use intutic_policy::actions::{WireKind, on_wire};
use intutic_policy::{RefusalReply, WireJudgement};

use super::{Exchange, Pipeline, Stop};

impl Pipeline {
    pub(super) fn clear_action(
        &self,
        exchange: &Exchange,
        head: &Parts,
        length: Option<u64>,
    ) -> Result<(), Stop> {
        let Some(act) = on_wire(&head.method, head.uri.path(), &head.headers) else {
            return Ok(());
        };
        let agent = head.headers.get(USER_AGENT).map_or(&[][..], |value| value.as_bytes());
        let is_push = act.kind == WireKind::GitPush;
        // Before a large push, git tries its login with four bytes, which can change no ref.
        if is_push && length == Some(4) {
            return Ok(());
        }
        let WireJudgement { findings, outcome } = self.engine.judge_wire(act);
        exchange.note_findings(&findings);
        outcome.map(|pass| exchange.note_pass(pass)).map_err(|refusal| {
            if !is_push || !agent.starts_with(b"git/") {
                return refusal.into();
            }
            let reply = fatal_for_git(&refusal.message);
            Stop::RefusedWith(refusal, reply)
        })
    }
}

/// Git shows only the status of an HTTP error, but it prints what comes on side band 3, and fails.
fn fatal_for_git(message: &str) -> RefusalReply {
    let body = format!("{:04x}\u{3}{message}\n0000", message.len() + 6).into_bytes();
    RefusalReply { status: 200, content_type: "application/x-git-receive-pack-result", body }
}
