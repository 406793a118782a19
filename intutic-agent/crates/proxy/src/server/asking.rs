//! Asks the person at the terminal about a host that no rule allows.
//!
//! On a web port the question comes with the request and not with the connection. The person then
//! sees what is asked for, and the client's short limit for a TLS handshake does not run out.
//! Nothing is looked up or dialled before the answer.

use std::sync::OnceLock;

use http::Request;
use hyper::body::{Body, Incoming};
use intutic_egress::{Grant, Outgoing, spelled};
use intutic_host::questions::{NewHost, Topic};
use intutic_wire::Refusal;
use tokio::sync::Notify;

use super::flow::{Admission, Flow};
use crate::pipeline::Stop;

/// How much of a command line or a URL the question shows.
const SHOWN_BYTES: usize = 4096;

/// The state of a flow that is being served although no rule allowed it.
#[derive(Default)]
pub(super) struct Provisional {
    /// What became of its first request. If that was refused, the whole flow is logged as denied,
    /// and so it must forward nothing later.
    first: OnceLock<Result<(), Refusal>>,
    denied: Notify,
}

impl Flow {
    /// Admits a new connection, if need be provisionally or after a question.
    pub(super) async fn admit(&self) -> Admission {
        let admission = self.by_rules();
        match admission.is_err().then(|| self.offer(None)).flatten() {
            None => admission,
            Some(offer) if offer.raw_rule().is_some() => self.ask(offer, None).await,
            Some(offer) => {
                let _ = self.provisional.set(Provisional::default());
                Ok(offer)
            }
        }
    }

    /// Returns a new grant for `request`, unless `grant`, which the connection got, still holds.
    pub(super) async fn readmit(
        &self,
        grant: &Grant,
        (scheme, request): (&str, &Request<Incoming>),
    ) -> Result<Option<Grant>, Stop> {
        let provisional = self.provisional.get();
        if let Some(Err(refusal)) = provisional.and_then(|own| own.first.get()) {
            return Err(Stop::FlowDenied(refusal.clone()));
        }
        // A person may have allowed or denied more since the connection was opened.
        let is_stale = grant.is_partial() || self.proxy.egress.has_denial(&self.host, self.port);
        if !is_stale && provisional.is_none() {
            return Ok(None);
        }
        let mut admission = self.by_rules();
        let (method, uri) = (request.method().as_str(), request.uri());
        let is_admitted = admission.as_ref().is_ok_and(|grant| {
            let with_body = (!request.body().is_end_stream()).then(|| grant.with_body());
            with_body.as_ref().unwrap_or(grant).check_request(&[method], uri.path()).is_ok()
        });
        if !is_admitted && let Some(offer) = self.offer(Some(uri.path())) {
            let target = uri.path_and_query().map_or("", |target| target.as_str());
            let line = format!("{method} {scheme}://{}{target}", spelled(&self.host, self.port));
            admission = self.ask(offer, Some(&line)).await;
        }
        if let Some(Provisional { first, denied }) = provisional {
            let decide = || admission.clone().map(drop).map_err(|refusal| self.deny(refusal));
            if let Err(refusal) = first.get_or_init(decide) {
                denied.notify_one();
                return Err(Stop::FlowDenied(refusal.clone()));
            }
        }
        Ok(Some(admission?))
    }

    /// Completes only if this flow is provisional, once it has been denied.
    pub(super) async fn denied_at_last(&self) {
        match self.provisional.get() {
            Some(provisional) => provisional.denied.notified().await,
            None => std::future::pending().await,
        }
    }

    /// Logs the denial of a provisional flow that has ended before its first request.
    pub(super) fn deny_if_undecided(&self) {
        if let (Some(own), Err(refusal)) = (self.provisional.get(), self.by_rules()) {
            let _ = own.first.get_or_init(|| Err(self.deny(refusal)));
        }
    }

    fn by_rules(&self) -> Admission {
        self.proxy.egress.grant(&self.host, self.port)
    }

    /// The grant that a person could give. A name that holds a secret is never offered.
    fn offer(&self, path: Option<&str>) -> Option<Grant> {
        let unasked_command = self.sender.unasked_command();
        let outgoing = Outgoing { host: &self.host, port: self.port, path, unasked_command };
        let (proxy, name) = (&self.proxy, self.host.to_string());
        let may_ask = proxy.pipeline.questions.is_open()
            && proxy.pipeline.refuse_if_killed().is_ok()
            && !outgoing.is_background()
            && proxy.scanner.scrub(&name) == name;
        may_ask.then(|| proxy.egress.offer(&self.host, self.port)).flatten()
    }

    async fn ask(&self, offer: Grant, request: Option<&str>) -> Admission {
        let shown = |text: &str| self.proxy.scanner.scrub_and_cut(text, SHOWN_BYTES);
        let topic = Topic::NewHost(NewHost {
            host: self.host.clone(),
            port: self.port,
            program: shown(&self.sender.command()),
            request: request.map(shown),
        });
        // Any answer but "once" has changed the rules by now.
        if self.proxy.pipeline.questions.ask(topic).await { Ok(offer) } else { self.by_rules() }
    }
}
