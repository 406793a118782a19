//! Which credentials may pass to which hosts.

pub(crate) mod fields;
pub(crate) mod issued;
pub(crate) mod remotes;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use http::HeaderMap;
use http::header::SET_COOKIE;
use intutic_egress::{Egress, Host};
use sha2::{Digest as _, Sha256};

use self::fields::is_for_credential;
use self::issued::{addressee, named_hosts};
use self::remotes::Remotes;
use crate::patterns::issuer::{Issuer, Provider, is_within};
use crate::patterns::{JWT, LEARNED, NAMED, Pattern};
use crate::scan::hit::Hit;
use crate::scan::scanner::{Scanner, Window};
use crate::text::view::Escapes;

/// How many issued values each of the two generations holds. When the newer is full, the older is
/// dropped. A value that is still in use moves to the newer.
const GENERATION: usize = 8192;
/// Header values shorter than this are not searched for issued credentials.
const SHORTEST_ISSUED: usize = 10;

/// Where in a request a hit is.
#[derive(Clone, Copy)]
pub(crate) enum Place {
    /// An authorisation header.
    Authorisation,
    /// The body of a request to this provider's token endpoint.
    TokenExchange(Provider),
    Query,
    Cookie,
    Body,
    /// The path, or any other header.
    Elsewhere,
}

/// Remembers which host issued which credential during a session. It keeps digests, never values.
pub struct Credentials {
    gateways: Vec<(Provider, String)>,
    scanner: Arc<Scanner>,
    egress: Option<Arc<Egress>>,
    issued: Mutex<Issued>,
    pub(crate) remotes: Remotes,
}

type Digest = [u8; 32];

#[derive(Default)]
struct Issued {
    newer: HashSet<Digest>,
    older: HashSet<Digest>,
}

impl Issued {
    fn insert(&mut self, digest: Digest) {
        if self.newer.len() >= GENERATION {
            self.older = std::mem::take(&mut self.newer);
        }
        self.newer.insert(digest);
    }

    fn recall(&mut self, digest: Digest) -> bool {
        if self.older.remove(&digest) {
            self.insert(digest);
        }
        self.newer.contains(&digest)
    }
}

impl Credentials {
    /// `extra_issuers` are hosts, such as a configured gateway, that count as a provider's own.
    /// Every method of this type takes a host without a port.
    pub fn new(extra_issuers: impl IntoIterator<Item = (Provider, String)>) -> Self {
        let gateways =
            extra_issuers.into_iter().map(|(provider, host)| (provider, normal(&host))).collect();
        let (scanner, egress, issued, remotes) = Default::default();
        Self { gateways, scanner, egress, issued, remotes }
    }

    /// Lets learned secrets go to the hosts that a rule of `egress` names.
    pub fn under(self, egress: Arc<Egress>) -> Self {
        Self { egress: Some(egress), ..self }
    }

    /// Uses `scanner` to find what hosts issue. It must have the same settings as the scanner of
    /// requests.
    pub fn using(self, scanner: Arc<Scanner>) -> Self {
        Self { scanner, ..self }
    }

    /// Remembers what an allowed host issued in a response's headers, and for which host.
    pub fn note_response(&self, host: &str, headers: &HeaderMap) {
        for value in headers.values().filter(|value| value.len() >= SHORTEST_ISSUED) {
            let scanned = self.scanner.scan_window(Window::whole(value.as_bytes(), Escapes::ANY));
            for hit in &scanned.hits {
                let before = &value.as_bytes()[..hit.range.start];
                self.note_issued(host, before, &scanned.text[hit.decoded.clone()]);
            }
        }
        for cookie in headers.get_all(SET_COOKIE) {
            let host = normal(host);
            let text = String::from_utf8_lossy(cookie.as_bytes()).to_ascii_lowercase();
            let domain = text
                .split(';')
                .skip(1)
                .filter_map(|attribute| attribute.trim().strip_prefix("domain="))
                .last();
            let domain = domain
                .map(|domain| domain.trim_start_matches('.'))
                .filter(|d| d.contains('.') && is_within(&host, d));
            // A leading dot marks a scope that includes subdomains.
            self.remember(
                &domain.map_or_else(|| host.clone(), |domain| format!(".{domain}")),
                cookie.as_bytes(),
            );
        }
    }

    /// Lets `value` go back to `host`, and to the host that the text `before` it addresses it to.
    pub(crate) fn note_issued(&self, host: &str, before: &[u8], value: &[u8]) {
        for host in addressee(before).as_deref().into_iter().chain([host]) {
            self.issued().insert(digest(&normal(host), value));
            // When the value comes back without its field's name, only a token inside it may match.
            // Remember that token too.
            self.remember(&normal(host), value);
        }
    }

    pub(crate) fn scanner(&self) -> Arc<Scanner> {
        self.scanner.clone()
    }

    fn remember(&self, scope: &str, value: &[u8]) {
        let scanned = self.scanner.scan_window(Window::whole(value, Escapes::ANY));
        for hit in &scanned.hits {
            self.issued().insert(digest(scope, &scanned.text[hit.decoded.clone()]));
        }
    }

    /// Whether a hit in the decoded `text` may go to `host`.
    pub(crate) fn passes(&self, host: &str, place: Place, hit: &Hit, text: &[u8]) -> bool {
        // A user's own pattern or variable may cover a managed match, and lends it no issuer.
        let alone = hit.managed.map(|owner| Hit {
            owner,
            learned: hit.learned.filter(|_| *owner == LEARNED),
            ..hit.clone()
        });
        alone.iter().chain([hit]).all(|hit| self.is_expected(host, place, hit, text))
    }

    /// Whether the managed policy lets a login with this `value` go to `host`.
    pub fn may_bind(&self, value: &str, host: &str) -> bool {
        let scanned = self.scanner.scan_window(Window::whole(value.as_bytes(), Escapes::ANY));
        let mut managed = scanned.hits.iter().filter(|hit| hit.managed.is_some());
        managed.all(|hit| self.passes(host, Place::Authorisation, hit, &scanned.text))
    }

    fn is_expected(&self, host: &str, place: Place, hit: &Hit, text: &[u8]) -> bool {
        let host = normal(host);
        let before = &text[..hit.decoded.start];
        let listed = hit.owner.hosts.contains(&host);
        let is_issuer = |provider| listed || self.is_issuer(provider, &host);
        let is_key = before == b"key=" || before.ends_with(b"&key=");
        let in_field = || is_for_credential(place, before);
        let is_vendor =
            |domains: &[&str]| listed || domains.iter().any(|own| is_within(&host, own));
        // The issuer of a learned value is unknown, unless a provider's own pattern matches it too.
        let learned = hit.learned.filter(|_| {
            *hit.owner == LEARNED || matches!(hit.owner.issuer, Issuer::Unknown | Issuer::Vendor(_))
        });
        let may_have = |learned: &Pattern| {
            [learned.issuer, hit.owner.issuer].iter().any(|issuer| match issuer {
                Issuer::Known(provider) => is_issuer(*provider),
                Issuer::Vendor(domains) => is_vendor(domains),
                _ => listed,
            }) || learned.hosts.contains(&host)
                || self.is_named(&host)
        };
        let is_expected_here = match (hit.owner.issuer, place) {
            _ if let Some(learned) = learned => in_field() && may_have(learned),
            // An API's own parameters may have any name and value. So only a confident match in the
            // text that the request carries is refused.
            (_, Place::Body) if *hit.owner == NAMED => !hit.is_confident || in_field(),
            _ if *hit.owner == NAMED => true,
            (Issuer::Vendor([]), Place::Authorisation | Place::Cookie) => true,
            (Issuer::Vendor(domains), _) => in_field() && is_vendor(domains),
            (Issuer::Listed, Place::Authorisation) => listed,
            (Issuer::Listed, Place::Query) => listed && is_key,
            (Issuer::Unknown, Place::Authorisation) => true,
            (Issuer::Unknown, Place::TokenExchange(_)) => *hit.owner == JWT,
            (Issuer::Known(issuer), Place::TokenExchange(provider)) => issuer == provider,
            (Issuer::Known(issuer), Place::Authorisation) => is_issuer(issuer),
            (Issuer::Known(issuer @ Provider::Google), Place::Query) => is_key && is_issuer(issuer),
            (Issuer::Known(issuer @ Provider::Aws), _) => names_signer(before) && is_issuer(issuer),
            _ => false,
        };
        let value = &text[hit.decoded.clone()];
        // A JWT that was saved in an earlier run still names its issuer.
        let names_host =
            || *hit.owner == JWT && named_hosts(value).iter().any(|named| normal(named) == host);
        (is_expected_here || names_host()) && !hit.mixed || self.was_issued_for(&host, value)
    }

    fn was_issued_for(&self, host: &str, value: &[u8]) -> bool {
        let dotted = format!(".{host}");
        let domains = dotted.match_indices('.').map(|(at, _)| &dotted[at..]);
        domains.chain([host]).any(|scope| self.issued().recall(digest(scope, value)))
    }

    fn is_named(&self, host: &str) -> bool {
        let by_rule = self.egress.as_ref().zip(Host::parse(host));
        by_rule.is_some_and(|(egress, host)| egress.names(&host))
            || self.gateways.iter().any(|gateway| gateway.1 == host)
    }

    fn is_issuer(&self, provider: Provider, host: &str) -> bool {
        provider.owns(host)
            || self.gateways.iter().any(|gateway| gateway.0 == provider && gateway.1 == host)
    }

    /// Returns the [`Place`] of a body that is sent to this host and path.
    pub(crate) fn place_of_body(&self, host: &str, path: &str) -> Place {
        let host = normal(host);
        // Google's and GitHub's paths must match exactly, since a stranger can own a path there
        // that ends the same way.
        let provider = match (host.as_str(), path) {
            ("oauth2.googleapis.com", "/token" | "/revoke" | "/tokeninfo")
            | ("sts.googleapis.com", "/v1/token")
            | ("www.googleapis.com", "/oauth2/v4/token")
            | ("accounts.google.com", "/o/oauth2/token") => Some(Provider::Google),
            ("github.com", "/login/oauth/access_token") => Some(Provider::GitHub),
            _ if ["/oauth/token", "/oauth/revoke", "/oauth/token/revoke"]
                .iter()
                .any(|end| path.ends_with(end)) =>
            {
                [Provider::Anthropic, Provider::OpenAi]
                    .into_iter()
                    .find(|&provider| self.is_issuer(provider, &host))
            }
            _ => None,
        };
        provider.map_or(Place::Body, Place::TokenExchange)
    }

    fn issued(&self) -> MutexGuard<'_, Issued> {
        self.issued.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Whether `before` ends with the name of the field that holds the signer's key id in a presigned
/// URL or form.
fn names_signer(before: &[u8]) -> bool {
    let end = before.iter().rposition(u8::is_ascii_alphanumeric).map_or(0, |last| last + 1);
    let name = before[end.saturating_sub(16)..end].to_ascii_lowercase();
    before.len() - end <= 8 && (name == b"x-amz-credential" || name.ends_with(b"awsaccesskeyid"))
}

fn normal(host: &str) -> String {
    host.trim_end_matches('.').to_ascii_lowercase()
}

fn digest(scope: &str, value: &[u8]) -> Digest {
    Sha256::new().chain_update(scope).chain_update([0]).chain_update(value).finalize().into()
}
