//! Which hosts a sandbox may reach. Nothing is allowed unless a rule says so.

mod address;
mod background;
mod denials;
mod host;
mod lookups;
mod managed;
mod offer;
mod providers;
mod rule;
#[cfg(test)]
mod tests;

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, PoisonError, RwLock};

use address::Reach;
pub use background::Outgoing;
pub use denials::MANAGED_POLICY;
use denials::{Denial, Denier};
pub use host::Host;
use intutic_wire::Refusal;
use lookups::LoopbackNames;
pub use managed::ManagedEgress;
pub use providers::may_ask_model;
pub use rule::{Rule, RuleError, known_method};

const DENIED: &str = "egress_denied";
const MAX_QUOTED_PATH: usize = 200;

pub struct Egress {
    rules: RwLock<Vec<Rule>>,
    denials: RwLock<Vec<Denial>>,
    /// Rules for hosts whose TLS is relayed without being decrypted.
    passthrough: Vec<Rule>,
    /// A request that matches one of these rules needs a person's approval. They allow nothing by
    /// themselves.
    asks: Vec<Rule>,
    /// The ports of the host's loopback that the agent can reach through its own.
    host_ports: Vec<u16>,
    loopback_names: Arc<LoopbackNames>,
    /// Whether public hosts that no rule names are allowed too.
    monitor: bool,
    managed: Arc<ManagedEgress>,
    managed_denials: Vec<Denial>,
}

/// Permission to reach one host and port.
#[derive(Clone, Debug)]
pub struct Grant {
    host: Host,
    port: u16,
    /// The rule that names the port explicitly, if there is one. Such a rule lets traffic other
    /// than HTTP be relayed unread.
    raw_rule: Option<String>,
    passthrough_rule: Option<String>,
    /// The matching rules that are limited to some methods or paths.
    scoped: Vec<Rule>,
    asks: Vec<Rule>,
    /// The matching denials, all of which are limited to some methods or paths.
    denials: Vec<Denial>,
    /// Whether the request in hand has a body. See [`Self::with_body`].
    has_body: bool,
    /// Whether only the requests that `scoped` admits are allowed.
    is_scoped: bool,
    is_named_exactly: bool,
    is_named_by_rule: bool,
    is_built_in: bool,
    is_host_port: bool,
    /// The names that a host port goes by.
    loopback_names: Arc<LoopbackNames>,
    is_only_monitored: bool,
    managed: Arc<ManagedEgress>,
}

impl Egress {
    pub fn new(rules: Vec<Rule>, monitor: bool) -> Self {
        let (denials, passthrough, asks, host_ports, loopback_names) = Default::default();
        Self {
            rules: rules.into(),
            denials,
            passthrough,
            asks,
            host_ports,
            loopback_names,
            monitor,
            managed: Arc::default(),
            managed_denials: Vec::new(),
        }
    }

    #[must_use]
    pub fn under(self, managed: ManagedEgress) -> Self {
        Self { managed_denials: managed.denials().collect(), managed: managed.into(), ..self }
    }

    #[must_use]
    pub fn asking(self, asks: Vec<Rule>) -> Self {
        Self { asks, ..self }
    }

    /// Sets the policy's denials, which nothing undoes.
    #[must_use]
    pub fn denying(self, rules: Vec<Rule>) -> Self {
        let denials = rules.into_iter().map(|rule| Denial { rule, by: Denier::Policy });
        Self { denials: Vec::from_iter(denials).into(), ..self }
    }

    /// Sets the passthrough rules, which also allow their hosts.
    #[must_use]
    pub fn passing_through(self, passthrough: Vec<Rule>) -> Self {
        Self { passthrough, ..self }
    }

    #[must_use]
    pub fn reaching_host_ports(self, host_ports: Vec<u16>) -> Self {
        Self { host_ports, ..self }
    }

    /// Adds a rule to a live run, and undoes [`Self::deny`] of the same rule.
    pub fn allow(&self, rule: Rule) {
        let mut denials = self.denials.write().unwrap_or_else(PoisonError::into_inner);
        denials.retain(|own| own.by != Denier::Person || own.rule != rule);
        drop(denials);
        self.rules.write().unwrap_or_else(PoisonError::into_inner).push(rule);
    }

    /// Refuses what the rule matches for the rest of a live run, whatever allows it.
    pub fn deny(&self, rule: Rule) {
        let denial = Denial { rule, by: Denier::Person };
        self.denials.write().unwrap_or_else(PoisonError::into_inner).push(denial);
    }

    /// Whether the host is denied in whole or in part, so that an earlier grant may be out of date.
    pub fn has_denial(&self, host: &Host, port: u16) -> bool {
        !self.denials_of(host, port).is_empty()
    }

    pub fn grant(&self, host: &Host, port: u16) -> Result<Grant, Refusal> {
        let denials = self.denials_of(host, port);
        if let Some(denial) = denials.iter().find(|own| !own.rule.is_scoped()) {
            return Err(denial.refusal(&spelled(host, port)));
        }
        let (mut scoped, whole): (Vec<_>, Vec<_>) =
            self.matching(host, port).into_iter().partition(Rule::is_scoped);
        let (for_any_host, catch_alls): (Vec<_>, Vec<_>) =
            self.for_any_host(host, port).into_iter().partition(Rule::is_scoped);
        let is_provider = providers::includes(host) && port == providers::PORT;
        let is_host_port = host.is_loopback() && self.host_ports.contains(&port);
        if is_host_port {
            self.check_managed_address(host, port, Ipv4Addr::LOCALHOST.into())?;
            self.check_managed_address(host, port, Ipv6Addr::LOCALHOST.into())?;
        }
        let is_allowed_whole = !whole.is_empty() || is_provider || is_host_port;
        let is_open = is_allowed_whole || self.monitor || !catch_alls.is_empty();
        let is_only_monitored = !is_allowed_whole && (self.monitor || scoped.is_empty());
        scoped.extend(for_any_host);
        if !is_open && scoped.is_empty() {
            let message = format!("no rule allows {}", host.with_port(port));
            return Err(self.managed.denial("egress.default_deny", &message, host, port));
        }
        let passthrough = self.passthrough.iter().find(|rule| rule.allows(host, port));
        let is_named = whole.iter().chain(&scoped).any(Rule::is_exact_name);
        let asks = self.asks.iter().filter(|rule| match rule.is_for_any_host() {
            true if rule.is_catch_all() && is_allowed_whole => false,
            true => rule.has_port(port) && is_among_any_host(host, port),
            false => rule.allows(host, port),
        });
        let asks = Vec::from_iter(asks.cloned());
        // Traffic that is relayed unread could not be held for approval, or denied in part.
        let may_relay = asks.is_empty() && !denials.iter().any(|own| own.rule.has_port(port));
        let is_managed = |own: &Denial| matches!(own.by, Denier::Managed(_));
        let may_pass_through = may_relay && !denials.iter().any(is_managed);
        let relays = |rule: &&Rule| rule.relays() && self.managed.may_relay(rule);
        let grant = Grant {
            host: host.clone(),
            port,
            raw_rule: match is_host_port {
                _ if !may_relay => None,
                true => self.managed.may_relay_host_port(port).then(|| format!("host port {port}")),
                false => whole.iter().find(relays).map(Rule::to_string),
            },
            passthrough_rule: passthrough
                .filter(|_| may_pass_through)
                .map(|rule| format!("passthrough {rule}")),
            is_scoped: !is_open,
            is_named_exactly: is_provider || is_host_port || is_named,
            is_named_by_rule: is_named,
            is_built_in: is_provider && whole.is_empty(),
            is_host_port,
            loopback_names: self.loopback_names.clone(),
            is_only_monitored,
            managed: self.managed.clone(),
            has_body: false,
            scoped,
            asks,
            denials,
        };
        if let Host::Address(address) = host {
            self.check_address(&grant, *address)?;
        }
        Ok(grant)
    }

    /// Whether any port of the host may be reached. A DNS query names no port, so this is the check
    /// for one.
    pub fn allows_some_port(&self, host: &Host) -> bool {
        let is_denied = |own: &Denial| own.rule.port().is_none() && !own.rule.is_scoped();
        let is_meant = |rule: &Rule| rule.is_for_any_host() || rule.covers(host);
        (self.monitor || providers::includes(host) || self.has_rule(is_meant))
            && !self.denials_of(host, providers::PORT).iter().any(is_denied)
    }

    /// Whether a rule names exactly this host, rather than a range that contains it.
    pub fn names(&self, host: &Host) -> bool {
        host.is_loopback() && !self.host_ports.is_empty()
            || self.has_rule(|rule| rule.is_single_host() && rule.covers(host))
    }

    /// Whether a rule allows traffic other than HTTP to `port` of some host.
    pub fn relays_port(&self, port: u16) -> bool {
        self.has_rule(|rule| {
            rule.port() == Some(port) && rule.relays() && self.managed.may_relay(rule)
        })
    }

    fn has_rule(&self, is_meant: impl Fn(&Rule) -> bool) -> bool {
        let rules = self.rules.read().unwrap_or_else(PoisonError::into_inner);
        rules.iter().chain(&self.passthrough).any(is_meant)
    }

    fn matching(&self, host: &Host, port: u16) -> Vec<Rule> {
        let rules = self.rules.read().unwrap_or_else(PoisonError::into_inner);
        // Under a lock, a passthrough must not reach more than the managed rule that admits it.
        let adds_to_managed = |rule: &&Rule| self.managed.admits(rule) == Ok(true);
        let all = rules.iter().chain(self.passthrough.iter().filter(adds_to_managed));
        all.filter(|rule| rule.allows(host, port)).cloned().collect()
    }

    /// The `*` rules that let this host be reached.
    fn for_any_host(&self, host: &Host, port: u16) -> Vec<Rule> {
        let is_public = match host {
            Host::Name(_) => !host.is_loopback(),
            Host::Address(address) => address::reach(*address) == Reach::Public,
        };
        // Nobody is asked about telemetry.
        let is_in_force =
            |rule: &Rule| !(self.asks.contains(rule) && Outgoing::to(host, port).is_background());
        let rules = self.rules.read().unwrap_or_else(PoisonError::into_inner);
        let own = rules.iter().filter(|rule| rule.is_for_any_host() && rule.has_port(port));
        own.filter(|rule| is_public && is_among_any_host(host, port) && is_in_force(rule))
            .cloned()
            .collect()
    }

    /// The managed policy's come first, so that a refusal names what cannot be changed.
    fn denials_of(&self, host: &Host, port: u16) -> Vec<Denial> {
        let denials = self.denials.read().unwrap_or_else(PoisonError::into_inner);
        let all = self.managed_denials.iter().chain(&*denials);
        all.filter(|own| own.concerns(host, port)).cloned().collect()
    }

    /// Checks that an address that the granted host resolved to may be dialled.
    pub fn check_address(&self, grant: &Grant, address: IpAddr) -> Result<(), Refusal> {
        let (host, literal) = (&grant.host, Host::Address(address.to_canonical()));
        let rules = self.matching(&literal, grant.port);
        let denials = self.denials_of(&literal, grant.port);
        let is_denied = |own: &&Denial| !own.rule.is_scoped() && !own.rule.is_for_any_host();
        if let Some(denial) = denials.iter().find(is_denied) {
            return Err(denial.refusal(&format!("{literal}, the address of {host}")));
        }
        let subject = match host {
            Host::Name(name) => format!("{name} resolves to {literal}, which"),
            Host::Address(_) => literal.to_string(),
        };
        match address::reach(address) {
            Reach::Public => Ok(()),
            Reach::Private if grant.is_named_exactly || !rules.is_empty() => Ok(()),
            Reach::Private => {
                let message = format!("{subject} is private, so a rule must name it exactly");
                Err(self.managed.denial("egress.private_address", &message, host, grant.port))
            }
            Reach::LinkLocal if rules.iter().any(Rule::is_link_local) => Ok(()),
            Reach::LinkLocal => {
                let message = format!("{subject} is link-local, so it needs a rule of its own");
                Err(self.managed.denial("egress.link_local", &message, &literal, grant.port))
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

    pub fn passthrough_rule(&self) -> Option<&str> {
        self.passthrough_rule.as_deref()
    }

    /// The grant for a request that has a body, which `GET *` does not admit.
    #[must_use]
    pub fn with_body(&self) -> Self {
        Self { has_body: true, ..self.clone() }
    }

    /// Whether the host is allowed only because of `GET *`.
    pub fn is_only_for_reading(&self) -> bool {
        self.is_scoped && self.scoped.iter().all(Rule::reads_any_host)
    }

    /// Whether the whole host is allowed only because of `--monitor` or a `*` rule.
    pub fn is_only_monitored(&self) -> bool {
        self.is_only_monitored
    }

    /// Whether a rule names the host exactly, and not by a wildcard.
    pub fn is_named_by_rule(&self) -> bool {
        self.is_named_by_rule
    }

    pub fn is_host_port(&self) -> bool {
        self.is_host_port
    }

    /// Whether the grant covers only some requests, so that a rule added later could allow more.
    pub fn is_partial(&self) -> bool {
        self.is_scoped || self.is_built_in || self.asks.iter().any(Rule::is_catch_all)
    }

    /// Refuses an SNI or `Host` that differs from the granted host, since a shared server would
    /// route it to another site.
    pub fn check_name(&self, field: &str, claimed: &str) -> Result<(), Refusal> {
        let is_same = |host: Host| {
            host == self.host || self.is_host_port && self.loopback_names.contains(&host)
        };
        if Host::parse(claimed).is_some_and(is_same) {
            return Ok(());
        }
        let host = &self.host;
        let message = format!(
            "this connection is to {host}, and its {field} says {claimed:?}; connect to the host \
             by the name that you send"
        );
        Err(refusal("egress.name_mismatch", message))
    }

    /// Checks a request's method and path. `methods` lists every method that a server might take
    /// the request for.
    pub fn check_request(&self, methods: &[&str], path: &str) -> Result<(), Refusal> {
        if let Some(own) = self.denials.iter().find(|own| own.rule.scope.may_cover(methods, path)) {
            return Err(own.refusal(&format!("this request to {}", self.host)));
        } else if self.admitting(methods, path).next().is_some() {
            return Ok(());
        } else if self.asks.iter().any(Rule::is_catch_all)
            && Outgoing::request(&self.host, path).is_background()
        {
            let message = "nobody is asked about an agent's background traffic";
            return Err(self.managed.denial("egress.default_deny", message, &self.host, self.port));
        } else if !self.is_scoped {
            return self.check_upload(path);
        }
        let only_for_body = self.scoped.iter().any(|rule| rule.scope.admits(methods, path));
        let why = if only_for_body { ", since it has a body" } else { "" };
        let (methods, host) = (methods.join(" "), spelled(&self.host, self.port));
        let rules = Vec::from_iter(self.scoped.iter().map(|rule| format!("`{rule}`"))).join(", ");
        let path = path[..path.floor_char_boundary(MAX_QUOTED_PATH)].replace('\'', "%27");
        let way_out = self.managed.way_out(&format!("'{methods} {host}{path}'"));
        Err(refusal("egress.scope", format!("this request is outside {rules}{why}; {way_out}")))
    }

    /// The rule by which this request needs a person's approval, if there is one.
    pub fn asks(&self, methods: &[&str], path: &str) -> Option<&Rule> {
        let is_allowed = || self.admitting(methods, path).next().is_some();
        let mut asks = self.asks.iter().filter(|rule| !(rule.is_catch_all() && is_allowed()));
        asks.find(|rule| rule.scope.may_cover(methods, path))
    }

    /// The scoped rules that admit a request.
    fn admitting(&self, methods: &[&str], path: &str) -> impl Iterator<Item = &Rule> {
        let usable = self.scoped.iter().filter(|rule| !(self.has_body && rule.reads_any_host()));
        usable.filter(move |rule| rule.scope.admits(methods, path))
    }

    fn check_upload(&self, path: &str) -> Result<(), Refusal> {
        if self.is_built_in && providers::is_upload(path) {
            let message = format!("file uploads to {} are not allowed by default", self.host);
            return Err(self.managed.denial(
                "egress.provider_upload",
                &message,
                &self.host,
                self.port,
            ));
        }
        Ok(())
    }

    /// Builds the refusal for traffic that is not HTTP, when no rule names the port.
    pub fn not_http(&self) -> Refusal {
        let rule = self.host.with_port(self.port);
        let ManagedEgress { file, locks_hosts, locks_other_protocols, .. } = &*self.managed;
        let way_out = match *locks_hosts || *locks_other_protocols {
            true => format!("only {MANAGED_POLICY} {file} can have it relayed unread"),
            false => format!("to relay it unread, run with --allow {rule}"),
        };
        let message = format!(
            "the traffic to {rule} is not well-formed HTTP, so it cannot be inspected; {way_out}"
        );
        Refusal { status: 400, ..refusal("egress.not_http", message) }
    }
}

/// Whether `*` stands for this host. It leaves out the model providers, so that a rule with it
/// never stops the agent's own turns.
fn is_among_any_host(host: &Host, port: u16) -> bool {
    !(providers::includes(host) && port == providers::PORT)
}

/// Returns the text of the rule that allows HTTP to `host` on `port`.
pub fn spelled(host: &Host, port: u16) -> String {
    if rule::WEB_PORTS.contains(&port) { host.to_string() } else { host.with_port(port) }
}

fn refusal(rule: &str, cause: String) -> Refusal {
    let message = format!("intutic refused this ({rule}): {cause}");
    Refusal::new(403, DENIED, rule, message)
}
