//! Puts the real key into a request to the host that it is bound to, and refuses any other key
//! there.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use http::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, SEC_WEBSOCKET_PROTOCOL};
use http::request::Parts;
use http::uri::Uri;
use intutic_egress::Host;
use percent_encoding::{percent_decode_str, utf8_percent_encode};

use super::Vault;
use super::binding::Bound;
use super::login::LOGIN_HOST;
use crate::patterns::literal::{RESERVED, is_dummy};
use crate::text::names::AUTHORISATION_HEADERS;

/// Query parameters that carry a credential on any host. `key` does so only on Google's hosts.
const KEY_PARAMETERS: [&str; 8] = [
    "api_key",
    "api-key",
    "apikey",
    "access_token",
    "oauth_token",
    "bearer_token",
    "private_token",
    "subscription-key",
];

/// The endpoints where a client that logs in presents a secret of its own. They must match exactly,
/// so that another path cannot be made to look like one.
const TOKEN_ENDPOINTS: [&str; 7] = [
    "/oauth/token",
    "/oauth/revoke",
    "/v1/oauth/token",
    "/v1/oauth/revoke",
    "/v1/oauth/token/revoke",
    "/login/oauth/access_token",
    "/login/device/code",
];

/// Why a request to a host that has a bound key must not be sent. The message never contains a key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum KeyRefused {
    #[error(
        "{host} takes only the key in {variable}, and `{place}` holds another; use ${variable}, or unset {variable} before starting intutic to use another key or a new login"
    )]
    OtherKey { host: String, variable: String, place: String },
    #[error("the key in {variable} goes in the `{header}` header, not in `{place}`; send it there")]
    Misplaced { variable: String, header: String, place: String },
    #[error(
        "the key in {variable} is not bound to {origin}; use HTTPS on the bound port, or name {origin} in the base URL or the binding"
    )]
    Origin { variable: String, origin: String },
}

impl Vault {
    /// Replaces each stand-in that is in the right header or parameter with the real key, and
    /// returns whether there was one. Call it after [`scan_head`](crate::scan_head). A refused
    /// `head` is left unchanged.
    pub fn swap(
        &self,
        host: &str,
        port: u16,
        is_tls: bool,
        head: &mut Parts,
    ) -> Result<bool, KeyRefused> {
        let Some(host) = Host::parse(host).map(Host::or_localhost) else { return Ok(false) };
        let guards = |bound: &&Bound| bound.destinations.iter().any(|to| to.guards(&host, port));
        let bound: Vec<_> = self.bound.iter().chain(&self.saved).filter(guards).collect();
        if bound.is_empty() {
            return Ok(false);
        }
        let takes_any_key = TOKEN_ENDPOINTS.contains(&head.uri.path())
            || !self.bound.iter().any(|own| guards(&own));
        let check = KeyCheck { vault: self, bound, host, port, is_tls, takes_any_key };
        let uri = check.target(&head.uri)?;
        let values = head.headers.iter().map(|(name, value)| check.header(name, value));
        let values = values.collect::<Result<Vec<_>, _>>()?;

        let swapped = uri.is_some() || values.iter().any(Option::is_some);
        if let Some(uri) = uri {
            head.uri = uri;
        }
        for (value, real) in head.headers.values_mut().zip(values) {
            if let Some(real) = real {
                *value = real;
                value.set_sensitive(true);
            }
        }
        Ok(swapped)
    }

    /// Returns the `authorization` header with a git login in place of its stand-in, if it has one.
    /// The caller decides whether the request may have it.
    pub fn lend(
        &self,
        (host, port): (&Host, u16),
        is_tls: bool,
        headers: &HeaderMap,
    ) -> Result<Option<HeaderValue>, KeyRefused> {
        let guards = |bound: &&Bound| bound.destinations.iter().any(|to| to.guards(host, port));
        let bound = Vec::from_iter(self.lent.iter().filter(guards));
        let Some(value) = headers.get(AUTHORIZATION).filter(|_| !bound.is_empty()) else {
            return Ok(None);
        };
        let check =
            KeyCheck { vault: self, bound, host: host.clone(), port, is_tls, takes_any_key: true };
        let mut real = check.header(&AUTHORIZATION, value)?;
        real.iter_mut().for_each(|real| real.set_sensitive(true));
        Ok(real)
    }
}

/// Checks one request against the keys that are bound to its host. There is at least one such key.
struct KeyCheck<'a> {
    vault: &'a Vault,
    bound: Vec<&'a Bound>,
    host: Host,
    port: u16,
    is_tls: bool,
    /// Whether other keys pass. They do in a login, and to a host that has only tokens from the
    /// user's registry settings.
    takes_any_key: bool,
}

impl KeyCheck<'_> {
    /// Returns the real value to send if `key` is a stand-in, and `None` if `key` may pass as it
    /// is.
    fn judge(
        &self,
        key: &[u8],
        place: &str,
        belongs: impl Fn(&Bound) -> bool,
    ) -> Result<Option<&str>, KeyRefused> {
        let owners = || self.bound.iter().filter(|bound| bound.stand_in.as_bytes() == key);
        let Some(first) = owners().next() else {
            let is_ours = self.bound.iter().any(|bound| bound.value.as_bytes() == key)
                || matches!(&self.host, Host::Name(name) if name == LOGIN_HOST)
                    && self.vault.login().contains(key);
            return if key.is_empty() || is_ours || self.takes_any_key {
                Ok(None)
            } else {
                Err(self.other_key(place))
            };
        };
        let variable = first.variable.clone();
        let gets_key = |bound: &Bound| {
            bound.destinations.iter().any(|to| to.gets_key(&self.host, self.port, self.is_tls))
        };
        if owners().any(|bound| belongs(bound) && gets_key(bound)) {
            Ok(Some(&first.value))
        } else if owners().any(|bound| belongs(bound)) {
            let scheme = if self.is_tls { "https" } else { "http" };
            Err(KeyRefused::Origin {
                variable,
                origin: format!("{scheme}://{}", self.host.with_port(self.port)),
            })
        } else {
            Err(KeyRefused::Misplaced {
                variable,
                header: first.headers[0].to_string(),
                place: place.to_owned(),
            })
        }
    }

    fn other_key(&self, place: &str) -> KeyRefused {
        let (host, variable) = (self.host.to_string(), self.bound[0].variable.clone());
        KeyRefused::OtherKey { host, variable, place: place.to_owned() }
    }

    fn header(
        &self,
        name: &HeaderName,
        value: &HeaderValue,
    ) -> Result<Option<HeaderValue>, KeyRefused> {
        let (place, value) = (name.as_str(), value.as_bytes().trim_ascii());
        let belongs = |bound: &Bound| bound.headers.contains(name);
        // OpenAI takes a key among a WebSocket's subprotocols.
        if name == SEC_WEBSOCKET_PROTOCOL && memchr::memmem::find(value, b"api-key.").is_some() {
            return Err(self.other_key(place));
        }
        let is_credential =
            AUTHORISATION_HEADERS.contains(&place) || self.bound.iter().any(|bound| belongs(bound));
        // A bound value may include its scheme, such as `Bearer`.
        if !is_credential || self.bound.iter().any(|bound| bound.value.as_bytes() == value) {
            return Ok(None);
        }
        let word = value.split(u8::is_ascii_whitespace).next().unwrap_or_default();
        let scheme = word.to_ascii_lowercase();
        let has_scheme = matches!(&scheme[..], b"bearer" | b"token" | b"basic");
        let key = if has_scheme { value[word.len()..].trim_ascii() } else { value };
        let real = match STANDARD
            .decode(key)
            .ok()
            .filter(|pair| scheme == b"basic" && pair.contains(&b':'))
        {
            Some(pair) => self.basic(&pair, place, belongs)?,
            None => self.judge(key, place, belongs)?.map(str::to_owned),
        };
        let lead = &value[..value.len() - key.len()];
        let real = real.map(|real| HeaderValue::from_bytes(&[lead, real.as_bytes()].concat()));
        real.transpose().map_err(|_| self.other_key(place))
    }

    /// Checks a Basic login. The key is the password, or the user name if the password is empty or
    /// a dummy.
    fn basic(
        &self,
        pair: &[u8],
        place: &str,
        belongs: impl Fn(&Bound) -> bool,
    ) -> Result<Option<String>, KeyRefused> {
        let is_ours = |key: &[u8]| {
            self.bound
                .iter()
                .any(|bound| bound.stand_in.as_bytes() == key || bound.value.as_bytes() == key)
        };
        let colon = memchr::memchr(b':', pair).unwrap_or_default();
        let (user, password) = (&pair[..colon], &pair[colon + 1..]);
        let (before, key, after) =
            if is_ours(password) || !is_dummy(&String::from_utf8_lossy(password)) {
                (&pair[..=colon], password, &b""[..])
            } else if user.is_empty() {
                (&b":"[..], password, &b""[..])
            } else {
                (&b""[..], user, &pair[colon..])
            };
        let real = self.judge(key, place, belongs)?;
        Ok(real.map(|real| STANDARD.encode([before, real.as_bytes(), after].concat())))
    }

    fn target(&self, uri: &Uri) -> Result<Option<Uri>, KeyRefused> {
        let Some(query) = uri.query() else { return Ok(None) };
        let takes_key = self.bound.iter().any(|bound| bound.in_query);
        let (mut target, mut swapped) = (format!("{}?", uri.path()), false);
        for piece in query.split_inclusive(['&', ';']) {
            let pair = piece.trim_end_matches(['&', ';']);
            let (raw_name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let name = percent_decode_str(raw_name).decode_utf8_lossy().to_ascii_lowercase();
            // Google reads `$key` as `key`.
            let name = name.trim_start_matches('$');
            let real = if KEY_PARAMETERS.contains(&name) || takes_key && name == "key" {
                let key: Vec<u8> = percent_decode_str(value).collect();
                self.judge(&key, &format!("?{name}="), |bound| bound.in_query && name == "key")?
            } else {
                None
            };
            swapped |= real.is_some();
            match real {
                Some(real) => {
                    let (real, rest) = (utf8_percent_encode(real, RESERVED), &piece[pair.len()..]);
                    target += &format!("{raw_name}={real}{rest}");
                }
                None => target += piece,
            }
        }
        if !swapped {
            return Ok(None);
        }
        let mut parts = uri.clone().into_parts();
        parts.path_and_query = Some(target.parse().map_err(|_| self.other_key("?key="))?);
        Uri::from_parts(parts).map(Some).map_err(|_| self.other_key("?key="))
    }
}
