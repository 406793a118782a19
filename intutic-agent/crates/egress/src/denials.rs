//! The rules that refuse a host, whatever allows it.

use intutic_wire::Refusal;

use crate::{Host, Rule, is_among_any_host, refusal};

#[derive(Clone, Debug)]
pub(super) struct Denial {
    pub(super) rule: Rule,
    /// A person gave it during the run, and may take it back.
    pub(super) is_live: bool,
}

impl Denial {
    /// A rule with no port denies every port, since the host is what was refused.
    pub(super) fn concerns(&self, host: &Host, port: u16) -> bool {
        let is_any = self.rule.is_for_any_host() && is_among_any_host(host, port);
        self.rule.port().is_none_or(|own| own == port) && (is_any || self.rule.covers(host))
    }

    pub(super) fn refusal(&self, subject: &str) -> Refusal {
        let rule = &self.rule;
        let cause = match self.is_live {
            true => format!("the person who runs this session refused {subject}"),
            false => format!("the policy refuses {subject}, with `{rule}` under `deny`"),
        };
        refusal("egress.denied", format!("{cause}; go on without it"))
    }
}
