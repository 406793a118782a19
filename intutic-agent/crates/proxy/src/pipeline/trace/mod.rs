//! A model exchange as a line of the daily traces file, and a message on Valkey's trace channel.

mod line;

use std::sync::Arc;
use std::time::{Duration, Instant};

use intutic_evidence::event::Llm;
use intutic_host::{Background, LiveRun, Traces};
use intutic_policy::{Activity, Engine, Finding, UnscrubbedActivity};
use jiff::Timestamp;

use self::line::Line;

pub struct Tracer {
    pub traces: Arc<Traces>,
    pub run: Arc<LiveRun>,
    pub background: Background,
}

/// What a trace needs beyond the event log's record, and the findings that go in both.
pub(super) struct Details {
    began: Instant,
    pub(super) is_side: bool,
    pub(super) answering_model: Option<String>,
    pub(super) activity: UnscrubbedActivity,
    pub(super) findings: Vec<Finding>,
}

impl Default for Details {
    fn default() -> Self {
        let (is_side, answering_model, activity, findings) = Default::default();
        Self { began: Instant::now(), is_side, answering_model, activity, findings }
    }
}

impl Tracer {
    /// A trace is not evidence, so it is written in the background and the reply does not wait.
    pub(super) fn trace(
        self: &Arc<Self>,
        engine: Arc<Engine>,
        llm: Box<Llm>,
        mut details: Details,
    ) {
        let (tracer, now, latency) = (self.clone(), Timestamp::now(), details.began.elapsed());
        self.background.add(move || {
            let activity = engine.scrub_activity(std::mem::take(&mut details.activity));
            tracer.write(now, latency, &llm, (&details, &activity));
        });
    }

    fn write(&self, now: Timestamp, latency: Duration, llm: &Llm, details: (&Details, &Activity)) {
        let trace = Line::new(&self.run, now, latency, llm, details);
        let line = serde_json::to_string(&trace).unwrap_or_default() + "\n";
        self.traces.append(now, line.as_bytes());
        if let Some(remote) = self.run.shared.remote() {
            // The store reports its own failures.
            let _ = remote.publish(&self.run.session, line.trim_end());
        }
    }
}
