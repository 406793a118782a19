//! Which hosts a sandbox may reach. Nothing is allowed unless a rule says so.

mod address;
mod host;
mod providers;
mod rule;
#[cfg(test)]
mod tests;

use std::net::IpAddr;

use address::Reach;
pub use host::Host;
pub use rule::{Rule, RuleError};

use crate::Refusal;

const DENIED: &str = "egress_denied";

pub struct Egress {
    rules: Vec<Rule>,
    /// Public hosts that no rule names are allowed too.
    monitor: bool,
}

/// Leave to reach one host and port.
#[derive(Clone, Debug)]
pub struct Grant {
    host: Host,
    port: u16,
    /// The rule that names the port, under which traffic other than HTTP is relayed unread.
    raw_rule: Option<String>,
    is_named_exactly: bool,
    is_built_in: bool,
}

impl Egress {
    pub fn new(rules: Vec<Rule>, monitor: bool) -> Self {
        Self { rules, monitor }
    }

    pub fn grant(&self, host: &Host, port: u16) -> Result<Grant, Refusal> {
        let matching = || self.rules.iter().filter(|rule| rule.allows(host, port));
        let is_provider = providers::includes(host) && port == providers::PORT;
        let has_rule = matching().next().is_some();
        if !(has_rule || is_provider || self.monitor) {
            let message = format!("no rule allows {}", host.with_port(port));
            return Err(denial("egress.default_deny", &message, host, port));
        }
        let grant = Grant {
            host: host.clone(),
            port,
            raw_rule: matching().find(|rule| rule.names_port()).map(Rule::to_string),
            is_named_exactly: is_provider || matching().any(Rule::is_exact_name),
            is_built_in: is_provider && !has_rule,
        };
        if let Host::Address(address) = host {
            self.check_address(&grant, *address)?;
        }
        Ok(grant)
    }

    /// Whether some port of the host may be reached, which is all that a look-up can tell.
    pub fn allows_some_port(&self, host: &Host) -> bool {
        self.monitor || providers::includes(host) || self.rules.iter().any(|r| r.covers(host))
    }

    /// Whether an address that the granted host resolved to may be dialled.
    pub fn check_address(&self, grant: &Grant, address: IpAddr) -> Result<(), Refusal> {
        let (host, literal) = (&grant.host, Host::Address(address.to_canonical()));
        let mut rules = self.rules.iter().filter(|rule| rule.allows(&literal, grant.port));
        let subject = match host {
            Host::Name(name) => format!("{name} resolves to {literal}, which"),
            Host::Address(_) => literal.to_string(),
        };
        match address::reach(address) {
            Reach::Public => Ok(()),
            Reach::Private if grant.is_named_exactly || rules.next().is_some() => Ok(()),
            Reach::Private => {
                let message = format!("{subject} is private, so a rule must name it exactly");
                Err(denial("egress.private_address", &message, host, grant.port))
            }
            Reach::LinkLocal if rules.any(Rule::is_link_local) => Ok(()),
            Reach::LinkLocal => {
                let message = format!("{subject} is link-local, so it needs a rule of its own");
                Err(denial("egress.link_local", &message, &literal, grant.port))
            }
            Reach::Nowhere => {
                Err(refusal("egress.not_a_host", format!("{subject} is not a host's address")))
            }
        }
    }
}

impl Grant {
    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    pub fn raw_rule(&self) -> Option<&str> {
        self.raw_rule.as_deref()
    }

    /// Refuses an SNI or `Host` that is not the host granted, which a shared server would route
    /// to another site.
    pub fn check_name(&self, field: &str, claimed: &str) -> Result<(), Refusal> {
        if Host::parse(claimed).as_ref() == Some(&self.host) {
            return Ok(());
        }
        let host = &self.host;
        let message = format!(
            "this connection is to {host}, and its {field} says {claimed:?}; connect to the host \
             by the name that you send"
        );
        Err(refusal("egress.name_mismatch", message))
    }

    pub fn check_path(&self, path: &str) -> Result<(), Refusal> {
        if self.is_built_in && providers::is_upload(path) {
            let message = format!("file uploads to {} are not allowed by default", self.host);
            return Err(denial("egress.provider_upload", &message, &self.host, self.port));
        }
        Ok(())
    }

    /// The refusal for traffic that is not HTTP, when no rule names the port.
    pub fn not_http(&self) -> Refusal {
        let rule = self.host.with_port(self.port);
        let message = format!(
            "the traffic to {rule} is not well-formed HTTP, so it cannot be inspected; to relay \
             it unread, run with --allow {rule}"
        );
        Refusal { status: 400, ..refusal("egress.not_http", message) }
    }
}

fn denial(rule: &str, cause: &str, host: &Host, port: u16) -> Refusal {
    let allow =
        if rule::WEB_PORTS.contains(&port) { host.to_string() } else { host.with_port(port) };
    refusal(rule, format!("{cause}; to permit it, run with --allow {allow}"))
}

fn refusal(rule: &str, cause: String) -> Refusal {
    let message = format!("intutic refused this ({rule}): {cause}");
    Refusal { status: 403, code: DENIED, rule: rule.to_owned(), message }
}
