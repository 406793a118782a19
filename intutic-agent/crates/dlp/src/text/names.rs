//! What the name of a variable, a field, a header or an option says about its value.

use super::Text;

/// How far back a name is read. A stream keeps 64 characters of context.
pub(crate) const NAME_LIMIT: usize = 48;

/// The kind of secret that a name indicates.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Holds {
    /// A password, which a person may have chosen.
    Password,
    /// A token or a key, which was generated.
    Token,
}

/// A secret's name ends with one of these, in any case.
pub(crate) const ENDINGS: [&str; 15] = [
    "password",
    "passwd",
    "passphrase",
    "pwd",
    "pass",
    "secret",
    "token",
    "key",
    "key_base",
    "keybase",
    "credential",
    "credentials",
    "auth",
    "authorization",
    "pat",
];

/// Anywhere in a name, these words say that the value is public or is of no use to an attacker.
const HARMLESS: &str = "public publishable anonkey example fake dummy mock hashed encrypted";

/// Before `token`, these words mean a cursor or a nonce. The exception is `authorization_token`,
/// the field in which a model's API expects the token of an MCP server.
const OTHER_TOKENS: &str = "page paging pagination next prev previous continuation continue cursor \
    start starting sync resume delta skip change csrf xsrf verification cancel cancellation \
    idempotency client request progress lock task upload authorization";

/// Before `key`, these words mean a secret.
const SECRET_KEYS: &str = "api secret access private account auth signing encryption master \
    license app application client service subscription admin consumer role shared webhook deploy \
    hmac functions";

/// An environment variable that ends in `_KEY` is a secret unless one of these stands before that.
const OTHER_KEYS: &str = "pub gpg pgp cache idempotency primary foreign sort partition routing row \
    object s3 project site index dedup";

/// A variable whose name ends in one of these only describes a secret.
const ABOUT_A_SECRET: &str = "file path dir url uri endpoint name id arn type limit count budget";

pub(crate) fn holds(name: &[u8]) -> Option<Holds> {
    let ending = ending(name)?;
    let stem = &name[..name.len() - ending.len()];
    let starts_word = stem.last().is_none_or(|last| {
        !last.is_ascii_alphabetic()
            || last.is_ascii_lowercase() && name[stem.len()].is_ascii_uppercase()
    });
    let follows = |words| ends_in(stem, words);
    match ending {
        _ if is_harmless(name) => None,
        "pass" | "auth" | "pat" if !starts_word => None,
        // Test runners print this word.
        "pass" if name == b"PASS" => None,
        "password" | "passwd" | "passphrase" | "pwd" | "pass" => Some(Holds::Password),
        "token" if follows(OTHER_TOKENS) => None,
        "key" | "key_base" | "keybase" => {
            let is_variable =
                starts_word && stem.iter().any(u8::is_ascii_alphanumeric) && is_capitals(name);
            (follows(SECRET_KEYS) || is_variable && !follows(OTHER_KEYS)).then_some(Holds::Token)
        }
        _ => Some(Holds::Token),
    }
}

/// Whether any word of a variable's name says that it is a secret, as in `SSHPASS` or `TOKEN_PROD`.
pub(crate) fn is_secret_variable(name: &str) -> bool {
    let is_secret = |word: &str| {
        ["PASSWORD", "PASSWD", "PW", "SECRET", "TOKEN"].contains(&word)
            || word.ends_with("PASS") && !["BYPASS", "COMPASS", "ASKPASS"].contains(&word)
    };
    name.split('_').any(is_secret) && !ends_in(name.as_bytes(), ABOUT_A_SECRET)
}

/// Whether the name could just as well belong to an ordinary setting, as `SSH_KEY` and `AUTH`
/// could.
pub(crate) fn is_vague(name: &[u8]) -> bool {
    match ending(name) {
        Some("key") => !ends_in(&name[..name.len() - "key".len()], SECRET_KEYS),
        ending => ending == Some("auth"),
    }
}

/// Whether `name` ends with one of the `words`, ignoring case and punctuation.
pub(crate) fn ends_in(name: &[u8], words: &str) -> bool {
    let name = flat(name);
    words.split(' ').any(|word| name.ends_with(word))
}

pub(crate) fn ending(name: &[u8]) -> Option<&'static str> {
    let last = name.last()?.to_ascii_lowercase();
    ENDINGS.into_iter().filter(|ending| ending.as_bytes().last() == Some(&last)).find(|ending| {
        let start = name.len().checked_sub(ending.len());
        start.is_some_and(|start| name[start..].eq_ignore_ascii_case(ending.as_bytes()))
    })
}

pub(crate) fn is_harmless(name: &[u8]) -> bool {
    let name = flat(name);
    HARMLESS.split(' ').any(|word| name.contains(word))
}

/// Whether `name` has no lower-case letter, like an environment variable.
pub(crate) fn is_capitals(name: &[u8]) -> bool {
    !name.iter().any(u8::is_ascii_lowercase)
}

/// The name that ends at `at`.
pub(crate) fn before<'a>(text: &Text<'a>, at: usize) -> &'a [u8] {
    at_end(text.before(at, NAME_LIMIT))
}

/// Returns the name at the end of `text`, without the letter of an escape such as `\n` before it.
pub(crate) fn at_end(text: &[u8]) -> &[u8] {
    let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
    let start = text.len() - text.iter().rev().take_while(in_name).count();
    let is_escape = start < text.len() && text[..start].ends_with(b"\\");
    &text[start + usize::from(is_escape && b"nrt".contains(&text[start]))..]
}

fn flat(name: &[u8]) -> String {
    let letters = name.iter().filter(|byte| byte.is_ascii_alphanumeric());
    letters.map(|byte| char::from(byte.to_ascii_lowercase())).collect()
}

pub(crate) const AUTHORISATION_HEADERS: [&str; 8] = [
    "authorization",
    "x-api-key",
    "x-goog-api-key",
    "api-key",
    "apikey",
    "private-token",
    "x-auth-token",
    "x-amz-security-token",
];

pub(crate) fn is_authorisation_header(name: &str) -> bool {
    AUTHORISATION_HEADERS.contains(&name)
        || holds(name.as_bytes()).is_some()
        || name.ends_with("-key") && !name.ends_with("idempotency-key")
}
