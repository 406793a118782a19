//! Recognises the records of what a harness sends by itself, such as telemetry or a check for
//! updates. Its refusal is no news to anyone.

use std::collections::HashSet;

use intutic_egress::{Host, Outgoing};
use intutic_evidence::event::Event;

#[derive(Default)]
pub(crate) struct BackgroundTraffic {
    /// Those in progress, since only a request's first record has its path.
    requests: HashSet<u64>,
}

impl BackgroundTraffic {
    /// Whether `event` is the outcome of such traffic. It must be given every record, in order.
    pub(crate) fn includes(&mut self, event: &Event) -> bool {
        match event {
            Event::Denied { host, port, .. } => {
                Host::parse(host).is_some_and(|host| Outgoing::to(&host, *port).is_background())
            }
            Event::Request { request, host, path, .. } => {
                let is_own = Host::parse(host)
                    .is_some_and(|host| Outgoing::request(&host, path).is_background());
                self.requests.extend(is_own.then_some(request));
                false
            }
            _ => event.exchange().is_some_and(|own| self.requests.remove(&own.request)),
        }
    }
}
