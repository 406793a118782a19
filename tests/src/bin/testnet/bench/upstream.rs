//! The provider's end of the benchmark: a fixed reply, and a count of what arrived.

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use bytes::Bytes;
use http::header::CONTENT_TYPE;
use http::{Method, Request, Response};
use http_body_util::BodyExt;
use intutic_tests::body::{self, Body};
use intutic_tests::{Host, PROVIDER_HOST, TestNet};

use super::conversation::{HISTORY_KEY, Plan};

pub(super) const SOP_PROSE: &str = "Deployments go through the pipeline.";

const REPLY: &str = r#"{"id":"msg_01Bench","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[{"type":"text","text":"I will read on."}],"stop_reason":"end_turn","stop_sequence":null,"usage":{"input_tokens":1000,"output_tokens":6}}"#;
/// Only this much of a body is looked at: time spent here pads every path and flatters the ratios.
const OPENING_BYTES: usize = 1000;

pub(super) struct Upstream {
    pub(super) host: Host,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Debug, Default, PartialEq)]
struct Tally {
    requests: usize,
    history_bytes: usize,
    with_sop: usize,
}

impl Upstream {
    /// A `GET /N` gets N copies of `block`.
    pub(super) fn start(net: &TestNet, block: Bytes) -> Self {
        let tally = Arc::<Mutex<Tally>>::default();
        let shared = tally.clone();
        let host = net.host(PROVIDER_HOST).http1_only().without_recording_requests();
        let host = host.serve(move |request| answer(request, block.clone(), shared.clone()));
        Self { host, tally }
    }

    /// Fails unless just the requests of `plan` have arrived since the last check, each whole.
    pub(super) fn check(&self, plan: &Plan, has_sop: bool) -> Result<()> {
        let arrived = std::mem::take(&mut *self.tally.lock().expect("no panic"));
        let (requests, history_bytes) = (plan.lines.len(), plan.history_bytes);
        let due = Tally { requests, history_bytes, with_sop: if has_sop { requests } else { 0 } };
        ensure!(arrived == due, "the provider got {arrived:?}, not {due:?}");
        Ok(())
    }
}

async fn answer(
    mut request: Request<Body>,
    block: Bytes,
    tally: Arc<Mutex<Tally>>,
) -> Response<Body> {
    if request.method() == Method::GET {
        let copies = request.uri().path()[1..].parse().unwrap_or_default();
        return Response::new(body::repeated(block, copies));
    }
    let (mut opening, mut length) = (Vec::new(), 0);
    while let Some(Ok(frame)) = request.frame().await {
        let data = frame.into_data().unwrap_or_default();
        opening.extend_from_slice(&data[..data.len().min(OPENING_BYTES - opening.len())]);
        length += data.len();
    }
    let (opening, mut tally) = (String::from_utf8_lossy(&opening), tally.lock().expect("no panic"));
    tally.requests += 1;
    tally.history_bytes += length - opening.find(HISTORY_KEY).unwrap_or_default();
    tally.with_sop += usize::from(opening.contains(SOP_PROSE));
    let reply = Response::builder().header(CONTENT_TYPE, "application/json");
    reply.body(body::full(REPLY)).expect("a valid header")
}
