//! What the managed policy says of hosts, which no flag, file or person can change.

use std::net::IpAddr;

use intutic_wire::Refusal;

use crate::denials::{Denial, Denier, MANAGED_POLICY};
use crate::{Egress, Grant, Host, Rule, providers, refusal, spelled};

/// The default stands for a machine with no managed policy.
#[derive(Clone, Debug, Default)]
pub struct ManagedEgress {
    pub file: String,
    /// Its rules under `allow`, `ask` and `passthrough`.
    pub allow: Vec<Rule>,
    pub deny: Vec<Rule>,
    pub host_ports: Vec<u16>,
    /// Nobody else may allow a host.
    pub locks_hosts: bool,
    /// Nobody else may allow every host.
    pub locks_every_host: bool,
    /// Only its own rules and host ports relay traffic that is not HTTP.
    pub locks_other_protocols: bool,
}

impl ManagedEgress {
    /// Whether a rule from anyone else is to be added. It is not if hosts are locked and the
    /// managed policy allows as much already. The error says which lock forbids it.
    pub fn admits(&self, rule: &Rule) -> Result<bool, String> {
        let is_own = self.allow.contains(rule);
        let lock = match () {
            () if is_own => return Ok(true),
            () if self.locks_hosts && self.allow.iter().any(|own| own.includes(rule)) => {
                return Ok(false);
            }
            () if self.locks_hosts => "allow",
            () if self.locks_every_host && rule.is_for_every_host() => "monitor",
            () => return Ok(true),
        };
        Err(format!("{MANAGED_POLICY} {} locks `{lock}`, so only it can allow {rule}", self.file))
    }

    /// Says so if `deny` refuses all that `rule` would allow.
    pub fn overrides(&self, rule: &Rule) -> Option<String> {
        let own = self.deny.iter().find(|own| own.denies_all_of(rule))?;
        Some(format!(
            "{MANAGED_POLICY} {} has `{own}` under `deny`, so {rule} stays refused",
            self.file
        ))
    }

    /// The end of a refusal's message, for traffic that the rule with this text would permit.
    pub fn way_out(&self, rule: &str) -> String {
        match self.locks_hosts {
            true => format!("only {MANAGED_POLICY} {} can permit it", self.file),
            false => format!("to permit it, run with --allow {rule}"),
        }
    }

    pub(super) fn denial(&self, rule: &str, cause: &str, host: &Host, port: u16) -> Refusal {
        refusal(rule, format!("{cause}; {}", self.way_out(&spelled(host, port))))
    }

    pub(super) fn denials(&self) -> impl Iterator<Item = Denial> {
        let by = Denier::Managed(self.file.clone());
        self.deny.iter().map(move |rule| Denial { rule: rule.clone(), by: by.clone() })
    }

    pub(super) fn may_relay(&self, rule: &Rule) -> bool {
        !self.locks_other_protocols || self.allow.contains(rule)
    }

    pub(super) fn may_relay_host_port(&self, port: u16) -> bool {
        !self.locks_other_protocols || self.host_ports.contains(&port)
    }
}

impl Egress {
    pub fn managed(&self) -> &ManagedEgress {
        &self.managed
    }

    /// Checks a connection that goes through an upstream proxy, which the user chooses and which
    /// resolves the name again. `addresses` are those that we found, and may be none.
    pub fn check_through_proxy(&self, grant: &Grant, addresses: &[IpAddr]) -> Result<(), Refusal> {
        let (managed, host, port) = (&self.managed, grant.host(), grant.port());
        // The proxy may pick any of the addresses.
        addresses
            .iter()
            .try_for_each(|address| self.check_managed_address(host, port, *address))?;
        let is_vouched_for =
            providers::includes(host) || managed.allow.iter().any(|rule| rule.allows(host, port));
        let applies = |rule: &&Rule| {
            rule.is_network() && !rule.is_scoped() && rule.port().is_none_or(|own| own == port)
        };
        match managed.deny.iter().find(applies) {
            Some(rule) if addresses.is_empty() && !is_vouched_for => {
                let cause = format!(
                    "{MANAGED_POLICY} {} has `{rule}` under `deny`, and {host} does not resolve on \
                     this machine, so its address cannot be checked; only that policy can permit it",
                    managed.file
                );
                Err(refusal("egress.denied", cause))
            }
            _ => Ok(()),
        }
    }

    /// Refuses an upstream proxy that is itself denied, unless the managed policy also allows it.
    /// A company may deny the very range that its proxy is in.
    pub fn check_proxy(&self, host: &Host, port: u16, addresses: &[IpAddr]) -> Result<(), Refusal> {
        if self.managed.allow.iter().any(|rule| rule.is_single_host() && rule.allows(host, port)) {
            return Ok(());
        }
        let subject = format!("the upstream proxy {}", host.with_port(port));
        let addresses = addresses.iter().map(|address| Host::Address(address.to_canonical()));
        let mut names = [host.clone()].into_iter().chain(addresses);
        names.find_map(|own| self.managed_refusal(&own, port, &subject)).map_or(Ok(()), Err)
    }

    /// The refusal of a host, if the managed policy denies it whole. `*` does not count.
    fn managed_refusal(&self, host: &Host, port: u16, subject: &str) -> Option<Refusal> {
        let is_whole = |own: &Denial| !own.rule.is_scoped() && !own.rule.is_for_any_host();
        let mut denials = self.managed_denials.iter();
        Some(denials.find(|own| is_whole(own) && own.concerns(host, port))?.refusal(subject))
    }

    pub(super) fn check_managed_address(
        &self,
        host: &Host,
        port: u16,
        address: IpAddr,
    ) -> Result<(), Refusal> {
        let literal = Host::Address(address.to_canonical());
        let subject = format!("{literal}, the address of {host}");
        self.managed_refusal(&literal, port, &subject).map_or(Ok(()), Err)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "/etc/intutic/policy.toml";

    fn rules(texts: &[&str]) -> Vec<Rule> {
        texts.iter().map(|text| Rule::restriction(text).unwrap()).collect()
    }

    fn host(text: &str) -> Host {
        Host::parse(text).unwrap()
    }

    fn denying(deny: &[&str]) -> ManagedEgress {
        ManagedEgress { file: FILE.to_owned(), deny: rules(deny), ..ManagedEgress::default() }
    }

    #[track_caller]
    fn assert_final<T>(outcome: Result<T, Refusal>) {
        let message = outcome.err().expect("a refusal").message;
        assert!(message.contains(FILE) && !message.contains("--"), "{message}");
    }

    #[test]
    fn a_denied_host_is_refused_whatever_allows_it() {
        let all = rules(&["a.example.com", "a.example.com:22", "api.openai.com", "192.0.2.7"]);
        let managed = denying(&["*.example.com", "api.openai.com", "192.0.2.0/24", "127.0.0.0/8"]);
        let egress = Egress::new(all.clone(), true)
            .passing_through(all.clone())
            .asking(all.clone())
            .reaching_host_ports(vec![5432])
            .denying(all.clone())
            .under(managed);
        all.into_iter().for_each(|rule| egress.allow(rule));
        for (name, port) in [
            ("a.example.com", 443),
            ("A.Example.COM.", 22),
            ("api.openai.com", 443),
            ("192.0.2.7", 443),
            ("::ffff:192.0.2.7", 443),
            ("64:ff9b::192.0.2.7", 443),
            ("2002:c000:207::1", 443),
            ("localhost", 5432),
        ] {
            assert_final(egress.grant(&host(name), port));
            assert!(egress.offer(&host(name), port).is_none());
        }
        let grant = egress.grant(&host("example.org"), 443).unwrap();
        assert_final(egress.check_address(&grant, "192.0.2.9".parse().unwrap()));
        assert!(egress.check_address(&grant, "198.51.100.9".parse().unwrap()).is_ok());
    }

    #[test]
    fn a_host_that_is_denied_in_part_is_passed_through_on_no_port() {
        let egress = Egress::new(Vec::new(), false)
            .passing_through(rules(&["a.example.com:8443"]))
            .under(denying(&["POST a.example.com"]));
        let grant = egress.grant(&host("a.example.com"), 8443).unwrap();
        assert_eq!(grant.passthrough_rule(), None);
        assert_final(grant.check_request(&["POST"], "/"));
    }

    #[test]
    fn an_upstream_proxy_reaches_no_denied_address() {
        let allow = rules(&["known.example.com", "proxy.example.com:3128"]);
        let managed = ManagedEgress { allow, ..denying(&["192.0.2.0/24", "no.example.com"]) };
        let egress = Egress::new(Vec::new(), true).under(managed);
        let [denied, other] = ["192.0.2.7", "198.51.100.7"].map(|own| own.parse().unwrap());
        let through = |name, addresses: &[IpAddr]| {
            egress.check_through_proxy(&egress.grant(&host(name), 443).unwrap(), addresses)
        };
        assert_final(through("a.example.com", &[other, denied]));
        assert_final(through("a.example.com", &[]));
        assert!(through("a.example.com", &[other]).is_ok());
        assert!(through("known.example.com", &[]).is_ok() && through("claude.ai", &[]).is_ok());
        assert_final(egress.check_proxy(&host("no.example.com"), 3128, &[other]));
        assert_final(egress.check_proxy(&host("a.example.com"), 3128, &[denied]));
        assert!(egress.check_proxy(&host("proxy.example.com"), 3128, &[denied]).is_ok());
    }

    #[test]
    fn locked_hosts_are_neither_offered_nor_advised() {
        let allow = rules(&["*.example.com", "GET docs.example.org/a"]);
        let managed = ManagedEgress { allow: allow.clone(), locks_hosts: true, ..denying(&[]) };
        let admits = |text| managed.admits(&rules(&[text])[0]).ok();
        assert_eq!(admits("*.example.com"), Some(true));
        assert_eq!(admits("GET a.example.com/b"), Some(false));
        for text in ["example.com", "a.example.com:22", "docs.example.org", "GET *"] {
            assert_eq!(admits(text), None, "{text}");
        }
        let egress = Egress::new(allow, false).passing_through(rules(&["a.example.com"]));
        let egress = egress.under(managed);
        assert_final(egress.grant(&host("example.net"), 443));
        assert!(egress.offer(&host("example.net"), 443).is_none());
        let grant = |name| egress.grant(&host(name), 443).unwrap();
        assert_final(grant("docs.example.org").check_request(&["POST"], "/a"));
        assert_final(grant("api.openai.com").check_request(&["POST"], "/v1/files"));
        assert_final(egress.check_address(&grant("a.example.com"), "10.0.0.1".parse().unwrap()));
    }

    #[test]
    fn a_lock_on_monitoring_covers_the_rules_for_every_host() {
        let managed = ManagedEgress { locks_every_host: true, ..denying(&[]) };
        for rule in rules(&["GET *", "0.0.0.0/0", "128.0.0.0/1", "2000::/3", "*.com"]) {
            assert!(managed.admits(&rule).is_err(), "{rule}");
        }
        for rule in rules(&["*.example.com", "10.0.0.0/8", "*.internal.example.com:22"]) {
            assert_eq!(managed.admits(&rule), Ok(true));
        }
    }

    #[test]
    fn locked_protocols_are_relayed_only_under_a_managed_rule() {
        let (allow, host_ports) = (rules(&["git.example.com:22"]), vec![5432]);
        let managed =
            ManagedEgress { allow, host_ports, locks_other_protocols: true, ..denying(&[]) };
        let egress = Egress::new(rules(&["*.example.com:22", "git.example.com:22"]), false)
            .reaching_host_ports(vec![5432, 1080])
            .under(managed);
        let grant = |name, port| egress.grant(&host(name), port).unwrap();
        assert!(grant("git.example.com", 22).raw_rule().is_some());
        assert!(grant("localhost", 5432).raw_rule().is_some());
        let offer = egress.offer(&host("example.org"), 22).unwrap();
        for grant in [grant("a.example.com", 22), grant("localhost", 1080), offer] {
            assert_eq!(grant.raw_rule(), None);
            assert_final(Err::<(), _>(grant.not_http()));
        }
    }
}
