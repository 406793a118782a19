//! A model exchange as a line of the daily traces file, and a message on Valkey's trace channel.

mod line;

use std::sync::Arc;
use std::time::Instant;

use intutic_evidence::event::Llm;
use intutic_policy::{Activity, Finding};
use jiff::Timestamp;

use self::line::Line;
use crate::state::{Presence, Traces};

pub(super) struct Tracer {
    traces: Arc<Traces>,
    presence: Arc<Presence>,
}

/// What a trace has beyond the event log's record, and the findings from which both are written.
pub(super) struct Details {
    began: Instant,
    pub(super) is_side: bool,
    pub(super) answering_model: Option<String>,
    pub(super) activity: Activity,
    pub(super) findings: Vec<Finding>,
}

/// Written when it is dropped, and so also if its task never runs.
struct Due(Arc<Tracer>, Box<Llm>, Details);

impl Drop for Due {
    fn drop(&mut self) {
        self.0.write(&self.1, &self.2);
    }
}

impl Default for Details {
    fn default() -> Self {
        let (is_side, answering_model, activity, findings) = Default::default();
        Self { began: Instant::now(), is_side, answering_model, activity, findings }
    }
}

impl Tracer {
    pub(super) fn new(traces: Arc<Traces>, presence: Arc<Presence>) -> Self {
        Self { traces, presence }
    }

    /// It is no evidence, so it is written once the reply has gone to the agent.
    pub(super) fn trace(self: &Arc<Self>, llm: Box<Llm>, details: Details) {
        let due = Due(self.clone(), llm, details);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn(async move { drop(due) });
        }
    }

    fn write(&self, llm: &Llm, details: &Details) {
        let (now, session) = (Timestamp::now(), &self.presence.session);
        let trace = Line::new(&self.presence, now, llm, details);
        let line = serde_json::to_string(&trace).unwrap_or_default() + "\n";
        self.traces.append(now, line.as_bytes());
        if let Some(remote) = self.presence.commons.remote() {
            // The store reports its own failures.
            let _ = remote.publish(session, line.trim_end());
        }
    }
}
