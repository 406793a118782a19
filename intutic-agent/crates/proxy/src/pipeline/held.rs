//! How a request that is held for approval is recognised on its retry, and put to a person.

use std::borrow::Cow;

use http::header::CONTENT_TYPE;
use http::request::Parts;
use http::{StatusCode, Uri};
use intutic_actions::PUSH;
use intutic_host::approvals::ID_PREFIX;
use intutic_host::questions::Topic;
use intutic_policy::judge::RequestDetails;
use intutic_wire::Refusal;
use regex::bytes::Regex;
use sha2::{Digest, Sha256};

use super::Pipeline;

/// A header with one of these words in its name is left out of the digest. It may differ on a
/// retry, or it only says who is asking.
const PASSING_WORDS: [&str; 24] = [
    "accept",
    "agent",
    "auth",
    "authorization",
    "baggage",
    "cookie",
    "date",
    "digest",
    "encoding",
    "host",
    "idempotency",
    "invocation",
    "key",
    "length",
    "nonce",
    "request",
    "retry",
    "session",
    "signature",
    "timestamp",
    "token",
    "trace",
    "traceparent",
    "tracestate",
];

impl Pipeline {
    /// Runs `judge`, and runs it again if a person answers its `refusal` in place.
    pub(super) async fn with_person<T>(
        &self,
        judge: impl Fn() -> T,
        refusal: fn(&T) -> Option<&Refusal>,
    ) -> T {
        let first = judge();
        if self.is_answered_in_place(refusal(&first)).await { judge() } else { first }
    }

    /// If `refusal` is for want of an approval, waits while the person at the terminal is asked.
    /// Returns true if they have answered, so that the request must be judged again.
    pub(super) async fn is_answered_in_place(&self, refusal: Option<&Refusal>) -> bool {
        let pending = refusal.filter(|own| own.status == StatusCode::PRECONDITION_REQUIRED);
        match pending.and_then(|own| own.approval.clone()) {
            Some(id) => self.questions.ask(Topic::Held(id)).await,
            None => false,
        }
    }
}

/// Removes the approval's id, which a client may add to its retry's query, from the request.
pub(super) fn drop_approval_id(head: &mut Parts) {
    let is_ours =
        |pair: &&str| pair.strip_prefix("approval_id=").is_some_and(|id| id.starts_with(ID_PREFIX));
    let pairs = head.uri.query().unwrap_or_default().split('&');
    let (ours, others): (Vec<_>, Vec<_>) = pairs.partition(is_ours);
    if !ours.is_empty() {
        let mark = if others.is_empty() { "" } else { "?" };
        let mut parts = head.uri.clone().into_parts();
        parts.path_and_query =
            format!("{}{mark}{}", head.uri.path(), others.join("&")).parse().ok();
        head.uri = Uri::from_parts(parts).unwrap_or_else(|_| head.uri.clone());
    }
}

/// Describes a request for approval. `body` must be decoded.
pub(super) fn details(head: &Parts, body: &[u8], is_push: bool) -> RequestDetails {
    let boundary = boundary(head);
    let mut headers = Vec::from_iter(head.headers.iter().filter_map(|(name, value)| {
        let is_passing = name.as_str().split('-').any(|word| PASSING_WORDS.contains(&word));
        let value = value.as_bytes().escape_ascii().to_string();
        let value = boundary.filter(|_| name == CONTENT_TYPE).map_or(value.clone(), |own| {
            value
                .replace(&format!("boundary={own}"), "")
                .replace(&format!(r#"boundary=\"{own}\""#), "")
        });
        (!is_passing).then(|| format!("{name}: {value}\n"))
    }));
    headers.sort();
    let opening = format!("{} {}\n{}\n", head.method, head.uri, headers.concat());

    let updates = is_push.then(|| ref_updates(body)).flatten();
    let line = match is_push {
        true => updates.as_deref().and_then(|updates| push_line(&head.uri, updates)),
        false => Some(format!("{} {}", head.method, head.uri)),
    };
    let body = updates.map_or(Cow::Borrowed(body), Cow::Owned);
    let mut digest = Sha256::new().chain_update(&opening);
    let delimiter = boundary
        .and_then(|own| Regex::new(&format!(r"(^|\r\n)--{}(\r\n|--)", regex::escape(own))).ok());
    match delimiter {
        Some(delimiter) => {
            delimiter.split(&body).for_each(|part| digest.update(Sha256::digest(part)))
        }
        None => digest.update(Sha256::digest(&body)),
    }
    let host = head.uri.authority().map_or("", |authority| authority.as_str());
    let pushed = line.clone().filter(|_| is_push && !host.is_empty());
    RequestDetails {
        digest: digest.finalize().into(),
        summary: pushed.unwrap_or_else(|| format!("{} {host}{}", head.method, head.uri.path())),
        detail: opening + &String::from_utf8_lossy(&body),
        line: line.filter(|_| !host.is_empty()),
    }
}

/// Names a push by its refs and its repository. A deleted ref has a colon in front, as in git's own
/// commands. A push with options gets no line, since they can ask the server for anything.
fn push_line(uri: &Uri, updates: &[u8]) -> Option<String> {
    let is_id = |word: &str| word.len() >= 40 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    let updates = str::from_utf8(updates).ok()?.lines();
    let refs =
        updates.filter(|line| !line.strip_prefix("shallow ").is_some_and(is_id)).map(|line| {
            let [old, new, name] = Vec::from_iter(line.split(' '))[..] else { return None };
            let mark = if new.bytes().all(|byte| byte == b'0') { ":" } else { "" };
            (is_id(old) && is_id(new) && name.starts_with("refs/")).then(|| format!("{mark}{name}"))
        });
    let mut refs: Vec<String> = refs.collect::<Option<_>>()?;
    refs.sort();
    let url = uri.to_string();
    Some(format!("{PUSH} {} to {}", refs.join(" "), url.strip_suffix("/git-receive-pack")?))
}

fn boundary(head: &Parts) -> Option<&str> {
    let media = head.headers.get(CONTENT_TYPE)?.to_str().ok()?.strip_prefix("multipart/")?;
    let boundary = media.split(';').find_map(|own| own.trim().strip_prefix("boundary="))?;
    Some(boundary.trim_matches('"')).filter(|own| !own.is_empty())
}

/// Returns a push's ref updates and options. The pack is left out, since git may pack the same
/// commits differently on a retry.
fn ref_updates(mut body: &[u8]) -> Option<Vec<u8>> {
    let mut updates = Vec::new();
    loop {
        let length = usize::from_str_radix(str::from_utf8(body.get(..4)?).ok()?, 16).ok()?;
        match length {
            // Push options follow the first flush.
            0 if body.len() == 4 || body[4..].starts_with(b"PACK") => return Some(updates),
            0 => body = &body[4..],
            _ => {
                let line = body.get(4..length)?.split(|byte| *byte == 0).next()?;
                updates.extend([line.trim_ascii_end(), b"\n"].concat());
                body = &body[length..];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digest(uri: &str, headers: &[(&str, &str)], body: &str, is_push: bool) -> [u8; 32] {
        let request = headers
            .iter()
            .fold(http::Request::post(uri), |own, (name, value)| own.header(*name, *value));
        let mut head = request.body(()).unwrap().into_parts().0;
        drop_approval_id(&mut head);
        details(&head, body.as_bytes(), is_push).digest
    }

    #[test]
    fn a_push_is_named_by_its_refs_unless_it_has_options() {
        let uri = "https://example.com/a.git/git-receive-pack".parse().unwrap();
        let [some, none] = ["a", "0"].map(|digit| digit.repeat(40));
        let updates = format!("{none} {some} refs/heads/b\n{some} {none} refs/heads/c\n");
        let line = "push :refs/heads/c refs/heads/b to https://example.com/a.git";
        assert_eq!(push_line(&uri, updates.as_bytes()).as_deref(), Some(line));
        assert_eq!(push_line(&uri, format!("{updates}ci.skip\n").as_bytes()), None);
    }

    #[test]
    fn a_retry_is_the_same_request_and_any_other_is_not() {
        let url = "https://example.com/a?b=c";
        let first = digest(url, &[("x-amz-target", "Get"), ("x-amz-date", "1")], "x", false);
        let named = format!("{url}&approval_id=ap-0a");
        assert_eq!(
            first,
            digest(&named, &[("x-amz-date", "2"), ("x-amz-target", "Get")], "x", false)
        );
        for (uri, target, body) in
            [(url, "Drop", "x"), (url, "Get", "y"), ("https://example.com/a?b=d", "Get", "x")]
        {
            assert_ne!(first, digest(uri, &[("x-amz-target", target)], body, false));
        }

        let form = |boundary: &str, text: &str| {
            let kind = format!("multipart/form-data; boundary={boundary}");
            digest(
                url,
                &[("content-type", &kind)],
                &format!("--{boundary}\r\n{text}\r\n--{boundary}--"),
                false,
            )
        };
        assert_eq!(form("one", "x"), form("two", "x"));
        assert_ne!(form("one", "x"), form("one", "y"));
        let posing = |boundary: &str| {
            let kind = format!("application/x-www-form-urlencoded; boundary={boundary}");
            digest(url, &[("content-type", &kind)], &format!("--{boundary}--"), false)
        };
        assert_ne!(posing("zz9"), posing("a&force=true"));

        let push = |body| digest(url, &[], body, true);
        assert_eq!(push("000ea b main\0x0000PACK1"), push("000ea b main\0y0000PACK2"));
        assert_ne!(push("000ea b main\0x0000PACK1"), push("000ea c main\0x0000PACK1"));
        assert_ne!(push("000ea b main\0x0000PACK1"), push("000ea b main\0x00000006-o0000PACK1"));
    }
}
