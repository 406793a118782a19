//! Which refused hosts a person may be asked about.

use crate::address::{Reach, reach};
use crate::{Egress, Grant, Host, Outgoing, spelled};

impl Egress {
    /// The grant that a rule for exactly this host would give. There is none if the policy or a
    /// person has spoken of the host already, or if it is not one to allow at the press of a key.
    pub fn offer(&self, host: &Host, port: u16) -> Option<Grant> {
        let is_new = match self.grant(host, port) {
            Ok(grant) => grant.is_only_for_reading(),
            Err(refusal) => refusal.rule == "egress.default_deny",
        };
        let is_ordinary = match host {
            Host::Name(_) => !host.is_loopback() && !Outgoing::to(host, port).is_background(),
            Host::Address(address) => matches!(reach(*address), Reach::Public | Reach::Private),
        };
        if !is_new || !is_ordinary || self.has_denial(host, port) || self.managed.locks_hosts {
            return None;
        }
        let alone = Self::new(vec![spelled(host, port).parse().ok()?], false);
        let alone = Self { managed: self.managed.clone(), ..alone };
        let grant = alone.asking(self.asks.clone()).grant(host, port).ok()?;
        Some(Grant { is_named_exactly: true, ..grant })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_host_that_nobody_has_spoken_of_is_offered() {
        let rules = |texts: &[&str]| Vec::from_iter(texts.iter().map(|own| own.parse().unwrap()));
        for read in [&[][..], &["GET *"]] {
            let allowed = [&["known.example.com", "GET narrow.example.com/a"], read].concat();
            let egress = Egress::new(rules(&allowed), false).denying(rules(&["no.example.com"]));
            let is_offered = |host, port| egress.offer(&Host::parse(host).unwrap(), port).is_some();
            assert!(is_offered("new.example.com", 443) && is_offered("10.1.2.3", 8080));
            assert!(is_offered("known.example.com", 22));
            for host in [
                "known.example.com",
                "narrow.example.com",
                "no.example.com",
                "localhost",
                "169.254.169.254",
                "statsig.anthropic.com",
            ] {
                assert!(!is_offered(host, 443), "{host}");
            }
        }
    }
}
