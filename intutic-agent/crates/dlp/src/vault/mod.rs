//! Keys that the agent never holds: it gets stand-ins, which are swapped back on the way out.

mod aws;
mod binding;
mod echo;
mod login;
mod swap;

use std::borrow::Cow;
use std::collections::HashSet;
use std::fmt;
use std::sync::{Arc, Mutex};

use http::{HeaderMap, HeaderValue};
use intutic_egress::Host;
use sha2::{Digest as _, Sha256};

pub use self::aws::{AWS_KEY_ID, is_bedrock};
use self::binding::Bound;
pub use self::binding::{Binding, BindingError, gateways};
pub use self::echo::EchoMask;
pub use self::swap::KeyRefused;
use crate::patterns::literal::{Literal, Spellings, is_dummy};

/// A session's bound keys. With no bindings it changes and refuses nothing.
pub struct Vault {
    bound: Vec<Bound>,
    /// The tokens in the user's registry settings. Unlike with `bound`, their hosts may receive
    /// other keys too.
    saved: Vec<Bound>,
    /// The user's git logins, which are swapped only by [`Self::lend`].
    lent: Vec<Bound>,
    /// Finds each value that is not a dummy, and gives its index in [`Self::masked`].
    spellings: Option<Arc<Spellings<usize>>>,
    /// The tokens of the caller's own login.
    login: Mutex<HashSet<Vec<u8>>>,
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.bound.iter().map(|bound| &bound.variable)).finish()
    }
}

impl Vault {
    /// If a variable is bound twice, the later binding wins. The agent must not learn `salt`, with
    /// which it could test guesses at a weak value.
    pub fn new(
        bindings: impl IntoIterator<Item = Binding>,
        salt: &[u8],
    ) -> Result<Self, BindingError> {
        let mut bindings: Vec<_> = bindings.into_iter().collect();
        let mut bound: Vec<Bound> = Vec::new();
        while let Some(binding) = bindings.pop() {
            if bound.iter().all(|later| later.variable != binding.variable) {
                bound.insert(0, Bound::new(binding, |value| stand_in(salt, value))?);
            }
        }
        let (saved, lent, spellings, login) = Default::default();
        Self { bound, saved, lent, spellings, login }.with_spellings()
    }

    /// Adds git logins, each with its description as its `variable`.
    pub fn with_lent(
        mut self,
        logins: impl IntoIterator<Item = Binding>,
        salt: &[u8],
    ) -> Result<Self, BindingError> {
        let bind = |login| Bound::new(login, |value| stand_in(salt, value));
        self.lent = logins.into_iter().map(bind).collect::<Result<_, _>>()?;
        if self.lent.is_empty() { Ok(self) } else { self.with_spellings() }
    }

    fn with_spellings(self) -> Result<Self, BindingError> {
        let values = self.masked().map(|bound| bound.value.as_str());
        let real = values.zip(0..).filter(|(value, _)| !is_dummy(value));
        let spellings = Spellings::new(real).map_err(|problem| {
            let longest = self.masked().max_by_key(|bound| bound.value.len());
            BindingError {
                variable: longest.map(|bound| bound.variable.clone()).unwrap_or_default(),
                problem,
            }
        })?;
        Ok(Self { spellings: spellings.map(Arc::new), ..self })
    }

    /// The keys that are masked in responses, and hidden in the agent's environment.
    fn masked(&self) -> impl Iterator<Item = &Bound> {
        self.bound.iter().chain(&self.lent)
    }

    /// Adds tokens from files, each with the file's name as its `variable`. One that has no host,
    /// or that no header can carry, gets no stand-in.
    pub fn with_saved(mut self, tokens: impl IntoIterator<Item = Binding>, salt: &[u8]) -> Self {
        let bind = |token| Bound::saved(token, |value| stand_in(salt, value));
        self.saved.extend(tokens.into_iter().filter_map(bind));
        self
    }

    /// Returns the stand-in for a token from [`Self::with_saved`] or [`Self::with_lent`], to be
    /// written to the agent's files.
    pub fn stand_in_for(&self, token: &str) -> Option<&str> {
        let mut tokens = self.saved.iter().chain(&self.lent);
        tokens.find(|own| own.value == token).map(|own| &*own.stand_in)
    }

    /// A binding for each provider key that is set in an environment.
    pub fn provider_bindings(lookup: impl Fn(&str) -> Option<String>) -> Vec<Binding> {
        binding::for_providers(lookup)
    }

    /// Each bound variable, and what to set it to in the sandbox.
    pub fn stand_ins(&self) -> impl Iterator<Item = (&str, &str)> {
        self.bound.iter().map(|bound| (bound.variable.as_str(), bound.stand_in.as_str()))
    }

    /// The real values, for [`Settings::literals`](crate::Settings::literals).
    pub fn literals(&self) -> Vec<Literal> {
        let literal = |bound: &Bound| {
            let sharing =
                self.masked().chain(&self.saved).filter(|other| other.value == bound.value);
            let hosts = sharing.flat_map(|other| &other.destinations).map(|to| to.host.to_string());
            Literal { value: bound.value.clone(), hosts: hosts.collect() }
        };
        // AWS does not treat a key id as a secret, and the id's own pattern decides where else it
        // may go.
        let secrets = self.masked().filter(|bound| bound.variable != AWS_KEY_ID);
        secrets.chain(&self.saved).map(literal).collect()
    }

    /// Replaces each real value in `text` with its stand-in. `text` is another variable's value, or
    /// an argument.
    pub fn hide<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let (mut out, mut copied) = (Vec::new(), 0);
        for (found, &index) in self.spellings.iter().flat_map(|known| known.find(text, 0)) {
            if found.end > copied {
                out.extend_from_slice(&text[copied..found.start.max(copied)]);
                out.extend(self.masked().nth(index).iter().flat_map(|own| own.stand_in.bytes()));
                copied = found.end;
            }
        }
        if copied == 0 {
            return Cow::Borrowed(text);
        }
        out.extend_from_slice(&text[copied..]);
        Cow::Owned(out)
    }

    /// Whether a key is bound to `host`, on any port, so that its responses must be masked.
    pub fn guards(&self, host: &str) -> bool {
        let host = Host::parse(host).map(Host::or_localhost);
        self.masked()
            .flat_map(|bound| &bound.destinations)
            .any(|to| host.as_ref().is_some_and(|host| to.covers(host)))
    }

    /// Returns a mask for one response body, whose content encoding must already be undone.
    pub fn echo_mask(&self) -> EchoMask {
        EchoMask::new(self.spellings.clone())
    }

    /// Masks real values in a response's headers or trailers. A header whose name contains one is
    /// removed.
    pub fn mask_headers(&self, headers: &mut HeaderMap) {
        for value in headers.values_mut() {
            let (mut mask, mut masked) = (self.echo_mask(), Vec::new());
            mask.push(value.as_bytes(), &mut masked);
            mask.finish(&mut masked);
            if masked != value.as_bytes() {
                *value = HeaderValue::from_bytes(&masked).unwrap_or(HeaderValue::from_static("*"));
            }
        }
        for bound in self.masked().filter(|bound| !is_dummy(&bound.value)) {
            let value = bound.value.to_ascii_lowercase();
            let named: Vec<_> =
                headers.keys().filter(|name| name.as_str().contains(&value)).cloned().collect();
            for name in named {
                headers.remove(name);
            }
        }
    }
}

/// A stand-in has only lower-case letters and dashes, so that no pattern takes it for a token, even
/// after `Bearer`.
fn stand_in(salt: &[u8], value: &str) -> String {
    let digest = Sha256::new().chain_update(Sha256::digest(salt)).chain_update(value).finalize();
    let letters = digest[..16].iter().flat_map(|byte| [byte >> 4, byte & 15]);
    "intutic-stand-in-".chars().chain(letters.map(|half| char::from(b'a' + half))).collect()
}
