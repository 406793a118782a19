//! The rules that refuse a host, whatever allows it.

use intutic_wire::Refusal;

use crate::{Host, Rule, address, is_among_any_host, refusal};

/// How every message about the managed policy names it, before its path.
pub const MANAGED_POLICY: &str = "the managed policy";

#[derive(Clone, Debug)]
pub(super) struct Denial {
    pub(super) rule: Rule,
    pub(super) by: Denier,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Denier {
    /// A person gave it during the run, and may take it back.
    Person,
    Policy,
    /// The managed policy, by its path.
    Managed(String),
}

impl Denial {
    /// A rule with no port denies every port, since the host is what was refused.
    pub(super) fn concerns(&self, host: &Host, port: u16) -> bool {
        let is_any = self.rule.is_for_any_host() && is_among_any_host(host, port);
        let inner = match host {
            Host::Address(own) => address::embedded(*own).map(|v4| Host::Address(v4.into())),
            Host::Name(_) => None,
        };
        self.rule.port().is_none_or(|own| own == port)
            && (is_any || self.rule.covers(host) || inner.is_some_and(|own| self.rule.covers(&own)))
    }

    pub(super) fn refusal(&self, subject: &str) -> Refusal {
        let because = format!("refuses {subject}, with `{}` under `deny`", self.rule);
        let cause = match &self.by {
            Denier::Person => format!("the person who runs this session refused {subject}"),
            Denier::Policy => format!("the policy {because}"),
            Denier::Managed(file) => format!("{MANAGED_POLICY} {file} {because}"),
        };
        refusal("egress.denied", format!("{cause}; go on without it"))
    }
}
