//! Writes each exchange's final record, and settles the model exchanges that were abandoned.

use std::io;
use std::sync::Arc;

use intutic_evidence::event::{self, Event, Http, Llm, Mcp, McpMessage};
use intutic_host::{Background, Host, Journal};

use super::Tracer;
use super::bill::Bill;
use super::records::logged;
use super::trace::Details;

/// What is known of an exchange when it is over.
pub(super) struct Ended {
    pub(super) record: event::Exchange,
    pub(super) llm: Option<Llm>,
    pub(super) mcp: Option<Vec<McpMessage>>,
    pub(super) ungated_api: Option<String>,
    pub(super) details: Details,
    pub(super) bill: Bill,
}

pub(super) struct Closer {
    host: Arc<Host>,
    journal: Arc<Journal>,
    tracer: Option<Arc<Tracer>>,
    /// Settling may wait for a store, so it does not share the thread that writes the traces.
    abandoned: Background,
}

impl Closer {
    pub(super) fn start(
        host: Arc<Host>,
        journal: Arc<Journal>,
        tracer: Option<Tracer>,
    ) -> io::Result<Self> {
        Ok(Self { host, journal, tracer: tracer.map(Arc::new), abandoned: Background::start()? })
    }

    /// Logs a settled exchange at once. If the client left or the run ended before the exchange was
    /// settled, the closer's own thread settles it and then logs it.
    pub(super) fn close(self: &Arc<Self>, mut ended: Ended) {
        if ended.bill.is_settled() {
            return self.log(ended);
        }
        let closer = self.clone();
        self.abandoned.add(move || {
            ended.bill.settle(&closer.host);
            closer.log(ended);
        });
        self.abandoned.hurry();
    }

    /// Blocks until every exchange that has ended is settled and logged.
    pub(super) fn drain(&self) {
        self.abandoned.flush();
    }

    fn log(&self, Ended { record, llm, mcp, ungated_api, details, bill }: Ended) {
        let exchange =
            event::Exchange { findings: details.findings.iter().map(logged).collect(), ..record };
        let event = match (llm, mcp) {
            (Some(mut llm), _) => {
                bill.enter_in(&mut llm);
                Event::Llm(Box::new(Llm { exchange, ..llm }))
            }
            (None, Some(messages)) => Event::Mcp(Mcp { exchange, messages }),
            (None, None) => {
                Event::Http(Http { exchange, ungated_model: ungated_api.is_some(), ungated_api })
            }
        };
        self.journal.record(&event);
        if let Some(event::Exchange { request, host, status, verdict, .. }) = event.exchange() {
            tracing::debug!(request, host, status, ?verdict, "an exchange has ended");
        }
        if let (Event::Llm(llm), Some(tracer)) = (event, &self.tracer) {
            tracer.trace(self.host.engine().clone(), llm, details);
        }
    }
}
