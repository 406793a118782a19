//! What the rules and the host's hosts file mean for a DNS lookup.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::{Egress, Host, providers};

/// A name's first address of each family.
type Addresses = (Option<Ipv4Addr>, Option<Ipv6Addr>);

/// The names that a hosts file points at the machine itself.
#[derive(Debug, Default)]
pub(crate) struct LoopbackNames(HashMap<Host, Addresses>);

impl LoopbackNames {
    fn parse(hosts_file: &str) -> Self {
        let mut names = HashMap::<_, Addresses>::new();
        for line in hosts_file.trim_start_matches('\u{feff}').lines() {
            let mut words = line.split('#').next().unwrap_or_default().split_whitespace();
            let address = words.next().and_then(|word| word.parse::<IpAddr>().ok());
            // Connecting to the unspecified address also reaches this machine.
            let Some(address) = address.filter(|own| own.is_loopback() || own.is_unspecified())
            else {
                continue;
            };
            for name in words.filter_map(Host::parse).filter(|own| matches!(own, Host::Name(_))) {
                let (v4, v6) = names.entry(name).or_default();
                match address {
                    IpAddr::V4(address) => *v4 = v4.or(Some(address)),
                    IpAddr::V6(address) => *v6 = v6.or(Some(address)),
                }
            }
        }
        Self(names)
    }

    pub(crate) fn contains(&self, host: &Host) -> bool {
        host.is_loopback() || self.0.contains_key(host)
    }
}

impl Egress {
    /// Takes the text of the host's `/etc/hosts`.
    #[must_use]
    pub fn with_hosts_file(self, text: &str) -> Self {
        Self { loopback_names: Arc::new(LoopbackNames::parse(text)), ..self }
    }

    /// The addresses of a name that stands for the sandbox itself. A name from the hosts file
    /// does, unless the rules let it lead to the host's server.
    pub fn own_addresses(&self, host: &Host) -> Option<Addresses> {
        if host.is_loopback() {
            return Some((Some(Ipv4Addr::LOCALHOST), Some(Ipv6Addr::LOCALHOST)));
        }
        let (v4, v6) = *self.loopback_names.0.get(host)?;
        let is_covered = |host: &Host| self.has_rule(|rule| rule.covers(host));
        let mut addresses = v4.map(IpAddr::V4).into_iter().chain(v6.map(IpAddr::V6));
        let leads_out = self.names(host)
            || providers::includes(host)
            || is_covered(host) && addresses.any(|own| is_covered(&Host::Address(own)));
        (!leads_out).then_some((v4, v6))
    }

    /// Whether a real name server may be asked about this name. The user must have written it, since
    /// a name that the agent chose could carry data out.
    pub fn may_look_up(&self, host: &Host) -> bool {
        !host.is_loopback() && self.names(host) && self.allows_some_port(host)
    }

    /// Whether a rule covers this address of `block`, and not the whole block.
    pub fn singles_out(&self, address: Ipv4Addr, block: &RangeInclusive<Ipv4Addr>) -> bool {
        let [own, first, last] =
            [address, *block.start(), *block.end()].map(|own| Host::Address(own.into()));
        self.has_rule(|rule| rule.covers(&own) && !(rule.covers(&first) && rule.covers(&last)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn own_addresses(rules: &[&str], name: &str) -> Option<String> {
        let file = "\u{feff}127.0.0.1\tApp.Test api.app.test # old.test\r\n::1 app.test\r\n\
                    127.0.0.2 app.test\n#127.0.0.1 off.test\n192.0.2.7 far.test\nnonsense a.test\n\
                    127.0.0.1 api.anthropic.com\n0.0.0.0 ads.test";
        let rules = rules.iter().map(|rule| rule.parse().unwrap()).collect();
        let egress = Egress::new(rules, false).with_hosts_file(file);
        egress.own_addresses(&Host::parse(name).unwrap()).map(|own| format!("{own:?}"))
    }

    #[test]
    fn a_name_that_the_hosts_file_gives_to_loopback_is_the_sandboxs_own() {
        assert_eq!(own_addresses(&[], "app.test").unwrap(), "(Some(127.0.0.1), Some(::1))");
        assert_eq!(own_addresses(&["*.test"], "api.app.test").unwrap(), "(Some(127.0.0.1), None)");
        assert_eq!(own_addresses(&[], "ads.test").unwrap(), "(Some(0.0.0.0), None)");
        for name in ["old.test", "off.test", "far.test", "a.test", "api.anthropic.com"] {
            assert_eq!(own_addresses(&[], name), None, "{name}");
        }
    }

    #[test]
    fn rules_that_reach_the_hosts_server_come_first() {
        assert_eq!(own_addresses(&["app.test:8080"], "app.test"), None);
        assert_eq!(own_addresses(&["*.test", "127.0.0.0/8"], "app.test"), None);
    }
}
