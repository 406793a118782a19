//! Tells the model of refused traffic other than its own. A client seldom passes the reason on: it
//! shows a bare 403, or reports that a package does not exist.

use intutic_egress::{Host, MANAGED_POLICY, Outgoing, Rule, spelled};
use intutic_wire::Refusal;

use super::Program;
use crate::engine::Engine;
use crate::session::{Notice, OpenCall};

/// How an egress refusal starts to name the rule that would permit the traffic.
const PERMIT: &str = ", run with --allow ";
const PERSONS_DENIAL: &str = "egress.denied";

/// A connection or a request that was refused.
pub struct RefusedTraffic<'a> {
    pub host: &'a Host,
    pub port: u16,
    pub refusal: &'a Refusal,
    /// The program that sent it, if that is known.
    pub program: Option<&'a Program>,
    /// Whether a harness may have sent it for itself, as when it looks for updates or plugins.
    pub may_be_errand: bool,
}

impl RefusedTraffic<'_> {
    /// Queues a notice for the next turn of the agent that caused the traffic.
    pub fn tell_model(&self, engine: &Engine) {
        let host = self.host.to_string();
        let started = self.program.and_then(|program| program.call.as_ref());
        let unasked_command = started.is_none().then_some(&[][..]);
        if (Outgoing { unasked_command, ..Outgoing::to(self.host, self.port) }).is_background() {
            return;
        }
        let text = self.wording(engine);
        let session = &mut *engine.session();
        // A tool that runs no command does its work in the harness's own process.
        let is_in_process = |own: &&mut OpenCall| !own.call.reading.runs();
        let tools = Vec::from_iter(session.open_calls.running().filter(is_in_process));
        if self.may_be_errand && started.is_none() && tools.is_empty() {
            return;
        }
        let names_host = |own: &&&mut OpenCall| {
            own.call.reading.manifest.iter().any(|change| change.target.contains(&host))
        };
        let naming = || tools.iter().find(names_host).map(|own| own.runner);
        let runner = started.map(|call| call.runner).or_else(naming);
        // A script may hide that its deploy was stopped, so each such try is told.
        let is_repeated = started.is_some() && !self.refusal.rule.starts_with("egress.");
        session.briefings.notices.add(Notice::new(runner, &text, is_repeated));
    }

    fn wording(&self, engine: &Engine) -> String {
        let Refusal { rule, message, .. } = self.refusal;
        let host = engine.reportable(&spelled(self.host, self.port));
        if rule == PERSONS_DENIAL && !message.contains(MANAGED_POLICY) {
            return format!(
                "The sandbox refused traffic to {host} (rule {rule}). That is the person's own \
                 decision, so go on without it"
            );
        }
        let Some(permit) = permitting_rule(self.refusal) else {
            return format!("Traffic to {host} was refused: {}", engine.scanner.redact(message));
        };
        let (front, path) = permit.split_at(permit.find('/').unwrap_or(permit.len()));
        let permit = engine.reportable(front) + &engine.scanner.scrub_path(path);
        let is_word = permit.chars().all(|c| c.is_ascii_alphanumeric() || ".-_:".contains(c));
        let quote = if is_word { "" } else { "'" };
        format!(
            "The sandbox refused traffic to {host} (rule {rule}). The person can allow it from \
             outside with `intutic allow {quote}{permit}{quote}`, and add `--save` to keep that"
        )
    }
}

/// The egress rule that the refusal gives as its way out.
fn permitting_rule(Refusal { rule, message, .. }: &Refusal) -> Option<&str> {
    let (_, permit) = message.rsplit_once(PERMIT).filter(|_| rule.starts_with("egress."))?;
    let permit = permit.trim_matches('\'');
    // A message may quote the agent, whose text must not pass for a rule.
    (permit.parse::<Rule>().is_ok() && !permit.contains(['\'', '`'])).then_some(permit)
}
