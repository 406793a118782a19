//! Recognises values that only look like secrets: filler, templates and published examples.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD_INDIFFERENT;
use memchr::memmem;
use percent_encoding::percent_decode;

use super::PREFIXED;
use crate::text::randomness::{is_random, outside_runs, outside_words};
use crate::text::{alphanumeric, digit, word};

/// Words with which people say that a value is made up.
const MARKERS: &str = "test fake dummy mock example sample demo your here placeholder change \
    replace insert todo invalid secret token key pass local dev develop foo xxx";

/// The words that manuals and templates write in place of a password, reduced to their letters.
const PASSWORD_WORDS: &str = "p pw pwd pass passwd password secret token key apikey bar redacted \
    accesstoken xoauthbasic opensesame pssword none null true false";

/// The first random characters of the keys in vendors' manuals, emulators and the RFCs.
const PUBLISHED_KEYS: [&str; 15] = [
    // Stripe.
    "4eC39HqLyjWD",
    "BQokikJOvBiI",
    // GitHub.
    "16C7e42F292c",
    "1B4a2e778383",
    // Azure's emulators.
    "Eby8vdM02xNO",
    "C2y6yDjf5/R+",
    // RFC 6749, 6750, 6455 and 7617.
    "SlAV32hkKG",
    "h480djs93hd8",
    "258EAFA5-E91",
    "2YotnFZFEjr1",
    "tGzv3JOkF0XG",
    "7Fjfp0ZBr1Kt",
    "czZCaGRSa3F0",
    "mF_9.B5f-4.1",
    "QWxhZGRpbjpv",
];

/// Claims of the sample tokens of jwt.io, PyJWT, RFC 7519 and Supabase's local stack.
const PUBLISHED_CLAIMS: [&str; 4] = [
    r#""sub":"1234567890","name":"JohnDoe""#,
    r#"{"some":"payload"}"#,
    r#""iss":"joe""#,
    r#""iss":"supabase-demo""#,
];

/// Payment services' test cards that follow no rule, and the specimen account and social security
/// numbers.
const PUBLISHED_NUMBERS: &str = "378282246310005 371449635398431 378734493671000 30569309025904 \
    38520000023237 36227206271667 3056930009020004 3530111333300000 3566002020360505 \
    6011000990139424 5105105105105100 2223003122003222 2223000048400011 2223000048410010 \
    4012888888881881 4012000033330026 4012000077777777 4009348888881881 4005519200000004 \
    4917610000000000 4444333322221111 5555341244441115 5425233430109903 6205500000000000004 \
    DE89370400440532013000 GB82WEST12345698765432 GB29NWBK60161331926819 GB33BUKB20201555555555 \
    FR1420041010050500013M02606 NL91ABNA0417164300 AT611904300234573201 BE68539007547034 \
    CH9300762011623852957 ES9121000418450200051332 IT60X0542811101000000123456 \
    123456789";

pub(crate) const STAND_IN: &[u8] = b"intutic-stand-in-";

/// Whether the part of a token that should be random is too regular to be real, or is a published
/// example. Adding filler to a real token does not make it a dummy.
pub(crate) fn is_dummy_token(value: &[u8]) -> bool {
    let varied = if has_marker(value) { outside_words(value) } else { outside_runs(value) };
    varied < 8
        || varied < 16 && varied * 3 < value.len()
        // AWS's example keys contain this word. At this length it leaves no room for a real key.
        || value.len() <= 40 && holds(value, "EXAMPLE")
        || PUBLISHED_KEYS.iter().any(|start| value.starts_with(start.as_bytes()))
        || value.starts_with(STAND_IN)
}

/// Like [`is_dummy_token`], for a whole value with any prefix. This keeps a dummy token from being
/// reported only because of the name before it.
pub(crate) fn is_dummy_value(value: &[u8]) -> bool {
    let mut segments = value.split(|&byte| byte == b'.');
    if let [Some([b'e', b'y', ..]), Some(payload), Some(signature), None] =
        [(); 4].map(|()| segments.next())
    {
        return is_sample_jwt(payload, signature);
    }
    let prefixes = PREFIXED.iter().flat_map(|pattern| pattern.prefixes);
    let rest = prefixes
        .filter_map(|prefix| value.strip_prefix(prefix.as_bytes()))
        .min_by_key(|rest| rest.len());
    is_dummy_token(rest.unwrap_or(value))
}

pub(crate) fn is_sample_jwt(payload: &[u8], signature: &[u8]) -> bool {
    let mut claims = URL_SAFE_NO_PAD_INDIFFERENT.decode(payload).unwrap_or_default();
    claims.retain(|byte| !byte.is_ascii_whitespace());
    PUBLISHED_CLAIMS.iter().any(|claim| holds(&claims, claim))
        || is_dummy_token(signature)
        || signature.len() < 32 && outside_words(signature) < 4
}

/// Whether a card, account or social security number is one that is published for tests.
pub(crate) fn is_test_number(number: &[u8]) -> bool {
    let number = Vec::from_iter(number.iter().copied().filter(|&byte| alphanumeric(byte)));
    // Most test cards repeat one digit or two. A real account number may be padded with zeros.
    let repeats = |stretch: &[u8]| stretch[2..] == stretch[..stretch.len() - 2];
    let is_card = number.len() >= 13 && number.iter().all(|&byte| digit(byte));
    is_card && (number.starts_with(b"40000") || number.windows(9).any(repeats))
        || is_listed(PUBLISHED_NUMBERS, &number)
}

/// Whether `value` is a placeholder that a program or a person will replace with the real value.
pub(crate) fn is_template(value: &[u8]) -> bool {
    let is_name = |name: &[u8]| {
        name.iter().all(|&byte| word(byte) || b".:".contains(&byte))
            && (outside_words(name) < 6 || !name.iter().any(|&byte| digit(byte)))
    };
    match value {
        _ if value.starts_with(STAND_IN) => true,
        _ if value.len() > 128 => false,
        [b'{', .., b'}'] | [b'<', .., b'>'] | [b'[', .., b']'] | [b'(', .., b')'] => true,
        [b'%', b'(', .., b')', b's'] | [b'%', b's' | b'v'] => true,
        [b'$' | b':', name @ ..] | [b'%', name @ .., b'%'] | [b'@', name @ .., b'@']
            if is_name(name) =>
        {
            true
        }
        _ => {
            // A generated password can contain such a pair by chance, so there it must come first.
            let opens = |own: &&str| match is_random(value) {
                true => value.starts_with(own.as_bytes()),
                false => holds(value, own),
            };
            ["${", "#{", "{{", "$(", "<%"].iter().any(opens)
                || ["REDACTED", "…", "..."].iter().any(|own| holds(value, own))
                || !value.iter().any(|&byte| alphanumeric(byte))
        }
    }
}

/// Whether `password` is a template, filler, or a way of writing "password". Such a value is not a
/// secret on any host.
pub(crate) fn is_dummy_password(password: &[u8]) -> bool {
    let is_escaped = password.contains(&b'%');
    is_plain_dummy_password(password)
        || is_escaped && is_plain_dummy_password(&Vec::from_iter(percent_decode(password)))
}

fn is_plain_dummy_password(password: &[u8]) -> bool {
    let mut letters = password.to_ascii_lowercase();
    letters.retain(u8::is_ascii_alphabetic);
    let is_capitals = password.iter().all(|&byte| byte.is_ascii_uppercase() || byte == b'_');
    let digits = Vec::from_iter(password.iter().copied().filter(|&byte| digit(byte)));
    is_template(password)
        || outside_runs(password) <= 2
        || outside_runs(&digits) <= 1
            && (is_listed(PASSWORD_WORDS, &letters)
                || outside_words(password) <= 3
                    && ["your", "my", "change", "example", "test", "dummy", "fake", "some"]
                        .iter()
                        .any(|start| letters.starts_with(start.as_bytes()))
                    && has_marker(password))
        || is_capitals && has_marker(password)
}

/// Whether `password` is a typical development password, and `host` is this machine or a service of
/// a Compose file.
pub(crate) fn is_default_login(user: &[u8], password: &[u8], host: &[u8]) -> bool {
    let is_local = !host.is_empty() && !host.contains(&b'.')
        || host.starts_with(b"127.")
        || [&b"0.0.0.0"[..], b"host.docker.internal"].contains(&host)
        || host.ends_with(b".localhost");
    is_local && (user == password || outside_words(password) <= 4)
}

/// Whether `value` consists of words that say it is made up, such as `dev-secret-change-me`.
pub(crate) fn is_made_up(value: &[u8]) -> bool {
    is_dummy_password(value) || has_marker_word(value) && outside_words(value) <= 5
}

/// Like [`is_made_up`], but also accepts digits and symbols in place of letters, as in `P@ssw0rd`.
pub(crate) fn is_test_password(value: &[u8]) -> bool {
    let letter = |byte: &u8| {
        b"@4310$5".iter().zip(b"aaeioss").find(|own| own.0 == byte).map_or(*byte, |own| *own.1)
    };
    is_made_up(value) || has_marker(&Vec::from_iter(value.iter().map(letter))) && !is_random(value)
}

fn has_marker(value: &[u8]) -> bool {
    let head = value[..value.len().min(128)].to_ascii_lowercase();
    MARKERS.split(' ').any(|marker| holds(&head, marker))
}

/// Whether a word of `value` has a marker. A short marker does not count inside a much longer word,
/// as `dev` is in "Devonshire".
fn has_marker_word(value: &[u8]) -> bool {
    let head = value[..value.len().min(128)].to_ascii_lowercase();
    head.split(|byte| !byte.is_ascii_alphabetic()).any(|word| {
        let is_said = |marker: &str| marker.len() > 3 || word.len() <= marker.len() + 4;
        MARKERS.split(' ').any(|marker| is_said(marker) && holds(word, marker))
    })
}

fn holds(value: &[u8], part: &str) -> bool {
    memmem::find(value, part.as_bytes()).is_some()
}

fn is_listed(list: &str, value: &[u8]) -> bool {
    list.split(' ').any(|own| own.as_bytes() == value)
}
