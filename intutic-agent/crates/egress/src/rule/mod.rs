//! Parses one egress rule, and matches hosts against it.

mod scope;

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

use self::scope::Scope;
pub use self::scope::known_method;
use crate::address::{Reach, reach};
use crate::host::Host;

/// The ports that a rule allows if it names none.
pub(super) const WEB_PORTS: [u16; 2] = [80, 443];
const DNS_PORT: u16 = 53;

/// `host`, `*.suffix`, `*`, an address or a CIDR, each with an optional `:port`. Methods may come
/// before it, and a path after it.
#[derive(Clone, Debug)]
pub struct Rule {
    pattern: Pattern,
    port: Option<u16>,
    pub(super) scope: Scope,
    text: String,
}

#[derive(Clone, Debug, PartialEq)]
enum Pattern {
    /// `*`. It names no host, so no key is bound to a host and no private address opened by it.
    Any,
    Name(String),
    /// A domain suffix, with its leading dot.
    Suffix(String),
    Network(IpNet),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error(
        "a rule names a host, with no scheme, as in example.com, example.com:8443 or example.com/api"
    )]
    Url,
    #[error("`*` stands only for the leading labels, as in *.example.com; see also --monitor")]
    Wildcard,
    #[error(
        "`*` allows only reading, as in 'GET *'; for more, name the host, or use --ask '*'; see also --monitor"
    )]
    AnyHost,
    #[error(
        "a rule is one host, and only methods may come before it, as in `GET HEAD example.com`"
    )]
    Method,
    #[error("a rule's path has no query and no `..`")]
    Path,
    #[error("a port is a number from 1 to 65535")]
    Port,
    #[error("port 53 is DNS, which intutic answers itself")]
    DnsPort,
    #[error("write an international name in its xn-- form")]
    NotAscii,
    #[error("a rule is one host, *.suffix, address or CIDR, with an optional :port")]
    Malformed,
}

impl Rule {
    /// Parses a rule for `ask` or `deny`, where `*` may have any method or none.
    pub fn restriction(text: &str) -> Result<Self, RuleError> {
        let text = text.trim();
        if text.contains("://") {
            return Err(RuleError::Url);
        }
        let mut words = text.split([' ', '\t', '|']).filter(|word| !word.is_empty());
        let (host, path) = split_path(words.next_back().unwrap_or_default());
        let scope = Scope::parse(words, path)?;
        // An IPv6 address contains colons, so try the whole text before splitting off a port.
        let (pattern, port) = match (parse_pattern(host), host.rsplit_once(':')) {
            (Ok(pattern), _) => (pattern, None),
            (Err(_), Some((pattern, port))) => (parse_pattern(pattern)?, Some(parse_port(port)?)),
            (Err(error), None) => return Err(error),
        };
        let scope = if pattern == Pattern::Any { scope.with_head() } else { scope };
        Ok(Self { pattern, port, scope, text: text.to_owned() })
    }

    /// Whether the rule names a loopback host. Such a rule allows nothing by itself, since the
    /// sandbox has its own loopback.
    pub fn names_loopback(&self) -> bool {
        match &self.pattern {
            Pattern::Name(name) => Host::Name(name.clone()).is_loopback(),
            Pattern::Any | Pattern::Suffix(_) => false,
            Pattern::Network(network) => network.addr().is_loopback(),
        }
    }

    /// Whether the rule is limited to some methods or paths.
    pub fn is_scoped(&self) -> bool {
        !self.scope.is_whole()
    }

    /// `host` or `host:port`, if the rule names one host by its name.
    pub fn exact_destination(&self) -> Option<String> {
        let Pattern::Name(name) = &self.pattern else { return None };
        Some(self.port.map_or(name.clone(), |port| format!("{name}:{port}")))
    }

    pub(super) fn covers(&self, host: &Host) -> bool {
        match (&self.pattern, host) {
            (Pattern::Name(own), Host::Name(name)) => own == name,
            (Pattern::Suffix(suffix), Host::Name(name)) => name.ends_with(suffix),
            (Pattern::Network(network), Host::Address(address)) => network.contains(address),
            _ => false,
        }
    }

    /// Whether the rule names this host and port. `*` names none.
    pub fn allows(&self, host: &Host, port: u16) -> bool {
        self.has_port(port) && self.covers(host)
    }

    /// Whether this rule allows all that `other` does.
    pub(super) fn includes(&self, other: &Self) -> bool {
        other.port.map_or(self.port.is_none(), |port| self.has_port(port))
            && self.has_hosts_and_scope_of(other)
    }

    /// The same for a rule under `deny`, which covers every port unless it names one.
    pub(super) fn denies_all_of(&self, other: &Self) -> bool {
        self.port.is_none_or(|own| other.port == Some(own)) && self.has_hosts_and_scope_of(other)
    }

    fn has_hosts_and_scope_of(&self, other: &Self) -> bool {
        let has_hosts = match (&self.pattern, &other.pattern) {
            (Pattern::Suffix(own), Pattern::Name(name) | Pattern::Suffix(name)) => {
                name.ends_with(own)
            }
            (Pattern::Network(own), Pattern::Network(network)) => own.contains(network),
            (own, pattern) => own == pattern,
        };
        has_hosts && (!self.is_scoped() || self.scope == other.scope)
    }

    /// Whether the rule is as wide as `--monitor` in effect: `*`, a whole top-level domain of the
    /// usual two or three letters, or a range that is larger than any one owner's.
    pub(super) fn is_for_every_host(&self) -> bool {
        match &self.pattern {
            Pattern::Any => true,
            Pattern::Name(_) => false,
            Pattern::Suffix(suffix) => suffix.len() <= 4 && !suffix[1..].contains('.'),
            Pattern::Network(network) => network.prefix_len() < 7,
        }
    }

    pub(super) fn is_network(&self) -> bool {
        matches!(self.pattern, Pattern::Network(_))
    }

    /// Whether the rule lets traffic other than HTTP be relayed unread.
    pub fn relays(&self) -> bool {
        self.port.is_some() && !self.is_scoped() && !self.is_for_any_host()
    }

    pub(super) fn has_port(&self, port: u16) -> bool {
        self.port.map_or(WEB_PORTS.contains(&port), |own| own == port)
    }

    pub(super) fn is_for_any_host(&self) -> bool {
        self.pattern == Pattern::Any
    }

    /// Whether this is `GET *` or the like, which admits no request that has a body.
    pub(super) fn reads_any_host(&self) -> bool {
        self.is_for_any_host() && self.scope.only_reads()
    }

    /// Whether this is `*` with no method or path, which asks about what no other rule allows.
    pub(super) fn is_catch_all(&self) -> bool {
        self.is_for_any_host() && !self.is_scoped()
    }

    pub(super) fn port(&self) -> Option<u16> {
        self.port
    }

    pub(super) fn is_exact_name(&self) -> bool {
        matches!(self.pattern, Pattern::Name(_))
    }

    pub(super) fn is_single_host(&self) -> bool {
        self.is_exact_name()
            || matches!(self.pattern, Pattern::Network(own) if own.prefix_len() == own.max_prefix_len())
    }

    /// Whether the rule covers only link-local addresses. A wider range that merely includes some
    /// does not count.
    pub(super) fn is_link_local(&self) -> bool {
        let Pattern::Network(network) = self.pattern else { return false };
        [network.network(), network.broadcast()].map(reach) == [Reach::LinkLocal; 2]
    }
}

impl FromStr for Rule {
    type Err = RuleError;

    fn from_str(text: &str) -> Result<Self, RuleError> {
        let rule = Self::restriction(text)?;
        match rule.is_for_any_host() && !rule.reads_any_host() {
            true => Err(RuleError::AnyHost),
            false => Ok(rule),
        }
    }
}

/// Rules are equal if they differ only in spelling.
impl PartialEq for Rule {
    fn eq(&self, other: &Self) -> bool {
        (&self.pattern, self.port, &self.scope) == (&other.pattern, other.port, &other.scope)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

fn parse_port(text: &str) -> Result<u16, RuleError> {
    match text.parse() {
        Ok(DNS_PORT) => Err(RuleError::DnsPort),
        Ok(port @ 1..) => Ok(port),
        _ => Err(RuleError::Port),
    }
}

fn parse_pattern(text: &str) -> Result<Pattern, RuleError> {
    if text == "*" {
        return Ok(Pattern::Any);
    }
    if let Ok(network) = text.replace(['[', ']'], "").parse::<IpNet>() {
        return Ok(Pattern::Network(unmapped(network)));
    }
    let (is_wildcard, rest) = text.strip_prefix("*.").map_or((false, text), |rest| (true, rest));
    match Host::parse(rest) {
        Some(Host::Name(name)) if is_wildcard => Ok(Pattern::Suffix(format!(".{name}"))),
        Some(Host::Name(name)) => Ok(Pattern::Name(name)),
        Some(Host::Address(address)) if !is_wildcard => Ok(Pattern::Network(address.into())),
        _ if text.contains('*') || text.starts_with('.') => Err(RuleError::Wildcard),
        _ if !text.is_ascii() => Err(RuleError::NotAscii),
        _ => Err(RuleError::Malformed),
    }
}

/// Splits a rule into its host and its path. After an address, a slash and a digit start a CIDR
/// prefix length and not a path.
fn split_path(text: &str) -> (&str, &str) {
    let starts_path = |at: &usize| {
        let is_address = text[..*at].trim_matches(['[', ']']).parse::<IpAddr>().is_ok();
        !(is_address && text[at + 1..].starts_with(|next: char| next.is_ascii_digit()))
    };
    text.split_at(text.match_indices('/').map(|(at, _)| at).find(starts_path).unwrap_or(text.len()))
}

/// Converts an IPv4-mapped network to IPv4. Hosts are never IPv4-mapped, so it would otherwise
/// match none.
fn unmapped(network: IpNet) -> IpNet {
    let IpNet::V6(v6) = network else { return network };
    let parts = v6.addr().to_ipv4_mapped().zip(v6.prefix_len().checked_sub(96));
    parts
        .and_then(|(address, length)| Ipv4Net::new(address, length).ok())
        .map_or(network, IpNet::V4)
}
