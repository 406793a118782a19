//! Judges the process behind a connection, before any of its bytes is forwarded.

use http::{HeaderMap, Method};
use intutic_evidence::event::{Event, ProcessAction};
use intutic_host::{Connection, Image};
use intutic_policy::Caller;
use intutic_policy::judge::{Decision, ProcessJudgement, Traffic};
use intutic_wire::Refusal;

use super::records::{logged, logged_fate};
use super::{Origin, Pipeline, Stop, is_websocket};
use crate::lineage;

impl Pipeline {
    /// [`Self::clear_process`] for an HTTP request.
    pub(crate) async fn clear_sender(
        &self,
        origin: &Origin<'_>,
        (method, headers): (&Method, &HeaderMap),
    ) -> Result<(), Stop> {
        let only_reads = method.is_safe() && !is_websocket(headers);
        let traffic = if only_reads { Traffic::Download } else { Traffic::Request };
        let Err(refusal) = self.clear_process(origin, traffic).await else { return Ok(()) };
        let Some(mut reply) = refusal.as_text_for(headers) else { return Err(refusal.into()) };
        // The exchange redacts only the replies that it makes itself.
        reply.body = self.scanner.redact(&String::from_utf8_lossy(&reply.body)).into_owned().into();
        Err(Stop::RefusedWith(refusal, reply.into()))
    }

    /// Returns once the actions of the process and of its ancestors may go ahead, which can take as
    /// long as a person needs to approve them. Most processes have none.
    pub(crate) async fn clear_process(
        &self,
        origin: &Origin<'_>,
        traffic: Traffic,
    ) -> Result<(), Refusal> {
        let Origin { sender, host, .. } = origin;
        let Some(image) = sender.image.as_deref().filter(|_| sender.awaits_verdict()) else {
            return Ok(());
        };
        self.refuse_if_killed()?;

        let identity = sender.identity(&self.launches, &self.host, &self.scanner);
        let (harness, launches) = (&*identity.harness, &*identity.launches);
        let caller = Caller { harness, launches, prefix: None, host: &host.to_string() };
        // A variable such as `RAILS_ENV=test` can show that a command deletes only test data.
        let variables = &sender.pid().map(lineage::environment).unwrap_or_default();
        let is_to_host_port = **host == intutic_egress::Host::localhost();
        let connection = Connection { variables, traffic, is_to_host_port };
        let log = |image: &Image, judgement: &ProcessJudgement| self.log(origin, image, judgement);
        Box::pin(self.host.judge_process((image, &caller), connection, log)).await
    }

    fn log(
        &self,
        origin: &Origin<'_>,
        image: &Image,
        ProcessJudgement { decision, findings, .. }: &ProcessJudgement,
    ) -> Result<(), Refusal> {
        let Some(Decision { summary, actions, fate, rule, reason, approval, .. }) =
            decision.clone()
        else {
            return Ok(());
        };
        let action = ProcessAction {
            exec: image.number,
            flow: origin.flow,
            host: origin.host.to_string(),
            port: origin.port,
            actions: actions.into_iter().map(str::to_owned).collect(),
            fate: logged_fate(fate),
            approval_id: approval,
            summary,
            rule,
            reason,
            findings: findings.iter().map(logged).collect(),
        };
        self.journal.announce(&Event::Action(Box::new(action))).map_err(|error| {
            Refusal::unchecked(503, "GOVERNANCE_UNAVAILABLE", "evidence.log", &error.to_string())
        })
    }
}
