//! The provider's end of the benchmark: a fixed reply, and a check of what arrived.

use std::sync::Arc;

use anyhow::{Result, ensure};
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::BodyExt;
use intutic_tests::body::{self, Body};
use intutic_tests::{Host, PROVIDER_HOST, TestNet};
use tokio::sync::Mutex;

use super::conversation::HISTORY_KEY;

pub(super) const SOP_PROSE: &str = "Deployments go through the pipeline.";

const REPLY: &str = r#"{"id":"msg_01Bench","type":"message","role":"assistant","model":"claude-sonnet-4-5","content":[{"type":"text","text":"I will read on."}],"stop_reason":"end_turn","stop_sequence":null,"usage":{"input_tokens":1000,"output_tokens":6}}"#;

pub(super) struct Upstream {
    pub(super) host: Host,
    tally: Arc<Mutex<Tally>>,
}

#[derive(Default)]
struct Tally {
    expected: Arc<[String]>,
    received: usize,
    whole: usize,
    with_sop: usize,
    /// Used again for each request: time spent here pads every path and flatters the ratios.
    buffer: Vec<u8>,
}

impl Upstream {
    pub(super) fn start(net: &TestNet) -> Self {
        let tally = Arc::<Mutex<Tally>>::default();
        let shared = tally.clone();
        let host = net.host(PROVIDER_HOST).http1_only().without_recording_requests();
        Self { host: host.serve(move |request| answer(request, shared.clone())), tally }
    }

    pub(super) fn expect(&self, bodies: &Arc<[String]>) {
        *self.tally.blocking_lock() = Tally { expected: bodies.clone(), ..Tally::default() };
    }

    /// Fails unless each expected history arrived once, in order and byte for byte.
    pub(super) fn check(&self, with_sop: bool) -> Result<()> {
        let tally = self.tally.blocking_lock();
        let (sent, received, whole) = (tally.expected.len(), tally.received, tally.whole);
        ensure!(
            received == sent && whole == sent,
            "of {sent} requests, {received} arrived, {whole} whole"
        );
        let due = if with_sop { sent } else { 0 };
        ensure!(tally.with_sop == due, "{} requests had the SOP's text, not {due}", tally.with_sop);
        Ok(())
    }
}

async fn answer(mut request: Request<Body>, tally: Arc<Mutex<Tally>>) -> Response<Body> {
    let mut tally = tally.lock().await;
    tally.buffer.clear();
    while let Some(Ok(frame)) = request.frame().await {
        tally.buffer.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
    }
    tally.count();
    let reply = Response::builder().header(CONTENT_TYPE, "application/json");
    reply.body(body::full(REPLY)).expect("a valid header")
}

impl Tally {
    fn count(&mut self) {
        let history =
            self.expected.get(self.received).and_then(|sent| sent.split_once(HISTORY_KEY));
        self.received += 1;
        if let Some(opening) =
            history.and_then(|(_, history)| self.buffer.strip_suffix(history.as_bytes()))
        {
            self.whole += 1;
            self.with_sop += usize::from(String::from_utf8_lossy(opening).contains(SOP_PROSE));
        }
    }
}
